"""Times each command as a whole, on a small and a large simulated input: python benchmarks/commands.py [COMMAND...]"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from service import write_large

import sellion
from sellion.scans.writing import write_mesh

# Each runs where the earlier ones have left their files. `{}` stands for small or large.
COMMANDS = [
    "simulate {} --people {people} --scans 4 --sensor camera --seed 77",
    "simulate {}-lobby --recording --people {arrivals} --seed 77",
    "demo",
    "compare {}.ply {}.ply",
    "inspect {}",
    "enroll {} --gallery {}.db --force",
    "identify {} --gallery {}.db",
    "verify {} --person {person} --gallery {}.db",
    "watch {}-lobby/door --gallery {}.db",
    "people --gallery {}.db",
    "scans {person} --gallery {}.db",
    "duplicates --gallery {}.db",
    "check --gallery {}.db",
    "audit --gallery {}.db",
    "key add door --role door --gallery {}.db",
    "export {}-copy.db --gallery {}.db",
    "import {}-copy.db --gallery {}-again.db",
    "rename {person} Ada --gallery {}.db",
    "delete Ada --gallery {}.db",
    "prune --gallery {}.db",
    "register {} --out {}-registered",
    "shapes {}-registered --out {}-shapes",
    "change {}.ply {}.ply --out {}-change",
    "synthesize {}.ply --out {}-made.ply",
    "evaluate {} --out {}-results",
    "train {} --out {}.npz",
]
SIZES = {"small": {"people": 10, "arrivals": 1}, "large": {"people": 150, "arrivals": 10}}


def seconds(command, size, folder):
    person = min((path.name for path in folder.glob(f"{size}/p*")), default="")
    arguments = command.replace("{}", size).format(person=person, **SIZES[size]).split()
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # pip compiles what it installs
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "sellion", *arguments], cwd=folder, env=environment, capture_output=True
    )
    if done.returncode not in (0, 1, 3) or b"compiling" in done.stderr:
        print(f"{command}: {done.stderr.decode()[:300]}", file=sys.stderr)
    return time.perf_counter() - start


def write_meshes(folder):
    face = sellion.Recognizer().register(sellion.read(min(folder.glob("small/*/0.png"))))
    write_mesh(folder / "small.ply", face.mesh.vertices, face.mesh.triangles)
    write_large(face, folder / "large.ply")


if __name__ == "__main__":
    print("| Command | Small, s | Large, s |\n|---|---|---|")
    with TemporaryDirectory() as scratch:
        for command in COMMANDS:
            if command is COMMANDS[1]:
                write_meshes(Path(scratch))
            if command is COMMANDS[0] or command.split()[0] in sys.argv[1:] or not sys.argv[1:]:
                times = " | ".join(f"{seconds(command, size, Path(scratch)):.1f}" for size in SIZES)
                print(f"| `{command.split()[0]}{' --recording' * ('--rec' in command)}` | {times} |", flush=True)
