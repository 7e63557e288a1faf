"""`shapes` and `change`."""

from dataclasses import asdict
from math import isnan
from pathlib import Path
from typing import Annotated

import typer

from sellion.cli import options
from sellion.cli.groups import Reading
from sellion.cli.inputs import recognizer_for
from sellion.cli.output import Output, counted
from sellion.errors import DatasetError, ScanError, SellionError

_MOST_GROWTH = 0.025
_Out = Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the report, tables and meshes.")]


def shapes(
    registered: Annotated[Path, typer.Argument(help="The folder that `register` wrote.")],
    out: _Out,
    keep_size: Annotated[bool, typer.Option("--keep-size", help="Superimpose without scaling.")] = False,
    components: Annotated[int, typer.Option(min=1, help="The most principal components to give.")] = 50,
    *,
    output: Output,
) -> None:
    """Superimpose registered faces, and give their mean, principal components, size and asymmetry.

    Example: sellion shapes registered/ --out shapes/
    """
    from sellion.morphometry.registered import read_registered
    from sellion.morphometry.reports import claim_folder, write_shapes
    from sellion.morphometry.shapes import shapes_of

    claim_folder(out, "shapes", [registered])
    faces = read_registered(registered)
    if keep_size and not faces.has_size.all():
        raise DatasetError(f"the size of {faces.files[faces.has_size.argmin()]} is unknown; leave out --keep-size")
    found = shapes_of(faces.vertices, keep_size, components)
    rows = write_shapes(out, faces, found, keep_size)
    text = f"{counted(len(rows), 'face')}, {counted(len(found.axes), 'component')}: {out / 'report.html'}"
    output.result(text, report=out / "report.html", shares=found.shares, faces=rows)


def change(
    before: Annotated[Path, typer.Argument(help="The earlier scan.")],
    after: Annotated[Path, typer.Argument(help="The later scan of the same person.")],
    out: _Out,
    stable: Annotated[
        list[str] | None,
        typer.Option(metavar="REGION", help="Regions that did not change, as in forehead,eye. By default, found."),
    ] = None,
    landmarks: options.Landmarks = None,
    model: options.Model = None,
    *,
    reading: Reading,
    output: Output,
) -> None:
    """Show where, and by how much, one person's face changed.

    Example: sellion change before.ply after.ply --out change/
    """
    from sellion.morphometry.change import change_between, vertices_of
    from sellion.morphometry.landmark_tables import read_landmarks
    from sellion.morphometry.reports import claim_folder, write_change
    from sellion.scans.units import UNKNOWN

    regions = [name.strip().lower() for names in stable or () for name in names.split(",") if name.strip()] or None
    try:
        vertices_of(regions or ())
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--stable") from None
    claim_folder(out, "change", [before, after])
    recognizer, read = recognizer_for("default", model), reading.reader()
    given, faces = read_landmarks(landmarks, [before, after]) if landmarks else {}, []
    for path in (before, after):
        try:
            faces.append(recognizer.register(read(path), given.get(path)))
        except SellionError as error:
            output.failure(path, error)
    if output.status:
        output.finish()
    if any(face.unit == UNKNOWN for face in faces):
        raise ScanError("a change is measured in mm, so both scans need a unit").mended_by("unit")
    found = change_between(faces[0], faces[1], regions)
    if regions is None and abs(found.growth) > _MOST_GROWTH:
        raise typer.BadParameter(
            f"the whole face's size changed by {found.growth:+.0%}, so name the regions to superimpose on",
            param_hint="--stable",
        )
    write_change(out, found, before, after, regions)
    seen = [each for each in found.regions() if not isnan(each.mean_mm)]
    lines = [
        f"{each.region:13} mean {each.mean_mm:+z6.2f} mm, {each.least_mm:+z6.2f} to {each.greatest_mm:+z6.2f}, "
        f"{each.volume_ml:+z7.2f} ml, {each.compared:4.0%} compared"
        for each in seen
        if each.compared >= 0.01
    ]
    lines.append(f"superimposed on {found.stable.mean():.0%} of the face: {out / 'report.html'}")
    output.result(
        lines,
        report=out / "report.html",
        stable=float(found.stable.mean()),
        stable_rms_mm=found.stable_rms_mm,
        regions=list(map(asdict, seen)),
    )
