"""One step of robust point-to-plane ICP against a range image, for a rigid or a deformable face."""

import math

import numpy as np
from scipy.linalg.lapack import sposv

from sellion.geometry.heightmap import HeightMap
from sellion.geometry.jit import kernel
from sellion.geometry.rigid import apply, rotation, transform

POSE_TERMS = 7  # rotation, shift and log size, in the face's own frame
_OUTLIER = 3.0  # the residual, in sigmas, that has a quarter of the full weight


def measure(
    surface: HeightMap, surface_from_face: np.ndarray, vertices: np.ndarray, normals: np.ndarray, sigmas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far the surface lies along each normal, and each one's inlier weight: 1 for a good match, 0 for none."""
    placed = apply(surface_from_face, vertices)
    return _measure(placed, surface.heights(placed), normals, surface_from_face, sigmas)


def equations(
    vertices: np.ndarray, normals: np.ndarray, modes: np.ndarray, count: int, residuals: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations for a change of pose and of the first `count` of the (V, 3, M) modes."""
    rows = _rows(vertices, normals, modes, count, residuals, weights)
    product = rows.T @ rows
    return product[:-1, :-1], product[:-1, -1]


def solve(matrix: np.ndarray, pull: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
    """The step, for normal equations made positive definite by a `stiffness` on their diagonal."""
    stiffened = matrix.copy()
    stiffened.flat[:: len(matrix) + 1] += stiffness
    return sposv(stiffened.T, pull, lower=True, overwrite_a=True)[1]  # the transpose is in LAPACK's order


def advance(surface_from_face: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The pose after a step, of which the last term, the log size, may be left off."""
    size = math.exp(step[6]) if len(step) > 6 else 1
    return surface_from_face @ transform(rotation(step[:3]) * size, step[3:6])


@kernel
def _measure(
    placed: np.ndarray, under: np.ndarray, normals: np.ndarray, pose: np.ndarray, sigmas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    residuals, inliers = np.zeros((len(placed),), np.float32), np.zeros((len(placed),), np.float32)
    size = math.sqrt(pose[2, 0] ** 2 + pose[2, 1] ** 2 + pose[2, 2] ** 2)
    for i in range(len(placed)):
        facing = (pose[2, 0] * normals[i, 0] + pose[2, 1] * normals[i, 1] + pose[2, 2] * normals[i, 2]) / size
        if facing > 0.15 and not math.isnan(under[i, 0]):
            residuals[i] = (under[i, 0] - placed[i, 2]) * facing / size
            inliers[i] = min((facing - 0.15) / 0.25, 1.0) / (1 + (residuals[i] / (_OUTLIER * sigmas[i])) ** 2) ** 2
    return residuals, inliers


@kernel
def _rows(
    vertices: np.ndarray, normals: np.ndarray, modes: np.ndarray, count: int, residuals: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    rows = np.empty((len(residuals), POSE_TERMS + count + 1), np.float32)
    used = 0
    for i in range(len(residuals)):
        if weights[i] > 1e-3:
            root, row = np.sqrt(weights[i]), rows[used]
            x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
            a, b, c = normals[i, 0] * root, normals[i, 1] * root, normals[i, 2] * root
            row[0], row[1], row[2] = y * c - z * b, z * a - x * c, x * b - y * a
            row[3], row[4], row[5], row[6] = a, b, c, x * a + y * b + z * c
            for m in range(count):
                row[POSE_TERMS + m] = a * modes[i, 0, m] + b * modes[i, 1, m] + c * modes[i, 2, m]
            row[POSE_TERMS + count] = residuals[i] * root
            used += 1
    return rows[:used]
