"""Takes out of a depth image what software put there, and no sensor measured."""

import math

import numpy as np

from sellion.geometry.jit import kernel
from sellion.registration.locate import COARSEST_PIXEL_MM
from sellion.scans.scan import Scan

_SAMPLED_EVERY = 7  # rows
_SAMPLES, _FEWEST_SAMPLES = 6000, 400
_MARKER_SHARE, _MARKER_FACTOR = 0.004, 25  # of the pixels, and against the values next to it
_STRAY_SHARE = 0.002  # of the pixels in range; the fit passes over fewer
_STEEPEST, _NOISIEST = 8.0, 0.012  # a jump: in pixel widths, and as a share of the distance


def without_marker(scan: Scan) -> Scan:
    """Without a constant that marks missing pixels. It is far commoner than the values next to it."""
    if not scan.camera:
        return scan
    z = scan.depth
    every = math.isqrt(z.size // _SAMPLES) + 1
    sample = z[::every, ::every]
    values, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
    if counts.sum() < _FEWEST_SAMPLES or len(values) < 3:
        return scan
    beside = np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))
    gaps = np.minimum(np.diff(values, append=np.inf), np.diff(values, prepend=-np.inf))
    alone = gaps > values / 2  # as 1 or 65535 are, however rare
    markers = values[
        (counts > np.maximum(_MARKER_FACTOR * beside, _MARKER_SHARE * counts.sum())) | (alone & (counts > 4))
    ]
    return scan.without(np.isin(z, markers)) if len(markers) else scan


def without_strays(scan: Scan, unit_mm: float) -> Scan:
    """Without the flying pixels that a bilinear resize leaves around holes, and a camera at edges."""
    if not scan.camera:
        return scan
    limits = max(_STEEPEST / scan.camera.fx, _NOISIEST), COARSEST_PIXEL_MM * scan.camera.fx / unit_mm
    strays, in_range = _strays(scan.depth, _SAMPLED_EVERY, *limits)
    if np.count_nonzero(strays) <= _STRAY_SHARE * in_range:
        return scan
    return scan.without(_strays(scan.depth, 1, *limits)[0])


@kernel
def _is_loose(z: float, one: float, other: float, jump: float) -> bool:
    a, b = abs(one - z) - jump * z, abs(other - z) - jump * z  # NaN beside a hole
    return ((a > 0) | (b > 0)) & (not a <= 0) & (not b <= 0)


@kernel
def _strays(depth: np.ndarray, every: int, jump: float, furthest: float) -> tuple[np.ndarray, int]:
    """In every so many rows: the pixels that are joined to neither neighbour along a row, or a column."""
    rows, columns = depth.shape
    strays, in_range = np.zeros(((rows - 1) // every + 1, columns), np.bool_), 0
    for row in range(0, rows, every):
        above, below, found = max(row - 1, 0), min(row + 1, rows - 1), strays[row // every]
        for column in range(1, columns - 1):
            z, left, right = depth[row, column], depth[row, column - 1], depth[row, column + 1]
            is_stray = _is_loose(z, left, right, jump) | _is_loose(z, depth[above, column], depth[below, column], jump)
            found[column] = is_stray & (z < furthest)
            in_range += z < furthest
    return strays, in_range
