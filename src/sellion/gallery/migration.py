"""Reads a gallery of format 1 as it is, and brings it up to today's format.

Format 1 has no keys, audit trail or dates. A name's row has its person's id, and no `look`. Without encryption its
records have no checksums, so each is judged by what it holds.
"""

import struct
import zlib
from collections.abc import Callable
from typing import Any, ClassVar

from sqlalchemy import Connection, FromClause, Table, column, select, table
from sqlalchemy.types import NullType

from sellion.gallery import schema
from sellion.gallery.cipher import DIGEST, NAME, SURFACE, Cipher
from sellion.gallery.database import Database
from sellion.gallery.records import DIGEST_BYTES, Records, TemplateRecord
from sellion.gallery.rows import Ids, append

_SURFACE_HEADER = struct.Struct("<4s2H36x")
_INDEXES = "sellion_people_by_tag", "sellion_scans_by_person", "sellion_templates_by_person"
# The header comes first: to set it aside waits for the readers in hand, and holds new ones back.
_TABLES = schema.header, schema.people, schema.scans, schema.surfaces, schema.templates, schema.changes


class PlainFormat1(Cipher):
    def unseal(self, kind: bytes, person: int, scan: int, data: bytes | None) -> bytes | None:
        if not isinstance(data, bytes):
            return None
        is_sound = kind == NAME or (len(data) == DIGEST_BYTES if kind == DIGEST else _is_whole_surface(data))
        return data if is_sound else None


class Format1Records(Records):
    is_current = False
    _people: ClassVar[FromClause] = (
        select(schema.people.c.id.label("person"), schema.people.c.tag, schema.people.c.name)
        .where(schema.people.c.tag.is_not(None) | schema.people.c.name.is_not(None))
        .subquery()
    )

    def look_alike(self, name: str, but: int = 0) -> str | None:
        return None

    def mistagged(self, ids: Ids) -> list[int]:
        return []

    def misfiled_names(self, serials: Ids) -> dict[int, tuple[int, str]]:
        return {}

    def _owns(self, person: int, scan: int) -> bool:
        """Where nothing binds a surface to its person, the template's row decides between the scan's and the log's."""
        if not isinstance(self.cipher, PlainFormat1):
            return super()._owns(person, scan)
        place = schema.templates.c.person == person, schema.templates.c.scan == scan
        return self.connection.scalar(select(schema.templates.c.id).where(*place).limit(1)) is not None

    def all_templates(self, owners: Ids) -> list[TemplateRecord]:
        """With no checksum, a damaged template can't be told from a sound one, and may match strangers."""
        return [] if isinstance(self.cipher, PlainFormat1) else super().all_templates(owners)

    def _name(self, person: int, sealed: bytes | None, tag: bytes) -> str | None:
        name = super()._name(person, sealed, tag)
        return name if name is not None and self._tag(name) == tag else None


def migrate(database: Database, old: Records, cipher: Cipher) -> None:
    """Within the caller's transaction, so all or nothing. A damaged record is carried over as it is.

    The tables are made anew, since a row that grows leaves copies in SQLite, and PostgreSQL forgets the statistics
    only of a table that is dropped.
    """
    connection, is_plain = old.connection, isinstance(old.cipher, PlainFormat1)
    new = Records(connection, cipher, old.serial, old.people_count, old.scan_count)

    def sealed(kind: bytes, person: int | None, scan: int, data: bytes | None) -> bytes | None:
        sound = old.cipher.unseal(kind, person, scan, data) if is_plain and isinstance(person, int) else None
        return cipher.seal(kind, person, scan, sound) if person and sound is not None else _blob(data)

    def name_row(person: int, tag: bytes, data: bytes | None) -> tuple[Any, ...]:
        if (name := old._name(person, data, tag)) is not None:
            return new.name_row(person, person, name)
        return person, person if tag or data else None, _blob(tag), None, _blob(data)

    def scan_row(scan: int, person: int | None, data: bytes | None) -> tuple[Any, ...]:
        return scan, (person := misfiled.get(scan, person)), sealed(DIGEST, person, scan, data)

    def surface_row(scan: int, data: bytes | None, person: int | None) -> tuple[Any, ...]:
        return scan, sealed(SURFACE, misfiled.get(scan, person), scan, data)

    misfiled = old.misfiled(old.ids, of_scans=True)
    for each in _TABLES:
        connection.exec_driver_sql(f"ALTER TABLE {each.name} RENAME TO {each.name}_1")
    for index in _INDEXES:
        connection.exec_driver_sql(f"DROP INDEX IF EXISTS {index}")
    database.lay_out(connection)

    _carry(connection, schema.header, lambda _, *facts: (schema.FORMAT, *facts))
    _carry(connection, schema.changes, lambda *row: row)
    _carry(connection, schema.people, name_row, "id", "tag", "name")
    _carry(connection, schema.scans, scan_row)
    _carry(
        connection, schema.surfaces, surface_row, "scan", "data", "(SELECT person FROM sellion_scans WHERE id = scan)"
    )
    if not is_plain:
        _carry(connection, schema.templates, lambda _, *row: row)
    for each in _TABLES:
        connection.exec_driver_sql(f"DROP TABLE {each.name}_1")


def _carry(connection: Connection, new: Table, convert: Callable[..., tuple[Any, ...]], *old_columns: str) -> None:
    key, *rest = (column(name, NullType(), is_literal=True) for name in old_columns or new.columns.keys())
    query = select(key, *rest).select_from(table(f"{new.name}_1")).order_by(key).limit(1000)
    rows = connection.execute(query).all()
    while rows:
        append(connection, new, [convert(*row) for row in rows])
        rows = connection.execute(query.where(key > rows[-1][0])).all()


def _blob(cell: object) -> bytes | None:
    return cell if isinstance(cell, bytes) else None


def _is_whole_surface(data: bytes) -> bool:
    """Its compressed heights have a checksum of their own."""
    try:
        _, rows, columns = _SURFACE_HEADER.unpack_from(data)
        return len(zlib.decompress(data[_SURFACE_HEADER.size :])) == 2 * rows * columns
    except (struct.error, zlib.error):
        return False
