"""Processes that each hold one job. They don't queue for the GIL between kernels, as threads do."""

import os
import pickle
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

from threadpoolctl import threadpool_limits

from sellion.errors import SellionError
from sellion.startup import NO_LOCAL_IMPORTS, defer_collection

T = TypeVar("T")
R = TypeVar("R")

_START_SECONDS = 60
_own_job: list[Callable[[Any], Any]] = []  # in a worker


class WorkerError(SellionError):
    """A worker process was killed, or crashed."""


class Workers(Generic[T, R]):
    """A pool of loky's processes, which need no guard in the user's script. Each calls `prepare` as it starts."""

    def __init__(self, job: Callable[[T], R], count: int, prepare: Callable[[], object] | None = None) -> None:
        from loky.backend.reduction import dumps

        # While the job is still pickled, the next worker need not wait for this one's imports.
        self._arguments = bytes(dumps((job, prepare))), os.getpid()
        self._count, self._lock = count, threading.Lock()
        self._pool = self._new_pool()

    def start(self, item: T) -> Callable[[], R]:
        """Returns the wait for the result. If a worker has died, all are started anew."""
        with self._lock:
            try:
                future = self._pool.submit(_work, item)
            except BrokenExecutor:
                self._pool = self._new_pool()
                future = self._pool.submit(_work, item)
        return partial(_result, future)

    def await_ready(self) -> None:
        seen: set[int] = set()
        while len(seen) < self._count:
            seen.add(_result(self._pool.submit(os.getpid)))
            time.sleep(0.01)

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)

    def _new_pool(self) -> Any:
        import psutil
        from loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(self._count, initializer=_begin, initargs=self._arguments, env=NO_LOCAL_IMPORTS)
        # The first task starts the processes. Ctrl+C would leave them half started, with nothing to stop them.
        started: Future[None] = Future()
        threading.Thread(target=_start, args=[pool, started], daemon=True).start()
        try:
            started.result(_START_SECONDS)  # loky would wait for ever to send the job to a process that has died
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                wait([started], _START_SECONDS)
            for process in list(pool._processes.values()):  # `shutdown` would wait for the start to end
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(process.pid).kill()
            if isinstance(error, OSError):  # as a timeout is
                raise WorkerError("a worker process did not start; check the free memory, then try again") from error
            raise
        return pool


def _start(pool: Any, started: Future[None]) -> None:
    """With Ctrl+C blocked for this thread, and so for the processes."""
    try:
        if hasattr(signal, "pthread_sigmask"):
            from multiprocessing import resource_tracker

            resource_tracker.ensure_running()  # if it started later, it would unblock it
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        pool.submit(os.getpid)
        started.set_result(None)
    except Exception as error:
        started.set_exception(error)


def _result(future: Future[R]) -> R:
    try:
        return future.result()
    except BrokenExecutor:
        raise WorkerError("a worker process died; check the free memory, then try again") from None


def _begin(pickled: bytes, parent: int) -> None:
    import psutil  # loky needs it too, to stop its workers

    def follow_parent() -> None:
        while (own := psutil.Process().parent()) and own.pid == parent:
            time.sleep(0.5)
        os._exit(1)

    # A signal to the whole group is the parent's to act on, and no worker outlives it.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
    defer_collection()
    job, prepare = pickle.loads(pickled)
    threadpool_limits(1)
    if prepare:
        prepare()
    _own_job.append(job)


def _work(item: Any) -> Any:
    return _own_job[0](item)
