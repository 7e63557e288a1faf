"""The stages in which the shipped model's reference face and the two papers' methods are learned."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from sellion.batch import Progress, attempt, run_all, run_anywhere
from sellion.errors import SellionError
from sellion.methods.histogram import Histogram, face_region
from sellion.methods.method import Method
from sellion.methods.pca import Pca
from sellion.model.parts import Deformable, Depths, Eigenfaces, Reference, Thresholds
from sellion.registration.fit import fit
from sellion.registration.quality import require_recognisable
from sellion.registration.surface import Surface
from sellion.training.histogram import learn_depths
from sellion.training.pca import UPPER_FACE, WHOLE_FACE, corresponded, learn_eigenfaces
from sellion.training.reference import average_face
from sellion.training.simulated import PEOPLE_EACH, Group
from sellion.training.thresholds import impostor_scores, measured_thresholds


def train_baselines(
    deformable: Deformable, groups: Sequence[Group], progress: Progress | None = None
) -> tuple[Reference, Depths, Eigenfaces, Eigenfaces]:
    """The reference, the depth limits, and the principal components of the whole and of the upper face."""
    # A few people of each population, so that many populations are among them.
    plain = [sample for group in groups for sample in group.samples if sample.plain and sample.person < 6]
    fits = list(run_all(lambda one: fit(deformable, Surface.from_bytes(one.stored)), plain, "Fitting faces", progress))
    reference = average_face(deformable, fits[::3])
    whole, upper = (
        learn_eigenfaces(corresponded(reference, fits, recipe), recipe) for recipe in (WHOLE_FACE, UPPER_FACE)
    )
    regions, people = [], []
    for number, group in enumerate(groups):
        for sample in (sample for sample in group.samples if sample.person < 4):
            surface = Surface.from_bytes(sample.stored)
            if _is_open(deformable, surface) and not isinstance(region := attempt(face_region, surface), SellionError):
                regions.append(region)
                people.append(number * PEOPLE_EACH + sample.person)
    return reference, learn_depths(np.array(regions), np.array(people)), whole, upper


def baseline_thresholds(
    deformable: Deformable,
    reference: Reference,
    depths: Depths,
    upper: Eigenfaces,
    groups: Sequence[Group],
    progress: Progress | None = None,
) -> list[Thresholds]:
    """The rates of `histogram` and of `pca`, between people of one population."""
    job = partial(_scores, deformable, (Histogram(depths), Pca(reference, upper)))
    each = zip(*run_anywhere(job, groups, "Setting thresholds", progress), strict=True)
    return [measured_thresholds(np.concatenate(part), True, len(groups) * math.comb(PEOPLE_EACH, 2)) for part in each]


def _is_open(deformable: Deformable, surface: Surface) -> bool:
    """Whether the face is seen from the front, and uncovered."""
    x, y, z = surface.sensor
    return bool(np.hypot(x, y) < 0.3 * z and fit(deformable, surface).coverage > 0.65)


def _scores(deformable: Deformable, methods: Sequence[Method], group: Group) -> list[np.ndarray]:
    fits = [(fit(deformable, Surface.from_bytes(sample.stored)), sample.person) for sample in group.samples]
    fits = [
        pair
        for pair in fits
        if not attempt(partial(require_recognisable, least_coverage=Method.least_coverage), pair[0])
    ]
    people = [person for _, person in fits]
    return [impostor_scores(method, [attempt(method.encode, one) for one, _ in fits], people) for method in methods]
