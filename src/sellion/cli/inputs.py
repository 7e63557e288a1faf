"""Turns a command's options into library objects."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

from sellion.cli.compiling import watch_compiling
from sellion.errors import ScanError

if TYPE_CHECKING:
    from sellion.recognizer import Recognizer


def recognizer_for(method: str, model: Path | None) -> "Recognizer":
    from sellion.recognizer import Recognizer

    watch_compiling()
    try:
        return Recognizer(method, model)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--method") from error


def files_in(scans: list[Path]) -> list[Path]:
    """The files given, with each folder replaced by the scans in it."""
    from sellion.scans.folders import scan_files

    if not (paths := scan_files(scans)):  # status 0 would read as a match
        raise ScanError(f"{scans[0]}: there is no scan in this folder; give scan files, or a folder that holds some")
    return paths


def claim_picture(path: Path | None, option: str) -> None:
    """Refuses to draw over a file that is not one of Sellion's own pictures: it may be a depth scan."""
    from sellion.pictures import is_own_picture

    if path and path.exists() and path.stat().st_size and not is_own_picture(path):
        raise typer.BadParameter(
            f"{path} is there already, and would be drawn over; give another name", param_hint=option
        )
