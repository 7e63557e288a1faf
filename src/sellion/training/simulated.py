"""Simulates the labelled scans from which the shipped model learns to tell people apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sellion.batch import Progress, run_anywhere
from sellion.geometry.rigid import apply
from sellion.model.parts import Finder
from sellion.registration import locate
from sellion.registration.surface import Surface
from sellion.simulation import solids
from sellion.simulation.heads import Heads
from sellion.simulation.people import People
from sellion.simulation.pooling import pooled
from sellion.simulation.sittings import any_alterations, any_mood, any_sensor, any_shot, any_sitting, any_style
from sellion.simulation.studio import Shot

PEOPLE_EACH, VISITS = 16, 4
_SPREADS = (0.42, 1.05)  # most populations are more alike than real ones: close pairs teach the most
# One population in so many is far from all the head models. Its faces fit poorly, as a covered or noisy one does.
_NOVELTIES, _FAR_NOVELTIES, _FAR_EVERY = (-0.1, 1.25), (1.25, 1.8), 9
_ALTERED_POPULATIONS = 0.55
_THINNEST_MM = 1.5  # a thinner covering is as good as skin


@dataclass(frozen=True)
class Sample:
    person: int
    stored: bytes  # the surface, as a gallery would keep it
    not_skin: np.ndarray  # for each of its cells, as packed bits
    plain: bool  # a frontal, unaltered depth image of a face at rest


@dataclass(frozen=True)
class Group:
    """People who resemble each other, mostly seen by one sensor and altered in one way, as in any one gallery."""

    spread: float
    samples: list[Sample]


def read_sources(paths: Sequence[Path], progress: Progress | None = None) -> list[People]:
    """People on each mesh that has expressions, who take after all of these head models."""
    return [People(heads) for heads in pooled([Heads.from_file(path) for path in paths])]


def simulate_groups(
    sources: Sequence[People], finder: Finder, seed: int, numbers: range, progress: Progress | None = None
) -> list[Group]:
    return list(run_anywhere(partial(_group, sources, finder, seed), numbers, "Simulating populations", progress))


def _group(sources: Sequence[People], finder: Finder, seed: int, number: int) -> Group:
    rng, people = np.random.default_rng([seed, 5, number]), sources[number % len(sources)]
    novelty = max(rng.uniform(*_NOVELTIES if number % _FAR_EVERY else _FAR_NOVELTIES), 0)
    population = people.population(rng, novelty, rng.uniform(*_SPREADS))
    usual = any_sensor(rng)
    shared, alike = any_alterations(rng), rng.random() < 0.7
    share = min(rng.uniform(0.5, 1.1), 1) * (rng.random() < _ALTERED_POPULATIONS)
    samples = []
    for person in range(PEOPLE_EACH):
        moods = [0, *(any_mood(rng) * (rng.random() > share / 3) for _ in range(VISITS - 1))]
        for visit, head in enumerate(people.visits(rng, population, people.person(rng, population), moods)):
            sitting = any_sitting(rng, usual if rng.random() < 0.85 else any_sensor(rng), 0.44 if visit else 0)
            if rng.random() < (share if visit else share - 0.65):
                alterations = shared if alike else tuple(any_style(rng, one.kind) for one in shared)
                sitting = replace(sitting, alterations=alterations)
            elif visit and rng.random() < 0.06:
                sitting = replace(sitting, alterations=any_alterations(rng))
            shot = any_shot(rng, people.heads, head, sitting, 0.1 if visit else 0)
            if found := _found(finder, shot):
                samples.append(Sample(person, *found, not visit and not sitting.alterations))
    return Group(population.spread, samples)


def _found(finder: Finder, shot: Shot) -> tuple[bytes, np.ndarray] | None:
    cells, cloud_from_scan = locate.sample(shot.scan, 1)
    _, poses = locate.locate(finder, cells, shot.scan.camera is not None)
    if not len(poses) or np.linalg.norm(poses.origins[0] - apply(cloud_from_scan, shot.marks[0])) > 25:
        return None
    surface_from_scan = poses.frame(0) @ cloud_from_scan
    surface = Surface.cut(shot.scan, surface_from_scan, poses.sizes[0])
    head, *others = shot.scene.smooth + shot.scene.hairy
    grid = surface.heights
    skin, cover = (grid.drawn(*solids.join(part), surface_from_scan).z for part in ([head], others or [head]))
    on_cover = (cover > skin + _THINNEST_MM) & (grid.z > skin + np.minimum((cover - skin) / 2, 3))
    return surface.to_bytes(), np.packbits(on_cover | ~(np.abs(grid.z - skin) < 6))
