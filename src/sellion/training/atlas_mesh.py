"""Lays the template's own mesh, landmarks and regions over the mean head of the training sources."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, Delaunay, KDTree

from sellion.geometry.raster import rasterize
from sellion.model.parts import LANDMARKS
from sellion.registration.normalize import normalize
from sellion.registration.surface import blank
from sellion.simulation.heads import FURTHER_MARKS, Heads
from sellion.simulation.people import farthest_points

# Seen from this place inside the head, no part of the face hides another, so its direction can index the surface.
_CENTRE = np.array([0, 12.0, -100])
_REACH, _STEP = 1.5, 0.002  # of the stereographic map
# From the side: how far back the template goes at each height, from under the chin to the hairline.
_OUTLINE_Y, _OUTLINE_Z = (
    [-92, -83, -66, -45, -15, 15, 45, 75, 98, 104],
    [-60, -68, -94, -108, -106, -106, -100, -78, -45, 0],
)
_SIDE_VERTICES, _MIDLINE_VERTICES = 3500, 125
_LONGEST_EDGE_MM = 9.0
REGIONS = {  # about where each lies, on the left side
    "forehead": [(0, 62, -18), (25, 68, -22), (48, 66, -38), (0, 92, -30), (30, 90, -36)],
    "eye": [(31, 34, -33), (24, 42, -28), (42, 40, -36), (30, 24, -33)],
    "nose": [(0, 0, 0), (0, 18, -9), (0, 36, -20), (8, 18, -20), (12, -4, -14), (6, -10, -10)],
    "mouth": [(0, -26, -15), (14, -27, -19), (0, -44, -18), (19, -41, -24)],
    "chin": [(0, -62, -24), (14, -64, -28), (0, -80, -38), (16, -77, -42)],
    "cheek": [(30, 6, -29), (48, 10, -40), (36, -16, -31), (54, -16, -52), (42, -42, -43), (64, 6, -66)],
    "temple": [(64, 44, -66), (58, 72, -62), (73, 24, -95)],
    "jaw": [(44, -62, -62), (58, -42, -82), (68, -10, -95), (26, -78, -64), (0, -84, -66)],
}
_SIDED = ("eye", "cheek", "temple", "jaw")


class Layout(NamedTuple):
    vertices: np.ndarray
    triangles: np.ndarray
    mirror: np.ndarray
    landmarks: dict[str, int]
    region_names: list[str]
    regions: np.ndarray


def lay_out(heads: Heads) -> Layout:
    """The left half is meshed, and mirrored."""
    places, points = _left_half(heads)
    on_midline = np.flatnonzero(places[:, 0] == 0)
    marks = _landmarks(heads, points, on_midline)
    chosen = [index for index in marks.values() if index in on_midline]
    for pool, count, given in ((on_midline, _MIDLINE_VERTICES, []), (_thinned(points), _SIDE_VERTICES, marks.values())):
        chosen += [index for index in given if index not in chosen]
        candidates = np.concatenate([chosen, pool])
        chosen = candidates[farthest_points(_magnified(points[candidates]), count, len(chosen))].tolist()
    half, triangles = points[chosen], Delaunay(places[chosen]).simplices
    sides = np.linalg.norm(half[triangles] - half[np.roll(triangles, 1, 1)], axis=2)
    is_inner = half[triangles].mean(1)[:, 2] > -45
    triangles = triangles[
        (sides.max(1) < _LONGEST_EDGE_MM) | (is_inner & (np.abs(half[triangles][..., 1]).max(1) < 70))
    ]

    aside = np.flatnonzero(half[:, 0] > 0)
    mirror = np.concatenate([np.arange(len(half)), aside])
    mirror[aside] = len(half) + np.arange(len(aside))
    vertices = np.concatenate([half, half[aside] * [-1, 1, 1]])
    triangles = np.concatenate([triangles, mirror[triangles[:, ::-1]]])
    landmarks: dict[str, int] = {}
    for name, index in marks.items():
        own = chosen.index(index)
        landmarks |= {name: own} if mirror[own] == own else {f"{name}_left": own, f"{name}_right": mirror[own]}

    order = farthest_points(_magnified(vertices), len(vertices))
    rank = np.argsort(order)
    vertices = vertices[order].astype(np.float32)
    landmarks = {name: int(rank[index]) for name, index in landmarks.items()}
    return Layout(vertices, rank[triangles].astype(np.int32), rank[mirror[order]], landmarks, *_regions(vertices))


def _left_half(heads: Heads) -> tuple[np.ndarray, np.ndarray]:
    """Places on the map, and the outermost surface at each, averaged with its mirror image."""
    offsets = heads.mean - _CENTRE
    radii = np.linalg.norm(offsets, axis=1)
    in_front = offsets[:, 2] > -0.5 * radii
    mapped = np.where(in_front[:, None], offsets[:, :2] / (radii + offsets[:, 2])[:, None], np.nan)
    steps = np.arange(-round(_REACH / _STEP), round(_REACH / _STEP) + 1)
    image = np.full((len(steps),) * 2, np.nan, np.float32)
    image = np.nan_to_num(rasterize(np.c_[mapped / _STEP - steps[0], radii], heads.triangles, image, 135))
    # The cracks between the lips and around the eyes are closed, and cliffs get a slope on which vertices can lie.
    image = ndimage.gaussian_filter(ndimage.grey_closing((image + image[:, ::-1]) / 2, 7), 1.5)
    u, v = np.meshgrid(steps[steps >= 0] * _STEP, steps * _STEP)
    directions = np.dstack([2 * u, 2 * v, 1 - u**2 - v**2]) / (1 + u**2 + v**2)[..., None]
    points = directions * image[:, steps >= 0, None] + _CENTRE
    _, y, z = np.moveaxis(points, 2, 0)
    pieces, _ = ndimage.label(
        (y > _OUTLINE_Y[0]) & (z > np.interp(y, _OUTLINE_Y, _OUTLINE_Z)) & (image[:, steps >= 0] > 50)
    )
    inside = pieces == pieces[len(steps) // 2, 0]
    return np.dstack([u, v])[inside], points[inside]


def _magnified(points: np.ndarray) -> np.ndarray:
    """Spread evenly in this space, vertices lie closer together towards the nose, eyes and mouth."""
    offsets = points - [0, 0, -20]
    return (offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 25) ** 0.5).astype(np.float32)


def _thinned(points: np.ndarray) -> np.ndarray:
    """One for each cube of 0.6 mm. None is so near the midline as to crowd its mirror image, or in a nostril."""
    kept = np.unique(np.round(points / 0.6), axis=0, return_index=True)[1]
    x, y, z = points[kept].T
    nose = points[kept][(x < 22) & (y > -16) & (y < 10) & (z > -19)]
    planes = ConvexHull(np.concatenate([nose, nose * [-1, 1, 1]])).equations
    is_under = (x > 2.5) & (x < 14) & (y > -14) & (y < 20)
    is_under[is_under] = (points[kept][is_under] @ planes[:, :3].T + planes[:, 3])[:, planes[:, 1] < -0.5].max(1) < -2
    in_nostril = is_under & (z < -3 - 1.2 * np.maximum(y + 4, 0) - 0.5 * x)
    return kept[(x > 0.9) & ~in_nostril]


def _landmarks(heads: Heads, points: np.ndarray, on_midline: np.ndarray) -> dict[str, int]:
    """From the first source's own marks where it has them, and otherwise by their definitions."""
    given = dict(zip([*LANDMARKS, *FURTHER_MARKS], heads.mean[heads.marks], strict=False))
    x, y, z = points.T
    profile = points[on_midline]

    def furthest(direction: tuple[float, float, float], low: float, high: float) -> np.ndarray:
        between = profile[(profile[:, 1] > low) & (profile[:, 1] < high)]
        return between[(between @ direction).argmax()]

    sellion, subnasale, pogonion = (given[name] for name in ("sellion", "subnasale", "pogonion"))
    # The tip is the place of greatest curvature, as for the origin of the face frame.
    front = blank(1.0).drawn(heads.mean, heads.triangles, np.eye(4))
    middle = {name: given[name] for name in LANDMARKS[:4]} | {
        "pronasale": np.linalg.inv(normalize(front, 1.0))[:3, 3],
        "glabella": furthest((0, 0, 1), sellion[1] + 6, sellion[1] + 28),
        "rhinion": (given[28] + given[29]) / 2,
        "columella": furthest((0, -1, 0.6), subnasale[1] + 2, 0),
        "labiale_superius": given[51],
        "stomion": (given[62] + given[66]) / 2,
        "labiale_inferius": given[57],
        "sublabiale": furthest((0, 0.25, -1), pogonion[1], given[57][1]),
        "gnathion": given[8],
    }
    wing = given["alare_left"]
    left = {name.removesuffix("_left"): given[name] for name in LANDMARKS if name.endswith("_left")} | {
        "palpebrale_superius": (given[43] + given[44]) / 2,
        "palpebrale_inferius": (given[46] + given[47]) / 2,
        "superciliare": given[24],
        "alar_curvature": wing + np.array([1, -1, -6]),
        "subalare": given[35] + np.array([0, 2, 0]),
        "crista_philtri": given[52] * [0.7, 1, 1],
        # The angle of the jaw lies under soft tissue, about 10 mm in front of the ear and below the mouth.
        "gonion": points[np.where(x > 30, np.hypot(y - given["cheilion_left"][1] + 9, z + 97), np.inf).argmin()],
    }
    found = {name: on_midline[KDTree(profile).query(place)[1]] for name, place in middle.items()}
    return found | dict(zip(left, KDTree(points).query(list(left.values()))[1], strict=True))


def _regions(vertices: np.ndarray) -> tuple[list[str], np.ndarray]:
    labels, seeds = zip(*((name, seed) for name, some in REGIONS.items() for seed in some), strict=True)
    nearest = np.array(labels)[KDTree(seeds).query(np.c_[np.abs(vertices[:, 0]), vertices[:, 1:]])[1]]
    nearest[(vertices[:, 0] == 0) & np.isin(nearest, _SIDED)] = "chin"
    sides = np.where(np.isin(nearest, _SIDED), np.where(vertices[:, 0] > 0, "_left", "_right"), "")
    names, regions = np.unique(np.char.add(nearest, sides), return_inverse=True)
    return names.tolist(), regions.astype(np.uint8)
