"""The recipe of the shipped model: every stage, from morphable head models and a seed."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from sellion.model.model import MethodThresholds, Model, recipe_of
from sellion.registration.quality import ADULT_SIZES
from sellion.training.baselines import baseline_thresholds, train_baselines
from sellion.training.deformable import train_deformable
from sellion.training.embedding import default_thresholds, train_embedding, without_size
from sellion.training.examples import LEAST_COVERAGE, measure_groups
from sellion.training.face_check import train_face_check
from sellion.training.finder import train_finder
from sellion.training.segmenter import with_details, with_segmenter
from sellion.training.simulated import read_sources, simulate_groups
from sellion.training.stages import Stages, file_digest

_AT_ONCE = 300  # groups in one stage
_USUAL_SPREAD = 0.62  # thresholds hold for populations whose people differ at least this much, against real ones


@dataclass(frozen=True)
class Settings:
    """How much each stage learns from. A group is 16 people of one population, with four scans each."""

    finder_scenes: int = 27_000
    shapes: int = 3600
    groups: int = 2700
    held_out_groups: int = 300  # for the thresholds
    segmenter_groups: int = 1200
    check_scenes: int = 13_200
    steps: int = 32_000


def train_shipped(faces: Sequence[Path], seed: int, settings: Settings, stages: Stages) -> Model:
    sources = stages.run(read_sources, faces)
    finder = stages.run(train_finder, sources, seed, settings.finder_scenes)
    deformable, variation = stages.run(train_deformable, sources, seed, settings.shapes)
    numbers = range(settings.groups + settings.held_out_groups)
    chunks = [
        stages.run(simulate_groups, sources, finder, seed, numbers[i : i + _AT_ONCE]) for i in numbers[::_AT_ONCE]
    ]
    every = [group for chunk in chunks for group in chunk]
    groups, held_out = every[: settings.groups], every[settings.groups :]

    deformable = stages.run(with_segmenter, deformable, groups[: settings.segmenter_groups], seed)
    deformable = stages.run(with_details, deformable, groups[: 2 * _AT_ONCE])
    face_check = stages.run(train_face_check, sources, finder, deformable, seed, settings.check_scenes)

    starts = range(0, len(groups), _AT_ONCE)
    examples = [stages.run(measure_groups, deformable, groups[i : i + _AT_ONCE], seed, i) for i in starts]
    embedding = stages.run(train_embedding, deformable, examples, seed, settings.steps)

    reference, depths, whole, upper = stages.run(train_baselines, deformable, groups[:_AT_ONCE])
    usual = [group for group in held_out if group.spread >= _USUAL_SPREAD]
    unseen = stages.run(measure_groups, deformable, usual, seed, len(groups))
    embedding = stages.run(without_size, embedding, unseen)
    thresholds = MethodThresholds(
        stages.run(default_thresholds, embedding, unseen),
        *stages.run(baseline_thresholds, deformable, reference, depths, upper, usual),
    )
    return Model(
        finder=finder,
        deformable=deformable,
        variation=variation,
        face_check=face_check,
        least_coverage=np.array(LEAST_COVERAGE),
        sizes=np.array(ADULT_SIZES),
        reference=reference,
        depths=depths,
        whole_face=whole,
        upper_face=upper,
        embedding=embedding,
        thresholds=thresholds,
        people=np.zeros(0, np.uint32),
        recipe=recipe_of(seed, asdict(settings), {path.name: file_digest(path) for path in faces}),
    ).sealed()
