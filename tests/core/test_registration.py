import gc
import weakref
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from sellion import Camera, NoFaceError, Scan
from sellion.batch import attempt
from sellion.geometry.raster import grid_triangles
from sellion.geometry.rigid import apply, rotation, transform, turn
from sellion.methods.pca import Pca
from sellion.model.atlas import shipped_atlas
from sellion.model.parts import LANDMARKS
from sellion.registration.correspond import PUBLISHED, Procedure, correspond
from sellion.registration.fit import fit
from sellion.registration.normalize import normalize
from sellion.registration.surface import Surface
from sellion.registration.unaided import normalize_unaided
from sellion.scans.units import millimetres
from sellion.simulation import solids
from sellion.simulation.cohort import Cohort
from sellion.simulation.sensors import SENSORS, render
from sellion.simulation.studio import Alteration, Sitting, shoot, shoot_decoy
from sellion.training.pca import UPPER_FACE


@pytest.fixture(scope="module")
def mask(recognizer):
    """A clean mesh of a face in the face frame, and its landmarks."""
    reference = recognizer.model.reference
    return reference.vertices.astype(float), reference.triangles, reference.landmarks.astype(float)


def landmark_errors(face, truth):
    return np.linalg.norm(np.array([face.landmarks[name] for name in LANDMARKS]) - truth[: len(LANDMARKS)], axis=1)


def refusal(recognizer, scan):
    with pytest.raises(NoFaceError) as caught:
        recognizer.extract(scan)
    return caught.value


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("angles", [(0, 0, 0), (35, -10, 0), (-10, 15, 90), (0, 0, 175)])
def test_the_pose_and_landmarks_of_a_depth_image_are_found(recognizer, cohort, sensor, angles):
    shot = shoot(np.random.default_rng(3), cohort.people.heads, cohort.head(0), Sitting(SENSORS[sensor], angles))
    face = recognizer.register(shot.scan)
    assert landmark_errors(face, shot.marks).mean() < 4
    assert (face.pose.yaw, face.pose.pitch, face.pose.roll) == pytest.approx(angles, abs=6)


@pytest.mark.parametrize(("unit", "millimetres"), [("mm", 1), ("cm", 10), ("m", 1000)])
@pytest.mark.parametrize("size", [0.6, 1, 1.15])
def test_unit_and_size_are_settled_in_any_frame(recognizer, mask, unit, millimetres, size):
    vertices, triangles, marks = mask
    rng = np.random.default_rng(millimetres)
    placed = transform(rotation(rng.normal(0, 2, 3)) * size / millimetres, rng.normal(0, 1e6, 3))
    face = recognizer.register(Scan(apply(placed, vertices), triangles[:, ::-1]))
    assert face.unit == unit
    assert face.quality.size == pytest.approx(size, rel=0.04)
    assert landmark_errors(face, apply(placed, marks)).mean() * millimetres < 2


@pytest.mark.parametrize(("steps_per_mm", "unit"), [(1, "mm"), (4, 0.00025), (10, 0.0001), (0.001, "m")])
def test_the_depth_step_is_settled(recognizer, scan_of, steps_per_mm, unit):
    scan = scan_of(0)
    face = recognizer.register(Scan.from_depth(scan.points[..., 2] * steps_per_mm, scan.camera))
    assert face.unit == unit
    assert np.allclose(face.landmarks["pronasale"], recognizer.register(scan).landmarks["pronasale"], atol=0.5)


def test_a_wrong_unit_is_refused_and_named(recognizer, mask):
    for scan in (Scan(mask[0], unit="cm"), Scan(mask[0] / 25.4), Scan(mask[0] * 3)):
        assert "unit" in refusal(recognizer, scan).options


def test_a_flat_nose_is_found(recognizer, mask):
    vertices, triangles, _ = mask
    x, y, z = vertices.T
    flattened = z - 0.5 * np.maximum(z + 24, 0) * np.exp(-((x / 24) ** 4) - ((y - 6) / 24) ** 4)
    face = recognizer.register(Scan(np.c_[x, y, flattened], triangles))
    assert np.linalg.norm(face.landmarks["pronasale"] - [0, 0, -12]) < 4


@pytest.mark.parametrize("make", [solids.sheet, solids.egg, solids.hand, solids.furniture])
def test_things_are_not_faces(recognizer, make):
    rng = np.random.default_rng(11)
    for number in range(15):
        solid = make(rng)
        sitting = Sitting(SENSORS["camera" if number % 2 else "structured"], tuple(rng.normal(0, 8, 3)), close_up=True)
        assert refusal(recognizer, shoot_decoy(rng, solid, sitting)).reason == "no_face"
        assert refusal(recognizer, Scan(*solid)).reason == "no_face"


