"""Gradient descent for the model's small networks."""

import math
from collections.abc import Sequence

import numpy as np

from sellion.geometry.jit import kernel
from sellion.model.parts import Network


class Adam:
    """Updates float32 arrays in place, at a rate that warms up and then falls along a cosine."""

    def __init__(self, arrays: Sequence[np.ndarray], rates: Sequence[float], steps: int, decay: float = 0) -> None:
        self._arrays, self._rates, self._steps, self._decay = arrays, rates, steps, decay
        self._moments = [np.zeros((2, array.size), np.float32) for array in arrays]
        self._done = 0

    def step(self, gradients: Sequence[np.ndarray]) -> None:
        self._done += 1
        pace = min(self._done / 50, 1) * (1 + math.cos(math.pi * self._done / self._steps)) / 2
        pace *= math.sqrt(1 - 0.99**self._done) / (1 - 0.9**self._done)
        for array, rate, moments, gradient in zip(self._arrays, self._rates, self._moments, gradients, strict=True):
            flat = np.ascontiguousarray(gradient, np.float32).ravel()
            _update(array.reshape(-1), flat, moments, np.float32(rate * pace), np.float32(self._decay))


@kernel
def _update(array: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: np.float32, decay: np.float32) -> None:
    tiny = np.float32(1e-15)  # keeps the moments of idle units out of the slow, subnormal range
    for i in range(len(array)):
        moments[0, i] += np.float32(0.1) * (gradient[i] + tiny - moments[0, i])
        moments[1, i] += np.float32(0.01) * (gradient[i] * gradient[i] + tiny - moments[1, i])
        array[i] -= rate * (moments[0, i] / np.sqrt(moments[1, i]) + decay * array[i])


def new_network(rng: np.random.Generator, widths: tuple[int, int, int, int]) -> Network:
    """An untrained network with these numbers of inputs, hidden units and outputs."""
    matrices = []
    for inputs, outputs, gain in zip(widths, widths[1:], (2, 2, 0.01), strict=False):
        weights = rng.normal(0, math.sqrt(gain / inputs), (inputs, outputs))
        matrices.append(np.vstack([weights, np.zeros(outputs)]).astype(np.float32))
    return Network(*matrices)


def weights_of(network: Network) -> list[np.ndarray]:
    return [network.first, network.second, network.last]


def backpropagate(network: Network, layers: list[np.ndarray], slope: np.ndarray) -> list[np.ndarray]:
    """The gradient of each matrix, from `network.layers` and the loss's gradient at the outputs."""
    gradients = []
    for weights, inputs in zip(weights_of(network)[::-1], layers[-2::-1], strict=True):
        gradient = np.empty_like(weights)
        np.matmul(inputs.T, slope, out=gradient[:-1])
        gradient[-1] = slope.sum(0)
        gradients.append(gradient)
        if weights is not network.first:
            slope = (slope @ weights[:-1].T) * (inputs > 0)
    return gradients[::-1]
