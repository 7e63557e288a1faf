import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from sellion import DatasetError, Recognizer, read, train
from sellion.methods.index import Index
from sellion.scans.tables import write_table
from sellion.scans.writing import write_mesh
from sellion.simulation.cohort import Cohort
from sellion.training.thresholds import measured_thresholds, moved_thresholds


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    """A population that is not the shipped model's: 12 people to train on, and scans of 6 others."""
    folder, cohort = tmp_path_factory.mktemp("strangers"), Cohort(seed=2, novelty=0.8)
    cohort.write(folder, 12, 3, ("neutral", "expression"))
    return folder, [cohort.shot(person, visit).scan for person in range(20, 26) for visit in range(2)]


def check_recognises(model, scans):
    for method in ("default", "histogram", "pca"):
        recognizer = Recognizer(method, model)
        scores = recognizer.scores(scans[::2], scans[1::2])
        assert (scores.argmax(1) == np.arange(6)).sum() >= (6 if method == "default" else 4)
        assert scores[~np.eye(6, dtype=bool)].max() < recognizer.threshold()


def test_an_adapted_model_recognises_new_people(strangers, tmp_path, sellion_command):
    status, [line], _ = sellion_command("train", strangers[0], "--out", tmp_path / "own.model", "--json")
    assert (status, line["people"]) == (0, 12)
    check_recognises(tmp_path / "own.model", strangers[1])
    model = Recognizer(model=tmp_path / "own.model").model
    assert model.was_trained_on("p0003")
    assert not model.was_trained_on("p0020")
    assert not np.array_equal(model.embedding.projection, Recognizer().model.embedding.projection)


def test_people_who_differ_widely_loosen_no_threshold(tmp_path):
    Cohort(seed=4, spread=1.3).write(tmp_path / "varied", 30, 2, ("neutral",))
    model = train(tmp_path / "varied")
    for method in ("default", "histogram", "pca"):
        assert (Recognizer(method, model).thresholds.scores >= Recognizer(method).thresholds.scores).all()


def test_training_and_recognition_need_no_framework(strangers, tmp_path, monkeypatch):
    for name in ("jax", "optax"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    command = [sys.executable, "-m", "sellion", "train", strangers[0], "--out", tmp_path / "own.npz"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    refused = subprocess.run([*command, "--refine"], capture_output=True, text=True)
    assert "'train' extra" in refused.stderr


def test_refinement_goes_on_from_the_closed_form(strangers):
    plain, refined = train(strangers[0]), train(strangers[0], refine=True)
    assert not np.array_equal(plain.embedding.projection, refined.embedding.projection)
    assert refined.provenance["settings"] == {"from_scratch": False, "refine": True, "published": False}
    check_recognises(refined, strangers[1])


@pytest.fixture(scope="module")
def from_scratch(strangers, recognizer):
    """Trained where the shipped model has only what finds and fits a face."""
    learned = dict.fromkeys(["embedding", "thresholds", "reference", "depths", "whole_face", "upper_face"])
    bare = SimpleNamespace(model=replace(recognizer.model, **learned), register=recognizer.register)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sellion.training.train.Recognizer", lambda: bare)
        return train(strangers[0], from_scratch=True)


def test_from_scratch_takes_nothing_but_what_finds_and_fits_a_face(strangers, from_scratch):
    check_recognises(from_scratch, strangers[1])


def test_a_shortlist_holds_the_best_match_under_a_model_from_scratch(from_scratch, recognizer, cohort):
    own, rng = Recognizer(model=from_scratch), np.random.default_rng(0)
    scans = [
        cohort.shot(n, visit, kind).scan
        for n in range(8)
        for visit, kind in enumerate(["neutral", "expression", "pose"])
    ]
    fits = [recognizer.register(scan).fit for scan in scans]
    features, measures = np.array([fit.features for fit in fits]), np.array([fit.measures.vector for fit in fits])
    rows, spread = own.method.encode_features(features, measures), features[::3].std(0)
    others = features.mean(0) + spread * rng.standard_normal((150_000, len(spread)), np.float32)
    crowd = np.concatenate([rows[::3], own.method.encode_features(others, rng.choice(measures[::3], len(others)))])
    index = Index(own.method, own.thresholds)
    index.put(np.arange(len(crowd)), crowd)
    for probe, best in zip(rows, own.method.scores(rows, crowd).argmax(1), strict=True):
        assert best in dict(index.search(probe, 5))


def test_one_scan_each_teaches_the_papers_methods_and_says_what_is_lacking(strangers, tmp_path):
    write_table(
        tmp_path / "one.csv", ["path", "person"], [[path, path.parent.name] for path in strangers[0].glob("*/0.png")]
    )
    notes = []
    model = train(tmp_path / "one.csv", from_scratch=True, note=notes.append)
    assert "two or more scans" in notes[0] and "reject most or all" in notes[1]
    assert len(model.whole_face.axes) == 11
    assert len(model.reference.vertices) != len(Recognizer().model.reference.vertices)
    check_recognises(model, strangers[1])


def test_the_users_reference_gives_the_topology(strangers, cohort, tmp_path):
    write_mesh(tmp_path / "reference.ply", cohort.head(0) / 1000, cohort.people.heads.triangles)
    model = train(strangers[0], reference=tmp_path / "reference.ply")
    mesh = Recognizer(model=model).register(strangers[1][0]).mesh
    assert np.array_equal(mesh.triangles, read(tmp_path / "reference.ply").triangles)
    assert mesh.measured.mean() > 0.6


def test_too_few_people_are_refused(dataset):
    with pytest.raises(DatasetError, match="has 6"):
        train(dataset)


def test_thresholds_measure_what_they_can_and_are_strict_beyond():
    thresholds = measured_thresholds(np.random.default_rng(0).normal(size=100_000), False, 100_000)
    assert thresholds.threshold(1e-2) == pytest.approx(stats.norm.isf(1e-2), abs=0.05)
    assert all(thresholds.threshold(rate) > stats.norm.isf(rate) for rate in (1e-5, 1e-7, 1e-10))


def test_moved_thresholds_hold_for_the_worst_condition_and_are_stricter_with_fewer_people():
    scores = np.random.default_rng(0).normal(size=100_000)
    earlier = measured_thresholds(scores, False, len(scores))

    def threshold(shifts, people):
        return moved_thresholds(earlier, [0.5 * scores + shift for shift in shifts], people, people**2 // 6).threshold(
            1e-4
        )

    true = 0.5 * stats.norm.isf(1e-4)
    assert [threshold([0], 20_000), threshold([-1, 1], 20_000)] == pytest.approx([true, true + 1], abs=0.08)
    assert threshold([0], 9) > threshold([0], 20) > threshold([0], 400) > true


def test_the_pca_as_published_has_the_papers_reference_and_one_scan_of_each_person(cohort, scan_of, tmp_path):
    cohort.write(tmp_path, 9, 2, ("neutral",))
    model = train(tmp_path, published=True)
    assert 18_000 < len(model.reference.vertices) < 28_000
    assert model.upper_face.axes.shape == (8, model.reference.vertices.size)
    assert model.upper_face.procedure.tolist() == ["mouth", "point", "tip"]
    scores = Recognizer("pca", model).scores([scan_of(n, 2) for n in range(4)], [scan_of(n) for n in range(4)])
    assert scores.argmax(1).tolist() == [0, 1, 2, 3]
