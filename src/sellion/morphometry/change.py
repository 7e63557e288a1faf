"""Where, and by how much, a face changed: two scans are superimposed on the part that did not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sellion.errors import NoFaceError
from sellion.geometry.icp import advance
from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply, procrustes
from sellion.model.atlas import shipped_atlas
from sellion.registration.face import Face
from sellion.registration.mesh import Mesh

_UNCHANGED = 0.4  # at least this share of the face is taken not to have changed
_LEAST_SHARE = 0.08  # on less, noise tilts the rest of the face by millimetres
_LEAST_SCALE_MM, _TUKEY = 0.02, 4.0
_SAMPLED, _FEWEST = 2000, 30
_STARTS = (("forehead", "eye", "temple"), ("forehead", "nose"), ("cheek", "jaw", "chin"), ("",))
_MET_MM = 0.05


@dataclass(frozen=True)
class RegionChange:
    """Outwards is positive. The figures are NaN where the two scans share none of the region."""

    region: str
    compared: float  # the share of its area that both scans show
    mean_mm: float
    least_mm: float
    greatest_mm: float
    volume_ml: float


@dataclass(frozen=True)
class Change:
    before: Mesh
    after: np.ndarray  # (V, 3) the second face's vertices, superimposed
    before_from_after: np.ndarray  # between the two face frames
    distances_mm: np.ndarray  # (V,) from the first surface to the second, along its normal; NaN unless both are seen
    stable: np.ndarray  # (V,) the vertices that the superimposition rests on

    @property
    def stable_rms_mm(self) -> float:
        """What is left where nothing should have changed: the noise of the scans and of the superimposition."""
        return float(np.sqrt(np.nanmean(self.distances_mm[self.stable] ** 2))) if self.stable.any() else np.nan

    @property
    def growth(self) -> float:
        """The second face's size over the first's, less 1, on the part superimposed."""
        return procrustes(self.before.vertices[self.stable], self.after[self.stable])[1] - 1

    def regions(self) -> list[RegionChange]:
        """Each region, and last the whole face."""
        atlas, triangles = shipped_atlas(), self.before.triangles
        seen, first, second = np.isfinite(self.distances_mm), self.before.vertices[triangles], self.after[triangles]
        # Simpson's rule is exact for the volume that a triangle sweeps as its corners move along straight lines.
        sweep = (_vector_areas(first) + 4 * _vector_areas((first + second) / 2) + _vector_areas(second)) / 6
        volumes = np.einsum("ij,ij->i", sweep, (second - first).mean(1)) * seen[triangles].all(1)
        areas, volumes = (
            np.bincount(triangles.ravel(), np.repeat(each / 3, 3), len(seen))
            for each in (np.linalg.norm(_vector_areas(first), axis=1), volumes)
        )
        parts = {name: atlas.regions == number for number, name in enumerate(atlas.region_names.tolist())}
        found = []
        for name, part in (parts | {"face": np.ones(len(seen), bool)}).items():
            values, weights = self.distances_mm[part & seen], areas[part & seen]
            figures = [np.average(values, weights=weights), values.min(), values.max()] if len(values) else [np.nan] * 3
            share, volume = weights.sum() / areas[part].sum(), volumes[part].sum() / 1000 if len(values) else np.nan
            found.append(RegionChange(name, *map(float, (share, *figures, volume))))
        return found


def change_between(before: Face, after: Face, stable: Sequence[str] | None = None) -> Change:
    """`stable` names the regions that did not change. By default they are found: the part that agrees best."""
    first, second = before.standard_mesh, after.standard_mesh
    both, normals = first.measured & second.measured, vertex_normals(first.vertices, first.triangles)
    allowed = both if stable is None else both & vertices_of(stable)
    if allowed.mean() < _LEAST_SHARE:
        where = "of the face" if stable is None else "in the regions named"
        raise NoFaceError(
            f"the two scans share too little {where} to be superimposed: {allowed.mean():.1%} of the face, "
            f"where it takes {_LEAST_SHARE:.0%}",
            "partial",
        )
    some = np.flatnonzero(allowed)[:_SAMPLED]

    def misfit(pose: np.ndarray) -> float:
        gaps = np.einsum("ij,ij->i", normals[some], apply(pose, second.vertices[some]) - first.vertices[some])
        return float(np.quantile(np.abs(gaps), _UNCHANGED))

    parts = [part for names in _STARTS if (part := allowed & vertices_of(names)).sum() >= _FEWEST]
    poses = [procrustes(second.vertices[part], first.vertices[part])[0] for part in parts]
    poses = [
        _robustly(pose, second.vertices[some], first.vertices[some], normals[some], stable is None)[0] for pose in poses
    ]
    pose = min(poses, key=misfit)
    for _ in range(3):  # on the second scan itself, so that any error of correspondence drops out
        feet = after.closest(apply(np.linalg.inv(pose), first.vertices[some]), 6)
        pose, limit_mm = _robustly(pose, feet, first.vertices[some], normals[some], stable is None)

    distances = np.where(both, _along_normals(first, normals, after, pose), np.nan)
    return Change(first, apply(pose, second.vertices), pose, distances, allowed & (np.abs(distances) < limit_mm))


def vertices_of(regions: Sequence[str]) -> np.ndarray:
    """A mask of the template's vertices. A region such as "cheek" stands for both of its sides."""
    atlas = shipped_atlas()
    names, chosen = atlas.region_names.tolist(), []
    for region in regions:
        if not (own := [number for number, name in enumerate(names) if region in ("", name, name.partition("_")[0])]):
            raise ValueError(f"there is no region {region!r}; choose from {', '.join(names)}")
        chosen += own
    return np.isin(atlas.regions, chosen)


