"""Reads the scores of a researcher's own method: a BEE matrix, a table of pairs, or a bare matrix of numbers."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sellion.errors import DatasetError
from sellion.evaluation.bee import Matrix
from sellion.evaluation.listing import Listing
from sellion.evaluation.metrics import as_scores
from sellion.evaluation.scorers import Scorer
from sellion.scans.tables import read_table

_PAIR_COLUMNS = (("probe_template_id", "bio_ref_template_id"), ("probe", "reference"))
_BARE_MATRIX = re.compile(rb"(\xef\xbb\xbf)?([-+.,;\s\d]|e|nan|inf)+", re.IGNORECASE)
_NO_SCORE = ("", "na", "n/a", "#n/a")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")

Cells = tuple[np.ndarray, np.ndarray, np.ndarray, bool]  # probes, references, values, and whether they are distances


def read_scores(path: Path, listing: Listing, is_distance: bool = False, sigsets: Sequence[Path] = ()) -> Scorer:
    """Every pair of scans must be there, in either order or both. A .mtx file follows those `sigsets` that it names."""
    try:
        with path.open("rb") as file:
            head = file.readline(256)
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror}; check the path and its permissions") from error
    if path.suffix.lower() == ".mtx":
        probes, references, values, says_distance = _bee(path, listing, sigsets)
    elif re.search(rb"\d", head) and _BARE_MATRIX.fullmatch(head.rstrip(b"naifNAIF")):
        probes, references, values, says_distance = _bare(path, listing, head)
    else:
        probes, references, values, says_distance = _pairs(path, listing)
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
    return Scorer.of_matrix(np.where(given, matrix, matrix.T), listing.names)


def _bee(path: Path, listing: Listing, sigsets: Sequence[Path]) -> Cells:
    matrix = Matrix.read(path)
    if matrix.cells.itemsize == 1:
        raise DatasetError(f"{path}: this is a mask, not scores; give it as --mask")
    named = {sigset.name: sigset for sigset in sigsets}
    probes, references = matrix.scans(listing, named.get(matrix.query), named.get(matrix.target))
    return probes[:, None], references, matrix.cells, matrix.is_distance


def _bare(path: Path, listing: Listing, head: bytes) -> Cells:
    advice = f"give {len(listing)} rows of {len(listing)} numbers in the order of scans.csv, with no labels"
    delimiter = next((mark for mark in ";\t," if mark.encode() in head), None)
    try:
        values = np.loadtxt(path, delimiter=delimiter, encoding="utf-8-sig", ndmin=2)
    except ValueError as error:
        raise DatasetError(f"{path}: {str(error).split(';')[0].rstrip('.')}; {advice}") from error
    if values.shape != (len(listing),) * 2:
        raise DatasetError(f"{path}: it has {len(values)} rows of {values.shape[1]} numbers; {advice}")
    every = np.arange(len(listing))
    return every[:, None], every, values, False


def _pairs(path: Path, listing: Listing) -> Cells:
    rows = read_table(path, required=())
    header = rows[0].keys() if rows else set[str]()
    sides = next((names for names in _PAIR_COLUMNS if header >= set(names)), None)
    value = next((name for name in ("score", "distance") if name in header), None)
    if sides is None or value is None:
        raise DatasetError(
            f"{path}: no rows under the columns probe, reference, and score or distance;"
            " make those the first row, or give a matrix of numbers with no labels"
        )
    scans = []
    for side in sides:
        subject = side.removesuffix("_template_id") + "_subject_id"
        written = [(row[side], row.get(subject)) for row in rows]
        known = {each: _scan(path, listing, *each) for each in dict.fromkeys(written)}
        scans.append(np.array([known[each] for each in written]))
    return scans[0], scans[1], _numbers(path, [row[value] for row in rows]), value == "distance"


def _scan(path: Path, listing: Listing, written: str, person: str | None) -> int:
    scan = int(written) - 1 if re.fullmatch(r"\d{1,9}", written) else listing.find(written, path)
    if scan is None or not 0 <= scan < len(listing):
        raise DatasetError(f"{path}: {written!r} is no test scan; give its number or its path from scans.csv")
    if person and person != listing.entries[scan].person:
        raise DatasetError(
            f"{path}: scan {written} is of {person} there, but of {listing.entries[scan].person} in the data set;"
            " number and label the scans as scans.csv does"
        )
    return scan


def _numbers(path: Path, texts: list[str]) -> np.ndarray:
    """A comma is the decimal mark where some value shows that it can't be a thousands mark."""
    with_commas = [text for text in texts if "," in text]
    if not all(map(_THOUSANDS.fullmatch, with_commas)) and not any("." in text for text in texts):
        texts = [text.replace(",", ".") for text in texts]
    try:
        return np.array([np.nan if text.lower() in _NO_SCORE else float(text) for text in texts])
    except ValueError as error:
        text = str(error).partition(": ")[2]
        raise DatasetError(f"{path}: {text} is not a score; write plain numbers such as -1234.5, or nan") from error
