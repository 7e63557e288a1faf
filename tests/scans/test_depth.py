import json
from contextlib import suppress
from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scans.savers import CAMERA, DEPTHS, depth_image, save_raw

from sellion import Camera, Scan, ScanError, read
from sellion.scans.formats.png import read_png
from sellion.scans.writing import write_depth, write_intrinsics

DEPTH = depth_image()
ROWS, COLUMNS = [50, 0, 19.5, 0, 52, 11, 0, 0, 1], [50, 0, 0, 0, 52, 0, 19.5, 11, 1]
MODES = {0: (96, 96, 9, 9, 64, 48), 1: (0,) * 6, 2: ("100", "104", "39", "22", "80", "48")}
KEYS = ("fx", "fy", "ppx", "ppy", "width", "height")
CALIBRATIONS = {
    "open3d.json": json.dumps({"width": 40, "height": 24, "intrinsic_matrix": COLUMNS}),
    "nested.json": json.dumps({"intrinsic": {"width": 40, "height": 24, "intrinsic_matrix": ROWS}}),
    "viewer.json": json.dumps({f"rectified.{n}.{k}": v[i] for n, v in MODES.items() for i, k in enumerate(KEYS)}),
    "sdk.json": "\ufeff" + json.dumps(dict(zip(KEYS, MODES[2], strict=True))),
    "metadata": json.dumps({"w": 120, "h": 72, "K": [150, 0, 0, 0, 156, 0, 58.5, 33, 1]}),
    "ros.yaml": f"image_width: 40\nimage_height: 24\ncamera_matrix:\n  rows: 3\n  cols: 3\n  data: {ROWS}\n",
    "opencv.yml": f"%YAML:1.0\n---\ncamera_matrix: !!opencv-matrix\n  data: {ROWS}\n",
    "numbers.txt": "50 52 19.5 11\n",
}


@pytest.fixture
def image(tmp_path):
    (tmp_path / "ada").mkdir()
    write_depth(tmp_path / "ada/0.png", DEPTH)
    return tmp_path / "ada/0.png"


@pytest.mark.parametrize("name", DEPTHS)
def test_every_depth_format_gives_the_same_points(tmp_path, name):
    DEPTHS[name](tmp_path / name, DEPTH)
    scan = read(tmp_path / name, camera=None if name.endswith(".raw") else "50, 52, 19.5, 11")
    assert_array_equal(scan.points, Scan.from_depth(DEPTH, CAMERA).points)
    assert scan.unit is None


@pytest.mark.parametrize("name", CALIBRATIONS)
def test_every_calibration_gives_the_same_camera(image, name):
    image.with_name(name).write_text(CALIBRATIONS[name], encoding="utf-8")
    assert astuple(read(image, camera=image.with_name(name)).camera)[:4] == pytest.approx(CAMERA)


def test_the_nearest_intrinsics_give_camera_and_unit(image, monkeypatch):
    with pytest.raises(ScanError, match=r"0\.png: .*camera's calibration"):
        read(image)
    write_intrinsics(image.parents[1] / "intrinsics.json", Camera(*CAMERA), 40, 24, 4000)
    monkeypatch.chdir(image.parent)
    assert (read("0.png").unit, read(image, unit="mm").unit) == (0.00025, "mm")
    write_intrinsics(image.with_name("intrinsics.json"), Camera(*CAMERA), 24, 40, 1000)
    with pytest.raises(ScanError, match="for a 24 x 40 image"):
        read(image)


@pytest.mark.parametrize(
    "content", ["{", "[]", '{"fx": 5}', '{"K": [1, 2]}', '{"K": {"data": null}}', "[" * 9999], ids=len
)
def test_a_bad_calibration_is_named(image, content):
    image.with_name("intrinsics.json").write_text(content)
    with pytest.raises(ScanError, match=r"0\.png: calibration .*intrinsics\.json"):
        read(image)


def test_a_png_with_any_byte_changed_is_refused_or_reads_the_same(image):
    whole, expected = image.read_bytes(), read_png(image).image
    for at in range(len(whole)):
        image.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        with suppress(ScanError):
            assert_array_equal(read_png(image).image, expected)


def test_pictures_of_depth_are_refused(image):
    Image.new("RGB", (40, 24)).save(image)
    with pytest.raises(ScanError, match=r"\.raw"):
        read(image, camera=CAMERA)
    Image.new("L", (40, 24), 200).save(image)
    with pytest.raises(ScanError, match=r"8 bits.*as the unit"):
        read(image, camera=CAMERA)
    assert read(image, camera=CAMERA, unit=0.002).points[0, 0, 2] == 200


def test_swapped_bytes_are_refused(image):
    write_depth(image, DEPTH.byteswap())
    with pytest.raises(ScanError, match="swapped"):
        read(image, camera=CAMERA)


def test_real_frames_are_refused_only_when_swapped(shared, image):
    for frame in (shared / "scans/truedepth").glob("*.png"):
        with Image.open(frame) as peer:
            depth = np.asarray(peer)
        assert_array_equal(np.nan_to_num(read(frame).points[..., 2]), depth)
        write_depth(image, depth.byteswap())
        with pytest.raises(ScanError, match="swapped"):
            read(image, camera=CAMERA)


def test_raw_needs_its_metadata(tmp_path):
    save_raw(tmp_path / "a_Depth.raw", DEPTH)
    (tmp_path / "a_Depth_metadata.csv").unlink()
    with pytest.raises(ScanError, match=r"a_Depth_metadata\.csv"):
        read(tmp_path / "a_Depth.raw")


def test_texas_grey_levels_are_geometry(tmp_path):
    path = tmp_path / "Clean_0001_001_20050913115022_Range.png"
    Image.fromarray(np.array([[0, 100], [50, 0]], np.uint8)).save(path)
    scan = read(path)
    assert_allclose(scan.points.reshape(4, 3), [[np.nan] * 3, [0.32, 0.32, 32], [0, 0, 16], [np.nan] * 3], rtol=1e-6)
    assert (scan.unit, scan.camera) == ("mm", None)


def test_lock3dface_is_a_mirrored_kinect(tmp_path):
    path = tmp_path / "001_Kinect_FE_1DEPTH/01.png"
    path.parent.mkdir()
    depth = np.zeros((424, 512), np.uint16)
    depth[205, 300] = 600
    write_depth(path, depth)
    scan = read(path)
    assert np.nanmax(scan.points[..., 0]) == pytest.approx(-74.08, abs=0.01) and scan.unit == "mm"
