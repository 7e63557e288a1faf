"""Learns Russ et al.'s principal components."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sellion.batch import run_all
from sellion.geometry.pca import principal_axes
from sellion.methods.pca import Pca
from sellion.model.model import Model
from sellion.model.parts import Eigenfaces, Reference
from sellion.registration.correspond import correspond
from sellion.registration.fit import Fit
from sellion.training.learner import PRIOR_SCANS, Job, Learner
from sellion.training.thresholds import impostor_scores

# How far below the nose tip the reference reaches. Recognition leaves out the mouth, which moves too much.
WHOLE_FACE_MM, UPPER_FACE_MM = np.inf, 16.0
_REACHES_MM = {"whole_face": WHOLE_FACE_MM, "upper_face": UPPER_FACE_MM}
_AXES = 90


class PcaLearner(Learner):
    name = "pca"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._points = {part: corresponded(job.base.reference, job.fits, mm) for part, mm in _REACHES_MM.items()}

    def parts(self, people: np.ndarray) -> dict[str, Any]:
        job, chosen = self.job, np.isin(self.job.fitted_people, people)
        return {
            part: learn_eigenfaces(
                self._points[part][chosen], mm, None if job.new_reference else getattr(job.base, part)
            )
            for part, mm in _REACHES_MM.items()
        }

    def impostors(self, model: Model, people: np.ndarray) -> list[np.ndarray]:
        chosen, method = np.isin(self.job.fitted_people, people), Pca(model.reference, model.upper_face)
        rows = map(method.encode_points, self._points["upper_face"][chosen])
        return [impostor_scores(method, rows, self.job.fitted_people[chosen])]


def corresponded(reference: Reference, fits: Sequence[Fit], reach_mm: float) -> np.ndarray:
    """(N, V, 3): each face's match to the reference down to `reach_mm`."""
    part = reference.down_to(reach_mm)
    return np.array(list(run_all(lambda one: correspond(part, one.surface.heights, one.landmarks)[0], fits)))


def learn_eigenfaces(
    points: np.ndarray, reach_mm: float, prior: Eigenfaces | None = None, count: int = _AXES
) -> Eigenfaces:
    """From what `corresponded` gives. A `prior` on the same reference adds the variation that few scans lack."""
    faces = points.reshape(len(points), -1)
    mean = faces.mean(0)
    deviations = (faces - mean) / np.float32(np.sqrt(len(faces)))
    if prior is not None:
        own = len(faces) / (len(faces) + PRIOR_SCANS)
        earlier = prior.axes * prior.spreads[:, None]
        deviations = np.concatenate([deviations * own**0.5, earlier * (1 - own) ** 0.5])
        mean = prior.mean + (mean - prior.mean) * len(faces) / (len(faces) + 1)
    axes, spreads = principal_axes(deviations, count)
    return Eigenfaces(np.array(reach_mm), mean, axes, spreads * len(deviations) ** 0.5)
