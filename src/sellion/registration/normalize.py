"""Zhou et al.'s normalisation (their section 2). Step numbers are the paper's."""

import math
import statistics
from dataclasses import replace
from functools import cache

import numpy as np

from sellion.errors import NoFaceError
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.jit import kernel
from sellion.geometry.rigid import cross, into_frame, turn
from sellion.model.parts import NOSE_LEAN_DEGREES

IMAGE_SIDE = 256
_PIXEL_MM = 0.8
_NOSE = HeightMap.empty(-20, -20, _PIXEL_MM, (104, 51))  # the part of the image in which step 10 looks
_LEAN = turn(pitch=-NOSE_LEAN_DEGREES)
_MOST_ROUNDS = 16
_SETTLED_MM, _SETTLED_DEGREES = 0.15, 0.2


def normalize(face: HeightMap, size: float) -> np.ndarray:
    """The transform into the paper's frame, for a roughly frontal face with its nose tip near the origin."""
    face = face.cropped(-46 * size, 46 * size, -32, 76 * size).bridged(25).smoothed()
    grid = HeightMap.empty(-102, -102, _PIXEL_MM, (IMAGE_SIDE, IMAGE_SIDE))
    image = grid.cropped(-44 * size, 44 * size, 0, 30 * size).drawn(*face.mesh(), np.eye(4))
    return _refine(*face.cropped(-27, 27, -32, 80).mesh(), _along_bridge(image), size)


