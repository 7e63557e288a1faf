"""Trains the network that tells the fit of a face from the fit of something else."""

from functools import partial

import numpy as np

from sellion.batch import Progress, run_all
from sellion.geometry.rigid import apply
from sellion.model.parts import Deformable, Finder, Network
from sellion.registration import locate
from sellion.registration.fit import fit
from sellion.registration.quality import testimony
from sellion.registration.surface import Surface
from sellion.simulation.people import People
from sellion.training.descent import Adam, backpropagate, new_network, weights_of
from sellion.training.scenes import SCENES_EACH, scenes

_BATCH = 256


def train_judge(
    people: People, finder: Finder, deformable: Deformable, seed: int, count: int, progress: Progress | None = None
) -> Network:
    job = partial(_cases, people, finder, deformable, seed)
    batches = run_all(job, range(count // SCENES_EACH), "Fitting faces and decoys", progress)
    cases = np.array([case for batch in batches for case in batch], np.float32)
    inputs, is_face, rng = cases[:, :-1], cases[:, -1:], np.random.default_rng([seed, 8])
    judge, steps = new_network(rng, (inputs.shape[1], 96, 32, 1)), 40 * len(inputs) // _BATCH
    adam = Adam(weights_of(judge), [2e-3] * 3, steps, decay=0.3)
    for _ in range(steps):
        chosen = rng.integers(len(inputs), size=_BATCH)
        # Noise keeps it from learning the simulator's faces by heart.
        layers = judge.layers(inputs[chosen] + 0.3 * rng.standard_normal((_BATCH, inputs.shape[1]), np.float32))
        adam.step(backpropagate(judge, layers, ((np.tanh(layers[-1] / 2) + 1) / 2 - is_face[chosen]) / _BATCH))
    return judge


def _cases(people: People, finder: Finder, deformable: Deformable, seed: int, number: int) -> list[np.ndarray]:
    """The testimony of each face and of whatever else most resembles one, followed by 1 for a face."""
    cases = []
    for scene in scenes(np.random.default_rng([seed, 7, number]), people):
        cells, cloud_from_scan = locate.sample(scene.scan, scene.unit_mm)
        poses = locate.candidates(finder.rough, cells, scene.scan.camera is not None)
        for _ in range(3):
            odds, poses = locate.look(finder.fine, cells, poses, locate.FINE_SIDE)
        off_mm = np.full(len(poses), np.inf)
        if scene.face is not None:
            off_mm = np.linalg.norm(poses.origins - apply(cloud_from_scan, scene.face.origins), axis=1)
        order = [index for index in np.argsort(-odds) if odds[index] > -12]
        faces, others = [i for i in order if off_mm[i] < 10], [i for i in order if off_mm[i] > 28]
        for index in faces[:1] + others[: 1 if faces else 3 : 2]:
            surface = Surface.cut(scene.scan, poses.frame(index) @ cloud_from_scan, poses.sizes[index])
            cases.append(np.append(testimony(fit(deformable, surface)), index in faces))
    return cases
