"""Runs the protocols on one source of scores."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sellion.evaluation.decisions import through_gallery
from sellion.evaluation.intervals import FEWEST_ERRORS, Resampled, proportion
from sellion.evaluation.listing import Listing
from sellion.evaluation.metrics import Curve, search
from sellion.evaluation.results import (
    ALL_PAIRS,
    FMRS,
    FPIRS,
    GALLERY,
    RANKS,
    Decisions,
    Group,
    MethodResult,
    Pair,
    Rate,
    Search,
    Verification,
)
from sellion.evaluation.scorers import Scorer, blocks
from sellion.evaluation.split import held_out
from sellion.evaluation.tally import Tally, Trial, genuine_blocks, impostor_blocks
from sellion.results import DEFAULT_FMR

_WORST = 6  # pairs to show of each kind
_CURVE_POINTS = 50_000


@dataclass(frozen=True, eq=False)
class Measurement:
    listing: Listing
    scorer: Scorer
    seed: int = 0
    fmr: float = DEFAULT_FMR

    def result(self, masked: Mapping[str, Trial]) -> MethodResult:
        listing, every = self.listing, np.arange(len(self.listing))
        trials = {GALLERY: Trial(listing.probes, listing.gallery), **masked}
        pairs = Trial(every, every)
        tally = Tally.of_trial(pairs, self.scorer, listing.people)
        suspects = np.argsort(-tally.nearest, kind="stable")[: 2 * _WORST]  # the worst pairs have no others
        split, threshold = held_out(listing, self.scorer, self.fmr, self.seed), self.scorer.threshold
        if threshold is None and split:
            threshold = (split.at_fmr or split.at_eer).threshold
        return MethodResult(
            fingerprint=self.scorer.fingerprint,
            threshold=threshold,
            failure_to_acquire=self._failure_rate(every),
            failures=tuple(self.scorer.failures.values()),
            verification={ALL_PAIRS: self._verification(pairs, tally)}
            | {name: self._verification(trial) for name, trial in trials.items()},
            identification=self._identification(),
            held_out=split,
            through_gallery=through_gallery(listing, self.scorer, self.fmr, self.seed),
            conditions={
                column: {label: self._group(scans) for label, scans in labels.items()}
                for column, labels in listing.groups.items()
            },
            worst_genuine=self._worst_genuine(pairs, threshold),
            worst_impostor=self._worst_impostor(Trial(suspects, every), threshold),
        )

    def _verification(self, trial: Trial, tally: Tally | None = None) -> Verification | None:
        tally = tally or Tally.of_trial(trial, self.scorer, self.listing.people)
        curve, threshold = tally.curve, self.scorer.threshold
        if not curve.genuine or not curve.impostor:
            return None
        counted, completed = Resampled.of(tally, self.seed)
        repeats = 2 if trial.both_ways else 1
        fmrs = tuple(sorted({*FMRS, self.fmr}, reverse=True))
        shown = _shown(fmrs, curve.impostor // repeats)
        return Verification(
            genuine=curve.genuine // repeats,
            impostor=-(-curve.impostor // repeats),
            eer=counted.eer(),
            eer_without_failures=completed.eer() if completed.people else None,
            fnmr={fmr: counted.fnmr_at(fmr) if fmr in shown else None for fmr in fmrs},
            fnmr_without_failures={
                fmr: completed.fnmr_at(fmr) if fmr in shown and completed.people else None for fmr in fmrs
            },
            thresholds={fmr: score for fmr in shown if np.isfinite(score := curve.threshold(fmr))},
            at_default=None if threshold is None else Decisions(threshold, self.fmr, *counted.at_threshold(threshold)),
            curve=_thinned(curve),
        )

    def _identification(self) -> Search | None:
        listing = self.listing
        if not self._is_mated.any() or self._gallery_people < 2:
            return None
        ranks, own, best_other = self._searches
        mated, people = self._is_mated, listing.people[listing.probes]
        completed = np.isfinite(ranks)
        # Where the data set has no strangers, each probe plays one, with its own person taken out of the gallery.
        strangers = mated if mated.all() else ~mated
        found = np.where(ranks == 1, own, np.nan)
        tally = Tally.of_searches(found[mated], people[mated], best_other[strangers], people[strangers])
        shown = _shown(FPIRS, tally.curve.impostor)
        fnir = Resampled.of(tally, self.seed)[0].fnmr_at
        return Search(
            gallery_people=self._gallery_people,
            probes=int(mated.sum()),
            rank={k: self._rank_rate(mated, k) for k in RANKS},
            rank_without_failures={k: self._rank_rate(completed, k) for k in RANKS},
            not_enrolled=self._not_enrolled(),
            stranger_searches=tally.curve.impostor,
            fnir={fpir: fnir(fpir) if fpir in shown else None for fpir in FPIRS},
            cmc=np.bincount(ranks[completed].astype(int), minlength=self._gallery_people + 1)[1:].cumsum()
            / mated.sum(),
            open_set=tally.curve,
        )

    def _not_enrolled(self) -> dict[str, int]:
        listing = self.listing
        enrolled = listing.people[np.setdiff1d(listing.gallery, list(self.scorer.failures))]
        lost = listing.probes[self._is_mated & ~np.isin(listing.people[listing.probes], enrolled)]
        return dict(Counter(listing.entries[scan].person for scan in lost))

    def _group(self, scans: np.ndarray) -> Group:
        probing = np.isin(self.listing.probes, scans)
        return Group(
            scans=len(scans),
            failure_to_acquire=self._failure_rate(scans),
            rank_1=self._rank_rate(probing & self._is_mated, 1),
            against_gallery=self._verification(Trial(self.listing.probes[probing], self.listing.gallery)),
            among_themselves=self._verification(Trial(scans, scans)),
        )

    def _failure_rate(self, scans: np.ndarray) -> Rate | None:
        return proportion(np.isin(scans, list(self.scorer.failures)), self.listing.people[scans], self.seed)

    def _rank_rate(self, chosen: np.ndarray, k: int) -> Rate | None:
        if k >= self._gallery_people or not chosen.any():
            return None
        return proportion(self._searches[0][chosen] <= k, self.listing.people[self.listing.probes[chosen]], self.seed)

    @cached_property
    def _gallery_people(self) -> int:
        return len(np.unique(self.listing.people[self.listing.gallery]))

    @cached_property
    def _is_mated(self) -> np.ndarray:
        return np.isin(self.listing.people[self.listing.probes], self.listing.people[self.listing.gallery])

    @cached_property
    def _searches(self) -> np.ndarray:
        """(3, probes): what `search` gives."""
        probes, gallery, people = self.listing.probes, self.listing.gallery, self.listing.people
        parts = [
            search(self.scorer.scores(probes[rows], gallery), people[probes[rows]], people[gallery])
            for rows in blocks(len(probes), len(gallery))
        ]
        return np.concatenate(parts, 1)

    def _worst_genuine(self, trial: Trial, threshold: float | None) -> tuple[Pair, ...]:
        found = genuine_blocks(trial, self.scorer, self.listing.people)
        return self._worst(
            ((a, b, np.where(wanted, scores, np.nan)) for _, a, b, scores, wanted in found), -1, threshold
        )

    def _worst_impostor(self, trial: Trial, threshold: float | None) -> tuple[Pair, ...]:
        found = impostor_blocks(trial, self.scorer, self.listing.people)
        return self._worst(((probes, trial.references, scores) for probes, scores in found), 1, threshold)

    def _worst(self, parts: Iterable[tuple[np.ndarray, ...]], sign: int, threshold: float | None) -> tuple[Pair, ...]:
        """The highest of some probes' scores against some references or, with a `sign` of -1, the lowest."""
        found = []
        for probes, references, scores in parts:
            for cell in np.argsort(-sign * scores, None, kind="stable")[: 2 * _WORST]:  # NaN sorts last
                row, column = np.unravel_index(cell, scores.shape)
                if not np.isnan(scores[row, column]):
                    found.append((float(scores[row, column]), int(probes[row]), int(references[column])))
        pairs: dict[frozenset[int], Pair] = {}
        for score, probe, reference in sorted(found, key=lambda each: (-sign * each[0], *each[1:])):
            is_error = None if threshold is None else (score >= threshold) == (sign > 0)
            names = self.listing.names[probe], self.listing.names[reference]
            pairs.setdefault(frozenset((probe, reference)), Pair(*names, score, is_error))
        return tuple(pairs.values())[:_WORST]


def _shown(rates: tuple[float, ...], trials: int) -> list[float]:
    return [rate for rate in rates if round(1 / rate) * FEWEST_ERRORS <= trials]


def _thinned(curve: Curve) -> Curve:
    """Few enough points to keep for every protocol and group."""
    kept = np.append(np.arange(0, len(curve.thresholds) - 1, len(curve.thresholds) // _CURVE_POINTS + 1), -1)
    return replace(
        curve,
        thresholds=curve.thresholds[kept],
        false_matches=curve.false_matches[kept],
        true_matches=curve.true_matches[kept],
    )
