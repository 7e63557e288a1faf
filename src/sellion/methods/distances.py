"""All-pairs distances between rows of int16. Sums of integers are exact, so no cell depends on its neighbours."""

import numpy as np

from sellion.geometry.jit import kernel

_BLOCK = 1024


def city_block(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
    """For rows with no negative number."""
    return _city_block(np.array(probes, order="C"), np.array(references, order="C"))


def euclidean(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
    b = references.astype(float)
    lengths = np.einsum("ij,ij->i", b, b)
    out = np.empty((len(probes), len(b)), np.float32)
    for start in range(0, len(probes), _BLOCK):
        a = probes[start : start + _BLOCK].astype(float)
        squares = (-2 * a) @ b.T
        squares += lengths
        squares += np.einsum("ij,ij->i", a, a)[:, None]
        out[start : start + _BLOCK] = squares
    return np.sqrt(np.maximum(out, 0, out=out), out=out)  # rows of floats can round to just under 0


def cosine(probes: np.ndarray, references: np.ndarray, centred: bool = False) -> np.ndarray:
    """One minus the cosine or, if `centred`, one minus Pearson's correlation."""

    def unit(rows: np.ndarray) -> np.ndarray:
        vectors = rows - centred * rows.mean(1, keepdims=True, dtype=float)
        return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)

    b = unit(references)
    out = np.empty((len(probes), len(b)), np.float32)
    for start in range(0, len(probes), _BLOCK):
        np.subtract(1, unit(probes[start : start + _BLOCK]) @ b.T, out=out[start : start + _BLOCK], casting="same_kind")
    return out


@kernel
def _city_block(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
    out = np.empty((len(probes), len(references)), np.float32)
    for start in range(0, len(references), 64):
        for i in range(len(probes)):
            a = probes[i]
            for j in range(start, min(start + 64, len(references))):
                b, total = references[j], np.int32(0)
                for k in range(len(a)):
                    total = np.int32(total + np.uint16(max(a[k], b[k]) - min(a[k], b[k])))
                out[i, j] = total
    return out
