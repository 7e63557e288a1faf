"""How far bare `compare`'s false match rate drifts over the populations that `simulate` can make, for docs/limits.md.

python benchmarks/drift.py [--people N] [--faces FILE]

A population's people differ less as its novelty rises, but never less than the least spread, which is tried here too.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import sellion
from sellion.batch import attempt, run_anywhere
from sellion.methods.index import Index
from sellion.simulation.cohort import Cohort
from sellion.simulation.people import LEAST_SPREAD
from sellion.simulation.sensors import SENSORS
from sellion.simulation.studio import ALTERATIONS

POPULATIONS = {"novelty 0": (0, None), "novelty 0.8": (0.8, None), "the least spread": (1.5, LEAST_SPREAD)}


def rates(recognizer, faces, people, novelty, spread, job):
    """The false match rates of `compare` and `verify`, with half of the people enrolled, and their false rejections."""
    seed, (sensor, kinds) = job
    cohort = Cohort(seed, sensor, faces, novelty, kinds, spread)
    method, threshold = recognizer.method, recognizer.threshold()

    def rows_of(persons, visit):
        results = {person: attempt(recognizer.extract, cohort.shot(person, visit).scan) for person in persons}
        return {person: one.row for person, one in results.items() if isinstance(one, sellion.Template)}

    first = rows_of(range(people), 1)
    rows = np.array(list(first.values()), np.int16).reshape(-1, method.width)
    index = Index(method, recognizer.thresholds)
    half, pairs = len(rows) // 2, np.argwhere(np.triu(method.scores(rows, rows) >= threshold, 1))
    index.put(np.arange(half), rows[:half])
    verified = sum(index.verify(rows[j], i) >= threshold for i, j in pairs if i < half <= j)
    members = list(first)[:half]
    again = {members.index(person): row for person, row in rows_of(members, 2).items()}
    bare = sum(method.scores(row[None], rows[[i]])[0, 0] < threshold for i, row in again.items())
    normalised = sum(index.verify(row, i) < threshold for i, row in again.items())
    return (
        len(pairs) / (people * (people - 1) / 2),
        verified / (people / 2) ** 2,
        *np.array([bare, normalised]) / max(len(again), 1),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=80)
    parser.add_argument("--faces", type=Path)
    options = parser.parse_args()
    sensors = list(SENSORS)
    altered = [(sensors[number % len(sensors)], (kind,)) for number, kind in enumerate(ALTERATIONS)]
    setups = [*product(sensors * 2, [()]), *altered]
    rates_shown = (f"{route} {kind}" for kind in ("FMR", "FNMR") for route in ("`compare`", "`verify`"))
    print(f"| percent | {' | '.join(f'{rate}: mean | worst' for rate in rates_shown)} | the worst for `compare` |")
    for number, (name, population) in enumerate(POPULATIONS.items()):
        job = partial(rates, sellion.Recognizer(), options.faces, options.people, *population)
        found = 100 * np.array(list(run_anywhere(job, enumerate(setups, 100 * number))))
        cells = " | ".join(f"{value:.3f}" for value in np.c_[found.mean(0), found.max(0)].ravel())
        print(f"| {name} | {cells} | {setups[found[:, 0].argmax()]} |", flush=True)


if __name__ == "__main__":
    main()
