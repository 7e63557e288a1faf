"""The options that several commands share, so that one idea has one name everywhere."""

from pathlib import Path
from typing import Annotated

import typer


def _rate(value: float) -> float:
    if not 1e-12 <= value < 1:
        raise typer.BadParameter("give a rate between 1e-12 and 1, such as 1e-4")
    return value


Scans = Annotated[
    list[Path], typer.Argument(metavar="SCAN...", help="Scan files, or folders of them. A recording is one burst.")
]
Dataset = Annotated[Path, typer.Argument(help="A folder per person, a CSV with path and person, or a known database.")]
Model = Annotated[Path | None, typer.Option(metavar="FILE", help="A model from `sellion train`, for the shipped one.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")]
Fmr = Annotated[float, typer.Option(callback=_rate, help="The false match rate to decide at.")]
Fpir = Annotated[float, typer.Option(callback=_rate, help="The share of strangers' searches that may name somebody.")]
Force = Annotated[bool, typer.Option("--force", help="Store a face even if it seems someone else's.")]
Together = Annotated[bool, typer.Option("--together", help="The scans are one burst of one person: one decision.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, for this machine's cores.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Landmarks = Annotated[
    Path | None, typer.Option(metavar="CSV", help="The nose tip, or more landmarks, of each scan that fails without.")
]
