"""A source of scores between any scans of a listing: one of Sellion's methods, or a matrix from a file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sellion.errors import NoFaceError, SellionError
from sellion.evaluation.extraction import Outcome
from sellion.evaluation.results import UNREADABLE, Failure
from sellion.methods.template import Template
from sellion.recognizer import Recognizer

Scores = Callable[[np.ndarray, np.ndarray], np.ndarray]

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

    @classmethod
    def of_templates(cls, recognizer: Recognizer, outcomes: Sequence[Outcome], names: Sequence[str]) -> "Scorer":
        rows = np.zeros((len(outcomes), recognizer.method.width), np.int16)
        failures = {}
        for scan, outcome in enumerate(outcomes):
            if isinstance(outcome, Template):
                rows[scan] = outcome.row
            else:
                reason = outcome.reason if isinstance(outcome, NoFaceError) else UNREADABLE
                failures[scan] = Failure(names[scan], reason, str(outcome))
        failed = np.isin(np.arange(len(rows)), list(failures))

        def scores(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
            block = recognizer.method.scores(rows[probes], rows[references])
            block[failed[probes]] = block[:, failed[references]] = np.nan
            return block

        try:
            threshold = recognizer.threshold()
        except SellionError:  # a method with options has no thresholds
            threshold = None
        source = _held(_whole(scores, len(rows))) if len(rows) ** 2 <= HELD_CELLS else scores
        return cls(source, failures, True, threshold, recognizer.fingerprint.hex())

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
