import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.metrics import roc_curve, top_k_accuracy_score

from sellion.evaluation.metrics import Curve, rank_rate, ranks, roc

NAN = np.nan


def test_a_case_worked_by_hand():
    curve = Curve.of([3, 6, 7, 8], [1, 2, 4, 5, 6.5])
    assert curve.eer() == pytest.approx(1 / 4)  # FNMR stays at 1/4 while FMR falls from 3/5 to 1/5
    assert [curve.verification_rate(fmr) for fmr in (0, 0.2, 0.59, 0.6)] == [0.5, 0.75, 0.75, 1]
    assert curve.threshold(0.2) == 6


def test_a_failure_loses_its_genuine_comparison_and_dilutes_no_false_match():
    curve = Curve.of([5, 6, 7, NAN], [1, 5.5, NAN, NAN])
    assert (curve.genuine, curve.impostor) == (4, 2)
    assert curve.verification_rate(0.25) == 0.5
    assert curve.eer() == 0.5
    assert curve.without_failures().eer() == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("genuine", "impostor", "eer"),
    [([2], [1], 0), ([1], [2], 1), ([1, 1], [1], 0.5), ([np.inf], [-np.inf], 0), ([NAN], [1], 1), ([], [1], NAN)],
)
def test_extremes(genuine, impostor, eer):
    assert Curve.of(genuine, impostor).eer() == pytest.approx(eer, nan_ok=True)


@pytest.mark.parametrize("seed", range(20))
def test_rates_equal_scikit_learns(seed):
    random = np.random.default_rng(seed)
    people = random.integers(0, 12, 60)
    same = people[:, None] == people
    scores = (random.normal(size=same.shape) + 2 * same).round(seed % 4).astype(np.float32)  # rounding makes ties
    off_diagonal = ~np.eye(60, dtype=bool)
    fmr, accepted, _ = roc_curve(same[off_diagonal], scores[off_diagonal], drop_intermediate=False)
    curve = roc(scores, people)
    assert curve.eer() == pytest.approx(brentq(lambda x: 1 - x - np.interp(x, fmr, accepted), 0, 1), abs=1e-9)
    for limit in (0.1, 0.01, 0.001):
        assert curve.verification_rate(limit) == pytest.approx(accepted[fmr <= limit].max())


@pytest.mark.parametrize("k", [1, 2, 5])
def test_ranks_equal_scikit_learns(k):
    random = np.random.default_rng(k)
    people, gallery = random.integers(0, 10, 200), random.permutation(10)
    scores = random.normal(size=(200, 10)) + (people[:, None] == np.arange(10))
    assert rank_rate(scores[:, gallery], people, gallery, k) == top_k_accuracy_score(people, scores, k=k)


def test_ranks_count_people_and_give_nothing_for_ties_failures_or_strangers():
    scores = [[1, 5, 4, 0], [3, 3, 0, 0], [NAN, 1, 1, 1], [0, NAN, 2, 1], [9, 9, 9, 9]]
    found = ranks(scores, ["ada", "ada", "ada", "bo", "eve"], ["ada", "bo", "bo", "cy"])
    assert found.tolist() == [2, 2, np.inf, 1, np.inf]


def test_labels_must_fit_the_matrix():
    with pytest.raises(ValueError, match="a row for each probe"):
        roc(np.zeros((2, 3)), ["a", "b", "c"], ["a", "b"])
