"""The closest place on a surface of triangles, or on the surface that a cloud samples."""

import math
from typing import Protocol

import numpy as np
import scipy

from sellion.geometry.jit import kernel

_CELL_MM, _FINEST_CELL_MM = 3.0, 1.4
_FINE_TRIANGLES = 60_000  # a mesh with more gets smaller cells
_FILINGS_EACH, _SPARE_FILINGS = 8, 10**7  # cells grow until the triangles touch no more of them than this
_NEIGHBOURS = 8


class Closest(Protocol):
    def __call__(self, points: np.ndarray, reach_mm: float) -> np.ndarray:
        """For (N, 3) float32 points. NaN where the surface is further than `reach_mm`, or has a hole."""


def is_inside(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Which (..., 3) points lie in a (2, 3) box. numpy is several times quicker at one axis at a time."""
    x, y, z = ((points[..., k] > low) & (points[..., k] < high) for k, (low, high) in enumerate(box.T.tolist()))
    return x & y & z


class TriangleGrid:
    """The triangles that reach into a box, filed under each cubic cell that their bounds touch.

    One that spans over `longest_mm` along an axis is left out.
    """

    def __init__(
        self, vertices: np.ndarray, triangles: np.ndarray, box: np.ndarray, longest_mm: float = math.inf
    ) -> None:
        self._vertices, self._triangles = np.ascontiguousarray(vertices, np.float32), triangles
        self._corner = box[0].astype(np.float32)
        side = max(_CELL_MM * math.sqrt(_FINE_TRIANGLES / max(len(triangles), _FINE_TRIANGLES)), _FINEST_CELL_MM)
        while True:
            self._side, self._shape = side, np.ceil((box[1] - box[0]) / side).astype(np.int64)
            self._starts, self._filed = _file(self._vertices, triangles, self._corner, self._shape, side, longest_mm)
            if len(self._starts):
                break
            side *= 2

    def __call__(self, points: np.ndarray, reach_mm: float) -> np.ndarray:
        return self.locate(points, reach_mm)[0]

    def locate(self, points: np.ndarray, reach_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """The closest places, and the triangle of each, or -1."""
        grid = self._corner, self._shape, self._side, self._starts, self._filed
        return _closest(
            self._vertices, self._triangles, *grid, np.ascontiguousarray(points, np.float32), float(reach_mm)
        )


def barycentric(
    vertices: np.ndarray, triangles: np.ndarray, points: np.ndarray, reach_mm: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point's closest place on a small mesh: its triangle's corners, their shares, and if there is one."""
    box = np.array([vertices.min(0) - reach_mm, vertices.max(0) + reach_mm])
    feet, under = TriangleGrid(vertices, triangles, box).locate(points, reach_mm)
    first, *others = vertices[corners := triangles[under]].astype(float).transpose(1, 0, 2)
    sides = np.stack(others, 2) - first[..., None]
    shares = (np.linalg.pinv(sides) @ np.nan_to_num(feet - first)[..., None])[..., 0]
    return corners, np.c_[1 - shares.sum(1), shares], under >= 0


class Cloud:
    """Each point's foot on the plane of its nearest neighbours, where those surround it."""

    def __init__(self, points: np.ndarray, box: np.ndarray) -> None:
        self._points = points[is_inside(points, box)].astype(np.float32)
        self._tree = scipy.spatial.KDTree(self._points, balanced_tree=False, compact_nodes=False)

    def __call__(self, points: np.ndarray, reach_mm: float) -> np.ndarray:
        if len(self._points) < _NEIGHBOURS:
            return points * np.float32(np.nan)
        around = self._points[self._tree.query(points, _NEIGHBOURS)[1]]
        centres = around.mean(1)
        offsets = around - centres[:, None]
        energies, axes = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)
        # Where the surface curves, the neighbours' centre lies beneath it, so the nearest set the plane's height.
        rises = np.einsum("ijk,ik->ij", points[:, None] - around, axes[:, :, 0])
        weights = (((points[:, None] - around) ** 2).sum(2) - rises**2 + 0.01).clip(0.01) ** -2
        heights = (rises * weights).sum(1) / weights.sum(1)
        feet = points - heights[:, None] * axes[:, :, 0]
        is_amid = ((feet - centres) ** 2).sum(1) < 1.5 * energies[:, 1:].sum(1) / _NEIGHBOURS
        # A hole's rim surrounds a foot too, but from further off than its points lie from each other.
        is_amid &= np.linalg.norm(feet - around[:, 0], axis=1) < self._tree.query(around[:, 0], [_NEIGHBOURS])[0][:, 0]
        return np.where((is_amid & (np.abs(heights) < reach_mm))[:, None], feet, np.float32(np.nan))


@kernel
def _span(
    vertices: np.ndarray, a: int, b: int, c: int, axis: int, corner: np.ndarray, cells: int, side: float, longest: float
) -> tuple[int, int]:
    low = (min(vertices[a, axis], vertices[b, axis], vertices[c, axis]) - corner[axis]) / side
    high = (max(vertices[a, axis], vertices[b, axis], vertices[c, axis]) - corner[axis]) / side
    if not (high >= 0 and low < cells and (high - low) * side <= longest):
        return 0, 0
    if math.isnan(vertices[a, axis] + vertices[b, axis] + vertices[c, axis]):
        return 0, 0
    return int(max(low, 0.0)), int(min(high, cells - 1.0)) + 1


