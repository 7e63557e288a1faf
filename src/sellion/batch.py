"""Runs one job over many inputs, on this machine's cores or on a Dask cluster."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from threadpoolctl import threadpool_limits

from sellion.cluster import on_cluster
from sellion.errors import SellionError
from sellion.workers import Workers

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, int, int], None]  # called with what is being done, how many are done, and of how many
# Starts the job on an input, and returns the wait for its result; and how many inputs to keep started.
_Workers = tuple[Callable[[T], Callable[[], R]], int]

_PROCESSES_FROM = 250  # inputs; fewer are done before new processes are ready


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
    if len(inputs) >= _PROCESSES_FROM and cores() > 1 and not multiprocessing.current_process().daemon:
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
    workers = Workers(job, cores())
    try:
        yield workers.start, 8 * cores()
    finally:
        workers.close()


@contextmanager
def _threads(job: Callable[[T], R]) -> Iterator[_Workers[T, R]]:
    pool = ThreadPoolExecutor(cores())
    try:
        with threadpool_limits(1):
            yield lambda item: pool.submit(job, item).result, 8 * cores()
    finally:
        pool.shutdown(cancel_futures=True)
