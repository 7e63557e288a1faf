"""The default method: a likelihood ratio between two fits, which carries the doubt of each. See docs/method.md."""

from dataclasses import dataclass, field

import numpy as np

from sellion.geometry.jit import kernel
from sellion.methods.method import Method, as_row
from sellion.model.parts import LANDMARKS, REGIONS, Embedding
from sellion.registration.fit import Fit
from sellion.registration.quality import evidence

GROUP = 16  # numbers that share one doubt
_STEP = 1 / 2048  # of a coordinate, and of the logarithm of a doubt
_TILE = 64
RISKS = REGIONS + 2
_LEAST_CAUTION = -1.8  # a scan cleaner than any in training earns no more than the cleanest of them
_SHARED_DOUBT = 0.75  # the part of a scan's doubt that more scans don't remove, such as the sensor's own bias


@dataclass(frozen=True)
class Default(Method):
    """A row is the coordinates, group by group, the logarithm of each group's doubt, and the scan's caution."""

    embedding: Embedding
    with_margin: bool = field(default=True, metadata={"internal": True})  # thresholds are set without it
    key_width = 4 * GROUP

    @property
    def groups(self) -> int:
        return self.embedding.projection.shape[1] // GROUP

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.groups * (GROUP + 1) + 1

    def encode(self, fit: Fit) -> np.ndarray:
        return self.encode_features(fit.features, evidence(fit))

    def encode_features(self, features: np.ndarray, clues: np.ndarray) -> np.ndarray:
        model = self.embedding
        coordinates = (features - model.centre) @ model.projection
        caution = np.maximum(risks(clues) @ model.caution[:-1] + model.caution[-1], _LEAST_CAUTION)
        caution = caution + (_margin(coordinates, clues) if self.with_margin else 0)
        return as_row(np.concatenate([coordinates, model.doubt(clues), caution[..., None]], -1) / _STEP)

    def scores(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        for_gain, against_gain = self.embedding.gains
        out = np.empty((len(probes), len(references)), np.float32)
        a, a_doubts = self._split(probes)
        for start in range(0, len(references), 4096):
            b, b_doubts = self._split(references[start : start + 4096])
            cautions = references[start : start + 4096, -1] * np.float32(_STEP)
            for first in range(0, len(a), 256):
                near, unsure = _ratios(a[first : first + 256], a_doubts[first : first + 256], b, b_doubts)
                cells = out[first : first + 256, start : start + 4096]
                np.subtract(for_gain * np.log(near, out=near), against_gain * np.log(unsure, out=unsure), out=cells)
                cells -= probes[first : first + 256, -1:] * np.float32(_STEP) + cautions
        return out

    def _split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scaled = rows * np.float32(_STEP)
        return scaled[:, : self.groups * GROUP].copy(), np.exp(scaled[:, self.groups * GROUP : -1].clip(-7))

    def _blend(self, rows: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Each group leans on the scans that are surest of it."""
        coordinates, doubts = self._split(rows)
        weights = np.repeat(doubts**-2, GROUP, 1)
        mean = np.add.reduceat(coordinates * weights, starts) / np.add.reduceat(weights, starts)
        doubt = _SHARED_DOUBT * np.minimum.reduceat(doubts, starts)
        doubt += (1 - _SHARED_DOUBT) / np.add.reduceat(1 / doubts, starts)
        caution = np.add.reduceat(rows[:, -1:], starts) / counts * _STEP
        return as_row(np.concatenate([mean, np.log(doubt), caution], 1) / _STEP)


def risks(clues: np.ndarray) -> np.ndarray:
    """What draws strangers' scores up: unseen regions, noise and sparseness."""
    return np.concatenate([-clues[..., :REGIONS], clues[..., 2 * REGIONS : 2 * REGIONS + 2]], -1)


def _margin(coordinates: np.ndarray, clues: np.ndarray) -> np.ndarray:
    """Caution beyond what the training populations call for.

    Faces near the average resemble everyone. And a feature that was seen on neither side is filled in from the model,
    so that two people of a population which the model doesn't know get the same filling.
    """
    distinctness = np.log(np.square(coordinates).reshape(*coordinates.shape[:-1], -1, GROUP).sum(-1) + 1e-3).mean(-1)
    seen = (clues[..., : len(LANDMARKS)] + 2) / 3  # the first regions are those around the landmarks
    either_side = np.concatenate([seen[..., :4], np.maximum(seen[..., 4::2], seen[..., 5::2])], -1)
    return 15 * np.maximum(0.7 - distinctness, 0) + np.minimum(7 * np.maximum(0.75 - either_side, 0).sum(-1), 4)


@kernel
def _ratios(a: np.ndarray, a_doubts: np.ndarray, b: np.ndarray, b_doubts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Products over the groups of 1 + 1 / (doubt + squared distance), and of 1 + 1 / doubt."""
    groups, one = a_doubts.shape[1], np.float32(1)
    near, unsure = np.empty((len(a), len(b)), np.float32), np.empty((len(a), len(b)), np.float32)
    tile, tile_doubts = np.zeros((groups * GROUP, _TILE), np.float32), np.zeros((groups, _TILE), np.float32)
    products = np.zeros((2, _TILE), np.float32)
    for start in range(0, len(b), _TILE):
        count = min(_TILE, len(b) - start)
        for j in range(count):
            for k in range(groups * GROUP):
                tile[k, j] = b[start + j, k]
            for g in range(groups):
                tile_doubts[g, j] = b_doubts[start + j, g]
        for i in range(len(a)):
            products[:] = 1
            for g in range(groups):
                own, own_doubt, others = a[i, g * GROUP :], a_doubts[i, g], tile[g * GROUP :]
                for j in range(_TILE):
                    doubt = own_doubt + tile_doubts[g, j]
                    apart = doubt
                    for k in range(GROUP):
                        apart += (own[k] - others[k, j]) * (own[k] - others[k, j])
                    products[0, j] *= one + one / apart
                    products[1, j] *= one + one / doubt
            for j in range(count):
                near[i, start + j], unsure[i, start + j] = products[0, j], products[1, j]
    return near, unsure
