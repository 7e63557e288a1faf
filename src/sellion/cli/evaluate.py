"""The `evaluate` command."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sellion.cli import options
from sellion.cli.compiling import watch_compiling
from sellion.cli.groups import Reading
from sellion.cli.output import Output, note, progress_bars
from sellion.errors import NoFaceError, ScanError
from sellion.results import DEFAULT_FMR

if TYPE_CHECKING:
    from sellion.evaluation.results import Evaluation, MethodResult


class _Metric(StrEnum):
    COSINE = "cosine"
    EUCLIDEAN = "euclidean"


def evaluate(
    dataset: options.Dataset,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the report, metrics and scores. A rerun resumes.")],
    method: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="default, histogram or pca, with any options: histogram:bins=6. Repeatable."),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A model from `sellion train`, or shipped. Repeatable, for side by side."),
    ] = None,
    scores: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE", help="Another method's scores, as CSV, .npy or .mtx. Repeatable."),
    ] = None,
    distances: Annotated[
        list[str] | None, typer.Option(metavar="NAME=FILE", help="As --scores, where lower is more alike.")
    ] = None,
    embeddings: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE", help="Another method's vector for each scan: .npy, .npz or CSV. Repeatable."),
    ] = None,
    metric: Annotated[_Metric, typer.Option(help="How --embeddings are compared.")] = _Metric.COSINE,
    fmr: options.Fmr = DEFAULT_FMR,
    bursts: Annotated[
        str | None,
        typer.Option(metavar="N|folder|COLUMN", help="Join a person's scans: N probes, each folder, or by a column."),
    ] = None,
    conditions: Annotated[
        Path | None, typer.Option(metavar="CSV", help="More labels to break the figures down by, per path or person.")
    ] = None,
    mask: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=FILE", help="A BEE mask, such as FRGC's maskIII.mtx, as a protocol. Repeatable."),
    ] = None,
    target: Annotated[Path | None, typer.Option(metavar="SIGSET", help="The scans of the masks' columns.")] = None,
    query: Annotated[
        Path | None, typer.Option(metavar="SIGSET", help="The scans of the masks' rows. By default, --target.")
    ] = None,
    export: Annotated[
        bool | None, typer.Option(help="Write every pair's score. By default, for up to 10,000 scans.")
    ] = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    *,
    reading: Reading,
    output: Output,
) -> None:
    """Measure error rates on labelled scans, and write a report.

    A scan with no usable face counts as an error in the rates, and leaves the exit status 0.

    \b
    Example:
      sellion evaluate scans/ --out results --method default --method pca --scores mine=mine.csv
    """
    from sellion.evaluation import results, run
    from sellion.evaluation.contenders import Contenders

    files = _named(scores, "--scores"), _named(distances, "--distances"), _named(mask, "--mask")
    watch_compiling()
    try:
        Contenders.of(method or ["default"], model)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--method") from error
    if bursts is not None and bursts.lstrip("-").isdecimal() and int(bursts) < 1:
        raise typer.BadParameter("give 1 or more", param_hint="--bursts")
    with progress_bars() as progress:
        evaluation = run.evaluate(
            dataset,
            out,
            method or ["default"],
            model if model and model[1:] else model and model[0],
            scores=files[0],
            distances=files[1],
            embeddings=_named(embeddings, "--embeddings"),
            metric=metric.value,
            fmr=fmr,
            bursts=int(bursts) if bursts and bursts.isdecimal() else bursts,
            conditions=conditions,
            masks=files[2],
            target=target,
            query=query,
            **vars(reading),
            export_scores=export,
            seed=seed,
            scheduler=scheduler,
            progress=progress,
        )
    _report_failures(output, evaluation)
    for name, result in evaluation.methods.items():
        headline = {"eer": result.eer, "verification_rate": result.verification_rate(), "rank_1": result.rank_1}
        headline["hter"] = result.hter
        record = {"differences": results.as_json([each for each in evaluation.differences if each.second == name])}
        record |= results.as_json(headline | {"at_default": result.at_default}) | results.as_json(result)
        output.result(_summary(name, result, evaluation.scans), method=name, **record)
    for each in [] if output.as_json else evaluation.differences:
        gaps = {
            "EER": each.eer,
            "verified at 0.1% FMR": each.verification_rate,
            "rank-1": each.rank_1,
            "HTER": each.hter,
        }
        output.result(_table(f"{each.second} minus {each.first}", gaps))
    for remark in evaluation.notes:
        note(remark)
    note(f"the report is {out / 'report.html'}")
    output.finish()


def _named(values: list[str] | None, option: str) -> dict[str, Path]:
    """A file with no name before it is called by its own."""
    named = {}
    for value in values or []:
        name, equals, file = value.partition("=")
        if not equals or Path(value).is_file():
            name, file = Path(value).stem, value
        if not name or not file or name in named:
            raise typer.BadParameter(f"write {value!r} as NAME=FILE, with a name of its own", param_hint=option)
        named[name] = Path(file).expanduser()
    return named


def _report_failures(output: Output, evaluation: "Evaluation") -> None:
    """Failures to acquire are among the things measured, so only a file that can't be read changes the status."""
    from sellion.evaluation.results import UNREADABLE

    failures = dict.fromkeys(f for each in evaluation.methods.values() if each.fingerprint for f in each.failures)
    for failure in failures:
        if failure.reason == UNREADABLE:
            output.failure(failure.scan, ScanError(failure.message))
        else:
            Output(output.as_json).failure(failure.scan, NoFaceError(failure.message, failure.reason))


def _summary(name: str, result: "MethodResult", scans: int) -> list[str]:
    from sellion.evaluation.results import ALL_PAIRS, GALLERY, percent

    lines: dict[str, object] = {
        "EER": result.eer,
        "verified at 0.1% FMR": result.verification_rate(),
        "rank-1": result.rank_1,
        "HTER on the evaluation split": result.hter,
        "scans with no template": f"{len(result.failures)} of {scans}",
    }
    if seen := result.at_default:
        lines["FMR at the method's threshold"] = f"{seen.fmr}; the model states {percent(seen.stated_fmr)}"
        lines["FNMR at the method's threshold"] = seen.fnmr
    if decided := result.through_gallery:
        lines |= {"FMR through a gallery": decided.fmr, "FNMR through a gallery": decided.fnmr}
    for protocol, found in result.verification.items():
        if protocol not in (ALL_PAIRS, GALLERY):
            lines[f"{protocol}: EER"] = found and found.eer
            lines[f"{protocol}: FNMR at 0.1% FMR"] = found and found.fnmr[1e-3]
    return _table(name, lines)


def _table(title: str, lines: Mapping[str, object]) -> list[str]:
    width = max(map(len, lines))
    return [title, *(f"  {label:{width}}  {value or 'too little data to show'}" for label, value in lines.items())]
