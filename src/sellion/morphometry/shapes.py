"""The shapes of a set of registered faces: generalised Procrustes analysis, principal components and asymmetry."""

from dataclasses import dataclass

import numpy as np

from sellion.geometry.pca import principal_axes
from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply, procrustes
from sellion.model.atlas import shipped_atlas

_SETTLED_MM, _MOST_ROUNDS = 1e-4, 20
_MIRROR = np.array([-1, 1, 1], np.float32)


@dataclass(frozen=True)
class Shapes:
    mean: np.ndarray  # (V, 3) about its centroid
    aligned: np.ndarray  # (N, V, 3)
    centroid_sizes: np.ndarray  # (N,) mm
    axes: np.ndarray  # (K, V, 3) orthonormal
    scores: np.ndarray  # (N, K)
    shares: np.ndarray  # (K,) of all the variance

    @property
    def from_mean_mm(self) -> np.ndarray:
        """Each face's root mean square distance from the mean."""
        return np.array([np.sqrt(((face - self.mean) ** 2).sum(1).mean()) for face in self.aligned])


@dataclass(frozen=True)
class Asymmetry:
    rms_mm: float  # from each vertex to its place on the mirrored face
    outwards_mm: np.ndarray  # (V,) how far it stands out beyond the mirrored face; NaN unless both sides are measured


def shapes_of(faces: np.ndarray, keep_size: bool, components: int) -> Shapes:
    """From (N, V, 3) vertices. Unless size is kept, each face is scaled to the mean centroid size."""
    aligned = (faces - faces.mean(1, keepdims=True, dtype=float)).astype(np.float32)
    sizes = np.sqrt(np.einsum("ijk,ijk->i", aligned, aligned, dtype=float))
    if not keep_size:
        aligned *= (sizes.mean() / sizes)[:, None, None]
    mean = aligned.mean(0, dtype=float)
    for _ in range(_MOST_ROUNDS):
        for face in aligned:
            face[:] = apply(procrustes(face, mean)[0], face)
        last, mean = mean, aligned.mean(0, dtype=float)
        if np.abs(mean - last).max() < _SETTLED_MM:
            break
    deviations = (aligned - mean.astype(np.float32)).reshape(len(faces), -1)
    varies = np.abs(deviations).max() > 10 * _SETTLED_MM
    axes = principal_axes(deviations, min(components, len(faces) - 1) * varies)[0]
    axes *= np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(1)])[:, None]  # the same signs on every machine
    scores = deviations @ axes.T
    shares = (scores.astype(float) ** 2).sum(0) / np.einsum("ij,ij->", deviations, deviations, dtype=float)
    return Shapes(mean, aligned, sizes, axes.reshape(len(axes), *mean.shape), scores, shares)


def asymmetry_of(vertices: np.ndarray, measured: np.ndarray) -> Asymmetry:
    """Of a face on the standard template, against its mirror image with left and right relabelled."""
    atlas = shipped_atlas()
    mirrored, both = vertices[atlas.mirror] * _MIRROR, measured & measured[atlas.mirror]
    if both.sum() < 3:
        return Asymmetry(np.nan, np.full(len(vertices), np.nan))
    gaps = vertices - apply(procrustes(mirrored[both], vertices[both])[0], mirrored)
    outwards = np.einsum("ij,ij->i", gaps, vertex_normals(vertices, atlas.triangles))
    return Asymmetry(float(np.sqrt((gaps[both] ** 2).sum(1).mean())), np.where(both, outwards, np.nan))
