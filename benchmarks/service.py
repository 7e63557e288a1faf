"""Holds `sellion serve` under load, and measures it against the library on the same files and cores.

    python benchmarks/service.py [DATASET] [--seconds 300]

DATASET is a folder per person; by default, simulated depth images. The clients share the machine with the server.
Exits with 1 if any request failed.
"""

import argparse
import os
import secrets
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

import sellion
from sellion.batch import attempt, cores
from sellion.geometry.heightmap import HeightMap
from sellion.methods.template import Template
from sellion.scans.calibration import find_calibration
from sellion.scans.folders import scan_files
from sellion.scans.writing import write_mesh
from sellion.simulation.cohort import Cohort

CLIENTS = 8
ROUNDS = 5  # the library is timed before each, so that a drift in the machine's speed touches both
MOST_FILES = 240
PROBES = 20  # few enough that even a short run goes through them all, in the library and the service alike
BOUNDARY = secrets.token_hex(16)
TOKEN = secrets.token_hex(16)


class Client:
    """One kept-alive connection. It sends ready-made bodies, to take as little as it can of the shared cores."""

    def __init__(self, port: int) -> None:
        self.connection = HTTPConnection("127.0.0.1", port, timeout=60)

    def send(self, path: str, body: bytes | None = None) -> int | str:
        """The status, or else the kind of failure."""
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
        try:
            self.connection.request("POST" if body else "GET", path, body, headers)
            reply = self.connection.getresponse()
            reply.read()
            return reply.status
        except (OSError, HTTPException) as error:
            self.connection.close()
            return type(error).__name__


def form(**fields: Path | str | None) -> bytes:
    body = b""
    for name, value in fields.items():
        if value is not None:
            file = f'; filename="upload{"".join(value.suffixes)}"' if isinstance(value, Path) else ""
            body += f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="{name}"{file}\r\n\r\n'.encode()
            body += (value.read_bytes() if isinstance(value, Path) else value.encode()) + b"\r\n"
    return body + f"--{BOUNDARY}--\r\n".encode()


@contextmanager
def serving(gallery: Path) -> Iterator[tuple[psutil.Process, int]]:
    command = [sys.executable, "-m", "sellion", "serve", "--port", "0", "--gallery", str(gallery)]
    environment, log = os.environ | {"SELLION_TOKEN": TOKEN}, gallery.with_suffix(".log")
    with (
        log.open("w") as file,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=file, text=True) as server,
    ):
        try:
            assert server.stdout is not None
            ready = server.stdout.readline() or sys.exit(log.read_text())
            yield psutil.Process(server.pid), urlsplit(ready.split()[2]).port or 0
        finally:
            server.terminate()


class Run(NamedTuple):
    rate: float  # per second
    cpu_ms: float  # per job, of this process and the server together: other work on the machine changes it less
    outcomes: list[tuple[object, float]]  # each with its duration


def hold(job: Callable[[int, int], object], threads: int, seconds: float, server: psutil.Process) -> Run:
    """Repeats `job(thread, turn)` on each thread."""

    def cpu_seconds() -> float:
        return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in (server, *server.children()))

    start, used, turns = time.perf_counter(), cpu_seconds(), count()

    def repeat(thread: int) -> list[tuple[object, float]]:
        done = []
        while (began := time.perf_counter()) < start + seconds:
            done.append((job(thread, next(turns)), time.perf_counter() - began))
        return done

    with ThreadPoolExecutor(threads) as pool:
        outcomes = [each for done in pool.map(repeat, range(threads)) for each in done]
    return Run(len(outcomes) / (time.perf_counter() - start), 1000 * (cpu_seconds() - used) / len(outcomes), outcomes)


