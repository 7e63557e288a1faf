"""Scenes that teach the model what is a face and what is not: far more awkward than those it learns people from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sellion.geometry.rigid import apply, rotation
from sellion.registration.locate import Poses
from sellion.scans.scan import Scan
from sellion.simulation import solids
from sellion.simulation.people import People
from sellion.simulation.sittings import any_alterations, any_mood, any_sensor, any_shot, any_sitting
from sellion.simulation.studio import Shot, as_mesh, shoot_decoy

SCENES_EACH = 6


@dataclass(frozen=True)
class Scene:
    scan: Scan
    unit_mm: float
    face: Poses | None  # in the scan's frame and unit


def scenes(rng: np.random.Generator, people: People) -> Iterator[Scene]:
    """Four scenes with one person, of whom a few are read in a wrong unit, and two with a decoy."""
    population = people.population(rng, rng.uniform(0, 1.3))
    for head in people.visits(rng, population, people.person(rng, population), [any_mood(rng) for _ in range(4)]):
        sitting = any_sitting(rng, any_sensor(rng), 0.6)
        worn = any_alterations(rng) if rng.random() < 0.55 else ()
        sitting = replace(sitting, close_up=rng.random() < 0.93, alterations=sitting.alterations + worn)
        if rng.random() < 0.07:
            sitting = replace(sitting, angles=(rng.choice([-1, 1]) * rng.uniform(60, 88), *sitting.angles[1:]))
        shot = as_mesh(people.heads, head) if rng.random() < 0.05 else any_shot(rng, people.heads, head, sitting, 0.3)
        if rng.random() < 0.17:
            shot = _reduced(rng, shot)
        if rng.random() < 0.06:
            yield Scene(shot.scan, rng.uniform(1.9, 5), None)
            continue
        zoom = rng.uniform(0.55, 1.25) / shot.size if rng.random() < 0.3 else 1  # children, and large heads
        axes = shot.scan_from_face[None, :3, :3].transpose(0, 2, 1)
        yield Scene(shot.scan, zoom, Poses(shot.marks[:1], axes, np.array([shot.size * zoom])))
    for _ in range(SCENES_EACH - 4):
        solid, kind = solids.decoy(rng), rng.random()
        filters = any_alterations(rng) if rng.random() < 0.5 else ()
        sitting = replace(any_sitting(rng, any_sensor(rng), 0.5), alterations=filters, bare=rng.random() < 0.8)
        scan = shoot_decoy(rng, solid, sitting)
        if kind < 0.15:
            scan = Scan(*solids.placed(solid, rotation(rng.normal(0, 2, 3))))
        elif kind < 0.35:
            scan = Scan(rng.permutation(scan.points.reshape(-1, 3))[: round(10 ** rng.uniform(3, 5))])
        yield Scene(scan, 1, None)


def _reduced(rng: np.random.Generator, shot: Shot) -> Shot:
    """A very sparse cloud, or one that ends above the mouth."""
    points = shot.scan.points.reshape(-1, 3)
    x, y, z = apply(np.linalg.inv(shot.scan_from_face), points).T / shot.size
    if rng.random() < 0.4:
        kept = y > rng.uniform(-35, -14)
    else:
        on_face = max(((np.hypot(x, y) < 45) & (z > -60)).sum(), 1)
        kept = np.isfinite(z) & (rng.random(len(z)) < np.pi * 45**2 / rng.uniform(4, 10) ** 2 / on_face)
    return replace(shot, scan=Scan(points[kept])) if kept.any() else shot
