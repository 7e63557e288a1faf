"""A source of scores between any scans of a listing: one of Sellion's methods, the user's vectors, or a matrix."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sellion.errors import DatasetError, NoFaceError, SellionError
from sellion.evaluation.extraction import Outcome
from sellion.evaluation.results import UNREADABLE, Failure
from sellion.methods import distances
from sellion.methods.template import Template
from sellion.recognizer import Recognizer
from sellion.results import DEFAULT_FMR

Scores = Callable[[np.ndarray, np.ndarray], np.ndarray]
Metric = Literal["cosine", "euclidean"]

BLOCK_CELLS = 2**22  # scores in hand at one time
HELD_CELLS = 2**26  # a matrix up to this size is computed once; a larger one again for each protocol
_STRIP = 512


@dataclass(frozen=True, eq=False)
class Scorer:
    scores: Scores  # a new matrix for two lists of scans; NaN for a failure
    failures: Mapping[int, Failure]
    symmetric: bool = True
    threshold: float | None = None  # the method's default
    fingerprint: str | None = None
    templates: tuple[Recognizer, np.ndarray] | None = None  # for one of Sellion's methods: each scan's row

    @classmethod
    def of_templates(
        cls, recognizer: Recognizer, outcomes: Sequence[Outcome], names: Sequence[str], fmr: float = DEFAULT_FMR
    ) -> "Scorer":
        rows = np.zeros((len(outcomes), recognizer.method.width), np.int16)
        for scan, outcome in enumerate(outcomes):
            if isinstance(outcome, Template):
                rows[scan] = outcome.row
        try:
            threshold = recognizer.threshold(fmr)
        except SellionError:  # a method with options has no thresholds
            threshold = None
        failures = _failures(outcomes, names)
        scores = _between(rows, recognizer.method.scores, failures)
        return cls(scores, failures, True, threshold, recognizer.fingerprint.hex(), (recognizer, rows))

    @classmethod
    def of_vectors(cls, vectors: Sequence[np.ndarray | SellionError], names: Sequence[str], metric: Metric) -> "Scorer":
        """The cosine, or the negated distance."""
        checked = [each if isinstance(each, SellionError) else _checked(each, metric) for each in vectors]
        usable = {scan: each for scan, each in enumerate(checked) if isinstance(each, np.ndarray)}
        if not usable:
            raise DatasetError(f"no scan has a vector. The first, {names[0]}: {checked[0]}")
        width = len(usable[first := min(usable)])
        rows = np.zeros((len(vectors), width), np.float32)
        for scan, vector in usable.items():
            if len(vector) != width:
                sizes = f"{names[first]} has {width} numbers, and {names[scan]} {len(vector)}"
                raise DatasetError(f"{sizes}; give every face a vector of one length")
            rows[scan] = vector
        failures = _failures(checked, names)
        if metric == "cosine":
            return cls(_between(rows, lambda a, b: 1 - distances.cosine(a, b), failures), failures)
        return cls(_between(rows, lambda a, b: -distances.euclidean(a, b), failures), failures)

    @classmethod
    def of_matrix(cls, matrix: np.ndarray, names: Sequence[str]) -> "Scorer":
        """A scan has failed if it has no score against any other."""
        np.fill_diagonal(matrix, np.nan)
        blank = np.isnan(matrix)
        failures = {
            scan: Failure(names[scan], "no_scores", "the score file has only NaN for it")
            for scan in np.flatnonzero(blank.all(0) & blank.all(1)).tolist()
        }
        return cls(_held(matrix), failures, bool(((matrix == matrix.T) | blank & blank.T).all()))


def blocks(rows: int, columns: int) -> Iterator[slice]:
    """Runs of rows that are small enough to score at once."""
    step = max(BLOCK_CELLS // max(columns, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def _checked(vector: np.ndarray, metric: Metric) -> np.ndarray | NoFaceError:
    if not len(vector) or not np.isfinite(vector).all():
        return NoFaceError(
            "the method gave no vector, or one with NaN in it; a range image is NaN in holes", "no_vector"
        )
    return (
        NoFaceError("a vector of zeros has no cosine", "no_vector")
        if metric == "cosine" and not vector.any()
        else vector
    )


def _failures(outcomes: Sequence[object], names: Sequence[str]) -> dict[int, Failure]:
    return {
        scan: Failure(names[scan], error.reason if isinstance(error, NoFaceError) else UNREADABLE, str(error))
        for scan, error in enumerate(outcomes)
        if isinstance(error, SellionError)
    }


def _between(rows: np.ndarray, measure: Scores, failures: Mapping[int, Failure]) -> Scores:
    failed = np.isin(np.arange(len(rows)), list(failures))

    def scores(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        block = measure(rows[probes], rows[references])
        block[failed[probes]] = block[:, failed[references]] = np.nan
        return block

    return _held(_whole(scores, len(rows))) if len(rows) ** 2 <= HELD_CELLS else scores


def _whole(scores: Scores, count: int) -> np.ndarray:
    """The matrix of a symmetric method, from one half of it."""
    matrix, every = np.empty((count, count), np.float32), np.arange(count)
    for start in range(0, count, _STRIP):
        strip = scores(every[start:], every[start : start + _STRIP])
        matrix[start:, start : start + _STRIP], matrix[start : start + _STRIP, start:] = strip, strip.T
    return matrix


def _held(matrix: np.ndarray) -> Scores:
    def scores(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        if 8 * len(references) < len(matrix):
            return matrix[np.ix_(probes, references)]
        rows = matrix.take(probes, 0)  # quicker for wide blocks
        is_leading = np.array_equal(references, np.arange(len(references)))
        return rows[:, : len(references)] if is_leading else rows.take(references, 1)

    return scores
