"""The formats that their own libraries read: VTK, USDZ, 3MF, COLLADA, E57 and MATLAB."""

import io
import math
import posixpath
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sellion.errors import ScanError, import_extra
from sellion.scans.formats.arrays import from_named
from sellion.scans.formats.damage import damaged, decoding
from sellion.scans.formats.depth import Depth
from sellion.scans.formats.polygons import joined, triangulate
from sellion.scans.limits import check_count, check_unpacked_size
from sellion.scans.scan import Scan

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
        is_grid = b"UNSTRUCTURED_GRID" in file.read(1024).upper()
    kind = legacy.vtkUnstructuredGridReader if is_grid else legacy.vtkPolyDataReader
    reader, faults = xml.vtkXMLPolyDataReader() if path.suffix.lower() == ".vtp" else kind(), []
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
            if (shape := geometry.PointBased(prim)) and shape.ComputeVisibility(time) != "invisible":
                if prim.HasAttribute("primvars:skel:jointIndices") or prim.HasAttribute("skel:blendShapes"):
                    raise ScanError("its mesh is skinned or has blend shapes; export it with those applied")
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
            wanted = {
                posixpath.normpath(posixpath.join(posixpath.dirname(name), each))
                for each in layer.GetCompositionAssetDependencies()
                if each
            }
            if not wanted <= inside:
                raise ScanError("it refers to files outside itself; export the scan as one flattened USDZ")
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
        return joined(parts(trimesh.load_scene(io.BytesIO(data), kind, resolver=nothing, process=False)))


def read_e57(path: Path) -> Scan:
    """All of its scans, where their poses put them."""
    e57 = import_extra("pye57", "formats")
    with decoding("E57"), e57.E57(str(path)) as file:
        check_count(sum(file.get_header(number).point_count for number in range(file.scan_count)))
        scans = (file.read_scan(number, ignore_missing_fields=True) for number in range(file.scan_count))
        return joined((np.column_stack([scan[f"cartesian{axis}"] for axis in "XYZ"]), np.zeros(0)) for scan in scans)


def read_mat(path: Path) -> Scan | Depth | Iterator[Depth]:
    from scipy.io import loadmat, whosmat

    with path.open("rb") as file:
        if file.read(10) == b"MATLAB 7.3":
            raise ScanError("it is a MATLAB 7.3 file, which can't be read; save it again with the option '-v7'")
    with decoding("MATLAB"):
        check_unpacked_size(sum(8 * math.prod(shape) for _, shape, _ in whosmat(path)))
        arrays: dict[str, Any] = {}
        for name, value in loadmat(path, simplify_cells=True).items():  # a struct's fields count as variables
            arrays |= value if isinstance(value, dict) else {} if name.startswith("__") else {name: value}
    return from_named(arrays, first_index=1)
