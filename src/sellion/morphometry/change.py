"""Where, and by how much, two faces differ."""

import numpy as np

from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply, procrustes
from sellion.registration.face import Face


def distances_mm(a: Face, b: Face) -> np.ndarray:
    """How far `b` stands out from each vertex of `a`'s mesh. NaN where either scan has no measurement."""
    first, second = a.mesh, b.mesh
    both = first.measured & second.measured
    upper = both & (a.reference.vertices[:, 1] > -12)  # which expression moves least
    anchor = upper if upper.sum() >= 3 else slice(None)
    moved = apply(procrustes(second.vertices[anchor], first.vertices[anchor])[0], second.vertices)
    return np.where(both, ((moved - first.vertices) * vertex_normals(first.vertices, first.triangles)).sum(1), np.nan)
