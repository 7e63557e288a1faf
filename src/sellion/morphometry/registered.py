"""Knows what the commands wrote from scans, and reads back the meshes of `register`."""

import json
from dataclasses import dataclass
from hashlib import sha256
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


def holds_results(folder: Path, *commands: str) -> bool:
    """Whether one of these commands wrote its report there."""
    page = (folder / "report.html").read_bytes() if (folder / "report.html").is_file() else b""
    return any(f'name="generator" content="sellion {command}"'.encode() in page for command in commands)


def without_results(scans: list[Path], out: Path) -> list[Path]:
    """Leaves out what `register` wrote to `out`, and what `shapes` and `change` wrote anywhere."""
    folders = {folder for scan in scans for folder in scan.parents[:2]}
    results = {folder for folder in folders if holds_results(folder, "shapes", "change")}
    earlier = {path.resolve() for path in (*out.glob("*"), *out.glob("template*/*")) if is_registered(path)}
    return [scan for scan in scans if scan.resolve() not in earlier and results.isdisjoint(scan.parents[:2])]


def read_registered(folder: Path) -> Registered:
    """A scan that was registered again with the same result counts once."""
    distinct: dict[bytes, Path] = {}
    for file in sorted(filter(is_registered, folder.glob("*.ply")), key=lambda file: file.stem):
        distinct.setdefault(sha256(file.read_bytes()).digest(), file)
    files = list(distinct.values())
    if not files:
        raise DatasetError(f"{folder} holds no registered faces; give the folder that `sellion register` wrote")
    vertices, measured, triangles, records = zip(*map(_read, files), strict=True)
    for file, points, own in zip(files, vertices, triangles, strict=True):
        if len(points) != len(vertices[0]) or not np.array_equal(own, triangles[0]):
            raise DatasetError(f"{file} and {files[0]} are on different templates; register all scans with one model")
    by_scan: dict[str, Path] = {}
    for file, (scan, _) in zip(files, records, strict=True):
        if by_scan.setdefault(scan, file) != file:
            raise DatasetError(f"{by_scan[scan]} and {file} are both from {scan}; move one of them away")
    has_size = np.array([unit != UNKNOWN for _, unit in records])
    return Registered(files, np.array(vertices, np.float32), np.array(measured), triangles[0], has_size)


def _read(file: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, tuple[str, object]]:
    """The vertices, which are measured, the triangles, and the scan's path and unit."""
    try:
        columns = ply_columns(file)
        mesh, record = scan_from(columns), json.loads(file.with_suffix(".json").read_bytes())
        measured = np.asarray(columns["measured"], bool)
        return np.asarray_chkfinite(mesh.points), measured, mesh.triangles, (record["path"], record["unit"])
    except (ScanError, ValueError, KeyError) as error:
        raise DatasetError(f"{file} is not as `register` wrote it ({error}); register its scan again") from None
