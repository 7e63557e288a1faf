"""Options that go together, each set as one parameter of a command."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sellion.cli import options
from sellion.cli.inputs import recognizer_for
from sellion.cli.output import Output
from sellion.errors import ModelError

if TYPE_CHECKING:
    from sellion.recognizer import Recognizer
    from sellion.scans.reading import Reader


@dataclass(frozen=True)
class Reading:
    unit: Annotated[
        str | None,
        typer.Option(
            help="mm, cm, m, in, metres per depth step, 1/m for disparity, or unknown for no true scale. By default,"
            " the one that gives a life-size face."
        ),
    ] = None
    camera: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="A depth image's calibration, or fx,fy,cx,cy. By default, intrinsics.json nearby."
        ),
    ] = None
    mirrored: Annotated[
        bool, typer.Option("--mirrored", help="The scans are mirror images (Kinect v2, front cameras).")
    ] = False

    def reader(self) -> "Reader":
        from sellion.scans.reading import Reader

        return Reader(**vars(self))


@dataclass(frozen=True)
class Recognition:
    method: Annotated[str, typer.Option(help="default, histogram or pca.")] = "default"
    model: options.Model = None

    def recognizer(self) -> "Recognizer":
        """Refuses a method with no thresholds, since every command with these options decides."""
        recognizer = recognizer_for(self.method, self.model)
        try:
            recognizer.threshold()
        except ModelError as error:
            raise typer.BadParameter(str(error), param_hint="--method") from error
        return recognizer


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command with each group's own options in the group's place, which Typer can't do by itself."""
    declared = inspect.signature(command).parameters.values()
    groups = {each.name: each.annotation for each in declared if each.annotation in (Reading, Recognition, Output)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**given: Any) -> None:
        made = {name: group(**{each: given.pop(each) for each in members[name]}) for name, group in groups.items()}
        command(**given, **made)

    flat = [own for each in declared for own in (members[each.name].values() if each.name in groups else [each])]
    run.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run
