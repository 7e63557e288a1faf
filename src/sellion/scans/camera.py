"""The pinhole model of a depth camera, and what a calibration says besides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sellion.errors import ScanError
from sellion.scans.units import Unit


@dataclass(frozen=True)
class Camera:
    """Focal lengths and principal point, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float

    def __post_init__(self) -> None:
        try:
            for name in ("fx", "fy", "cx", "cy"):
                object.__setattr__(self, name, float(getattr(self, name)))
        except (TypeError, ValueError, OverflowError):
            raise ScanError(f"{self} holds something other than numbers; give fx, fy, cx, cy in pixels") from None
        if not (1 <= self.fx < 1e7 and 1 <= self.fy < 1e7 and abs(self.cx) < 1e7 and abs(self.cy) < 1e7):
            raise ScanError(f"{self} is not a camera; give fx, fy, cx, cy in pixels, with positive focal lengths")

    def pixels_of(self, places: np.ndarray) -> np.ndarray:
        """The (N, 2) columns and rows at which (N, 3) places in the camera frame are seen."""
        return places[:, :2] / places[:, 2:] * [self.fx, self.fy] + [self.cx, self.cy]


class RealSenseIntrinsics(Protocol):
    """What is used of `pyrealsense2.intrinsics`."""

    fx: float
    fy: float
    ppx: float
    ppy: float
    width: int
    height: int


CameraLike = Camera | Sequence[float] | RealSenseIntrinsics


@dataclass(frozen=True)
class Calibration:
    """A camera, with the (width, height) that it was measured at and the depth step, where these are stated."""

    camera: Camera
    size: tuple[int, int] | None = None
    unit: Unit | None = None

    @classmethod
    def of(cls, source: CameraLike) -> "Calibration":
        given: Any = source
        if isinstance(given, Camera):
            return cls(given)
        if hasattr(given, "ppx"):
            size = (given.width, given.height) if getattr(given, "width", 0) else None
            return cls(Camera(given.fx, given.fy, given.ppx, given.ppy), size)
        if isinstance(given, str | bytes | dict) or not hasattr(given, "__len__") or len(given) != 4:
            raise ScanError("the camera must be a Camera, four numbers (fx, fy, cx, cy) or RealSense intrinsics")
        return cls(Camera(*given))

    def camera_for(self, width: int, height: int) -> Camera:
        """The camera of an image of this size, which may be a resized copy of the calibrated one."""
        camera = self.camera
        if self.size is None or self.size == (width, height):
            return camera
        across, down = width / self.size[0], height / self.size[1]
        # One pixel of rounding is allowed in the smaller image.
        if not math.isclose(across, down, rel_tol=1 / min(width, height, *self.size)):
            raise ScanError(
                f"the calibration is for a {self.size[0]} x {self.size[1]} image, but this one is {width} x {height};"
                " give the calibration of this image with --camera"
            )
        return Camera(camera.fx * across, camera.fy * down, camera.cx * across, camera.cy * down)
