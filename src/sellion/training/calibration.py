"""Turns the scores of different people into false match rates."""

from collections.abc import Iterable

import numpy as np

from sellion.errors import SellionError
from sellion.methods.method import Method
from sellion.model.parts import LOWEST_FMR, Calibration

LOG_RATES = np.linspace(0, np.log10(LOWEST_FMR), 97)
_TRUSTED_PEOPLE = 20  # at this many, thresholds move half way to looser ones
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
    values = _unbounded(scores, are_distances)
    last = min(np.log10(_ENOUGH_PAIRS / min(len(values), 3 * pairs_of_people)), -1.0)
    earlier, latest = np.quantile(values, 1 - 10 ** np.array([min(last + 1.5, -0.4), last]))
    slope = (latest - earlier) / (min(last + 1.5, -0.4) - last)
    table = np.quantile(values, 1 - 10 ** np.maximum(LOG_RATES, last)) + slope * np.maximum(last - LOG_RATES, 0)
    table += np.arange(len(table)) * 1e-5  # ties would give one score several rates
    return _calibration(table, are_distances)


def recalibrate(earlier: Calibration, scores: np.ndarray, are_distances: bool, people: int) -> Calibration:
    """An earlier calibration, shifted and stretched to fit the scores of different people in a new population.

    A few people can't show the shape of the tail, so that is kept. The thresholds tighten at once where the new
    people need it, and loosen only as far as their number supports.
    """
    if not len(scores):
        return earlier
    table, values = _unbounded(earlier.scores, are_distances), _unbounded(scores, are_distances)
    rates = np.array([0.5, np.clip(40 / people**2, 1e-3, 0.1)])
    middle, high = np.quantile(values, 1 - rates)
    usual_middle, usual_high = np.interp(-np.log10(rates), -earlier.log_rates, table)
    trust = people**2 / (people**2 + _TRUSTED_PEOPLE**2)
    stretch = (high - middle) / (usual_high - usual_middle) + 1e-6
    # A dozen people make too few pairs to show how alike the likeliest are.
    high += max(high - middle, usual_high - usual_middle) * min((13 / people) ** 4, 1.5)
    fitted = high + (table - usual_high) * stretch ** (trust if stretch < 1 else trust**0.5)
    return _calibration(fitted + (1 - trust) * np.maximum(table - fitted, 0), are_distances)


def _unbounded(scores: np.ndarray, are_distances: bool) -> np.ndarray:
    return -np.log(np.maximum(-scores, 1e-9)) if are_distances else scores


def _calibration(table: np.ndarray, are_distances: bool) -> Calibration:
    return Calibration((-np.exp(-table) if are_distances else table).astype(np.float32), LOG_RATES.astype(np.float32))
