"""PLY. trimesh fails on binary files that mix quads with triangles, and plyfile is under the GPL."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sellion.errors import ScanError
from sellion.geometry.jit import kernel
from sellion.scans.formats import text
from sellion.scans.formats.damage import cut_off, damaged
from sellion.scans.formats.polygons import ranges, triangulate
from sellion.scans.limits import MAX_TRIANGLES, check_count
from sellion.scans.scan import Scan

_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_OLD_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES = _OLD_TYPES | {"float": "f4", "double": "f8", "float16": "f2", "float32": "f4", "float64": "f8"}
_TYPES |= {f"{sign}int{8 * size}": f"{sign or 'i'}{size}" for sign in ("", "u") for size in (1, 2, 4, 8)}
_CORNERS = ("vertex_indices", "vertex_index")
_WANTED = {"vertex": ("x", "y", "z", "measured"), "face": _CORNERS}
_MAX_HEADER_BYTES = 2**16


@dataclass(frozen=True)
class _Property:
    name: str
    type: np.dtype
    length_type: np.dtype | None = None  # for a list


@dataclass(frozen=True)
class _Element:
    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)

    def wants(self, name: str) -> bool:
        return name in _WANTED.get(self.name, ())


# The wanted properties of an element. A list comes as its values and their count per record.
_Columns = dict[str, np.ndarray | text.Rows]


def read_ply(path: Path) -> Scan:
    return scan_from(ply_columns(path))


def ply_columns(path: Path) -> _Columns:
    """The properties of the vertices and faces, by name."""
    with path.open("rb") as file:
        encoding, elements, start = _header(file.read(_MAX_HEADER_BYTES))
    if encoding == "ascii":
        return _ascii(path.read_bytes(), start, elements)
    return _binary(np.fromfile(path, np.uint8), start, elements)


def scan_from(columns: _Columns) -> Scan:
    x, y, z = (columns.get(axis) for axis in "xyz")
    if not (isinstance(x, np.ndarray) and isinstance(y, np.ndarray) and isinstance(z, np.ndarray)):
        raise ScanError("it has no vertices with x, y and z; export the scan as a mesh or a point cloud")
    faces = next((columns[name] for name in _CORNERS if name in columns), None)
    with np.errstate(invalid="ignore"):
        points = np.column_stack([x, y, z])
    return Scan(points, triangulate(faces.values, faces.counts) if isinstance(faces, text.Rows) else None)


def _header(data: bytes) -> tuple[str, list[_Element], int]:
    """The encoding, the elements that have records, and the offset of the first record."""
    magic = re.match(rb"(?:\xef\xbb\xbf)?\s*ply[ \t]*(\r\n|\n|\r)", data, re.IGNORECASE)
    if magic is None:
        raise damaged("it does not start with 'ply'")
    # The first byte of data may itself be a line feed, so a bare CR ends the header only if it ended line 1.
    ending = rb"\r" if magic[1] == b"\r" else rb"\r?\n"
    end = re.compile(rb"[\r\n][ \t]*end_header[ \t]*" + ending).search(data)
    if end is None:
        raise cut_off("its header has no 'end_header' line")

    encoding, elements = "", list[_Element]()
    for line in data[magic.end() : end.start()].splitlines():
        try:
            match line.decode("latin-1").lower().split():
                case ["format", name, *_] if name in _ORDERS and not encoding:
                    encoding = name
                case ["element", name, count] if count.isdecimal() and all(name != e.name for e in elements[:99]):
                    elements.append(_Element(name, int(count)))
                case ["property", "list", length, kind, name] if encoding == "ascii" or _TYPES[length][0] != "f":
                    types = (np.dtype(_ORDERS[encoding] + _TYPES[each]) for each in (kind, length))
                    elements[-1].properties.append(_Property(name, *types))
                case ["property", kind, name, *_]:
                    elements[-1].properties.append(_Property(name, np.dtype(_ORDERS[encoding] + _TYPES[kind])))
                case ["format" | "element" | "property", *_]:
                    raise ValueError
        except (LookupError, ValueError):
            raise damaged(f"its header has the line {line[:60].decode('latin-1')!r}, which is not PLY") from None
    for element in elements:
        check_count(element.count, *(() if element.name == "vertex" else (MAX_TRIANGLES, f"{element.name} records")))
    return encoding, [element for element in elements if element.count and element.properties], end.end()


def _short(element: _Element) -> ScanError:
    return cut_off(f"the header promises {element.count:,} {element.name} records, which the file is too short for")


def _ascii(data: bytes, start: int, elements: list[_Element]) -> _Columns:
    rest = text.parse_lines(data, start)
    columns: _Columns = {}
    for element in elements:
        rows, rest = rest.split(element.count)
        if len(rows.counts) < element.count:
            raise _short(element)
        at = rows.starts
        ends = at + rows.counts
        mismatch = damaged(f"a {element.name} line has more or fewer numbers than the header lists")
        for each in element.properties:
            if (at >= ends).any():
                raise mismatch
            if each.length_type is None:
                if element.wants(each.name):
                    columns[each.name] = rows.values[at]
                at = at + 1
                continue
            stated = rows.values[at]
            if not ((stated >= 0) & (stated < ends - at) & (stated == np.floor(stated))).all():
                raise mismatch
            lengths = stated.astype(np.int64)
            if element.wants(each.name):
                columns[each.name] = text.Rows(rows.values[ranges(at + 1, lengths)], lengths)
            at = at + 1 + lengths
        if (at != ends).any():
            raise mismatch
    if len(rest.counts):
        raise damaged("it has more lines than its header promises")
    return columns


def _binary(data: np.ndarray, start: int, elements: list[_Element]) -> _Columns:
    columns: _Columns = {}
    for element in elements:
        least = sum((each.length_type or each.type).itemsize for each in element.properties)
        if start + element.count * least > len(data):
            raise _short(element)
        found, start = _even_records(data, start, element) or _uneven_records(data, start, element)
        columns |= found
    # Left-over bytes mean that the header does not describe the data, as after a transfer that rewrote line ends.
    if data[start:].tobytes().strip(b"\0 \t\r\n"):
        raise damaged(f"it has {len(data) - start:,} bytes more than its header describes")
    return columns


def _even_records(data: np.ndarray, start: int, element: _Element) -> tuple[_Columns, int] | None:
    """Views of the columns and the offset after them, if every record has lists as long as those of the first."""
    offsets, lengths, at = [], [], start
    for each in element.properties:
        length = 1
        if each.length_type is not None:
            if at + each.length_type.itemsize > len(data):
                return None
            length = int(data[at : at + each.length_type.itemsize].view(each.length_type)[0])
            at += each.length_type.itemsize
        offsets.append(at)
        lengths.append(length)
        at += length * each.type.itemsize
    size = at - start
    if min(lengths) < 0 or start + element.count * size > len(data):
        return None

    columns: _Columns = {}
    for each, offset, length in zip(element.properties, offsets, lengths, strict=True):
        values = np.ndarray((element.count, length), each.type, data, offset, (size, each.type.itemsize))
        if each.length_type is not None:
            counts = np.ndarray(element.count, each.length_type, data, offset - each.length_type.itemsize, (size,))
            if (counts != length).any():
                return None
        if element.wants(each.name):
            listed = each.length_type is not None
            columns[each.name] = text.Rows(values, np.broadcast_to(length, element.count)) if listed else values[:, 0]
    return columns, start + element.count * size


def _uneven_records(data: np.ndarray, start: int, element: _Element) -> tuple[_Columns, int]:
    """The columns and the offset after them, for records that must be walked one by one."""
    layout = np.array(
        [(0 if p.length_type is None else p.length_type.itemsize, p.type.itemsize) for p in element.properties]
    )
    big_endian = any(p.length_type is not None and p.length_type.str[0] == ">" for p in element.properties)
    at = np.empty(element.count, np.int64)
    end = _walk(data, start, layout, big_endian, at)
    if end > len(data):
        raise _short(element)

    def gather(kind: np.dtype, offsets: np.ndarray) -> np.ndarray:
        return np.ndarray(len(data) - kind.itemsize + 1, kind, data, 0, (1,))[offsets]

    columns: _Columns = {}
    for each in element.properties:
        if each.length_type is None:
            if element.wants(each.name):
                columns[each.name] = gather(each.type, at)
            at += each.type.itemsize
            continue
        lengths = gather(np.dtype(each.length_type.str.replace("i", "u")), at).astype(np.int64)
        at += each.length_type.itemsize
        if element.wants(each.name):
            columns[each.name] = text.Rows(gather(each.type, ranges(at, lengths, each.type.itemsize)), lengths)
        at += lengths * each.type.itemsize
    return columns, end


@kernel
def _walk(data: np.ndarray, at: int, layout: np.ndarray, big_endian: bool, starts: np.ndarray) -> int:
    """Fills in where each record starts. Returns the offset after the last, which is past the data if they don't fit.

    `layout` has a row per property: the bytes of its list length (0 for a scalar), and the bytes of one value.
    """
    for record in range(len(starts)):
        starts[record] = at
        for each in range(len(layout)):
            width = layout[each, 0]
            if at + width > len(data):
                return len(data) + 1
            length = 0 if width else 1
            for byte in range(width):
                length = min(length * 256 + data[at + (byte if big_endian else width - 1 - byte)], len(data))
            at += width + length * layout[each, 1]
    return at
