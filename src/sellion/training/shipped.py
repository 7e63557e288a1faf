"""The recipe of the shipped model: every stage, from a morphable head model and a seed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from sellion.batch import Progress, attempt, run_all
from sellion.errors import SellionError
from sellion.geometry.pca import principal_axes
from sellion.methods.default import Default
from sellion.methods.histogram import Histogram, face_region
from sellion.methods.method import Method
from sellion.methods.pca import Pca
from sellion.model.model import Calibrations, Model
from sellion.model.parts import Calibration, Deformable, Embedding
from sellion.registration.fit import Fit, fit
from sellion.registration.quality import evidence, require_recognisable
from sellion.registration.surface import Surface
from sellion.simulation.people import People
from sellion.training import papers
from sellion.training.calibration import calibrate, impostor_scores
from sellion.training.deformable import train_deformable
from sellion.training.embedding import Examples, discriminant, refine, with_caution
from sellion.training.finder import train_finder
from sellion.training.judge import train_judge
from sellion.training.reference import average_face
from sellion.training.simulated import PEOPLE_EACH, Sample, alike_populations, simulate_samples, with_cuts

Stage = Callable[[str, Callable[[], Any]], Any]  # runs a named stage, or recalls its result

SCENES, JUDGED, SHAPES, POPULATIONS, STEPS = 13_200, 9000, 2000, 700, 5000
_DETAILS = 103
HELD_OUT = 150  # further populations, for the thresholds


def train_shipped(people: People, seed: int, stage: Stage, progress: Progress | None = None) -> Model:
    finder = stage("finder", lambda: train_finder(people, seed, SCENES, progress))
    shapes = stage("shapes", lambda: train_deformable(people, seed, SHAPES, progress))
    whole_scans = stage("samples", lambda: list(simulate_samples(people, finder, seed, range(POPULATIONS), progress)))
    others = alike_populations(people, seed, POPULATIONS, HELD_OUT)
    held_out = stage("held-out", lambda: list(simulate_samples(people, finder, seed, others, progress)))

    fitted, held_out = with_cuts(whole_scans, seed), with_cuts(held_out, seed)

    deformable = stage("deformable", lambda: _completed(shapes, [s for s in fitted if s.plain][:6000], progress))
    judge = stage("judge", lambda: train_judge(people, finder, deformable, seed, JUDGED, progress))
    embedding = stage("embedding", lambda: _embedding(np.random.default_rng([seed, 6]), deformable, fitted, progress))

    plain = [_fit(deformable, sample) for sample in [sample for sample in fitted if sample.plain][:1200]]
    reference = average_face(deformable, plain[:400])
    whole, upper = (
        papers.learn_eigenfaces(papers.corresponded(reference, plain, reach), reach)
        for reach in (papers.WHOLE_FACE_MM, papers.UPPER_FACE_MM)
    )
    frontal = [sample for sample in whole_scans[:4000] if _is_frontal(Surface.from_bytes(sample.stored))]
    found = [(attempt(face_region, Surface.from_bytes(sample.stored)), sample.person) for sample in frontal]
    regions, owners = zip(*(pair for pair in found if not isinstance(pair[0], SellionError)), strict=True)
    depths = papers.learn_depths(np.array(regions), np.array(owners))

    methods = Default(embedding, with_margin=False), Histogram(depths), Pca(reference, upper)
    calibrations = Calibrations(*_calibrations(methods, deformable, held_out, progress))
    return Model(
        finder, deformable, judge, reference, depths, whole, upper, embedding, calibrations, np.zeros(0, np.uint32)
    ).sealed()


def _fit(deformable: Deformable, sample: Sample) -> Fit:
    return fit(deformable, Surface.from_bytes(sample.stored))


def _is_frontal(surface: Surface) -> bool:
    x, y, z = surface.sensor
    return bool(np.hypot(x, y) < 0.3 * z)


def _completed(shapes: Deformable, samples: Sequence[Sample], progress: Progress | None) -> Deformable:
    """The deformable face with what only its own fits can teach: the detail that it misses."""
    fits = run_all(lambda sample: _fit(shapes, sample), samples, "Fitting faces", progress)
    left_over = np.array([one.gaps * one.trust for one in fits])
    axes, spreads = principal_axes(left_over, _DETAILS)
    return replace(shapes, details=np.ascontiguousarray(0.4 * axes.T / spreads))


def _embedding(
    rng: np.random.Generator, deformable: Deformable, samples: Sequence[Sample], progress: Progress | None
) -> Embedding:
    def row(sample: Sample) -> tuple[np.ndarray, np.ndarray, int, int]:
        one = _fit(deformable, sample)
        require_recognisable(one)
        return one.features, evidence(one), sample.person, sample.population

    rows = run_all(lambda sample: attempt(row, sample), samples, "Measuring faces", progress)
    examples = Examples(*map(np.array, zip(*(row for row in rows if not isinstance(row, SellionError)), strict=True)))
    return with_caution(refine(rng, discriminant(rng, examples), examples, STEPS, rate=2.5), examples)


def _calibrations(
    methods: Sequence[Method], deformable: Deformable, samples: Sequence[Sample], progress: Progress | None
) -> list[Calibration]:
    """Each method's rates between people of one population."""

    def scores(members: list[Sample]) -> list[np.ndarray]:
        fits = [
            (one, sample.person)
            for sample in members
            if not attempt(require_recognisable, one := _fit(deformable, sample))
        ]
        people = [person for _, person in fits]
        return [impostor_scores(method, [attempt(method.encode, one) for one, _ in fits], people) for method in methods]

    groups = [list(members) for _, members in groupby(samples, lambda sample: sample.population)]
    each = zip(*run_all(scores, groups, "Setting thresholds", progress), strict=True)
    pairs = len(groups) * PEOPLE_EACH * (PEOPLE_EACH - 1) // 2
    return [
        calibrate(np.concatenate(parts), not isinstance(method, Default), pairs)
        for method, parts in zip(methods, each, strict=True)
    ]
