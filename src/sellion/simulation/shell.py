"""The front of a head as seen from inside it: a grid on which to lay cloth or grow hair."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from sellion.geometry.raster import grid_triangles, rasterize
from sellion.simulation.solids import Solid

_EYE = np.array([0, -5, -170], np.float32)  # the viewpoint, from the nose tip
_SHAPE, _STEP = (112, 100), 0.024  # a cell is about 3.5 mm wide on the face
_ROWS, _COLUMNS = np.indices(_SHAPE, np.float32)
_RAYS = np.dstack([(_COLUMNS - 49.5) * _STEP, (_ROWS - 55.5) * _STEP, np.ones(_SHAPE, np.float32)])


@dataclass(frozen=True)
class Shell:
    """Each cell holds a depth along its ray, in mm, or NaN where the ray meets no head."""

    head: Solid
    tip: np.ndarray

    @cached_property
    def skin(self) -> np.ndarray:
        return self._drawn(*self.head)

    @cached_property
    def places(self) -> np.ndarray:
        """(3, rows, columns): x, y and z of the skin, from the nose tip."""
        return (_RAYS * self.skin[..., None] + _EYE).transpose(2, 0, 1)

    def cloth(self, region: np.ndarray, tautness: float, stiffness_mm: float) -> np.ndarray:
        """The depths of cloth over a region. It clings at a `tautness` of 0, and spans every hollow at 1."""
        points = self._points(self.skin)[(region & np.isfinite(self.skin)).ravel()]
        if len(points) < 12:
            return self.skin
        taut = np.fmax(self._drawn(points, ConvexHull(points, qhull_options="QJ").simplices), self.skin)
        depths = self.skin + tautness * (taut - self.skin)
        held = region & np.isfinite(depths)
        total, weight = ndimage.gaussian_filter([np.where(held, depths, 0), held], stiffness_mm / 3.5, axes=(1, 2))
        return np.maximum(total / (weight + 1e-9), self.skin)

    def solid(self, region: np.ndarray, depths: np.ndarray) -> Solid:
        """The surface at these depths over a region, with a rim that goes down to the skin."""
        triangles = grid_triangles(*_SHAPE)
        return self._points(np.where(region, depths, self.skin - 0.5)), triangles[region.ravel()[triangles].any(1)]

    def _points(self, depths: np.ndarray) -> np.ndarray:
        return (_RAYS * depths[..., None] + _EYE + self.tip).reshape(-1, 3)

    def _drawn(self, vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
        x, y, z = (vertices - self.tip - _EYE).T
        nearness = 1 / np.where(z > 40, z, np.nan)
        pixels = np.c_[x * nearness / _STEP + 49.5, y * nearness / _STEP + 55.5, -nearness]
        return -1 / rasterize(pixels, triangles.astype(np.int32), np.full(_SHAPE, np.nan, np.float32))
