"""Reads a scan, or a recording's frames, from a file of any known format."""

import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import chain, islice
from pathlib import Path

import numpy as np

from sellion.errors import ScanError, SellionError
from sellion.scans.calibration import CameraSource, find_calibration, load_calibration
from sellion.scans.folders import BAGS, is_bag_folder
from sellion.scans.formats.depth import Depth
from sellion.scans.limits import check_file_size
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, parse_unit, unit_of_points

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
    ".pgm": "images.read_pgm",
    ".usdz": "libraries.read_usdz",
    ".e57": "libraries.read_e57",
    ".mat": "libraries.read_mat",
    **dict.fromkeys([".vtk", ".vtp"], "libraries.read_vtk"),
    **dict.fromkeys([".3mf", ".dae"], "libraries.read_scene"),
    **dict.fromkeys([".heic", ".heif"], "heic.read_heic"),
    ".r3d": "record3d.read_r3d",
    ".bnt": "ranges.read_bnt",
    **dict.fromkeys([".abs", ".abs.gz"], "ranges.read_abs"),
    **dict.fromkeys([".gltf", ".glb"], "gltf.read_gltf"),
    **dict.fromkeys([".tif", ".tiff"], "images.read_tiff"),
    **dict.fromkeys([".wrl", ".vrml"], "vrml.read_vrml"),
    **dict.fromkeys([".xyz", ".csv", ".tsv", ".txt", ".asc"], "points.read_points"),
}
_EXPORTS = {
    "it as OBJ, PLY or GLB": (
        ".fbx",
        ".blend",
        ".3ds",
        ".max",
        ".c4d",
        ".ztl",
        ".x3d",
        ".drc",
        ".tsb",
        ".a3d",
        ".step",
    ),
    "it as USDZ, OBJ or GLB": (".usd", ".usda", ".usdc", ".reality", ".scn"),
    "it as PLY or E57": (".las", ".laz", ".ptx", ".pts", ".rcp"),
    "its depth frames as 16-bit PNGs, with the calibration": (".mkv", ".oni", ".xef", ".svo", ".svo2"),
    "a surface model from it, as STL or VTK": (".dcm", ".nii", ".nrrd", ".mrb"),
    "the depth itself, as a 16-bit PNG: a JPEG can't hold it": (".jpg", ".jpeg"),
}
SUFFIXES = tuple(sorted([*_READERS, *BAGS]))
KNOWN_SUFFIXES = (*SUFFIXES, *chain(*_EXPORTS.values()))


@dataclass(frozen=True)
class Reader:
    """`read_subject`, with the options for every scan of a run."""

    unit: Unit | None = None
    camera: CameraSource | None = None
    mirrored: bool = False
    folder: Path | None = None  # where relative paths start, if not in the working folder

    def __call__(self, path: Path) -> Scan | Iterator[Scan]:
        path = self.folder / path if self.folder else path
        return read_subject(path, unit=self.unit, camera=self.camera, mirrored=self.mirrored)

    def together(self, paths: Sequence[Path]) -> Scan | Iterator[Scan]:
        """The files as one person's: a scan, or a burst whose frames are read as they are needed."""
        return self(paths[0]) if len(paths) == 1 else (scan for path in paths for scan in each_scan(self(path)))

    def portable(self) -> "Reader":
        """One that reads the same files in another process, whatever its working folder."""
        camera = self.camera
        if isinstance(camera, str | os.PathLike) and Path(camera).is_file():
            camera = Path(camera).absolute()
        return replace(self, camera=camera, folder=Path.cwd())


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
    found = read_subject(path, unit=unit, camera=camera, mirrored=mirrored)
    if not isinstance(found, Scan):
        raise ScanError(f"{path}: it is a recording of several frames; read them with sellion.frames")
    return found


def read_subject(
    path: str | os.PathLike[str],
    *,
    unit: Unit | None = None,
    camera: CameraSource | None = None,
    mirrored: bool = False,
) -> Scan | Iterator[Scan]:
    """As `read`, but a recording gives its frames, which are one burst."""
    return one_or_several(scans_in(Path(path), unit, camera, mirrored))


