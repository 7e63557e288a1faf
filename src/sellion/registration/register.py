"""From a scan to the face in it: settles the unit, locates, cuts out and fits."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from sellion.errors import NoFaceError
from sellion.geometry.rigid import procrustes, transform
from sellion.geometry.selection import select
from sellion.model.model import Model
from sellion.model.parts import LANDMARKS
from sellion.registration.face import Face
from sellion.registration.fit import fit
from sellion.registration.heads import Head, heads_in, meets_near_limit, noise_at
from sellion.registration.layers import without_inner_layers
from sellion.registration.locate import locate, sample
from sellion.registration.quality import COARSEST_PIXEL_MM, SIZES, face_odds, too_far, too_near
from sellion.registration.surface import Surface
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, millimetres

_POINT_UNITS: tuple[Unit, ...] = ("mm", "m", "cm")
_DEPTH_UNITS: tuple[Unit, ...] = ("mm", "m", 0.00025, 0.0001)
_WORTH_FITTING_ODDS, _FACE_ODDS, _SECOND_FACE_ODDS = -1.0, 4.0, 12.0
_GLIMPSED_ODDS, _NOISY_MM = -1.5, 3.0
_QUEUE_MM, _IN_FRONT_MM = 280.0, 150.0


class Faceless(NoFaceError):
    """Something like a person is in view. It may be a coat on a stand, so the `guess` at the cause is only a hint."""

    def __init__(self, guess: str) -> None:
        super().__init__("no life-size face was found, though someone seems to be in view; face the camera, uncovered")
        self.guess = guess


def register(model: Model, scan: Scan) -> Face:
    """The subject's face: the only one or, in a depth image, that of the nearest head."""
    faces, heads = _search(model, scan)
    if len(faces) > 1 and not (scan.camera and is_behind(faces[1].nose, faces[0].nose)):
        raise NoFaceError(f"{len(faces)} faces are in view; scan one person alone, or crop the scan", "several_faces")
    nose = faces[0].nose
    if any(head.place[2] < nose[2] - _IN_FRONT_MM and not head.is_at(nose) for head in heads):
        raise NoFaceError(
            "the nearest head shows no usable face, and the face behind it may be a bystander's; the nearest person"
            " should face the camera, uncovered",
            "bystander",
        )
    return without_inner_layers(faces[0])


def all_faces(model: Model, scan: Scan) -> list[Face]:
    """In a depth image the nearest first, and otherwise the surest."""
    try:
        return list(map(without_inner_layers, _search(model, scan)[0]))
    except NoFaceError:
        return []


def is_behind(place: np.ndarray, subject: np.ndarray) -> bool:
    """Whether a head waits behind the subject's, rather than stands beside it. Both are in mm in the camera frame."""
    return bool(place[2] - subject[2] > min(subject[2] / 2, _QUEUE_MM))


def register_by_landmarks(model: Model, scan: Scan, landmarks: Mapping[str, ArrayLike]) -> Face:
    """For a face that the finder misses: starts from three or more named points, given as `Face.landmarks` are."""
    names = [name for name in LANDMARKS if name in landmarks]
    given = np.array([landmarks[name] for name in names], float).reshape(-1, 3)
    expected = model.deformable.mean[[LANDMARKS.index(name) for name in names]].astype(float)
    if len(names) < 3 or not np.isfinite(given).all() or np.linalg.svd(expected - expected.mean(0))[1][1] < 5:
        raise NoFaceError(f"give three or more landmarks, not in one line, out of: {', '.join(LANDMARKS)}")
    extent = procrustes(expected, given)[1]
    for unit in _likely_units(scan):
        to_mm = 1 if scan.camera else millimetres(unit)
        if SIZES[0] < extent * to_mm < SIZES[1]:
            surface_from_mm = procrustes(given * to_mm, expected * extent * to_mm)[0]
            face = _face(model, scan, unit, surface_from_mm @ transform(np.eye(3) * millimetres(unit)), extent * to_mm)
            if face.fit.inliers.mean() > 0.1:
                return replace(without_inner_layers(face), by_landmarks=True)
    raise NoFaceError(
        "the landmarks don't lie on a life-size face; check that they are in the scan's own frame, that left is"
        " the subject's left, and the unit (--unit)"
    )


