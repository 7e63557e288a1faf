"""Reads the scores of a researcher's own method: an array, a BEE matrix, a table of pairs, or a bare matrix."""

import re
import unicodedata
import zipfile
import zlib
from collections.abc import Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from sellion.errors import DatasetError
from sellion.evaluation.bee import Matrix
from sellion.evaluation.listing import Listing
from sellion.evaluation.metrics import as_scores
from sellion.evaluation.scorers import Scorer
from sellion.scans.cells import first_row, is_missing, is_number, numbers, rows
from sellion.scans.tables import table_rows

_PAIR_COLUMNS = (("probe_template_id", "bio_ref_template_id"), ("probe", "reference"))
_BATCH = 2**16

Cells = tuple[np.ndarray, np.ndarray, np.ndarray, bool]  # probes, references, values, and whether they are distances


def read_scores(
    source: Path | np.ndarray, listing: Listing, is_distance: bool = False, sigsets: Sequence[Path] = ()
) -> Scorer:
    """Every pair of scans must be there, in either order or both. A .mtx file follows those `sigsets` that it names."""
    path = "the array" if isinstance(source, np.ndarray) else source
    probes, references, values, says_distance = (
        _square(path, source, listing) if isinstance(source, np.ndarray) else _cells(source, listing, sigsets)
    )
    values = as_scores(-values if is_distance or says_distance else values)
    matrix, given = np.full((len(listing),) * 2, np.nan, values.dtype), np.eye(len(listing), dtype=bool)
    matrix[probes, references], given[probes, references] = values, True
    if (twice := (matrix[probes, references] != values) & ~np.isnan(values)).any():
        first = np.broadcast_to(probes, twice.shape)[twice][0], np.broadcast_to(references, twice.shape)[twice][0]
        raise DatasetError(f"{path}: {listing.names[first[0]]} and {listing.names[first[1]]} have two scores; keep one")
    if (lacking := ~(given | given.T)).any():
        row, column = np.unravel_index(lacking.argmax(), lacking.shape)
        raise DatasetError(
            f"{path}: it lacks {lacking.sum() // 2} pairs, such as {listing.names[row]} and {listing.names[column]};"
            " score every pair, with nan where the method failed"
        )
    for half in (below := np.tri(len(listing), k=-1, dtype=bool), below.T):
        # One triangle of NaN or zeros is how a matrix gives each pair once.
        if len(listing) > 3 and not np.nan_to_num(matrix[half]).any() and np.nan_to_num(matrix.T[half]).any():
            given &= ~half
    return Scorer.of_matrix(np.where(given, matrix, matrix.T), listing.names)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Those of an .npz file by name, or the one of an .npy file."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror or error}; check the path and its permissions") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DatasetError(
            f"{path}: it is damaged, or holds Python objects; save plain arrays, and paths with .astype(str)"
        ) from error


def _cells(path: Path, listing: Listing, sigsets: Sequence[Path]) -> Cells:
    try:
        with path.open("rb") as file:
            head = file.read(2**16)
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror}; check the path and its permissions") from error
    if not head:
        raise DatasetError(f"{path}: it is empty; write a score for every pair of scans.csv")
    if path.suffix.lower() in (".npy", ".npz"):
        if len(arrays := read_arrays(path)) != 1:
            raise DatasetError(f"{path}: it has {len(arrays)} arrays; keep only the matrix of scores")
        return _square(path, next(iter(arrays.values())), listing)
    if path.suffix.lower() == ".mtx":
        return _bee(path, listing, sigsets)
    if (top := first_row(head.decode("utf-8-sig", "replace"), ";\t, ", bool)) and _are_scores(top.cells):
        return _bare(path, listing, top.delimiter)
    return _pairs(path, listing)


