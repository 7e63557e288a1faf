import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest

import sellion
from sellion.batch import run_anywhere

distributed = pytest.importorskip("distributed")

WORKER = """
import asyncio, os, signal, sys, distributed
from sellion.scans import reading

# While the file `doom` exists, the first worker to come to a scan of p0003 is killed with that scan in hand.
def read_or_die(path, read=reading.read_subject, **options):
    if path.parent.name == "p0003" and os.path.exists("doom"):
        try:
            os.remove("doom")
            os.kill(os.getpid(), signal.SIGKILL)
        except FileNotFoundError:
            pass
    return read(path, **options)

reading.read_subject = read_or_die

async def work():
    async with distributed.Worker(sys.argv[1], host="127.0.0.1", nthreads=1, dashboard=False,
                                  dashboard_address="127.0.0.1:0", death_timeout=60) as worker:
        await worker.finished()

asyncio.run(work())
"""


@pytest.fixture
def scheduler():
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", **options) as cluster:
        yield cluster


@pytest.fixture
def workers(scheduler, tmp_path):
    """Two processes, with a working folder of their own."""
    with ExitStack() as stack:
        command = [sys.executable, "-c", WORKER, scheduler.scheduler_address]
        processes = [stack.enter_context(subprocess.Popen(command, cwd=tmp_path)) for _ in range(2)]
        for process in processes:
            stack.callback(process.kill)
        scheduler.wait_for_workers(2, timeout=120)
        yield processes


def test_results_equal_the_local_ones_when_a_worker_is_killed_midway(
    scheduler, workers, cohort, monkeypatch, tmp_path, sellion_command
):
    dataset = tmp_path / "elsewhere" / "scans"
    cohort.write(dataset, 9, 2, ("neutral",))
    monkeypatch.chdir(dataset.parent)
    (tmp_path / "doom").touch()
    methods, address = ["default", "histogram", "pca"], scheduler.scheduler_address
    spread = sellion.evaluate(dataset.name, methods=methods, scheduler=address)
    assert {worker.poll() for worker in workers} == {None, -9}
    assert spread == sellion.evaluate(dataset.name, methods=methods)
    assert not spread.methods["default"].failures

    # Every command's relative paths, the calibration's among them, mean the same to the workers.
    remote = ("--camera", f"{dataset.name}/intrinsics.json", "--scheduler", address, "--json")
    scan = f"{dataset.name}/p0000/0.png"
    assert sellion_command("register", scan, "--out", tmp_path / "meshes", *remote)[0] == 0
    assert sellion_command("enroll", scan, "--person", "ada", "--gallery", tmp_path / "people.db", *remote)[0] == 0
    status, lines, errors = sellion_command("train", dataset.name, "--out", tmp_path / "model.npz", *remote)
    assert (status, lines[0]["people"]) == (0, 9) and "left out" not in errors


def test_a_cluster_with_no_workers_says_so_and_gives_up(scheduler, monkeypatch, caplog):
    monkeypatch.setattr("sellion.cluster.WORKERS_SECONDS", 0.1)
    with pytest.raises(sellion.SellionError, match="no workers; start some"):
        list(run_anywhere(abs, [-1], scheduler=scheduler.scheduler_address))
    assert "no workers; waiting" in caplog.text


def test_a_lost_scheduler_is_named_as_the_cause(scheduler, monkeypatch):
    monkeypatch.setattr("sellion.cluster.log.warning", lambda *_: threading.Thread(target=scheduler.close).start())
    with pytest.raises(sellion.SellionError, match=r"scheduler at .* was lost"):
        list(run_anywhere(abs, [-1], scheduler=scheduler.scheduler_address))
