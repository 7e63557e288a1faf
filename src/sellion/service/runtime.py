"""What a running service holds: its threads and processes, and those who keep account."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from sellion.batch import cores
from sellion.gallery.gallery import Gallery
from sellion.gallery.keys import Key
from sellion.gallery.roles import Role
from sellion.service.access import Access
from sellion.service.extraction import Extractors
from sellion.service.gate import Limits
from sellion.service.metrics import Metrics
from sellion.service.recorder import Recorder

R = TypeVar("R")

_HEALTH_SECONDS = 2
_RECORDING_SECONDS = 0.25  # how long an answer waits for its record, which is otherwise written later


@dataclass
class Runtime:
    gallery: Gallery
    extractors: Extractors
    access: Access
    recorder: Recorder
    metrics: Metrics
    # Work that may wait for the gallery's writer has threads of its own, so that it never holds up a decision.
    deciding: Executor
    waiting: Executor
    probing: Executor
    _probe: Future[None] | None = None

    async def decided(self, caller: Key, action: str, person: str | None, is_match: bool) -> None:
        outcome = "match" if is_match else "no_match"
        self.metrics.decided(f"/v1/{action}", outcome)
        failure = self.access.failed(caller) if caller.role == Role.DOOR and not is_match else None
        notes = filter(None, (failure, self.recorder.decision(caller.name, action, person, outcome)))
        if pending := [asyncio.wrap_future(note) for note in notes]:
            await asyncio.wait(pending, timeout=_RECORDING_SECONDS)

    async def require_health(self) -> None:
        """However many ask, one look at the gallery is under way at a time."""
        if self._probe is None or self._probe.done():
            self._probe = self.probing.submit(self.gallery.store.ping, _HEALTH_SECONDS)
        try:
            await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(self._probe)), _HEALTH_SECONDS + 1)
        except TimeoutError:
            raise self.gallery.store.database.busy() from None


async def run_on(threads: Executor, job: Callable[..., R], *arguments: object) -> R:
    return await asyncio.wrap_future(threads.submit(job, *arguments))


@contextmanager
def running(
    gallery: Gallery, extractors: Extractors, token: str, limits: Limits, decision_days: float | None
) -> Iterator[Runtime]:
    with ExitStack() as stack:
        recorder = stack.enter_context(Recorder(gallery.store, decision_days))
        sizes = cores() + 2, limits.requests, 1, cores()  # the spare two keep the extractors fed
        deciding, waiting, probing, lookups = (ThreadPoolExecutor(size) for size in sizes)
        for threads in (deciding, waiting, probing, lookups):
            stack.callback(threads.shutdown, cancel_futures=True)
        access = Access(token, gallery.keys, lookups, recorder)
        yield Runtime(gallery, extractors, access, recorder, Metrics(gallery.store), deciding, waiting, probing)
