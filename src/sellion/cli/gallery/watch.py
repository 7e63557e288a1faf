"""`watch`: the loop at a door."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from sellion.cli import options
from sellion.cli.gallery.matching import report_enrolment, report_search
from sellion.cli.gallery.opening import DEFAULT_GALLERY, Location, opened
from sellion.cli.groups import Reading, Recognition
from sellion.cli.output import Output, explained, note, progress_bars
from sellion.errors import NoFaceError
from sellion.gallery.refusals import BusyError, DamagedError
from sellion.results import DEFAULT_FPIR

if TYPE_CHECKING:
    from sellion.live.tracker import Sighting


def watch(
    source: Annotated[str, typer.Argument(help="A recording, a folder of frames, or realsense for a live camera.")],
    enroll: Annotated[
        str | None, typer.Option(metavar="NAME", help="Guide the first person through a sweep, enrol them, and stop.")
    ] = None,
    location: Location = DEFAULT_GALLERY,
    region: Annotated[
        str | None, typer.Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="Look only at this part, in pixels.")
    ] = None,
    fpir: options.Fpir = DEFAULT_FPIR,
    force: options.Force = False,
    topic: Annotated[str | None, typer.Option(help="The depth topic, in a ROS bag that has several.")] = None,
    *,
    reading: Reading,
    recognition: Recognition,
    output: Output,
) -> None:
    """Identify each person who comes before a depth camera, once.

    Each arrival is one line. Hints for the person go to stderr. Ctrl+C ends it.

    \b
    Examples:
      sellion watch realsense --enroll Ada
      sellion watch door.bag --json
    """
    from sellion.gallery.names import checked_name
    from sellion.live.tracker import Tracker
    from sellion.scans.recordings import frames

    recognizer = recognition.recognizer()
    try:
        box = None if region is None else [float(side) for side in region.split(",")]
        tracker = Tracker(recognizer, region=box, sweep=enroll is not None)
    except (ValueError, OverflowError) as error:
        raise typer.BadParameter(f"give four numbers of pixels; {error}", param_hint="--region") from error
    with progress_bars() as progress, opened(location, recognizer, progress, create=enroll is not None) as gallery:
        if enroll is None:
            gallery.load()
        name = None if enroll is None else checked_name(enroll)
        prompter, arrivals = _Prompter(), 0
        with suppress(KeyboardInterrupt):
            for number, scan in enumerate(frames(source, **vars(reading), topic=topic)):
                prompter.show(sighting := tracker.update(scan))
                if sighting.face is None:
                    continue
                prompter.clear()
                arrivals, label = arrivals + 1, f"frame {number}"
                if name is not None:
                    report_enrolment(
                        output, label, name, gallery.enroll(name, sighting.face, force=force), frame=number
                    )
                    break
                try:
                    report_search(output, label, gallery.identify(sighting.face, fpir), frame=number)
                except (BusyError, DamagedError) as error:  # the next arrival may fare better
                    output.failure(label, error)
        prompter.clear()
    if not arrivals:  # status 0 would read as a match
        wanted = "nobody was seen well enough to decide on" if name is None else "no sweep was completed"
        output.failure(source, NoFaceError(f"{wanted}; {prompter.advice}"))
    output.finish()


class _Prompter:
    """Shows each new hint: on one line that is written over, in a terminal, and otherwise on a line of its own."""

    def __init__(self) -> None:
        self._shown, self._in_place = "", sys.stderr.isatty()
        self.advice = "if someone was there, check --unit and --camera"

    def show(self, sighting: "Sighting") -> None:
        hint = sighting.hint
        text = hint.sentence + (f" {sighting.progress:.0%}" if self._in_place and sighting.progress else "")
        if hint != "nobody":
            self.advice = explained(sighting.problem or f"the last hint was: {hint.sentence}")
        if sighting.problem and not self._shown.startswith(hint.sentence):
            self.clear()
            note(sighting.problem)
        if text != self._shown:
            self._shown = text
            if self._in_place:
                print(f"\r{text:60}", end="", file=sys.stderr, flush=True)
            else:
                note(text)

    def clear(self) -> None:
        if self._in_place:
            self._shown = ""
            print(f"\r{'':60}\r", end="", file=sys.stderr, flush=True)
