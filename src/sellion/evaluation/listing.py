"""The scans under test: their order and names, their conditions, and which of them are the gallery."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

from sellion.errors import DatasetError
from sellion.model.model import Model
from sellion.scans.datasets import Entry
from sellion.scans.folders import natural_key
from sellion.scans.tables import read_table

_MOST_LABELS = 100


class Listing:
    """A data set without its training scans. Everywhere else in the package, a scan is its index here.

    With `bursts`, a scan may be several files, and goes by the name of the first.
    """

    def __init__(
        self, entries: Sequence[Entry], folder: Path, conditions: Path | None = None, bursts: int | str | None = None
    ) -> None:
        tested: dict[Path, Entry] = {}
        for entry in entries:  # a file listed as both gallery and probe would be matched against itself
            if entry.role != "train" and (entry.path not in tested or entry.role == "gallery"):
                tested[entry.path] = entry
        self.entries = list(tested.values())
        self.names = [_name(entry.path, folder) for entry in self.entries]
        self.files: list[tuple[Path, ...]] = [(entry.path,) for entry in self.entries]
        self._unmatched = self._add_conditions(conditions) if conditions and self.entries else []
        self._has_roles = any(entry.role == "gallery" for entry in self.entries)
        self.singles, self.members = self, [[scan] for scan in range(len(self))]  # before any are joined
        if bursts:
            self.singles = copy(self)
            self._join(bursts if isinstance(bursts, str) else int(bursts))
        self.people = np.unique([entry.person for entry in self.entries], return_inverse=True)[1]
        counts = np.bincount(self.people)
        if len(counts) < 2 or counts.max() < 2:
            raise DatasetError(
                f"{folder}: it has {len(self)} test scans{', once joined into bursts,' * bool(bursts)} of"
                f" {len(counts)} people;"
                " give two people or more, and two scans or more of at least one"
            )
        self._training = [entry for entry in entries if entry.role == "train"]
        self.gallery = np.array(self._gallery())
        self.probes = np.setdiff1d(np.arange(len(self)), self.gallery)

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def groups(self) -> dict[str, dict[str, np.ndarray]]:
        """The scans with each label, by column."""
        return {column: labels for column, labels in self._labels.items() if len(labels) <= _MOST_LABELS}

    def find(self, written: str, source: Path, by_file_name: bool = False) -> int | None:
        """The scan that a path in the file `source` names: with more or fewer folders in front, or no suffix.

        `by_file_name` allows other folders altogether, for lists that come with a database.
        """
        parts = _parts(written)
        for index, tail in [(self._wholes, parts), (self._tails, parts)] + [
            (self._tails if by_file_name else self._wholes, parts[start:]) for start in range(1, len(parts))
        ]:
            if found := index.get(tail) or index.get((*tail[:-1], tail[-1].removesuffix(".gz"))):
                if len(found) == 1:
                    return found[0]
                if tail == parts:
                    some = " and ".join(self.names[scan] for scan in found[:2])
                    raise DatasetError(f"{source}: {written!r} fits both {some}; write the path as in scans.csv")
        return None

    def notes(self, models: Collection[Model]) -> list[str]:
        """What qualifies the figures."""
        notes, people = [], dict.fromkeys(entry.person for entry in self.entries)
        if self._training:
            notes.append(f"Scans marked for training are left out: {len(self._training)}.")
        if shared := sorted({entry.person for entry in self._training} & people.keys()):
            notes.append(f"The training and test scans share people: {some(shared)}.")
        if known := [person for person in people if any(model.was_trained_on(person) for model in models)]:
            notes.append(f"By their names, a model was trained on people under test: {some(known)}.")
        if self._unmatched:
            notes.append(f"Rows of the conditions table name no test scan: {some(self._unmatched)}.")
        if fine := [column for column in self._labels if column not in self.groups]:
            notes.append(f"Columns with over {_MOST_LABELS} labels are not broken down: {some(fine)}.")
        if not self._has_roles:
            other = [self.entries[scan].person for scan in self.gallery if not is_neutral(self.entries[scan])]
            if len(other) == len(self.gallery):
                notes.append("No scan is labelled neutral, so the gallery is each person's first scan.")
            elif other:
                notes.append(f"People with no neutral scan have their first scan in the gallery: {some(other)}.")
        return notes

    def _gallery(self) -> list[int]:
        return [scan for scan, entry in enumerate(self.entries) if entry.role == "gallery"] or first_neutral(
            self.entries
        )

    def _join(self, bursts: int | str) -> None:
        """Joins one person's scans: so many probes at a time, each folder, or those with one label in a column."""
        gallery = set(self._gallery())
        counters: dict[str, Iterator[int]] = defaultdict(count)
        joined: dict[object, list[int]] = defaultdict(list)
        for scan, entry in enumerate(self.entries):
            if isinstance(bursts, int):
                label: object = None if scan in gallery else next(counters[entry.person]) // bursts
            else:
                label = entry.path.parent if bursts == "folder" else entry.conditions.get(bursts.lower())
            joined[scan if label is None else (entry.person, entry.role, label)].append(scan)
        if len(joined) == len(self.entries) and bursts != 1:
            raise DatasetError(
                f"bursts by {bursts!r} join no scans; give a number of probes, folder, or the name of a column"
            ).mended_by("bursts")
        entries = []
        for first, *rest in joined.values():
            labels = self.entries[first].conditions.items()
            shared = {
                k: v for k, v in labels if k != "burst" and all(self.entries[i].conditions.get(k) == v for i in rest)
            }
            is_enrolled = isinstance(bursts, int) and first in gallery
            entries.append(
                replace(
                    self.entries[first], conditions=shared, role="gallery" if is_enrolled else self.entries[first].role
                )
            )
        self.members = list(joined.values())
        self.files = [tuple(self.entries[scan].path for scan in scans) for scans in self.members]
        self.entries, self.names = entries, [self.names[scans[0]] for scans in joined.values()]
        for index in ("_wholes", "_tails"):
            vars(self).pop(index, None)

    @cached_property
    def _labels(self) -> dict[str, dict[str, np.ndarray]]:
        columns: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        spellings: dict[tuple[str, str], str] = {}  # "Smile" and "smile" are one label, spelt as it first came
        for index, entry in enumerate(self.entries):
            for column, label in entry.conditions.items():
                spelling = spellings.setdefault((column, unicodedata.normalize("NFC", label).casefold()), label)
                columns[column][spelling].append(index)
        return {
            column: {label: np.array(labels[label]) for label in sorted(labels, key=natural_key)}
            for column, labels in columns.items()
        }

    @cached_property
    def _wholes(self) -> dict[tuple[str, ...], list[int]]:
        return self._index(tails=False)

    @cached_property
    def _tails(self) -> dict[tuple[str, ...], list[int]]:
        return self._index(tails=True)

    def _index(self, tails: bool) -> dict[tuple[str, ...], list[int]]:
        index = defaultdict(list)
        for scan, name in enumerate(self.names):
            *folders, file = _parts(name)
            for form in {file, file.removesuffix(".gz"), os.path.splitext(file.removesuffix(".gz"))[0]}:  # noqa: PTH122
                for start in range(len(folders) + 1 if tails else 1):
                    index[(*folders[start:], form)].append(scan)
        return index

    def _add_conditions(self, table: Path) -> list[str]:
        """Labels scans by path, or all of a person's. Returns what the table names that isn't here."""
        rows = read_table(table, required=())
        key = next((key for key in ("path", "person") if rows and key in rows[0]), None)
        if key is None:
            raise DatasetError(f"{table}: no rows under a column named path or person; make its first row the header")
        by_person = defaultdict(list)
        for index, entry in enumerate(self.entries):
            by_person[entry.person].append(index)
        added: dict[int, dict[str, str]] = defaultdict(dict)
        unmatched = []
        for row in rows:
            if key == "person":
                scans = by_person[unicodedata.normalize("NFC", row[key])]
            else:
                scans = [] if (found := self.find(row[key], table)) is None else [found]
            if not scans:
                unmatched.append(row[key])
            labels = {name: row[name] for name in row if row[name] and name not in ("path", "person", "role", "number")}
            for scan in scans:
                for column, label in labels.items():
                    if added[scan].setdefault(column, label) != label:
                        raise DatasetError(f"{table}: {row[key]} has two labels for {column}; keep one")
        if not added:
            example = self.names[0] if key == "path" else self.entries[0].person
            raise DatasetError(f"{table}: it labels no scan of the data set; write each {key} like {example!r}")
        for scan, labels in added.items():
            self.entries[scan] = replace(self.entries[scan], conditions={**self.entries[scan].conditions, **labels})
        return unmatched


def first_neutral(entries: Sequence[Entry]) -> list[int]:
    """The index of each person's first neutral scan, or else their first. Numbers in paths sort as numbers."""
    free = [index for index, entry in enumerate(entries) if entry.role != "probe"] or range(len(entries))
    chosen: dict[str, int] = {}
    for index in sorted(free, key=lambda index: (not is_neutral(entries[index]), natural_key(entries[index].path))):
        chosen.setdefault(entries[index].person, index)
    return sorted(chosen.values())


def is_neutral(entry: Entry) -> bool:
    return any(entry.conditions.get(column, "").lower() == "neutral" for column in ("expression", "condition"))


def _name(path: Path, folder: Path) -> str:
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()


def _parts(path: str) -> tuple[str, ...]:
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".")) or ("",)


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
