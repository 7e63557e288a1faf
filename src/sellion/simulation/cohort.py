"""Labelled scans of simulated people, in memory or as a data set on disk."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sellion.batch import Progress, run_all
from sellion.errors import DatasetError
from sellion.model.model import load
from sellion.model.parts import LANDMARKS
from sellion.scans.tables import write_table
from sellion.scans.writing import write_depth, write_intrinsics
from sellion.simulation.heads import Heads
from sellion.simulation.people import People
from sellion.simulation.sensors import FRAME, SENSORS
from sellion.simulation.sittings import any_style
from sellion.simulation.studio import Shot, Sitting, shoot

CONDITIONS = ("neutral", "expression", "pose", "occlusion")


class Cohort:
    """People of one population in front of one kind of sensor. Each scan follows from the seed and its numbers alone.

    They are drawn from the morphable head model at `faces`, or else from the shipped model. In every scan but their
    first, all have the same `alterations`.
    """

    def __init__(
        self,
        seed: int = 0,
        sensor: str = "structured",
        faces: Path | None = None,
        novelty: float = 0,
        alterations: Sequence[str] = (),
        spread: float | None = None,
    ) -> None:
        self.people = People(
            Heads.from_file(faces) if faces else Heads.from_deformable(load().deformable, load().variation)
        )
        self.seed, self.sensor = seed, SENSORS[sensor]
        self._population = self.people.population(np.random.default_rng(seed), novelty, spread)
        styles = np.random.default_rng([seed, 3])
        self.alterations = tuple(any_style(styles, kind) for kind in alterations)
        source = faces.read_bytes() if faces else load().file
        # Names end with this, so that two sets share names only if they show the same people.
        self.tag = "-" + hashlib.sha256(source + repr((seed, float(novelty), spread)).encode()).hexdigest()[:6]

    def head(self, person: int) -> np.ndarray:
        """The vertices of a person at rest."""
        return self.people.person(np.random.default_rng([self.seed, 1, person]), self._population)

    def visit(self, rng: np.random.Generator, person: int, mood: float) -> np.ndarray:
        """Their vertices on some other day."""
        return self.people.visits(rng, self._population, self.head(person), [mood])[0]

    def shot(self, person: int, visit: int, condition: str = "neutral") -> Shot:
        rng = np.random.default_rng([self.seed, 2, person, visit])
        mood = rng.uniform(0.5, 1) * (condition == "expression")
        yaw, pitch, roll = rng.normal(0, [6, 6, 4])
        if condition == "pose":
            yaw = rng.choice([-1, 1]) * rng.uniform(20, 50)
        head = self.visit(rng, person, mood)
        alterations = self.alterations * (visit > 0) + ((any_style(rng, "held"),) if condition == "occlusion" else ())
        return shoot(rng, self.people.heads, head, Sitting(self.sensor, (yaw, pitch, roll), alterations))

    def write(
        self,
        out: Path,
        people: int,
        scans: int,
        conditions: tuple[str, ...],
        tag: str = "",
        progress: Progress | None = None,
    ) -> None:
        """Writes a folder of depth images per person. The first is neutral, and the rest take `conditions` in turn."""
        self.begin_folder(out)

        def write_one(number: int) -> list[object]:
            person, visit = divmod(number, scans)
            condition = conditions[(visit - 1) % len(conditions)] if visit else "neutral"
            shot, path = self.shot(person, visit, condition), Path(f"p{person:04d}{tag}", f"{visit}.png")
            self.write_frame(out / path, shot.scan.points[..., 2])
            return [
                path.as_posix(),
                path.parent.name,
                "+".join([condition, *(alteration.kind for alteration in self.alterations if visit)]),
                *shot.marks[: len(LANDMARKS)].round(2).ravel().tolist(),
            ]

        rows = list(run_all(write_one, range(people * scans), "Simulating", progress))
        truth = [f"{name}_{axis}" for name in LANDMARKS for axis in "xyz"]
        write_table(out / "manifest.csv", ["path", "person", "condition", *truth], rows)

    def begin_folder(self, out: Path) -> None:
        """Makes a new folder, with the sensor's calibration in it."""
        if out.exists() and any(out.iterdir()):
            raise DatasetError(f"{out} is not empty; give a new folder")
        out.mkdir(parents=True, exist_ok=True)
        write_intrinsics(out / "intrinsics.json", self.sensor.camera, FRAME[1], FRAME[0], 1000 * self._steps_per_mm)

    def write_frame(self, path: Path, depth_mm: np.ndarray) -> None:
        steps = np.nan_to_num(depth_mm * self._steps_per_mm).round()
        path.parent.mkdir(exist_ok=True)
        write_depth(path, np.where(steps < 2**16, steps, 0).astype(np.uint16))

    @property
    def _steps_per_mm(self) -> int:
        return round(1 / self.sensor.step_mm)
