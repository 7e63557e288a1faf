"""Depth PNGs, among them those of Texas 3DFRD and Lock3DFace."""

from pathlib import Path

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from sellion.errors import ScanError
from sellion.scans.camera import Calibration, Camera
from sellion.scans.databases import LOCK3DFACE_FOLDER, TEXAS_NAME
from sellion.scans.formats.damage import decoding
from sellion.scans.formats.depth import COLOUR_PICTURE, Depth
from sellion.scans.limits import check_count
from sellion.scans.scan import Scan

_TEXAS_STEP_MM = 0.32
# Lock3DFace has no calibration of its own. This is a typical Kinect v2's.
_KINECT_V2 = Calibration(Camera(365.456, 365.456, 254.878, 205.395), (512, 424), "mm")


def read_png(path: Path) -> Depth | Scan:
    with decoding("PNG"), PngImageFile(path) as file:
        check_count(file.width * file.height)
        if file.is_animated:
            raise ScanError("it is an animated PNG; save its frames as files of their own, or as one TIFF")
        if file.mode not in ("1", "L", "I;16"):
            raise ScanError(COLOUR_PICTURE)
        file.verify()  # decoding checks no checksum
    with decoding("PNG"), PngImageFile(path) as file:
        image = np.asarray(file)
    if image.itemsize == 1 and TEXAS_NAME.fullmatch(path.stem):
        return _texas(image)
    if file.size == _KINECT_V2.size and LOCK3DFACE_FOLDER.fullmatch(path.absolute().parent.name):
        return Depth(image, _KINECT_V2, mirrored=True)
    return Depth(image)


def _texas(image: np.ndarray) -> Scan:
    """An orthographic range image in which brighter is nearer."""
    rows, columns = np.indices(image.shape)
    points = np.dstack([columns, len(image) - 1 - rows, np.where(image > 0, image, np.nan)])
    return Scan((points * _TEXAS_STEP_MM).astype(np.float32), unit="mm")
