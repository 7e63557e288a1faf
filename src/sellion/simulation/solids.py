"""Simple solids that stand around a head, or in place of one. Each is (vertices, triangles), in mm."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from sellion.geometry.raster import grid_triangles
from sellion.geometry.rigid import rotation, turn

Solid = tuple[np.ndarray, np.ndarray]


@cache
def _ball(rings: int) -> Solid:
    height, around = np.mgrid[-0.5 : 0.5 : rings * 1j, -1 : 1 : rings * 2j] * np.pi
    ring = np.cos(height)
    vertices = np.stack([ring * np.sin(around), np.sin(height), ring * np.cos(around)], -1)
    return vertices.reshape(-1, 3), grid_triangles(rings, 2 * rings)


def blob(centre: ArrayLike, radii: ArrayLike, rings: int = 14, boxiness: float = 0) -> Solid:
    """An ellipsoid, which becomes a box as `boxiness` nears 1."""
    vertices, triangles = _ball(rings)
    return np.sign(vertices) * np.abs(vertices) ** (1 - boxiness) * np.asarray(radii) + np.asarray(centre), triangles


def join(solids: list[Solid]) -> Solid:
    offsets = np.cumsum([0] + [len(vertices) for vertices, _ in solids])
    triangles = [faces + offset for (_, faces), offset in zip(solids, offsets, strict=False)]
    return np.concatenate([vertices for vertices, _ in solids]), np.concatenate(triangles).astype(np.int32)


def placed(solid: Solid, linear: np.ndarray, shift: ArrayLike = 0) -> Solid:
    return solid[0] @ linear.T + shift, solid[1]


def scattered(rng: np.random.Generator, solid: Solid, count: int) -> np.ndarray:
    """About `count` points, at random over the whole surface."""
    corners = solid[0][solid[1]]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    corners = np.repeat(corners, rng.poisson(areas * count / areas.sum()), 0)
    return np.einsum("nk,nkc->nc", rng.dirichlet(np.ones(3), len(corners)), corners)


def crumpled(solid: Solid, rng: np.random.Generator, wavelength_mm: float, depth_mm: float) -> Solid:
    """The solid with smooth random folds."""
    phases = solid[0] @ rng.normal(0, 3.6 / wavelength_mm, (3, 8)) + rng.uniform(0, 7, 8)
    return solid[0] + np.sin(phases.astype(np.float32)) @ rng.normal(0, depth_mm / 2, (8, 3)), solid[1]


def hand(rng: np.random.Generator) -> Solid:
    """A hand, open or curled, with its palm at the origin and its fingers along y."""
    curl, fan = rng.uniform(-70, 70) * rng.random(), rng.uniform(0, 10)
    parts = [blob(0, [40, 46, 13], boxiness=0.2), blob([0, -110, -8], [27, 90, 20], 8)]
    parts.append(placed(blob([0, 28, 0], [10, 36, 10], 8), turn(roll=rng.uniform(20, 60)), [-28, -14, 4]))
    for finger in np.arange(4) - 1.5:
        bent = turn(pitch=curl + rng.normal(0, 6), roll=-fan * finger)
        parts.append(placed(blob([0, 32, 0], [9.5, 44, 9], 8, 0.2), bent, [19 * finger, 34, 0]))
    return join(parts)


def sheet(rng: np.random.Generator) -> Solid:
    """A sheet that is flat, bent, or draped like cloth."""
    y, x = np.mgrid[-1:1:48j, -1:1:48j] * rng.uniform(80, 220)
    bend = rng.normal(0, 1 / 200, 2) * (rng.random() < 0.8)
    flat = np.stack([x, y, -bend[0] * x * x - bend[1] * y * y], -1).reshape(-1, 3), grid_triangles(48, 48)
    return crumpled(flat, rng, rng.uniform(40, 200), rng.uniform(0, 12) * (rng.random() < 0.7))


def egg(rng: np.random.Generator) -> Solid:
    """A ball or egg of about a head's size, with knobs and dents where a face has its features."""
    radii = rng.uniform(55, 115) * (rng.uniform([0.75, 1, 0.7], [1, 1.35, 1.15]) if rng.random() < 0.8 else np.ones(3))
    vertices, triangles = blob([0, 0, -radii[2]], radii, 64)
    marks, parts = [], []
    if rng.random() < 0.6:
        marks.append((rng.normal(0, [4, 12]), rng.uniform([6, 7], [18, 28]), rng.uniform(6, 35)))
    elif rng.random() < 0.7:
        parts.append(blob([0, rng.normal(0, 10), 0], rng.uniform([8, 8, 8], [20, 30, 28])))
    if rng.random() < 0.15:
        marks += [(np.array([side * 31, 32]), np.full(2, 12.0), -rng.uniform(3, 12)) for side in (-1, 1)]
    for centre, width, height in marks:
        window = np.exp(-0.5 * (((vertices[:, :2] - centre) / width) ** 2).sum(1))
        vertices[:, 2] += height * window * (vertices[:, 2] > -radii[2])
    return join([(vertices, triangles), *parts])


def furniture(rng: np.random.Generator, size_mm: float = 160) -> Solid:
    """A heap of boxes, poles and cushions."""
    pieces = []
    for _ in range(rng.integers(1, 5)):
        piece = blob(0, size_mm * rng.uniform(0.08, 1, 3), 10, rng.choice([0, 0.5, 0.95]))
        pieces.append(placed(piece, rotation(rng.normal(0, 0.7, 3)), rng.normal(0, size_mm / 2.5, 3)))
    return join(pieces)


def decoy(rng: np.random.Generator) -> Solid:
    """Something that is not a face, about the origin."""
    makers = [egg, egg, sheet, hand, furniture, lambda rng: crumpled(egg(rng), rng, rng.uniform(35, 120), 6)]
    return makers[rng.integers(len(makers))](rng)


def room(rng: np.random.Generator, nearest_mm: float) -> Solid:
    """A wall and furniture, seen from the origin along -z."""
    wall = nearest_mm + rng.uniform(150, 3000)
    things = [placed(blob(0, [wall, wall, 10], 6, 0.95), turn(*rng.normal(0, 10, 2)), [0, 0, -wall - 300])]
    for distance in rng.uniform(nearest_mm, wall, rng.integers(2, 8)):
        things.append(placed(furniture(rng), np.eye(3), [*rng.uniform(-0.5, 0.5, 2) * distance, -distance - 200]))
    return join(things)
