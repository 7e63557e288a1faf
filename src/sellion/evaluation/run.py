"""The evaluation from end to end: list, extract, score, measure, write."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sellion import __version__
from sellion.batch import Progress
from sellion.errors import DatasetError, SellionError
from sellion.evaluation import export
from sellion.evaluation.bee import read_masks
from sellion.evaluation.extraction import Outcome, extract_all
from sellion.evaluation.listing import Listing
from sellion.evaluation.measure import Measurement
from sellion.evaluation.results import ALL_PAIRS, GALLERY, Evaluation, MethodResult, as_json, percent
from sellion.evaluation.scorefiles import read_scores
from sellion.evaluation.scorers import Scorer
from sellion.model.model import Model, load
from sellion.recognizer import Recognizer
from sellion.scans.calibration import CameraSource
from sellion.scans.datasets import list_dataset
from sellion.scans.reading import Reader
from sellion.scans.units import Unit

Location = str | os.PathLike[str]

MOST_EXPORTED = 10_000  # scans; their 50 million pairs make a CSV file of 2 GB


def evaluate(
    dataset: Location,
    out: Location | None = None,
    methods: Sequence[str] = ("default",),
    model: Location | Model | None = None,
    *,
    scores: Mapping[str, Location] | None = None,
    distances: Mapping[str, Location] | None = None,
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
        methods: as `Recognizer` takes them, such as "pca" or "histogram:bins=6".
        scores, distances: other methods' score files, by name. In `distances`, lower is more alike.
        conditions: a CSV of more labels, by `path` or by `person`.
        masks: BEE masks by name, each a protocol. `target` and `query` are their sigsets; `query` defaults to `target`.
        unit, camera, mirrored: as `read` takes them.
        export_scores: whether to write every pair's score; by default, for up to 10,000 scans.
        seed: of the resampling behind the confidence intervals.
        scheduler: a Dask scheduler's address. Its workers must see the scans at the same paths.
    """
    methods = list(dict.fromkeys([methods] if isinstance(methods, str) else methods))
    scores, distances, masks = _paths(scores), _paths(distances), _paths(masks)
    _check_names([*methods, *scores, *distances], list(masks))
    folder, target, query, conditions = (
        None if each is None else Path(each) for each in (out, target, query, conditions)
    )
    loaded, reader = load(model), Reader(unit, camera, mirrored)
    recognizers = [Recognizer(name, loaded) for name in methods]
    listing = _listing(Path(dataset), conditions, folder)

    # The user's files are read first, so that a fault in one doesn't wait for the scans.
    trials = read_masks(masks, listing, query or target, target)
    sigsets = [each for each in (target, query) if each]
    others = {
        name: read_scores(path, listing, name in distances, sigsets) for name, path in (scores | distances).items()
    }
    measured = {name: Measurement(listing, others.pop(name), seed).result(trials) for name in list(others)}
    for name, result in measured.items():
        _check_direction((scores | distances)[name], result)

    paths, cache = [entry.path for entry in listing.entries], folder and folder / "templates.sqlite"
    outcomes = extract_all(paths, recognizers, reader, cache, progress, scheduler) if methods else []
    exporting = bool(methods) and (len(listing) <= MOST_EXPORTED if export_scores is None else export_scores)
    if folder:
        export.clear_earlier(folder, keep=[*scores.values(), *distances.values(), *masks.values(), *sigsets])
    if folder and exporting:
        export.write_truth(folder / "scores", listing)
    own = {}
    for name, scorer in _scorers(recognizers, outcomes, listing, progress):
        own[name] = Measurement(listing, scorer, seed).result(trials)
        if folder and exporting:
            export.write_scores(folder / "scores", name, listing, scorer)

    notes = listing.notes(loaded if methods else None) + list(_calibration_notes(own))
    if folder and export_scores is None and len(listing) > MOST_EXPORTED:
        notes.append(f"Score files are not written for over {MOST_EXPORTED:,} scans; ask for the export to get them.")
    settings: dict[str, Any] = {
        "dataset": dataset,
        "methods": methods,
        "model": None if isinstance(model, Model) else model,
    }
    settings |= {"scores": scores, "distances": distances, "conditions": conditions}
    settings |= {"masks": masks, "target": target, "query": query}
    settings |= {"unit": unit, "camera": camera, "mirrored": mirrored, "seed": seed}
    settings = json.loads(json.dumps(settings, default=str))
    people = int(listing.people.max()) + 1
    evaluation = Evaluation(
        __version__, loaded.fingerprint, settings, len(listing), people, tuple(notes), own | measured
    )
    if folder:
        _publish(folder, evaluation, listing, loaded, reader)
    return evaluation


