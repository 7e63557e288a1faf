"""Watches the doorway while no face is followed. A search costs many frames' time, so it decides when one is due."""

from collections import deque

import numpy as np

from sellion.errors import NoFaceError
from sellion.live.hints import Hint
from sellion.registration.heads import Head, heads_in, thinned
from sellion.registration.search import Faceless
from sellion.scans.scan import Scan

_FOR_A_PERSON, _FOR_ANYTHING = 3, 15  # frames from one search to the next
_EAGER = 6  # first frames of a person, each of which is searched, since noise hides a far face in some
_CLOSE_UP = 1 / 5  # of the image's width: a head so large may have its shoulders out of view
_HEAD_MM, _ELBOW_ROOM_MM = 160.0, 200.0


class Lookout:
    def __init__(self) -> None:
        self._faceless: deque[np.ndarray] = deque(maxlen=16)  # the places of head-like things, such as a lamp
        self._waited = _FOR_ANYTHING
        self._place: np.ndarray | None = None  # where somebody was last, in mm in the camera frame
        self._remedy, self._eager = Hint.TURNED, _EAGER
        self.error: NoFaceError | None = None  # of the latest search that saw someone

    @property
    def hint(self) -> Hint:
        return Hint.NOBODY if self._place is None else self._remedy

    def is_due(self, scan: Scan, unit_mm: float) -> bool:
        heads = heads_in(scan, unit_mm)
        new = [head.place for head in heads if not any(map(head.is_at, self._faceless))]
        if self._place is not None and not is_taken(scan, unit_mm, self._place):
            self._place, self._remedy, self._eager = None, Hint.TURNED, _EAGER
        self._place = next((head.place for head in heads if _is_a_person(scan, head)), self._place)
        self._waited += 1
        self._eager -= self._place is not None
        if not new and self._waited < (
            _FOR_ANYTHING if self._place is None else 1 if self._eager > 0 else _FOR_A_PERSON
        ):
            return False
        self._waited = 0
        self._faceless.extend(new)
        return True

    def missed(self, scan: Scan, unit_mm: float, error: NoFaceError) -> None:
        """A search gave no face. It may have seen someone whose head has no outline, such as one who is too near."""
        if (reason := error.guess if isinstance(error, Faceless) else error.reason) != "no_face":
            self._remedy, self.error = Hint.for_refusal(reason), error.with_traceback(None)
            if self._place is None:
                points = thinned(scan)[0].reshape(-1, 3) * unit_mm
                self._place = points[np.argsort(points[:, 2])[min(20, len(points) - 1)]]

    def found(self, nose: np.ndarray) -> None:
        """If this face is lost, the search for it starts at once."""
        self._place, self._remedy, self._waited, self._eager = nose, Hint.TURNED, _FOR_ANYTHING, _EAGER
        self._faceless.clear()


def _is_a_person(scan: Scan, head: Head) -> bool:
    assert scan.camera
    return head.has_body or _HEAD_MM * scan.camera.fx / head.place[2] > _CLOSE_UP * max(scan.points.shape)


def is_taken(scan: Scan, unit_mm: float, place: np.ndarray) -> bool:
    """Whether a head, or something before it, is still there."""
    left, top, right, bottom = scan.box_around(place + np.array([[-60, -60, 0], [60, 60, 0]]))
    near = scan.points[top:bottom:3, left:right:3, 2] * unit_mm < place[2] + _ELBOW_ROOM_MM
    return bool(near.sum() > near.size / 3)
