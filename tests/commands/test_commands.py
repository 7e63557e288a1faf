import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image

from sellion import __version__, read
from sellion.cli import compiling
from sellion.cli.app import app
from sellion.geometry import heightmap, icp, raster, resample
from sellion.geometry.rigid import apply
from sellion.model.parts import LANDMARKS
from sellion.scans.tables import read_table, write_table
from sellion.scans.writing import write_mesh


@pytest.fixture
def wall(tmp_path):
    write_mesh(
        tmp_path / "wall.ply", np.dstack([*np.mgrid[:400:4.0, :400:4.0], np.zeros((100, 100))]).reshape(-1, 3), None
    )
    return tmp_path / "wall.ply"


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_every_command_has_an_example(sellion_command, name):
    status, text, _ = sellion_command(name, "--help")
    assert status == 0
    assert f"sellion {name}" in " ".join(text.split("Example")[1].split())


def test_the_version_needs_no_heavy_import():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sellion", "--version"], capture_output=True, text=True
    )
    assert result.stdout == f"sellion {__version__}\n"
    assert "numpy" not in result.stderr


def test_the_demo_gets_everyone_right(sellion_command, tmp_path):
    status, lines, _ = sellion_command("demo", "--json", "--picture", tmp_path / "demo.png")
    assert status == 0
    assert [line["person"] for line in lines] == ["person-1", "person-2", "person-3", "person-4", None]
    assert Image.open(tmp_path / "demo.png").width == 1200


def test_compare_answers_by_its_status(sellion_command, dataset, wall):
    for other, expected in (("p0000/1.png", 0), ("p0000", 0), ("p0001/0.png", 1)):
        status, [line], _ = sellion_command("compare", dataset / "p0000/0.png", dataset / other, "--json")
        assert (status, line["match"], line["fmr"] <= 1e-4) == (expected, not expected, not expected)
    status, [line], err = sellion_command("compare", dataset / "p0000/0.png", wall, "--json")
    assert (status, line["path"], line["reason"]) == (3, str(wall), "no_face")
    assert "wall.ply" in err
    for option in (["--method", "guess"], ["--fmr", "0"], ["--unit", "feet"]):
        assert sellion_command("compare", wall, wall, *option)[0] == 2


@pytest.mark.parametrize("content", [b"", b"hello", "cut"])
@pytest.mark.parametrize("suffix", [".ply", ".png"])
def test_bad_files_are_named_and_leave_the_gallery_alone(sellion_command, dataset, wall, tmp_path, content, suffix):
    good, bad, gallery = dataset / "p0000/0.png", tmp_path / f"bad{suffix}", tmp_path / "people.db"
    bad.write_bytes((wall if suffix == ".ply" else good).read_bytes()[:3000] if content == "cut" else content)
    assert sellion_command("enroll", good, "--person", "ada", "--gallery", gallery)[0] == 0
    for path, expected in ((bad, 2), (wall, 3)):
        status, _, err = sellion_command("enroll", path, "--person", "bob", "--gallery", gallery)
        assert (status, path.name in err, "Traceback" in err) == (expected, True, False)
    assert sellion_command("people", "--gallery", gallery, "--json")[1] == [{"person": "ada", "scans": 1}]


def test_an_empty_folder_is_bad_input(sellion_command, tmp_path):
    for command in (["inspect"], ["register", "--out", tmp_path / "out"], ["compare", tmp_path]):
        assert sellion_command(*command, tmp_path)[0] == 2


def test_inspect_reports_and_draws_and_goes_on_after_a_failure(sellion_command, dataset, wall, tmp_path):
    status, lines, _ = sellion_command(
        "inspect", wall, dataset / "p0000/0.png", "--json", "--picture", tmp_path / "f.png"
    )
    truth = read_table(dataset / "manifest.csv")[0]
    assert (status, "error" in lines[0], lines[1]["unit"]) == (3, True, 0.0001)
    assert list(lines[1]["landmarks"]) == list(LANDMARKS)
    assert lines[1]["landmarks"]["sellion"] == pytest.approx([float(truth[f"sellion_{axis}"]) for axis in "xyz"], abs=3)
    assert np.asarray(Image.open(tmp_path / "f.png")).std() > 20
    assert "pronasale" in sellion_command("inspect", dataset / "p0000/0.png")[1]


def test_register_overwrites_nothing_and_records_everything(sellion_command, dataset, wall, tmp_path):
    out, scans = tmp_path / "out", [dataset / "p0000/0.png", dataset / "p0001/0.png", dataset / "p0001/0.png"]
    status, lines, _ = sellion_command("register", *scans, wall, "--out", out, "--json")
    assert status == 3
    assert len({line["mesh"] for line in lines[:3]}) == 3
    first, second = read(lines[0]["mesh"]), read(lines[1]["mesh"])
    assert np.array_equal(first.triangles, second.triangles)
    assert apply(
        np.array(lines[0]["pose"]["face_from_scan"]), np.array(lines[0]["landmarks"]["pronasale"])
    ) == pytest.approx(first.points[0], abs=1e-3)
    assert np.linalg.norm(first.points[0]) < 2
    table = read_table(out / "landmarks.csv", ["path"])
    assert [bool(row["error"]) for row in table] == [False, False, False, True]
    assert float(table[1]["pogonion_y"]) == pytest.approx(lines[1]["landmarks"]["pogonion"][1], abs=1e-4)

    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    assert out / "contact-sheet.png" in before
    assert sellion_command("register", *scans, "--out", out)[0] == 0
    assert all(path.read_bytes() == data for path, data in before.items())


