"""Picks points out of a scan of any size in one pass."""

import numpy as np

from sellion.geometry.jit import kernel

_RUN = 64  # points


def select(points: np.ndarray, matrix: np.ndarray, box: np.ndarray, limit: int) -> np.ndarray:
    """The (N, 3) points that a 4 x 4 transform puts inside a (2, 3) box, transformed, as float32.

    At most `limit` points are looked at, spread evenly through the array.
    """
    matrix, box = np.ascontiguousarray(matrix, float), np.ascontiguousarray(box, float)
    return _select(_sampled(points, limit) if limit < len(points) else points, matrix, box)


@kernel
def _sampled(points: np.ndarray, looks: int) -> np.ndarray:
    sampled, step = np.empty((looks, 3), points.dtype), len(points) / max(looks, 1)
    for look in range(looks):
        # The jitter, by the golden ratio, keeps a stride from picking whole columns of an image.
        i = np.uint32((look + (look * 40503 & 65535) / 65536) * step)
        sampled[look, 0], sampled[look, 1], sampled[look, 2] = points[i, 0], points[i, 1], points[i, 2]
    return sampled


@kernel
def _select(points: np.ndarray, m: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Each run of points is moved and tested with no branch, several at a time. Most runs then have none to keep."""
    chosen, count = np.empty((len(points) + 1, 3), np.float32), np.uint64(0)
    moved, inside = np.zeros((3, _RUN), np.float32), np.zeros((_RUN,), np.int32)
    left, bottom, back, right, top, front = box[0, 0], box[0, 1], box[0, 2], box[1, 0], box[1, 1], box[1, 2]
    (xa, xb, xc, xd), (ya, yb, yc, yd), (za, zb, zc, zd) = m[0], m[1], m[2]
    for start in range(0, len(points), _RUN):
        run, held = points[start : start + _RUN].ravel(), 0
        for j in range(len(run) // 3):
            a, b, c = run[3 * j], run[3 * j + 1], run[3 * j + 2]
            x, y, z = xa * a + xb * b + xc * c + xd, ya * a + yb * b + yc * c + yd, za * a + zb * b + zc * c + zd
            moved[0, j], moved[1, j], moved[2, j] = x, y, z
            inside[j] = (left <= x) & (x <= right) & (bottom <= y) & (y <= top) & (back <= z) & (z <= front)
            held += inside[j]
        for j in range(len(run) // 3 if held else 0):
            chosen[count, 0], chosen[count, 1], chosen[count, 2] = moved[0, j], moved[1, j], moved[2, j]
            count += np.uint64(inside[j])
    return chosen[: np.int64(count)]
