"""The stages in which the shipped default method is learned."""

import math
from dataclasses import replace

import numpy as np

from sellion.batch import Progress
from sellion.methods.default import Default
from sellion.model.parts import Deformable, Embedding, Thresholds
from sellion.training.discriminant import GROUPS, discriminant, with_size_axes
from sellion.training.examples import Examples
from sellion.training.networks import new_network
from sellion.training.refinement import Schedule, refined
from sellion.training.simulated import PEOPLE_EACH
from sellion.training.thresholds import impostor_scores, measured_thresholds

_HIDDEN = 384, 256


def untrained(deformable: Deformable, examples: Examples, seed: int) -> Embedding:
    """The linear discriminant, with networks that do little as yet."""
    rng, start = np.random.default_rng([seed, 11]), discriminant(deformable, examples[:100_000])
    measures, (linear,) = examples.measures.shape[1], start.encoder.layers
    encoder = new_network(rng, (measures + len(start.centre), *_HIDDEN, linear.shape[1]))
    encoder.layers[0][measures:] /= 2
    encoder.layers[-1][:, GROUPS:] /= 10
    encoder.layers[-1][-1] = start.encoder(examples.measures.mean(0))
    calibration = new_network(rng, (2 * GROUPS + measures, 48, 1))
    return replace(start, encoder=encoder, calibration=calibration)


def train_embedding(
    deformable: Deformable, parts: list[Examples], seed: int, steps: int, progress: Progress | None = None
) -> Embedding:
    examples = Examples.joined(parts)
    return refined(untrained(deformable, examples, seed), examples, Schedule(steps, 2.5e-3, shift=3), seed)


def without_size(embedding: Embedding, held_out: Examples, progress: Progress | None = None) -> Embedding:
    """Able to compare by shape alone. Size then keeps no strangers apart, so their scores must lose that much."""
    embedding = with_size_axes(embedding, held_out)
    usual, by_shape = (default_thresholds(embedding, held_out, unscaled=each) for each in (False, True))
    cost = max(by_shape.threshold(rate) - usual.threshold(rate) for rate in (1e-2, 1e-3, 1e-4))
    return replace(embedding, size_cost=np.array(max(cost, 0), np.float32))


def default_thresholds(
    embedding: Embedding, held_out: Examples, progress: Progress | None = None, *, unscaled: bool = False
) -> Thresholds:
    """The rates between people of one population."""
    method, scores = Default(embedding), []
    for population in np.unique(held_out.populations):
        members = held_out[held_out.populations == population]
        rows = method.encode_features(members.features, members.measures)
        scores.append(impostor_scores(method, method.unscaled(rows) if unscaled else rows, members.people))
    return measured_thresholds(np.concatenate(scores), False, len(scores) * math.comb(PEOPLE_EACH, 2))
