"""Russ et al.'s correspondence (their section 3.2): one point on the face for each vertex of the reference."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import scipy

from sellion.geometry.heightmap import HeightMap
from sellion.geometry.icp import advance, equations, measure, solve
from sellion.geometry.mending import mend
from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply, procrustes
from sellion.model.parts import LANDMARKS, Reference
from sellion.registration.fit import Fit

FEATURES = [
    LANDMARKS.index(name)
    for name in ("pronasale", "endocanthion_left", "endocanthion_right", "alare_left", "alare_right")
]
_MOUTH = [LANDMARKS.index(f"cheilion_{side}") for side in ("left", "right")]
_STRETCHED = {"off": [0, 0, 0], "vertical": [0, 1, 0], "all": [1, 1, 1]}
_SPHERE_MM = 105.0
_STRAY_MM = 4.0  # how far the normal's match may be from the nearest point
_REACH_MM = 16.0
_ICP_WIDTHS_MM = (3.5, 2.5, 2.0, 2.0)
_MOST_ICP_STEPS, _SETTLED_MM = 100, 1e-3
_NO_MODES = np.zeros((0, 3, 0), np.float32)

Scaling = Literal["off", "vertical", "all"]
Search = Literal["normal", "nearest"]


class Procedure(NamedTuple):
    """The choices that principal components are learned with, and must then be used with."""

    # What gives the vertical scale: the fitted face's size, or the distance from the eyes to the mouth or the nose tip.
    # The last is short, and says more about the nose than about the face.
    scale: Literal["size", "mouth", "nose"] = "size"
    icp: Literal["plane", "point"] = "plane"
    # About the nose tip, a change of size also shifts the whole face, and so outweighs all other differences.
    origin: Literal["centroid", "tip"] = "centroid"


PUBLISHED = Procedure("mouth", "point", "tip")


def correspond(
    reference: Reference,
    fit: Fit,
    procedure: Procedure,
    scaling: Scaling = "vertical",
    search: Search = "normal",
    landmarks: np.ndarray | None = None,
) -> np.ndarray:
    """The (V, 3) matches on the reference's axes, at their own size. `landmarks` replace those of the fit."""
    landmarks = fit.landmarks if landmarks is None else landmarks
    ratios = _ratios(reference, landmarks, fit.size, procedure.scale)
    stretch, face = (ratios.clip(0.5, 1.6) ** _STRETCHED[scaling]).astype(np.float32), fit.surface.heights
    features = landmarks[FEATURES]
    pose, _ = procrustes(reference.landmarks[FEATURES], features)
    tip = reference.landmarks[0]
    vertices = (reference.vertices - tip) * stretch + tip
    normals = vertex_normals(vertices, reference.triangles)

    x, y, _ = apply(pose, vertices[::16]).T
    face = _segmented(face.cropped(x.min() - 15, x.max() + 15, y.min() - 15, y.max() + 15), features[0])

    if procedure.icp == "plane":
        pose = _point_to_plane(face, pose, vertices, normals)
    else:
        pose = _point_to_point(face, pose, vertices)

    placed = apply(pose, vertices)
    matches = face.along(placed, normals @ pose[:3, :3].T.astype(np.float32)) if search == "normal" else placed * np.nan
    doubtful = np.flatnonzero(~(_lengths(matches - placed) < _STRAY_MM / 2))
    nearest = face.nearest(placed[doubtful])
    strayed = ~(_lengths(matches[doubtful] - nearest) < _STRAY_MM)
    matches[doubtful[strayed]] = nearest[strayed]
    points = apply(np.linalg.inv(pose), settle(placed, matches, reference.ring, 1.5)[0])
    return points - points.mean(0) if procedure.origin == "centroid" else points


def _ratios(reference: Reference, landmarks: np.ndarray, size: float, scale: str) -> np.ndarray:
    """Of the face to the reference, along x, y and z."""
    if scale == "size":
        return np.full(3, size / reference.size)
    pose, _ = procrustes(reference.landmarks[FEATURES], landmarks[FEATURES])
    return _spans(apply(np.linalg.inv(pose), landmarks), scale) / _spans(reference.landmarks, scale)


def _point_to_plane(face: HeightMap, pose: np.ndarray, vertices: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """A few robust steps, on some of the vertices."""
    every = max(len(vertices) // 600, 1) | 1
    some, their_normals = vertices[::every].copy(), normals[::every].copy()
    for width in _ICP_WIDTHS_MM:
        residuals, inliers = measure(face, pose, some, their_normals, np.full(len(some), width, np.float32))
        matrix, pull = equations(some, their_normals, _NO_MODES, 0, residuals, inliers)
        pose = advance(pose, solve(matrix[:6, :6], pull[:6], np.ones(6)))
    return pose


def _point_to_point(face: HeightMap, pose: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """Besl and McKay's ICP, which the paper cites: every vertex, until the root mean square error stops falling."""
    error = np.inf
    for _ in range(_MOST_ICP_STEPS):
        placed = apply(pose, vertices)
        nearest = face.nearest(placed)
        seen = np.isfinite(nearest[:, 2])
        if seen.sum() < 3:
            break
        pose, last, error = procrustes(vertices[seen], nearest[seen])[0], error, _rms(nearest[seen] - placed[seen])
        if last - error < _SETTLED_MM:
            break
    return pose


def settle(
    vertices: np.ndarray, matches: np.ndarray, ring: np.ndarray, tolerance_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """The matches with missing and stray ones mended from their neighbours, and which were left as measured."""
    moves = matches - vertices
    moves[_lengths(moves) > _REACH_MM] = np.nan
    moves, measured = mend(moves, ring, tolerance_mm)
    return vertices + moves, measured


def _segmented(face: HeightMap, nose: np.ndarray) -> HeightMap:
    """The face cut out by a sphere, cleared of loose pieces, bridged and smoothed."""
    inside = (face.x - nose[0]) ** 2 + (face.y[:, None] - nose[1]) ** 2 + (face.z - nose[2]) ** 2 < _SPHERE_MM**2
    cliff = np.zeros_like(inside)
    cliff[1:] = np.abs(np.diff(face.z, axis=0)) > 8
    cliff[:, 1:] |= np.abs(np.diff(face.z, axis=1)) > 8
    pieces, _ = scipy.ndimage.label(inside & ~cliff)
    areas = np.bincount(pieces.ravel())
    areas[0] = 0
    kept = (areas > 0.15 * areas.max())[pieces]
    return replace(face, z=np.where(kept, face.z, np.float32(np.nan))).bridged(45).smoothed()


def _spans(landmarks: np.ndarray, scale: str) -> np.ndarray:
    """The distance between the inner eye corners, that from them down to the mouth or nose tip, and their depth."""
    tip, eyes = landmarks[0], landmarks[FEATURES[1:3]]
    down = np.linalg.norm((eyes - landmarks[_MOUTH]).mean(0)) if scale == "mouth" else _lengths(eyes - tip).mean()
    return np.array([np.linalg.norm(eyes[0] - eyes[1]), down, abs(tip[2] - eyes[:, 2].mean())])


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def _rms(vectors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(_lengths(vectors) ** 2)))
