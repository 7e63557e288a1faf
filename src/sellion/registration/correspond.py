"""Russ et al.'s correspondence (their section 3.2): one point on the face for each vertex of the reference."""

from dataclasses import replace

import numpy as np

from sellion.geometry import icp
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.mending import mend
from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply, procrustes
from sellion.model.parts import LANDMARKS, Reference

FEATURES = [
    LANDMARKS.index(name)
    for name in ("pronasale", "endocanthion_left", "endocanthion_right", "alare_left", "alare_right")
]
SCALINGS = {"off": [0, 0, 0], "vertical": [0, 1, 0], "all": [1, 1, 1]}
_SPHERE_MM = 105.0
_STRAY_MM = 4.0  # how far the normal's match may be from the nearest point
_REACH_MM = 16.0
_ICP_WIDTHS_MM = (3.5, 2.5, 2.0, 2.0)
_NO_MODES = np.zeros((0, 3, 0), np.float32)


def correspond(
    reference: Reference, face: HeightMap, landmarks: np.ndarray, scaling: str = "vertical", search: str = "normal"
) -> tuple[np.ndarray, np.ndarray]:
    """The (V, 3) matches in the reference's frame, at their own size, and the transform from that frame to `face`'s."""
    features = landmarks[FEATURES]
    pose, _ = procrustes(reference.landmarks[FEATURES], features)
    stretch = _spans(apply(np.linalg.inv(pose), features)) / _spans(reference.landmarks[FEATURES])
    stretch = (stretch.clip(0.5, 1.6) ** SCALINGS[scaling]).astype(np.float32)
    tip = reference.landmarks[0]
    vertices = (reference.vertices - tip) * stretch + tip
    normals = vertex_normals(vertices, reference.triangles)

    x, y, _ = apply(pose, vertices[::16]).T
    face = _segmented(face.cropped(x.min() - 15, x.max() + 15, y.min() - 15, y.max() + 15), features[0])

    every = max(len(vertices) // 600, 1) | 1
    some, their_normals = vertices[::every].copy(), normals[::every].copy()
    for width in _ICP_WIDTHS_MM:
        residuals, inliers = icp.measure(face, pose, some, their_normals, np.full(len(some), width, np.float32))
        matrix, pull = icp.equations(some, their_normals, _NO_MODES, 0, residuals, inliers)
        pose = icp.advance(pose, icp.solve(matrix[:6, :6], pull[:6], np.ones(6)))

    placed = apply(pose, vertices)
    matches = face.along(placed, normals @ pose[:3, :3].T.astype(np.float32)) if search == "normal" else placed * np.nan
    doubtful = np.flatnonzero(~(_lengths(matches - placed) < _STRAY_MM / 2))
    nearest = face.nearest(placed[doubtful])
    strayed = ~(_lengths(matches[doubtful] - nearest) < _STRAY_MM)
    matches[doubtful[strayed]] = nearest[strayed]
    return apply(np.linalg.inv(pose), settle(placed, matches, reference.ring, 1.5)[0]), pose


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
    from scipy import ndimage

    inside = (face.x - nose[0]) ** 2 + (face.y[:, None] - nose[1]) ** 2 + (face.z - nose[2]) ** 2 < _SPHERE_MM**2
    cliff = np.zeros_like(inside)
    cliff[1:] = np.abs(np.diff(face.z, axis=0)) > 8
    cliff[:, 1:] |= np.abs(np.diff(face.z, axis=1)) > 8
    pieces, _ = ndimage.label(inside & ~cliff)
    areas = np.bincount(pieces.ravel())
    areas[0] = 0
    kept = (areas > 0.15 * areas.max())[pieces]
    return replace(face, z=np.where(kept, face.z, np.float32(np.nan))).bridged(45).smoothed()


def _spans(features: np.ndarray) -> np.ndarray:
    """What scales x, y and z: the distance between the inner eye corners, from them to the nose tip, their depth."""
    tip, eyes = features[0], features[1:3]
    return np.array([np.linalg.norm(eyes[0] - eyes[1]), _lengths(eyes - tip).mean(), abs(tip[2] - eyes[:, 2].mean())])


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
