"""Faces from the PCA model (Russ et al., section 4.1)."""

from dataclasses import dataclass

import numpy as np

from sellion.model.model import Model
from sellion.registration.correspond import Procedure, correspond
from sellion.registration.fit import Fit


@dataclass(frozen=True)
class Synthesis:
    vertices: np.ndarray  # on the reference's triangles
    coefficients: int
    original: np.ndarray | None = None  # the scan in correspondence, if it came from one

    @property
    def error_mm(self) -> float | None:
        """The root mean square distance from each vertex to its match on the scan."""
        return None if self.original is None else float(np.sqrt(((self.vertices - self.original) ** 2).sum(1).mean()))


def rebuilt(model: Model, fit: Fit, count: int | None = None) -> Synthesis:
    """A scan's face from its first `count` coefficients, or from all."""
    points = correspond(model.reference, fit, Procedure(*model.whole_face.procedure))
    coefficients = model.whole_face.coefficients(points, count or len(model.whole_face.axes))
    return Synthesis(model.whole_face.face(coefficients), len(coefficients), points)


def random_face(model: Model, rng: np.random.Generator, count: int | None = None) -> Synthesis:
    coefficients = rng.normal(0, model.whole_face.spreads[:count])
    return Synthesis(model.whole_face.face(coefficients), len(coefficients))
