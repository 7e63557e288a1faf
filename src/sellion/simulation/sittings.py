"""The mix of sensors, poses, alterations and edits that the shipped model is trained on."""

from dataclasses import replace

import numpy as np
from scipy.spatial import Delaunay

from sellion.geometry.rigid import apply
from sellion.scans.scan import Scan
from sellion.simulation import solids
from sellion.simulation.heads import Heads
from sellion.simulation.sensors import SENSORS, Sensor
from sellion.simulation.studio import Alteration, Shot, Sitting, as_mesh, shoot, shoot_around

# What is left of a depth camera's errors when many of its frames are fused.
_FUSED = Sensor(520, (350, 1000), (0.03, 0.25), (0.05, 0.45), (0.4, 1.5), 0.05, 0.0, 0.7, False)
_SENSORS = {"laser": 0.36, "structured": 0.12, "phone": 0.1, "camera": 0.31, "time-of-flight": 0.04, "fused": 0.07}
_ALTERATIONS = {
    **{"mask": 4, "beard": 4, "glasses": 1, "dark-glasses": 2.5, "goggles": 1, "hair": 1.5, "hat": 1, "hood": 1.2},
    **{"wrap": 4, "costume": 1.5, "held": 2.5, "hand": 1.5},
    **{"smoothed": 3.5, "median": 1.2, "filled": 1.5, "resampled": 2.5, "quantised": 1, "decimated": 1.3},
}


def any_sensor(rng: np.random.Generator) -> Sensor:
    sensor = (SENSORS | {"fused": _FUSED})[_choice(rng, _SENSORS)]
    # Pixels finer than the stored surface's cost time and teach little.
    return replace(sensor, focal_px=sensor.focal_px * rng.uniform(0.6 if sensor.focal_px > 1000 else 0.85, 1.12))


def any_alterations(rng: np.random.Generator) -> tuple[Alteration, ...]:
    """One alteration, or now and then two."""
    return tuple(any_style(rng, _choice(rng, _ALTERATIONS)) for _ in range(1 + (rng.random() < 0.2)))


def any_style(rng: np.random.Generator, kind: str) -> Alteration:
    return Alteration(kind, int(rng.integers(2**62)))


def any_mood(rng: np.random.Generator) -> float:
    return rng.uniform(0.3, 1.25) * (rng.random() < 0.55)


def any_sitting(rng: np.random.Generator, sensor: Sensor, awkward: float) -> Sitting:
    """A close-up that is turned or has something held before it with probability `awkward`, or else near frontal."""
    angles, fate = rng.normal(0, [7, 8, 5]), rng.random()
    if fate < awkward * 0.65:
        angles = np.array([rng.choice([-1, 1]) * rng.uniform(12, 62), *rng.normal(0, [15, 10])])
    held = (any_style(rng, "held"),) * (awkward * 0.62 < fate < awkward)
    return Sitting(sensor, tuple(angles), held, rng.random() < 0.1, close_up=True)


def any_shot(rng: np.random.Generator, heads: Heads, head: np.ndarray, sitting: Sitting, edited: float) -> Shot:
    """A depth image or, with probability `edited`, a cloud or mesh as people keep them: merged, thinned or cropped."""
    if rng.random() >= edited:
        return shoot(rng, heads, head, sitting)
    kind = rng.random()
    if kind < 0.25 and not sitting.alterations:
        shot = as_mesh(heads, head)
        if kind < 0.08:
            return shot
        points = solids.scattered(rng, (head, heads.triangles), 60_000)  # inner surfaces and all
        hollow = np.sin(points @ rng.normal(0, 1 / 25, 3) + rng.uniform(0, 7)) > rng.uniform(-0.5, 1.5)
        points = np.concatenate([points, points[hollow] - [0, 0, rng.uniform(5, 22)]])
    else:
        shot = (shoot_around if kind > 0.85 else shoot)(rng, heads, head, sitting)
        points = shot.scan.points[np.isfinite(shot.scan.points[..., 2])]
    x, y, z = apply(np.linalg.inv(shot.scan_from_face), points).T / shot.size
    kept = z > -260
    if rng.random() < 0.45:
        kept &= (np.hypot(x / rng.uniform(50, 80), (y - 8) / rng.uniform(58, 105)) < 1) & (z > rng.uniform(-120, -70))
    if rng.random() < 0.25:
        kept &= y < rng.uniform(44, 62)
    if rng.random() < 0.6:
        on_face = ((np.hypot(x, y) < 45) & (z > -60)).sum()
        kept &= rng.random(len(points)) < np.pi * 45**2 / rng.uniform(1.5, 8.5) ** 2 / max(on_face, 1)
    if kept.sum() < 20:
        return shot
    points, triangles = points[kept], None
    if shot.scan.camera and len(points) < 5000 and rng.random() < 0.4:
        triangles = Delaunay(points[:, :2] / points[:, 2:], qhull_options="QJ").simplices
        triangles = triangles[np.ptp(points[triangles], axis=1).max(1) < 30]
    return replace(shot, scan=Scan(points, triangles, unit="mm"))


def _choice(rng: np.random.Generator, shares: dict[str, float]) -> str:
    return str(rng.choice(list(shares), p=np.divide(list(shares.values()), sum(shares.values()))))
