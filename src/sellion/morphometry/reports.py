"""The files of `shapes` and `change`. Each report is one page that loads nothing from elsewhere."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sellion.errors import DatasetError
from sellion.geometry.raster import vertex_normals
from sellion.morphometry.change import Change, RegionChange
from sellion.morphometry.registered import Registered, holds_results
from sellion.morphometry.shapes import Asymmetry, Shapes, asymmetry_of
from sellion.morphometry.template import is_standard
from sellion.pictures import difference_picture, mesh_picture, png_bytes
from sellion.reporting import write_html
from sellion.scans.tables import read_table, write_table
from sellion.scans.writing import write_mesh

_LIMITS_MM = (0.5, 1, 2, 3, 5, 8, 12, 20)
_COMPONENTS_SHOWN, _FACES_SHOWN, _WIDTH = 5, 48, 240


@dataclass(frozen=True)
class _Section:
    title: str
    text: str
    pictures: Sequence[tuple[Image.Image, str]] = ()
    limit_mm: float | None = None  # of the pictures' scale
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()


def claim_folder(out: Path, command: str, inputs: Sequence[Path]) -> None:
    """Refuses a folder that holds an input, or anything at all unless it is the same command's earlier output."""
    if out.exists() and not holds_results(out, command) and (not out.is_dir() or any(out.iterdir())):
        raise DatasetError(f"{out} holds other files, which might be written over; give a new folder")
    for path in inputs:
        if path.resolve().is_relative_to(out.resolve()):
            raise DatasetError(f"{out} holds {path}, which might be written over; give a new folder")


def write_change(out: Path, change: Change, before: Path, after: Path, stable: Sequence[str] | None) -> None:
    mesh, distances = change.before, change.distances_mm
    header, rows = [item.name for item in fields(RegionChange)], _rounded(map(astuple, change.regions()))
    limit = _limit(distances, 1)
    maps = [
        (difference_picture(mesh.vertices, mesh.triangles, distances, limit, yaw, 300), caption)
        for yaw, caption in ((60, "The subject's right"), (0, "From the front"), (-60, "The subject's left"))
    ]
    resting = difference_picture(mesh.vertices, mesh.triangles, np.where(change.stable, -0.5, 0), 1, width=_WIDTH)
    chosen = f"the regions named ({', '.join(stable)})" if stable else "the part where they agree best"
    _write_report(
        out,
        "change",
        f"Change from {before.name} to {after.name}",
        _Section("Map", "From the first surface to the second. Grey is not shown by both scans.", maps, limit),
        _Section("Regions", "Outwards is positive. Compared is the share that both show.", header=header, rows=rows),
        _Section(
            "Superimposition",
            f"The scans were superimposed on {chosen}: {change.stable.mean():.0%} of the face, where they differ by "
            f"{change.stable_rms_mm:.2f} mm (root mean square). "
            "Changes under twice that may be noise, and more so far from that part.",
            [(resting, "Blue is the part used")],
        ),
    )
    write_table(out / "regions.csv", header, rows)
    write_mesh(out / "before.ply", mesh.vertices, mesh.triangles, change_mm=distances, stable=change.stable)
    write_mesh(out / "after.ply", change.after, mesh.triangles)