def _likely_units(scan: Scan) -> list[Unit]:
    """The units in which the scan could hold a face."""
    if scan.unit is not None:
        return [scan.unit]
    points = scan.points.reshape(-1, 3)
    probe = select(points, np.eye(4), np.array([[-np.inf] * 3, [np.inf] * 3]), 1000)
    if len(probe) < 2:
        return []
    ranked = np.sort(probe, 0)
    low, high = ranked[[len(probe) // 100, -1 - len(probe) // 100]]
    if scan.camera:
        return [unit for unit in _DEPTH_UNITS if 60 < low[2] * millimetres(unit) < 12_000]
    # Stray points, such as a marker for "missing", must not rule a unit out.
    whole, core = (high - low).max(), np.median(np.abs(probe - ranked[len(probe) // 2]).max(1))
    return [unit for unit in _POINT_UNITS if whole * millimetres(unit) > 45 and core * millimetres(unit) < 8000]


def _search(model: Model, scan: Scan) -> tuple[list[Face], list[Head]]:
    """One or more faces, and the heads. Where someone is in view but no face is, the error says why."""
    refusal = None
    for unit in _likely_units(scan):
        (faces, best_odds), heads = _faces(model, scan, unit), heads_in(scan, millimetres(unit))
        if faces:
            return sorted(faces, key=lambda face: face.nose[2] if scan.camera else 0), heads
        refusal = refusal or _why_not(scan, millimetres(unit), heads, best_odds)
    calibration = ", its calibration (--camera)" if scan.camera else ""
    its_unit = "its unit" if scan.unit is None else f"that its unit is {scan.unit}"
    raise refusal or NoFaceError(
        "no life-size face was found; check that the scan shows a face, near, uncovered and from the front"
        f"{calibration}, and {its_unit} (--unit)"
    )


def _why_not(scan: Scan, unit_mm: float, heads: list[Head], best_odds: float) -> NoFaceError | None:
    """What someone who is in a depth image, and shows no face, can do about it."""
    if not scan.camera:
        return None
    if scan.unit and meets_near_limit(scan, unit_mm):
        return too_near()
    if not (head := next((head for head in heads if head.has_body), None)):
        return None
    if head.place[2] > COARSEST_PIXEL_MM * scan.camera.fx or noise_at(scan, unit_mm, head) > _NOISY_MM:
        return too_far()
    return Faceless("covered" if best_odds > _GLIMPSED_ODDS else "turned")


def _faces(model: Model, scan: Scan, unit: Unit) -> tuple[list[Face], float]:
    """The faces, and the finder's highest log odds."""
    cells, cloud_from_scan = sample(scan, millimetres(unit))
    odds, poses = locate(model.finder, cells, scan.camera is not None)
    faces: list[Face] = []
    for i in range(len(poses)):
        if odds[i] < (_FACE_ODDS if faces else _WORTH_FITTING_ODDS):
            break
        face = _face(model, scan, unit, poses.frame(i) @ cloud_from_scan, poses.sizes[i])
        if odds[i] + face_odds(model.face_check, face.fit) > (_SECOND_FACE_ODDS if faces else _FACE_ODDS):
            faces.append(face)
    return faces, odds.max(initial=-np.inf)


def _face(model: Model, scan: Scan, unit: Unit, surface_from_scan: np.ndarray, size: float) -> Face:
    surface = Surface.cut(scan, surface_from_scan, size)
    return Face(unit, fit(model.deformable, surface), scan, surface_from_scan, model.reference)
