"""Makes networks, and trains those that answer yes or no."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from sellion.model.parts import Network

_BATCH = 512


def new_network(rng: np.random.Generator, widths: Sequence[int]) -> Network:
    """A random network with these numbers of inputs, hidden units and outputs. Its outputs start near 0."""
    layers = []
    for depth, (inputs, outputs) in enumerate(pairwise(widths), 2):
        weights = rng.normal(0, math.sqrt((2 if depth < len(widths) else 0.01) / inputs), (inputs, outputs))
        layers.append(np.vstack([weights, np.zeros(outputs)]).astype(np.float32))
    return Network(tuple(layers))


def classifier(
    rng: np.random.Generator,
    start: Network,
    inputs: np.ndarray,
    labels: np.ndarray,
    *,
    epochs: int,
    noise: float,
    decay: float,
) -> Network:
    """A network that gives the log odds of each label."""
    from sellion.training import descent, losses

    def batch() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        chosen = rng.integers(len(inputs), size=_BATCH)
        return inputs[chosen], noise_of(rng, (_BATCH, inputs.shape[1])), labels[chosen]

    steps = epochs * len(inputs) // _BATCH
    return Network(descent.minimise(partial(losses.label_loss, noise), start.layers, batch, steps, 2e-3, decay))


def noise_of(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Uniform int8 noise, which is far quicker to draw than Gaussian noise. The losses scale it."""
    count = math.prod(shape)
    return rng.bit_generator.random_raw(count // 8 + 1).view(np.int8)[:count].reshape(shape)
