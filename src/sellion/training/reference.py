"""Makes the reference face from training scans."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from sellion.batch import attempt
from sellion.errors import DatasetError, SellionError
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply
from sellion.model.parts import Deformable, Reference
from sellion.registration.face import Face
from sellion.registration.fit import Fit, fit
from sellion.registration.normalize import normalize
from sellion.registration.surface import Surface
from sellion.scans.scan import Scan

_GRID = HeightMap.empty(-75, -100, 1.25, (153, 121))
_FINE_GRID, _ABSTRACTION_MM = HeightMap.empty(-75, -100, 0.78, (245, 193)), 2.0
_MOST_VERTICES = 100_000


class Outline(NamedTuple):
    forehead_mm: float  # above the root of the nose
    width: float  # against the distance between the outer corners of the eyes


_OUTLINE = Outline(forehead_mm=30, width=1.42)


def average_face(deformable: Deformable, fits: Sequence[Fit]) -> Reference:
    surfaces, landmarks = [one.surface for one in fits], [one.landmarks for one in fits]
    return _linked(deformable, *average_surface(surfaces, landmarks, _OUTLINE))


def one_face(deformable: Deformable, fits: Sequence[Fit]) -> Reference:
    """As Russ et al.'s: one person's face, smoothed and cropped, with about 23,000 vertices."""
    clearest = max(fits[:20], key=lambda one: one.coverage)
    pose = np.linalg.inv(clearest.rigid_surface_from_face)
    marks = apply(pose, clearest.landmarks)
    heights = _FINE_GRID.drawn(*clearest.surface.heights.bridged(45).mesh(), pose).bridged(45)
    seen = np.isfinite(heights.z)
    weights = ndimage.gaussian_filter(seen.astype(np.float32), _ABSTRACTION_MM / heights.pitch)
    z = ndimage.gaussian_filter(np.nan_to_num(heights.z), _ABSTRACTION_MM / heights.pitch) / np.maximum(weights, 1e-6)
    face = replace(heights, z=z)
    return _linked(deformable, *_cut_out(face, _within(face, marks, _OUTLINE) & (weights > 0.9), marks))


def given_face(face: Face) -> Reference:
    """The user's own mesh as the reference, with its vertices in their order."""
    if face.scan.triangles is None:
        raise DatasetError("a reference face must be a mesh; this file has points only")
    vertices = apply(face.pose.face_from_scan, face.scan.points.reshape(-1, 3)).astype(np.float32)
    if len(vertices) > _MOST_VERTICES or not np.isfinite(vertices).all():
        raise DatasetError(f"a reference face has at most {_MOST_VERTICES:,} vertices, none missing; simplify it")
    triangles = face.scan.triangles
    normals = vertex_normals(vertices, triangles)
    if normals[np.linalg.norm(vertices, axis=1) < 30, 2].sum() < 0:
        triangles = np.ascontiguousarray(triangles[:, ::-1])
    linked = _linked(face.fit.model, vertices, triangles, apply(face.face_from_surface, face.fit.landmarks))
    return replace(linked, is_template=np.array(True))


def _linked(deformable: Deformable, vertices: np.ndarray, triangles: np.ndarray, landmarks: np.ndarray) -> Reference:
    """Ties each vertex to the deformable face, so that a fit carries the whole reference with it."""
    own = fit(deformable, Surface.cut(Scan(vertices, triangles), np.eye(4), 1.0))
    unplaced = apply(np.linalg.inv(own.surface_from_face), vertices)
    distances, carriers = KDTree(own.shape).query(unplaced, 5)
    shares = (1 / (distances[:, :4] + 1.5) - 1 / (distances[:, 4:] + 1.5) + 1e-6).astype(np.float32)
    shares /= shares.sum(1, keepdims=True)
    reference = Reference(vertices, triangles, landmarks, carriers[:, :4].astype(np.int16), shares, unplaced)
    return replace(reference, rest=reference.deformed(deformable.mean - own.shape))


def average_surface(
    surfaces: Sequence[Surface], landmarks: Sequence[np.ndarray], outline: Outline
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertices, triangles and landmarks of the smooth, symmetric average of scans normalised by Zhou et al."""
    images, marks = [], []
    for surface, points in zip(surfaces, landmarks, strict=True):
        pose = attempt(lambda surface: normalize(surface.heights, surface.size), surface)
        if not isinstance(pose, SellionError):
            image = _GRID.drawn(*surface.heights.bridged(30).mesh(), pose).z
            images += [image, image[:, ::-1]]
            marks.append(apply(pose, points))
    if not marks:
        raise DatasetError("no scan shows a nose from the front, so no reference face can be made; add frontal scans")
    mean_marks = np.mean(marks, 0).astype(np.float32)

    # The median passes over hair and hands; where scans still disagree, or few reach, the face ends.
    stack = np.ma.masked_invalid(images)
    z = np.ma.median(stack, 0).filled(-100)
    spread = np.ma.median(np.abs(stack - z), 0).filled(99)
    face = replace(_GRID, z=ndimage.gaussian_filter(z, 1.2).astype(np.float32))
    agreed = (stack.count(0) > 0.6 * len(images)) & (spread < 7)
    return _cut_out(face, _within(face, mean_marks, outline) & agreed, mean_marks)


def _within(face: HeightMap, marks: np.ndarray, outline: Outline) -> np.ndarray:
    """The cells inside the outline, but for steep ones away from the nose."""
    x, y = face.x, face.y[:, None]
    top, bottom = marks[1, 1] + outline.forehead_mm, marks[3, 1] - 10
    across, along = x / (outline.width * marks[6, 0]), (2 * y - top - bottom) / (top - bottom)
    steep = np.hypot(*np.gradient(face.z, face.pitch)) > 2.2
    return (np.abs(across) ** 2.6 + np.abs(along) ** 2.6 < 1) & ~(steep & (np.hypot(x, y) > 45))


def _cut_out(face: HeightMap, usable: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mesh of the usable cells, with a smooth edge, and the landmarks on it."""
    usable = ndimage.gaussian_filter(ndimage.binary_fill_holes(usable).astype(float), 3.75 / face.pitch) > 0.55
    vertices, triangles = face.mesh()
    kept, triangles = np.unique(triangles[usable.ravel()[triangles].all(1)], return_inverse=True)
    if len(kept) < 1000:
        raise DatasetError("the scans share too little of the face to make a reference; add whole, frontal scans")
    return vertices[kept], triangles.reshape(-1, 3).astype(np.int32), face.nearest(marks)
