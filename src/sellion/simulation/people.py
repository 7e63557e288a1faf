"""Populations, people and their expressions.

A head model describes one population. To stand for others, each simulated population has its own mean,
its own spread along every mode, and smooth deformations that the head model lacks.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sellion.simulation.heads import Heads

# Features that move and stretch on their own: centre, reach, and typical shift in mm and stretch. Mirrored in x.
_FEATURES = [
    ((0, 0, -60), (400, 400, 400), 0.0, 0.022),
    ((0, 5, -8), (15, 22, 20), 0.9, 0.07),
    ((0, -2, 0), (8, 9, 10), 0.6, 0.06),
    ((0, 20, -10), (8, 12, 10), 0.7, 0.08),
    ((0, 35, -20), (10, 10, 12), 0.9, 0.06),
    ((14, -9, -17), (7, 8, 10), 0.6, 0.06),
    ((31, 34, -36), (17, 13, 20), 0.9, 0.05),
    ((28, 52, -24), (24, 10, 20), 0.8, 0.04),
    ((0, 75, -25), (50, 25, 40), 1.0, 0.03),
    ((45, 8, -38), (17, 17, 22), 0.9, 0.04),
    ((42, -28, -42), (18, 22, 25), 1.0, 0.04),
    ((0, -38, -18), (24, 12, 18), 0.9, 0.06),
    ((0, -50, -25), (40, 30, 40), 1.0, 0.04),
    ((0, -74, -28), (20, 15, 22), 1.1, 0.06),
    ((50, -55, -75), (25, 28, 35), 1.2, 0.04),
]
LEAST_SPREAD = 0.5
_BUMP_WIDTHS_MM = {7.0: 130, 13.0: 70, 26.0: 30, 55.0: 10}  # width: how many on each side of the face

# Muscles that act together; any one of them may be missing from an expression.
_GESTURES = [
    "mouthSmile cheekSquint eyeSquint mouthDimple",
    "mouthSmile cheekSquint mouthUpperUp mouthLowerDown jawOpen",
    "mouthSmile",
    "jawOpen browInnerUp browOuterUp eyeWide",
    "jawOpen mouthStretch mouthLowerDown",
    "jawOpen mouthFunnel",
    "noseSneer mouthUpperUp browDown eyeSquint",
    "browDown eyeSquint mouthPress mouthShrugLower",
    "mouthFrown mouthShrugLower browInnerUp",
    "mouthPucker mouthFunnel",
    "cheekPuff mouthPress",
    "mouthRollLower mouthRollUpper",
]


@dataclass(frozen=True)
class Population:
    centre: np.ndarray  # (V, 3)
    spread: float  # how much its people differ, against the head model's
    spreads: np.ndarray  # of each mode's weight
    bumps_mm: np.ndarray  # the spread of personal deformations, for each bump width


class People:
    """Draws head shapes, as (V, 3) vertices of `heads`."""

    def __init__(self, heads: Heads) -> None:
        self.heads = heads
        features = _feature_modes(heads.mean)
        self._modes = np.concatenate([heads.identity, features]).reshape(len(heads.identity) + len(features), -1)
        self._is_feature = np.arange(len(self._modes)) >= len(heads.identity)

        # Bumps come in mirrored pairs, spread evenly over the front of the head.
        x, y, z = heads.mean.T
        front = np.flatnonzero((x >= 0) & (z > -95) & (y > -105) & (y < 100))
        spread = farthest_points(heads.mean[front], max(_BUMP_WIDTHS_MM.values()))
        self._sites = front[np.concatenate([spread[:count] for count in _BUMP_WIDTHS_MM.values()])]
        self._kind = np.repeat(np.arange(len(_BUMP_WIDTHS_MM)), list(_BUMP_WIDTHS_MM.values()))
        widths = np.array(list(_BUMP_WIDTHS_MM), np.float32)[self._kind]
        centres = heads.mean[self._sites]
        bumps = [_window(heads.mean, centres * np.array([side, 1, 1], np.float32), widths) for side in (1, -1)]
        self._bumps = np.concatenate(bumps, 1)
        self._nearby = _window(centres, centres, np.float32(14))
        self._nearby /= self._nearby.sum(1, keepdims=True)

    def population(self, rng: np.random.Generator, novelty: float, spread: float | None = None) -> Population:
        """A population that is the head model's own at `novelty` 0, and a very different one at 1.

        `spread` is how much its people differ, against the head model's. By default it falls with the novelty.
        """
        count, sources = len(self._modes), self.heads.sources
        shares = np.exp(novelty * 1.5 * rng.normal(size=sources.max() + 1)) * np.sqrt(np.bincount(sources))
        usual = np.ones(count)
        usual[~self._is_feature] = np.sqrt(shares / shares.sum())[sources]
        offset = rng.normal(size=count) * novelty * np.where(self._is_feature, 1.3, 0.9 * usual)
        centre = self.heads.mean + self._combine(offset) + self._field(self._weights(rng, novelty * 0.7, 0.1))
        drawn = max(1 - novelty * rng.uniform(-0.1, 0.55), LEAST_SPREAD)
        spread = drawn if spread is None else spread
        spreads = np.where(self._is_feature, novelty * rng.uniform(0, 0.8), usual) * spread
        spreads *= np.exp(rng.normal(size=count) * min(novelty, 1) * 0.35)
        bumps = rng.uniform(0.03, [0.08 + 0.15 * novelty, 0.12 + 0.25 * novelty, 0.2 + 0.3 * novelty, 0.3])
        return Population(centre * np.exp(novelty * rng.normal(-0.02, 0.045)), spread, spreads, bumps * spread)

    def person(self, rng: np.random.Generator, population: Population) -> np.ndarray:
        own = self._combine(rng.normal(size=len(self._modes)) * population.spreads)
        bumps = self._field(self._weights(rng, population.bumps_mm[self._kind, None], 0.6))
        return (population.centre + own + bumps).astype(np.float32)

    def visits(
        self, rng: np.random.Generator, population: Population, person: np.ndarray, moods: Sequence[float]
    ) -> np.ndarray:
        """The person on other days. A mood is the strength of their expression: 0 at rest, 1 for a full one."""
        moved = np.array([self._expression(rng, mood) for mood in moods])
        weights = []
        for motion in moved:
            activity = self._nearby @ np.linalg.norm(motion[self._sites], axis=1, keepdims=True)
            # Nobody's muscles pull quite as the model's do: they differ in strength, direction and reach.
            oddness = min(rng.lognormal(-0.15, 0.55), 3)
            gain = self._weights(rng, oddness * np.array([0.03, 0.08, 0.12, 0.1])[self._kind, None], 0.7)
            stray = self._weights(rng, oddness * 0.07 * activity, 0.4)
            stray += self._weights(rng, rng.uniform(0.3, 1.4) * np.array([0.03, 0.07, 0.09, 0.1])[self._kind, None], 1)
            weights += [gain, stray]
        gains, strays = self._field(np.concatenate(weights, 1)).reshape(-1, len(moods), 2, 3).transpose(2, 1, 0, 3)
        ageing = rng.uniform(0.02, 0.09, (len(moods), 1)) * population.spreads
        return person + self._combine(rng.normal(0, ageing)) + moved * (1 + gains) + strays

    def _expression(self, rng: np.random.Generator, mood: float) -> np.ndarray:
        shapes, gestures = self.heads.expression, self.heads.gestures
        if len(gestures):
            levels = [*rng.uniform(0, 0.16, 2), mood, mood * rng.uniform(0, 0.6) * (rng.random() < 0.2)]
            weights = np.array(levels) @ gestures[rng.integers(len(gestures), size=len(levels))]
            return np.tensordot(weights.astype(np.float32), shapes, 1)
        weights = self._muscles(rng, mood)
        return np.tensordot(weights[weights != 0], shapes[weights != 0], 1)

    def _muscles(self, rng: np.random.Generator, mood: float) -> np.ndarray:
        """The weights of ARKit's blend shapes for one expression."""
        names = self.heads.expression_names
        muscles = sorted({name.removesuffix("_L").removesuffix("_R") for name in names} - {"mouthClose"})
        pulls = [(muscle, rng.uniform(0.35, 1)) for muscle in rng.choice(["eyeBlink", "eyeLookDown"], 1)]
        pulls *= rng.random() < 0.15
        for level in (*rng.uniform(0, 0.16, 2), mood):
            group = _GESTURES[rng.integers(len(_GESTURES))].split() if rng.random() < 0.8 else rng.choice(muscles, 3)
            for rank, muscle in enumerate(group):
                pull = rng.uniform(0.7, 1.1) if rank == 0 else rng.uniform(0.2, 1) * (rng.random() < 0.75)
                pulls.append((muscle, level * pull * (rng.uniform(0.2, 0.9) if muscle.startswith("jaw") else 1)))
        weights = np.zeros(len(names), np.float32)
        for muscle, pull in pulls:
            for index in (index for index, name in enumerate(names) if pull and name.startswith(muscle)):
                weights[index] += pull * rng.normal(1, 0.08)
        return weights

    def _combine(self, weights: np.ndarray) -> np.ndarray:
        return (weights.astype(np.float32) @ self._modes).reshape(*weights.shape[:-1], -1, 3)

    def _weights(self, rng: np.random.Generator, spread: float | np.ndarray, lopsided: float) -> np.ndarray:
        """Random (2 * bumps, 3) weights, whose two sides mirror each other at `lopsided` 0 and are unrelated at 1."""
        even, odd = rng.normal(size=(2, len(self._sites), 3)) * spread * 0.6
        return np.concatenate([even + lopsided * odd, (even - lopsided * odd) * [-1, 1, 1]])

    def _field(self, weights: np.ndarray) -> np.ndarray:
        return self._bumps @ weights.astype(np.float32)


