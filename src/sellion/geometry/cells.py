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
_LEFT_OUT = 2**63 - 1  # the key of a point that is missing or out of reach
_LANES = 16  # cells or voxels that are worked on at once
_LEVELS = 2**28  # of height in a half-width: whole numbers are quicker to draw, and so many lose no precision
_SIDES, _SLABS = np.array([-1, 1]), np.array([_SPAN // 2, _SPAN // 2 + 1])  # for the first, and one past the last
_CELL_REACH_MM = 14.0  # how far a cell's points usually reach from their centre


@dataclass(frozen=True)
class Cells:
    """Voxel centres in mm, sorted by cell; cell `i` holds `voxels[:, starts[i]:starts[i + 1]]`."""

    voxels: np.ndarray  # (3, N), with spare columns after the last cell's
    starts: np.ndarray  # (C + 1,)
    centres: np.ndarray  # (C, 3)
    columns: np.ndarray  # (C,) numbers each cell's x and y, ascending. So a cell's neighbours lie in a few runs

    @classmethod
    def of(cls, points: np.ndarray) -> "Cells":
        """Groups up to 4 million float32 points. NaN, and points over 24 m from the origin, are left out."""
        keys = _keys(points)
        keys.sort()
        voxels, starts, centres, columns, cells = _group(points, keys[: np.searchsorted(keys, _LEFT_OUT)])
        return cls(voxels, starts[: cells + 1].copy(), centres[:cells].copy(), columns[:cells].copy())

    def bulges(self, radius_mm: float, least_mm: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells that stand out of the surface around them: centres, heights, and (K, 3, 3) axes with z outwards."""
        counts = np.diff(self.starts).astype(np.float32)
        found = _frames(_moments(counts, self.centres, self.columns, np.float32(radius_mm)), least_mm)
        chosen = np.flatnonzero(found[:, 0] > least_mm)
        return self.centres[chosen], found[chosen, 0], found[chosen, 1:].reshape(-1, 3, 3)

    def patches(self, origins: np.ndarray, axes: np.ndarray, pitches: np.ndarray, side: int) -> np.ndarray:
        """(K, side * side) range images about `origins`, each along its own `axes` and with its own pixel pitch.

        Heights are in half-widths of the image, plus one; 0 is empty or far behind.
        """
        reach = (pitches * (side * 0.58) + _CELL_REACH_MM).astype(np.float32)
        slabs = np.floor((origins[:, :1] + reach[:, None] * _SIDES) / CELL_MM).astype(np.int64) + _SLABS
        spans = self.columns.searchsorted(slabs * _SPAN)
        scaled = np.ascontiguousarray(axes / pitches[:, None, None], np.float32)
        origins = np.ascontiguousarray(origins, np.float32)
        return _filled(_patches(self.voxels, self.starts, self.centres, spans, origins, scaled, reach, side), side)


@kernel
def _keys(points: np.ndarray) -> np.ndarray:
    keys, flat, limit = np.empty(len(points), np.int64), points.ravel(), np.float32(_SPAN * CELL_MM / 2)
    for i in range(len(points)):
        cell, voxel, inside = 0, 0, True
        for k in range(3):
            inside &= abs(flat[3 * i + k]) < limit
            step = math.floor(flat[3 * i + k] / np.float32(VOXEL_MM)) + _SPAN * _SPLIT // 2
            whole = step * 43691 >> 18  # step // _SPLIT, in a form that is compiled for several points at a time
            cell, voxel = cell * _SPAN + whole, voxel * _SPLIT + step - whole * _SPLIT
        keys[i] = ((cell << 8 | voxel) << _INDEX_BITS) | i if inside else _LEFT_OUT
    return keys


@kernel
def _group(points: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    total, zero, one = len(keys), np.float32(0), np.float32(1)
    voxels, centres = np.empty((3, total + _LANES), np.float32), np.empty((total, 3), np.float32)
    starts, columns = np.empty(total + 1, np.int64), np.empty(total, np.int64)
    count = cells = starts[0] = 0
    x = y = z = held = zero
    for i in range(total):
        # Sums are stored as they grow, since where a voxel or a cell ends is too hard to predict for a branch.
        at = np.uint32(keys[i] & ((1 << _INDEX_BITS) - 1))
        x, y, z, held = x + points[at, 0], y + points[at, 1], z + points[at, 2], held + one
        voxels[0, count], voxels[1, count], voxels[2, count] = x / held, y / held, z / held
        change = (keys[i] ^ keys[i + 1]) >> _INDEX_BITS if i + 1 < total else 1 << 8
        kept = np.float32(change == 0)
        x, y, z, held, count = x * kept, y * kept, z * kept, held * kept, count + (change != 0)
        starts[cells + 1], columns[cells] = count, (keys[i] >> (_INDEX_BITS + 8)) // _SPAN
        cells += change >> 8 != 0
    for cell in range(cells):
        x = y = z = zero
        for j in range(np.uint32(starts[cell]), np.uint32(starts[cell + 1])):
            x, y, z = x + voxels[0, j], y + voxels[1, j], z + voxels[2, j]
        held = np.float32(starts[cell + 1] - starts[cell])
        centres[cell, 0], centres[cell, 1], centres[cell, 2] = x / held, y / held, z / held
    return voxels, starts, centres, columns, cells


@kernel
def _moments(counts: np.ndarray, centres: np.ndarray, columns: np.ndarray, radius: np.float32) -> np.ndarray:
    """Rows of the voxels near each cell: their number, and their weighted sums of 1, x, y, z, xx, xy, ... zz.

    Cells of one x are taken several at a time, since they share most of their neighbours.
    """
    total, reach, zero = len(centres), math.ceil(radius / CELL_MM), np.float32(0)
    moments, lanes = np.empty((11, total), np.float32), np.empty(14 * _LANES, np.float32)
    runs, first = np.zeros(2 * reach + 1, np.int64), 0
    while first < total:
        last, left, right = first, np.inf, -np.inf
        lanes.fill(0)
        while last < min(first + _LANES, total) and columns[last] // _SPAN == columns[first] // _SPAN:
            for k in range(3):
                lanes[(11 + k) * _LANES + last - first] = centres[last, k]
            left, right, last = min(left, centres[last, 0] - radius), max(right, centres[last, 0] + radius), last + 1
        for run in range(len(runs)):
            aside = (run - reach) * _SPAN
            while runs[run] < total and columns[runs[run]] < columns[first] + aside - reach:
                runs[run] += 1
            for j in range(runs[run], total):
                if columns[j] > columns[last - 1] + aside + reach:
                    break
                cx, cy, cz, count = centres[j, 0], centres[j, 1], centres[j, 2], counts[j]
                for i in range(_LANES if left < cx < right else 0):
                    x, y, z = cx - lanes[11 * _LANES + i], cy - lanes[12 * _LANES + i], cz - lanes[13 * _LANES + i]
                    w = max(radius * radius - (x * x + y * y + z * z), zero) * count
                    wx, wy, wz = w * x, w * y, w * z
                    terms = count if w > 0 else zero, w, wx, wy, wz, wx * x, wx * y, wx * z, wy * y, wy * z, wz * z
                    for k in range(11):
                        lanes[k * _LANES + i] += terms[k]
        for k in range(11):
            for i in range(last - first):
                moments[k, first + i] = lanes[k * _LANES + i]
        first = last
    return moments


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
def _frames(moments: np.ndarray, least: float) -> np.ndarray:
    """Each cell's height above the plane through its neighbours, and the nine numbers of its axes."""
    found = np.zeros((moments.shape[1], 10), np.float32)
    for i in range(moments.shape[1]):
        s = 1 / moments[1, i]
        mx, my, mz = moments[2, i] * s, moments[3, i] * s, moments[4, i] * s
        if moments[0, i] < 30 or mx * mx + my * my + mz * mz < least * least:
            continue
        xx, xy, xz = moments[5, i] * s - mx * mx, moments[6, i] * s - mx * my, moments[7, i] * s - mx * mz
        yy, yz, zz = moments[8, i] * s - my * my, moments[9, i] * s - my * mz, moments[10, i] * s - mz * mz
        ux, uy, uz = _dominant(xx, xy, xz, yy, yz, zz)
        # The adjugate's leading eigenvector is the matrix's last: the normal.
        ax, ay, az = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        nx, ny, nz = _dominant(ax, ay, az, xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy)
        height = -(mx * nx + my * ny + mz * nz)
        if height < 0:
            nx, ny, nz = -nx, -ny, -nz
        values = abs(height), uy * nz - uz * ny, uz * nx - ux * nz, ux * ny - uy * nx, ux, uy, uz, nx, ny, nz
        for k in range(10):
            found[i, k] = values[k]
    return found


@kernel
def _patches(
    voxels: np.ndarray,
    starts: np.ndarray,
    centres: np.ndarray,
    spans: np.ndarray,
    origins: np.ndarray,
    axes: np.ndarray,
    reach: np.ndarray,
    side: int,
) -> np.ndarray:
    """Images of whole _LEVELS with a border, on which the voxels beyond them land: that spares a branch."""
    wide, zero, edge, half = side + 2, np.float32(0), np.float32(side + 1), np.float32(side / 2)
    images = np.zeros((len(origins), wide * wide), np.int32)
    pixels, levels = np.empty(voxels.shape[1], np.uint32), np.empty(voxels.shape[1], np.int32)
    near = np.empty(len(starts), np.int64)
    for s in range(len(origins)):
        ox, oy, oz, image = origins[s, 0], origins[s, 1], origins[s, 2], images[s]
        ux, uy, uz, vx, vy, vz = (
            axes[s, 0, 0],
            axes[s, 0, 1],
            axes[s, 0, 2],
            axes[s, 1, 0],
            axes[s, 1, 1],
            axes[s, 1, 2],
        )
        wx, wy, wz = axes[s, 2, 0] / half, axes[s, 2, 1] / half, axes[s, 2, 2] / half
        held, limit = np.uint64(0), reach[s] * reach[s]
        for j in range(np.uint64(spans[s, 0]), np.uint64(spans[s, 1])):
            x, y, z = centres[j, 0] - ox, centres[j, 1] - oy, centres[j, 2] - oz
            near[held] = j
            held += np.uint64(x * x + y * y + z * z <= limit)
        near[held], first = -1, near[0]
        for k in range(np.int64(held)):
            if near[k + 1] == near[k] + 1:  # consecutive cells are drawn as one
                continue
            begin, count, first = np.uint64(starts[first]), np.uint64(starts[near[k] + 1] - starts[first]), near[k + 1]
            for i in range((count + np.uint64(_LANES - 1)) & ~np.uint64(_LANES - 1)):
                x, y, z = voxels[0, begin + i] - ox, voxels[1, begin + i] - oy, voxels[2, begin + i] - oz
                u = min(edge, max(zero, ux * x + uy * y + uz * z + half + np.float32(1)))
                v = min(edge, max(zero, vx * x + vy * y + vz * z + half + np.float32(1)))
                w = wx * x + wy * y + wz * z + np.float32(1)
                pixels[i] = np.int32(v) * wide + np.int32(u)
                levels[i] = np.int32(w * np.float32(_LEVELS)) if w < np.float32(1.6) else 0
            for i in range(count):
                image[pixels[i]] = max(image[pixels[i]], levels[i])
    return images


@kernel
def _filled(images: np.ndarray, side: int) -> np.ndarray:
    """The images without their border, and without the gaps between the points of a sparse cloud."""
    patches, wide = np.empty((len(images), side * side), np.float32), side + 2
    filled = np.empty(wide * side, np.float32)
    for s in range(len(images)):
        image = images[s]
        for k in range(wide):
            image[k] = image[k * wide] = image[k * wide + side + 1] = image[(side + 1) * wide + k] = 0
        lefts, owns, rights, aboves = image[wide - 1 :], image[wide:], image[wide + 1 :], image[2 * wide :]
        for at in range(wide * side):
            left, right, below, above = lefts[at], rights[at], image[at], aboves[at]
            seen = np.float32((left > 0) + (right > 0) + (below > 0) + (above > 0))
            mean = np.float32(left + right + below + above) / seen
            filled[at] = (mean if (owns[at] == 0) & (seen >= 2) else np.float32(owns[at])) / np.float32(_LEVELS)
        for row in range(side):
            for column in range(side):
                patches[s, np.uint32(row * side + column)] = filled[np.uint32(row * wide + column + 1)]
    return patches
