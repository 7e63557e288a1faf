"""The formats that other libraries read, each on a file that a library wrote."""

import base64
import io
import json
import struct
import zipfile

import cv2
import DracoPy
import numpy as np
import pillow_heif
import pye57
import pytest
import tifffile
import trimesh
from PIL import Image
from scipy.io import savemat
from vtkmodules import vtkFiltersCore, vtkFiltersSources, vtkIOLegacy, vtkIOXML
from vtkmodules.util.numpy_support import vtk_to_numpy

from sellion import Camera, ScanError, frames, read
from sellion.scans.folders import is_scan_file

BALL = trimesh.creation.icosphere(3, 80).apply_scale([1, 1.2, 0.8])
DEPTH = (500 + np.indices((32, 48)).sum(0)).astype(np.uint16)


def assert_is(scan, mesh=BALL, rtol=1e-4):
    found = trimesh.Trimesh(scan.points, scan.triangles, process=False)
    assert np.allclose([found.area, found.volume], [mesh.area, mesh.volume], rtol)
    assert np.allclose(found.bounds, mesh.bounds, atol=0.05)


def assert_damage_is_named(path):
    assert is_scan_file(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ScanError, match=path.name):
        read(path)


@pytest.mark.parametrize("kind", ["ascii.vtk", "binary.vtk", "old.vtk", "strips.vtk", "grid.vtk", "a.vtp"])
def test_vtk(tmp_path, kind):
    data = vtkFiltersSources.vtkSphereSource(radius=80, theta_resolution=30).update().output
    mesh = trimesh.Trimesh(
        vtk_to_numpy(data.GetPoints().GetData()), vtk_to_numpy(data.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    )
    writer = vtkIOXML.vtkXMLPolyDataWriter() if kind == "a.vtp" else vtkIOLegacy.vtkDataSetWriter()
    if kind in ("binary.vtk", "old.vtk"):
        writer.SetFileTypeToBinary()
        writer.SetFileVersion(42 if kind == "old.vtk" else 51)
    change = {"strips.vtk": vtkFiltersCore.vtkStripper, "grid.vtk": vtkFiltersCore.vtkAppendFilter}.get(kind)
    writer.SetInputData(change()(data) if change else data)
    writer.SetFileName(str(tmp_path / kind))
    writer.Write()
    assert_is(read(tmp_path / kind), mesh)
    assert_damage_is_named(tmp_path / kind)


def test_usdz(tmp_path):
    pytest.importorskip("pxr", reason="USD has no wheel for this system")
    from pxr import Usd, UsdGeom, UsdUtils

    stage = Usd.Stage.CreateNew(str(tmp_path / "a.usdc"))
    UsdGeom.Xform.Define(stage, "/head").AddTranslateOp().Set((1, 2, 3))
    mesh = UsdGeom.Mesh.Define(stage, "/head/skin")
    mesh.CreatePointsAttr((BALL.vertices - [1, 2, 3]).astype("f4"))
    mesh.CreateFaceVertexIndicesAttr(BALL.faces.ravel().tolist())
    mesh.CreateFaceVertexCountsAttr([3] * len(BALL.faces))
    stage.Save()
    UsdUtils.CreateNewUsdzPackage(str(tmp_path / "a.usdc"), str(tmp_path / "a.usdz"))
    assert_is(read(tmp_path / "a.usdz"))
    assert_damage_is_named(tmp_path / "a.usdz")

    (tmp_path / "b.usda").write_text(f"#usda 1.0\n(\n subLayers = [@{tmp_path / 'a.usdc'}@]\n)\n")
    with zipfile.ZipFile(tmp_path / "b.usdz", "w") as archive:
        archive.write(tmp_path / "b.usda", "b.usda")
        archive.writestr(zipfile.ZipInfo(str(tmp_path / "a.usdc")), (tmp_path / "a.usdc").read_bytes())
    with pytest.raises(ScanError, match="outside itself"):
        read(tmp_path / "b.usdz")


@pytest.mark.parametrize("name", ["a.3mf", "a.dae"])
def test_3mf_and_collada(tmp_path, name):
    BALL.export(tmp_path / name)
    assert_is(read(tmp_path / name))
    assert_damage_is_named(tmp_path / name)


def test_e57_with_every_scan_in_its_place(tmp_path):
    with pye57.E57(str(tmp_path / "a.e57"), mode="w") as file:
        for shift in (0.0, 1.0):
            columns = {f"cartesian{axis}": column.copy() for axis, column in zip("XYZ", BALL.vertices.T, strict=True)}
            file.write_scan_raw(columns, rotation=np.array([1.0, 0, 0, 0]), translation=np.array([shift, 0, 0]))
    assert np.allclose(
        read(tmp_path / "a.e57").points, np.r_[BALL.vertices, np.add(BALL.vertices, [1, 0, 0])], atol=1e-3
    )
    assert_damage_is_named(tmp_path / "a.e57")


def test_matlab(tmp_path):
    path, mesh = tmp_path / "a.mat", {"vertices": BALL.vertices, "faces": BALL.faces + 1.0}
    for content in (mesh, {"fv": mesh}, {"vertex": BALL.vertices.T, "face": BALL.faces.T + 1}):
        savemat(path, content, do_compression=True)
        assert_is(read(path))
    savemat(path, {"D": DEPTH})
    assert np.array_equal(read(path, camera=(50, 50, 24, 16)).points[..., 2], DEPTH)
    for count in (3, 5, 20):
        savemat(path, {"depth": np.dstack([DEPTH] * count)})
        assert len(list(frames(path, camera=(50, 50, 24, 16)))) == count
    savemat(path, {"X": DEPTH, "Y": DEPTH, "Z": DEPTH})
    assert read(path).points.shape == (32, 48, 3)
    savemat(path, {"a": mesh, "b": mesh})
    with pytest.raises(ScanError, match="twice"):
        read(path)
    savemat(path, {"points": BALL.vertices, "depth": DEPTH})
    with pytest.raises(ScanError, match="both points and depth"):
        read(path)


def write_gltf(path, arrays, primitive, mesh=(), **more):
    """Each of the arrays is one accessor, or bytes for a bare view."""
    chunks = [array if isinstance(array, bytes) else array.tobytes() for array in arrays]
    types = {1: "SCALAR", 3: "VEC3", 4: "VEC4", 16: "MAT4"}
    accessors = [
        {
            "bufferView": i,
            "componentType": 5126 if a.dtype.kind == "f" else 5123,
            "count": len(a),
            "type": types[a[0].size],
        }
        for i, a in enumerate(arrays)
        if not isinstance(a, bytes)
    ]
    document = {
        "asset": {"version": "2.0"},
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive], **dict(mesh)}],
        "accessors": accessors,
        "bufferViews": [{"buffer": i, "byteLength": len(chunk)} for i, chunk in enumerate(chunks)],
        "buffers": [{"uri": "data:;base64," + base64.b64encode(chunk).decode()} for chunk in chunks],
    }
    path.write_text(json.dumps(document | more))
    return path


