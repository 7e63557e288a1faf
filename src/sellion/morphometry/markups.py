"""Point lists in 3D Slicer's .mrk.json.

Slicer takes a mesh file's coordinates to be LPS, so points in a mesh's own frame are written as LPS.
"""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from sellion.errors import DatasetError

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_INTO_LPS = {"LPS": [1, 1, 1], "RAS": [-1, -1, 1]}


def write_markups(path: Path, points: Mapping[str, np.ndarray], filled: Collection[str] = ()) -> None:
    controls = [
        {
            "id": str(number),
            "label": name,
            "description": "filled in" if name in filled else "measured",
            "position": point.round(4).tolist(),
            "positionStatus": "defined",
        }
        for number, (name, point) in enumerate(points.items(), 1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": controls}
    path.write_text(json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=1))


def read_markups(path: Path) -> list[tuple[str, np.ndarray]]:
    """The label and LPS position of each point that has been placed."""
    try:
        return [
            (point["label"], np.array(point["position"], float) * _INTO_LPS[markup.get("coordinateSystem", "LPS")])
            for markup in json.loads(path.read_bytes())["markups"]
            for point in markup["controlPoints"]
            if point.get("positionStatus", "defined") == "defined"
        ]
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise DatasetError(
            f"{path} can't be read as a point list ({error}); save it from Slicer as .mrk.json"
        ) from None
