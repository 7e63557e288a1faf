"""The `sellion` command and its list of subcommands."""

import sys
from typing import Annotated

import typer

from sellion import __version__
from sellion.cli import meshes, morphometry, recognise, simulate, train
from sellion.cli.evaluate import evaluate
from sellion.cli.gallery import access, matching, people, upkeep
from sellion.cli.gallery.watch import watch
from sellion.cli.groups import with_groups
from sellion.cli.output import FAILED, note, status_of
from sellion.cli.serve import serve
from sellion.errors import SellionError

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

for command in (
    simulate.demo,
    recognise.compare,
    matching.enroll,
    matching.verify,
    matching.identify,
    watch,
    people.people,
    people.scans,
    people.rename,
    people.delete,
    recognise.inspect,
    meshes.register,
    morphometry.shapes,
    morphometry.change,
    meshes.synthesize,
    evaluate,
    train.train,
    simulate.simulate,
    serve,
    access.audit,
    upkeep.check,
    upkeep.duplicates,
    upkeep.prune,
    upkeep.export,
):
    app.command()(with_groups(command))
app.command("import")(with_groups(upkeep.import_))
app.add_typer(access.key, name="key")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"sellion {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Recognise people from 3D face scans. Start with: sellion demo

    Exit status: 0 done or match, 1 no match or unknown, 2 bad usage or unreadable input, 3 no usable face,
    4 any other failure.
    """


def run() -> None:
    try:
        app(prog_name="sellion")
    except SellionError as error:
        note(error)
        sys.exit(status_of(error))
    except OSError as error:
        note(f"{error}; check the path, its permissions and the free space")
        sys.exit(FAILED)
    except Exception as error:  # Python's own status, 1, would read as "no match"
        note(f"unexpected {type(error).__name__}: {error}; please report this")
        sys.exit(FAILED)
