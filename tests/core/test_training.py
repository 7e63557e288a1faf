import numpy as np
import pytest
from scipy import stats

from sellion import DatasetError, Recognizer, read, train
from sellion.scans.tables import write_table
from sellion.scans.writing import write_mesh
from sellion.simulation.cohort import Cohort
from sellion.training.calibration import calibrate, recalibrate
from sellion.training.descent import backpropagate, new_network
from sellion.training.embedding import slopes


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


def test_one_scan_each_teaches_the_papers_methods_and_says_what_is_lacking(strangers, tmp_path):
    write_table(
        tmp_path / "one.csv", ["path", "person"], [[path, path.parent.name] for path in strangers[0].glob("*/0.png")]
    )
    notes = []
    model = train(tmp_path / "one.csv", from_scratch=True, note=notes.append)
    assert "two or more scans" in notes[0]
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


def test_calibration_measures_what_it_can_and_is_cautious_beyond():
    calibration = calibrate(np.random.default_rng(0).normal(size=100_000), False, 100_000)
    assert calibration.threshold(1e-2) == pytest.approx(stats.norm.isf(1e-2), abs=0.05)
    assert all(calibration.threshold(rate) > stats.norm.isf(rate) for rate in (1e-5, 1e-7, 1e-10))


def test_recalibration_tightens_at_once_and_loosens_with_numbers():
    scores = np.random.default_rng(0).normal(size=100_000)
    earlier = calibrate(scores, False, len(scores))

    def moved(shift, people):
        return recalibrate(earlier, scores + shift, False, people).threshold(1e-4) - earlier.threshold(1e-4)

    assert [moved(0, 400), moved(2, 400), moved(-2, 400)] == pytest.approx([0, 2, -2], abs=0.05)
    assert moved(2, 9) > moved(2, 20) > 2
    assert -1 < moved(-2, 20) < -0.8


def test_a_networks_gradient_is_its_slope():
    rng = np.random.default_rng(0)
    network, inputs = new_network(rng, (5, 7, 6, 2)), rng.normal(size=(9, 5))
    gradient = backpropagate(network, network.layers(inputs), np.ones((9, 2)))[0]
    before = network(inputs).sum()
    network.first[2, 3] += 1e-3
    assert (network(inputs).sum() - before) / 1e-3 == pytest.approx(gradient[2, 3], rel=0.01)


def test_the_pair_losss_gradients_are_its_slopes():
    rng = np.random.default_rng(0)
    arguments = [rng.normal(0, 0.1, (1, 2, 4, 16)), rng.uniform(0.05, 0.2, (1, 2, 4)), np.array([3.0, 1, 0])]
    people = np.array([[0, 0, 1, 1]])

    def loss(coordinates, doubts, gains):
        apart = ((coordinates[0, :, None] - coordinates[0, :, :, None]) ** 2).sum(3)
        doubt = doubts[0, :, None] + doubts[0, :, :, None]
        odds = (
            (gains[0] * np.log1p(1 / (doubt + apart)) - gains[1] * np.log1p(1 / doubt)).sum(0) + gains[2] - np.log(100)
        )
        return np.logaddexp(0, -odds[[0, 2], [1, 3]]).mean() + 100 * np.logaddexp(0, odds[:2, 2:]).mean()

    for index, gradient in enumerate(slopes(*arguments, people, np.ones((1, 4), bool))):
        nudge = rng.normal(0, 1e-7, gradient.shape)
        nudged = [array + nudge if i == index else array for i, array in enumerate(arguments)]
        assert loss(*nudged) - loss(*arguments) == pytest.approx((gradient * nudge).sum(), rel=0.01)
