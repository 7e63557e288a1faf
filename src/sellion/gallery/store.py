"""Opens and creates a gallery's tables, and checks its format and key at every transaction."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, insert, select, text

from sellion.errors import GalleryError
from sellion.gallery import schema
from sellion.gallery.cipher import SALT_BYTES, Cipher
from sellion.gallery.databases import Location, database_at
from sellion.gallery.records import Records
from sellion.gallery.refusals import MissingGalleryError


class Store:
    def __init__(self, location: Location, key: str | None) -> None:
        self.database, self.key = database_at(location), key
        self._cipher: Cipher | None = None
        self._found = False

    def exists(self) -> bool:
        try:
            with self.transaction():
                return True
        except MissingGalleryError:
            return False

    @contextmanager
    def transaction(self, *, write: bool = False, create: bool = False) -> Iterator[Records]:
        """With `create`, a missing gallery comes into being together with what the transaction writes."""
        if create:
            if self.key == "":  # most likely a secret that failed to load
                raise GalleryError("the key is empty; set SELLION_KEY to encrypt the new gallery, or else unset it")
            self.database.make_room()
        with self.database.transaction(write or create) as connection:
            if (create or not self._found) and not self.database.holds_gallery(connection):
                if not create:
                    raise self.database.missing()
                self._lay_out(connection)
            yield self._records(connection)
        self._found = True

    def _lay_out(self, connection: Connection) -> None:
        schema.metadata.create_all(connection, checkfirst=False)
        self._cipher = cipher = Cipher(self.key, os.urandom(SALT_BYTES))
        facts = {"format": schema.FORMAT, "encrypted": bool(self.key), "salt": cipher.salt, "proof": cipher.proof}
        connection.execute(insert(schema.header).values(**facts, serial=0, people=0, scans=0))

    def _records(self, connection: Connection) -> Records:
        name = self.database.name
        header = connection.execute(select(text("*")).select_from(schema.header)).first()  # a later format's may differ
        if header is None:
            raise GalleryError(f"{name} is damaged; restore it from a backup")
        if header.format > schema.FORMAT:
            raise GalleryError(f"{name} has format {header.format}, from a newer Sellion; upgrade to use it")
        if header.encrypted and not self.key:
            raise GalleryError(f"{name} is encrypted; set SELLION_KEY to its key")
        if self.key and not header.encrypted:
            raise GalleryError(
                f"{name} is not encrypted, yet a key was given; unset SELLION_KEY, "
                "and for an encrypted copy run `sellion export` with SELLION_NEW_KEY set"
            )
        cipher = self._cipher if self._cipher and self._cipher.salt == header.salt else Cipher(self.key, header.salt)
        if cipher.proof != header.proof:
            raise GalleryError(f"the key does not open {name}; set SELLION_KEY to the one it was made with")
        self._cipher = cipher
        return Records(connection, cipher, header.serial, header.people, header.scans)
