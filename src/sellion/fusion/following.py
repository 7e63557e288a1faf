"""Keeps hold of the subject's face from frame to frame, and searches only when it has lost it."""

import math
from dataclasses import replace

import numpy as np

from sellion.fusion.views import Guide, View
from sellion.geometry.rigid import transform
from sellion.model.model import Model
from sellion.registration.cleaning import without_marker, without_strays
from sellion.registration.face import Face
from sellion.registration.heads import Head
from sellion.registration.register import other_heads, register
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, millimetres

_HELD = 0.68  # the least `View.inlier_share`
_WINDOW = np.array([[-150, -150, 0], [150, 150, 0]])  # mm about the nose
_OFF_MM = 9.0  # a cut that missed the face by more is made again
_OTHERS_EVERY = 2  # frames


class Follower:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._guide: Guide | None = None
        self._last: View | None = None
        self._velocity = np.zeros(3)  # mm a frame
        self._followed = 0
        self._harmless: list[Head] = []  # those that did not stop the latest search, such as a lamp
        self.found: Face | None = None  # by the latest search

    @property
    def size(self) -> float:
        return self.found.fit.size if self.found else 1

    def see(self, scan: Scan) -> View:
        """The subject in the next frame. Raises NoFaceError as `register` does."""
        scan = self.in_depth(scan)
        return self.follow(scan) or self.search(scan)

    def in_depth(self, scan: Scan) -> Scan:
        """The frame as distances, if a search has shown that these frames hold disparity."""
        is_disparity = self.found and self.found.scan.was_disparity and scan.camera and scan.unit is None
        return scan.inverted() if is_disparity else scan

    def follow(self, scan: Scan) -> View | None:
        """The face near where it was last. None if it is not there, or if another head has come beside or before it.

        Only a depth image shows heads, so an organised cloud is always searched.
        """
        guide, last, self._last = self._guide, self._last, None
        if not (guide and last and self.found) or scan.unit not in (None, last.unit) or not self._is_alike(scan):
            return None
        expected = last.face_from_scan @ transform(np.eye(3), -self._velocity / millimetres(last.unit))
        if not (window := _window(scan, last.nose + self._velocity, self.found.scan, last.unit)):
            return None
        view = replace(_view(guide, window, last.unit, expected), camera=last.camera)
        if view.inlier_share < _HELD or view.noise_mm > 2 * last.noise_mm + 0.5:
            return None
        self._followed += 1
        for head in _other_heads(scan, view) if self._followed % _OTHERS_EVERY == 0 else []:
            if not any(head.is_at(other.place) for other in self._harmless):
                return None
        self._last, self._velocity = view, view.nose - last.nose
        return view

    def search(self, scan: Scan) -> View:
        view = self.take(face := register(self._model, scan))
        self._harmless = _other_heads(face.scan, view)
        return view

    def take(self, face: Face) -> View:
        """Starts from a face that is already found."""
        self._guide, self._velocity, self.found = Guide(face.fit), np.zeros(3), face
        face_from_scan = np.linalg.inv(face.fit.rigid_surface_from_face) @ face.surface_from_scan
        self._last = self._guide.aligned(View.cut(face.scan, face.unit, face_from_scan), from_afar=False)
        return self._last

    def _is_alike(self, scan: Scan) -> bool:
        """Whether this is a depth image of the camera that the face was found with. Its focus may have moved."""
        found = self.found and self.found.scan
        return bool(found and found.camera and scan.camera and found.shape == scan.shape)

    def let_go(self) -> None:
        self._last = None


def _window(scan: Scan, nose: np.ndarray, found: Scan, unit: Unit) -> Scan | None:
    """The part of a frame around a face, read as the search settled that such frames are."""
    left, top, right, bottom = box = found.box_around(nose + _WINDOW) if nose[2] > 1 else (0, 0, 0, 0)
    if right == left or bottom == top:
        return None
    window = without_marker(scan.cropped(box))
    if window.alternative and scan.alternative and scan.alternative.camera == found.camera:
        window = window.through(window.alternative.camera)
    return without_strays(window, millimetres(unit))


def _view(guide: Guide, scan: Scan, unit: Unit, face_from_scan: np.ndarray) -> View:
    for _ in range(3):
        view = guide.aligned(View.cut(scan, unit, face_from_scan), from_afar=True)
        if math.hypot(*view.face_from_cut[:3, 3]) < _OFF_MM:
            return view
        face_from_scan = view.face_from_scan
    return replace(view, inlier_share=0)


def _other_heads(scan: Scan, view: View) -> list[Head]:
    return other_heads(scan, millimetres(view.unit), view.camera_from_face, view.nose)
