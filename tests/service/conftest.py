import threading
from contextlib import ExitStack

import httpx
import pytest

from sellion import Gallery
from sellion.service.gate import Limits
from sellion.service.server import listening


@pytest.fixture
def token():
    return "an-example-token"


@pytest.fixture
def gallery(tmp_path, recognizer):
    with Gallery(tmp_path / "people.db", recognizer) as gallery:
        gallery.create()
        yield gallery


@pytest.fixture
def start(gallery, token):
    """Starts a real server on loopback, and returns a client that holds its token."""
    with ExitStack() as stack:

        def start(upload_mb=64, **limits):
            server = stack.enter_context(listening(gallery, token, Limits(upload_mb, **limits), "127.0.0.1", 0))
            thread = threading.Thread(target=server.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            headers = {"Authorization": f"Bearer {token}"}
            return stack.enter_context(
                httpx.Client(base_url=server.url, headers=headers, timeout=300, trust_env=False, verify=False)
            )

        yield start


@pytest.fixture
def client(start):
    return start()


@pytest.fixture
def path_of(dataset):
    return lambda person, visit=0: dataset / f"p{person:04d}" / f"{visit}.png"


@pytest.fixture
def post(client, dataset):
    """Posts a form in which a Path or a (name, bytes) pair is a file, and a list repeats its field."""

    def post(route, camera=dataset / "intrinsics.json", **fields):
        parts = []
        for name, values in (fields | {"camera": camera}).items():
            for value in values if isinstance(values, list) else [values]:
                if hasattr(value, "read_bytes"):
                    parts.append((name, (value.name, value.read_bytes())))
                elif value is not None:
                    parts.append((name, value if isinstance(value, tuple) else (None, str(value))))
        return client.post(f"/v1/{route}", files=parts)

    return post
