"""Reads and writes a gallery's rows within one transaction. Callers see only decrypted values."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, exists, func, insert, select, update

from sellion.gallery.cipher import DIGEST, NAME, SURFACE, TEMPLATE, Cipher
from sellion.gallery.refusals import DamagedError
from sellion.gallery.schema import changes, header, people, scans, surfaces, templates

Ids = Sequence[int]  # a range, or a list short enough for one statement


class ScanRecord(NamedTuple):
    person: int
    scan: int
    digest: bytes
    surface: bytes


class TemplateRecord(NamedTuple):
    person: int
    scan: int
    fingerprint: bytes
    data: bytes


class Change(NamedTuple):
    serial: int
    person: int
    stamp: int


def batches(ids: Ids, size: int = 500) -> Iterator[Ids]:
    return (ids[start : start + size] for start in range(0, len(ids), size))


@dataclass
class Records:
    connection: Connection
    cipher: Cipher
    serial: int
    people_count: int
    scan_count: int

    @property
    def ids(self) -> range:
        """Every id that a person or scan can have."""
        return range(1, self.serial + 1)

    def find(self, name: str) -> int | None:
        person = self.connection.scalar(select(people.c.id).where(people.c.tag == self._tag(name)))
        if person is not None and self.names([person]) != {person: name}:  # the tag was moved to another's row
            raise DamagedError(person)
        return person

    def names(self, ids: Ids) -> dict[int, str]:
        query = select(people.c.id, people.c.name).where(_among(people.c.id, ids), people.c.name.is_not(None))
        rows = self.connection.execute(query.order_by(people.c.id)).all()
        return {person: self.cipher.unseal(NAME, person, 0, name).decode(errors="replace") for person, name in rows}

    def scan_counts(self) -> dict[str, int]:
        query = select(scans.c.person, func.count()).group_by(scans.c.person)
        counts = {person: count for person, count in self.connection.execute(query).all()}  # noqa: C416
        return {name: counts[person] for person, name in self.names(self.ids).items()}

    def digests(self, person: int) -> set[bytes]:
        sealed = self.connection.execute(select(scans.c.id, scans.c.digest).where(scans.c.person == person))
        return {self.cipher.unseal(DIGEST, person, scan, digest) for scan, digest in sealed}

    def scans(self, ids: Ids) -> list[ScanRecord]:
        query = select(scans.c.person, scans.c.id, scans.c.digest, surfaces.c.data)
        query = query.outerjoin_from(scans, surfaces, surfaces.c.scan == scans.c.id).order_by(scans.c.id)
        query = query.where(_among(scans.c.id, ids), scans.c.person.is_not(None))
        unseal = self.cipher.unseal
        return [
            ScanRecord(person, scan, unseal(DIGEST, person, scan, digest), unseal(SURFACE, person, scan, surface))
            for person, scan, digest, surface in self.connection.execute(query).all()
        ]

    def templates(self, owners: Ids, fingerprint: bytes) -> tuple[list[int], list[bytes]]:
        """Each template's person, in runs, and its data."""
        query = select(templates.c.person, templates.c.scan, templates.c.data)
        query = query.where(_among(templates.c.person, owners), templates.c.fingerprint == fingerprint)
        with self.connection.execute(query.order_by(templates.c.person, templates.c.scan)) as result:
            rows = result.cursor.fetchall()  # the driver's own tuples, since there may be millions
        unseal, kind = self.cipher.unseal, TEMPLATE + fingerprint
        return [row[0] for row in rows], [unseal(kind, person, scan, data) for person, scan, data in rows]

    def all_templates(self, owners: Ids) -> list[TemplateRecord]:
        query = select(templates.c.person, templates.c.scan, templates.c.fingerprint, templates.c.data)
        rows = self.connection.execute(query.where(_among(templates.c.person, owners))).all()
        return [
            TemplateRecord(person, scan, fingerprint, self.cipher.unseal(TEMPLATE + fingerprint, person, scan, data))
            for person, scan, fingerprint, data in rows
        ]

    def lacking(self, owners: Ids, fingerprint: bytes) -> list[int]:
        """These people's scans that have no template with the fingerprint."""
        derived = exists().where(
            templates.c.person == scans.c.person, templates.c.fingerprint == fingerprint, templates.c.scan == scans.c.id
        )
        return list(self.connection.scalars(select(scans.c.id).where(_among(scans.c.person, owners), ~derived)))

    def changes_from(self, serial: int) -> list[Change]:
        query = select(changes).where(changes.c.serial >= serial).order_by(changes.c.serial)
        return [Change(*row) for row in self.connection.execute(query)]

    def add_people(self, names: dict[int, str]) -> None:
        seal = self.cipher.seal
        rows = [(person, self._tag(name), seal(NAME, person, 0, name.encode())) for person, name in names.items()]
        self._append(people, rows)
        self.people_count += len(rows)

    def add_scans(self, added: Sequence[ScanRecord]) -> None:
        """Their ids must ascend from above `serial`, and a new person's id is that of their first scan."""
        seal = self.cipher.seal
        self._append(scans, [(scan, person, seal(DIGEST, person, scan, digest)) for person, scan, digest, _ in added])
        self._append(surfaces, [(scan, seal(SURFACE, person, scan, surface)) for person, scan, _, surface in added])
        self.scan_count += len(added)
        self._log([(record.scan, record.person) for record in added])

    def add_templates(self, added: Iterable[TemplateRecord]) -> None:
        rows = [
            (person, fingerprint, scan, self.cipher.seal(TEMPLATE + fingerprint, person, scan, data))
            for person, scan, fingerprint, data in added
        ]
        self._append(templates, rows)

    def erase(self, person: int) -> int:
        self._empty(templates, templates.c.person == person)
        self._empty(surfaces, surfaces.c.scan.in_(select(scans.c.id).where(scans.c.person == person)))
        count = self._empty(scans, scans.c.person == person)
        self.scan_count -= count
        self.people_count -= self._empty(people, people.c.id == person)
        self._log([(self.serial + 1, person)])
        return count

    def erase_other_templates(self, fingerprint: bytes) -> int:
        return self._empty(templates, templates.c.fingerprint != fingerprint)

    def _tag(self, name: str) -> bytes:
        return self.cipher.tag(NAME, name.encode())

    def _append(self, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
        if rows:
            keys = [column.name for column in table.columns if column is not table.autoincrement_column]
            self.connection.execute(insert(table), [dict(zip(keys, row, strict=True)) for row in rows])

    def _empty(self, table: Table, which: ColumnElement[bool]) -> int:
        """Not a DELETE: `schema` says why."""
        nothing = {column.name: None for column in table.columns if not column.primary_key}
        return self.connection.execute(update(table).where(which).values(nothing)).rowcount

    def _log(self, entries: Sequence[tuple[int, int]]) -> None:
        """Tells other processes whose records changed at which serial, and brings the header up to date."""
        if entries:
            stamp, self.serial = secrets.randbits(63), entries[-1][0]
            self._append(changes, [(serial, person, stamp) for serial, person in entries])
            totals = {"serial": self.serial, "people": self.people_count, "scans": self.scan_count}
            self.connection.execute(update(header).values(totals))


def _among(column: ColumnElement[int], ids: Ids) -> ColumnElement[bool]:
    return column.between(ids.start, ids.stop - 1) if isinstance(ids, range) else column.in_(ids)