def load(gallery: sellion.Gallery, files: list[Path], server: psutil.Process, port: int, seconds: float) -> int:
    """Prints the rates and memory under /v1/identify, and returns the number of errors."""
    bodies = [form(scan=file, camera=find_calibration(file)) for file in files]
    clients = [Client(port) for _ in range(CLIENTS)]

    def in_library(_: int, turn: int) -> object:
        return gallery.identify(sellion.read(files[turn % len(files)]))

    def in_service(client: int, turn: int) -> object:
        return clients[client].send("/v1/identify", bodies[turn % len(files)])

    print(f"{CLIENTS} clients, {len(files)} files, {len(gallery)} people enrolled, {cores()} cores")
    print("second  library/s  service/s library CPU ms service CPU ms  server MB")
    replies, ratios = [], []
    for index in range(1, ROUNDS + 1):
        # The library gets the better of one thread and one per core.
        own = max(hold(in_library, threads, min(seconds / 15, 3), server) for threads in (1, cores()))
        for client in clients:
            client.connection.close()  # the server drops a connection that has been idle
        run = hold(in_service, CLIENTS, seconds / ROUNDS, server)
        replies += run.outcomes
        ratios.append(run.rate / own.rate)
        memory = sum(each.memory_full_info().pss for each in (server, *server.children())) / 1e6
        figures = f"{own.rate:10.1f} {run.rate:10.1f} {own.cpu_ms:14.1f} {run.cpu_ms:14.1f} {memory:10.1f}"
        print(f"{index * seconds / ROUNDS:6.0f} {figures}", flush=True)
    errors = Counter(status for status, _ in replies if status != 200)
    waits = statistics.quantiles([1000 * taken for _, taken in replies], n=100)
    print(f"{len(replies):,} requests, {errors.total()} errors {dict(errors) or ''}")
    print(f"latency: median {waits[49]:.0f} ms, 99th percentile {waits[98]:.0f} ms")
    print(f"the service runs at {statistics.mean(ratios):.0%} of the library's rate")
    return errors.total()


def time_routes(client: Client, inputs: list[Path]) -> int:
    """Prints each route's median time with one client, and returns the number of errors."""
    times: dict[str, list[float]] = {}
    errors = 0
    for scan in inputs:
        camera, person = find_calibration(scan), "the benchmark's own"
        calls = {
            "/v1/inspect": form(scan=scan, camera=camera),
            "/v1/inspect with picture": form(scan=scan, camera=camera, picture="true"),
            "/v1/compare": form(a=scan, b=scan, camera=camera),
            "/v1/compare with picture": form(a=scan, b=scan, camera=camera, picture="true"),
            "/v1/identify": form(scan=scan, camera=camera),
            "/v1/enroll": form(scan=scan, camera=camera, person=person, force="true"),
            "/v1/verify": form(scan=scan, camera=camera, person=person),
            "/v1/delete": form(person=person),
            "/v1/people": None,
            "/health": None,
        }
        samples: dict[str, list[float]] = {label: [] for label in calls}
        for label, body in list(calls.items()) * 5:
            start = time.perf_counter()
            errors += client.send(label.split()[0], body) != 200
            samples[label].append(1000 * (time.perf_counter() - start))
        for label in calls:
            times.setdefault(label, []).append(statistics.median(samples[label]))
    print(f"\n{'median ms':26}" + "".join(f"{scan.stat().st_size / 1e6:8.2f} MB {scan.suffix}" for scan in inputs))
    for label, medians in times.items():
        print(f"{label:26}" + "".join(f"{median:16.1f}" for median in medians))
    print(f"{errors} errors")
    return errors


def write_large(face: sellion.Face, path: Path) -> Path:
    """The face as a mesh with a vertex every 0.25 mm, as fine as a studio scanner's."""
    mesh = face.mesh
    heights = HeightMap.empty(-90, -105, 0.25, (800, 720)).drawn(mesh.vertices, mesh.triangles, np.eye(4))
    vertices, triangles = heights.mesh()
    seen = np.isfinite(vertices[:, 2])
    write_mesh(path, vertices[seen], (np.cumsum(seen) - 1)[triangles[seen[triangles].all(1)]])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", nargs="?", type=Path)
    parser.add_argument("--seconds", type=float, default=300, help="how long the clients run: 5 to 3600")
    arguments = parser.parse_args()
    if not 5 <= arguments.seconds <= 3600:
        parser.error("give --seconds between 5 and 3600")
    with TemporaryDirectory() as temporary, threadpool_limits(1):
        folder = Path(temporary)
        if arguments.dataset is None:
            Cohort().write(folder / "scans", 20, 2, ("neutral",))
        with sellion.Gallery(folder / "people.db") as gallery:
            recognizer = gallery.recognizer
            files = [
                file
                for file in scan_files([arguments.dataset or folder / "scans"])[:MOST_FILES]
                if isinstance(attempt(lambda file: recognizer.extract(sellion.read(file)), file), Template)
            ]
            if not files:
                parser.error(f"{arguments.dataset} holds no usable scan; give a folder per person")
            for person, file in {file.parent.name: file for file in files}.items():
                gallery.enroll(person, sellion.read(file), force=True)
            large = write_large(recognizer.register(sellion.read(files[0])), folder / "large.ply")
            with serving(folder / "people.db") as (server, port):
                errors = load(gallery, files[:: -(-len(files) // PROBES)], server, port, arguments.seconds)
                errors += time_routes(Client(port), [files[0], large])
    sys.exit(errors > 0)


if __name__ == "__main__":
    main()
