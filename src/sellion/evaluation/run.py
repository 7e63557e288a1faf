"""The evaluation from end to end: list, extract, score, measure, write."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from sellion import __version__
from sellion.batch import Progress
from sellion.errors import DatasetError, SellionError
from sellion.evaluation import export
from sellion.evaluation.bee import read_masks
from sellion.evaluation.contenders import Contender, Contenders, ModelSource, require_distinct
from sellion.evaluation.embeddings import Vector, embed_all, read_embeddings
from sellion.evaluation.extraction import Outcome, extract_all
from sellion.evaluation.intervals import difference
from sellion.evaluation.listing import Listing
from sellion.evaluation.measure import Measurement
from sellion.evaluation.notes import method_notes, split_notes
from sellion.evaluation.results import ALL_PAIRS, GALLERY, Contrast, Evaluation, MethodResult, as_json
from sellion.evaluation.scorefiles import read_scores
from sellion.evaluation.scorers import Metric, Scorer
from sellion.evaluation.split import split_of
from sellion.model.model import Model
from sellion.model.parts import LOWEST_FMR
from sellion.recognizer import Recognizer
from sellion.results import DEFAULT_FMR
from sellion.scans.calibration import CameraSource
from sellion.scans.datasets import list_dataset
from sellion.scans.reading import Reader
from sellion.scans.units import Unit

Location = str | os.PathLike[str]
Given = Location | ArrayLike

MOST_EXPORTED = 10_000  # scans; their 50 million pairs make a CSV file of 2 GB


def evaluate(
    dataset: Location,
    out: Location | None = None,
    methods: Contender | Sequence[Contender] | Mapping[str, Contender] = ("default",),
    model: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource] = None,
    *,
    scores: Mapping[str, Given] | None = None,
    distances: Mapping[str, Given] | None = None,
    embeddings: Mapping[str, Given] | None = None,
    metric: Metric = "cosine",
    fmr: float = DEFAULT_FMR,
    bursts: int | str | None = None,
    conditions: Location | None = None,
    masks: Mapping[str, Location] | None = None,
    target: Location | None = None,
    query: Location | None = None,
    unit: Unit | None = None,
    camera: CameraSource | None = None,
    mirrored: bool = False,
    export_scores: bool | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Measures how well each method recognises the people of a labelled data set. See docs/evaluation.md.

    Args:
        dataset: a folder per person, a CSV with `path` and `person`, or a known database.
        out: a folder for the report, metrics, plots and scores. A run into the same folder resumes.
        methods: a list, or a mapping by name, of: names as `Recognizer` takes them, such as "histogram:bins=6";
            Recognizers; and functions from a Face to a vector.
        model: a model or its path, or several. Each method that is given by name runs under each.
        scores, distances: other methods' score files or matrices, by name. In `distances`, lower is more alike.
        embeddings: files or arrays of a vector for each scan, by name.
        metric: how vectors are compared, "cosine" or "euclidean".
        fmr: the false match rate that thresholds are set for.
        bursts: joins a person's scans: so many probes at a time, each "folder", or by the column of this name.
        conditions: a CSV of more labels, by `path` or by `person`.
        masks: BEE masks by name, each a protocol. `target` and `query` are their sigsets; `query` defaults to `target`.
        unit, camera, mirrored: as `read` takes them.
        export_scores: whether to write every pair's score; by default, for up to 10,000 scans.
        seed: of the development split, and of the resampling behind the confidence intervals.
        scheduler: a Dask scheduler's address. Its workers must see the scans at the same paths.
    """
    contenders, reader = Contenders.of(methods, model), Reader(unit, camera, mirrored)
    tables, apart, vectors = _sources(scores), _sources(distances), _sources(embeddings)
    mask_files = {name: Path(path) for name, path in (masks or {}).items()}
    names = [*contenders.order, *vectors, *tables, *apart]
    _check_options(names, list(mask_files), metric, fmr, bursts)
    folder, target, query, conditions = (
        None if each is None else Path(each) for each in (out, target, query, conditions)
    )
    listing = _listing(Path(dataset), conditions, bursts, seed, folder)

    # The user's files are read first, so that a fault in one doesn't wait for the scans.
    trials, sigsets = read_masks(mask_files, listing, query or target, target), list(filter(None, (target, query)))
    given = [*tables.values(), *apart.values(), *vectors.values(), *mask_files.values(), *sigsets]
    inputs, stems = [each for each in given if isinstance(each, Path)], export.file_stems([*contenders.order, *vectors])
    exporting = bool(stems) and (len(listing) <= MOST_EXPORTED if export_scores is None else export_scores)
    if folder and exporting:
        export.require_unused(folder / "scores", stems.values(), inputs)
    results = {}
    for name, source in (tables | apart).items():
        results[name] = Measurement(listing, read_scores(source, listing, name in apart, sigsets), seed, fmr).result(
            trials
        )
        _check_direction(source if isinstance(source, Path) else name, results[name])
    embedded = {name: read_embeddings(source, listing) for name, source in vectors.items()}
    if contenders.functions:
        embedded |= embed_all(contenders.functions, Recognizer(model=contenders.model), reader, listing, progress)
    recognizers, cache = list(contenders.recognizers.values()), folder and folder / "templates.sqlite"
    outcomes = extract_all(listing.files, recognizers, reader, cache, progress, scheduler) if recognizers else []

    if folder:
        export.clear_earlier(folder, keep=inputs)
    if folder and exporting:
        export.write_truth(folder / "scores", listing)
    scorers = chain(
        _of_templates(contenders.recognizers, outcomes, listing, fmr), _of_vectors(embedded, listing, metric)
    )
    for done, (name, scorer) in enumerate(scorers, 1):  # one at a time, since each may hold a whole matrix
        results[name] = Measurement(listing, scorer, seed, fmr).result(trials)
        if folder and exporting:
            export.write_scores(folder / "scores", stems[name], listing, scorer)
        if progress:
            progress("Methods", done, len(stems))
    results = {name: results[name] for name in names}

    notes = [*listing.notes({id(each.model): each.model for each in recognizers}.values()), *split_notes(listing)]
    notes += method_notes(results)
    if folder and export_scores is None and len(listing) > MOST_EXPORTED:
        notes.append(f"Score files are not written for over {MOST_EXPORTED:,} scans; ask for the export to get them.")
    settings: dict[str, Any] = {"dataset": dataset, "methods": contenders.order, "model": model}
    settings |= {"scores": tables, "distances": apart, "embeddings": vectors, "metric": metric if embedded else None}
    settings |= {"fmr": fmr, "bursts": bursts, "conditions": conditions, "masks": mask_files, "target": target}
    settings |= {"query": query, "unit": unit, "camera": camera, "mirrored": mirrored, "seed": seed}
    evaluation = Evaluation(
        version=__version__,
        model_fingerprint=contenders.model.fingerprint,
        settings=json.loads(json.dumps(settings, default=_setting)),
        scans=len(listing),
        people=int(listing.people.max()) + 1,
        notes=tuple(notes),
        methods=results,
        differences=tuple(_contrast(*pair, results) for pair in combinations(names, 2)),
    )
    if folder:
        _publish(folder, evaluation, listing, contenders.model, reader)
    return evaluation


