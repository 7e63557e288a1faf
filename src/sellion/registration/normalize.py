"""Zhou et al.'s normalisation (their section 2). Step numbers are the paper's."""

import math
import statistics
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from sellion.errors import NoFaceError
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.jit import kernel
from sellion.geometry.rigid import cross, into_frame, turn
from sellion.model.parts import NOSE_LEAN_DEGREES

IMAGE_SIDE = 256
PIXEL_MM = 0.8
_NOSE = HeightMap.empty(-20, -20, PIXEL_MM, (104, 51))  # the part of the image in which step 10 looks
_LEAN = turn(pitch=-NOSE_LEAN_DEGREES)
BEND_DEGREES, WIDER_BEND_DEGREES = (45, 90), (12, 125)  # the paper's limits leave out flat and very long noses
_ACROSS = np.array([1.0, 0, 0])
_MOST_ROUNDS, _PACE = 30, 0.4
_SETTLED_MM, _SETTLED_RADIANS = 0.15, math.radians(0.2)


def normalize(face: HeightMap, size: float, crest_mm: float = math.inf, fading: bool = False) -> np.ndarray:
    """The transform into the paper's frame, for a roughly frontal face with its nose tip near the origin."""
    face = face.cropped(-46 * size, 46 * size, -32, 76 * size).bridged(25).smoothed()
    grid = HeightMap.empty(-102, -102, PIXEL_MM, (IMAGE_SIDE, IMAGE_SIDE))
    corners = Corners.of(grid.cropped(-44 * size, 44 * size, 0, 30 * size).drawn(*face.mesh(), np.eye(4)))
    chosen = corners.within(*BEND_DEGREES)
    if chosen.sum() < 15:
        chosen = corners.within(*WIDER_BEND_DEGREES)
    if chosen.sum() < 5:
        raise failure("no bridge was found")
    # Lips, chin and collar make corners too, so keep the run of rows around the foremost of them.
    rows = np.flatnonzero(chosen)
    rise = corners.points[rows, 1] - corners.points[rows[corners.points[rows, 2].argmax()], 1]
    on_nose = rows[(rise >= 0) & (rise < 35)]
    return refine(face, corners.frame(on_nose if len(on_nose) >= 5 else rows), size, crest_mm, fading)


@dataclass(frozen=True)
class Corners:
    """Steps 2 and 3: for each row of a range image, where the two longest segments of its convex hull would meet."""

    points: np.ndarray  # (rows, 3)
    left: np.ndarray  # the segments' inclinations, in radians
    right: np.ndarray

    @classmethod
    def of(cls, image: HeightMap) -> "Corners":
        x, z, left, right = _hull_corners(image.z, image.pitch).T
        return cls(np.c_[x + image.left, image.y, z], left, right)

    def within(self, least_degrees: float, most_degrees: float) -> np.ndarray:
        bend = np.degrees(self.left - self.right)
        return (bend >= least_degrees) & (bend <= most_degrees)

    def frame(self, rows: np.ndarray) -> np.ndarray:
        """Steps 4 to 8: the frame that these rows give, as the bridge of a nose."""
        for _ in range(2):
            centre = self.points[rows].mean(0)
            offsets = self.points[rows] - centre
            bridge = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
            stray = np.linalg.norm(offsets - np.outer(offsets @ bridge, bridge), axis=1)
            rows = rows[stray <= 2.5 * statistics.median(stray.tolist()) + 0.1]
        # A face turned to one side tilts both segments alike.
        tilt = statistics.median((self.left + self.right)[rows].tolist()) / 2
        bridge *= np.sign(bridge[1])
        foot = centre + bridge * ((self.points[rows[0]] - centre) @ bridge)
        return _frame(foot, bridge, np.array([math.cos(tilt), 0, math.sin(tilt)]))


