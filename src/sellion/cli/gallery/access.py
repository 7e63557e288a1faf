"""The commands on who may call the service, and on what they did."""

from dataclasses import asdict
from typing import Annotated

import typer

from sellion.cli.gallery.opening import DEFAULT_GALLERY, Location, opened
from sellion.cli.groups import with_groups
from sellion.cli.output import Output, date_text, note
from sellion.gallery.roles import Role

key = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Add, list and remove the service's keys.\n\nExample: sellion key add front-door --role door",
)

_Name = Annotated[str, typer.Argument(metavar="NAME", help="The key's name, as the audit trail shows it.")]
_ROLES = "door verifies and identifies; desk also enrols and lists; admin does all; metrics only reads /metrics."


@key.command()
@with_groups
def add(
    name: _Name,
    role: Annotated[Role, typer.Option(help=_ROLES)],
    location: Location = DEFAULT_GALLERY,
    *,
    output: Output,
) -> None:
    """Make a key and print its secret, which can't be shown again.

    \b
    Example:
      sellion key add front-door --role door
    """
    with opened(location, create=True) as gallery:
        secret = gallery.keys.add(name, role)
    output.result(secret, name=name, role=role, secret=secret)


@key.command("list")
@with_groups
def list_(location: Location = DEFAULT_GALLERY, *, output: Output) -> None:
    """List the keys, with the role and date of each.

    \b
    Example:
      sellion key list
    """
    with opened(location) as gallery:
        keys = list(gallery.keys)
    for each in keys:
        text = f"{each.name}: {each.role}, {date_text(each.date)}"
        output.result(text, name=each.name, role=each.role, date=each.date)
    if not keys:
        note("there is no key; make one with `sellion key add`")


@key.command()
@with_groups
def remove(name: _Name, location: Location = DEFAULT_GALLERY, *, output: Output) -> None:
    """Revoke a key, at once and on every server.

    \b
    Example:
      sellion key remove front-door
    """
    with opened(location) as gallery:
        removed = gallery.keys.remove(name)
    output.result(f"removed the key {name}", name=name, role=removed.role)


def audit(
    last: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only so many entries. By default, all.")] = None,
    location: Location = DEFAULT_GALLERY,
    *,
    output: Output,
) -> None:
    """List enrolments, deletions, renamings and key changes, and any recorded decisions.

    \b
    Example:
      sellion audit --last 20
    """
    with opened(location) as gallery:
        entries = gallery.audit(last)
    for entry in entries:
        whom = repr(entry.person) if entry.person else entry.person_id and f"(deleted person {entry.person_id})"
        caller = "no key" if entry.key is None else f"key {entry.key!r}"
        parts = date_text(entry.time), caller, entry.action, whom, entry.detail
        output.result("  ".join(map(str, filter(None, parts))), **asdict(entry))
    if not entries:
        note("the audit trail is empty")
