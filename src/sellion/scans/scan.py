"""A 3D scan in memory."""

import math
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from sellion.errors import ScanError
from sellion.geometry.jit import kernel
from sellion.geometry.rigid import apply
from sellion.geometry.selection import EVERYWHERE, evenly_spaced, select
from sellion.scans.camera import Alternative, Calibration, Camera, CameraLike
from sellion.scans.limits import MAX_TRIANGLES, check_count
from sellion.scans.units import DISPARITY, Unit, parse_unit, unit_of_points

_NAN = np.float32(np.nan)


class Scan:
    """Points in their own frame and unit, with the triangles or pixel grid that joins them, if any.

    A scan keeps its own copy of the arrays, so a camera's buffer may be reused at once.

    Attributes:
        points: (N, 3) or (H, W, 3), C-contiguous float32 or float64. A missing point holds NaN.
        triangles: (F, 3) C-contiguous int32 indices into the flattened points, all in range; or None.
        unit: "mm", "cm", "m", metres per step, "unknown", or None until finding the face settles it.
        camera: for a depth image, its calibration. The points are then in the camera frame, in depth steps.
    """

    _depth: np.ndarray
    alternative: Alternative | None = None
    was_disparity = False
    original: "Scan | None" = None  # as it was given, where this one was made from it

    def __init__(self, points: ArrayLike, triangles: ArrayLike | None = None, unit: Unit | None = None) -> None:
        self.points = _own_points(points)
        self.triangles = None if triangles is None else _own_triangles(triangles, self.points.size // 3)
        self.unit = unit_of_points(unit)
        self.camera: Camera | None = None

    @classmethod
    def from_depth(
        cls, depth: ArrayLike, camera: CameraLike | Calibration, unit: Unit | None = None, *, mirrored: bool = False
    ) -> "Scan":
        """A scan from (H, W) distances along the optical axis, where zero, negative and NaN mean no reading.

        `camera` is a Camera, (fx, fy, cx, cy), a 3 x 3 matrix, or an SDK's intrinsics. A `mirrored` image is flipped
        back together with its camera, which negates x and leaves every point on its own pixel.
        """
        image = _numbers(depth, "depth image")
        if image.ndim == 3 and image.shape[2] == 1:
            image = image[..., 0]
        if image.ndim != 2 or image.size == 0:
            raise ScanError(f"a depth image must have shape (H, W), not {image.shape}; give points to Scan(points)")
        check_count(image.size)
        lens, alternative = Calibration.of(camera).cameras_for(*image.shape[::-1])
        if mirrored:
            image, lens = image[:, ::-1], lens.mirrored(image.shape[1])
            alternative = alternative and replace(alternative, camera=alternative.camera.mirrored(image.shape[1]))

        scan = cls.__new__(cls)
        scan._depth, scan.triangles, scan.camera, scan.alternative = _own_depth(image, lens), None, lens, alternative
        scan.unit = None if unit is None else parse_unit(unit)
        return scan.inverted() if scan.unit == DISPARITY else scan

    @cached_property
    def points(self) -> np.ndarray:
        """A depth image's are made only if they are asked for: finding its face needs few of them."""
        return self.points_at(slice(None), slice(None))

    @property
    def depth(self) -> np.ndarray:
        """Of a depth image: (H, W) float32, with NaN for no reading."""
        return np.ascontiguousarray(self.points[..., 2]) if self._has_points else self._depth

    @property
    def shape(self) -> tuple[int, ...]:
        """(N,) or (H, W)."""
        return self.points.shape[:-1] if self._has_points else self._depth.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def points_at(self, rows: slice, columns: slice) -> np.ndarray:
        """`points[rows, columns]`, without making a depth image's others."""
        if self._has_points:
            return self.points[rows, columns]
        height, width = self.shape
        pixels = np.add.outer(width * np.arange(height)[rows], np.arange(width)[columns])
        return self._unprojected(pixels.ravel()).reshape(*pixels.shape, 3)

    def inside(self, matrix: np.ndarray, box: np.ndarray) -> np.ndarray:
        """The points that a 4 x 4 transform puts inside a (2, 3) box, transformed, as (N, 3) float32."""
        if self._has_points or not self.camera:
            return select(self.points.reshape(-1, 3), matrix, box)
        corners = apply(np.linalg.inv(matrix), np.array(list(product(*box.T.tolist()))))
        return select(self.points_at(*self.camera.window(corners, *self.shape[::-1])).reshape(-1, 3), matrix, box)

    def sample(self, count: int, matrix: np.ndarray | None = None, box: np.ndarray = EVERYWHERE) -> np.ndarray:
        """As `inside`, out of at most so many points that are spread evenly."""
        points = self.points.reshape(-1, 3) if self._has_points else self._unprojected(evenly_spaced(self.size, count))
        return select(points, np.eye(4) if matrix is None else matrix, box, count)

    def without(self, pixels: np.ndarray) -> "Scan":
        """This depth image with no reading where an (H, W) mask is true."""
        return self._remade(np.where(pixels, np.nan, self.depth), self.camera, self.alternative)

    def through(self, camera: Camera) -> "Scan":
        """This depth image as another camera's."""
        return self._remade(self.depth, camera, None)

    def inverted(self) -> "Scan":
        """This depth image's numbers taken for disparity."""
        scan = self._remade(1 / self.depth, self.camera, self.alternative)
        scan.unit, scan.was_disparity = "m", True
        return scan

    def cropped(self, box: tuple[int, int, int, int]) -> "Scan":
        """The part of a depth image between a left, top, right and bottom. Its points stay where they are."""
        assert self.camera
        left, top, right, bottom = box
        if not (depth := self.depth[top:bottom, left:right]).size:
            height, width = self.shape
            raise ScanError(
                f"the region {box} lies outside the {width} x {height} frame; give it in the frame's pixels"
            )
        other = self.alternative and replace(self.alternative, camera=self.alternative.camera.framed(left, top))
        part = self._remade(depth, self.camera.framed(left, top), other)
        part.original = self.original
        return part

    def box_around(self, places: np.ndarray) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of the depth image's pixels that hold some (N, 3) places in its frame."""
        assert self.camera
        pixels = self.camera.pixels_of(places)
        corners = np.rint([pixels.min(0), pixels.max(0) + 1]).clip(0, self.shape[::-1])
        left, top, right, bottom = corners.astype(int).ravel().tolist()
        return left, top, right, bottom

    @property
    def _has_points(self) -> bool:
        return "points" in vars(self)

    def _unprojected(self, pixels: np.ndarray) -> np.ndarray:
        assert self.camera
        return _unprojected(self._depth, *self.camera.rays(*self.shape[::-1]), pixels)

    def _remade(self, depth: np.ndarray, camera: Camera | None, alternative: Alternative | None) -> "Scan":
        assert camera
        scan = copy(self)
        vars(scan).pop("points", None)
        scan._depth, scan.camera, scan.alternative = _own_depth(depth, camera), camera, alternative
        scan.original = self.original or self
        return scan

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.shape))
        triangles = "" if self.triangles is None else f", {len(self.triangles)} triangles"
        return f"<Scan of {shape} points{triangles}, unit {self.unit or 'not stated'}>"


