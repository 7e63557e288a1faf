"""Tables of landmarks: a row per scan, with its path and columns such as pronasale_x."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sellion.errors import DatasetError
from sellion.model.parts import LANDMARKS
from sellion.scans.tables import read_table, resolve_path


def columns_of(landmarks: Iterable[str]) -> list[str]:
    return [f"{name}_{axis}" for name in landmarks for axis in "xyz"]


def point_from(cells: list[str], table: Path, name: str) -> np.ndarray:
    try:
        return np.asarray_chkfinite([cell.replace(",", ".").replace("\N{MINUS SIGN}", "-") for cell in cells], float)
    except ValueError as error:
        raise DatasetError(f"{table}: {name} are {cells}; give three numbers") from error


def read_landmarks(table: Path, scans: list[Path]) -> dict[Path, dict[str, np.ndarray]]:
    """The landmarks of each scan that has some. A row names its scan by a path, or by a file name that only one has."""
    by_path = {scan.resolve(): scan for scan in scans}
    found = {}
    for row in read_table(table, required=("path",)):
        written, beside = row["path"], resolve_path(table, row["path"])
        matches = [by_path[place] for place in (beside.resolve(), Path(written).resolve()) if place in by_path][:1]
        if not matches and written == beside.name:
            matches = [scan for scan in scans if scan.name == written]
        if len(matches) > 1:
            raise DatasetError(f"{table}: several scans are called {written}; give its folder too")
        if not any(row.get(column) for column in columns_of(LANDMARKS)) or not written:  # such as a row of units
            continue
        if not matches and not beside.exists():
            raise DatasetError(f"{table}: there is no scan {written}; give its path from the table's folder")
        points = {}
        for name in LANDMARKS:
            cells = [row.get(f"{name}_{axis}", "") for axis in "xyz"]
            if any(cells):
                points[name] = point_from(cells, table, f"{name}_x, _y and _z of {written}")
        if matches and points:
            found[matches[0]] = points
    if not found:
        raise DatasetError(
            f"{table} has landmarks for none of the scans; it needs path, and columns such as pronasale_x"
        )
    return found
