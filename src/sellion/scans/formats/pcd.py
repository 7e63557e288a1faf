"""PCL's PCD in its three encodings. pypcd4 returns part of a cut-off file, and unpacks whatever size one claims."""

import re
import struct
from pathlib import Path

import numpy as np

from sellion.errors import ScanError, import_extra
from sellion.scans.formats import text
from sellion.scans.formats.damage import cut_off, damaged, decoding
from sellion.scans.limits import check_count, check_unpacked_size
from sellion.scans.scan import Scan

_DATA_LINE = re.compile(rb"[\r\n][ \t]*DATA[ \t]+(ascii|binary|binary_compressed)[ \t]*(?:\r\n|\n|\r)", re.IGNORECASE)


def read_pcd(path: Path) -> Scan:
    """An organised cloud keeps its grid. VIEWPOINT says where the sensor stood, and moves no point."""
    data = text.without_bom(path.read_bytes())
    last = _DATA_LINE.search(data, 0, 2**16)
    if last is None:
        raise damaged("its header has no DATA line")
    lines = data[: last.start()].decode("latin-1").lower().splitlines()
    header = {words[0]: words[1:] for words in (line.partition("#")[0].split() for line in lines) if words}
    with decoding("PCD"):
        names = header["fields"]
        types = [np.dtype(f"<{kind}{size}") for kind, size in zip(header["type"], header["size"], strict=True)]
        repeats = [int(each) for each in header.get("count", ["1"] * len(names))]
        width, height = int(header["width"][0]), int(header.get("height", ["1"])[0])
        count = int(header["points"][0]) if "points" in header else width * height
        sound = len(names) == len(types) == len(repeats) and all(each.kind in "fiu" for each in types)
        if not sound or min(width, height, *repeats) < 1 or count != width * height or max(repeats) > 2**16:
            raise damaged("its header's counts are zero or disagree")
    if not {"x", "y", "z"} <= set(names):
        raise ScanError("it has no fields x, y and z; save the cloud with its coordinates")
    check_count(count)
    axes = [names.index(axis) for axis in "xyz"]
    short = cut_off(f"it holds fewer than its header's {count:,} points")

    encoding = last[1].lower()
    if encoding == b"ascii":
        rows = text.parse_lines(data, last.end())
        if len(rows.counts) < count:
            raise short
        if len(rows.counts) > count or (rows.counts != sum(repeats)).any():
            raise damaged("its lines do not hold the numbers that its header lists")
        columns = [rows.values[sum(repeats[:axis]) :: sum(repeats)] for axis in axes]
    else:
        sizes = [kind.itemsize * repeat for kind, repeat in zip(types, repeats, strict=True)]
        if encoding == b"binary":
            body = data[last.end() :]
            places = [(sum(sizes[:axis]), sum(sizes)) for axis in axes]
        else:  # field by field
            body = _unpack(data[last.end() :], count * sum(sizes))
            places = [(count * sum(sizes[:axis]), sizes[axis]) for axis in axes]
        if len(body) < count * sum(sizes):
            raise short
        columns = [np.ndarray(count, types[a], body, at, (step,)) for a, (at, step) in zip(axes, places, strict=True)]
    with np.errstate(invalid="ignore"):
        points = np.column_stack(columns)
    return Scan(points.reshape(height, width, 3) if min(width, height) > 1 else points)


def _unpack(body: bytes, expected: int) -> bytes:
    lzf = import_extra("lzf", "formats")
    with decoding("PCD"):
        packed, unpacked = struct.unpack_from("<II", body)
        check_unpacked_size(unpacked)
        if len(body) < 8 + packed:
            raise cut_off("its compressed data is not whole")
        if unpacked != expected:
            raise damaged("its compressed data is not of the size that its header gives")
        return bytes(lzf.decompress(body[8 : 8 + packed], unpacked))
