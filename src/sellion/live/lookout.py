"""Watches the doorway while no face is followed. A search costs many frames' time, so it decides when one is due."""

import math

import numpy as np

from sellion.errors import NoFaceError
from sellion.live.hints import Hint
from sellion.registration.heads import Head, heads_in, thinned, thinned_depth
from sellion.registration.quality import COARSEST_PIXEL_MM
from sellion.registration.search import Faceless
from sellion.scans.scan import Scan

# Frames from one search to the next: at first, since noise hides a far face in some; while someone stirs; while
# something else moves; and while nothing does.
_AT_FIRST, _FOR_A_PERSON, _FOR_A_CHANGE, _FOR_NOTHING = 1, 3, 8, 150
_FIRST_FRAMES, _REMEMBERED_FRAMES, _STILL_FRAMES = 6, 12, 45
_ABOUT_A_HEAD = np.array([[-90, -90, 0], [90, 90, 0]])
_CLOSE_UP = 1 / 5  # of the image's width: a head so large may have its shoulders out of view
_HEAD_MM, _ELBOW_ROOM_MM, _CHANGE_MM = 160.0, 200.0, 110.0


class Lookout:
    def __init__(self) -> None:
        self._searched: np.ndarray | None = None  # the thinned depth that last gave no face
        self._waited = self._stayed = self._still = 0
        self._place: np.ndarray | None = None  # where somebody was last, in mm in the camera frame
        self._trusted: float = 0  # for this many more frames, since furniture can look like a person for a moment
        self._remedy = Hint.TURNED
        self.error: NoFaceError | None = None  # of the latest search that saw someone

    @property
    def hint(self) -> Hint:
        is_furniture = self._still > _STILL_FRAMES and self._remedy in (Hint.TURNED, Hint.COVERED, Hint.TOO_FAR)
        return Hint.NOBODY if self._place is None or is_furniture else self._remedy

    def is_due(self, scan: Scan, unit_mm: float) -> bool:
        self._waited, self._stayed, self._trusted = self._waited + 1, self._stayed + 1, self._trusted - 1
        if self._place is None or self._trusted < 0 or not is_taken(scan, unit_mm, self._place):
            self._place, self._remedy, self._stayed, self._trusted = None, Hint.TURNED, 0, 0
        if head := next((head for head in heads_in(scan, unit_mm) if _is_a_person(scan, head)), None):
            self._place, self._trusted = head.place, max(self._trusted, _REMEMBERED_FRAMES)
        depth = thinned_depth(scan, unit_mm)[0][::2, ::2]
        stirs = self._place is not None and _has_stirred(scan, depth, self._searched, self._place)
        self._still = 0 if stirs or self._place is None else self._still + 1
        if self._place is not None and self._stayed < _FIRST_FRAMES and self._still < _FIRST_FRAMES / 2:
            interval = _AT_FIRST
        elif stirs:
            interval = _FOR_A_PERSON
        else:
            interval = _FOR_A_CHANGE if _has_come(scan, depth, self._searched) else _FOR_NOTHING
        if self._searched is not None and self._waited < interval:
            return False
        self._searched, self._waited = depth, 0
        return True

    def missed(self, scan: Scan, unit_mm: float, error: NoFaceError) -> None:
        """A search gave no face. It may have seen someone whose head has no outline, such as one who is too near."""
        if isinstance(error, Faceless) and self._still and self._remedy == Hint.COVERED:
            return  # a covered face is glimpsed in some frames only, and this head has not turned since
        if (reason := error.guess if isinstance(error, Faceless) else error.reason) != "no_face":
            self._remedy, self.error = Hint.for_refusal(reason), error.with_traceback(None)
            if self._place is None:
                points = thinned(scan).reshape(-1, 3) * unit_mm
                self._place = points[np.argsort(points[:, 2])[min(20, len(points) - 1)]]
            if not isinstance(error, Faceless) and reason != "too_far":
                self._trusted = max(self._trusted, _REMEMBERED_FRAMES)

    def found(self, nose: np.ndarray) -> None:
        """If this face is lost, the search for it starts at once."""
        self._place, self._remedy, self._searched, self._stayed, self._trusted = nose, Hint.TURNED, None, 0, math.inf


def _has_come(scan: Scan, depth: np.ndarray, earlier: np.ndarray | None) -> bool:
    """Whether something of a face's size is in range now, and was not."""
    assert scan.camera
    if earlier is None or earlier.shape != depth.shape:
        return True
    come = (depth < COARSEST_PIXEL_MM * scan.camera.fx) & ~(earlier < depth + _CHANGE_MM)
    come = come[1:, 1:] & come[:-1, 1:] & come[1:, :-1] & come[:-1, :-1]  # edges flicker
    cell_mm = depth[1:, 1:][come] * (scan.shape[1] / depth.shape[1] / scan.camera.fx)
    return bool(cell_mm @ cell_mm > (_CHANGE_MM * 0.7) ** 2)


def _has_stirred(scan: Scan, depth: np.ndarray, earlier: np.ndarray | None, place: np.ndarray) -> bool:
    """Whether the head at a place has moved or turned, or been uncovered."""
    if earlier is None or earlier.shape != depth.shape:
        return True
    box = np.multiply(scan.box_around(place + _ABOUT_A_HEAD), depth.shape[1] / scan.shape[1])
    left, top, right, bottom = box.astype(int)
    now, then = depth[top : bottom + 1, left : right + 1], earlier[top : bottom + 1, left : right + 1]
    on_head = np.fmin(now, then) < place[2] + _ELBOW_ROOM_MM
    return bool(np.sum(on_head & (np.abs(now - then) > 4 + 1e-5 * place[2] ** 2)) > on_head.sum() / 12)


def _is_a_person(scan: Scan, head: Head) -> bool:
    assert scan.camera
    return head.has_body or _HEAD_MM * scan.camera.fx / head.place[2] > _CLOSE_UP * max(scan.shape)


def is_taken(scan: Scan, unit_mm: float, place: np.ndarray) -> bool:
    """Whether a head, or something before it, is still there."""
    left, top, right, bottom = scan.box_around(place + np.array([[-60, -60, 0], [60, 60, 0]]))
    near = scan.depth[top:bottom:3, left:right:3] * unit_mm < place[2] + _ELBOW_ROOM_MM
    return bool(near.sum() > near.size / 3)
