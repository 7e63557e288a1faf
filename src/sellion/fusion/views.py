"""What one frame shows of a face, aligned to a fit that guides it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sellion.geometry import icp
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.icp import POSE_TERMS
from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import rigid_part, transform
from sellion.geometry.selection import select
from sellion.geometry.splat import front
from sellion.registration.fit import OVERLAP, Fit
from sellion.registration.quality import is_clipped
from sellion.registration.surface import BOX, blank, roughness_mm
from sellion.scans.camera import Camera
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, millimetres

ROUGH = blank(3.0)
_ROUGH_POINTS = 9000
_MARGIN = np.array([[-12.0, -12, -25], [12, 12, 40]])  # about the surface's box, for a head that has moved
_MODES = 32
_FROM_AFAR, _FROM_NEAR = ((200, 7.0), (250, 2.5), (250, 1.0), (600, 0.4)), ((800, 0.4),)  # vertices, widening in mm
_POSE_STIFFNESS, _LOCKED = np.array([10, 10, 10, 0.003, 0.003, 0.003, 1e9]), 1e6
_FINEST_MM = 0.15
_LASTING = 0.1  # the share of a camera's variance that no number of frames removes
COARSEST = 3.3  # with more `coarseness`, most people would not match themselves


@dataclass(frozen=True, eq=False)
class View:
    """A frame's points around the face, in mm, in the frame that they were cut in."""

    points: np.ndarray  # (N, 3) float32
    rough: HeightMap
    noise_mm: float  # of the rough range image
    cut_from_scan: np.ndarray
    unit: Unit
    camera: Camera | None
    face_from_cut: np.ndarray  # rigid
    inlier_share: float = 0  # how much of what the guide saw is there, and fits
    expression: float = 0  # how far from rest
    identity: np.ndarray = field(default_factory=lambda: np.zeros(0))  # leading weights of identity, from this frame

    @classmethod
    def cut(cls, scan: Scan, unit: Unit, face_from_scan: np.ndarray) -> "View":
        points = scan.inside(face_from_scan, BOX + _MARGIN)
        rough = _rough(points, np.eye(4))
        noise = math.hypot(roughness_mm(rough), _FINEST_MM)
        return cls(points, rough, noise, face_from_scan, unit, scan.camera, np.eye(4))

    @cached_property
    def face_from_scan(self) -> np.ndarray:
        return self.face_from_cut @ self.cut_from_scan

    @cached_property
    def camera_from_face(self) -> np.ndarray:
        """Rigid, in mm."""
        return transform(np.eye(3) * millimetres(self.unit)) @ np.linalg.inv(self.face_from_scan)

    @property
    def nose(self) -> np.ndarray:
        """In mm, in the scan's frame."""
        return self.camera_from_face[:3, 3]

    @property
    def sensor(self) -> np.ndarray:
        """Where the camera stood, in the face's frame."""
        return self.face_from_scan[:3, 3]

    @property
    def turned_degrees(self) -> float:
        return math.degrees(math.atan2(math.hypot(*self.sensor[:2]), self.sensor[2])) if self.camera else 0

    @property
    def unrest(self) -> float:
        """How far the face is from one at rest and seen square on."""
        return self.expression + self.turned_degrees / 30

    @property
    def pixel_mm(self) -> float:
        return self.nose[2] / self.camera.fx if self.camera else 1

    @property
    def is_clipped(self) -> bool:
        return bool(self.camera) and is_clipped(self.points, self.camera_from_face @ self.face_from_cut, self.nose)

    def frontal(self) -> np.ndarray:
        """The rough heights in the face's frame."""
        return _rough(self.points, self.face_from_cut).z


def coarseness(views: Sequence[View]) -> float:
    """The error that fusing these views would leave, in mm, times the width of a pixel, over which it is shared."""
    variances = np.array([view.noise_mm * view.pixel_mm for view in views]) ** 2
    lasting = _LASTING * np.average(variances, weights=variances**-2)
    return math.sqrt(lasting + (1 - _LASTING) / (1 / variances).sum())


class Guide:
    """A fitted face, to which frames are aligned. Its expression follows theirs, so that a smile moves no head."""

    def __init__(self, found: Fit) -> None:
        self.fit = found
        self._normals = vertex_normals(found.shape, found.model.triangles)
        self._is_identity = found.model.is_identity[:_MODES]
        self._weights = found.inliers + np.float32(0.05)

    def aligned(self, view: View, *, from_afar: bool) -> View:
        found, model, is_identity = self.fit, self.fit.model, self._is_identity
        pose = np.linalg.inv(view.face_from_cut) @ transform(np.eye(3) * found.size)
        spread = np.sqrt(model.residual_mm**2 + np.float32(view.noise_mm**2))
        *first, last = _FROM_AFAR if from_afar else _FROM_NEAR
        for vertices, widening_mm in (*first, last):
            count, sigmas = len(is_identity) * (vertices == last[0]), spread[:vertices] + np.float32(widening_mm)
            residuals, inliers = icp.measure(view.rough, pose, found.shape[:vertices], self._normals, sigmas)
            precisions = inliers * self._weights[:vertices] * np.float32(OVERLAP) / sigmas**2
            matrix, pull = icp.equations(found.shape, self._normals, model.modes, count, residuals, precisions)
            step = icp.solve(matrix, pull, np.append(_POSE_STIFFNESS, np.where(is_identity, _LOCKED, 1)[:count]))
            pose = icp.advance(pose, step[:6])
        weights = (
            found.weights[:count] + icp.solve(matrix, pull, np.append(_POSE_STIFFNESS, np.ones(count)))[POSE_TERMS:]
        )
        return replace(
            view,
            face_from_cut=np.linalg.inv(rigid_part(pose)),
            inlier_share=float(inliers @ self._weights[:vertices] / self._weights[:vertices].sum()),
            expression=float(np.linalg.norm(weights[~is_identity])),
            identity=weights[is_identity],
        )


def _rough(points: np.ndarray, matrix: np.ndarray) -> HeightMap:
    return front(ROUGH, select(points, matrix, BOX + _MARGIN, _ROUGH_POINTS), np.eye(4))
