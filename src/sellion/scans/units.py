"""Length units: a name, or a number of metres per step."""

import math

from sellion.errors import ScanError

Unit = str | float

UNKNOWN = "unknown"  # no true scale. Its numbers pass for mm where any length would do
DISPARITY = "1/m"  # which becomes metres as a depth image is read
_MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, UNKNOWN: 1.0}


def parse_unit(unit: Unit) -> Unit:
    """The usual spelling of a unit: its name if it has one, or else metres per step."""
    text = str(unit).strip().lower()
    if text in (*_MILLIMETRES, DISPARITY):
        return text
    try:
        metres = float(text)
    except ValueError:
        metres = math.nan
    if not 0 < metres < math.inf:
        raise ScanError(f"{unit!r} is not a unit; give mm, cm, m, in, metres per step such as 0.00025, 1/m or unknown")
    return next((name for name, mm in _MILLIMETRES.items() if math.isclose(mm, metres * 1000, rel_tol=1e-6)), metres)


def unit_of_points(unit: Unit | None) -> Unit | None:
    if unit is not None and (unit := parse_unit(unit)) == DISPARITY:
        raise ScanError("1/m is the unit of a disparity image, not of points").mended_by("unit")
    return unit


def millimetres(unit: Unit) -> float:
    """The length of one step of a parsed unit."""
    return _MILLIMETRES[unit] if isinstance(unit, str) else unit * 1000