def test_gltf_morphs_skins_strips_and_fans(tmp_path):
    path, square = tmp_path / "a.gltf", np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0]], "f4")
    plain = {"attributes": {"POSITION": 0}}
    for mode, triangles in [(5, [[0, 1, 2], [1, 3, 2]]), (6, [[0, 1, 2], [0, 2, 3]])]:
        assert read(write_gltf(path, [square], plain | {"mode": mode})).triangles.tolist() == triangles

    morphed = [square, np.ones((4, 3), "f4")], plain | {"mode": 0, "targets": [{"POSITION": 1}]}, {"weights": [0.5]}
    assert np.array_equal(read(write_gltf(path, *morphed)).points, square + 0.5)
    assert np.array_equal(read(write_gltf(path, *morphed, nodes=[{"mesh": 0, "weights": [2]}])).points, square + 2)

    unbind = np.array([np.eye(4), np.eye(4)], "f4")
    unbind[1, 3, 0] = -1  # column by column
    arrays = [
        square,
        np.tile(np.array([0, 1, 0, 0], "u2"), (4, 1)),
        np.tile(np.array([0.5, 0.5, 0, 0], "f4"), (4, 1)),
        unbind,
    ]
    nodes = [{"mesh": 0, "skin": 0, "scale": [9, 9, 9]}, {"children": [2]}, {"translation": [1, 0, 4]}]
    primitive = {"attributes": {"POSITION": 0, "JOINTS_0": 1, "WEIGHTS_0": 2}, "mode": 0}
    write_gltf(path, arrays, primitive, nodes=nodes, skins=[{"joints": [1, 2], "inverseBindMatrices": 3}])
    assert np.array_equal(read(path).points, np.add(square, [0, 0, 2]))


def test_draco_gltf(tmp_path):
    packed = DracoPy.encode(BALL.vertices, BALL.faces)
    primitive = {"attributes": {"POSITION": 0}, "extensions": {"KHR_draco_mesh_compression": {"bufferView": 0}}}
    accessors = [{"componentType": 5126, "count": len(BALL.vertices), "type": "VEC3"}]
    assert_is(read(write_gltf(tmp_path / "a.gltf", [packed], primitive, accessors=accessors)), rtol=1e-3)


def test_gltf_1_and_formats_with_no_reader_are_told_what_to_export(tmp_path):
    contents = {"a.gltf": b'{"asset": {"version": "1.0"}}', "a.glb": b"glTF" + struct.pack("<4I", 1, 20, 0, 0)}
    for name, content in (contents | {"a.fbx": b"Kaydara"}).items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ScanError, match="export it as OBJ" if name == "a.fbx" else "it is glTF 1"):
            read(tmp_path / name)


