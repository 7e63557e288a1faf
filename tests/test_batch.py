import multiprocessing
import os
import subprocess
import sys

import psutil
import pytest

from sellion.batch import cores, run_all


def test_a_process_that_may_have_no_children_uses_threads():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(eval, ["sum(__import__('sellion.batch').batch.run_anywhere(abs, range(300)))"]) == 44_850


def test_threads_keep_the_order_and_report_progress():
    seen = []
    assert list(run_all(abs, range(-100, 0), "Work", lambda *report: seen.append(report))) == list(range(100, 0, -1))
    assert seen[-1] == ("Work", 100, 100)


@pytest.mark.skipif(cores() < 2, reason="one core gets no worker processes")
def test_workers_keep_the_order_and_end_with_a_killed_command():
    script = """
import os, time
from sellion.batch import run_anywhere
for result in run_anywhere(lambda n: (time.sleep(60 * (n >= 80)), n, os.getpid())[1:], range(300)):
    print(*result, flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as command:
        numbers, workers = zip(*(map(int, command.stdout.readline().split()) for _ in range(80)), strict=True)
        children = psutil.Process(command.pid).children()
        command.kill()
        assert command.stdout.read() == ""  # the pipe closes only once every worker has gone
    assert list(numbers) == list(range(80))
    assert set(workers) <= {child.pid for child in children}


@pytest.mark.skipif(cores() < 2, reason="one core gets no worker processes")
@pytest.mark.parametrize("worker", ["LokyProcess-1", "LokyProcess-2"])
def test_a_worker_that_dies_before_it_has_its_job_gives_an_error(tmp_path, worker):
    (tmp_path / "sitecustomize.py").write_text(f"import os, sys\nif '{worker}' in sys.orig_argv: os._exit(1)")
    script = """
from sellion import batch, workers
workers._START_SECONDS = 2
try:
    list(batch.run_anywhere(bytes(10**6).count, [0] * 300))
except workers.WorkerError as error:
    print(error)
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout.split(";")[0]) == (0, "a worker process did not start")
