import json
import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from trimesh.remesh import subdivide

from sellion import NoFaceError, Scan, read
from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply, procrustes
from sellion.model.atlas import shipped_atlas
from sellion.morphometry.change import change_between
from sellion.morphometry.exports import write_tps
from sellion.morphometry.measures import measures_of
from sellion.morphometry.shapes import asymmetry_of, shapes_of
from sellion.registration.mesh import Mesh
from sellion.scans.tables import read_table
from sellion.scans.writing import write_mesh

ATLAS = shipped_atlas()


@pytest.fixture(scope="module")
def head(recognizer):
    """A random whole face, finely meshed, in its face frame: vertices, triangles, and the face found in it."""
    weights = np.random.default_rng(0).normal(size=len(ATLAS.modes))
    vertices, triangles = subdivide(ATLAS.vertices + np.tensordot(weights, ATLAS.modes_mm, 1), ATLAS.triangles)
    vertices = apply(recognizer.register(Scan(vertices, triangles)).pose.face_from_scan, vertices)
    return vertices, triangles, recognizer.register(Scan(vertices, triangles))


@pytest.fixture
def heads(cohort, tmp_path):
    (tmp_path / "heads").mkdir()
    for number, name in enumerate(("ada", "b <i>o", "=cy")):
        write_mesh(tmp_path / f"heads/{name}.ply", cohort.head(number) / 10, cohort.people.heads.triangles)
    return tmp_path / "heads"


def pushed(vertices, centre, by):
    """Whole within 8 mm of the centre, and nothing beyond 30."""
    nearness = ((30 - np.linalg.norm(vertices - centre, axis=1)) / 22).clip(0, 1)
    return vertices + np.outer(np.sin(np.pi / 2 * nearness) ** 2, by)


def turned(vertices, seed=0):
    return Rotation.random(random_state=seed).apply(vertices) + 100


def test_the_template_is_exactly_symmetric():
    assert np.array_equal(ATLAS.vertices[ATLAS.mirror] * [-1, 1, 1], ATLAS.vertices)
    assert set(map(frozenset, ATLAS.mirror[ATLAS.triangles].tolist())) == set(map(frozenset, ATLAS.triangles.tolist()))
    other_side = {"left": "right", "right": "left"}
    for name, vertex in ATLAS.landmarks.items():
        assert ATLAS.mirror[vertex] == ATLAS.landmarks[re.sub("left|right", lambda side: other_side[side[0]], name)]


def test_a_complete_head_is_measured_all_over(head):
    assert head[2].mesh.measured.mean() > 0.99


def test_the_pogonion_follows_a_chin_that_moves_sideways(recognizer, head):
    vertices, triangles, face = head
    pogonion = apply(np.linalg.inv(face.pose.face_from_scan), face.mesh.landmarks["pogonion"])
    shift = np.outer(np.exp(-((vertices - pogonion) ** 2).sum(1) / (2 * 25**2)), [6, 0, 0])
    moved = recognizer.register(Scan(vertices + shift, triangles))
    found = apply(np.linalg.inv(moved.pose.face_from_scan), moved.mesh.landmarks["pogonion"])
    assert found[0] - pogonion[0] == pytest.approx(6, abs=1)


@pytest.mark.parametrize("seed", range(2))
def test_a_nose_tip_alone_places_a_face(recognizer, head, seed):
    vertices, triangles, face = head
    placed = recognizer.register(Scan(turned(vertices, seed) / 10, triangles), {"pronasale": np.full(3, 10.1)})
    assert placed.unit == "cm"
    assert np.linalg.norm(placed.mesh.vertices - face.mesh.vertices, axis=1).mean() < 1


