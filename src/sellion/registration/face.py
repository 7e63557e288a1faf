"""A face found in a scan."""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sellion.errors import NoFaceError
from sellion.geometry.closest import Closest
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.rigid import apply, into_frame
from sellion.model.parts import LANDMARKS, Reference
from sellion.registration.fit import Fit
from sellion.registration.mesh import Mesh, on_atlas, on_reference, surface_of
from sellion.registration.normalize import normalize
from sellion.registration.quality import Quality, is_clipped, too_far, too_near
from sellion.registration.surface import BOX, front_of
from sellion.results import Frames
from sellion.scans.scan import Scan
from sellion.scans.units import Unit, millimetres

_TIP_LEEWAY_MM = 4.0
_NOISIEST_MM2 = 4.0  # noise times spacing, for one frame: beyond it, most people would not match themselves


@dataclass(frozen=True)
class Pose:
    """The head's angles in degrees, all 0 when it faces +z with y up or, in a depth image, faces the camera upright."""

    yaw: float  # towards its own left
    pitch: float  # downwards
    roll: float  # towards its right shoulder
    face_from_scan: np.ndarray  # 4 x 4, from the frame and unit of `Face.landmarks` to the face frame in mm

    @classmethod
    def of(cls, face_from_scan: np.ndarray, in_camera_frame: bool) -> "Pose":
        axes = face_from_scan[:3, :3].T / np.linalg.norm(face_from_scan[0, :3])
        if in_camera_frame:
            axes = axes * [[1], [-1], [-1]]
        radians = (
            math.asin(np.clip(-axes[2, 0], -1, 1)),
            math.atan2(axes[2, 1], axes[2, 2]),
            math.atan2(axes[1, 0], axes[0, 0]),
        )
        yaw, pitch, roll = map(math.degrees, radians)
        return cls(yaw, pitch, roll, face_from_scan)


@dataclass(frozen=True, eq=False)
class Face:
    unit: Unit  # of the scan: given, or found
    fit: Fit = field(repr=False)
    scan: Scan = field(repr=False)
    surface_from_scan: np.ndarray = field(repr=False)
    reference: Reference = field(repr=False)
    by_landmarks: bool = False  # placed by the user, so nothing has judged that it is a face
    frames: Frames | None = None  # of the burst that it was fused from; `scan` is then the fused surface
    step: Unit | None = None  # where the unit is unknown: the one in which it has the average adult's size

    @property
    def unit_mm(self) -> float:
        return millimetres(self.step or self.unit)

    @cached_property
    def nose(self) -> np.ndarray:
        """About where the tip is: in the scan's frame, in mm."""
        return np.linalg.solve(self.surface_from_scan, self.fit.surface_from_face[:, 3])[:3] * self.unit_mm

    @cached_property
    def quality(self) -> Quality:
        return Quality.of(self.fit)

    @cached_property
    def surface_landmarks(self) -> np.ndarray:
        """(12, 3) in the surface's frame. The nose tip is the place of greatest curvature, where the scan shows it."""
        points, surface = self.fit.landmarks.astype(float), self.fit.surface
        with suppress(NoFaceError):
            tip = np.linalg.inv(normalize(surface.heights, self.fit.size))[:3, 3]
            if np.linalg.norm(tip - points[0]) < _TIP_LEEWAY_MM:
                points[0] = tip
        return points

    @cached_property
    def face_from_surface(self) -> np.ndarray:
        """The rigid transform into the face frame: the fitted face's axes, with the nose tip at the origin."""
        return into_frame(self.fit.surface_from_face[:3, :3].T / self.fit.size, self.surface_landmarks[0])

    @cached_property
    def landmarks(self) -> dict[str, np.ndarray]:
        """x, y, z by name, in the scan's own frame and unit. For a depth image: the camera frame, in mm."""
        points = apply(np.linalg.inv(self._surface_from_reported), self.surface_landmarks)
        return dict(zip(LANDMARKS, points, strict=True))

    @cached_property
    def pose(self) -> Pose:
        return Pose.of(self.face_from_surface @ self._surface_from_reported, self.scan.camera is not None)

    @cached_property
    def mesh(self) -> Mesh:
        """On the template or, where the model has a reference face of the user's own, on that. Made on first use."""
        if not self.reference.is_template:
            return self.standard_mesh
        return on_reference(self.reference, self.fit, self.scan, self.surface_from_scan, self.face_from_surface)

    @cached_property
    def standard_mesh(self) -> Mesh:
        """On the template, whatever the model."""
        return on_atlas(self.closest, apply(self.face_from_surface, self.fit.landmarks), self.fit.size)

    @cached_property
    def closest(self) -> Closest:
        """Finds the closest places on the scan itself, in the face frame."""
        return surface_of(self.scan, self.face_from_surface @ self.surface_from_scan, self.fit.size)

    def range_image(self, pitch_mm: float = 1.0) -> np.ndarray:
        """(H, W) float32: z in mm in the face frame, as seen from the front with the top row first. NaN is missing.

        It is 192 mm high and 160 wide, with the nose tip 88 mm below the top row and 80 mm from the first column.
        """
        return self._frontal(pitch_mm).z[::-1].copy()

    def normal_image(self, pitch_mm: float = 1.0) -> np.ndarray:
        """(H, W, 3) float32: the unit normals of `range_image` in the face frame. NaN is missing."""
        image = self._frontal(pitch_mm)
        rise, run = np.gradient(image.smoothed().z, pitch_mm)
        normals = np.dstack([-run, -rise, 1 + 0 * image.z])[::-1]
        return (normals / np.linalg.norm(normals, axis=2, keepdims=True)).astype(np.float32)

    def _frontal(self, pitch_mm: float) -> HeightMap:
        if not 0.2 <= pitch_mm <= 8:
            raise ValueError(f"a pixel's side lies between 0.2 and 8 mm; got {pitch_mm}")
        rows, columns = round(192 / pitch_mm), round(160 / pitch_mm)
        left, bottom = -round(80 / pitch_mm), round(88 / pitch_mm) - rows + 1
        cells = np.array([[left, bottom], [left + columns - 0.5, bottom + rows - 0.5]])
        box = np.c_[cells * pitch_mm, BOX[:, 2]]
        return front_of(self.scan, self.face_from_surface @ self.surface_from_scan, pitch_mm, box)[0]

    def require_in_range(self) -> None:
        """Raises NoFaceError if a depth camera stood too near or too far for a match to be likely."""
        if self.scan.camera:
            surface = self.fit.surface
            camera_from_surface = np.linalg.inv(self.surface_from_scan) * self.unit_mm
            if is_clipped(surface.heights.points(), camera_from_surface, self.nose):
                raise too_near()
            if surface.noise_mm * surface.spacing_mm > _NOISIEST_MM2:
                raise too_far()

    def summary(self) -> dict[str, Any]:
        """The unit, pose, quality and landmarks as plain values, ready for JSON."""
        camera = self.scan.camera
        return {
            "unit": self.unit,
            "camera": camera and asdict(camera) | {"distortion": list(camera.distortion)},
            "pose": asdict(self.pose) | {"face_from_scan": self.pose.face_from_scan.tolist()},
            "quality": asdict(self.quality),
            "landmarks": {name: point.tolist() for name, point in self.landmarks.items()},
        } | ({"frames": asdict(self.frames)} if self.frames else {})

    @property
    def _surface_from_reported(self) -> np.ndarray:
        step = self.unit_mm if self.scan.camera else 1
        return self.surface_from_scan / [step, step, step, 1]
