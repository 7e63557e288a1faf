"""Keeps hold of the subject's face from frame to frame, and searches only when it has lost it."""

import math
from dataclasses import replace

import numpy as np

from sellion.fusion.views import Guide, View
from sellion.geometry.rigid import transform
from sellion.model.model import Model
from sellion.registration.face import Face
from sellion.registration.heads import heads_in
from sellion.registration.register import is_behind, register
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, millimetres

_HELD = 0.68  # the least `View.fitting`
_OFF_MM = 9.0  # a cut that missed the face by more is made again
_CLEARED_FRAMES = 15  # for which a search has shown that another head is no rival


class Follower:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._guide: Guide | None = None
        self._last: View | None = None
        self._velocity = np.zeros(3)  # mm a frame
        self._cleared = 0
        self.found: Face | None = None  # by the latest search

    @property
    def size(self) -> float:
        return self.found.fit.size if self.found else 1

    def see(self, scan: Scan) -> View:
        """The subject in the next frame. Raises NoFaceError as `register` does."""
        return self.follow(scan) or self.search(scan)

    def follow(self, scan: Scan) -> View | None:
        """The face near where it was last. None if it is not there, or if another head has come beside or before it."""
        guide, last, self._last = self._guide, self._last, None
        if not guide or not last or scan.unit not in (None, last.unit) or bool(scan.camera) != bool(last.camera):
            return None
        expected = last.face_from_scan @ transform(np.eye(3), -self._velocity / millimetres(last.unit))
        view = _view(guide, scan, last.unit, expected)
        self._cleared -= 1
        if (
            view.fitting < _HELD
            or view.noise_mm > 2 * last.noise_mm + 0.5
            or (self._cleared < 0 and _rivals(scan, view))
        ):
            return None
        self._last, self._velocity = view, view.nose - last.nose
        return view

    def search(self, scan: Scan) -> View:
        view = self.take(register(self._model, scan))
        self._cleared = _CLEARED_FRAMES * _rivals(scan, view)
        return view

    def take(self, face: Face) -> View:
        """Starts from a face that is already found."""
        self._guide, self._velocity, self.found = Guide(face.fit), np.zeros(3), face
        face_from_scan = np.linalg.inv(face.fit.rigid_surface_from_face) @ face.surface_from_scan
        self._last = self._guide.aligned(View.cut(face.scan, face.unit, face_from_scan), from_afar=False)
        return self._last

    def let_go(self) -> None:
        self._last = None


def _view(guide: Guide, scan: Scan, unit: Unit, face_from_scan: np.ndarray) -> View:
    for _ in range(3):
        view = guide.aligned(View.cut(scan, unit, face_from_scan), from_afar=True)
        if math.hypot(*view.face_from_cut[:3, 3]) < _OFF_MM:
            return view
        face_from_scan = view.face_from_scan
    return replace(view, fitting=0)


def _rivals(scan: Scan, view: View) -> bool:
    heads = heads_in(scan, millimetres(view.unit))
    return any(not head.is_at(view.nose) and not is_behind(head.place, view.nose) for head in heads)