def test_measures_of_known_points_and_none_from_filled_ones():
    points = {"sellion": [0, 30, -40], "pronasale": [0, 0, 0], "subnasale": [0, -12, -9], "gnathion": [0, -80, -20]}
    mesh = Mesh(None, None, None, {name: np.array(at, float) for name, at in points.items()}, frozenset({"gnathion"}))
    found = measures_of(mesh)
    assert (found["nose_length_mm"], found["nasal_tip_angle_deg"], found["face_height_mm"]) == (50, 90, None)
    unsized = measures_of(mesh, has_size=False)
    assert (unsized["nose_length_mm"], unsized["nasal_tip_angle_deg"]) == (None, 90)


@pytest.mark.parametrize(("forwards", "degrees"), [(-60, 135), (0, 180), (60, 225)])
def test_a_concave_profile_has_a_convexity_over_180_degrees(forwards, degrees):
    points = {"glabella": np.array([0, 70, 0]), "subnasale": np.zeros(3), "pogonion": np.array([5, -60, forwards])}
    assert measures_of(Mesh(None, None, None, points, frozenset()))["facial_convexity_deg"] == degrees


def test_a_chin_given_as_the_nose_tip_is_refused(recognizer, head):
    with pytest.raises(NoFaceError, match="nose tip"):
        recognizer.register(Scan(*head[:2], "mm"), {"pronasale": head[2].mesh.landmarks["pogonion"]})


def test_a_face_that_grew_all_over_needs_its_regions_named(sellion_command, head, tmp_path):
    for name, size in (("a.ply", 1), ("b.ply", 1.05)):
        write_mesh(tmp_path / name, head[0] * size, head[1])
    command = ("change", tmp_path / "a.ply", tmp_path / "b.ply", "--out", tmp_path / "c")
    assert (sellion_command(*command)[0], sellion_command(*command, "--stable", "forehead,eye")[0]) == (2, 0)


def test_labels_stay_one_word_and_distinct(tmp_path):
    write_tps(tmp_path / "a.tps", {name: np.zeros((1, 3)) for name in ("a b", "a_b", "x\nLM3=9")})
    assert re.findall("ID=(.*)", (tmp_path / "a.tps").read_text()) == ["a_b", "a_b_", "x_LM3_9"]


def test_every_export_holds_the_same_points_in_mm(sellion_command, heads, tmp_path):
    out = tmp_path / "out"
    status, lines, _ = sellion_command("register", heads, "--out", out, "--json")
    expected = np.array([read(line["mesh"]).points[ATLAS.landmark_vertices] for line in lines])
    assert (status, expected.shape) == (0, (3, 34, 3))
    tps = [line.split() for line in (out / "points.tps").read_text().splitlines() if "=" not in line]
    morphoj = [line.split("\t")[1:] for line in (out / "points-morphoj.txt").read_text().splitlines()]
    table = [list(row.values())[1:-1] for row in read_table(out / "points-mm.csv", ["mesh"])]
    for found in (tps, morphoj, table):
        assert np.array(found, float).ravel() == pytest.approx(expected.ravel(), abs=1e-3)
    [markup] = json.loads((out / "markups/=cy.mrk.json").read_text())["markups"]
    assert np.array([point["position"] for point in markup["controlPoints"]]) == pytest.approx(expected[0], abs=1e-3)
    in_cm = np.subtract(lines[0]["landmarks"]["alare_left"], lines[0]["landmarks"]["alare_right"])
    width = float(read_table(out / "measures.csv", ["mesh"])[0]["nose_width_mm"])
    assert width == pytest.approx(10 * np.linalg.norm(in_cm), abs=0.01)
    assert np.array_equal(read(out / "template/template.ply").points, ATLAS.vertices)


@pytest.mark.parametrize("suffix", ["csv", "mrk.json"])
def test_own_points_are_carried_to_the_scan(sellion_command, heads, tmp_path, suffix):
    corners, file = ATLAS.triangles[1000], tmp_path / f"own.{suffix}"
    x, y, z = ATLAS.vertices[corners].mean(0).tolist()
    markup = {"coordinateSystem": "RAS", "controlPoints": [{"label": "mole", "position": [-x, -y, z]}]}
    file.write_text(f"name,x,y,z\nmole,{x},{y},{z}" if suffix == "csv" else json.dumps({"markups": [markup]}))
    _, [line], _ = sellion_command("register", heads / "ada.ply", "--out", tmp_path / "out", "--points", file, "--json")
    assert line["landmarks_mm"]["mole"] == pytest.approx(read(line["mesh"]).points[corners].mean(0), abs=1e-3)


