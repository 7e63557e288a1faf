"""What a gallery needs of a database. All that differs between SQLite and PostgreSQL is in their own two modules."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, inspect
from sqlalchemy.exc import DBAPIError

from sellion.errors import GalleryError
from sellion.gallery import schema
from sellion.gallery.refusals import BusyError, MissingGalleryError

Location = str | os.PathLike[str]


class Database(ABC):
    name: str  # for messages: it holds no password
    _engine: Engine
    _advice: str

    @contextmanager
    def transaction(self, write: bool, timeout: float) -> Iterator[Connection]:
        """Readers see one moment. Writers take turns, and what they wrote is on disk when this ends."""
        with self._connection() as connection:
            self._begin(connection, write, timeout)
            yield connection
            connection.commit()

    def holds_gallery(self, connection: Connection) -> bool:
        return inspect(connection).has_table(schema.header.name)

    def lay_out(self, connection: Connection) -> None:
        schema.metadata.create_all(connection, checkfirst=False)

    def missing(self) -> MissingGalleryError:
        return MissingGalleryError(f"there is no gallery at {self.name}; check the location, or enrol someone there")

    def busy(self) -> BusyError:
        return BusyError(f"{self.name} is locked by other work; try again when that has finished")

    def close(self) -> None:
        self._engine.dispose()

    @abstractmethod
    def make_room(self) -> None:
        """Readies the place for a gallery that may not exist yet."""

    @abstractmethod
    def compact(self, timeout: float) -> None:
        """Rewrites the tables, so that nothing erased stays in them. Raises GalleryError if anything may have."""

    @abstractmethod
    def repair(self, mend: bool, timeout: float) -> str | None:
        """Says what is wrong below the level of rows, if anything, and may mend it."""

    @abstractmethod
    def _begin(self, connection: Connection, write: bool, timeout: float) -> None: ...

    def _explained(self, error: Exception) -> GalleryError:
        problem = str(error).partition("\n")[0]  # later lines may quote rows
        return GalleryError(f"{self.name}: {problem}; {self._advice}")

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except (DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:
            raise self._explained(getattr(error, "orig", error)) from None
