import numpy as np
import pytest
from scipy.special import ndtr

from sellion.evaluation.intervals import Resampled, difference, mean_of, proportion
from sellion.evaluation.metrics import roc
from sellion.evaluation.scorers import Scorer
from sellion.evaluation.tally import Tally, Trial


def population(seed, count=60, scans=4):
    """Some people are hard to match and some match everybody. Both kinds of score have unit variance: EER is Φ(-1)."""
    random = np.random.default_rng(seed)
    people = np.repeat(np.arange(count), scans)
    ease, pull = random.normal(size=(2, count))[:, people]
    noise = np.triu(random.normal(size=(len(people),) * 2), 1)
    noise += noise.T
    impostor = 0.5 * (pull[:, None] + pull) + 0.5**0.5 * noise
    return np.where(people[:, None] == people, 2 + 0.8 * ease + 0.6 * noise, impostor), people


def resampled(scores, people, threshold=None):
    every = np.arange(len(people))
    scorer = Scorer(lambda probes, references: scores[np.ix_(probes, references)], {}, threshold=threshold)
    return Resampled.of(Tally.of_trial(Trial(every, every), scorer, people), 0)[0]


def test_intervals_cover_the_true_rates():
    truths, hits = (ndtr(-1), ndtr(-1.5), ndtr(-0.5)), []
    for seed in range(60):
        curves = resampled(*population(seed), threshold=1.5)
        rates = (curves.eer(), *curves.at_threshold(1.5))
        hits.append([rate.low <= truth <= rate.high for rate, truth in zip(rates, truths, strict=True)])
    assert (np.mean(hits, 0) >= 0.85).all()


def test_the_interval_agrees_with_drawing_whole_people_from_the_matrix():
    scores, people = population(1)
    random, rates = np.random.default_rng(0), []
    for _ in range(300):
        drawn = random.integers(0, 60, 60)
        scans = (4 * drawn[:, None] + np.arange(4)).ravel()
        copies = (people[scans, None] == people[scans]) & (people[:, None] != people)
        rates.append(roc(np.where(copies, np.nan, scores[np.ix_(scans, scans)]), people).eer())
    found = resampled(scores, people).eer()
    assert [found.low, found.high] == pytest.approx(np.quantile(rates, [0.025, 0.975]), abs=0.012)


def test_more_scans_of_the_same_people_add_no_confidence():
    happened = np.arange(40) < 10
    once = proportion(happened, np.arange(40), 0)
    assert proportion(np.repeat(happened, 50), np.repeat(np.arange(40), 50), 0) == once
    assert (once.low, once.value, once.high) == pytest.approx((0.125, 0.25, 0.39), abs=0.03)


def test_no_errors_among_few_people_is_no_proof_of_none():
    people = np.repeat(np.arange(30), 3)
    eer = resampled((people[:, None] == people) * 1.0, people).eer()
    assert (eer.value, eer.low, eer.high) == pytest.approx((0, 0, 3 / 30), abs=0.006)
    assert proportion(np.ones(90, bool), people, 0).low == pytest.approx(1 - eer.high)


def test_a_mean_or_a_difference_keeps_the_doubt_that_no_draw_shows():
    people = np.repeat([0, 1], 4)
    never, always, once = (proportion(np.arange(8) < count, people, 0) for count in (0, 8, 1))
    unseen = 1 - 0.05**0.5
    half = mean_of(never, always)
    assert (half.low, half.value, half.high) == pytest.approx((0.5 - unseen / 2, 0.5, 0.5 + unseen / 2))
    change = difference(never, once)
    assert (change.low, change.value, change.high) == pytest.approx((-unseen, 0.125, unseen))
