"""Pools head models that have different meshes, so that one person can take after all of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial import KDTree

from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply, procrustes
from sellion.model.parts import LANDMARKS
from sellion.simulation.heads import FURTHER_MARKS, Heads
from sellion.simulation.people import farthest_points

# Models agree on where eyelids and lips are. Their other marks are matters of convention, so the first model's hold.
_ON_AN_EDGE = np.array(
    [name.startswith(("endo", "exo", "chei")) for name in LANDMARKS] + [n >= 36 for n in FURTHER_MARKS]
)


def pooled(models: Sequence[Heads]) -> list[Heads]:
    """Each model that has expressions, with every model's identity modes, and the average of their mean heads."""
    models = [_aligned(model, models[0]) for model in models]
    return [_with_others(model, models) for model in models if model.expression.any()]


def _aligned(model: Heads, first: Heads) -> Heads:
    own, theirs = (heads.mean[heads.marks[: len(LANDMARKS)]] for heads in (model, first))
    pose = procrustes(own, theirs)[0]
    linear = pose[:3, :3].T.astype(np.float32)
    return replace(
        model, mean=apply(pose, model.mean), identity=model.identity @ linear, expression=model.expression @ linear
    )


def _with_others(own: Heads, models: Sequence[Heads]) -> Heads:
    places = [own.mean if other is own else _warped(own, other) for other in models]
    modes = [own.identity if other is own else _carried(other, at) for other, at in zip(models, places, strict=True)]
    mean = np.mean(places, 0)
    # The models' means differ as populations do.
    modes = [np.concatenate([some, [0.7 * (at - mean)]]) for some, at in zip(modes, places, strict=True)]
    conventional = KDTree(places[0]).query(models[0].mean[models[0].marks])[1]
    marks = np.where(_ON_AN_EDGE, own.marks, conventional)
    return replace(
        own,
        mean=mean - mean[marks[0]],
        identity=np.concatenate(modes),
        sources=np.repeat(np.arange(len(modes)), list(map(len, modes))),
        marks=marks,
    )


def _warped(own: Heads, other: Heads) -> np.ndarray:
    """The vertices of `own`, moved smoothly onto the other's mean face."""
    anchors, targets = own.mean[own.marks[_ON_AN_EDGE]], other.mean[other.marks[_ON_AN_EDGE]]
    _, y, z = own.mean.T
    front = np.flatnonzero((z > -110) & (y > -100) & (y < 110))
    sites = front[farthest_points(own.mean[front], 1200)]
    own_normals, normals = (vertex_normals(heads.mean, heads.triangles) for heads in (own, other))
    tree, moved = KDTree(np.c_[other.mean, 8 * normals]), own.mean[sites]
    for smoothing in (300, 100, 30, 10, 4):
        distances, near = tree.query(np.c_[moved, 8 * own_normals[sites]])
        feet = moved + normals[near] * ((other.mean[near] - moved) * normals[near]).sum(1, keepdims=True)
        start, end = np.r_[anchors, own.mean[sites][distances < 9]], np.r_[targets, feet[distances < 9]]
        field = RBFInterpolator(start, end - start, kernel="linear", smoothing=smoothing)
        moved = own.mean[sites] + field(own.mean[sites])
    return (own.mean + field(own.mean)).astype(np.float32)


def _carried(model: Heads, places: np.ndarray) -> np.ndarray:
    """The model's identity modes at `places` on its mean head."""
    distances, near = KDTree(model.mean).query(places, 8)
    shares = (1 / (distances + 0.5) - 1 / (distances[:, -1:] + 0.6)).astype(np.float32)
    shares /= shares.sum(1, keepdims=True)
    return np.array([np.einsum("vk,vkc->vc", shares, mode[near]) for mode in model.identity])
