"""The recipe of the shipped model."""

from dataclasses import asdict

import numpy as np
import pytest

from sellion import Recognizer, __version__
from sellion.methods.default import Default
from sellion.training import pair_loss, simulated
from sellion.training.examples import Examples
from sellion.training.shipped import Settings, train_shipped
from sellion.training.stages import Stages, file_digest

MINIATURE = Settings(
    finder_scenes=360, shapes=180, groups=4, held_out_groups=3, segmenter_groups=4, check_scenes=60, steps=60
)


@pytest.fixture(scope="module")
def sources(shared):
    return [shared / f"faces/{name}.npz" for name in ("ict", "gnm", "mhr")]


def test_a_miniature_run_gives_a_model_that_tells_people_apart_and_resumes(sources, scan_of, tmp_path):
    model = train_shipped(sources, 3, MINIATURE, Stages(tmp_path))
    hashes = {path.name: file_digest(path) for path in sources}
    assert model.provenance == {"version": __version__, "seed": 3, "settings": asdict(MINIATURE), "sources": hashes}
    # So few scenes make a poor finder, so the faces come from the shipped one.
    shipped, recognizer = Recognizer(), Recognizer(model=model)
    first, again = ([shipped.register(scan_of(person, visit)) for person in range(8)] for visit in range(2))
    assert (recognizer.scores(first, again).argmax(1) == np.arange(8)).sum() >= 7

    def never(*_):
        raise AssertionError("a stage ran again")

    assert train_shipped(sources, 3, MINIATURE, Stages(tmp_path, never)).fingerprint == model.fingerprint


def test_the_shipped_model_says_what_made_it(recognizer, sources):
    provenance = recognizer.model.provenance
    assert provenance["settings"] == asdict(Settings())
    assert provenance["sources"] == {path.name: file_digest(path) for path in sources}


def test_a_stage_runs_again_when_an_input_or_an_earlier_stage_changes(tmp_path):
    calls, source = [], tmp_path / "source"

    def read(path, progress):
        return [path.read_text()]

    def repeat(texts, count, progress):
        calls.append(texts[0] * count)
        return calls[-1]

    for text, count in [("ab", 2), ("ab", 2), ("ab", 3), ("cd", 3), ("ab", 2)]:
        source.write_text(text)
        stages = Stages(tmp_path / "work")
        assert stages.run(repeat, stages.run(read, source), count) == text * count
    assert calls == ["abab", "ababab", "cdcdcd"]
    with pytest.raises(TypeError, match="no input"):
        stages.run(repeat, [np.zeros(3)], 1)


def test_a_group_follows_from_its_seed_and_number(recognizer, cohort):
    def group(seed, number):
        [one] = simulated.simulate_groups([cohort.people], recognizer.model.finder, seed, range(number, number + 1))
        return [sample.stored for sample in one.samples]

    first = group(1, 0)
    assert first == group(1, 0)
    assert len(first) > 50
    assert not set(first) & set(group(2, 0))


def test_training_optimises_the_score_that_ships(recognizer, scan_of):
    embedding = recognizer.model.embedding
    fits = [recognizer.register(scan_of(person, visit)).fit for person in range(3) for visit in range(2)]
    some = Examples.joined(Examples.of(fit, 0, 0, 0) for fit in fits)
    same = np.eye(len(embedding.centre))
    parameters = {"whiten": same, "colour": same, "projection": embedding.projection, "gains": embedding.gains}
    parameters |= {"encoder": embedding.encoder.layers, "calibration": embedding.calibration.layers}
    noise = np.zeros((1, 6, 2 * len(same) + some.measures.shape[1]), np.int8)
    batch = pair_loss.Batch((some.features - embedding.centre)[None], some.measures[None], noise, None, None)
    trained = pair_loss.batch_scores(parameters, batch)[0][0]
    rows = Default(embedding).encode_features(some.features, some.measures)
    assert np.asarray(trained) == pytest.approx(Default(embedding).scores(rows, rows), abs=0.3)
