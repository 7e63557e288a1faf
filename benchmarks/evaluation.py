"""Times `evaluate` beyond extraction, on made-up templates: python benchmarks/evaluation.py SCANS [METHOD...]"""

import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import sellion
from sellion.scans.tables import write_table
from sellion.simulation.cohort import Cohort

count, methods = int(sys.argv[1]), sys.argv[2:] or ["default"]
rng, cohort = np.random.default_rng(0), Cohort()
people = np.sort(rng.integers(count * 466 // 4007, size=count))  # as many scans each as FRGC v2 has
scans = [cohort.shot(person, 0).scan for person in range(20)]


def templates(method):
    recognizer = sellion.Recognizer(method)
    real = np.array([recognizer.extract(scan).row for scan in scans])
    width = real.shape[1]
    rows = rng.normal(size=(people.max() + 1, width))[people] + rng.normal(
        0, rng.lognormal(-0.3, 0.5, (count, 1)), (count, width)
    )
    rows = (real.mean(0) + real.std(0) * rows).clip(real.min(0), real.max(0)).astype("<i2")
    return [sellion.Template(recognizer.fingerprint, row.tobytes()) for row in rows]


outcomes = [list(row) for row in zip(*map(templates, methods), strict=True)]
with TemporaryDirectory() as scratch, patch("sellion.evaluation.run.extract_all", return_value=outcomes):
    folder = Path(scratch)
    cohort.write(folder, 1, 1, ("neutral",))
    for number in range(count):
        (folder / f"{number}.png").hardlink_to(folder / "p0000/0.png")
    moods = rng.choice(["neutral", "smile", "other"], count, p=[0.6, 0.2, 0.2])
    rows = [[f"{number}.png", person, mood] for number, (person, mood) in enumerate(zip(people, moods, strict=True))]
    write_table(folder / "manifest.csv", ["path", "person", "expression"], rows)
    start = time.perf_counter()
    sellion.evaluate(folder, folder / "out", methods)
    print(f"{time.perf_counter() - start:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")
