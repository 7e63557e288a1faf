from functools import cache

import numpy as np
import pytest

from sellion import Camera, Scan
from sellion.geometry.rigid import transform, turn
from sellion.simulation import solids
from sellion.simulation.cohort import Cohort
from sellion.simulation.sensors import render

CAMERA, FRAME = Camera(400, 400, 199.5, 149.5), (300, 400)


class Doorway:
    """A small, quick depth camera before a wall, and the things to put in front of it."""

    camera = CAMERA

    def __init__(self):
        self.cohort, self._rng = Cohort(seed=21), np.random.default_rng(0)
        self.head = cache(self.cohort.head)

    def person(self, who, x=0, z=500, yaw=0):
        """`who` is a number, or a head's vertices."""
        head = self.head(who) if isinstance(who, int) else who
        parts = [
            (head, self.cohort.people.heads.triangles),
            solids.blob([0, 25, -130], [70, 100, 85], 20),
            solids.blob([0, -100, -130], [52, 90, 55]),
        ]
        chest = solids.blob([x, -300, -z - 120], [235, 165, 115], 24)
        pose = transform(turn(yaw), [x, 0, -z - 105]) @ transform(np.eye(3), [0, 0, 105])
        return [chest, *(solids.placed(part, pose[:3, :3], pose[:3, 3]) for part in parts)]

    def depth(self, *things, noise_mm=0.5):
        depth = np.fmin(render([solid for thing in things for solid in thing], CAMERA, FRAME), 2500)
        return np.round(depth + self._rng.normal(0, noise_mm, FRAME)).astype(np.uint16)

    def frame(self, *things, **options):
        return Scan.from_depth(self.depth(*things, **options), CAMERA, "mm")

    def stay(self, who, count, **place):
        return [self.frame(self.person(who, yaw=3 * np.sin(number / 4), **place)) for number in range(count)]

    def empty(self, count):
        return [self.frame()] * count

    def sweep(self, who):
        return [self.frame(self.person(who, yaw=32 * np.sin(number / 3))) for number in range(19)]


@pytest.fixture
def doorway():
    return Doorway()
