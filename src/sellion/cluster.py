"""Hands jobs to a Dask cluster, and says so when it has no workers or is lost."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from sellion.errors import SellionError, import_extra

T = TypeVar("T")
R = TypeVar("R")

WORKERS_SECONDS = 60.0  # a cluster that scales on demand starts workers only once it has tasks
_POLL_SECONDS = 1

log = logging.getLogger("sellion.cluster")


@contextmanager
def on_cluster(job: Callable[[T], R], address: str) -> Iterator[tuple[Callable[[T], Callable[[], R]], int]]:
    """Gives a function that starts the job on an input and returns the wait for it, and how many to keep started."""
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise _failure(f"no Dask scheduler answers at {address}; start one, or give none") from error

    @contextmanager
    def reachable() -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker:
            raise _failure("one scan killed each Dask worker that tried it; check their logs and memory") from None
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError | distributed.comm.CommClosedError):
                raise
            raise _failure(f"the Dask scheduler at {address} was lost; start it, then run this again") from None

    def result(future: Any) -> R:
        idle_since = None
        with reachable():
            while True:
                with suppress(TimeoutError):
                    future.exception(_POLL_SECONDS)  # only to wait: fetching the result may take longer
                if future.done():
                    return future.result()
                if client.nthreads():
                    idle_since = None
                elif idle_since is None:
                    idle_since = time.monotonic()
                    log.warning("the Dask scheduler has no workers; waiting up to %.0f s for one", WORKERS_SECONDS)
                elif time.monotonic() - idle_since > WORKERS_SECONDS:
                    raise _failure(f"the Dask scheduler has no workers; start some with `dask worker {address}`")

    def start(item: T) -> Callable[[], R]:
        with reachable():
            return partial(result, client.submit(_call, shared, item, pure=False))

    with client:
        with reachable(), warnings.catch_warnings(action="ignore", category=UserWarning):  # of the graph's size
            # As a task, not scattered data, the job and its model are sent once and survive the loss of a worker.
            shared = client.submit(_same, job, pure=False)
            threads = sum(client.nthreads().values())
        yield start, max(64, 8 * threads)


def _failure(message: str) -> SellionError:
    return SellionError(message).mended_by("scheduler")


def _same(job: T) -> T:
    return job


def _call(job: Callable[[T], R], item: T) -> R:
    with threadpool_limits(1):
        return job(item)
