"""Range sensors, from a laser scanner to a consumer depth camera."""

from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from sellion.geometry.raster import rasterize
from sellion.geometry.rigid import apply
from sellion.scans.camera import Camera
from sellion.simulation.solids import Solid

FRAME = (480, 640)
Range = tuple[float, float]


@dataclass(frozen=True)
class Sensor:
    """A kind of sensor. Each scan draws its own figures from these ranges."""

    focal_px: float
    distance_mm: Range
    noise_mm: Range
    ripple_mm: Range  # noise that neighbouring pixels share
    blur_px: Range
    step_mm: float
    sway_mm: float  # how far the head moves during one sweep
    warp_mm: float  # smooth error of the calibration
    sees_room: bool

    @property
    def camera(self) -> Camera:
        return Camera(self.focal_px, self.focal_px, (FRAME[1] - 1) / 2, (FRAME[0] - 1) / 2)


SENSORS = {
    "laser": Sensor(1950, (1100, 1900), (0.08, 0.4), (0.03, 0.22), (0, 0.3), 0.1, 0.9, 0.1, False),
    "structured": Sensor(1100, (600, 1200), (0.05, 0.3), (0.03, 0.25), (0, 1.3), 0.1, 0.0, 0.25, False),
    "phone": Sensor(440, (280, 600), (0.1, 0.6), (0.15, 0.7), (0.3, 1.2), 1.0, 0.0, 0.7, True),
    "camera": Sensor(600, (420, 1000), (0.3, 1.1), (0.3, 1.2), (0, 0.8), 1.0, 0.0, 0.35, True),
    "time-of-flight": Sensor(365, (480, 850), (0.8, 1.8), (0.1, 0.7), (0.2, 0.7), 1.0, 0.0, 0.6, True),
}


@dataclass(frozen=True)
class Scene:
    """What a sensor at the origin sees along -z, with y up."""

    smooth: list[Solid] = field(default_factory=list)
    hairy: list[Solid] = field(default_factory=list)
    black: list[Solid] = field(default_factory=list)  # these hide what is behind them, and give no reading
    dark: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # (N, 3) spots that return little light

    def __add__(self, other: "Scene") -> "Scene":
        dark = np.concatenate([self.dark, other.dark])
        return Scene(self.smooth + other.smooth, self.hairy + other.hairy, self.black + other.black, dark)

    def moved(self, matrix: np.ndarray) -> "Scene":
        smooth, hairy, black = ([(apply(matrix, v), t) for v, t in of] for of in (self.smooth, self.hairy, self.black))
        return Scene(smooth, hairy, black, apply(matrix, self.dark))


def capture(
    rng: np.random.Generator, scene: Scene, sensor: Sensor, camera: Camera, shape: tuple[int, int]
) -> np.ndarray:
    """A depth image in mm, NaN where the sensor has no reading."""
    smooth, hairy = (render(solids, camera, shape) for solids in (scene.smooth, scene.hairy))
    depth = np.fmin(smooth, hairy)
    is_hair = depth == hairy
    rise, run = np.gradient(depth)
    slope = np.hypot(rise, run) * np.float32(camera.fx) / depth
    seen = slope < rng.uniform(2.2, 6)
    if scene.black:
        seen &= ~(render(scene.black, camera, shape) < depth)
    seen &= ~is_hair | (mottle(rng, shape, rng.uniform(3, 14)) < rng.uniform(-0.6, 2))
    seen &= mottle(rng, shape, rng.uniform(3, 12)) < rng.uniform(2, 6)
    depth, slope = np.where(seen, depth, 0), np.where(seen, slope, 0)
    if (blur := rng.uniform(*sensor.blur_px)) > 0.3:
        depth = ndimage.gaussian_filter(depth, blur) / (ndimage.gaussian_filter(np.float32(seen), blur) + 1e-9)

    error = rng.standard_normal(shape, np.float32) * (1 + slope * np.float32(rng.uniform(0.1, 0.6)))
    error *= rng.uniform(*sensor.noise_mm)
    error += mottle(rng, shape, rng.uniform(2.5, 8)) * rng.uniform(*sensor.ripple_mm)
    error *= np.maximum(depth / sensor.distance_mm[1], 1) ** 1.5
    error += mottle(rng, shape, 110 * camera.fx / sensor.distance_mm[1]) * sensor.warp_mm * rng.random()
    error += is_hair * mottle(rng, shape, rng.uniform(2, 8)) * np.float32(rng.uniform(0.3, 2.2))
    error.ravel()[rng.integers(error.size, size=error.size // 2500)] += rng.normal(0, 20, error.size // 2500)
    rows, columns = np.arange(shape[0], dtype=np.float32)[:, None], np.arange(shape[1], dtype=np.float32)
    for (column, row, nearness), fate in zip(_project(scene.dark, camera), rng.random(len(scene.dark)), strict=True):
        if fate < 0.55:
            across, up = rng.uniform([3, 2], [14, 5]) * camera.fx * nearness
            spot = ((columns - column) / across) ** 2 < 1 - ((rows - row) / up) ** 2
            error[spot] += rng.normal(0, rng.uniform(0.5, 3.5), spot.sum()) if fate < 0.25 else np.nan
    return np.where(seen, np.round((depth + error) / sensor.step_mm) * sensor.step_mm, np.nan)


def render(solids: list[Solid], camera: Camera, shape: tuple[int, int]) -> np.ndarray:
    """The exact depth image of some solids."""
    nearness = np.full(shape, np.nan, np.float32)
    for vertices, triangles in solids:
        rasterize(_project(vertices, camera), triangles, nearness)
    return 1 / nearness


def _project(points: np.ndarray, camera: Camera) -> np.ndarray:
    nearness = 1 / np.where(points[:, 2] < -50, -points[:, 2], np.nan)
    x, y = points[:, 0] * nearness, points[:, 1] * nearness
    return np.stack([camera.cx + camera.fx * x, camera.cy - camera.fy * y, nearness], 1)


def mottle(rng: np.random.Generator, shape: tuple[int, int], grain_px: float) -> np.ndarray:
    """Smooth noise of about unit spread, with features `grain_px` wide."""
    noise = rng.standard_normal([int(side / grain_px) + 3 for side in shape], np.float32)
    for side in shape[::-1]:
        position = (np.arange(side) / grain_px + rng.random()).astype(np.float32)
        cell, blend = position.astype(int), position[:, None] % 1
        noise = noise.T[cell] * (1 - blend) + noise.T[cell + 1] * blend
    return noise * 1.5
