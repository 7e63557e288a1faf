"""Turns a command's options into library objects."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from sellion.cli.output import note

if TYPE_CHECKING:
    from sellion.recognizer import Recognizer
    from sellion.scans.scan import Scan


def recognizer_for(method: str, model: Path | None) -> "Recognizer":
    from sellion.recognizer import Recognizer

    announce_compiling()
    try:
        return Recognizer(method, model)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--method") from error


def reader_for(unit: str | None, camera: str | None, mirrored: bool) -> Callable[[Path], "Scan"]:
    from sellion.scans.reading import read

    return partial(read, unit=unit, camera=camera, mirrored=mirrored)


@cache
def announce_compiling() -> None:
    """Explains the pause, once, when a kernel is not in the cache."""
    from numba.core import event

    class Notice(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                note("compiling for this machine; this happens once")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Notice())
