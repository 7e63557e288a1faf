"""`compare` and `inspect`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sellion.cli import options
from sellion.cli.groups import Reading, Recognition
from sellion.cli.inputs import claim_picture, files_in, recognizer_for
from sellion.cli.output import NO_MATCH, Output, explained, progress_bars, score_text
from sellion.errors import SellionError
from sellion.results import DEFAULT_FMR, Frames

if TYPE_CHECKING:
    from PIL.Image import Image

    from sellion.methods.template import Template

_MOST_PICTURES = 120


def compare(
    a: Annotated[Path, typer.Argument(help="A scan, or a recording or folder with a burst of one person.")],
    b: Annotated[Path, typer.Argument(help="Another.")],
    fmr: options.Fmr = DEFAULT_FMR,
    *,
    reading: Reading,
    recognition: Recognition,
    output: Output,
) -> None:
    """Say whether two scans show the same person.

    Example: sellion compare ada-monday.ply ada-friday.obj
    """
    from sellion.batch import attempt, run_all

    recognizer, read = recognition.recognizer(), reading.reader()

    def template(path: Path) -> "Template":
        return recognizer.extract(read.together(files_in([path])))

    templates = []
    for path, result in zip((a, b), run_all(lambda path: attempt(template, path), (a, b)), strict=True):
        if isinstance(result, SellionError):
            output.failure(path, result)
        else:
            templates.append(result)
    if len(templates) == 2:
        found = recognizer.compare(templates[0], templates[1], fmr)
        text = f"{'match' if found.match else 'no match'} {score_text(found.score, found.threshold)}"
        output.outcome(text, 0 if found.match else NO_MATCH, found, **asdict(found))
    output.finish()


def inspect(
    scans: options.Scans,
    picture: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Draw each face found, with its landmarks, in this file.")
    ] = None,
    model: options.Model = None,
    *,
    reading: Reading,
    output: Output,
) -> None:
    """Show what was read and found in each scan: unit, pose, quality and landmarks.

    Example: sellion inspect ada.ply --picture ada-face.png
    """
    from sellion.batch import attempt, run_all
    from sellion.pictures import face_picture, save_picture, sheet

    recognizer, read = recognizer_for("default", model), reading.reader()
    paths = files_in(scans)
    if picture and len(paths) > _MOST_PICTURES:
        raise typer.BadParameter(f"a picture holds {_MOST_PICTURES} scans; `sellion register` makes contact sheets")
    claim_picture(picture, "--picture")

    def look(path: Path) -> tuple[dict[str, Any], "Image | None"]:
        face = recognizer.register(read(path))
        outcome = attempt(recognizer.extract, face)
        refusal = explained(outcome) if isinstance(outcome, SellionError) else None
        record = {"points": face.scan.size, **face.summary(), "unrecognisable": refusal}
        return record, face_picture(face) if picture else None

    tiles = []
    with progress_bars() as progress:
        for path, result in zip(paths, run_all(lambda p: attempt(look, p), paths, "Inspecting", progress), strict=True):
            if isinstance(result, SellionError):
                output.failure(path, result)
                continue
            record, tile = result
            output.result(_described(path, record), path=path, **record)
            if tile:
                tiles.append((tile, path.name))
    if picture and tiles:
        save_picture(sheet(tiles, 5), picture)
    output.finish()


def _described(path: Path, record: dict[str, Any]) -> list[str]:
    from sellion.scans.camera import Camera

    pose, quality, unit = record["pose"], record["quality"], record["unit"]
    unit = unit if isinstance(unit, str) else f"{unit:g} m"
    lines = [
        str(path),
        f"  read      {record['points']:,} points, unit {unit}",
        f"  pose      yaw {pose['yaw']:.0f}, pitch {pose['pitch']:.0f}, roll {pose['roll']:.0f} degrees",
        f"  quality   {quality['coverage']:.0%} of the face seen, points {quality['spacing_mm']:.1f} mm apart, "
        f"noise {quality['noise_mm']:.2f} mm, size {quality['size']:.2f} of an adult's",
        f"  usable    {record['unrecognisable'] or 'yes'}",
    ]
    if record["camera"]:
        lines.insert(2, f"  camera    {Camera(**record['camera'])}")
    if "frames" in record:
        lines[1] = f"  read      {Frames(**record['frames'])}, fused; unit {unit}"
    return lines + [f"  {name:20}{x:12.6g}{y:12.6g}{z:12.6g}" for name, (x, y, z) in record["landmarks"].items()]
