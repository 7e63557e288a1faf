"""Turns polygons of any size into triangles."""

import numpy as np

from sellion.scans.limits import MAX_TRIANGLES, check_count


def ranges(starts: np.ndarray, counts: np.ndarray, step: int = 1) -> np.ndarray:
    """Runs of `counts[i]` offsets from `starts[i]`, end to end."""
    before = np.cumsum(counts) - counts
    return np.repeat(starts - before * step, counts) + np.arange(int(counts.sum())) * step


def triangulate(corners: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(F, 3) fans over polygons whose corners lie end to end. Lines and single points give nothing."""
    if (counts == 3).all():
        return corners.reshape(-1, 3)
    fans = np.maximum(counts - 2, 0)
    check_count(int(fans.sum()), MAX_TRIANGLES, "triangles")
    starts = np.cumsum(counts) - counts
    second = ranges(starts + 1, fans)
    corners = corners.reshape(-1)
    return np.column_stack([corners[np.repeat(starts, fans)], corners[second], corners[second + 1]])
