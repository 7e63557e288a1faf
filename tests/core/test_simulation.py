import numpy as np
import pytest

from sellion.geometry.rigid import apply, procrustes
from sellion.model.parts import LANDMARKS
from sellion.scans.datasets import list_dataset
from sellion.simulation.cohort import Cohort
from sellion.simulation.coverings import COVERINGS
from sellion.simulation.filters import FILTERS
from sellion.simulation.heads import Heads
from sellion.simulation.people import People
from sellion.simulation.pooling import pooled
from sellion.simulation.sensors import SENSORS, Sensor
from sellion.simulation.studio import Alteration, Sitting, shoot

PERFECT = Sensor(600, (600, 600), (0, 0), (0, 0), (0, 0), 0.01, 0, 0, False)


@pytest.fixture(scope="module")
def models(shared):
    return [Heads.from_file(shared / f"faces/{name}.npz") for name in ("ict", "gnm", "mhr")]


def differences(people):
    """In mm at the landmarks: between people, and between a face at rest and with a full expression."""
    rng, marks = np.random.default_rng(0), people.heads.marks[: len(LANDMARKS)]
    population = people.population(rng, 0)
    heads = [people.person(rng, population) for _ in range(120)]
    moved = [people.visits(rng, population, head, [1])[0] for head in heads]

    def apart(a, b):
        return np.linalg.norm(apply(procrustes(a[marks], b[marks])[0], a[marks]) - b[marks], axis=1).mean()

    return np.mean(list(map(apart, heads, heads[1:]))), np.mean(list(map(apart, heads, moved)))


def test_default_people_and_expressions_differ_as_much_as_those_of_whole_heads(models):
    whole = np.mean([differences(People(model)) for model in models[:2]], 0)
    assert differences(Cohort().people) == pytest.approx(whole, rel=0.2)


def test_pooled_models_describe_the_same_people(models):
    first, second = pooled(models)
    assert np.bincount(first.sources).tolist() == [101, 17, 21]
    weights = np.random.default_rng(0).normal(size=len(first.sources)) * 0.6
    changes = [np.tensordot(weights, heads.identity, 1)[heads.marks[: len(LANDMARKS)]] for heads in (first, second)]
    assert np.abs(changes[0] - changes[1]).mean() < 0.15 * np.abs(changes[0]).mean()
    assert (len(first.gestures), len(second.gestures)) == (0, 3800)


@pytest.mark.parametrize("kind", COVERINGS)
def test_a_covering_adds_to_the_face_and_follows_its_style(cohort, kind):
    def solids(style, seed):
        sitting = Sitting(PERFECT, alterations=(Alteration(kind, style),), bare=True, close_up=True)
        scene = shoot(np.random.default_rng(seed), cohort.people.heads, cohort.head(0), sitting).scene
        return [len(part) for part in (scene.smooth, scene.hairy, scene.black)]

    for style in range(4):
        assert sum(solids(style, 0)) > 3  # the face, its skull and its neck
        assert solids(style, 0) == solids(style, 1)


@pytest.mark.parametrize("kind", FILTERS)
def test_a_filter_changes_a_face_and_leaves_it_in_place(cohort, kind):
    sitting = Sitting(SENSORS["structured"], bare=True, close_up=True)
    depth = shoot(np.random.default_rng(0), cohort.people.heads, cohort.head(0), sitting).scan.points[..., 2]
    for style in range(6):
        altered = FILTERS[kind](np.random.default_rng(style), np.random.default_rng(0), depth, 0.8)
        assert not np.array_equal(altered, depth, equal_nan=True)
        assert np.nanmedian(np.abs(altered - depth - np.nanmedian(altered - depth))) < 3
        assert np.isnan(FILTERS[kind](*np.random.default_rng(style).spawn(2), depth * np.nan, 0.8)).all()


def test_simulate_alters_all_but_first_scans_and_names_each_set_apart(sellion_command, tmp_path):
    def simulated(name, *options):
        assert sellion_command("simulate", tmp_path / name, "--people", 2, "--scans", 2, *options)[0] == 0
        return list_dataset(tmp_path / name)

    plain, masked = simulated("plain"), simulated("masked", "--alter", "mask,smoothed")
    assert [entry.conditions["condition"] for entry in masked] == ["neutral", "neutral+mask+smoothed"] * 2
    assert [a.path.read_bytes() == b.path.read_bytes() for a, b in zip(plain, masked, strict=True)] == [True, False] * 2
    others = [simulated("seed", "--seed", 1), simulated("novelty", "--novelty", 0.5)]
    assert len({entry.person for entries in (plain, masked, *others) for entry in entries}) == 6
    status, _, err = sellion_command("simulate", tmp_path / "wig", "--alter", "wig")
    assert status == 2 and "dark-glasses" in err
