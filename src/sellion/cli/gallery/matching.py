"""The commands that bring scans to a gallery: enroll, verify and identify."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sellion.cli import options
from sellion.cli.gallery.opening import DEFAULT_GALLERY, Location, opened
from sellion.cli.groups import Reading, Recognition
from sellion.cli.inputs import files_in
from sellion.cli.output import NO_MATCH, Output, note, progress_bars, score_text
from sellion.errors import DatasetError, GalleryError, SellionError
from sellion.gallery.refusals import BadNameError, ConflictError, DamagedError
from sellion.results import DEFAULT_FMR, DEFAULT_FPIR, Enrolment, Identification

if TYPE_CHECKING:
    from sellion.batch import Progress
    from sellion.methods.template import Template
    from sellion.recognizer import Recognizer
    from sellion.scans.reading import Reader


def enroll(
    scans: Annotated[
        list[Path], typer.Argument(metavar="SCAN...|DATASET", help="One person's scans, or a data set of many people.")
    ],
    person: Annotated[str | None, typer.Option(metavar="NAME", help="Whose scans these are.")] = None,
    location: Location = DEFAULT_GALLERY,
    force: options.Force = False,
    together: options.Together = False,
    scheduler: options.Scheduler = None,
    *,
    reading: Reading,
    recognition: Recognition,
    output: Output,
) -> None:
    """Add scans to a gallery, which is made if need be.

    Each line is printed once its scan is stored. A scan that is already there is not stored again.

    \b
    Examples:
      sellion enroll ada1.ply ada2.ply --person Ada
      sellion enroll staff/ --gallery staff.db
    """
    if person is None and (together or len(scans) > 1):
        raise typer.BadParameter("say whose scans these are, or give one data set alone", param_hint="--person")
    from sellion.gallery.enrolment import captures_of
    from sellion.gallery.names import checked_name

    recognizer = recognition.recognizer()
    with progress_bars() as progress, opened(location, recognizer, progress, create=True) as gallery:
        if person is None:
            paths, names = _listed(scans[0])
        else:
            name, paths = checked_name(person), files_in(scans)
            names = [name] * len(paths)
        read = reading.reader()
        subjects = _each(partial(captures_of, recognizer), read, paths, together, "Enrolling", progress, scheduler)
        for path, name, subject in zip(scans if together else paths, names, subjects, strict=False):
            try:
                if isinstance(subject, SellionError):
                    raise subject
                stored = gallery.enroll(name, subject, force=force)
            except SellionError as error:
                if isinstance(error, GalleryError) and not isinstance(
                    error, ConflictError | BadNameError | DamagedError
                ):
                    raise  # no later scan would fare better
                output.failure(path, error)
            else:
                report_enrolment(output, str(path), name, stored, path=path)
    output.finish()


def report_enrolment(output: Output, label: str, name: str, stored: Enrolment, **record: Any) -> None:
    text = f"{label}: {'enrolled as' if stored.created else 'added to' if stored else 'already enrolled as'} {name}"
    output.outcome(text, 0, stored, **record, person=name, stored=stored, created=stored.created)


def verify(
    scans: options.Scans,
    person: Annotated[str, typer.Option(metavar="NAME", help="Who this claims to be.")],
    location: Location = DEFAULT_GALLERY,
    fmr: options.Fmr = DEFAULT_FMR,
    together: options.Together = False,
    *,
    reading: Reading,
    recognition: Recognition,
    output: Output,
) -> None:
    """Check scans against one enrolled person.

    \b
    Example:
      sellion verify door.png --person Ada
    """
    recognizer = recognition.recognizer()
    with progress_bars() as progress, opened(location, recognizer, progress) as gallery:
        read = reading.reader()
        for path, probe in _probes(recognizer, read, scans, together, output, progress):
            result = gallery.verify(person, probe, fmr)
            verdict = "matches" if result.match else "does not match"
            text = f"{path}: {verdict} {person} {score_text(result.score, result.threshold)}"
            output.outcome(text, 0 if result.match else NO_MATCH, result, path=path, person=person, **asdict(result))
    output.finish()


def identify(
    scans: options.Scans,
    location: Location = DEFAULT_GALLERY,
    fpir: options.Fpir = DEFAULT_FPIR,
    top: Annotated[int, typer.Option(min=1, help="How many candidates --json lists.")] = 5,
    together: options.Together = False,
    *,
    reading: Reading,
    recognition: Recognition,
    output: Output,
) -> None:
    """Search a gallery for the person in each scan.

    \b
    Examples:
      sellion identify visitor.ply
      sellion identify frames/ --together --json
    """
    recognizer = recognition.recognizer()
    with progress_bars() as progress, opened(location, recognizer, progress) as gallery:
        read = reading.reader()
        for path, probe in _probes(recognizer, read, scans, together, output, progress):
            try:
                report_search(output, str(path), gallery.identify(probe, fpir, top), path=path)
            except DamagedError as error:
                output.failure(path, error)
    output.finish()


def report_search(output: Output, label: str, result: Identification, **record: Any) -> None:
    answer = "unknown"
    if result.person is not None:
        answer = f"{result.person} {score_text(result.candidates[0].score, result.threshold)}"
    status = NO_MATCH if result.person is None else 0
    output.outcome(f"{label}: {answer}", status, result, **record, **asdict(result))


def _listed(dataset: Path) -> tuple[list[Path], list[str]]:
    """The paths to enrol, and the name for each."""
    from sellion.batch import attempt
    from sellion.gallery.names import checked_name
    from sellion.scans.datasets import list_dataset
    from sellion.scans.folders import is_scan_file

    if dataset.is_file() and is_scan_file(dataset):
        raise typer.BadParameter(f"say whose scan {dataset.name!r} is", param_hint="--person")
    if dataset.is_dir() and not any(child.is_dir() or child.suffix.lower() == ".csv" for child in dataset.iterdir()):
        files = files_in([dataset])
        if isinstance(attempt(list_dataset, dataset), DatasetError):
            raise typer.BadParameter(f"say whose the {len(files)} scans in {dataset} are", param_hint="--person")
    everything = list_dataset(dataset)
    entries = [entry for entry in everything if entry.role in (None, "gallery")]
    if not entries:
        raise DatasetError(f"{dataset}: every scan's role is probe or train; give those to enrol the role gallery")
    if len(entries) < len(everything):
        note(f"leaving out the {len(everything) - len(entries)} scans whose role is probe or train")
    names = []
    for entry in entries:
        try:
            names.append(checked_name(entry.person))
        except BadNameError as error:
            raise DatasetError(f"{entry.path}: {error}") from None
    return [entry.path for entry in entries], names


def _probes(
    recognizer: "Recognizer",
    read: "Reader",
    scans: list[Path],
    together: bool,
    output: Output,
    progress: "Progress | None",
) -> Iterator[tuple[Path, "Template"]]:
    """A template for each decision to make. Those that fail are reported instead."""
    paths = files_in(scans)
    probes = _each(recognizer.extract, read, paths, together, "Reading", progress)
    for path, probe in zip(scans if together else paths, probes, strict=False):
        if isinstance(probe, SellionError):
            output.failure(path, probe)
        else:
            yield path, probe


def _each(
    job: Callable[[Any], Any],
    read: "Reader",
    paths: list[Path],
    together: bool,
    label: str,
    progress: "Progress | None",
    scheduler: str | None = None,
) -> Iterator[Any]:
    """The job's result or error for each file, or for all of them `together`."""
    from sellion.batch import attempt, run_anywhere

    read = read.portable() if scheduler else read
    subjects = [paths] if together else [[path] for path in paths]
    return run_anywhere(partial(attempt, partial(_on_files, job, read)), subjects, label, progress, scheduler)


def _on_files(job: Callable[[Any], Any], read: "Reader", paths: list[Path]) -> Any:
    return job(read.together(paths))
