import json
import os
import shutil
import stat
import sys
from dataclasses import FrozenInstanceError, replace
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import sellion
from sellion.cli.app import app
from sellion.evaluation import plots, scorers
from sellion.evaluation.extraction import extract_all
from sellion.evaluation.metrics import rank_rate, roc
from sellion.evaluation.results import as_json
from sellion.model.model import name_digest
from sellion.scans.datasets import list_dataset
from sellion.scans.reading import Reader, read_subject
from sellion.scans.tables import write_table

HOSTILE = "=<script>alert('$x^$')</script>"


@pytest.fixture
def small(dataset, tmp_path):
    """Two people with two scans each, free to change."""
    shutil.copy(dataset / "intrinsics.json", tmp_path)
    for person in ("p0000", "p0001"):
        shutil.copytree(dataset / person, tmp_path / "scans" / person, ignore=shutil.ignore_patterns("[23].png"))
    return (tmp_path / "intrinsics.json").rename(tmp_path / "scans/intrinsics.json").parent


@pytest.fixture
def reads(monkeypatch):
    """The paths that extraction has read."""
    paths = []
    monkeypatch.setattr(
        "sellion.scans.reading.read_subject",
        lambda path, **options: paths.append(path) or read_subject(path, **options),
    )
    return paths


def blank(path, like):
    Image.fromarray(np.full_like(np.asarray(Image.open(like)), 900)).save(path)


def test_figures_follow_from_the_recognizers_own_scores(dataset, recognizer, reads, monkeypatch):
    entries = list_dataset(dataset)
    monkeypatch.setattr(scorers, "_STRIP", 7)
    evaluation = sellion.evaluate(dataset, methods=["default", "histogram:bins=6"])
    assert len(reads) == len(entries)

    templates = [recognizer.extract(sellion.read(entry.path)) for entry in entries]
    scores, people = recognizer.scores(templates, templates), np.array([entry.person for entry in entries])
    result, first = evaluation.methods["default"], np.arange(24) % 4 == 0
    assert result.eer.value == roc(scores, people).eer()
    assert result.rank_1.value == rank_rate(scores[~first][:, first], people[~first], people[first])
    assert result.worst_impostor[0].score == scores[people[:, None] != people].max()
    assert evaluation.methods["histogram:bins=6"].at_default is None
    assert evaluation.model_fingerprint == recognizer.model.fingerprint
    with pytest.raises(FrozenInstanceError):
        evaluation.scans = 0

    # Without the matrix in memory, and with a threshold that errs both ways.
    threshold = float(np.quantile(scores, 0.8, method="lower"))
    monkeypatch.setattr(scorers, "HELD_CELLS", 0)
    monkeypatch.setattr(sellion.Recognizer, "threshold", lambda *_: threshold)
    again = sellion.evaluate(dataset).methods["default"]
    same, matched = people[:, None] == people, scores >= threshold
    assert (again.eer.value, again.worst_genuine) == (result.eer.value, result.worst_genuine)
    assert again.at_default.fmr.value == matched[~same].mean() > 0
    assert again.at_default.fnmr.value == (~matched[same & ~np.eye(24, dtype=bool)]).mean()


def test_a_threshold_that_breaks_its_promise_and_known_people_are_noted(small, recognizer, monkeypatch):
    monkeypatch.setattr(sellion.Recognizer, "threshold", lambda *_: -1e9)
    model = replace(recognizer.model, people=np.array([name_digest("p0001")])).sealed()
    notes = " ".join(sellion.evaluate(small, model=model).notes)
    assert "trained on people under test: p0001." in notes
    assert "default matches 100% of different people here" in notes


