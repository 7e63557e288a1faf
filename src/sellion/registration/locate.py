"""Finds faces anywhere in a cloud, whichever way they look.

Every part of the cloud that bulges a little, as even the flattest face does, gets a small range image. One network
picks those with a face in them and guesses its pose; a second looks again from that pose, corrects it, and judges it.
"""

from dataclasses import dataclass

import numpy as np

from sellion.geometry.cells import Cells
from sellion.geometry.rigid import cross, into_frame, transform
from sellion.geometry.selection import select
from sellion.model.parts import Finder, Network
from sellion.scans.scan import Scan

ROUGH_SIDE, FINE_SIDE = 16, 24
PATCH_MM = 128.0
PATCH_LEVEL = np.float32(0.6)  # about the mean of a patch, which the networks get without
OFFSET_MM = 20.0  # the networks' unit of distance
SIZE_STEP = 0.15  # and of log size
_SAMPLES = 50_000
COARSEST_PIXEL_MM = 4.5
_LEAST_BULGE_MM = 3.0  # a face has several cells above this; training looks at flatter ones too
_MOST_SEEDS = 2500
_MOST_CANDIDATES = 16


@dataclass(frozen=True)
class Poses:
    """Places where a face may be."""

    origins: np.ndarray  # (K, 3) the nose tip
    axes: np.ndarray  # (K, 3, 3) the face frame's x, y and z as rows
    sizes: np.ndarray  # (K,) against the average adult

    def __getitem__(self, which: np.ndarray | slice) -> "Poses":
        return Poses(self.origins[which], self.axes[which], self.sizes[which])

    def __len__(self) -> int:
        return len(self.sizes)

    def frame(self, index: int) -> np.ndarray:
        """The transform from the cloud into one pose's frame."""
        return into_frame(self.axes[index].astype(float), self.origins[index])

    def patches(self, cells: Cells, side: int) -> np.ndarray:
        return cells.patches(self.origins, self.axes, self.sizes * (PATCH_MM / side), side)


def sample(scan: Scan, unit_mm: float) -> tuple[Cells, np.ndarray]:
    """The scan thinned for searching, in mm about an origin near it, and the transform from the scan to that frame."""
    points = scan.points.reshape(-1, 3)
    box = np.array([[-np.inf] * 3, [np.inf] * 3])
    origin = np.zeros(3)
    if scan.camera:
        box[1, 2] = COARSEST_PIXEL_MM * scan.camera.fx
    elif len(probe := select(points, np.eye(4), box, 500)):
        origin = np.median(probe, axis=0).astype(float)
    if scan.triangles is not None and len(points) < _SAMPLES // 2:
        points = np.concatenate([points, points[scan.triangles].mean(1)])
    elif scan.points.ndim == 2 and len(points) < _SAMPLES // 5:
        points = _with_midpoints(points[np.isfinite(points).all(1)])
    cloud_from_scan = transform(np.eye(3) * unit_mm, -origin * unit_mm)
    return Cells.of(select(points, cloud_from_scan, box, _SAMPLES)), cloud_from_scan


def seeds(cells: Cells, seen_from_origin: bool, least_mm: float = 1.2) -> Poses:
    """The places worth a first look."""
    heights, axes = cells.bulges(52.0)
    wanted = heights > least_mm
    if seen_from_origin:
        wanted &= np.einsum("ij,ij->i", axes[:, 2], cells.centres) < 0
    chosen = np.flatnonzero(wanted)
    if len(chosen) > _MOST_SEEDS:
        rank = np.linalg.norm(cells.centres[chosen], axis=1) if seen_from_origin else -heights[chosen]
        chosen = chosen[rank.argsort()[:_MOST_SEEDS]]
    return Poses(cells.centres[chosen], axes[chosen], np.ones(len(chosen), np.float32))


def look(network: Network, cells: Cells, poses: Poses, side: int) -> tuple[np.ndarray, Poses]:
    """The log odds of a face near each pose, and the corrected poses."""
    answer = network(poses.patches(cells, side) - PATCH_LEVEL)
    shift, up, out = (answer[:, 1:10].reshape(-1, 3, 3) @ poses.axes).transpose(1, 0, 2)
    out = _unit(out)
    across = _unit(cross(up, out))
    origins = poses.origins + shift * (OFFSET_MM * poses.sizes[:, None])
    sizes = np.clip(poses.sizes * np.exp(SIZE_STEP * answer[:, 10]), 0.45, 1.5)
    return answer[:, 0], Poses(origins, np.stack([across, cross(out, across), out], 1), sizes)


def candidates(rough: Network, cells: Cells, seen_from_origin: bool) -> Poses:
    """The first network's best guesses, repeats and all."""
    odds, poses = look(rough, cells, seeds(cells, seen_from_origin), ROUGH_SIDE)
    return _best(odds, poses, -6, 1e-3)[1]


def locate(finder: Finder, cells: Cells, seen_from_origin: bool) -> tuple[np.ndarray, Poses]:
    """The log odds and poses of the distinct faces in a cloud, the surest first."""
    odds, poses = look(finder.rough, cells, seeds(cells, seen_from_origin, _LEAST_BULGE_MM), ROUGH_SIDE)
    for least_odds, apart_mm in ((-6, 6), (-7, 10), (-4, 20)):
        odds, poses = look(finder.fine, cells, _best(odds, poses, least_odds, apart_mm)[1], FINE_SIDE)
    return _best(odds, poses, -4, 60, any_way_up=True)


def _best(
    odds: np.ndarray, poses: Poses, least_odds: float, apart_mm: float, any_way_up: bool = False
) -> tuple[np.ndarray, Poses]:
    """The likeliest poses, without those that repeat a likelier one."""
    order = np.argsort(-odds)[:_MOST_CANDIDATES]
    order = order[odds[order] > least_odds]
    if len(order) > 1:
        origins, ups = poses.origins[order], poses.axes[order, 1]
        repeats = (((origins[:, None] - origins) ** 2).sum(2) < apart_mm**2) & (any_way_up | (ups @ ups.T > 0.8))
        order = order[repeats.argmax(1) == np.arange(len(order))]
    return odds[order], poses[order]


def _with_midpoints(points: np.ndarray) -> np.ndarray:
    """A sparse cloud with points between its neighbours, so that its range images have no gaps."""
    from scipy.spatial import KDTree

    if len(points) < 8:
        return points
    near = KDTree(points).query(points, [1, 3, 5, 7, 8])[1].clip(max=len(points) - 1)
    return ((points[:, None] + points[near]) / 2).reshape(-1, 3)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt((vectors * vectors).sum(1, keepdims=True)) + 1e-9)
