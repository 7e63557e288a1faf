"""STL and OFF. Importing trimesh takes longer than a whole comparison, and each of these is a few lines."""

import re
from pathlib import Path

import numpy as np

from sellion.scans.formats import text
from sellion.scans.formats.damage import cut_off, damaged
from sellion.scans.formats.polygons import ranges, triangulate
from sellion.scans.limits import MAX_TRIANGLES, check_count
from sellion.scans.scan import Scan

_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("extra", "<u2")])
_STL_HEADER_BYTES = 84
_STL_VERTEX = re.compile(rb"[\s]vertex[ \t]([^\r\n]*)")
_OFF_START = re.compile(rb"(?:\s|#[^\r\n]*+)*+(?:ST)?C?N?OFF")


def read_stl(path: Path) -> Scan:
    with path.open("rb") as file:
        count = int.from_bytes(file.read(_STL_HEADER_BYTES)[80:], "little")
    end = _STL_HEADER_BYTES + count * _FACET.itemsize
    if end <= path.stat().st_size:  # text where the count would be gives one too large for any file that is read
        check_count(count, MAX_TRIANGLES, "triangles")
    data = path.read_bytes()
    # Binary files may start with "solid" too, so the size decides.
    if count and end <= len(data) and not data[end:].strip(b"\0 \r\n"):
        return _join(np.frombuffer(data, _FACET, count, _STL_HEADER_BYTES)["corners"].reshape(-1, 3))
    data = text.without_bom(data).lower()
    if b"\0" in data[:512] or not data[:512].lstrip().startswith(b"solid"):
        raise (cut_off if end > len(data) else damaged)(f"its size is not that of its header's {count:,} triangles")
    if b"endsolid" not in data[-1024:].replace(b" ", b""):
        raise cut_off("it does not end with 'endsolid'")
    spans = np.fromiter((found.span(1) for found in _STL_VERTEX.finditer(data)), np.dtype((np.int64, 2)))
    rows = text.parse(data, spans[:, 0], spans[:, 1])
    if (rows.counts != 3).any() or len(spans) != 3 * data.count(b"endfacet"):
        raise damaged("a facet does not have three vertices of three numbers")
    return _join(rows.values.reshape(-1, 3))


def _join(corners: np.ndarray) -> Scan:
    """Makes one vertex of the corners that coincide, in the order of their first use."""
    bits = np.ascontiguousarray(corners).view(f"u{corners.itemsize}")
    # Sorting a hash is several times quicker than sorting rows. A collision only leaves a vertex doubled.
    hashes = np.zeros(len(bits), np.uint64)
    for column in bits.T:
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ column) * np.uint64(0x9E3779B97F4A7C15)
    order = np.argsort(hashes)
    ordered = bits[order]
    fresh = np.ones(len(bits), bool)
    fresh[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    first_use = np.empty_like(order)
    first_use[order] = np.minimum.reduceat(order, np.flatnonzero(fresh))[np.cumsum(fresh) - 1]
    kept = first_use == np.arange(len(bits))
    return Scan(corners[kept], (np.cumsum(kept) - 1)[first_use].reshape(-1, 3))


def read_off(path: Path) -> Scan:
    data = text.without_bom(path.read_bytes())
    start = _OFF_START.match(data)
    if start is None:
        raise damaged("it does not start with 'OFF'")
    header, rest = text.parse_lines(data, start.end()).split(1)
    if len(header.values) < 2 or not (np.isfinite(header.values) & (header.values >= 0)).all():
        raise damaged("it has no counts of vertices and faces")
    vertex_count, face_count = (int(min(count, 2**40)) for count in header.values[:2])
    if len(rest.counts) != vertex_count + face_count:
        fault = cut_off if len(rest.counts) < vertex_count + face_count else damaged
        raise fault(f"its lines are not its header's {vertex_count:,} vertices and {face_count:,} faces")
    vertices, faces = rest.split(vertex_count)
    starts = faces.starts
    sizes = faces.values[starts]
    if (vertices.counts < 3).any() or not ((sizes >= 0) & (sizes < faces.counts) & (sizes == np.floor(sizes))).all():
        raise damaged("a vertex or a face has too few numbers")
    sizes = sizes.astype(np.int64)
    return Scan(vertices.leading(3), triangulate(faces.values[ranges(starts + 1, sizes)], sizes))
