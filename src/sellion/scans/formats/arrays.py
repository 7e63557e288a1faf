"""numpy's .npy and .npz, holding points, a mesh or depth. Nothing is ever unpickled."""

import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sellion.errors import ScanError
from sellion.scans.formats.damage import damaged, decoding
from sellion.scans.formats.depth import COLOUR_PICTURE, Depth
from sellion.scans.limits import check_unpacked_size
from sellion.scans.scan import Scan

_SCAN_NAMES = ("points", "vertices", "vertex", "verts", "xyz", "v", "depth")
_TRIANGLE_NAMES = ("triangles", "faces", "face", "tri", "f")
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
        return from_named(archive, first_index=0)


def from_named(arrays: Mapping[str, Any], first_index: int) -> Scan | Depth | Iterator[Depth]:
    """The scan among some arrays: the only one, the one whose name says so, or x, y and z."""
    names = {name.lower(): name for name in arrays}
    scans = list(arrays) if len(names) == 1 else [names[name] for name in _SCAN_NAMES if name in names]
    if not scans and names.keys() >= set("xyz"):
        array = np.stack([arrays[names[axis]] for axis in "xyz"], -1)
    elif len(scans) == 1:
        array = np.asarray(arrays[scans[0]])
    else:
        fault = (
            f"both {scans[0]} and {scans[1]} could be the scan" if scans else "none is named points, vertices or depth"
        )
        raise ScanError(f"of its arrays ({', '.join(names)[:80]}), {fault}; rename one")
    if (
        first_index
        and scans
        and array.ndim == 3
        and is_stack(frames := np.moveaxis(array, 2, 0))
        and _are_alike(frames)
    ):
        return map(Depth, frames)  # MATLAB's frames run along the last axis
    triangles = next((np.asarray(arrays[names[name]]) for name in _TRIANGLE_NAMES if name in names), None)
    triangles = None if triangles is None or triangles.ndim == 0 else triangles  # an `f` may be a focal length
    if triangles is not None and triangles.size and triangles.dtype.kind in "fiu":
        triangles = triangles.T if len(triangles) == 3 and triangles.shape[-1] > 3 else triangles
        triangles = triangles - first_index if first_index and triangles.min() > 0 else triangles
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
    return Scan(array[..., list(point_columns(array.reshape(-1, array.shape[-1])))], triangles)


def point_columns(table: np.ndarray) -> range:
    """In a table with no names: the first three columns that are neither row numbers nor normals."""
    if table.shape[1] == 3 or table.dtype.kind not in "fiu" or len(table) < 10:
        return range(3)
    ids, whole = table[:, 0], (table[:1000, [0, 3]] % 1 == 0).all(0)
    start = int(bool(whole[0] and ((np.diff(ids) == 1).all() or (not whole[1] and (np.diff(ids) > 0).all()))))
    lengths = np.linalg.norm(table[:1000, start : start + 3].astype(float), axis=1)
    start += 3 * (table.shape[1] >= start + 6 and bool((np.abs(lengths - 1) < 0.01).mean() > 0.9))
    return range(start, start + 3)


def is_stack(array: np.ndarray) -> bool:
    """Whether this is (T, H, W) depth. Three frames are much alike, whereas planes of x, y and z are not."""
    if array.ndim != 3 or min(array.shape[1:]) <= MOST_POINT_COLUMNS or array.dtype.kind not in "fiu":
        return False
    return len(array) != 3 or _are_alike(array)


def _are_alike(planes: np.ndarray) -> bool:
    first, last = np.nan_to_num(planes[[0, min(2, len(planes) - 1)], ::4, ::4].astype(float))
    return bool(np.sum(np.abs(first - last) < 0.2 * np.abs(last)) > np.count_nonzero(last) / 2)
