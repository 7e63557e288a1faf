"""A gallery's search in memory, and its normalisation."""

import numpy as np
import pytest

from sellion import Gallery, Template
from sellion.batch import attempt
from sellion.methods.index import Index
from sellion.methods.normalisation import s_norm
from sellion.simulation.cohort import CONDITIONS, Cohort


def crowd_like(rows, count, spread):
    """Made-up people around the mean of some real rows."""
    crowd = np.tile(rows[0], (count, 1))
    crowd[:, :192] = np.random.default_rng(0).normal(rows[:, :192].mean(0), spread * rows[:, :192].std(0), (count, 192))
    return crowd


def test_a_cohort_holds_the_rate_in_a_population_of_look_alikes(recognizer, faces):
    crowd = crowd_like(np.array([recognizer.extract(face).row for face in faces]), 160, 0.27)
    index = Index(recognizer.method, recognizer.thresholds)
    index.put(np.arange(120), crowd[:120])
    assert (recognizer.method.scores(crowd[120:], crowd[:120]) >= recognizer.threshold()).mean() > 0.02
    assert max(index.search(stranger, 1)[0][1] for stranger in crowd[120:]) < recognizer.threshold()
    assert index.verify(crowd[3], 3) > recognizer.threshold()


def test_a_second_name_for_one_face_does_not_lock_its_owner_out(recognizer, faces):
    rows = np.array([recognizer.extract(face).row for face in faces])
    index = Index(recognizer.method, recognizer.thresholds)
    index.put(np.arange(3), rows[[0, 0, 2]])
    assert index.verify(rows[1], 0) > recognizer.threshold() > index.verify(rows[1], 2)


def test_a_shortlisted_search_finds_what_an_exhaustive_one_does(recognizer, faces):
    rows = np.array([recognizer.extract(face).row for face in faces])
    index = Index(recognizer.method, recognizer.thresholds)
    index.put(np.arange(20_008), np.concatenate([crowd_like(rows, 20_000, 1), rows[::2]]))
    index.drop(5)
    assert [index.search(probe, 1)[0][0] for probe in rows[1::2]] == list(range(20_000, 20_008))


def test_answers_do_not_depend_on_the_order_of_enrolment(recognizer, faces):
    rows = np.array([recognizer.extract(face).row for face in faces])
    crowd, answers = crowd_like(rows, 6010, 0.3), []
    for order in (np.arange(6000), np.random.default_rng(0).permutation(6001)):
        index = Index(recognizer.method, recognizer.thresholds)
        for some in np.array_split(order, 7):
            index.put(some, crowd[some])
        index.drop(6000)
        answers.append([(index.search(probe, 5), index.verify(probe, 17)) for probe in crowd[6001:]])
    assert answers[0] == answers[1]
    assert answers[0][0][0][0][1] < recognizer.method.scores(crowd[6001:6002], crowd[:6000]).max()


def test_s_norm_is_the_mean_of_two_standard_scores_and_raises_no_score(recognizer):
    thresholds, usual = recognizer.thresholds, np.random.default_rng(0).normal(size=200_000)
    cohort = thresholds.from_normal_scores(np.array([1 + 0.5 * usual, 2 + 0.8 * usual]))
    score = thresholds.from_normal_scores(3.5)
    expected = ((3.5 - 1) / 0.5 + (3.5 - 2) / 0.8) / 2
    assert thresholds.normal_scores(s_norm(thresholds, score, cohort)) == pytest.approx(expected, abs=0.05)
    assert s_norm(thresholds, score, cohort - 50) == s_norm(thresholds, score, cohort[:, :0]) == score


@pytest.mark.parametrize(("seed", "spread"), [(2, None), (2, 0.35), (3, 0.3)])
def test_a_gallery_of_five_look_alikes_tightens_at_once(recognizer, tmp_path, seed, spread):
    cohort = Cohort(seed, "structured", novelty=0.8, spread=spread)
    members = [recognizer.register(cohort.shot(person, 0).scan) for person in range(5)]
    strangers = [
        attempt(recognizer.extract, cohort.shot(person, visit, condition).scan)
        for person in range(5, 15)
        for visit, condition in enumerate(["neutral", *CONDITIONS[:3]])
    ]
    strangers = [stranger for stranger in strangers if isinstance(stranger, Template)]
    assert len(strangers) >= 38
    if spread:  # these people are alike enough to defeat the bare threshold
        assert (recognizer.scores(strangers, members).max(1) >= recognizer.threshold()).sum() >= 8
    with Gallery(tmp_path / "five.db", recognizer) as gallery:
        for number, face in enumerate(members):
            gallery.enroll(str(number), face, force=True)
        assert sum(gallery.identify(stranger).person is not None for stranger in strangers) <= 2
        named = [gallery.identify(cohort.shot(person, 1).scan).person for person in range(5)]
        # The closest look-alikes differ little more than one person's scans do, so there a member may be unknown.
        assert all(name == str(person) or (spread and name is None) for person, name in enumerate(named))
