import numpy as np
import pytest
from sklearn.metrics import roc_curve

from sellion import DatasetError
from sellion.evaluation import scorers
from sellion.evaluation.metrics import Curve, rank_rate, roc
from sellion.evaluation.results import ALL_PAIRS, GALLERY, Pair, percent
from sellion.scans.tables import read_table

NAN = np.nan


@pytest.mark.parametrize("seed", range(6))
def test_blockwise_rates_equal_those_of_the_whole_matrix(study, monkeypatch, seed):
    monkeypatch.setattr(scorers, "BLOCK_CELLS", 700)
    random = np.random.default_rng(seed)
    mood = random.choice(["calm", "cross"], 120)
    data = study(random.integers(0, 30, 120), mood=mood)
    if seed % 2:
        data.scores += random.normal(size=(120, 1))  # the two orders of a pair now differ
    data.scores = data.scores.round(seed)
    failed = random.choice(120, 4, replace=False)
    data.scores[failed] = data.scores[:, failed] = NAN
    result, scores, people = data.run(), data.scores, data.people

    whole, pairs = roc(scores, people), result.verification[ALL_PAIRS]
    assert (pairs.genuine, pairs.impostor) == (whole.genuine / 2, whole.impostor / 2)
    assert pairs.eer.value == pytest.approx(whole.eer())
    assert pairs.eer_without_failures.value == pytest.approx(whole.without_failures().eer())
    assert result.verification_rate().value == pytest.approx(whole.verification_rate(1e-3))
    assert np.sum(scores[people[:, None] != people] >= pairs.thresholds[0.01]) <= 0.01 * whole.impostor
    assert result.failure_to_acquire.value == 4 / 120

    gallery = np.unique(people, return_index=True)[1]
    probes = np.setdiff1d(np.arange(120), gallery)
    cross, within = probes[mood[probes] == "cross"], np.flatnonzero(mood == "cross")
    group = result.conditions["mood"]["cross"]
    for chosen, verified, rank_1 in [
        (probes, result.verification[GALLERY], result.rank_1),
        (cross, group.against_gallery, group.rank_1),
    ]:
        labelled = scores[np.ix_(chosen, gallery)], people[chosen], people[gallery]
        assert verified.eer.value == pytest.approx(roc(*labelled).eer())
        assert rank_1.value == rank_rate(*labelled)
    assert group.among_themselves.eer.value == pytest.approx(roc(scores[np.ix_(within, within)], people[within]).eer())


def test_a_small_case_worked_by_hand(study):
    scores = [
        [0, 9, NAN, 1, 2],
        [9, 0, NAN, 3, 6],
        [NAN] * 5,
        [1, 3, NAN, 0, 5],
        [2, 6, NAN, 5, 0],
    ]
    result = study(["a", "a", "a", "b", "b"], scores).run()
    pairs = result.verification[ALL_PAIRS]
    assert (pairs.genuine, pairs.impostor) == (4, 4)
    assert (pairs.eer.value, pairs.eer_without_failures.value) == (0.5, 0.25)
    assert (result.rank_1.value, result.identification.rank_without_failures[1].value) == (2 / 3, 1)
    assert [failure.scan for failure in result.failures] == ["a/2.png"]
    assert result.worst_genuine[0] == Pair("b/0.png", "b/1.png", 5, None)
    assert result.worst_impostor[0] == Pair("a/1.png", "b/1.png", 6, None) and len(result.worst_impostor) == 4


def test_no_rate_is_claimed_that_the_data_is_too_small_to_show(study):
    result = study(np.repeat(range(10), 3)).run()  # 405 impostor pairs, 20 searches
    shown = [fmr for fmr, rate in result.verification[ALL_PAIRS].fnmr.items() if rate]
    assert shown == [0.01]
    assert result.verification_rate() is None
    assert not any(result.identification.fnir.values())
    assert [k for k, rate in result.identification.rank.items() if rate] == [1, 5]


