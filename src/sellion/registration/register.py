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
from sellion.registration.layers import without_inner_layers
from sellion.registration.locate import locate, sample
from sellion.registration.quality import SIZES, face_odds
from sellion.registration.surface import Surface
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, millimetres

_POINT_UNITS: tuple[Unit, ...] = ("mm", "m", "cm")
_DEPTH_UNITS: tuple[Unit, ...] = ("mm", "m", 0.00025, 0.0001)
_WORTH_FITTING_ODDS, _FACE_ODDS, _SECOND_FACE_ODDS = -1.0, 4.0, 12.0
_BYSTANDER = 1.5  # a face this many times as far from the camera as the nearest is not the subject


def register(model: Model, scan: Scan) -> Face:
    for unit in _likely_units(scan):
        if faces := _faces(model, scan, unit):
            return without_inner_layers(_subject(faces))
    calibration = ", its calibration (--camera)" if scan.camera else ""
    its_unit = "its unit" if scan.unit is None else f"that its unit is {scan.unit}"
    raise NoFaceError(
        "no life-size face was found; check that the scan shows a face, near, uncovered and from the front"
        f"{calibration}, and {its_unit} (--unit)"
    )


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


def _faces(model: Model, scan: Scan, unit: Unit) -> list[Face]:
    cells, cloud_from_scan = sample(scan, millimetres(unit))
    odds, poses = locate(model.finder, cells, scan.camera is not None)
    faces: list[Face] = []
    for i in range(len(poses)):
        if odds[i] < (_FACE_ODDS if faces else _WORTH_FITTING_ODDS):
            break
        face = _face(model, scan, unit, poses.frame(i) @ cloud_from_scan, poses.sizes[i])
        if odds[i] + face_odds(model.face_check, face.fit) > (_SECOND_FACE_ODDS if faces else _FACE_ODDS):
            faces.append(face)
    return faces


def _face(model: Model, scan: Scan, unit: Unit, surface_from_scan: np.ndarray, size: float) -> Face:
    surface = Surface.cut(scan, surface_from_scan, size)
    return Face(unit, fit(model.deformable, surface), scan, surface_from_scan, model.reference)


def _subject(faces: list[Face]) -> Face:
    if len(faces) == 1:
        return faces[0]
    if faces[0].scan.camera:
        distances = [np.linalg.norm(face.fit.surface.sensor) for face in faces]
        nearest, second = np.argsort(distances)[:2]
        if distances[second] > _BYSTANDER * distances[nearest]:
            return faces[nearest]
    raise NoFaceError(f"{len(faces)} faces are in view; scan one person alone, or crop the scan", "several_faces")
