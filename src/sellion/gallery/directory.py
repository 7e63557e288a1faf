"""The names of a gallery in memory, in order, so that a page of them or a search costs no decrypting and sorting."""

import re
import threading
from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import NamedTuple

from sellion.gallery.names import folded, sort_key, stand_in
from sellion.gallery.records import Change, Records
from sellion.gallery.rows import Ids, batches
from sellion.gallery.store import Store

_READ_AT_ONCE = 20_000


class Listed(NamedTuple):
    order: str
    name: str
    person: int
    folded: str
    scans: int


class Directory:
    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._seen: Change | None = None
        self._by_id: dict[int, Listed] = {}
        self._in_order: list[Listed] = []

    def search(self, text: str) -> list[Listed]:
        """Those whose names hold each of the words, whatever their case, accents and order."""
        with self._lock:
            with self._store.transaction(any_format=True) as records:
                self._follow(records)
            found = self._in_order.copy()
        for word in set(re.findall(r"[^\s,-]+", folded(text))):
            found = [each for each in found if word in each.folded]
        return found

    def _follow(self, records: Records) -> None:
        changed, self._seen = records.changed_since(self._seen), None
        if changed is None or len(changed) > _READ_AT_ONCE:
            self._in_order = sorted(each for ids in batches(records.ids, _READ_AT_ONCE) for each in _read(records, ids))
            self._by_id = {each.person: each for each in self._in_order}
        else:
            for person in changed & self._by_id.keys():
                del self._in_order[bisect_left(self._in_order, self._by_id.pop(person))]
            for ids in batches(sorted(changed)):
                for each in _read(records, ids):
                    self._by_id[each.person] = each
                    insort(self._in_order, each)
        self._seen = records.last_change()


def _read(records: Records, ids: Ids) -> Iterator[Listed]:
    counts, rows = records.scan_counts(ids), records.name_rows(ids)
    names = {person: name for person, name, _ in rows if name is not None}
    for person in counts.keys() | {row[0] for row in rows}:
        plain = folded(name := names.get(person) or stand_in(person))
        yield Listed(sort_key(plain), name, person, plain, counts[person])
