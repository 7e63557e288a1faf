"""The first round of the shipped model: a deformable face, learned from scans whose landmarks the simulator gives."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import Delaunay

from sellion.batch import Progress, run_anywhere
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.mending import neighbours
from sellion.geometry.pca import principal_axes
from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply, procrustes
from sellion.model.parts import LANDMARKS, Deformable, Network, Variation
from sellion.registration.correspond import settle
from sellion.registration.surface import Surface
from sellion.simulation.people import People, farthest_points
from sellion.simulation.studio import as_mesh, swayed
from sellion.training.reference import Outline, average_surface

VERTICES, IDENTITY_MODES, EXPRESSION_MODES = 1640, 112, 56
_OUTLINE = Outline(forehead_mm=50, width=1.5)  # recognition gains from all the bone that it can see
_GESTURES = 300
_PLAIN_EVERY = 3  # this often, a person is of the sources' own population


def train_deformable(
    sources: Sequence[People], seed: int, count: int, progress: Progress | None = None
) -> tuple[Deformable, Variation]:
    """The face has no details yet, and takes every surface for skin."""
    rng = np.random.default_rng([seed, 3])
    usual = [sources[number % len(sources)] for number in range(min(count, 300))]
    scans = [_scanned(people, people.person(rng, people.population(rng, 0))) for people in usual]
    surfaces, marks = zip(*scans, strict=True)
    dense, _, landmarks = average_surface(surfaces, [points[: len(LANDMARKS)] for points in marks], _OUTLINE)
    mean_marks = np.mean(marks, 0)
    mean_marks = apply(procrustes(mean_marks[: len(LANDMARKS)], landmarks)[0], mean_marks)
    vertices, triangles = _thinned(dense, landmarks)
    warp = RBFInterpolator(mean_marks, np.eye(len(mean_marks)), kernel="linear", degree=1, smoothing=0.5)(vertices)
    job = partial(_person, sources, seed, partial(_corresponded, vertices, triangles, mean_marks, warp))
    people, sizes = zip(*run_anywhere(job, range(count), "Learning how faces vary", progress), strict=True)
    shapes = np.array(people)

    rest = shapes[:, 0].reshape(count, -1)
    mean = rest.mean(0)
    changes = (shapes[:, 1:] - shapes[:, :1]).reshape(-1, len(mean))
    identity, identity_spread = principal_axes(rest - mean, IDENTITY_MODES)
    expression, expression_spread = principal_axes(changes, EXPRESSION_MODES)
    spread = np.concatenate([identity_spread, expression_spread])
    order = np.argsort(-spread)
    axes = np.concatenate([identity, expression])[order]
    modes = np.ascontiguousarray((axes.T * spread[order]).reshape(len(vertices), 3, -1))
    basis = np.linalg.qr(axes.T)[0]
    left = shapes[:, 1].reshape(count, -1) - mean
    left = (left - left @ basis @ basis.T).reshape(count, -1, 3)
    mean = mean.reshape(-1, 3)
    residual_mm = np.sqrt(np.mean((left * vertex_normals(mean, triangles)).sum(2) ** 2, 0)) + 0.08
    details, all_skin = np.zeros((VERTICES, 0), np.float32), Network.constant(np.full(VERTICES, 30))
    model = Deformable(mean, triangles, modes, order < len(identity), residual_mm.astype(np.float32), details, all_skin)

    plain = np.s_[::_PLAIN_EVERY]
    people_axes, spreads = principal_axes(rest[plain] - rest[plain].mean(0), IDENTITY_MODES)
    weights = np.linalg.pinv(modes.reshape(-1, len(order))).T
    gestures = changes[1::2][:_GESTURES] @ weights
    size_spread = np.array(np.log(sizes[plain]).std())
    return model, Variation(people_axes * spreads[:, None] @ weights, size_spread, gestures)


def _scanned(people: People, head: np.ndarray) -> tuple[Surface, np.ndarray]:
    shot = as_mesh(people.heads, head)
    surface_from_scan = np.linalg.inv(shot.scan_from_face)
    return Surface.cut(shot.scan, surface_from_scan, shot.size), apply(surface_from_scan, shot.marks)


def _thinned(dense: np.ndarray, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The landmarks and then other vertices, so that every prefix covers the face, and the nose more densely."""
    points = np.concatenate([landmarks, dense])
    offsets = points - [0, 12, -20]
    magnified = offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 30) ** 0.45
    vertices = points[farthest_points(magnified, VERTICES, len(LANDMARKS))]
    triangles = Delaunay(vertices[:, :2]).simplices.astype(np.int32)
    sides = np.linalg.norm(vertices[triangles] - vertices[np.roll(triangles, 1, 1)], axis=2)
    return vertices, np.ascontiguousarray(triangles[sides.max(1) < 10])


def _corresponded(
    vertices: np.ndarray,
    triangles: np.ndarray,
    mean_marks: np.ndarray,
    warp: np.ndarray,
    face: HeightMap,
    marks: np.ndarray,
) -> np.ndarray:
    """Normal search from the reference, once it is bent to the true landmarks."""
    bent = (vertices + warp @ (marks - mean_marks)).astype(np.float32)
    matches = face.along(bent, vertex_normals(bent, triangles))
    matches[np.linalg.norm(matches - bent, axis=1) > 7] = np.nan
    return settle(bent, matches, neighbours(triangles, len(vertices)), 3.0)[0]


def _person(
    sources: Sequence[People], seed: int, corresponded: partial[np.ndarray], number: int
) -> tuple[np.ndarray, float]:
    """One person at rest, with any expression and with a full one, at the average size; and their own size."""
    rng, people = np.random.default_rng([seed, 4, number]), sources[number % len(sources)]
    population = people.population(rng, rng.uniform(0, 1.2) if number % _PLAIN_EVERY else 0)
    person = people.person(rng, population)
    rest = as_mesh(people.heads, person)
    surface_from_head = np.linalg.inv(rest.scan_from_face)
    shapes = []
    for head in (person, *people.visits(rng, population, person, [rng.uniform(0, 0.8), 1])):
        shot = as_mesh(people.heads, swayed(rng, head, 0 if head is person else 0.4))
        face = Surface.cut(shot.scan, surface_from_head, rest.size).heights.smoothed()
        shapes.append(corresponded(face, apply(surface_from_head, shot.marks)) / rest.size)
    return np.array(shapes), rest.size
