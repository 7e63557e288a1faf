"""Finds heads in a depth image by their outline alone, so that one which shows no face is not overlooked."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from sellion.geometry.jit import kernel
from sellion.registration.quality import FURTHEST_NEAR_LIMIT_MM
from sellion.scans.camera import Camera
from sellion.scans.scan import Scan

QUEUE_MM = 280.0  # a head that is this much further away waits behind another
_COLUMNS = 150  # about, of the thinned image
_WIDTHS_MM = (58.0, 66.0, 74.0)  # a head reaches one of these in every direction; a hand does not
_CLEAR_MM = (135.0, 190.0, 240.0, 190.0, 135.0)  # and ends before these, side to side; a wall or a chest does not
_RIM_MM, _DEEP_MM = 60.0, 170.0  # behind its front
_LEAN_MM, _BULGE_MM = 7.0, 9.0
_BODY_MM = np.array([[170.0, 0], [230, 0], *([290, aside] for aside in (0, -130, 130, -65, 65))])  # down, aside
_CHEST_MM = 110.0  # the most that its depth varies from side to side
_LUMP_MM, _LUMP_CLEAR_MM = 63.0, (170.0, 210.0, 250.0, 210.0, 170.0)
_LUMP_DEEP_MM = 195.0  # its front may be something held before it
_CHORD_MM = 102.0  # of a head that the image's edge cuts off, at least; a hand's is shorter
_SEED_STEP = 2  # pixels of the thinned image between the places where a head is looked for
_BLIND_PIXELS = 20  # at the thinned image's edge, where a stereo camera has no readings
_LUMP, _ROUND, _WITH_BODY = 1, 2, 3
_APART_MM = 210.0
_RIM_LENGTH_MM, _FLAT_MM2 = 80.0, 1500.0
_WAYS = np.array([[math.cos(k * math.pi / 4), math.sin(k * math.pi / 4)] for k in range(8)])


Seed = tuple[float, float, float, float, float]  # column, row, depth, and pixels to the mm across and down


@dataclass(frozen=True)
class Head:
    """Something of a head's size that stands clear of what is behind it."""

    place: np.ndarray  # its nearest point, in mm in the camera frame
    is_round: bool  # which a head under long hair, or behind hands or a paper, is not
    has_body: bool  # a neck, and shoulders unless they are out of view

    def is_at(self, place: np.ndarray) -> bool:
        return math.dist(self.place, place) < _APART_MM


def heads_in(scan: Scan, unit_mm: float, nose: np.ndarray | None = None) -> list[Head]:
    """The round ones, the nearest first. Only a depth image has any, and it may lie on any side.

    Given a face's `nose`, they are the others, of any shape, that are not well behind it.
    """
    if not (camera := scan.camera) or len(scan.shape) == 1:
        return []
    z, step = thinned_depth(scan, unit_mm)
    seeds = _blurred(z)
    points = scan.points_at(*(slice(0, count * _SEED_STEP * step, _SEED_STEP * step) for count in seeds.shape))
    points = points * np.float32(unit_mm)
    if nose is not None:
        squares = sum((points[..., axis] - at) ** 2 for axis, at in enumerate(nose.tolist()))
        seeds[(squares < _APART_MM**2) | (seeds > nose[2] + QUEUE_MM)] = np.nan
    found = _outlines(z, seeds, camera.fx / step, camera.fy / step, nose is not None)
    chosen = np.flatnonzero(found)
    places, kinds, heads = points.reshape(-1, 3)[chosen], found.ravel()[chosen], []
    while len(places):
        nearest = places[places[:, 2].argmin()]
        own = np.linalg.norm(places - nearest, axis=1) < _APART_MM
        heads.append(Head(nearest, bool(kinds[own].max() >= _ROUND), bool(kinds[own].max() == _WITH_BODY)))
        places, kinds = places[~own], kinds[~own]
    return heads


def as_depth_image(scan: Scan) -> tuple[Scan, np.ndarray] | None:
    """An organised cloud that is still in its camera's frame, thinned, with that camera found from its points.

    It comes with the signs that turn the cloud's axes into the camera's. Any other scan gives None.
    """
    if len(scan.shape) != 2:
        return None
    points = thinned(scan)
    some = points[::4, ::4].transpose(2, 0, 1).astype(float, order="C")
    rows, columns = np.divmod(seen := np.flatnonzero(np.abs(some[2]) > 0), some.shape[2])
    places, pixels = some.reshape(3, -1).take(seen, 1), 4.0 * np.array([columns, rows])
    if len(rows) < 30 or places[2].min() < 0 < places[2].max():
        return None
    rays = places[:2] / np.abs(places[2])
    offsets = rays - rays.mean(1, keepdims=True)
    focal = (offsets * pixels).sum(1) / ((offsets * offsets).sum(1) + 1e-30)
    strays = np.abs(focal[:, None] * offsets + pixels.mean(1, keepdims=True) - pixels).mean(1)
    if not (strays < 0.02 * np.ptp(pixels, 1)).all() or abs(focal).min() < 1:  # a lens may bend them a little
        return None
    signs, (fx, fy), (cx, cy) = np.sign([*focal, places[2, 0]]), abs(focal), pixels.mean(1) - focal * rays.mean(1)
    return Scan.from_depth(points[..., 2] * np.float32(signs[2]), Camera(fx, fy, cx, cy)), signs


