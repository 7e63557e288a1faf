"""Depth as TIFF, EXR or PGM, and the RealSense Viewer's .raw."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sellion.errors import ScanError, import_extra
from sellion.scans.camera import Calibration
from sellion.scans.cells import first_row, rows
from sellion.scans.formats import text
from sellion.scans.formats.arrays import is_stack
from sellion.scans.formats.damage import cut_off, damaged, decoding
from sellion.scans.formats.depth import COLOUR_PICTURE, Depth
from sellion.scans.limits import check_count

_LZW, _FLOAT_PREDICTOR = 5, 3
_PGM_HEADER = re.compile(rb"\s*P([25])" + rb"(?:\s|#[^\n]*+)++(\d{1,9})" * 3 + rb"\s")
_EXR_DEPTH_CHANNELS = ("z", "depth", "depth.z")


def read_tiff(path: Path) -> Iterator[Depth]:
    """Each page but for thumbnails, and colour pictures kept beside the depth."""
    tifffile = import_extra("tifffile", "formats")
    with decoding("TIFF"), tifffile.TiffFile(path) as file:
        file.filehandle.seek(file.pages.next_page_offset)
        if not len(file.pages) or any(file.filehandle.read(4)):
            raise cut_off("a page is missing")
        if len(file.pages) == 1 and file.series[0].is_truncated:  # ImageJ lists only the first page of a large stack
            yield from map(Depth, tifffile.memmap(path, mode="r").reshape(-1, *file.pages[0].shape))
            return
        found = False
        for number, page in enumerate(file.pages):
            # tifffile saves three or four frames as the planes of one colour page, unless it is told not to.
            is_planes = file.is_shaped and page.axes == "SYX" and page.bitspersample > 8
            is_colour = page.colormap is not None or (page.samplesperpixel > 1 and not is_planes)
            if not (page.is_reduced or page.is_mask or is_colour):
                found, image = True, _page(path, file.byteorder, number, page)
                yield from map(Depth, image if is_stack(image) else [image])
        if not found:
            raise ScanError(COLOUR_PICTURE)


def _page(path: Path, byte_order: str, number: int, page: Any) -> np.ndarray:
    check_count(max(page.size, math.prod(page.chunks)))
    if page.compression != _LZW and page.predictor != _FLOAT_PREDICTOR:
        return np.asarray(page.asarray())
    # For these tifffile needs a large codec package. Pillow has them, for the usual types.
    if byte_order != "<" or page.dtype not in (np.uint8, np.uint16, np.int16, np.float32):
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
        parts = exr.File(str(path), separate_channels=True).parts
        if len(parts) > 1:
            raise ScanError(f"it has {len(parts)} parts; save the depth alone")
        found = parts[0].channels
        channels = {name.lower(): channel.pixels for name, channel in found.items() if name != "A"}
        if named := next((name for name in _EXR_DEPTH_CHANNELS if name in channels and "x" not in channels), None):
            return Depth(channels[named])
        # Some writers repeat the depth in R, G and B, and some leave two of them empty.
        first, *others = [each for each in channels.values() if each.any()] or channels.values()
    if not all(np.array_equal(first, other, equal_nan=True) for other in others):
        raise ScanError(f"none of its channels ({', '.join(found)}) is plainly depth; save the depth as a channel Z")
    return Depth(first)


def read_pgm(path: Path) -> Iterator[Depth]:
    """Each image in the file. Pillow would rescale the values to fill 16 bits."""
    data, at = path.read_bytes(), 0
    while at == 0 or data[at : at + 64].strip():
        if not (header := _PGM_HEADER.match(data, at)):
            raise damaged("it is not a PGM image")
        kind, width, height, highest = map(int, header.groups())
        check_count(width * height)
        dtype = np.dtype(">u2" if highest > 255 else "u1")
        at = len(data) if kind == 2 else header.end() + width * height * dtype.itemsize
        with decoding("PGM"):
            values = (
                text.parse_span(data, header.end(), at) if kind == 2 else np.frombuffer(data[header.end() : at], dtype)
            )
            yield Depth(values.reshape(height, width).astype(dtype.newbyteorder("=")))


def read_raw(path: Path) -> Depth:
    """Bare little-endian values. Their size and calibration are in the CSV that the Viewer saves beside them."""
    metadata = path.with_name(f"{path.stem}_metadata.csv")
    if not metadata.is_file():
        raise ScanError(f"a .raw file has no size of its own; put the RealSense Viewer's {metadata.name} beside it")
    try:
        with metadata.open(encoding="utf-8-sig", errors="replace") as file:
            content = file.read(2**16)
        first = first_row(content, ",;\t", lambda cells: cells[0].lower() == "resolution x")
        cells = (row.cells for row in rows(content, first.delimiter if first else ",", strict=False) if row.cells[1:])
        fields = {row[0].strip().lower(): row[1].strip().replace(",", ".") for row in cells}
        if fields.get("format", "Z16").upper() != "Z16":
            raise ScanError(f"it holds {fields['format']} pixels, not depth; give the file that ends in _Depth.raw")
        width, height = int(fields["resolution x"]), int(fields["resolution y"])
        camera = (
            Calibration.of([float(fields[key]) for key in ("fx", "fy", "ppx", "ppy")]).camera
            if "fx" in fields
            else None
        )
    except (KeyError, ValueError) as error:
        raise ScanError(f"{metadata.name} lacks or garbles a value ({error}); save the snapshot again") from error
    if min(width, height) < 1 or path.stat().st_size != 2 * width * height:
        raise damaged(f"its size is not that of the {width} x {height} pixels that {metadata.name} gives")
    check_count(width * height)
    image = np.fromfile(path, "<u2").reshape(height, width)
    return Depth(image, Calibration(camera, (width, height)) if camera else None)
