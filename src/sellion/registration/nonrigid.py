"""Fits the template to a scan's own surface, by Gaussian process regression (Lüthi et al. 2018).

A face is the template, plus the ways in which people differ, plus a smooth field that may move any part in any
direction. Only distances along the normals are seen, so the sliding is what those two make most likely.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sellion.geometry.closest import Closest
from sellion.geometry.icp import solve
from sellion.geometry.mending import mend
from sellion.geometry.raster import vertex_normals
from sellion.model.atlas import Atlas
from sellion.model.parts import LANDMARKS


class _Round(NamedTuple):
    vertices: int
    fields: int  # of the smooth field's basis
    sigma_mm: float  # of a distance; one several times as large is taken for hair or a hole
    reach_mm: float
    landmarks_mm: float = np.inf  # how far the face fit's landmarks may be off


_ROUNDS = (
    _Round(500, 0, 3.0, 14, 3),
    _Round(700, 0, 1.5, 10, 3),
    _Round(1000, 30, 1.0, 8),
    _Round(1600, 70, 1.0, 6),
    _Round(3000, 180, 1.0, 4),
)
_FIELD = ((35.0, 2.0), (18.0, 2.0), (9.0, 1.0))  # Gaussian kernels: the width and the amplitude, in mm
# A chin or a nose often lies to one side as a whole: its landmark, and the width of what goes with it.
_DEVIATIONS, _DEVIATION_MM = (("pogonion", 18), ("pogonion", 28), ("pogonion", 45), ("pronasale", 16)), 6
_OUTLIER = 4.0
_POSE_SPREADS = np.array([0.05] * 3 + [5] * 3 + [0.05], np.float32)  # radians, mm and log size
_SNAP_MM, _STRAY_MM = 3.0, 1.5


class _Basis(NamedTuple):
    modes: np.ndarray  # (V, 3, M): pose and size, then people
    by_row: np.ndarray  # (M, 3 V)
    fields: np.ndarray  # (V, K), the broadest first, each for x, y and z alike


def fit_atlas(atlas: Atlas, closest: Closest, landmarks: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """The vertices on a scan in the face frame, and which of them are measured. `landmarks` are the LANDMARKS."""
    basis, marks = _basis(atlas), [atlas.landmarks[name] for name in LANDMARKS]
    start = atlas.vertices * np.float32(size)
    count, most_fields = basis.modes.shape[2], basis.fields.shape[1]
    weights, shape = np.zeros(count + 3 * most_fields, np.float32), start

    def moved(step: np.ndarray) -> np.ndarray:
        weights[: len(step)] += step
        return start + (weights[:count] @ basis.by_row).reshape(-1, 3) + basis.fields @ weights[count:].reshape(-1, 3)

    def of_landmarks(sigma_mm: float) -> tuple[np.ndarray, np.ndarray]:
        rows = basis.modes[marks].reshape(-1, count) / sigma_mm
        return rows.T @ rows, rows.T @ (landmarks - shape[marks]).ravel() / sigma_mm

    shape = moved(solve(*of_landmarks(2.0), np.ones(count)))
    for vertices, fields, sigma_mm, reach_mm, landmarks_mm in _ROUNDS:
        normals = vertex_normals(shape, atlas.triangles)[:vertices]
        distances = _along(normals, closest(shape[:vertices], reach_mm) - shape[:vertices])
        roots = np.nan_to_num(1 / (1 + (distances / (_OUTLIER * sigma_mm)) ** 2) / sigma_mm)
        normals *= roots[:, None]
        rows = np.empty((vertices, count + 3 * fields), np.float32)
        rows[:, :count] = (normals[:, None] @ basis.modes[:vertices])[:, 0]
        for axis in range(3):
            rows[:, count + axis :: 3] = basis.fields[:vertices, :fields] * normals[:, axis, None]
        matrix, pull = rows.T @ rows, rows.T @ (np.nan_to_num(distances) * roots) - weights[: rows.shape[1]]
        own_matrix, own_pull = of_landmarks(landmarks_mm)
        matrix[:count, :count] += own_matrix
        pull[:count] += own_pull
        shape = moved(solve(matrix, pull, np.ones(len(pull))))
    return _snapped(atlas, closest, shape)


def _snapped(atlas: Atlas, closest: Closest, shape: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex on the surface, or else moved as its neighbours are."""
    moves = closest(shape, _SNAP_MM) - shape
    moves[np.isnan(_along(vertex_normals(shape, atlas.triangles), moves))] = np.nan
    moves, measured = mend(moves, atlas.ring, _STRAY_MM)
    return shape + moves, measured


def _along(normals: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """NaN for a move that is mostly sideways, as to the rim of a hole."""
    distances = np.einsum("ij,ij->i", normals, moves)
    return np.where(np.einsum("ij,ij->i", moves, moves) < 2 * distances**2 + 1, distances, np.float32(np.nan))


@lru_cache(2)
def _basis(atlas: Atlas) -> _Basis:
    vertices = atlas.vertices
    offsets, axes = vertices - vertices.mean(0), np.eye(3, dtype=np.float32)
    pose = [*(np.cross(axis, offsets) for axis in axes), *(axis + 0 * offsets for axis in axes), offsets]
    aside = [
        np.exp(-((vertices - vertices[atlas.landmarks[name]]) ** 2).sum(1, keepdims=True) / (2 * width**2)) * axes[0]
        for name, width in _DEVIATIONS
    ]
    modes = np.concatenate(
        [np.array(pose) * _POSE_SPREADS[:, None, None], np.array(aside) * _DEVIATION_MM, atlas.modes_mm]
    )
    # Nyström's approximation, from a prefix of the vertices.
    nodes = vertices[:500]
    squares = (vertices**2).sum(1)[:, None] + (nodes**2).sum(1) - 2 * vertices @ nodes.T
    kernel = np.sum([mm**2 * np.exp(np.maximum(-squares / (2 * width**2), -40)) for width, mm in _FIELD], 0)
    energies, vectors = np.linalg.eigh(kernel[: len(nodes)])
    fields = kernel @ (vectors / np.sqrt(energies.clip(1e-6)))[:, ::-1][:, : max(each.fields for each in _ROUNDS)]
    return _Basis(np.ascontiguousarray(modes.transpose(1, 2, 0)), modes.reshape(len(modes), -1), fields)
