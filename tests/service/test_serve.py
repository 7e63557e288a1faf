import os
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest

from sellion import Gallery, SellionError
from sellion.service.gate import Limits
from sellion.service.server import listening


@contextmanager
def serving(folder, *options, **variables):
    """The running command, its URL, and the lines that it printed before that."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SELLION_")} | variables
    command = [sys.executable, "-P", "-m", "sellion", "serve", "--port", "0", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
        try:
            lines = []
            while not (line := process.stdout.readline()).startswith("Ready at "):
                assert line, process.stderr.read()
                lines.append(line.strip())
            yield process, line.split()[2], lines
        finally:
            process.kill()


def test_by_default_it_is_local_warm_and_discreet(tmp_path, path_of, dataset):
    with serving(tmp_path, SELLION_TOKEN="", NUMBA_DEBUG_CACHE="1") as (process, url, lines):
        assert url.startswith("http://127.0.0.1:")
        token = lines[-1].removeprefix("Token: ")
        assert len(token) == 32
        files = {
            "scan": ("Lovelace.png", path_of(0).read_bytes()),
            "camera": (dataset / "intrinsics.json").read_bytes(),
        }
        with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
            assert client.get(f"/v1/Lovelace?token={token}").status_code == 401
            client.headers["Authorization"] = f"Bearer {token}"
            assert client.post("/v1/enroll", files=files, data={"person": "Lovelace"}).status_code == 200
            assert client.post("/v1/identify", files=files).json()["person"] == "Lovelace"
            assert client.post("/v1/inspect", files=files, data={"picture": True}).status_code == 200
        process.send_signal(signal.SIGTERM)
        printed, log = process.communicate(timeout=60)
    assert process.returncode == 0
    assert any("[cache]" in line for line in lines) and printed == ""  # numba prints each kernel that it loads
    assert "/v1/enroll 200 " in log and "Lovelace" not in log and token not in log
    with Gallery(tmp_path / "people.db", create=False) as gallery:
        assert gallery.people() == {"Lovelace": 1}


def workers_of(process):
    found = []
    for child in psutil.Process(process.pid).children():
        with suppress(psutil.NoSuchProcess):
            found += [child] * ("LokyProcess" in " ".join(child.cmdline()))
    return found


def test_it_outlives_its_workers_and_they_do_not_outlive_it(tmp_path, path_of, dataset):
    files = {"scan": ("a.png", path_of(0).read_bytes()), "camera": (dataset / "intrinsics.json").read_bytes()}
    (tmp_path / "random.py").write_text("open('imported', 'w')")  # a user's own script, which no process may run
    with serving(tmp_path, SELLION_TOKEN="token") as (process, url, _):
        for worker in workers_of(process):
            worker.kill()
        with httpx.Client(
            base_url=url, timeout=300, trust_env=False, headers={"Authorization": "Bearer token"}
        ) as client:
            first, second = (client.post("/v1/identify", files=files).status_code for _ in range(2))
        assert first in (200, 500) and second == 200
        process.kill()
        assert process.stdout.read() == ""  # the pipe closes only once every worker has gone
    assert not (tmp_path / "imported").exists()


def test_ctrl_c_while_workers_start_ends_quietly(tmp_path):
    # A background job's children ignore Ctrl+C, unless they say otherwise.
    script = "from signal import *; signal(SIGINT, default_int_handler); import sellion.__main__"
    command = [sys.executable, "-c", script, "serve", "--port", "0"]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with psutil.Popen(command, cwd=tmp_path, **options) as process:
        try:
            while not workers_of(process):
                assert process.poll() is None
                time.sleep(0.005)
            os.killpg(process.pid, signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=120)[1]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_it_takes_a_token_a_gallery_and_a_certificate(tmp_path, certificate):
    token = "an-example-token"
    variables = {"SELLION_TOKEN": token, "SELLION_GALLERY": "door.db"}
    with serving(tmp_path, "--certificate", certificate, **variables) as (_, url, lines):
        trust, headers = (
            ssl.create_default_context(cafile=certificate),
            {"Authorization": f"Bearer {token}"},
        )
        assert httpx.get(f"{url}/v1/people", headers=headers, verify=trust, trust_env=False).json()["people"] == []
    assert url.startswith("https://") and lines == []
    assert (tmp_path / "door.db").exists()


def test_a_taken_port_or_a_bad_certificate_says_what_to_do(gallery, token, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SellionError, match="another --port"):
        listening(gallery, None, token, Limits(1), *taken.getsockname()).__enter__()
    (tmp_path / "bad.pem").write_text("nonsense")
    with pytest.raises(SellionError, match="give a PEM file"):
        listening(gallery, None, token, Limits(1), "127.0.0.1", 0, tmp_path / "bad.pem").__enter__()


def test_sigterm_ends_it_while_requests_wait_for_a_lock(tmp_path, postgres, shut_out):
    location = postgres
    with serving(tmp_path, SELLION_TOKEN="t", SELLION_GALLERY=location) as (process, url, _), shut_out(location):
        assert httpx.get(f"{url}/health", trust_env=False).status_code == 503
        with pytest.raises(httpx.ReadTimeout):
            httpx.get(f"{url}/v1/people", headers={"Authorization": "Bearer t"}, timeout=0.2, trust_env=False)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