def write_shapes(out: Path, faces: Registered, shapes: Shapes, keep_size: bool) -> list[dict[str, Any]]:
    """Returns each face's row of scores.csv."""
    triangles, names = faces.triangles, [f"pc{number + 1}" for number in range(len(shapes.axes))]
    asymmetries = list(map(asymmetry_of, faces.vertices, faces.measured)) if is_standard(triangles) else []
    figures = [each.rms_mm for each in asymmetries] or [np.nan] * len(faces.files)
    sizes = np.where(faces.has_size, shapes.centroid_sizes, np.nan)
    header = ["mesh", "measured", "centroid_size_mm", "from_mean_mm", "asymmetry_mm", *names]
    table = np.c_[faces.measured.mean(1), sizes, shapes.from_mean_mm, figures, shapes.scores]
    rows = _rounded([file.name, *row] for file, row in zip(faces.files, table.tolist(), strict=True))
    spreads = np.sqrt((shapes.scores.astype(float) ** 2).sum(0) / max(len(rows) - 1, 1))
    columns = ["component", "sd", "share", "cumulative_share"]
    components = _rounded(zip(names, spreads, shapes.shares, shapes.shares.cumsum(), strict=True))

    sections = list(_mean_and_components(shapes, spreads, triangles, keep_size))
    if asymmetries:
        sections.append(_asymmetry_maps(faces, asymmetries))
    sections.append(_Section("Components", "", header=columns, rows=components))
    sections.append(_Section("Faces", "All scores are in scores.csv.", header=header[:8], rows=[r[:8] for r in rows]))
    _write_report(out, "shapes", "Shapes", *sections)

    for row in read_table(out / "scores.csv", ["mesh"]) if (out / "scores.csv").exists() else ():
        (out / "aligned" / Path(row["mesh"]).name).unlink(missing_ok=True)  # from another superimposition
    write_table(out / "scores.csv", header, rows)
    write_table(out / "components.csv", columns, components)
    write_mesh(out / "mean.ply", shapes.mean, triangles)
    np.savez(out / "components.npz", mean=shapes.mean, axes=shapes.axes, sd=spreads, triangles=triangles)
    (out / "aligned").mkdir(exist_ok=True)
    for at, file in enumerate(faces.files):
        own = {"asymmetry_mm": asymmetries[at].outwards_mm} if asymmetries else {}
        write_mesh(out / "aligned" / file.name, shapes.aligned[at], triangles, measured=faces.measured[at], **own)
    return [dict(zip(header, row, strict=True)) for row in rows]


def _mean_and_components(
    shapes: Shapes, spreads: np.ndarray, triangles: np.ndarray, keep_size: bool
) -> Iterator[_Section]:
    mean = shapes.mean - [0, *shapes.mean[shapes.mean[:, 2].argmax(), 1:]]  # pictures have the nose at the origin
    views = [(mesh_picture(mean, triangles, yaw, _WIDTH), f"Turned {-yaw} degrees") for yaw in (0, -40, -80)]
    size = "each at its own size" if keep_size else "all scaled to their mean centroid size"
    yield _Section("Mean face", f"N = {len(shapes.aligned):,}, superimposed by Procrustes, {size}.", views)
    normals = vertex_normals(mean, triangles)
    for at, axis in enumerate(shapes.axes[:_COMPONENTS_SHOWN]):
        step = 2 * spreads[at] * axis
        outwards = np.einsum("ij,ij->i", step, normals)
        ends = [(mesh_picture(mean + sign * step, triangles, -40, _WIDTH), f"{2 * sign:+} SD") for sign in (-1, 1)]
        drawn = difference_picture(mean, triangles, outwards, limit := _limit(outwards), width=_WIDTH)
        pictures = [*ends, (drawn, "From the mean to +2 SD")]
        yield _Section(f"PC{at + 1}", f"{shapes.shares[at]:.1%} of the variance.", pictures, limit)


def _asymmetry_maps(faces: Registered, asymmetries: list[Asymmetry]) -> _Section:
    shown = np.argsort([-each.rms_mm for each in asymmetries])[:_FACES_SHOWN]
    limit = _limit(np.array([asymmetries[at].outwards_mm for at in shown]))
    maps = [
        (
            difference_picture(faces.vertices[at], faces.triangles, asymmetries[at].outwards_mm, limit, width=180),
            f"{faces.files[at].stem}: {asymmetries[at].rms_mm:.2f} mm",
        )
        for at in shown
    ]
    text = f"Each face against its mirror image, up to the {_FACES_SHOWN} least symmetric. Grey is filled in."
    return _Section("Asymmetry", text, maps, limit)


def _limit(values_mm: np.ndarray, quantile: float = 0.99) -> float:
    """The smallest round scale that holds that share of the values."""
    reach = np.quantile(np.append(np.abs(values_mm[np.isfinite(values_mm)]), 0), quantile)
    return next((limit for limit in _LIMITS_MM if limit >= reach), _LIMITS_MM[-1])


def _rounded(rows: Iterable[Iterable[Any]]) -> list[list[Any]]:
    """With None for NaN."""
    return [
        [cell if isinstance(cell, str) else None if np.isnan(cell) else round(float(cell), 4) + 0 for cell in row]
        for row in rows
    ]


def _write_report(out: Path, command: str, title: str, *sections: _Section) -> None:
    out.mkdir(parents=True, exist_ok=True)
    write_html(out / "report.html", __package__, {"png": png_bytes}, command=command, title=title, sections=sections)
