"""The numbers in a text file, for every text format.

numpy's parsers take no rows of mixed length, and are several times slower than this one.
"""

import codecs
from dataclasses import dataclass
from typing import Any

import numpy as np

from sellion.errors import ScanError
from sellion.geometry.jit import kernel
from sellion.scans.formats.damage import damaged
from sellion.scans.limits import MAX_LINES, check_count

# What a byte means between or after digits.
_OTHER, _SPACE, _POINT, _TAIL, _COMMENT = range(5)
_signed: Any = np.int64  # in a kernel, int() leaves an unsigned number unsigned
_FULL = 10**17  # a mantissa that can take no further digit
_POWERS = np.array([float(f"1e{power}") for power in range(309)])


@dataclass(frozen=True)
class Rows:
    """Rows of numbers, end to end in `values`, with `counts[i]` of them in row i."""

    values: np.ndarray
    counts: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    def split(self, row: int) -> tuple["Rows", "Rows"]:
        """The rows before this one, and the rest."""
        value = int(self.counts[:row].sum())
        return Rows(self.values[:value], self.counts[:row]), Rows(self.values[value:], self.counts[row:])

    def leading(self, columns: int) -> np.ndarray:
        """The first numbers of each row, as (rows, columns). No row may be shorter."""
        if len(self.counts) and self.counts.min() == self.counts.max():
            return self.values.reshape(len(self.counts), -1)[:, :columns]
        return self.values[self.starts[:, None] + np.arange(columns)]


def without_bom(data: bytes) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ScanError("the text is UTF-16; save it as UTF-8")
    return data.removeprefix(codecs.BOM_UTF8)


def lines(data: bytes, start: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The start and end offsets of the lines that are not empty. They may end in LF, CRLF or CR."""
    text = np.frombuffer(data, np.uint8)[start:]
    breaks = text == ord("\n")
    if b"\r" in data:
        breaks |= text == ord("\r")
    check_count(int(np.count_nonzero(breaks)), 2 * MAX_LINES, "line breaks")
    edges = np.concatenate([[-1], np.flatnonzero(breaks), [len(text)]]) + start
    filled = np.diff(edges) > 1
    return edges[:-1][filled] + 1, edges[1:][filled]


def place(data: bytes, offset: int) -> str:
    """The line that holds this byte, as a message names it."""
    breaks = max(data.count(b"\n", 0, offset), data.count(b"\r", 0, offset))
    return f"line {breaks + 1}"


def parse(data: bytes, starts: np.ndarray, ends: np.ndarray, *, comma_separates: bool = False, tail: str = "") -> Rows:
    """A row of numbers for each span of bytes. `#` opens a comment, and NaN and infinity both read as NaN.

    A comma is a decimal mark unless `comma_separates`. The character `tail` makes the rest of its word count for
    nothing, as the slash does in OBJ's `7/2/7`.
    """
    kinds = np.full(256, _OTHER, np.uint8)
    kinds[list(b" \t\n\r\v\f")] = _SPACE
    kinds[list(b".#,")] = _POINT, _COMMENT, _SPACE if comma_separates else _POINT
    kinds[list(tail.encode())] = _TAIL
    starts, ends = np.array(starts, np.int64), np.array(ends, np.int64)
    # Room for the most that the spans could hold. Pages that are never written take no memory.
    values = np.empty((int((ends - starts).sum()) + len(starts)) // 2 + 1)
    counts = np.zeros(len(starts), np.int64)
    fault = _parse(np.frombuffer(data, np.uint8), starts, ends, kinds, _POWERS, values, counts)
    if fault >= 0:
        word = data[fault : fault + 30].split()[0].decode("ascii", "replace")
        raise damaged(f"{place(data, fault)} has {word!r} where a number should be")
    return Rows(values[: counts.sum()], counts)


def parse_lines(data: bytes, start: int = 0) -> Rows:
    """A row for each line that holds numbers."""
    rows = parse(data, *lines(data, start))
    return Rows(rows.values, rows.counts[rows.counts > 0])


def parse_span(data: bytes, start: int, end: int, *, comma_separates: bool = False) -> np.ndarray:
    """All the numbers between two offsets, however they are spread over lines."""
    return parse(data, np.array([start]), np.array([end]), comma_separates=comma_separates).values


@kernel
def _parse(
    text: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    kinds: np.ndarray,
    powers: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Fills `values` and `counts`. Returns the offset of the first word that is no number, or -1.

    Numbers of up to 15 digits are rounded correctly, and longer ones are within two units in the last place.
    """
    one = np.uint64(1)  # unsigned offsets spare each look-up the test for a negative index
    found = 0
    for span in range(len(starts)):
        at, end = np.uint64(starts[span]), np.uint64(ends[span])
        before = found
        while at < end:
            byte = text[at]
            if kinds[byte] == _SPACE:
                at += one
                continue
            if kinds[byte] == _COMMENT:
                while at < end and text[at] != 10 and text[at] != 13:
                    at += one
                continue

            word = at
            negative = byte == 45
            if negative or byte == 43:
                at += one
            mantissa, exponent, first = 0, 0, at
            while at < end and 48 <= text[at] <= 57:
                if mantissa < _FULL:
                    mantissa = mantissa * 10 + (_signed(text[at]) - 48)
                else:
                    exponent += 1
                at += one
            has_digits, decimal = at > first, at < end and kinds[text[at]] == _POINT
            if decimal:
                at += one
                first = at
                while at < end and 48 <= text[at] <= 57 and mantissa < _FULL:
                    mantissa = mantissa * 10 + (_signed(text[at]) - 48)
                    at += one
                exponent -= _signed(at - first)
                while at < end and 48 <= text[at] <= 57:
                    at += one
                has_digits |= at > first

            missing = False
            if at < end and kinds[text[at]] != _SPACE:
                letters = 0  # the next three, in lower case
                for ahead in range(min(3, _signed(end - at))):
                    letters |= (_signed(text[at + np.uint64(ahead)]) | 32) << (16 - 8 * ahead)
                if not has_digits:
                    missing = letters == 0x6E616E or letters == 0x696E66  # nan, inf
                elif decimal and (letters == 0x23696E or letters == 0x23716E):  # Windows: 1.#INF, 1.#IND, 1.#QNAN
                    missing = True
                elif letters >> 16 == 0x65:  # e
                    at += one
                    downward = at < end and text[at] == 45
                    if downward or (at < end and text[at] == 43):
                        at += one
                    power, first = 0, at
                    while at < end and 48 <= text[at] <= 57:
                        power = min(power * 10 + _signed(text[at]) - 48, 9999)
                        at += one
                    if at == first:
                        return _signed(word)
                    exponent += -power if downward else power
                if missing or (at < end and kinds[text[at]] == _TAIL):
                    while at < end and kinds[text[at]] != _SPACE:
                        at += one
                elif at < end and kinds[text[at]] != _SPACE and kinds[text[at]] != _COMMENT:
                    return _signed(word)

            if missing:
                value = np.nan
            elif not has_digits:
                return _signed(word)
            elif exponent < 0:
                value = mantissa / powers[min(-exponent, 308)]
            else:
                value = mantissa * powers[min(exponent, 308)]
            values[found] = -value if negative else value
            found += 1
        counts[span] = found - before
    return -1
