import shutil
import subprocess
import sys
from datetime import datetime

import numpy as np
import pytest
from PIL import Image

from sellion import Gallery


@pytest.fixture
def sellion(sellion_command, monkeypatch, tmp_path):
    """Runs commands in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return sellion_command


def test_enrol_verify_identify_and_delete(sellion, location, dataset, monkeypatch):
    monkeypatch.setenv("SELLION_GALLERY", location)
    first, probe, stranger = dataset / "p0000/0.png", dataset / "p0000/2.png", dataset / "p0001/0.png"
    assert sellion("enroll", first, "--person", "[red]Ada")[:2] == (0, f"{first}: enrolled as [red]Ada\n")
    assert "already enrolled" in sellion("enroll", first, "--person", "[red]Ada")[1]
    status, lines, _ = sellion("identify", probe, stranger, "--json")
    assert status == 1
    assert [(line["path"], line["person"]) for line in lines] == [(str(probe), "[red]Ada"), (str(stranger), None)]
    assert lines[1]["candidates"][0].keys() == {"person", "score", "fmr"}
    for scan, expected in [(probe, 0), (stranger, 1)]:
        status, [line], _ = sellion("verify", scan, "--person", "[red]Ada", "--json")
        assert (status, line["match"], line["fmr"] < 1e-4) == (expected, not expected, not expected)
    assert sellion("people", "--json")[1] == [{"person": "[red]Ada", "scans": 1}]
    assert sellion("delete", "[red]Ada")[:2] == (0, "deleted [red]Ada and 1 scan\n")
    assert sellion("people")[:2] == (0, "")


def test_a_data_set_is_enrolled_around_its_bad_files(sellion, dataset, tmp_path):
    for person in ("p0000", "p0001"):
        shutil.copytree(dataset / person, tmp_path / "set" / person)
    shutil.copy(dataset / "intrinsics.json", tmp_path / "set")
    (tmp_path / "set/p0000/empty.ply").touch()
    Image.fromarray(np.full_like(Image.open(dataset / "p0000/0.png"), 9000)).save(tmp_path / "set/p0000/wall.png")
    status, lines, errors = sellion("enroll", "set", "--json")
    assert status == 3 and "empty.ply" in errors and "wall.png" in errors
    assert [line.get("person") for line in lines] == ["p0000"] * 4 + [None] * 2 + ["p0001"] * 4
    assert sellion("people")[1] == "p0000: 4 scans\np0001: 4 scans\n" and (tmp_path / "people.db").exists()


def test_probes_of_a_data_set_are_not_enrolled(sellion, dataset, tmp_path):
    rows = [f"{dataset}/p0000/{visit}.png,007,{role}" for visit, role in enumerate(["gallery", "probe", "train"])]
    (tmp_path / "set.csv").write_text("\n".join(["path,person,role", *rows]))
    status, lines, errors = sellion("enroll", "set.csv", "--json")
    assert (status, [line["person"] for line in lines]) == (0, ["007"]) and "leaving out the 2" in errors


def test_a_cluster_enrols_what_this_machine_would(sellion, dataset):
    distributed = pytest.importorskip("distributed")
    enrol = ("enroll", dataset / "p0000", "--person", "ada", "--json")
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = sellion(*enrol, "--scheduler", cluster.scheduler_address, "--gallery", "remote.db")
    assert remote[:2] == sellion(*enrol)[:2] and len(remote[1]) == 4
    search = ("identify", dataset / "p0001/0.png", "--json")
    assert sellion(*search, "--gallery", "remote.db")[1] == sellion(*search)[1]


def test_a_burst_is_one_decision(sellion, dataset):
    status, [line], _ = sellion("enroll", dataset / "p0002", "--person", "cy", "--together", "--json")
    assert (status, line["stored"], line["frames"]) == (0, 1, {"used": 4, "unused": {}})
    status, [line], _ = sellion("identify", dataset / "p0002", "--together", "--json")
    assert (status, line["person"]) == (0, "cy")
    status, [line], _ = sellion("verify", dataset / "p0002", "gone.ply", "--person", "cy", "--together", "--json")
    assert status == 2 and "gone.ply" in line["error"]


def test_conflicts_duplicates_and_moving(sellion, dataset, monkeypatch):
    sellion("enroll", dataset / "p0000/0.png", "--person", "ada")
    again = ("enroll", dataset / "p0000/1.png", "--person", "alias")
    status, out, errors = sellion(*again)
    assert (status, out) == (4, "") and "1.png" in errors and "'ada'" in errors
    assert sellion(*again, "--force")[0] == 0
    assert sellion("duplicates")[1].startswith("ada and alias (score")
    assert sellion("prune", "--method", "pca", "--json")[1] == [{"templates": 2}]
    monkeypatch.setenv("SELLION_NEW_KEY", "secret")
    assert sellion("export", "locked.db")[:2] == (0, "copied 2 people\n")
    assert sellion("people", "--gallery", "locked.db")[0] == 4
    monkeypatch.setenv("SELLION_KEY", "secret")
    assert sellion("import", "locked.db", "--gallery", "third.db")[0] == 0
    assert sellion("people", "--gallery", "third.db")[1] == "ada: 1 scan\nalias: 1 scan\n"


def test_mistakes_exit_with_2_and_make_nothing(sellion, dataset, tmp_path):
    scan = dataset / "p0000/0.png"
    for words in [
        ("identify", scan),
        ("verify", scan, "--person", "ada"),
        ("people",),
        ("delete", "ada"),
        ("duplicates",),
        ("prune",),
        ("export", "copy.db"),
        ("import", "copy.db"),
        ("enroll", scan),
        ("enroll", scan, "--person", ""),
        ("enroll", "gone.ply", "--person", "ada"),
    ]:
        status, out, errors = sellion(*words)
        assert (status, out, list(tmp_path.iterdir())) == (2, "", []) and errors, words
    sellion("enroll", scan, "--person", "ada")
    (tmp_path / "empty").mkdir()
    for words in [("verify", scan, "--person", "bo"), ("delete", "bo"), ("verify", "empty", "--person", "ada")]:
        assert sellion(*words)[:2] == (2, ""), words


def test_listing_loads_neither_numpy_nor_numba(path, fill):
    fill(Gallery(path))
    command = [sys.executable, "-X", "importtime", "-m", "sellion", "people", "--gallery", path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("ada: 2 scans") and "numpy" not in done.stderr and "numba" not in done.stderr


def test_scans_names_keys_and_the_audit_trail(sellion, dataset, sql):
    sellion("enroll", dataset / "p0000/0.png", dataset / "p0000/1.png", "--person", "ada")
    assert sellion("rename", "ada", "Ada Byron")[:2] == (0, "renamed ada to Ada Byron\n")
    status, (first, second), _ = sellion("scans", "Ada Byron", "--json")
    assert status == 0 and datetime.fromisoformat(first["date"]).tzinfo and first["quality"]["coverage"] > 0.5
    assert sellion("delete", "Ada Byron", "--scan", first["id"])[1] == f"deleted scan {first['id']} of Ada Byron\n"
    assert sellion("delete", "Ada Byron", "--scan", first["id"])[0] == 2
    assert sellion("people", "--search", "byron ADA")[1] == "Ada Byron: 1 scan\n"
    secret = sellion("key", "add", "front door", "--role", "door")[1].strip()
    assert Gallery("people.db").keys.find(secret).name == "front door"
    assert sellion("key", "list")[1].startswith("front door: door, 20")
    assert [sellion("key", "remove", "front door")[0] for _ in range(2)] == [0, 2]
    actions = [line["action"] for line in sellion("audit", "--json")[1]]
    assert actions == ["enroll", "enroll", "rename", "delete_scan", "key_add", "key_remove"]
    assert sellion("check")[:2] == (0, "")
    sql("people.db", "DELETE FROM sellion_surfaces")
    status, out, _ = sellion("check")
    assert status == 4 and out.startswith(f"damaged: 'Ada Byron': scan {second['id']} ")
