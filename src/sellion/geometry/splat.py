"""Averages noisy points onto a grid. Each point is shared among the four cells around it."""

from dataclasses import replace

import numpy as np

from sellion.geometry.heightmap import HeightMap
from sellion.geometry.jit import kernel

_HIDDEN_MM = 25.0  # a point this far behind another in its cell is on a hidden layer


def front(grid: HeightMap, points: np.ndarray, matrix: np.ndarray) -> HeightMap:
    """The grid with the mean height of the front layer of (N, 3) float32 points, after a 4 x 4 transform."""
    return replace(grid, z=_front(points, grid.to_cells @ matrix, *grid.z.shape))


def add_residuals(
    totals: np.ndarray, level: HeightMap, points: np.ndarray, matrix: np.ndarray, weights: np.ndarray, window_mm: float
) -> None:
    """Adds the points' weighted heights above `level`, and their weights, to the (rows, columns, 2) `totals`.

    `weights` is a map at twice the pitch. A point's own weight falls to nothing at `window_mm` from the level.
    """
    _add_residuals(totals, level.z, points, level.to_cells @ matrix, weights, window_mm)


@kernel
def _moved(m: np.ndarray, points: np.ndarray, i: int) -> tuple[float, float, float]:
    x, y, z = points[i, 0], points[i, 1], points[i, 2]
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
    )


@kernel
def _share(totals: np.ndarray, u: float, v: float, value: float, weight: float) -> None:
    row, column = np.uint32(v), np.uint32(u)
    u, v = u - column, v - row
    for j, i, share in ((0, 0, (1 - u) * (1 - v)), (0, 1, u * (1 - v)), (1, 0, (1 - u) * v), (1, 1, u * v)):
        totals[np.uint32(row + j), np.uint32(column + i), 0] += share * weight * value
        totals[np.uint32(row + j), np.uint32(column + i), 1] += share * weight


@kernel
def _front(points: np.ndarray, m: np.ndarray, rows: int, columns: int) -> np.ndarray:
    top, totals = np.zeros((rows, columns), np.float32), np.zeros((rows, columns, 2), np.float32)
    top[:] = -1e9
    for second in (False, True):
        for i in range(len(points)):
            u, v, z = _moved(m, points, i)
            if 0 <= u < columns - 1 and 0 <= v < rows - 1:
                row, column = np.uint32(v + 0.5), np.uint32(u + 0.5)
                if not second:
                    top[row, column] = max(top[row, column], z)
                elif z > top[row, column] - _HIDDEN_MM:
                    _share(totals, u, v, z, 1.0)
    for j in range(rows):
        for i in range(columns):
            top[j, i] = totals[j, i, 0] / totals[j, i, 1] if totals[j, i, 1] > 0.05 else np.nan
    return top


@kernel
def _add_residuals(
    totals: np.ndarray, level: np.ndarray, points: np.ndarray, m: np.ndarray, weights: np.ndarray, window: float
) -> None:
    for i in range(len(points)):
        u, v, z = _moved(m, points, i)
        if 0 <= u < level.shape[1] - 1 and 0 <= v < level.shape[0] - 1:
            row, column = np.uint32(v), np.uint32(u)
            above, right = np.uint32(row + 1), np.uint32(column + 1)
            low = level[row, column] + (u - column) * (level[row, right] - level[row, column])
            high = level[above, column] + (u - column) * (level[above, right] - level[above, column])
            residual = z - low - (v - row) * (high - low)
            if abs(residual) < window:
                _share(totals, u, v, residual, (1 - (residual / window) ** 2) ** 2 * weights[above >> 1, right >> 1])
