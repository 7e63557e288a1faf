"""Confidence intervals by resampling people, since the comparisons of one person are not independent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from sellion.evaluation.metrics import Curve, crossing, fnmr_at, share
from sellion.evaluation.results import Difference, Rate
from sellion.evaluation.tally import Tally

RESAMPLES = 1000
_OUTSIDE = 0.05
FEWEST_ERRORS = 3  # the rule of three: N trials can't show a rate below 3 / N


@dataclass(frozen=True, eq=False)
class Resampled:
    """A tally's curve, and the coarse curves of other draws of its people. Row 0 is the people as they are."""

    curve: Curve
    grid: np.ndarray
    fmr: np.ndarray  # (1 + RESAMPLES, G)
    fnmr: np.ndarray
    people: int  # with a genuine comparison
    pairs: int  # of people, with an impostor comparison; at most

    @classmethod
    def of(cls, tally: Tally, seed: int) -> tuple["Resampled", "Resampled"]:
        """With failures counted as errors, and without them."""
        present = tally.people  # the same for every method, whatever failed, so that their draws are paired
        weights = _weights(len(present), seed)
        # A false match takes two people, so a draw scales the rate once for its probes and once for its references.
        first, *others = (_as_shares(weights @ side[present].astype(np.float32)) for side in tally.false_matches)
        for other in others:
            first *= other / np.maximum(other[0], 1e-30)
        fmr = np.minimum.accumulate(first, 1)
        matches = (weights @ tally.true_matches[present].astype(np.float32)).astype(float)
        fnmr = 1 - share(matches, (weights @ tally.attempts[present])[:, None])
        sides = [int(np.count_nonzero(side[:, 0])) for side in tally.false_matches]
        pairs = min(int(np.prod(sides)), len(weights.T) * (len(weights.T) - 1) // 2) if others else sides[0]
        counted = cls(tally.curve, tally.grid, fmr, fnmr, int(np.count_nonzero(tally.attempts)), pairs)
        completed = int(np.count_nonzero(tally.true_matches[:, 0]))
        curve = tally.curve.without_failures()
        return counted, replace(counted, curve=curve, fnmr=1 - _as_shares(matches), people=completed)

    def eer(self) -> Rate:
        return self._rate(crossing)

    def fnmr_at(self, limit: float) -> Rate:
        return self._rate(lambda fmr, fnmr: fnmr_at(fmr, fnmr, limit))

    def at_threshold(self, threshold: float) -> tuple[Rate, Rate]:
        """FMR and FNMR at one of the grid's thresholds."""
        exact, coarse = np.searchsorted(self.curve.thresholds, threshold), np.searchsorted(self.grid, threshold)
        return (
            _interval(self.curve.fmr[exact], self.fmr[:, coarse], self.pairs),
            _interval(self.curve.fnmr[exact], self.fnmr[:, coarse], self.people),
        )

    def _rate(self, measure: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Rate:
        return _interval(float(measure(self.curve.fmr, self.curve.fnmr)), measure(self.fmr, self.fnmr), self.people)


def proportion(happened: np.ndarray, people: np.ndarray, seed: int, out_of: np.ndarray | None = None) -> Rate | None:
    """The share of scans to which something happened, given whose each one is; or of so many comparisons each."""
    if not len(happened):
        return None
    owners = np.unique(people, return_inverse=True)[1]
    counts = np.stack([np.bincount(owners, happened), np.bincount(owners, out_of)], 1)
    hits, totals = (_weights(len(counts), seed) @ counts).T
    units = len(counts) if out_of is None else max(int(len(counts) * out_of.mean() / 2), 1)  # pairs of people
    return _interval(counts[:, 0].sum() / counts[:, 1].sum(), hits / totals, units)


def mean_of(a: Rate, b: Rate) -> Rate:
    """Of two rates from the same resamplings."""
    value, draws = (a.value + b.value) / 2, (a.draws + b.draws) / 2
    low, high = _limits(draws) + (_unseen(a) + _unseen(b)) / 2
    return Rate(value, float(np.clip(low, 0, value)), float(np.clip(high, value, 1)), draws)


def difference(first: Rate | None, second: Rate | None) -> Difference | None:
    """Paired: each resampling draws the same people for both, so what they share cancels."""
    if first is None or second is None:
        return None
    value = second.value - first.value
    low, high = _limits(second.draws - first.draws) + _unseen(second) - _unseen(first)[::-1]
    return Difference(value, float(np.clip(low, -1, value)), float(np.clip(high, value, 1)))


def _unseen(rate: Rate) -> np.ndarray:
    """How far the rule of three puts each limit beyond those of the draws."""
    return np.subtract([rate.low, rate.high], _limits(rate.draws))


def _limits(draws: np.ndarray) -> tuple[float, float]:
    low, high = (np.nanquantile(draws, [_OUTSIDE / 2, 1 - _OUTSIDE / 2]).round(9) + 0.0).tolist()  # and no -0
    return low, high


@lru_cache(4)
def _weights(people: int, seed: int) -> np.ndarray:
    """(1 + RESAMPLES, people): ones, then how often each person is drawn."""
    draws = np.random.default_rng(seed).integers(0, people, (RESAMPLES, people), np.int32)
    return np.array([np.ones(people), *(np.bincount(draw, minlength=people) for draw in draws)], np.float32)


def _as_shares(counts: np.ndarray) -> np.ndarray:
    return share(counts, counts[:, :1])


def _interval(value: float, draws: np.ndarray, units: int) -> Rate:
    """Percentiles of the draws, moved by the little that the coarse curve differs from the exact one."""
    draws = draws + (0 if np.isclose(value, draws[0], atol=0) else value - draws[0])
    low, high = _limits(draws)
    # Resampling can't see a kind of person whom the sample missed, and would give no width where nothing went wrong.
    unseen = 1 - _OUTSIDE ** (1 / units)
    low, high = np.clip([min(low, value, 1 - unseen), max(high, value, unseen)], 0, 1)
    return Rate(float(value), float(low), float(high), draws)
