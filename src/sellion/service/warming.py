"""Compiles or loads the kernels before the first request, by putting the model's own average face through them."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from sellion import pictures
from sellion.batch import attempt
from sellion.gallery.gallery import Gallery
from sellion.geometry.heightmap import HeightMap
from sellion.model.parts import Reference
from sellion.morphometry.change import change_between
from sellion.recognizer import Recognizer
from sellion.registration.face import Face
from sellion.scans.camera import Camera
from sellion.scans.reading import read
from sellion.scans.scan import Scan
from sellion.scans.writing import write_depth, write_mesh

_PIXELS = 320
_CAMERA = Camera(600, 600, _PIXELS / 2, _PIXELS / 2)
_DISTANCE_MM = 500


def warm(gallery: Gallery) -> None:
    """Nothing is stored."""
    warm_extraction(recognizer := gallery.recognizer)
    for scan in _samples(recognizer.model.reference):
        face = attempt(recognizer.register, scan)
        if isinstance(face, Face):
            attempt(gallery.identify, face)
            pictures.png_bytes(pictures.face_picture(face))
            mesh = face.standard_mesh
            pictures.difference_picture(mesh.vertices, mesh.triangles, change_between(face, face).distances_mm, 1)


def warm_extraction(recognizer: Recognizer) -> None:
    for scan in _samples(recognizer.model.reference):
        attempt(partial(recognizer.compare, scan), [scan, scan])


def _samples(reference: Reference) -> list[Scan]:
    """A depth image, a mesh and a cloud, from binary and text files: the kinds for which the kernels differ."""
    with TemporaryDirectory(prefix="sellion-") as private:
        paths = [Path(private, name) for name in ("depth.png", "mesh.ply", "cloud.ply", "mesh.obj")]
        write_depth(paths[0], _depth_image(reference))
        for path in paths[1:]:
            write_mesh(path, reference.vertices, reference.triangles if path.stem == "mesh" else None)
        return [read(path, camera=_CAMERA) for path in paths]


def _depth_image(reference: Reference) -> np.ndarray:
    x, y, z = reference.vertices.T
    scale = _CAMERA.fx / (_DISTANCE_MM - z)
    pixels = np.c_[_CAMERA.cx + x * scale, _CAMERA.cy - y * scale, z]
    heights = HeightMap.empty(0, 0, 1, (_PIXELS, _PIXELS)).drawn(pixels, reference.triangles, np.eye(4)).z
    return np.nan_to_num(_DISTANCE_MM - heights).round().astype(np.uint16)