@pytest.mark.parametrize("points", [np.full((4, 4, 3), np.nan), np.zeros((50, 3)), np.eye(3) * 100, np.eye(3) * 1e30])
@pytest.mark.parametrize("unit", [None, "mm"])
def test_degenerate_scans_hold_no_face(recognizer, points, unit):
    assert refusal(recognizer, Scan(points, unit=unit)).reason == "no_face"


def test_landmarks_do_not_make_an_egg_a_face(recognizer, mask):
    egg = solids.join([solids.blob([0, 0, -95], [70, 100, 80], 64), solids.blob([0, 5, -15], [14, 20, 15])])
    face = recognizer.register(Scan(*egg), dict(zip(LANDMARKS, mask[2], strict=True)))
    assert refusal(recognizer, face).reason == "unusual"


def test_markers_for_missing_points_do_not_hide_the_unit(recognizer, mask):
    points = mask[0].copy()
    points[::10] = -999999
    assert recognizer.register(Scan(points)).unit == "mm"


def test_a_refusal_leaves_its_scan_in_no_reference_cycle(recognizer, cohort):
    sitting = Sitting(replace(SENSORS["camera"], distance_mm=(2100, 2100)))
    scan = shoot(np.random.default_rng(0), cohort.people.heads, cohort.head(1), sitting).scan
    attempt(recognizer.extract, scan)  # compiling makes cycles of its own
    held = weakref.ref(scan := copy(scan))
    gc.disable()
    try:
        with suppress(NoFaceError):
            recognizer.extract(scan)
        del scan
        assert held() is None
    finally:
        gc.enable()


def test_refusals_say_what_to_do(recognizer, cohort):
    def shot(sensor, yaw=0):
        return shoot(np.random.default_rng(0), cohort.people.heads, cohort.head(1), Sitting(sensor, (yaw, 0, 0))).scan

    assert refusal(recognizer, shot(SENSORS["laser"], 76)).reason == "turned"
    assert refusal(recognizer, shot(replace(SENSORS["camera"], distance_mm=(2100, 2100)))).reason == "too_far"


@pytest.mark.parametrize(
    "kinds", [("mask", "dark-glasses"), ("mask", "dark-glasses", "hat"), ("beard", "goggles", "hood")]
)
def test_a_face_too_covered_to_decide_on_is_refused_rather_than_rejected(recognizer, cohort, faces, kinds):
    outcomes = []
    for seed in range(8):
        worn = tuple(Alteration(kind, seed) for kind in kinds)
        sitting = Sitting(SENSORS["structured"], alterations=worn, close_up=True)
        scan = shoot(np.random.default_rng(seed), cohort.people.heads, cohort.head(0), sitting).scan
        outcome = attempt(lambda scan: recognizer.compare(faces[0], scan), scan)
        outcomes.append(outcome.reason if isinstance(outcome, NoFaceError) else outcome.match)
    assert outcomes.count(False) <= 1
    assert "covered" in outcomes


def test_what_covers_a_face_is_measured_and_not_fitted(recognizer, faces):
    masked = recognizer.register(Cohort(seed=5, alterations=["mask"]).shot(0, 1).scan)
    assert masked.quality.covered > 0.3 > 0.1 > faces[0].quality.covered
    assert masked.fit.inliers[LANDMARKS.index("pogonion")] < 0.1


def test_two_faces_are_refused_unless_one_is_clearly_the_subject(recognizer, mask):
    vertices, triangles, _ = mask
    assert (
        refusal(recognizer, Scan(np.concatenate([vertices, vertices + np.array([220, 0, 0])]))).reason
        == "several_faces"
    )

    def frame(far_mm):
        camera = Camera(600, 600, 320, 240)
        faces = [(vertices + place, triangles) for place in np.array([[-90, 0, -550], [150, 0, -far_mm]])]
        return Scan.from_depth(render(faces, camera, (480, 640)), camera, "mm")

    assert refusal(recognizer, frame(620)).reason == "several_faces"
    assert recognizer.register(frame(1100)).landmarks["pronasale"] == pytest.approx([-90, 0, 550], abs=2)


def test_inner_surfaces_do_not_show_through_a_sparse_cloud(recognizer, mask):
    rng = np.random.default_rng(0)
    skin, inner = (solids.scattered(rng, mask[:2], 1200) for _ in range(2))
    inner = inner[np.hypot(inner[:, 0], inner[:, 1] + 35) < 35] - [0, 0, 10]
    face = recognizer.register(Scan(np.concatenate([skin, inner])))
    surface = face.fit.surface.heights.points()
    surface = apply(np.linalg.inv(face.surface_from_scan), surface[np.isfinite(surface[:, 2])].astype(float))
    over_mouth = surface[np.hypot(surface[:, 0], surface[:, 1] + 35) < 30]
    assert np.quantile(distances_to(over_mouth, *mask[:2]), 0.95) < 1


