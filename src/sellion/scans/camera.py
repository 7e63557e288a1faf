"""The pinhole model of a depth camera."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Camera:
    """Focal lengths and principal point, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float
