import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scans.savers import depth_image, rows_of, sheet

from sellion import DatasetError
from sellion.scans.datasets import Entry, list_dataset
from sellion.scans.folders import scan_files
from sellion.scans.tables import read_table, resolve_path, write_table
from sellion.scans.writing import write_depth


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("x")
        if name.endswith(".png"):
            write_depth(folder / name, depth_image())


def test_a_folder_per_person_in_natural_order_without_the_litter(tmp_path):
    scans = ["007/2.png", "007/10.PLY", "007/visit/1.obj", "Zoë B/a.csv"]
    touch(tmp_path, *scans, ".DS_Store", "007/Thumbs.db", "007/._2.png", "007/a.mtl", "007/a.jpg", "__MACOSX/007/1.obj")
    touch(tmp_path, "007/landmarks.ply", "007/2_ir.png", "007/notes.csv", "intrinsics.json")
    Image.new("RGB", (9, 9)).save(tmp_path / "007/skin.png")
    Image.new("RGB", (9, 9)).save(tmp_path / "007/skin.tif")
    np.save(tmp_path / "007/68.npy", np.ones((68, 3)))
    (tmp_path / "007/68.csv").write_text(rows_of(sheet(4, 17)[0], between=","))
    (tmp_path / "Zoë B/a.csv").write_text(rows_of(sheet(40, 50)[0], between=","))
    (tmp_path / "007/loop").symlink_to(tmp_path)
    assert list_dataset(tmp_path) == [Entry(tmp_path / name, name.split("/")[0]) for name in scans]
    assert scan_files([tmp_path / "gone.jpg", tmp_path / "Zoë B"]) == [tmp_path / "gone.jpg", tmp_path / scans[3]]


NEUTRAL = {"expression": "neutral"}
DATABASES = {
    "FRGC": {
        "nd1/Fall2003range/02463d99.abs.gz": ("02463", None, {"semester": "Fall 2003"}),
        "nd1/Fall2003range/02463d546.abs": ("02463", None, {"semester": "Fall 2003"}),
        "nd1/Fall2003range/02463d546.abs.gz": None,
        "nd1/Fall2003range/02463d547.ppm": None,
        "nd1/Spring2003range/04200d1.abs.gz": ("04200", "train", {"semester": "Spring 2003"}),
    },
    "Bosphorus": {
        "bs000/bs000_E_HAPPY_0.bnt": ("bs000", None, {"category": "emotion", "expression": "happy"}),
        "bs000/bs000_IGN_INV_0.bnt": None,
        "bs000/bs000_N_N_0.bnt": ("bs000", None, {"category": "neutral"} | NEUTRAL),
        "bs000/bs000_N_N_0.lm3": None,
        "bs001/bs001_YR_R10_0.bnt": ("bs001", None, {"category": "yaw", "pose": "YR_R10"}),
    },
    "BU-3DFE": {
        "F0001/F0001_NE00WH_F3D.wrl": ("F0001", None, {"intensity": "0"} | NEUTRAL),
        "F0001/F0001_NE00WH_RAW.wrl": None,
        "M0001/M0001_AN03AM_RAW.wrl": ("M0001", None, {"intensity": "3", "expression": "anger"}),
    },
    "GavabDB": {
        "cara2_frontal1.wrl": ("cara2", None, {"pose": "frontal"} | NEUTRAL),
        "cara10_abajo.wrl": ("cara10", None, {"pose": "down"}),
    },
    "CASIA": {"WRL1-30/001/001-002.wrl": ("001", None, {"scan": "002"})},
    "Texas": {"PreprocessedImages/Clean_0001_002_20050913115022_Range.png": ("002", None, {})},
    "Lock3DFace": {
        "001_Kinect_NU_1DEPTH/01.png": ("001", None, {"category": "neutral"} | NEUTRAL),
        "001_Kinect_NU_1INFRARED/01.png": None,
    },
    "FaceScape": {"7/models_reg/1_neutral.obj": ("7", None, NEUTRAL), "7/dpmap/1_neutral.png": None},
    "Headspace": {"subjects/00001/131108101307.obj": ("00001", None, {})},
}


@pytest.mark.parametrize("name", DATABASES)
def test_known_databases(tmp_path, name):
    touch(tmp_path, *DATABASES[name])
    assert list_dataset(tmp_path) == [Entry(tmp_path / file, *its) for file, its in DATABASES[name].items() if its]


def test_a_manifest_from_a_spreadsheet(tmp_path):
    touch(tmp_path, "007/a.ply", "007/b;1.ply")
    rows = ["\ufeffStudy 4;;", ";;", " Path ;PERSON;Role;Light;pronasale_x;noise", "007\\a.ply;007;Gallery;dim;3;0,5"]
    rows += [";;;", '"C:\\Users\\Zoë\\007\\b;1.ply";007;;;4;1', rows[-1]]
    (tmp_path / "manifest.csv").write_bytes("\r\n".join(rows).encode())
    assert list_dataset(tmp_path) == [
        Entry(tmp_path / "007/a.ply", "007", "gallery", {"light": "dim"}),
        Entry(tmp_path / "007/b;1.ply", "007"),
    ]


def test_a_windows_path_never_stands_for_another_persons_file(tmp_path):
    touch(tmp_path, "0.ply")
    assert not resolve_path(tmp_path / "list.csv", "C:\\scans\\ada\\0.ply").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"file,name\na,b", "path, person"),
        (b"path,person\n", "no scans"),
        (b"path,person\na.ply,", "lacks"),
        (b"path,person\na.ply,Lovelace, Ada", "line 2"),
        (b'path,person\na.ply,"ada\nb.ply,bob', "quote"),
        (b"path,person,role\na.ply,ada,test", "role 'test'"),
        (b"path,person\na.ply,ada\na.ply,bob", "both ada and bob"),
        (b"path,person,Person\n", "two columns"),
        (b"path,person\na.ply,Zo\xeb", "UTF-8"),
    ],
)
def test_bad_manifests_are_refused(tmp_path, content, cause):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(DatasetError, match=f"list.csv: .*{cause}"):
        list_dataset(tmp_path / "list.csv")


def test_unlabelled_scans_are_refused(tmp_path):
    for name, cause in [("", "no scans"), ("gone", "no such")]:
        with pytest.raises(DatasetError, match=cause):
            list_dataset(tmp_path / name)
    touch(tmp_path, "a.ply")
    with pytest.raises(DatasetError, match="no person's folder"):
        list_dataset(tmp_path)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.text("=+-@'\" ,;\t\r\n07aë"), min_size=1, max_size=4))
def test_any_text_survives_a_table(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    write_table(path, ["path", "person"], [["a.ply", name] for name in names])
    assert [row["person"] for row in read_table(path)] == names


def test_formulas_are_guarded_and_numbers_are_not(tmp_path):
    write_table(tmp_path / "a.csv", ["a", "b", "c", "d"], [["=1+1", "-2+3", "-1.50", np.float32(-0.5)]])
    assert (tmp_path / "a.csv").read_text().splitlines()[1] == "'=1+1,'-2+3,-1.50,-0.5"
