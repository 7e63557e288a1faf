import datetime
import ipaddress
import threading
from contextlib import ExitStack

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sellion import Gallery
from sellion.service.extraction import extracting
from sellion.service.gate import Limits
from sellion.service.server import listening

SERVICE_TOKEN = "an-example-token"


@pytest.fixture
def token(gallery, location):
    return gallery.keys.add("tests", "admin") if "://" in location else SERVICE_TOKEN


@pytest.fixture
def gallery(location, recognizer):
    with Gallery(location, recognizer, timeout=30) as gallery:
        gallery.create()
        yield gallery


@pytest.fixture(scope="session")
def extractors(recognizer):
    with extracting(recognizer) as workers:
        yield workers


@pytest.fixture
def start(gallery, extractors, token, location, certificate):
    """Starts a real server on loopback, and returns a client for it.

    Each test runs twice: on SQLite over HTTP with the token, and on PostgreSQL over HTTPS with an admin key.
    """
    with ExitStack() as stack:

        def start(upload_mb=64, days=None, gallery=gallery, **limits):
            pem, limits = certificate if "://" in location else None, Limits(upload_mb, **limits)
            server = stack.enter_context(
                listening(gallery, extractors, SERVICE_TOKEN, limits, "127.0.0.1", 0, pem, days)
            )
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

    def post(route, camera=dataset / "intrinsics.json", key=None, client=client, **fields):
        parts = []
        for name, values in (fields | {"camera": camera}).items():
            for value in values if isinstance(values, list) else [values]:
                if hasattr(value, "read_bytes"):
                    parts.append((name, (value.name, value.read_bytes())))
                elif value is not None:
                    parts.append((name, value if isinstance(value, tuple) else (None, str(value))))
        return client.post(f"/v1/{route}", files=parts, headers=key and {"Authorization": f"Bearer {key}"})

    return post


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + certificate.public_bytes(pem))
    return path
