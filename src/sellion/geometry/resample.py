"""Turns scattered points into the heights of their front surface on a grid."""

import math
from typing import Any

import numpy as np

from sellion.geometry.jit import kernel

_BLOCK_MM = 6.0
_HIDDEN_MM = 24.0  # a point this far behind another in its block is on a hidden layer
_SPARSE_MM, _NEIGHBOURS = 3.5, 14
_SPIKE_MM = 6.0
_WIDEST_GAP_MM = 18.0


def resample(points: np.ndarray, shape: tuple[int, int], pitch_mm: float, gap: float) -> tuple[np.ndarray, float]:
    """Heights at the cell centres, and the usual distance between points in mm.

    `points` is (N, 3) float32 in cells: column, row and height. An empty cell is interpolated where points
    surround it within `gap` times their usual distance, and is NaN elsewhere.
    """
    limits = shape[0], shape[1], round(_BLOCK_MM / pitch_mm), _HIDDEN_MM / pitch_mm, _SPIKE_MM / pitch_mm
    cells = _gather(points, *limits)
    spacing = point_spacing(cells[..., 3], pitch_mm)
    if spacing > _SPARSE_MM and len(points) > _NEIGHBOURS:
        cells = _gather(_unshadowed(points, pitch_mm), *limits)
        spacing = point_spacing(cells[..., 3], pitch_mm)
    reach = math.ceil(min(gap * spacing, _WIDEST_GAP_MM) / pitch_mm)
    held = np.zeros((shape[0] + 1, shape[1] + 1), np.int32)
    np.cumsum(np.cumsum(cells[..., 3] > 0, 0), 1, out=held[1:, 1:])
    return _interpolate(cells, held, reach), spacing


def _unshadowed(points: np.ndarray, pitch_mm: float) -> np.ndarray:
    """Drops points that lie too steeply behind a neighbour: in a sparse cloud, inner layers show through."""
    from scipy.spatial import KDTree

    apart, near = KDTree(points[:, :2]).query(points[:, :2], _NEIGHBOURS)
    return points[(points[near, 2] - points[:, 2:] < 2.5 * apart + 6 / pitch_mm).all(1)]


