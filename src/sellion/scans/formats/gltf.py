"""glTF 2 and GLB: each mesh as a viewer shows it before any animation, morphed, skinned and placed."""

import base64
import json
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from sellion.errors import ScanError, import_extra
from sellion.scans.formats.damage import cut_off, damaged, decoding
from sellion.scans.formats.polygons import joined, strip_triangles, triangulate
from sellion.scans.limits import check_count, check_file_size, check_unpacked_size
from sellion.scans.scan import Scan

_DRACO = "KHR_draco_mesh_compression"
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_MAX_NODES = 10_000
_VERSION_1 = "it is glTF 1, which can't be read; export it again as glTF 2"

Json = dict[str, Any]


def read_gltf(path: Path) -> Scan:
    """The unit stays open: many files are not in the metres that the standard asks for."""
    with decoding("glTF"), np.errstate(all="ignore"):
        return joined(_Asset(path).parts())


class _Asset:
    def __init__(self, path: Path) -> None:
        self._path, self._unpacked, self._buffer = path, 0, cache(self._load)
        self._document, self._embedded = _split(path.read_bytes())
        if isinstance(self._document.get("meshes"), dict) or str(self._document["asset"].get("version")) < "2":
            raise ScanError(_VERSION_1)
        for extension in self._document.get("extensionsRequired", []):
            if "meshopt" in extension or "instancing" in extension:
                raise ScanError(f"its mesh needs {extension}; export it again without that")

    def parts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        nodes, scenes = self._document.get("nodes", []), self._document.get("scenes")
        check_count(len(nodes), _MAX_NODES, "nodes")
        children = {child for node in nodes for child in node.get("children", [])}
        placed = _placed(nodes, [number for number in range(len(nodes)) if number not in children])
        shown = _placed(nodes, scenes[self._document.get("scene", 0)].get("nodes", [])) if scenes else placed
        for number, scene_from_node in shown.items():
            node = nodes[number]
            mesh = self._document["meshes"][node["mesh"]] if "mesh" in node else {"primitives": []}
            for primitive in mesh["primitives"]:
                points, triangles = self._geometry(primitive, node.get("weights", mesh.get("weights", [])))
                points = np.c_[points, np.ones(len(points))]
                if "skin" in node:
                    yield self._skinned(points, primitive["attributes"], node["skin"], placed), triangles
                else:
                    yield points @ scene_from_node[:3].T, triangles

    def _geometry(self, primitive: Json, weights: list[float]) -> tuple[np.ndarray, np.ndarray]:
        if draco := primitive.get("extensions", {}).get(_DRACO):
            if any(weights) or "JOINTS_0" in primitive["attributes"]:
                raise ScanError("its Draco mesh is also morphed or skinned; export it with those applied")
            self._take(12 * self._document["accessors"][primitive["attributes"]["POSITION"]]["count"])
            decoded = import_extra("DracoPy", "formats").decode(bytes(self._view(draco["bufferView"])))
            return decoded.points, np.reshape(getattr(decoded, "faces", []), (-1, 3))
        points = self._values(primitive["attributes"]["POSITION"]).astype(float)
        for weight, target in zip(weights, primitive.get("targets", []), strict=False):
            if weight and "POSITION" in target:
                points += weight * self._values(target["POSITION"])
        corners = self._values(primitive["indices"]).ravel() if "indices" in primitive else np.arange(len(points))
        mode = primitive.get("mode", _TRIANGLES)
        if mode == _FAN:
            return points, triangulate(corners, np.array([len(corners)]))
        if mode == _STRIP:
            return points, strip_triangles(corners)
        return points, corners if mode == _TRIANGLES else np.zeros(0)

    def _skinned(self, points: np.ndarray, attributes: Json, number: int, placed: dict[int, np.ndarray]) -> np.ndarray:
        """The joints place a skinned mesh, and its own node does not."""
        skin = self._document["skins"][number]
        matrices = np.array([placed[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            matrices = (
                matrices @ self._values(skin["inverseBindMatrices"]).reshape(-1, 4, 4).swapaxes(1, 2)[: len(matrices)]
            )
        moved = np.zeros((len(points), 3))
        for name in [name for name in attributes if name.startswith("JOINTS_")] or ["JOINTS_0"]:
            joints, weights = (self._values(attributes[key]) for key in (name, name.replace("JOINTS", "WEIGHTS")))
            for joint, weight in zip(joints.T, weights.T, strict=True):
                moved += weight[:, None] * np.einsum("nij,nj->ni", matrices[joint, :3], points)
        return moved

    def _values(self, number: int) -> np.ndarray:
        """An accessor's (count, width) numbers."""
        accessor = self._document["accessors"][number]
        kind, shape = np.dtype(_COMPONENTS[accessor["componentType"]]), (accessor["count"], _WIDTHS[accessor["type"]])
        self._take(4 * abs(shape[0]) * shape[1])
        values = self._array(accessor, kind, shape).copy() if "bufferView" in accessor else np.zeros(shape, kind)
        if sparse := accessor.get("sparse"):
            rows = self._array(
                sparse["indices"], np.dtype(_COMPONENTS[sparse["indices"]["componentType"]]), (sparse["count"], 1)
            )
            values[rows.ravel()] = self._array(sparse["values"], kind, (sparse["count"], shape[1]))
        return (values / np.iinfo(kind).max).clip(-1) if accessor.get("normalized") else values

    def _array(self, place: Json, kind: np.dtype, shape: tuple[int, int]) -> np.ndarray:
        stride = self._document["bufferViews"][place["bufferView"]].get("byteStride") or kind.itemsize * shape[1]
        data = np.frombuffer(self._view(place["bufferView"]), np.uint8)
        return np.ndarray(shape, kind, data, place.get("byteOffset", 0), (stride, kind.itemsize))

    def _view(self, number: int) -> memoryview:
        view = self._document["bufferViews"][number]
        data = memoryview(self._buffer(view["buffer"]))[view.get("byteOffset", 0) :][: view["byteLength"]]
        if len(data) < view["byteLength"]:
            raise cut_off("a buffer is shorter than its views")
        return data

    def _load(self, number: int) -> bytes:
        uri = self._document["buffers"][number].get("uri")
        if uri is None:
            return self._embedded
        data = base64.b64decode(uri.partition(",")[2]) if uri.startswith("data:") else _beside(self._path, uri)
        self._take(len(data) // 4)
        return data

    def _take(self, size: int) -> None:
        """Accessors may overlap, and meshes repeat, so a small file could ask for any amount of memory."""
        self._unpacked += size
        check_unpacked_size(self._unpacked)


def _placed(nodes: list[Json], roots: list[int]) -> dict[int, np.ndarray]:
    """The transform into the scene of each node under the roots."""
    placed: dict[int, np.ndarray] = {}
    waiting = [(number, np.eye(4)) for number in reversed(roots)]
    while waiting:
        number, scene_from_parent = waiting.pop()
        if number in placed:
            raise damaged("its nodes do not form a tree")
        placed[number] = scene_from_parent @ _local(nodes[number])
        waiting += [(child, placed[number]) for child in reversed(nodes[number].get("children", []))]
    return placed


def _local(node: Json) -> np.ndarray:
    matrix = np.reshape(node.get("matrix", np.eye(4)), (4, 4)).T.astype(float)
    if "matrix" not in node:
        *axis, real = np.divide(quaternion := node.get("rotation", [0, 0, 0, 1]), np.linalg.norm(quaternion))
        cross = np.cross(np.eye(3), axis)
        matrix[:3, :3] = (np.eye(3) + 2 * real * cross + 2 * cross @ cross) * node.get("scale", 1)
        matrix[:3, 3] = node.get("translation", 0)
    return matrix


def _split(data: bytes) -> tuple[Json, bytes]:
    """The JSON, and a GLB's binary chunk."""
    if not data.startswith(b"glTF"):
        return json.loads(data), b""
    version, total, length = struct.unpack_from("<III", data, 4)
    if version == 1:
        raise ScanError(_VERSION_1)
    if total > len(data):
        raise cut_off(f"its header promises {total:,} bytes")
    return json.loads(data[20 : 20 + length]), data[28 + length : total]


def _beside(path: Path, uri: str) -> bytes:
    name = unquote(uri).removeprefix("./")
    if any(mark in name for mark in "/\\:") or not name.lower().endswith((".bin", ".glbin", ".glbuf")):
        raise ScanError(f"its buffer {uri[:80]!r} is not a .bin file beside it; export the scan as one .glb file")
    buffer = path.with_name(name)
    if not buffer.is_file():
        raise ScanError(f"its buffer {name} is missing; put that file beside it, or export the scan as one .glb file")
    check_file_size(buffer.stat().st_size)
    return buffer.read_bytes()
