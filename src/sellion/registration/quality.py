"""Whether a fit is a face at all, and whether enough of it was seen to recognise it."""

import math
from dataclasses import dataclass

import numpy as np

from sellion.errors import NoFaceError
from sellion.model.parts import Network
from sellion.registration.fit import Fit

SIZES = (0.53, 1.28)  # of an adult; under 2.5 from end to end, so that no face fits two units


@dataclass(frozen=True)
class Quality:
    coverage: float  # the share of the face that was seen and fits
    fit_mm: float  # how far that part lies from the fitted face
    noise_mm: float
    spacing_mm: float  # between the scan's points
    size: float  # against the average adult
    oddness: float  # about 0.7 for a usual face
    turned_degrees: float | None  # away from a depth camera

    @classmethod
    def of(cls, fit: Fit) -> "Quality":
        trust, surface = fit.trust, fit.surface
        towards = np.subtract(surface.sensor, fit.surface_from_face[:3, 3])
        facing = towards @ fit.surface_from_face[:3, 2] / np.linalg.norm(towards) / fit.size
        return cls(
            coverage=float(trust.mean()),
            fit_mm=math.sqrt(trust @ fit.gaps**2 / (trust.sum() + 1e-6)) * fit.size,
            noise_mm=surface.noise_mm,
            spacing_mm=surface.spacing_mm,
            size=fit.size,
            oddness=math.sqrt(np.mean(fit.weights[fit.model.is_identity] ** 2)),
            turned_degrees=None if math.isnan(facing) else math.degrees(math.acos(np.clip(facing, -1, 1))),
        )


def evidence(fit: Fit) -> np.ndarray:
    """How far to trust a fit: where the face was seen and how well it fits, its noise, and its expression."""
    model, surface = fit.model, fit.surface
    seen = model.regions @ fit.trust
    misfit = model.regions @ (fit.trust * np.abs(fit.gaps)) / (seen + 0.02)
    sensor = [surface.noise_mm + 0.05, max(surface.spacing_mm, 0.7), 1 + math.isnan(surface.sensor[0])]
    expression = fit.weights[~model.is_identity]
    clues = [
        3 * seen - 2,
        2 * np.log(misfit + 0.05) + 3,
        2 * np.log(sensor),
        expression[:24],
        [4 * expression.std() - 2],
    ]
    return np.concatenate(clues, dtype=np.float32)


def testimony(fit: Fit) -> np.ndarray:
    """What tells a face from a thing that the deformable face was forced onto."""
    return np.concatenate([evidence(fit), fit.weights[:80], np.abs(fit.weights[:80])])


def face_odds(judge: Network, fit: Fit) -> float:
    """The log odds that this is a life-size face."""
    plausible = SIZES[0] < fit.size < SIZES[1] and fit.trust.mean() > 0.2
    return float(judge(testimony(fit))[0]) if plausible else -math.inf


def require_recognisable(fit: Fit) -> None:
    """Raises NoFaceError, with what the person can do about it, unless a template of this face can be trusted."""
    quality = Quality.of(fit)
    if quality.turned_degrees is not None:
        if quality.turned_degrees > 72 or (quality.turned_degrees > 45 and quality.coverage < 0.33):
            raise NoFaceError("the head is turned too far; face the camera", "turned")
        if quality.spacing_mm > 3.4 or quality.noise_mm > 2.5:
            raise NoFaceError("the face is too far away for this camera; come closer", "too_far")
    if quality.spacing_mm > 11 or quality.noise_mm > 2.5:
        raise NoFaceError("the scan is too coarse or noisy; export more points, or scan from closer", "too_coarse")
    if quality.coverage < 0.33:
        raise NoFaceError("too little of the face can be seen; uncover it and face the sensor", "partial")
    if quality.oddness > 2.2:
        raise NoFaceError("the shape is too unlike a face to recognise; check the unit and calibration", "unusual")
