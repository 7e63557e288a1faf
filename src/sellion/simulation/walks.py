"""Simulated people in front of a depth camera at a door, frame by frame."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sellion.batch import Progress, run_all
from sellion.geometry.rigid import transform, turn
from sellion.scans.tables import write_table
from sellion.simulation import solids
from sellion.simulation.cohort import Cohort
from sellion.simulation.sensors import FRAME, Scene, capture
from sellion.simulation.studio import Sitting, film

_EMPTY, _WALKING, _STANDING, _SWEEPING = 10, 20, 15, 30  # frames
_STRIDE_MM, _SWEEP_DEGREES = 40.0, 35.0
_NECK = np.array([0, -60, -105.0])


def walk_up(cohort: Cohort, person: int) -> Iterator[np.ndarray]:
    """Depth in mm of the empty doorway, and then of someone who walks up and stands."""
    rng, sensor, room = np.random.default_rng([cohort.seed, 4, person]), cohort.sensor, _room(cohort)
    for _ in range(_EMPTY):
        yield capture(rng, room, sensor, sensor.camera, FRAME)
    to_go = _STRIDE_MM * np.arange(_WALKING, -_STANDING, -1).clip(0)
    poses = _poses(rng, np.zeros(len(to_go)), _standing_mm(cohort) + to_go)
    head = cohort.visit(rng, person, rng.uniform(0, 0.6))
    yield from film(rng, cohort.people.heads, head, Sitting(sensor, alterations=cohort.alterations), poses, room)


def sweep(cohort: Cohort, person: int) -> Iterator[np.ndarray]:
    """Depth in mm of someone who turns their head to their left, and then to their right."""
    rng, yaws = np.random.default_rng([cohort.seed, 5, person]), np.sin(np.linspace(0, 2 * np.pi, _SWEEPING))
    poses = _poses(rng, _SWEEP_DEGREES * yaws, np.full(_SWEEPING, _standing_mm(cohort)))
    return film(rng, cohort.people.heads, cohort.visit(rng, person, 0), Sitting(cohort.sensor), poses, _room(cohort))


def write_recordings(cohort: Cohort, out: Path, people: int, progress: Progress | None = None) -> int:
    """Writes `door`, a `sweep-N` for each person, and a table of who is at the door when. Returns how many frames."""
    cohort.begin_folder(out)
    each = _EMPTY + _WALKING + _STANDING

    def write_one(person: int) -> list[object]:
        for number, depth in enumerate(walk_up(cohort, person), person * each):
            cohort.write_frame(out / "door" / f"{number:05d}.png", depth)
        for number, depth in enumerate(sweep(cohort, person)):
            cohort.write_frame(out / f"sweep-{person + 1}" / f"{number:05d}.png", depth)
        return [f"sweep-{person + 1}", person * each + _EMPTY, (person + 1) * each - 1]

    rows = list(run_all(write_one, range(people), "Simulating", progress))
    write_table(out / "arrivals.csv", ["person", "first_frame", "last_frame"], rows)
    return people * (each + _SWEEPING)


def _poses(rng: np.random.Generator, yaws: np.ndarray, distances_mm: np.ndarray) -> list[np.ndarray]:
    """A head that sways a little as it goes."""
    time = np.arange(len(yaws))[:, None] / 30
    sways = (rng.normal(size=5) + np.sin(time * rng.uniform(1.5, 4, 5) + rng.uniform(0, 7, 5))) * [3, 3, 2, 12, 6]
    return [
        transform(turn(yaw + sway[0], *sway[1:3]), np.add(_NECK, [*sway[3:], -distance])) @ transform(np.eye(3), -_NECK)
        for yaw, distance, sway in zip(yaws, distances_mm, sways, strict=True)
    ]


def _standing_mm(cohort: Cohort) -> float:
    return float(np.average(cohort.sensor.distance_mm, weights=[2, 1]))


def _room(cohort: Cohort) -> Scene:
    behind_mm = _standing_mm(cohort) + _STRIDE_MM * _WALKING + 400
    return Scene([solids.room(np.random.default_rng([cohort.seed, 6]), behind_mm)] * cohort.sensor.sees_room)
