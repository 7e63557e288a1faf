"""The template on which `register` gives faces: its mesh, landmarks and regions, and how it varies between people.

It has a file of its own, so that it stays the same when the recognition model is trained again.
"""

from dataclasses import dataclass, fields
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from sellion.geometry.mending import neighbours

SHIPPED_ATLAS = Path(__file__).with_name("atlas.npz")


@dataclass(frozen=True, eq=False)
class Atlas:
    vertices: np.ndarray  # (V, 3) the mean face, in the face frame. Every prefix of them covers it evenly
    triangles: np.ndarray
    mirror: np.ndarray  # (V,) each vertex's partner on the other side; on the midline, itself
    landmark_names: np.ndarray  # (L,)
    landmark_vertices: np.ndarray  # (L,)
    region_names: np.ndarray  # (R,)
    regions: np.ndarray  # (V,) indices into `region_names`
    modes: np.ndarray  # (M, V, 3) int8, for weights of N(0, 1) once multiplied by `mode_steps`
    mode_steps: np.ndarray  # (M,) mm

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **{item.name: getattr(self, item.name) for item in fields(self)})

    @cached_property
    def landmarks(self) -> dict[str, int]:
        return dict(zip(self.landmark_names.tolist(), self.landmark_vertices.tolist(), strict=True))

    @cached_property
    def modes_mm(self) -> np.ndarray:
        return self.modes * self.mode_steps[:, None, None].astype(np.float32)

    @cached_property
    def ring(self) -> np.ndarray:
        return neighbours(self.triangles, len(self.vertices))


@cache
def shipped_atlas() -> Atlas:
    with np.load(SHIPPED_ATLAS) as arrays:
        return Atlas(**arrays)
