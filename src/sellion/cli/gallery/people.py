"""The commands that list, rename and delete people and their scans."""

from dataclasses import asdict
from typing import Annotated

import typer

from sellion.cli.gallery.opening import DEFAULT_GALLERY, Location, opened
from sellion.cli.output import Output, counted, date_text, note

_Name = Annotated[str, typer.Argument(metavar="NAME", help="Someone who is enrolled.")]


def people(
    search: Annotated[str, typer.Option(metavar="WORDS", help="Only names that hold these, in any order.")] = "",
    location: Location = DEFAULT_GALLERY,
    *,
    output: Output,
) -> None:
    """List who is enrolled, and with how many scans.

    \b
    Examples:
      sellion people --gallery staff.db
      sellion people --search "garcia jose"
    """
    with opened(location) as gallery:
        counts = gallery.people(search)
    for person, count in counts.items():
        output.result(f"{person}: {counted(count, 'scan')}", person=person, scans=count)
    if not counts:
        note("no name holds those words" if search else "nobody is enrolled; add someone with `sellion enroll`")


def scans(person: _Name, location: Location = DEFAULT_GALLERY, *, output: Output) -> None:
    """List a person's scans, with the id, date and quality of each.

    \b
    Example:
      sellion scans Ada
    """
    with opened(location) as gallery:
        stored = gallery.scans(person)
    for scan in stored:
        quality = scan.quality
        facts = f"coverage {quality.coverage:.0%}, noise {quality.noise_mm:.2f} mm" if quality else "damaged"
        output.result(f"scan {scan.id}: {date_text(scan.date)}, {facts}", person=person, **asdict(scan))


def rename(
    person: Annotated[str, typer.Argument(metavar="OLD", help="Someone who is enrolled.")],
    name: Annotated[str, typer.Argument(metavar="NEW", help="Their new name.")],
    location: Location = DEFAULT_GALLERY,
    *,
    output: Output,
) -> None:
    """Give a person another name. The old one is erased.

    \b
    Example:
      sellion rename Ada "Ada Byron"
    """
    with opened(location) as gallery:
        gallery.rename(person, name)
    output.result(f"renamed {person} to {name}", person=name)


def delete(
    person: _Name,
    scan: Annotated[int | None, typer.Option(metavar="ID", help="Only this scan, as `sellion scans` lists it.")] = None,
    location: Location = DEFAULT_GALLERY,
    *,
    output: Output,
) -> None:
    """Erase a person's name, scans and templates for good, or one scan of theirs.

    The name goes with the last scan.

    \b
    Examples:
      sellion delete Ada
      sellion delete Ada --scan 17
    """
    with opened(location) as gallery:
        count = gallery.delete(person, scan)
        is_left = scan is not None and person in gallery
    text = f"deleted scan {scan} of {person}" if is_left else f"deleted {person} and {counted(count, 'scan')}"
    output.result(text, person=person, scans=count)
