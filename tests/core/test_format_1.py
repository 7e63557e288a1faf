"""Release 0.1.0 wrote the files in format1, and gave the scores in answers.json. Never make them again.

The model is one that `train` made from a thinned copy of that release's own. The scans are of simulated people.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from sellion import Gallery, ModelError, Recognizer, Scan, Template

FOLDER = Path(__file__).with_name("format1")
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


@pytest.fixture(scope="module")
def scans():
    with np.load(FOLDER / "scans.npz") as file:
        return {name: Scan(points, unit="mm") for name, points in file.items()}


def stored(method):
    return Template.from_bytes((FOLDER / f"ada.{method}.template").read_bytes())


@pytest.mark.parametrize("method", ANSWERS)
def test_stored_templates_score_as_they_did_under_their_model(method, scans):
    recognizer, answers = Recognizer(method, FOLDER / "model.npz"), ANSWERS[method]
    scores = {name: recognizer.compare(stored(method), scans[name]).score for name in answers["scores"]}
    assert scores == pytest.approx(answers["scores"], rel=0.005, abs=2e-4)
    assert recognizer.threshold() == pytest.approx(answers["threshold"], abs=1e-4)


def test_another_model_refuses_them(recognizer, scans):
    with pytest.raises(ModelError, match="another model"):
        recognizer.compare(stored("default"), scans["ada-again"])


def test_the_model_serves_a_gallery_and_is_saved_unchanged(scans, tmp_path):
    recognizer = Recognizer(model=FOLDER / "model.npz")
    with Gallery(tmp_path / "people.db", recognizer) as gallery:
        gallery.enroll("ada", scans["ada"])
        gallery.enroll("bo", scans["bo"])
        assert gallery.identify(scans["ada-again"]).person == "ada"
    assert recognizer.register(scans["ada"]).mesh.measured.mean() > 0.5
    assert recognizer.model.was_trained_on("p0003")
    recognizer.model.save(tmp_path / "copy.npz")
    assert (tmp_path / "copy.npz").read_bytes() == (FOLDER / "model.npz").read_bytes()
