"""Runs one job over many inputs, on this machine's cores or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from sellion.errors import SellionError, import_extra

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, int, int], None]  # called with what is being done, how many are done, and of how many


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_all(
    job: Callable[[T], R],
    inputs: Iterable[T],
    label: str = "",
    progress: Progress | None = None,
    scheduler: str | None = None,
) -> Iterator[R]:
    """Yields `job(input)` for each input in order, working a few ahead."""
    inputs = list(inputs)
    with _cluster(job, scheduler) if scheduler else _threads(job) as (submit, ahead):
        waiting = deque(submit(item) for item in inputs[:ahead])
        for done in range(len(inputs)):
            if done + ahead < len(inputs):
                waiting.append(submit(inputs[done + ahead]))
            result = waiting.popleft().result()
            if progress:
                progress(label, done + 1, len(inputs))
            yield result


def attempt(job: Callable[[T], R], item: T) -> R | SellionError:
    """The job's result or else its error, so that one bad scan doesn't stop the rest."""
    try:
        return job(item)
    except SellionError as error:
        error.__cause__ = error.__context__ = None  # their frames would keep the scan in memory
        return error.with_traceback(None)


@contextmanager
def _threads(job: Callable[[T], R]) -> Iterator[tuple[Callable[[T], Future[R]], int]]:
    """Threads, since the kernels release the GIL, and no thread outlives a killed command."""
    pool = ThreadPoolExecutor(cores())
    try:
        with threadpool_limits(1):
            yield lambda item: pool.submit(job, item), 8 * cores()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(job: Callable[[T], R], address: str) -> Iterator[tuple[Callable[[T], Any], int]]:
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SellionError(f"no Dask scheduler answers at {address}; start one, or leave out --scheduler") from error
    with client:
        # As a task, not scattered data, the job and its model are sent once and survive the loss of a worker.
        shared = client.submit(_same, job, pure=False)
        threads = sum(client.nthreads().values())
        yield lambda item: client.submit(_call, shared, item, pure=False), max(64, 8 * threads)


def _same(job: T) -> T:
    return job


def _call(job: Callable[[T], R], item: T) -> R:
    with threadpool_limits(1):
        return job(item)
