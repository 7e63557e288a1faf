"""Accuracy on small cohorts of the exam's foreign population. docs/method.md has the figures for whole ones."""

import numpy as np
import pytest

from sellion import Camera, Scan, Template
from sellion.batch import attempt

PEOPLE = 20


@pytest.fixture(scope="module")
def decisions(shared, exam_module, recognizer):
    """For an exam: which pairs of its scans match, which are one person's, and each scan's visit."""
    exam = exam_module("make_exam")
    population = exam.Population(shared / "faces/flame.npz")

    def decide(kind, alter=None, people=PEOPLE):
        sensor, steps = exam.SENSORS[kind]
        camera = Camera(sensor.focal_px, sensor.focal_px, 320, 240)
        depths = (depth for n in range(people) for _, depth, _ in exam.sittings(population, kind, n, 3, alter))
        results = [attempt(recognizer.extract, Scan.from_depth(depth, camera, 1 / steps)) for depth in depths]
        usable = np.array([isinstance(result, Template) for result in results])
        templates, accepted = [r for r in results if isinstance(r, Template)], np.zeros((len(usable),) * 2, bool)
        accepted[np.ix_(usable, usable)] = recognizer.scores(templates, templates) >= recognizer.threshold()
        person, visit = np.divmod(np.arange(len(usable)), exam.SCANS_EACH)
        return accepted, person[:, None] == person, visit

    return decide


@pytest.mark.parametrize(("kind", "most_rejected"), [("studio", 0.03), ("camera", 0.06), ("hard", 0.13)])
def test_plain_scans(decisions, kind, most_rejected):
    accepted, same, _ = decisions(kind)
    assert np.triu(accepted & ~same).sum() <= 2  # of 6,840 pairs
    assert 1 - accepted[np.triu(same, 1)].mean() <= most_rejected


@pytest.mark.parametrize(
    ("alter", "least_recognised"),
    [("mask", 0.85), ("beard", 0.9), ("dark-glasses", 0.9), ("smoothed", 0.9), ("enlarged", 0.9)],
)
def test_a_shared_alteration_makes_no_strangers_match(decisions, alter, least_recognised):
    accepted, same, visit = decisions("studio", alter, people=12)
    assert np.triu(accepted & ~same).sum() <= 1  # of 2,376 pairs
    assert accepted[same & (visit[:, None] >= 2) & (visit == 0)].mean() >= least_recognised