def _paths(named: Mapping[str, Location] | None) -> dict[str, Path]:
    return {name: Path(path) for name, path in (named or {}).items()}


def _listing(dataset: Path, conditions: Path | None, out: Path | None) -> Listing:
    """Lists the scans, and writes the list at once: a researcher needs it to make a score file."""
    entries = list_dataset(dataset)
    if out and (out / "scores").is_dir() and out.resolve().is_relative_to(dataset.resolve()):
        earlier = dataset / out.resolve().relative_to(dataset.resolve()) / "scores"  # their numbers look like points
        entries = [entry for entry in entries if not (entry.path.parent == earlier and entry.path.suffix == ".csv")]
    listing = Listing(entries, dataset if dataset.is_dir() else dataset.parent, conditions)
    if out:
        for table in (dataset, conditions):
            if table and table.resolve() == (out / "scans.csv").resolve():
                raise DatasetError(
                    f"{table}: the evaluation would overwrite it; rename it, or write elsewhere"
                ).mended_by("out")
        out.mkdir(0o700, parents=True, exist_ok=True)
        export.write_scans(out / "scans.csv", listing)
    return listing


def _scorers(
    recognizers: Sequence[Recognizer], outcomes: list[list[Outcome]], listing: Listing, progress: Progress | None
) -> Iterator[tuple[str, Scorer]]:
    """One at a time, since each may hold a whole matrix."""
    errors = [each for found in outcomes for each in found if isinstance(each, SellionError)]
    if errors and len(errors) == len(outcomes) * len(recognizers):
        raise errors[0].about(f"no scan gave a template. The first, {listing.names[0]}")
    for index, recognizer in enumerate(recognizers):
        yield recognizer.name, Scorer.of_templates(recognizer, [found[index] for found in outcomes], listing.names)
        if progress:
            progress("Methods", index + 1, len(recognizers))


def _check_names(methods: list[str], masks: list[str]) -> None:
    if not methods:
        raise ValueError("there is nothing to evaluate; give a method or a score file")
    for names in (methods, [ALL_PAIRS, GALLERY, *masks]):
        if twice := [name for name in names if names.count(name) > 1]:
            raise DatasetError(f"the name {twice[0]!r} is taken; give the file another one, as in NAME=FILE")


def _check_direction(path: Path, result: MethodResult) -> None:
    pairs = result.verification[ALL_PAIRS]
    if pairs and pairs.eer_without_failures and pairs.eer_without_failures.low > 0.5:
        raise DatasetError(
            f"{path}: it makes different people more alike than the same person;"
            " give it as scores if higher is more alike, and as distances if lower is"
        )


def _calibration_notes(results: Mapping[str, MethodResult]) -> Iterator[str]:
    for name, result in results.items():
        if (seen := result.at_default) and seen.fmr.low > seen.stated_fmr:
            yield (
                f"At its default threshold, {name} matches {percent(seen.fmr.value)} of different people here, where"
                f" the model states {percent(seen.stated_fmr)}. Use a lower false match rate, or train on such people."
            )


def _publish(folder: Path, evaluation: Evaluation, listing: Listing, model: Model, reader: Reader) -> None:
    from sellion.evaluation.plots import write_plots  # matplotlib is slow to import
    from sellion.evaluation.report import write_report

    (folder / "metrics.json").write_text(json.dumps(as_json(evaluation), indent=1, allow_nan=False) + "\n")
    write_report(folder / "report.html", evaluation, write_plots(folder / "plots", evaluation), listing, model, reader)
