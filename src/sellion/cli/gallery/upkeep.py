"""The commands that look after a gallery as a whole."""

import os
from dataclasses import asdict
from typing import Annotated

import typer

from sellion.cli import options
from sellion.cli.gallery.opening import DEFAULT_GALLERY, Location, opened
from sellion.cli.groups import Recognition
from sellion.cli.output import FAILED, Output, counted, note, progress_bars
from sellion.results import DEFAULT_FPIR


def check(
    location: Location = DEFAULT_GALLERY,
    mend: Annotated[bool, typer.Option(help="With --no-mend, nothing is changed.")] = True,
    *,
    recognition: Recognition,
    output: Output,
) -> None:
    """Find damaged or missing records, and mend what can be mended.

    It erases no scan. The exit status is 4 while any damage remains.

    \b
    Example:
      sellion check --gallery staff.db
    """
    with progress_bars() as progress, opened(location, recognition.recognizer(), progress) as gallery:
        found = gallery.check(mend=mend)
    for damage in found:
        text = f"{'mended' if damage.mended else 'damaged'}: {damage}"
        output.result(text, 0 if damage.mended else FAILED, **asdict(damage))
    if not found:
        note("every record is sound")
    output.finish()


def duplicates(
    location: Location = DEFAULT_GALLERY, fpir: options.Fpir = DEFAULT_FPIR, *, recognition: Recognition, output: Output
) -> None:
    """List pairs of names that likely belong to one face.

    By chance alone, up to --fpir of the people appear in a pair.

    \b
    Example:
      sellion duplicates --fpir 0.001
    """
    with progress_bars() as progress, opened(location, recognition.recognizer(), progress) as gallery:
        pairs = gallery.duplicates(fpir)
    for pair in pairs:
        output.result(f"{pair.person} and {pair.other} (score {pair.score:.2f})", **asdict(pair))
    if not pairs:
        note("no likely duplicates")


def prune(location: Location = DEFAULT_GALLERY, *, recognition: Recognition, output: Output) -> None:
    """Erase other models' templates, and give unused space back.

    The templates of --method and --model stay. So do the scans, from which any others can be derived again.

    \b
    Example:
      sellion prune --model ours.npz
    """
    with progress_bars() as progress, opened(location, recognition.recognizer(), progress) as gallery:
        count = gallery.prune()
    output.result(f"erased {counted(count, 'template')}", templates=count)


def export(
    destination: Annotated[str, typer.Argument(metavar="DESTINATION", help="A new file, or an empty gallery's URL.")],
    location: Location = DEFAULT_GALLERY,
    *,
    output: Output,
) -> None:
    """Copy the whole gallery to a new one.

    The copy is encrypted with SELLION_NEW_KEY if that is set, or else as the original is.

    \b
    Example:
      sellion export backup.db --gallery postgresql://sellion@localhost/faces
    """
    _copy(location, destination, output)


def import_(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The gallery to copy: a file or a URL.")],
    location: Location = DEFAULT_GALLERY,
    *,
    output: Output,
) -> None:
    """Fill a new or empty gallery with the whole of another.

    The copy is encrypted with SELLION_NEW_KEY if that is set, or else as the original is.

    \b
    Example:
      sellion import people.db --gallery postgresql://sellion@localhost/faces
    """
    _copy(source, location, output)


def _copy(source: str, destination: str, output: Output) -> None:
    with progress_bars() as progress, opened(source, progress=progress) as gallery:
        count = gallery.export(destination, key=os.environ.get("SELLION_NEW_KEY"))
    output.result(f"copied {counted(count, 'person', 'people')}", people=count)
