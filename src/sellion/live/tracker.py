"""One fused face for each person who comes before a depth camera."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sellion.errors import NoFaceError, ScanError
from sellion.fusion.burst import SQUARE_ENOUGH_DEGREES, clustered, face_of
from sellion.fusion.following import Follower
from sellion.fusion.likeness import Group, Likeness, likeness_of
from sellion.fusion.surfaces import realigned
from sellion.fusion.views import COARSEST, View, coarseness
from sellion.geometry.rigid import apply
from sellion.live.buffers import PATIENCE, Glance, Sweep
from sellion.live.hints import Hint
from sellion.live.lookout import Lookout, is_taken
from sellion.recognizer import Recognizer
from sellion.registration.face import Face, Pose
from sellion.registration.quality import COARSEST_PIXEL_MM
from sellion.registration.units import likely_units
from sellion.results import Frames
from sellion.scans.scan import Scan
from sellion.scans.units import UNKNOWN, millimetres

Box = tuple[int, int, int, int]

_GONE_AFTER = 8  # frames with nobody in their place
_CHECKED_AFTER = 45  # frames, that whoever stays is still the same person
_OUTLINE = np.array([[-62.0, 45, -55], [62, 45, -55], [0, 85, -25], [0, -72, -20], [-45, -45, -50], [45, -45, -50]])
_SMALLEST_REGION_PX = 32
_JUMP_FACTOR = 2.5
_JUMPS = np.array([5.0, 0.4])  # of the outline in mm, and of the weights of identity, for each mm of noise
_FINE_ENOUGH = 1.8  # the coarseness up to which one view's shape tells two people apart


@dataclass(frozen=True)
class Sighting:
    """What one frame shows."""

    hint: Hint
    box: Box | None = None  # the face's left, top, right and bottom, in the frame's pixels
    pose: Pose | None = None
    progress: float = 0.0  # from 0 to 1: how much of what is needed has been seen
    face: Face | None = None  # given once for each arrival
    problem: NoFaceError | None = None  # for the operator, where the hint is `unusable`


@dataclass
class _Served:
    """Someone who has had their face, and has not left."""

    group: Group
    place: np.ndarray
    unconfirmed: bool = False  # whether the face in view may be another's, since it jumped or was lost
    unchecked: int = 0  # frames
    absent: int = 0


class Tracker:
    """Follows the nearest head through one camera's frames. It has state: give each camera, and thread, its own.

    Args:
        recognizer: by default, the default method and the shipped model.
        region: the left, top, right and bottom, in pixels, of the part of each frame to look at.
        sweep: whether to guide a turn of the head to both sides, as for enrolment.
    """

    def __init__(
        self, recognizer: Recognizer | None = None, *, region: Sequence[float] | None = None, sweep: bool = False
    ) -> None:
        self.recognizer = recognizer or Recognizer()
        self._region = None if region is None else _checked(region)
        self._new_buffer: type[Glance | Sweep] = Sweep if sweep else Glance
        self._follower, self._lookout, self._motion = Follower(self.recognizer.model), Lookout(), _Motion()
        self._unseen = 0  # frames since the last with a face
        self.again()

    def again(self) -> None:
        """Starts afresh with whoever is there, so that they get another face. Each is another chance for a stranger."""
        self._served: _Served | None = None
        self._buffer: Glance | Sweep = self._new_buffer()  # while someone is served, it checks that they still are
        self._unused: Counter[str] = Counter()
        self._refusal: NoFaceError | None = None

    def update(self, scan: Scan) -> Sighting:
        """Takes the camera's next frame."""
        if not isinstance(scan, Scan) or not scan.camera or scan.unit == UNKNOWN:
            raise ScanError(
                "only depth frames with a calibration and a true scale can be followed, not meshes or clouds"
            )
        part = self._follower.in_depth(scan.cropped(self._region) if self._region else scan)
        view = self._subject(part)
        if self._motion.breaks_at(view):
            self._break(view)
        if self._served:
            self._update_presence(self._served, part, view)
        if not view:
            return self._without_face()

        outline = apply(view.camera_from_face, _OUTLINE * self._follower.size)
        if fault := _fault(part, view, outline):
            self._unused[fault.value] += 1
        elif not self._served or self._served.unconfirmed or self._served.unchecked > _CHECKED_AFTER:
            self._buffer.add(view)
        face = self._conclude(view)
        if self._served and not self._served.unconfirmed:
            progress, hint = 1.0, Hint.DONE
        else:
            refused = Hint.for_refusal(self._refusal.reason) if self._refusal else None
            progress, hint = self._buffer.progress, fault or refused or self._buffer.hint
        pose = Pose.of(np.linalg.inv(view.camera_from_face), in_camera_frame=True)
        return Sighting(
            hint, scan.box_around(outline), pose, progress, face, self._refusal if hint is Hint.UNUSABLE else None
        )

    def _subject(self, scan: Scan) -> View | None:
        view = self._follower.follow(scan)
        if not view and self._lookout.is_due(scan, unit_mm := self._unit_mm(scan)):
            try:
                view = self._follower.search(scan)
            except NoFaceError as error:
                self._lookout.missed(scan, unit_mm, error)
        if view:
            self._lookout.found(view.nose)
        self._unseen = 0 if view else self._unseen + 1
        return view

    def _unit_mm(self, scan: Scan) -> float:
        found = self._follower.found
        return millimetres(scan.unit or (found.unit if found else next(iter(likely_units(scan)), "mm")))

    def _break(self, view: View | None) -> None:
        """From here on, the face may be someone else's."""
        earlier = self._buffer.views
        if self._served:
            self._served.unconfirmed, self._buffer = True, Glance()
            self._unused.clear()
        elif view and earlier and any(coarseness([each]) > _FINE_ENOUGH for each in [*earlier, view]):
            self._unused["earlier"] += len(earlier)
            self._buffer = self._new_buffer()

    def _update_presence(self, served: _Served, scan: Scan, view: View | None) -> None:
        served.unchecked += 1
        if view and not served.unconfirmed:
            served.place, served.absent = view.nose, 0
        else:
            served.absent = 0 if is_taken(scan, self._unit_mm(scan), served.place) else served.absent + 1
        if served.absent >= _GONE_AFTER and not (view and self._buffer.views):
            self.again()

    def _without_face(self) -> Sighting:
        hint = self._lookout.hint
        if hint is not Hint.NOBODY:
            self._unused[hint.value] += 1
        elif self._unseen >= _GONE_AFTER and not self._served:
            self.again()
        problem = self._lookout.error if hint is Hint.UNUSABLE else None
        return Sighting(hint, progress=self._buffer.progress * (hint is not Hint.NOBODY), problem=problem)

    def _conclude(self, view: View) -> Face | None:
        """Acts on the buffered views, if there are enough."""
        if self._served and self._buffer.progress >= 1:
            model, views = self.recognizer.model, self._buffer.views
            now = Group.of(model, *realigned(model.deformable, views, self._follower.size))
            if likeness_of(model, self._served.group, now) is Likeness.OTHER:
                self._served, self._buffer = None, self._new_buffer(views)
            else:
                self._served, self._buffer = _Served(self._served.group, view.nose), Glance()
        return self._face(view) if not self._served and self._buffer.progress >= 1 else None

    def _face(self, view: View) -> Face | None:
        model, views = self.recognizer.model, self._buffer.views
        clusters = clustered(model, views, self._follower.size, latest=True)
        if len(clusters.kept) < len(views):
            self._unused.update(someone_else=len(clusters.others), unlike=len(clusters.unlike))
            self._buffer = self._new_buffer(clusters.kept)
            if self._buffer.progress < 1:
                return None
        try:
            face = face_of(model, clusters.kept, clusters.size, Frames(len(clusters.kept), dict(+self._unused)))
            self.recognizer.extract(face)
        except NoFaceError as error:
            self._unused[error.reason] += len(clusters.kept)
            self._buffer, self._refusal = self._new_buffer(), error.with_traceback(None)
            self._follower.let_go()
            return None
        self.again()
        self._served, self._buffer = _Served(Group.fitted(face.fit, clusters.kept), view.nose), Glance()
        return face