@kernel
def _file(
    vertices: np.ndarray, triangles: np.ndarray, corner: np.ndarray, shape: np.ndarray, side: float, longest: float
) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the first pass counts each cell's triangles, and the second places them. Empty if too many."""
    room = _FILINGS_EACH * len(triangles) + _SPARE_FILINGS
    starts, filed = np.zeros((shape[0] * shape[1] * shape[2] + 2,), np.int32), np.zeros((0,), np.int32)
    for placing in (False, True):
        for t in range(len(triangles)):
            a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
            x0, x1 = _span(vertices, a, b, c, 0, corner, shape[0], side, longest)
            y0, y1 = _span(vertices, a, b, c, 1, corner, shape[1], side, longest)
            z0, z1 = _span(vertices, a, b, c, 2, corner, shape[2], side, longest)
            room -= 0 if placing else (x1 - x0) * (y1 - y0) * (z1 - z0)
            if room < 0:
                return filed, filed
            for x in range(x0, x1):
                for y in range(y0, y1):
                    for z in range(z0, z1):
                        cell = (x * shape[1] + y) * shape[2] + z
                        if placing:
                            filed[starts[cell + 1]] = t
                        starts[cell + 2 - placing] += 1
        if not placing:
            for cell in range(1, len(starts)):
                starts[cell] += starts[cell - 1]
            filed = np.zeros((starts[-1],), np.int32)
    return starts, filed


@kernel
def _on_triangle(
    vertices: np.ndarray, a: int, b: int, c: int, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """By the regions of Ericson's Real-Time Collision Detection, section 5.1.5."""
    ax, ay, az = vertices[a, 0], vertices[a, 1], vertices[a, 2]
    ux, uy, uz = vertices[b, 0] - ax, vertices[b, 1] - ay, vertices[b, 2] - az
    vx, vy, vz = vertices[c, 0] - ax, vertices[c, 1] - ay, vertices[c, 2] - az
    uu, uv, vv = ux * ux + uy * uy + uz * uz, ux * vx + uy * vy + uz * vz, vx * vx + vy * vy + vz * vz
    pu, pv = (x - ax) * ux + (y - ay) * uy + (z - az) * uz, (x - ax) * vx + (y - ay) * vy + (z - az) * vz
    s, t, whole = vv * pu - uv * pv, uu * pv - uv * pu, uu * vv - uv * uv
    if s >= 0 and t >= 0 and s + t <= whole and whole > 0:
        s, t = s / whole, t / whole
    else:  # the nearest of the closest places on its three sides
        s, t = min(max(pu / (uu + 1e-12), 0.0), 1.0), 0.0
        best = s * s * uu - 2 * s * pu
        other = min(max(pv / (vv + 1e-12), 0.0), 1.0)
        if other * other * vv - 2 * other * pv < best:
            s, t, best = 0.0, other, other * other * vv - 2 * other * pv
        k = min(max((pv - pu + uu - uv) / (uu - 2 * uv + vv + 1e-12), 0.0), 1.0)
        if (1 - k) ** 2 * uu + 2 * k * (1 - k) * uv + k * k * vv - 2 * (1 - k) * pu - 2 * k * pv < best:
            s, t = 1 - k, k
    return float(ax + s * ux + t * vx), float(ay + s * uy + t * vy), float(az + s * uz + t * vz)


@kernel
def _closest(
    vertices: np.ndarray,
    triangles: np.ndarray,
    corner: np.ndarray,
    shape: np.ndarray,
    side: float,
    starts: np.ndarray,
    filed: np.ndarray,
    points: np.ndarray,
    reach: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Searches ever wider shells of cells, until none can hold anything closer."""
    feet, under = np.zeros((len(points), 3), np.float32), np.zeros((len(points),), np.int32)
    for n in range(len(points)):
        x, y, z = points[n, 0], points[n, 1], points[n, 2]
        u, v, w = (x - corner[0]) / side, (y - corner[1]) / side, (z - corner[2]) / side
        best, under[n] = reach * reach, -1
        feet[n, 0] = feet[n, 1] = feet[n, 2] = np.nan
        if not abs(u) + abs(v) + abs(w) < 1e6:
            continue
        i0, j0, k0 = math.floor(u), math.floor(v), math.floor(w)
        margin = min(u - i0, i0 + 1 - u, v - j0, j0 + 1 - v, w - k0, k0 + 1 - w)
        for shell in range(int(reach / side) + 2):
            if shell and ((shell - 1 + margin) * side) ** 2 >= best:
                break
            for i in range(max(i0 - shell, 0), min(i0 + shell + 1, shape[0])):
                for j in range(max(j0 - shell, 0), min(j0 + shell + 1, shape[1])):
                    aside = max(i - u, u - i - 1, 0.0) ** 2 + max(j - v, v - j - 1, 0.0) ** 2
                    if aside * side * side >= best:
                        continue
                    step = 1 if max(abs(i - i0), abs(j - j0)) == shell else 2 * shell
                    for k in range(k0 - shell, k0 + shell + 1, step):
                        if not (0 <= k < shape[2] and (aside + max(k - w, w - k - 1, 0.0) ** 2) * side * side < best):
                            continue
                        cell = (i * shape[1] + j) * shape[2] + k
                        for t in filed[starts[cell] : starts[cell + 1]]:
                            p, q, r = _on_triangle(vertices, triangles[t, 0], triangles[t, 1], triangles[t, 2], x, y, z)
                            distance = (p - x) ** 2 + (q - y) ** 2 + (r - z) ** 2
                            if distance < best:
                                best, under[n] = float(distance), t
                                feet[n, 0], feet[n, 1], feet[n, 2] = p, q, r
    return feet, under
