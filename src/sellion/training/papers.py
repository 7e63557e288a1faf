"""Learns what the two papers' methods need: Zhou et al.'s depth limits and Russ et al.'s principal components."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from sellion.batch import run_all
from sellion.geometry.pca import principal_axes
from sellion.methods.histogram import DEEPEST_MM, LEVEL_MM, LEVELS
from sellion.model.parts import Depths, Eigenfaces, Reference
from sellion.registration.correspond import correspond
from sellion.registration.fit import Fit

# How far below the nose tip the reference reaches. Recognition leaves out the mouth, which moves too much.
WHOLE_FACE_MM, UPPER_FACE_MM = np.inf, 16.0
_AXES = 90
_PRIOR_SCANS = 30  # an earlier model counts for this many scans


def learn_depths(regions: np.ndarray, people: np.ndarray, prior: Depths | None = None) -> Depths:
    """From the (N, rows, columns) depths that `face_region` gives."""
    levels = (regions - DEEPEST_MM) / LEVEL_MM
    inside = (levels >= 0) & (levels < LEVELS)
    cells = np.nonzero(inside)[1] * LEVELS + levels[inside].astype(int)
    counts = np.bincount(cells, minlength=regions.shape[1] * LEVELS).reshape(-1, LEVELS) / len(regions)

    # A row's worth is how much more it differs between people than between one person's scans.
    order = np.argsort(people, kind="stable")
    same = people[order[1:]] == people[order[:-1]]
    changes = np.ma.masked_invalid(np.minimum(np.abs(np.diff(regions[order], axis=0)), 10)).mean(2)
    worth = np.ones(len(counts))
    if same.any() and not same.all():
        worth = ndimage.gaussian_filter1d((changes[~same].mean(0) / changes[same].mean(0) - 1).filled(0), 2).clip(0.2)
    if prior is not None:
        own = len(regions) / (len(regions) + _PRIOR_SCANS)
        counts, worth = own * counts + (1 - own) * prior.counts, own * worth + (1 - own) * prior.worth
    return Depths(counts.astype(np.float32), worth.astype(np.float32))


def corresponded(reference: Reference, fits: Sequence[Fit], reach_mm: float) -> np.ndarray:
    """(N, V, 3): each face's match to the reference down to `reach_mm`."""
    part = reference.down_to(reach_mm)
    return np.array(list(run_all(lambda one: correspond(part, one.surface.heights, one.landmarks)[0], fits)))


def learn_eigenfaces(
    points: np.ndarray, reach_mm: float, prior: Eigenfaces | None = None, count: int = _AXES
) -> Eigenfaces:
    """From what `corresponded` gives. A `prior` on the same reference adds the variation that few scans lack."""
    faces = points.reshape(len(points), -1)
    mean = faces.mean(0)
    deviations = (faces - mean) / np.float32(np.sqrt(len(faces)))
    if prior is not None:
        own = len(faces) / (len(faces) + _PRIOR_SCANS)
        earlier = prior.axes * prior.spreads[:, None]
        deviations = np.concatenate([deviations * own**0.5, earlier * (1 - own) ** 0.5])
        mean = prior.mean + (mean - prior.mean) * len(faces) / (len(faces) + 1)
    axes, spreads = principal_axes(deviations, count)
    return Eigenfaces(np.array(reach_mm), mean, axes, spreads * len(deviations) ** 0.5)