@pytest.mark.parametrize(("row", "cause"), [("far,0,0,50", "from the template"), ("sellion,0,0,0", "standard")])
def test_own_points_that_make_no_sense_are_refused(sellion_command, heads, tmp_path, row, cause):
    (file := tmp_path / "own.csv").write_text(f"name,x,y,z\n{row}")
    status, _, err = sellion_command("register", heads, "--out", tmp_path / "out", "--points", file)
    assert (status, cause in err) == (2, True)


def test_procrustes_removes_pose_and_size_and_finds_the_one_mode():
    weights = np.array([-2, -1, 0, 0.5, 2.5])
    faces = np.array([pushed(ATLAS.vertices, [0, 0, 0], [0, 0, weight]) for weight in weights])
    posed = np.array([turned(face * (1 + seed / 10), seed) for seed, face in enumerate(faces)])
    free, kept = shapes_of(posed, False, 9), shapes_of(posed, True, 9)
    assert free.shares[0] > 0.999
    assert abs(np.corrcoef(free.scores[:, 0], weights)[0, 1]) > 0.999
    assert free.centroid_sizes[0] == pytest.approx(np.linalg.norm(faces[0] - faces[0].mean(0)), rel=1e-5)
    assert abs(np.corrcoef(kept.scores[:, 0], kept.centroid_sizes)[0, 1]) > 0.999
    assert procrustes(kept.aligned[4], posed[4])[1] == pytest.approx(1, rel=1e-5)
    assert shapes_of(posed[:1], False, 9).axes.shape == (0, *ATLAS.vertices.shape)


def test_asymmetry_is_none_for_the_template_and_shows_a_swollen_cheek():
    everywhere, cheek = (
        np.ones(len(ATLAS.vertices), bool),
        np.linalg.norm(ATLAS.vertices - [42, -8, -32], axis=1).argmin(),
    )
    assert asymmetry_of(turned(ATLAS.vertices), everywhere).rms_mm < 1e-3
    swollen = asymmetry_of(pushed(ATLAS.vertices, ATLAS.vertices[cheek], [2.4, 0, 3.2]), everywhere).outwards_mm
    assert swollen[[cheek, ATLAS.mirror[cheek]]] == pytest.approx([4, -4], abs=0.7)


def test_shapes_reads_what_register_wrote(sellion_command, heads, tmp_path):
    sellion_command("register", heads, "--out", tmp_path / "r")
    for _ in range(2):
        status, [line], _ = sellion_command("shapes", tmp_path / "r", "--out", tmp_path / "s", "--json")
        assert (status, len(line["faces"]), sum(line["shares"])) == (0, 3, pytest.approx(1, abs=1e-4))
    saved, row = np.load(tmp_path / "s/components.npz"), read_table(tmp_path / "s/scores.csv", ["mesh"])[1]
    rebuilt = saved["mean"] + np.tensordot([float(row["pc1"]), float(row["pc2"])], saved["axes"], 1)
    assert np.abs(rebuilt - read(tmp_path / "s/aligned" / row["mesh"]).points).max() < 0.01
    page = (tmp_path / "s/report.html").read_text()
    assert ("<i>" in page, "b &lt;i&gt;o" in page, "mm outwards" in page) == (False, True, True)
    assert not re.search('(src|href)="(?!data:)', page)
    for folder, out, cause in ((heads, tmp_path / "t", "no registered"), (tmp_path / "r", heads, "other files")):
        status, _, err = sellion_command("shapes", folder, "--out", out)
        assert (status, cause in err) == (2, True)