def _sources(named: Mapping[str, Given] | None) -> dict[str, Path | np.ndarray]:
    return {k: Path(v) if isinstance(v, str | os.PathLike) else np.asarray(v) for k, v in (named or {}).items()}


def _setting(value: object) -> str:
    return (
        value.fingerprint if isinstance(value, Model) else "an array" if isinstance(value, np.ndarray) else str(value)
    )


def _listing(dataset: Path, conditions: Path | None, bursts: int | str | None, seed: int, out: Path | None) -> Listing:
    """Lists the scans, and writes the list at once: a researcher needs it to make a score file."""
    entries = list_dataset(dataset)
    if out and (out / "scores").is_dir() and out.resolve().is_relative_to(dataset.resolve()):
        earlier = dataset / out.resolve().relative_to(dataset.resolve()) / "scores"  # their numbers look like points
        entries = [entry for entry in entries if not (entry.path.parent == earlier and entry.path.suffix == ".csv")]
    listing = Listing(entries, dataset if dataset.is_dir() else dataset.parent, conditions, bursts)
    if out:
        for table in (dataset, conditions):
            if table and table.resolve() == (out / "scans.csv").resolve():
                raise DatasetError(
                    f"{table}: the evaluation would overwrite it; rename it, or write elsewhere"
                ).mended_by("out")
        out.mkdir(0o700, parents=True, exist_ok=True)
        export.write_scans(out / "scans.csv", listing, split_of(listing, seed))
    return listing