def normalize_unaided(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The same steps with no face finder, on a whole scan in mm that faces +z with y up."""
    low, high = np.nanmin(vertices, 0), np.nanmax(vertices, 0)
    grid = HeightMap.empty(low[0], low[1], (high - low)[:2].max() / (IMAGE_SIDE - 1), (IMAGE_SIDE, IMAGE_SIDE))
    return _refine(vertices, triangles, _along_bridge(grid.drawn(vertices, triangles, np.eye(4)).smoothed()), 1.0)


def _along_bridge(image: HeightMap) -> np.ndarray:
    """Steps 2 to 8: the frame that the bridge of the nose gives."""
    x, z, left, right = _hull_corners(image.z, image.pitch).T
    corners, bend = np.c_[x + image.left, image.y, z], np.degrees(left - right)
    chosen = (bend >= 45) & (bend <= 90)
    if chosen.sum() < 15:  # the paper's limits leave out flat and very long noses
        chosen = (bend >= 12) & (bend <= 125)
    if chosen.sum() < 5:
        raise _failure("no bridge was found")
    # Lips, chin and collar make corners too, so keep the run of rows around the foremost of them.
    rows = np.flatnonzero(chosen)
    rise = corners[rows, 1] - corners[rows[corners[rows, 2].argmax()], 1]
    if len(on_nose := rows[(rise >= 0) & (rise < 35)]) >= 5:
        rows = on_nose
    for _ in range(2):
        centre = corners[rows].mean(0)
        offsets = corners[rows] - centre
        bridge = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
        stray = np.linalg.norm(offsets - np.outer(offsets @ bridge, bridge), axis=1)
        rows = rows[stray <= 2.5 * statistics.median(stray.tolist()) + 0.1]
    tilt = statistics.median((left + right)[rows].tolist()) / 2  # a face turned to one side tilts both segments alike
    bridge *= np.sign(bridge[1])
    foot = centre + bridge * ((corners[rows[0]] - centre) @ bridge)
    return _frame(foot, bridge, np.array([math.cos(tilt), 0, math.sin(tilt)]))


def _refine(vertices: np.ndarray, triangles: np.ndarray, normal_from_scan: np.ndarray, size: float) -> np.ndarray:
    """Steps 9 to 13."""
    for round_number in range(_MOST_ROUNDS):
        tip, root = _tip_and_root(_NOSE.drawn(vertices, triangles, normal_from_scan), size)
        if round_number >= 4:  # ever shorter steps settle a nose that swings between two readings
            pace, upright = 2 / (round_number + 1), _LEAN[:, 1] * np.linalg.norm(root - tip)
            tip, root = pace * tip, upright + pace * (root - upright)
        step = _frame(tip, root - tip, np.array([1.0, 0, 0]))
        normal_from_scan = step @ normal_from_scan
        if np.linalg.norm(tip) < _SETTLED_MM and np.trace(step) > 2 + 2 * math.cos(math.radians(_SETTLED_DEGREES)):
            return normal_from_scan
    raise _failure("the steps did not converge")


def _frame(tip: np.ndarray, bridge: np.ndarray, across: np.ndarray) -> np.ndarray:
    up = bridge / np.linalg.norm(bridge)
    across = across - up * (across @ up)
    across /= np.linalg.norm(across)
    return into_frame(_LEAN @ np.array([across, up, cross(across, up)]), tip)


def _tip_and_root(image: HeightMap, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Step 10. The tip is the most convex place, and the root the place where the ridge is most concave."""
    rows, columns = image.z.shape
    seen = np.isfinite(image.z)
    if seen.mean() < 0.3:
        raise _failure("too little of the nose was seen")
    blur_y, blur_x = _blur(rows), _blur(columns).T
    z = blur_y @ np.where(seen, image.z, 0) @ blur_x / (blur_y @ seen.astype(np.float32) @ blur_x + 1e-9)
    points = np.zeros((2, 3), np.float32)
    for point, bend, middle, reach in zip(points, (1, -1), (0, 38 * size), (13, 19 * size), strict=True):
        low, high = ((middle + side * reach - image.bottom) / image.pitch for side in (-1, 1))
        column, row = _peak(z, seen, image.pitch, bend, max(math.ceil(low), 1), min(math.ceil(high), rows - 1))
        if math.isnan(row):
            raise _failure("the nose has no tip or no root")
        point[:2] = image.left + column * image.pitch, image.bottom + row * image.pitch
    points[:, 2] = image.heights(points)[:, 0]
    if (in_hole := np.isnan(points[:, 2])).any():
        points[in_hole, 2] = replace(image, z=z).heights(points[in_hole])[:, 0]
    return points[0].astype(float), points[1].astype(float)


@kernel
def _peak(z: np.ndarray, seen: np.ndarray, pitch: float, bend: int, low: int, high: int) -> tuple[float, float]:
    """The column and row, near the middle column, where a ridge is most convex (`bend` 1) or concave (-1) lengthwise.

    It is the centre of the peak of curvature, which is steadier than its highest pixel.
    """
    total = across_sum = along_sum = 0.0
    for row in range(low, high):
        for column in range(z.shape[1] // 2 - 13, z.shape[1] // 2 + 14):
            left, right, below, above = z[row, column - 1], z[row, column + 1], z[row - 1, column], z[row + 1, column]
            across, along = 2 * z[row, column] - left - right, bend * (2 * z[row, column] - below - above)
            if seen[row, column] and across > 0 and along > 0:
                stretch = 1 + ((right - left) ** 2 + (above - below) ** 2) / (2 * pitch) ** 2
                weight = (across * along / stretch**3) ** 4
                total, across_sum, along_sum = total + weight, across_sum + weight * column, along_sum + weight * row
    return across_sum / total, along_sum / total


@cache
def _blur(length: int) -> np.ndarray:
    apart_mm = (np.arange(length) - np.arange(length)[:, None]) * _PIXEL_MM
    return np.exp(-0.5 * (apart_mm / 3.0) ** 2).round(5).astype(np.float32)


def _failure(cause: str) -> NoFaceError:
    return NoFaceError(f"the face could not be normalised by its nose: {cause}; scan it from the front", "no_nose")


@kernel
def _hull_corners(z: np.ndarray, pitch: float) -> np.ndarray:
    """For each row, where the two longest segments of its upper convex hull would meet, and their inclinations."""
    corners = np.zeros((len(z), 4), np.float64)
    hull = np.zeros((z.shape[1],), np.int64)
    for row in range(len(z)):
        line, count = z[row], 0
        for c in range(len(line)):
            if math.isnan(line[c]):
                continue
            while count >= 2:
                a, b = hull[count - 2], hull[count - 1]
                if (line[b] - line[a]) * (c - a) > (line[c] - line[a]) * (b - a):
                    break
                count -= 1
            hull[count], count = c, count + 1
        first, second, longest, runner_up = -1, -1, 0, 0
        for k in range(count - 1):
            width = hull[k + 1] - hull[k]
            if width > longest:
                first, second, longest, runner_up = k, first, width, longest
            elif width > runner_up:
                second, runner_up = k, width
        if second >= 0:
            a, b = hull[min(first, second)], hull[min(first, second) + 1]
            c, d = hull[max(first, second)], hull[max(first, second) + 1]
            left, right = (line[b] - line[a]) / (b - a), (line[d] - line[c]) / (d - c)
            meet = (line[c] - line[a] + left * a - right * c) / (left - right)
            corners[row, 0], corners[row, 1] = meet * pitch, line[a] + left * (meet - a)
            corners[row, 2], corners[row, 3] = math.atan(left / pitch), math.atan(right / pitch)
    return corners