def test_landmarks_rescue_a_scan_that_fails(sellion_command, recognizer, tmp_path):
    reference, scan = recognizer.model.reference, tmp_path / "twins.ply"
    write_mesh(scan, np.concatenate([reference.vertices, reference.vertices + np.array([250, 0, 0])]) / 10, None)
    assert sellion_command("register", scan, "--out", tmp_path / "a")[0] == 3
    chosen = [0, 4, 5]
    header = ["path", *(f"{LANDMARKS[index]}_{axis}" for index in chosen for axis in "xyz")]
    write_table(
        tmp_path / "marks.csv", header, [["twins.ply", *((reference.landmarks[chosen] + [251, 1, 0]) / 10).ravel()]]
    )
    status, [line], _ = sellion_command(
        "register", scan, "--out", tmp_path / "b", "--landmarks", tmp_path / "marks.csv", "--json"
    )
    assert (status, line["unit"]) == (0, "cm")
    assert line["landmarks"]["sellion"] == pytest.approx((reference.landmarks[1] + [250, 0, 0]) / 10, abs=0.2)


def test_a_mistyped_path_among_the_landmarks_is_an_error(sellion_command, wall, tmp_path):
    write_table(
        tmp_path / "marks.csv",
        ["path", "sellion_x", "sellion_y", "sellion_z"],
        [[name, 1, 2, 3] for name in ("wall.ply", "wal.ply")],
    )
    status, _, err = sellion_command("register", wall, "--out", tmp_path / "out", "--landmarks", tmp_path / "marks.csv")
    assert (status, "no scan wal.ply" in err) == (2, True)


def test_a_second_evaluation_leaves_no_stale_scores(sellion_command, dataset, tmp_path):
    for methods in (["--method", "default", "--method", "pca"], []):
        assert sellion_command("evaluate", dataset, "--out", tmp_path, *methods)[0] == 0
    assert sorted(path.name for path in tmp_path.glob("scores/*.csv")) == ["default.csv", "default.gallery.csv"]
    assert len(list(tmp_path.glob("plots/scores-*"))) == 1


def test_synthesis_gets_closer_with_more_coefficients(sellion_command, dataset, tmp_path):
    out = tmp_path / "face.obj"
    errors = [
        sellion_command("synthesize", dataset / "p0002/0.png", "--coefficients", count, "--out", out, "--json")[1][0][
            "error_mm"
        ]
        for count in (1, 10, 80)
    ]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < min(errors[0] / 2, 0.7)
    assert sellion_command("synthesize", "--out", out, "--seed", 4)[0] == 0
    assert sellion_command("inspect", out)[0] == 0
    assert out.with_suffix(".png").exists()


def test_no_output_replaces_a_users_file(sellion_command, dataset, wall, tmp_path):
    scan, depth = dataset / "p0000/0.png", Path(shutil.copy(dataset / "p0002/0.png", tmp_path))
    before = depth.read_bytes(), wall.read_bytes()
    for command in (
        ["synthesize", scan, "--out", tmp_path / "0.ply"],
        ["synthesize", "--out", wall],
        ["inspect", "--picture", depth, scan],
        ["demo", "--picture", depth],
        ["train", dataset, "--out", wall],
    ):
        status, _, err = sellion_command(*command)
        assert (status, "there already" in " ".join(err.split())) == (2, True), command
    assert (depth.read_bytes(), wall.read_bytes()) == before


def test_register_takes_long_names_and_skips_its_own_results(sellion_command, cohort, tmp_path):
    for folder in ("顔" * 60, "other"):
        (tmp_path / folder).mkdir()
        write_mesh(tmp_path / folder / f"{'頭' * 60}.ply", cohort.head(0), cohort.people.heads.triangles)
    for _ in range(2):
        status, lines, _ = sellion_command("register", tmp_path, "--out", tmp_path, "--json")
        assert (status, len(lines)) == (0, 2)


def test_simulate_repeats_with_its_seed_and_keeps_an_existing_folder(sellion_command, tmp_path):
    for name in "ab":
        assert sellion_command("simulate", tmp_path / name, "--people", 1, "--scans", 2, "--sensor", "phone")[0] == 0
    [scan] = (tmp_path / "a").glob("*/1.png")
    assert scan.read_bytes() == (tmp_path / "b" / scan.parent.name / "1.png").read_bytes()
    assert [row["condition"] for row in read_table(tmp_path / "a/manifest.csv")] == ["neutral", "neutral"]
    assert sellion_command("simulate", tmp_path / "a")[0] == 2


def test_the_papers_experiments_run_on_any_data_set(dataset, tmp_path, pytestconfig):
    script = pytestconfig.rootpath / "scripts/papers"
    subprocess.run(
        [sys.executable, script, dataset, "--out", tmp_path, "--landmarks", dataset / "manifest.csv"], check=True
    )
    assert (tmp_path / "results.md").read_text().count("## ") == 11
    assert len(list(tmp_path.glob("zhou-figure-*.pdf"))) == 5


def test_the_first_runs_helper_compiles_the_signatures_that_commands_use(recognizer, scan_of):
    kernels = [resample._gather, resample._interpolate, heightmap._heights, raster.vertex_normals, icp._rows]
    recognizer.extract(scan_of(0))
    used = [list(kernel.signatures) for kernel in kernels]
    compiling._compile_later_kernels()
    assert [kernel.signatures for kernel in kernels] == used
