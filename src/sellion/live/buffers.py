"""The views gathered towards one decision, and whether they are enough."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

from sellion.fusion.views import View, coarseness
from sellion.live.hints import Hint

_FEWEST, PATIENCE = 5, 28  # views
_AMPLE = 0.75  # a coarseness at which more views would gain little
_FRONTAL_DEGREES = 25.0
_APPROACH_VIEWS, _APPROACH_MM = 10, 70.0
_SWEEP_DEGREES, _STEP_DEGREES, _VIEWS_A_STEP = 20.0, 8.0, 5


class Glance:
    """The latest views of someone who looks at the camera."""

    def __init__(self, views: Iterable[View] = ()) -> None:
        self._views = deque(views, PATIENCE)

    @property
    def views(self) -> list[View]:
        """The latest last."""
        return list(self._views)

    def add(self, view: View) -> None:
        self._views.append(view)

    @property
    def progress(self) -> float:
        """1 when the views are enough. A head seen from one side may yet turn, and one that walks come nearer."""
        if not (views := self.views):
            return 0.0
        approaching = views[-_APPROACH_VIEWS:][0].nose[2] - views[-1].nose[2] > _APPROACH_MM
        return float(
            max(min(_ampleness(views), 1 if _is_frontal(views) else 0.9), len(views) / (PATIENCE + approaching))
        )

    @property
    def hint(self) -> Hint:
        return Hint.HOLD_STILL if not self._views or _is_frontal(self.views) else Hint.TURNED


class Sweep:
    """The latest views from each direction, of someone who turns their head to both sides."""

    def __init__(self, views: Iterable[View] = ()) -> None:
        self._steps: dict[int, deque[tuple[int, View]]] = defaultdict(lambda: deque(maxlen=_VIEWS_A_STEP))
        self._count, self._too_far = 0, False
        for view in views:
            self.add(view)

    @property
    def views(self) -> list[View]:
        return [view for _, view in sorted(pair for step in self._steps.values() for pair in step)]

    def add(self, view: View) -> None:
        self._count += 1
        self._too_far = coarseness([view] * PATIENCE) > 1.5 * _AMPLE
        if not self._too_far:
            self._steps[round(_yaw(view) / _STEP_DEGREES)].append((self._count, view))

    @property
    def progress(self) -> float:
        if not (views := self.views):
            return 0.0
        yaws = [0, *map(_yaw, views)]
        sides = min(max(yaws) / _SWEEP_DEGREES, 1) + min(-min(yaws) / _SWEEP_DEGREES, 1)
        return float(2 * sides + _is_frontal(views) * max(_ampleness(views), min(len(views) / PATIENCE, 1))) / 5

    @property
    def hint(self) -> Hint:
        if self._too_far:
            return Hint.TOO_FAR
        yaws = [0, *map(_yaw, self.views)]
        to_left, to_right = max(yaws) < _SWEEP_DEGREES, min(yaws) > -_SWEEP_DEGREES
        if to_right and (not to_left or yaws[-1] < -_SWEEP_DEGREES / 2):
            return Hint.TURN_RIGHT
        return Hint.TURN_LEFT if to_left else Hint.TURNED


def _is_frontal(views: list[View]) -> bool:
    return min(view.turned_degrees for view in views) < _FRONTAL_DEGREES


def _ampleness(views: list[View]) -> float:
    return min(len(views) / _FEWEST, (_AMPLE / coarseness(views)) ** 2, 1)


def _yaw(view: View) -> float:
    """Towards the head's own left, from the line to the camera."""
    return math.degrees(math.atan2(-view.sensor[0], view.sensor[2]))
