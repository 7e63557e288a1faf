"""The mesh whose topology `register` gives: its files, and the points that a user places on it."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sellion.errors import DatasetError
from sellion.geometry.closest import barycentric
from sellion.model.atlas import shipped_atlas
from sellion.model.model import Model
from sellion.model.parts import LANDMARKS
from sellion.morphometry.landmark_tables import point_from
from sellion.morphometry.markups import read_markups, write_markups
from sellion.registration.mesh import Mesh
from sellion.scans.tables import read_table
from sellion.scans.writing import write_mesh

_ON_TEMPLATE_MM = 3.0


@dataclass(frozen=True)
class OwnPoints:
    """Each keeps its place within one of the template's triangles."""

    names: list[str]
    corners: np.ndarray  # (P, 3) vertices
    shares: np.ndarray  # (P, 3) their weights

    def added_to(self, mesh: Mesh) -> Mesh:
        points = np.einsum("ij,ijk->ik", self.shares, mesh.vertices[self.corners])
        filled = (~mesh.measured[self.corners] & (self.shares > 0.01)).any(1)
        return replace(
            mesh,
            landmarks=mesh.landmarks | dict(zip(self.names, points, strict=True)),
            filled_landmarks=mesh.filled_landmarks | {self.names[index] for index in np.flatnonzero(filled)},
        )


def template_of(model: Model) -> Mesh:
    if model.reference.is_template:
        vertices, triangles = model.reference.vertices, model.reference.triangles
        points = dict(zip(LANDMARKS, model.reference.landmarks.astype(float), strict=True))
    else:
        atlas = shipped_atlas()
        vertices, triangles = atlas.vertices, atlas.triangles
        points = {name: vertices[vertex].astype(float) for name, vertex in atlas.landmarks.items()}
    return Mesh(vertices, triangles, np.ones(len(vertices), bool), points, frozenset())


def is_standard(triangles: np.ndarray) -> bool:
    return np.array_equal(triangles, shipped_atlas().triangles)


def write_template(folder: Path, template: Mesh) -> None:
    folder.mkdir()
    write_markups(folder / "template.mrk.json", template.landmarks)
    if not is_standard(template.triangles):
        write_mesh(folder / "template.ply", template.vertices, template.triangles)
        return
    atlas = shipped_atlas()
    write_mesh(folder / "template.ply", atlas.vertices, atlas.triangles, region=atlas.regions, mirror=atlas.mirror)
    left = np.flatnonzero(atlas.vertices[:, 0] > 0)
    facts = {
        "landmarks": atlas.landmarks,
        "pairs": np.c_[left, atlas.mirror[left]].tolist(),
        "midline": np.flatnonzero(atlas.vertices[:, 0] == 0).tolist(),
        "regions": {name: np.flatnonzero(atlas.regions == at).tolist() for at, name in enumerate(atlas.region_names)},
    }
    (folder / "template.json").write_text(json.dumps(facts))


def read_own_points(path: Path, template: Mesh) -> OwnPoints:
    """From .mrk.json, or from a table of name, x, y and z. A standard landmark that was not moved is left out."""
    if path.suffix.lower() == ".json":
        given = read_markups(path)
    else:
        rows = read_table(path, ("name", "x", "y", "z"))
        given = [
            (row["name"], point_from([row[axis] for axis in "xyz"], path, f"x, y and z of {row['name']}"))
            for row in rows
        ]
    points: dict[str, np.ndarray] = {}
    taken = set(template.landmarks)
    for label, point in given:
        name = str(label).strip()
        if name in template.landmarks and np.allclose(point, template.landmarks[name], atol=0.01):
            continue
        if name in template.landmarks:
            raise DatasetError(f"{path}: {name} is a standard landmark, which can't be moved; give yours another name")
        if not name or not name.isprintable() or name.lower() in taken:
            raise DatasetError(f"{path}: the name {name!r} is empty, unprintable or taken; give each a name of its own")
        points[name] = point
        taken.add(name.lower())
    if not points:
        raise DatasetError(f"{path} holds no new points; place some on the template")
    places = np.array(list(points.values()), np.float32)
    corners, shares, found = barycentric(template.vertices, template.triangles, places, _ON_TEMPLATE_MM)
    if not found.all():
        raise DatasetError(
            f"{path}: {list(points)[found.argmin()]!r} lies over {_ON_TEMPLATE_MM:g} mm from the template; "
            "place the points on template/template.ply, in its own frame and in mm"
        )
    return OwnPoints(list(points), corners, shares)
