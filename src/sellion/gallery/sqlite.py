"""A gallery in an SQLite file."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path, PurePath
from typing import Any

from sqlalchemy import Connection, NullPool, create_engine, inspect

from sellion.errors import GalleryError
from sellion.gallery import schema
from sellion.gallery.database import Database
from sellion.gallery.refusals import DamagedError

_TURN_SECONDS = 0.1  # the longest that a waiting writer keeps readers out
_LONGEST_GAP = 10_000  # of ids that are tried one by one
_EVEN_IF_CUT_SHORT = "PRAGMA writable_schema = ON"  # or else SQLite reads nothing of a file that has lost pages


class Sqlite(Database):
    """A rollback journal, since a write-ahead log would keep deleted people for as long as anyone reads."""

    _advice = "check that this is a gallery, that you may use it and its folder, and that the disk has room"

    def __init__(self, path: str) -> None:
        self.name, self._path = path, Path(path).expanduser().absolute()
        # No connection is kept, so a file that was replaced or removed is never answered from.
        self._engine = create_engine("sqlite://", creator=self._connect, poolclass=NullPool, hide_parameters=True)

    def holds_gallery(self, connection: Connection) -> bool:
        tables = inspect(connection).get_table_names()
        if tables and schema.header.name not in tables:
            raise GalleryError(f"{self.name} is another program's database; give a gallery's path, or a new one")
        return bool(tables)

    def make_room(self) -> None:
        try:
            if not self._path.exists():
                self._path.touch(0o600)
            elif self._path.is_file() and not self._path.stat().st_size:
                self._path.chmod(0o600)
        except OSError as error:
            raise GalleryError(f"can't create {self.name}: {error.strerror}; check its folder") from None

    def compact(self, timeout: float) -> None:
        with self._connection() as connection:
            _prepare(file := _driver(connection), timeout)
            file.execute("VACUUM")

    def repair(self, mend: bool, timeout: float) -> str | None:
        with self._connection() as connection:
            if _is_sound(file := _driver(connection), timeout):
                return None
            if not mend:
                return "pages of the file are damaged"
            file.execute(_EVEN_IF_CUT_SHORT)
            aside = self._set_aside()  # before the lock, which closing any other handle on the file would drop
            file.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
            with (
                tempfile.TemporaryDirectory(dir=self._path.parent) as folder,
                closing(sqlite3.connect(Path(folder, "rebuilt.db"))) as rebuilt,
            ):
                _salvage(file, rebuilt)
                rebuilt.backup(file)
        return f"pages of the file were damaged, and it was rebuilt; remove the original, {aside}, when all is well"

    def _set_aside(self) -> Path:
        """A private copy, from which a recovery tool may get more."""
        names = (self._path.with_name(f"{self._path.name}.damaged-{number}") for number in count(1))
        aside = next(name for name in names if not name.exists())
        aside.touch(0o600)
        return shutil.copyfile(self._path, aside)

    def _begin(self, connection: Connection, write: bool, timeout: float) -> None:
        file, deadline = _driver(connection), time.monotonic() + timeout
        # A writer that waits at its commit for a long reader shuts out all new readers. So it waits here, in turns.
        while write and not _is_idle(file):
            if time.monotonic() > deadline:
                raise self.busy()
            time.sleep(2 * _TURN_SECONDS)
        if not write:
            file.execute(_EVEN_IF_CUT_SHORT)
        _prepare(file, timeout)
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def _explained(self, error: Exception) -> GalleryError:
        if is_malformed(error):
            return DamagedError(f"{self.name} is damaged")
        return self.busy() if _code(error) == sqlite3.SQLITE_BUSY else super()._explained(error)

    def _connect(self) -> sqlite3.Connection:
        if not self._path.exists():
            raise self.missing()
        file = sqlite3.connect(f"{sqlite_uri(self._path)}?mode=rw", uri=True, timeout=_TURN_SECONDS)
        file.text_factory = lambda data: data.decode(errors="replace")  # damage can make any cell pass for text
        return file


def sqlite_uri(path: PurePath) -> str:
    """SQLite takes no host in a URI, so a UNC path's server goes into its path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else "file:////" + uri.removeprefix("file://")


def is_malformed(error: BaseException | None) -> bool:
    return _code(error) == sqlite3.SQLITE_CORRUPT


def _code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


def _prepare(file: sqlite3.Connection, timeout: float) -> None:
    file.executescript(
        f"PRAGMA busy_timeout = {round(1000 * timeout)};"
        "PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON"
    )


def _is_idle(file: sqlite3.Connection) -> bool:
    try:
        file.executescript("BEGIN EXCLUSIVE; ROLLBACK")
    except sqlite3.OperationalError as error:
        if _code(error) != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


def _is_sound(file: sqlite3.Connection, timeout: float) -> bool:
    try:
        _prepare(file, timeout)
        return file.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
    except sqlite3.DatabaseError as error:
        if not is_malformed(error):
            raise
        return False


def _salvage(damaged: sqlite3.Connection, rebuilt: sqlite3.Connection) -> None:
    """Copies every row that can still be read, and makes the indexes anew."""
    parts = damaged.execute("SELECT type, name, sql FROM sqlite_master WHERE name LIKE 'sellion%'").fetchall()
    for _, _, definition in parts:
        rebuilt.execute(definition)
    for kind, name, _ in parts:
        if kind == "table":
            places = ", ".join("?" for _ in rebuilt.execute("SELECT * FROM pragma_table_info(?)", [name]))
            table = '"{}"'.format(name.replace('"', '""'))
            rebuilt.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({places})", _readable_rows(damaged, table))
    rebuilt.commit()


def _readable_rows(file: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    """A walk through the table stops at a damaged page, so the rows beyond are asked for one by one."""
    with suppress(sqlite3.DatabaseError):
        yield from file.execute(f"SELECT * FROM {table}")
        return
    number = last = 0
    while number < 2**62:
        number += 1
        with suppress(sqlite3.DatabaseError):
            for row in file.execute(f"SELECT * FROM {table} WHERE rowid = ?", [number]).fetchall():
                last = number
                yield row
        if number - last > _LONGEST_GAP:  # as expired decisions leave
            try:
                [(following,)] = file.execute(f"SELECT min(rowid) FROM {table} WHERE rowid > ?", [number])
            except sqlite3.DatabaseError:
                number *= 2
                continue
            if following is None or following <= number:
                return
            number = last = following - 1
