import os
import shutil
import tempfile

import numpy as np
import pytest
from PIL import Image

from sellion import read
from sellion.service import uploads


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The folder in which the service keeps its uploads."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_four_numbers_stand_for_a_calibration_file(post, path_of):
    camera = read(path_of(0)).camera
    by_numbers = post("inspect", scan=path_of(0), camera=f"{camera.fx},{camera.fy},{camera.cx},{camera.cy}")
    assert by_numbers.json()["landmarks"] == post("inspect", scan=path_of(0)).json()["landmarks"]


def test_a_raw_snapshot_takes_its_metadata_as_the_camera(post, path_of):
    depth, camera = np.asarray(Image.open(path_of(0))), read(path_of(0)).camera
    names = "Resolution y", "Resolution x", "Fx", "Fy", "PPx", "PPy"
    rows = zip(names, (*depth.shape, camera.fx, camera.fy, camera.cx, camera.cy), strict=True)
    metadata = ("x_metadata.csv", "".join(f"{name},{value}\n" for name, value in rows).encode())
    raw = ("x.raw", depth.astype("<u2").tobytes())
    expected = post("inspect", scan=path_of(0)).json()["landmarks"]
    assert post("inspect", scan=raw, camera=metadata).json()["landmarks"] == expected
    assert "_metadata.csv" in post("inspect", scan=raw).json()["error"]


def test_text_is_never_a_path_on_the_server(post, path_of, dataset):
    reply = post("inspect", scan=path_of(0), camera=str(dataset / "intrinsics.json"))
    assert (reply.status_code, reply.json()["reason"]) == (400, "unreadable")
    assert post("inspect", scan=str(path_of(0))).json()["reason"] == "bad_request"


def test_a_stray_calibration_is_not_picked_up(post, path_of, dataset, temporary):
    shutil.copy(dataset / "intrinsics.json", temporary)
    error = post("inspect", scan=path_of(0), camera=None).json()["error"]
    assert error.startswith("0.png: ") and "calibration" in error and '"camera"' in error


def test_file_names_reach_no_disk_and_uploads_do_not_stay(post, path_of, tmp_path, temporary):
    for name in ("../../escaped.png", str(tmp_path / "escaped.png"), "x" * 300 + ".PNG"):
        assert post("inspect", scan=(name, path_of(0).read_bytes())).status_code == 200
    assert post("inspect", scan=("cut.png", path_of(0).read_bytes()[:999])).status_code == 400
    assert not list(tmp_path.rglob("escaped*")) and not list(temporary.iterdir())


@pytest.mark.parametrize(
    ("name", "content"),
    [("a\\1.ply", b"ply\nnonsense"), ("empty.obj", b""), ("photo.jpg", b"\xff\xd8"), ("bare", b"1")],
)
def test_errors_name_the_clients_file(post, path_of, temporary, name, content):
    reply = post("identify", scan=[path_of(0), (name, content)])
    assert (reply.status_code, reply.json()["reason"]) == (400, "unreadable")
    assert reply.json()["error"].startswith(f"{name}: ") and str(temporary) not in reply.text


def test_errors_name_the_clients_calibration(post, path_of, temporary):
    reply = post("inspect", scan=path_of(0), camera=("lens.json", b"{}"))
    assert "calibration lens.json: " in reply.json()["error"] and str(temporary) not in reply.text


def test_a_burst_has_a_limit_on_its_points(post, path_of, monkeypatch):
    monkeypatch.setattr(uploads, "_MOST_POINTS", 2 * 640 * 480 // 10)  # a depth frame's points count for a tenth
    assert post("identify", scan=[path_of(0)] * 2).status_code == 200
    assert "send fewer scans" in post("identify", scan=[path_of(0)] * 3).json()["error"]


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="this system has no /dev/shm")
def test_uploads_stay_in_memory_where_they_fit_and_no_folder_was_chosen(temporary, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(temporary))
    uploads.keep_in_memory(1)
    monkeypatch.delenv("TMPDIR")
    uploads.keep_in_memory(2**60)
    assert tempfile.gettempdir() == str(temporary)
    uploads.keep_in_memory(1)
    assert tempfile.gettempdir() == "/dev/shm"
