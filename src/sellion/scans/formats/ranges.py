"""The range scans of FRGC (.abs) and Bosphorus (.bnt), which no maintained library reads."""

import re
import struct
from pathlib import Path

import numpy as np
from isal import igzip

from sellion.scans.formats import text
from sellion.scans.formats.damage import cut_off, damaged, decoding
from sellion.scans.limits import MAX_UNPACKED_BYTES, check_count, check_unpacked_size
from sellion.scans.scan import Scan

_ABS_HEADER = re.compile(rb"\s*(\d{1,9})\s+rows\s+(\d{1,9})\s+columns\s+pixels[^\r\n]*", re.IGNORECASE)
_ABS_MISSING = -999999
_ABS_MOST_BYTES_PER_NUMBER = 32


def read_abs(path: Path) -> Scan:
    """Text, perhaps in gzip: the size, then all flags, all X, all Y and all Z."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"  # browsers unpack downloads and keep the name
    with decoding("gzip"), igzip.open(path) if packed else path.open("rb") as file:
        header = _ABS_HEADER.match(text.without_bom(file.read(256)))
        if header is None:
            raise damaged("it does not start with its counts of rows and columns")
        rows, columns = int(header[1]), int(header[2])
        check_count(rows * columns)
        most = min(4096 + 4 * rows * columns * _ABS_MOST_BYTES_PER_NUMBER, MAX_UNPACKED_BYTES)
        file.seek(0)
        data = text.without_bom(file.read(most + 4))
    check_unpacked_size(len(data))
    values = text.parse_span(data, header.end(), len(data)) if len(data) <= most else None
    if values is None or len(values) > 4 * rows * columns:
        raise damaged(f"it holds more than its header's {rows} x {columns} points")
    if len(values) < 4 * rows * columns:
        raise cut_off(f"it holds fewer than its header's {rows} x {columns} points")
    planes = values.reshape(4, rows, columns)
    return _grid(planes[1:], (planes[0] != 0) & (planes[3] != _ABS_MISSING))


def read_bnt(path: Path) -> Scan:
    """Binary: the size, the background's Z, a picture's name, then planes of X, Y, Z, U and V, bottom row first."""
    data = path.read_bytes()
    with decoding("Bosphorus"):
        rows, columns, background, name_length = struct.unpack_from("<HHdH", data)
        (count,) = struct.unpack_from("<I", data, 14 + name_length)
    start = 18 + name_length
    if count != 5 * rows * columns or len(data) > start + 8 * count:
        raise damaged(f"it does not hold its header's {rows} x {columns} points")
    if len(data) < start + 8 * count:
        raise cut_off(f"it holds fewer than its header's {rows} x {columns} points")
    check_count(rows * columns)
    planes = np.frombuffer(data, "<f8", count, start).reshape(5, rows, columns)[:3, ::-1]
    return _grid(planes, planes[2] != background)


def _grid(planes: np.ndarray, seen: np.ndarray) -> Scan:
    points = np.empty((*seen.shape, 3), np.float32)
    with np.errstate(all="ignore"):
        for axis, plane in enumerate(planes):
            points[..., axis] = np.where(seen, plane, np.nan)
    return Scan(points, unit="mm")
