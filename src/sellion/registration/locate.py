"""Finds faces anywhere in a cloud, whichever way they look.

Every part of the cloud that bulges a little, as even the flattest face does, gets a small range image. One network
picks those with a face in them and guesses its pose; a second looks again from that pose, corrects it, and judges it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from sellion.geometry.cells import Cells
from sellion.geometry.jit import kernel
from sellion.geometry.rigid import into_frame, transform
from sellion.geometry.selection import EVERYWHERE
from sellion.model.parts import Finder, Network
from sellion.scans.scan import Scan

ROUGH_SIDE, FINE_SIDE = 16, 24
PATCH_MM = 128.0
PATCH_LEVEL = np.float32(0.6)  # about the mean of a patch, which the networks get without
OFFSET_MM = 20.0  # the networks' unit of distance
SIZE_STEP = 0.15  # and of log size
_SAMPLES = 50_000
COARSEST_PIXEL_MM = 4.5
_LEAST_BULGE_MM = 3.0  # a face has several cells above this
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
    box, origin = EVERYWHERE.copy(), np.zeros(3)
    if scan.camera:
        box[1, 2] = COARSEST_PIXEL_MM * scan.camera.fx
    elif len(probe := scan.sample(500)):
        origin = np.sort(probe, 0)[[(len(probe) - 1) // 2, len(probe) // 2]].sum(0).astype(float) / 2  # the median
    if scan.triangles is not None and scan.size < _SAMPLES // 2:
        points = scan.points.reshape(-1, 3)
        scan = Scan(np.concatenate([points, points[scan.triangles].mean(1)]))
    elif len(scan.shape) == 1 and scan.size < _SAMPLES // 5:
        scan = _with_midpoints(scan)
    cloud_from_scan = transform(np.eye(3) * unit_mm, -origin * unit_mm)
    return Cells.of(scan.sample(_SAMPLES, cloud_from_scan, box)), cloud_from_scan


def seeds(cells: Cells, seen_from_origin: bool, least_mm: float = _LEAST_BULGE_MM) -> Poses:
    """The places worth a first look."""
    centres, heights, axes = cells.bulges(52.0, least_mm)
    chosen = np.flatnonzero(np.einsum("ij,ij->i", axes[:, 2], centres) < (0 if seen_from_origin else np.inf))
    if len(chosen) > _MOST_SEEDS:
        rank = np.linalg.norm(centres[chosen], axis=1) if seen_from_origin else -heights[chosen]
        chosen = chosen[rank.argsort()[:_MOST_SEEDS]]
    return Poses(centres[chosen], axes[chosen], np.ones(len(chosen), np.float32))


def locate(finder: Finder, cells: Cells, seen_from_origin: bool, leniency: float = 0) -> tuple[np.ndarray, Poses]:
    """The log odds and poses of the distinct faces in a cloud, the surest first.

    `leniency` lowers the log odds that a candidate needs at each look, so that training sees the near misses too.
    """
    *_, (_, odds, poses) = looks(finder, cells, seen_from_origin, leniency)
    return _best(odds, poses, -4 - leniency, 60.0, any_way_up=True)


def looks(
    finder: Finder, cells: Cells, seen_from_origin: bool, leniency: float
) -> Iterator[tuple[Poses, np.ndarray, Poses]]:
    """For each look of the second network: the poses that it was given, their log odds, and the corrected poses."""
    odds, poses = _look(finder.rough, cells, seeds(cells, seen_from_origin), ROUGH_SIDE)
    for least_odds, apart_mm in ((-6, 6.0), (-7, 10.0), (-4, 20.0)):
        given = _best(odds, poses, least_odds - leniency, apart_mm)[1]
        odds, poses = _look(finder.fine, cells, given, FINE_SIDE)
        yield given, odds, poses


def _look(network: Network, cells: Cells, poses: Poses, side: int) -> tuple[np.ndarray, Poses]:
    """The log odds of a face near each pose, and the corrected poses."""
    patches = poses.patches(cells, side)
    patches -= PATCH_LEVEL
    answers = network(patches)
    return answers[:, 0], Poses(*_corrected(poses.origins, poses.axes, poses.sizes, answers))


def _best(
    odds: np.ndarray, poses: Poses, least_odds: float, apart_mm: float, any_way_up: bool = False
) -> tuple[np.ndarray, Poses]:
    """The likeliest poses, without those that repeat a likelier one."""
    order = np.argsort(-odds)[:_MOST_CANDIDATES]
    order = order[odds[order] > least_odds]
    order = order[_are_first(poses.origins[order], poses.axes[order], apart_mm, -2.0 if any_way_up else 0.8)]
    return odds[order], poses[order]


def _with_midpoints(scan: Scan) -> Scan:
    """A sparse cloud with points between its neighbours, so that its range images have no gaps."""
    if len(points := scan.points[np.isfinite(scan.points[:, 0])]) < 8:
        return scan
    near = scipy.spatial.KDTree(points).query(points, [1, 3, 5, 7, 8])[1].clip(max=len(points) - 1)
    return Scan(((points[:, None] + points[near]) / 2).reshape(-1, 3))


@kernel
def _are_first(origins: np.ndarray, axes: np.ndarray, apart_mm: float, least_cosine: float) -> np.ndarray:
    """Which poses have none before them that lies as near, and the same way up."""
    first = np.empty(len(origins), np.bool_)
    for i in range(len(origins)):
        first[i] = True
        for j in range(i):
            square = cosine = 0.0
            for k in range(3):
                square, cosine = square + (origins[i, k] - origins[j, k]) ** 2, cosine + axes[i, 1, k] * axes[j, 1, k]
            first[i] &= not (square < apart_mm**2 and cosine > least_cosine)
    return first


@kernel
def _corrected(
    origins: np.ndarray, axes: np.ndarray, sizes: np.ndarray, answers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An answer holds the log odds; in the pose's own frame, a shift and the face's y and z; and the log size."""
    moved, turned = np.empty((len(sizes), 3), np.float32), np.empty((len(sizes), 3, 3), np.float32)
    scaled = np.empty(len(sizes), np.float32)
    for i in range(len(sizes)):
        own, answer, new = axes[i], answers[i], turned[i]
        for row in range(3):
            x, y, z = answer[3 * row + 1], answer[3 * row + 2], answer[3 * row + 3]
            for k in range(3):
                new[row, k] = x * own[0, k] + y * own[1, k] + z * own[2, k]
        for k in range(3):
            moved[i, k] = origins[i, k] + new[0, k] * OFFSET_MM * sizes[i]
        for row in (2, 0, 1):  # z stays, x is y cross z, and y is z cross x
            a, b = (row + 1) % 3, (row + 2) % 3
            for k in range(3 * (row != 2)):
                new[row, k] = new[a, k - 2] * new[b, k - 1] - new[a, k - 1] * new[b, k - 2]
            length = math.sqrt(new[row, 0] ** 2 + new[row, 1] ** 2 + new[row, 2] ** 2) + 1e-9
            for k in range(3):
                new[row, k] /= length
        scaled[i] = min(max(sizes[i] * math.exp(SIZE_STEP * answer[10]), 0.45), 1.5)
    return moved, turned, scaled
