"""Error rates from scores and labels. Higher is more alike, a score at the threshold matches, and NaN is a failure.

A failure never helps: it loses a genuine comparison, and is left out of the impostor ones.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Curve:
    """The two kinds of error at each threshold: the data of a ROC or DET plot."""

    thresholds: np.ndarray  # ascending, from -inf to inf
    false_matches: np.ndarray  # impostor scores at or above each
    true_matches: np.ndarray  # genuine scores at or above each
    genuine: int  # comparisons, with those that failed

    @classmethod
    def of(cls, genuine: ArrayLike, impostor: ArrayLike, also_at: ArrayLike = ()) -> "Curve":
        """The curve of two lists of scores. `also_at` adds thresholds to those that make it exact."""
        genuine = as_scores(genuine)
        thresholds = corners(genuine, also_at)
        return cls(thresholds, at_least(as_scores(impostor), thresholds), at_least(genuine, thresholds), genuine.size)

    @property
    def impostor(self) -> int:
        """Comparisons that were completed."""
        return int(self.false_matches[0])

    @property
    def fmr(self) -> np.ndarray:
        return share(self.false_matches, self.impostor)

    @property
    def fnmr(self) -> np.ndarray:
        return share(self.genuine - self.true_matches, self.genuine)

    def without_failures(self) -> "Curve":
        return replace(self, genuine=int(self.true_matches[0]))

    def eer(self) -> float:
        """The equal error rate, or NaN if either kind of comparison is lacking."""
        return float(crossing(self.fmr, self.fnmr))

    def verification_rate(self, fmr: float = 1e-3) -> float:
        """The largest share of genuine comparisons that a threshold accepts with no more false matches than `fmr`."""
        return 1 - float(fnmr_at(self.fmr, self.fnmr, fmr))

    def eer_threshold(self) -> float:
        """Where the two rates are closest. If that is a stretch, as where no score overlaps, its middle."""
        # Those just above a genuine score depend on the scores' precision, and are left out.
        plain = 1 + np.flatnonzero(np.diff(self.true_matches[:-1]) == 0)
        gaps = np.abs(self.fmr - self.fnmr)[plain]
        closest = self.thresholds[plain[gaps == gaps.min()]]
        return float(closest[0] + closest[-1]) / 2

    def threshold(self, fmr: float) -> float:
        """The lowest of this curve's thresholds that gives no more false matches than `fmr`."""
        return float(self.thresholds[(self.fmr <= fmr).argmax()])


def roc(scores: ArrayLike, probe_people: ArrayLike, reference_people: ArrayLike | None = None) -> Curve:
    """The curve of a (probes, references) matrix. With one list of people it is all against all, less the diagonal."""
    scores, same = _labelled(scores, probe_people, probe_people if reference_people is None else reference_people)
    impostor = scores[~same]
    if reference_people is None:
        np.fill_diagonal(same, False)
    return Curve.of(scores[same], impostor)


def ranks(scores: ArrayLike, probe_people: ArrayLike, gallery_people: ArrayLike) -> np.ndarray:
    """Each probe's own person's place in the gallery, from 1; inf if that comparison failed or nobody is theirs."""
    scores, _ = _labelled(scores, probe_people, gallery_people)
    return search(scores, np.asarray(probe_people), np.asarray(gallery_people))[0]


def rank_rate(scores: ArrayLike, probe_people: ArrayLike, gallery_people: ArrayLike, k: int = 1) -> float:
    """The share of probes whose own person is among the first `k`."""
    return float(np.mean(ranks(scores, probe_people, gallery_people) <= k))


def search(
    scores: np.ndarray, probe_people: np.ndarray, gallery_people: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each probe's rank, its own person's score, and the best score of anybody else.

    A person scores as their best gallery scan, and a tie goes against the probe.
    """
    order = np.argsort(gallery_people, kind="stable")
    people, starts = np.unique(gallery_people[order], return_index=True)
    best = scores[:, order] if len(people) == len(order) else np.fmax.reduceat(scores[:, order], starts, 1)
    is_own = probe_people[:, None] == people
    own = np.where(is_own.any(1), best[np.arange(len(best)), is_own.argmax(1)], np.nan)
    best[is_own] = np.nan
    return np.where(np.isnan(own), np.inf, 1 + (best >= own[:, None]).sum(1)), own, np.fmax.reduce(best, 1)


def as_scores(values: ArrayLike) -> np.ndarray:
    """A copy as floats with no infinity, so that a threshold lies beyond every score."""
    scores = np.asarray(values)
    return scores.astype(np.result_type(scores, np.float32), copy=False).clip(-1e38, 1e38)


def corners(genuine: np.ndarray, also_at: ArrayLike = ()) -> np.ndarray:
    """Thresholds at and just above each genuine score.

    The curve is straight between them, so counting impostors at these alone gives exact rates in little memory.
    """
    values = np.concatenate([genuine, np.nextafter(genuine, np.inf), np.ravel(also_at), [-np.inf, np.inf]], None)
    return np.unique(values[~np.isnan(values)])


def at_least(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """How many scores reach each threshold. The last threshold is inf, and NaN sorts above that."""
    below = np.searchsorted(np.sort(scores, None), thresholds)
    return below[-1] - below


def share(part: ArrayLike, whole: ArrayLike) -> np.ndarray:
    """NaN where the whole is nothing."""
    with np.errstate(invalid="ignore"):
        return np.divide(part, whole)


def crossing(fmr: np.ndarray, fnmr: np.ndarray) -> np.ndarray:
    """Where the rates are equal along the last axis, on the straight line between the two nearest thresholds."""
    gap = fmr - fnmr
    after = (gap < 0).argmax(-1)[..., None]
    sides = np.concatenate([after - 1, after], -1)
    gaps, rates = np.take_along_axis(gap, sides, -1), np.take_along_axis(fnmr, sides, -1)
    return rates[..., 0] + (rates[..., 1] - rates[..., 0]) * gaps[..., 0] / (gaps[..., 0] - gaps[..., 1])


def fnmr_at(fmr: np.ndarray, fnmr: np.ndarray, limit: float) -> np.ndarray:
    """The FNMR at the first threshold, along the last axis, whose FMR is within the limit."""
    within = fmr <= limit
    return np.where(within.any(-1), np.take_along_axis(fnmr, within.argmax(-1)[..., None], -1)[..., 0], np.nan)


def _labelled(scores: ArrayLike, probes: ArrayLike, references: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    scores, same = as_scores(scores), np.asarray(probes)[:, None] == np.asarray(references)
    if scores.shape != same.shape:
        raise ValueError(f"the scores are {scores.shape} but the labels {same.shape}; give a row for each probe")
    return scores, same