class _Motion:
    """Notices a face that is lost, is found, or is suddenly elsewhere or of another shape."""

    def __init__(self) -> None:
        self._last: View | None = None
        self._steps: deque[np.ndarray] = deque(maxlen=5)

    def breaks_at(self, view: View | None) -> bool:
        last, self._last = self._last, view
        if not (last and view):
            self._steps.clear()
            return bool(last or view)
        moves = apply(view.camera_from_face - last.camera_from_face, _OUTLINE)
        step = np.array([np.linalg.norm(moves, axis=1).mean(), np.linalg.norm(view.identity - last.identity)])
        usual = np.max(self._steps, 0) if self._steps else np.array([6, np.inf])
        self._steps.append(step)
        return bool((step > _JUMP_FACTOR * usual + _JUMPS * max(view.noise_mm, 1)).any())


def _fault(scan: Scan, view: View, outline: np.ndarray) -> Hint | None:
    """Why a view of the face can't be used."""
    assert scan.camera
    pixels, size = scan.camera.pixels_of(outline), np.array(scan.shape[::-1])
    extent = np.ptp(pixels, axis=0)
    if view.is_clipped or (extent > 1.1 * size).any():
        return Hint.TOO_NEAR
    if (np.maximum(-pixels.min(0), pixels.max(0) - size) > extent / 8).any():
        return Hint.OFF_CENTRE
    if view.pixel_mm > COARSEST_PIXEL_MM or coarseness([view] * PATIENCE) > 1.3 * COARSEST:
        return Hint.TOO_FAR
    return Hint.TURNED if view.turned_degrees > SQUARE_ENOUGH_DEGREES else None


def _checked(region: Sequence[float]) -> Box:
    left, top, right, bottom = map(round, region) if len(region) == 4 else (0, 0, 0, 0)
    if min(left, top) < 0 or min(right - left, bottom - top) < _SMALLEST_REGION_PX:
        raise ValueError(
            f"a region is (left, top, right, bottom) in pixels, {_SMALLEST_REGION_PX} or more each way; got {region}"
        )
    return left, top, right, bottom
