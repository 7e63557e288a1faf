from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial import KDTree

from sellion import NoFaceError, Recognizer, Scan, ScanError
from sellion.batch import attempt
from sellion.fusion import burst, surfaces
from sellion.geometry.rigid import apply
from sellion.registration.surface import Surface
from sellion.results import Frames
from sellion.simulation.sensors import mottle


def error_mm(face, doorway, head, **place):
    """How far the middle of a fused surface lies from the truth, for a face that was seen square on."""
    grid = face.fit.surface.heights.cropped(-35, 35, -55, 55)
    vertices, triangles = doorway.person(head, **place)[1]
    truth = grid.drawn(apply(np.diag([1.0, -1, -1, 1]), vertices), triangles, face.surface_from_scan).z
    return np.nanstd((grid.z - truth).clip(-3, 3))


def test_frames_too_noisy_to_use_alone_still_count(recognizer, doorway):
    frames = [doorway.frame(doorway.person(0, x=number, z=600), noise_mm=4) for number in range(16)]
    with pytest.raises(NoFaceError) as refusal:
        recognizer.extract(frames[0])
    assert refusal.value.reason == "too_far"
    found = recognizer.compare(iter(frames), doorway.frame(doorway.person(0)))
    assert found.match and found.frames == Frames(16) and found.frames_b is None


def test_the_fused_surface_is_nearer_the_truth_and_is_stored_whole(recognizer, doorway):
    frames = [doorway.frame(doorway.person(0), noise_mm=1.5) for _ in range(9)]
    face = recognizer.register(frames)
    assert error_mm(face, doorway, 0) < 0.6 * error_mm(recognizer.register(frames[0]), doorway, 0)
    assert face.landmarks["pronasale"] == pytest.approx([0, 0, 500], abs=3)
    in_view = KDTree(face.mesh.vertices).query(face.reference.vertices)[1]  # the front of the face
    assert face.mesh.measured[in_view].mean() > 0.8
    assert recognizer.rederive(Surface.from_bytes(face.fit.surface.to_bytes())) == recognizer.extract(frames)


@pytest.mark.parametrize("method", ["histogram", "pca"])
def test_the_papers_methods_take_a_burst(doorway, method):
    scores = Recognizer(method).scores([doorway.stay(0, 4)], [doorway.stay(who, 3) for who in range(3)])
    assert scores.argmax() == 0


def test_a_change_of_expression_does_not_blur_the_face(recognizer, doorway):
    rest = doorway.head(0)
    moods = [doorway.cohort.visit(np.random.default_rng(seed), 0, 1) for seed in range(6)]
    grimace = max(moods, key=lambda head: np.abs(head - rest).mean())

    def error(heads):
        return error_mm(recognizer.register([doorway.frame(doorway.person(head)) for head in heads]), doorway, rest)

    assert error([grimace] * 4) > 4 * error([rest] * 4)
    assert error([grimace] * 4 + [rest] * 4) < 1.3 * error([rest] * 4)


def test_a_fixed_pattern_is_taken_out(recognizer, doorway, monkeypatch):
    pattern = 2 * mottle(np.random.default_rng(1), (300, 400), 8)
    depths = [doorway.depth(doorway.person(0, x, 800), noise_mm=2.5) + pattern for x in np.linspace(-12, 12, 16)]
    frames, enrolled = [Scan.from_depth(z, doorway.camera, "mm") for z in depths], doorway.frame(doorway.person(0))
    score = recognizer.compare(frames, enrolled).score
    monkeypatch.setattr(surfaces, "_PATTERN_FROM_VIEWS", 99)
    assert score > recognizer.compare(frames, enrolled).score + 0.5


def test_two_people_are_refused_in_any_order(recognizer, doorway):
    people = [doorway.stay(who, 4) for who in range(5)]
    for a, b in pairwise(people):
        for frames in (a + b, [frame for pair in zip(a, b, strict=True) for frame in pair], a * 4 + b):
            assert attempt(recognizer.extract, frames).reason == "several_faces"
    assert recognizer.extract(people[0] * 2 + people[1][:1]).frames == Frames(8, {"someone_else": 1})


def test_unused_frames_are_counted_by_their_cause(recognizer, doorway):
    turned = doorway.frame(doorway.person(0, yaw=80))
    frames = recognizer.extract([*doorway.empty(2), turned, *doorway.stay(0, 3)]).frames
    assert str(frames) == "3 of 6 frames used, 2 no_face, 1 turned"
    with pytest.raises(NoFaceError, match="0 of 3 frames used, 2 no_face, 1 turned") as refusal:
        recognizer.extract([*doorway.empty(2), turned])
    assert refusal.value.reason == "turned"


def test_a_long_burst_is_thinned(recognizer, doorway, monkeypatch):
    monkeypatch.setattr(burst, "_MOST_POINTS", 100_000)
    frames = recognizer.extract(doorway.stay(0, 4) * 5).frames
    assert 3 <= frames.used <= 6 and frames.unused == {"surplus": 20 - frames.used}


def test_meshes_join_a_burst_as_templates(recognizer, doorway):
    mesh, other = (Scan(doorway.head(who), doorway.cohort.people.heads.triangles) for who in (0, 1))
    assert recognizer.extract([*doorway.stay(0, 3), mesh]).frames == Frames(4)
    assert recognizer.extract([*doorway.stay(0, 3), other]).frames == Frames(3, {"someone_else": 1})
    with pytest.raises(ScanError, match="only depth frames"):
        recognizer.register([mesh, mesh])


def test_the_exams_streams(recognizer, exam_module, shared):
    streams = exam_module("streams")
    population = exam_module("scanner").Population(shared / "faces/flame.npz")

    def template(who, distance_mm, **options):
        person, rng = population.person(np.random.default_rng(who)), np.random.default_rng([who, distance_mm])
        depths = streams.stream(population, person, rng, distance_mm, **options)
        camera = (streams.FOCAL_PX, streams.FOCAL_PX, *streams.CENTRE)
        return attempt(recognizer.extract, (Scan.from_depth(depth, camera, "mm") for depth in depths))

    enrolled = [template(who, 550, sweep=True, frames=12) for who in range(3)]
    scores = recognizer.scores([template(who, 1200) for who in range(3)], enrolled)
    assert np.array_equal(scores >= recognizer.threshold(), np.eye(3))
    assert template(0, 1900, frames=12).reason == "too_far"


def test_a_refused_frame_is_never_the_result(recognizer, doorway):
    depth = doorway.depth(doorway.person(0, z=400))
    clipped, whole = (Scan.from_depth(z, doorway.camera, "mm") for z in (np.where(depth < 410, 0, depth), depth))
    assert recognizer.extract([clipped, whole]).frames == Frames(1, {"too_near": 1})


def test_organised_clouds_are_fused_unless_they_show_two_faces(recognizer, doorway):
    one, two = doorway.person(0, -150, 600), doorway.person(1, 150, 600)
    clouds = [Scan(doorway.frame(*people).points, unit="mm") for people in ([one], [one], [one, two])]
    assert recognizer.extract(clouds).frames == Frames(2, {"several_faces": 1})
