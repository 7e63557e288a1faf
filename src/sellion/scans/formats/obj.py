"""Wavefront OBJ. trimesh misreads negative indices between vertex blocks, and refuses decimal commas."""

import re
from pathlib import Path

import numpy as np

from sellion.scans.formats import text
from sellion.scans.formats.damage import cut_off, damaged
from sellion.scans.formats.polygons import triangulate
from sellion.scans.limits import MAX_TRIANGLES, check_count
from sellion.scans.scan import Scan

_CONTINUATION = re.compile(rb"(?<=[\d \t])\\(?:\r\n?|\n)(?=[ \t]*[-+.\d])")
_INDENT = re.compile(rb"(?<![^\r\n])[ \t]+")


def read_obj(path: Path) -> Scan:
    """The `v` and `f` lines, with the vertices in the file's order. Materials are never opened."""
    data = text.without_bom(path.read_bytes()) + b"\n"
    if b"\\" in data:
        data = _CONTINUATION.sub(b" ", data)
    if b"\0" in data[:-2]:  # some writers end the text as C does
        raise damaged("it holds binary data, and OBJ is text")
    starts, ends = text.lines(data)
    codes = np.frombuffer(data, np.uint8)
    if (codes[starts] <= ord(" ")).any():
        data = _INDENT.sub(b"", data)
        starts, ends = text.lines(data)
        codes = np.frombuffer(data, np.uint8)
    keyword = np.where(codes[starts + 1] <= ord(" "), codes[starts], 0)
    vertex_lines, face_lines = np.flatnonzero(keyword == ord("v")), np.flatnonzero(keyword == ord("f"))
    if len(vertex_lines) == 0:
        raise damaged("it has no vertex lines, such as 'v 1.0 2.0 3.0'")
    check_count(len(vertex_lines))
    check_count(len(face_lines), MAX_TRIANGLES, "faces")

    vertices = text.parse(data, starts[vertex_lines] + 1, ends[vertex_lines])
    faces = text.parse(data, starts[face_lines] + 1, ends[face_lines], tail="/")
    if vertices.counts.min() < 3:
        line = vertex_lines[vertices.counts.argmin()]
        raise cut_off(f"the vertex on {text.place(data, starts[line])} has fewer than three numbers")
    if len(face_lines) and face_lines[-1] == len(starts) - 1 and faces.counts[-1] < 3:
        raise cut_off("the last face has fewer than three corners")

    corners = faces.values - 1
    backwards = faces.values < 0
    if backwards.any():
        read_so_far = np.repeat(np.searchsorted(vertex_lines, face_lines), faces.counts)
        corners = np.where(backwards, faces.values + read_so_far, corners)
    return Scan(vertices.leading(3), triangulate(corners, faces.counts))