def test_a_stored_surface_gives_the_same_template(recognizer, scan_of):
    face = recognizer.register(scan_of(2))
    stored = face.fit.surface.to_bytes()
    assert len(stored) < 20_000
    assert recognizer.rederive(Surface.from_bytes(stored)) == recognizer.extract(face)


@pytest.mark.parametrize("angles", [(0, 0, 0), (6, -7, 5), (-8, 6, -4)])
def test_zhous_steps_reach_their_frame_from_a_rough_start(angles):
    """The nose is built with its most convex place at the origin, and its most concave 30 degrees back from y."""
    y, x = np.mgrid[-50:90:1.0, -60:61:1.0]
    bend = np.exp(-(((y - 38) / 5) ** 2)) - 2 * np.exp(-((y / 5) ** 2))
    profile = np.cumsum(np.cumsum(bend, 0) / 14 + 0.65, 0)
    profile -= profile[50]
    z = -40 - x**2 / 150 + (profile + 40) * np.exp(-((x / 12) ** 2))
    rough = transform(turn(*angles), [2, -3, 2])
    surface = Surface.cut(Scan(np.dstack([x, y, z]).reshape(-1, 3), grid_triangles(*z.shape)), rough, 1)
    tip, root, aside = apply(
        normalize(surface.heights, 1) @ rough, np.array([[0, 0, 0], [0, 38, profile[88, 0]], [50, 0, 0.0]])
    )
    assert np.linalg.norm(tip) < 1.5
    assert np.degrees(np.arctan2(-root[2], root[1])) == pytest.approx(30, abs=2)
    assert np.abs(aside - tip)[1:].max() < 1.5


def test_a_nose_that_never_settles_has_not_converged(monkeypatch, faces):
    """Each step is undone, so ever shorter ones would seem to settle."""
    drifting = np.array([0.8, 0, 0]), np.array([0.8, 33, -19.05])
    monkeypatch.setattr("sellion.registration.normalize._tip_and_root", lambda *_: drifting)
    with pytest.raises(NoFaceError, match="did not converge"):
        normalize(faces[0].fit.surface.heights, 1)


@pytest.mark.parametrize("form", ["depth", "cloud in metres", "mesh"])
def test_zhous_steps_find_the_nose_among_hair_and_shoulders(cohort, form):
    for person in range(6):
        shot = cohort.shot(person, 0)
        scan, tip = shot.scan, shot.marks[0] / millimetres(shot.scan.unit)
        if form != "depth":
            into = np.array([1, -1, -1]) * millimetres(scan.unit) * (1 if form == "mesh" else 1e-3)
            triangles = grid_triangles(*scan.points.shape[:2]) if form == "mesh" else None
            scan, tip = Scan(scan.points.reshape(-1, 3) * into, triangles), tip * into
        assert np.linalg.norm(apply(normalize_unaided(scan), tip)) < 6


def test_zhous_steps_find_no_nose_on_a_ball_a_wall_or_a_face_upside_down(mask):
    with pytest.raises(NoFaceError, match="upright"):
        normalize_unaided(Scan(mask[0] * [-1, -1, 1], mask[1], "mm"))
    x, y = np.mgrid[-150:150.0, -150:150.0]
    for z in (np.sqrt(np.maximum(100**2 - x**2 - y**2, 0)), 0 * x):
        with pytest.raises(NoFaceError):
            normalize_unaided(Scan(np.dstack([x, y, z]), unit="mm"))


@pytest.mark.parametrize("procedure", [Procedure("nose", "plane", "tip"), PUBLISHED])
@pytest.mark.parametrize("search", ["normal", "nearest"])
def test_russ_scales_the_reference_and_keeps_the_faces_size(recognizer, mask, search, procedure):
    vertices, triangles, marks = mask
    placed = transform(turn(4, -3, 2) * 1.1)
    surface = Surface.cut(Scan(vertices, triangles), placed, 1.1)
    surface.heights.z[75:82, 25:33] = np.nan
    found, given = fit(recognizer.model.deformable, surface), apply(placed, marks).astype("f4")
    matches = correspond(recognizer.model.reference, found, procedure, "all", search, given)
    assert np.median(np.linalg.norm(matches - 1.1 * vertices, axis=1)) < 0.3
    assert np.isfinite(matches).all()


