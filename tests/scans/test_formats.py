import json
import struct

import numpy as np
import pypcd4
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scans.savers import CLOUDS, GRIDS, MESHES, rows_of, sheet, vrml
from scipy.spatial.transform import Rotation

from sellion import ScanError, read
from sellion.scans.formats import text
from sellion.scans.writing import write_mesh

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
POINTS, TRIANGLES = sheet()
POLYGONS = st.lists(st.lists(st.integers(0, len(POINTS) - 1), min_size=3, max_size=6), max_size=6)


def fans(polygons):
    return [[each[0], *each[at : at + 2]] for each in polygons for at in range(1, len(each) - 1)] or None


def listed(scan):
    return None if scan.triangles is None else scan.triangles.tolist()


def read_text(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read(folder / name)


def assert_same(scan, name, points, triangles, atol=0):
    assert (scan.triangles is None) == (name in CLOUDS) and scan.unit is None
    if name in MESHES:
        assert_allclose(scan.points[scan.triangles], points[triangles], rtol=0, atol=atol)
    if not name.endswith(".stl"):
        assert_allclose(scan.points, points, rtol=0, atol=atol)


@pytest.mark.parametrize("name", MESHES | CLOUDS)
def test_every_format_gives_back_what_was_saved(tmp_path, name):
    (MESHES | CLOUDS)[name](tmp_path / name, POINTS, TRIANGLES)
    scan = read((tmp_path / name).rename(tmp_path / f"Zoë 1 {name}".upper()))
    assert_same(scan, name, POINTS, TRIANGLES)
    assert len(scan.points) == len(POINTS)


@pytest.mark.parametrize("name", MESHES | CLOUDS)
def test_a_real_head_survives_every_format(tmp_path, shared, name):
    head = read(shared / "scans/menpo.obj")
    points = Rotation.from_rotvec([1, 2, 3]).apply(head.points) / 1000 + [1, -2, 3]
    (MESHES | CLOUDS)[name](tmp_path / name, points, head.triangles)
    assert_same(read(tmp_path / name), name, points, head.triangles, atol=1e-6)


@pytest.mark.parametrize("name", ["menpo.obj", "meshmonk.obj", "infinite.ply", "truedepth/fused.ply"])
def test_real_meshes_read_as_trimesh_reads_them(shared, name):
    scan, peer = (
        read(shared / "scans" / name),
        trimesh.load(shared / "scans" / name, process=False, maintain_order=True),
    )
    assert_allclose(scan.points, peer.vertices, rtol=1e-12)
    assert_array_equal(scan.triangles, getattr(peer, "faces", None))


def test_real_clouds_read_as_pypcd4_reads_them(shared):
    for name, shape in [("pcl-room.pcd", (480, 640, 3)), ("pcl-crop.pcd", (1397, 3))]:
        peer = pypcd4.PointCloud.from_path(shared / "scans" / name).numpy(("x", "y", "z"))
        assert_allclose(read(shared / "scans" / name).points, peer.reshape(shape), rtol=1e-6)


@pytest.mark.parametrize("name", GRIDS)
def test_range_scans_keep_their_grid_and_holes(tmp_path, name):
    grid = POINTS.reshape(4, 5, 3).copy()
    grid[0, 1] = np.nan
    GRIDS[name](tmp_path / name, grid)
    assert_array_equal(read(tmp_path / name).points, grid)
    assert_array_equal(read(tmp_path / name, mirrored=True).points, grid[:, ::-1] * [-1, 1, 1])
    assert (read(tmp_path / name).unit, read(tmp_path / name, unit="cm").unit) == ("mm", "cm")


@seeded
@given(
    st.lists(st.floats(-1e30, 1e30).filter(lambda x: x == 0 or abs(x) > 1e-200), min_size=1),
    st.sampled_from(["{!r}", "{:f}", "{:+.3E}", "{:g}", "{:.25f}"]),
    st.sampled_from(".,"),
)
def test_numbers_parse_as_python_parses_them(values, form, mark):
    words = [form.format(value) for value in values]
    data = " \t".join(words).replace(".", mark).encode()
    assert_allclose(text.parse_lines(data).values, [float(word) for word in words], rtol=1e-15)


@pytest.mark.parametrize("word", ["1.2.3", "1e", "--1", "1-2", ".", "0x10", "1,234.5", "12mm"])
def test_a_word_that_is_no_number_is_named(word):
    with pytest.raises(ScanError, match=f"line 2 has '{word}'"):
        text.parse_lines(f"1 2\r\n3 {word} 4".encode())


@seeded
@given(POLYGONS, st.sampled_from(["ascii", "<", ">"]), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_ply_in_every_dialect(tmp_path_factory, polygons, order, ending, vertex_lists):
    encoding = {"<": "binary_little_endian", ">": "binary_big_endian"}.get(order, order)
    header = ["ply", f"format {encoding} 1.0", "comment no end_header here", f"element vertex {len(POINTS)}"]
    header += ["property uchar flag", "property list uchar short seen", "property float32 z", "property double x"]
    header += ["property float y", f"element face {len(polygons)}", "property list ushort uint vertex_index"]
    header += ["property float quality", "end_header", ""]
    seen = [[7] * (at % 3 * vertex_lists) for at in range(len(POINTS))]
    records = [
        (f"BB{len(s)}hfdf", [10, len(s), *s, z, x, y]) for s, (x, y, z) in zip(seen, POINTS.tolist(), strict=True)
    ]
    records += [(f"H{len(each)}If", [len(each), *each, 0.5]) for each in polygons]
    body = b"".join(
        rows_of([values], after=ending).encode() if order == "ascii" else struct.pack(order + layout, *values)
        for layout, values in records
    )
    scan = read_text(tmp_path_factory.getbasetemp(), "dialect.ply", ending.join(header).encode() + body)
    assert_array_equal(scan.points, POINTS)
    assert listed(scan) == fans(polygons)


@seeded
@given(POLYGONS, st.sampled_from(["{}", "{}/1", "{}//2", "{}/1/2"]), st.booleans(), st.sampled_from(".,"))
def test_obj_in_every_dialect(tmp_path_factory, polygons, corner, backwards, mark):
    vertices = rows_of(POINTS, "  v\t", after=" nan -nan(ind) 1.#QNAN\r\n").replace("5 ", "5e0 ").replace(".", mark)
    first = -len(POINTS) if backwards else 1
    faces = "".join("f " + " \\\n".join(corner.format(at + first) for at in each) + " # ok\n" for each in polygons)
    content = f"# Zoë C:\\\nmtllib gone.mtl\n{vertices}vt 0 0\nvn 0 0 1\ng face\n{faces}v 1 2 3".encode("latin-1")
    scan = read_text(tmp_path_factory.getbasetemp(), "dialect.obj", content)
    assert_array_equal(scan.points, [*POINTS, [1, 2, 3]])
    assert listed(scan) == fans(polygons)


@pytest.mark.parametrize(
    "content",
    [
        "1.5 2 3\n-4 5.25 6",
        "1,5 2 3\n-4 5,25 6\n",
        "1.5, 2, 3, 255\r-4, 5.25, 6, 0\r",
        "2\n1.5\t2\t3\n# half way\n-4\t5.25\t6\n",
        "\ufeffHead of Zoë;;\r\n;;\r\nX;Y;Z\r\n1,5;2;3\r\n;;\r\n-4;5,25;6\r\n",
        'label,Z,X,Y\n"a, b",3,1.5,2\n,6,"-4",5.25\n',
        ",x,y,z\n0,1.5,2,3\n1,-4,5.25,6\n",
        "//X Y Z R\n1.5 2 3 0\n-4 5.25 6 0\n",
        "# x y z\n1.5 2 3\n-4 5.25 6\n",
        '"1,5","2","3"\n"-4","5,25","6"\n',
    ],
)
def test_point_lists_as_people_save_them(tmp_path, content):
    assert read_text(tmp_path, "a.csv", content).points.tolist() == [[1.5, 2, 3], [-4, 5.25, 6]]


def test_an_empty_cell_is_a_missing_point_and_a_header_may_state_the_unit(tmp_path):
    scan = read_text(tmp_path, "a.csv", "x (cm),y (cm),z (cm),i\n1,,3,4\n5,6,7,8\n")
    assert np.isnan(scan.points[0]).all() and scan.points[1].tolist() == [5, 6, 7] and scan.unit == "cm"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "1,5,2,25,-3,5\n", "decimal marks"),
        ("a.csv", "x,y,z\n1,5,2,25,-3,5\n", "line 2 has 6 cells"),
        ("a.csv", "x;y;z\n1.5;1,234;3\n", "mix points and commas"),
        ("a.csv", "x,y,z\n1,2,3\n4,five,6\n", "line 3 has 'five'"),
        ("a.xyz", "1 2 3\n4 5", "line 2 has 2 cells"),
        ("a.xyz", "1 2 3".encode("utf-16"), "UTF-8"),
        ("a.obj", "v 1 2 3\nf 1 1 2\n", "out of range"),
        ("a.obj", "v 1 2 3\nf 0 1 1\n", "out of range"),
        ("a.obj", "v 1 2 3\nv 4 5", "cut off"),
        ("a.obj", "", "empty"),
        ("a.obj", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.ply", "ply\nformat ascii 1.0\nelement vertex 4000000000\nproperty float x\nend_header\n", "limit"),
        ("a.ply", "ply\nformat binary_big_endian 1.0\nelement vertex 9000\nproperty float x\nend_header\n", "cut off"),
        ("a.abs", "90000 rows\n90000 columns\npixels (flag X Y Z):\n", "limit"),
        ("a.abs", "1 rows\n1 columns\npixels (flag X Y Z):\n" + "0 " * 9000, "more than"),
        ("a.wrl", vrml(POINTS, TRIANGLES + 1), "out of range"),
        ("a.wrl", vrml(POINTS, TRIANGLES, 2, "scale 1 2 1"), "apply the transforms"),
        ("a.wrl", '#VRML V2.0 utf8\nInline { url "b.wrl" }', "no Coordinate"),
        ("a.doc", "picture", r"one of .*\.abs"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(ScanError, match=f"{name}: .*{cause}"):
        read_text(tmp_path, name, content)


def test_vrml_scales_apply_except_gavabdbs(tmp_path):
    halved = vrml(POINTS, TRIANGLES, 1, "scaleFactor 0.5 0.5 0.5")
    assert_array_equal(read_text(tmp_path, "cara1_frontal1.wrl", halved).points, POINTS)
    assert_array_equal(read_text(tmp_path, "a.wrl", halved).points, POINTS / 2)
    assert_array_equal(read_text(tmp_path, "a.wrl", vrml(POINTS, TRIANGLES, 2, "scale 2 2 2")).points, 2 * POINTS)
    assert listed(read_text(tmp_path, "a.wrl", vrml(POINTS, [[0, 1, 6, 5]], 1))) == [[0, 1, 6], [0, 6, 5]]


def test_gltf_nodes_place_their_meshes(tmp_path):
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.Trimesh(POINTS, TRIANGLES, process=False), transform=np.diag([2, 2, 2, 1]))
    scene.export(tmp_path / "a.glb")
    assert_array_equal(read(tmp_path / "a.glb").points, 2 * POINTS)


@pytest.mark.parametrize("uri", ["../data.bin", "..%2Fdata.bin", "{folder}/data.bin", "file:data.bin", "notes.txt"])
def test_gltf_opens_only_buffers_beside_it(tmp_path, uri):
    path = tmp_path / "upload/a.gltf"
    path.parent.mkdir()
    MESHES["beside.gltf"](path, POINTS, TRIANGLES)
    document = json.loads(path.read_text())
    for copy in (tmp_path / "data.bin", path.with_name("notes.txt")):
        copy.write_bytes(path.with_name(document["buffers"][0]["uri"]).read_bytes())
    document["buffers"][0]["uri"] = uri.format(folder=tmp_path)
    with pytest.raises(ScanError, match="beside it"):
        read_text(path.parent, path.name, json.dumps(document))


def test_pickled_arrays_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    np.savez(tmp_path / "a.npz", points=np.array([{}]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(ScanError, match="bject"):
            read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.ply", "a.obj"])
def test_written_meshes_open_here_and_in_trimesh(tmp_path, name):
    write_mesh(tmp_path / name, POINTS, TRIANGLES, seen=POINTS[:, 0] > 0, distance=POINTS[:, 1])
    assert_same(read(tmp_path / name), "mesh.obj", POINTS, TRIANGLES)
    peer = trimesh.load(tmp_path / name, process=False)
    assert_array_equal(peer.triangles, POINTS[TRIANGLES])
    if name == "a.ply":
        assert_array_equal(peer.metadata["_ply_raw"]["vertex"]["data"]["distance"], POINTS[:, 1])


def test_a_large_abs_file_loses_nothing_between_its_pieces(tmp_path):
    grid = sheet(200, 300)[0].reshape(200, 300, 3)
    GRIDS["grid.abs.gz"](tmp_path / "a.abs.gz", grid)
    assert_array_equal(read(tmp_path / "a.abs.gz").points, grid)