def one_or_several(scans: Iterator[Scan]) -> Scan | Iterator[Scan]:
    first = list(islice(scans, 2))
    return first[0] if len(first) == 1 else chain(first, scans)


def each_scan(subject: Scan | Iterator[Scan]) -> Iterator[Scan]:
    return iter([subject]) if isinstance(subject, Scan) else subject


def scans_in(
    path: Path, unit: Unit | None, camera: CameraSource | None, mirrored: bool, topic: str | None = None
) -> Iterator[Scan]:
    """The one scan in a file, or each frame of a recording, when it is asked for."""
    try:
        unit, content, scan = None if unit is None else parse_unit(unit), _content(path, topic), None
        for each in content if isinstance(content, Iterator) else [content]:
            if isinstance(each, Depth):
                scan = from_depth(each, path, unit, camera, mirrored)
            else:
                scan, each.unit = each, unit_of_points(unit) or each.unit
                if mirrored:
                    _mirror(scan)
            yield scan
        if scan is None:
            raise ScanError("it holds no depth frame; record the depth stream")
    except OSError as error:
        raise ScanError(f"{path}: {error.strerror or error}; check the path and its permissions") from error
    except SellionError as error:
        raise ScanError(f"{path}: {error}").mended_by(*error.options) from error


def _content(path: Path, topic: str | None) -> Scan | Depth | Iterator[Depth]:
    if "\0" in str(path):
        raise ScanError("a path can't hold a null character; check it")
    status = path.stat()
    if is_bag_folder(path) or (stat.S_ISREG(status.st_mode) and path.suffix.lower() in BAGS):
        from sellion.scans.formats.bags import read_bag

        return read_bag(path, topic)
    if not stat.S_ISREG(status.st_mode):
        raise ScanError("it is a folder or a device; give a scan file")
    suffix = next((each for each in _READERS if path.name.lower().endswith(each)), None)
    if advice := next((advice for advice, known in _EXPORTS.items() if path.suffix.lower() in known), None):
        raise ScanError(f"{path.suffix} files can't be read; export {advice}")
    if suffix is None:
        raise ScanError(f"its suffix is not that of a 3D scan or a depth image; give one of {' '.join(SUFFIXES)}")
    if suffix != ".r3d":  # which is never read whole
        check_file_size(status.st_size)
    module, function = _READERS[suffix].split(".")
    try:
        return getattr(import_module(f"sellion.scans.formats.{module}"), function)(path)
    except ScanError:
        with path.open("rb") as file:
            if file.read(40).startswith(b"version https://git-lfs"):
                raise ScanError("it is a Git LFS pointer, not the scan itself; run: git lfs pull") from None
        raise


def from_depth(depth: Depth, path: Path | None, unit: Unit | None, camera: CameraSource | None, mirrored: bool) -> Scan:
    if depth.image.itemsize == 1 and unit is None:
        raise ScanError(
            "it has 8 bits per pixel and no known scale, so it is a picture of depth; give the 16-bit original,"
            " or the metres per grey level as the unit"
        ).mended_by("unit")
    height, width = depth.image.shape
    source = find_calibration(path) if path and camera is None and depth.calibration is None else camera
    calibration = depth.calibration if source is None else load_calibration(source, (width, height))
    if calibration is None:
        raise ScanError("a depth image needs its camera's calibration; give its file, or fx,fy,cx,cy").mended_by(
            "camera"
        )
    unit = unit or depth.unit
    # A depth scale describes the camera's integer steps. Floats have usually been converted already.
    if unit is None and depth.image.dtype.kind != "f":
        unit = calibration.unit or (depth.calibration.unit if depth.calibration else None)
    return Scan.from_depth(depth.image, calibration, unit, mirrored=mirrored or depth.mirrored)


def _mirror(scan: Scan) -> None:
    """Negates x, and reverses the triangles or the grid's columns so that the surface is not left inside out."""
    scan.points[..., 0] *= -1
    if scan.triangles is not None:
        scan.triangles = np.ascontiguousarray(scan.triangles[:, ::-1])
    elif scan.points.ndim == 3:
        scan.points = np.ascontiguousarray(scan.points[:, ::-1])
