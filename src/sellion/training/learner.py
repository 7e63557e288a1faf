"""What it takes for a method to learn from a user's scans."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sellion.model.model import Model
from sellion.model.parts import Thresholds
from sellion.registration.fit import Fit
from sellion.training.examples import Examples
from sellion.training.thresholds import measured_thresholds, moved_thresholds

FEWEST_PEOPLE, FOLDS = 9, 3
PRIOR_SCANS = 30  # in the papers' methods, an earlier model counts for this many scans


@dataclass(frozen=True)
class Job:
    """People are numbered at random. Rows hold everyone's first scan, then everyone's second, and so on."""

    base: Model  # the shipped model, with the new one's reference face
    examples: Examples  # of every usable scan
    fits: list[Fit]  # of the first of them
    from_scratch: bool
    refine: bool
    new_reference: bool
    published: bool  # the papers' methods are learned as the papers say
    seed: int

    @property
    def fitted_people(self) -> np.ndarray:
        return self.examples.people[: len(self.fits)]


class Learner(ABC):
    """A method's own training. Each `people` is a list of the numbers of some people."""

    name: str
    are_distances = True

    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    def parts(self, people: np.ndarray) -> dict[str, Any]:
        """The fields of the model that these people teach."""

    @abstractmethod
    def impostors(self, model: Model, people: np.ndarray) -> list[np.ndarray]:
        """The scores between different ones of these people, under each condition that thresholds must hold for."""

    def learn(self) -> tuple[dict[str, Any], Thresholds]:
        """Learns from everyone. The thresholds come from folds, each scored by what the others taught."""
        everyone = np.unique(self.job.examples.people)
        folds = [everyone[fold::FOLDS] for fold in range(FOLDS)]
        models = [replace(self.job.base, **self.parts(np.setdiff1d(everyone, fold))) for fold in folds]
        return self.parts(everyone), self.thresholds(models, folds)

    def thresholds(self, models: Sequence[Model], folds: Sequence[np.ndarray]) -> Thresholds:
        conditions = list(map(np.concatenate, zip(*map(self.impostors, models, folds), strict=True)))
        people, pairs = sum(map(len, folds)), sum(len(fold) * (len(fold) - 1) // 2 for fold in folds)
        if self.job.from_scratch:
            own = measured_thresholds(np.concatenate(conditions), self.are_distances, pairs)
            return moved_thresholds(own, conditions, people, pairs)
        # The shipped thresholds hold for coverings that no data set shows, so they are never loosened.
        shipped = getattr(self.job.base.thresholds, self.name)
        moved = moved_thresholds(shipped, conditions, people, pairs)
        return replace(moved, scores=np.maximum(moved.scores, shipped.scores))
