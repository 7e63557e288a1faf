"""Trains the network that tells the fit of a face from the fit of something else."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sellion.batch import Progress, run_all
from sellion.geometry.rigid import apply
from sellion.model.parts import Deformable, Finder, Network
from sellion.registration import locate
from sellion.registration.fit import fit
from sellion.registration.quality import testimony
from sellion.registration.surface import Surface
from sellion.simulation import solids
from sellion.simulation.people import People
from sellion.simulation.sittings import any_sensor, any_shot, any_sitting
from sellion.simulation.studio import shoot_decoy
from sellion.training.descent import Adam, backpropagate, new_network, weights_of

_BATCH = 256


def false_faces(people: People, finder: Finder, seed: int, count: int, progress: Progress | None = None) -> list[bytes]:
    """The stored surfaces of whatever most resembles a face in decoys, and beside real faces."""
    batches = run_all(partial(_false_faces, people, finder, seed), range(count // 10), "Simulating decoys", progress)
    return [surface for batch in batches for surface in batch]


def train_judge(
    rng: np.random.Generator, deformable: Deformable, faces: Sequence[bytes], others: Sequence[bytes]
) -> Network:
    inputs = np.array(
        list(run_all(lambda data: testimony(fit(deformable, Surface.from_bytes(data))), [*faces, *others]))
    )
    is_face = (np.arange(len(inputs)) < len(faces)).astype(np.float32)
    judge, steps = new_network(rng, (inputs.shape[1], 64, 32, 1)), 20 * len(inputs) // _BATCH
    adam = Adam(weights_of(judge), [2e-3] * 3, steps, decay=0.3)
    for _ in range(steps):
        chosen = rng.integers(len(inputs), size=_BATCH)
        # Noise keeps it from learning the simulator's faces by heart.
        layers = judge.layers(inputs[chosen] + 0.3 * rng.standard_normal((_BATCH, inputs.shape[1]), np.float32))
        adam.step(backpropagate(judge, layers, ((np.tanh(layers[-1] / 2) + 1) / 2 - is_face[chosen, None]) / _BATCH))
    return judge


def _false_faces(people: People, finder: Finder, seed: int, number: int) -> list[bytes]:
    rng = np.random.default_rng([seed, 7, number])
    head = people.person(rng, people.population(rng, rng.random()))
    surfaces = []
    for scene in range(10):
        sitting = any_sitting(rng, any_sensor(rng), 0.4)
        shot = any_shot(rng, people.heads, head, sitting, 0.3) if scene < 2 else None
        scan = shot.scan if shot else shoot_decoy(rng, solids.decoy(rng), sitting)
        cells, cloud_from_scan = locate.sample(scan, 1)
        poses = locate.candidates(finder.rough, cells, scan.camera is not None)
        for _ in range(3):
            odds, poses = locate.look(finder.fine, cells, poses, locate.FINE_SIDE)
        if shot:
            odds[np.linalg.norm(poses.origins - apply(cloud_from_scan, shot.marks[0]), axis=1) < 28] = -np.inf
        for index in np.argsort(-odds)[:3:2]:
            if odds[index] > -12:
                surfaces.append(Surface.cut(scan, poses.frame(index) @ cloud_from_scan, poses.sizes[index]).to_bytes())
    return surfaces
