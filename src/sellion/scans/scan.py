"""A 3D scan in memory."""

from copy import copy
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sellion.errors import ScanError
from sellion.scans.camera import Alternative, Calibration, Camera, CameraLike
from sellion.scans.limits import MAX_TRIANGLES, check_count
from sellion.scans.units import DISPARITY, Unit, parse_unit, unit_of_points


class Scan:
    """Points in their own frame and unit, with the triangles or pixel grid that joins them, if any.

    A scan keeps its own copy of the arrays, so a camera's buffer may be reused at once.

    Attributes:
        points: (N, 3) or (H, W, 3), C-contiguous float32 or float64. A missing point holds NaN.
        triangles: (F, 3) C-contiguous int32 indices into the flattened points, all in range; or None.
        unit: "mm", "cm", "m", metres per step, "unknown", or None until finding the face settles it.
        camera: for a depth image, its calibration. The points are then in the camera frame, in depth steps.
    """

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
        scan.points, scan.triangles, scan.camera, scan.alternative = _unproject(image, lens), None, lens, alternative
        scan.unit = None if unit is None else parse_unit(unit)
        return scan.inverted() if scan.unit == DISPARITY else scan

    def with_depth(self, depth: np.ndarray) -> "Scan":
        """This depth image with other distances."""
        assert self.camera
        changed = copy(self)
        changed.points, changed.original = _unproject(depth, self.camera), self.original or self
        return changed

    def without(self, pixels: np.ndarray) -> "Scan":
        """This depth image with no reading where an (H, W) mask is true."""
        changed = copy(self)
        changed.points, changed.original = self.points.copy(), self.original or self
        changed.points.reshape(-1, 3)[np.flatnonzero(pixels)] = np.nan
        return changed

    def through(self, camera: Camera) -> "Scan":
        """This depth image as another camera's."""
        seen = copy(self)
        seen.camera, seen.alternative, seen.original = camera, None, self.original or self
        return seen.with_depth(self.points[..., 2])

    def inverted(self) -> "Scan":
        """This depth image's numbers taken for disparity."""
        scan = self.with_depth(1 / self.points[..., 2])
        scan.unit, scan.was_disparity = "m", True
        return scan

    def cropped(self, box: tuple[int, int, int, int]) -> "Scan":
        """The part of a depth image between a left, top, right and bottom. Its points stay where they are."""
        assert self.camera
        left, top, right, bottom = box
        part = copy(self)
        part.points, part.camera = (
            np.ascontiguousarray(self.points[top:bottom, left:right]),
            self.camera.framed(left, top),
        )
        part.alternative = self.alternative and replace(
            self.alternative, camera=self.alternative.camera.framed(left, top)
        )
        if not part.points.size:
            height, width = self.points.shape[:2]
            raise ScanError(
                f"the region {box} lies outside the {width} x {height} frame; give it in the frame's pixels"
            )
        return part

    def box_around(self, places: np.ndarray) -> tuple[int, int, int, int]:
        """The left, top, right and bottom of the depth image's pixels that hold some (N, 3) places in its frame."""
        assert self.camera
        pixels = self.camera.pixels_of(places)
        corners = np.rint([pixels.min(0), pixels.max(0) + 1]).clip(0, self.points.shape[1::-1])
        left, top, right, bottom = corners.astype(int).ravel().tolist()
        return left, top, right, bottom

    def __repr__(self) -> str:
        shape = " x ".join(map(str, self.points.shape[:-1]))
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
    finite = np.isfinite(own)
    if not finite.all():
        missing = ~(finite[..., 0] & finite[..., 1] & finite[..., 2])
        for axis in range(3):
            np.copyto(own[..., axis], np.nan, where=missing)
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


def _unproject(depth: np.ndarray, camera: Camera) -> np.ndarray:
    height, width = depth.shape
    across, down = camera.rays(width, height)
    with np.errstate(all="ignore"):
        z = depth.astype(np.float32, order="C")
    # The upper bound catches infinities, and keeps x and y finite.
    z[~((z > 0) & (z < 1e30))] = np.nan
    if camera.distortion:
        z[np.isnan(across)] = np.nan
    points = np.empty((height, width, 3), np.float32)
    np.multiply(z, across, out=points[..., 0])
    np.multiply(z, down, out=points[..., 1])
    points[..., 2] = z
    return points