def _numbers(values: ArrayLike, what: str) -> np.ndarray:
    """The values as an array of real numbers, with NaN for masked ones. It may be the caller's own array."""
    try:
        array = np.asarray(values)
    except (ValueError, TypeError):
        raise ScanError(f"the {what} must be an array of numbers whose rows are of one length") from None
    if array.dtype.kind not in "fiu":
        hint = "; to read a file, call sellion.read(path)" if array.ndim == 0 else ""
        raise ScanError(f"the {what} must be an array of numbers, not of {array.dtype.name}{hint}")
    return np.where(values.mask, np.nan, array) if hasattr(values, "mask") and hasattr(values, "fill_value") else array


def _own_points(points: ArrayLike) -> np.ndarray:
    given = _numbers(points, "points")
    if given.size == 0:
        raise ScanError("the scan holds no points; capture or export it again")
    if given.ndim not in (2, 3) or given.shape[-1] != 3:
        raise ScanError(
            f"points must have shape (N, 3) or (H, W, 3), not {given.shape}; give a depth image to Scan.from_depth"
        )
    check_count(given.size // 3)
    with np.errstate(all="ignore"):
        own = np.array(given, np.float32 if given.dtype.char in "ef" else np.float64, order="C")
    _mark_missing(own.ravel())
    return own


def _own_triangles(triangles: ArrayLike, points: int) -> np.ndarray | None:
    given = _numbers(triangles, "triangles")
    if given.size == 0:
        return None
    if given.ndim != 2 or given.shape[1] != 3:
        raise ScanError(f"triangles must have shape (F, 3), not {given.shape}; split larger polygons, or leave all out")
    check_count(len(given), MAX_TRIANGLES, "triangles")
    own = _copy_rows(given)
    for index in (own.min(), own.max()):
        if not 0 <= index < points:
            raise ScanError(
                f"a triangle's index, {index:.0f} counting from 0, is out of range for {points:,} points;"
                " export the mesh again, or its points alone"
            )
    own = own.astype(np.int32, copy=False)
    if given.dtype.kind == "f" and (own != given).any():
        raise ScanError("a triangle's index is not a whole number; export the mesh again, or its points alone")
    return own


def _copy_rows(array: np.ndarray) -> np.ndarray:
    """A C-contiguous copy. Rows that lie apart, as in a file's records, copy faster whole than number by number."""
    if array.flags.c_contiguous or array.strides[1] != array.itemsize:
        return array.copy()
    return array.view(f"V{3 * array.itemsize}").copy().view(array.dtype)


def _own_depth(depth: np.ndarray, camera: Camera) -> np.ndarray:
    with np.errstate(all="ignore"):
        own = depth.astype(np.float32, order="C")
    _mark_unread(own.ravel())
    if camera.distortion:
        own[np.isnan(camera.rays(*depth.shape[::-1])[0])] = np.nan
    return own


@kernel
def _mark_missing(flat: np.ndarray) -> None:
    for i in range(len(flat) // 3):
        x, y, z = flat[3 * i], flat[3 * i + 1], flat[3 * i + 2]
        seen = (abs(x) < np.inf) & (abs(y) < np.inf) & (abs(z) < np.inf)
        flat[3 * i], flat[3 * i + 1], flat[3 * i + 2] = (x, y, z) if seen else (_NAN, _NAN, _NAN)


@kernel
def _mark_unread(depths: np.ndarray) -> None:
    for i in range(len(depths)):
        is_read = (depths[i] > 0) & (depths[i] < np.float32(1e30))  # the upper bound keeps x and y finite
        depths[i] += np.float32(0) if is_read else _NAN  # a store to every pixel is quicker than one to some


@kernel
def _unprojected(depth: np.ndarray, across: np.ndarray, down: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """`pixels` are flat indices. `across` may have one row for all, and `down` one column."""
    points, width = np.empty((len(pixels), 3), np.float32), depth.shape[1]
    last_row, last_column = np.uint32(len(across) - 1), np.uint32(down.shape[1] - 1)
    per_pixel = 1 / width
    for i in range(len(pixels)):
        row = np.uint32((pixels[i] + 0.5) * per_pixel)
        column = np.uint32(pixels[i] - row * width)
        z = depth[row, column]
        points[i, 0], points[i, 1] = z * across[min(row, last_row), column], z * down[row, min(column, last_column)]
        points[i, 2] = z
    return points
