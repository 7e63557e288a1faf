"""Turns scattered points into the heights of their front surface on a grid."""

import math

import numpy as np
import scipy

from sellion.geometry.jit import kernel

_BLOCK_MM = 6.0
_HIDDEN_MM = 24.0  # a point this far behind another in its block is on a hidden layer
_SPARSE_MM, _NEIGHBOURS = 3.5, 14
_SPIKE_MM = 6.0
_WIDEST_GAP_MM = 18.0
_NONE = np.float32(-1e9)  # the height of an empty cell


def resample(points: np.ndarray, shape: tuple[int, int], pitch_mm: float, gap: float) -> tuple[np.ndarray, float]:
    """Heights at the cell centres, and the usual distance between points in mm.

    `points` is (N, 3) float32 in cells: column, row and height. An empty cell is interpolated where points
    surround it within `gap` times their usual distance, and is NaN elsewhere.
    """
    limits = shape[0], shape[1], round(_BLOCK_MM / pitch_mm), _HIDDEN_MM / pitch_mm, _SPIKE_MM / pitch_mm
    cells = _gather(points, *limits)
    spacing = point_spacing(cells[3, 1:-1, 1:-1], pitch_mm)
    if spacing > _SPARSE_MM and len(points) > _NEIGHBOURS:
        cells = _gather(_unshadowed(points, pitch_mm), *limits)
        spacing = point_spacing(cells[3, 1:-1, 1:-1], pitch_mm)
    heights = _along_slopes(cells)
    _interpolate(heights, cells, math.ceil(min(gap * spacing, _WIDEST_GAP_MM) / pitch_mm))
    return heights[1:-1, 1:-1].copy(), spacing


def _unshadowed(points: np.ndarray, pitch_mm: float) -> np.ndarray:
    """Drops points that lie too steeply behind a neighbour: in a sparse cloud, inner layers show through."""
    apart, near = scipy.spatial.KDTree(points[:, :2]).query(points[:, :2], _NEIGHBOURS)
    return points[(points[near, 2] - points[:, 2:] < 2.5 * apart + 6 / pitch_mm).all(1)]


