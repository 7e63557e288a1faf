import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from sellion import ModelError, NoFaceError, Recognizer, Scan, Template
from sellion.batch import attempt
from sellion.geometry.rigid import apply
from sellion.methods.histogram import DEEPEST_MM, LEVEL_MM, LEVELS, Histogram
from sellion.model.model import SHIPPED, load
from sellion.model.parts import Depths
from sellion.results import Frames
from sellion.simulation.cohort import Cohort
from sellion.simulation.studio import Alteration, Sitting, shoot

METHODS = ["default", "histogram", "pca"]
WALL = Scan(np.dstack([*np.mgrid[:300:2.0, :300:2.0], np.zeros((150, 150))]), unit="mm")


@pytest.mark.parametrize("method", METHODS)
def test_each_method_ranks_the_right_person_first_and_lets_no_stranger_in(method, faces):
    recognizer = Recognizer(method)
    templates = [recognizer.extract(face) for face in faces]
    scores = recognizer.scores(templates[::2], templates[1::2])
    assert (scores.argmax(1) == np.arange(8)).sum() >= (8 if method == "default" else 6)
    assert scores[~np.eye(8, dtype=bool)].max() < recognizer.threshold()
    assert recognizer.compare(templates[0], templates[0]).match
    assert recognizer.scores([templates[4]], [templates[7]])[0, 0] == pytest.approx(scores[2, 3], rel=1e-5)
    assert recognizer.scores([], templates).shape == (0, 16)


@pytest.mark.parametrize("condition", ["neutral", "expression", "pose", "occlusion"])
def test_the_default_verifies_under_each_condition(recognizer, cohort, faces, condition):
    probes = [attempt(recognizer.extract, cohort.shot(person, 2, condition).scan) for person in range(6)]
    results = [recognizer.compare(a, b) for a, b in zip(faces[::2], probes, strict=False) if isinstance(b, Template)]
    assert sum(result.match for result in results) >= 5
    assert all(result.match == (result.fmr <= 1e-4) for result in results)


def test_a_hand_over_the_nose_gives_the_right_person_or_a_refusal_that_says_to_uncover(recognizer, cohort, faces):
    matched = 0
    for person in range(8):
        sitting = Sitting(cohort.sensor, alterations=(Alteration("hand", person),))
        scan = shoot(np.random.default_rng(person), cohort.people.heads, cohort.head(person), sitting).scan
        if isinstance(probe := attempt(recognizer.extract, scan), Template):
            matches = np.flatnonzero(recognizer.scores([probe], faces[::2])[0] >= recognizer.threshold()).tolist()
            assert matches == [person]
            matched += 1
        else:
            assert isinstance(probe, NoFaceError) and ("uncover" in str(probe) or "take off" in str(probe))
    assert matched >= 5


def test_the_default_score_is_its_formula(recognizer, faces):
    a, b = (recognizer.extract(face).row / 2048 for face in faces[:2])
    apart, variance = ((a[:192] - b[:192]) ** 2).reshape(12, 16).sum(1), np.exp(a[192:204]) + np.exp(b[192:204])
    for_gain, against_gain = recognizer.model.embedding.gains
    expected = (
        (for_gain * np.log1p(1 / (variance + apart)) - against_gain * np.log1p(1 / variance)).sum() - a[-1] - b[-1]
    )
    assert recognizer.compare(*faces[:2]).score == pytest.approx(expected, abs=1e-3)


