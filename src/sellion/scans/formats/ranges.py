"""The range scans of FRGC (.abs) and Bosphorus (.bnt), which no maintained library reads."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import igzip

from sellion.errors import ScanError
from sellion.scans.formats import text
from sellion.scans.formats.damage import cut_off, damaged, decoding
from sellion.scans.limits import check_count, check_unpacked_size
from sellion.scans.scan import Scan

_ABS_HEADER = re.compile(rb"\s*(\d{1,9})\s+rows\s+(\d{1,9})\s+columns\s+pixels[^\r\n]*", re.IGNORECASE)
_ABS_MISSING = -999999
_PIECE_BYTES = 2**18


def read_abs(path: Path) -> Scan:
    """Text, perhaps in gzip: the size, then all flags, all X, all Y and all Z."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"  # browsers unpack downloads and keep the name
    with decoding("gzip"), igzip.open(path) if packed else path.open("rb") as file:
        start = text.without_bom(file.read(256))
        header = _ABS_HEADER.match(start)
        if header is None:
            raise damaged("it does not start with its counts of rows and columns")
        rows, columns = int(header[1]), int(header[2])
        check_count(rows * columns)
        values, filled = np.empty(4 * rows * columns, np.float32), 0
        for numbers in _numbers(file, start[header.end() :]):
            if filled + len(numbers) > len(values):
                raise damaged(f"it holds more than its header's {rows} x {columns} points")
            with np.errstate(over="ignore"):
                values[filled : filled + len(numbers)] = numbers
            filled += len(numbers)
    if filled < len(values):
        raise cut_off(f"it holds fewer than its header's {rows} x {columns} points")
    planes = values.reshape(4, rows, columns)
    return _grid(planes[1:], (planes[0] != 0) & (planes[3] != _ABS_MISSING))


def _numbers(file: BinaryIO, pending: bytes) -> Iterator[np.ndarray]:
    """The numbers that are left, a piece at a time, so that the text stays in the processor's cache."""
    size, more = 0, True
    while more:
        piece = file.read(_PIECE_BYTES)
        size, more = size + len(piece), bool(piece)
        check_unpacked_size(size)
        piece = pending + piece
        # The last word may go on in the next piece.
        end = max(piece.rfind(space, -64) for space in b" \t\r\n") + 1 if more else len(piece)
        try:
            yield text.parse_span(piece, 0, end or len(piece))
        except ScanError:
            raise damaged("it holds words that are not numbers") from None
        pending = piece[end or len(piece) :]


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
    with np.errstate(all="ignore"):
        scan = Scan(np.stack(list(planes), axis=-1, dtype=np.float32), unit="mm")
    for axis in range(3):
        np.copyto(scan.points[..., axis], np.nan, where=~seen)
    return scan
