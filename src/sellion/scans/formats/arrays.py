"""numpy's .npy and .npz, holding points, a mesh or depth. Nothing is ever unpickled."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sellion.errors import ScanError
from sellion.scans.formats.damage import damaged, decoding
from sellion.scans.formats.depth import COLOUR_PICTURE, Depth
from sellion.scans.limits import check_unpacked_size
from sellion.scans.scan import Scan

_SCAN_NAMES = ("points", "vertices", "verts", "xyz", "v", "depth")
_TRIANGLE_NAMES = ("triangles", "faces", "f")
MOST_POINT_COLUMNS = 15


def read_npy(path: Path) -> Scan | Depth | Iterator[Depth]:
    with decoding(".npy"):
        # Mapping checks the header's shape against the file's size, and takes no memory.
        array = np.lib.format.open_memmap(path, "r")
    return _by_shape(array)


def read_npz(path: Path) -> Scan | Depth | Iterator[Depth]:
    if not zipfile.is_zipfile(path):
        raise damaged("it is not a whole .npz archive")
    with decoding(".npz"), path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        check_unpacked_size(sum(member.file_size for member in archive.zip.infolist()))
        names = {name.lower(): name for name in archive.files}
        scan = next((names[name] for name in _SCAN_NAMES if name in names), None)
        if scan is None and len(names) != 1:
            raise ScanError(
                f"none of its arrays ({', '.join(names)[:80]}) is named points, vertices or depth; rename one"
            )
        array = np.asarray(archive[scan or archive.files[0]])
        triangles = next((archive[names[name]] for name in _TRIANGLE_NAMES if name in names), None)
    return _by_shape(array, triangles)


def _by_shape(array: np.ndarray, triangles: np.ndarray | None = None) -> Scan | Depth | Iterator[Depth]:
    array = np.asarray(array)
    if array.ndim > 2:
        array = array.squeeze()
    if array.dtype.names and {"x", "y", "z"} <= set(array.dtype.names):
        with decoding("numpy"):
            array = np.stack([array[axis] for axis in "xyz"], axis=-1)
    if array.ndim == 2 and min(array.shape) > MOST_POINT_COLUMNS:
        return Depth(array)
    if is_stack(array):
        return map(Depth, array)
    if array.ndim == 3 and array.dtype == np.uint8:
        raise ScanError(COLOUR_PICTURE)
    if array.ndim in (2, 3) and len(array) == 3 and array.shape[-1] > MOST_POINT_COLUMNS:
        array = np.moveaxis(array, 0, -1)
    if array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= MOST_POINT_COLUMNS:
        raise ScanError(f"its shape is {array.shape}; save (N, 3) or (H, W, 3) points or (H, W) or (T, H, W) depth")
    return Scan(array[..., :3], triangles)


def is_stack(array: np.ndarray) -> bool:
    """Whether this is (T, H, W) depth. Three frames are much alike, whereas planes of x, y and z are not."""
    if array.ndim != 3 or min(array.shape[1:]) <= MOST_POINT_COLUMNS or array.dtype.kind not in "fiu":
        return False
    if len(array) != 3:
        return True
    first, last = np.nan_to_num(array[::2, ::4, ::4].astype(float))
    return bool(np.sum(np.abs(first - last) < 0.2 * np.abs(last)) > np.count_nonzero(last) / 2)