def test_a_histogram_holds_each_stripes_shares():
    counts = np.zeros((84, LEVELS), np.float32)
    counts[:, int((-40 - DEEPEST_MM) / LEVEL_MM) : int(-DEEPEST_MM / LEVEL_MM)] = 1
    depths = np.full((84, 10), -35.0)
    depths[:42, :3], depths[42:, :5], depths[42:, 5] = -5, np.nan, 20
    row = Histogram(Depths(counts, np.ones(84)), stripes=2, bins=4).encode_region(depths)
    assert row / 8192 == pytest.approx([0.7, 0, 0, 0.3, 1, 0, 0, 0], abs=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_thresholds_tighten_with_the_rate(method):
    recognizer = Recognizer(method)
    assert (np.diff([recognizer.threshold(10.0**-power) for power in range(1, 13)]) > 0).all()
    assert recognizer.decide(recognizer.threshold(3e-5)).fmr == pytest.approx(3e-5, rel=0.01)
    for rate in (0, 1, -1, float("nan")):
        with pytest.raises(ValueError, match="false match rate"):
            recognizer.threshold(rate)


def test_a_decision_is_not_a_boolean(recognizer, faces):
    with pytest.raises(TypeError, match=r"\.match"):
        bool(recognizer.compare(faces[0], faces[2]))


def test_templates_survive_bytes_and_refuse_damage_and_other_methods(recognizer, faces):
    template = recognizer.extract(faces[0])
    data = template.to_bytes()
    assert len(data) <= 1024
    assert Template.from_bytes(data) == template
    for damaged in (b"", data[:-1], data[:99] + bytes([data[99] ^ 1]) + data[100:]):
        with pytest.raises(ModelError):
            Template.from_bytes(damaged)
    with pytest.raises(ModelError, match="another model"):
        Recognizer("pca").compare(template, faces[0])


def test_options_give_scores_but_no_decisions(faces):
    recognizer = Recognizer("histogram:stripes=28,bins=6,metric=correlation,weighted=yes,uneven=yes")
    assert len(recognizer.extract(faces[0]).row) == 28 * 6
    with pytest.raises(ModelError, match="no thresholds"):
        recognizer.compare(faces[0], faces[1])
    for name in ("eigen", "pca:bins=3", "pca:share=2", "histogram:bins=many", "pca:metric=l1"):
        with pytest.raises(ValueError, match=r"method|must"):
            Recognizer(name)


def test_a_burst_skips_empty_frames_and_never_blends_two_people(recognizer, faces):
    assert recognizer.extract([WALL, faces[0]]) == recognizer.extract(faces[0])
    own = [faces[0], faces[1], faces[0]]
    assert recognizer.extract([*own, faces[2]]).frames == Frames(3, {"someone_else": 1})
    own = list(map(recognizer.extract, own))
    assert recognizer.extract([*own, recognizer.extract(faces[2])]) == recognizer.extract(own)
    for burst in ([], [WALL], [faces[0], faces[2]]):
        with pytest.raises(NoFaceError):
            recognizer.extract(burst)


def test_no_pair_of_people_makes_a_template_that_matches_both(recognizer, scan_of):
    templates = [recognizer.extract(scan_of(person)) for person in range(12)]
    for pair in combinations(templates, 2):
        merged = attempt(recognizer.extract, pair)
        assert isinstance(merged, NoFaceError) or merged in pair


def test_the_histogram_as_published_needs_nothing_learned_but_its_limits(recognizer, scan_of):
    blind = replace(recognizer.model, finder=None, deformable=None, face_check=None)
    published = Recognizer("histogram:published", blind)
    scores = published.scores(
        [scan_of(person) for person in range(4)], [[scan_of(n, 1), scan_of(n, 2)] for n in range(4)]
    )
    assert scores.argmax(1).tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="train --published"):
        Recognizer("pca:published")


def test_a_long_burst_helps_its_owner_and_no_stranger(recognizer):
    cohort = Cohort(seed=8, sensor="camera")
    enrolled = [recognizer.extract(cohort.shot(person, 0).scan) for person in range(12)]
    frames = [recognizer.extract(cohort.shot(0, visit).scan) for visit in range(1, 16)]
    scores = recognizer.scores([frames * 20], enrolled)[0]
    assert scores[0] > recognizer.scores(frames, enrolled[:1]).mean()
    assert scores[1:].max() < recognizer.threshold() < scores[0]


def test_the_average_face_and_partial_faces_match_nobody(recognizer, faces):
    reference = recognizer.model.reference
    assert recognizer.scores([Scan(reference.vertices, reference.triangles)], faces).max() < recognizer.threshold()

    def upper_half(face):
        points = apply(face.pose.face_from_scan, face.scan.points.reshape(-1, 3))
        return recognizer.extract(Scan(points[points[:, 1] > -18], unit="mm"))

    halves = [upper_half(face) for face in faces[::2]]
    scores = recognizer.scores(halves, halves)
    assert scores[~np.eye(8, dtype=bool)].max() < recognizer.threshold()
    assert np.trace(recognizer.scores(halves, faces[1::2])) < np.trace(recognizer.scores(faces[::2], faces[1::2]))


def test_threads_and_pickles_give_the_same_templates(recognizer, scan_of):
    scans = [scan_of(person) for person in range(4)] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(recognizer.extract, scans))
    assert together == list(map(pickle.loads(pickle.dumps(recognizer)).extract, scans))


def test_the_model_file_is_small_and_a_damaged_one_is_refused(tmp_path):
    data = SHIPPED.read_bytes()
    assert len(data) <= 12_000_000
    for damaged in (b"", b"hello", data[:100_000]):
        (tmp_path / "model.npz").write_bytes(damaged)
        with pytest.raises(ModelError, match=r"model\.npz"):
            load(tmp_path / "model.npz")
    np.savez(tmp_path / "model.npz", format=99)
    with pytest.raises(ModelError, match="newer"):
        load(tmp_path / "model.npz")


def test_another_model_has_another_fingerprint(recognizer):
    other = replace(recognizer.model, people=np.uint32([7])).sealed()
    assert Recognizer(model=other).fingerprint != recognizer.fingerprint
