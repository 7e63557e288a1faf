"""Lens distortion: where a lens shows each ray, and which ray each pixel shows. Rays are x / z and y / z."""

from collections.abc import Callable
from typing import Literal

import numpy as np

LensModel = Literal["brown", "modified_brown", "fisheye"]
COEFFICIENTS: dict[LensModel, int] = {"brown": 8, "modified_brown": 8, "fisheye": 4}
_STEPS, _CLOSE, _NUDGE = 20, 1e-7, 1e-6

Pair = tuple[np.ndarray, np.ndarray]


def distorted(x: np.ndarray, y: np.ndarray, model: LensModel, coefficients: tuple[float, ...]) -> Pair:
    r2 = x * x + y * y
    if model == "fisheye":  # Kannala and Brandt's
        angle = np.arctan(radius := np.sqrt(r2) + 1e-12)
        gain = angle * np.polyval([*coefficients[::-1], 1], angle**2) / radius
        return x * gain, y * gain
    k1, k2, p1, p2, k3, k4, k5, k6 = coefficients
    gain = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
    # RealSense's modified model takes the tangential part from the ray as it is after the radial one.
    u, v = (x * gain, y * gain) if model == "modified_brown" else (x, y)
    return x * gain + 2 * p1 * u * v + p2 * (r2 + 2 * u * u), y * gain + 2 * p2 * u * v + p1 * (r2 + 2 * v * v)


def undistorted(u: np.ndarray, v: np.ndarray, lens: Callable[[np.ndarray, np.ndarray], Pair]) -> Pair:
    """By Newton's method. NaN where no ray is shown, as in the corners of a wide lens, whose formula folds over."""
    x, y = u.copy(), v.copy()
    with np.errstate(all="ignore"):
        for _ in range(_STEPS):
            at = np.array(lens(x, y))
            (a, c), (b, d) = (lens(x + _NUDGE, y) - at) / _NUDGE, (lens(x, y + _NUDGE) - at) / _NUDGE
            du, dv, determinant = u - at[0], v - at[1], a * d - b * c
            unsettled = np.abs(du) + np.abs(dv) > _CLOSE
            if not unsettled.any():
                break
            x, y = x + (d * du - b * dv) / determinant, y + (a * dv - c * du) / determinant
        lost = unsettled | ~(determinant > 0) | ~(a > 0)
    return np.where(lost, np.nan, x), np.where(lost, np.nan, y)
