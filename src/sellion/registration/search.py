"""Finds the faces in a scan: settles its unit and camera, locates, cuts out and fits."""

import math
from itertools import starmap

import numpy as np

from sellion.errors import NoFaceError
from sellion.model.model import Model
from sellion.registration.cleaning import without_marker, without_strays
from sellion.registration.face import Face
from sellion.registration.fit import Fit, fit
from sellion.registration.heads import heads_in, meets_near_limit, noise_at
from sellion.registration.locate import locate, sample
from sellion.registration.quality import COARSEST_PIXEL_MM, face_odds, too_far, too_near
from sellion.registration.surface import Surface
from sellion.registration.units import CLEARLY, SIZE_SPREAD, likely_scales, likely_units, settled
from sellion.scans.scan import Scan
from sellion.scans.units import UNKNOWN, Unit, millimetres

_WORTH_FITTING_ODDS, _FACE_ODDS, _SECOND_FACE_ODDS = -1.0, 4.0, 12.0
_GLIMPSED_ODDS = -8.0  # the back of a head seldom gets more, and a covered face often does
_PROFILE_ODDS, _NOISY_MM = 1.0, 3.0
_MATTERS = 0.02  # the share by which two cameras may differ on a face's width or height, and both serve


class Faceless(NoFaceError):
    """Something like a person is in view. It may be a coat on a stand, so the `guess` at the cause is only a hint."""

    def __init__(self, guess: str) -> None:
        super().__init__(
            "no life-size face was found, though someone seems to be in view; face the camera, uncovered, or else check"
            " the calibration"
        )
        self.guess, self.options = guess, ("camera",)


def search(model: Model, scan: Scan) -> list[Face]:
    """One or more faces. Where someone is in view but no face is, the error says why."""
    failed, scan = [], without_marker(scan)
    for reading in _readings(scan):
        for searched in likely_scales(reading) if reading.unit == UNKNOWN else likely_units(reading):
            faces, best_odds = _faces(model, clean := without_strays(reading, millimetres(searched)), searched)
            unit, faces = _in_the_right_unit(model, clean, searched, faces)
            faces = _through_the_right_camera(model, clean, unit, faces)
            if faces:
                return sorted(faces, key=lambda face: face.nose[2] if scan.camera else 0)
            failed.append((clean, millimetres(unit), best_odds))
    if scan.unit == UNKNOWN:
        raise NoFaceError("no face was found at any scale; check that the scan shows one, and crop it to the head")
    calibration = f", its calibration ({scan.camera})" if scan.camera else ""
    its_unit = (
        "its unit, which is unknown if it has no true scale" if scan.unit is None else f"that its unit is {scan.unit}"
    )
    # In a variable, the error would form a cycle with this frame, and keep the scan in memory.
    raise next(filter(None, starmap(_why_not, failed)), None) or NoFaceError(
        "no life-size face was found; check that the scan shows a face, near, uncovered and from the front"
        f"{calibration}, and {its_unit}"
    ).mended_by(*["camera"] * bool(scan.camera), "unit")


def face_at(model: Model, scan: Scan, unit: Unit, surface_from_scan: np.ndarray, size: float) -> Face:
    surface = Surface.cut(scan, surface_from_scan, size)
    return Face(unit, fit(model.deformable, surface), scan, surface_from_scan, model.reference)


def _readings(scan: Scan) -> list[Scan]:
    """Small numbers with no unit may be Apple's disparity, in 1 / m."""
    if not scan.camera or scan.unit:
        return [scan]
    z = scan.depth[::16, ::16]
    return [scan, scan.inverted()] if np.sum((z > 0.6) & (z < 10)) > z.size / 50 else [scan]


def _faces(model: Model, scan: Scan, unit: Unit) -> tuple[list[Face], float]:
    """The faces, and the log odds of the finder's first choice, unless that is plainly turned from the camera."""
    cells, cloud_from_scan = sample(scan, millimetres(unit))
    odds, poses = locate(model.finder, cells, scan.camera is not None)
    faces: list[Face] = []
    checked: list[float] = []
    for i in range(len(poses)):
        if odds[i] < (_FACE_ODDS if faces else _WORTH_FITTING_ODDS):
            break
        face = face_at(model, scan, unit, poses.frame(i) @ cloud_from_scan, poses.sizes[i])
        checked.append(odds[i] + face_odds(model.face_check, face.fit))
        if checked[i] > (_SECOND_FACE_ODDS if faces else _FACE_ODDS):
            faces.append(face)
    if not checked:
        return faces, -math.inf
    is_facing = poses.axes[0, 2] @ poses.origins[0] < -0.75 * math.hypot(*poses.origins[0])
    return faces, checked[0] if is_facing or odds[0] <= _PROFILE_ODDS else -math.inf


def _in_the_right_unit(model: Model, scan: Scan, searched: Unit, faces: list[Face]) -> tuple[Unit, list[Face]]:
    """With no true scale, it is the one that gives the average adult's size, in which the face must be found again."""
    if not faces or scan.unit not in (None, UNKNOWN):
        return searched, faces
    size = faces[0].fit.size
    unit = settled(searched, size, model.sizes) if scan.unit is None else millimetres(searched) / size / 1000
    faces = faces if unit == searched else _faces(model, scan, unit)[0]
    is_sound = scan.unit is None or any(abs(math.log(face.fit.size)) < 2 * SIZE_SPREAD for face in faces)
    return unit, faces * is_sound


def _through_the_right_camera(model: Model, scan: Scan, unit: Unit, faces: list[Face]) -> list[Face]:
    """Where the calibration leaves an alternative that matters, the camera must give a clearly likelier face."""
    alternative = scan.alternative
    if not alternative or not scan.camera:
        return faces
    if faces:
        span = faces[0].nose + np.array([[-60, 0, 0], [60, 0, 0], [0, -60, 0], [0, 60, 0]])
        own, other = (camera.pixels_of(span) for camera in (scan.camera, alternative.camera))
        ratios = np.linalg.norm(own[1::2] - own[::2], axis=1) / np.linalg.norm(other[1::2] - other[::2], axis=1)
        # A crop that is taken for a smaller copy makes a face larger.
        if np.abs(np.log(ratios)).max() < _MATTERS or not (alternative.is_usable or faces[0].fit.size > 1 + _MATTERS):
            return faces
    others = _faces(model, scan.through(alternative.camera), unit)[0]
    own_odds, other_odds = (_likelihood(each[0].fit) if each else -math.inf for each in (faces, others))
    if not others or own_odds > other_odds + CLEARLY:
        return faces
    if alternative.is_usable and other_odds > own_odds + CLEARLY:
        return others
    raise NoFaceError(alternative.question, "ambiguous").mended_by("camera")


def _likelihood(found: Fit) -> float:
    """The log of how likely a face is to have this size and shape."""
    return -((math.log(found.size) / SIZE_SPREAD) ** 2 + float(found.weights @ found.weights)) / 2


def _why_not(scan: Scan, unit_mm: float, best_odds: float) -> NoFaceError | None:
    """What someone who is in a depth image, and shows no face, can do about it."""
    if not scan.camera:
        return None
    if (scan.unit or unit_mm >= 1) and meets_near_limit(scan, unit_mm):
        return too_near()
    if not (head := next((head for head in heads_in(scan, unit_mm) if head.has_body), None)):
        return None
    if head.place[2] > COARSEST_PIXEL_MM * scan.camera.fx or noise_at(scan, unit_mm, head) > _NOISY_MM:
        return too_far()
    return Faceless("covered" if best_odds > _GLIMPSED_ODDS else "turned")
