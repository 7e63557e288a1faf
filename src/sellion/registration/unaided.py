"""Zhou et al.'s normalisation of a whole head-and-shoulders scan, with no learned part.

The paper doesn't say how it tells the nose's corners from those that hair, chin and shoulders make in the hull. Here
each straight, backward-leaning run of corners is a candidate, and the first that converges on a ridge is taken.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import scipy

from sellion.errors import NoFaceError
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.rigid import transform
from sellion.registration.normalize import (
    BEND_DEGREES,
    IMAGE_SIDE,
    PIXEL_MM,
    WIDER_BEND_DEGREES,
    Corners,
    failure,
    normalize,
    refine,
)
from sellion.registration.surface import front_of
from sellion.scans.scan import Scan
from sellion.scans.units import UNKNOWN, millimetres

_USUAL_HEIGHT_MM, _DEEPEST_MM = 350.0, 300.0  # of a head and shoulders
_ROW_DEPTH_MM = 50.0  # in a row of the nose, only hair and ears lie further back
_RUN_MM, _STRAY_MM = 24.0, 2.5
_LEANS = 0.15, 1.7  # how far a bridge may recede for each mm that it rises
_CANDIDATES, _SAME_TIP_MM = 6, 6.0
_CREST_MM = 2.0  # a nose's wings may be sharper than its tip
_NEAR_NOSE = np.array([[-46.0, -36, -70], [46, 84, 25]])
_ACROSS_MM = 0, -20, 20
_RIDGE, _LEAST_PROMINENCE_MM = np.array([[0, y, 0] for y in (0, 8, 16, 24, -24)]), 7.0
_UNDER_TIP, _LEAST_FALL_MM = np.array([[0, -12, 0]], np.float32), 2.0


def normalize_unaided(scan: Scan, smooth: bool = True) -> np.ndarray:
    """The transform from the scan's frame and unit into the paper's frame, in mm.

    The face must look at the camera or, in any other scan, along +z with y up. With `smooth`, the steps are taken
    again on a close, bridged and smoothed image of the nose that they found, which steadies the yaw and roll.
    """
    viewer_from_scan, image = _rendered(scan)
    corners = Corners.of(_fronts(image))
    candidates = (_bridges(corners, corners.within(*limits), image) for limits in (BEND_DEGREES, WIDER_BEND_DEGREES))
    for rows in chain.from_iterable(candidates):
        rough = corners.frame(rows) @ viewer_from_scan
        face = front_of(scan, rough, PIXEL_MM, _NEAR_NOSE)[0]
        with suppress(NoFaceError):
            step = refine(face, np.eye(4), 1.0, _CREST_MM)
            if _is_upright_nose(face.drawn(*face.mesh(), step).bridged(25)):
                return _steadied(scan, step @ rough) if smooth else step @ rough
    raise NoFaceError(
        "no nose was found with no face finder; the face must be upright, and look at the camera in a depth image, or"
        " along +z with y up in any other scan",
        "no_nose",
    )


def _is_upright_nose(face: HeightMap) -> bool:
    """Whether a ridge rises from the origin, and ends below it. On a face that is upside down, a lip has the ridge."""
    *ridge, lip = _prominence(face, _RIDGE)
    runs_on = face.heights(_UNDER_TIP)[0, 0] > -_LEAST_FALL_MM
    return bool(min(ridge) > _LEAST_PROMINENCE_MM and lip < max(ridge[2:]) and not runs_on)


def _steadied(scan: Scan, normal_from_scan: np.ndarray) -> np.ndarray:
    with suppress(NoFaceError):
        step = normalize(front_of(scan, normal_from_scan, PIXEL_MM, _NEAR_NOSE)[0], 1.0, _CREST_MM)
        if np.linalg.norm(step[:3, 3]) < _SAME_TIP_MM:
            return step @ normal_from_scan
    return normal_from_scan


def _rendered(scan: Scan) -> tuple[np.ndarray, HeightMap]:
    """Step 1, and the transform into its frame."""
    points = scan.points.reshape(-1, 3)[:: scan.points.size // 60_000 + 1]
    points = points[np.isfinite(points).all(1)] * ([1, -1, -1] if scan.camera else 1)
    if scan.unit == UNKNOWN:
        raise NoFaceError("this method needs a face's true size; give the scan's unit", "no_scale").mended_by("unit")
    if len(points) < 100 or not (height := np.ptp(np.quantile(points[:, 1], [0.01, 0.99]))):
        raise failure("the scan has too few points")
    units = map(millimetres, [scan.unit] if scan.unit else ["mm", "cm", "m"])
    step = min(units, key=lambda mm: abs(np.log(mm * height / _USUAL_HEIGHT_MM)))
    points *= step
    front = np.quantile(points[:, 2], 0.99)
    box = np.quantile(points[points[:, 2] > front - _DEEPEST_MM], [0.001, 0.999], axis=0) + np.array([[-5], [5]])
    box[1, 2] = front + 60
    pitch = float(np.clip(np.ptp(box[:, :2], axis=0).max() / (IMAGE_SIDE - 1), PIXEL_MM, 3))
    if np.ptp(box[:, :2], axis=0).max() > 1000 * pitch:
        raise failure("the scan is far larger than a head and shoulders")
    viewer_from_scan = transform(np.diag([1, -1, -1] if scan.camera else [1, 1, 1]) * step)
    return viewer_from_scan, front_of(scan, viewer_from_scan, pitch, box)[0]


def _fronts(image: HeightMap) -> HeightMap:
    """Without spikes, on which a hull would rest, and without what lies far behind each row's foremost point."""
    z = scipy.ndimage.median_filter(np.nan_to_num(image.z, nan=-1e9), 3)
    return replace(image, z=np.where(z > np.maximum(z.max(1, keepdims=True) - _ROW_DEPTH_MM, -1e8), z, np.nan))