def _of_templates(
    recognizers: Mapping[str, Recognizer], outcomes: list[list[Outcome]], listing: Listing, fmr: float
) -> Iterator[tuple[str, Scorer]]:
    errors = [each for found in outcomes for each in found if isinstance(each, SellionError)]
    if errors and len(errors) == len(outcomes) * len(recognizers):
        raise errors[0].about(f"no scan gave a template. The first, {listing.names[0]}")
    for index, (name, recognizer) in enumerate(recognizers.items()):
        yield name, Scorer.of_templates(recognizer, [found[index] for found in outcomes], listing.names, fmr)


def _of_vectors(embedded: Mapping[str, list[Vector]], listing: Listing, metric: Metric) -> Iterator[tuple[str, Scorer]]:
    for name, vectors in embedded.items():
        try:
            scorer = Scorer.of_vectors(vectors, listing.names, metric)
        except DatasetError as error:
            raise error.about(name) from None
        yield name, scorer


def _contrast(first: str, second: str, results: Mapping[str, MethodResult]) -> Contrast:
    a, b = ((each.eer, each.verification_rate(), each.rank_1, each.hter) for each in (results[first], results[second]))
    return Contrast(first, second, *map(difference, a, b))


def _check_options(methods: list[str], masks: list[str], metric: str, fmr: float, bursts: int | str | None) -> None:
    if not methods:
        raise ValueError("there is nothing to evaluate; give a method or a score file")
    if metric not in get_args(Metric):
        raise ValueError(f"the metric is one of {', '.join(get_args(Metric))}, not {metric!r}")
    if not LOWEST_FMR <= fmr < 1:
        raise ValueError(f"a false match rate lies between {LOWEST_FMR} and 1, such as 1e-4; got {fmr}")
    if isinstance(bursts, bool) or (isinstance(bursts, int) and bursts < 1):
        raise ValueError(f"bursts is a number of probes, 'folder' or a column's name; got {bursts}")
    require_distinct(methods)
    require_distinct([ALL_PAIRS, GALLERY, *masks])


def _check_direction(path: object, result: MethodResult) -> None:
    pairs = result.verification[ALL_PAIRS]
    if pairs and pairs.eer_without_failures and pairs.eer_without_failures.low > 0.5:
        raise DatasetError(
            f"{path}: it makes different people more alike than the same person;"
            " give it as scores if higher is more alike, and as distances if lower is"
        )


def _publish(folder: Path, evaluation: Evaluation, listing: Listing, model: Model, reader: Reader) -> None:
    from sellion.evaluation.plots import write_plots  # matplotlib is slow to import
    from sellion.evaluation.report import write_report

    (folder / "metrics.json").write_text(json.dumps(as_json(evaluation), indent=1, allow_nan=False) + "\n")
    write_report(folder / "report.html", evaluation, write_plots(folder / "plots", evaluation), listing, model, reader)