def test_a_stopped_run_resumes_and_nothing_stale_is_served(small, recognizer, reads, tmp_path):
    paths, cache = sorted(small.glob("*/*.png")), tmp_path / "templates.sqlite"

    def run(recognizer=recognizer, progress=None, **options):
        reads.clear()
        return extract_all([(path,) for path in paths], [recognizer], Reader(**options), cache, progress)

    def stop(_, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(progress=stop)
    first = run()
    assert sorted(reads) == paths[2:]
    assert run() == first and not reads
    assert sys.platform == "win32" or stat.S_IMODE(cache.stat().st_mode) == 0o600

    times = paths[0].stat()
    paths[0].write_bytes(paths[3].read_bytes())
    os.utime(paths[0], ns=(times.st_atime_ns, times.st_mtime_ns))
    assert run() == [first[3], *first[1:]] and reads == paths[:1]
    assert first[0][0].data not in cache.read_bytes()

    calibration = small / "intrinsics.json"
    calibration.write_text(calibration.read_text() + "\n")
    other = sellion.Recognizer(model=replace(recognizer.model, people=np.array([1], np.uint32)).sealed())
    for change in [{}, {"recognizer": other}, {"recognizer": sellion.Recognizer("pca")}, {"mirrored": True}]:
        run(**change)
        assert len(reads) == 4


def test_a_damaged_cache_says_what_to_do(small, recognizer, tmp_path):
    (tmp_path / "templates.sqlite").write_text("not a database" * 20)
    with pytest.raises(sellion.SellionError, match="delete it"):
        sellion.evaluate(small, tmp_path)


def test_a_run_with_no_template_at_all_gives_the_cause(small):
    (small / "intrinsics.json").unlink()
    with pytest.raises(sellion.ScanError, match=r"no scan gave a template.*calibration"):
        sellion.evaluate(small)


def test_results_may_lie_inside_the_data_set(small, monkeypatch):
    monkeypatch.setattr(plots, "write_plots", lambda *_: [])
    first = sellion.evaluate(small, small / "results")
    with (small / "results/scores/default.csv").open("a") as file:
        file.write("2,1,1,1,0.5\n" * 2000)
    assert sellion.evaluate(small, small / "results") == first


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


def test_the_command_writes_everything_and_names_stay_text(small, tmp_path):
    blank(small / "p0001/wall.png", small / "p0001/0.png")
    (small / "p0001/cut.png").write_bytes(b"\x89PNG")
    files = ["p0000/0.png", "p0000/1.png", "p0001/0.png", "p0001/1.png", "p0001/wall.png", "p0001/cut.png"]
    rows = [[file, HOSTILE if "p0001" in file else "007", HOSTILE] for file in files]
    write_table(small / "manifest.csv", ["path", "person", "<i>site"], rows)
    np.savetxt(tmp_path / "mine.csv", np.abs(np.subtract.outer(*[[0, 1, 5, 6, 7, 8]] * 2)))
    out, mine = tmp_path / "out", f"_<u>$^$={tmp_path / 'mine.csv'}"
    done = CliRunner().invoke(app, ["evaluate", str(small), "--out", str(out), "--distances", mine, "--json"])

    assert done.exit_code == 2, done.output
    wall, cut, default, other = map(json.loads, done.stdout.splitlines())
    assert (wall["path"], wall["reason"], cut["path"]) == (files[4], "no_face", files[5])
    assert (default["failure_to_acquire"]["value"], other["method"], other["eer"]["value"]) == (1 / 3, "_<u>$^$", 0)
    metrics = json.loads((out / "metrics.json").read_text())
    assert metrics["methods"]["default"]["verification"] == default["verification"]
    assert (metrics["version"], metrics["settings"]["methods"]) == (sellion.__version__, ["default"])
    assert all((out / f"plots/{name}.pdf").read_bytes()[:4] == b"%PDF" for name in ("roc", "det", "cmc", "scores-2"))

    page = Page(out / "report.html")
    assert HOSTILE in page.text and "can't be read" in page.text
    assert not page.tags & {"script", "i", "u", "link"}
    assert {source.split(";")[0] for source in page.sources} == {"data:image/png", "data:image/svg+xml"}
    assert f"'{HOSTILE}" in (out / "scans.csv").read_text()

    exported = {suffix: out / f"scores/default.{suffix}" for suffix in ("csv", "mtx")}
    for result in sellion.evaluate(small, methods=[], scores=exported).methods.values():
        assert as_json(result.eer)["value"] == default["eer"]["value"]


def test_the_command_prints_rates_and_a_scan_with_no_face_is_no_error(small, tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "write_plots", lambda *_: [])
    blank(small / "p0001/wall.png", small / "p0001/0.png")
    done = CliRunner().invoke(app, ["evaluate", str(small), "--out", str(tmp_path / "out"), "--no-export"])
    assert done.exit_code == 0, done.output
    assert "1 of 5" in done.stdout and "too little data" in done.stdout and "p0001/wall.png" in done.stderr
    assert not (tmp_path / "out/scores").exists()


@pytest.mark.parametrize("usage", [["--method", "magic"], ["--scores", "a="], ["--scores", "a=x", "--scores", "a=y"]])
def test_bad_usage_is_refused_before_anything_is_written(small, tmp_path, usage):
    assert CliRunner().invoke(app, ["evaluate", str(small), "--out", str(tmp_path / "out"), *usage]).exit_code == 2
    assert not (tmp_path / "out").exists()
