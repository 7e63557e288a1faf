"""The meshes and point sets in VRML 1 and 2. The one library for it, VTK, reads no VRML 1."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from isal import igzip

from sellion.errors import ScanError
from sellion.scans.formats import text
from sellion.scans.formats.damage import cut_off, damaged, decoding
from sellion.scans.formats.polygons import triangulate
from sellion.scans.limits import check_count, check_unpacked_size
from sellion.scans.scan import Scan

# A token is a run of numbers (with the comments among them), a word or a brace. The rest is passed over.
_TOKEN = re.compile(
    rb'#[^\r\n]*+|"(?:[^"\\]++|\\.)*+"?'
    rb"|(?P<numbers>[-+.\d](?:[-+.,\d\s]++|(?<=[\d.])[eE]|#[^\r\n]*+|(?i:nan|inf)\b)*+)"
    rb'|(?P<word>[^\s,#"\[\]{}]++)|(?P<brace>[{}])',
    re.DOTALL,
)
_MOVES = (b"translation", b"rotation", b"scale", b"scaleFactor", b"matrix")
_VRML1_MOVERS = (b"Transform", b"Translation", b"Rotation", b"Scale", b"MatrixTransform")
_GAVAB = re.compile(r"cara\d+_", re.IGNORECASE)
_MAX_NODES, _MAX_DEPTH = 100_000, 100

_Fields = dict[bytes, np.ndarray]


@dataclass
class _Node:
    kind: bytes
    placement: tuple[_Fields, ...]  # the fields of the nodes that move this one
    fields: _Fields = field(default_factory=dict)


def read_vrml(path: Path) -> Scan:
    """Points as the file lists them, times any scale around them. Inline and texture URLs are never followed."""
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        with decoding("gzip"), igzip.open(path) as file:
            while file.read(2**20):  # measured first, so that refusing takes no memory
                check_unpacked_size(file.tell())
            data = igzip.decompress(data)
    data = text.without_bom(data)
    version = re.match(rb"\s*#VRML V([12])", data)
    if version is None:
        raise damaged("it does not start with '#VRML V1.0' or '#VRML V2.0'")
    first_version = version[1] == b"1"
    points, triangles, placements = _shapes(data, first_version)
    if not points:
        raise ScanError("it has no Coordinate node with points; export the scan as a mesh")

    moves = [[(k, f[k].tolist()) for f in placement for k in _MOVES if k in f] for placement in placements]
    scales = [values for name, values in moves[0] if name.startswith(b"scale")]
    uneven = any(len(set(scale)) != 1 for scale in scales) or any(name == b"matrix" for name, _ in moves[0])
    if uneven or any(each != moves[0] for each in moves):
        raise ScanError("its parts are stretched or placed separately; apply the transforms, or export it as PLY")
    # GavabDB's files carry this scale, though their numbers are life-size: in mm, from a scanner a metre or more away.
    if (
        first_version
        and scales == [[0.5] * 3]
        and (_GAVAB.match(path.name) or -2000 < np.median(points[0][:, 2]) < -900)
    ):
        scales = []
    with np.errstate(all="ignore"):
        scaled = np.concatenate(points) * np.prod([scale[0] for scale in scales])
    return Scan(scaled, np.concatenate(triangles) if triangles else None)


def _shapes(data: bytes, first_version: bool) -> tuple[list[np.ndarray], list[np.ndarray], list[tuple[_Fields, ...]]]:
    """Each list of points, the triangles numbered across all of those lists, and where each list is placed."""
    points, triangles, placements = list[np.ndarray](), [], []
    named: dict[bytes, tuple[int, int]] = {}
    current, total, nodes = (0, 0), 0, 0  # current: the start and length of the points that faces refer to
    stack, words = [_Node(b"", ())], (b"", b"", b"")
    label = b""
    for token in _TOKEN.finditer(data):
        node = stack[-1]
        if token.lastgroup == "word":
            words = (*words[1:], token[0])
            if words[1] == b"USE":
                current = named.get(token[0], current)
        elif token.lastgroup == "numbers":
            is_points = words[2] == b"point" and node.kind in (b"Coordinate", b"Coordinate3")
            if is_points or words[2] == b"coordIndex" or words[2] in _MOVES:
                following = data[token.end() : token.end() + 1]
                if following not in (b"]", b"}") and words[2] not in _MOVES:
                    raise (damaged if following else cut_off)(f"a list breaks off on {text.place(data, token.end())}")
                node.fields[words[2]] = text.parse_span(data, *token.span(), comma_separates=True)
            words = (b"", b"", b"")
        elif token[0] == b"{":
            nodes += 1
            check_count(nodes, _MAX_NODES, "nodes")
            check_count(len(stack), _MAX_DEPTH, "nested nodes")
            child = _Node(words[2], node.placement)
            label = words[1] if words[0] == b"DEF" else b""
            if first_version and child.kind in _VRML1_MOVERS:
                node.placement += (child.fields,)  # it moves the nodes that follow it
                check_count(len(node.placement), _MAX_DEPTH, "transforms")
            elif child.kind == b"Transform":
                child.placement += (child.fields,)
            stack.append(child)
        elif token[0] == b"}":
            if len(stack) == 1:
                raise damaged(f"{text.place(data, token.start())} closes a brace that was never opened")
            stack.pop()
            if (values := node.fields.get(b"point")) is not None:
                if len(values) % 3:
                    raise damaged("its points do not have three numbers each")
                named[label] = current = (total, len(values) // 3)
                total += current[1]
                points.append(values.reshape(-1, 3))
                placements.append(node.placement)
            if node.kind == b"IndexedFaceSet" and b"coordIndex" in node.fields:
                triangles.append(_triangles(node.fields[b"coordIndex"], current[1]) + current[0])
    if len(stack) > 1:
        raise cut_off("a brace is never closed")
    return points, triangles, placements


def _triangles(indices: np.ndarray, points: int) -> np.ndarray:
    """Each polygon ends with -1, though the last need not."""
    ends = indices == -1
    corners = indices[~ends]
    if not ((corners >= 0) & (corners < points)).all():
        raise damaged(f"a face's index is out of range for {points:,} points")
    return triangulate(corners, np.diff(np.flatnonzero(ends), prepend=-1, append=len(indices)) - 1)
