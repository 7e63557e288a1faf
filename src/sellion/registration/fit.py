"""Fits the deformable face to a surface: pose, size, identity and expression together, by reweighted least squares."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sellion.geometry import icp
from sellion.geometry.icp import POSE_TERMS
from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply, rigid_part, transform
from sellion.model.parts import LANDMARKS, Deformable
from sellion.registration.measures import Measures
from sellion.registration.surface import Surface


class _Round(NamedTuple):
    vertices: int | None
    modes: int | None
    widening_mm: float  # of the tolerance
    segments: bool = False  # whether it first asks which parts are skin


_ROUNDS = (
    _Round(250, 6, 1.6, segments=True),
    _Round(400, 24, 1.0),
    _Round(600, 56, 0.55),
    _Round(900, 96, 0.25, segments=True),
    _Round(None, None, 0.0),
)
_PROBES, _PROBED_MODES = 448, 24  # what the segmenter sees
_POSE_STIFFNESS = np.array([30, 30, 30, 0.01, 0.01, 0.01, 300])  # damps a step when little of the face was seen
OVERLAP = 0.35  # neighbouring vertices share their errors, so each counts for less than one measurement


@dataclass(frozen=True)
class Fit:
    model: Deformable
    surface: Surface
    surface_from_face: np.ndarray  # a similarity: it includes the size
    weights: np.ndarray  # (M,) of the modes
    shape: np.ndarray  # (V, 3) in the face frame, at the average adult's size
    residuals: np.ndarray  # (V,) mm from each vertex to the surface, along its normal
    inliers: np.ndarray  # (V,) weights: 1 where skin was seen and fits, 0 where it is missing or covered
    covered: np.ndarray  # (V,) the probability that something other than skin was seen

    @cached_property
    def size(self) -> float:
        return float(np.linalg.norm(self.surface_from_face[:3, 0]))

    @cached_property
    def coverage(self) -> float:
        """The share of the face where skin was seen, and fits."""
        return float(self.inliers.mean())

    @property
    def rigid_surface_from_face(self) -> np.ndarray:
        return rigid_part(self.surface_from_face)

    @cached_property
    def features(self) -> np.ndarray:
        """Everything that the fit says about the face's shape, as one vector. The size comes first."""
        details = (self.residuals * self.inliers) @ self.model.details
        return np.concatenate(
            [[math.log(self.size) / 0.05 * self.surface.has_scale], self.weights, details], dtype=np.float32
        )

    @cached_property
    def measures(self) -> Measures:
        return Measures.of(self)

    @cached_property
    def landmarks(self) -> np.ndarray:
        """(12, 3) in the surface's frame: on the surface where it was seen, and on the fitted face elsewhere."""
        points = apply(self.surface_from_face, self.shape[: len(LANDMARKS)])
        on_surface = self.surface.heights.nearest(points)
        return np.where(np.linalg.norm(on_surface - points, axis=1, keepdims=True) < 2.5, on_surface, points)


def fit(model: Deformable, surface: Surface, observe: Callable[[np.ndarray, np.ndarray], None] | None = None) -> Fit:
    """`observe` is given the segmenter's inputs and the vertices in the surface's frame, each time that it is asked."""
    heights = surface.heights.smoothed()
    pose = transform(np.eye(3) * surface.size)
    total = model.modes.shape[2]
    weights, shape = np.zeros(total, np.float32), model.mean
    normals = vertex_normals(shape, model.triangles)
    spread = np.sqrt(model.residual_mm**2 + np.float32((0.6 * surface.noise_mm) ** 2))
    for vertices, modes, widening_mm, segments in _ROUNDS:
        if segments:
            inputs = _segmenter_inputs(*icp.measure(heights, pose, shape[:_PROBES], normals, spread), weights)
            skin = (1 + np.tanh(model.segmenter(inputs) / 2)) / 2
            if observe:
                observe(inputs, apply(pose, shape))
        count, sigmas = min(modes or total, total), spread[:vertices] + np.float32(widening_mm)
        residuals, inliers = icp.measure(heights, pose, shape[:vertices], normals, sigmas)
        precisions = inliers * skin[:vertices] * np.float32(OVERLAP) / sigmas**2
        matrix, pull = icp.equations(shape, normals, model.modes, count, residuals, precisions)
        pull[POSE_TERMS:] -= weights[:count]
        step = icp.solve(matrix, pull, np.concatenate([_POSE_STIFFNESS, np.ones(count)]))
        pose = icp.advance(pose, step[:POSE_TERMS])
        weights[:count] += step[POSE_TERMS:]
        shape = model.mean + (weights[:count] @ model.modes_by_row[:count]).reshape(-1, 3)
        normals = vertex_normals(shape, model.triangles)
    residuals, inliers = icp.measure(heights, pose, shape, normals, 1.5 * spread)
    return Fit(model, surface, pose, weights, shape, residuals, inliers * skin, (inliers > 0) * (1 - skin))


def _segmenter_inputs(residuals: np.ndarray, inliers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    squashed = np.tanh(residuals / 1.5), np.tanh(residuals / 8)
    return np.concatenate([*squashed, inliers == 0, weights[:_PROBED_MODES] / 2], dtype=np.float32)
