"""Completes the deformable face with what only its own fits can teach: what is skin, and the detail that it misses."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sellion.batch import Progress, run_anywhere
from sellion.geometry.pca import principal_axes
from sellion.model.parts import Deformable
from sellion.registration.fit import fit
from sellion.registration.surface import Surface
from sellion.training.networks import classifier, new_network
from sellion.training.simulated import Group, Sample

_DETAILS = 119
_HIDDEN = 256, 256, 128


def with_segmenter(
    deformable: Deformable, groups: Sequence[Group], seed: int, progress: Progress | None = None
) -> Deformable:
    """It learns in three rounds, each from the fits that the round before makes of further groups."""
    rng = np.random.default_rng([seed, 10])
    examples: list[tuple[np.ndarray, np.ndarray]] = []
    for number in range(3):
        examples += run_anywhere(partial(_examples, deformable), groups[number::3], "Telling skin", progress)
        inputs, labels = map(np.concatenate, zip(*examples, strict=True))
        start = deformable.segmenter if number else new_network(rng, (inputs.shape[1], *_HIDDEN, labels.shape[1]))
        segmenter = classifier(rng, start, inputs, labels, epochs=12, noise=0.08, decay=0.1)
        deformable = replace(deformable, segmenter=segmenter)
    return deformable


def with_details(deformable: Deformable, groups: Sequence[Group], progress: Progress | None = None) -> Deformable:
    samples = [sample for group in groups for sample in group.samples if sample.plain]
    residuals = np.array(list(run_anywhere(partial(_residuals, deformable), samples, "Fitting faces", progress)))
    axes, spreads = principal_axes(residuals, _DETAILS)
    return replace(deformable, details=np.ascontiguousarray(0.4 * axes.T / spreads))


def _residuals(deformable: Deformable, sample: Sample) -> np.ndarray:
    found = fit(deformable, Surface.from_bytes(sample.stored))
    return found.residuals * found.inliers


def _examples(deformable: Deformable, group: Group) -> tuple[np.ndarray, np.ndarray]:
    """The segmenter's inputs, and for each vertex 1 over skin, 0 over anything else, or -1 over nothing."""
    inputs, labels = [], []

    def observe(surface: Surface, not_skin: np.ndarray, given: np.ndarray, vertices: np.ndarray) -> None:
        grid = surface.heights
        skin = np.where(np.isnan(grid.z), np.nan, 1 - np.unpackbits(not_skin, count=grid.z.size).reshape(grid.z.shape))
        inputs.append(given)
        labels.append(np.nan_to_num(replace(grid, z=skin.astype(np.float32)).heights(vertices)[:, 0].round(), nan=-1))

    for sample in group.samples:
        surface = Surface.from_bytes(sample.stored)
        fit(deformable, surface, partial(observe, surface, sample.not_skin))
    return np.array(inputs, np.float16), np.array(labels, np.int8)
