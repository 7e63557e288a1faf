"""A face on a fixed topology: the template's, or that of a user's own reference face."""

from dataclasses import dataclass

import numpy as np

from sellion.geometry.closest import Closest, Cloud, TriangleGrid, is_inside
from sellion.geometry.raster import grid_triangles, vertex_normals
from sellion.geometry.rigid import apply
from sellion.model.atlas import shipped_atlas
from sellion.model.parts import LANDMARKS, Reference
from sellion.registration.correspond import settle
from sellion.registration.fit import Fit
from sellion.registration.nonrigid import fit_atlas
from sellion.registration.surface import front_of
from sellion.scans.scan import Scan

_AROUND_FACE = np.array([[-100.0, -120, -140], [100, 130, 25]])  # for the average adult
_CLIFF = 6.0  # a grid's triangle with a side this many times the usual spans a gap in depth
_LONGEST_MM = 60.0  # and so does any mesh's that is longer than this
_FINE_PITCH_MM, _STEEPEST = 0.5, 2.5


@dataclass(frozen=True)
class Mesh:
    """In the face frame, in mm, at the face's own size."""

    vertices: np.ndarray  # (V, 3)
    triangles: np.ndarray  # (F, 3)
    measured: np.ndarray  # (V,) true on the scan's own surface, false where filled in
    landmarks: dict[str, np.ndarray]
    filled_landmarks: frozenset[str]  # those that the scan does not show


def on_atlas(closest: Closest, landmarks: np.ndarray, size: float) -> Mesh:
    atlas = shipped_atlas()
    vertices, measured = fit_atlas(atlas, closest, landmarks, size)
    points = {name: vertices[vertex].astype(float) for name, vertex in atlas.landmarks.items()}
    filled = frozenset(name for name, vertex in atlas.landmarks.items() if not measured[vertex])
    return Mesh(vertices, atlas.triangles.copy(), measured, points, filled)


def on_reference(
    reference: Reference, fit: Fit, scan: Scan, surface_from_scan: np.ndarray, face_from_surface: np.ndarray
) -> Mesh:
    """By normal search, from the fitted face to a fine range image of the scan."""
    fine, _ = front_of(scan, surface_from_scan, _FINE_PITCH_MM)
    start = apply(fit.surface_from_face, reference.deformed(fit.shape - fit.model.mean))
    matches = fine.along(start, vertex_normals(start, reference.triangles))
    slopes = fine.heights(matches)[:, 1:]
    matches[~(np.hypot(*slopes.T) < _STEEPEST)] = np.nan
    vertices, measured = settle(start, matches, reference.ring, 1.5)
    points = dict(zip(LANDMARKS, apply(face_from_surface, fit.landmarks.astype(float)), strict=True))
    filled = frozenset(np.array(LANDMARKS)[np.isnan(fine.heights(fit.landmarks)[:, 0])].tolist())
    return Mesh(apply(face_from_surface, vertices), reference.triangles.copy(), measured, points, filled)


def surface_of(scan: Scan, face_from_scan: np.ndarray, size: float) -> Closest:
    """The scan around the face, in the face frame: its own triangles, those of its pixel grid, or else its points."""
    points, box = apply(face_from_scan, scan.points).astype(np.float32, copy=False), _AROUND_FACE * max(size, 1)
    if scan.triangles is not None:
        return TriangleGrid(points.reshape(-1, 3), scan.triangles, box, _LONGEST_MM)
    if points.ndim == 2:
        return Cloud(points, box)
    rows, columns = np.nonzero(is_inside(points, box))
    if len(rows) < 4 or not np.ptp(rows) or not np.ptp(columns):
        return Cloud(points.reshape(-1, 3), box)
    grid = points[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    across, down, slanting = (
        np.sqrt(np.einsum("ijk,ijk->ij", each, each))
        for each in (np.diff(grid, axis=1), np.diff(grid, axis=0), grid[1:, :-1] - grid[:-1, 1:])
    )
    longest = np.stack([np.maximum(across[:-1], down[:, :-1]), np.maximum(across[1:], down[:, 1:])], 2)
    longest = np.maximum(longest, slanting[..., None]).ravel()
    usual = np.median(np.append(across[across > 0], 1))
    return TriangleGrid(grid.reshape(-1, 3), grid_triangles(*grid.shape[:2])[longest < _CLIFF * usual], box)
