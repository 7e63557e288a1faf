"""Runs the protocols on one source of scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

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
from sellion.evaluation.tally import Tally, Trial, genuine_blocks, impostor_blocks
from sellion.results import DEFAULT_FMR

_WORST, _SUSPECTS = 6, 200  # pairs to show, and probes among which the impostor ones are sought
_CURVE_POINTS = 50_000


@dataclass(frozen=True, eq=False)
class Measurement:
    listing: Listing
    scorer: Scorer
    seed: int = 0

    def result(self, masked: Mapping[str, Trial]) -> MethodResult:
        listing, every = self.listing, np.arange(len(self.listing))
        trials = {GALLERY: Trial(listing.probes, listing.gallery), **masked}
        pairs = Trial(every, every)
        tally = Tally.of_trial(pairs, self.scorer, listing.people)
        suspects = np.argsort(-tally.nearest, kind="stable")[:_SUSPECTS]
        return MethodResult(
            fingerprint=self.scorer.fingerprint,
            failure_to_acquire=self._failure_rate(every),
            failures=tuple(self.scorer.failures.values()),
            verification={ALL_PAIRS: self._verification(pairs, tally)}
            | {name: self._verification(trial) for name, trial in trials.items()},
            identification=self._identification(),
            conditions={
                column: {label: self._group(scans) for label, scans in labels.items()}
                for column, labels in listing.groups.items()
            },
            worst_genuine=self._worst_genuine(pairs),
            worst_impostor=self._worst_impostor(Trial(suspects, every)),
        )

    def _verification(self, trial: Trial, tally: Tally | None = None) -> Verification | None:
        tally = tally or Tally.of_trial(trial, self.scorer, self.listing.people)
        curve, threshold = tally.curve, self.scorer.threshold
        if not curve.genuine or not curve.impostor:
            return None
        counted, completed = Resampled.of(tally, self.seed)
        repeats = 2 if trial.both_ways else 1
        shown = _shown(FMRS, curve.impostor // repeats)
        return Verification(
            genuine=curve.genuine // repeats,
            impostor=-(-curve.impostor // repeats),
            eer=counted.eer(),
            eer_without_failures=completed.eer() if completed.people else None,
            fnmr={fmr: counted.fnmr_at(fmr) if fmr in shown else None for fmr in FMRS},
            fnmr_without_failures={
                fmr: completed.fnmr_at(fmr) if fmr in shown and completed.people else None for fmr in FMRS
            },
            thresholds={fmr: score for fmr in shown if np.isfinite(score := curve.threshold(fmr))},
            at_default=None
            if threshold is None
            else Decisions(threshold, DEFAULT_FMR, *counted.at_threshold(threshold)),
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
            stranger_searches=tally.curve.impostor,
            fnir={fpir: fnir(fpir) if fpir in shown else None for fpir in FPIRS},
            cmc=np.bincount(ranks[completed].astype(int), minlength=self._gallery_people + 1)[1:].cumsum()
            / mated.sum(),
            open_set=tally.curve,
        )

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

    def _worst_genuine(self, trial: Trial) -> tuple[Pair, ...]:
        found = []
        for _, probes, references, scores, wanted in genuine_blocks(trial, self.scorer, self.listing.people):
            scores = np.where(wanted & ~np.isnan(scores), scores, np.inf)
            row, column = np.unravel_index(scores.argmin(), scores.shape)
            found.append((float(scores[row, column]), probes[row], references[column]))
        return self._distinct(sorted(found))

    def _worst_impostor(self, trial: Trial) -> tuple[Pair, ...]:
        found = []
        for probes, block in impostor_blocks(trial, self.scorer, self.listing.people):
            np.fmax(block, -np.inf, out=block)
            found += list(zip(block.max(1).tolist(), probes, trial.references[block.argmax(1)], strict=True))
        return self._distinct(sorted(found, key=lambda each: -each[0]))

    def _distinct(self, found: list[tuple[float, int, int]]) -> tuple[Pair, ...]:
        """The first few, with no two of the same people."""
        names, people = self.listing.names, self.listing.people
        pairs: dict[frozenset[int], Pair] = {}
        for score, probe, reference in found:
            if np.isfinite(score) and len(pairs) < _WORST:
                pairs.setdefault(frozenset(people[[probe, reference]]), Pair(names[probe], names[reference], score))
        return tuple(pairs.values())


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
