"""Simulates the labelled scans from which the shipped model learns to tell people apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from sellion.batch import Progress, run_all
from sellion.geometry.rigid import apply
from sellion.model.parts import LANDMARKS, Finder
from sellion.registration import locate
from sellion.registration.surface import Surface
from sellion.simulation.people import People
from sellion.simulation.sittings import any_mood, any_sensor, any_shot, any_sitting

PEOPLE_EACH, VISITS = 12, 5


@dataclass(frozen=True)
class Sample:
    population: int
    person: int
    stored: bytes  # the surface, as a gallery would keep it
    landmarks: np.ndarray  # the true ones, in the surface's frame
    plain: bool  # a frontal, uncovered depth image of a face at rest


def simulate_samples(
    people: People, finder: Finder, seed: int, populations: range, progress: Progress | None = None
) -> Iterator[Sample]:
    for samples in run_all(partial(_population, people, finder, seed), populations, "Simulating populations", progress):
        yield from samples


def _population(people: People, finder: Finder, seed: int, number: int) -> list[Sample]:
    """People who resemble each other, mostly seen by one kind of sensor, as in any one gallery."""
    rng = np.random.default_rng([seed, 5, number])
    population, usual = people.population(rng, max(rng.uniform(-0.25, 1.15), 0)), any_sensor(rng)
    samples = []
    for person in range(number * PEOPLE_EACH, (number + 1) * PEOPLE_EACH):
        moods = [0, *(any_mood(rng) for _ in range(VISITS - 1))]
        for visit, head in enumerate(people.visits(rng, population, people.person(rng, population), moods)):
            sitting = any_sitting(rng, usual if rng.random() < 0.8 else any_sensor(rng), 0.42 if visit else 0)
            shot = any_shot(rng, people.heads, head, sitting, 0.12 if visit else 0)
            cells, cloud_from_scan = locate.sample(shot.scan, 1)
            poses = locate.locate(finder, cells, shot.scan.camera is not None)
            if len(poses):
                surface_from_scan = poses.frame(0) @ cloud_from_scan
                marks = apply(surface_from_scan, shot.marks[: len(LANDMARKS)])
                if np.linalg.norm(marks[0]) < 15:
                    stored = Surface.cut(shot.scan, surface_from_scan, poses.sizes[0]).to_bytes()
                    samples.append(Sample(number, person, stored, marks, visit == 0))
    return samples
