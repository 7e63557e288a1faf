"""Results on stdout; errors and progress on stderr; and the exit status."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NoReturn

import typer

from sellion.cli import options
from sellion.errors import DatasetError, NoFaceError, ScanError
from sellion.gallery.refusals import (
    BadNameError,
    MissingGalleryError,
    UnknownKeyError,
    UnknownPersonError,
    UnknownScanError,
)
from sellion.results import Outcome

NO_MATCH, BAD_INPUT, NO_FACE, FAILED = 1, 2, 3, 4
_BAD_INPUTS = (
    ScanError,
    DatasetError,
    BadNameError,
    MissingGalleryError,
    UnknownPersonError,
    UnknownScanError,
    UnknownKeyError,
)


def status_of(error: BaseException) -> int:
    if isinstance(error, NoFaceError):
        return NO_FACE
    return BAD_INPUT if isinstance(error, _BAD_INPUTS) else FAILED


def plain(text: object) -> str:
    """Users' text with its control characters spelt out, so that a name can't steer the terminal or forge a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def explained(error: object) -> str:
    """The message, and the options that may mend it."""
    flags = ", ".join(f"--{option.replace('_', '-')}" for option in getattr(error, "options", ()))
    flags += ", or intrinsics.json in the image's folder" * (flags == "--camera")
    return f"{error} ({flags})" if flags else str(error)


def score_text(score: float, threshold: float) -> str:
    return f"(score {score:.2f}, where a match needs {threshold:.2f})"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"


def date_text(date: datetime | None) -> str:
    """In this machine's time zone."""
    return f"{date.astimezone():%Y-%m-%d %H:%M:%S %z}" if date else "date unknown"


def note(message: object) -> None:
    print(f"sellion: {plain(explained(message))}", file=sys.stderr, flush=True)


class Output:
    """Prints each result as text or as a JSON line, and keeps the highest exit status."""

    def __init__(self, as_json: options.Json = False) -> None:
        self.as_json, self.status = as_json, 0

    def result(self, text: str | list[str], status: int = 0, **record: Any) -> None:
        self.status = max(self.status, status)
        lines = [text] if isinstance(text, str) else text
        print(_json(record) if self.as_json else "\n".join(map(plain, lines)), flush=True)

    def outcome(self, text: str, status: int, outcome: Outcome, **record: Any) -> None:
        """A result that also says what became of a burst's frames."""
        bursts = "".join(f" [{frames}]" for frames in (outcome.frames, outcome.frames_b) if frames)
        self.result(text + bursts, status, **record, **outcome.burst_record())

    def failure(self, path: object, error: Exception) -> None:
        """Reports a scan that failed; the rest go on."""
        self.status = max(self.status, status_of(error))
        note(error if str(path) in str(error) else f"{path}: {explained(error)}")
        if self.as_json:
            reason = {"reason": error.reason} if isinstance(error, NoFaceError) else {}
            print(_json({"path": path, "error": explained(error), **reason}), flush=True)

    def finish(self) -> NoReturn:
        raise typer.Exit(self.status)


def _json(record: dict[str, Any]) -> str:
    return json.dumps(record, default=_json_value)


def _json_value(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None] | None]:
    """A `batch.Progress` that draws bars, where stderr is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, TaskID

    tasks: dict[str, TaskID] = {}
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bars:

        def show(label: str, done: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(label)
            bars.update(tasks[label], completed=done, total=total, visible=1 < total != done)

        yield show
