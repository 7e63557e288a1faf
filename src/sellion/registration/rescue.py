"""Places a face that the finder misses, given only where its nose tip is."""

from collections.abc import Iterator

import numpy as np

from sellion.errors import NoFaceError
from sellion.geometry.rigid import cross, into_frame, transform, turn
from sellion.model.model import Model
from sellion.registration.face import Face
from sellion.registration.quality import SIZES
from sellion.registration.search import face_at
from sellion.registration.units import real_units
from sellion.scans.scan import Scan
from sellion.scans.units import UNKNOWN, millimetres

_NOSE_MM, _FEWEST_POINTS = 45.0, 30
_ROLLS, _SIZES = 16, (0.75, 1.0)
_LEAST_COVERAGE = 0.4  # a chin or a brow taken for the nose explains less


def around_tip(model: Model, scan: Scan, tip: np.ndarray) -> Face:
    """Fits the face at every roll about the way that the nose points, and takes the fit that explains the most."""
    if scan.unit == UNKNOWN:
        raise NoFaceError("one point gives no scale; give three landmarks, or the scan's unit").mended_by("unit")
    faces = sorted(_tries(model, scan, tip), key=_coverage)[-3:]
    for _ in range(2):  # a fit that began far off ends nearer, so the surface is cut out again there
        poses = (np.linalg.inv(face.fit.rigid_surface_from_face) @ face.surface_from_scan for face in faces)
        faces = [face_at(model, scan, each.unit, pose, each.fit.size) for each, pose in zip(faces, poses, strict=True)]
    best = max(faces, key=_coverage, default=None)
    if best is None or _coverage(best) < _LEAST_COVERAGE:
        raise NoFaceError(
            "no life-size face lies around that nose tip; check that it is in the scan's own frame, and the unit"
        ).mended_by("unit")
    return best


def _tries(model: Model, scan: Scan, tip: np.ndarray) -> Iterator[Face]:
    for unit in real_units(scan):
        step = millimetres(unit)
        origin = tip if scan.camera else tip * step
        offsets = scan.points.reshape(-1, 3) * step - origin
        squares = np.einsum("ij,ij->i", offsets, offsets)
        near = offsets[squares < _NOSE_MM**2]
        if len(near) < _FEWEST_POINTS or not (squares > _NOSE_MM**2).any():
            continue
        out = -near.mean(0) / np.linalg.norm(near.mean(0))
        across = cross(np.eye(3)[np.abs(out).argmin()], out).astype(float)
        axes = np.array([across, np.cross(out, across), out * np.linalg.norm(across)]) / np.linalg.norm(across)
        for roll in np.arange(_ROLLS) * 360 / _ROLLS:
            surface_from_scan = into_frame(turn(roll=roll) @ axes, origin) @ transform(np.eye(3) * step)
            yield from (face_at(model, scan, unit, surface_from_scan, size) for size in _SIZES)


def _coverage(face: Face) -> float:
    return face.fit.coverage * (SIZES[0] < face.fit.size < SIZES[1])
