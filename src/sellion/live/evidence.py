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

    def state(self) -> tuple[float, Hint]:
        """The progress, which is 1 when the views are enough, and how to make more."""
        views = self.views
        if not views:
            return 0, Hint.HOLD_STILL
        # A head seen from one side lacks the other, which it may yet show.
        frontal = min(view.turned_degrees for view in views) < _FRONTAL_DEGREES
        approaching = views[-_APPROACH_VIEWS:][0].nose[2] - views[-1].nose[2] > _APPROACH_MM
        ample = min(_ampleness(views), 1 if frontal else 0.9)
        return max(ample, len(views) / (PATIENCE + approaching)), Hint.HOLD_STILL if frontal else Hint.TURNED


class Sweep:
    """The latest views from each direction, of someone who turns their head to both sides."""

    def __init__(self, views: Iterable[View] = ()) -> None:
        self._steps: dict[int, deque[tuple[int, View]]] = defaultdict(lambda: deque(maxlen=_VIEWS_A_STEP))
        self._count = 0
        for view in views:
            self.add(view)

    @property
    def views(self) -> list[View]:
        return [view for _, view in sorted(pair for step in self._steps.values() for pair in step)]

    def add(self, view: View) -> None:
        self._count += 1
        if is_ample_at_best(view):
            self._steps[round(_yaw(view) / _STEP_DEGREES)].append((self._count, view))

    def state(self) -> tuple[float, Hint]:
        views = self.views
        if not views or max(number for step in self._steps.values() for number, _ in step) < self._count:
            return self._progress(views), Hint.TOO_FAR
        yaws = list(map(_yaw, views))
        to_left, to_right = max(yaws) < _SWEEP_DEGREES, min(yaws) > -_SWEEP_DEGREES
        if to_left and to_right:
            return self._progress(views), Hint.TURN_RIGHT if yaws[-1] < -_SWEEP_DEGREES / 2 else Hint.TURN_LEFT
        return self._progress(views), Hint.TURN_LEFT if to_left else Hint.TURN_RIGHT if to_right else Hint.TURNED

    def _progress(self, views: list[View]) -> float:
        if not views:
            return 0
        yaws = list(map(_yaw, views))
        sides = sum(min(max(way * yaw for yaw in [0, *yaws]) / _SWEEP_DEGREES, 1) for way in (1, -1))
        frontal = min(view.turned_degrees for view in views) < _FRONTAL_DEGREES
        return (2 * sides + frontal * max(_ampleness(views), min(len(views) / PATIENCE, 1))) / 5


def is_ample_at_best(view: View) -> bool:
    """Whether a second of such views would be ample, or nearly."""
    return coarseness([view] * PATIENCE) < 1.5 * _AMPLE


def _ampleness(views: list[View]) -> float:
    return min(len(views) / _FEWEST, (_AMPLE / coarseness(views)) ** 2, 1)


def _yaw(view: View) -> float:
    """Towards the head's own left, from the line to the camera."""
    return math.degrees(math.atan2(-view.sensor[0], view.sensor[2]))
