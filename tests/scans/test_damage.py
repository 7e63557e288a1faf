"""Damaged files end in a ScanError or a sound Scan. SELLION_FUZZ_ROUNDS makes the search longer."""

import gzip
import json
import os
import random
import re

import numpy as np
import pytest
from scans.savers import CAMERA, CLOUDS, DEPTHS, GRIDS, MESHES, save_sample

from sellion import ScanError, read
from sellion.scans import limits

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NAMES = [*MESHES, *CLOUDS, *GRIDS, *DEPTHS]
WORDS = [b"", b"0", b"-1", b"3", b"255", b"1e99", b"nan", b"1.5", b"4294967296", b"9" * 30, b"\n", b"\0", b"{", b'"']
# These state no counts and have no end mark, so a cut between two lines leaves a valid, shorter file.
OPEN_ENDED = ("mesh.obj", "points.xyz", "points.csv", "depth.csv")


def mutate(data, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(min(len(data), rng.choice([40, 300, len(data)])) or 1)
        word = re.compile(rb"[\w.]+").search(data, at)
        match rng.randrange(4):
            case 0 if word:
                data = data[: word.start()] + rng.choice(WORDS) + data[word.end() :]
            case 1:
                data = data[:at] + data[max(0, at + rng.randint(-40, 40)) :]
            case _:
                data = data[:at] + bytes([rng.choice([0, 127, 255, rng.randrange(256)])]) + data[at + 1 :]
    return data


@pytest.mark.parametrize("name", NAMES)
def test_mutated_files_never_crash(tmp_path, name):
    path = save_sample(tmp_path / name)
    original, rng = path.read_bytes(), random.Random(name)
    for _ in range(int(os.environ.get("SELLION_FUZZ_ROUNDS", 60))):
        path.write_bytes(mutate(original, rng))
        try:
            scan = read(path, camera=CAMERA)
        except ScanError as error:
            assert name in str(error) and ";" in str(error)
        else:
            assert scan.points.size and not np.isinf(scan.points).any()


@pytest.mark.parametrize("name", [name for name in NAMES if name not in OPEN_ENDED])
def test_cut_off_files_are_refused(tmp_path, name):
    path = save_sample(tmp_path / name)
    original, whole = path.read_bytes(), read(path, camera=CAMERA)
    for length in range(0, len(original) - 24, len(original) // 25):
        path.write_bytes(original[:length])
        try:
            scan = read(path, camera=CAMERA)
        except ScanError:
            continue
        np.testing.assert_array_equal(scan.points, whole.points)  # only trailing notes were lost
        np.testing.assert_array_equal(scan.triangles, whole.triangles)


@pytest.mark.parametrize("name", ["mesh.npz", "packed.pcd", "grid.abs.gz", "mesh.glb", "two.wrl"])
def test_the_unpacked_size_is_limited(tmp_path, monkeypatch, name):
    path = save_sample(tmp_path / name)
    if name == "two.wrl":
        path.write_bytes(gzip.compress(path.read_bytes()))
    read(path)
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(ScanError, match="unpacks to over the limit"):
        read(path)


def test_gltf_nodes_that_form_a_loop_do_not_hang(tmp_path):
    path = save_sample(tmp_path / "embedded.gltf")
    nodes = [{"mesh": 0, "children": [1]}, {"children": [0]}]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"nodes": nodes}))
    with pytest.raises(ScanError, match="tree"):
        read(path)