def point_spacing(counts: np.ndarray, pitch_mm: float) -> float:
    """The usual distance between points, from their number in each cell."""
    side = round(12 / pitch_mm)
    rows, columns = counts.shape[0] // side, counts.shape[1] // side
    blocks = counts[: rows * side, : columns * side].reshape(rows, side, -1).sum(1).reshape(rows, columns, side).sum(2)
    used = np.sort(blocks[blocks > 0])
    return side * pitch_mm / math.sqrt(used[len(used) // 2]) if len(used) else _WIDEST_GAP_MM


@kernel
def _cell(place: float, last: int) -> Any:
    """Unsigned, which spares every use as an index a branch."""
    return np.uint32(min(place + 0.5, last))


@kernel
def _gather(points: np.ndarray, rows: int, columns: int, block: int, hidden: float, spike: float) -> np.ndarray:
    """Each cell's mean offset in x and y, mean height, and count, without spikes or hidden layers."""
    none = np.float32(-1e9)
    top = np.zeros((rows + 2, columns + 2), np.float32)
    top[:] = none
    for i in range(len(points)):
        row, column = _cell(points[i, 1] + 1, rows), _cell(points[i, 0] + 1, columns)
        top[row, column] = max(top[row, column], points[i, 2])

    level = np.zeros((rows, columns), np.float32)
    front = np.zeros((rows // block + 1, columns // block + 1), np.float32)
    front[:] = none
    for row in range(rows):
        for column in range(columns):
            own = top[row + 1, column + 1]
            if own == none:
                continue
            alike, lower, highest_lower = 0, 0, none
            for j in range(3):
                for i in range(3):
                    other = top[row + j, column + i]
                    if other >= own - spike:
                        alike += other <= own + spike
                    elif other > none:
                        lower, highest_lower = lower + 1, max(highest_lower, other)
            level[row, column] = highest_lower if alike == 1 and lower >= 3 else own
            front[row // block, column // block] = max(front[row // block, column // block], level[row, column])
    for row in range(rows):
        for column in range(columns):
            if level[row, column] < front[row // block, column // block] - hidden:
                level[row, column] = none

    cells = np.zeros((rows, columns, 4), np.float32)
    for i in range(len(points)):
        row, column = _cell(points[i, 1], rows - 1), _cell(points[i, 0], columns - 1)
        if abs(points[i, 2] - level[row, column]) < spike:
            cells[row, column, 0] += points[i, 0] - np.float32(column)
            cells[row, column, 1] += points[i, 1] - np.float32(row)
            cells[row, column, 2] += points[i, 2]
            cells[row, column, 3] += np.float32(1)
    for row in range(rows):
        for column in range(columns):
            for k in range(3):
                cells[row, column, k] /= max(cells[row, column, 3], np.float32(1))
    return cells


@kernel
def _held(held: np.ndarray, bottom: int, top: int, left: int, right: int) -> int:
    """How many cells hold points in a rectangle, edges included."""
    bottom, left = max(bottom, 0), max(left, 0)
    top, right = min(top + 1, held.shape[0] - 1), min(right + 1, held.shape[1] - 1)
    return held[top, right] - held[bottom, right] - held[top, left] + held[bottom, left]


@kernel
def _interpolate(cells: np.ndarray, held: np.ndarray, reach: int) -> np.ndarray:
    rows, columns = cells.shape[0], cells.shape[1]
    heights = _along_slopes(cells)
    system, terms = np.zeros((6, 8), np.float64), np.zeros((8,), np.float64)
    for row in range(rows):
        for column in range(columns):
            if not math.isnan(heights[row, column]):
                continue
            if cells[row, column, 3] > 0:
                heights[row, column] = cells[row, column, 2]
            if _held(held, row - reach, row + reach, column - reach, column + reach) < 4:
                continue
            for r in range(1, reach + 1):
                fewest = min(
                    _held(held, row, row + r, column + 1, column + r),
                    _held(held, row + 1, row + r, column - r, column),
                    _held(held, row - r, row, column - r, column - 1),
                    _held(held, row - r, row - 1, column, column + r),
                )
                if fewest and (r == reach or _held(held, row - r, row + r, column - r, column + r) >= 8):
                    heights[row, column] = _quadric(cells, row, column, r, system, terms)
                    break
    return heights


@kernel
def _along_slopes(cells: np.ndarray) -> np.ndarray:
    """Each cell's own mean point, slid to the centre along the slope that its neighbours show. NaN with under five."""
    rows, columns = cells.shape[0], cells.shape[1]
    planes, heights = np.zeros((4, rows + 2, columns + 2), np.float32), np.zeros((rows, columns), np.float32)
    for row in range(rows):
        for column in range(columns):
            for k in range(4):
                planes[k, row + 1, column + 1] = cells[row, column, k]
    zero, one, damping = np.float32(0), np.float32(1), np.float32(0.05)
    for row in range(rows):
        for column in range(columns):
            ox, oy, oz = planes[0, row + 1, column + 1], planes[1, row + 1, column + 1], planes[2, row + 1, column + 1]
            xx, yy, xy, xz, yz, held = damping, damping, zero, zero, zero, zero
            for j in range(3):
                for i in range(3):
                    x = np.float32(i - 1) + planes[0, row + j, column + i] - ox
                    y = np.float32(j - 1) + planes[1, row + j, column + i] - oy
                    z, there = planes[2, row + j, column + i] - oz, min(planes[3, row + j, column + i], one)
                    weight = there if abs(z) < np.float32(6) else zero
                    wx, wy, held = weight * x, weight * y, held + there
                    xx, xy, yy, xz, yz = xx + wx * x, xy + wx * y, yy + wy * y, xz + wx * z, yz + wy * z
            height = oz - (ox * (xz * yy - yz * xy) + oy * (yz * xx - xz * xy)) / (xx * yy - xy * xy)
            heights[row, column] = height if (held >= 6) & (planes[3, row + 1, column + 1] > 0) else np.float32(np.nan)
    return heights


@kernel
def _quadric(cells: np.ndarray, row: int, column: int, r: int, system: np.ndarray, terms: np.ndarray) -> float:
    """Moving least squares. NaN across a cliff, where no surface was seen."""
    system[:] = 0
    lowest, highest = 1e9, -1e9
    for j in range(max(row - r, 0), min(row + r + 1, cells.shape[0])):
        for i in range(max(column - r, 0), min(column + r + 1, cells.shape[1])):
            if cells[j, i, 3] > 0:
                x, y, z = (i - column + cells[j, i, 0]) / r, (j - row + cells[j, i, 1]) / r, cells[j, i, 2]
                lowest, highest = min(lowest, z), max(highest, z)
                terms[0], terms[1], terms[2], terms[3], terms[4], terms[5], terms[6] = x * x, x * y, y * y, x, y, 1, z
                weight = 1 / (x * x + y * y + 0.12) ** 2
                for a in range(6):
                    for b in range(8):
                        system[a, b] += weight * terms[a] * terms[b]
    for a in range(5):  # the height is the last unknown, so elimination alone gives it
        system[a, a] += 0.06 if a < 3 else 0.005
        for b in range(a + 1, 6):
            factor = system[b, a] / system[a, a]
            for k in range(8):
                system[b, k] -= factor * system[a, k]
    return system[5, 6] / system[5, 5] if highest - lowest < 7 * r + 3 else np.nan
