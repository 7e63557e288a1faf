"""One fused face for each person who comes before a depth camera."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sellion.errors import NoFaceError, ScanError
from sellion.fusion.burst import SQUARE_ENOUGH_DEGREES, face_of, parted
from sellion.fusion.following import Follower
from sellion.fusion.likeness import Group, Likeness, likeness_of
from sellion.fusion.surfaces import realigned
from sellion.fusion.views import COARSEST, View, coarseness
from sellion.geometry.rigid import apply
from sellion.live.evidence import PATIENCE, Glance, Sweep, is_ample_at_best
from sellion.live.hints import Hint
from sellion.live.lookout import Lookout
from sellion.recognizer import Recognizer
from sellion.registration.face import Face, Pose
from sellion.registration.quality import COARSEST_PIXEL_MM
from sellion.registration.register import Faceless
from sellion.results import Frames
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, millimetres

Box = tuple[int, int, int, int]

_GONE_AFTER = 8  # frames with nobody there
_CHECKED_AFTER = 45  # frames, that whoever stays is still the same person
_OUTLINE = np.array([[-62.0, 45, -55], [62, 45, -55], [0, 85, -25], [0, -72, -20], [-45, -45, -50], [45, -45, -50]])
_SMALLEST_REGION_PX = 32
_JUMP_FACTOR, _JUMPS = 2.5, np.array([5.0, 0.4])  # of the outline in mm, and of the traits, for each mm of noise


@dataclass(frozen=True)
class Sighting:
    """What one frame shows."""

    hint: Hint
    box: Box | None = None  # the face's left, top, right and bottom, in the frame's pixels
    pose: Pose | None = None
    progress: float = 0.0  # from 0 to 1: how much of what is needed has been seen
    face: Face | None = None  # given once for each arrival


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
        self._gathering: type[Glance | Sweep] = Sweep if sweep else Glance
        self._follower, self._lookout = Follower(self.recognizer.model), Lookout()
        self._last: View | None = None
        self._steps: deque[np.ndarray] = deque(maxlen=5)
        self._unit: Unit | None = None
        self._unseen, self._absent, self._staying = Hint.TURNED, 0, 0
        self.again()

    def again(self) -> None:
        """Starts afresh with whoever is there, so that they get another face. Each is another chance for a stranger."""
        self._evidence: Glance | Sweep = self._gathering()
        self._unused: Counter[str] = Counter()
        self._given: Group | None = None
        self._refusal: Hint | None = None

    def update(self, scan: Scan) -> Sighting:
        """Takes the camera's next frame."""
        if not isinstance(scan, Scan) or not scan.camera:
            raise ScanError("a Tracker takes depth frames; make them with Scan.from_depth or sellion.frames")
        part = scan.cropped(self._region) if self._region else scan
        if not (view := self._subject(part)):
            return self._without_face()
        self._absent, self._unseen = 0, Hint.TURNED
        outline = apply(view.camera_from_face, _OUTLINE * self._follower.size)
        self._mind_jump(view)
        fault = _fault(part, view, outline)
        if fault:
            self._unused[fault.value] += 1
        elif not self._given or self._staying >= _CHECKED_AFTER:
            self._evidence.add(view)
        self._staying += 1

        progress, hint = self._evidence.state()
        if self._given and progress >= 1:
            self._check_who_stays(self._given)
        face = self._face() if not self._given and self._evidence.state()[0] >= 1 else None
        if self._given:
            progress, hint = 1.0, Hint.DONE
        else:
            progress, hint = self._evidence.state()
            hint = fault or self._refusal or hint
        pose = Pose.of(np.linalg.inv(view.camera_from_face), in_camera_frame=True)
        return Sighting(hint, scan.box_around(outline), pose, float(progress), face)

    def _subject(self, scan: Scan) -> View | None:
        view = self._follower.follow(scan)
        if not view and self._lookout.is_due(scan, self._unit_mm(scan)):
            try:
                view = self._follower.search(scan)
            except NoFaceError as error:
                reason = error.guess if isinstance(error, Faceless) else error.reason
                self._unseen = self._unseen if reason == "no_face" else Hint.for_refusal(reason)
                self._lookout.missed(scan, self._unit_mm(scan), someone=reason != "no_face")
        if view:
            self._unit = view.unit
            self._lookout.found(view.nose)
        return view

    def _unit_mm(self, scan: Scan) -> float:
        """Until a face has settled an unstated unit, it is taken for mm."""
        return millimetres(scan.unit or self._unit or "mm")

    def _without_face(self) -> Sighting:
        self._last, self._staying = None, _CHECKED_AFTER
        if self._lookout.place is not None:
            self._unused[self._unseen.value] += 1
            self._absent = 0
            return (
                Sighting(Hint.DONE, progress=1.0) if self._given else Sighting(self._unseen, progress=self._progress())
            )
        self._absent, self._unseen = self._absent + 1, Hint.TURNED
        if self._absent == _GONE_AFTER:
            self.again()
        return Sighting(Hint.NOBODY)

    def _progress(self) -> float:
        return float(self._evidence.state()[0])

    def _mind_jump(self, view: View) -> None:
        """A face that is suddenly elsewhere, or of another shape, may be someone else's."""
        last, self._last = self._last, view
        if last:
            moves = apply(view.camera_from_face - last.camera_from_face, _OUTLINE)
            step = np.array([np.linalg.norm(moves, axis=1).mean(), np.linalg.norm(view.traits - last.traits)])
            usual = np.max(self._steps, 0) if self._steps else np.array([6, np.inf])
            self._steps.append(step)
            if (step < _JUMP_FACTOR * usual + _JUMPS * max(view.noise_mm, 1)).all():
                return
        else:
            self._steps.clear()
        self._staying = _CHECKED_AFTER
        # Good views are told apart by their shape when they are fused. A few poor ones could not be.
        if self._given or not all(map(is_ample_at_best, self._evidence.views)):
            self._unused["surplus"] += len(self._evidence.views)
            self._evidence = Glance()

    def _check_who_stays(self, given: Group) -> None:
        model, views = self.recognizer.model, self._evidence.views
        now = Group.of(model, *realigned(model.deformable, views, self._follower.size))
        if likeness_of(model, given, now) is Likeness.OTHER:
            self.again()
            self._evidence = self._gathering(views)
        else:
            self._evidence, self._staying = Glance(), 0

    def _face(self) -> Face | None:
        model, views = self.recognizer.model, self._evidence.views
        parting = parted(model, views, self._follower.size, latest=True)
        if len(parting.kept) < len(views):
            self._unused.update(someone_else=len(parting.others), unlike=len(parting.unlike))
            self._evidence = self._gathering(parting.kept)
            if self._progress() < 1:
                return None
        try:
            face = face_of(model, parting.kept, parting.size, Frames(len(parting.kept), dict(+self._unused)))
            self.recognizer.extract(face)
        except NoFaceError as error:
            self._unused[error.reason] += len(parting.kept)
            self._evidence, self._refusal = self._gathering(), Hint.for_refusal(error.reason)
            self._follower.let_go()
            return None
        self._given = Group.fitted(face.fit, parting.kept)
        self._evidence, self._staying = Glance(), 0
        return face


def _fault(scan: Scan, view: View, outline: np.ndarray) -> Hint | None:
    """Why a view of the face can't be used."""
    assert scan.camera
    pixels, size = scan.camera.pixels_of(outline), np.array(scan.points.shape[1::-1])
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
