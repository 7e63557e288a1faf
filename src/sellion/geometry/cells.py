"""A cloud thinned to voxels and grouped into cells, and small range images of it from any direction."""

import math
from dataclasses import dataclass

import numpy as np

from sellion.geometry.jit import kernel

VOXEL_MM = 4.0
_SPLIT = 6
CELL_MM = VOXEL_MM * _SPLIT
_SPAN = 2048  # cells along each axis; a sort key has 11 bits for each, 8 for the voxel and 22 for the point
_INDEX_BITS = 22
_SLACK_MM = 14.0  # how far a cell's points usually reach from their centre


@dataclass(frozen=True)
class Cells:
    """Voxel centres in mm, sorted by cell; cell `i` holds `points[starts[i]:starts[i + 1]]`."""

    points: np.ndarray  # (N, 3)
    starts: np.ndarray  # (C + 1,)
    centres: np.ndarray  # (C, 3)
    slabs: np.ndarray  # (C,) each cell's lower x, ascending, which narrows a search for neighbours

    @classmethod
    def of(cls, points: np.ndarray) -> "Cells":
        """Groups up to 4 million float32 points. NaN, and points over 24 m from the origin, are left out."""
        keys = _keys(points)
        keys.sort()
        voxels, starts, centres, slabs, count, cells = _group(points, keys)
        return cls(voxels[:count], starts[: cells + 1], centres[:cells], slabs[:cells])

    def bulges(self, radius_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """For each cell, how far it stands out of the surface around it, and (C, 3, 3) axes with z pointing out."""
        columns = np.rint(self.slabs / CELL_MM).astype(np.int64) * _SPAN + (self.centres[:, 1] // CELL_MM).astype(
            np.int64
        )
        return _bulges(np.diff(self.starts), self.centres, np.maximum.accumulate(columns), radius_mm)

    def patches(self, origins: np.ndarray, axes: np.ndarray, pitches: np.ndarray, side: int) -> np.ndarray:
        """(K, side * side) range images about `origins`, each along its own `axes` and with its own pixel pitch.

        Heights are in half-widths of the image, plus one; 0 is empty or far behind.
        """
        reach = pitches * (side * 0.58) + _SLACK_MM
        first = np.searchsorted(self.slabs, origins[:, 0] - reach - CELL_MM)
        scaled = np.ascontiguousarray(axes / pitches[:, None, None], np.float32)
        origins = np.ascontiguousarray(origins, np.float32)
        reach = reach.astype(np.float32)
        return _patches(self.points, self.starts, self.centres, self.slabs, first, origins, scaled, reach, side)


@kernel
def _keys(points: np.ndarray) -> np.ndarray:
    keys = np.empty(len(points), np.int64)
    count, limit = 0, _SPAN * CELL_MM / 2
    for i in range(len(points)):
        if abs(points[i, 0]) < limit and abs(points[i, 1]) < limit and abs(points[i, 2]) < limit:
            cell, voxel = 0, 0
            for k in range(3):
                step = int((points[i, k] + limit) / VOXEL_MM)
                cell, voxel = cell * _SPAN + step // _SPLIT, voxel * _SPLIT + step % _SPLIT
            keys[count] = ((cell << 8 | voxel) << _INDEX_BITS) | i
            count += 1
    return keys[:count]


@kernel
def _group(points: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int, int]:
    total = len(keys)
    voxels, centres = np.zeros((total, 3), np.float32), np.zeros((total, 3), np.float32)
    starts, slabs = np.zeros((total + 1,), np.int64), np.zeros((total,), np.float32)
    count, cells, held = 0, 0, 0
    for i in range(total):
        for k in range(3):
            voxels[count, k] += points[keys[i] & ((1 << _INDEX_BITS) - 1), k]
        held += 1
        change = (keys[i] ^ keys[i + 1]) >> _INDEX_BITS if i + 1 < total else 1 << 8
        if change:
            for k in range(3):
                voxels[count, k] /= held
                centres[cells, k] += voxels[count, k]
            count, held = count + 1, 0
        if change >> 8:
            for k in range(3):
                centres[cells, k] /= count - starts[cells]
            slabs[cells] = ((keys[i] >> (_INDEX_BITS + 8)) // (_SPAN * _SPAN) - _SPAN // 2) * CELL_MM
            cells += 1
            starts[cells] = count
    return voxels, starts, centres, slabs, count, cells


@kernel
def _dominant(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float) -> tuple[float, float, float]:
    """The leading eigenvector of a symmetric matrix, by repeated squaring."""
    for _ in range(6):
        s = 1 / ((xx + yy + zz) ** 2 + 1e-30)
        xx, xy, xz, yy, yz, zz = (
            (xx * xx + xy * xy + xz * xz) * s,
            (xx * xy + xy * yy + xz * yz) * s,
            (xx * xz + xy * yz + xz * zz) * s,
            (xy * xy + yy * yy + yz * yz) * s,
            (xy * xz + yy * yz + yz * zz) * s,
            (xz * xz + yz * yz + zz * zz) * s,
        )
    x, y, z = (xx, xy, xz) if xx >= yy and xx >= zz else (xy, yy, yz) if yy >= zz else (xz, yz, zz)
    length = math.sqrt(x * x + y * y + z * z) + 1e-30
    return x / length, y / length, z / length


@kernel
def _bulges(
    counts: np.ndarray, centres: np.ndarray, columns: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """`columns` numbers each cell's x and y, ascending. So its neighbours lie in a few runs, which move onwards."""
    reach = math.ceil(radius / CELL_MM)
    runs = np.zeros((2 * reach + 1, 2), np.int64)
    heights, axes = np.zeros((len(centres),), np.float32), np.zeros((len(centres), 3, 3), np.float32)
    for i in range(len(centres)):
        total = mx = my = mz = xx = xy = xz = yy = yz = zz = 0.0
        held = 0
        cx, cy, cz = centres[i, 0], centres[i, 1], centres[i, 2]
        for run in range(len(runs)):
            middle = columns[i] + (run - reach) * _SPAN
            for end, limit in enumerate((middle - reach, middle + reach + 1)):
                while runs[run, end] < len(columns) and columns[runs[run, end]] < limit:
                    runs[run, end] += 1
            for j in range(np.uint64(runs[run, 0]), np.uint64(runs[run, 1])):
                x, y, z = centres[j, 0] - cx, centres[j, 1] - cy, centres[j, 2] - cz
                nearness = radius * radius - (x * x + y * y + z * z)
                if nearness > 0:
                    w = nearness * counts[j]
                    held += counts[j]
                    total, mx, my, mz = total + w, mx + w * x, my + w * y, mz + w * z
                    xx, xy, xz = xx + w * x * x, xy + w * x * y, xz + w * x * z
                    yy, yz, zz = yy + w * y * y, yz + w * y * z, zz + w * z * z
        if held < 30:
            continue
        mx, my, mz = mx / total, my / total, mz / total
        xx, xy, xz = xx / total - mx * mx, xy / total - mx * my, xz / total - mx * mz
        yy, yz, zz = yy / total - my * my, yz / total - my * mz, zz / total - mz * mz
        ux, uy, uz = _dominant(xx, xy, xz, yy, yz, zz)
        # The adjugate's leading eigenvector is the matrix's last: the normal.
        nx, ny, nz = _dominant(
            yy * zz - yz * yz,
            xz * yz - xy * zz,
            xy * yz - xz * yy,
            xx * zz - xz * xz,
            xy * xz - xx * yz,
            xx * yy - xy * xy,
        )
        height = -(mx * nx + my * ny + mz * nz)
        if height < 0:
            nx, ny, nz = -nx, -ny, -nz
        heights[i] = abs(height)
        axes[i, 0, 0], axes[i, 0, 1], axes[i, 0, 2] = uy * nz - uz * ny, uz * nx - ux * nz, ux * ny - uy * nx
        axes[i, 1, 0], axes[i, 1, 1], axes[i, 1, 2] = ux, uy, uz
        axes[i, 2, 0], axes[i, 2, 1], axes[i, 2, 2] = nx, ny, nz
    return heights, axes


@kernel
def _patches(
    points: np.ndarray,
    starts: np.ndarray,
    centres: np.ndarray,
    slabs: np.ndarray,
    first: np.ndarray,
    origins: np.ndarray,
    axes: np.ndarray,
    reach: np.ndarray,
    side: int,
) -> np.ndarray:
    patches = np.zeros((len(origins), side * side), np.float32)
    half, wide, edge = np.float32(side / 2), side + 2, np.float32(side + 1)
    zero, one = np.float32(0), np.float32(1)
    image = np.zeros((wide * wide,), np.float32)
    for s in range(len(origins)):
        image[:] = 0
        ox, oy, oz, limit = origins[s, 0], origins[s, 1], origins[s, 2], reach[s]
        ux, uy, uz = axes[s, 0, 0], axes[s, 0, 1], axes[s, 0, 2]
        vx, vy, vz = axes[s, 1, 0], axes[s, 1, 1], axes[s, 1, 2]
        wx, wy, wz = axes[s, 2, 0] / half, axes[s, 2, 1] / half, axes[s, 2, 2] / half
        for j in range(first[s], len(centres)):
            if slabs[j] > ox + limit:
                break
            x, y, z = centres[j, 0] - ox, centres[j, 1] - oy, centres[j, 2] - oz
            if x * x + y * y + z * z > limit * limit:
                continue
            for i in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                # Points beyond the image land on its border, which spares a branch. Unsigned indices spare another.
                x, y, z = points[i, 0] - ox, points[i, 1] - oy, points[i, 2] - oz
                u = min(max(ux * x + uy * y + uz * z + half + one, zero), edge)
                v = min(max(vx * x + vy * y + vz * z + half + one, zero), edge)
                w = wx * x + wy * y + wz * z + one
                pixel = np.uint64(np.int32(v) * wide + np.int32(u))
                image[pixel] = max(image[pixel], w if w < 1.6 else zero)
        for k in range(wide):
            image[k] = image[k * wide] = image[k * wide + side + 1] = image[(side + 1) * wide + k] = 0
        for row in range(side):
            for column in range(side):
                at = (row + 1) * wide + column + 1
                value = image[at]
                if value == 0:  # a gap between the points of a sparse cloud
                    left, right, below, above = image[at - 1], image[at + 1], image[at - wide], image[at + wide]
                    seen = (left > 0) + (right > 0) + (below > 0) + (above > 0)
                    if seen >= 2:
                        value = (left + right + below + above) / seen
                patches[s, row * side + column] = value
    return patches
