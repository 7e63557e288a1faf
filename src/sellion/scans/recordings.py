"""Depth frames one at a time: from a recording, a folder, arrays or a live camera."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from sellion.errors import ScanError
from sellion.scans.calibration import CameraSource
from sellion.scans.folders import BAGS, scan_files
from sellion.scans.formats.depth import Depth
from sellion.scans.reading import from_depth, scans_in
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, parse_unit

LIVE = "realsense"
_IMAGES = (".png", ".pgm", ".tif", ".tiff", ".exr", ".raw", ".npy", ".npz", ".r3d", *BAGS)


def frames(
    source: str | os.PathLike[str] | Iterable[np.ndarray],
    *,
    unit: Unit | None = None,
    camera: CameraSource | None = None,
    mirrored: bool = False,
    topic: str | None = None,
) -> Iterator[Scan]:
    """Each frame of a source, read when it is asked for. Raises ScanError. The other options are those of `read`.

    Args:
        source: a recording; a folder of frames, taken in the order of their names; a (T, H, W) array, or anything
            else that gives (H, W) arrays; or "realsense", for a live camera.
        topic: in a ROS bag with several depth cameras, the one to read.
    """
    unit = None if unit is None else parse_unit(unit)
    if isinstance(source, os.PathLike) or (isinstance(source, str) and source != LIVE):
        if not (paths := scan_files([source])):
            raise ScanError(
                f"{source}: there is no frame in this folder; give a recording, or a folder of depth images"
            )
        paths = [path for path in paths if path.suffix.lower() in _IMAGES] or paths  # a fused mesh may lie beside them
        return (scan for path in paths for scan in scans_in(Path(path), unit, camera, mirrored, topic))
    if isinstance(source, str):
        from sellion.scans.formats.realsense import live

        depths = live()
    elif camera is None:
        raise ScanError("arrays of depth need their camera's calibration; give it as camera=")
    else:
        depths = map(_depth, source)
    return (from_depth(depth, None, unit, camera, mirrored) for depth in depths)


def _depth(frame: np.ndarray) -> Depth:
    image = np.ma.filled(frame, 0).squeeze()
    if image.ndim != 2:
        raise ScanError(f"a frame has the shape {image.shape}; give (H, W) depth images, or one (T, H, W) array")
    return Depth(image)
