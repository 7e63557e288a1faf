import csv

import numpy as np
import pytest

from sellion import DatasetError, evaluate
from sellion.evaluation import export, scorers
from sellion.evaluation.bee import Matrix, read_masks
from sellion.evaluation.listing import Listing
from sellion.evaluation.metrics import Curve, roc
from sellion.evaluation.scorefiles import read_scores
from sellion.evaluation.scorers import Scorer
from sellion.scans.datasets import Entry, list_dataset


def mtx(path, cells, kind="S2", order="<", target="t.xml", query="q.xml"):
    cell = "MB" if cells.dtype == np.uint8 else "MF"
    head = f"{kind}\n{target}\n{query}\n{cell} {cells.shape[0]} {cells.shape[1]} ".encode()
    body = cells if cell == "MB" else cells.astype(order + "f4")
    path.write_bytes(head + np.array(0x12345678, order + "u4").tobytes() + b"\n" + body.tobytes())
    return path


def sigset(path, shots):
    """In the nested form, with a photograph beside each range image."""
    signatures = "".join(
        f'<complex-biometric-signature name="nd1S{shot[:5]}"><complex-presentation>'
        f'<presentation-component><data file-name="nd1/Fall2003range/{shot}.abs"/></presentation-component>'
        f'<presentation-component><data file-name="nd1/Fall2003range/{shot}1.ppm"/></presentation-component>'
        "</complex-presentation></complex-biometric-signature>"
        for shot in shots
    )
    namespace = "http://www.bee-biometrics.org/schemas/sigset/0.1"
    path.write_text(f'<biometric-signature-set xmlns="{namespace}">{signatures}</biometric-signature-set>')
    return path


@pytest.fixture
def data(study):
    return study(np.repeat(["007", "7", "ada", "bo", "cy"], 3))


def test_every_form_gives_the_same_result(data, tmp_path):
    expected, scores, file = data.run(), data.scores, tmp_path / "pairs.csv"
    assert expected.eer.value == pytest.approx(roc(scores, data.people).eer())
    for cells, kind, order in [(scores, "S2", "<"), (scores, "S2", ">"), (-scores, "D2", "<")]:
        assert data.run(mtx(tmp_path / "a.mtx", cells, kind, order)) == expected
    pairs = [(a, b) for a in range(15) for b in range(a)]
    for header, line in [
        ("probe,reference,score", lambda a, b: f"{a + 1},{b + 1}.0,{scores[a, b]}"),
        ("Distance,Reference,Probe", lambda a, b: f"{-scores[a, b]},/data/{data.paths[a]},{data.paths[b]}"),
        ("probe;reference;score", lambda a, b: f"{a + 1};{b + 1};{scores[a, b]}".replace(".", ",")),
    ]:
        file.write_text("\n".join([header, *(line(*pair) for pair in pairs)]))
        assert data.run(file) == expected
    np.savetxt(file, -scores)
    assert evaluate(tmp_path, methods=[], distances={"mine": file}).methods["mine"] == expected


@pytest.mark.parametrize(("blank", "end"), [("nan", ""), ("", ""), ("NA", ",")])
def test_a_bare_matrix_may_start_with_a_failed_scan(data, tmp_path, blank, end):
    data.scores[0] = data.scores[:, 0] = np.nan
    lines = (",".join(map(str, row)).replace("nan", blank) + end for row in data.scores)
    (tmp_path / "bare.csv").write_text("\n".join(lines))
    result = data.run(tmp_path / "bare.csv")
    assert result == data.run() and [failure.scan for failure in result.failures] == ["007/0.png"]