def _square(source: object, matrix: np.ndarray, listing: Listing) -> Cells:
    count = len(listing)
    if matrix.shape != (count, count) or matrix.dtype.kind not in "iuf":
        raise DatasetError(
            f"{source}: it is {matrix.dtype} of shape {matrix.shape}; give {count} x {count} scores in the order of"
            " scans.csv, or give a vector for each scan as embeddings"
        )
    return np.arange(count)[:, None], np.arange(count), as_scores(matrix), False


def _are_scores(cells: list[str]) -> bool:
    """The last cell may have been cut short."""
    return all(is_number(cell) or is_missing(cell) for cell in cells[:-1])


def _bee(path: Path, listing: Listing, sigsets: Sequence[Path]) -> Cells:
    matrix = Matrix.read(path)
    if matrix.cells.itemsize == 1:
        raise DatasetError(f"{path}: this is a mask, not scores; give it as the mask").mended_by("mask")
    named = {sigset.name: sigset for sigset in sigsets}
    probes, references = matrix.scans(listing, named.get(matrix.query), named.get(matrix.target))
    return probes[:, None], references, matrix.cells, matrix.is_distance


def _bare(path: Path, listing: Listing, delimiter: str) -> Cells:
    count = len(listing)
    matrix: list[np.ndarray] = []
    advice = f"give {count} rows of {count} numbers in the order of scans.csv, with no labels"
    for row in rows(path.read_text("utf-8-sig", "replace"), delimiter, strict=False):
        # A row of empty cells is a spreadsheet's padding if all the scans have theirs, and otherwise a failure.
        if not row.width or (len(matrix) == count and not row.cells):
            continue
        if row.width < count or len(row.cells) > count:
            raise DatasetError(f"{path}: line {row.line} has {row.width} cells; {advice}")
        matrix.append(read_numbers(path, row.cells + [""] * (count - len(row.cells))))
    if len(matrix) != count:
        raise DatasetError(f"{path}: it has {len(matrix)} rows; {advice}")
    return np.arange(count)[:, None], np.arange(count), np.array(matrix), False


def _pairs(path: Path, listing: Listing) -> Cells:
    table = table_rows(path, required=())
    batch = list(islice(table, _BATCH))
    header = set(batch[0] if batch else ())
    sides = next((names for names in _PAIR_COLUMNS if header >= set(names)), None)
    value = next((name for name in ("score", "distance") if name in header), None)
    if sides is None or value is None:
        raise DatasetError(
            f"{path}: no rows under the columns probe, reference, and score or distance;"
            " make those the first row, or give a matrix of numbers with no labels"
        )
    scan_of, parts = cache(partial(_scan, path, listing)), []
    columns = [(side, side.removesuffix("_template_id") + "_subject_id") for side in sides]
    while batch:
        scans = [np.array([scan_of(row[side], row.get(person)) for row in batch]) for side, person in columns]
        parts.append((*scans, read_numbers(path, [row[value] for row in batch])))
        batch = list(islice(table, _BATCH))
    probes, references, values = map(np.concatenate, zip(*parts, strict=True))
    return probes, references, values, value == "distance"


def _scan(path: Path, listing: Listing, written: str, person: str | None) -> int:
    number = re.fullmatch(r"\d{1,9}(\.0+)?|\d\.\d+e\+0\d", written)
    scan = int(float(written)) - 1 if number and float(written).is_integer() else listing.find(written, path)
    if scan is None or not 0 <= scan < len(listing):
        raise DatasetError(f"{path}: {written!r} is no test scan; give its number or its path from scans.csv")
    if person and unicodedata.normalize("NFC", person) != listing.entries[scan].person:
        raise DatasetError(
            f"{path}: scan {written} is of {person} there, but of {listing.entries[scan].person} in the data set;"
            " number and label the scans as scans.csv does"
        )
    return scan


def read_numbers(path: Path, texts: list[str]) -> np.ndarray:
    try:
        return numbers(texts)
    except ValueError as error:
        raise DatasetError(
            f"{path}: {str(error)!r} is not a number; write plain ones such as -1234.5, or nan"
        ) from None
