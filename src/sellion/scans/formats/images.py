"""Depth as TIFF or EXR, and the RealSense Viewer's .raw."""

import csv
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sellion.errors import ScanError, import_extra
from sellion.scans.camera import Calibration, Camera
from sellion.scans.formats.damage import damaged, decoding
from sellion.scans.formats.depth import COLOUR_PICTURE, Depth
from sellion.scans.limits import check_count

_LZW, _FLOAT_PREDICTOR = 5, 3
_EXR_DEPTH_CHANNELS = ("z", "depth", "depth.z")


def read_tiff(path: Path) -> Iterator[Depth]:
    """Each page but for thumbnails, and colour pictures kept beside the depth."""
    tifffile = import_extra("tifffile", "formats")
    with decoding("TIFF"), tifffile.TiffFile(path) as file:
        found = False
        for number, page in enumerate(file.pages):
            if not (page.is_reduced or page.is_mask or page.samplesperpixel > 1 or page.colormap is not None):
                found = True
                yield Depth(_page(path, file.byteorder, number, page))
        if not found:
            raise ScanError(COLOUR_PICTURE) if len(file.pages) else damaged("it has no page")


def _page(path: Path, byte_order: str, number: int, page: Any) -> np.ndarray:
    check_count(max(page.size, math.prod(page.chunks)))
    if page.compression != _LZW and page.predictor != _FLOAT_PREDICTOR:
        return np.asarray(page.asarray())
    # For these tifffile needs a large codec package. Pillow has them, for the usual types.
    if byte_order != "<" or page.dtype not in (np.uint8, np.uint16, np.float32):
        raise ScanError("this kind of compressed TIFF can't be read; save it uncompressed, or with Deflate")
    from PIL import Image

    with Image.open(path, formats=["TIFF"]) as image:
        image.seek(number)
        return np.asarray(image)


def read_exr(path: Path) -> Depth:
    exr = import_extra("OpenEXR", "formats")
    with decoding("EXR"):
        values = 0
        for part in exr.File(str(path), header_only=True).parts:
            low, high = np.array(part.header["dataWindow"], np.int64).tolist()
            pixels = (high[0] - low[0] + 1) * (high[1] - low[1] + 1)
            values += pixels * len(part.header["channels"])
            check_count(max(pixels, values // 5))
        found = exr.File(str(path), separate_channels=True).channels()
        channels = {name.lower(): channel.pixels for name, channel in found.items() if name != "A"}
        if named := next((name for name in _EXR_DEPTH_CHANNELS if name in channels and "x" not in channels), None):
            return Depth(channels[named])
        # Some writers repeat the depth in R, G and B, and some leave two of them empty.
        first, *others = [each for each in channels.values() if each.any()] or channels.values()
    if not all(np.array_equal(first, other, equal_nan=True) for other in others):
        raise ScanError(f"none of its channels ({', '.join(found)}) is plainly depth; save the depth as a channel Z")
    return Depth(first)


def read_raw(path: Path) -> Depth:
    """Bare little-endian values. Their size and calibration are in the CSV that the Viewer saves beside them."""
    metadata = path.with_name(f"{path.stem}_metadata.csv")
    if not metadata.is_file():
        raise ScanError(f"a .raw file has no size of its own; put the RealSense Viewer's {metadata.name} beside it")
    try:
        with metadata.open(encoding="utf-8-sig", errors="replace") as file:
            rows = file.read(2**16).splitlines()
        delimiter = next((each for each in ";\t" for row in rows if f"fx{each}" in row.lower().replace('"', "")), ",")
        cells = (row for row in csv.reader(rows, delimiter=delimiter) if len(row) > 1)
        fields = {row[0].strip().lower(): row[1].strip().replace(",", ".") for row in cells}
        if fields.get("format", "Z16").upper() != "Z16":
            raise ScanError(f"it holds {fields['format']} pixels, not depth; give the file that ends in _Depth.raw")
        width, height = int(fields["resolution x"]), int(fields["resolution y"])
        camera = Camera(*(float(fields[key]) for key in ("fx", "fy", "ppx", "ppy"))) if "fx" in fields else None
    except (KeyError, ValueError, csv.Error) as error:
        raise ScanError(f"{metadata.name} lacks or garbles a value ({error}); save the snapshot again") from error
    if min(width, height) < 1 or path.stat().st_size != 2 * width * height:
        raise damaged(f"its size is not that of the {width} x {height} pixels that {metadata.name} gives")
    check_count(width * height)
    image = np.fromfile(path, "<u2").reshape(height, width)
    return Depth(image, Calibration(camera, (width, height)) if camera else None)
