"""A depth image as a reader found it, and the checks that it really is one."""

from dataclasses import dataclass

import numpy as np

from sellion.errors import ScanError
from sellion.scans.camera import Calibration
from sellion.scans.units import Unit

COLOUR_PICTURE = (
    "it is a colour picture, not depth; from the RealSense Viewer give the .raw file saved beside it,"
    " and otherwise save the depth as a 16-bit grey PNG"
)


@dataclass(frozen=True)
class Depth:
    """(H, W) distances, with the calibration and mirroring that the file itself states or implies."""

    image: np.ndarray
    calibration: Calibration | None = None
    mirrored: bool = False
    unit: Unit | None = None  # of these very numbers, where the file states it

    def __post_init__(self) -> None:
        if self.image.ndim == 3:
            raise ScanError(COLOUR_PICTURE)
        if self.image.ndim != 2 or self.image.size == 0 or self.image.dtype.kind not in "fiu":
            raise ScanError("it holds no depth image; save one distance per pixel, as 16-bit integers or floats")
        if self.image.dtype.kind != "f" and self.image.itemsize == 2 and _looks_swapped(self.image):
            raise ScanError("the two bytes of each depth value are swapped; save it again in the other byte order")


def _looks_swapped(image: np.ndarray) -> bool:
    """Neighbouring depths are close. With swapped bytes, they are closer when swapped back."""
    sample = image[:: max(1, len(image) // 12)].astype(np.uint16)
    edges = (sample[:, 1:] != sample[:, :-1]) & (sample[:, 1:] > 0) & (sample[:, :-1] > 0)
    as_read, swapped = (np.abs(np.diff(each.astype(np.int32)))[edges] for each in (sample, sample.byteswap()))
    return len(as_read) >= 30 and float(np.mean(8 * swapped < as_read)) > 0.6
