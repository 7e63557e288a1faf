"""From a scan to the face of its subject."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sellion.errors import NoFaceError
from sellion.geometry.rigid import procrustes, transform
from sellion.model.model import Model
from sellion.model.parts import LANDMARKS
from sellion.registration.face import Face
from sellion.registration.heads import QUEUE_MM, Head, as_depth_image, heads_in
from sellion.registration.layers import without_inner_layers
from sellion.registration.quality import SIZES
from sellion.registration.rescue import around_tip
from sellion.registration.search import face_at, search
from sellion.registration.units import real_units
from sellion.scans.scan import Scan
from sellion.scans.units import UNKNOWN, millimetres

_IN_FRONT_MM, _ABREAST_MM = 150.0, 100.0


def register(model: Model, scan: Scan) -> Face:
    """The subject's face: the only one or, in a depth image, that of the nearest head. None behind a head."""
    faces = search(model, scan)
    if len(faces) > 1 and not (scan.camera and is_behind(faces[1].nose, faces[0].nose)):
        raise NoFaceError(f"{len(faces)} faces are in view; scan one person alone, or crop the scan", "several_faces")
    face = faces[0]
    view, signs = (None if face.scan.camera else as_depth_image(face.scan)) or (face.scan, np.ones(3))
    nose, scan_from_face = signs * face.nose, np.linalg.inv(face.surface_from_scan) * face.unit_mm
    heads = other_heads(view, face.unit_mm, transform(np.diag(signs)) @ scan_from_face, nose)
    if any(head.place[2] < nose[2] - _IN_FRONT_MM for head in heads):
        raise NoFaceError(
            "the nearest head shows no usable face, and the face behind it may be a bystander's; the nearest person"
            " should face the camera, uncovered",
            "bystander",
        )
    if any(head.has_body and head.place[2] < nose[2] + _ABREAST_MM for head in heads):
        raise NoFaceError("two people stand abreast; scan one person alone, or crop the scan", "several_faces")
    return _finished(face)


def all_faces(model: Model, scan: Scan) -> list[Face]:
    """In a depth image the nearest first, and otherwise the surest."""
    try:
        return list(map(_finished, search(model, scan)))
    except NoFaceError:
        return []


def other_heads(scan: Scan, unit_mm: float, camera_from_face: np.ndarray, nose: np.ndarray) -> list[Head]:
    """The heads that may be another person's, and are not behind this face. Lengths are in mm."""

    def is_other(head: Head) -> bool:
        x, y, z = np.linalg.solve(camera_from_face[:3, :3], head.place - nose)
        is_own_body = y < -120 and abs(x) < 300 and z < (120 if head.is_round else 220)  # a chest, or a raised arm
        is_near = not is_behind(head.place, nose) if head.is_round else head.place[2] < nose[2] - _IN_FRONT_MM
        return bool(is_near and not is_own_body)

    return list(filter(is_other, heads_in(scan, unit_mm, nose)))


def is_behind(place: np.ndarray, subject: np.ndarray) -> bool:
    """Whether a head waits behind the subject's, rather than stands beside it. Both are in mm in the camera frame."""
    return bool(place[2] - subject[2] > min(subject[2] / 2, QUEUE_MM))


def register_by_landmarks(model: Model, scan: Scan, landmarks: Mapping[str, ArrayLike]) -> Face:
    """For a face that the finder misses: starts from the nose tip, or three or more points as `Face.landmarks` are."""
    names = [name for name in LANDMARKS if name in landmarks]
    given = np.array([landmarks[name] for name in names], float).reshape(-1, 3)
    if len(names) < 3 and names[:1] == ["pronasale"] and np.isfinite(given[0]).all():
        return _finished(replace(around_tip(model, scan, given[0]), by_landmarks=True))
    expected = model.deformable.mean[[LANDMARKS.index(name) for name in names]].astype(float)
    if len(names) < 3 or not np.isfinite(given).all() or np.linalg.svd(expected - expected.mean(0))[1][1] < 5:
        raise NoFaceError(
            f"give the pronasale, or three or more landmarks not in one line, out of: {', '.join(LANDMARKS)}"
        )
    extent = procrustes(expected, given)[1]
    if scan.unit == UNKNOWN and scan.camera:
        raise NoFaceError("a depth image's landmarks are in mm, so it needs a unit").mended_by("unit")
    for unit in [1 / (1000 * extent)] if scan.unit == UNKNOWN else real_units(scan):
        to_mm = 1 if scan.camera else millimetres(unit)
        if SIZES[0] < (size := extent * to_mm) < SIZES[1]:
            surface_from_mm = procrustes(given * to_mm, expected * size)[0]
            face = face_at(model, scan, unit, surface_from_mm @ transform(np.eye(3) * millimetres(unit)), size)
            if face.fit.coverage > 0.1:
                return _finished(replace(face, by_landmarks=True))
    raise NoFaceError(
        "the landmarks don't lie on a life-size face; check that they are in the scan's own frame, that left is"
        " the subject's left, and the unit"
    ).mended_by("unit")


def _finished(face: Face) -> Face:
    face = without_inner_layers(face)
    if face.scan.unit != UNKNOWN:
        return face
    return replace(
        face, unit=UNKNOWN, step=face.unit, fit=replace(face.fit, surface=replace(face.fit.surface, has_scale=False))
    )
