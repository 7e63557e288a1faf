"""Times a gallery of synthetic people at several sizes: python benchmarks/gallery.py [--help]

Each size is measured in a fresh process, so that its start-up and peak memory are its own.
"""

import argparse
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from sellion import Gallery, Recognizer, Template
from sellion.gallery.enrolment import Capture
from sellion.gallery.records import ScanRecord, TemplateRecord
from sellion.gallery.rows import batches
from sellion.gallery.store import Store

SURFACE_BYTES = 12_000
REPEATS = 30


def rows(recognizer, rng, count):
    return rng.normal(0, 2000, (count, recognizer.method.width)).astype("<i2")


def build(recognizer, location, key, size):
    """One scan each. Their surfaces are left empty: no search reads them, and a million would fill 12 GB."""
    rng = np.random.default_rng(0)
    with Store(location, key).transaction(create=True) as records:
        for ids in batches(range(1, size + 1), 20_000):
            records.add_people({i: f"person {i}" for i in ids})
            records.add_scans([ScanRecord(i, i, rng.bytes(16), b"") for i in ids])
            made = zip(ids, rows(recognizer, rng, len(ids)), strict=True)
            records.add_templates(TemplateRecord(i, i, recognizer.fingerprint, row.tobytes()) for i, row in made)


def seconds(job, *arguments):
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def measure(recognizer, location, key):
    rng = np.random.default_rng(1)
    probes = [Template(recognizer.fingerprint, row.tobytes()) for row in rows(recognizer, rng, REPEATS)]
    start = time.perf_counter()
    with Gallery(location, recognizer, create=False, key=key) as gallery:
        gallery.load()
        ready = time.perf_counter() - start
        search = [seconds(gallery.identify, probe) for probe in probes]
        enrol, delete = [], []
        for probe in probes:
            new = Capture(rng.bytes(16), rng.bytes(SURFACE_BYTES), probe)
            # Random rows may match by chance, so the search that enrolment makes is timed apart.
            enrol.append(seconds(lambda new: gallery.enroll("newcomer", new, force=True), new))
            delete.append(seconds(gallery.delete, "newcomer"))
    peak_kb = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return ready, peak_kb / 1024, *(1000 * statistics.median(times) for times in (search, enrol, delete))


def in_fresh_process(job, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1000, 100_000, 1_000_000])
    parser.add_argument("--encrypted", action="store_true")
    parser.add_argument("--postgres", metavar="URL", help="an empty database, for one size; it is left filled")
    options = parser.parse_args()
    if options.postgres and (len(options.sizes) > 1 or len(Gallery(options.postgres))):
        parser.error("--postgres takes one size and an empty database")
    recognizer, key = Recognizer(), "benchmark" if options.encrypted else None
    print("   people  ready s  peak MB  search ms  store ms  delete ms   (enrolling is one search and one store)")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            location = options.postgres or f"{folder}/people.db"
            in_fresh_process(build, recognizer, location, key, size)
            figures = in_fresh_process(measure, recognizer, location, key)
        print("{:9} {:8.2f} {:8.0f} {:10.1f} {:9.1f} {:10.1f}".format(size, *figures), flush=True)


if __name__ == "__main__":
    main()