def refine(
    face: HeightMap, normal_from_face: np.ndarray, size: float, crest_mm: float = math.inf, fading: bool = False
) -> np.ndarray:
    """Steps 9 to 13, for a face whose nose tip is near its origin.

    Only what lies within `crest_mm` of its row's foremost point may be taken for the tip or root. With `fading`, the
    steps shrink until they are too short to count, converged or not: the templates of format 1 models were made so.
    """
    vertices, triangles = face.cropped(-27, 27, -32, 80).mesh()
    for round_number in range(_MOST_ROUNDS):
        tip, root = _tip_and_root(_NOSE.drawn(vertices, triangles, normal_from_face), size, crest_mm)
        # Shorter steps calm a nose that swings between two readings. It has converged when the full one is nothing.
        pace = 1 if round_number < 4 else 2 / (round_number + 1) if fading else _PACE
        upright = _LEAN[:, 1] * np.linalg.norm(root - tip)
        step = _frame(pace * tip, upright + pace * (root - upright - tip), _ACROSS)
        judged = step if fading else _frame(tip, root - tip, _ACROSS)
        normal_from_face = step @ normal_from_face
        if np.linalg.norm(judged[:3, 3]) < _SETTLED_MM and np.trace(judged) > 2 + 2 * math.cos(_SETTLED_RADIANS):
            return normal_from_face
    raise failure("the steps did not converge")


def _frame(tip: np.ndarray, bridge: np.ndarray, across: np.ndarray) -> np.ndarray:
    up = bridge / np.linalg.norm(bridge)
    across = across - up * (across @ up)
    across /= np.linalg.norm(across)
    return into_frame(_LEAN @ np.array([across, up, cross(across, up)]), tip)


def _tip_and_root(image: HeightMap, size: float, crest_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Step 10. The tip is the most convex place, and the root the place where the ridge is most concave."""
    rows, columns = image.z.shape
    seen = np.isfinite(image.z)
    if seen.mean() < 0.3:
        raise failure("too little of the nose was seen")
    blur_y, blur_x = _blur(rows), _blur(columns).T
    z = blur_y @ np.where(seen, image.z, 0) @ blur_x / (blur_y @ seen.astype(np.float32) @ blur_x + 1e-9)
    points = np.zeros((2, 3), np.float32)
    for point, bend, middle, reach in zip(points, (1, -1), (0, 38 * size), (13, 19 * size), strict=True):
        low, high = ((middle + side * reach - image.bottom) / image.pitch for side in (-1, 1))
        column, row = _peak(
            z, seen, image.pitch, bend, max(math.ceil(low), 1), min(math.ceil(high), rows - 1), crest_mm
        )
        if math.isnan(row):
            raise failure("the nose has no tip or no root")
        point[:2] = image.left + column * image.pitch, image.bottom + row * image.pitch
    points[:, 2] = image.heights(points)[:, 0]
    if (in_hole := np.isnan(points[:, 2])).any():
        points[in_hole, 2] = replace(image, z=z).heights(points[in_hole])[:, 0]
    return points[0].astype(float), points[1].astype(float)


@kernel
def _peak(
    z: np.ndarray, seen: np.ndarray, pitch: float, bend: int, low: int, high: int, crest_mm: float
) -> tuple[float, float]:
    """The column and row, near the middle column, where a ridge is most convex (`bend` 1) or concave (-1) lengthwise.

    It is the centre of the peak of curvature, which is steadier than its highest pixel.
    """
    total = across_sum = along_sum = 0.0
    first, last = z.shape[1] // 2 - 13, z.shape[1] // 2 + 14
    for row in range(low, high):
        crest = -np.inf
        for column in range(first, last):
            crest = max(crest, z[row, column] if seen[row, column] else crest)
        for column in range(first, last):
            left, right, below, above = z[row, column - 1], z[row, column + 1], z[row - 1, column], z[row + 1, column]
            across, along = 2 * z[row, column] - left - right, bend * (2 * z[row, column] - below - above)
            if seen[row, column] and across > 0 and along > 0 and z[row, column] > crest - crest_mm:
                stretch = 1 + ((right - left) ** 2 + (above - below) ** 2) / (2 * pitch) ** 2
                weight = (across * along / stretch**3) ** 4
                total, across_sum, along_sum = total + weight, across_sum + weight * column, along_sum + weight * row
    return across_sum / total, along_sum / total


@cache
def _blur(length: int) -> np.ndarray:
    apart_mm = (np.arange(length) - np.arange(length)[:, None]) * PIXEL_MM
    return np.exp(-0.5 * (apart_mm / 3.0) ** 2).round(5).astype(np.float32)


def failure(cause: str) -> NoFaceError:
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
