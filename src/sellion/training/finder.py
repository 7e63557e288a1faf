"""Trains the face finder on simulated scenes, whose truth says where each face is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sellion.batch import Progress, run_anywhere
from sellion.geometry.cells import Cells
from sellion.geometry.rigid import apply, rotation
from sellion.model.parts import Finder, Network
from sellion.registration import locate
from sellion.registration.locate import FINE_SIDE, OFFSET_MM, ROUGH_SIDE, SIZE_STEP, Poses
from sellion.simulation.people import People
from sellion.training.networks import new_network
from sellion.training.scenes import SCENES_EACH, scenes

_BATCH = 1024
_LEAST_BULGE_MM, _LENIENCY = 1.2, 2.0  # it learns from flatter places, and less likely ones, than it will look at
_LEVELS = 150  # patches are kept as bytes, with this many levels to a half-width
_MIRRORED = np.array([1, -1, 1, 1, -1, 1, 1, -1, 1, 1, 1], np.float32)  # what a left-right flip does to each output

Examples = tuple[np.ndarray, np.ndarray]  # patches, and the answers wanted: the first column is 1 for a face


@dataclass(frozen=True)
class _Scene:
    cells: Cells
    seen_from_origin: bool
    face: Poses | None


def train_finder(sources: Sequence[People], seed: int, scene_count: int, progress: Progress | None = None) -> Finder:
    """Each of three rounds has new scenes. The later two learn from the mistakes that the finder then makes."""
    rng = np.random.default_rng([seed, 0])
    rough, fine = new_network(rng, (ROUGH_SIDE**2, 192, 96, 11)), new_network(rng, (FINE_SIDE**2, 256, 192, 11))
    finder = None
    gathered: list[tuple[Examples, Examples]] = []
    for number, numbers in enumerate(np.array_split(np.arange(scene_count // SCENES_EACH), 3)):
        job = partial(_examples, sources, seed, finder)
        gathered += run_anywhere(job, numbers.tolist(), "Simulating scenes", progress)
        for_rough, for_fine = (_stacked(part) for part in zip(*gathered, strict=True))
        rough = _fitted([seed, number, 0], rough, for_rough, 10)
        fine = _fitted([seed, number, 1], fine, for_fine, 9)
        finder = Finder(rough, fine)
    return Finder(rough, fine)


def _examples(sources: Sequence[People], seed: int, finder: Finder | None, number: int) -> tuple[Examples, Examples]:
    rng, views = np.random.default_rng([seed, 1, number]), []
    for scene in scenes(rng, sources[number % len(sources)]):
        cells, cloud_from_scan = locate.sample(scene.scan, scene.unit_mm)
        face = scene.face and replace(scene.face, origins=apply(cloud_from_scan, scene.face.origins))
        views.append(_Scene(cells, scene.scan.camera is not None, face))
    rough, fine = [_rough_examples(rng, view) for view in views], [_fine_examples(rng, view, finder) for view in views]
    return _stacked(rough), _stacked(fine)


def _rough_examples(rng: np.random.Generator, scene: _Scene) -> Examples:
    seeds = locate.seeds(scene.cells, scene.seen_from_origin and rng.random() < 0.5, _LEAST_BULGE_MM)
    answers = _answers(seeds, scene.face)
    distance_mm = np.linalg.norm(answers[:, 1:4], axis=1) * OFFSET_MM
    near = np.flatnonzero((distance_mm < 36) & (answers[:, 9] > 0.3))
    far = rng.permutation(np.flatnonzero(distance_mm > 46))[:24]
    positives = _shaken(rng, seeds[rng.choice(near, 30) if len(near) else near], 3, np.radians([6, 6, 50]), 0.04)
    negatives = _shaken(rng, seeds[far], 2, np.radians([4, 4, 50]), 0.04)
    parts = []
    for poses, label in ((positives, 1), (negatives, 0)):
        answers = _answers(poses, scene.face)
        answers[:, 0] = label
        parts.append((_bytes(poses.patches(scene.cells, ROUGH_SIDE)), answers))
    return _stacked(parts)


def _fine_examples(rng: np.random.Generator, scene: _Scene, finder: Finder | None) -> Examples:
    if finder is None:
        seeds = locate.seeds(scene.cells, scene.seen_from_origin, _LEAST_BULGE_MM)
        groups = [_shaken(rng, seeds[rng.permutation(len(seeds))[:6]], 3, np.radians([10, 10, 90]), 0.15)]
    else:
        groups = [given for given, _, _ in locate.looks(finder, scene.cells, scene.seen_from_origin, _LENIENCY)]
    if scene.face is not None:
        copies = scene.face[np.zeros(11 if finder else 14, int)]
        groups += [_shaken(rng, copies, 2 * s, np.radians([3, 3, 4]) * s, 0.03 * s) for s in (1, 3.3)]
    patches = np.concatenate([poses.patches(scene.cells, FINE_SIDE) for poses in groups])
    answers = np.concatenate([_answers(poses, scene.face) for poses in groups])
    distance_mm, upright = np.linalg.norm(answers[:, 1:4], axis=1) * OFFSET_MM, answers[:, [5, 9]].min(1)
    answers[:, 0] = (distance_mm < 22) & (upright > 0.7)
    clear = (answers[:, 0] > 0) | (distance_mm > 28) | (upright < 0.4)
    return _bytes(patches[clear]), answers[clear]


def _answers(poses: Poses, face: Poses | None) -> np.ndarray:
    """What a network should answer, with the first column left to fill."""
    answers = np.zeros((len(poses), 11), np.float32)
    if face is None:
        answers[:, 1:4] = 100
        return answers
    answers[:, 1:4] = np.einsum("kij,kj->ki", poses.axes, face.origins - poses.origins)
    answers[:, 1:4] /= OFFSET_MM * poses.sizes[:, None]
    answers[:, 4:7], answers[:, 7:10] = poses.axes @ face.axes[0, 1], poses.axes @ face.axes[0, 2]
    answers[:, 10] = np.log(face.sizes / poses.sizes) / SIZE_STEP
    return answers


def _shaken(rng: np.random.Generator, poses: Poses, mm: float, radians: np.ndarray, log_size: float) -> Poses:
    turns = np.array([rotation(v) for v in rng.normal(0, radians, (len(poses), 3))]).reshape(-1, 3, 3)
    sizes = poses.sizes * np.exp(rng.normal(0, log_size, len(poses)))
    return Poses(poses.origins + rng.normal(0, mm, (len(poses), 3)), turns @ poses.axes, sizes)


def _bytes(patches: np.ndarray) -> np.ndarray:
    return (patches * _LEVELS).round().astype(np.uint8)


def _stacked(parts: Sequence[Examples]) -> Examples:
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _fitted(seed: list[int], network: Network, examples: Examples, epochs: int) -> Network:
    from sellion.training import descent, losses

    rng, (patches, answers) = np.random.default_rng(seed), examples
    side = round(patches.shape[1] ** 0.5)

    def batch() -> Examples:
        chosen = rng.integers(len(patches), size=_BATCH)
        images, wanted = patches[chosen].reshape(_BATCH, side, side), answers[chosen]
        images[::2], wanted[::2] = images[::2, :, ::-1].copy(), wanted[::2] * _MIRRORED
        return images.reshape(_BATCH, -1), wanted

    loss = partial(losses.finder_loss, 1 / _LEVELS)
    return Network(descent.minimise(loss, network.layers, batch, epochs * len(patches) // _BATCH, 2e-3, 0.03))
