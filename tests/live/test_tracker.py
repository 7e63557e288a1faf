import tracemalloc

import numpy as np
import pytest

import sellion
from sellion import Hint, Scan, ScanError, Tracker
from sellion.fusion import following
from sellion.geometry.raster import grid_triangles
from sellion.simulation import solids


@pytest.fixture
def watch(recognizer):
    def watch(frames, **options):
        tracker = Tracker(recognizer, **options)
        return [tracker.update(frame) for frame in frames]

    return watch


@pytest.fixture
def named(recognizer, doorway):
    """Whom, of persons 0 to 2, each face that was given matches."""
    known = [recognizer.extract(doorway.frame(doorway.person(who))) for who in range(3)]

    def named(sightings):
        faces = [sighting.face for sighting in sightings if sighting.face]
        return [np.flatnonzero(row >= recognizer.threshold()).tolist() for row in recognizer.scores(faces, known)]

    return named


def test_one_face_for_each_arrival_however_long_they_stay(watch, named, doorway):
    stay = doorway.stay(0, 12)
    seen = watch(doorway.empty(20) + (stay + stay[::-1]) * 5 + doorway.empty(10) + stay)
    assert named(seen) == [[0], [0]]
    assert {sighting.hint for sighting in seen[:20] + seen[140:150]} == {"nobody"}
    assert any(sighting.face for sighting in seen[20:30])
    assert [sighting.progress for sighting in seen[20:26]] == pytest.approx([0.2, 0.4, 0.6, 0.8, 1, 1])
    assert (seen[20].hint, seen[139].hint) == (Hint.HOLD_STILL, Hint.DONE)


def test_looking_away_or_a_dropped_frame_is_no_new_arrival(watch, named, doorway):
    away = [doorway.frame(doorway.person(0, yaw=150))] * 20
    assert named(watch(doorway.stay(0, 8) + away + doorway.stay(0, 8) + doorway.empty(2) + doorway.stay(0, 8))) == [[0]]


def test_the_caller_may_ask_for_another_face(recognizer, named, doorway):
    tracker, stay = Tracker(recognizer), doorway.stay(0, 8)
    seen = [tracker.update(frame) for frame in stay]
    tracker.again()
    assert named(seen + [tracker.update(frame) for frame in stay]) == [[0], [0]]


@pytest.mark.parametrize("first", [1, 2, 3, 4, 9])
def test_nothing_of_one_person_is_fused_into_the_next_in_the_same_place(watch, named, doorway, first):
    seen = watch(doorway.stay(0, first) + doorway.stay(1, 10))
    assert named(seen) == [[0], [1]][first < 5 :]
    number, face = [(number, sighting.face) for number, sighting in enumerate(seen) if sighting.face][-1]
    assert face.frames.used <= number + 1 - first


def test_a_queue_does_not_block_the_door_but_two_abreast_do(watch, named, recognizer, doorway):
    queue = [doorway.frame(doorway.person(0, -60, 700), doorway.person(1, 170, 1020)) for _ in range(30)]
    assert named(watch(queue)) == [[0]]
    noses = [face.landmarks["pronasale"] for face in recognizer.faces(queue[0])]
    assert np.allclose(noses, [[-60, 0, 700], [170, 0, 1020]], atol=6)
    assert recognizer.faces(doorway.frame()) == []

    abreast = [doorway.frame(doorway.person(0, -150, 600), doorway.person(1, 150, 630)) for _ in range(12)]
    seen = watch(abreast)
    assert not named(seen) and {sighting.hint for sighting in seen} == {"several_faces"}
    assert not named(watch(doorway.stay(0, 2, x=-150, z=600) + abreast))

    seen = watch(abreast, region=(200, 0, 400, 300))
    left, top, right, bottom = seen[-1].box
    assert named(seen) == [[1]] and left < 199.5 + 400 * 150 / 630 < right and top < 150 < bottom


