"""Learns Zhou et al.'s depth limits."""

from typing import Any

import numpy as np
from scipy import ndimage

from sellion.batch import attempt, run_all
from sellion.errors import DatasetError, SellionError
from sellion.methods.histogram import DEEPEST_MM, LEVEL_MM, LEVELS, Histogram, face_region
from sellion.model.model import Model
from sellion.model.parts import Depths
from sellion.training.learner import FEWEST_PEOPLE, PRIOR_SCANS, Job, Learner
from sellion.training.thresholds import impostor_scores


class HistogramLearner(Learner):
    name = "histogram"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        found = list(run_all(lambda one: attempt(face_region, one.surface), job.fits))
        self._regions = np.array([region for region in found if not isinstance(region, SellionError)])
        self._people = job.fitted_people[[not isinstance(region, SellionError) for region in found]]
        if (count := len(np.unique(self._people))) < FEWEST_PEOPLE:
            raise DatasetError(
                f"training needs {FEWEST_PEOPLE} people, and this data set shows the nose from the front for {count};"
                " add more"
            )

    def parts(self, people: np.ndarray) -> dict[str, Any]:
        chosen, prior = np.isin(self._people, people), None if self.job.from_scratch else self.job.base.depths
        return {"depths": learn_depths(self._regions[chosen], self._people[chosen], prior)}

    def impostors(self, model: Model, people: np.ndarray) -> list[np.ndarray]:
        chosen, method = np.isin(self._people, people), Histogram(model.depths)
        rows = [attempt(method.encode_region, region) for region in self._regions[chosen]]
        return [impostor_scores(method, rows, self._people[chosen])]


def learn_depths(regions: np.ndarray, people: np.ndarray, prior: Depths | None = None) -> Depths:
    """From the (N, rows, columns) depths that `face_region` gives."""
    levels = (regions - DEEPEST_MM) / LEVEL_MM
    inside = (levels >= 0) & (levels < LEVELS)
    cells = np.nonzero(inside)[1] * LEVELS + levels[inside].astype(int)
    counts = np.bincount(cells, minlength=regions.shape[1] * LEVELS).reshape(-1, LEVELS) / len(regions)

    # A row's separation is how much more it differs between people than between one person's scans.
    order = np.argsort(people, kind="stable")
    same = people[order[1:]] == people[order[:-1]]
    changes = np.ma.masked_invalid(np.minimum(np.abs(np.diff(regions[order], axis=0)), 10)).mean(2)
    separation = np.ones(len(counts))
    if same.any() and not same.all():
        separation = ndimage.gaussian_filter1d((changes[~same].mean(0) / changes[same].mean(0) - 1).filled(0), 2).clip(
            0.2
        )
    if prior is not None:
        own = len(regions) / (len(regions) + PRIOR_SCANS)
        counts = own * counts + (1 - own) * prior.counts
        separation = own * separation + (1 - own) * prior.separation
    return Depths(counts.astype(np.float32), separation.astype(np.float32))
