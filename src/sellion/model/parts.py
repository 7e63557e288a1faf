"""The learned parts of a model. Each is plain arrays, in mm and in the face frame.

The face frame is Zhou et al.'s: the nose tip at the origin, x to the subject's left, y up, z out of the face,
and the line from the tip to the root of the nose leaning 30 degrees back from y.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sellion.geometry.mending import neighbours

NOSE_LEAN_DEGREES = 30.0
LANDMARKS = (
    "pronasale",
    "sellion",
    "subnasale",
    "pogonion",
    "endocanthion_left",
    "endocanthion_right",
    "exocanthion_left",
    "exocanthion_right",
    "alare_left",
    "alare_right",
    "cheilion_left",
    "cheilion_right",
)


@dataclass(frozen=True)
class Network:
    """A perceptron with two hidden layers of rectified units. Each matrix has its biases as its last row."""

    first: np.ndarray
    second: np.ndarray
    last: np.ndarray

    def layers(self, inputs: np.ndarray) -> list[np.ndarray]:
        """The inputs, and then the values of each layer."""
        values = [inputs]
        for weights in (self.first, self.second, self.last):
            value = values[-1] @ weights[:-1]
            value += weights[-1]
            values.append(value if weights is self.last else np.maximum(value, 0, out=value))
        return values

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self.layers(inputs)[-1]


@dataclass(frozen=True)
class Finder:
    """Two networks that each look at a patch of surface and say whether, and how, a face lies in it."""

    rough: Network
    fine: Network


@dataclass(frozen=True)
class Deformable:
    """A coarse face that changes with identity and expression. Its first vertices are the LANDMARKS."""

    mean: np.ndarray  # (V, 3)
    triangles: np.ndarray
    modes: np.ndarray  # (V, 3, M) for weights of N(0, 1): the largest first
    is_identity: np.ndarray  # (M,) false for a mode of expression
    slack_mm: np.ndarray  # (V,) how far real surfaces lie from their best fit


@dataclass(frozen=True)
class Reference:
    """The smooth, dense face with which every scan is put in correspondence."""

    vertices: np.ndarray  # (V, 3)
    triangles: np.ndarray
    landmarks: np.ndarray  # (12, 3), in the order of LANDMARKS

    @cached_property
    def ring(self) -> np.ndarray:
        return neighbours(self.triangles, len(self.vertices))