def thinned(scan: Scan) -> np.ndarray:
    """A depth image's points at every so many pixels."""
    every = slice(0, None, _step(scan))
    return scan.points_at(every, every)


def thinned_depth(scan: Scan, unit_mm: float) -> tuple[np.ndarray, int]:
    """The depths of those points in mm, and how many pixels apart they are."""
    step = _step(scan)
    return scan.depth[::step, ::step] * np.float32(unit_mm), step


def noise_at(scan: Scan, unit_mm: float, head: Head) -> float:
    """The scatter of the readings in the middle of a head, in mm."""
    left, top, right, bottom = scan.box_around(head.place + 40 * np.array([[-1, -1, 0], [1, 1, 0]]))
    bends = np.abs(np.diff(scan.depth[top:bottom, left:right], 2)).ravel()
    return float(np.median(np.append(bends[np.isfinite(bends)], 0))) * unit_mm / 1.65


def meets_near_limit(scan: Scan, unit_mm: float) -> bool:
    """Whether the nearest thing ends in a plane: flattened against it, or with a hole where it would come through."""
    z, step = thinned_depth(scan, unit_mm)
    depths = z[np.isfinite(z)]
    if not scan.camera or len(depths) < 100 or (nearest := np.partition(depths, 4)[4]) > FURTHEST_NEAR_LIMIT_MM:
        return False
    pixel_mm, missing = step * nearest / scan.camera.fx, np.isnan(z)
    holes = scipy.ndimage.binary_dilation(scipy.ndimage.binary_fill_holes(~missing) & missing)
    rim, flat = np.sum(holes & (z < nearest + 1.5 * pixel_mm)), np.sum(depths == nearest)
    return bool(rim * pixel_mm > _RIM_LENGTH_MM or _FLAT_MM2 / pixel_mm**2 < flat < len(depths) / 2)


