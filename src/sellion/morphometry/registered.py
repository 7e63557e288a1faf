"""Reads back the meshes that `register` wrote."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sellion.errors import DatasetError, ScanError
from sellion.scans.formats.ply import ply_columns, scan_from
from sellion.scans.units import UNKNOWN


@dataclass(frozen=True)
class Registered:
    files: list[Path]
    vertices: np.ndarray  # (N, V, 3)
    measured: np.ndarray  # (N, V)
    triangles: np.ndarray
    has_size: np.ndarray  # (N,) false where the scan's unit was unknown


def is_registered(path: Path) -> bool:
    """Whether `register` wrote this file, which makes it no scan."""
    if path.name == "template.ply" and path.with_suffix(".mrk.json").is_file():
        return True
    record = path.with_suffix(".json")
    return path.suffix in (".ply", ".npz") and record.is_file() and b'"face_from_scan"' in record.read_bytes()


def read_registered(folder: Path) -> Registered:
    files = sorted(path for path in folder.glob("*.ply") if is_registered(path))
    if not files:
        raise DatasetError(f"{folder} holds no registered faces; give the folder that `sellion register` wrote")
    vertices, measured, triangles, has_size = zip(*map(_read, files), strict=True)
    for file, points, own in zip(files, vertices, triangles, strict=True):
        if len(points) != len(vertices[0]) or not np.array_equal(own, triangles[0]):
            raise DatasetError(f"{file} and {files[0]} are on different templates; register all scans with one model")
    return Registered(files, np.array(vertices, np.float32), np.array(measured), triangles[0], np.array(has_size))


def _read(file: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, bool]:
    try:
        columns = ply_columns(file)
        mesh, unit = scan_from(columns), json.loads(file.with_suffix(".json").read_bytes())["unit"]
        return np.asarray_chkfinite(mesh.points), np.asarray(columns["measured"], bool), mesh.triangles, unit != UNKNOWN
    except (ScanError, ValueError, KeyError) as error:
        raise DatasetError(f"{file} is not as `register` wrote it ({error}); register its scan again") from None
