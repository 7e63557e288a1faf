"""`demo` and `simulate`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from sellion.cli import options
from sellion.cli.compiling import watch_compiling
from sellion.cli.inputs import claim_picture, recognizer_for
from sellion.cli.output import Output, progress_bars

_ENROLLED = 4


def demo(
    picture: Annotated[Path | None, typer.Option(metavar="PNG", help="Draw the probes in this file.")] = None,
    seed: options.Seed = 0,
    *,
    output: Output,
) -> None:
    """Enrol a few simulated people, then identify new scans of them and of a stranger.

    Example: sellion demo --picture demo.png
    """
    from sellion.gallery.gallery import Gallery
    from sellion.pictures import face_picture, save_picture, sheet
    from sellion.simulation.cohort import CONDITIONS, Cohort

    recognizer, cohort = recognizer_for("default", None), Cohort(seed)
    claim_picture(picture, "--picture")
    names = [f"person-{number + 1}" for number in range(_ENROLLED)]
    tiles = []
    with TemporaryDirectory() as folder, Gallery(Path(folder, "demo.db"), recognizer) as gallery:
        for number, name in enumerate(names):
            gallery.enroll(name, cohort.shot(number, 0).scan)
        if not output.as_json:
            print(f"Enrolled {_ENROLLED} simulated people from one scan each. New scans:")
        for number, (name, condition) in enumerate(zip([*names, "a stranger"], [*CONDITIONS, "neutral"], strict=True)):
            face = recognizer.register(cohort.shot(number, 1, condition).scan)
            found = gallery.identify(face)
            answer, score = found.person or "unknown", found.candidates[0].score
            text = f"  {name:11} {condition:11} -> {answer:9} score {score:5.1f}"
            output.result(text, truth=name, condition=condition, person=found.person, score=score)
            if picture:
                tiles.append((face_picture(face, 240), f"{name}, {condition}\nidentified: {answer}"))
    if picture:
        save_picture(sheet(tiles, len(tiles)), picture)


def simulate(
    out: Annotated[Path, typer.Argument(help="A new folder for the data set.")],
    people: Annotated[int, typer.Option(min=1, help="How many people.")] = 20,
    scans: Annotated[int, typer.Option(min=1, help="How many scans of each.")] = 5,
    sensor: Annotated[
        str | None,
        typer.Option(help="laser (the default), structured, phone, camera (a recording's) or time-of-flight."),
    ] = None,
    conditions: Annotated[
        str, typer.Option(help="Taken in turn after each person's first, neutral scan.")
    ] = "neutral,expression,pose,occlusion",
    alter: Annotated[
        str,
        typer.Option(
            metavar="KINDS",
            help="What everyone wears, or software does, after their first scan: mask, beard, glasses, dark-glasses,"
            " goggles, hair, hat, hood, wrap, costume, held, hand, smoothed, median, filled, resampled,"
            " quantised or decimated. Join several with commas.",
        ),
    ] = "",
    recording: Annotated[
        bool,
        typer.Option(
            "--recording",
            help="Write frames instead: OUT/door, where the people walk up in turn, and OUT/sweep-1 and so on, where"
            " each turns their head to be enrolled.",
        ),
    ] = False,
    faces: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A morphable head model to draw people from, for the shipped one."),
    ] = None,
    novelty: Annotated[float, typer.Option(min=0, max=1.5, help="How far the population is from the model's own.")] = 0,
    seed: options.Seed = 0,
    *,
    output: Output,
) -> None:
    """Write a labelled data set of simulated depth images, with their true landmarks.

    \b
    Examples:
      sellion simulate cohort --people 50 --sensor camera
      sellion simulate lobby --recording --people 3
    """
    from sellion.simulation.cohort import CONDITIONS, Cohort
    from sellion.simulation.sensors import SENSORS
    from sellion.simulation.studio import ALTERATIONS
    from sellion.simulation.walks import write_recordings

    sensor = sensor or ("camera" if recording else "laser")
    chosen = tuple(word.strip() for word in conditions.split(","))
    if sensor not in SENSORS:
        raise typer.BadParameter(f"choose one of {', '.join(SENSORS)}", param_hint="--sensor")
    if not set(chosen) <= set(CONDITIONS):
        raise typer.BadParameter(f"choose among {', '.join(CONDITIONS)}", param_hint="--conditions")
    alterations = [word.strip() for word in alter.split(",") if alter]
    if not set(alterations) <= set(ALTERATIONS):
        raise typer.BadParameter(f"choose among {', '.join(ALTERATIONS)}", param_hint="--alter")
    watch_compiling()
    cohort = Cohort(seed, sensor, faces, novelty, alterations)
    with progress_bars() as progress:
        if recording:
            count = write_recordings(cohort, out, people, progress)
        else:
            count = people * scans
            cohort.write(out, people, scans, chosen, cohort.tag, progress)
    text = f"{out}: {count} {'frames' if recording else 'scans'} of {people} people"
    output.result(text, path=out, people=people, scans=count)
