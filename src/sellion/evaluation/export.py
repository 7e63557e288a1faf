"""Writes the list of scans, and a method's scores in bob's CSV and BEE's .mtx forms."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path

import numpy as np

from sellion.errors import DatasetError
from sellion.evaluation.bee import GENUINE, IGNORED, IMPOSTOR, write_matrix, write_sigset
from sellion.evaluation.listing import Listing
from sellion.evaluation.scorers import Scorer, blocks
from sellion.scans.tables import guarded, write_table

_SIGSET, _SEARCHES = "scans.xml", ".gallery.csv"
_FAILED = -1e38
_HEADER = b"probe_template_id,probe_subject_id,bio_ref_template_id,bio_ref_subject_id,score\n"


def write_scans(path: Path, listing: Listing, split: tuple[np.ndarray, np.ndarray]) -> None:
    """The order of every matrix. Numbers start at 1, so that a file counted from 0 is refused and not misread."""
    gallery = set(listing.gallery.tolist())
    columns = [column for column in listing.groups if column not in ("number", "split")]
    sides = dict.fromkeys(split[0].tolist(), "dev") | dict.fromkeys(split[1].tolist(), "eval")
    rows = (
        [
            scan + 1,
            name,
            entry.person,
            "gallery" if scan in gallery else "probe",
            *map(entry.conditions.get, columns),
            sides.get(scan),
        ]
        for scan, (name, entry) in enumerate(zip(listing.names, listing.entries, strict=True))
    )
    write_table(path, ["number", "path", "person", "role", *columns, "split"], rows)


def clear_earlier(out: Path, keep: list[Path]) -> None:
    """Removes an earlier run's plots and scores, which may not fit the new list of scans, unless they are inputs."""
    if not (out / "metrics.json").exists():
        return
    stale = [*out.glob("plots/scores-*.pdf"), *out.glob("plots/roc-mask-*.pdf")]
    for matrix in out.glob("scores/*.mtx"):
        pairs, searches = matrix.with_suffix(".csv"), matrix.with_suffix(_SEARCHES)
        if searches.exists() or (pairs.exists() and matrix.name.startswith(("default", "histogram", "pca"))):
            stale += [matrix, pairs, searches]
    inputs = {path.resolve() for path in keep}
    for path in stale:
        if path.resolve() not in inputs:
            path.unlink(missing_ok=True)


def write_truth(folder: Path, listing: Listing) -> None:
    """The sigset and the mask that other tools need beside a .mtx file. The mask selects each pair once."""
    folder.mkdir(exist_ok=True)
    write_sigset(folder / _SIGSET, [entry.person for entry in listing.entries], listing.names)
    every, people = np.arange(len(listing)), listing.people

    def cells(rows: slice) -> np.ndarray:
        kinds = np.where(people[rows, None] == people, np.uint8(GENUINE), np.uint8(IMPOSTOR))
        return np.where(every[rows, None] > every, kinds, np.uint8(IGNORED))

    write_matrix(folder / "mask.mtx", _SIGSET, len(every), map(cells, blocks(len(every), len(every))), is_mask=True)


def file_stems(methods: Iterable[str]) -> dict[str, str]:
    """A name for each method's files, which differs from the others' on any file system."""
    stems: dict[str, str] = {}
    for method in methods:
        stem = re.sub(r"[^\w.=-]+", "_", method)[:60].strip("_.") or "method"
        taken = {"mask", *(each.casefold() for each in stems.values())}
        stems[method] = next(n for n in chain([stem], (f"{stem}-{i}" for i in count(2))) if n.casefold() not in taken)
    return stems


def require_unused(folder: Path, stems: Iterable[str], inputs: Iterable[Path]) -> None:
    written = {(folder / f"{stem}{suffix}").resolve() for stem in stems for suffix in (".mtx", ".csv", _SEARCHES)}
    for path in inputs:
        if path.resolve() in written:
            raise DatasetError(f"{path}: the export would overwrite it; move it, or write elsewhere").mended_by("out")


def write_scores(folder: Path, stem: str, listing: Listing, scorer: Scorer) -> None:
    every = np.arange(len(listing))
    matrix = (scorer.scores(every[rows], every) for rows in blocks(len(every), len(every)))
    write_matrix(folder / f"{stem}.mtx", _SIGSET, len(every), matrix)
    _write_rows(folder / f"{stem}.csv", listing, every, _each_pair_once(every, scorer))
    _write_searches(folder / f"{stem}{_SEARCHES}", listing, scorer)


def _each_pair_once(every: np.ndarray, scorer: Scorer) -> Iterator[tuple[int, np.ndarray]]:
    for rows in blocks(len(every), len(every)):
        for probe, scores in zip(every[rows], scorer.scores(every[rows], every[: rows.stop]), strict=True):
            yield probe, scores[:probe]


def _write_searches(path: Path, listing: Listing, scorer: Scorer) -> None:
    """For bob's CMC, which needs a genuine score for every probe and would give a NaN the first rank."""
    gallery = listing.gallery[np.argsort(listing.people[listing.gallery], kind="stable")]
    starts = np.unique(listing.people[gallery], return_index=True)[1]
    probes = listing.probes[np.isin(listing.people[listing.probes], listing.people[gallery])]

    def rows() -> Iterator[tuple[int, np.ndarray]]:
        for some in blocks(len(probes), len(gallery)):
            best = np.fmax.reduceat(scorer.scores(probes[some], gallery), starts, 1)
            yield from zip(probes[some], np.fmax(best, _FAILED), strict=True)

    _write_rows(path, listing, gallery[starts], rows())


def _write_rows(path: Path, listing: Listing, references: np.ndarray, rows: Iterable[tuple[int, np.ndarray]]) -> None:
    """Each probe's scores against the first so many references. Nine digits give back the very float32."""
    labels = [_cells(scan + 1, entry.person).replace(b"%", b"%%") for scan, entry in enumerate(listing.entries)]
    endings = [b"", *(labels[reference] + b"%.9g\n" for reference in references)]
    with path.open("wb") as file:
        file.write(_HEADER)
        for probe, scores in rows:
            file.write(labels[probe].join(endings[: len(scores) + 1]) % tuple(scores.tolist()))


def _cells(number: int, person: str) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow([number, guarded(person), ""])
    return line.getvalue().removesuffix("\r\n").encode(errors="backslashreplace")
