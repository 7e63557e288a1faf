"""Learns a model from the user's own labelled scans."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sellion.batch import Progress, attempt, run_all, run_anywhere
from sellion.errors import DatasetError, NoFaceError, SellionError
from sellion.methods.default import Default
from sellion.methods.histogram import Histogram, face_region
from sellion.methods.pca import Pca
from sellion.model.model import Calibrations, Model, load, name_digest
from sellion.model.parts import Embedding
from sellion.recognizer import Recognizer
from sellion.registration.fit import Fit, fit
from sellion.registration.quality import evidence, require_recognisable
from sellion.registration.surface import Surface
from sellion.scans.calibration import CameraSource
from sellion.scans.datasets import list_dataset
from sellion.scans.reading import read
from sellion.scans.scan import Scan
from sellion.scans.units import Unit
from sellion.training import papers
from sellion.training.calibration import impostor_scores, recalibrate
from sellion.training.embedding import Examples, discriminant, refine
from sellion.training.reference import average_face, given_face

FEWEST_PEOPLE = 9
FEWEST_REPEATED = {"adapted": 9, "new": 30}  # people with two or more scans, for the default method to learn from
_FOLDS = 3
_MOST_PAPER_SCANS = 900  # the papers' methods gain nothing from more
_MOST_JUDGED = 2000  # scans in one fold whose pairs set the thresholds


@dataclass(frozen=True)
class _Scans:
    """The usable scans. The papers' methods see only the first of them, which cover as many people as they can."""

    examples: Examples
    fits: list[Fit]


def train(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    from_scratch: bool = False,
    reference: str | os.PathLike[str] | None = None,
    seed: int = 0,
    unit: Unit | None = None,
    camera: CameraSource | None = None,
    mirrored: bool = False,
    scheduler: str | None = None,
    progress: Progress | None = None,
    note: Callable[[str], None] = lambda message: None,
) -> Model:
    """Adapts the shipped model to a data set or, `from_scratch`, keeps only its face finder and landmarks.

    Where the data set marks scans with the role "train", only those are used. `note` hears of scans that were
    left out, and of what the data could not teach. The model is saved to `out`, if given.
    """
    recognizer = Recognizer()
    entries = list_dataset(Path(dataset))
    entries = [entry for entry in entries if entry.role == "train"] or entries
    if out is not None:
        if Path(out).exists() and Path(out).stat().st_size and isinstance(attempt(load, out), SellionError):
            raise DatasetError(f"{out} is there already and is not a model; give another name for the model")
        Path(out).parent.mkdir(parents=True, exist_ok=True)
    _require_people({entry.person for entry in entries}, "has")
    shipped = recognizer.model
    face = None if reference is None else given_face(recognizer.register(read(reference)))

    job = partial(attempt, partial(_measure, recognizer, partial(read, unit=unit, camera=camera, mirrored=mirrored)))
    results = run_anywhere(job, [entry.path for entry in entries], "Finding faces", progress, scheduler)
    usable = []
    for entry, result in zip(entries, results, strict=True):
        if isinstance(result, SellionError):
            note(f"left out {entry.path}: {result}" if isinstance(result, NoFaceError) else f"left out {result}")
        else:
            usable.append((entry.person, *result))
    names = {person for person, *_ in usable}
    _require_people(names, "has usable scans of")
    scans = _arranged(shipped, usable, seed)

    repeated = int((np.bincount(scans.examples.people) > 1).sum())
    how = "new" if from_scratch else "adapted"
    if repeated < FEWEST_REPEATED[how]:
        note(
            f"the default method stays as shipped: it learns from {FEWEST_REPEATED[how]} or more people with two or"
            f" more scans each, and this data set has {repeated}"
        )
        how = "kept"
    if from_scratch and face is None:
        face = average_face(shipped.deformable, scans.fits[:400])
    base = replace(shipped, reference=face or shipped.reference, people=np.sort([name_digest(name) for name in names]))
    model = _learned(base, scans, how, from_scratch, face is not None, seed, progress).sealed()
    if out is not None:
        model.save(out)
    return model


def _require_people(names: set[str], verb: str) -> None:
    if len(names) < FEWEST_PEOPLE:
        raise DatasetError(f"training needs {FEWEST_PEOPLE} people, and this data set {verb} {len(names)}; add more")


