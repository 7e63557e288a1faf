"""Adapts the default method to a user's scans, or learns it anew from them."""

from dataclasses import replace
from typing import Any

import numpy as np

from sellion.batch import run_all
from sellion.methods.default import Default
from sellion.model.model import Model
from sellion.model.parts import Thresholds
from sellion.registration.fit import fit
from sellion.training.discriminant import adapted, calibrated, discriminant, with_size_axes
from sellion.training.examples import Examples, augmented
from sellion.training.learner import FOLDS, Job, Learner
from sellion.training.refinement import Schedule, refined
from sellion.training.thresholds import impostor_scores

_STYLES, _MOST_AUGMENTED = 8, 240  # each of this many scans is augmented in each style
_MOST_SCORED = 2000  # scans of one fold and style, whose pairs set the thresholds


class DefaultLearner(Learner):
    """It adds augmented copies, since a model must hold for covered and filtered scans, which a data set seldom has."""

    name, are_distances = "default", False

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        wanted = [(style, scan) for style in range(1, _STYLES + 1) for scan in range(len(job.fits))[:_MOST_AUGMENTED]]
        self._examples = Examples.joined([job.examples, *run_all(lambda pair: self._copy(*pair), wanted)])

    def learn(self) -> tuple[dict[str, Any], Thresholds]:
        if not self.job.from_scratch:
            return super().learn()
        # Each new method has a scale of its own, so only people who are kept from this very one can set its thresholds.
        everyone = np.unique(self._examples.people)
        parts = self.parts(np.setdiff1d(everyone, everyone[::FOLDS]))
        return parts, self.thresholds([replace(self.job.base, **parts)], [everyone[::FOLDS]])

    def parts(self, people: np.ndarray) -> dict[str, Any]:
        job, examples = self.job, self._examples[np.isin(self._examples.people, people)]
        together = replace(examples, populations=np.zeros_like(examples.populations))
        if job.from_scratch:
            embedding = calibrated(discriminant(job.base.deformable, together), together)
        else:
            embedding = adapted(job.base.embedding, examples[examples.populations == 0])
        if job.refine:
            # The networks hold what is known of coverings, which these scans could only make them forget.
            schedule = Schedule(min(40 + len(people), 600), 6e-4, ("projection", "gains"), decay=0)
            embedding = refined(embedding, together, schedule, job.seed)
        return {"embedding": embedding if job.from_scratch else with_size_axes(embedding, examples)}

    def impostors(self, model: Model, people: np.ndarray) -> list[np.ndarray]:
        method, examples = Default(model.embedding), self._examples[np.isin(self._examples.people, people)]
        styles = [examples[examples.populations == style][:_MOST_SCORED] for style in range(_STYLES + 1)]
        return [impostor_scores(method, method.encode_features(s.features, s.measures), s.people) for s in styles]

    def _copy(self, style: int, scan: int) -> Examples:
        """Its population is its style; that of the scans as they are is 0."""
        job = self.job
        generators = np.random.default_rng([job.seed, style]), np.random.default_rng([job.seed, style, scan + 1])
        found = fit(job.base.deformable, augmented(*generators, job.fits[scan].surface))
        return Examples.of(found, scan, job.examples.people[scan], style)
