"""Simulates the labelled scans from which the shipped model learns to tell people apart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice

import numpy as np

from sellion.batch import Progress, run_all
from sellion.geometry.rigid import apply
from sellion.model.parts import Finder
from sellion.registration import locate
from sellion.registration.surface import Surface
from sellion.simulation.people import People, Population
from sellion.simulation.sittings import any_mood, any_sensor, any_shot, any_sitting

PEOPLE_EACH, VISITS = 12, 5
_CUT_SHARE = 0.18
ALIKE = (0.6, 0.95)  # of the head model's spread: the populations in which thresholds must hold


@dataclass(frozen=True)
class Sample:
    population: int
    person: int
    stored: bytes  # the surface, as a gallery would keep it
    plain: bool  # a frontal, uncovered depth image of a face at rest


def simulate_samples(
    people: People, finder: Finder, seed: int, populations: Iterable[int], progress: Progress | None = None
) -> Iterator[Sample]:
    for samples in run_all(partial(_population, people, finder, seed), populations, "Simulating populations", progress):
        yield from samples


def with_cuts(samples: list[Sample], seed: int) -> list[Sample]:
    """The samples, some with a part of the face gone: people crop scans in more ways than a sensor loses surface."""
    rng = np.random.default_rng([seed, 9])
    return [sample if sample.plain or rng.random() > _CUT_SHARE else _cut(rng, sample) for sample in samples]


def _cut(rng: np.random.Generator, sample: Sample) -> Sample:
    surface = Surface.from_bytes(sample.stored)
    x, y, z = surface.heights.x, surface.heights.y[:, None], surface.heights.z
    angle = rng.choice([0, np.pi / 2, np.pi, -np.pi / 2], p=[0.35, 0.15, 0.35, 0.15]) + rng.normal(0, 0.15)
    along = x * np.sin(angle) + y * np.cos(angle) - 10 * np.cos(angle)
    gone = [
        along > rng.uniform(15, 45),
        np.abs(along - rng.uniform(0, 40)) < rng.uniform(5, 16),
        np.hypot(x - rng.normal(0, 14), y - rng.normal(8, 20)) < rng.uniform(8, 24),
        np.hypot(x, y - 5) > rng.uniform(40, 65),
        z < -rng.uniform(28, 50),
    ][rng.choice(5, p=[0.35, 0.15, 0.2, 0.15, 0.15])]
    z[gone] = np.nan
    sensor = surface.sensor if rng.random() < 0.5 else (np.nan,) * 3
    return replace(sample, stored=replace(surface, sensor=sensor).to_bytes())


def _drawn(people: People, seed: int, number: int) -> tuple[np.random.Generator, Population]:
    rng = np.random.default_rng([seed, 5, number])
    return rng, people.population(rng, max(rng.uniform(-0.25, 1.15), 0))


def alike_populations(people: People, seed: int, first: int, wanted: int) -> list[int]:
    """The numbers, from `first` on, of populations whose people differ less than the head model's."""
    alike = (number for number in count(first) if ALIKE[0] < _drawn(people, seed, number)[1].spread < ALIKE[1])
    return list(islice(alike, wanted))


def _population(people: People, finder: Finder, seed: int, number: int) -> list[Sample]:
    """People who resemble each other, mostly seen by one kind of sensor, as in any one gallery."""
    rng, population = _drawn(people, seed, number)
    usual = any_sensor(rng)
    samples = []
    for person in range(number * PEOPLE_EACH, (number + 1) * PEOPLE_EACH):
        moods = [0, *(any_mood(rng) for _ in range(VISITS - 1))]
        for visit, head in enumerate(people.visits(rng, population, people.person(rng, population), moods)):
            sitting = any_sitting(rng, usual if rng.random() < 0.8 else any_sensor(rng), 0.42 if visit else 0)
            shot = any_shot(rng, people.heads, head, sitting, 0.12 if visit else 0)
            cells, cloud_from_scan = locate.sample(shot.scan, 1)
            _, poses = locate.locate(finder, cells, shot.scan.camera is not None)
            if len(poses):
                surface_from_scan = poses.frame(0) @ cloud_from_scan
                if np.linalg.norm(apply(surface_from_scan, shot.marks[0])) < 15:
                    stored = Surface.cut(shot.scan, surface_from_scan, poses.sizes[0]).to_bytes()
                    samples.append(Sample(number, person, stored, visit == 0))
    return samples
