"""`register` and `synthesize`."""

from pathlib import Path
from typing import Annotated

import typer

from sellion.cli import options
from sellion.cli.groups import Reading
from sellion.cli.inputs import claim_picture, files_in, recognizer_for
from sellion.cli.output import Output, progress_bars
from sellion.errors import NoFaceError, SellionError


def register(
    scans: options.Scans,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for meshes, transforms and the landmark table.")],
    landmarks: options.Landmarks = None,
    points: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own points on the template, as CSV or .mrk.json.")
    ] = None,
    range_images: Annotated[
        bool, typer.Option("--range-images", help="Also write each face's aligned depth and normal images, as .npz.")
    ] = False,
    pitch: Annotated[float, typer.Option(metavar="MM", min=0.2, max=8, help="The side of their pixels.")] = 1.0,
    model: options.Model = None,
    scheduler: options.Scheduler = None,
    *,
    reading: Reading,
    output: Output,
) -> None:
    """Turn scans into aligned meshes of one topology, with landmarks, measures and a contact sheet.

    Example: sellion register heads/ --out registered/
    """
    from sellion.morphometry.folder import register_folder
    from sellion.morphometry.landmark_tables import read_landmarks
    from sellion.morphometry.registered import without_results
    from sellion.morphometry.template import read_own_points, template_of

    recognizer, read = recognizer_for("default", model), reading.reader()
    found = files_in(scans)
    wanted = {*scans, *without_results(found, out)}
    paths = [path for path in found if path in wanted]
    given = read_landmarks(landmarks, paths) if landmarks else {}
    own = read_own_points(points, template_of(recognizer.model)) if points else None
    with progress_bars() as progress:
        for path, result in register_folder(
            recognizer, read, paths, out, given, progress, scheduler, pitch if range_images else None, own
        ):
            if isinstance(result, NoFaceError) and result.reason == "no_face":
                output.failure(path, result.mended_by(*result.options, "landmarks"))
            elif isinstance(result, SellionError):
                output.failure(path, result)
            else:
                output.result(f"{path} -> {result['mesh']}  {result['measured']:.0%} measured", **result)
    output.finish()


def synthesize(
    out: Annotated[Path, typer.Option(metavar="MESH", help="A .ply or .obj file. Its picture goes beside it.")],
    scan: Annotated[Path | None, typer.Argument(help="The scan to rebuild. Without one, the face is random.")] = None,
    coefficients: Annotated[int | None, typer.Option(min=1, help="How many to use. By default, all.")] = None,
    seed: options.Seed = 0,
    model: options.Model = None,
    *,
    reading: Reading,
    output: Output,
) -> None:
    """Make a face from the PCA model: a scan rebuilt from its coefficients, or a random one.

    Example: sellion synthesize ada.ply --coefficients 20 --out rebuilt.ply
    """
    import numpy as np

    from sellion.morphometry.synthesis import random_face, rebuilt
    from sellion.pictures import mesh_picture, save_picture, sheet
    from sellion.scans.writing import write_mesh

    picture = out.with_suffix(".png")
    if out.suffix.lower() not in (".ply", ".obj"):
        raise typer.BadParameter("give a file that ends in .ply or .obj", param_hint="--out")
    claim_picture(picture, "--out")
    if out.exists() and out.stat().st_size and not picture.exists():  # an earlier synthesis has its picture beside it
        raise typer.BadParameter(f"{out} is there already; give another name", param_hint="--out")
    recognizer = recognizer_for("default", model)
    learned, triangles = recognizer.model, recognizer.model.reference.triangles
    if scan is None:
        face = random_face(learned, np.random.default_rng(seed), coefficients)
    else:
        try:
            face = rebuilt(learned, recognizer.register(reading.reader()(scan)).fit, coefficients)
        except SellionError as error:
            output.failure(scan, error)
            output.finish()

    summary = f"{face.coefficients} coefficients" + ("" if scan is None else f", error {face.error_mm:.2f} mm")
    tiles = [] if face.original is None else [(mesh_picture(face.original, triangles), "the scan")]
    tiles += [(mesh_picture(face.vertices, triangles, yaw), caption) for yaw, caption in ((0, summary), (40, "turned"))]
    save_picture(sheet(tiles, len(tiles)), picture)
    write_mesh(out, face.vertices, triangles)
    output.result(
        f"{out}: {summary}", mesh=out, picture=picture, coefficients=face.coefficients, error_mm=face.error_mm
    )