def test_pgm_and_signed_tiff_keep_their_values(tmp_path):
    Image.fromarray(DEPTH).save(tmp_path / "full.pgm")
    (tmp_path / "12-bit.pgm").write_bytes(b"P5\n# depth\n48 32\n4095\n" + DEPTH.astype(">u2").tobytes())
    np.savetxt(tmp_path / "text.pgm", DEPTH, "%d", header="P2 48 32 4095", comments="")
    signed = np.where(DEPTH % 7, DEPTH, -1).astype(np.int16)
    tifffile.imwrite(tmp_path / "signed.tif", signed)
    cv2.imwrite(str(tmp_path / "signed-lzw.tif"), signed)
    for path in tmp_path.iterdir():
        expected = np.where(DEPTH % 7, DEPTH, np.nan) if "signed" in path.name else DEPTH
        assert is_scan_file(path)
        assert np.array_equal(read(path, camera=(50, 50, 24, 16)).points[..., 2], expected, equal_nan=True)


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("0,1,2", [3, 4, 5]),
        (",0,1,2", [6, 3, 4, 5]),
        ('"Normals:0","Normals:1","Normals:2","Points:0","Points:1","Points:2"', range(6)),
        ("nx,ny,nz,Points_0,Points_1,Points_2", range(6)),
        ("", range(6)),
        ("", [6, 3, 4, 5]),
        ("//X,Y,Z,R\n642", [3, 4, 5, 6]),
        ('# name "Ann', [3, 4, 5]),
    ],
)
def test_a_point_lists_own_columns_are_taken(tmp_path, header, columns):
    table = np.c_[BALL.vertex_normals, BALL.vertices, 3 * np.arange(len(BALL.vertices))]
    np.savetxt(tmp_path / "a.csv", table[:, columns], delimiter=",", header=header, comments="")
    assert np.allclose(read(tmp_path / "a.csv").points, BALL.vertices)


def test_named_columns_that_are_not_x_y_and_z_are_not_guessed_at(tmp_path):
    (tmp_path / "a.csv").write_text("red,green,blue,east,north,up\n" + "1,2,3,4.5,5,6\n" * 20)
    with pytest.raises(ScanError, match="red, green, blue"):
        read(tmp_path / "a.csv")


def portrait(levels, accuracy):
    """libheif writes two pictures. The second is then marked as the first one's depth, which it can't do itself."""
    file, heif = io.BytesIO(), pillow_heif.from_pillow(Image.new("RGB", (128, 96)))
    heif.add_from_pillow(Image.fromarray(levels))
    facts = {"Accuracy": accuracy, "IntrinsicMatrix": "1000 0 0 0 1000 0 640 480 1"}
    facts |= {"IntrinsicMatrixReferenceWidth": 1280, "IntrinsicMatrixReferenceHeight": 960}
    facts |= {"IntMinValue": 0, "IntMaxValue": 255, "FloatMinValue": 1, "FloatMaxValue": 3.55}
    body = "".join(f"<depthData:{name}>{value}</depthData:{name}>" for name, value in facts.items())
    heif[1].info["xmp"] = f'<x:xmpmeta xmlns:x="adobe:ns:meta/" xmlns:depthData="d">{body}</x:xmpmeta>'.encode()
    heif.save(file, quality=-1)

    def box(kind, content):
        return struct.pack(">I4s", 8 + len(content), kind) + content

    def boxes(data):
        while data:
            size, kind = struct.unpack_from(">I4s", data)
            yield kind, data[8:size]
            data = data[size:]

    whole = file.getvalue()
    meta = dict(boxes(dict(boxes(whole))[b"meta"][4:]))
    properties = dict(boxes(meta[b"iprp"]))
    first, second = (entry[4:6] for _, entry in boxes(meta[b"iinf"][6:]) if entry[8:12] == b"hvc1")
    links, at = bytearray(properties[b"ipma"]), 8
    while links[at : at + 2] != second:
        at += 3 + links[at + 2]
    links[at + 2 : at + 3] = [links[at + 2] + 1, len(list(boxes(properties[b"ipco"]))) + 1]
    marker = box(b"auxC", bytes(4) + b"urn:mpeg:hevc:2015:auxid:2\0")
    meta[b"iprp"] = box(b"ipco", properties[b"ipco"] + marker) + box(b"ipma", bytes(links))
    meta[b"iref"] += box(b"auxl", second + b"\0\1" + first)
    # The new index goes at the end, so that the pictures stay where it says they are.
    return whole.replace(b"meta", b"free", 1) + box(b"meta", bytes(4) + b"".join(box(*each) for each in meta.items()))


def test_an_iphone_portrait_is_read_only_where_it_is_metric(tmp_path):
    levels, path = (100 + np.indices((96, 128)).sum(0) // 2).astype(np.uint8), tmp_path / "a.heic"
    path.write_bytes(portrait(levels, "absolute"))
    scan = read(path)
    assert (scan.unit, scan.camera) == ("m", Camera(100, 100, 64, 48)) and is_scan_file(path)
    assert np.allclose(1 / scan.points[..., 2], 1 + levels / 100, atol=0.011)
    path.write_bytes(portrait(levels, "relative"))
    with pytest.raises(ScanError, match="only relative"):
        read(path)
    pillow_heif.from_pillow(Image.new("RGB", (64, 64))).save(path)
    with pytest.raises(ScanError, match="no depth"):
        read(path)
