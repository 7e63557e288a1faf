"""Reads a scan from a file of any known format."""

import os
import stat
from importlib import import_module
from pathlib import Path

import numpy as np

from sellion.errors import ScanError, SellionError
from sellion.scans.calibration import CameraSource, find_calibration, load_calibration
from sellion.scans.folders import is_scan_file, scan_files
from sellion.scans.formats.depth import Depth
from sellion.scans.limits import check_file_size
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, parse_unit

__all__ = ["SUFFIXES", "is_scan_file", "read", "scan_files"]

# Each reader is imported when its format is first met, and with it the libraries that it needs.
_READERS = {
    ".ply": "ply.read_ply",
    ".obj": "obj.read_obj",
    ".stl": "meshes.read_stl",
    ".off": "meshes.read_off",
    ".pcd": "pcd.read_pcd",
    ".npy": "arrays.read_npy",
    ".npz": "arrays.read_npz",
    ".png": "png.read_png",
    ".exr": "images.read_exr",
    ".raw": "images.read_raw",
    ".bnt": "ranges.read_bnt",
    **dict.fromkeys([".abs", ".abs.gz"], "ranges.read_abs"),
    **dict.fromkeys([".gltf", ".glb"], "gltf.read_gltf"),
    **dict.fromkeys([".tif", ".tiff"], "images.read_tiff"),
    **dict.fromkeys([".wrl", ".vrml"], "vrml.read_vrml"),
    **dict.fromkeys([".xyz", ".csv", ".tsv", ".txt", ".asc"], "points.read_points"),
}
SUFFIXES = tuple(sorted(_READERS))


def read(
    path: str | os.PathLike[str],
    *,
    unit: Unit | None = None,
    camera: CameraSource | None = None,
    mirrored: bool = False,
) -> Scan:
    """The scan in a file, in the file's own frame. Raises ScanError, naming the file.

    Args:
        unit: "mm", "cm", "m" or metres per step. It overrides what the file or its calibration says.
        camera: for a depth image, a Camera, a calibration file, four numbers, "fx,fy,cx,cy" or RealSense intrinsics.
            The default is `intrinsics.json` in the image's folder or the one above. Other formats ignore it.
        mirrored: the scan is a mirror image, as from a Kinect v2 or a front camera. Its x is negated.
    """
    path = Path(path)
    try:
        unit = None if unit is None else parse_unit(unit)
        content = _content(path)
        if isinstance(content, Depth):
            return _from_depth(content, path, unit, camera, mirrored)
    except OSError as error:
        raise ScanError(f"{path}: {error.strerror or error}; check the path and its permissions") from error
    except SellionError as error:
        raise ScanError(f"{path}: {error}") from error
    content.unit = unit or content.unit
    if mirrored:
        _mirror(content)
    return content


def _content(path: Path) -> Scan | Depth:
    if "\0" in str(path):
        raise ScanError("a path can't hold a null character; check it")
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ScanError("it is a folder or a device; give a scan file")
    suffix = next((each for each in _READERS if path.name.lower().endswith(each)), None)
    if suffix is None:
        raise ScanError(f"its suffix is not that of a 3D scan or a depth image; give one of {' '.join(SUFFIXES)}")
    check_file_size(status.st_size)
    module, function = _READERS[suffix].split(".")
    try:
        return getattr(import_module(f"sellion.scans.formats.{module}"), function)(path)
    except ScanError:
        with path.open("rb") as file:
            if file.read(40).startswith(b"version https://git-lfs"):
                raise ScanError("it is a Git LFS pointer, not the scan itself; run: git lfs pull") from None
        raise


def _from_depth(depth: Depth, path: Path, unit: Unit | None, camera: CameraSource | None, mirrored: bool) -> Scan:
    if depth.image.itemsize == 1 and unit is None:
        raise ScanError(
            "it has 8 bits per pixel and no known scale, so it is a picture of depth; give the 16-bit original,"
            " or --unit with the metres per grey level"
        )
    height, width = depth.image.shape
    source = find_calibration(path) if camera is None and depth.calibration is None else camera
    calibration = depth.calibration if source is None else load_calibration(source, (width, height))
    if calibration is None:
        raise ScanError(
            "a depth image needs its camera's calibration; give --camera FILE or --camera fx,fy,cx,cy,"
            " or put intrinsics.json in its folder"
        )
    # A depth scale describes the camera's integer steps. Floats have usually been converted already.
    if unit is None and depth.image.dtype.kind != "f":
        unit = calibration.unit or (depth.calibration.unit if depth.calibration else None)
    lens = calibration.camera_for(width, height)
    return Scan.from_depth(depth.image, lens, unit, mirrored=mirrored or depth.mirrored)


def _mirror(scan: Scan) -> None:
    """Negates x, and reverses the triangles or the grid's columns so that the surface is not left inside out."""
    scan.points[..., 0] *= -1
    if scan.triangles is not None:
        scan.triangles = np.ascontiguousarray(scan.triangles[:, ::-1])
    elif scan.points.ndim == 3:
        scan.points = np.ascontiguousarray(scan.points[:, ::-1])
