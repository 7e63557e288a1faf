"""People, scans and templates within one transaction. Callers see decrypted values, and None for a damaged one."""

import secrets
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, delete, func, select, union, update

from sellion.gallery.cipher import DIGEST, LOOK, NAME, SURFACE, TEMPLATE, Cipher
from sellion.gallery.names import person_of_stand_in, skeleton, stand_in
from sellion.gallery.rows import Ids, append, batches, empty, fetch, highest
from sellion.gallery.schema import changes, header, people, scans, surfaces, templates

DIGEST_BYTES = 16


class ScanRecord(NamedTuple):
    person: int
    scan: int
    digest: bytes | None
    surface: bytes | None
    date: int = 0  # in seconds from 1970; 0 where it is not known


class TemplateRecord(NamedTuple):
    person: int
    scan: int
    fingerprint: bytes
    data: bytes | None


class Change(NamedTuple):
    serial: int
    person: int
    stamp: int


@dataclass
class Records:
    connection: Connection
    cipher: Cipher
    serial: int
    people_count: int
    scan_count: int

    is_current: ClassVar[bool] = True  # in its format
    _people: ClassVar[FromClause] = people

    @property
    def ids(self) -> range:
        """Every id that a person or scan can have. Three numbers bound them, of which one may be damaged."""
        bounds = self.serial, *(highest(self.connection, column) for column in (changes.c.serial, scans.c.id))
        return range(1, sorted(self.serial if bound is None else bound for bound in bounds)[1] + 1)

    def find(self, name: str) -> int | None:
        """Whose name this is, even if their record of it is damaged."""
        table = self._people
        person = self.connection.scalar(select(table.c.person).where(table.c.tag == self._tag(name)))
        if not isinstance(person, int) and (person := person_of_stand_in(name)):
            person = (
                person if any(rows([person]) for rows in (self.name_rows, self.owners, self.all_templates)) else None
            )
        return person if person and self.names([person]).get(person, name) == name else None

    def look_alike(self, name: str, but: int = 0) -> str | None:
        """A stored name that looks the same as this one."""
        query = select(people.c.person).where(people.c.look == self._look(name), people.c.person != but)
        return next(iter(self.names(list(self.connection.scalars(query))).values()), None)

    def name_rows(self, ids: Ids) -> list[tuple[int, str | None, bytes]]:
        """Each row's person, name and tag."""
        table = self._people
        rows = fetch(self.connection, select(table.c.person, table.c.name, table.c.tag), table.c.person, ids)
        return [(person, self._name(person, name, tag), tag) for person, name, tag in rows]

    def names(self, ids: Ids) -> dict[int, str]:
        return {person: name for person, name, _ in self.name_rows(ids) if name is not None}

    def label(self, person: int) -> str:
        return self.names([person]).get(person, stand_in(person))

    def mistagged(self, ids: Ids) -> list[int]:
        """Those whose name is sound, but would not be found."""
        names = self.names(ids)
        rows = fetch(self.connection, select(people.c.person, people.c.tag, people.c.look), people.c.person, ids)
        wrong = {n for n, *tags in rows if n in names and tags != [self._tag(names[n]), self._look(names[n])]}
        return sorted(wrong)

    def scan_ids(self, owners: Ids) -> list[tuple[int, int]]:
        """Each scan's id and person."""
        return fetch(self.connection, select(scans.c.id, scans.c.person), scans.c.person, owners)

    def scan_counts(self, owners: Ids) -> Counter[int]:
        return Counter(person for _, person in self.scan_ids(owners))

    def owners(self, ids: Ids, *, of_scans: bool = False) -> dict[int, int]:
        """The person of each of these people's scans, or of these scans."""
        filed = select(scans.c.id, scans.c.person).where(scans.c.person.is_not(None))
        found = dict(fetch(self.connection, filed, scans.c.id if of_scans else scans.c.person, ids))
        found |= self.misfiled(ids, of_scans=of_scans)
        return {scan: person for scan, person in sorted(found.items()) if of_scans or person in ids}

    def misfiled(self, ids: Ids, *, of_scans: bool = False) -> dict[int, int]:
        """As `owners`, for the scans whose row is lost or names another person than the log does."""
        logged = changes.join(surfaces, surfaces.c.scan == changes.c.serial)
        query = select(changes.c.serial, changes.c.person, scans.c.person.label("filed"))
        query = query.select_from(logged.outerjoin(scans, scans.c.id == changes.c.serial))
        query = query.where(scans.c.person.is_distinct_from(changes.c.person), surfaces.c.data.is_not(None))
        columns = [changes.c.serial] if of_scans else [changes.c.person, scans.c.person]
        rows = [row for column in columns for row in fetch(self.connection, query, column, ids)]
        return {scan: by_log for scan, by_log, filed in rows if filed is None or self._owns(by_log, scan)}

    def misfiled_names(self, serials: Ids) -> dict[int, tuple[int, str]]:
        """The rows of names whose person is damaged, each with the person that the log gives, and the name."""
        query = select(people.c.id, changes.c.person, people.c.name, people.c.tag)
        query = query.join_from(people, changes, changes.c.serial == people.c.id)
        query = query.where(people.c.person.is_distinct_from(changes.c.person), people.c.name.is_not(None))
        rows = fetch(self.connection, query, people.c.id, serials)
        return {row: (person, name) for row, person, *sealed in rows if (name := self._name(person, *sealed))}

    def digests(self, person: int) -> set[bytes | None]:
        """Of the scans whose surfaces are whole."""
        return {scan.digest for scan in self.scans(self.owners([person])) if scan.surface is not None}

    def scans(self, owners: Mapping[int, int]) -> list[ScanRecord]:
        """The scans with these ids, which belong to these people."""
        found, unseal = [], self.cipher.unseal
        for ids in batches(list(owners)):
            digests = dict(fetch(self.connection, select(scans.c.id, scans.c.digest), scans.c.id, ids))
            sealed = dict(fetch(self.connection, select(surfaces), surfaces.c.scan, ids))
            for scan in ids:
                dated = unseal(DIGEST, person := owners[scan], scan, digests.get(scan))
                digest, date = dated and dated[:DIGEST_BYTES], int.from_bytes((dated or b"")[DIGEST_BYTES:], "little")
                found.append(ScanRecord(person, scan, digest, unseal(SURFACE, person, scan, sealed.get(scan)), date))
        return found

    def templates(self, owners: Ids, fingerprint: bytes) -> dict[tuple[int, int], bytes | None]:
        """By person and scan."""
        query = select(templates.c.person, templates.c.scan, templates.c.data)
        rows = fetch(self.connection, query.where(templates.c.fingerprint == fingerprint), templates.c.person, owners)
        unseal, kind = self.cipher.unseal, TEMPLATE + fingerprint
        return {(person, scan): unseal(kind, person, scan, data) for person, scan, data in rows}

    def all_templates(self, owners: Ids) -> list[TemplateRecord]:
        query = select(templates.c.person, templates.c.scan, templates.c.fingerprint, templates.c.data)
        return [
            TemplateRecord(person, scan, mark, self.cipher.unseal(TEMPLATE + _bytes(mark), person, scan, data))
            for person, scan, mark, data in fetch(self.connection, query, templates.c.person, owners)
        ]

    def last_change(self) -> Change | None:
        return next(iter(self._changes([self.serial])), None)

    def changed_since(self, seen: Change | None) -> set[int] | None:
        """Whose records have changed. None if the log can't tell: the first time, or after a backup was restored."""
        log = self._changes(range(seen.serial, self.serial + 1)) if seen else []
        if not seen or not log or log[0] != seen or len(log) != self.serial - seen.serial + 1:
            return None
        return {change.person for change in log[1:]}

    def totals(self) -> tuple[int, int]:
        """The people and scans that there are, whatever the header says."""
        everyone = union(select(self._people.c.person), select(scans.c.person)).subquery()
        counted = (select(func.count(column)) for column in (everyone.c.person, scans.c.person))
        found_people, found_scans = (self.connection.scalar(query) or 0 for query in counted)
        return found_people, found_scans

    def add_people(self, names: Mapping[int, str]) -> None:
        append(self.connection, people, [self.name_row(person, person, name) for person, name in names.items()])
        self.people_count += len(names)

    def name_row(self, serial: int, person: int, name: str) -> tuple[Any, ...]:
        return serial, person, self._tag(name), self._look(name), self.cipher.seal(NAME, person, 0, name.encode())

    def add_scans(self, added: Sequence[ScanRecord]) -> None:
        """Their ids must ascend from above `serial`, and a new person's id is that of their first scan."""
        seal = self.cipher.seal
        append(self.connection, scans, [self._scan_row(record) for record in added])
        rows = [(new.scan, seal(SURFACE, new.person, new.scan, _bytes(new.surface))) for new in added]
        append(self.connection, surfaces, rows)
        self.scan_count += len(added)
        self.log([(record.scan, record.person) for record in added])

    def add_templates(self, added: Iterable[TemplateRecord]) -> None:
        rows = [
            (person, fingerprint, scan, self.cipher.seal(TEMPLATE + fingerprint, person, scan, data))
            for person, scan, fingerprint, data in added
            if data is not None
        ]
        append(self.connection, templates, rows)

    def rename(self, person: int, name: str) -> None:
        empty(self.connection, people, people.c.person == person)
        append(self.connection, people, [self.name_row(self.serial + 1, person, name)])
        self.touch(person)

    def refile_name(self, row: int, person: int, name: str) -> None:
        empty(self.connection, people, people.c.id == row)
        self.rename(person, name)

    def restore_scan_row(self, record: ScanRecord) -> None:
        self.connection.execute(delete(scans).where(scans.c.id == record.scan))
        append(self.connection, scans, [self._scan_row(record)])
        self.touch(record.person)

    def erase(self, person: int, scan: int | None = None) -> int:
        """One scan or all, and with the last of them the name. Returns how many scans that was."""
        owned = self.owners([person]).keys()
        known = owned | {each.scan for each in self.all_templates([person]) if each.data is not None}
        doomed = known if scan is None else known & {scan}
        if scan is not None and not doomed:
            return 0
        for ids in batches(sorted(doomed & owned)):
            empty(self.connection, surfaces, surfaces.c.scan.in_(ids))
            empty(self.connection, scans, scans.c.id.in_(ids))
        if doomed == known:
            empty(self.connection, templates, templates.c.person == person)
            empty(self.connection, people, people.c.person == person)
            logged = fetch(self.connection, select(changes.c.serial), changes.c.person, [person])
            for serials in batches([serial for (serial,) in logged]):
                empty(self.connection, people, people.c.id.in_(list(self.misfiled_names(serials))))
            self.people_count = max(self.people_count - 1, 0)
        else:
            empty(self.connection, templates, templates.c.person == person, templates.c.scan == scan)
        self.scan_count -= len(doomed)
        self.touch(person)
        return len(doomed)

    def erase_template(self, person: int, scan: int, fingerprint: bytes) -> None:
        place = templates.c.person == person, templates.c.scan == scan, templates.c.fingerprint == fingerprint
        empty(self.connection, templates, *place)

    def erase_other_templates(self, fingerprint: bytes) -> int:
        return empty(self.connection, templates, (templates.c.fingerprint != fingerprint) | self._is_stray())

    def stray_templates(self) -> int:
        """How many belong to nobody, since their row's person is damaged."""
        return self.connection.scalar(select(func.count()).where(self._is_stray())) or 0

    def erase_stray_templates(self) -> None:
        empty(self.connection, templates, self._is_stray())

    def is_counting(self) -> bool:
        """Whether the header's serial is the last in the log."""
        return (highest(self.connection, changes.c.serial) or 0) == self.serial

    def count_on(self) -> None:
        """Sets the serial past every id in use."""
        self.serial = max(highest(self.connection, key) or 0 for key in (changes.c.serial, scans.c.id, people.c.id))
        self.touch(0)

    def touch(self, person: int) -> None:
        self.log([(self.serial + 1, person)])

    def log(self, entries: Sequence[tuple[int, int]]) -> None:
        """Tells other processes whose records changed at which serial, and brings the header up to date."""
        if entries:
            stamp, self.serial = secrets.randbits(63), entries[-1][0]
            append(self.connection, changes, [(serial, person, stamp) for serial, person in entries])
            totals = {"serial": self.serial, "people": self.people_count, "scans": self.scan_count}
            self.connection.execute(update(header).values(totals))

    def _owns(self, person: int, scan: int) -> bool:
        return self.scans({scan: person})[0].surface is not None

    def _is_stray(self) -> ColumnElement[bool]:
        owned = select(changes.c.serial).where(
            changes.c.serial == templates.c.scan, changes.c.person == templates.c.person
        )
        filed = select(scans.c.id).where(scans.c.id == templates.c.scan, scans.c.person == templates.c.person)
        return templates.c.data.is_not(None) & ~owned.exists() & ~filed.exists()

    def _changes(self, serials: Ids) -> list[Change]:
        query = select(changes).order_by(changes.c.serial)
        return [Change(*row) for row in fetch(self.connection, query, changes.c.serial, serials)]

    def _scan_row(self, new: ScanRecord) -> tuple[int, int, bytes]:
        dated = (new.digest or bytes(DIGEST_BYTES)) + new.date.to_bytes(8, "little")
        return new.scan, new.person, self.cipher.seal(DIGEST, new.person, new.scan, dated)

    def _name(self, person: int, sealed: bytes | None, tag: bytes) -> str | None:
        name = self.cipher.unseal(NAME, person, 0, sealed)
        return None if name is None else name.decode(errors="replace")

    def _tag(self, name: str) -> bytes:
        return self.cipher.tag(NAME, name.encode())

    def _look(self, name: str) -> bytes:
        return self.cipher.tag(LOOK, skeleton(name).encode())


def _bytes(cell: object) -> bytes:
    return cell if isinstance(cell, bytes) else b""
