"""Bursts and the Tracker on the exam's streams, as the tables of docs/depth-camera.md.

python benchmarks/streams.py EXAM_FOLDER HEAD_MODEL.npz [--people 150] [--seed 1] [--long 60]
python benchmarks/streams.py EXAM_FOLDER HEAD_MODEL.npz --speed

Each person is enrolled from a sweep at 0.55 m. A probe is one more stream, and gets one decision.
"""

import argparse
import sys
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import sellion
from sellion.batch import attempt, run_anywhere
from sellion.gallery.enrolment import captures_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("exam", type=Path)
parser.add_argument("faces", type=Path)
parser.add_argument("--people", type=int, default=150)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--long", type=int, default=0, help="how many people also give 300 frames, at 0.8 and at 1.2 m")
parser.add_argument("--speed", action="store_true")
options = parser.parse_args()
sys.path.insert(0, str(options.exam))
sys.dont_write_bytecode = True
scanner, streams = __import__("scanner"), __import__("streams")

recognizer, population = sellion.Recognizer(), scanner.Population(options.faces)
CAMERA = (streams.FOCAL_PX, streams.FOCAL_PX, *streams.CENTRE)


def depths(person, distance_mm, count=30, sweep=False):
    shape = population.person(np.random.default_rng([options.seed, person]))
    rng = np.random.default_rng([options.seed, person, distance_mm, count])
    return streams.stream(population, shape, rng, distance_mm, count, sweep)


def scans(*arguments, **keywords):
    return sellion.frames(depths(*arguments, **keywords), camera=CAMERA, unit="mm")


def tracked(frames):
    tracker = sellion.Tracker(recognizer)
    for frame in frames:
        if (sighting := tracker.update(frame)).face:
            return recognizer.extract(sighting.face)
    return sellion.NoFaceError("no face", sighting.hint.value)


def pair(number):
    """The enrolments and probes of two people, and what becomes of bursts that show both."""
    people, probes, mixes = (2 * number, 2 * number + 1), {}, {}
    for distance_mm in (800, 1200, 1500):
        a, b = both = [list(scans(person, distance_mm)) for person in people]
        probes[f"{distance_mm / 1000} m, 30 frames"] = [attempt(recognizer.extract, frames) for frames in both]
        probes[f"{distance_mm / 1000} m, Tracker"] = list(map(tracked, both))
        probes[f"{distance_mm / 1000} m, 1 frame"] = [attempt(recognizer.extract, frames[0]) for frames in both]
        templates = [[attempt(recognizer.extract, frame) for frame in frames] for frames in both * (distance_mm < 900)]
        if templates:
            usable = ([one for one in own if isinstance(one, sellion.Template)] for own in templates)
            probes["0.8 m, 30 templates"] = [attempt(recognizer.extract, own) for own in usable]
        evens = a[:15] + b[:15], [frame for two in zip(a[15:], b[15:], strict=True) for frame in two]
        mixes[distance_mm] = [attempt(recognizer.extract, frames) for frames in evens]
    if people[1] < options.long:
        for distance_mm in (800, 1200):
            bursts = (scans(person, distance_mm, 300) for person in people)
            probes[f"{distance_mm / 1000} m, 300 frames"] = [attempt(recognizer.extract, burst) for burst in bursts]
    if number < 10:
        probes["1.9 m, 30 frames"] = [attempt(recognizer.extract, scans(person, 1900)) for person in people]
    return [captures_of(recognizer, scans(person, 550, sweep=True)) for person in people], probes, mixes


def accuracy():
    pairs = list(run_anywhere(pair, range(options.people // 2)))
    enrolled = [captures for own, _, _ in pairs for captures in own]
    references = [captures.each[0].template for captures in enrolled]
    print("| Probe | Probes | Refused | Verified by compare | False matches | Verified by verify | False matches |")
    with TemporaryDirectory() as folder, sellion.Gallery(Path(folder, "door.db"), recognizer) as gallery:
        for person, captures in enumerate(enrolled):
            gallery.enroll(str(person), captures, force=True)
        for kind in sorted(pairs[0][1]):
            probes = [probe for _, own, _ in pairs for probe in own.get(kind, [])]
            usable = [person for person, probe in enumerate(probes) if isinstance(probe, sellion.Template)]
            bare = recognizer.scores([probes[person] for person in usable], references) >= recognizer.threshold()
            normalised = bare.copy()  # a gallery never raises a score
            for row, claimed in np.argwhere(bare):
                normalised[row, claimed] = gallery.verify(str(claimed), probes[usable[row]]).match
            cells = [kind, len(probes), dict(Counter(probe.reason for probe in probes if isinstance(probe, Exception)))]
            for matches in (bare, normalised):
                own = matches[np.arange(len(usable)), usable].sum()
                cells += [f"{own / len(probes):.1%}", f"{matches.sum() - own} of {matches.size - len(usable)}"]
            print("| " + " | ".join(map(str, cells)) + " |")
    for distance_mm in pairs[0][2]:
        outcomes = Counter()
        for number, (_, _, mixes) in enumerate(pairs):
            for mix in mixes[distance_mm]:
                matched = None if isinstance(mix, Exception) else recognizer.scores([mix], references[2 * number :][:2])
                outcomes["refused" if matched is None else f"matched {(matched >= recognizer.threshold()).sum()}"] += 1
        print(f"Even mixes of two people at {distance_mm} mm: {dict(outcomes)}")


def timed(images):
    """The milliseconds that each frame takes from its array on, and the frames that gave a face."""
    tracker, times, given = sellion.Tracker(recognizer), [], []
    for number, depth in enumerate(images):
        start = time.perf_counter()
        sighting = tracker.update(sellion.Scan.from_depth(depth, CAMERA, "mm"))
        times.append(1000 * (time.perf_counter() - start))
        given += [number + 1] * bool(sighting.face)
    return np.array(times), given


def empty_doorway(person):
    """The exam's room, with its person too far to one side to be seen."""
    drawn, streams._draw = streams._draw, lambda vertices, triangles: drawn(vertices, triangles) * (len(vertices) < 600)
    try:
        return list(depths(person, 800, 90))
    finally:
        streams._draw = drawn


def speed():
    timed(depths(0, 1200))
    print("| Frames | Mean, ms | Median | Slowest | Face given at frame |")
    work = {f"{mm / 1000} m": [list(depths(person, mm, 90)) for person in range(12)] for mm in (600, 800, 1200)}
    empty = list(map(empty_doorway, range(12)))
    for kind, recordings in (work | {"Empty doorway": empty}).items():
        runs = list(map(timed, recordings))
        times, given = np.array([run[0] for run in runs]), [number for run in runs for number in run[1]]
        cells = f"{times.mean():.1f} ({times[:, :30].mean():.1f} in the first 30)", np.median(times), times.max()
        print("| {} | {} | {:.1f} | {:.0f} | {} |".format(kind, *cells, sorted(given)))
    visits = [depth for recording in work["0.8 m"] for depth in recording[:45] + empty[0][:15]]
    tracker, scans = sellion.Tracker(recognizer), cycle(visits)
    for minute in range(60):
        for depth in islice(scans, 1800):
            tracker.update(sellion.Scan.from_depth(depth, CAMERA, "mm"))
        if minute in (0, 9, 59):
            print(f"After {minute + 1} minutes of frames: {psutil.Process().memory_info().rss / 2**20:.0f} MB")


with threadpool_limits(1):
    speed() if options.speed else accuracy()
