"""Enrols, verifies, identifies and deletes people. Listing, deleting and copying load neither numba nor a model."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from sellion.errors import GalleryError
from sellion.gallery.databases import Location
from sellion.gallery.names import checked_name
from sellion.gallery.records import Records, batches
from sellion.gallery.refusals import UnknownPersonError
from sellion.gallery.store import Store
from sellion.gallery.transfer import copy
from sellion.results import DEFAULT_FMR, DEFAULT_FPIR, Candidate, Comparison, Enrolment, Identification

if TYPE_CHECKING:
    from sellion.batch import Progress
    from sellion.gallery.enrolment import Capture, Captures
    from sellion.gallery.replica import Replica
    from sellion.methods.index import Index
    from sellion.recognizer import Recognizer, Subject

_ALIASES = 8  # the most duplicates that one person's search finds


@dataclass(frozen=True)
class Duplicate:
    """Two names that likely belong to one face."""

    person: str
    other: str
    score: float
    fmr: float


class Gallery:
    """People and their scans. Threads may share one, and any number of processes may open the same location.

    Args:
        location: an SQLite file's path, or a postgresql:// URL.
        recognizer: by default, the default method and the shipped model.
        create: whether the first enrolment may make the gallery. If not, a missing one is an error at once.
        key: the secret that the gallery is encrypted with; by default SELLION_KEY.
        progress: called during long work with what is being done, how many are done, and of how many.
    """

    def __init__(
        self,
        location: Location,
        recognizer: Recognizer | None = None,
        *,
        create: bool = True,
        key: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._store = Store(location, os.environ.get("SELLION_KEY") if key is None else key)
        self._given, self._may_create, self._progress = recognizer, create, progress
        self._lock = threading.RLock()
        with closing(self._store.database):
            if not self._store.exists() and not create:
                raise self._store.database.missing()

    @cached_property
    def recognizer(self) -> Recognizer:
        from sellion.recognizer import Recognizer

        return self._given or Recognizer()

    def create(self) -> None:
        """Makes the gallery now, unless it exists, and loads it."""
        with self._lock:
            if not self._store.exists():
                with self._store.transaction(create=True):
                    pass
            self.load()

    def load(self) -> None:
        """Does now what the next search would: derives any missing templates, and reads the new ones into memory."""
        with self._current():
            pass

    def enroll(self, person: str, subject: Subject | Capture | Captures, *, force: bool = False) -> Enrolment:
        """Stores a scan or face, or the one that a burst is fused into, and returns how many were new.

        Raises ConflictError for a face that doesn't match this person, or is someone else's, unless `force` is set.
        """
        from sellion.gallery.enrolment import add, captures_of, refuse_conflict

        name, captures = checked_name(person), captures_of(self.recognizer, subject)
        with self._lock:
            # Loading may take long, so it comes before other writers are made to wait.
            if self._may_create:
                self.create()
            else:
                self.load()
            with self._current(write=True) as (records, index):
                known = records.find(name)
                stored = set() if known is None else records.digests(known)
                new = [capture for capture in captures.each if capture.digest not in stored]
                for capture in () if force else new:
                    refuse_conflict(self.recognizer, index, records, name, capture.template.row)
                add(records, name, new)
        enrolment = Enrolment(len(new)).of(captures.frames)
        enrolment.created = known is None
        return enrolment

    def verify(self, person: str, subject: Subject, fmr: float = DEFAULT_FMR) -> Comparison:
        """Is this the person enrolled under that name?"""
        name, probe = checked_name(person), self.recognizer.extract(subject)
        with self._current() as (records, index):
            if (known := _known(records, name)) not in index:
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
        fmr = self.recognizer.thresholds.fmr
        candidates = tuple(Candidate(names[person], score, fmr(score)) for person, score in found.items())
        matched = candidates and candidates[0].score >= threshold
        return Identification(candidates[0].person if matched else None, candidates).of(probe.frames)

    def people(self) -> dict[str, int]:
        """Each name, in order, and its number of scans."""
        if self._is_unmade():
            return {}
        with self._store.transaction() as records:
            counts = records.scan_counts()
        return dict(sorted(counts.items()))

    def __len__(self) -> int:
        if self._is_unmade():
            return 0
        with self._store.transaction() as records:
            return records.people_count

    def __contains__(self, person: str) -> bool:
        if self._is_unmade():
            return False
        with self._store.transaction() as records:
            return records.find(checked_name(person)) is not None

    def delete(self, person: str) -> int:
        """Erases the name, the scans and every model's templates, and returns how many scans there were."""
        name = checked_name(person)
        with self._lock, self._store.transaction(write=True) as records:
            return records.erase(_known(records, name))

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
                            first, second = sorted(records.names([person, other]).values())
                            pairs.setdefault((first, second), score)
            done += len(some)
            if self._progress:
                self._progress("Searching", done, len(everyone))
        found = [Duplicate(*pair, score, self.recognizer.thresholds.fmr(score)) for pair, score in pairs.items()]
        return sorted(found, key=lambda duplicate: -duplicate.score)

    def prune(self) -> int:
        """Erases the templates of every other model and method, gives unused space back, and returns their number."""
        with self._lock:
            self.load()
            with self._store.transaction(write=True) as records:
                count = records.erase_other_templates(self.recognizer.fingerprint)
            self._store.database.compact()
        return count

    def export(self, destination: Location, *, key: str | None = None) -> int:
        """Copies everything to a new or empty gallery, under `key` or else this one's. Returns the number of people."""
        other = Store(destination, self._store.key if key is None else key)
        with closing(other.database):
            return copy(self._store, other, self._progress)

    def import_from(self, source: Location, *, key: str | None = None) -> int:
        """The reverse of `export`: fills this empty gallery from one that opens with `key`, or else with this one's."""
        other = Store(source, self._store.key if key is None else key)
        with closing(other.database):
            return copy(other, self._store, self._progress)

    def close(self) -> None:
        """Lets go of the database and of the templates in memory."""
        with self._lock:
            self.__dict__.pop("_replica", None)
            self._store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Gallery({self._store.database.name!r})"

    def _is_unmade(self) -> bool:
        return self._may_create and not self._store.exists()

    @cached_property
    def _replica(self) -> Replica:
        from sellion.gallery.replica import Replica

        return Replica(self._store, self.recognizer, self._progress)

    @contextmanager
    def _current(self, *, write: bool = False) -> Iterator[tuple[Records, Index]]:
        with self._lock, self._replica.transaction(write=write) as records:
            yield records, self._replica.index


def _known(records: Records, name: str) -> int:
    if (person := records.find(name)) is None:
        raise UnknownPersonError(f"nobody is enrolled as {name!r}; check the name against the list of people")
    return person
