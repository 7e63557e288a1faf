"""Gradient descent, with JAX. It and the losses need the `train` extra, so they are imported only when used."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax

P = TypeVar("P")


def minimise(
    loss: Callable[..., jax.Array], start: P, batch: Callable[[], Sequence[Any]], steps: int, rate: float, decay: float
) -> P:
    """The parameters, any tree of arrays, after AdamW on `loss(parameters, *batch())`. Only matrices decay."""
    steps = max(steps, 2)
    schedule = optax.warmup_cosine_decay_schedule(0, rate, min(200, steps // 8), steps)
    matrices = jax.tree.map(lambda array: array.ndim == 2, start)
    optimiser = optax.chain(
        optax.clip_by_global_norm(5), optax.adamw(schedule, b2=0.99, weight_decay=decay, mask=lambda _: matrices)
    )

    def step(parameters: Any, state: Any, *data: Any) -> tuple[Any, Any]:
        updates, state = optimiser.update(jax.grad(loss)(parameters, *data), state, parameters)
        return optax.apply_updates(parameters, updates), state

    compiled = jax.jit(step, donate_argnums=(0, 1))
    parameters = jax.tree.map(jnp.array, start)
    state = optimiser.init(parameters)
    for _ in range(steps):
        parameters, state = compiled(parameters, state, *batch())
    return jax.tree.map(np.array, parameters)


def forward(layers: Sequence[jax.Array], values: jax.Array) -> jax.Array:
    """What a `Network` computes, with products at half precision, which is several times as quick."""
    for depth, weights in enumerate(layers):
        values = product(jax.nn.relu(values) if depth else values, weights[:-1]) + weights[-1]
    return values


def product(values: jax.Array, weights: jax.Array) -> jax.Array:
    return jnp.dot(values.astype(jnp.bfloat16), weights.astype(jnp.bfloat16), preferred_element_type=jnp.float32)
