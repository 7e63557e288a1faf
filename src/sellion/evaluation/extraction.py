"""Turns each scan into every method's template, once, and keeps them so that a stopped run resumes."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sellion import __version__
from sellion.batch import Progress, attempt, run_anywhere
from sellion.errors import NoFaceError, SellionError
from sellion.methods.template import Template
from sellion.model.model import Model
from sellion.recognizer import Recognizer
from sellion.registration.face import Face
from sellion.scans.calibration import find_calibration
from sellion.scans.camera import Calibration
from sellion.scans.reading import Reader
from sellion.scans.scan import Scan

Outcome = Template | SellionError

_COMMIT_EVERY = 16
_GLTF_BUFFERS = (".bin", ".glbin", ".glbuf")
_SCHEMA = """
    PRAGMA secure_delete = ON;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS outcomes (
        scan BLOB, method BLOB, template BLOB, reason TEXT, message TEXT, PRIMARY KEY (scan, method)
    );
"""


def _key(reader: Reader, path: Path) -> bytes:
    """A digest that changes with anything that could change the scan as read."""
    files, camera = [path], reader.camera
    if isinstance(camera, str | os.PathLike):
        files.append(Path(camera))
    elif camera is None and (beside := find_calibration(path)):
        files.append(beside)
    if path.suffix.lower() == ".raw":
        files.append(path.with_name(f"{path.stem}_metadata.csv"))
    elif path.suffix.lower() == ".gltf":
        files += sorted(file for file in path.parent.glob("*") if file.suffix.lower() in _GLTF_BUFFERS)
    lens = camera if isinstance(camera, str | os.PathLike | None) else Calibration.of(camera)
    state = [__version__, reader.unit, lens, reader.mirrored, *map(_stamp, files)]
    return hashlib.sha256(ascii(state).encode()).digest()


@dataclass(frozen=True)
class _Job:
    """Holds the methods by name, so that a cluster is sent each model's file and nothing derived from it."""

    methods: Sequence[tuple[str, Model]]
    reader: Reader

    @cached_property
    def recognizers(self) -> list[Recognizer]:
        return [Recognizer(name, model) for name, model in self.methods]

    def __call__(self, files: tuple[Path, ...]) -> list[Outcome]:
        subject = attempt(self.reader.together, files)
        if isinstance(subject, SellionError):
            return [subject] * len(self.methods)
        if not isinstance(subject, Scan):  # a burst is read anew for each method, so that it is never held whole
            return [attempt(lambda each: each.extract(self.reader.together(files)), each) for each in self.recognizers]
        faces: dict[int, Face | SellionError] = {}  # found once under each model

        def extract(each: Recognizer) -> Outcome:
            if each.method.finds_face:
                return attempt(each.extract, subject)
            if id(each.model) not in faces:
                faces[id(each.model)] = attempt(each.register, subject)
            return face if isinstance(face := faces[id(each.model)], SellionError) else attempt(each.extract, face)

        return list(map(extract, self.recognizers))


def extract_all(
    scans: Sequence[tuple[Path, ...]],
    recognizers: Sequence[Recognizer],
    reader: Reader,
    cache: Path | None = None,
    progress: Progress | None = None,
    scheduler: str | None = None,
) -> list[list[Outcome]]:
    """For each scan, which is a file or a burst of them, each recognizer's template or error."""
    paths, reader = [tuple(path.absolute() for path in files) for files in scans], reader.portable()
    with _opened(cache) as store:
        keys = [b"".join(_key(reader, path) for path in files) for files in paths]
        # Templates of scans that were changed or withdrawn don't linger.
        gone = {key for (key,) in store.execute("SELECT scan FROM outcomes")} - set(keys)
        store.executemany("DELETE FROM outcomes WHERE scan = ?", [(key,) for key in gone])
        outcomes = [_recall(store, key, recognizers) for key in keys]
        due = [scan for scan, known in enumerate(outcomes) if len(known) < len(recognizers)]
        job = _Job([(each.name, each.model) for each in recognizers], reader)
        for done, found in enumerate(run_anywhere(job, [paths[scan] for scan in due], "Scans", progress, scheduler)):
            outcomes[due[done]] = found
            for recognizer, outcome in zip(recognizers, found, strict=True):
                _keep(store, keys[due[done]], recognizer, outcome)
            if done % _COMMIT_EVERY == 0:
                store.commit()
    return outcomes


@contextmanager
def _opened(cache: Path | None) -> Iterator[sqlite3.Connection]:
    if cache:
        cache.touch(0o600)  # SQLite gives its journal the same mode
        cache.chmod(0o600)
    try:
        with closing(sqlite3.connect(cache or ":memory:")) as store:
            store.executescript(_SCHEMA)
            try:
                yield store
            finally:
                store.commit()
    except sqlite3.Error as error:
        raise SellionError(
            f"{cache}: {error}; check the free space and that no other run uses it, or delete it to start afresh"
        ) from error


def _recall(store: sqlite3.Connection, key: bytes, recognizers: Sequence[Recognizer]) -> list[Outcome]:
    rows = store.execute("SELECT method, template, reason, message FROM outcomes WHERE scan = ?", (key,))
    known = {
        method: Template(method, template) if template else NoFaceError(message, reason)
        for method, template, reason, message in rows
    }
    return [known[each.fingerprint] for each in recognizers if each.fingerprint in known]


def _keep(store: sqlite3.Connection, key: bytes, recognizer: Recognizer, outcome: Outcome) -> None:
    """A scan that couldn't be read is not kept, since the cause may lie outside the file."""
    statement = "INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?)"
    if isinstance(outcome, Template):
        store.execute(statement, (key, recognizer.fingerprint, outcome.data, None, None))
    elif isinstance(outcome, NoFaceError):
        store.execute(statement, (key, recognizer.fingerprint, None, outcome.reason, str(outcome)))


def _stamp(path: Path) -> tuple[object, ...]:
    """The change time also moves when a copy keeps the old size and modification time."""
    try:
        status = path.stat()
    except (OSError, ValueError):  # reading will report it
        return (str(path),)
    return str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
