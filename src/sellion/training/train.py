"""Learns a model from the user's own labelled scans."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from sellion.batch import Progress, attempt, run_all, run_anywhere
from sellion.errors import DatasetError, NoFaceError, SellionError, import_extra
from sellion.model.model import MethodThresholds, Model, load, name_digest, recipe_of
from sellion.recognizer import Recognizer
from sellion.registration.fit import Fit, fit
from sellion.registration.quality import require_recognisable
from sellion.registration.surface import Surface
from sellion.scans.calibration import CameraSource
from sellion.scans.datasets import list_dataset
from sellion.scans.reading import Reader, read_subject
from sellion.scans.units import Unit
from sellion.training.default import DefaultLearner
from sellion.training.examples import Examples
from sellion.training.histogram import HistogramLearner
from sellion.training.learner import FEWEST_PEOPLE, Job, Learner
from sellion.training.pca import PcaLearner
from sellion.training.reference import average_face, given_face, one_face

_FEW_FROM_SCRATCH = 100  # people
_LEEWAY = 1.06  # beyond the smallest and the largest face that it was trained on
_MOST_FITS = 900  # the papers' methods gain nothing from more


def train(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    from_scratch: bool = False,
    refine: bool = False,
    reference: str | os.PathLike[str] | None = None,
    published: bool = False,
    seed: int = 0,
    unit: Unit | None = None,
    camera: CameraSource | None = None,
    mirrored: bool = False,
    scheduler: str | None = None,
    progress: Progress | None = None,
    note: Callable[[str], None] = lambda message: None,
) -> Model:
    """Adapts the shipped model to a data set or, `from_scratch`, keeps only what finds and fits a face.

    `refine` goes on by gradient descent, and needs the `train` extra. With `published`, the `pca` method is Russ et
    al.'s in every choice that their paper states.
    Where the data set marks scans with the role "train", only those are used. `note` hears of scans that were
    left out, and of what the data could not teach. The model is saved to `out`, if given.
    """
    if refine:
        import_extra("optax", "train")
    recognizer = Recognizer()
    entries = list_dataset(Path(dataset))
    entries = [entry for entry in entries if entry.role == "train"] or entries
    if out is not None:
        if Path(out).exists() and Path(out).stat().st_size and isinstance(attempt(load, out), SellionError):
            raise DatasetError(f"{out} is there already and is not a model; give another name for the model")
        Path(out).parent.mkdir(parents=True, exist_ok=True)
    _require_people({entry.person for entry in entries}, "has")
    shipped = recognizer.model
    face = None if reference is None else given_face(recognizer.register(read_subject(reference)))

    reader = Reader(unit, camera, mirrored)
    job = partial(attempt, partial(_measure, recognizer, reader.portable() if scheduler else reader))
    results = run_anywhere(job, [entry.path for entry in entries], "Finding faces", progress, scheduler)
    usable = []
    for entry, result in zip(entries, results, strict=True):
        if isinstance(result, SellionError):
            note(f"left out {entry.path}: {result}" if isinstance(result, NoFaceError) else f"left out {result}")
        else:
            usable.append((entry.person, *result))
    names = {person for person, *_ in usable}
    _require_people(names, "has usable scans of")
    examples, fits = _arranged(shipped, usable, seed)

    if (np.bincount(examples.people) > 1).sum() < FEWEST_PEOPLE:
        note(
            f"fewer than {FEWEST_PEOPLE} people have two or more scans, so the default method learns little of how"
            " one person's scans differ; add repeated scans"
        )
    if from_scratch and len(names) < _FEW_FROM_SCRATCH:
        note(
            f"a model learned from scratch on {len(names)} people gives scores to study, but its thresholds will reject"
            " most or all genuine scans; for decisions, adapt the shipped model instead"
        )
    if published and len(names) < _FEW_FROM_SCRATCH:
        note(f"with {len(names)} people, pca gives scores to study, but its thresholds may reject every genuine scan")
    if published and face is None:
        face = one_face(shipped.deformable, fits)
    if from_scratch and face is None:
        face = average_face(shipped.deformable, fits[:400])
    sources = {
        "shipped model": hashlib.sha256(shipped.file).hexdigest(),
        "scans": hashlib.sha256(b"".join(surface for _, surface, _ in usable)).hexdigest(),
    }
    sizes = np.array([found.size for found in fits])
    base = replace(
        shipped,
        reference=face or shipped.reference,
        sizes=np.array([min(shipped.sizes[0], sizes.min() / _LEEWAY), max(shipped.sizes[1], sizes.max() * _LEEWAY)]),
        people=np.sort([name_digest(name) for name in names]),
        recipe=recipe_of(seed, {"from_scratch": from_scratch, "refine": refine, "published": published}, sources),
    )
    model = _learned(
        Job(base, examples, fits, from_scratch, refine, face is not None, published, seed), progress
    ).sealed()
    if out is not None:
        model.save(out)
    return model


def _require_people(names: set[str], verb: str) -> None:
    if len(names) < FEWEST_PEOPLE:
        raise DatasetError(f"training needs {FEWEST_PEOPLE} people, and this data set {verb} {len(names)}; add more")


def _measure(recognizer: Recognizer, reader: Reader, path: Path) -> tuple[bytes, Examples]:
    found = recognizer.register(reader(path)).fit
    require_recognisable(found, recognizer.model.least_coverage.item())
    return found.surface.to_bytes(), Examples.of(found, 0, 0, 0)


def _arranged(model: Model, usable: list[tuple[str, bytes, Examples]], seed: int) -> tuple[Examples, list[Fit]]:
    """Numbers people at random, and puts everyone's first scan before anyone's second."""
    names, surfaces, rows = zip(*usable, strict=True)
    people = np.unique(names, return_inverse=True)[1]
    people = np.random.default_rng(seed).permutation(people.max() + 1)[people]
    by_person = np.argsort(people, kind="stable")
    visits = np.arange(len(people)) - np.searchsorted(people[by_person], people[by_person])
    order = by_person[np.argsort(visits, kind="stable")]
    fits = list(run_all(lambda i: fit(model.deformable, Surface.from_bytes(surfaces[i])), order[:_MOST_FITS]))
    return replace(Examples.joined(rows)[order], scans=np.arange(len(order)), people=people[order]), fits


def _learned(job: Job, progress: Progress | None) -> Model:
    model, thresholds = job.base, {}
    learners: list[type[Learner]] = [DefaultLearner, HistogramLearner, PcaLearner]
    results = run_all(lambda learner: learner(job).learn(), learners, "Learning", progress)
    for learner, (parts, own) in zip(learners, results, strict=True):
        model, thresholds[learner.name] = replace(model, **parts), own
    return replace(model, thresholds=MethodThresholds(**thresholds))