def _step(scan: Scan) -> int:
    return max(max(scan.shape) // _COLUMNS, 1)


@kernel
def _blurred(z: np.ndarray) -> np.ndarray:
    """At each seed, the mean of the pixels around it that lie on its own surface."""
    out = np.empty((z.shape[0] // _SEED_STEP, z.shape[1] // _SEED_STEP), np.float32)
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            own, total, count = z[_SEED_STEP * row, _SEED_STEP * column], np.float32(0), np.float32(0)
            for j in range(_SEED_STEP * row - 1, _SEED_STEP * row + 2):
                for i in range(_SEED_STEP * column - 1, _SEED_STEP * column + 2):
                    other = z[np.uint32(max(j, 0)), np.uint32(max(i, 0))]
                    joins = (abs(other - own) < 40) & (j >= 0) & (i >= 0)
                    total, count = total + (other if joins else np.float32(0)), count + np.float32(joins)
            out[row, column] = total / count if count > 2 else np.nan
    return out


@kernel
def _depth_gap(z: np.ndarray, seed: Seed, way: int, along: float, aside: float) -> float:
    """How much further than a seed the image is at an offset in mm. NaN with no reading, and infinite outside."""
    column, row, depth, x, y = seed
    a, b = _WAYS[way % 8, 0], _WAYS[way % 8, 1]
    u, v = column + 0.5 + (a * along - b * aside) * x, row + 0.5 + (b * along + a * aside) * y
    return z[int(v), int(u)] - depth if 0 <= u < z.shape[1] and 0 <= v < z.shape[0] else np.inf


@kernel
def _has_ended(z: np.ndarray, seed: Seed, way: int, reach: float) -> bool:
    """Whether the image shows that the seed's own surface does not go so far."""
    gap = _depth_gap(z, seed, way, reach, 0.0)
    return math.isnan(gap) or _DEEP_MM < gap < np.inf


@kernel
def _is_dome(z: np.ndarray, seed: Seed) -> bool:
    cut_off = 0
    for way in range(4):
        fall = 0.0
        for side in (way, way + 4):
            gap = np.nan
            for reach in _WIDTHS_MM:
                if math.isnan(gap):
                    gap = _depth_gap(z, seed, side, reach, 0.0)
            cut_off += gap == np.inf
            if not (-_LEAN_MM - 0.4 / seed[3] < gap < 150 or gap == np.inf):
                return False
            fall += _BULGE_MM if gap == np.inf else gap
        if fall < 2 * _BULGE_MM:
            return False
    return cut_off <= 3


@kernel
def _stands_clear(z: np.ndarray, seed: Seed, up: int, reaches: tuple[float, ...], most_unseen: int) -> bool:
    """At the top and both sides. What is outside the image, or behind something else, is unseen."""
    unseen = 0
    for turn, reach in enumerate(reaches):
        gap = _depth_gap(z, seed, up + turn - 2, reach, 0.0)
        if abs(gap) < _DEEP_MM:
            return False
        unseen += gap == np.inf or gap < 0
    return unseen <= most_unseen


@kernel
def _is_lump(z: np.ndarray, seed: Seed, most_unseen: int) -> bool:
    """Of any shape, if it is upright in an image that lies on one of its sides. The corner of a desk is not."""
    for up in range(8, 16, 2):
        if abs(_depth_gap(z, seed, up, _WIDTHS_MM[0], 0.0)) < 150 and _stands_clear(
            z, seed, up, _LUMP_CLEAR_MM, most_unseen
        ):
            filled, ends = 0, False
            for way in range(8):
                filled += abs(_depth_gap(z, seed, way, _LUMP_MM, 0.0)) < _LUMP_DEEP_MM
            for reach in (130.0, 170.0, 210.0, 250.0):  # its top and a side must be in view, as a post's are not
                ends |= _has_ended(z, seed, up, reach)
            side, other = (
                _depth_gap(z, seed, up - 2, _LUMP_CLEAR_MM[0], 0.0),
                _depth_gap(z, seed, up + 2, _LUMP_CLEAR_MM[0], 0.0),
            )
            if filled == 8 and ends and not (side == np.inf and other == np.inf):
                return True
    return False


@kernel
def _rim_pixels(z: np.ndarray, seed: Seed, way: int) -> int:
    """How far a seed's surface goes on before the image ends, but for pixels with no reading. -1 if it goes on."""
    pixel_mm, last = 1 / (seed[4] if way % 4 else seed[3]), 0
    for pixels in range(1, _BLIND_PIXELS):
        gap = _depth_gap(z, seed, way, pixels * pixel_mm, 0.0)
        if gap == np.inf:
            return last
        if pixels <= _SEED_STEP and abs(gap) < _RIM_MM:
            last = pixels
        elif not math.isnan(gap):
            break
    return -1


@kernel
def _is_cut_off(z: np.ndarray, seed: Seed) -> bool:
    """Whether this is the side or crown of a head that is mostly outside the image.

    Along the image's edge it is curved or, like a cheek, ends both ways. A post or a shelf does neither.
    """
    column, row, _, x, y = seed
    for out in range(8, 16, 2):
        pixels = _rim_pixels(z, seed, out)
        if pixels < 0:
            continue
        u, v = column + round(pixels * _WAYS[out % 8, 0]), row + round(pixels * _WAYS[out % 8, 1])
        rim = u, v, float(z[int(v), int(u)]), x, y
        one, other = _depth_gap(z, rim, out, 0.0, _CHORD_MM / 2), _depth_gap(z, rim, out, 0.0, -_CHORD_MM / 2)
        if -_LEAN_MM < one < _DEEP_MM and -_LEAN_MM < other < _DEEP_MM and _has_ended(z, rim, out + 4, _CLEAR_MM[0]):
            ends = _has_ended(z, rim, out + 2, _CLEAR_MM[0]) + _has_ended(z, rim, out + 6, _CLEAR_MM[0])
            if ends + (one + other > 2 * _BULGE_MM) >= 2:
                return True
    return False


@kernel
def _outlines(z: np.ndarray, seeds: np.ndarray, fx: float, fy: float, any_shape: bool) -> np.ndarray:
    """For each seed: which kind of head it lies at the front of, or 0."""
    found = np.zeros(seeds.shape, np.uint8)
    for row in range(seeds.shape[0]):
        for column in range(seeds.shape[1]):
            depth = float(seeds[row, column])
            u, v = float(_SEED_STEP * column), float(_SEED_STEP * row)
            seed = u, v, depth, fx / (depth + _RIM_MM), fy / (depth + _RIM_MM)
            if not seed[3] * _WIDTHS_MM[0] > 2:
                continue
            most_unseen = 3 if seed[3] * max(_CLEAR_MM) > min(z.shape) / 3 else 1  # more, where it fills the view
            if any_shape and (_is_lump(z, seed, most_unseen) or _is_cut_off(z, seed)):
                found[row, column] = _LUMP
            if not _is_dome(z, seed):
                continue
            for up in range(8, 16):
                body, nearest, farthest = 0, np.inf, -np.inf
                for down, aside in _BODY_MM:
                    gap = _depth_gap(z, seed, up + 4, down, aside)
                    body += -_DEEP_MM < gap < 220 or (body > 0 and gap == np.inf)
                    if down == _BODY_MM[-1, 0] and gap < np.inf:
                        nearest, farthest = min(nearest, gap), max(farthest, gap)
                body -= farthest - nearest > _CHEST_MM
                if _stands_clear(z, seed, up, _CLEAR_MM, most_unseen):
                    found[row, column] = max(found[row, column], _ROUND + (body == len(_BODY_MM)))
    return found
