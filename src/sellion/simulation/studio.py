"""Puts a simulated person, or a decoy, in front of a sensor."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sellion.geometry.rigid import apply, procrustes, rotation, transform, turn
from sellion.model.parts import LANDMARKS
from sellion.scans.camera import Camera
from sellion.scans.scan import Scan
from sellion.simulation import solids
from sellion.simulation.coverings import COVERINGS, Wearer
from sellion.simulation.filters import FILTERS
from sellion.simulation.heads import Heads
from sellion.simulation.sensors import FRAME, Scene, Sensor, capture

_CAMERA_FROM_VIEWER = transform(np.diag([1.0, -1, -1]))
_RIGID = [index for index, name in enumerate(LANDMARKS) if not name.startswith(("cheilion", "pogonion"))]
ALTERATIONS = (*COVERINGS, *FILTERS)


@dataclass(frozen=True)
class Alteration:
    """Something worn, or done by software. Everyone who has the same `style` gets much the same thing."""

    kind: str  # one of ALTERATIONS
    style: int


@dataclass(frozen=True)
class Sitting:
    """How one scan is taken."""

    sensor: Sensor
    angles: tuple[float, float, float] = (0, 0, 0)  # yaw, pitch and roll in degrees
    alterations: tuple[Alteration, ...] = ()
    bare: bool = False  # with no hair, body or room
    close_up: bool = False  # only the part of the frame around the head, which is quicker


@dataclass(frozen=True)
class Shot:
    """A simulated scan in mm, and the truth about it in its own frame."""

    scan: Scan
    marks: np.ndarray  # (M, 3): LANDMARKS first
    scan_from_face: np.ndarray
    size: float  # against the head model's mean
    scene: Scene  # the head is its first smooth solid


def shoot(rng: np.random.Generator, heads: Heads, head: np.ndarray, sitting: Sitting) -> Shot:
    """A depth image of the (V, 3) `head`."""
    head = swayed(rng, head, sitting.sensor.sway_mm)
    marks, head_from_face, size = _truth(heads, head)
    scene = _dressed(rng, heads, head, marks, size, sitting)
    scan, scan_from_head = _photograph(rng, scene, sitting, _pose(rng, sitting))
    return Shot(scan, apply(scan_from_head, marks), scan_from_head @ head_from_face, size, scene.moved(scan_from_head))


def shoot_around(rng: np.random.Generator, heads: Heads, head: np.ndarray, sitting: Sitting) -> Shot:
    """A point cloud of the `head`, merged from several sides, in an arbitrary orientation."""
    marks, head_from_face, size = _truth(heads, head)
    scene = _dressed(rng, heads, head, marks, size, sitting)
    sensor = replace(sitting.sensor, focal_px=sitting.sensor.distance_mm[0] / 1.1, sees_room=False)
    views = [(-50, -15), (50, -15), (0, 10), (130, 20), (-130, 20)][: rng.choice([2, 3, 5])]
    clouds = []
    for yaw, pitch in views:
        view = Sitting(sensor, (yaw, pitch, 0), sitting.alterations, close_up=True)
        scan, scan_from_head = _photograph(rng, scene, view, _pose(rng, view))
        clouds.append(apply(np.linalg.inv(scan_from_head), scan.points[np.isfinite(scan.points[..., 2])]))
    scan_from_head = transform(rotation(rng.normal(0, 2, 3)), rng.normal(0, 100, 3))
    scan = Scan(apply(scan_from_head, np.concatenate(clouds)), unit="mm")
    return Shot(scan, apply(scan_from_head, marks), scan_from_head @ head_from_face, size, scene.moved(scan_from_head))


def film(
    rng: np.random.Generator, heads: Heads, head: np.ndarray, sitting: Sitting, poses: Iterable[np.ndarray], room: Scene
) -> Iterator[np.ndarray]:
    """A depth image in mm for each pose of the `head`, which is a transform into the viewer's frame."""
    marks, _, size = _truth(heads, head)
    person = _dressed(rng, heads, head, marks, size, sitting)
    for pose in poses:
        yield capture(rng, person.moved(pose) + room, sitting.sensor, sitting.sensor.camera, FRAME)


def as_mesh(heads: Heads, head: np.ndarray) -> Shot:
    """A perfect scan of the bare `head`."""
    return Shot(Scan(head, heads.triangles, unit="mm"), *_truth(heads, head), Scene([(head, heads.triangles)]))


def shoot_decoy(rng: np.random.Generator, solid: solids.Solid, sitting: Sitting) -> Scan:
    """A depth image with a `solid` where the head would be."""
    return _photograph(rng, Scene([solid]), sitting, _pose(rng, sitting))[0]


