"""The formats that their own libraries read: VTK, USDZ, 3MF, COLLADA, E57 and MATLAB."""

import io
import posixpath
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sellion.errors import ScanError, import_extra
from sellion.scans.formats.arrays import from_named
from sellion.scans.formats.damage import damaged, decoding
from sellion.scans.formats.depth import Depth
from sellion.scans.formats.polygons import joined, triangulate
from sellion.scans.limits import MAX_POINTS, MAX_TRIANGLES, check_count, check_unpacked_size
from sellion.scans.scan import Scan

_MEMBER = re.compile(r"\w[\w./ -]*")  # no absolute path, URL or expression
_NOT_FLAT = "it refers to files outside itself; export the scan as one flattened USDZ"
_VTK_COUNTS = re.compile(rb'NumberOf(Points|Polys|Strips)="\s*(\d+)|(POINTS) (\d+)')

Parts = Iterator[tuple[np.ndarray, np.ndarray]]


def read_vtk(path: Path) -> Scan:
    """VTK reports a fault to an observer and goes on, so one listens."""
    xml, legacy, geometry, filters, core, arrays = (
        import_extra(f"vtkmodules.{name}", "formats")
        for name in (
            "vtkIOXML",
            "vtkIOLegacy",
            "vtkFiltersGeometry",
            "vtkFiltersCore",
            "vtkCommonCore",
            "util.numpy_support",
        )
    )
    core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
    with path.open("rb") as file:
        head = file.read(2**16)
    is_grid = b"UNSTRUCTURED_GRID" in head[:1024].upper()
    for found in _VTK_COUNTS.finditer(head):
        limit, kind = (MAX_POINTS, "points") if found[1] in (None, b"Points") else (MAX_TRIANGLES, "triangles")
        check_count(int(found[2] or found[4]), limit, kind)
    legacy_reader = legacy.vtkUnstructuredGridReader if is_grid else legacy.vtkPolyDataReader
    reader, faults = xml.vtkXMLPolyDataReader() if path.suffix.lower() == ".vtp" else legacy_reader(), []
    for event in ("ErrorEvent", "WarningEvent"):
        reader.AddObserver(event, lambda *_: faults.append(True))
    reader.SetFileName(str(path))
    reader.Update()
    data = reader.GetOutput()
    if faults or not data.GetNumberOfPoints():
        raise damaged("it is not a whole VTK surface or point set")
    if data.GetNumberOfCells() and (is_grid or data.GetNumberOfStrips()):
        data = (geometry.vtkGeometryFilter() >> filters.vtkTriangleFilter())(data)
    polygons = data.GetPolys() if hasattr(data, "GetPolys") else None
    with decoding("VTK"):
        points = arrays.vtk_to_numpy(data.GetPoints().GetData())
        if polygons is None:
            return Scan(points)
        corners, starts = (
            arrays.vtk_to_numpy(each) for each in (polygons.GetConnectivityArray(), polygons.GetOffsetsArray())
        )
        return Scan(points, triangulate(corners, np.diff(starts)))


def read_usdz(path: Path) -> Scan:
    usd, geometry, sdf = (import_extra(f"pxr.{name}", "formats") for name in ("Usd", "UsdGeom", "Sdf"))

    def parts(stage: Any) -> Parts:
        time = usd.TimeCode.EarliestTime()
        for prim in stage.Traverse(usd.TraverseInstanceProxies()):
            if prim.HasAuthoredMetadata("clips"):
                raise ScanError(_NOT_FLAT)
            if (shape := geometry.PointBased(prim)) and shape.ComputeVisibility(time) != "invisible":
                if prim.HasAttribute("primvars:skel:jointIndices") or prim.HasAttribute("skel:blendShapes"):
                    raise ScanError("its mesh is skinned or has blend shapes; export it with those applied")
                if shape.GetPointsAttr().ValueMightBeTimeVarying():
                    raise ScanError("its mesh is animated; export one frame")
                matrix = np.array(shape.ComputeLocalToWorldTransform(time))
                points = np.array(shape.GetPointsAttr().Get(time) or []).reshape(-1, 3)
                lists = (prim.GetAttribute(f"faceVertex{name}").Get(time) for name in ("Indices", "Counts"))
                yield (
                    points @ matrix[:3, :3] + matrix[3, :3],
                    triangulate(*(np.array(each or [], int) for each in lists)),
                )

    with decoding("USDZ"), zipfile.ZipFile(path) as archive:
        inside = set(archive.namelist())
        for name in (name for name in inside if name.lower().endswith((".usd", ".usda", ".usdc", ".usdz"))):
            layer = sdf.Layer.OpenAsAnonymous(f"{path.absolute()}[{name}]")
            for wanted in filter(None, layer.GetCompositionAssetDependencies()):
                member = posixpath.normpath(posixpath.join(posixpath.dirname(name), wanted))
                if member not in inside or not _MEMBER.fullmatch(member):
                    raise ScanError(_NOT_FLAT)
        return joined(parts(usd.Stage.Open(sdf.Layer.OpenAsAnonymous(str(path.absolute())))))


