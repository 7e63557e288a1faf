"""A researcher's own functions, vectors and models, and the figures that set methods side by side."""

import csv
import struct
import threading
from dataclasses import replace

import numpy as np
import pytest

import sellion
from sellion import DatasetError, Gallery
from sellion.evaluation import plots
from sellion.evaluation.bee import Matrix
from sellion.evaluation.metrics import roc
from sellion.scans.datasets import list_dataset
from sellion.scans.tables import write_table

PEOPLE = np.repeat(np.arange(40), 4)


@pytest.fixture
def vectors():
    rng = np.random.default_rng(0)
    return (rng.normal(size=(40, 8))[PEOPLE] + rng.normal(0, 0.6, (160, 8))).astype(np.float32)


@pytest.fixture
def unplotted(monkeypatch):
    monkeypatch.setattr(plots, "write_plots", lambda *_: [])


def cosines(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return unit @ unit.T


def test_a_function_is_given_each_face_in_the_callers_thread(dataset, recognizer):
    threads, entries = set(), list_dataset(dataset)

    def embed(face):
        threads.add(threading.get_ident())
        return np.nan_to_num(face.range_image(4.0)[8:26, 10:30], nan=-60)

    def picky(face):
        return None if face.pose.yaw > 0 else embed(face)

    evaluation = sellion.evaluate(dataset, methods={"mine": embed, "theirs": "pca", "picky": picky}, metric="euclidean")
    faces = [recognizer.register(sellion.read(entry.path)) for entry in entries]
    rows = np.array([embed(face).ravel() for face in faces])
    scores, people = -np.linalg.norm(rows[:, None] - rows, axis=2), [entry.person for entry in entries]
    assert list(evaluation.methods) == ["mine", "theirs", "picky"] and threads == {threading.get_ident()}
    assert evaluation.methods["mine"].eer.value == pytest.approx(roc(scores, people).eer())
    assert len(evaluation.methods["picky"].failures) == sum(face.pose.yaw > 0 for face in faces) > 0


def test_a_function_that_goes_wrong_is_explained(dataset):
    lengths = iter(range(1, 99))
    with pytest.raises(DatasetError, match=r"<lambda>: p0000/0\.png has 1 numbers, and p0000/1\.png 2"):
        sellion.evaluate(dataset, methods=[lambda face: np.ones(next(lengths))])
    with pytest.raises(DatasetError, match="NaN in holes"):
        sellion.evaluate(dataset, methods={"raw": sellion.Face.range_image})
    with pytest.raises(ZeroDivisionError, match=r"p0000/0\.png"):
        sellion.evaluate(dataset, methods=[lambda face: 1 / 0])
    with pytest.raises(TypeError, match="embeddings="):
        sellion.evaluate(dataset, methods={"mine": np.ones((24, 3))})


def test_vectors_and_scores_give_the_same_figures_in_every_form(study, vectors, tmp_path):
    data, order = study(PEOPLE), np.random.default_rng(1).permutation(160)
    vectors[5] = np.nan
    np.save(tmp_path / "a.npy", vectors)
    np.savez(tmp_path / "b.npz", embeddings=vectors[order], paths=np.array(data.paths)[order])
    write_table(tmp_path / "c.csv", ["path", *"stuvwxyz"], [[data.paths[i], *vectors[i].tolist()] for i in order])
    np.save(tmp_path / "scores.npy", cosines(vectors))
    embeddings = {name: tmp_path / name for name in ("a.npy", "b.npz", "c.csv")} | {"array": vectors}
    scores = {"file": tmp_path / "scores.npy", "matrix": cosines(vectors)}
    results = sellion.evaluate(tmp_path, methods=[], embeddings=embeddings, scores=scores).methods.values()
    assert [result.eer.value for result in results] == pytest.approx([roc(cosines(vectors), PEOPLE).eer()] * 6)
    assert {tuple(failure.scan for failure in result.failures) for result in results} == {(data.paths[5],)}

    np.savez(tmp_path / "short.npz", embeddings=vectors[1:], paths=data.paths[1:])
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    for option, file, message in [
        ("embeddings", "short.npz", "lacks 1 scans"),
        ("scores", "a.npy", "as embeddings"),
        ("embeddings", "objects.npy", "Python objects"),
    ]:
        with pytest.raises(DatasetError, match=message):
            sellion.evaluate(tmp_path, methods=[], **{option: {"x": tmp_path / file}})


def test_each_model_is_measured(dataset, recognizer, sellion_command, tmp_path, unplotted):
    thresholds = recognizer.model.thresholds
    lax = replace(thresholds, default=replace(thresholds.default, scores=thresholds.default.scores - 1000))
    replace(recognizer.model, thresholds=lax).sealed().save(tmp_path / "lax.npz")
    models = "--model", "shipped", "--model", tmp_path / "lax.npz"
    status, lines, _ = sellion_command("evaluate", dataset, "--out", tmp_path / "out", *models, "--fmr", 3e-3, "--json")
    assert (status, [line["method"] for line in lines]) == (0, ["default (shipped)", "default (lax)"])
    assert [line["at_default"]["fmr"]["value"] for line in lines] == [0, 1]
    assert lines[0]["at_default"]["threshold"] == recognizer.threshold(3e-3)
    assert lines[1]["differences"][0]["eer"]["value"] == 0
    assert len(list((tmp_path / "out/scores").glob("default*.mtx"))) == 2


def test_thresholds_come_from_the_development_people_alone(study):
    data = study(PEOPLE, split=np.where(PEOPLE < 25, "Dev", "eval"))
    data.scores[100:, 100:] += 0.7  # so that the evaluation people's own threshold would be another
    found = data.run(fmr=0.01).held_out
    same, others = PEOPLE[:, None] == PEOPLE, ~np.eye(160, dtype=bool)

    def rates(side, threshold):
        matched = data.scores[side, side] >= threshold
        return matched[~same[side, side]].mean(), 1 - matched[(same & others)[side, side]].mean()

    assert (found.development_people, found.evaluation_people) == (25, 15)
    assert np.ptp(rates(slice(100), found.at_eer.threshold)) < 0.01
    assert 0.009 < rates(slice(100), found.at_fmr.threshold)[0] <= 0.01
    for point in (found.at_eer, found.at_fmr):
        fmr, fnmr = rates(slice(100, None), point.threshold)
        assert (point.fmr.value, point.fnmr.value, point.hter.value) == pytest.approx((fmr, fnmr, (fmr + fnmr) / 2))
        assert point.hter.low < point.hter.value < point.hter.high
    assert data.run().held_out.at_fmr is None  # 4,800 pairs can't show 1e-4


def test_a_paired_difference_sees_what_separate_intervals_cannot(study, tmp_path):
    rng, same = np.random.default_rng(0), PEOPLE[:, None] == PEOPLE
    scores = study(PEOPLE).scores + same * rng.normal(0, 1.5, 40)[PEOPLE]  # people differ much in how hard they are
    given = {"old": scores, "new": scores + 0.3 * same, "again": scores}
    evaluation = sellion.evaluate(tmp_path, methods=[], scores=given)
    (old, new, _), (gain, nothing, _) = evaluation.methods.values(), evaluation.differences
    assert (gain.first, gain.second, gain.eer.value) == ("old", "new", new.eer.value - old.eer.value)
    assert gain.eer.low < gain.eer.value < gain.eer.high < 0 and new.eer.high > old.eer.value
    assert (nothing.eer.low, nothing.eer.high, nothing.hter.value) == (0, 0, 0)


def test_decisions_through_a_gallery_are_those_of_a_real_one(dataset, recognizer, tmp_path, monkeypatch):
    entries, fmr = list_dataset(dataset), 0.9
    monkeypatch.setattr("sellion.results.DEFAULT_FMR", 1)
    monkeypatch.setattr("sellion.evaluation.decisions.search_fmr", lambda people: 0.999 / people)
    roles = ["gallery" if entry.person < "p0004" and entry.path.stem < "2" else "probe" for entry in entries]
    rows = [[entry.path, entry.person, role] for entry, role in zip(entries, roles, strict=True)]
    write_table(tmp_path / "set.csv", ["path", "person", "role"], rows)
    found = sellion.evaluate(tmp_path / "set.csv", fmr=fmr).methods["default"].through_gallery
    with Gallery(tmp_path / "people.db") as gallery:
        for path, person, _ in (row for row in rows if row[2] == "gallery"):
            gallery.enroll(person, sellion.read(path), force=True)
        probes = [(person, recognizer.extract(sellion.read(path))) for path, person, role in rows if role == "probe"]
        claims = [(own == name, gallery.verify(name, it, fmr).match) for own, it in probes for name in gallery.people()]
        named = [(own in gallery, gallery.identify(it, 0.999).person, own) for own, it in probes]
    assert 0 < found.fmr.value == np.mean([match for genuine, match in claims if not genuine])
    assert found.fnmr.value == np.mean([not match for genuine, match in claims if genuine])
    assert found.fpir.value == np.mean([name is not None for member, name, _ in named if not member])
    assert found.fnir.value == np.mean([name != own for member, name, own in named if member])


@pytest.mark.parametrize("bursts", [3, "burst"])
def test_bursts_are_fused_as_at_a_door(dataset, recognizer, tmp_path, bursts):
    entries = list_dataset(dataset)
    rows = [[entry.path, entry.person, f"{entry.person}-{entry.path.stem > '0'}"] for entry in entries]
    write_table(tmp_path / "set.csv", ["path", "person", "burst"], rows)
    methods = {"default": "default", "frames": lambda face: [face.frames.used if face.frames else 1]}
    evaluation = sellion.evaluate(tmp_path / "set.csv", methods=methods, bursts=bursts, metric="euclidean")
    scans = [sellion.read(entry.path) for entry in entries]
    expected = min(recognizer.compare(scans[i], scans[i + 1 : i + 4]).score for i in range(0, 24, 4))
    assert evaluation.scans == 12 and evaluation.methods["default"].worst_genuine[0].score == expected
    assert evaluation.methods["frames"].worst_genuine[0].score == -2
    with pytest.raises(DatasetError, match="join no scans"):
        sellion.evaluate(dataset, bursts="session")


def test_the_searches_are_exported_as_bob_needs_them(study, vectors, tmp_path, unplotted):
    """benchmarks/bob_check.py runs bob itself, which needs an older numpy."""
    roles = np.where((np.arange(160) % 4 < 2) & (PEOPLE < 38), "gallery", "probe")
    study(PEOPLE, role=roles)
    vectors[[0, 1, 6]] = np.nan
    evaluation = sellion.evaluate(tmp_path, tmp_path / "out", methods=[], embeddings={"mine": vectors})
    searches = {}
    with (tmp_path / "out/scores/mine.gallery.csv").open() as file:
        for row in csv.DictReader(file):
            is_own = row["probe_subject_id"] == row["bio_ref_subject_id"]
            searches.setdefault(row["probe_template_id"], ([], []))[is_own].append(float(row["score"]))
    ranks = np.array([1 + sum(score >= own for score in others) for others, [own] in searches.values()])
    found = evaluation.methods["mine"].identification
    assert [(ranks <= k).mean() for k in (1, 5, 10, 20)] == [rate.value for rate in found.rank.values()]
    assert found.not_enrolled == {"0": 2} and "gallery scan failed: 0." in " ".join(evaluation.notes)
    assert "since their gallery scan failed" in (tmp_path / "out/report.html").read_text()


def test_the_worst_pairs_are_the_worst_and_say_whether_they_were_errors(study):
    data = study(PEOPLE)
    data.scores[:4, :4] -= 20
    data.scores[4:8, 8:12] += 20
    data.scores[8:12, 4:8] += 20
    result, pairs = data.run(), np.tri(160, k=-1, dtype=bool)
    genuine, impostor = (np.sort(data.scores[pairs & ((PEOPLE[:, None] == PEOPLE) == kind)]) for kind in (True, False))
    assert [pair.score for pair in result.worst_genuine] == pytest.approx(genuine[:6])
    assert [pair.score for pair in result.worst_impostor] == pytest.approx(impostor[::-1][:6])
    assert all(pair.is_error for pair in result.worst_genuine + result.worst_impostor)


def test_a_plot_with_no_errors_says_so(study, tmp_path):
    data = study(PEOPLE)
    data.scores += 50 * (PEOPLE[:, None] == PEOPLE)
    result = data.run()
    assert [pair.is_error for pair in result.worst_genuine + result.worst_impostor] == [False] * 12
    drawn = {plot.title: plot.svg for plot in plots.write_plots(tmp_path / "plots", data.evaluation)}
    assert all(b"mine: no errors" in svg for title, svg in drawn.items() if title.startswith(("DET", "ROC")))
    assert b"every probe at rank 1" in drawn["CMC"]


@pytest.mark.parametrize("trail", [b"", b"<Audit>\n<Note>MB 9 9\n</Note>\n<!-- END AUDIT TRAIL -->\n\0\0\0"])
@pytest.mark.parametrize("integers", [struct.pack("<ii", 4, 1), struct.pack("<ii", 0x33, 1), struct.pack(">ii", 4, 1)])
def test_frgcs_own_masks_and_sigsets_are_read(study, tmp_path, trail, integers):
    people = np.repeat([2463, 4201, 4202], 2)
    shots = [f"{person:05d}d{452 + 2 * i}" for i, person in enumerate(people)]
    data = study(people, paths=[f"Fall2003range/{shot}.abs.gz" for shot in shots])
    signature = (
        '<complex-biometric-signature name="nd1S{0}"><complex-presentation>'
        '<presentation-component><data file-name="nd1/Fall2003range/{1}.sfi"/></presentation-component>'
        '<presentation-component><data file-name="nd1/Fall2003range/{0}d{2}.t.sfi"/></presentation-component>'
        "</complex-presentation></complex-biometric-signature>"
    )
    signatures = "".join(signature.format(shot[:5], shot, int(shot[6:]) + 1) for shot in shots[::-1])
    (tmp_path / "target.xml").write_text(f"<biometric-signature-set>{signatures}</biometric-signature-set>")
    cells = np.where(people[:, None] == people, 0xFF, 0x7F) * np.tri(6, k=-1, dtype=int)
    header = trail + b"/bee/query.xml\n/bee/target.xml\n\0" + integers + b"MB 6 6\n"
    (tmp_path / "mask.mtx").write_bytes(header + cells.astype("u1").tobytes())
    mask = Matrix.read(tmp_path / "mask.mtx")
    assert (mask.query, mask.target, mask.cells.tolist()) == ("query.xml", "target.xml", cells.tolist())
    found = data.run(masks={"ROC I": tmp_path / "mask.mtx"}, target=tmp_path / "target.xml").verification["ROC I"]
    assert (found.genuine, found.impostor) == (3, 12)


def test_failures_do_not_drag_the_development_threshold_down(study, vectors, tmp_path):
    study(PEOPLE, split=np.where(PEOPLE < 20, "validation", "test"))
    tight = vectors.reshape(40, 4, 8).mean(1)[PEOPLE] + 0.1 * vectors
    tight[::10] = np.nan
    point = sellion.evaluate(tmp_path, methods=[], embeddings={"mine": tight}).methods["mine"].held_out.at_eer
    assert point.fmr.value < 0.01 and point.fnmr.value == pytest.approx(0.2, abs=0.05)


@pytest.mark.parametrize(("labels", "note"), [(["train", "test"], "random halves"), (["x", "dev", "eval"], "neither")])
def test_a_split_that_is_not_understood_whole_is_noted(study, labels, note):
    data = study(PEOPLE, split=np.array(labels)[PEOPLE % len(labels)])
    data.run()
    assert note in " ".join(data.evaluation.notes)


def test_the_vectors_of_a_bursts_files_are_averaged(study, vectors, tmp_path):
    np.savez(tmp_path / "each.npz", vectors=vectors, paths=study(PEOPLE).paths)
    grouped = vectors.reshape(40, 4, 8)
    joined = np.stack([grouped[:, 0], grouped[:, 1:].mean(1)], 1).reshape(80, 8)
    given = {"by path": tmp_path / "each.npz", "in order": vectors, "joined": joined}
    first, *others = sellion.evaluate(tmp_path, methods=[], embeddings=given, bursts=np.int64(3)).methods.values()
    assert [other.worst_genuine for other in others] == [first.worst_genuine] * 2


def test_an_export_never_overwrites_the_users_own_file(study, vectors, tmp_path):
    (file := tmp_path / "out/scores/net.csv").parent.mkdir(parents=True)
    write_table(file, ["path", "x"], [[path, 1] for path in study(PEOPLE).paths])
    with pytest.raises(DatasetError, match="would overwrite"):
        sellion.evaluate(tmp_path, tmp_path / "out", methods=[], embeddings={"net": file})
    assert file.read_text("utf-8-sig").startswith("path,x")


@pytest.mark.parametrize("blank", [np.nan, 0])
def test_one_triangle_of_a_matrix_is_enough(study, tmp_path, blank):
    data, upper = study(PEOPLE), ~np.tri(160, dtype=bool)
    given = {"all": data.scores, "up": np.where(upper, data.scores, blank), "down": np.where(upper, blank, data.scores)}
    whole, *halves = sellion.evaluate(tmp_path, methods=[], scores=given).methods.values()
    assert halves == [whole] * 2
