"""Writes failed attempts and decisions to the gallery from a thread of its own, so that no answer waits for a lock."""

import threading
import time
from collections import deque
from concurrent.futures import Future
from typing import NamedTuple, Self

from sellion.gallery import audit, keys
from sellion.gallery.names import checked_name
from sellion.gallery.store import Store
from sellion.service.problems import account, log

_MOST_WAITING = 100_000
_RETRY_SECONDS, _EXPIRY_SECONDS = 5, 600


class _Note(NamedTuple):
    written: Future[None]
    failure: tuple[bytes, float] | None = None  # a key's digest, and the seconds that it costs
    decision: tuple[audit.Event, str | None] | None = None  # and the person's name


class Recorder:
    """While it is open, it also erases the decisions that expire. With no `days`, it records none."""

    def __init__(self, store: Store, days: float | None) -> None:
        self._store, self._days = store, days
        self._notes: deque[_Note] = deque()
        self._due, self._is_closing = threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def failure(self, digest: bytes, seconds: float) -> Future[None]:
        return self._add(_Note(Future(), failure=(digest, seconds)))

    def decision(self, key: str, action: str, person: str | None, outcome: str) -> Future[None] | None:
        if self._days is None:
            return None
        event = audit.Event(now := time.time(), key, action, 0, outcome, int(now + 86_400 * self._days))
        return self._add(_Note(Future(), decision=(event, person and checked_name(person))))

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing = True
        self._due.set()
        self._thread.join()

    def _add(self, note: _Note) -> Future[None]:
        if len(self._notes) < _MOST_WAITING:
            self._notes.append(note)
            self._due.set()
        else:
            log.error("a decision or failed attempt was not recorded, since too many wait for the gallery")
        return note.written

    def _run(self) -> None:
        while True:
            self._due.clear()
            is_last = self._is_closing
            try:
                self._write(list(self._notes))
            except Exception as error:  # whatever it is, later notes must still be tried
                if self._notes:
                    fate = "are lost" if is_last else "are not recorded yet"
                    log.error("%d decisions or failures %s: %s", len(self._notes), fate, account(error))
            if is_last:
                return
            self._due.wait(_RETRY_SECONDS if self._notes else _EXPIRY_SECONDS)

    def _write(self, notes: list[_Note]) -> None:
        if not notes:
            with self._store.transaction(timeout=1) as records:
                if not audit.has_expired(records):
                    return
        with self._store.transaction(write=True) as records:
            for digest, seconds in (note.failure for note in notes if note.failure):
                keys.add_failures(records, digest, seconds)
            decisions = (note.decision for note in notes if note.decision)
            audit.add_events(
                records, [event._replace(person=(name and records.find(name)) or 0) for event, name in decisions]
            )
        for _ in notes:
            self._notes.popleft().written.set_result(None)
