"""Lists the labelled scans of a data set."""

import os
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sellion.errors import DatasetError, ScanError
from sellion.scans.databases import DATABASES
from sellion.scans.folders import scan_files
from sellion.scans.tables import read_table, resolve_path

_ROLES = ("gallery", "probe", "train")
_LAYOUTS = "give a folder with a folder of scans per person, or a CSV with the columns path and person"
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_MOST_NUMBERED_LABELS, _MOST_LABELS = 20, 100


@dataclass(frozen=True)
class Entry:
    """One scan of a data set. `role` is "gallery", "probe", "train" or None."""

    path: Path
    person: str
    role: str | None = None
    conditions: Mapping[str, str] = field(default_factory=dict)


def list_dataset(path: str | os.PathLike[str]) -> list[Entry]:
    """The scans of a manifest in its own order, or those of a folder in natural order. Raises DatasetError.

    A folder holds `manifest.csv`, a known database, or a folder per person.
    """
    path = Path(path)
    if (path / "manifest.csv").is_file():
        path /= "manifest.csv"
    if path.is_dir():
        try:
            files = scan_files([path])
        except ScanError as error:
            raise DatasetError(str(error)) from error
        entries = _database(files) or _folder_per_person(path, files)
    elif not path.exists():
        raise DatasetError(f"{path}: there is no such file or folder; {_LAYOUTS}")
    elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
        entries = _manifest(path)
    else:
        raise DatasetError(f"{path}: this is not a data set; {_LAYOUTS}")
    if not entries:
        raise DatasetError(f"{path}: it holds no scans; {_LAYOUTS}")
    return entries


def _database(files: list[Path]) -> list[Entry]:
    """The entries of the database that most of the files are named for, if any."""
    absolute = [file.absolute() for file in files]
    for name, label_of in DATABASES.items():
        labels = [label_of(file) for file in absolute]
        if 2 * labels.count(None) >= len(files):
            continue
        if None in labels:
            stray = files[labels.index(None)]
            raise DatasetError(
                f"{stray}: it is not named as the {name} scans around it are; move it, or use a manifest"
            )
        pairs = zip(files, labels, strict=True)
        return [Entry(file, its.person, its.role, its.conditions) for file, its in pairs if its and not its.skip]
    return []


def _folder_per_person(folder: Path, files: list[Path]) -> list[Entry]:
    places = [file.relative_to(folder).parts for file in files]
    if all(place[0] == "subjects" and len(place) > 2 for place in places):  # Headspace
        places = [place[1:] for place in places]
    for file, place in zip(files, places, strict=True):
        if len(place) == 1:
            raise DatasetError(f"{file}: it is in no person's folder; {_LAYOUTS}")
    return [Entry(file, _name(place[0])) for file, place in zip(files, places, strict=True)]


def _manifest(table: Path) -> list[Entry]:
    rows = read_table(table)
    columns = [name for name in (rows[0] if rows else ()) if name not in ("path", "person", "role")]
    labels = [name for name in columns if name == "burst" or _holds_labels(name, {row[name] for row in rows} - {""})]
    entries: dict[tuple[Path, str | None], Entry] = {}
    owners: dict[Path, str] = {}
    for row in rows:
        if not row["path"] or not row["person"]:
            known = next(value for value in row.values() if value) if any(row.values()) else ""
            raise DatasetError(f"{table}: the row with {known!r} lacks its path or person; fill it in or delete it")
        role = row.get("role", "").lower() or None
        if role is not None and role not in _ROLES:
            raise DatasetError(f"{table}: {row['path']} has the role {role!r}; use gallery, probe or train, or none")
        file, person = resolve_path(table, row["path"]), _name(row["person"])
        if owners.setdefault(file, person) != person:
            raise DatasetError(f"{table}: {row['path']} is listed for both {owners[file]} and {person}; keep one")
        # A repeated row counts once: a scan matched against itself would flatter every result.
        entries.setdefault((file, role), Entry(file, person, role, {name: row[name] for name in labels if row[name]}))
    return list(entries.values())


def _name(written: str) -> str:
    """One spelling for names that look the same, lest one person be taken for two."""
    return unicodedata.normalize("NFC", written).replace("\N{NO-BREAK SPACE}", " ")


def _holds_labels(name: str, values: set[str]) -> bool:
    """Whether a column sorts scans into groups, unlike measurements, serial numbers and notes."""
    numbers = [found for found in map(_NUMBER.fullmatch, values) if found]
    if re.search(r"(^|[_ .])[xyz](_mm)?$", name) or any(found[1] or found[2] for found in numbers):
        return False
    return len(numbers) <= _MOST_NUMBERED_LABELS and len(values) <= _MOST_LABELS