@pytest.mark.parametrize("size", [0.88, 1.12])
def test_the_default_scaling_puts_each_vertex_at_its_own_height_on_a_face_of_any_size(recognizer, mask, size):
    vertices, triangles, _ = mask
    reference, upper = (
        recognizer.model.reference,
        recognizer.model.reference.down_to(UPPER_FACE.reach_mm, UPPER_FACE.rise).vertices,
    )
    points = recognizer.register(Scan(size * vertices, triangles, "mm")).fit
    heights = Pca(reference, recognizer.model.upper_face).points(points)[:, 1]
    assert np.polyfit(upper[:, 1], heights, 1)[0] == pytest.approx(size, abs=0.015)
    assert abs(heights.mean()) < 0.01


def test_a_longer_nose_does_not_stretch_the_whole_reference(recognizer, mask):
    vertices, triangles, _ = mask
    method, nose = Pca(recognizer.model.reference, recognizer.model.upper_face), (vertices**2).sum(1, keepdims=True)
    plain, long = (
        method.points(recognizer.register(Scan(vertices + mm * np.exp(-nose / 300) * [0, 0, 1], triangles, "mm")).fit)
        for mm in (0, 7)
    )
    assert np.ptp(long[:, 1]) / np.ptp(plain[:, 1]) == pytest.approx(1, abs=0.02)  # eye to tip grew by a tenth


@pytest.mark.parametrize("pitch", [1.0, 0.7, 2.0])
def test_a_range_image_is_the_face_in_its_own_frame(recognizer, mask, pitch):
    vertices, triangles, _ = mask
    vertices = vertices + np.outer(np.exp(-((vertices[:, :2] - [38, -8]) ** 2).sum(1) / 300), [0, 0, 5])
    face = recognizer.register(Scan(apply(transform(turn(25, -10, 40), [9, 8, 7]), vertices) / 1000, triangles))
    depth, normals = face.range_image(pitch), face.normal_image(pitch)
    assert depth.shape == normals.shape[:2] == (round(192 / pitch), round(160 / pitch)) and depth.dtype == "f4"
    row, column = round(88 / pitch), round(80 / pitch)
    assert abs(depth[row, column]) < 0.5 and np.isnan(depth[0, 0]) and np.isnan(normals[0, 0]).all()
    rows, columns = np.nonzero(np.isfinite(depth))
    points = np.c_[(columns - column) * pitch, (row - rows) * pitch, depth[rows, columns]][::37]
    own = trimesh.Trimesh(apply(face.pose.face_from_scan, face.scan.points), triangles, process=False)
    nearest = KDTree(own.vertices).query(points)[1]
    assert np.abs(((points - own.vertices[nearest]) * own.vertex_normals[nearest]).sum(1)).max() < 0.2
    assert np.nanmedian((normals[rows, columns][::37] * own.vertex_normals[nearest]).sum(1)) > 0.995


@pytest.mark.parametrize("as_cloud", [False, True])
def test_measured_vertices_lie_on_the_scan_and_keep_an_asymmetry(recognizer, as_cloud):
    vertices, triangles = shipped_atlas().vertices.astype(float), shipped_atlas().triangles
    swollen = vertices + np.outer(np.exp(-((vertices[:, :2] - [38, -8]) ** 2).sum(1) / 300), [0, 0, 5])
    points, faces = trimesh.remesh.subdivide(swollen, triangles)
    face = recognizer.register(Scan(points, None if as_cloud else faces))
    mesh = face.mesh
    found = apply(np.linalg.inv(face.pose.face_from_scan), mesh.vertices.astype(float))[mesh.measured]
    assert mesh.measured.mean() > 0.9
    assert distances_to(found, swollen, triangles).max() < 0.2
    assert distances_to(found, vertices, triangles).max() > 3.5


def distances_to(points, vertices, triangles):
    corners = vertices[triangles]
    near = KDTree(corners.mean(1)).query(points, 8)[1]
    repeated = np.repeat(points, 8, 0)
    closest = trimesh.triangles.closest_point(corners[near.ravel()], repeated)
    return np.linalg.norm(closest - repeated, axis=1).reshape(-1, 8).min(1)


def test_a_hole_is_filled_and_marked(recognizer):
    vertices, triangles = shipped_atlas().vertices.astype(float), shipped_atlas().triangles
    in_hole = np.linalg.norm(vertices[:, :2] - [-35, -5], axis=1) < 12
    mesh = recognizer.register(Scan(vertices, triangles[~in_hole[triangles].any(1)])).mesh
    over_hole = np.linalg.norm(mesh.vertices[:, :2] - [-35, -5], axis=1) < 9
    assert over_hole.sum() > 40
    assert not mesh.measured[over_hole].any()
    assert distances_to(mesh.vertices[over_hole].astype(float), vertices, triangles).max() < 1.5
