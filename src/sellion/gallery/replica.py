"""Keeps an Index in step with the store, and derives the templates that are missing or damaged."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from sellion.batch import Progress, run_all
from sellion.errors import GalleryError, ModelError, NoFaceError
from sellion.gallery.records import Change, Records, ScanRecord, TemplateRecord
from sellion.gallery.refusals import BusyError
from sellion.gallery.rows import Ids, batches
from sellion.gallery.store import Store
from sellion.methods.index import Index
from sellion.recognizer import Recognizer
from sellion.registration.surface import Surface

_LOADED_AT_ONCE = 4096
_DERIVED_AT_ONCE = 128  # the most work that an interruption wastes
_STORING_SECONDS = 1  # searches wait meanwhile, and can do without

log = logging.getLogger("sellion.gallery")


class Replica:
    """It does no locking between threads."""

    def __init__(self, store: Store, recognizer: Recognizer, progress: Progress | None) -> None:
        self._store, self._recognizer, self._progress = store, recognizer, progress
        self.index = Index(recognizer.method, recognizer.thresholds)
        self._seen: Change | None = None
        self._lacking: dict[int, int] = {}  # the scans with no template yet, and their people

    @contextmanager
    def transaction(self) -> Iterator[Records]:
        """A reader's transaction in which `index` holds exactly the people in the store."""
        with self._store.transaction() as records:
            self._follow(records)
            if not self._lacking:
                yield records
                return
        with suppress(GalleryError):  # a gallery that can't be written to can still be searched
            self._store_derived()
        with self._store.transaction() as records:
            self.catch_up(records)
            yield records

    def catch_up(self, records: Records) -> None:
        """Writes nothing: any templates that the store still lacks are derived for this process alone."""
        self._follow(records)
        for people in batches(sorted(set(self._lacking.values())), _DERIVED_AT_ONCE):
            self._load(records, people, derive=True)
        self._lacking.clear()

    def _follow(self, records: Records) -> None:
        changed = records.changed_since(self._seen)
        if changed is None:
            self.index, self._seen = Index(self._recognizer.method, self._recognizer.thresholds), None
            self._lacking.clear()
        for people in batches(records.ids, _LOADED_AT_ONCE) if changed is None else batches(sorted(changed)):
            self._load(records, people)
        if changed is None or changed:
            self._seen = records.last_change()

    def _load(self, records: Records, people: Ids, derive: bool = False) -> None:
        """Replaces these people in the index."""
        found = records.templates(people, self._recognizer.fingerprint)
        lacking = {scan: person for scan, person in records.scan_ids(people) if found.get((person, scan)) is None}
        if not derive:
            self._lacking |= lacking
        for each in self._derived(records.scans(lacking)) if derive else ():
            found[each.person, each.scan] = each.data
            if each.data is None:
                log.warning("scan %d is damaged, and is left out of searches; run `sellion check`", each.scan)
        width = self._recognizer.method.width
        usable = sorted((place, data) for place, data in found.items() if data and len(data) == 2 * width)
        ids = [person for (person, _), _ in usable]
        if self._seen:
            for person in set(people).difference(ids):
                self.index.drop(person)
        rows = np.frombuffer(bytearray().join(data for _, data in usable), "<i2").reshape(-1, width)
        self.index.put(np.array(ids, np.int64), rows)

    def _store_derived(self) -> None:
        done, fingerprint = 0, self._recognizer.fingerprint
        for some in batches(list(self._lacking), _DERIVED_AT_ONCE):
            owners = {scan: self._lacking[scan] for scan in some}
            with self._store.transaction() as records:
                stored = [scan for scan in records.scans(owners) if scan.surface is not None]
            if derived := self._derived(stored):
                with suppress(BusyError), self._store.transaction(write=True, timeout=_STORING_SECONDS) as records:
                    # Meanwhile another process may have derived the same, deleted the scan or replaced the gallery.
                    present, same = records.templates(list(owners.values()), fingerprint), set(records.scans(owners))
                    for scan, template in zip(stored, derived, strict=True):
                        if scan in same and present.get(place := (scan.person, scan.scan)) is None:
                            if place in present:
                                log.warning("the template of scan %d was damaged, and is derived again", scan.scan)
                                records.erase_template(*place, fingerprint)
                            records.add_templates([template])
            done += len(some)
            if self._progress:
                self._progress("Deriving templates", done, len(self._lacking))

    def _derived(self, scans: list[ScanRecord]) -> list[TemplateRecord]:
        return list(run_all(self._template, scans)) if scans else []

    def _template(self, scan: ScanRecord) -> TemplateRecord:
        data: bytes | None
        try:
            data = self._recognizer.rederive(Surface.from_bytes(scan.surface or b"")).data
        except NoFaceError:  # one method may not manage a scan that another took
            data = b""
        except ModelError:
            data = None
        return TemplateRecord(scan.person, scan.scan, self._recognizer.fingerprint, data)
