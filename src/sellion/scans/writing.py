"""Writes meshes, depth images and calibrations in forms that other tools, and `read`, take."""

import json
import os
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sellion.errors import ScanError
from sellion.scans.camera import Camera

_PLY_TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_PLY_TYPES |= {"f4": "float", "f8": "double"}


def write_mesh(
    path: str | os.PathLike[str], vertices: ArrayLike, triangles: ArrayLike | None, **properties: ArrayLike
) -> None:
    """Writes (N, 3) vertices and (F, 3) triangles as binary PLY or as OBJ, by the suffix.

    Each property is one number per vertex. OBJ has no place for them, and leaves them out.
    """
    path = Path(path)
    points = np.asarray(vertices).reshape(-1, 3)
    faces = np.asarray([] if triangles is None else triangles, np.int32).reshape(-1, 3)
    if path.suffix.lower() == ".ply":
        _write_ply(path, points, faces, properties)
    elif path.suffix.lower() == ".obj":
        content = "v %.9g %.9g %.9g\n" * len(points) % tuple(points.ravel().tolist())
        content += "f %d %d %d\n" * len(faces) % tuple((faces + 1).ravel().tolist())
        path.write_bytes(content.encode())
    else:
        raise ScanError(f"{path}: meshes are written as PLY or OBJ; end the name in .ply or .obj")


def write_depth(path: str | os.PathLike[str], depth: np.ndarray) -> None:
    """Writes (H, W) uint16 depth steps as a 16-bit PNG."""
    from PIL import Image

    if depth.ndim != 2 or depth.dtype != np.uint16:
        raise ScanError(f"{path}: depth is written from (H, W) uint16, not {depth.shape} {depth.dtype}; round it first")
    Image.fromarray(depth).save(path, "PNG", compress_type=zlib.Z_RLE)  # on depth, both quicker and smaller


def write_intrinsics(
    path: str | os.PathLike[str], camera: Camera, width: int, height: int, steps_per_metre: float | None = None
) -> None:
    """Writes a calibration as Open3D does, with the matrix column by column."""
    content: dict[str, object] = {
        "width": int(width),
        "height": int(height),
        "intrinsic_matrix": [camera.fx, 0, 0, 0, camera.fy, 0, camera.cx, camera.cy, 1],
    }
    if steps_per_metre is not None:
        content["depth_scale"] = float(steps_per_metre)
    Path(path).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _write_ply(path: Path, points: np.ndarray, faces: np.ndarray, properties: dict[str, ArrayLike]) -> None:
    columns = dict(zip("xyz", points.T.astype(np.float32 if points.dtype == np.float32 else np.float64), strict=True))
    for name, values in properties.items():
        column = np.asarray(values)
        if column.dtype.str[1:] not in _PLY_TYPES:
            column = column.astype({"b": "u1", "i": "i4", "u": "u4"}.get(column.dtype.kind, "f4"))
        columns[name] = column
    vertex_records = np.empty(len(points), [(name, "<" + column.dtype.str[1:]) for name, column in columns.items()])
    for name, column in columns.items():
        vertex_records[name] = column
    face_records = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    face_records["count"], face_records["corners"] = 3, faces

    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    header += [f"property {_PLY_TYPES[column.dtype.str[1:]]} {name}" for name, column in columns.items()]
    if len(faces):
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + vertex_records.tobytes() + face_records.tobytes())