def _measure(
    recognizer: Recognizer, reader: Callable[[Path], Scan], path: Path
) -> tuple[bytes, np.ndarray, np.ndarray]:
    found = recognizer.register(reader(path)).fit
    require_recognisable(found)
    return found.surface.to_bytes(), found.features, evidence(found)


def _arranged(model: Model, usable: list[tuple[str, bytes, np.ndarray, np.ndarray]], seed: int) -> _Scans:
    """Numbers people at random, and puts everyone's first scan before anyone's second."""
    names, surfaces, features, clues = zip(*usable, strict=True)
    people = np.unique(names, return_inverse=True)[1]
    people = np.random.default_rng(seed).permutation(people.max() + 1)[people]
    by_person = np.argsort(people, kind="stable")
    visits = np.arange(len(people)) - np.searchsorted(people[by_person], people[by_person])
    order = by_person[np.argsort(visits, kind="stable")]
    fits = run_all(lambda i: fit(model.deformable, Surface.from_bytes(surfaces[i])), order[:_MOST_PAPER_SCANS])
    return _Scans(Examples(np.array(features), np.array(clues), people, np.zeros_like(people))[order], list(fits))


def _learned(
    base: Model, scans: _Scans, how: str, from_scratch: bool, new_reference: bool, seed: int, progress: Progress | None
) -> Model:
    """Learns from everyone. The thresholds come from folds, each judged by what the others taught."""
    examples, people = scans.examples, scans.examples.people[: len(scans.fits)]
    found = list(run_all(lambda one: attempt(face_region, one.surface), scans.fits, "Normalising", progress))
    normal = np.array([not isinstance(region, SellionError) for region in found])
    _require_people(set(people[normal].astype(str)), "shows the nose from the front for")
    regions = np.array([region for region in found if not isinstance(region, SellionError)])
    whole = papers.corresponded(base.reference, scans.fits, papers.WHOLE_FACE_MM)
    upper = papers.corresponded(base.reference, scans.fits, papers.UPPER_FACE_MM)

    def learn(fold: int) -> tuple[Model, list[np.ndarray]]:
        taught, judged = people % _FOLDS != fold, examples[examples.people % _FOLDS == fold][np.s_[:_MOST_JUDGED]]
        model = replace(
            base,
            embedding=_embedding(base.embedding, examples[examples.people % _FOLDS != fold], how, seed),
            depths=papers.learn_depths(
                regions[taught[normal]], people[taught & normal], None if from_scratch else base.depths
            ),
            upper_face=papers.learn_eigenfaces(
                upper[taught], papers.UPPER_FACE_MM, None if new_reference else base.upper_face
            ),
        )
        if fold == _FOLDS:
            return model, []
        default, histogram, pca = (
            Default(model.embedding, with_margin=False),
            Histogram(model.depths),
            Pca(model.reference, model.upper_face),
        )
        return model, [
            impostor_scores(default, default.encode_features(judged.features, judged.clues), judged.people),
            impostor_scores(
                histogram,
                [attempt(histogram.encode_region, r) for r in regions[~taught[normal]]],
                people[~taught & normal],
            ),
            impostor_scores(pca, [pca.encode_points(points) for points in upper[~taught]], people[~taught]),
        ]

    *folds, (model, _) = run_all(learn, range(_FOLDS + 1), "Learning", progress)
    count, earlier = len(base.people), base.calibrations
    calibrations = [
        recalibrate(shipped, np.concatenate([scores[i] for _, scores in folds]), i > 0, count)
        for i, shipped in enumerate((earlier.default, earlier.histogram, earlier.pca))
    ]
    whole_face = papers.learn_eigenfaces(whole, papers.WHOLE_FACE_MM, None if new_reference else base.whole_face)
    return replace(model, whole_face=whole_face, calibrations=Calibrations(*calibrations))


def _embedding(shipped: Embedding, examples: Examples, how: str, seed: int) -> Embedding:
    rng, people = np.random.default_rng(seed), len(np.unique(examples.people))
    if how == "new":
        return refine(rng, discriminant(rng, examples, ridge=8 / people), examples, min(2 * people, 1500), rate=0.3)
    return shipped if how == "kept" else refine(rng, shipped, examples, min(40 + 2 * people, 1500), rate=0.6)
