"""How far away a consumer depth camera serves, on simulated people: python benchmarks/distance.py HEAD_MODEL.npz

The camera has a focal length of 600 pixels, and 1 mm of noise at 0.7 m that grows with the square of the distance.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import sellion
from sellion.batch import attempt, run_all
from sellion.simulation.cohort import Cohort
from sellion.simulation.sensors import SENSORS
from sellion.simulation.studio import Sitting, shoot

PEOPLE, FRAMES = 60, 5
recognizer, cohort = sellion.Recognizer(), Cohort(seed=40, faces=Path(sys.argv[1]))


def frames(distance_mm, person):
    rng, noise = np.random.default_rng([distance_mm, person]), (0.7 * (distance_mm / 700) ** 2,) * 2
    sensor = replace(
        SENSORS["camera"], distance_mm=(distance_mm,) * 2, noise_mm=noise, ripple_mm=noise, sees_room=False
    )
    head = cohort.visit(rng, person, 0)
    sittings = [Sitting(sensor, tuple(rng.normal(0, 6, 3)), close_up=True) for _ in range(FRAMES)]
    return [attempt(recognizer.extract, shoot(rng, cohort.people.heads, head, sitting).scan) for sitting in sittings]


def merged(burst):
    return attempt(lambda burst: recognizer.combine(burst)[0], burst)


enrolled = [merged(burst) for burst in run_all(partial(frames, 500), range(PEOPLE))]
print("| Distance, m | Frames refused | Verified from one frame | From a burst of 5 | False matches |")
for distance_mm in (600, 800, 1000, 1200, 1500):
    bursts, cells, false_matches = list(run_all(partial(frames, distance_mm), range(PEOPLE))), [], 0
    cells.append(np.mean([isinstance(frame, sellion.SellionError) for burst in bursts for frame in burst]))
    for probes in ([burst[0] for burst in bursts], [merged(burst) for burst in bursts]):
        usable = [person for person, probe in enumerate(probes) if isinstance(probe, sellion.Template)]
        matches = recognizer.scores([probes[person] for person in usable], enrolled) >= recognizer.threshold()
        genuine = matches[np.arange(len(usable)), usable].sum()
        cells.append(genuine / PEOPLE)
        false_matches += matches.sum() - genuine
    print(f"| {distance_mm / 1000} | " + " | ".join(f"{cell:.0%}" for cell in cells) + f" | {false_matches} |")
