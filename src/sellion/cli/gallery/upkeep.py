"""The commands that look after a gallery, and need no scan."""

import os
from dataclasses import asdict
from typing import Annotated

import typer

from sellion.cli import options
from sellion.cli.gallery.matching import score_text
from sellion.cli.gallery.opening import DEFAULT_GALLERY, Location, opened
from sellion.cli.inputs import recognizer_for
from sellion.cli.output import Output, note, progress_bars
from sellion.results import DEFAULT_FPIR


def people(location: Location = DEFAULT_GALLERY, as_json: options.Json = False) -> None:
    """List who is enrolled, and with how many scans.

    \b
    Example:
      sellion people --gallery staff.db
    """
    with opened(location) as gallery:
        counts, output = gallery.people(), Output(as_json)
    for person, scans in counts.items():
        output.result(f"{person}: {_counted(scans, 'scan')}", person=person, scans=scans)
    if not counts:
        note("nobody is enrolled; add someone with `sellion enroll`")


def delete(
    person: Annotated[str, typer.Argument(metavar="NAME", help="Who to erase.")],
    location: Location = DEFAULT_GALLERY,
    as_json: options.Json = False,
) -> None:
    """Erase a person's name, scans and templates for good.

    \b
    Example:
      sellion delete Ada
    """
    with opened(location) as gallery:
        scans = gallery.delete(person)
    Output(as_json).result(f"deleted {person} and {_counted(scans, 'scan')}", person=person, scans=scans)


def duplicates(
    location: Location = DEFAULT_GALLERY,
    fpir: options.Fpir = DEFAULT_FPIR,
    method: options.Method = "default",
    model: options.Model = None,
    as_json: options.Json = False,
) -> None:
    """List pairs of names that likely belong to one face.

    By chance alone, up to --fpir of the people appear in a pair.

    \b
    Example:
      sellion duplicates --fpir 0.001
    """
    with progress_bars() as progress, opened(location, recognizer_for(method, model), progress) as gallery:
        pairs, output = gallery.duplicates(fpir), Output(as_json)
    for pair in pairs:
        output.result(f"{pair.person} and {pair.other} {score_text(pair)}", **asdict(pair))
    if not pairs:
        note("no likely duplicates")


def prune(
    location: Location = DEFAULT_GALLERY,
    method: options.Method = "default",
    model: options.Model = None,
    as_json: options.Json = False,
) -> None:
    """Erase other models' templates, and give unused space back.

    The templates of --method and --model stay. So do the scans, from which any others can be derived again.

    \b
    Example:
      sellion prune --model ours.npz
    """
    with progress_bars() as progress, opened(location, recognizer_for(method, model), progress) as gallery:
        count = gallery.prune()
    Output(as_json).result(f"erased {_counted(count, 'template')}", templates=count)


def export(
    destination: Annotated[str, typer.Argument(metavar="DESTINATION", help="A new file, or an empty gallery's URL.")],
    location: Location = DEFAULT_GALLERY,
    as_json: options.Json = False,
) -> None:
    """Copy the whole gallery to a new one.

    The copy is encrypted with SELLION_NEW_KEY if that is set, or else as the original is.

    \b
    Example:
      sellion export backup.db --gallery postgresql://sellion@localhost/faces
    """
    _copy(location, destination, as_json)


def import_(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The gallery to copy: a file or a URL.")],
    location: Location = DEFAULT_GALLERY,
    as_json: options.Json = False,
) -> None:
    """Fill a new or empty gallery with the whole of another.

    The copy is encrypted with SELLION_NEW_KEY if that is set, or else as the original is.

    \b
    Example:
      sellion import people.db --gallery postgresql://sellion@localhost/faces
    """
    _copy(source, location, as_json)


def _copy(source: str, destination: str, as_json: bool) -> None:
    with progress_bars() as progress, opened(source, progress=progress) as gallery:
        count = gallery.export(destination, key=os.environ.get("SELLION_NEW_KEY"))
    Output(as_json).result(f"copied {_counted(count, 'person', 'people')}", people=count)


def _counted(count: int, one: str, many: str = "") -> str:
    return f"{count} {one if count == 1 else many or one + 's'}"
