"""Counts matches at each threshold, block by block, in all and for each person."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sellion.evaluation.metrics import Curve, at_least, corners
from sellion.evaluation.scorers import Scorer, blocks

# Quantiles of the genuine scores at which each person's matches are counted: closest where rates are surest.
_QUANTILES = np.sin(np.linspace(0, np.pi / 2, 384)) ** 2
_SAMPLED, _EVEN_STEPS = 256, 4096


@dataclass(frozen=True, eq=False)
class Trial:
    """Every probe against every reference but itself, or only the cells that are `wanted`."""

    probes: np.ndarray
    references: np.ndarray
    wanted: np.ndarray | None = None

    @property
    def both_ways(self) -> bool:
        """Whether each pair is there twice."""
        return self.wanted is None and np.array_equal(self.probes, self.references)


@dataclass(frozen=True, eq=False)
class Tally:
    """An exact curve, and each person's part in a coarser one, from which intervals are resampled."""

    curve: Curve
    grid: np.ndarray  # (G,) some of the curve's thresholds, with both of its ends
    attempts: np.ndarray  # (people,) genuine comparisons
    true_matches: np.ndarray  # (people, G)
    false_matches: tuple[np.ndarray, ...]  # (people, G) for each side of a comparison that has a person on it
    nearest: np.ndarray  # each probe's highest impostor score
    people: np.ndarray  # who take part

    @classmethod
    def of_trial(cls, trial: Trial, scorer: Scorer, people: np.ndarray, also_at: Sequence[float] = ()) -> "Tally":
        """The grid holds the scorer's own threshold, and those of `also_at`."""
        also_at = [*also_at, *([] if scorer.threshold is None else [scorer.threshold])]
        genuine = {person: scores[wanted] for person, _, _, scores, wanted in genuine_blocks(trial, scorer, people)}
        scores, grid, attempts, true_matches = _genuine_part(genuine, people.max() + 1, also_at)
        thresholds = corners(scores, np.append(grid, _even_steps(trial, scorer, scores)))
        totals = np.zeros(len(thresholds), np.int64)
        sides, nearest = [], [np.empty(0)]
        for flipped in (False,) if trial.both_ways and scorer.symmetric else (False, True):
            side = np.zeros_like(true_matches)
            for scans, block in impostor_blocks(trial, scorer, people, flipped):
                for person, row in zip(people[scans], block, strict=True):
                    side[person] += at_least(row, grid)
                if not flipped:
                    totals += at_least(block, thresholds)
                    nearest.append(np.fmax.reduce(block, 1))
            sides.append(side)
        curve = Curve(thresholds, totals, at_least(scores, thresholds), len(scores))
        present = np.union1d(people[trial.probes], people[trial.references])
        return cls(curve, grid, attempts, true_matches, (sides[0], sides[-1]), np.concatenate(nearest), present)

    @classmethod
    def of_searches(
        cls, mated: np.ndarray, mated_people: np.ndarray, strangers: np.ndarray, stranger_people: np.ndarray
    ) -> "Tally":
        """From one score for each search, and who made it."""
        count = max(mated_people.max(), stranger_people.max()) + 1
        genuine = {person: mated[rows] for person, rows in _rows_by_person(mated_people).items()}
        _, grid, attempts, true_matches = _genuine_part(genuine, count, ())
        side = np.zeros_like(true_matches)
        for person, rows in _rows_by_person(stranger_people).items():
            side[person] = at_least(strangers[rows], grid)
        present = np.union1d(mated_people, stranger_people)
        return cls(Curve.of(mated, strangers, strangers), grid, attempts, true_matches, (side,), strangers, present)


def genuine_blocks(
    trial: Trial, scorer: Scorer, people: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Each person, their probes and references, the scores between these, and which of them count."""
    columns_of = _rows_by_person(people[trial.references])
    for person, rows in _rows_by_person(people[trial.probes]).items():
        if (columns := columns_of.get(person)) is not None:
            probes, references = trial.probes[rows], trial.references[columns]
            wanted = probes[:, None] != references
            if trial.wanted is not None:
                wanted &= trial.wanted[np.ix_(rows, columns)]
            yield person, probes, references, scorer.scores(probes, references), wanted


def impostor_blocks(
    trial: Trial, scorer: Scorer, people: np.ndarray, flipped: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some probes and their scores, with NaN in all but the impostor cells. `flipped` goes by references instead."""
    own, others = (trial.references, trial.probes) if flipped else (trial.probes, trial.references)
    for rows in blocks(len(own), len(others)):
        scans = own[rows]
        block = scorer.scores(others, scans).T if flipped and not scorer.symmetric else scorer.scores(scans, others)
        ignored = people[scans, None] == people[others]
        if trial.wanted is not None:
            ignored |= ~(trial.wanted.T if flipped else trial.wanted)[rows]
        np.copyto(block, np.nan, where=ignored)
        yield scans, block


def _rows_by_person(people: np.ndarray) -> dict[int, np.ndarray]:
    order = np.argsort(people, kind="stable")
    present, starts = np.unique(people[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, starts[1:]), strict=False))


def _genuine_part(
    genuine: Mapping[int, np.ndarray], people: int, also_at: Sequence[float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """All the scores, the grid, and each person's attempts and matches."""
    scores = np.concatenate([np.empty(0, np.float32), *genuine.values()])
    completed = np.sort(scores[~np.isnan(scores)])
    marks = completed[np.rint(_QUANTILES * (len(completed) - 1)).astype(int)] if len(completed) else completed
    grid = corners(marks[-1:], np.append(marks, also_at))
    attempts, matches = np.zeros(people), np.zeros((people, len(grid)))
    for person, own in genuine.items():
        attempts[person], matches[person] = len(own), at_least(own, grid)
    return scores, grid, attempts, matches


def _even_steps(trial: Trial, scorer: Scorer, genuine: np.ndarray) -> np.ndarray:
    """Thresholds across the range of the scores, for their distributions and for the threshold at an FMR."""
    probes, references = (scans[:: len(scans) // _SAMPLED + 1] for scans in (trial.probes, trial.references))
    sample = np.append(scorer.scores(probes, references)[probes[:, None] != references], genuine)
    sample = sample[~np.isnan(sample)].astype(float)
    low, high = np.quantile(sample, [1e-4, 1 - 1e-4]) if len(sample) else (0, 0)
    return np.linspace(low, high, _EVEN_STEPS)