def test_the_gallery_is_the_first_neutral_scan_by_number(study, tmp_path):
    paths = ["a/d10.png", "a/d9.png", "a/d1.png", "b/d10.png", "b/d2.png"]
    data = study(list("aaabb"), paths=paths, expression=["neutral", "Neutral", "smile", "smile", "smile"])
    data.run(out=tmp_path / "out")
    listed = read_table(tmp_path / "out/scans.csv")
    assert [row["path"] for row in listed] == paths
    assert [row["path"] for row in listed if row["role"] == "gallery"] == ["a/d9.png", "b/d2.png"]
    assert data.evaluation.notes == ("People with no neutral scan have their first scan in the gallery: b.",)


@pytest.mark.parametrize("strangers", [0, 20])
def test_open_set_rates_equal_scikit_learns(study, strangers):
    people = np.repeat(range(40), 3)
    enrolled = (np.arange(120) % 3 == 0) & (people >= strangers)
    data = study(people, role=np.where(enrolled, "gallery", "probe"))
    found = data.run().identification
    scores, own = data.scores[~enrolled][:, enrolled], people[~enrolled, None] == people[enrolled]
    mated = own.any(1)
    right = own[np.arange(len(own)), scores.argmax(1)]
    others = np.where(own, -99, scores).max(1)[~mated if strangers else mated]
    genuine = np.where(right, scores.max(1), -99)[mated]
    fpir, named, _ = roc_curve(np.arange(len(genuine) + len(others)) < len(genuine), np.append(genuine, others))
    assert (found.probes, found.stranger_searches) == (mated.sum(), len(others))
    assert found.fnir[0.1].value == pytest.approx(1 - named[fpir <= 0.1].max())
    assert found.cmc[[0, -1]].tolist() == [right[mated].mean(), 1]


def test_training_scans_are_left_out_and_shared_people_are_named(study):
    data = study(list("aaabbc"), role=["train", "", "", "", "", "train"])
    data.scores = data.scores[1:5, 1:5]
    data.run()
    assert (data.evaluation.scans, data.evaluation.people) == (4, 2)
    assert "The training and test scans share people: a." in data.evaluation.notes


def test_a_file_listed_as_gallery_and_probe_is_not_matched_against_itself(study):
    paths = ["a/0.png", "a/0.png", "a/1.png", "b/0.png"]
    data = study(list("aaab"), paths=paths, role=["probe", "gallery", "probe", "gallery"])
    data.scores = data.scores[1:, 1:]
    assert data.run().identification.probes == 1


@pytest.mark.parametrize("people", [["a", "a"], ["a", "b"]])
def test_a_data_set_needs_both_kinds_of_pair(study, people):
    with pytest.raises(DatasetError, match="two people or more, and two scans or more"):
        study(people).run()


@pytest.mark.parametrize(
    ("table", "groups"),
    [
        ("path;Site\nC:\\data\\007\\0.png;north\n7/0;south\n./7/1.png;South\n8/0.png;west\n", {"north": 1, "south": 2}),
        ("person,site\n007,north\n8,west\n", {"north": 2}),
    ],
)
def test_a_second_table_adds_conditions(study, tmp_path, table, groups):
    (tmp_path / "more.csv").write_text(table)
    data = study(["007", "007", "7", "7"])
    result = data.run(conditions=tmp_path / "more.csv")
    assert {label: group.scans for label, group in result.conditions["site"].items()} == groups
    assert any("name no test scan: 8" in note for note in data.evaluation.notes)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("path,site\n0.png,north\n", "fits both a/0.png and b/0.png"),
        ("path,site\nc/0.png,north\n", "labels no scan"),
        ("path,site\na/0.png,north\na/0.png,south\n", "two labels for site"),
        ("file,site\na/0.png,north\n", "path or person"),
    ],
)
def test_a_faulty_conditions_table_is_refused(study, tmp_path, table, message):
    (tmp_path / "more.csv").write_text(table)
    with pytest.raises(DatasetError, match=message):
        study(list("aabb")).run(conditions=tmp_path / "more.csv")


def test_a_curve_keeps_the_threshold_asked_for():
    curve = Curve.of([5, 9], [1, 2, 3, 4], also_at=[3.5])
    assert curve.threshold(0.25) == 3.5


@pytest.mark.parametrize(
    ("rate", "text"), [(0, "0%"), (1, "100%"), (0.1, "10%"), (0.0589, "5.9%"), (1e-6, "0.0001%"), (0.99996, "99.996%")]
)
def test_percentages_never_round_to_perfect(rate, text):
    assert percent(rate) == text