def test_distances_given_as_scores_are_refused(data):
    data.scores *= -1
    with pytest.raises(DatasetError, match="as distances"):
        data.run()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.csv", "probe,reference,score\n1,2,5\n", "lacks 104 pairs, such as 007/0.png and 007/2.png"),
        ("s.csv", "probe,reference,score\n0,1,5\n", "'0' is no test scan"),
        ("s.csv", "probe,reference,score\n1,2,5\n1,2,6\n", "two scores"),
        ("s.csv", "probe,reference,score\n1,2,high\n", "'high' is not a number"),
        ("s.csv", 'probe,reference,score\n1,2,"1,234"\n', "'1,234' is not a number"),
        ("s.csv", "probe,reference,score,probe_subject_id\n1,2,5,7\n", "of 7 there, but of 007"),
        ("s.csv", "a,b\n1,2\n", "probe, reference, and score or distance"),
        ("s.csv", "1,2\n3,4\n", "15 rows of 15 numbers"),
        ("s.csv", "1," * 15, "it has 1 rows"),
        ("s.csv", "", "it is empty"),
        ("s.mtx", "%%MatrixMarket matrix array real general\n", "no BEE header"),
        ("s.mtx", "S2\na\nb\nMF 99999999999 15 xV4\x12\n", "does not hold"),
        ("s.mtx", "S2\na\nb\nMF 1 1 xV4\x12\n1234", "it is for 1 scans, but the data set has 15"),
        ("s.mtx", "M2\na\nb\nMB 1 1 xV4\x12\n1", "give it as the mask"),
    ],
)
def test_a_faulty_score_file_is_refused(data, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(DatasetError, match=message):
        data.run(tmp_path / name)


def test_masks_select_the_comparisons_of_their_sigsets(study, tmp_path):
    people = np.repeat([f"0{2000 + person}" for person in range(12)], 4)
    shots = np.array([f"{person}d{2 * i}" for i, person in enumerate(people)])
    data = study(people, paths=[f"range/{shot}.abs.gz" for shot in shots])
    random = np.random.default_rng(0)
    rows, columns = np.split(random.permutation(48), [20])
    target, query = sigset(tmp_path / "target.xml", shots[columns]), sigset(tmp_path / "query.xml", shots[rows])
    same, wanted = people[rows, None] == people[columns], random.random((20, 28)) < 0.6
    mask = mtx(tmp_path / "maskIII.mtx", (np.where(same, 0xFF, 0x7F) * wanted).astype(np.uint8), "M2")

    found = data.run(masks={"ROC III": mask}, target=target, query=query).verification["ROC III"]
    cells = data.scores[np.ix_(rows, columns)]
    curve = Curve.of(cells[wanted & same], cells[wanted & ~same])
    assert (found.genuine, found.impostor, found.eer.value) == (curve.genuine, curve.impostor, curve.eer())

    with pytest.raises(DatasetError, match="disagree on whether"):
        data.run(masks={"m": mask}, target=sigset(target, shots[columns[::-1]]), query=query)
    with pytest.raises(DatasetError, match=r"09999d1\.abs.*names 0 test scans"):
        data.run(masks={"m": mask}, target=sigset(target, ["09999d1"]), query=query)
    with pytest.raises(DatasetError, match="its own sigsets"):
        data.run(masks={"m": mask})


def test_a_matrix_follows_the_sigset_that_it_names(study, tmp_path):
    people = np.repeat(["02001", "02002", "02003"], 3)
    shots = np.array([f"{person}d{2 * i}" for i, person in enumerate(people)])
    data, order = study(people, paths=[f"{shot}.abs" for shot in shots]), np.random.default_rng(1).permutation(9)
    sigset(tmp_path / "own.xml", shots[order])
    file = mtx(tmp_path / "own.mtx", data.scores[np.ix_(order, order)], target="own.xml", query="C:\\bee\\own.xml")
    assert data.run(file) == data.run()


def test_exported_scores_read_back_exactly_and_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.setattr(scorers, "BLOCK_CELLS", 500)
    names = ["=1+1", 'O\'Neil, "Jo"', "007", "李\n雷", "<b>&\x01"]
    listing = Listing([Entry(tmp_path / f"{i}.png", names[i % 5]) for i in range(60)], tmp_path)
    random = np.random.default_rng(0)
    scores = (random.normal(size=(60, 60)) * 10.0 ** random.integers(-44, 37, (60, 60))).astype(np.float32)
    tens = (10.0 ** np.arange(-20, 20)).astype(np.float32)
    scores[59, :40], scores[58, :40], scores[57, :3] = tens, np.nextafter(tens, 0), [0, np.nan, -1]
    scores = np.where(np.tri(60, dtype=bool), scores, scores.T)
    scorer, every = Scorer.of_matrix(scores, listing.names), np.arange(60)
    export.write_truth(tmp_path, listing)
    export.write_scores(tmp_path, export.file_stems(["pca:share=0.5"])["pca:share=0.5"], listing, scorer)

    for suffix in ("csv", "mtx"):
        back = read_scores(tmp_path / f"pca_share=0.5.{suffix}", listing).scores(every, every)
        np.testing.assert_array_equal(back.astype(np.float32), scores)
    with (tmp_path / "pca_share=0.5.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == read_masks({"m": tmp_path / "mask.mtx"}, listing, None, None)["m"].wanted.sum() == 60 * 59 / 2
    assert {row["probe_subject_id"] for row in rows} == {"'=1+1", *names[1:]}
    assert Matrix.read(tmp_path / "mask.mtx").target == "scans.xml"


def test_the_users_own_table_is_never_overwritten(data, tmp_path):
    table = (tmp_path / "manifest.csv").rename(tmp_path / "scans.csv")
    before = list_dataset(table)
    with pytest.raises(DatasetError, match="would overwrite"):
        evaluate(table, tmp_path)
    assert list_dataset(table) == before
