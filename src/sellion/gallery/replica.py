"""Keeps an Index in step with the store, and derives the templates that its recognizer lacks."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sellion.batch import Progress, run_all
from sellion.errors import ModelError, NoFaceError
from sellion.gallery.records import Change, Ids, Records, ScanRecord, TemplateRecord, batches
from sellion.gallery.refusals import DamagedError
from sellion.gallery.store import Store
from sellion.methods.index import Index
from sellion.recognizer import Recognizer
from sellion.registration.surface import Surface

_LOADED_AT_ONCE = 4096
_DERIVED_AT_ONCE = 128  # the most work that an interruption wastes


class Replica:
    """It does no locking between threads."""

    def __init__(self, store: Store, recognizer: Recognizer, progress: Progress | None) -> None:
        self._store, self._recognizer, self._progress = store, recognizer, progress
        self.index = Index(recognizer.method, recognizer.thresholds)
        self._seen: Change | None = None

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Records]:
        """A transaction at whose start `index` holds exactly the people in the store."""
        try:
            while True:
                with self._store.transaction(write=write) as records:
                    if not (lacking := self._follow(records)):
                        yield records
                        return
                self._derive(lacking)
        except DamagedError as error:
            with self._store.transaction() as records:
                raise DamagedError(error.person, records.names([error.person]).get(error.person)) from None

    def _follow(self, records: Records) -> list[int]:
        """Catches up, or else returns the scans whose templates must be derived first."""
        fingerprint = self._recognizer.fingerprint
        log = records.changes_from(self._seen.serial) if self._seen else []
        if log and log[0] == self._seen:
            changed = list(batches(sorted({change.person for change in log[1:]})))
            if lacking := [scan for people in changed for scan in records.lacking(people, fingerprint)]:
                return lacking
            for people in changed:
                self._load(records, people)
        else:  # the first time, or the gallery was replaced, as by a backup
            self.index, self._seen = Index(self._recognizer.method, self._recognizer.thresholds), None
            loaded = sum(self._load(records, people) for people in batches(records.ids, _LOADED_AT_ONCE))
            if loaded < records.scan_count and (lacking := records.lacking(records.ids, fingerprint)):
                return lacking
            log = records.changes_from(records.serial)
        self._seen = log[-1] if log else None
        return []

    def _load(self, records: Records, people: Ids) -> int:
        """Replaces these people in the index, and returns how many templates they have."""
        owners, data = records.templates(people, self._recognizer.fingerprint)
        ids, sizes = np.array(owners, np.int64), np.fromiter(map(len, data), int, len(data))
        width = self._recognizer.method.width
        if (damaged := ids[(sizes != 0) & (sizes != 2 * width)]).size:
            raise DamagedError(int(damaged[0]))
        ids = ids[sizes != 0]
        if self._seen:
            for person in set(people).difference(ids.tolist()):
                self.index.drop(person)
        self.index.put(ids, np.frombuffer(bytearray().join(data), "<i2").reshape(-1, width))
        return len(data)

    def _derive(self, scans: list[int]) -> None:
        done = 0
        for some in batches(scans, _DERIVED_AT_ONCE):
            with self._store.transaction() as records:
                stored = records.scans(some)
            derived = list(run_all(self._template, stored))
            with self._store.transaction(write=True) as records:
                # Meanwhile another process may have derived the same, deleted the person or replaced the gallery.
                wanted = set(records.lacking([scan.person for scan in stored], self._recognizer.fingerprint))
                same = set(records.scans([scan for scan in some if scan in wanted]))
                records.add_templates(template for scan, template in zip(stored, derived, strict=True) if scan in same)
            done += len(some)
            if self._progress:
                self._progress("Deriving templates", done, len(scans))

    def _template(self, scan: ScanRecord) -> TemplateRecord:
        try:
            data = self._recognizer.rederive(Surface.from_bytes(scan.surface)).data
        except NoFaceError:  # one method may not manage a scan that another took
            data = b""
        except ModelError:
            raise DamagedError(scan.person) from None
        return TemplateRecord(scan.person, scan.scan, self._recognizer.fingerprint, data)
