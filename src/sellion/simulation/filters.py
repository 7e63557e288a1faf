"""What software does to a depth image: a sensor's own filters, resampling, and the simplifying of its mesh.

Each filter takes a `style` that is the same for all who use that software, the scan's own generator, float32 depths in
mm with NaN for no reading, and the size of a pixel on the face.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial import Delaunay

from sellion.geometry.raster import rasterize

_CLIFF_MM = 110.0  # filters that keep edges don't mix depths further apart than this


def smoothed(style: Generator, rng: Generator, depth: np.ndarray, pixel_mm: float) -> np.ndarray:
    """A Gaussian or box filter; one that spares sharp features; or Taubin's, which doesn't shrink a mesh."""
    sigma, kind = style.uniform(1.2, 7) * rng.uniform(0.8, 1.2) / pixel_mm, style.random()
    blurred = _blurred(depth, sigma, box=kind < 0.2)
    if kind > 0.85:
        blurred += _blurred(depth - blurred, sigma)
    elif kind > 0.65:
        blurred += (depth - blurred) * (1 - np.exp(-(((depth - blurred) / style.uniform(1.5, 6)) ** 2)))
    return blurred if style.random() < 0.4 else np.where(np.isnan(depth), np.nan, blurred)


def median(style: Generator, rng: Generator, depth: np.ndarray, pixel_mm: float) -> np.ndarray:
    """A median filter, or a morphological one that closes hollows or shaves ridges."""
    side, kind = 2 * round(style.uniform(1.5, 7) / pixel_mm) + 1, style.random()
    image = _nearest(depth)
    if kind < 0.6:
        image = ndimage.median_filter(ndimage.median_filter(image, (side, 1)), (1, side))
    else:
        image = (ndimage.grey_opening if kind < 0.8 else ndimage.grey_closing)(image, side)
    return np.where(np.isnan(depth), np.nan, image)


def filled(style: Generator, rng: Generator, depth: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Holes, the sensor's own and larger ones, filled from the left, from the nearest reading, or smoothly."""
    rows, columns = np.indices(depth.shape)
    nose = np.argwhere(depth <= np.nanpercentile(depth, 2)).mean(0) if np.isfinite(depth).any() else np.zeros(2)
    for _ in range(style.integers(4)):
        (row, column), (high, wide) = nose + style.normal(0, 28, 2) / pixel_mm, style.uniform(6, 26, 2) / pixel_mm
        depth = np.where(np.hypot((rows - row) / high, (columns - column) / wide) < 1, np.nan, depth)
    holes, kind = np.isnan(depth), style.random()
    if kind < 0.25:
        return depth[rows, np.maximum.accumulate(columns * ~holes, 1)]
    image = _nearest(depth)
    for sigma_mm in (8, 4, 2) if kind > 0.45 else ():
        image = np.where(holes, _blurred(image, sigma_mm / pixel_mm), depth)
    return image


def resampled(style: Generator, rng: Generator, depth: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Coarse, noisy pixels, enlarged again by interpolation."""
    step = max(style.uniform(2, 9) * rng.uniform(0.85, 1.15) / pixel_mm, 1.2)
    source = _blurred(depth, step / 3.5, box=True) if style.random() < 0.3 else depth
    shape = [int(side / step) + 2 for side in depth.shape]
    coarse = ndimage.affine_transform(source, [step, step], output_shape=shape, order=0, mode="nearest")
    coarse += rng.normal(0, style.uniform(0, 1.4), shape)
    order = style.choice([0, 1, 3], p=[0.2, 0.6, 0.2])

    def enlarged(image: np.ndarray, order: int) -> np.ndarray:
        return ndimage.affine_transform(image, [1 / step] * 2, output_shape=depth.shape, order=order, mode="nearest")

    return np.where(np.isnan(enlarged(coarse, int(style.integers(2)))), np.nan, enlarged(_nearest(coarse), order))


def quantised(style: Generator, rng: Generator, depth: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Coarse steps, as of disparity or of 8 bits."""
    step, soft = style.uniform(1.5, 7), _blurred(depth, style.uniform(0, 2) / pixel_mm)
    return np.where(np.isnan(depth), np.nan, np.round(soft / step + rng.random()) * step)


def decimated(style: Generator, rng: Generator, depth: np.ndarray, pixel_mm: float) -> np.ndarray:
    """The flat facets of a simplified mesh, which keeps more vertices where the surface bends."""
    side, kept = style.uniform(3.5, 10) / pixel_mm, _blurred(depth, style.uniform(0, 2.5) / pixel_mm)
    bend = np.nan_to_num(np.abs(kept - _blurred(depth, 4 / pixel_mm)))
    density = 1 + style.uniform(0, 2) * np.minimum(bend, 2)
    rows, columns = np.nonzero(np.isfinite(depth) & (rng.random(depth.shape) < 0.7 * density / side**2))
    if len(rows) < 12:
        return depth
    corners = np.c_[columns, rows, kept[rows, columns]]
    triangles = Delaunay(corners[:, :2], qhull_options="QJ").simplices
    triangles = triangles[np.ptp(corners[triangles, 2], axis=1) < _CLIFF_MM / 2]
    return rasterize(corners, triangles, np.full(depth.shape, np.nan, np.float32))


def _blurred(depth: np.ndarray, sigma: float, box: bool = False) -> np.ndarray:
    """The nearest thing is blurred on its own, and spreads into its holes. What lies behind it is left as it is."""
    seen = np.sort(depth[::4, ::4][np.isfinite(depth[::4, ::4])])
    near = depth < (seen[len(seen) // 100] + 1.5 * _CLIFF_MM if len(seen) else 0)
    layers = np.array([np.where(near, depth, 0), near], np.float32)
    if box:
        total, weight = ndimage.uniform_filter(layers, 2 * round(1.7 * sigma) + 1, axes=(1, 2))
    else:
        total, weight = ndimage.gaussian_filter(layers, sigma, axes=(1, 2), truncate=2.5)
    return np.where(near | (np.isnan(depth) & (weight > 0.4)), total / np.maximum(weight, 1e-9), depth)


def _nearest(depth: np.ndarray) -> np.ndarray:
    return depth[tuple(ndimage.distance_transform_edt(np.isnan(depth), return_distances=False, return_indices=True))]


FILTERS: dict[str, Callable[[Generator, Generator, np.ndarray, float], np.ndarray]] = {
    each.__name__: each for each in (smoothed, median, filled, resampled, quantised, decimated)
}
