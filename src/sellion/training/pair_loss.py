"""What the default method minimises: losses on its own score, between all scans of some people of one population."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from sellion.methods.default import embed
from sellion.model.parts import Embedding
from sellion.training.descent import forward
from sellion.training.losses import Layers, noisy

Parameters = dict[str, Any]

_IMPOSTOR_WEIGHT = 300  # a false match costs this many false rejections, which aims training at the tail
_USUAL_LOG_VARIANCES = -4.5, -0.8
# Noise keeps it from relying on the simulator's fine detail, and the encoder from learning people by heart.
_FEATURE_NOISE, _ENCODER_NOISE, _MEASURE_NOISE = 0.18, 0.6, 0.12


class Batch(NamedTuple):
    """Each array is (blocks, scans, ...)."""

    features: jax.Array  # centred and whitened
    measures: jax.Array
    noise: jax.Array  # int8: for the features, for the encoder's view of them, and for the measures
    scans: jax.Array  # -1 for padding
    people: jax.Array


def pair_loss(parameters: Parameters, batch: Batch) -> jax.Array:
    """Cross-entropy, which makes the score a log likelihood ratio, and a soft ranking loss within each block."""
    scores, log_variances = batch_scores(parameters, batch)
    odds = scores - jnp.log(_IMPOSTOR_WEIGHT)
    pairs = (batch.scans[..., None] < batch.scans[:, None]) & (batch.scans[..., None] >= 0)
    same = batch.people[..., None] == batch.people[:, None]
    genuine, impostor = pairs & same, pairs & ~same

    def mean(values: jax.Array, chosen: jax.Array) -> jax.Array:
        return (values * chosen).sum() / jnp.maximum(chosen.sum(), 1)

    entropy = mean(jax.nn.softplus(-odds), genuine) + _IMPOSTOR_WEIGHT * mean(jax.nn.softplus(odds), impostor)
    tail = jax.nn.logsumexp(jnp.where(impostor, odds, -1e3), (1, 2), keepdims=True)
    tail += jnp.log(_IMPOSTOR_WEIGHT / (impostor.sum((1, 2), keepdims=True) + 1))
    ranking = mean(jax.nn.softplus(tail - odds), genuine)
    # A variance that is very large or very small for every scan gets no gradient, and would never be of use again.
    usual = log_variances.mean((0, 1))
    idleness = ((usual - usual.clip(*_USUAL_LOG_VARIANCES)) ** 2).sum()
    return (entropy + ranking) / 2 + idleness


def batch_scores(parameters: Parameters, batch: Batch) -> tuple[jax.Array, Any]:
    """The (blocks, scans, scans) scores of `Default` and its log variances, for inputs with noise on them."""
    count, colour = batch.features.shape[-1], parameters["colour"]
    jitter, blur, measure_noise = jnp.split(batch.noise, [count, 2 * count], -1)
    features = noisy(batch.features, jitter, _FEATURE_NOISE) @ colour
    blur = noisy(jnp.zeros(()), blur, _ENCODER_NOISE) @ colour
    encoder: Callable[..., Any] = partial(_network, parameters["encoder"], blur)
    calibration: Callable[..., Any] = partial(_network, parameters["calibration"], blur[..., :0])
    projection = parameters["whiten"] @ parameters["projection"]
    model = Embedding(jnp.zeros(count), projection, encoder, calibration, parameters["gains"])  # type: ignore[arg-type]
    measures = noisy(batch.measures, measure_noise, _MEASURE_NOISE)
    coordinates, log_variances, offsets = embed(model, features, measures, jnp)  # type: ignore[arg-type]

    by_group, variances = coordinates.transpose(0, 2, 1, 3), jnp.exp(log_variances).transpose(0, 2, 1)
    lengths = (by_group**2).sum(3) + variances
    apart = lengths[..., None] + lengths[..., None, :] - 2 * jnp.einsum("bgid,bgjd->bgij", by_group, by_group)
    uncertainty = variances[..., None] + variances[..., None, :]
    terms = model.gains[0] * jnp.log(1 + 1 / apart) - model.gains[1] * jnp.log(1 + 1 / uncertainty)
    return terms.sum(1) - offsets[..., None] - offsets[:, None], log_variances


def _network(layers: Layers, noise: jax.Array, inputs: jax.Array) -> jax.Array:
    """As a `Network`, with noise on the last of its inputs."""
    inputs = inputs.at[..., inputs.shape[-1] - noise.shape[-1] :].add(noise)
    flat = inputs.reshape(-1, inputs.shape[-1])[:, : len(layers[0]) - 1]
    return forward(layers, flat).reshape(*inputs.shape[:-1], -1)
