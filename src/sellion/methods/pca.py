"""Russ et al.'s recognition by principal components of the corresponded face (their sections 3.1 and 4.2)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from sellion.errors import NoFaceError
from sellion.methods import distances
from sellion.methods.method import Method, as_row
from sellion.model.parts import Eigenfaces, Reference
from sellion.registration.correspond import Procedure, Scaling, Search, correspond
from sellion.registration.fit import Fit

_STEP_MM = 0.125
_FARTHEST = 2.8  # times the training faces' usual distance from their mean


@dataclass(frozen=True)
class Pca(Method):
    reference: Reference
    eigenfaces: Eigenfaces
    share: float = 1.0  # of the coefficients, the most important first
    metric: Literal["cosine", "l2"] = "cosine"
    search: Search = "normal"
    scaling: Scaling = "vertical"

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1:
            raise ValueError("share must be above 0 and at most 1")

    @property
    def width(self) -> int:  # type: ignore[override]
        return max(round(self.share * len(self.eigenfaces.axes)), 1)

    def encode(self, fit: Fit) -> np.ndarray:
        row = self.encode_points(self.points(fit))
        # A model of format 1 scales by the nose. Far from its mean, that one direction makes all cosines approach 1.
        is_far = np.linalg.norm(row * _STEP_MM) > _FARTHEST * np.linalg.norm(self.eigenfaces.spreads)
        if is_far and Procedure(*self.eigenfaces.procedure).scale == "nose":
            raise NoFaceError("the face is too unlike those that this pca model learned; train it again", "unusual")
        return row

    def points(self, fit: Fit) -> np.ndarray:
        """The face's match for each vertex of the reference."""
        return correspond(self._part, fit, Procedure(*self.eigenfaces.procedure), self.scaling, self.search)

    @cached_property
    def _part(self) -> Reference:
        return self.reference.down_to(self.eigenfaces.reach_mm.item(), self.eigenfaces.rise.item())

    def encode_points(self, points: np.ndarray) -> np.ndarray:
        return as_row(self.eigenfaces.coefficients(points, self.width) / _STEP_MM)

    def scores(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Equation 8 or the L2 norm, negated."""
        measure, unit = (distances.cosine, 1) if self.metric == "cosine" else (distances.euclidean, _STEP_MM)
        apart = measure(probes, references)
        apart *= -unit
        return apart
