"""Tables as spreadsheets save them: manifests, landmarks, conditions and scores."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path, PureWindowsPath

from sellion.errors import DatasetError
from sellion.scans.cells import Row, first_row, rows

DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"-(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)


def read_table(path: str | os.PathLike[str], required: Sequence[str] = ("path", "person")) -> list[dict[str, str]]:
    """The rows below the header, which is the first row to hold every `required` name. Raises DatasetError.

    Every row has every column, under its lower-cased name. Values stay text, so `007` is never 7.
    """
    return list(table_rows(path, required))


def table_rows(path: str | os.PathLike[str], required: Sequence[str]) -> Iterator[dict[str, str]]:
    """As `read_table`, a row at a time."""
    try:
        content = Path(path).read_bytes().decode("utf-8-sig")
        first = _find_header(content, [name.lower() for name in required])
        header = _names(first.cells)
        for row in rows(content, first.delimiter):
            values = [_unguard(cell) for cell in row.cells]
            if row.line <= first.line or not values or _names(row.cells) == header:  # joined tables repeat their header
                continue
            if len(values) > first.width:
                raise ValueError(
                    f"line {row.line} has more cells than the header; put quotes round text with {first.delimiter!r}"
                )
            yield {name: value for name, value in zip_longest(header, values, fillvalue="") if name}
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror}; check the path and its permissions") from error
    except UnicodeDecodeError as error:
        raise DatasetError(f"{path}: the table is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except ValueError as error:
        raise DatasetError(f"{path}: {error}") from error


def resolve_path(table: str | os.PathLike[str], written: str) -> Path:
    """The file that a table's cell names, relative to the table's folder. The file need not exist.

    Windows paths work anywhere. One with a drive letter is looked for by its last parts, the longest first, since a
    table and its scans are copied from machine to machine together.
    """
    folder = Path(table).parent
    windows = PureWindowsPath(written)
    if not windows.drive or os.name == "nt":
        usual = folder / written.replace("\\", "/")
        others = [folder / written]
    else:
        usual = Path(written)
        # A bare file name counts only beside the table's own folder name: it might be another person's 0.png.
        others = [folder.joinpath(*windows.parts[start:]) for start in range(1, len(windows.parts) - 1)]
        if windows.parent.name == folder.resolve().name or len(windows.parts) == 2:
            others.append(folder / windows.name)
    # macOS stores accents apart from their letters, and spreadsheets join them.
    others += [Path(unicodedata.normalize(form, str(usual))) for form in ("NFC", "NFD")]
    return next((each for each in [usual, *others] if os.path.exists(each)), usual)  # noqa: PTH110 (never raises)


def write_table(path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes CSV. Text that a spreadsheet would run as a formula gets an apostrophe, which `read_table` takes off."""
    with Path(path).open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(guarded, header))
        writer.writerows(map(guarded, row) for row in rows)


def _find_header(content: str, required: list[str]) -> Row:
    if not (row := first_row(content, DELIMITERS, lambda cells: set(required) <= set(_names(cells)))):
        raise ValueError(f"no row names the columns {', '.join(required)}".strip() + "; add a header row that does")
    names = _names(row.cells)
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"two columns are named {twice[0]!r}; rename one")
    return row


def _names(cells: list[str]) -> list[str]:
    return [_unguard(cell).strip().lower() for cell in cells]


def _needs_guard(text: str) -> bool:
    """True for a formula, for text that would lose its outer spaces, and for either behind apostrophes."""
    bare = text.lstrip("'")
    return bare != bare.strip() or (bare.startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(bare))


def guarded(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    return f"'{text}" if _needs_guard(text) else text


def _unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _needs_guard(cell) else cell.strip()
