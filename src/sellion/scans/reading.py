"""Reads a scan from a file of any known format, and finds the scan files in folders."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sellion.errors import ScanError
from sellion.scans.calibration import CameraSource, find_calibration, load_calibration
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, parse_unit


def read(
    path: str | os.PathLike[str],
    *,
    unit: Unit | None = None,
    camera: CameraSource | None = None,
    mirrored: bool = False,
) -> Scan:
    path = Path(path)
    try:
        if path.suffix.lower() == ".png":
            from PIL import Image

            depth = np.asarray(Image.open(path))
            source = find_calibration(path) if camera is None else camera
            if source is None:
                raise ScanError("a depth image needs a calibration; give --camera")
            found = load_calibration(source, depth.shape[::-1])
            return Scan.from_depth(depth, found.camera_for(*depth.shape[::-1]), unit or found.unit, mirrored=mirrored)
        from sellion.scans.formats import obj, ply

        scan = (obj.read_obj if path.suffix.lower() == ".obj" else ply.read_ply)(path)
    except (ScanError, OSError) as error:
        raise ScanError(f"{path}: {error}") from error
    scan.unit = None if unit is None else parse_unit(unit)
    if mirrored:
        scan.points[..., 0] *= -1
    return scan


def is_scan_file(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in (".ply", ".obj", ".png")


def natural_key(path: str | os.PathLike[str]) -> list[list[str | int]]:
    return [[int(w) if i % 2 else w for i, w in enumerate(re.split(r"([0-9]+)", part))] for part in Path(path).parts]


def scan_files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    found = []
    for path in map(Path, paths):
        found += sorted(filter(is_scan_file, path.rglob("*")), key=natural_key) if path.is_dir() else [path]
    return found
