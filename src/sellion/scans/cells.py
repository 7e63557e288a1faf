"""Delimited text as spreadsheets and scripts save it. Point lists, manifests and score tables are read with this."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

_MOST_TITLE_ROWS, _HEAD = 100, 2**17
_NUMBER = re.compile(r"[-+\u2212]?((\d+(\.\d*|,\d+)?|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE | re.ASCII)
_MISSING = ("", "na", "n/a", "#n/a", "null")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")


@dataclass(frozen=True)
class Row:
    cells: list[str]  # without empty ones at the end
    width: int  # with them
    line: int  # the one that it ends on, counting from 1
    delimiter: str


def rows(text: str, delimiter: str, *, strict: bool = True) -> Iterator[Row]:
    """A space stands for any run of blanks. Raises ValueError for a quote that is out of place."""
    lines = io.StringIO(text, newline="")
    blanks = (" ".join(line.split()) for line in lines)
    reader = csv.reader(
        blanks if delimiter == " " else lines, delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    try:
        for cells in reader:
            width = len(cells)
            while cells and not cells[-1].strip():
                cells.pop()
            yield Row(cells, width, reader.line_num, delimiter)
    except csv.Error as error:
        if strict:
            raise ValueError(
                f"a quote is out of place by line {reader.line_num} ({error}); save it as CSV again"
            ) from None


def first_row(text: str, delimiters: str, accepts: Callable[[list[str]], object]) -> Row | None:
    """The first row below any titles that `accepts` takes, under the first of the `delimiters` that gives it.

    A row of one cell shows no delimiter, and may be a title, so it counts only if there is no other.
    """
    found = [
        row
        for delimiter in delimiters
        for row in islice(rows(text[:_HEAD], delimiter, strict=False), _MOST_TITLE_ROWS)
        if row.cells and accepts([cell.strip() for cell in row.cells])
    ]
    return min(found, key=lambda row: (len(row.cells) == 1, row.line), default=None)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def numbers(cells: Sequence[str], *, thousands: bool = True) -> np.ndarray:
    """NaN for the missing. Raises ValueError with the first cell that is no number.

    A comma is the decimal mark unless a cell has a point, or `thousands` may be marked and all the commas could do so.
    """
    with_commas = [cell.strip() for cell in cells if "," in cell]
    if with_commas and (
        (thousands and all(map(_THOUSANDS.fullmatch, with_commas))) or any("." in cell for cell in cells)
    ):
        raise ValueError(with_commas[0])
    if wrong := [cell for cell in cells if not (is_number(cell) or is_missing(cell))]:
        raise ValueError(wrong[0])
    return np.array(
        [np.nan if is_missing(cell) else float(cell.replace(",", ".").replace("\u2212", "-")) for cell in cells]
    )
