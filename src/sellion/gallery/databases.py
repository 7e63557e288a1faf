"""All that differs between SQLite and PostgreSQL: connecting, locking, and giving space back."""

import os
import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from sqlalchemy import Connection, Engine, NullPool, create_engine, inspect, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from sellion.errors import GalleryError, import_extra
from sellion.gallery import schema
from sellion.gallery.refusals import MissingGalleryError

Location = str | os.PathLike[str]

_PATIENCE_SECONDS = 120  # for another process's lock
_WRITER_LOCK = int.from_bytes(b"sellion")
_URL_FORM = "postgresql://user:password@host/database, with any @ or ? in the password as %40 or %3F"


class Database(ABC):
    name: str  # for messages: it holds no password
    _engine: Engine
    _advice: str
    _compaction: str

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[Connection]:
        """Readers see one moment. Writers take turns, and what they wrote is on disk when this ends."""
        with self._connection() as connection:
            for statement in self._opening(write):
                connection.exec_driver_sql(statement)
            yield connection
            connection.commit()

    def compact(self) -> None:
        with self._connection() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(self._compaction)

    def holds_gallery(self, connection: Connection) -> bool:
        return inspect(connection).has_table(schema.header.name)

    def missing(self) -> MissingGalleryError:
        return MissingGalleryError(f"there is no gallery at {self.name}; check the location, or enrol someone there")

    def close(self) -> None:
        self._engine.dispose()

    @abstractmethod
    def make_room(self) -> None:
        """Readies the place for a gallery that may not exist yet."""

    @abstractmethod
    def _opening(self, write: bool) -> list[str]: ...

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:
            problem = str(getattr(error, "orig", error)).partition("\n")[0]  # later lines may quote rows
            raise GalleryError(f"{self.name}: {problem}; {self._advice}") from None


class Sqlite(Database):
    """A rollback journal, since a write-ahead log would keep deleted people for as long as anyone reads."""

    _advice = "check that this is a gallery, that you may use it and its folder, and that the disk has room"
    _compaction = "VACUUM"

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

    def _opening(self, write: bool) -> list[str]:
        return ["BEGIN IMMEDIATE" if write else "BEGIN"]

    def _connect(self) -> sqlite3.Connection:
        if not self._path.exists():
            raise self.missing()
        connection = sqlite3.connect(f"{sqlite_uri(self._path)}?mode=rw", uri=True, timeout=_PATIENCE_SECONDS)
        connection.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
        return connection


def sqlite_uri(path: PurePath) -> str:
    """SQLite takes no host in a URI, so a UNC path's server goes into its path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else "file:////" + uri.removeprefix("file://")


class Postgres(Database):
    _advice = "check the URL, that the server runs and has room, and that this user may use the database"
    _compaction = f"VACUUM FULL {', '.join(schema.metadata.tables)}"

    def __init__(self, text: str) -> None:
        try:
            url = make_url(text)
            # With a stray @, the driver would take part of the password for the host, and quote it.
            if url.get_backend_name() not in ("postgresql", "postgres") or re.search("[@?].*@", text):
                raise ValueError
        except (ArgumentError, ValueError):
            raise GalleryError(f"the gallery's URL can't be used; write it as {_URL_FORM}") from None
        import_extra("psycopg", "postgres")
        self.name = url.set(query={}).render_as_string(hide_password=True)
        url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
        self._engine = create_engine(
            url,
            isolation_level="READ COMMITTED",  # so that a writer sees what came before its turn
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={"prepare_threshold": None},  # prepared statements break when a newer release alters a table
        )

    def make_room(self) -> None:
        """The database is its administrator's to make."""

    def _opening(self, write: bool) -> list[str]:
        if write:
            return [f"SET LOCAL lock_timeout = '{_PATIENCE_SECONDS}s'", f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})"]
        return ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"]


def database_at(location: Location) -> Database:
    text = os.fspath(location)
    if not text:
        raise MissingGalleryError("the gallery's location is empty; give a path or a postgresql:// URL")
    return Postgres(text) if re.match(r"\s*[\w+]{2,}:/", text) else Sqlite(text)
