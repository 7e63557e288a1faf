"""Runs one job over many inputs, on this machine's cores or on a Dask cluster."""

import gc
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from sellion.cluster import on_cluster
from sellion.errors import SellionError

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, int, int], None]  # called with what is being done, how many are done, and of how many
# Starts the job on an input, and returns the wait for its result; and how many inputs to keep started.
_Workers = tuple[Callable[[T], Callable[[], R]], int]

_PROCESSES_FROM = 250  # inputs; fewer are done before new processes are ready
_worker_job: list[Callable[[Any], Any]] = []


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_all(
    job: Callable[[T], R], inputs: Iterable[T], label: str = "", progress: Progress | None = None
) -> Iterator[R]:
    """Yields `job(input)` for each input in order, from threads that work a few ahead."""
    return _ordered(_threads(job), list(inputs), label, progress)


def run_anywhere(
    job: Callable[[T], R],
    inputs: Iterable[T],
    label: str = "",
    progress: Progress | None = None,
    scheduler: str | None = None,
) -> Iterator[R]:
    """As `run_all`, for a job that can be pickled with its inputs and results: on a cluster, or else in processes."""
    inputs = list(inputs)
    if scheduler:
        return _ordered(on_cluster(job, scheduler), inputs, label, progress)
    if len(inputs) >= _PROCESSES_FROM and cores() > 1:
        return _ordered(_processes(job), inputs, label, progress)
    return run_all(job, inputs, label, progress)


def attempt(job: Callable[[T], R], item: T) -> R | SellionError:
    """The job's result or else its error, so that one bad scan doesn't stop the rest."""
    try:
        return job(item)
    except SellionError as error:
        error.__cause__ = error.__context__ = None  # their frames would keep the scan in memory
        return error.with_traceback(None)


def _ordered(
    workers: AbstractContextManager[_Workers[T, R]],
    inputs: list[T],
    label: str,
    progress: Progress | None,
) -> Iterator[R]:
    with workers as (submit, ahead):
        waiting = deque(submit(item) for item in inputs[:ahead])
        for done in range(len(inputs)):
            if done + ahead < len(inputs):
                waiting.append(submit(inputs[done + ahead]))
            result = waiting.popleft()()
            if progress:
                progress(label, done + 1, len(inputs))
            yield result


@contextmanager
def _processes(job: Callable[[T], R]) -> Iterator[_Workers[T, R]]:
    """They don't queue for the GIL between kernels as threads do. loky's need no guard in the user's script."""
    from loky import ProcessPoolExecutor
    from loky.backend.reduction import dumps

    # A job that is still pickled lets the next worker start while the last one imports.
    pool = ProcessPoolExecutor(cores(), initializer=_start_worker, initargs=(bytes(dumps(job)), os.getpid()))
    try:
        yield lambda item: pool.submit(_work, item).result, 8 * cores()
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(job: bytes, parent: int) -> None:
    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(200_000)  # as the command does, to import quickly
    _worker_job.append(pickle.loads(job))
    threadpool_limits(1)
    threading.Thread(target=follow_parent, daemon=True).start()  # no worker outlives a killed command


def _work(item: Any) -> Any:
    return _worker_job[0](item)


@contextmanager
def _threads(job: Callable[[T], R]) -> Iterator[_Workers[T, R]]:
    pool = ThreadPoolExecutor(cores())
    try:
        with threadpool_limits(1):
            yield lambda item: pool.submit(job, item).result, 8 * cores()
    finally:
        pool.shutdown(cancel_futures=True)