def read_scene(path: Path) -> Scan:
    """3MF and COLLADA, through trimesh, which is handed the file's bytes and can open nothing itself."""
    import trimesh

    kind = path.suffix.lower()[1:]
    for needed in ["collada"] if kind == "dae" else ["lxml", "networkx"]:
        import_extra(needed, "formats")

    def parts(scene: Any) -> Parts:
        for node in sorted(scene.graph.nodes_geometry, key=str):
            matrix, name = scene.graph[node]
            part = scene.geometry[name]
            yield part.vertices @ matrix[:3, :3].T + matrix[:3, 3], getattr(part, "faces", np.zeros(0))

    data = path.read_bytes()
    if kind == "dae" and (b"<skin" in data or b"<morph" in data):
        raise ScanError("its mesh is skinned or morphed; export it with those applied")
    with decoding("3MF" if kind == "3mf" else "COLLADA"):
        if kind == "3mf":
            check_unpacked_size(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        nothing: Any = {}
        scan = joined(parts(scene := trimesh.load_scene(io.BytesIO(data), kind, resolver=nothing, process=False)))
    # Writers state mm or m whatever the numbers are, but these two only on purpose.
    scan.unit = {"inch": "in", "micron": 1e-6}.get(str(scene.units))  # type: ignore[assignment]
    return scan


def read_e57(path: Path) -> Scan:
    """All of its scans, where their poses put them."""
    e57 = import_extra("pye57", "formats")
    with decoding("E57"), e57.E57(str(path)) as file:
        check_count(sum(file.get_header(number).point_count for number in range(file.scan_count)))
        scans = (file.read_scan(number, ignore_missing_fields=True) for number in range(file.scan_count))
        return joined((np.column_stack([scan[f"cartesian{axis}"] for axis in "XYZ"]), np.zeros(0)) for scan in scans)


def read_mat(path: Path) -> Scan | Depth | Iterator[Depth]:
    from scipy.io import loadmat

    data = path.read_bytes()
    if data.startswith(b"MATLAB 7.3"):
        raise ScanError("it is a MATLAB 7.3 file, which can't be read; save it again with the option '-v7'")
    with decoding("MATLAB"):
        check_unpacked_size(sum(_variable_sizes(data)))
        variables = {
            name: value for name, value in loadmat(io.BytesIO(data), simplify_cells=True).items() if name[0] != "_"
        }
    arrays: dict[str, Any] = {}
    for name, value in variables.items():
        fields = value if isinstance(value, dict) else {name: value}  # a struct's fields count as variables
        if twice := arrays.keys() & fields.keys():
            raise ScanError(f"it holds {twice.pop()!r} twice; save one scan alone")
        arrays |= fields
    return from_named(arrays, first_index=1)


def _variable_sizes(data: bytes) -> Iterator[int]:
    """The bytes of each variable once unpacked, which its own tag states."""
    at, tag = 128, struct.Struct(">2I" if data[126:128] == b"MI" else "<2I")
    while data.startswith(b"MATLAB") and at + tag.size < len(data):
        kind, size = tag.unpack_from(data, at)
        at += tag.size
        yield tag.unpack(zlib.decompressobj().decompress(data[at : at + 512], tag.size))[1] if kind == 15 else size
        at += size
