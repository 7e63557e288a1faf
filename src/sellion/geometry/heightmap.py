"""A range image, and the searches that replace k-d trees on it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sellion.geometry.jit import kernel
from sellion.geometry.raster import grid_triangles, rasterize
from sellion.geometry.rigid import apply, transform


@dataclass(frozen=True)
class HeightMap:
    """Heights in mm on a regular grid whose rows run upwards. NaN is empty."""

    z: np.ndarray
    pitch: float
    left: float  # x and y of the first cell's centre
    bottom: float

    @classmethod
    def empty(cls, left: float, bottom: float, pitch: float, shape: tuple[int, int]) -> "HeightMap":
        return cls(np.full(shape, np.nan, np.float32), float(pitch), float(left), float(bottom))

    @property
    def x(self) -> np.ndarray:
        return (self.left + self.pitch * np.arange(self.z.shape[1])).astype(np.float32)

    @property
    def y(self) -> np.ndarray:
        return (self.bottom + self.pitch * np.arange(self.z.shape[0])).astype(np.float32)

    @property
    def to_cells(self) -> np.ndarray:
        """The 4 x 4 transform from millimetres to (column, row, height)."""
        scale = 1 / self.pitch
        return transform(np.diag([scale, scale, 1]), [-self.left * scale, -self.bottom * scale, 0])

    def points(self) -> np.ndarray:
        """(rows * columns, 3), with NaN heights for empty cells."""
        points = np.empty((*self.z.shape, 3), np.float32)
        points[..., 0], points[..., 1], points[..., 2] = self.x, self.y[:, None], self.z
        return points.reshape(-1, 3)

    def mesh(self) -> tuple[np.ndarray, np.ndarray]:
        return self.points(), grid_triangles(*self.z.shape)

    def cropped(self, left: float, right: float, bottom: float, top: float) -> "HeightMap":
        (i, j), (k, m) = np.searchsorted(self.y, [bottom, top]), np.searchsorted(self.x, [left, right])
        return HeightMap(self.z[i:j, k:m].copy(), self.pitch, self.left + k * self.pitch, self.bottom + i * self.pitch)

    def drawn(
        self, vertices: np.ndarray, triangles: np.ndarray, matrix: np.ndarray, ceiling: float = math.inf
    ) -> "HeightMap":
        """This grid with the front of a mesh on it, after a 4 x 4 transform."""
        to_cells = self.to_cells @ matrix
        return replace(self, z=rasterize(apply(to_cells, vertices), triangles, np.full_like(self.z, np.nan), ceiling))

    def smoothed(self) -> "HeightMap":
        """A 3 x 3 binomial filter that doesn't shift a slope beside a hole."""
        return replace(self, z=_smooth(self.z))

    def bridged(self, widest_mm: float) -> "HeightMap":
        """With straight bridges across holes."""
        return replace(self, z=_bridge(self.z, int(widest_mm / self.pitch)))

    def heights(self, points: np.ndarray) -> np.ndarray:
        """(N, 3): the height under each float32 point, and the slopes along x and y there."""
        return _heights(self.z, self.pitch, self.left, self.bottom, points)

    def along(self, points: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Where the line through each point meets the surface, near the point. NaN where it doesn't."""
        return _along(self.z, self.pitch, self.left, self.bottom, points, directions)

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """The closest place on the surface, by descent from the place under each point. NaN over a hole."""
        return _nearest(self.z, self.pitch, self.left, self.bottom, points)


@kernel
def _smooth(z: np.ndarray) -> np.ndarray:
    out = z.copy()
    for row in range(1, z.shape[0] - 1):
        for column in range(1, z.shape[1] - 1):
            own, bend = z[row, column], np.float32(0)
            for j, i, weight in ((0, 1, 0.125), (1, 0, 0.125), (1, 1, 0.0625), (1, -1, 0.0625)):
                pair = z[row + j, column + i] + z[row - j, column - i] - own - own
                if abs(pair) < 12:
                    bend += np.float32(weight) * pair
            out[row, column] = own + bend
    return out


@kernel
def _bridge(z: np.ndarray, widest: int) -> np.ndarray:
    rows, columns = z.shape
    flat, out = z.ravel(), z.copy().ravel()
    spans = np.zeros((rows * columns,), np.int64)
    for lines, line_step, length, step in ((rows, columns, columns, 1), (columns, 1, rows, columns)):
        for line in range(lines):
            last = -1
            for here in range(length):
                at = line * line_step + here * step
                if math.isnan(flat[at]):
                    continue
                span = here - last
                if last >= 0 and span <= widest:
                    for back in range(1, span):
                        hole = at - back * step
                        if spans[hole] == 0 or span < spans[hole]:
                            out[hole], spans[hole] = flat[at] + (flat[at - span * step] - flat[at]) * back / span, span
                last = here
    return out.reshape(rows, columns)


@kernel
def _under(z: np.ndarray, pitch: float, x: float, y: float) -> tuple[float, float, float]:
    scale = 1 / pitch
    u, v = x * scale, y * scale
    if not ((u >= 0) & (u < z.shape[1] - 1) & (v >= 0) & (v < z.shape[0] - 1)):
        return np.nan, np.nan, np.nan
    column, row = np.uint32(u), np.uint32(v)
    right, up = np.uint32(column + 1), np.uint32(row + 1)
    u, v = u - column, v - row
    below, above = z[row, right] - z[row, column], z[up, right] - z[up, column]
    low, high = z[row, column] + u * below, z[up, column] + u * above
    return low + v * (high - low), (below + v * (above - below)) * scale, (high - low) * scale


@kernel
def _heights(z: np.ndarray, pitch: float, left: float, bottom: float, points: np.ndarray) -> np.ndarray:
    out = np.empty((len(points), 3), np.float32)
    for i in range(len(points)):
        out[i, 0], out[i, 1], out[i, 2] = _under(z, pitch, points[i, 0] - left, points[i, 1] - bottom)
    return out


@kernel
def _along(z: np.ndarray, pitch: float, left: float, bottom: float, points: np.ndarray, way: np.ndarray) -> np.ndarray:
    out = np.empty((len(points), 3), np.float32)
    for i in range(len(points)):
        t, gap = 0.0, np.nan
        for _ in range(10):  # Newton's method, in bounded steps
            x, y = points[i, 0] + t * way[i, 0], points[i, 1] + t * way[i, 1]
            height, dx, dy = _under(z, pitch, x - left, y - bottom)
            gap = height - points[i, 2] - t * way[i, 2]
            if not abs(gap) > 0.01:
                break
            t += min(max(gap / max(way[i, 2] - dx * way[i, 0] - dy * way[i, 1], 0.4), -5.0), 5.0)
        for k in range(3):
            out[i, k] = points[i, k] + t * way[i, k] if abs(gap) < 0.05 else np.nan
    return out


@kernel
def _nearest(z: np.ndarray, pitch: float, left: float, bottom: float, points: np.ndarray) -> np.ndarray:
    out = np.empty((len(points), 3), np.float32)
    for i in range(len(points)):
        px, py, pz = points[i, 0] - left, points[i, 1] - bottom, points[i, 2]
        x, y, pace = px, py, 1.0
        height, dx, dy = _under(z, pitch, x, y)
        best = (height - pz) ** 2
        for _ in range(8):
            # Move towards the point's foot on the tangent plane, and more warily if that is no closer.
            gap = (height + dx * (px - x) + dy * (py - y) - pz) / (1 + dx * dx + dy * dy)
            u, v = x + pace * (px - gap * dx - x), y + pace * (py - gap * dy - y)
            if not abs(u - x) + abs(v - y) > 0.03:
                break
            there = _under(z, pitch, u, v)
            distance = (u - px) ** 2 + (v - py) ** 2 + (there[0] - pz) ** 2
            if distance < best:
                x, y, best = u, v, distance
                height, dx, dy = there
            else:
                pace /= 2
        out[i, 0], out[i, 1], out[i, 2] = x + left, y + bottom, height
        if math.isnan(height):
            out[i, 0] = out[i, 1] = np.nan
    return out
