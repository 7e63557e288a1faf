"""Trains the network that tells the fit of a face from the fit of something else."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sellion.batch import Progress, run_anywhere
from sellion.geometry.rigid import apply
from sellion.model.parts import Deformable, Finder, Network
from sellion.registration import locate
from sellion.registration.fit import fit
from sellion.registration.quality import face_check_inputs
from sellion.registration.surface import Surface
from sellion.simulation.people import People
from sellion.training.networks import classifier, new_network
from sellion.training.scenes import SCENES_EACH, scenes

_LENIENCY = 8.0  # few things but faces get past the finder as it is


def train_face_check(
    sources: Sequence[People],
    finder: Finder,
    deformable: Deformable,
    seed: int,
    count: int,
    progress: Progress | None = None,
) -> Network:
    job = partial(_cases, sources, finder, deformable, seed)
    batches = run_anywhere(job, range(count // SCENES_EACH), "Fitting faces and decoys", progress)
    cases = np.array([case for batch in batches for case in batch], np.float32)
    rng = np.random.default_rng([seed, 8])
    start = new_network(rng, (cases.shape[1] - 1, 96, 32, 1))
    # The noise keeps it from learning the simulator's faces by heart.
    return classifier(rng, start, cases[:, :-1], cases[:, -1:], epochs=60, noise=0.3, decay=0.3)


def _cases(
    sources: Sequence[People], finder: Finder, deformable: Deformable, seed: int, number: int
) -> list[np.ndarray]:
    """The inputs for each face and for whatever else most resembles one, followed by 1 for a face."""
    cases = []
    for scene in scenes(np.random.default_rng([seed, 7, number]), sources[number % len(sources)]):
        cells, cloud_from_scan = locate.sample(scene.scan, scene.unit_mm)
        _, poses = locate.locate(finder, cells, scene.scan.camera is not None, _LENIENCY)
        off_mm = np.full(len(poses), np.inf)
        if scene.face is not None:
            off_mm = np.linalg.norm(poses.origins - apply(cloud_from_scan, scene.face.origins), axis=1)
        faces, others = np.flatnonzero(off_mm < 14).tolist(), np.flatnonzero(off_mm > 28).tolist()
        for index in faces[:1] + others[: 1 if faces else 2]:
            surface = Surface.cut(scene.scan, poses.frame(index) @ cloud_from_scan, poses.sizes[index])
            cases.append(np.append(face_check_inputs(fit(deformable, surface)), index in faces))
    return cases
