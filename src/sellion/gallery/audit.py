"""The audit trail: when, which key, what and to whom. It holds people's ids, and looks their names up when read."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Select, delete, select, update

from sellion.gallery.cipher import AUDIT
from sellion.gallery.records import Records
from sellion.gallery.rows import append, batches, highest
from sellion.gallery.schema import audit


@dataclass(frozen=True)
class Entry:
    id: int  # rises with time
    time: datetime | None  # in UTC; None if the entry is damaged
    key: str | None  # None for the library and the command line, which need none
    action: str
    person: str | None  # today's name; None for nobody, or once they are deleted
    person_id: int | None  # which tells one deleted person from another
    detail: str


class Event(NamedTuple):
    """An entry as it is stored."""

    time: float
    key: str | None
    action: str
    person: int = 0
    detail: str = ""
    expires: int | None = None


_DAMAGED = Event(0, None, "damaged")


def record(records: Records, key: str | None, action: str, person: int = 0, detail: str = "") -> None:
    add_events(records, [Event(time.time(), key, action, person, detail)])


def add_events(records: Records, added: Sequence[Event]) -> None:
    last = highest(records.connection, audit.c.id) or 0
    append(records.connection, audit, [_row(records, number, new) for number, new in enumerate(added, last + 1)])
    erase_expired(records)


def mark_damaged(records: Records, number: int) -> None:
    records.connection.execute(delete(audit).where(audit.c.id == number))
    append(records.connection, audit, [_row(records, number, _DAMAGED)])


def erase_expired(records: Records) -> None:
    """The newest row is only emptied, so that its id is not used again."""
    if has_expired(records):
        expired = audit.c.expires <= int(time.time())
        records.connection.execute(delete(audit).where(expired, audit.c.id < highest(records.connection, audit.c.id)))
        records.connection.execute(update(audit).where(expired).values(person=0, data=b""))


def has_expired(records: Records) -> bool:
    query = select(audit.c.id).where(audit.c.expires <= int(time.time()), audit.c.data != b"").limit(1)
    return records.connection.scalar(query) is not None


def entries(records: Records, before: int | None, limit: int | None) -> list[Entry]:
    """The last `limit`, the oldest first."""
    query = select(audit) if before is None else select(audit).where(audit.c.id < before)
    found = {n: event or _DAMAGED for n, event in _read(records, query.order_by(audit.c.id.desc()).limit(limit))}
    people = sorted({event.person for event in found.values()})
    names = {person: name for some in batches(people) for person, name in records.names(some).items()}
    return [
        Entry(number, date_of(when), key, action, names.get(person), person or None, detail)
        for number, (when, key, action, person, detail, _) in reversed(found.items())
    ]


def all_events(records: Records) -> Iterator[list[Event]]:
    return ([event or _DAMAGED for _, event in page] for page in _pages(records))


def damaged(records: Records) -> list[int]:
    return [number for page in _pages(records) for number, event in page if event is None]


def date_of(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(int(seconds), UTC) if seconds else None


def _pages(records: Records) -> Iterator[list[tuple[int, Event | None]]]:
    last = 0
    while page := _read(records, select(audit).where(audit.c.id > last).order_by(audit.c.id).limit(5000)):
        yield page
        last = page[-1][0]


def _read(records: Records, query: Select[Any]) -> list[tuple[int, Event | None]]:
    """Those that have not expired, with None for the damaged."""
    query = query.where(audit.c.expires.is_(None) | (audit.c.expires > int(time.time())))
    found: list[tuple[int, Event | None]] = []
    rows: Sequence[Any] = records.connection.execute(query).all() if records.is_current else []
    for number, person, expires, sealed in rows:
        data = records.cipher.unseal(AUDIT, person, number, sealed)
        found.append((number, Event(**json.loads(data), person=person, expires=expires) if data else None))
    return found


def _row(records: Records, number: int, event: Event) -> tuple[Any, ...]:
    data = json.dumps({"time": int(event.time), "key": event.key, "action": event.action, "detail": event.detail})
    return number, event.person, event.expires, records.cipher.seal(AUDIT, event.person, number, data.encode())
