"""Depth PNGs, among them those of Texas 3DFRD and Lock3DFace.

Plain 16-bit grey is decoded here, because Pillow's decoder would take more of a batch's time than any other step.
"""

import io
import struct
from pathlib import Path

import numpy as np
from isal import isal_zlib

from sellion.errors import ScanError
from sellion.geometry.jit import kernel
from sellion.scans.camera import Calibration, Camera
from sellion.scans.databases import LOCK3DFACE_FOLDER, TEXAS_NAME
from sellion.scans.formats.damage import cut_off, damaged, decoding
from sellion.scans.formats.depth import COLOUR_PICTURE, Depth
from sellion.scans.limits import check_count
from sellion.scans.scan import Scan

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_TEXAS_STEP_MM = 0.32
# Lock3DFace has no calibration of its own. This is a typical Kinect v2's.
_KINECT_V2 = Calibration(Camera(365.456, 365.456, 254.878, 205.395), (512, 424), "mm")


def read_png(path: Path) -> Depth | Scan:
    data = path.read_bytes()
    if not data.startswith(_START) or len(data) < 33:
        raise damaged("it is not a PNG")
    width, height, bits, colour, _, _, interlaced = struct.unpack_from(">IIBBBBB", data, len(_START))
    check_count(max(width, 1) * max(height, 1))
    if b"acTL" in data[: max(data.find(b"IDAT"), 0)]:
        raise ScanError("it is an animated PNG; save its frames as files of their own, or as one TIFF")
    if colour != 0:
        raise ScanError(COLOUR_PICTURE)
    with decoding("PNG"):
        if bits == 16 and not interlaced:
            image = _decode(data, width, height)
        else:
            from PIL import Image

            image = np.asarray(Image.open(io.BytesIO(data), formats=["PNG"]))

    if bits == 8 and TEXAS_NAME.fullmatch(path.stem):
        return _texas(image)
    if (width, height) == _KINECT_V2.size and LOCK3DFACE_FOLDER.fullmatch(path.absolute().parent.name):
        return Depth(image, _KINECT_V2, mirrored=True)
    return Depth(image)


def _texas(image: np.ndarray) -> Scan:
    """An orthographic range image in which brighter is nearer."""
    rows, columns = np.indices(image.shape)
    points = np.dstack([columns, len(image) - 1 - rows, np.where(image > 0, image, np.nan)])
    return Scan((points * _TEXAS_STEP_MM).astype(np.float32), unit="mm")


def _decode(data: bytes, width: int, height: int) -> np.ndarray:
    view, packed, at = memoryview(data), bytearray(), 8
    while at + 8 <= len(data) and (kind := data[at + 4 : at + 8]) != b"IEND":
        end = at + 8 + int.from_bytes(view[at : at + 4])
        if end + 4 > len(data):
            raise cut_off("its last chunk is not whole")
        if isal_zlib.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise damaged("a checksum is wrong")
        if kind == b"IDAT":
            packed += view[at + 8 : end]
        at = end + 4
    size = height * (1 + 2 * width)
    filtered = np.frombuffer(isal_zlib.decompressobj().decompress(packed, size + 1), np.uint8)
    if len(filtered) != size:
        raise damaged(f"its data is not that of {width} x {height} pixels")
    filtered = filtered.reshape(height, -1)
    if filtered[:, 0].max() > 4:
        raise damaged("a row has an unknown filter")
    pixels = np.zeros((height + 1, 2 * width + 2), np.uint8)
    _unfilter(filtered, pixels)
    return pixels.view(">u2")[1:, 1:].astype(np.uint16)


@kernel
def _unfilter(filtered: np.ndarray, pixels: np.ndarray) -> None:
    """Undoes PNG's five row filters. `pixels` has a border of zeros above and to the left."""
    for row in range(len(filtered)):
        kind, source, above, line = filtered[row, 0], filtered[row], pixels[row], pixels[row + 1]
        count = len(source) - 1
        if kind == 0:
            for at in range(count):
                line[at + 2] = source[at + 1]
        elif kind == 1:
            for at in range(count):
                line[at + 2] = (np.int32(source[at + 1]) + line[at]) & 255
        elif kind == 2:
            for at in range(count):
                line[at + 2] = (np.int32(source[at + 1]) + above[at + 2]) & 255
        else:
            for at in range(count):
                left, up, corner = np.int32(line[at]), np.int32(above[at + 2]), np.int32(above[at])
                off_left, off_up, off_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
                paeth = up if off_up <= off_corner else corner
                paeth = left if off_left <= min(off_up, off_corner) else paeth
                line[at + 2] = (source[at + 1] + (paeth if kind == 4 else (left + up) >> 1)) & 255
