"""Rotations and 4 x 4 transforms. A transform's name gives its direction: `face_from_scan`."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sellion.geometry.jit import kernel

_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).reshape(9, 3).astype(np.float32)
_IDENTITY = np.eye(4)


def rotation(vector: ArrayLike) -> np.ndarray:
    """The 3 x 3 rotation about `vector` by its length in radians."""
    x, y, z = np.asarray(vector, float).tolist()
    angle = math.sqrt(x * x + y * y + z * z) or 1e-300
    x, y, z, c, s = x / angle, y / angle, z / angle, math.cos(angle), math.sin(angle)
    d = 1 - c
    return np.array(
        [
            [c + x * x * d, x * y * d - z * s, x * z * d + y * s],
            [x * y * d + z * s, c + y * y * d, y * z * d - x * s],
            [x * z * d - y * s, y * z * d + x * s, c + z * z * d],
        ]
    )


def turn(yaw: float = 0, pitch: float = 0, roll: float = 0) -> np.ndarray:
    """The rotation of a head by degrees about y, x and z."""
    x, y, z = np.radians(np.diag([pitch, yaw, roll]))
    return rotation(z) @ rotation(y) @ rotation(x)


def transform(linear: np.ndarray, shift: ArrayLike = 0) -> np.ndarray:
    """The 4 x 4 matrix of a 3 x 3 linear map followed by a shift."""
    matrix = _IDENTITY.copy()
    matrix[:3, :3], matrix[:3, 3] = linear, shift
    return matrix


def into_frame(axes: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The transform into a frame, given its axes as rows and its origin."""
    return transform(axes, -axes @ origin)


def rigid_part(similarity: np.ndarray) -> np.ndarray:
    """The same rotation and shift, without the change of size."""
    return transform(similarity[:3, :3] / np.linalg.norm(similarity[:3, 0]), similarity[:3, 3])


def apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Moves (..., 3) points, keeping their dtype."""
    moved = np.array(points, np.promote_types(points.dtype, np.float32), order="C")
    _apply(np.ascontiguousarray(matrix, float), moved.ravel())
    return moved


@kernel
def _apply(m: np.ndarray, flat: np.ndarray) -> None:
    (xa, xb, xc, xd), (ya, yb, yc, yd), (za, zb, zc, zd) = m[0], m[1], m[2]
    for i in range(len(flat) // 3):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        flat[3 * i] = xa * x + xb * y + xc * z + xd
        flat[3 * i + 1] = ya * x + yb * y + yc * z + yd
        flat[3 * i + 2] = za * x + zb * y + zc * z + zd


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As np.cross, which takes far longer on a few vectors."""
    return (a[..., None] * b[..., None, :]).reshape(*a.shape[:-1], 9) @ _CROSS


def procrustes(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    """The rigid transform that best takes `source` to `target`, and the target's size over the source's."""
    a, b = source - source.mean(0), target - target.mean(0)
    u, _, vt = np.linalg.svd((b.T @ a).astype(float))
    linear = u @ np.diag([1, 1, np.sign(np.linalg.det(u @ vt))]) @ vt
    size = float(np.sqrt((b**2).sum() / (a**2).sum()))
    return transform(linear, target.mean(0) - linear @ source.mean(0)), size