def _bridges(corners: Corners, allowed: np.ndarray, image: HeightMap) -> Iterator[np.ndarray]:
    """The rows of each likely bridge, those with the most corners and the sharpest ridge first."""
    points = corners.points
    # Over a nose the segments meet just in front of the skin. Over a brow or a chest they meet far out.
    close = ~(points[:, 2] - image.heights(points.astype(np.float32))[:, 0] > 12)
    support = close & allowed
    prominence = _prominence(image.bridged(25), points).clip(0, 20)
    span, runs = round(_RUN_MM / image.pitch), []
    for start in np.flatnonzero(support):
        rows = start + np.flatnonzero(support[start : start + span])
        if len(rows) < max(span // 3, 3):
            continue
        # Theil and Sen's line, which a few stray corners don't move.
        first, second = np.triu_indices(len(rows), 1)
        rises = points[rows[second]] - points[rows[first]]
        slope = np.median(rises / rises[:, 1:2], 0)
        offsets = points[rows] - points[rows, 1:2] * slope
        rows = rows[np.linalg.norm(offsets - np.median(offsets, 0), axis=1) < _STRAY_MM]
        if len(rows) >= 3 and _LEANS[0] < -slope[2] < _LEANS[1] and abs(slope[0]) < 0.6:
            runs.append((len(rows) * np.quantile(prominence[rows], 0.25), rows))
    tried: list[int] = []
    for _, rows in sorted(runs, key=lambda run: -run[0]):
        if len(tried) < _CANDIDATES and all(abs(rows[0] - start) > span / 4 for start in tried):
            tried.append(rows[0])
            yield rows


def _prominence(image: HeightMap, points: np.ndarray) -> np.ndarray:
    """How far the surface under each point stands out from that on both sides of it. 0 where it is not seen."""
    middle, left, right = (image.heights(np.add(points, [x, 0, 0], dtype=np.float32))[:, 0] for x in _ACROSS_MM)
    return np.nan_to_num(middle - (left + right) / 2)
