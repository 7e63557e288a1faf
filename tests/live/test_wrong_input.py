"""Inputs that once gave a wrong answer with no word of the cause."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import PureWindowsPath

import numpy as np
import pytest
from scipy import ndimage

import sellion
from sellion import Camera, Gallery, NoFaceError, Recognizer, Scan
from sellion.batch import attempt
from sellion.gallery.sqlite import sqlite_uri
from sellion.geometry.rigid import apply, rotation, transform
from sellion.scans.camera import Calibration
from sellion.scans.writing import write_mesh
from sellion.simulation import solids
from sellion.simulation.sensors import render


@pytest.fixture
def mesh(doorway):
    return lambda who, scale=1, unit=None: Scan(doorway.head(who) * scale, doorway.cohort.people.heads.triangles, unit)


@pytest.fixture
def outcome(recognizer, mesh):
    """Whether a subject matches person 0, or else why it is refused."""

    def outcome(subject):
        found = attempt(lambda subject: recognizer.compare(subject, mesh(0)), subject)
        return found if isinstance(found, NoFaceError) else found.match

    return outcome


def test_a_head_in_front_refuses_but_a_hand_or_a_door_frame_does_not(outcome, doorway):
    behind = doorway.person(0, 120, 750)
    hair = [*doorway.person(1, -170, 500, 180), solids.blob([-170, -70, -560], [120, 210, 85])]
    phone = [*doorway.person(1, -120, 500), solids.blob([-110, 0, -440], [38, 78, 5])]
    paper = [*doorway.person(1, -150, 520), solids.blob([-140, 0, -480], [105, 140, 3])]
    for thing in (doorway.person(1, -130, 450, 160), [solids.blob([-100, 0, -540], [85, 110, 90])], hair, paper, phone):
        assert outcome(doorway.frame(behind, thing)).reason == "bystander"
    hand = [solids.blob([-60, 0, -450], [48, 95, 16]), solids.blob([-60, -200, -470], [35, 150, 30])]
    for thing in (hand, [solids.blob([-90, 0, -480], [75, 2000, 60])], [solids.blob([-130, 0, -300], [90, 3000, 60])]):
        assert outcome(doorway.frame(behind, thing)) is True


@pytest.mark.parametrize("yaw", [0, 80, -80, 180])
def test_a_head_that_is_mostly_outside_the_frame_refuses_too(outcome, doorway, yaw):
    behind = doorway.person(0, 40, 800)
    from_the_side = doorway.person(1, -325, 450, yaw)  # 30 mm of it are in view
    crown = [(vertices - [0, 292, 0], triangles) for vertices, triangles in doorway.person(1, -60, 450, yaw)]
    for thing in (from_the_side, crown):
        for blind in (0, 1, 20):  # columns, as a stereo camera has
            depth = np.pad(doorway.depth(behind, thing), [(0, 0), (blind, 0)])
            for mirrored in (False, True):
                scan = Scan.from_depth(depth, doorway.camera.framed(-blind), "mm", mirrored=mirrored)
                assert outcome(scan).reason in ("bystander", "several_faces")


@pytest.mark.parametrize("yaw", [45, 80])
def test_a_cheek_at_the_edge_of_the_frame_refuses_wherever_it_is(outcome, doorway, yaw):
    for x in range(-350, -319, 10):  # from 15 to 50 mm of it are in view
        scan = doorway.frame(doorway.person(0, 40, 800), doorway.person(1, x, 450, yaw))
        assert outcome(scan).reason in ("bystander", "several_faces")


def test_a_hand_or_furniture_at_the_edge_of_the_frame_does_not(outcome, doorway):
    post, shelf = solids.blob([-245, 0, -500], [45, 3000, 45]), solids.blob([-300, 40, -450], [130, 12, 60], 20, 0.9)
    screen, desk = (
        solids.blob([-330, -150, -450], [160, 140, 15], 20, 0.95),
        solids.blob([0, -200, -400], [900, 70, 90], 20, 0.9),
    )
    hand, fist = solids.blob([-60, -200, -450], [48, 95, 16]), solids.blob([-225, 0, -480], [45, 45, 45])
    for thing in (post, shelf, screen, desk, hand, fist):
        assert outcome(doorway.frame(doorway.person(0, 40, 800), [thing])) is True


@pytest.mark.parametrize("axes", [[1, 1, 1], [1e-3, -1e-3, -1e-3]], ids=["camera, mm", "OpenGL, m"])
def test_a_head_in_front_refuses_in_an_organised_cloud_too(outcome, doorway, axes):
    behind, front = doorway.person(0, 150, 800), doorway.person(1, -130, 480, 160)
    assert outcome(Scan(doorway.frame(behind).points * axes)) is True
    assert outcome(Scan(doorway.frame(behind, front).points * axes)).reason == "bystander"


def through(doorway, camera, **place):
    """A depth image as a lens with distortion shows it."""
    pinhole, parts = replace(camera, distortion=()), []
    for vertices, triangles in doorway.person(0, **place)[1:]:
        seen = vertices * [1, -1, -1]
        rays = (camera.pixels_of(seen) - [camera.cx, camera.cy]) / camera.fx
        parts.append((np.c_[rays * seen[:, 2:], seen[:, 2]] * [1, -1, -1], triangles))
    return np.fmin(render(parts, pinhole, (480, 640)), 2000) + np.random.default_rng(0).normal(0, 0.4, (480, 640))


def test_a_lens_is_corrected_and_the_face_tells_raw_from_rectified(outcome, doorway):
    lens, pinhole = Camera(500, 500, 320, 240, (-0.33, 0.1)), Camera(500, 500, 320, 240)
    raw, rectified = (through(doorway, camera, x=250, z=480, yaw=-25) for camera in (lens, pinhole))
    assert outcome(Scan.from_depth(raw, pinhole, "mm")) is not True
    for depth in (raw, rectified, through(doorway, lens)):
        scan = Scan.from_depth(depth, Calibration(lens, rectified=pinhole), "mm")
        assert outcome(scan) is True and outcome([scan] * 3) is True
    unclear = Calibration(pinhole, rectified=Camera(486, 486, 320, 240))
    refusal = outcome(Scan.from_depth(through(doorway, pinhole), unclear, "mm"))
    assert refusal.reason == "ambiguous" and "fx 500" in str(refusal) and "fx 486" in str(refusal)


def test_a_crop_is_not_taken_for_a_resize(outcome, doorway):
    whole = Calibration(Camera(500, 500, 320, 240), (640, 480))
    depth = through(doorway, whole.camera, z=450)
    for margin in (30, 60):
        cropped = depth[margin:-margin, margin * 4 // 3 : -margin * 4 // 3]
        assert "640 x 480" in str(outcome(Scan.from_depth(cropped, whole, "mm")))
    for factor in (0.5, 0.75):
        assert outcome(Scan.from_depth(ndimage.zoom(depth, factor, order=0), whole, "mm")) is True


@pytest.mark.parametrize("step", [0.25, 0.2, 0.125, 0.1])
def test_a_depth_step_is_settled_rightly_or_not_at_all(recognizer, doorway, step):
    settled = 0
    for who in range(4):
        steps = np.round(doorway.depth(doorway.person(who)) / step)
        face = attempt(recognizer.register, Scan.from_depth(steps, doorway.camera))
        if isinstance(face, NoFaceError):
            assert (face.reason, face.options) == ("ambiguous", ("unit",)) and str(round(step / 1000, 7)) in str(face)
        else:
            settled += 1
            assert face.unit == pytest.approx(step / 1000)
    assert settled >= 2


def test_a_size_or_shape_that_no_adult_has_is_refused_but_registered(outcome, recognizer, doorway, mesh):
    colour_lens = Scan.from_depth(doorway.depth(doorway.person(0)), (580, 580, 199.5, 149.5), "mm")
    for scan, words in [
        (mesh(0, 0.68), "adult's size"),
        (mesh(0, np.array([1, 1, 1.7])), "as deep"),
        (colour_lens, "fx 580"),
    ]:
        assert outcome(scan).reason == "implausible" and words in str(outcome(scan))
        assert recognizer.register(scan).mesh.measured.mean() > 0.5


def test_a_model_trained_on_smaller_faces_carries_its_own_bounds(doorway, mesh, tmp_path):
    for who in range(9):
        (tmp_path / str(who)).mkdir()
        write_mesh(tmp_path / f"{who}/0.ply", mesh(who, 0.7).points, mesh(who).triangles)
    assert Recognizer(model=sellion.train(tmp_path)).extract(mesh(9, 0.7))


@pytest.mark.parametrize("scale", [1e-4, 0.0137, 0.72, 1.2, 311])
def test_with_no_true_scale_a_face_is_compared_by_shape(recognizer, doorway, mesh, scale):
    moved = apply(transform(rotation([1, 2, 3]) * scale, [5 * scale, 0, 0]), doorway.head(0))
    room = doorway.frame(doorway.person(0)).points * scale
    for scan in (Scan(moved, mesh(0).triangles, "unknown"), Scan(room[np.isfinite(room[..., 2])], unit="unknown")):
        face = recognizer.register(scan)
        others = [mesh(0), mesh(0, 1.15, "mm"), mesh(0, 3, "unknown"), *map(mesh, range(1, 5))]
        assert (recognizer.scores([face], others)[0] >= recognizer.threshold()).tolist() == [True] * 3 + [False] * 4
        assert face.unit == "unknown"
    assert np.allclose(face.landmarks["pronasale"] / scale, [0, 0, 500], atol=4)


def test_a_gallery_keeps_a_face_with_no_scale_as_such(recognizer, mesh, tmp_path):
    with Gallery(tmp_path / "a.db") as gallery:
        gallery.enroll("ada", [mesh(0, 0.01, "unknown")])
        gallery.enroll("bo", mesh(1))
        gallery.enroll("bo", mesh(1, 7, "unknown"))
        assert [gallery.identify(mesh(who, 1.1)).person for who in range(3)] == ["ada", "bo", None]
    face = recognizer.register(mesh(0, 0.01, "unknown"))
    assert recognizer.rederive(type(face.fit.surface).from_bytes(face.fit.surface.to_bytes())) == recognizer.extract(
        face
    )
    marks = {name: face.landmarks[name] for name in ("pronasale", "exocanthion_left", "exocanthion_right")}
    assert recognizer.compare(recognizer.register(face.scan, marks), mesh(0)).match
    assert attempt(Recognizer("histogram").extract, face).reason == "no_scale"


@pytest.mark.parametrize("unit", [None, "mm"])
@pytest.mark.parametrize("marker", [1, 255, 520, 65535])
def test_any_constant_may_mark_a_missing_pixel(outcome, doorway, marker, unit):
    depth = doorway.depth(doorway.person(0))
    holes = (depth > 2000) | (np.random.default_rng(0).random(depth.shape) < 0.03)
    assert outcome(Scan.from_depth(np.where(holes, marker, depth), doorway.camera, unit)) is True


def test_stray_points_do_no_harm(outcome, doorway):
    rng, depth = np.random.default_rng(0), doorway.depth(doorway.person(0)).astype(float)
    strays = np.where(rng.random(depth.shape) < 0.03, depth * rng.uniform(0.7, 1.1, depth.shape), depth)
    resized = ndimage.zoom(depth * (rng.random(depth.shape) > 0.02), 2, order=1)
    for scan in (
        Scan.from_depth(strays, doorway.camera, "mm"),
        Scan.from_depth(resized, (800, 800, 399.5, 299.5), "mm"),
    ):
        assert outcome(scan) is True and outcome([scan] * 3) is True


@pytest.mark.parametrize("unit", [None, "1/m"])
def test_apples_disparity(outcome, doorway, unit):
    scans = [Scan.from_depth(1000 / doorway.depth(doorway.person(0)), doorway.camera, unit) for _ in range(3)]
    assert outcome(scans[0]) is True and outcome(scans) is True


@pytest.mark.parametrize("limit", [410, 420, 440])
@pytest.mark.parametrize("flattened", [False, True])
def test_the_near_limit_means_step_back(outcome, doorway, limit, flattened):
    depth = doorway.depth(doorway.person(0, z=400))
    assert "step back" in str(
        outcome(Scan.from_depth(np.where(depth < limit, limit * flattened, depth), doorway.camera, "mm"))
    )


def test_a_name_survives_a_windows_code_page(mesh, tmp_path):
    write_mesh(tmp_path / "a.ply", mesh(0).points, mesh(0).triangles)
    with Gallery(tmp_path / "people.db") as gallery:
        gallery.enroll("Łukasz", mesh(0))
    command = [sys.executable, "-m", "sellion", "verify", "a.ply", "--person", "Łukasz"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0 and "matches Łukasz" in done.stdout.decode()


def test_a_unc_path_has_no_authority_in_its_uri():
    assert sqlite_uri(PureWindowsPath(r"\\server\share\a b.db")) == "file:////server/share/a%20b.db"
    assert sqlite_uri(PureWindowsPath(r"C:\a.db")) == "file:///C:/a.db"


def test_each_interface_names_its_own_option(sellion_command, doorway, tmp_path):
    np.save(path := tmp_path / "a.npy", doorway.depth(doorway.person(0)))
    assert "--" not in str(attempt(sellion.read, path)).removeprefix(str(path))
    assert "(--camera" in sellion_command("inspect", path)[2]
    (tmp_path / "intrinsics.json").write_text(json.dumps({"fx": 400, "fy": 400, "cx": 199.5, "cy": 149.5, "k1": 0.01}))
    assert "camera    fx 400, fy 400, cx 199.5, cy 149.5, brown distortion" in sellion_command("inspect", path)[1]


def test_the_shared_cases(sellion_command, shared, tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-B", shared / "cases/make_cases.py", tmp_path], check=True)
    monkeypatch.chdir(tmp_path)
    real = shared / "scans/truedepth"
    matches = ["distorted.png a.ply --camera distorted.yaml", "cropped.png a.ply --camera roi.yaml", "ones.png a.ply"]
    matches += ["a-scaled.ply a.ply --unit unknown", "pages.tif a.ply", "plain.png a.ply"]
    for line in [*matches, f"bilinear.png {real}/fused.ply --camera {real}/intrinsics.json"]:
        assert sellion_command("compare", *line.split())[0] == 0, line
    refusals = {
        "bystander-turned.png b.ply": "nearest head",
        "cropped.png a.ply": "640 x 480",
        "a-scaled.ply a.ply": "size",
    }
    for line, words in (refusals | {"plain.png a.ply --camera 720,720,320,240": "fx 720"}).items():
        status, _, errors = sellion_command("compare", *line.split())
        assert status == 3 and words in errors, line
    # The covered face in front shows enough to be the subject, so the one behind decides nothing.
    assert sellion_command("compare", "bystander-covered.png", "b.ply")[0] == 1
    assert sellion_command("inspect", "bystander-covered.png", "--json")[1][0]["landmarks"]["sellion"][2] < 500
    for name in ("step-0.125.png", "step-0.2.png"):
        status, _, errors = sellion_command("compare", name, "a.ply")
        assert status == 0 or "could be" in errors
    assert np.array_equal(sellion.read("paraview.csv").points, sellion.read("pandas.csv").points)
    assert sellion.read("morph.gltf").points.tolist() == [[0, 0, 1], [2, 0, 1], [0, 2, 1]]
    assert len(sellion.read("fan.gltf").triangles) == 2
    assert sellion.read("half.wrl").points.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("unit", ["unknown", None])
def test_a_bystander_decides_in_no_unit(outcome, recognizer, doorway, unit):
    behind, front = doorway.person(0, 150, 800), doorway.person(1, -130, 480, 160)
    depths = [doorway.depth(behind)] * 2 + [doorway.depth(behind, front) for _ in range(8)]
    frames = [Scan.from_depth(depth * 0.37 if unit else 1000 / depth, doorway.camera, unit) for depth in depths]
    assert outcome(frames[0]) is True and outcome(frames[-1]).reason == "bystander"
    if not unit:
        tracker = sellion.Tracker(recognizer)
        assert not any(tracker.update(frame).face for frame in frames) and outcome(frames).reason == "several_faces"


def test_a_tracker_tells_the_operator_of_a_wrong_calibration(recognizer, doorway):
    tracker, camera = sellion.Tracker(recognizer), (580, 580, 199.5, 149.5)
    seen = [tracker.update(Scan.from_depth(doorway.depth(doorway.person(0)), camera, "mm")) for _ in range(8)]
    assert seen[-1].hint == "unusable" and "fx 580" in str(seen[-1].problem)
