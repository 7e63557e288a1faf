"""Picks points out of a scan of any size in one pass."""

from functools import lru_cache

import numpy as np

from sellion.geometry.jit import kernel

EVERYWHERE = np.array([[-np.inf] * 3, [np.inf] * 3])
_RUN = 256  # points
_ROOM = 100_000  # points at a time. Room for a second whole scan would be paged in anew for each, which is slow


def select(points: np.ndarray, matrix: np.ndarray, box: np.ndarray, limit: int | None = None) -> np.ndarray:
    """The (N, 3) points that a 4 x 4 transform puts inside a (2, 3) box, transformed, as float32.

    At most `limit` points are looked at, spread evenly through the array.
    """
    if limit is not None and limit < len(points):
        points = points.take(evenly_spaced(len(points), limit), 0)
    matrix, box = np.ascontiguousarray(matrix, points.dtype), np.ascontiguousarray(box, points.dtype)
    parts: list[np.ndarray] = []
    flat = points.ravel()
    while not parts or len(flat):
        part, done = _select(flat, matrix, box)
        parts.append(part)
        flat = flat[done:]
    return np.concatenate(parts) if parts[1:] else parts[0]


@lru_cache(16)
def evenly_spaced(total: int, count: int) -> np.ndarray:
    """Up to so many indices out of a total, evenly spread. They must not be written to."""
    if count >= total:
        return np.arange(total)
    # The jitter, by the golden ratio, keeps a stride from picking whole columns of an image.
    picks = np.arange(count)
    return ((picks + (picks * 40503 & 65535) / 65536) * (total / count)).astype(np.int64)


@kernel
def _select(flat: np.ndarray, m: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, int]:
    """The points inside, until there is no more room, and how many numbers were read.

    Each run of points is moved and tested with no branch, several at a time. Only its part with any is copied.
    """
    chosen, count = np.empty((min(len(flat) // 3, _ROOM + _RUN) + 1, 3), np.float32), np.uint64(0)
    moved, inside = np.empty(3 * _RUN, np.float32), np.empty(_RUN, np.int32)
    left, bottom, back, right, top, front = box[0, 0], box[0, 1], box[0, 2], box[1, 0], box[1, 1], box[1, 2]
    (xa, xb, xc, xd), (ya, yb, yc, yd), (za, zb, zc, zd) = m[0], m[1], m[2]
    for start in range(0, len(flat), 3 * _RUN):
        if count > _ROOM:
            return chosen[: np.int64(count)], start
        run, first, last = flat[start : start + 3 * _RUN], np.int32(_RUN), np.int32(0)
        for j in range(len(run) // 3):
            a, b, c = run[3 * j], run[3 * j + 1], run[3 * j + 2]
            x, y, z = xa * a + xb * b + xc * c + xd, ya * a + yb * b + yc * c + yd, za * a + zb * b + zc * c + zd
            moved[j], moved[_RUN + j], moved[2 * _RUN + j] = x, y, z
            inside[j] = is_in = (left <= x) & (x <= right) & (bottom <= y) & (y <= top) & (back <= z) & (z <= front)
            first, last = min(first, np.int32(j if is_in else _RUN)), max(last, np.int32(j + 1 if is_in else 0))
        for i in range(np.uint32(first), np.uint32(last)):
            chosen[count, 0], chosen[count, 1], chosen[count, 2] = moved[i], moved[_RUN + i], moved[2 * _RUN + i]
            count += np.uint64(inside[i])
    return chosen[: np.int64(count)], len(flat)
