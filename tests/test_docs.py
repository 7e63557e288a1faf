"""Runs the manual's examples in a folder that holds the files they name, and checks its links."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import sellion
from sellion.scans.tables import write_table
from sellion.scans.writing import write_depth, write_intrinsics, write_mesh
from sellion.simulation.cohort import Cohort

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need a server, a camera, a licensed database or the user's own scores, and have tests of their own.
ELSEWHERE = re.compile(r"watch realsense|door\.bag|postgresql://|FRGC-2|mine\.csv|sellion serve|roc\(scores")
FIGURE = re.compile(r" *-?\d+\.\d+")


def figures(text):
    return list(map(float, FIGURE.findall(text)))


def examples(page):
    blocks = re.findall(r"^```(sh|python|console)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(kind, code) for kind, code in blocks if "sellion" in code and not ELSEWHERE.search(code)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, cohort = tmp_path_factory.mktemp("manual"), Cohort(seed=1, sensor="camera")
    Cohort(seed=2).write(folder / "staff", 9, 2, ("neutral",))
    Cohort(seed=3).write(folder / "scans", 4, 3, ("neutral", "expression"))
    moods = ["neutral", "neutral", "smile"]
    rows = [[f"p{person:04d}/{visit}.png", person, moods[visit]] for person in range(4) for visit in range(3)]
    write_table(folder / "scans/manifest.csv", ["path", "person", "expression"], rows)
    (folder / "faces").symlink_to("scans")
    for name in ("frames", "heads"):
        (folder / name).mkdir()
    for name in ("ada.ply", "ada1.ply", "ada2.ply", "visitor.ply", "heads/ada.ply"):
        write_mesh(folder / name, cohort.head(0), cohort.people.heads.triangles)
    scans = [cohort.shot(0, visit).scan for visit in range(4)]
    depths = [np.nan_to_num(scan.points[..., 2]).astype(np.uint16) for scan in scans]
    for name, depth in zip(("door.png", "ada.png", "frames/1.png", "frames/2.png"), depths, strict=True):
        write_depth(folder / name, depth)
    write_intrinsics(folder / "intrinsics.json", scans[0].camera, 640, 480, 1000)
    tables = re.findall(r"```csv\n(.*?)```", (ROOT / "docs/head-scans.md").read_text(), re.DOTALL)
    for name, table in zip(("own.csv", "marks.csv"), tables, strict=True):
        (folder / name).write_text(table)
    given = {"scan": scans[0], "probe": scans[1], "depth": depths[0], "realsense_intrinsics": scans[0].camera}
    return folder, given | {"sellion": sellion, "next_depth_frames": lambda _: depths}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, files, sellion_command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files[0], tmp_path / "work"))
    for kind, code in examples(page):
        if kind == "python":
            exec(code, dict(files[1]))
        for line in re.findall(r"^(?:\$ )?sellion (.*)", code * (kind != "python"), re.MULTILINE):
            status, out, err = sellion_command(*shlex.split(line, comments=True))
            assert status == ("unknown" in out and line.startswith("watch")), (line, out, err)
            if kind == "console":  # the page shows the real output, whose last digits may differ between processors
                assert FIGURE.sub("", out) in FIGURE.sub("", code)
                shown = code.partition(f"sellion {line}\n")[2].partition("$ ")[0]
                assert figures(out) == pytest.approx(figures(shown), abs=0.5)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w-]", "", text.lower().replace(" ", "-")) for text in headings]
