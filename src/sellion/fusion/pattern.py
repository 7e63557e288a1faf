"""Takes a depth camera's fixed pattern out of fused frames.

Part of a camera's error belongs to its pixels, so no number of frames averages it out. But as the head moves, each
place on the face passes over other pixels. The changes between frames thus show the pattern, whatever the face's shape.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from sellion.fusion.views import View
from sellion.geometry.rigid import apply

_PITCH_MM = 6.0  # of the pattern, at the face's distance
_DAMPING = 2.0  # the prior: a frame's changing error against its fixed one, for the cells that share one node
_STEPS = 15
_WIDEST = 400  # nodes; a head that crosses more has averaged the pattern out


def pattern_in(views: Sequence[View], places: np.ndarray, changes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How much of the pattern is in the mean height at each of the (N, 3) `places` on the face.

    `changes` is (views, N): each view's height there, less that mean, in which it had these `weights` of about 1.
    """
    rays = np.array([apply(view.camera_from_face, places) for view in views])
    nodes = rays[..., :2] / rays[..., 2:] * np.float32(np.median(rays[:, 0, 2]) / _PITCH_MM)
    nodes -= nodes.min((0, 1))
    if not nodes.max() < _WIDEST:
        return np.zeros(len(places), np.float32)
    seen = _bilinear(nodes.reshape(-1, 2))
    roots, shares = np.sqrt(weights), weights / (weights.sum(0) + 1e-9)

    def changes_from(pattern: np.ndarray) -> np.ndarray:
        errors = (seen @ pattern.astype(np.float32)).reshape(weights.shape)
        return (roots * (errors - (shares * errors).sum(0))).ravel()

    def transposed(values: np.ndarray) -> np.ndarray:
        weighted = roots * values.reshape(weights.shape).astype(np.float32)
        return back @ (weighted - shares * weighted.sum(0)).ravel()

    back = seen.T
    system = scipy.sparse.linalg.LinearOperator(seen.shape, changes_from, transposed, dtype=np.float32)
    pattern = scipy.sparse.linalg.lsqr(system, (roots * changes).ravel(), _DAMPING, iter_lim=_STEPS)[0]
    return (shares * (seen @ pattern).reshape(weights.shape)).sum(0)


def _bilinear(places: np.ndarray) -> scipy.sparse.csr_array:
    """The matrix that samples a grid at (N, 2) places."""
    corners = places.astype(np.int32)
    (u, v), (columns, rows) = (places - corners).T.astype(np.float32), corners.max(0) + 2
    nodes = (corners[:, 1] * columns + corners[:, 0])[:, None] + np.array([0, 1, columns, columns + 1], np.int32)
    shares = np.stack([(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v], 1)
    starts = np.arange(0, nodes.size + 1, 4, dtype=np.int32)
    return scipy.sparse.csr_array((shares.ravel(), nodes.ravel(), starts), (len(places), rows * columns))
