"""The mix of sensors, poses and mishaps that the shipped model is trained on."""

from dataclasses import replace

import numpy as np

from sellion.geometry.rigid import apply
from sellion.scans.scan import Scan
from sellion.simulation.heads import Heads
from sellion.simulation.sensors import SENSORS, Sensor
from sellion.simulation.studio import Shot, Sitting, shoot, shoot_around


def any_sensor(rng: np.random.Generator) -> Sensor:
    shares = {"laser": 0.36, "structured": 0.18, "phone": 0.16, "camera": 0.25, "time-of-flight": 0.05}
    return SENSORS[rng.choice(list(shares), p=list(shares.values()))]


def any_mood(rng: np.random.Generator) -> float:
    return rng.uniform(0.3, 1.15) * (rng.random() < 0.45)


def any_sitting(rng: np.random.Generator, sensor: Sensor, awkward: float) -> Sitting:
    """A close-up that is turned or covered with probability `awkward`, and otherwise near frontal."""
    angles, fate = rng.normal(0, [7, 8, 5]), rng.random()
    if fate < awkward * 0.62:
        angles = np.array([rng.choice([-1, 1]) * rng.uniform(12, 62), *rng.normal(0, [15, 10])])
    return Sitting(sensor, tuple(angles), awkward * 0.58 < fate < awkward, rng.random() < 0.1, close_up=True)


def any_shot(rng: np.random.Generator, heads: Heads, head: np.ndarray, sitting: Sitting, edited: float) -> Shot:
    """A depth image or, with probability `edited`, a cloud as people keep them: merged, thinned or cropped."""
    if rng.random() >= edited:
        return shoot(rng, heads, head, sitting)
    shot = (shoot_around if rng.random() < 0.3 else shoot)(rng, heads, head, sitting)
    points = shot.scan.points.reshape(-1, 3)
    points = points[np.isfinite(points[:, 2])]
    x, y, z = apply(np.linalg.inv(shot.scan_from_face), points).T / shot.size
    kept = z > -260
    if rng.random() < 0.45:
        kept &= (np.hypot(x / rng.uniform(50, 80), (y - 8) / rng.uniform(58, 105)) < 1) & (z > rng.uniform(-120, -70))
    if rng.random() < 0.25:
        kept &= y < rng.uniform(44, 62)
    if rng.random() < 0.55:
        on_face = ((np.hypot(x, y) < 45) & (z > -60)).sum()
        kept &= rng.random(len(points)) < np.pi * 45**2 / rng.uniform(1.5, 6.5) ** 2 / max(on_face, 1)
    return replace(shot, scan=Scan(points[kept], unit="mm")) if kept.any() else shot
