"""Learns the default method, or adapts it, in closed form."""

from dataclasses import replace

import numpy as np
from scipy import linalg, optimize, sparse

from sellion.methods.default import GROUP, Default, embed
from sellion.model.parts import Deformable, Embedding, Network
from sellion.training.examples import Examples

GROUPS = 12
_PRIOR_PEOPLE = 100  # what is known beforehand counts for this many
_MOST_PAIRED = 700  # scans, whose pairs teach the calibration
_IMPOSTOR_WEIGHT = 100


def discriminant(deformable: Deformable, examples: Examples) -> Embedding:
    """The projection by linear discriminant analysis, and the variances by regression. It has no offsets yet."""
    # By the deformable face's making, its weights have a spread of 1, and those of identity change little.
    details = np.ones(deformable.details.shape[1])
    prior_total = np.r_[1, np.ones(len(deformable.is_identity)), 0.16 * details]
    prior_within = np.r_[0.02, np.where(deformable.is_identity, 0.1, 1), 0.1 * details]
    people = len(np.unique(examples.people))
    own = people / (people + _PRIOR_PEOPLE)
    within = own * scatter(examples.features, examples.people) + (1 - own) * np.diag(prior_within)
    total = own * scatter(examples.features, examples.populations) + (1 - own) * np.diag(prior_total)
    floor = 1e-3 * np.trace(within) / len(within) * np.eye(len(within))
    ratios, axes = linalg.eigh(total + floor, within + floor)
    ratios, axes = ratios[::-1][: GROUPS * GROUP], axes[:, ::-1][:, : GROUPS * GROUP]
    projection = (axes / np.sqrt(2 * GROUP * ratios)).astype(np.float32)

    errors, counts = _deviations(examples.features @ projection, examples.people)
    squares = np.square(errors).reshape(len(errors), GROUPS, GROUP).sum(2)[counts > 1]
    wanted = np.log(squares * (counts / np.maximum(counts - 1, 1))[counts > 1, None] + 1e-3)
    measures = examples.measures[counts > 1].astype(float)
    centred = measures - measures.mean(0)
    slopes = linalg.solve(centred.T @ centred + _PRIOR_PEOPLE * np.eye(centred.shape[1]), centred.T @ wanted)
    layer = np.vstack([slopes, wanted.mean(0) - measures.mean(0) @ slopes])
    encoder = Network((np.pad(layer, [(0, 0), (0, sum(projection.shape))]).astype(np.float32),))
    return Embedding(
        examples.features.mean(0), projection, encoder, Network.constant(np.zeros(1)), np.array([2, 0.8], np.float32)
    )


def calibrated(embedding: Embedding, examples: Examples) -> Embedding:
    """With the gains and the offset that logistic regression finds for an embedding from `discriminant`."""
    among = np.flatnonzero(np.isin(examples.people, np.unique(examples.people)[: _MOST_PAIRED // 10]))
    some = examples[among[:: -(-len(among) // _MOST_PAIRED)]]
    rows = Default(embedding).encode_features(some.features, some.measures)
    a, b = np.triu_indices(len(some), 1)
    same, copies = some.people[a] == some.people[b], some.scans[a] == some.scans[b]
    if (
        same & ~copies
    ).any():  # a scan and its augmented copy share their noise, so they serve only where all else lacks
        a, b, same = a[~copies], b[~copies], same[~copies]
    terms = [Default(replace(embedding, gains=gains)).scores(rows, rows)[a, b] for gains in np.eye(2, dtype=np.float32)]
    log_variances = embed(embedding, some.features, some.measures)[1]
    centre = log_variances.mean()
    quality = log_variances.mean(1) - centre
    inputs = np.c_[*terms, -quality[a] - quality[b], np.ones(len(a))]
    shares = np.where(same, 1 / max(same.sum(), 1), _IMPOSTOR_WEIGHT / (~same).sum())

    def loss(weights: np.ndarray) -> float:
        """Cross-entropy, and a ridge for the few people who can be told apart perfectly."""
        return shares @ np.logaddexp(0, (inputs @ weights) * (1 - 2 * same)) + 1e-3 * weights[:3] @ weights[:3]

    bounds = [(0.5, None), (0, None), (None, None), (None, None)]
    *gains, slope, _ = optimize.minimize(loss, [*embedding.gains, 0, 0], bounds=bounds).x
    layer = np.r_[np.zeros(GROUPS), np.full(GROUPS, slope / GROUPS), -slope * centre].astype(np.float32)
    return replace(embedding, calibration=Network((layer[:, None],)), gains=np.array(gains, np.float32))


def adapted(embedding: Embedding, examples: Examples) -> Embedding:
    """Within-class covariance normalisation of each group: what varies between one person's scans counts for less."""
    coordinates = embed(embedding, examples.features, examples.measures)[0]
    errors, counts = _deviations(coordinates.reshape(len(examples), -1), examples.people)
    errors = errors[counts > 1].reshape(-1, *coordinates.shape[1:])
    errors /= np.linalg.norm(errors, axis=2, keepdims=True) + 1e-9  # so that no single scan decides
    people = len(np.unique(examples.people[counts > 1]))
    own, maps = people / (people + _PRIOR_PEOPLE), []
    for group, error in zip(coordinates.transpose(1, 0, 2), errors.transpose(1, 0, 2), strict=True):
        energies, axes = np.linalg.eigh(own * GROUP * error.T @ error / max(len(error), 1) + (1 - own) * np.eye(GROUP))
        whiten = axes / np.sqrt(energies) @ axes.T
        maps.append(whiten * np.sqrt(group.var(0).sum() / (group @ whiten).var(0).sum()))
    change = linalg.block_diag(*maps).astype(np.float32)
    *hidden, last = embedding.encoder.layers
    last = np.hstack([last[:, : -len(change)], last[:, -len(change) :] @ change])
    return replace(embedding, projection=embedding.projection @ change, encoder=Network((*hidden, last)))


def with_size_axes(embedding: Embedding, examples: Examples) -> Embedding:
    """With the direction in which size moves the coordinates. The surest groups count most in measuring along it."""
    some, step = examples[:: len(examples) // 5000 + 1], np.eye(examples.features.shape[1], dtype=np.float32)[0]
    (larger, log_variances, _), (smaller, _, _) = (
        embed(embedding, some.features + way * step, some.measures) for way in (1, -1)
    )
    direction = (larger - smaller).mean(0) / 2
    weights = direction / np.exp(np.median(log_variances, 0))[:, None]
    axes = np.array([direction, weights / np.sum(weights * direction)], np.float32)
    return replace(embedding, size_axes=axes.reshape(2, -1))


def scatter(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The covariance about each label's own mean."""
    deviations, counts = _deviations(features, labels)
    return (deviations.T @ deviations).astype(float) / max((1 - 1 / counts).sum(), 1)


def _deviations(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row less the mean of its label's rows, and the number of those."""
    _, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    averaging = sparse.csr_array(((1 / counts[index]).astype(np.float32), (index, np.arange(len(index)))))
    return values - (averaging @ values)[index], counts[index]
