"""The model of a depth camera, and what a calibration says besides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from sellion.errors import ScanError
from sellion.scans.lenses import COEFFICIENTS, LensModel, distorted, undistorted
from sellion.scans.units import Unit

COEFFICIENT_NAMES = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_REALSENSE_MODELS = {"0": "none", "1": "modified_brown", "2": "modified_brown", "4": "brown", "5": "fisheye"}
_NODE_PX = 4  # between the pixels whose rays are solved for
_MODELS: dict[str, LensModel] = {
    **dict.fromkeys(["", "none", "plumb_bob", "rational_polynomial", "radtan", "brown_conrady", "brown"], "brown"),
    **dict.fromkeys(["inverse_brown_conrady", "modified_brown_conrady", "modified_brown"], "modified_brown"),
    **dict.fromkeys(["equidistant", "kannala_brandt4", "fisheye"], "fisheye"),
}


@dataclass(frozen=True)
class Camera:
    """Focal lengths and principal point, in pixels, and the lens's distortion.

    Attributes:
        distortion: OpenCV's k1, k2, p1, p2, k3, k4, k5, k6, or the leading ones. For a fisheye, k1 to k4.
        model: "brown", "modified_brown" or "fisheye", or the name that ROS or RealSense has for one of them.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    model: LensModel = "brown"

    def __post_init__(self) -> None:
        try:
            for name in ("fx", "fy", "cx", "cy"):
                object.__setattr__(self, name, float(getattr(self, name)))
            given = np.asarray(() if self.distortion is None else self.distortion, float).ravel().tolist()
        except (TypeError, ValueError, OverflowError):
            raise ScanError("the camera holds something other than numbers; give fx, fy, cx, cy in pixels") from None
        if not (1 <= self.fx < 1e7 and 1 <= self.fy < 1e7 and abs(self.cx) < 1e7 and abs(self.cy) < 1e7):
            raise ScanError(f"{self} is not a camera; give fx, fy, cx, cy in pixels, with positive focal lengths")
        name = str(self.model).lower().removeprefix("distortion.").replace(" ", "_")
        model = _MODELS.get(_REALSENSE_MODELS.get(name, name), None if any(given) else "brown")
        if model is None or any(given[COEFFICIENTS[model] :]) or not np.isfinite(given).all():
            raise ScanError(
                f"the lens model {name[:40]!r} with these {len(given)} coefficients can't be corrected; undistort the"
                " depth with its maker's library, and give the calibration of the result"
            )
        is_pinhole = model != "fisheye" and not any(given)
        object.__setattr__(self, "model", "brown" if is_pinhole else model)
        object.__setattr__(self, "distortion", () if is_pinhole else (*given, *[0.0] * 8)[: COEFFICIENTS[model]])

    def __str__(self) -> str:
        lens = f", {self.model} distortion" if len(self.distortion) else ""
        return f"fx {self.fx:.6g}, fy {self.fy:.6g}, cx {self.cx:.6g}, cy {self.cy:.6g}{lens}"

    def pixels_of(self, places: np.ndarray) -> np.ndarray:
        """The (N, 2) columns and rows at which (N, 3) places in the camera frame are seen."""
        x, y = (places[:, :2] / places[:, 2:]).T
        return np.c_[self._shown(x, y) if self.distortion else (x, y)] * [self.fx, self.fy] + [self.cx, self.cy]

    def rays(self, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's x / z and y / z, as float32 arrays that broadcast to the image. They must not be written to."""
        return _rays(self, width, height)

    def window(self, places: np.ndarray, width: int, height: int) -> tuple[slice, slice]:
        """The rows and columns that hold every ray which passes between some (N, 3) places in the camera frame."""
        if not (places[:, 2] > 0).all():
            return slice(None), slice(None)
        x, y = (places[:, :2] / places[:, 2:]).T.astype(np.float32)
        across, down = self.rays(width, height)
        rows = np.flatnonzero(((down >= y.min()) & (down <= y.max())).any(1))
        columns = np.flatnonzero(((across >= x.min()) & (across <= x.max())).any(0))
        if not (len(rows) and len(columns)):
            return slice(0), slice(0)
        return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)

    def mirrored(self, width: int) -> "Camera":
        """For the image flipped left to right."""
        flip = [1, 1, 1, -1, 1, 1, 1, 1] if len(self.distortion) == 8 else 1
        return replace(self, cx=width - 1 - self.cx, distortion=tuple(np.multiply(self.distortion, flip)))

    def framed(self, left: float = 0, top: float = 0, across: float = 1, down: float = 1) -> "Camera":
        """For the image cropped at a left and top, and then scaled."""
        fx, fy, cx, cy = self.fx * across, self.fy * down, (self.cx - left) * across, (self.cy - top) * down
        return replace(self, fx=fx, fy=fy, cx=cx, cy=cy)

    def _shown(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return distorted(x, y, self.model, self.distortion)


@lru_cache(8)
def _rays(camera: Camera, width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    step = _NODE_PX if camera.distortion else 1
    across = (np.arange(0, width + 2 * step - 2, step) - camera.cx) / camera.fx
    down = (np.arange(0, height + 2 * step - 2, step) - camera.cy) / camera.fy
    if not camera.distortion:
        return across.astype(np.float32)[None], down.astype(np.float32)[:, None]
    nodes = np.array(undistorted(*np.meshgrid(across, down), camera._shown), np.float32)
    for count in (width, height):
        first, share = np.divmod(np.arange(count), step)
        nodes = (nodes[..., first] + np.diff(nodes)[..., first] * (share / step).astype(np.float32)).swapaxes(1, 2)
    return np.ascontiguousarray(nodes[0]), np.ascontiguousarray(nodes[1])


class Intrinsics(Protocol):
    """An SDK's object, such as `pyrealsense2.intrinsics`. It also has cx and cy, or ppx and ppy."""

    fx: float
    fy: float


CameraLike = Camera | Sequence[float] | np.ndarray | Intrinsics


@dataclass(frozen=True)
class Alternative:
    """Another camera that an image may have been taken with. Only the face in it can tell."""

    camera: Camera
    question: str  # which names both, and says how to settle it
    is_usable: bool = True  # or else it only stands for cameras of its kind


@dataclass(frozen=True)
class Calibration:
    """A camera, with the (width, height) that it was measured at and the depth step, where these are stated."""

    camera: Camera
    size: tuple[int, int] | None = None
    unit: Unit | None = None
    rectified: Camera | None = None  # the camera of a rectified image, where it may be one

    @classmethod
    def of(cls, source: "CameraLike | Calibration") -> "Calibration":
        given: Any = source
        if isinstance(given, Camera | Calibration):
            return given if isinstance(given, Calibration) else cls(given)
        if hasattr(given, "intrinsic_matrix") or hasattr(given, "fx"):
            size = (given.width, given.height) if getattr(given, "width", 0) > 0 else None
            if not hasattr(given, "fx"):
                return cls(camera_of_matrix(given.intrinsic_matrix), size)
            centre = (given.ppx, given.ppy) if hasattr(given, "ppx") else (given.cx, given.cy)
            named = [getattr(given, name, 0) for name in COEFFICIENT_NAMES]
            lens: Any = getattr(given, "coeffs", getattr(given, "distortion", named)), getattr(given, "model", "brown")
            return cls(Camera(given.fx, given.fy, *centre, *lens), size)
        if not isinstance(given, str | bytes | dict) and hasattr(given, "__len__") and len(given) in (3, 4):
            return cls(Camera(*given) if len(given) == 4 else camera_of_matrix(given))
        raise ScanError(
            "the camera must be a Camera, four numbers (fx, fy, cx, cy), a 3 x 3 matrix, or an SDK's intrinsics"
        )

    def cameras_for(self, width: int, height: int) -> tuple[Camera, Alternative | None]:
        """The camera of an image of this size, which may be a resized copy of the calibrated one."""
        full_width, full_height = self.size or (width, height)
        across, down = width / full_width, height / full_height
        sizes = f"the calibration is for a {full_width} x {full_height} image, but this one is {width} x {height}"
        # One pixel of rounding is allowed in the smaller image.
        if not math.isclose(across, down, rel_tol=1 / min(width, height, full_width, full_height)):
            raise ScanError(f"{sizes}; give the calibration of this image").mended_by("camera")
        camera, alternative = self.camera.framed(0, 0, across, down), None
        if self.rectified and self.rectified != self.camera:
            other = self.rectified.framed(0, 0, across, down)
            remedy = "add 'rectified: true' or 'rectified: false' to the calibration"
            alternative = Alternative(other, f"the image may be raw ({camera}) or rectified ({other}); {remedy}")
        elif across < 1:
            cropped = self.camera.framed((full_width - width) / 2, (full_height - height) / 2)
            alternative = Alternative(
                cropped, f"{sizes}, and may be a crop of that; give its own calibration", is_usable=False
            )
        return camera, alternative


def camera_of_matrix(matrix: Any) -> Camera:
    """From nine numbers, which show their own order by where the zeros are, or from ROS's twelve."""
    try:
        k = np.asarray(matrix, float).ravel()
    except (TypeError, ValueError):
        k = np.zeros(0)
    k = k.reshape(3, 4)[:, :3].ravel() if len(k) == 12 else k
    if len(k) == 9 and k[8] == 1:
        if k[6] == k[7] == 0:
            return Camera(k[0], k[4], k[2], k[5])
        if k[2] == k[5] == 0:
            return Camera(k[0], k[4], k[6], k[7])
    raise ScanError("its camera matrix is not a pinhole's; give the nine numbers fx 0 cx 0 fy cy 0 0 1")
