"""Picks points out of a scan of any size in one pass."""

import numpy as np

from sellion.geometry.jit import kernel


def select(points: np.ndarray, matrix: np.ndarray, box: np.ndarray, limit: int) -> np.ndarray:
    """The (N, 3) points that a 4 x 4 transform puts inside a (2, 3) box, transformed, as float32.

    At most `limit` points are looked at, spread evenly through the array.
    """
    return _select(
        points, np.ascontiguousarray(matrix, float), np.ascontiguousarray(box, float), min(limit, len(points))
    )


@kernel
def _select(points: np.ndarray, m: np.ndarray, box: np.ndarray, looks: int) -> np.ndarray:
    chosen = np.empty((looks, 3), np.float32)
    count, step = np.uint64(0), len(points) / max(looks, 1)
    left, bottom, back, right, top, front = box[0, 0], box[0, 1], box[0, 2], box[1, 0], box[1, 1], box[1, 2]
    for look in range(np.uint64(looks)):
        # The jitter, by the golden ratio, keeps a stride from picking whole columns of an image.
        i = look if step == 1 else np.uint64((look + (np.int64(look) * 40503 & 65535) / 65536) * step)
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        z = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3]
        if back <= z <= front:
            x = m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3]
            y = m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3]
            if left <= x <= right and bottom <= y <= top:
                chosen[count, 0], chosen[count, 1], chosen[count, 2] = x, y, z
                count += np.uint64(1)
    return chosen[: np.int64(count)]
