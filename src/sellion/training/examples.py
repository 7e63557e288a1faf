"""What the default method learns from: the features and measures of labelled fits, and of augmented copies of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from sellion.batch import Progress, run_anywhere
from sellion.model.parts import Deformable
from sellion.registration.fit import Fit, fit
from sellion.registration.surface import Surface
from sellion.simulation.filters import FILTERS
from sellion.simulation.sensors import mottle
from sellion.training.simulated import PEOPLE_EACH, Group

LEAST_COVERAGE = 0.15  # training sees no face with less skin than this, so none is recognised
_COPIES = 20  # augmented ones in each group


@dataclass(frozen=True)
class Examples:
    """One row for each fit. Only people of one population are compared, since those are the hard pairs."""

    features: np.ndarray
    measures: np.ndarray
    scans: np.ndarray  # an augmented copy has the number of its original
    people: np.ndarray
    populations: np.ndarray

    @classmethod
    def of(cls, found: Fit, scan: int, person: int, population: int) -> "Examples":
        """A single row, or none if too little of the face is there."""
        labels = (np.array([label]) for label in (scan, person, population))
        row = cls(found.features[None], found.measures.vector[None], *labels)
        return row[: int(found.coverage >= LEAST_COVERAGE)]

    @classmethod
    def joined(cls, parts: Iterable["Examples"]) -> "Examples":
        return cls(*map(np.concatenate, zip(*(part._columns for part in parts), strict=True)))

    def __getitem__(self, which: np.ndarray | slice) -> "Examples":
        return Examples(*(column[which] for column in self._columns))

    def __len__(self) -> int:
        return len(self.people)

    @property
    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, column.name) for column in fields(self)]


def measure_groups(
    deformable: Deformable, groups: Sequence[Group], seed: int, first: int, progress: Progress | None = None
) -> Examples:
    """The examples of groups numbered from `first`. Their mirror images count as further groups."""
    job = partial(_measured, deformable, seed)
    return Examples.joined(run_anywhere(job, enumerate(groups, first), "Measuring faces", progress))


def _measured(deformable: Deformable, seed: int, numbered: tuple[int, Group]) -> Examples:
    number, group = numbered
    surfaces, rows = [Surface.from_bytes(sample.stored) for sample in group.samples], []
    for population in (2 * number, 2 * number + 1):
        rng = np.random.default_rng([seed, 9, population])
        style, chosen = rng.integers(2**62), rng.permutation(len(surfaces))[:_COPIES]
        copies = [(scan, augmented(np.random.default_rng(style), rng, surfaces[scan])) for scan in chosen]
        for scan, surface in [*enumerate(surfaces), *copies]:
            person = population * PEOPLE_EACH + group.samples[scan].person
            rows.append(Examples.of(fit(deformable, surface), scan, person, population))
        surfaces = list(map(_mirrored, surfaces))
    return Examples.joined(rows)


def _mirrored(surface: Surface) -> Surface:
    x, y, z = surface.sensor
    return replace(surface.with_heights(surface.heights.z[:, ::-1].copy()), sensor=(-x, y, z))


def augmented(style: Generator, rng: Generator, surface: Surface) -> Surface:
    """The surface cut, covered, filtered or noisy: much the same for all who share the `style`."""
    grid = surface.heights
    x, y, z = grid.x + rng.normal(0, 1.5), grid.y[:, None] + rng.normal(0, 1.5), grid.z
    angle = style.choice(4, p=[0.35, 0.15, 0.35, 0.15]) * np.pi / 2 + style.normal(0, 0.15)
    along = x * np.sin(angle) + (y - 10) * np.cos(angle)
    region = [
        along > style.uniform(0, 45),
        np.abs(along - style.uniform(0, 40)) < style.uniform(5, 20),
        np.hypot(x - style.normal(0, 18), y - style.normal(8, 24)) < style.uniform(8, 32),
        np.hypot(x, y - 5) > style.uniform(35, 65),
        z < -style.uniform(26, 50),
    ][style.choice(5, p=[0.35, 0.15, 0.25, 0.15, 0.1])]
    kind = style.random()
    if kind < 0.45:
        z = np.where(region, np.nan, z)
    elif kind < 0.9:
        altered = 600 - FILTERS[style.choice(list(FILTERS))](style, rng, 600 - z, grid.pitch)
        if kind < 0.65:  # over a part alone, and standing out as a covering does
            lift = style.uniform(0, 7) + mottle(style, z.shape, style.uniform(5, 25)) * style.uniform(0, 2)
            altered = np.where(region, altered + lift, z)
        z = altered
    else:
        z = z + mottle(rng, z.shape, style.uniform(1, 8)) * style.uniform(0.2, 1.3)
    surface = surface.with_heights(z.astype(np.float32))
    return surface if style.random() < 0.6 else replace(surface, sensor=(np.nan,) * 3)
