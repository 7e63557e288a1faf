"""The default method: a likelihood ratio between two fits, which carries the variance of each. See docs/method.md."""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np

from sellion.geometry.jit import kernel
from sellion.methods.method import Method, as_row
from sellion.model.parts import Embedding
from sellion.registration.fit import Fit

GROUP = 16  # coordinates that share one variance
_CORRECTION = 0.1  # the unit of the encoder's corrections
_STEP = 1 / 2048  # of a coordinate, of the logarithm of a variance, and of an offset
_TILE = 64
_KEY_STEP, _KEY_SHARE = 1 / 16, 0.55  # the unit of a key, and how much of the projection it must hold
_SHARED_VARIANCE = 0.75  # the part of a scan's variance that more scans don't remove, such as the sensor's own bias
_MERGING_COST = 1.0  # of the score. Averaging takes away noise that kept strangers apart, but not what makes them alike


def embed(
    model: Embedding, features: np.ndarray, measures: np.ndarray, xp: ModuleType = np
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(..., groups, GROUP) coordinates, each group's log variance, and the offset. Training gives JAX as `xp`."""
    centred, groups = features - model.centre, model.projection.shape[1] // GROUP
    outputs = model.encoder(xp.concatenate([measures, centred], -1))
    log_variances, gates, corrections = xp.split(outputs, [groups, groups + len(model.centre)], -1)
    log_variances = log_variances.clip(-7, 7)
    coordinates = (centred * (1 + gates)) @ model.projection + _CORRECTION * corrections
    coordinates = coordinates.reshape(*log_variances.shape, GROUP)
    log_lengths = xp.log((coordinates**2).sum(-1) + 1e-3)
    offsets = model.calibration(xp.concatenate([log_lengths, log_variances, measures], -1))
    return coordinates, log_variances, offsets[..., 0]


@dataclass(frozen=True)
class Default(Method):
    """A row is the coordinates, group by group, the logarithm of each group's variance, and the quality offset.

    The offset's lowest bit says that the face has no true scale.
    """

    embedding: Embedding
    least_coverage = 0  # the model says how little it was trained on

    @property
    def groups(self) -> int:
        return self.embedding.projection.shape[1] // GROUP

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.groups * (GROUP + 1) + 1

    @property
    def by_shape(self) -> bool:  # type: ignore[override]
        return len(self.embedding.size_axes) > 0

    def encode(self, fit: Fit) -> np.ndarray:
        row = self.encode_features(fit.features, fit.measures.vector)
        return row if fit.surface.has_scale else self.unscaled(row[None])[0]

    def encode_features(self, features: np.ndarray, measures: np.ndarray) -> np.ndarray:
        coordinates, log_variances, offsets = embed(self.embedding, features, measures)
        flat = coordinates.reshape(*offsets.shape, self.groups * GROUP)
        return self._marked(as_row(np.concatenate([flat, log_variances, offsets[..., None]], -1) / _STEP), False)

    def unscaled(self, rows: np.ndarray) -> np.ndarray:
        """The rows without what size adds to them."""
        (direction, weights), values = self.embedding.size_axes, rows.astype(np.float32)
        values[:, : len(direction)] -= np.outer(values[:, : len(direction)] @ weights, direction)
        values[:, -1] += self.embedding.size_cost / 2 / _STEP
        return np.where(self._lack_scale(rows)[:, None], rows, self._marked(as_row(values), True))

    def scores(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """A pair of which either has no true scale is compared by shape alone."""
        out = self._scores(probes, references)
        if (chosen := self._lack_scale(probes)).any():
            out[chosen] = self._scores(probes[chosen], self.unscaled(references))
        if (chosen := self._lack_scale(references)).any():
            out[:, chosen] = self._scores(self.unscaled(probes), references[chosen])
        return out

    def keys(self, rows: np.ndarray) -> np.ndarray:
        keys = rows[:, : len(self._key_axes)].astype(np.float32) @ self._key_axes
        return np.rint(keys, out=keys).clip(-63, 63).astype(np.int8)

    @cached_property
    def _key_axes(self) -> np.ndarray:
        """Groups that were learned with corrections overlap, so a few principal axes hold most of what they say.

        Those of a discriminant analysis don't, and come with the best first.
        """
        if not self.embedding.encoder.layers[-1][:, self.groups :].any():
            return np.eye(self.groups * GROUP, 4 * GROUP, dtype=np.float32) * np.float32(_STEP / _KEY_STEP)
        energies, axes = np.linalg.eigh(self.embedding.projection.T @ self.embedding.projection)
        count = np.searchsorted(np.cumsum(energies[::-1]), _KEY_SHARE * energies.sum())
        return axes[:, ::-1][:, : (count // 32 + 1) * 32] * np.float32(_STEP / _KEY_STEP)

    def _lack_scale(self, rows: np.ndarray) -> np.ndarray:
        return (rows[:, -1] % 2 == 1) & self.by_shape

    def _marked(self, rows: np.ndarray, lack_scale: np.ndarray | bool) -> np.ndarray:
        if self.by_shape:
            rows[..., -1] = rows[..., -1] & -2 | lack_scale
        return rows

    def _scores(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        for_gain, against_gain = self.embedding.gains
        out = np.empty((len(probes), len(references)), np.float32)
        a, a_variances = self._split(probes)
        for start in range(0, len(references), 4096):
            b, b_variances = self._split(references[start : start + 4096])
            offsets = references[start : start + 4096, -1] * np.float32(_STEP)
            for first in range(0, len(a), 256):
                near, uncertainty = _ratios(a[first : first + 256], a_variances[first : first + 256], b, b_variances)
                cells = out[first : first + 256, start : start + 4096]
                np.subtract(
                    for_gain * np.log(near, out=near), against_gain * np.log(uncertainty, out=uncertainty), out=cells
                )
                cells -= probes[first : first + 256, -1:] * np.float32(_STEP) + offsets
        return out

    def _split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coordinates = rows[:, : self.groups * GROUP].astype(np.float32)
        coordinates *= np.float32(_STEP)
        return coordinates, np.exp(np.maximum(rows[:, self.groups * GROUP : -1] * np.float32(_STEP), -7))

    def _blend(self, rows: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Each group leans on the scans that are surest of it. One with no true scale takes it from them all."""
        lack_scale = np.logical_or.reduceat(self._lack_scale(rows), starts)
        if (chosen := np.repeat(lack_scale, counts[:, 0])).any():
            rows[chosen] = self.unscaled(rows[chosen].astype(np.int16))
        coordinates, variances = self._split(rows)
        weights = np.repeat(variances**-2, GROUP, 1)
        mean = np.add.reduceat(coordinates * weights, starts) / np.add.reduceat(weights, starts)
        variance = _SHARED_VARIANCE * np.minimum.reduceat(variances, starts)
        variance += (1 - _SHARED_VARIANCE) / np.add.reduceat(1 / variances, starts)
        offset = np.add.reduceat(rows[:, -1:], starts) / counts * _STEP
        precisions = 1 / variances.mean(1, keepdims=True) ** 2
        offset += _MERGING_COST * (
            1 - np.add.reduceat(precisions**2, starts) / np.add.reduceat(precisions, starts) ** 2
        )
        return self._marked(as_row(np.concatenate([mean, np.log(variance), offset], 1) / _STEP), lack_scale)


@kernel
def _ratios(
    a: np.ndarray, a_variances: np.ndarray, b: np.ndarray, b_variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Products over the groups of 1 + 1 / (variance + squared distance), and of 1 + 1 / variance."""
    groups, one = a_variances.shape[1], np.float32(1)
    near, uncertainty = np.empty((len(a), len(b)), np.float32), np.empty((len(a), len(b)), np.float32)
    tile, tile_variances = np.zeros((groups * GROUP, _TILE), np.float32), np.zeros((groups, _TILE), np.float32)
    products = np.zeros((2, _TILE), np.float32)
    for start in range(0, len(b), _TILE):
        count = min(_TILE, len(b) - start)
        some, their_variances = b[start:], b_variances[start:]
        for j in range(count):
            for k in range(groups * GROUP):
                tile[k, j] = some[j, k]
            for g in range(groups):
                tile_variances[g, j] = their_variances[j, g]
        for i in range(len(a)):
            products[:] = 1
            for g in range(groups):
                own, own_variance, others = a[i, g * GROUP :], a_variances[i, g], tile[g * GROUP :]
                for j in range(_TILE):
                    variance = own_variance + tile_variances[g, j]
                    apart = variance
                    for k in range(GROUP):
                        apart += (own[k] - others[k, j]) * (own[k] - others[k, j])
                    products[0, j] *= one + one / apart
                    products[1, j] *= one + one / variance
            for j in range(count):
                near[i, start + j], uncertainty[i, start + j] = products[0, j], products[1, j]
    return near, uncertainty
