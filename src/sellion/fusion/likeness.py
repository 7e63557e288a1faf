"""Whether the parts of a burst show one person."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from sellion.fusion.surfaces import fused
from sellion.fusion.views import View
from sellion.methods.default import Default
from sellion.methods.method import Method
from sellion.model.model import Model
from sellion.model.parts import Thresholds
from sellion.registration.fit import Fit, fit
from sellion.results import CLEARLY_OTHER_FMR

_APART_FMR, _ALIKE_FMR, _BEYOND_DOUBT_FMR = 1e-2, 1e-3, 1e-6
_SHORTFALL_DECADES = 8.3  # of the false match rate: one person's parts seldom score further below their own scores
_GRIMACE = 1.0  # a change of expression that can cost someone the match with themselves
_APART, _BY_CHANCE, _FAR_APART = 1.05, 3.0, 1.5


class Likeness(Enum):
    SAME = auto()  # or too poorly seen to tell
    UNLIKE = auto()  # in doubt. A blend of two people would match both, so such parts are not merged
    OTHER = auto()


@dataclass(frozen=True)
class Group:
    """Some views, fused."""

    fit: Fit
    identity: np.ndarray  # a row for each view
    expression: float

    @classmethod
    def of(cls, model: Model, views: Sequence[View], size: float) -> "Group":
        return cls.fitted(fit(model.deformable, fused(views, size, keep_pattern=True)), views)

    @classmethod
    def fitted(cls, found: Fit, views: Sequence[View]) -> "Group":
        return cls(
            found, np.array([view.identity for view in views]), float(np.mean([view.expression for view in views]))
        )


def likeness(method: Method, thresholds: Thresholds, a: np.ndarray, b: np.ndarray, apart: float = 0) -> Likeness:
    """Of two rows. A low score counts only against parts that were seen well enough to score high, or lie `apart`."""
    rows, threshold = np.array([a, b]), thresholds.threshold
    scores = method.scores(rows, rows)
    if isinstance(method, Default):
        expected = scores.diagonal().min() - _SHORTFALL_DECADES * (threshold(_ALIKE_FMR / 10) - threshold(_ALIKE_FMR))
        same, other = min(expected, threshold(_BEYOND_DOUBT_FMR)), threshold(_ALIKE_FMR)
        same = max(same, threshold(_ALIKE_FMR if apart > _FAR_APART else _APART_FMR)) if apart > 1 else same
    else:  # a distance says nothing of how well a face was seen
        same, other = threshold(_ALIKE_FMR), threshold(CLEARLY_OTHER_FMR)
    return Likeness.SAME if scores[0, 1] >= same else Likeness.OTHER if scores[0, 1] < other else Likeness.UNLIKE


def likeness_of(model: Model, a: Group, b: Group) -> Likeness:
    """The default method judges, whichever method then recognises the face."""
    method, thresholds = Default(model.embedding), model.thresholds.default
    rows = np.array([method.encode(a.fit), method.encode(b.fit)])
    verdict = likeness(method, thresholds, rows[0], rows[1], _apartness(a.identity, b.identity))
    if verdict is Likeness.OTHER and abs(a.expression - b.expression) > _GRIMACE:
        is_near = method.scores(rows[:1], rows[1:])[0, 0] > thresholds.threshold(CLEARLY_OTHER_FMR)
        return Likeness.UNLIKE if is_near else verdict
    return verdict


def _apartness(a: np.ndarray, b: np.ndarray) -> float:
    """Over 1 if two groups of views differ by more than their views do among themselves, beyond what chance gives."""
    if (freedom := len(a) + len(b) - 2) < 6:
        return 0
    scatter = (a.var(0).sum() * len(a) + b.var(0).sum() * len(b)) / freedom + 1e-9
    return float(np.sum((a.mean(0) - b.mean(0)) ** 2) / scatter / (_APART + _BY_CHANCE * (1 / len(a) + 1 / len(b))))