def test_the_face_behind_a_head_that_is_turned_away_is_not_the_subject(watch, named, doorway):
    seen = watch([doorway.frame(doorway.person(0, -80, 450, 170), doorway.person(1, 160, 750)) for _ in range(10)])
    assert not named(seen) and seen[-1].hint == "turned"


@pytest.mark.parametrize(
    ("place", "hint"),
    [({"z": 1500}, "too_far"), ({"z": 140}, "too_near"), ({"x": 250}, "off_centre"), ({"yaw": 65}, "turned")],
)
def test_the_hint_says_what_is_wrong(watch, doorway, place, hint):
    seen = watch([doorway.frame(doorway.person(0, **place)) for _ in range(8)])
    assert seen[-1].hint == hint and not any(sighting.face for sighting in seen)
    assert seen[-1].hint.sentence.endswith(".")


@pytest.mark.parametrize("flattened", [False, True])
def test_a_nose_within_the_near_limit_means_step_back(watch, recognizer, doorway, flattened):
    depths = [doorway.depth(doorway.person(0, z=400)) for _ in range(6)]
    frames = [Scan.from_depth(np.where(z < 410, 410 * flattened, z), doorway.camera, "mm") for z in depths]
    assert {(sighting.hint, sighting.face) for sighting in watch(frames)} == {("too_near", None)}
    for subject in (frames, frames[0]):
        with pytest.raises(sellion.NoFaceError, match="step back"):
            recognizer.extract(subject)


def test_a_covered_face_is_asked_to_uncover_and_is_then_decided(watch, named, doorway):
    covers = [solids.blob([0, -28, -525], [66, 52, 42]), solids.blob([0, 36, -530], [70, 20, 26])]
    seen = watch([doorway.frame(doorway.person(0), covers) for _ in range(8)] + doorway.stay(0, 14))
    assert seen[7].hint == "covered" and named(seen[:8]) == [] and named(seen) == [[0]]


def test_a_sweep_is_guided_to_both_sides(watch, named, doorway):
    assert not named(still := watch(doorway.stay(0, 12), sweep=True)) and still[-1].hint == "turn_left"
    seen = watch(doorway.sweep(0), sweep=True)
    assert named(seen) == [[0]]
    assert list(dict.fromkeys(sighting.hint for sighting in seen)) == ["turn_left", "turn_right", "done"]
    assert np.all(np.diff([sighting.progress for sighting in seen]) >= 0) and seen[-1].progress == 1
    assert seen[4].pose.yaw == pytest.approx(32 * np.sin(4 / 3), abs=4)


@pytest.mark.parametrize("radii_mm", [(1e9, 1e9), (90, 1e9), (140, 1e9), (1e9, 130), (110, 160)])
def test_a_flat_or_bent_photograph_never_gives_a_face(watch, doorway, radii_mm):
    """To a depth camera it is a sheet, here cut to a face's outline and worn over a real one."""
    y, x = np.mgrid[-110:111:5, -80:81:5].astype(float)
    z = -(x**2 / (2 * radii_mm[0]) + y**2 / (2 * radii_mm[1]))
    sheet = np.dstack([x, y + 10, np.where(np.hypot(x / 80, y / 110) < 1.05, z, np.nan)]).reshape(-1, 3)
    frames = []
    for number in range(14):
        held = solids.placed((sheet, grid_triangles(*x.shape)), np.eye(3), [2 * number, 0, -470])
        frames.append(doorway.frame([held], doorway.person(0, 2 * number) * (number < 7)))
    for before in ([], doorway.stay(0, 2, z=470)):
        assert not any(sighting.face for sighting in watch(before + frames))


def test_memory_is_flat(recognizer, doorway):
    tracker, visit = Tracker(recognizer), doorway.stay(0, 7) + doorway.stay(1, 7) + doorway.empty(9)
    held = []
    tracemalloc.start()
    for _ in range(5):
        assert sum(bool(tracker.update(frame).face) for frame in visit) == 2
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] < held[1] + 200_000


