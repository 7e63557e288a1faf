"""Learns the default method from pairs of scans."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize

from sellion.methods.default import GROUP, RISKS, Default, risks
from sellion.model.parts import Embedding, Network
from sellion.training.descent import Adam, backpropagate, new_network, weights_of

GROUPS = 12
_TAIL_WIDTH = 5.0  # the rise in score over which false matches fall by e
_JITTER = 0.15  # noise on the whitened features, so that no fine detail of the simulator is relied on
_BLOCK_PEOPLE, _BLOCK_SCANS = 12, 5
_IMPOSTOR_WEIGHT = 100.0  # a false match costs this many false rejections, which aims training at the tail


@dataclass(frozen=True)
class Examples:
    """One row for each scan. Only people of one population are compared, since those are the hard pairs."""

    features: np.ndarray
    clues: np.ndarray
    people: np.ndarray
    populations: np.ndarray

    def __getitem__(self, which: np.ndarray | slice) -> "Examples":
        return Examples(self.features[which], self.clues[which], self.people[which], self.populations[which])


def discriminant(rng: np.random.Generator, examples: Examples, ridge: float = 1e-3) -> Embedding:
    """A first embedding by linear discriminant analysis, with the same doubt for every scan."""
    within, total = _scatter(examples.features, examples.people), _scatter(examples.features, examples.populations)
    floor = ridge * np.trace(within) / len(within) * np.eye(len(within))
    ratios, axes = linalg.eigh(total + floor, within + floor)
    ratios, axes = ratios[::-1][: GROUPS * GROUP], axes[:, ::-1][:, : GROUPS * GROUP]
    doubt = new_network(rng, (examples.clues.shape[1], 96, 64, GROUPS))
    doubt.last[-1] = np.log(1 / np.maximum(ratios - 1, 0.1).reshape(GROUPS, GROUP).mean(1))
    caution = np.zeros(RISKS + 1, np.float32)
    projection = axes / np.sqrt(2 * GROUP * ratios)
    return Embedding(
        examples.features.mean(0), projection.astype(np.float32), doubt, np.array([6, 2.5], np.float32), caution
    )


def refine(rng: np.random.Generator, start: Embedding, examples: Examples, steps: int, rate: float) -> Embedding:
    """Trains the embedding by logistic loss on its own score."""
    # Descent works on whitened features, where one step size suits every direction.
    total = _scatter(examples.features, examples.populations)
    energies, axes = np.linalg.eigh(total + 1e-2 * np.trace(total) / len(total) * np.eye(len(total)))
    whiten = (axes / np.sqrt(energies)).astype(np.float32)
    white = (examples.features - start.centre) @ whiten
    projection = np.ascontiguousarray(np.linalg.solve(whiten, start.projection), np.float32)
    doubt, gains = (
        Network(*(matrix.copy() for matrix in weights_of(start.doubt))),
        np.append(start.gains, np.float32(0)),
    )
    adam = Adam([projection, gains, *weights_of(doubt)], np.array([4e-4, 2e-2, 2e-3, 2e-3, 2e-3]) * rate, steps)
    blocks = _Blocks(examples)
    for _ in range(steps):
        chosen, present = blocks.draw(rng, 8)
        inputs, layers = white[chosen.ravel()], doubt.layers(examples.clues[chosen.ravel()])
        inputs += rng.standard_normal(inputs.shape, np.float32) * np.float32(_JITTER)
        coordinates = (inputs @ projection).reshape(*chosen.shape, -1, GROUP).transpose(0, 2, 1, 3)
        doubts = np.exp(layers[-1].clip(-7, 7)).reshape(*chosen.shape, -1).transpose(0, 2, 1)
        by_coordinate, by_doubt, by_gain = slopes(coordinates, doubts, gains, examples.people[chosen], present)
        by_projection = inputs.T @ by_coordinate.transpose(0, 2, 1, 3).reshape(len(inputs), -1)
        by_output = (by_doubt * doubts).transpose(0, 2, 1).reshape(len(inputs), -1)
        adam.step([by_projection, by_gain, *backpropagate(doubt, layers, by_output)])
    return replace(start, projection=whiten @ projection, doubt=doubt, gains=gains[:2])


def with_caution(embedding: Embedding, examples: Examples) -> Embedding:
    """Learns how much a risky scan's scores must lose for strangers to match it no more than a good one."""
    method = Default(embedding, with_margin=False)
    rows, clues = method.encode_features(examples.features, examples.clues), risks(examples.clues)
    centre = clues.mean(0, dtype=float)
    all_scores, all_terms = [], []
    for population in np.unique(examples.populations)[:400]:
        members = np.flatnonzero(examples.populations == population)
        a, b = np.nonzero(examples.people[members, None] < examples.people[members])
        all_scores.append(method.scores(rows[members], rows[members])[a, b])
        all_terms.append(np.c_[clues[members[a]] + clues[members[b]] - 2 * centre, np.ones(len(a))])
    scores, terms = np.concatenate(all_scores) / _TAIL_WIDTH, np.concatenate(all_terms) / _TAIL_WIDTH

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Least where the tail has the same mass at every quality."""
        losses = terms @ weights
        mass = np.exp(scores - losses)
        return mass.mean() + losses.mean(), terms.T @ (1 - mass) / len(mass)

    bounds = [(0, None)] * RISKS + [(None, None)]  # no risk may raise a score
    weights = optimize.minimize(loss, np.zeros(terms.shape[1]), jac=True, bounds=bounds).x[:-1]
    return replace(embedding, caution=np.append(weights, -centre @ weights).astype(np.float32))


def slopes(
    coordinates: np.ndarray, doubts: np.ndarray, gains: np.ndarray, people: np.ndarray, present: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The loss's gradients, for (blocks, groups, scans, GROUP) coordinates. `gains` ends with the score's offset."""
    coordinates = np.ascontiguousarray(coordinates)
    lengths = (coordinates**2).sum(3) + doubts
    doubt = doubts[..., None] + doubts[..., None, :]
    apart = lengths[..., None] + lengths[..., None, :] - 2 * coordinates @ coordinates.transpose(0, 1, 3, 2).copy()
    near, unsure = np.log((1 + 1 / apart).prod(1)), np.log((1 + 1 / doubt).prod(1))
    score = gains[0] * near - gains[1] * unsure + gains[2]

    pairs = present[:, None] & present[..., None] & ~np.eye(people.shape[1], dtype=bool)
    same = people[:, None] == people[..., None]
    weight = np.where(same, 1 / max((pairs & same).sum(), 1), _IMPOSTOR_WEIGHT / max((pairs & ~same).sum(), 1))
    odds = score - np.log(_IMPOSTOR_WEIGHT)
    slope = (((np.tanh(odds / 2) + 1) / 2 - same) * weight * pairs).round(12).astype(np.float32)

    by_apart = -gains[0] * slope[:, None] / (apart * (apart + 1))
    pull = by_apart.sum(3)
    by_coordinate = 4 * (pull[..., None] * coordinates - by_apart @ coordinates)
    by_doubt = 2 * (pull + gains[1] * (slope[:, None] / (doubt * (doubt + 1))).sum(3))
    return by_coordinate, by_doubt, np.array([(slope * near).sum(), -(slope * unsure).sum(), slope.sum()])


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


def _scatter(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The covariance about each label's own mean."""
    _, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.zeros((len(counts), features.shape[1]))
    np.add.at(means, index, features)
    deviations = features - (means / counts[:, None])[index]
    return deviations.T @ deviations / max(len(features) - len(counts), 1)
