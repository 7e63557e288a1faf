"""Principal component analysis (Russ et al., equations 1 to 7)."""

import numpy as np


def principal_axes(deviations: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` orthonormal axes of (N, D) deviations from a mean, as rows, and the spread along each.

    They are the SVD's, taken from the smaller of the two Gram matrices, which is much quicker.
    """
    wide = deviations.shape[1] > len(deviations)
    energies, vectors = np.linalg.eigh((deviations @ deviations.T if wide else deviations.T @ deviations).astype(float))
    count = min(count, int((energies > 1e-6 * energies[-1]).sum()))
    lengths, axes = np.sqrt(energies[::-1][:count]), vectors.T[::-1][:count].astype(np.float32)
    if wide:
        axes = axes @ deviations / lengths[:, None]
    return axes.astype(np.float32), (lengths / np.sqrt(len(deviations))).astype(np.float32)


def in_8_bits(axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The int8 levels of (K, D) axes, and the (K, 1) steps between them."""
    steps = np.abs(axes).max(1, keepdims=True) / 127
    return np.round(axes / steps).astype(np.int8), steps