def _robustly(
    pose: np.ndarray, moving: np.ndarray, fixed: np.ndarray, normals: np.ndarray, is_mixed: bool
) -> tuple[np.ndarray, float]:
    """Point-to-plane least squares with Tukey's weights, and the distance at which they reach 0.

    Where changed vertices are mixed in, the weights are scaled by the best part alone.
    """
    seen = np.isfinite(moving[:, 0])
    moving, fixed, normals = moving[seen].astype(float), fixed[seen], normals[seen]
    rows, limit_mm = np.c_[np.cross(fixed, normals), normals], np.inf
    for _ in range(8 if len(fixed) >= _FEWEST else 0):
        gaps = np.einsum("ij,ij->i", normals, fixed - apply(pose, moving))
        limit_mm = _TUKEY * max(np.quantile(np.abs(gaps), _UNCHANGED if is_mixed else 0.75), _LEAST_SCALE_MM)
        weighted = rows * (np.maximum(1 - (gaps / limit_mm) ** 2, 0) ** 2)[:, None]
        pose = advance(np.eye(4), np.linalg.solve(weighted.T @ rows + 1e-3 * np.eye(6), weighted.T @ gaps)) @ pose
    return pose, limit_mm


def _along_normals(first: Mesh, normals: np.ndarray, after: Face, pose: np.ndarray) -> np.ndarray:
    """Where each vertex's normal meets the second scan, by Newton's method from where its own match lies."""
    origins, second = apply(np.linalg.inv(pose), first.vertices), after.standard_mesh
    normals = (normals @ pose[:3, :3]).astype(np.float32)
    theirs = vertex_normals(second.vertices, second.triangles)
    start = np.einsum("ij,ij->i", normals, second.vertices - origins)
    # What has not moved is on the surface already, wherever its match has slid to.
    direct = after.closest(origins, 0.5) - origins
    has_stayed = np.linalg.norm(direct, axis=1) < np.where(np.abs(start) < 1.5, 0.5, 0.2)
    start = np.where(has_stayed, np.einsum("ij,ij->i", normals, direct), start)
    distances = start.astype(np.float32)
    facing, due = np.maximum(np.einsum("ij,ij->i", normals, theirs), 0.5), np.arange(len(start))
    for _ in range(8):
        places = origins[due] + distances[due, None] * normals[due]
        gaps = after.closest(places, 3) - places
        distances[due] += np.nan_to_num(np.einsum("ij,ij->i", gaps, normals[due])) / facing[due]
        due = due[~(np.linalg.norm(gaps, axis=1) < _MET_MM)]
    distances[due] = start[due]  # the normal grazes the surface, or passes it by
    return distances


def _vector_areas(corners: np.ndarray) -> np.ndarray:
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2
