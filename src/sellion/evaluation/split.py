"""Sets thresholds on the development scans, and measures them on the evaluation scans."""

import numpy as np

from sellion.evaluation.intervals import FEWEST_ERRORS, Resampled, mean_of
from sellion.evaluation.listing import Listing
from sellion.evaluation.results import HeldOut, OperatingPoint
from sellion.evaluation.scorers import Scorer
from sellion.evaluation.tally import Tally, Trial

_DEVELOPMENT, _EVALUATION = (
    ("dev", "devel", "development", "val", "valid", "validation"),
    ("eval", "evaluation", "test"),
)


def labelled_split(listing: Listing) -> tuple[np.ndarray, np.ndarray] | None:
    """The scans of each side, where the column `split` names both."""
    labels = [entry.conditions.get("split", "").lower() for entry in listing.entries]
    development, evaluation = (np.flatnonzero(np.isin(labels, side)) for side in (_DEVELOPMENT, _EVALUATION))
    return (development, evaluation) if len(development) and len(evaluation) else None


def split_of(listing: Listing, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The labelled sides, or else the scans of a random half of the people and those of the rest."""
    count = listing.people.max() + 1
    drawn = np.isin(listing.people, np.random.default_rng(seed).permutation(count)[: count // 2])
    return labelled_split(listing) or (np.flatnonzero(drawn), np.flatnonzero(~drawn))


def held_out(listing: Listing, scorer: Scorer, fmr: float, seed: int) -> HeldOut | None:
    """None if either side lacks genuine or impostor comparisons."""
    development, evaluation = split_of(listing, seed)
    curve = Tally.of_trial(Trial(development, development), scorer, listing.people).curve
    if not curve.true_matches[0] or not curve.impostor:
        return None
    thresholds = [curve.without_failures().eer_threshold()]  # no threshold can make up for a failure
    if fmr * curve.impostor / 2 >= FEWEST_ERRORS and np.isfinite(strict := curve.threshold(fmr)):
        thresholds.append(strict)
    tally = Tally.of_trial(Trial(evaluation, evaluation), scorer, listing.people, thresholds)
    if not tally.curve.genuine or not tally.curve.impostor:
        return None
    rates = map(Resampled.of(tally, seed)[0].at_threshold, thresholds)
    points = [OperatingPoint(at, *pair, mean_of(*pair)) for at, pair in zip(thresholds, rates, strict=True)]
    people = (len(np.unique(listing.people[side])) for side in (development, evaluation))
    return HeldOut(next(people), next(people), points[0], fmr, points[1] if points[1:] else None)
