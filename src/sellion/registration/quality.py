"""Whether a fit is a face at all, and whether enough of it was seen to recognise it."""

import math
from dataclasses import dataclass

import numpy as np

from sellion.errors import NoFaceError
from sellion.geometry.rigid import apply
from sellion.model.parts import Network
from sellion.registration.fit import Fit
from sellion.scans.scan import Scan
from sellion.scans.units import Unit

SIZES = (0.53, 1.28)  # of an adult; under 2.5 from end to end, so that no face fits two units
ADULT_SIZES = (0.77, 1.24)
_DEPTHS, _WIDTHS = (0.7, 1.38), (0.8, 1.22)  # against the average adult's proportions
COARSEST_PIXEL_MM = 3.4  # on the face, in a depth image
_HALF_TURNED_DEGREES, MOST_TURNED_DEGREES = 45, 72
FURTHEST_NEAR_LIMIT_MM = 850.0  # of any depth camera
_CLIPPED_MM, _FLATTENED_MM = 4.0, 2.6  # coarse depth steps flatten a nose too, but by less
_FLAT_SHARE = 0.009  # a nose tip has a third of that share of a face's points at one depth
COVERED = 0.15  # of a face: more than hair usually takes


@dataclass(frozen=True)
class Quality:
    coverage: float  # the share of the face where skin was seen, and fits
    covered: float  # the share where something other than skin was seen
    fit_mm: float  # how far that part lies from the fitted face
    noise_mm: float
    spacing_mm: float  # between the scan's points
    size: float  # against the average adult
    oddness: float  # about 0.7 for a usual face
    turned_degrees: float | None  # away from a depth camera

    @classmethod
    def of(cls, fit: Fit) -> "Quality":
        inliers, surface = fit.inliers, fit.surface
        towards = np.subtract(surface.sensor, fit.surface_from_face[:3, 3])
        facing = towards @ fit.surface_from_face[:3, 2] / np.linalg.norm(towards) / fit.size
        return cls(
            coverage=fit.coverage,
            covered=float(fit.covered.mean()),
            fit_mm=math.sqrt(inliers @ fit.residuals**2 / (inliers.sum() + 1e-6)) * fit.size,
            noise_mm=surface.noise_mm,
            spacing_mm=surface.spacing_mm,
            size=fit.size,
            oddness=math.sqrt(np.mean(fit.weights[fit.model.is_identity] ** 2)),
            turned_degrees=None if math.isnan(facing) else math.degrees(math.acos(np.clip(facing, -1, 1))),
        )


def face_check_inputs(fit: Fit) -> np.ndarray:
    """What tells a face from a thing that the deformable face was forced onto."""
    measures, weights = fit.measures, fit.weights[:80]
    return np.concatenate([measures.summary, weights, np.abs(weights), measures.covered, measures.roughness])


def face_odds(face_check: Network, fit: Fit) -> float:
    """The log odds that this is a life-size face."""
    plausible = SIZES[0] < fit.size < SIZES[1] and fit.coverage + fit.covered.mean() > 0.2
    return float(face_check(face_check_inputs(fit))[0]) if plausible else -math.inf


def require_recognisable(fit: Fit, least_coverage: float) -> None:
    """Raises NoFaceError, with what the person can do about it, unless a template of this face can be trusted."""
    quality = Quality.of(fit)
    if quality.turned_degrees is not None:
        if quality.turned_degrees > (MOST_TURNED_DEGREES if quality.coverage >= 0.33 else _HALF_TURNED_DEGREES):
            raise turned_away()
        if quality.spacing_mm > COARSEST_PIXEL_MM or quality.noise_mm > 2.5:
            raise too_far()
    if quality.spacing_mm > 11 or quality.noise_mm > 2.5:
        raise NoFaceError("the scan is too coarse or noisy; export more points, or scan from closer", "too_coarse")
    if quality.coverage < least_coverage:
        raise too_little_skin(quality)
    if quality.oddness > 2.2:
        raise NoFaceError("the shape is too unlike a face to recognise; check the unit and calibration", "unusual")


def require_plausible(fit: Fit, sizes: np.ndarray, scan: Scan, unit: Unit) -> None:
    """Raises NoFaceError for a size or proportions that only a wrong unit or calibration gives an adult."""
    across, up, out = (1 + fit.model.stretches @ fit.weights).clip(0.1).tolist()
    depth, width = out / math.sqrt(across * up), across / up
    if not sizes[0] <= fit.size <= sizes[1]:
        finding = f"the face is {fit.size:.2f} of the average adult's size, outside {sizes[0]:.2f} to {sizes[1]:.2f}"
    elif not _DEPTHS[0] <= depth <= _DEPTHS[1]:
        finding = f"the face is {depth:.2f} times as deep as is usual for its size"
    elif not _WIDTHS[0] <= width <= _WIDTHS[1]:
        finding = f"the face is {width:.2f} times as wide as is usual for its height"
    else:
        return
    if scan.camera:
        cause = f"check the depth step ({unit}), and that the calibration ({scan.camera}) is the depth lens's own"
    else:
        cause = (
            f"check that all three axes are in one unit ({unit}); for a scan with no true scale, the unit is unknown"
        )
    child = "; for children, train a model on them" if fit.size < sizes[0] else ""
    raise NoFaceError(f"{finding}; {cause}{child}", "implausible").mended_by(*["camera"] * bool(scan.camera), "unit")


def is_clipped(points: np.ndarray, camera_from_points: np.ndarray, nose: np.ndarray) -> bool:
    """Whether a camera's near limit has cut the nose off, or flattened it. The `points` are those of the face."""
    depths = points @ camera_from_points[2, :3].astype(np.float32) + np.float32(camera_from_points[2, 3])
    depths = depths[np.isfinite(depths)]
    if nose[2] > FURTHEST_NEAR_LIMIT_MM or not len(depths):
        return False
    nearest = np.partition(depths, spikes := len(depths) // 1000)[spikes]
    is_flat = np.mean(np.abs(depths - nearest) < 0.1) > _FLAT_SHARE
    if nose[2] > nearest - (_FLATTENED_MM if is_flat else _CLIPPED_MM):
        return False
    aside = np.linalg.norm(np.cross(apply(camera_from_points, points), nose / np.linalg.norm(nose)), axis=1)
    return bool(is_flat or np.sum(aside < _CLIPPED_MM) < 2)


def too_little_skin(quality: Quality) -> NoFaceError:
    if quality.covered > COVERED:
        return NoFaceError(
            "too much of the face is covered; take off any mask, glasses or hat, and try again", "covered"
        )
    if (quality.turned_degrees or 0) > _HALF_TURNED_DEGREES:
        return turned_away()
    return NoFaceError("too little of the face can be seen; uncover it and face the sensor", "partial")


def too_far() -> NoFaceError:
    return NoFaceError("the face is too far away for this camera; come closer", "too_far")


def turned_away() -> NoFaceError:
    return NoFaceError("the head is turned too far; face the camera", "turned")


def too_near() -> NoFaceError:
    return NoFaceError("the nose is nearer than this camera can measure; step back", "too_near")
