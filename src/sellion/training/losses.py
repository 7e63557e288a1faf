"""What the finder, the segmenter and the face check minimise."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import optax

from sellion.registration.locate import PATCH_LEVEL
from sellion.training.descent import forward

Layers = Sequence[jax.Array]

_POSE_WEIGHTS = (1, 1, 1, 2, 2, 2, 2, 2, 2, 0.5)  # of the nose tip, the two axes and the size


def finder_loss(level: float, layers: Layers, patches: jax.Array, wanted: jax.Array) -> jax.Array:
    """Cross-entropy on whether a patch holds a face and, where it does, Huber's loss on its pose."""
    answers, is_face = forward(layers, patches * level - PATCH_LEVEL), wanted[:, 0]
    pose = optax.huber_loss(answers[:, 1:], wanted[:, 1:], delta=1 / 8) @ jnp.array(_POSE_WEIGHTS)
    return (optax.sigmoid_binary_cross_entropy(answers[:, 0], is_face) + 4 * is_face * pose).mean()


def label_loss(spread: float, layers: Layers, inputs: jax.Array, noise: jax.Array, labels: jax.Array) -> jax.Array:
    """Cross-entropy on labels of 1 and 0, where -1 is unknown."""
    odds = forward(layers, noisy(inputs, noise, spread))
    return (optax.sigmoid_binary_cross_entropy(odds, labels.astype(float)) * (labels >= 0)).mean()


def noisy(values: jax.Array, noise: jax.Array, spread: float) -> jax.Array:
    return values.astype(float) + (noise + 0.5) * (spread / 74)  # 74 is the spread of uniform bytes