def _truth(heads: Heads, head: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    marks = head[heads.marks].astype(float)
    steady = heads.marks[_RIGID + [i for i in range(len(LANDMARKS), len(marks)) if heads.mean[heads.marks[i], 1] > -20]]
    head_from_face, size = procrustes(heads.mean[steady], head[steady])
    return marks, transform(head_from_face[:3, :3], marks[0]), size


def swayed(rng: np.random.Generator, head: np.ndarray, sway_mm: float) -> np.ndarray:
    """A sweeping sensor sees each line of a moving head at another moment."""
    if not sway_mm:
        return head
    sweep = head[:, 1 if rng.random() < 0.85 else 0, None]
    waves = np.sin(sweep * np.float32(rng.normal(0, 1 / 90, 3)) + np.float32(rng.uniform(0, 7, 3)))
    return head + waves @ np.float32(rng.normal(size=(3, 3)) * rng.exponential(sway_mm) * 0.8)


def _pose(rng: np.random.Generator, sitting: Sitting) -> np.ndarray:
    distance = rng.uniform(*sitting.sensor.distance_mm)
    leeway = max(distance * FRAME[0] / 2 / sitting.sensor.focal_px - 125, 5)
    return transform(turn(*sitting.angles), [*rng.uniform(-0.5, 0.5, 2) * leeway, -distance])


def _photograph(
    rng: np.random.Generator, scene: Scene, sitting: Sitting, viewer_from_head: np.ndarray
) -> tuple[Scan, np.ndarray]:
    sensor, (x, y, z) = sitting.sensor, viewer_from_head[:3, 3]
    scene = scene.moved(viewer_from_head)
    if sensor.sees_room and not sitting.bare:
        scene += Scene([solids.room(rng, 250 - z)])
    focal, shape, camera = sensor.focal_px, FRAME, sensor.camera
    if sitting.close_up:
        shape = (int(250 * focal / -z), int(230 * focal / -z))
        camera = Camera(focal, focal, shape[1] / 2 + focal * x / z, shape[0] / 2 - focal * y / z)
    depth = capture(rng, scene, sensor, camera, shape).astype(np.float32)
    for alteration in sitting.alterations:
        if alteration.kind in FILTERS:
            depth = FILTERS[alteration.kind](np.random.default_rng(alteration.style), rng, depth, -z / focal)
    return Scan.from_depth(depth, camera, unit="mm"), _CAMERA_FROM_VIEWER @ viewer_from_head


def _dressed(
    rng: np.random.Generator, heads: Heads, head: np.ndarray, marks: np.ndarray, size: float, sitting: Sitting
) -> Scene:
    """The head with its hair, its body and whatever covers it."""
    at = dict(zip(LANDMARKS, marks, strict=False))
    eyes = np.array([(at[f"endocanthion_{side}"] + at[f"exocanthion_{side}"]) / 2 for side in ("left", "right")])
    lift = np.array([0, 0, 4.0])
    smooth, hairy = [], []
    if heads.mean[:, 2].min() > -120:  # a mask needs a skull and a neck
        smooth += [solids.blob([0, -18, -132], [68, 100, 80], 20), solids.blob([0, -125, -130], [52, 90, 55])]
    if not sitting.bare:
        level = turn(*np.multiply(sitting.angles, [-rng.random(), -1, 0]))
        chest = solids.blob([0, rng.uniform(-335, -295), rng.uniform(-125, -75)], [235, 165, 115], 28, 0.2)
        smooth.append(solids.placed(solids.crumpled(chest, rng, 110, rng.uniform(0, 9)), level, [0, 0, 0]))
        if rng.random() < 0.85:
            cap = solids.blob([0, rng.uniform(28, 48), -108], rng.uniform([80, 75, 92], [98, 105, 103]), 22)
            hairy.append(solids.crumpled(cap, rng, 70, rng.uniform(0, 4)))
        if rng.random() < 0.25:
            hairy.append(
                solids.blob(rng.uniform([-35, 38, -40], [35, 65, -26]), rng.uniform([35, 28, 36], [72, 40, 44]))
            )
        if rng.random() < 0.35:
            for side in (-1, 1):
                centre = rng.uniform([68, -70, -90], [88, -30, -55]) * [side, 1, 1]
                hairy.append(solids.blob(centre, rng.uniform([16, 80, 35], [30, 150, 50])))
    smooth, hairy = (
        [solids.placed(part, size * np.eye(3), at["sellion"]) for part in group] for group in (smooth, hairy)
    )
    dark = np.concatenate([eyes + lift, eyes + 3 * lift + [0, 19 * size, 0]])
    scene, wearer = (
        Scene([(head, heads.triangles), *smooth], hairy, dark=dark),
        Wearer((head, heads.triangles), at, size),
    )
    for alteration in sitting.alterations:
        if alteration.kind in COVERINGS:
            scene += COVERINGS[alteration.kind](np.random.default_rng(alteration.style), rng, wearer)
    return scene
