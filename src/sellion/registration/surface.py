"""The face as measured: the one record of a scan that every method works from, and that a gallery keeps."""

import struct
import zlib
from dataclasses import dataclass, replace

import numpy as np

from sellion.errors import ModelError
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.resample import point_spacing, resample
from sellion.geometry.rigid import transform
from sellion.scans.scan import Scan

PITCH_MM = 1.5
BOX = np.array([[-81.0, -105, -115], [81, 90, 45]])  # about the nose tip
_MIDDLE = np.array([[-39.0, -30], [39, 66]])
_STEP_MM = 1 / 64
_EMPTY = -(2**15)
_MAGICS = {True: b"SLF1", False: b"SLU1"}  # by `has_scale`
_HEADER = struct.Struct("<4s2H9f")


@dataclass(frozen=True)
class Surface:
    """A frontal range image in mm, in the frame that the face finder gave."""

    heights: HeightMap
    size: float  # the finder's estimate, against the average adult
    spacing_mm: float  # between the scan's points
    noise_mm: float
    sensor: tuple[float, float, float]  # where a depth camera stood; NaN for any other scan
    has_scale: bool = True  # or else the scan had no unit, and was brought to the average adult's size

    @classmethod
    def cut(cls, scan: Scan, surface_from_scan: np.ndarray, size: float) -> "Surface":
        heights, spacing = front_of(scan, surface_from_scan, PITCH_MM)
        return cls.of(heights, size, spacing, surface_from_scan[:3, 3] if scan.camera else None)

    @classmethod
    def of(cls, heights: HeightMap, size: float, spacing_mm: float, sensor: np.ndarray | None) -> "Surface":
        """Rounded as storage rounds it, so that a stored surface gives the very same template."""
        heights = replace(heights, z=np.round(heights.z / _STEP_MM) * _STEP_MM)
        facts = [size, spacing_mm, roughness_mm(heights), *([np.nan] * 3 if sensor is None else sensor)]
        size, spacing_mm, noise_mm, *place = np.array(facts, np.float32).tolist()
        return cls(heights, size, spacing_mm, noise_mm, tuple(place))

    def with_heights(self, z: np.ndarray) -> "Surface":
        heights = replace(self.heights, z=z)
        return replace(self, heights=heights, noise_mm=roughness_mm(heights))

    def to_bytes(self) -> bytes:
        grid = self.heights
        facts = grid.pitch, grid.left, grid.bottom, self.size, self.spacing_mm, self.noise_mm, *self.sensor
        steps = np.nan_to_num(grid.z / _STEP_MM, nan=_EMPTY).astype("<i2")
        changes = np.diff(steps, axis=0, prepend=np.int16(0)).astype("<i2")
        return _HEADER.pack(_MAGICS[self.has_scale], *grid.z.shape, *facts) + zlib.compress(
            changes.view("u1").reshape(-1, 2).T.tobytes(), 4
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Surface":
        try:
            magic, rows, columns, pitch, left, bottom, size, spacing, noise, *sensor = _HEADER.unpack_from(data)
            if magic not in _MAGICS.values():
                raise ValueError("unknown format")
            planes = np.frombuffer(zlib.decompressobj().decompress(data[_HEADER.size :], 2**20), "u1")
            steps = planes.reshape(2, rows * columns).T.copy().view("<i2").reshape(rows, columns).cumsum(0, np.int16)
        except (struct.error, zlib.error, ValueError) as error:
            raise ModelError(f"a stored face surface is damaged ({error}); restore it from a backup") from error
        z = np.where(steps == _EMPTY, np.nan, steps * _STEP_MM).astype(np.float32)
        return cls(HeightMap(z, pitch, left, bottom), size, spacing, noise, tuple(sensor), magic == _MAGICS[True])


def blank(pitch_mm: float, box: np.ndarray = BOX) -> HeightMap:
    """An empty grid over a box."""
    columns, rows = ((box[1, :2] - box[0, :2]) / pitch_mm).astype(int).tolist()
    return HeightMap.empty(box[0, 0], box[0, 1], pitch_mm, (rows + 1, columns + 1))


def front_of(
    scan: Scan, surface_from_scan: np.ndarray, pitch_mm: float, box: np.ndarray = BOX
) -> tuple[HeightMap, float]:
    """The range image of what lies within a box, by default the face's, and the usual distance between its points."""
    grid = blank(pitch_mm, box)
    corner = box[0] * [1, 1, 0]
    cells_from_scan = transform(np.eye(3) / pitch_mm, -corner / pitch_mm) @ surface_from_scan
    inside = scan.inside(cells_from_scan, (box - corner) / pitch_mm)
    if scan.triangles is None:
        # The gaps in a pixel grid are holes, but a bare cloud may be a mesh's uneven vertices.
        z, spacing = resample(inside, grid.z.shape, pitch_mm, 2.0 if len(scan.shape) == 2 else 3.0)
        z *= pitch_mm
    else:
        z = grid.drawn(scan.points.reshape(-1, 3), scan.triangles, surface_from_scan, box[1, 2]).z
        cell = inside[:, 1].astype(int) * z.shape[1] + inside[:, 0].astype(int)
        spacing = point_spacing(np.bincount(cell, minlength=z.size).reshape(z.shape), pitch_mm)
    z[~((z >= box[0, 2]) & (z <= box[1, 2]))] = np.nan
    return replace(grid, z=z), spacing


def roughness_mm(heights: HeightMap) -> float:
    """The roughness of the middle of the face, from third differences, to which its curves add little."""
    (bottom, left), (top, right) = np.rint((_MIDDLE - BOX[0, :2]) / heights.pitch).astype(int)[:, ::-1]
    changes = np.abs(np.diff(heights.z[bottom : top + 1 : 2, left : right + 1 : 2], 3, axis=0)).ravel()
    changes = np.sort(changes[np.isfinite(changes)])
    return float(changes[len(changes) // 4]) / 1.42 if len(changes) else 0.0
