"""Where simulated people come from: a morphable head model, or else the shipped face model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sellion.errors import ModelError
from sellion.geometry.rigid import turn
from sellion.model.parts import LANDMARKS, NOSE_LEAN_DEGREES, Deformable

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


@dataclass(frozen=True)
class Heads:
    """A linear model in the face frame: mm, the nose tip at the origin."""

    mean: np.ndarray  # (V, 3)
    triangles: np.ndarray
    identity: np.ndarray  # (K, V, 3), for weights of N(0, 1)
    expression: np.ndarray  # (E, V, 3)
    expression_names: list[str]  # ARKit's names, for weights of 0 to 1; empty where weights are N(0, 1)
    marks: np.ndarray  # vertex indices: LANDMARKS first, then any other points that the model labels

    @classmethod
    def from_deformable(cls, model: Deformable) -> "Heads":
        identity, expression = (
            model.modes.transpose(2, 0, 1)[kind] for kind in (model.is_identity, ~model.is_identity)
        )
        return cls(model.mean, model.triangles, identity * 0.7, expression, [], np.arange(len(LANDMARKS)))

    @classmethod
    def from_file(cls, path: Path) -> "Heads":
        """Reads an .npz with mean, triangles, identity, expression, expression_names and landmarks68."""
        try:
            with np.load(path) as file:
                mean, triangles, ibug = file["mean"], file["triangles"], file["landmarks68"]
                identity, expression, names = file["identity"], file["expression"], list(file["expression_names"])
        except (OSError, KeyError, ValueError) as error:
            raise ModelError(f"{path}: not a morphable head model ({error}); see docs/training.md") from error
        _, rise, depth = mean[ibug[27]] - mean[ibug[30]]
        level = turn(pitch=np.degrees(np.arctan2(-depth, rise)) - NOSE_LEAN_DEGREES).T.astype(np.float32)
        mean = (mean - mean[ibug[30]]) @ level
        named = {name: ibug[number] for name, number in _IBUG.items()} | _unlabelled(mean, ibug)
        marks = [named[name] for name in LANDMARKS]
        marks += [index for index in ibug if index >= 0 and index not in marks]

        # The inside of the head is most of the model, and no sensor sees it.
        x, y, z = mean.T
        buried = (np.abs(x) < 34) & (y > -75) & (y < 48) & (z > -125) & (z < np.where(y < 0, -38, -50))
        buried[marks] = False
        kept, triangles = np.unique(triangles[~buried[triangles].all(1)], return_inverse=True)
        identity, expression = (modes[:, kept].astype(np.float32) @ level for modes in (identity, expression))
        triangles = triangles.reshape(-1, 3).astype(np.int32)
        return cls(mean[kept], triangles, identity, expression, names, np.searchsorted(kept, marks))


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
