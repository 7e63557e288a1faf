"""Averages aligned views into one surface, of one expression. No fitted shape goes into it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from sellion.fusion.pattern import pattern_in
from sellion.fusion.views import ROUGH, Guide, View
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.resample import point_spacing
from sellion.geometry.splat import add_residuals
from sellion.model.parts import Deformable
from sellion.registration.fit import fit
from sellion.registration.surface import PITCH_MM, Surface, blank

_FINE = blank(PITCH_MM)
_PATCH = (1, 5, 5)  # rough cells, over which a change of expression shows through the noise
_STILL_MM = 0.3
_NOISY_MM, _PATTERN_FROM_VIEWS = 1.0, 8
_DETAIL_MM = 0.4  # how rough skin is from one cell to the next
_GUIDING_VIEWS, _STEADY_VIEWS = 12, 13
_CORNERS = np.array([[-45, 40, -35, 1], [45, 40, -35, 1], [0, -55, -15, 1]])  # of a face


def realigned(model: Deformable, views: Sequence[View], size: float) -> tuple[list[View], float]:
    """The views aligned to one guide that they make together, and the size of its face."""
    some = views[:: -(-len(views) // _GUIDING_VIEWS)]
    heights = replace(ROUGH, z=_median(np.array([view.frontal() for view in some])))
    noise = min(view.noise_mm for view in some)
    guide = Guide(fit(model, Surface(heights, size, ROUGH.pitch, noise, (math.nan,) * 3)))
    face_from_rough = np.linalg.inv(guide.fit.rigid_surface_from_face)
    moved = (replace(view, face_from_cut=face_from_rough @ view.face_from_cut) for view in views)
    return _smoothed_poses([guide.aligned(view, from_afar=False) for view in moved]), guide.fit.size


def fused(views: Sequence[View], size: float, *, keep_pattern: bool = False) -> Surface:
    """The surface, in the face frame that the views share. It is quicker to `keep_pattern`."""
    stack = np.array([view.frontal() for view in views])
    noises = np.array([view.noise_mm for view in views], np.float32)[:, None, None]
    middle = _median(stack)
    offsets, seen = np.nan_to_num(stack - middle).clip(-30, 30), np.isfinite(stack).astype(np.float32)
    view_weights = _agreement(views, offsets, seen, noises) * _squareness(views, middle) * (noises.min() / noises) ** 2
    weights = view_weights * seen / (1 + (offsets / (3 * noises + 3)) ** 2) ** 2
    shift = (weights * offsets).sum(0) / (weights.sum(0) + 1e-9)
    rough = replace(ROUGH, z=middle + shift)

    level, totals = replace(_FINE, z=_doubled(_filled(rough.z))), np.zeros((*_FINE.z.shape, 2), np.float32)
    for view, weight in zip(views, view_weights, strict=True):
        add_residuals(totals, level, view.points, view.face_from_cut, weight, 7 * view.noise_mm + 3)
    # Where few points or noisy ones fell, a cell leans on its neighbours.
    sums, counts = np.moveaxis(totals, 2, 0)
    near_sums, near_counts = (scipy.ndimage.gaussian_filter(part, 1.0, radius=2) for part in (sums, counts))
    smooth = near_sums / (near_counts + 1e-9)
    z = level.z + smooth + (sums - counts * smooth) / (counts + (noises.min() / _DETAIL_MM) ** 2)
    if not keep_pattern and _is_noisy(views, _PATTERN_FROM_VIEWS):
        z -= _doubled(_pattern(views, rough, offsets - shift, weights))

    nearest = min(views, key=lambda view: view.turned_degrees + 20 * view.noise_mm)
    spacing = _spacing(nearest)
    z[(near_counts < 0.1 * min(PITCH_MM / spacing, 1) ** 2) | np.isnan(_doubled(rough.z, np.fmax))] = np.nan
    return Surface.of(replace(_FINE, z=z), size, spacing, nearest.sensor if nearest.camera else None)


def _is_noisy(views: Sequence[View], fewest: int) -> bool:
    """Whether these are enough frames of a depth camera, and noisy enough, for further care to be worth its time."""
    return len(views) >= fewest and all(view.camera and view.noise_mm > _NOISY_MM for view in views)


def _smoothed_poses(views: list[View]) -> list[View]:
    """Noise shakes each view's pose, whereas a head moves smoothly. Views on no smooth path stay as they are."""
    if not _is_noisy(views, _STEADY_VIEWS):
        return views
    noise = min(view.noise_mm for view in views)
    poses, times = np.array([view.camera_from_face for view in views]), np.arange(len(views))
    smooth = np.empty_like(poses)
    for time in times:  # a parabola through its neighbours
        near = slice(start := np.clip(time - _STEADY_VIEWS // 2, 0, len(views) - _STEADY_VIEWS), start + _STEADY_VIEWS)
        smooth[time] = np.tensordot(np.linalg.pinv(np.vander(times[near] - time, 3))[-1], poses[near], 1)
    u, _, vt = np.linalg.svd(smooth[:, :3, :3])
    smooth[:, :3, :3] = u @ vt
    shaken = np.linalg.norm((smooth - poses)[:, :3] @ _CORNERS.T, axis=1).mean(1)
    if np.median(shaken) > noise:
        return views
    steady = np.linalg.solve(smooth, poses)
    return [
        replace(view, face_from_cut=change @ view.face_from_cut) if apart < 3 * noise else view
        for view, change, apart in zip(views, steady, shaken, strict=True)
    ]


def _agreement(views: Sequence[View], offsets: np.ndarray, seen: np.ndarray, noises: np.ndarray) -> np.ndarray:
    """For each view and rough cell, from 0 to 1: whether the face lay there as in the views that are most at rest."""
    broad = scipy.ndimage.uniform_filter(offsets, _PATCH) / (scipy.ndimage.uniform_filter(seen, _PATCH) + 1e-3)
    usual = np.where(seen > 0, broad, np.nan)
    calmest = np.argsort([view.unrest for view in views], kind="stable")[: len(views) // 4 * 2 + 1]
    rest, agreement = np.nan_to_num(_median(usual[calmest])), seen
    tolerances = (
        1.4 * noises * np.array([max(view.pixel_mm, 1) for view in views], np.float32)[:, None, None] + _STILL_MM
    )
    for _ in range(2):
        apart = scipy.ndimage.uniform_filter(seen * (broad - rest) ** 2, _PATCH) / tolerances**2
        agreement = 1 / (1 + apart**2) ** 2
        rest = (agreement * seen * broad).sum(0) / ((agreement * seen).sum(0) + 1e-12)
    return agreement


def _squareness(views: Sequence[View], heights: np.ndarray) -> np.ndarray:
    """For each view and rough cell: a weight that favours those which saw it square on. Cameras err at a slant."""
    up, across = np.gradient(scipy.ndimage.uniform_filter(_filled(heights), 3), ROUGH.pitch)
    normals = np.array([-across, -up, np.ones_like(up)]) / np.sqrt(1 + across**2 + up**2)
    towards = np.array([view.sensor / np.linalg.norm(view.sensor) if view.camera else [0, 0, 1] for view in views])
    cosines = np.tensordot(towards.astype(np.float32), normals, 1).clip(0.1)
    return (cosines / cosines.max(0)) ** 4


def _pattern(views: Sequence[View], rough: HeightMap, changes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        gentle = np.hypot(*np.gradient(rough.smoothed().z)) < 3 * rough.pitch
    gentle &= np.isfinite(rough.z)
    pattern = np.zeros_like(rough.z)
    if gentle.any():
        pattern[gentle] = pattern_in(views, rough.points()[gentle.ravel()], changes[:, gentle], weights[:, gentle])
    return pattern


def _spacing(view: View) -> float:
    grid, (x, y, _) = _FINE, view.points.T
    cells = (np.rint((y - grid.bottom) / grid.pitch), np.rint((x - grid.left) / grid.pitch))
    inside = (cells[0] >= 0) & (cells[0] < len(grid.y)) & (cells[1] >= 0) & (cells[1] < len(grid.x))
    counts = np.bincount((cells[0] * len(grid.x) + cells[1])[inside].astype(int), minlength=grid.z.size)
    return point_spacing(counts.reshape(grid.z.shape), grid.pitch)


def _median(stack: np.ndarray) -> np.ndarray:
    """As np.nanmedian along the first axis, which takes twenty times as long."""
    ranked, count = np.sort(stack, 0), np.isfinite(stack).sum(0)[None]
    return (np.take_along_axis(ranked, (count - 1) // 2, 0) + np.take_along_axis(ranked, count // 2, 0))[0] / 2


def _filled(z: np.ndarray) -> np.ndarray:
    return z[tuple(scipy.ndimage.distance_transform_edt(np.isnan(z), return_distances=False, return_indices=True))]


def _doubled(z: np.ndarray, between: np.ufunc | None = None) -> np.ndarray:
    """From the rough grid to the fine one."""
    for _ in range(2):
        fine = np.repeat(z, 2, 0)[:-1]
        fine[1::2] = between(z[:-1], z[1:]) if between else (z[:-1] + z[1:]) / 2
        z = fine.T
    return np.ascontiguousarray(z)
