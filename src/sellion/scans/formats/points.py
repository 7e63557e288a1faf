"""Point lists as text, from a scanner or a spreadsheet."""

import csv
import io
import re
from array import array
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from sellion.errors import ScanError
from sellion.scans.formats import text
from sellion.scans.formats.arrays import MOST_POINT_COLUMNS
from sellion.scans.formats.depth import Depth
from sellion.scans.limits import check_count
from sellion.scans.scan import Scan

HEAD_BYTES = 2**16
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*|,\d+)?|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE | re.ASCII)
_AXIS = re.compile(r"[/# ]*(?:(?:points?|pos|position)[ ._]?)?([xyz])(?:[ _]?[(\[]?(mm|cm|m)[)\]]?)?")
_MISSING = ("", "na", "n/a", "#n/a", "null")


@dataclass(frozen=True)
class Layout:
    """Where the points start, as a byte offset, and how a row of them is laid out."""

    start: int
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
    body = data[layout.start :]
    table = _all_numbers(body, layout)
    if table is None:
        table = _cell_by_cell(data, layout)
    if layout.axes is not None:
        return Scan(table[:, layout.axes], unit=layout.unit)
    if layout.width > MOST_POINT_COLUMNS:
        return Depth(table)
    if layout.delimiter == "," and layout.width == 6 and b"." not in body and (table[:, 1::2] >= 0).all():
        raise ScanError(
            "its commas may be decimal marks; save it with semicolons, or add a header that names x, y and z"
        )
    numbered = layout.width > 3 and len(table) > 9 and (np.diff(table[:, 0]) == 1).all()
    return Scan(table[:, 1:4] if numbered else table[:, :3])


def find_layout(head: bytes) -> Layout | None:
    """The layout of the first row that is a header or a point. Title rows above it are passed over."""
    start = 0
    for raw in islice(head.splitlines(keepends=True), 100):
        line = raw.decode("utf-8", "replace").rstrip("\r\n").lower()
        for delimiter in ";|\t ,":
            cells = _cells(line, delimiter)
            axes = [_AXIS.fullmatch(cell) for cell in cells]
            letters = [found and found[1] for found in axes]
            if all(letters.count(axis) == 1 for axis in "xyz"):
                marked = int(cells[0] in ("#", "//"))
                columns = tuple(letters.index(axis) - marked for axis in "xyz")
                units = {found[2] for found in axes if found}
                unit = units.pop() if len(units) == 1 else None
                return Layout(start + len(raw), delimiter, len(cells) - marked, columns, unit)
            if len(cells) >= 3 and all(_NUMBER.fullmatch(cell) for cell in cells[:3]):
                return Layout(start, delimiter, len(cells))
        start += len(raw)
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [word.strip('"') for word in line.split()]
    try:
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return [line]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _all_numbers(body: bytes, layout: Layout) -> np.ndarray | None:
    """The table, if it is nothing but full rows of numbers."""
    mixed_marks = layout.delimiter != "," and b"," in body and b"." in body
    try:
        rows = text.parse_lines(body.replace(layout.delimiter.encode(), b" "))
    except ScanError:
        return None
    return None if mixed_marks or (rows.counts != layout.width).any() else rows.values.reshape(-1, layout.width)


def _cell_by_cell(data: bytes, layout: Layout) -> np.ndarray:
    """The table, for files with labels, quotes or empty cells. Columns that can't be coordinates are left at zero."""
    wanted = layout.axes or range(layout.width if layout.width > MOST_POINT_COLUMNS else min(layout.width, 4))
    needed = layout.axes or range(3)
    values, marks = array("d"), set()
    lines = io.TextIOWrapper(io.BytesIO(data[layout.start :]), "utf-8", "replace")
    for number, line in enumerate(lines, len(data[: layout.start].splitlines()) + 1):
        cells = _cells(line.rstrip("\n"), layout.delimiter)
        if not cells or line.lstrip().startswith(("#", "//")):
            continue
        present = len(cells) if layout.delimiter == " " else line.count(layout.delimiter) + 1
        if present <= max(needed) or len(cells) > layout.width:
            raise ScanError(f"line {number} has {len(cells)} cells, not {layout.width}; mend or delete that line")
        cells += [""] * (layout.width - len(cells))
        for column in wanted:
            cell = cells[column].replace("\N{MINUS SIGN}", "-")
            if _NUMBER.fullmatch(cell):
                values.append(float(cell.replace(",", ".")))
                marks |= {",", "."} & set(cell) if column in needed else set()
            elif cell.lower() in _MISSING or column not in needed:
                values.append(np.nan)
            else:
                raise ScanError(f"line {number} has {cell[:30]!r} where a plain number should be; mend or delete it")
        if len(marks) > 1:
            raise ScanError(f"by line {number} its numbers mix points and commas; save them with one decimal mark")
        check_count(len(values) // len(wanted))
    table = np.zeros((len(values) // len(wanted), max(wanted) + 1))
    table[:, list(wanted)] = np.array(values).reshape(-1, len(wanted))
    return table
