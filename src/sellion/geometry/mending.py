"""Repairs a field of values on a mesh from each vertex's neighbours."""

import numpy as np

from sellion.geometry.jit import kernel

_RING = 8


def neighbours(triangles: np.ndarray, count: int) -> np.ndarray:
    """(V, 8) neighbours of each vertex, padded with -1. Any further ones are left out."""
    edges = np.concatenate([triangles[:, pair] for pair in ([0, 1], [1, 2], [2, 0])]).astype(np.int64)
    start, end = np.divmod(np.unique(np.concatenate([edges @ [count, 1], edges @ [1, count]])), count)
    rank = np.arange(len(start)) - np.searchsorted(start, start)
    ring = np.full((count, _RING), -1, np.int32)
    ring[start[rank < _RING], rank[rank < _RING]] = end[rank < _RING]
    return ring


def mend(values: np.ndarray, ring: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Replaces the (V, 3) values that are NaN, or stray from their neighbours' mean. Also says which were kept."""
    values = values.astype(np.float32)
    return values, _mend(values, ring, tolerance)


@kernel
def _around(values: np.ndarray, ring: np.ndarray, usable: np.ndarray, i: int) -> tuple[float, float, float, int]:
    x, y, z, count = 0.0, 0.0, 0.0, 0
    for k in range(_RING):
        j = ring[i, k]
        if j >= 0 and usable[j]:
            x, y, z, count = x + values[j, 0], y + values[j, 1], z + values[j, 2], count + 1
    share = 1 / max(count, 1)
    return x * share, y * share, z * share, count


@kernel
def _mend(values: np.ndarray, ring: np.ndarray, tolerance: float) -> np.ndarray:
    total = len(values)
    known, kept, done = np.zeros((total,), np.bool_), np.zeros((total,), np.bool_), np.zeros((total,), np.bool_)
    for i in range(total):
        known[i] = abs(values[i, 0] + values[i, 1] + values[i, 2]) < 1e9
    queue, queued = np.zeros((total,), np.int64), 0
    for i in range(total):
        if known[i]:
            x, y, z, count = _around(values, ring, known, i)
            stray = (values[i, 0] - x) ** 2 + (values[i, 1] - y) ** 2 + (values[i, 2] - z) ** 2
            kept[i] = done[i] = count >= 2 and stray < tolerance * tolerance
        if kept[i]:
            queue[queued], queued = i, queued + 1
        else:
            values[i, 0] = values[i, 1] = values[i, 2] = 0
    # Fill from the rim of each hole inwards, then relax what was filled.
    first_filled, at = queued, 0
    while at < queued:
        for k in range(_RING):
            j = ring[queue[at], k]
            if j >= 0 and not done[j]:
                values[j, 0], values[j, 1], values[j, 2], _ = _around(values, ring, done, j)
                done[j], queue[queued], queued = True, j, queued + 1
        at += 1
    for _ in range(6):
        for at in range(first_filled, queued):
            values[queue[at], 0], values[queue[at], 1], values[queue[at], 2], _ = _around(values, ring, done, queue[at])
    return kept