def point_spacing(counts: np.ndarray, pitch_mm: float) -> float:
    """The usual distance between points, from their number in each cell."""
    side = round(12 / pitch_mm)
    rows, columns = counts.shape[0] // side, counts.shape[1] // side
    blocks = counts[: rows * side, : columns * side].reshape(rows, side, -1).sum(1).reshape(rows, columns, side).sum(2)
    used = np.sort(blocks[blocks > 0])
    return side * pitch_mm / math.sqrt(used[len(used) // 2]) if len(used) else _WIDEST_GAP_MM


@kernel
def _gather(points: np.ndarray, rows: int, columns: int, block: int, hidden: float, spike: float) -> np.ndarray:
    """Planes of each cell's mean offset in x and y, mean height, and count, without spikes or hidden layers.

    The planes have an empty border.
    """
    wide, size, reach = columns + 2, (rows + 2) * (columns + 2), np.float32(spike)
    flat, places = points.ravel(), np.empty(len(points), np.uint32)
    for i in range(len(points)):
        column, row = int(flat[3 * i] + np.float32(1.5)), int(flat[3 * i + 1] + np.float32(1.5))
        places[i] = min(row, rows) * wide + min(column, columns)
    top = np.full(size, _NONE)
    for i in range(len(points)):
        top[places[i]] = max(top[places[i]], points[i, 2])
    level = _front(top.reshape(rows + 2, wide), block, np.float32(hidden), reach).ravel()
    sums = np.zeros((size, 4), np.float32)
    for i in range(len(points)):
        if abs(points[i, 2] - level[places[i]]) < reach:
            for k in range(3):
                sums[places[i], k] += points[i, k]
            sums[places[i], 3] += np.float32(1)
    cells = np.empty((4, rows + 2, wide), np.float32)
    for j in range(rows + 2):
        own_sums = sums[j * wide :].ravel()
        for i in range(wide):
            share = np.float32(1) / max(own_sums[4 * i + 3], np.float32(1))
            cells[0, j, i] = own_sums[4 * i] * share - np.float32(i - 1)
            cells[1, j, i] = own_sums[4 * i + 1] * share - np.float32(j - 1)
            cells[2, j, i], cells[3, j, i] = own_sums[4 * i + 2] * share, own_sums[4 * i + 3]
    return cells


@kernel
def _front(top: np.ndarray, block: int, hidden: np.float32, spike: np.float32) -> np.ndarray:
    """The highest point of each cell, but for a spike, which is brought down, and a hidden one, which is dropped."""
    rows, columns = top.shape[0] - 2, top.shape[1] - 2
    level, fronts = np.empty_like(top), np.empty(columns, np.float32)
    for first in range(0, rows, block):
        fronts[:] = _NONE
        for row in range(first, min(first + block, rows)):
            for column in range(columns):
                own, alike, lower, highest_lower = top[row + 1, column + 1], 0, 0, _NONE
                for j in range(3):
                    for i in range(3):
                        other = top[np.uint32(row + j), column + i]
                        is_lower = (other < own - spike) & (other > _NONE)
                        alike, lower = alike + (abs(other - own) <= spike), lower + is_lower
                        highest_lower = other if is_lower & (other > highest_lower) else highest_lower
                level[row + 1, column + 1] = own = highest_lower if (alike == 1) & (lower >= 3) else own
                fronts[column] = own if own > fronts[column] else fronts[column]
        for start in range(0, columns, block):
            front = _NONE
            for at in range(np.uint32(start), np.uint32(min(start + block, columns))):
                front = max(front, fronts[at])
            for at in range(np.uint32(start), np.uint32(min(start + block, columns))):
                fronts[at] = front - hidden
        for row in range(first + 1, min(first + block, rows) + 1):
            for column in range(columns):
                level[row, column + 1] = _NONE if level[row, column + 1] < fronts[column] else level[row, column + 1]
    return level


@kernel
def _along_slopes(cells: np.ndarray) -> np.ndarray:
    """Each cell's own mean point, slid to the centre along the slope that its neighbours show. NaN with under five."""
    heights = np.empty(cells.shape[1:], np.float32)
    zero, one, damping = np.float32(0), np.float32(1), np.float32(0.05)
    for row in range(cells.shape[1] - 2):
        for column in range(cells.shape[2] - 2):
            ox, oy, oz = cells[0, row + 1, column + 1], cells[1, row + 1, column + 1], cells[2, row + 1, column + 1]
            xx, yy, xy, xz, yz, held = damping, damping, zero, zero, zero, zero
            for j in range(3):
                for i in range(3):
                    x = np.float32(i - 1) + cells[0, row + j, column + i] - ox
                    y = np.float32(j - 1) + cells[1, row + j, column + i] - oy
                    z, there = cells[2, row + j, column + i] - oz, min(cells[3, row + j, column + i], one)
                    weight = there if abs(z) < np.float32(6) else zero
                    wx, wy, held = weight * x, weight * y, held + there
                    xx, xy, yy, xz, yz = xx + wx * x, xy + wx * y, yy + wy * y, xz + wx * z, yz + wy * z
            height = oz - (ox * (xz * yy - yz * xy) + oy * (yz * xx - xz * xy)) / (xx * yy - xy * xy)
            is_sure = (held >= 6) & (cells[3, row + 1, column + 1] > 0)
            heights[row + 1, column + 1] = height if is_sure else np.float32(np.nan)
    return heights


@kernel
def _held(held: np.ndarray, bottom: int, top: int, left: int, right: int) -> int:
    """How many cells hold points in a rectangle, edges included."""
    low, high, first, last = np.uint32(bottom), np.uint32(top + 1), np.uint32(left), np.uint32(right + 1)
    return held[high, last] - held[low, last] - held[high, first] + held[low, first]


@kernel
def _interpolate(heights: np.ndarray, cells: np.ndarray, reach: int) -> None:
    """Fills in the heights that are NaN, where points lie on all four sides within reach."""
    rows, columns = heights.shape
    held = np.zeros((rows + 2 * reach + 1, columns + 2 * reach + 1), np.int32)  # summed areas, with a margin
    for y in range(reach, rows + 2 * reach):
        counts, before, after, total = (
            cells[3, min(y - reach, rows - 1)],
            held[y, reach + 1 :],
            held[y + 1, reach + 1 :],
            0,
        )
        for x in range(columns + reach):
            total += counts[min(x, columns - 1)] > 0
            after[x] = before[x] + total
    system = np.empty((6, 7), np.float64)
    for row in range(1, rows - 1):
        for column in range(1, columns - 1):
            if not math.isnan(heights[row, column]):
                continue
            if cells[3, row, column] > 0:
                heights[row, column] = cells[2, row, column]
            y, x = row + reach, column + reach
            if _held(held, row, y + reach, column, x + reach) < 4:
                continue
            for r in range(1, reach + 1):
                fewest = min(
                    _held(held, y, y + r, x + 1, x + r),
                    _held(held, y + 1, y + r, x - r, x),
                    _held(held, y - r, y, x - r, x - 1),
                    _held(held, y - r, y - 1, x, x + r),
                )
                if fewest and (r == reach or _held(held, y - r, y + r, x - r, x + r) >= 8):
                    heights[row, column] = _quadric(cells, row, column, r, system)
                    break


@kernel
def _quadric(cells: np.ndarray, row: int, column: int, r: int, system: np.ndarray) -> float:
    """Moving least squares. NaN across a cliff, where no surface was seen."""
    lowest, highest, step = 1e9, -1e9, 1 / r
    s = sx = sy = xx = xy = yy = xxx = xxy = xyy = yyy = xxxx = xxxy = xxyy = xyyy = yyyy = 0.0
    sz = xz = yz = xxz = xyz = yyz = 0.0
    for j in range(np.uint32(max(row - r, 0)), np.uint32(min(row + r + 1, cells.shape[1]))):
        for i in range(np.uint32(max(column - r, 0)), np.uint32(min(column + r + 1, cells.shape[2]))):
            if cells[3, j, i] > 0:
                x, y, z = (i - column + cells[0, j, i]) * step, (j - row + cells[1, j, i]) * step, cells[2, j, i]
                lowest, highest = min(lowest, z), max(highest, z)
                a, b, c = x * x, x * y, y * y
                w = 1 / (a + c + 0.12) ** 2
                wa, wb, wc, wz = w * a, w * b, w * c, w * z
                s, sx, sy, xx, xy, yy = s + w, sx + w * x, sy + w * y, xx + wa, xy + wb, yy + wc
                xxx, xxy, xyy, yyy = xxx + wa * x, xxy + wa * y, xyy + wc * x, yyy + wc * y
                xxxx, xxxy, xxyy, xyyy, yyyy = xxxx + wa * a, xxxy + wa * b, xxyy + wa * c, xyyy + wc * b, yyyy + wc * c
                sz, xz, yz, xxz, xyz, yyz = sz + wz, xz + wz * x, yz + wz * y, xxz + wz * a, xyz + wz * b, yyz + wz * c
    if highest - lowest >= 7 * r + 3:
        return np.nan
    equations = (
        (xxxx + 0.06, xxxy, xxyy, xxx, xxy, xx, xxz),
        (xxxy, xxyy + 0.06, xyyy, xxy, xyy, xy, xyz),
        (xxyy, xyyy, yyyy + 0.06, xyy, yyy, yy, yyz),
        (xxx, xxy, xyy, xx + 0.005, xy, sx, xz),
        (xxy, xyy, yyy, xy, yy + 0.005, sy, yz),
        (xx, xy, yy, sx, sy, s, sz),
    )
    for m in range(6):
        for k in range(7):
            system[m, k] = equations[m][k]
    for n in range(5):  # the height is the last unknown, so elimination alone gives it
        for m in range(n + 1, 6):
            factor = system[n, m] / system[n, n]
            for k in range(m, 7):
                system[m, k] -= factor * system[n, k]
    return system[5, 6] / system[5, 5]
