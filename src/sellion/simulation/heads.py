"""Where simulated people come from: a morphable head model, or else the shipped face model."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sellion.errors import ModelError
from sellion.geometry.rigid import turn
from sellion.model.parts import LANDMARKS, NOSE_LEAN_DEGREES, Deformable, Variation

_IBUG = {
    "pronasale": 30,
    "sellion": 27,
    "subnasale": 33,
    "endocanthion_left": 42,
    "endocanthion_right": 39,
    "exocanthion_left": 45,
    "exocanthion_right": 36,
    "cheilion_left": 54,
    "cheilion_right": 48,
}
FURTHER_MARKS = [number for number in range(68) if number not in _IBUG.values()]  # iBUG's numbers


@dataclass(frozen=True)
class Heads:
    """A linear model in the face frame: mm, the nose tip at the origin."""

    mean: np.ndarray  # (V, 3)
    triangles: np.ndarray
    identity: np.ndarray  # (K, V, 3), for weights of N(0, 1)
    sources: np.ndarray  # (K,) which of several pooled models each mode came from
    expression: np.ndarray  # (E, V, 3)
    expression_names: list[str]  # ARKit's, where the shapes are single muscles
    gestures: np.ndarray  # (G, E) whole expressions at full strength; none where the shapes are single muscles
    marks: np.ndarray  # vertex indices: LANDMARKS, then those of FURTHER_MARKS that the model labels

    @classmethod
    def from_deformable(cls, face: Deformable, variation: Variation) -> "Heads":
        modes = np.ascontiguousarray(face.modes.transpose(2, 0, 1))
        identity = np.concatenate([np.tensordot(variation.people, modes, 1), [face.mean * variation.size_spread]])
        sources, marks = np.zeros(len(identity), int), np.arange(len(LANDMARKS))
        return cls(face.mean, face.triangles, identity, sources, modes, [], variation.gestures, marks)

    @classmethod
    def from_file(cls, path: Path) -> "Heads":
        """Reads an .npz in the layout of docs/training.md."""
        try:
            with np.load(path) as file:
                mean, triangles, identity, ibug = (file[k] for k in ("mean", "triangles", "identity", "landmarks68"))
                expression = file.get("expression", np.zeros((1, *mean.shape)))
                names = [str(name) for name in file.get("expression_names", [])]
                gestures = file.get("gestures", np.eye(len(expression))[: 0 if "jawOpen" in names else None])
        except (OSError, KeyError, ValueError) as error:
            raise ModelError(f"{path}: not a morphable head model ({error}); see docs/training.md") from error
        _, rise, depth = mean[ibug[27]] - mean[ibug[30]]
        level = turn(pitch=np.degrees(np.arctan2(-depth, rise)) - NOSE_LEAN_DEGREES).T.astype(np.float32)
        mean = (mean - mean[ibug[30]]) @ level
        named = {name: ibug[number] for name, number in _IBUG.items()} | _unlabelled(mean, ibug)
        marks = np.array([named[name] for name in LANDMARKS] + [ibug[n] for n in FURTHER_MARKS if ibug[n] >= 0])
        identity, expression = (modes.astype(np.float32) @ level for modes in (identity, expression))
        sources = np.zeros(len(identity), int)
        return cls(mean, triangles, identity, sources, expression, names, gestures, marks)._simplified()

    def _simplified(self) -> "Heads":
        """Most vertices lie inside the head or behind it, where a few serve as well as many."""
        x, y, z = self.mean.T
        buried = (np.abs(x) < 34) & (y > -75) & (y < 48) & (z < np.where(y < 0, -38, -50))
        cell_mm = np.where(buried | (z < -100) | (y < -110) | (y > 105), 9, 1.3)[:, None]
        # Lips and eyelids touch at rest. How they move tells them apart.
        motion = np.sqrt(np.square(self.expression).sum((0, 2)))[:, None]
        alone = np.isin(np.arange(len(x)), self.marks) * np.arange(len(x))
        cells = np.c_[np.round(np.c_[self.mean, motion / 3] / cell_mm), cell_mm, alone]
        _, kept, merged = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        triangles = merged[self.triangles].astype(np.int32)
        return replace(
            self,
            mean=self.mean[kept],
            triangles=triangles[(triangles != np.roll(triangles, 1, 1)).all(1)],
            identity=np.ascontiguousarray(self.identity[:, kept]),
            expression=np.ascontiguousarray(self.expression[:, kept]),
            marks=merged[self.marks],
        )


def _unlabelled(mean: np.ndarray, ibug: np.ndarray) -> dict[str, int]:
    """The landmarks that iBUG lacks: the front of the chin and the widest points of the nose."""
    x, y, z = mean.T
    chin, base = mean[ibug[8]], mean[ibug[33]]
    on_chin = (np.abs(x) < 1) & (chin[1] < y) & (y < chin[1] + 14)
    on_wing = (base[1] + 2 < y) & (y < base[1] + 14) & (z > base[2] - 7)
    return {
        "pogonion": int(np.where(on_chin, z, -np.inf).argmax()),
        "alare_left": int(np.where(on_wing, x, -np.inf).argmax()),
        "alare_right": int(np.where(on_wing, x, np.inf).argmin()),
    }
