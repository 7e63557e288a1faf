"""Opens, creates and upgrades a gallery's tables, and checks its format and key at every transaction."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, insert, select, text

from sellion.errors import GalleryError
from sellion.gallery import schema
from sellion.gallery.cipher import SALT_BYTES, Cipher
from sellion.gallery.database import Database, Location
from sellion.gallery.migration import Format1Records, PlainFormat1, migrate
from sellion.gallery.postgres import Postgres
from sellion.gallery.records import Records
from sellion.gallery.refusals import MissingGalleryError
from sellion.gallery.sqlite import Sqlite

DEFAULT_TIMEOUT = 120.0

log = logging.getLogger("sellion.gallery")


class Store:
    def __init__(self, location: Location, key: str | None, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.database, self.key, self.timeout = _database_at(location), key, timeout
        self._cipher: Cipher | None = None
        self._found = False

    def exists(self) -> bool:
        try:
            with self.transaction(any_format=True):
                return True
        except MissingGalleryError:
            return False

    def ping(self, timeout: float) -> None:
        """Raises GalleryError unless every table can be read."""
        with self.transaction(timeout=timeout) as records:
            for table in schema.metadata.tables.values():
                records.connection.execute(select(table).limit(1)).all()

    @contextmanager
    def transaction(
        self, *, write: bool = False, create: bool = False, any_format: bool = False, timeout: float | None = None
    ) -> Iterator[Records]:
        """With `create`, a missing gallery comes into being together with what the transaction writes.

        An older format is migrated first, unless the caller can read `any_format`.
        """
        if create:
            if self.key == "" and not self.exists():  # most likely a secret that failed to load
                raise GalleryError("the key is empty; set SELLION_KEY to encrypt the new gallery, or else unset it")
            self.database.make_room()
        for _ in range(3):  # a snapshot from just before another's migration sees no header
            with self.database.transaction(write or create, timeout or self.timeout) as connection:
                if (create or not self._found) and not self.database.holds_gallery(connection):
                    if not create:
                        raise self.database.missing()
                    self._lay_out(connection)
                records = self._records(connection)
                if records and (records.is_current or any_format):
                    yield records
                    break
            if records:
                self._migrate()
        else:
            raise self._lost_header()
        self._found = True

    def _migrate(self) -> None:
        try:
            with self.transaction(write=True, any_format=True) as old:
                if not old.is_current and self._cipher:
                    log.warning("bringing the gallery up to format %d, which Sellion 0.1.0 can't open", schema.FORMAT)
                    migrate(self.database, old, self._cipher)
        except GalleryError as error:
            raise error.about("the gallery is still in format 1, and its owner must upgrade it") from None

    def _lay_out(self, connection: Connection) -> None:
        self.database.lay_out(connection)
        self._cipher = cipher = Cipher(self.key, os.urandom(SALT_BYTES))
        facts = {"format": schema.FORMAT, "encrypted": bool(self.key), "salt": cipher.salt, "proof": cipher.proof}
        connection.execute(insert(schema.header).values(**facts, serial=0, people=0, scans=0))

    def _records(self, connection: Connection) -> Records | None:
        name = self.database.name
        header = connection.execute(select(text("*")).select_from(schema.header)).first()  # a later format's may differ
        if header is None:
            return None
        if header.format > schema.FORMAT:
            raise GalleryError(f"{name} has format {header.format}, from a newer Sellion; upgrade to use it")
        totals = header.serial, header.people, header.scans
        if not isinstance(header.salt, bytes) or not all(isinstance(total, int) for total in totals):
            raise self._lost_header()
        if header.encrypted and not self.key:
            raise GalleryError(f"{name} is encrypted; set SELLION_KEY to its key")
        if self.key and not header.encrypted:
            raise GalleryError(
                f"{name} is not encrypted, yet a key was given; unset SELLION_KEY, "
                "and for an encrypted copy run `sellion export` with SELLION_NEW_KEY set"
            )
        cipher = self._cipher if self._cipher and self._cipher.salt == header.salt else Cipher(self.key, header.salt)
        if cipher.proof != header.proof:
            if not self.key:
                raise self._lost_header()
            raise GalleryError(f"the key does not open {name}; set SELLION_KEY to the one it was made with")
        self._cipher = cipher
        if header.format == 1:
            return Format1Records(connection, cipher if self.key else PlainFormat1(None, header.salt), *totals)
        return Records(connection, cipher, *totals)

    def _lost_header(self) -> GalleryError:
        return GalleryError(f"the header of {self.database.name} is damaged; restore the gallery from a backup")


def _database_at(location: Location) -> Database:
    place = os.fspath(location)
    if not place:
        raise MissingGalleryError("the gallery's location is empty; give a path or a postgresql:// URL")
    return Postgres(place) if re.match(r"\s*[\w+]{2,}:/", place) else Sqlite(place)
