"""Turns the scores of different people into false match rates."""

from collections.abc import Iterable

import numpy as np

from sellion.errors import SellionError
from sellion.methods.method import Method
from sellion.model.parts import LOWEST_FMR, Calibration

LOG_RATES = np.linspace(0, np.log10(LOWEST_FMR), 97)
_ENOUGH_PAIRS = 30  # above a score, for its rate to count as measured


def impostor_scores(method: Method, rows: Iterable[np.ndarray | SellionError], people: Iterable[int]) -> np.ndarray:
    """The scores of all pairs of different people, among the scans that got a row."""
    usable = [(row, person) for row, person in zip(rows, people, strict=True) if not isinstance(row, SellionError)]
    stacked = np.array([row for row, _ in usable], np.int16).reshape(-1, method.width)
    labels = np.array([person for _, person in usable])
    return method.scores(stacked, stacked)[labels[:, None] < labels]


def calibrate(scores: np.ndarray, are_distances: bool, pairs_of_people: int) -> Calibration:
    """The measured rates, and beyond them a straight line in the log rate.

    Real tails fall faster than that line, so it errs towards rejection. For negated distances, which end at
    zero, the line is in the log distance.
    """
    values = -np.log(np.maximum(-scores, 1e-6)) if are_distances else scores
    last = min(np.log10(_ENOUGH_PAIRS / min(len(values), 3 * pairs_of_people)), -1.0)
    earlier, latest = np.quantile(values, 1 - 10 ** np.array([min(last + 1.5, -0.4), last]))
    slope = (latest - earlier) / (min(last + 1.5, -0.4) - last)
    table = np.quantile(values, 1 - 10 ** np.maximum(LOG_RATES, last)) + slope * np.maximum(last - LOG_RATES, 0)
    table += np.arange(len(table)) * 1e-5  # ties would give one score several rates
    return Calibration((-np.exp(-table) if are_distances else table).astype(np.float32), LOG_RATES.astype(np.float32))
