"""Learns Russ et al.'s principal components."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sellion.batch import run_all
from sellion.geometry.pca import in_8_bits, principal_axes
from sellion.methods.pca import Pca
from sellion.model.model import Model
from sellion.model.parts import Eigenfaces, Reference
from sellion.registration.correspond import PUBLISHED, Procedure, correspond
from sellion.registration.fit import Fit
from sellion.training.learner import PRIOR_SCANS, Job, Learner
from sellion.training.thresholds import impostor_scores

_AXES, _MOST_AXES = 90, 400


class Recipe(NamedTuple):
    """How one set of principal components is learned."""

    reach_mm: float  # how far below the nose tip the reference reaches
    procedure: Procedure
    axes: int = _AXES
    rise: float = 0  # of its lower edge, over the cheeks


# Recognition leaves out the mouth and lower cheeks, which move too much.
# A synthesised face keeps its nose tip at the origin.
UPPER_FACE, WHOLE_FACE = Recipe(12.0, Procedure(), rise=0.5), Recipe(np.inf, Procedure(origin="tip"))
AS_PUBLISHED = Recipe(np.inf, PUBLISHED, _MOST_AXES)


class PcaLearner(Learner):
    name = "pca"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._recipes = {"whole_face": WHOLE_FACE, "upper_face": UPPER_FACE}
        if job.published:
            self._recipes = dict.fromkeys(self._recipes, AS_PUBLISHED)
        self._points = {each: corresponded(job.base.reference, job.fits, each) for each in set(self._recipes.values())}

    def parts(self, people: np.ndarray) -> dict[str, Any]:
        job, chosen = self.job, np.isin(self.job.fitted_people, people)
        if job.published:  # one scan of each person, and the fits hold everyone's first before anyone's second
            chosen &= np.arange(len(chosen)) < len(np.unique(job.fitted_people))
        return {
            part: learn_eigenfaces(
                self._points[recipe][chosen], recipe, None if job.new_reference else getattr(job.base, part)
            )
            for part, recipe in self._recipes.items()
        }

    def impostors(self, model: Model, people: np.ndarray) -> list[np.ndarray]:
        chosen, method = np.isin(self.job.fitted_people, people), Pca(model.reference, model.upper_face)
        rows = map(method.encode_points, self._points[self._recipes["upper_face"]][chosen])
        return [impostor_scores(method, rows, self.job.fitted_people[chosen])]


def corresponded(reference: Reference, fits: Sequence[Fit], recipe: Recipe) -> np.ndarray:
    """(N, V, 3): each face's match to the recipe's part of the reference."""
    part = reference.down_to(recipe.reach_mm, recipe.rise)
    return np.array(list(run_all(lambda one: correspond(part, one, recipe.procedure), fits)))


def learn_eigenfaces(points: np.ndarray, recipe: Recipe, prior: Eigenfaces | None = None) -> Eigenfaces:
    """From what `corresponded` gives. A `prior` on the same reference adds the variation that few scans lack."""
    faces = points.reshape(len(points), -1)
    mean = faces.mean(0)
    deviations = (faces - mean) / np.float32(np.sqrt(len(faces)))
    if prior is not None:
        own = len(faces) / (len(faces) + PRIOR_SCANS)
        earlier = prior.axes * prior.spreads[:, None]
        deviations = np.concatenate([deviations * own**0.5, earlier * (1 - own) ** 0.5])
        mean = prior.mean + (mean - prior.mean) * len(faces) / (len(faces) + 1)
    axes, spreads = principal_axes(deviations, recipe.axes)
    spreads *= len(deviations) ** 0.5
    reach, rise, procedure = map(np.array, (recipe.reach_mm, recipe.rise, recipe.procedure))
    return Eigenfaces(reach, rise, mean, *in_8_bits(axes), spreads, procedure)
