"""Turns polygons and strips into triangles, and parts into one mesh."""

from collections.abc import Iterable

import numpy as np

from sellion.errors import ScanError
from sellion.scans.limits import MAX_TRIANGLES, check_count
from sellion.scans.scan import Scan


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


def strip_triangles(corners: np.ndarray) -> np.ndarray:
    """Of one strip, all wound alike."""
    first = np.arange(max(len(corners) - 2, 0))
    return np.column_stack([corners[first], corners[first + 1 + first % 2], corners[first + 2 - first % 2]])


def joined(parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> Scan:
    """One scan of a scene's parts, each its points and the triangles among them, if any."""
    points, triangles, count, faces = [], [np.empty((0, 3), np.int32)], 0, 0
    for own_points, own_triangles in parts:
        if len(own_points):
            part = Scan(own_points, np.reshape(own_triangles, (-1, 3)))
            points.append(part.points)
            triangles += [] if part.triangles is None else [part.triangles + count]
            count, faces = count + len(part.points), faces + np.size(own_triangles) // 3
            check_count(count)
            check_count(faces, MAX_TRIANGLES, "triangles")
    if not points:
        raise ScanError("its scene holds no mesh or points; export it again with the scan selected")
    return Scan(np.concatenate(points), np.concatenate(triangles))
