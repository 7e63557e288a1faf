"""Trains the default method by gradient descent. It needs the `train` extra."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sellion.model.parts import Embedding, Network
from sellion.training.discriminant import scatter
from sellion.training.examples import Examples
from sellion.training.networks import noise_of

_BLOCKS, _BLOCK_PEOPLE, _BLOCK_SCANS = 12, 16, 5
# Adam moves every number at one pace. In these units, that pace suits each part.
_UNITS = {"projection": 0.06, "gains": 8}


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    parts: tuple[str, ...] = ("projection", "encoder", "calibration", "gains")  # those that may change
    decay: float = 0.1
    shift: float = 0  # each block's people move together by up to this many spreads, as another population's would


def refined(start: Embedding, examples: Examples, schedule: Schedule, seed: int) -> Embedding:
    from sellion.training import descent
    from sellion.training.pair_loss import Batch, pair_loss

    # Descent works on whitened features, where one step size suits every direction.
    total = scatter(examples.features, examples.populations)
    energies, axes = np.linalg.eigh(total + 1e-2 * np.trace(total) / len(total) * np.eye(len(total)))
    whiten, colour = ((axes * energies**power @ axes.T).astype(np.float32) for power in (-0.5, 0.5))
    white = (examples.features - start.centre) @ whiten
    rng, blocks = np.random.default_rng([seed, 6]), _Blocks(examples)

    def batch() -> tuple[Any]:
        chosen, present = blocks.draw(rng, _BLOCKS)
        shifts = rng.normal(0, schedule.shift * rng.random((_BLOCKS, 1, 1)), (_BLOCKS, 1, len(total)))
        features, measures = white[chosen] + shifts.astype(np.float32), examples.measures[chosen]
        noise = noise_of(rng, (*chosen.shape, 2 * len(total) + measures.shape[2]))
        scans = np.where(present, examples.scans[chosen], -1)
        return (Batch._make((features, measures, noise, scans, examples.people[chosen])),)

    fixed: dict[str, Any] = {"whiten": whiten, "colour": colour, "projection": colour @ start.projection}
    fixed |= {"encoder": start.encoder.layers, "calibration": start.calibration.layers, "gains": start.gains}
    free = {name: fixed[name] / _UNITS[name] if name in _UNITS else fixed[name] for name in schedule.parts}
    free = descent.minimise(
        lambda free, batch: pair_loss(fixed | _in_units(free), batch),
        free,
        batch,
        schedule.steps,
        schedule.rate,
        schedule.decay,
    )
    learned = fixed | _in_units(free)
    encoder, calibration = Network(learned["encoder"]), Network(learned["calibration"])
    projection = whiten @ learned["projection"]
    return replace(start, projection=projection, encoder=encoder, calibration=calibration, gains=learned["gains"])


def _in_units(free: dict[str, Any]) -> dict[str, Any]:
    return {name: value * _UNITS[name] if name in _UNITS else value for name, value in free.items()}


class _Blocks:
    """Draws a few scans each of a few people of one population."""

    def __init__(self, examples: Examples) -> None:
        self._order = np.lexsort((examples.people, examples.populations))
        people = examples.people[self._order]
        self._starts = np.flatnonzero(np.append(True, people[1:] != people[:-1]))
        self._counts = np.diff(self._starts, append=len(people))
        homes = examples.populations[self._order[self._starts]]
        self._members = np.split(np.arange(len(homes)), np.flatnonzero(np.diff(homes)) + 1)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """(count, scans) indices, and which of them are not padding."""
        people = np.full((count, _BLOCK_PEOPLE, 1), -1)
        for block, home in zip(people, rng.integers(len(self._members), size=count), strict=True):
            drawn = rng.permutation(self._members[home])[:_BLOCK_PEOPLE]
            block[: len(drawn), 0] = drawn
        counts, visits = self._counts[people], np.arange(_BLOCK_SCANS)
        chosen = self._order[self._starts[people] + (rng.integers(counts) + visits) % counts]
        return chosen.reshape(count, -1), ((people >= 0) & (visits < counts)).reshape(count, -1)
