"""Takes inner surfaces out of a sparse cloud. The hollows of a mouth or eyes show between the points of the skin."""

from dataclasses import replace

import numpy as np
import scipy

from sellion.geometry.rigid import apply
from sellion.registration.face import Face
from sellion.registration.fit import fit
from sellion.registration.surface import Surface
from sellion.scans.scan import Scan

_SPARSE_MM = 2.5  # in a denser cloud, the skin hides what is behind it
_NEIGHBOURS, _BEHIND_MM = 20, 3.0
_LEAST_SHARE = 0.03  # fewer points than this are noise, and no layer


def without_inner_layers(face: Face) -> Face:
    """The face cut again from its outer points. The fit only levels the cloud, so that neighbours can be compared."""
    found, scan = face.fit, face.scan
    if scan.triangles is not None or len(scan.shape) == 2 or found.surface.spacing_mm < _SPARSE_MM:
        return face
    points = apply(face.surface_from_scan, scan.points).astype(np.float32)
    fitted = found.surface.heights.drawn(found.shape, found.model.triangles, found.surface_from_face)
    z, *slopes = fitted.heights(points).T
    heights = (points[:, 2] - z) / np.hypot(1, np.hypot(*slopes))
    over = np.flatnonzero(np.isfinite(heights) & (points[:, 2] > -115))
    if len(over) < _NEIGHBOURS:
        return face
    near = scipy.spatial.KDTree(points[over, :2]).query(points[over, :2], _NEIGHBOURS)[1]
    # The outer layer is at the second highest neighbour, since one may be a spike; but not on what covers the face.
    outer = np.minimum(np.sort(heights[over][near], 1)[:, -2], 2)
    inner = over[heights[over] < outer - _BEHIND_MM]
    if len(inner) < _LEAST_SHARE * len(over):
        return face
    surface = Surface.cut(Scan(np.delete(points, inner, 0)), np.eye(4), found.surface.size)
    return replace(face, fit=fit(found.model, surface))