def farthest_points(points: np.ndarray, count: int, given: int = 1) -> np.ndarray:
    """Indices of `count` points: the first `given`, and then each the farthest from those before it."""
    chosen, distance = np.arange(count), np.full(len(points), np.inf)
    for rank in range(count):
        if rank >= given:
            chosen[rank] = distance.argmax()
        distance = np.minimum(distance, ((points - points[chosen[rank]]) ** 2).sum(1))
    return chosen


def _window(points: np.ndarray, centres: np.ndarray, widths: np.ndarray | np.float32) -> np.ndarray:
    window = np.exp(-0.5 * ((points[:, None] - centres) ** 2).sum(2) / widths**2)
    return np.where(window > 1e-6, window, 0)  # subnormal numbers would slow every product


def _feature_modes(mean: np.ndarray) -> np.ndarray:
    side = np.tanh(mean[:, :1] / 6) * [1, 0, 0] + [0, 1, 1]
    modes = []
    for centre, reach, shift_mm, stretch in _FEATURES:
        offset = np.c_[np.abs(mean[:, 0]), mean[:, 1:]] - centre
        window = np.exp(-0.5 * ((offset / reach) ** 2).sum(1, keepdims=True)).round(6) * side
        for axis in np.eye(3):
            modes += [window * axis * shift_mm * (centre[0] > 0 or not axis[0]), window * axis * offset * stretch]
    return np.array([mode for mode in modes if mode.any()], np.float32)
