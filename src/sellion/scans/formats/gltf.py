"""glTF and GLB, through trimesh, which is handed the geometry and its buffers and can open nothing itself."""

import io
import json
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from sellion.errors import ScanError
from sellion.scans.formats.damage import cut_off, damaged, decoding
from sellion.scans.limits import MAX_TRIANGLES, check_count, check_file_size, check_unpacked_size
from sellion.scans.scan import Scan

_COMPRESSION = ("draco", "meshopt", "quantization")
_GEOMETRY = ("asset", "scene", "scenes", "nodes", "meshes", "accessors", "bufferViews", "buffers")
_MAX_NODES = 10_000


def read_gltf(path: Path) -> Scan:
    """Every mesh of the scene, where its nodes put it. The unit stays open: many files are not in metres."""
    import trimesh

    with decoding("glTF"), np.errstate(all="ignore"):
        document, embedded = _split(path.read_bytes())
        document = _geometry(document)
        buffers: Any = {}
        for index, buffer in enumerate(document["buffers"]):
            if not buffer.get("uri", "").startswith("data:"):
                content = _beside(path, buffer["uri"]) if "uri" in buffer else embedded
                buffer["uri"] = str(index)
                buffers[str(index)] = content
                check_file_size(sum(map(len, buffers.values())))
        source = io.BytesIO(json.dumps(document).encode())
        scene = trimesh.load_scene(source, "gltf", resolver=buffers, process=False, skip_materials=True)

        points, triangles, count, faces = [], [np.empty((0, 3), np.int64)], 0, 0
        for node in sorted(scene.graph.nodes_geometry, key=str):
            scene_from_part, name = scene.graph[node]
            part = scene.geometry[name]
            if isinstance(part, trimesh.Trimesh) and (own := Scan(part.vertices, part.faces).triangles) is not None:
                triangles.append(own + count)
                faces += len(own)
            count += len(part.vertices)
            check_count(count)
            check_count(faces, MAX_TRIANGLES, "triangles")
            points.append(part.vertices @ scene_from_part[:3, :3].T + scene_from_part[:3, 3])
    if not points:
        raise ScanError("its scene holds no mesh or points; export it again with the scan selected")
    return Scan(np.concatenate(points), np.concatenate(triangles))


def _split(data: bytes) -> tuple[dict[str, Any], bytes]:
    """The JSON, and a GLB's binary chunk."""
    if not data.startswith(b"glTF"):
        return json.loads(data), b""
    total, length = struct.unpack_from("<II", data, 8)
    if total > len(data):
        raise cut_off(f"its header promises {total:,} bytes")
    return json.loads(data[20 : 20 + length]), data[28 + length : total]


def _geometry(document: dict[str, Any]) -> dict[str, Any]:
    """The document without pictures, cameras or colours, once it is known that trimesh reads the rest correctly."""
    for extension in document.get("extensionsRequired", []):
        if any(word in extension for word in _COMPRESSION):
            raise ScanError(f"its mesh is compressed with {extension}; export it again without compression")
    kept = {key: document[key] for key in _GEOMETRY if key in document}
    check_count(len(kept.get("nodes", [])), _MAX_NODES, "nodes")
    children = [child for node in kept.get("nodes", []) for child in node.get("children", [])]
    children += kept["scenes"][kept.get("scene", 0)].get("nodes", []) if kept.get("scenes") else []
    if len(set(children)) < len(children):
        raise damaged("its nodes do not form a tree")
    for node in kept.get("nodes", []):
        node.pop("camera", None)
    # Accessors and views may overlap, so a small file could ask for any amount of memory.
    check_unpacked_size(sum(4 * abs(each["count"]) for each in kept["accessors"]))
    check_unpacked_size(sum(abs(each["byteLength"]) for each in kept["bufferViews"]))
    used = 0
    for mesh in kept["meshes"]:
        for primitive in mesh["primitives"]:
            positions = kept["accessors"][primitive["attributes"]["POSITION"]]
            if "sparse" in positions or "bufferView" not in positions:
                raise ScanError("its vertices are sparse or compressed; export it again as a plain mesh")
            used += 12 * positions["count"]
            used += 4 * kept["accessors"][primitive["indices"]]["count"] if "indices" in primitive else 0
            primitive["attributes"] = {"POSITION": primitive["attributes"]["POSITION"]}
            primitive.pop("material", None)
            primitive.pop("extensions", None)
    check_unpacked_size(used)
    return kept


def _beside(path: Path, uri: str) -> bytes:
    name = unquote(uri).removeprefix("./")
    if any(mark in name for mark in "/\\:") or not name.lower().endswith((".bin", ".glbin", ".glbuf")):
        raise ScanError(f"its buffer {uri[:80]!r} is not a .bin file beside it; export the scan as one .glb file")
    buffer = path.with_name(name)
    if not buffer.is_file():
        raise ScanError(f"its buffer {name} is missing; put that file beside it, or export the scan as one .glb file")
    check_file_size(buffer.stat().st_size)
    return buffer.read_bytes()
