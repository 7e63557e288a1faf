"""Point lists as text, from a scanner or a spreadsheet."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sellion.errors import ScanError
from sellion.scans.cells import first_row, is_missing, is_number, numbers, rows
from sellion.scans.formats import text
from sellion.scans.formats.arrays import MOST_POINT_COLUMNS, point_columns
from sellion.scans.formats.depth import Depth
from sellion.scans.limits import check_count
from sellion.scans.scan import Scan

HEAD_BYTES = 2**16
_PLACE = r"(?:points?|pos|position|vertex|vertices|coords?|coordinates?)"
_AXIS = re.compile(rf"[/# ]*(?:{_PLACE}[ .:_]?([012])|(?:{_PLACE}[ .:_]?|p)?([xyz]))(?:[ _]?[(\[]?(mm|cm|m)[)\]]?)?")


@dataclass(frozen=True)
class Layout:
    """How many lines lie above the points, and how a row of them is laid out."""

    skipped: int
    delimiter: str
    width: int
    axes: tuple[int, ...] | None = None  # the columns that a header names x, y and z
    unit: str | None = None


def read_points(path: Path) -> Scan | Depth:
    """The columns headed x, y and z, or with no header the first three. A wide grid of numbers is a depth image."""
    data = text.without_bom(path.read_bytes())
    layout = find_layout(data[:HEAD_BYTES])
    if layout is None:
        raise ScanError("no row holds three numbers or the names x, y and z; save one point per row, under that header")
    above = data[:HEAD_BYTES].splitlines(keepends=True)[: layout.skipped]
    if layout.axes is None and above and (names := _column_names(above[-1], layout)):
        raise ScanError(f"its columns ({', '.join(names)[:80]}) don't name x, y and z once each; rename them")
    body = data[sum(map(len, above)) :]
    body = body[count.end() :] if (count := re.match(rb"\d+(?=[\r\n])", body)) else body  # as CloudCompare may add
    table = _all_numbers(body, layout)
    if table is None:
        table = _cell_by_cell(body, layout)
    if layout.axes is not None:
        return Scan(table[:, layout.axes], unit=layout.unit)
    if layout.width > MOST_POINT_COLUMNS:
        return Depth(table[:, 1:] if (table[:, 0] == np.arange(len(table))).all() else table)
    if layout.delimiter == "," and layout.width == 6 and b"." not in body and (table[:, 1::2] >= 0).all():
        raise ScanError(
            "its commas may be decimal marks; save it with semicolons, or add a header that names x, y and z"
        )
    return Scan(table[:, point_columns(table)])


def find_layout(head: bytes) -> Layout | None:
    """The layout of the first row that is a header or a point. Title rows above it are passed over."""
    lines = head.decode("utf-8", "replace").lower().splitlines(keepends=True)
    # A title's quote may not be closed.
    closed = "".join(line.replace('"', "") if line.count('"') % 2 else line for line in lines)
    row = first_row(closed, ";|\t ,", lambda cells: _axes(cells) or _is_point(cells))
    if row is None:
        return None
    cells = [cell.strip() for cell in row.cells]
    if found := _axes(cells):
        marked, units = int(cells[0] in ("#", "//")), {match[3] for _, match in found}
        columns = tuple(column - marked for column, _ in found)
        return Layout(row.line, row.delimiter, len(cells) - marked, columns, units.pop() if len(units) == 1 else None)
    is_indexed = not cells[0] and len(cells) <= MOST_POINT_COLUMNS and len(cells) > 3
    return Layout(row.line - (not _is_numbering(cells)), row.delimiter, len(cells), (1, 2, 3) if is_indexed else None)


def _axes(cells: list[str]) -> list[tuple[int, re.Match[str]]]:
    """The column of each of x, y and z, or nothing unless each is named once."""
    matches = [_AXIS.fullmatch(cell) for cell in cells]
    named = sorted(("xyz012".index(m[1] or m[2]) % 3, column, m) for column, m in enumerate(matches) if m)
    return [(column, match) for _, column, match in named] if [axis for axis, *_ in named] == [0, 1, 2] else []


def _is_point(cells: list[str]) -> bool:
    return len(cells) >= 3 and (all(map(is_number, cells[:3])) or _is_numbering(cells))


def _is_numbering(cells: list[str]) -> bool:
    """pandas heads unnamed columns 0, 1, 2, and its column of row numbers with nothing."""
    return cells[not cells[0] :] == [str(number) for number in range(len(cells) - (not cells[0]))]


def _column_names(line: bytes, layout: Layout) -> list[str]:
    """A header that names more than three columns leaves it open which hold the points."""
    names = next(rows(line.decode("utf-8", "replace"), layout.delimiter, strict=False)).cells
    is_header = 3 < len(names) == layout.width <= MOST_POINT_COLUMNS and not any(map(is_number, names))
    return names if is_header and sum(map(bool, names)) > 3 else []


def _all_numbers(body: bytes, layout: Layout) -> np.ndarray | None:
    """The table, if it is nothing but full rows of numbers."""
    mixed_marks = layout.delimiter != "," and b"," in body and b"." in body
    try:
        parsed = text.parse_lines(body.replace(layout.delimiter.encode(), b" "))
    except ScanError:
        return None
    return None if mixed_marks or (parsed.counts != layout.width).any() else parsed.values.reshape(-1, layout.width)


def _cell_by_cell(body: bytes, layout: Layout) -> np.ndarray:
    """The table, for files with labels, quotes or empty cells. Any text is NaN in a column that holds no coordinate."""
    needed, cells = layout.axes or range(3), []
    wanted = range(max(needed) + 1 if layout.axes else layout.width)
    for row in rows(body.decode("utf-8", "replace"), layout.delimiter, strict=False):
        if not row.cells or (row.cells[0].lstrip().startswith(("#", "//")) and not is_missing(row.cells[0])):
            continue
        line, own = layout.skipped + row.line, row.cells + [""] * (layout.width - len(row.cells))
        if row.width <= max(needed) or len(own) > layout.width:
            raise ScanError(f"line {line} has {len(row.cells)} cells, not {layout.width}; mend or delete that line")
        if wrong := [own[column] for column in needed if not (is_number(own[column]) or is_missing(own[column]))]:
            raise ScanError(f"line {line} has {wrong[0][:30]!r} where a plain number should be; mend or delete it")
        cells += [own[i] if (i in needed or not layout.axes) and is_number(own[i]) else "" for i in wanted]
        check_count(len(cells) // len(wanted))
    try:
        return numbers(cells, thousands=False).reshape(-1, len(wanted))
    except ValueError:
        raise ScanError("its numbers mix points and commas; save them with one decimal mark") from None
