import subprocess
import sys
from contextlib import ExitStack

import pytest

import sellion

distributed = pytest.importorskip("distributed")

WORKER = """
import asyncio, sys, time, distributed
from sellion.evaluation import extraction

# Slow reading, so that there is always work in hand when a worker is killed.
read = extraction.read_subject
extraction.read_subject = lambda *arguments, **options: time.sleep(0.1) or read(*arguments, **options)

async def work():
    async with distributed.Worker(sys.argv[1], name=sys.argv[2], host="127.0.0.1", nthreads=1, dashboard=False,
                                  dashboard_address="127.0.0.1:0", death_timeout=60) as worker:
        await worker.finished()

asyncio.run(work())
"""


@pytest.fixture
def cluster(tmp_path):
    """A client of a scheduler on loopback, and its two worker processes by name."""
    with ExitStack() as stack:
        scheduler = distributed.LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
        )
        client = stack.enter_context(distributed.Client(stack.enter_context(scheduler), set_as_default=False))
        workers = {}
        for name in ("first", "second"):
            command = [sys.executable, "-c", WORKER, scheduler.scheduler_address, name]
            workers[name] = stack.enter_context(subprocess.Popen(command, cwd=tmp_path))
            stack.callback(workers[name].kill)
        client.wait_for_workers(2, timeout=120)
        yield client, workers


def test_results_equal_the_local_ones_when_a_worker_is_killed_midway(cluster, dataset, monkeypatch):
    client, workers = cluster
    monkeypatch.chdir(dataset.parent)  # the workers have another working folder
    methods, unfinished = ["default", "histogram", "pca"], []

    def kill_the_busier(label, done, total):
        if label == "Scans" and done == 2:
            address, tasks = max(client.processing().items(), key=lambda item: len(item[1]))
            workers[client.scheduler_info()["workers"][address]["name"]].kill()
            unfinished.extend(tasks)

    local = sellion.evaluate(dataset.name, methods=methods)
    spread = sellion.evaluate(
        dataset.name, methods=methods, scheduler=client.scheduler.address, progress=kill_the_busier
    )
    assert unfinished and len(client.nthreads()) == 1
    assert spread == local
    assert not spread.methods["default"].failures
