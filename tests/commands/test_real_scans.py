"""Real people, at default settings."""

import numpy as np
import pytest
import trimesh
from scans.savers import CLOUDS, MESHES

from sellion import Scan, read
from sellion.geometry.rigid import apply, rotation, transform

HEADS = {"phone": "truedepth/fused.ply", "menpo": "menpo.obj", "meshmonk": "meshmonk.obj", "infinite": "infinite.ply"}


@pytest.fixture(scope="module")
def scans(shared):
    return shared / "scans"


@pytest.fixture(scope="module")
def originals(scans, recognizer):
    return [recognizer.register(read(scans / file)) for file in HEADS.values()]


def enrolled(sellion_command, scans, gallery, names):
    for name in names:
        assert sellion_command("enroll", scans / HEADS[name], "--person", name, "--gallery", gallery)[0] == 0
    return gallery


def test_phone_frames_are_given_to_their_owner_alone(sellion_command, scans, tmp_path):
    gallery = enrolled(sellion_command, scans, tmp_path / "all.db", HEADS)
    frames = sorted(scans.glob("truedepth/frame-*.png"))
    _, lines, _ = sellion_command("identify", *frames, "--gallery", gallery, "--json")
    named = {int(line["path"][-7:-4]): line.get("person") for line in lines}
    assert len(named) == 15
    assert [named[number] for number in range(29, 78, 6)] == ["phone"] * 9
    assert set(named.values()) <= {"phone", None}
    assert "partial" not in {line.get("reason") for line in lines}  # the rest are turned, and need not uncover
    assert sellion_command("verify", *frames, "--together", "--person", "phone", "--gallery", gallery)[0] == 0


@pytest.mark.parametrize("absent", HEADS)
def test_someone_left_out_is_unknown(sellion_command, scans, tmp_path, absent):
    gallery = enrolled(sellion_command, scans, tmp_path / "three.db", [name for name in HEADS if name != absent])
    probes = [scans / HEADS[absent], *(scans.glob("truedepth/frame-*.png") if absent == "phone" else [])]
    _, lines, _ = sellion_command("identify", *probes, "--gallery", gallery, "--json")
    assert lines[0]["person"] is None
    assert [line.get("person") for line in lines] == [None] * len(probes)


@pytest.mark.parametrize("number", range(len(HEADS)))
def test_a_head_matches_itself_alone_in_any_format_frame_and_unit(recognizer, originals, tmp_path, number):
    rng, face = np.random.default_rng(number), originals[number]
    points, triangles = apply(face.pose.face_from_scan, face.scan.points.astype(float)), face.scan.triangles
    for name, save in (CLOUDS | (MESHES if triangles is not None else {})).items():
        placed = transform(rotation(rng.normal(0, 2, 3)), rng.normal(0, 500, 3))
        save(tmp_path / name, apply(placed, points) / rng.choice([1, 10, 1000]), triangles)
        matches = recognizer.scores([read(tmp_path / name)], originals)[0] >= recognizer.threshold()
        assert np.flatnonzero(matches).tolist() == [number], name


@pytest.mark.parametrize("number", range(len(HEADS)))
@pytest.mark.parametrize("edit", ["sparse", "tight", "cut at the brows"])
def test_a_thinned_or_cropped_head_matches_itself_alone(recognizer, originals, number, edit):
    face = originals[number]
    points = apply(face.pose.face_from_scan, face.scan.points.astype(float))
    if edit == "sparse" and face.scan.triangles is not None:
        points = trimesh.Trimesh(points, face.scan.triangles).sample(20_000, seed=0)
    kept = {
        "sparse": np.random.default_rng(0).permutation(np.flatnonzero(points[:, 1] > -130))[:2000],
        "tight": np.linalg.norm(points - [0, 0, -15], axis=1) < 70,
        "cut at the brows": points[:, 1] < 50,
    }[edit]
    matches = recognizer.scores([Scan(points[kept])], originals)[0] >= recognizer.threshold()
    assert not np.delete(matches, number).any()
    assert matches[number]


def test_landmarks_are_near_the_published_ones(scans, originals):
    rows = {"pronasale": 37, "sellion": 34, "subnasale": 40, "cheilion_right": 48, "cheilion_left": 54}
    rows |= {"exocanthion_right": 17, "endocanthion_right": 20, "endocanthion_left": 23, "exocanthion_left": 26}
    five = ["endocanthion_right", "endocanthion_left", "pronasale", "cheilion_right", "cheilion_left"]
    errors = []
    for face, name, where in (
        (originals[1], "menpo", rows),
        (originals[2], "meshmonk", dict(zip(five, range(5), strict=True))),
    ):
        published = np.loadtxt(scans / f"{name}.landmarks.csv", delimiter=",")
        errors += [np.linalg.norm(face.landmarks[landmark] - published[row]) for landmark, row in where.items()]
    assert np.mean(errors) <= 2.5


def test_a_person_in_full_profile_is_never_taken_for_someone_else(sellion_command, scans):
    for name in ("pcl-room.pcd", "pcl-crop.pcd"):
        assert sellion_command("compare", scans / name, scans / "menpo.obj")[0] in (1, 3)
