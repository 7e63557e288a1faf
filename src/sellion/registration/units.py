"""Which units a scan may be in, and which one its face settles on."""

import math

import numpy as np

from sellion.errors import NoFaceError
from sellion.registration.quality import ADULT_SIZES
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, millimetres

_POINT_UNITS: tuple[Unit, ...] = ("mm", "m", "cm")
# Cameras' steps that are too close for a search to tell apart, under one between them. The commonest comes first.
_DEPTH_STEPS: dict[Unit, tuple[Unit, ...]] = {0.00022: (0.00025, 0.0002), 0.00011: (0.0001, 0.000125)}
_DISTANCES_MM = (550, 800, 370, 1200, 250, 1750, 170)  # of the nearest thing in a depth image
_PROBE = 1000  # points
SIZE_SPREAD = 0.055  # of the log size of adults' faces
CLEARLY = 4.0  # the log likelihood ratio that settles a unit or a camera
_EXTENTS_MM = (260, 380, 175, 550, 800, 120, 1150, 1700, 2500, 3600)  # of a scan with a face in it, the likeliest first


def likely_units(scan: Scan) -> list[Unit]:
    """The units in which the scan could hold a face."""
    if scan.unit is not None:
        return [scan.unit]
    if len(probe := scan.sample(_PROBE)) < 2:
        return []
    if scan.camera:
        return [unit for unit in ("mm", "m", *_DEPTH_STEPS) if _share_in_range(probe, unit) > 0.005]
    ranked, middle = np.sort(probe, 0), len(probe) // 2
    low, high = ranked[[len(probe) // 100, -1 - len(probe) // 100]]
    # Stray points, such as a marker for "missing", must not rule a unit out.
    whole, core = (high - low).max(), np.sort(np.abs(probe - ranked[middle]).T.copy().max(0))[middle]
    return [unit for unit in _POINT_UNITS if whole * millimetres(unit) > 45 and core * millimetres(unit) < 8000]


def real_units(scan: Scan) -> list[Unit]:
    """The same, with each of the steps that one search stands for."""
    return [
        step for unit in likely_units(scan) for step in (_DEPTH_STEPS.get(unit, (unit,)) if not scan.unit else (unit,))
    ]


def likely_scales(scan: Scan) -> list[float]:
    """For a scan with no true scale: units, one of which makes any face in it about life-size."""
    probe = scan.sample(_PROBE)
    if scan.camera and len(probe):
        return [float(mm / 1000 / np.quantile(probe[:, 2], 0.01)) for mm in _DISTANCES_MM]
    extent = np.ptp(np.quantile(probe, [0.02, 0.98], axis=0), axis=0).max() if len(probe) else 0
    return [float(mm / 1000 / extent) for mm in _EXTENTS_MM] if extent > 0 else []


def settled(searched: Unit, size: float, recognised_sizes: np.ndarray) -> Unit:
    """The unit of a scan that stated none, where a face of this size was found in the `searched` one."""
    if not (steps := _DEPTH_STEPS.get(searched)):
        return searched
    sizes = {step: size * millimetres(step) / millimetres(searched) for step in steps}
    # The log likelihood of each size. A model that knows children finds all of theirs as likely as the average.
    usual = recognised_sizes / ADULT_SIZES
    odds = {step: -((math.log(size / np.clip(size, *usual)) / SIZE_SPREAD) ** 2) / 2 for step, size in sizes.items()}
    plausible = [step for step in steps if odds[step] > max(odds.values()) - CLEARLY]
    if len(plausible) > 1:
        options = " or ".join(f"{step} m (a face {sizes[step]:.2f} of an adult's size)" for step in plausible)
        raise NoFaceError(f"the depth step could be {options}; give the camera's", "ambiguous").mended_by("unit")
    return plausible[0]


def _share_in_range(probe: np.ndarray, unit: Unit) -> float:
    depths_mm = probe[:, 2] * millimetres(unit)
    return float(np.mean((depths_mm > 120) & (depths_mm < 12_000)))
