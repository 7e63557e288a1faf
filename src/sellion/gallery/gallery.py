"""Enrols, verifies, identifies and deletes people. Listing, deleting and copying load neither numba nor a model."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Self

from sellion.errors import GalleryError
from sellion.gallery import audit, checking, lookup
from sellion.gallery.audit import Entry
from sellion.gallery.database import Location
from sellion.gallery.directory import Directory, Listed
from sellion.gallery.keys import Keys
from sellion.gallery.names import checked_name, checked_new_name, stand_in
from sellion.gallery.records import Records
from sellion.gallery.refusals import DamagedError, UnknownScanError
from sellion.gallery.rows import batches
from sellion.gallery.store import DEFAULT_TIMEOUT, Store
from sellion.gallery.transfer import copy
from sellion.results import DEFAULT_FMR, DEFAULT_FPIR, Candidate, Comparison, Enrolment, Identification

if TYPE_CHECKING:
    from sellion.batch import Progress
    from sellion.gallery.enrolment import Capture, Captures
    from sellion.gallery.replica import Replica
    from sellion.methods.index import Index
    from sellion.recognizer import Recognizer, Subject
    from sellion.registration.quality import Quality

_ALIASES = 8  # the most duplicates that one person's search finds


@dataclass(frozen=True)
class Duplicate:
    """Two names that likely belong to one face."""

    person: str
    other: str
    score: float
    fmr: float


@dataclass(frozen=True)
class StoredScan:
    id: int
    date: datetime | None  # in UTC; None for a scan that release 0.1.0 stored
    quality: Quality | None  # None if the scan is damaged


class Gallery:
    """People and their scans. Threads may share one, and any number of processes may open the same location.

    Args:
        location: an SQLite file's path, or a postgresql:// URL.
        recognizer: by default, the default method and the shipped model.
        create: whether the first enrolment may make the gallery. If not, a missing one is an error at once.
        key: the secret that the gallery is encrypted with; by default SELLION_KEY.
        progress: called during long work with what is being done, how many are done, and of how many.
        timeout: how many seconds to wait for a lock before raising BusyError.

    A change's `by` is the key that the audit trail will name.
    """

    def __init__(
        self,
        location: Location,
        recognizer: Recognizer | None = None,
        *,
        create: bool = True,
        key: str | None = None,
        progress: Progress | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        self.store = Store(location, os.environ.get("SELLION_KEY") if key is None else key, timeout)
        self.keys, self._directory = Keys(self.store, create), Directory(self.store)
        self._given, self._may_create, self._progress = recognizer, create, progress
        self._lock = threading.RLock()  # of the index; it is never held while a change waits for the database
        with closing(self.store.database), suppress(DamagedError):  # which would put `check` out of reach
            if not self.store.exists() and not create:
                raise self.store.database.missing()

    @cached_property
    def recognizer(self) -> Recognizer:
        from sellion.recognizer import Recognizer

        return self._given or Recognizer()

    def create(self) -> None:
        """Makes the gallery now, unless it exists, and loads it."""
        if not self.store.exists():
            with self.store.transaction(create=True):
                pass
        self.load()

    def load(self) -> None:
        """Does now what the next search would: derives any missing templates, and reads the new ones into memory."""
        with self._current():
            pass

    def enroll(
        self, person: str, subject: Subject | Capture | Captures, *, force: bool = False, by: str | None = None
    ) -> Enrolment:
        """Stores a scan or face, or the one that a burst is fused into, and returns how many were new.

        Raises ConflictError for a face that doesn't match this person, or is someone else's, unless `force` is set.
        """
        from sellion.gallery.enrolment import add, captures_of, refuse_conflict

        name, captures = checked_name(person), captures_of(self.recognizer, subject)
        if self._is_unmade():
            checked_new_name(name)
            self.create()
        self.load()  # it may take long, so it comes before other writers are made to wait
        with self.store.transaction(write=True) as records:
            if (known := lookup.sound(records, name)) is None:
                lookup.require_free(records, name)
            stored = set() if known is None else records.digests(known)
            new = [capture for capture in captures.each if capture.digest not in stored]
            if not force:
                with self._holding_index():
                    self._replica.catch_up(records)
                    for capture in new:
                        refuse_conflict(self.recognizer, self._replica.index, records, name, capture.template.row)
            for scan, owner in add(records, name, new).items():
                audit.record(records, by, "enroll", owner, f"scan {scan}" + ", forced" * force)
        enrolment = Enrolment(len(new)).of(captures.frames)
        enrolment.created = known is None
        return enrolment

    def verify(self, person: str, subject: Subject, fmr: float = DEFAULT_FMR) -> Comparison:
        """Is this the person enrolled under that name?"""
        name, probe = checked_name(person), self.recognizer.extract(subject)
        with self._current() as (records, index):
            if (known := lookup.sound(records, name) or lookup.known(records, name)) not in index:
                if all(each.surface is None for each in records.scans(records.owners([known]))):
                    raise DamagedError(f"the scans of {name!r} are damaged or missing")
                raise GalleryError(
                    f"the {self.recognizer.name} method can use no scan of {name!r}; enrol a fuller one, with force"
                )
            return self.recognizer.decide(index.verify(probe.row, known), fmr).of(probe.frames)

    def identify(self, subject: Subject, fpir: float = DEFAULT_FPIR, top: int = 5) -> Identification:
        """Who is this? `fpir` is the share of strangers who may be taken for somebody."""
        from sellion.gallery.enrolment import search_threshold

        if top < 1:
            raise ValueError(f"top is how many candidates to return, 1 or more; got {top}")
        probe = self.recognizer.extract(subject)
        with self._current() as (records, index):
            threshold = search_threshold(self.recognizer, len(index), fpir)
            found = dict(index.search(probe.row, top))
            names = {person: name for some in batches(list(found)) for person, name in records.names(some).items()}
        fmr = self.recognizer.thresholds.fmr_bound
        best = next((person for person, score in found.items() if score >= threshold), None)
        if best is not None and best not in names:
            raise DamagedError(f"this is the face of {stand_in(best)!r}, whose name is damaged or missing")
        candidates = tuple(Candidate(names[n], score, fmr(score)) for n, score in found.items() if n in names)
        return Identification(None if best is None else names[best], candidates, threshold).of(probe.frames)

    def people(self, search: str = "") -> dict[str, int]:
        """Each name, in alphabetical order, and its number of scans. `search` ignores case, accents and word order."""
        return {each.name: each.scans for each in self.listing(search)}

    def listing(self, search: str = "") -> list[Listed]:
        """As `people`, in a form that is cheap to take a page of."""
        return [] if self._is_unmade() else self._directory.search(search)

    def scans(self, person: str) -> list[StoredScan]:
        """A person's scans, the oldest first."""
        from sellion.gallery.enrolment import quality_of

        with self.store.transaction(any_format=True) as records:
            stored = records.scans(records.owners([lookup.known(records, checked_name(person))]))
        return [StoredScan(each.scan, audit.date_of(each.date), quality_of(self.recognizer, each)) for each in stored]

    def __len__(self) -> int:
        if self._is_unmade():
            return 0
        with self.store.transaction(any_format=True) as records:
            return records.people_count

    def __contains__(self, person: str) -> bool:
        if self._is_unmade():
            return False
        with self.store.transaction(any_format=True) as records:
            return records.find(checked_name(person)) is not None

    def delete(self, person: str, scan: int | None = None, *, by: str | None = None) -> int:
        """Erases a person or one scan of theirs, and returns how many scans that was. The name goes with the last."""
        name = checked_name(person)
        with self.store.transaction(write=True) as records:
            known, before = lookup.known(records, name), records.people_count
            if not (count := records.erase(known, scan)) and scan is not None:
                raise UnknownScanError(f"{name!r} has no scan {scan}; check it against the list of their scans")
            action = "delete_scan" if scan is not None and records.people_count == before else "delete"
            audit.record(records, by, action, known, "" if scan is None else f"scan {scan}")
        return count

    def rename(self, person: str, name: str, *, by: str | None = None) -> None:
        """Gives a person another name. The old one is erased."""
        old, new = checked_name(person), checked_name(name)
        with self.store.transaction(write=True) as records:
            lookup.require_free(records, new, but=(known := lookup.known(records, old)))
            records.rename(known, new)
            audit.record(records, by, "rename", known)

    def audit(self, limit: int | None = None, before: int | None = None) -> list[Entry]:
        """The audit trail, the oldest first: all of it, or the last `limit` entries whose ids are below `before`."""
        with self.store.transaction(any_format=True) as records:
            return audit.entries(records, before, limit)

    def check(self, *, mend: bool = True) -> list[checking.Damage]:
        """Reads every record, and returns what is damaged or missing. It mends what it can, and erases no scan."""
        found = checking.check(self.store, mend, self._progress)
        if any(damage.mended for damage in found):
            self.load()
        return found

    def duplicates(self, fpir: float = DEFAULT_FPIR) -> list[Duplicate]:
        """The pairs of people whom `identify` would take for each other, the most alike first."""
        from sellion.gallery.enrolment import search_threshold

        with self._current() as (_, index):
            everyone, threshold = index.ids.tolist(), search_threshold(self.recognizer, len(index), fpir)
        pairs: dict[tuple[str, str], float] = {}
        done = 0
        for some in batches(everyone, 16):  # few at a time, so that others get their turn
            with self._current() as (records, index):
                for person in filter(index.__contains__, some):
                    for other, score in index.look_alikes(person, _ALIASES):
                        if score >= threshold:
                            first, second = sorted(map(records.label, (person, other)))
                            pairs.setdefault((first, second), score)
            done += len(some)
            if self._progress:
                self._progress("Searching", done, len(everyone))
        found = [Duplicate(*pair, score, self.recognizer.thresholds.fmr_bound(score)) for pair, score in pairs.items()]
        return sorted(found, key=lambda duplicate: -duplicate.score)

    def prune(self) -> int:
        """Erases the templates of every other model and method, gives unused space back, and returns their number."""
        self.load()
        with self.store.transaction(write=True) as records:
            count = records.erase_other_templates(self.recognizer.fingerprint)
            audit.erase_expired(records)
        self.store.database.compact(self.store.timeout)
        return count

    def export(self, destination: Location, *, key: str | None = None) -> int:
        """Copies everything to a new or empty gallery, under `key` or else this one's. Returns the number of people."""
        other = Store(destination, self.store.key if key is None else key, self.store.timeout)
        with closing(other.database):
            return copy(self.store, other, self._progress)

    def import_from(self, source: Location, *, key: str | None = None) -> int:
        """The reverse of `export`: fills this empty gallery from one that opens with `key`, or else with this one's."""
        other = Store(source, self.store.key if key is None else key, self.store.timeout)
        with closing(other.database):
            return copy(other, self.store, self._progress)

    def close(self) -> None:
        """Lets go of the database and of the templates in memory."""
        with self._lock:
            self.__dict__.pop("_replica", None)
            self._directory = Directory(self.store)
            self.store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Gallery({self.store.database.name!r})"

    def _is_unmade(self) -> bool:
        return self._may_create and not self.store.exists()

    @cached_property
    def _replica(self) -> Replica:
        from sellion.gallery.replica import Replica

        return Replica(self.store, self.recognizer, self._progress)

    @contextmanager
    def _current(self) -> Iterator[tuple[Records, Index]]:
        with self._holding_index(), self._replica.transaction() as records:
            yield records, self._replica.index

    @contextmanager
    def _holding_index(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=self.store.timeout):
            raise self.store.database.busy()
        try:
            yield
        finally:
            self._lock.release()
