"""A 3D scan in memory."""

import numpy as np
from numpy.typing import ArrayLike

from sellion.scans.camera import Camera
from sellion.scans.units import Unit, parse_unit


class Scan:
    """Points in their own frame and unit, with the triangles or pixel grid that joins them, if any.

    Attributes:
        points: (N, 3) or (H, W, 3), C-contiguous float32 or float64. A missing point holds NaN.
        triangles: (F, 3) C-contiguous int32 indices into the flattened points, all in range; or None.
        unit: "mm", "cm", "m", metres per step, or None until finding the face settles it.
        camera: for a depth image, its calibration. The points are then in the camera frame, in depth steps.
    """

    def __init__(self, points: ArrayLike, triangles: ArrayLike | None = None, unit: Unit | None = None) -> None:
        array = np.asarray(points)
        self.points = np.ascontiguousarray(array, np.float32 if array.dtype == np.float32 else np.float64)
        self.triangles = None if triangles is None else np.ascontiguousarray(triangles, np.int32)
        self.unit = None if unit is None else parse_unit(unit)
        self.camera: Camera | None = None

    @classmethod
    def from_depth(cls, depth: ArrayLike, camera: Camera, unit: Unit | None = None) -> "Scan":
        """A scan from (H, W) distances along the optical axis, where zero, negative and NaN mean no reading."""
        z = np.array(depth, np.float32)
        z[~(z > 0)] = np.nan
        rows, columns = z.shape
        points = np.empty((rows, columns, 3), np.float32)
        points[..., 0] = z * ((np.arange(columns, dtype=np.float32) - camera.cx) / camera.fx)
        points[..., 1] = z * ((np.arange(rows, dtype=np.float32) - camera.cy) / camera.fy)[:, None]
        points[..., 2] = z
        scan = cls(points, unit=unit)
        scan.camera = camera
        return scan
