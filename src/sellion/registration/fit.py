"""Fits the deformable face to a surface: pose, size, identity and expression together, by reweighted least squares."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sellion.geometry import icp
from sellion.geometry.icp import POSE_TERMS
from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply, transform
from sellion.model.parts import LANDMARKS, Deformable
from sellion.registration.surface import Surface

# Coarse to fine: how many vertices, how many modes, and how much to widen the tolerance, in mm.
_ROUNDS = ((250, 6, 1.6), (400, 24, 1.0), (600, 56, 0.55), (900, 96, 0.25), (None, None, 0.0))
_POSE_STIFFNESS = np.array([30, 30, 30, 0.01, 0.01, 0.01, 300])  # damps a step when little of the face was seen
_OVERLAP = 0.35  # neighbouring vertices share their errors, so each counts for less than one measurement


@dataclass(frozen=True)
class Fit:
    model: Deformable
    surface: Surface
    surface_from_face: np.ndarray  # a similarity: it includes the size
    weights: np.ndarray  # (M,) of the modes
    shape: np.ndarray  # (V, 3) in the face frame, at the average adult's size
    gaps: np.ndarray  # (V,) mm from each vertex to the surface, along its normal
    trust: np.ndarray  # (V,) 1 where the surface was seen and fits, 0 where it is missing or covered

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.surface_from_face[:3, 0]))

    @cached_property
    def features(self) -> np.ndarray:
        """Everything that the fit says about the face's shape, as one vector."""
        details = (self.gaps * self.trust) @ self.model.details
        return np.concatenate([[math.log(self.size) / 0.05], self.weights, details], dtype=np.float32)

    @cached_property
    def landmarks(self) -> np.ndarray:
        """(12, 3) in the surface's frame: on the surface where it was seen, and on the fitted face elsewhere."""
        points = apply(self.surface_from_face, self.shape[: len(LANDMARKS)])
        on_surface = self.surface.heights.nearest(points)
        return np.where(np.linalg.norm(on_surface - points, axis=1, keepdims=True) < 2.5, on_surface, points)


def fit(model: Deformable, surface: Surface) -> Fit:
    heights = surface.heights.smoothed()
    pose = transform(np.eye(3) * surface.size)
    total = model.modes.shape[2]
    weights, shape = np.zeros(total, np.float32), model.mean
    normals = vertex_normals(shape, model.triangles)
    variance = model.slack_mm**2 + np.float32((0.6 * surface.noise_mm) ** 2)
    for vertices, modes, widening in _ROUNDS:
        count = min(modes or total, total)
        sigmas = np.sqrt(variance[:vertices]) + np.float32(widening)
        gaps, trust = icp.measure(heights, pose, shape[:vertices], normals, sigmas)
        matrix, pull = icp.equations(shape, normals, model.modes, count, gaps, trust * np.float32(_OVERLAP) / sigmas**2)
        pull[POSE_TERMS:] -= weights[:count]
        step = icp.solve(matrix, pull, np.concatenate([_POSE_STIFFNESS, np.ones(count)]))
        pose = icp.advance(pose, step[:POSE_TERMS])
        weights[:count] += step[POSE_TERMS:]
        shape = model.mean + (weights[:count] @ model.modes_by_row[:count]).reshape(-1, 3)
        normals = vertex_normals(shape, model.triangles)
    return Fit(
        model, surface, pose, weights, shape, *icp.measure(heights, pose, shape, normals, 1.5 * np.sqrt(variance))
    )