@pytest.mark.parametrize(("place", "mm"), [([0, 0, 0], -4), ([0, -72, -15], 10), ([42, -8, -32], 3)])
def test_a_planted_change_is_recovered_and_the_rest_stays(recognizer, head, place, mm):
    vertices, triangles, face = head
    mesh, vertices = face.mesh, apply(face.pose.face_from_scan, vertices)
    vertex = np.linalg.norm(ATLAS.vertices - place, axis=1).argmin()
    moved = pushed(vertices, mesh.vertices[vertex], mm * vertex_normals(mesh.vertices, mesh.triangles)[vertex])
    distances = change_between(face, recognizer.register(Scan(turned(moved), triangles))).distances_mm
    assert distances[vertex] == pytest.approx(mm, abs=0.3)
    assert np.nanmax(np.abs(distances[np.linalg.norm(mesh.vertices - mesh.vertices[vertex], axis=1) > 45])) < 0.2


@pytest.mark.parametrize("stable", [(), ("--stable", "forehead,eye")])
def test_change_gives_the_volume_by_region(sellion_command, head, tmp_path, stable):
    vertices, triangles, face = head
    centre = face.mesh.vertices[np.linalg.norm(ATLAS.vertices - [50, -15, -40], axis=1).argmin()]
    moved = pushed(vertices, centre, [4, 0, 3])
    gained_ml = (np.linalg.det(moved[triangles]) - np.linalg.det(vertices[triangles])).sum() / 6000
    write_mesh(before := tmp_path / "a.ply", vertices, triangles)
    write_mesh(after := tmp_path / "b.ply", turned(moved) / 1000, triangles)
    status, [line], _ = sellion_command("change", before, after, "--out", tmp_path / "c", "--json", *stable)
    volumes = {region["region"]: region["volume_ml"] for region in line["regions"]}
    assert (status, volumes["face"]) == (0, pytest.approx(gained_ml, rel=0.03))
    assert (volumes["cheek_left"] > gained_ml / 2, abs(volumes["cheek_right"]) < 0.05) == (True, True)
    assert "mm outwards" in (tmp_path / "c/report.html").read_text()
    assert sellion_command("change", before, after, "--out", tmp_path / "d", "--stable", "ear")[0] == 2


def test_a_hole_in_a_cloud_is_not_measured(recognizer, head):
    vertices = head[0]
    mesh = recognizer.register(Scan(vertices[np.linalg.norm(vertices, axis=1) > 8], unit="mm")).mesh
    assert (mesh.filled_landmarks >= {"pronasale"}, mesh.measured.mean() > 0.97) == (True, True)


def test_running_a_study_again_counts_each_scan_once(sellion_command, heads):
    for _ in range(2):
        status, lines, _ = sellion_command("register", heads, "--out", heads / "r", "--json")
        assert (status, len(lines)) == (0, 3)
        assert len(sellion_command("shapes", heads / "r", "--out", heads / "s", "--json")[1][0]["faces"]) == 3
    for file in heads.glob("r/ada*"):
        file.unlink()
    sellion_command("shapes", heads / "r", "--out", heads / "s")
    assert sorted(file.stem for file in heads.glob("s/aligned/*")) == ["=cy", "b <i>o"]


def test_change_keeps_its_input_and_refuses_too_small_a_support(sellion_command, heads):
    scan = heads / "ada.ply"
    assert sellion_command("change", scan, scan, "--out", heads / "c")[0] == 0
    (heads / "c/after.ply").write_bytes(scan.read_bytes())
    assert sellion_command("change", scan, heads / "c/after.ply", "--out", heads / "c")[0] == 2
    assert (heads / "c/after.ply").read_bytes() == scan.read_bytes()
    status, _, err = sellion_command("change", scan, scan, "--out", heads / "d", "--stable", "chin")
    assert (status, "regions named" in err) == (3, True)
