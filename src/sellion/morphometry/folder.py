"""Registers many scans into one folder of meshes, transforms, landmarks, measures and contact sheets."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sellion.batch import Progress, attempt, run_anywhere
from sellion.errors import SellionError
from sellion.geometry.rigid import apply
from sellion.morphometry.exports import write_morphoj, write_tps
from sellion.morphometry.landmark_tables import columns_of
from sellion.morphometry.markups import write_markups
from sellion.morphometry.measures import MEASURES, measures_of
from sellion.morphometry.template import OwnPoints, template_of, write_template
from sellion.pictures import png_bytes, registration_picture, save_picture, scan_picture, sheet
from sellion.recognizer import Recognizer
from sellion.registration.mesh import Mesh
from sellion.scans.formats.ply import read_ply
from sellion.scans.reading import Reader
from sellion.scans.scan import Scan
from sellion.scans.tables import write_table
from sellion.scans.units import UNKNOWN
from sellion.scans.writing import write_mesh

_TILE_PX, _SHEET_COLUMNS, _SHEET_TILES = 200, 4, 48

Landmarks = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class _Outcome:
    thumbnail: bytes
    result: tuple[Mesh, dict[str, Any]] | SellionError
    images: tuple[np.ndarray, np.ndarray] | None = None  # depth and normals


def register_folder(
    recognizer: Recognizer,
    read: Reader,
    paths: list[Path],
    out: Path,
    landmarks: Mapping[Path, Landmarks],
    progress: Progress | None = None,
    scheduler: str | None = None,
    pitch_mm: float | None = None,
    own_points: OwnPoints | None = None,
) -> Iterator[tuple[Path, dict[str, Any] | SellionError]]:
    """Yields each scan's record, or its error, once its files are written. No file in `out` is overwritten.

    With a `pitch_mm`, each face's range image and normals are written too.
    """
    (out / "markups").mkdir(parents=True, exist_ok=True)
    template = template_of(recognizer.model)
    _keep_template(out, template)
    jobs = [(path, landmarks.get(path)) for path in paths]
    read = read.portable() if scheduler else read
    outcomes = run_anywhere(partial(_register, recognizer, read, pitch_mm), jobs, "Registering", progress, scheduler)
    records: list[tuple[Path, dict[str, Any] | SellionError]] = []
    tiles = []
    for path, stem, outcome in zip(paths, _stems(paths), outcomes, strict=True):
        if isinstance(result := outcome.result, SellionError):
            records.append((path, result))
            tiles.append((np.inf, outcome.thumbnail, f"{stem[-40:]}\n{getattr(result, 'reason', 'unreadable')}"))
        else:
            file, (mesh, summary) = _free(out, stem, ".ply", ".json", ".npz"), result
            mesh = own_points.added_to(mesh) if own_points else mesh
            records.append((path, _write_face(file, mesh, {"path": str(path), **summary}, outcome.images)))
            fit_mm, measured = summary["quality"]["fit_mm"], mesh.measured.mean()
            caption = f"{file.stem[-40:]}\n{measured:.0%} measured, fit {fit_mm:.2f} mm"
            tiles.append((fit_mm + 1 - measured, outcome.thumbnail, caption))
        yield records[-1]

    _write_tables(out, [*template.landmarks, *(own_points.names if own_points else ())], records)
    tiles.sort(key=lambda tile: -tile[0])
    for start in range(0, len(tiles), _SHEET_TILES):
        page = [(Image.open(io.BytesIO(png)), caption) for _, png, caption in tiles[start : start + _SHEET_TILES]]
        save_picture(sheet(page, _SHEET_COLUMNS), _free(out, "contact-sheet", ".png"))


def _keep_template(out: Path, template: Mesh) -> None:
    """Writes it, unless an earlier run has."""
    earlier = (attempt(read_ply, file) for file in out.glob("template*/template.ply"))
    if not any(isinstance(each, Scan) and np.array_equal(each.points, template.vertices) for each in earlier):
        write_template(_free(out, "template", ""), template)


def _write_face(
    file: Path, mesh: Mesh, summary: dict[str, Any], images: tuple[np.ndarray, np.ndarray] | None
) -> dict[str, Any]:
    points = np.array(list(mesh.landmarks.values()))
    in_scan = apply(np.linalg.inv(summary["pose"]["face_from_scan"]), points)
    record = summary | {
        "mesh": str(file),
        "measured": round(float(mesh.measured.mean()), 4),
        "landmarks": dict(zip(mesh.landmarks, in_scan.tolist(), strict=True)),
        "landmarks_mm": dict(zip(mesh.landmarks, points.round(4).tolist(), strict=True)),
        "filled": [name for name in mesh.landmarks if name in mesh.filled_landmarks],
        "measures": measures_of(mesh, summary["unit"] != UNKNOWN),
    }
    write_mesh(file, mesh.vertices, mesh.triangles, measured=mesh.measured)
    write_markups(_free(file.parent / "markups", file.stem, ".mrk.json"), mesh.landmarks, mesh.filled_landmarks)
    if images:
        np.savez_compressed(file.with_suffix(".npz"), depth=images[0], normals=images[1])
        record["range_image"] = str(file.with_suffix(".npz"))
    file.with_suffix(".json").write_text(json.dumps(record, indent=1))
    return record


def _write_tables(out: Path, names: list[str], results: list[tuple[Path, dict[str, Any] | SellionError]]) -> None:
    columns = columns_of(names)
    in_scan, in_mm, measures, faces = [], [], [], {}
    for path, record in results:
        if isinstance(record, SellionError):
            in_scan.append([path.resolve(), *[""] * (len(columns) + 5), str(record)])
            continue
        mesh, filled = Path(record["mesh"]), " ".join(record["filled"])
        facts = [path.resolve(), mesh.name, record["unit"], record["measured"], round(record["quality"]["fit_mm"], 3)]
        in_scan.append([*facts, *np.ravel(list(record["landmarks"].values())).round(6).tolist(), filled, ""])
        faces[mesh.stem] = np.array(list(record["landmarks_mm"].values()))
        in_mm.append([mesh.name, *faces[mesh.stem].ravel().tolist(), filled])
        measures.append([*facts[:2], *record["measures"].values()])
    header = ["path", "mesh", "unit", "measured", "fit_mm", *columns, "filled", "error"]
    write_table(_free(out, "landmarks", ".csv"), header, in_scan)
    if faces:
        write_table(_free(out, "points-mm", ".csv"), ["mesh", *columns, "filled"], in_mm)
        write_table(_free(out, "measures", ".csv"), ["path", "mesh", *MEASURES], measures)
        write_tps(_free(out, "points", ".tps"), faces)
        write_morphoj(_free(out, "points-morphoj", ".txt"), faces)


def _register(
    recognizer: Recognizer, read: Reader, pitch_mm: float | None, job: tuple[Path, Landmarks | None]
) -> _Outcome:
    scan = attempt(read, job[0])
    face = scan if isinstance(scan, SellionError) else attempt(lambda scan: recognizer.register(scan, job[1]), scan)
    if isinstance(face, SellionError):
        picture = scan_picture(scan, _TILE_PX) if isinstance(scan, Scan) else Image.new("RGB", (_TILE_PX,) * 2, "grey")
        return _Outcome(png_bytes(picture.crop((0, 0, _TILE_PX, _TILE_PX))), face)
    images = (face.range_image(pitch_mm), face.normal_image(pitch_mm)) if pitch_mm else None
    return _Outcome(png_bytes(registration_picture(face, 2 * _TILE_PX)), (face.mesh, face.summary()), images)


def _stems(paths: list[Path]) -> list[str]:
    """Each scan's name, with the folders that tell it from the others."""
    places = [path.absolute() for path in paths]
    root = os.path.commonpath([place.parent for place in places]) if places else ""
    names = ("_".join(place.relative_to(root).with_suffix("").parts) for place in places)
    return [os.fsencode(name)[-200:].decode(errors="ignore") for name in names]  # file systems count bytes


def _free(folder: Path, stem: str, *suffixes: str) -> Path:
    """The first of stem, stem-2, stem-3... that is unused with every suffix. It gets the first suffix."""
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    name = next(name for name in names if not any((folder / f"{name}{suffix}").exists() for suffix in suffixes))
    return folder / f"{name}{suffixes[0]}"
