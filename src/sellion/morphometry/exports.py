"""The landmarks of many faces, in the text forms that morphometrics programs read."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np


def write_tps(path: Path, faces: Mapping[str, np.ndarray]) -> None:
    """As tpsDig writes three dimensions, and geomorph's `readland.tps` reads them."""
    lines = []
    for label, points in zip(_labels(faces), faces.values(), strict=True):
        lines += [f"LM3={len(points)}", *(f"{x:.4f} {y:.4f} {z:.4f}" for x, y, z in points), f"ID={label}", "SCALE=1"]
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def write_morphoj(path: Path, faces: Mapping[str, np.ndarray]) -> None:
    """A line for each face: its label, and x, y and z of each landmark, with tabs between."""
    rows = zip(_labels(faces), faces.values(), strict=True)
    path.write_text(
        "".join("\t".join([label, *map("{:.4f}".format, points.ravel())]) + "\n" for label, points in rows), "utf-8"
    )


def _labels(faces: Mapping[str, np.ndarray]) -> list[str]:
    """Neither form has quotes, so whatever might part a label, or start a formula, becomes an underscore."""
    labels: dict[str, None] = {}
    for name in faces:
        label = re.sub(r"^-|[^\w.-]", "_", name)
        while label in labels:
            label += "_"
        labels[label] = None
    return list(labels)
