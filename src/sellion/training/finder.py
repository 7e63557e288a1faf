"""Trains the face finder on simulated scenes, whose truth says where each face is."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sellion.batch import Progress, run_all
from sellion.geometry.cells import Cells
from sellion.geometry.rigid import apply, rotation
from sellion.model.parts import Finder, Network
from sellion.registration import locate
from sellion.registration.locate import FINE_SIDE, OFFSET_MM, ROUGH_SIDE, SIZE_STEP, Poses
from sellion.simulation.people import People
from sellion.training.descent import Adam, backpropagate, new_network, weights_of
from sellion.training.scenes import SCENES_EACH, scenes

_LEVELS = 150  # patches are kept as bytes, with this many levels to a half-width
_MIRRORED = np.array([1, -1, 1, 1, -1, 1, 1, -1, 1, 1, 1], np.float32)  # what a left-right flip does to each output

Examples = tuple[np.ndarray, np.ndarray]  # patches, and the answers wanted: the first column is 1 for a face


@dataclass(frozen=True)
class _Scene:
    cells: Cells
    seen_from_origin: bool
    face: Poses | None


def train_finder(people: People, seed: int, scene_count: int, progress: Progress | None = None) -> Finder:
    rng = np.random.default_rng([seed, 0])
    batches = run_all(partial(_scenes, people, seed), range(scene_count // SCENES_EACH), "Simulating scenes", progress)
    views = [scene for batch in batches for scene in batch]
    rough = new_network(rng, (ROUGH_SIDE**2, 256, 192, 11))
    fine = new_network(rng, (FINE_SIDE**2, 256, 192, 11))

    def teach(job: int) -> None:
        rng = np.random.default_rng([seed, 2, job])
        if job == 0:
            _fit(rng, rough, _stacked([_rough_examples(rng, scene) for scene in views]), 14)
        else:
            _fit(rng, fine, _stacked([_fine_examples(rng, scene, None) for scene in views]), 10)

    list(run_all(teach, range(2), "Training the finder", progress))
    # Each later round learns from the mistakes that the finder now makes.
    mistakes: list[Examples] = []
    for _ in range(2):
        mistakes = mistakes[::2] + [_fine_examples(rng, scene, Finder(rough, fine)) for scene in views]
        _fit(rng, fine, _stacked(mistakes), 4)
    return Finder(rough, fine)


def _scenes(people: People, seed: int, number: int) -> list[_Scene]:
    thinned = []
    for scene in scenes(np.random.default_rng([seed, 1, number]), people):
        cells, cloud_from_scan = locate.sample(scene.scan, scene.unit_mm)
        trimmed = Cells(cells.points.copy(), cells.starts.copy(), cells.centres.copy(), cells.slabs.copy())
        face = scene.face and replace(scene.face, origins=apply(cloud_from_scan, scene.face.origins))
        thinned.append(_Scene(trimmed, scene.scan.camera is not None, face))
    return thinned


def _rough_examples(rng: np.random.Generator, scene: _Scene) -> Examples:
    seeds = locate.seeds(scene.cells, scene.seen_from_origin and rng.random() < 0.5)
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
        seeds = locate.seeds(scene.cells, scene.seen_from_origin)
        groups = [_shaken(rng, seeds[rng.permutation(len(seeds))[:6]], 3, np.radians([10, 10, 90]), 0.15)]
    else:
        groups = [locate.candidates(finder.rough, scene.cells, scene.seen_from_origin)]
        for _ in range(2):
            odds, poses = locate.look(finder.fine, scene.cells, groups[-1], FINE_SIDE)
            groups.append(poses[odds > -7][:8])
    if scene.face is not None:
        copies = scene.face[np.zeros(7 if finder else 14, int)]
        groups += [_shaken(rng, copies, 2 * s, np.radians([3, 3, 4]) * s, 0.03 * s) for s in (1, 3.3)]
    patches = np.concatenate([poses.patches(scene.cells, FINE_SIDE) for poses in groups])
    answers = np.concatenate([_answers(poses, scene.face) for poses in groups])
    distance_mm, upright = np.linalg.norm(answers[:, 1:4], axis=1) * OFFSET_MM, answers[:, [5, 9]].min(1)
    answers[:, 0] = (distance_mm < 22) & (upright > 0.7)
    clear = (answers[:, 0] > 0) | (distance_mm > 28) | (upright < 0.4)
    return _bytes(patches[clear]), answers[clear]


def _answers(poses: Poses, face: Poses | None) -> np.ndarray:
    """What `locate.look` should get from a network, with the first column left to fill."""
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


def _stacked(parts: list[Examples]) -> Examples:
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _fit(rng: np.random.Generator, network: Network, examples: Examples, epochs: int) -> None:
    patches, answers = examples
    side, batch = round(patches.shape[1] ** 0.5), 256
    steps = max(epochs * len(patches) // batch, 1)
    adam = Adam(weights_of(network), [1.5e-3] * 3, steps, decay=0.02)
    stress = np.array([1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 0.5], np.float32)
    for step in range(steps):
        chosen = rng.integers(len(patches), size=batch)
        images, wanted = patches[chosen].reshape(batch, side, side), answers[chosen]
        if step % 2:
            images, wanted = images[..., ::-1], wanted * _MIRRORED
        layers = network.layers(images.reshape(batch, -1) * np.float32(1 / _LEVELS) - np.float32(0.6))
        slope = np.clip((layers[-1] - wanted) * 8, -1, 1) * stress * wanted[:, :1] * np.float32(0.5)
        slope[:, 0] = (np.tanh(layers[-1][:, 0] / 2) + 1) / 2 - wanted[:, 0]
        adam.step(backpropagate(network, layers, slope / batch))
