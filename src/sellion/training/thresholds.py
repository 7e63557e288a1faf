"""Turns the scores of different people into false match rates."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import stats

from sellion.errors import SellionError
from sellion.methods.method import Method
from sellion.model.parts import LOWEST_FMR, Thresholds

LOG_RATES = np.linspace(0, np.log10(LOWEST_FMR), 97)
_ENOUGH_PAIRS = 30  # above a score, for its rate to count as measured
_CONFIDENCE = 0.9
_TOLERANCE_AT = np.array([0, 4.0])  # normal scores, through whose bounds a line is drawn


def impostor_scores(method: Method, rows: Iterable[np.ndarray | SellionError], people: Iterable[int]) -> np.ndarray:
    """The scores of all pairs of different people, among the scans that got a row."""
    usable = [(row, person) for row, person in zip(rows, people, strict=True) if not isinstance(row, SellionError)]
    stacked = np.array([row for row, _ in usable], np.int16).reshape(-1, method.width)
    labels = np.array([person for _, person in usable])
    return method.scores(stacked, stacked)[labels[:, None] < labels]


def measured_thresholds(scores: np.ndarray, are_distances: bool, pairs_of_people: int) -> Thresholds:
    """The measured rates, and beyond them a straight line in the log rate.

    For negated distances, which end at zero, the line is in the log distance.
    """
    values = -np.log(np.maximum(-scores, 1e-9)) if are_distances else scores
    last = min(np.log10(_ENOUGH_PAIRS / min(len(values), 3 * pairs_of_people)), -1.0)
    earlier, latest = np.quantile(values, 1 - 10 ** np.array([min(last + 1.5, -0.4), last]))
    slope = (latest - earlier) / (min(last + 1.5, -0.4) - last)
    table = np.quantile(values, 1 - 10 ** np.maximum(LOG_RATES, last)) + slope * np.maximum(last - LOG_RATES, 0)
    table += np.arange(len(table)) * 1e-5  # ties would give one score several rates
    return Thresholds((-np.exp(-table) if are_distances else table).astype(np.float32), LOG_RATES.astype(np.float32))


def moved_thresholds(earlier: Thresholds, conditions: Sequence[np.ndarray], people: int, pairs: int) -> Thresholds:
    """Earlier thresholds, shifted and stretched so that they hold for new people's scores under each condition.

    A few people can't show the shape of the tail, so that is kept. Each rate gets the upper confidence bound of its
    normal score, which makes the thresholds strict where the people, or the `pairs` of them, are few.
    """
    tables, usual = [], earlier.normal_scores(earlier.scores)
    # Scores that share a person are not independent, and only half of them show the spread.
    freedom = max(min(1.5 * people, pairs / 3), 2)
    bounds = stats.nct.ppf(_CONFIDENCE, freedom, np.sqrt(freedom) * _TOLERANCE_AT) / np.sqrt(freedom)
    stretch = (bounds[1] - bounds[0]) / _TOLERANCE_AT[1]
    for scores in (scores for scores in conditions if len(scores) > 1):
        values = earlier.normal_scores(scores)
        middle = np.median(values)
        spread = np.sqrt(np.mean((values[values >= middle] - middle) ** 2)) + 1e-3  # of the upper half alone
        tables.append(earlier.from_normal_scores(middle + spread * (bounds[0] + stretch * usual)))
    return Thresholds(np.max(tables, 0).astype(np.float32), earlier.log_rates) if tables else earlier
