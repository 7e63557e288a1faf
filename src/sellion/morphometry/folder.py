"""Registers many scans into one folder of meshes, transforms, landmarks and contact sheets."""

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
from sellion.morphometry.landmark_tables import COLUMNS
from sellion.pictures import face_picture, png_bytes, save_picture, scan_picture, sheet
from sellion.recognizer import Recognizer
from sellion.registration.face import Mesh
from sellion.scans.reading import Reader
from sellion.scans.scan import Scan
from sellion.scans.tables import write_table
from sellion.scans.writing import write_mesh

_TILE_PX, _SHEET_COLUMNS, _SHEET_TILES = 180, 8, 96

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
) -> Iterator[tuple[Path, dict[str, Any] | SellionError]]:
    """Yields each scan's record, or its error, once its files are written. No file in `out` is overwritten.

    With a `pitch_mm`, each face's range image and normals are written too.
    """
    out.mkdir(parents=True, exist_ok=True)
    jobs = [(path, landmarks.get(path)) for path in paths]
    read = read.portable() if scheduler else read
    outcomes = run_anywhere(partial(_register, recognizer, read, pitch_mm), jobs, "Registering", progress, scheduler)
    rows, tiles = [], []
    for path, stem, outcome in zip(paths, _stems(paths), outcomes, strict=True):
        result = outcome.result
        if isinstance(result, SellionError):
            rows.append([path.resolve(), "", "", "", "", *[""] * len(COLUMNS), str(result)])
            tiles.append((np.inf, outcome.thumbnail, f"{stem[-28:]}\n{getattr(result, 'reason', 'unreadable')}"))
            yield path, result
            continue
        mesh, record = result
        file = _free(out, stem, ".ply", ".json", ".npz")
        write_mesh(file, mesh.vertices, mesh.triangles, measured=mesh.measured.astype(np.uint8))
        record = {"path": str(path), "mesh": str(file), "measured": round(float(mesh.measured.mean()), 4), **record}
        if outcome.images:
            np.savez_compressed(file.with_suffix(".npz"), depth=outcome.images[0], normals=outcome.images[1])
            record["range_image"] = str(file.with_suffix(".npz"))
        file.with_suffix(".json").write_text(json.dumps(record, indent=1))
        quality = record["quality"]
        points = np.concatenate(list(record["landmarks"].values()))
        facts = [path.resolve(), file.name, record["unit"], record["measured"], round(quality["fit_mm"], 3)]
        rows.append([*facts, *points.round(6).tolist(), ""])
        caption = f"{file.stem[-28:]}\ncoverage {quality['coverage']:.0%}, fit {quality['fit_mm']:.2f} mm"
        tiles.append((quality["fit_mm"] + 1 - quality["coverage"], outcome.thumbnail, caption))
        yield path, record

    write_table(
        _free(out, "landmarks", ".csv"), ["path", "mesh", "unit", "measured", "fit_mm", *COLUMNS, "error"], rows
    )
    tiles.sort(key=lambda tile: -tile[0])
    for start in range(0, len(tiles), _SHEET_TILES):
        page = [(Image.open(io.BytesIO(png)), caption) for _, png, caption in tiles[start : start + _SHEET_TILES]]
        save_picture(sheet(page, _SHEET_COLUMNS), _free(out, "contact-sheet", ".png"))


def is_registered(path: Path) -> bool:
    """Whether `register_folder` wrote this file, which makes it no scan."""
    record = path.with_suffix(".json")
    return path.suffix in (".ply", ".npz") and record.is_file() and b'"face_from_scan"' in record.read_bytes()


def _register(
    recognizer: Recognizer, read: Reader, pitch_mm: float | None, job: tuple[Path, Landmarks | None]
) -> _Outcome:
    scan = attempt(read, job[0])
    face = scan if isinstance(scan, SellionError) else attempt(lambda scan: recognizer.register(scan, job[1]), scan)
    if isinstance(face, SellionError):
        picture = scan_picture(scan, _TILE_PX) if isinstance(scan, Scan) else Image.new("RGB", (_TILE_PX,) * 2, "grey")
        return _Outcome(png_bytes(picture.crop((0, 0, _TILE_PX, _TILE_PX))), face)
    images = (face.range_image(pitch_mm), face.normal_image(pitch_mm)) if pitch_mm else None
    return _Outcome(png_bytes(face_picture(face, _TILE_PX)), (face.mesh, face.summary()), images)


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