def test_bad_input_is_named(recognizer, doorway):
    with pytest.raises(ValueError, match="in pixels"):
        Tracker(recognizer, region=(0.2, 0.2, 0.8, 0.8))
    with pytest.raises(ScanError, match="outside the 400 x 300 frame"):
        Tracker(recognizer, region=(500, 0, 600, 100)).update(doorway.frame())
    with pytest.raises(ScanError, match="depth frames"):
        Tracker(recognizer).update(Scan(doorway.head(0)))


@pytest.mark.parametrize("sweep", [False, True])
def test_real_frames_are_one_arrival_with_the_right_name(watch, recognizer, shared, sweep):
    files = ["truedepth/fused.ply", "menpo.obj", "meshmonk.obj", "infinite.ply"]
    known = [sellion.read(shared / "scans" / file) for file in files]
    frames = sellion.frames(shared / "scans/truedepth")
    [face] = [sighting.face for sighting in watch(frames, sweep=sweep) if sighting.face]
    assert (recognizer.scores([face], known)[0] >= recognizer.threshold()).tolist() == [True, False, False, False]


def test_one_poor_view_of_a_newcomer_does_not_complete_anothers_face(watch, doorway):
    for who in (0, 2, 4):
        poor = doorway.frame(doorway.person(who, z=1100), noise_mm=5)
        assert not any(sighting.face for sighting in watch(doorway.stay(1, 4) + doorway.empty(5) + [poor]))


def test_an_arrival_ends_though_others_wait_behind(watch, named, doorway):
    waiting = doorway.person(1, 450, 1600)
    there, away = [doorway.frame(doorway.person(0), waiting) for _ in range(7)], [doorway.frame(waiting)] * 12
    assert named(watch(there + away + there)) == [[0], [0]]


@pytest.mark.parametrize(("place", "hint"), [({"yaw": 90}, "turned"), ({"z": 1500}, "too_far")])
def test_the_next_person_is_guided_and_not_thanked(watch, doorway, place, hint):
    seen = watch(doorway.stay(0, 7) + [doorway.frame(doorway.person(1, **place))] * 6)
    assert seen[6].hint == "done" and seen[-1].hint == hint and "done" not in [each.hint for each in seen[7:]]


def test_someone_abreast_blocks_the_door_even_if_their_face_is_not_found(watch, doorway):
    seen = watch([doorway.frame(doorway.person(0, -170, 700), doorway.person(1, 170, 700, 120)) for _ in range(12)])
    assert seen[-1].hint == "several_faces" and not any(sighting.face for sighting in seen)


def test_an_unstated_unit_causes_no_delay(watch, doorway):
    depths = [doorway.depth()] * 2 + [doorway.depth(doorway.person(0)) for _ in range(5)]
    assert watch(Scan.from_depth(depth / 1000, doorway.camera) for depth in depths)[-1].face.unit == "m"


def test_a_lamp_beside_the_subject_hides_nobody_who_comes_later(watch, doorway):
    subject, lamp = doorway.person(0, 0, 700), [solids.blob([-260, 60, -830], [85, 95, 85])]
    frames = [doorway.frame(subject, lamp) for _ in range(6)]
    assert any(sighting.face for sighting in watch(frames))
    seen = watch(frames[:1] + [doorway.frame(subject, lamp, doorway.person(1, 280, 700)) for _ in range(8)])
    assert not any(sighting.face for sighting in seen)


def test_a_still_scene_is_not_searched_again_until_the_head_turns(recognizer, named, doorway, monkeypatch):
    tracker, searches, search = Tracker(recognizer), [], following.register
    monkeypatch.setattr(following, "register", lambda *arguments: searches.append(1) or search(*arguments))
    away = [doorway.frame(doorway.person(0, z=600, yaw=170)) for _ in range(5)]
    hints = [tracker.update(frame).hint for frame in away * 12]
    assert (hints[10], hints[-1]) == ("turned", "nobody") and len(searches) < 6
    assert named([tracker.update(frame) for frame in doorway.stay(0, 7, z=600)]) == [[0]]
