import json
import logging
import ssl
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPSConnection

import pytest

from sellion import GalleryError
from sellion.gallery.refusals import DamagedError
from sellion.service.gate import Limits
from sellion.service.server import listening


def connect(client):
    address = client.base_url.host, client.base_url.port
    if client.base_url.scheme == "http":
        return closing(HTTPConnection(*address, timeout=60))
    return closing(HTTPSConnection(*address, timeout=60, context=ssl._create_unverified_context()))


@contextmanager
def unfinished(client, length=1000, **headers):
    """A connection that has sent an upload's headers, and none of its body."""
    headers = {"Authorization": client.headers["Authorization"], "Content-Length": length} | headers
    with connect(client) as connection:
        connection.request("POST", "/v1/inspect", None, {"Content-Type": "multipart/form-data; boundary=x"} | headers)
        yield connection


def outcome(connection):
    reply = connection.getresponse()
    return reply.status, json.load(reply)["reason"]


def test_every_v1_route_needs_the_token(client, token):
    paths = client.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path != "/health"]
    assert len(routes) == 17
    del client.headers["Authorization"]
    for wrong in (None, "Bearer", f"Bearer {token}x", f"Bearer {token[:-1]}", f"Basic {token}", token, b"Bearer \xe9"):
        for method, path in routes:
            reply = client.request(method, path, headers={"Authorization": wrong} if wrong else {})
            assert (reply.status_code, reply.json()["reason"]) == (401, "unauthorized")
            assert reply.headers["WWW-Authenticate"] == "Bearer"
    assert [client.get(path).status_code for path in ("/", "/docs", "/openapi.json", "/health")] == [200] * 4
    assert client.get("/v1/people", headers={"Authorization": f"bearer {token}"}).status_code == 200


def test_an_empty_token_is_never_accepted(gallery):
    with pytest.raises(ValueError, match="empty token"):
        listening(gallery, None, " ", Limits(1), "127.0.0.1", 0).__enter__()


def test_the_token_and_size_are_checked_before_the_body_comes(start):
    client = start(upload_mb=1)
    with unfinished(client, Authorization="Bearer wrong") as connection:
        assert outcome(connection) == (401, "unauthorized")
    with unfinished(client, 10**6 + 1) as connection:
        assert outcome(connection) == (413, "too_large")


def test_a_client_that_asks_to_close_still_gets_its_refusal(start):
    client = start(upload_mb=1)
    for authorization, expected in (("Bearer wrong", 401), (client.headers["Authorization"], 413)):
        with unfinished(client, 20 * 10**6, Authorization=authorization, Connection="close") as connection:
            connection.send(bytes(20 * 10**6))
            assert outcome(connection)[0] == expected


def test_an_upload_of_unstated_length_is_limited_too(start):
    client = start(upload_mb=1)
    head = b'--x\r\nContent-Disposition: form-data; name="scan"; filename="big.ply"\r\n\r\n'
    chunks = iter([head, *[bytes(10**5)] * 30, b"\r\n--x--\r\n"])
    reply = client.post("/v1/inspect", content=chunks, headers={"Content-Type": "multipart/form-data; boundary=x"})
    assert (reply.status_code, reply.json()["reason"]) == (413, "too_large")


def test_overload_gets_503_until_a_place_is_free(start):
    client = start(requests=1)
    with unfinished(client, 7, Expect="100-continue") as connection:
        assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")  # it has been let in
        reply = client.get("/v1/people")
        assert (reply.status_code, reply.json()["reason"], reply.headers["Retry-After"]) == (503, "busy", "1")
        assert client.get("/health").json()["status"] == "ok"
        connection.send(b"--x--\r\n")
        assert outcome(connection) == (400, "bad_request")
    assert any(client.get("/v1/people").status_code == 200 for _ in range(100))


def test_stalled_and_abandoned_uploads_give_up_their_places(start):
    client = start(requests=1, upload_seconds=0.05)
    with unfinished(client) as connection:
        assert outcome(connection) == (408, "too_slow")
    with unfinished(client):
        pass
    assert any(client.get("/v1/people").status_code == 200 for _ in range(1000))


@pytest.mark.parametrize("sent", [b"", b"GET /health HTTP/1.1\r\nHo"], ids=["nothing", "half"])
@pytest.mark.parametrize("earlier_request", [False, True])
def test_a_header_that_never_ends_loses_its_connection(start, sent, earlier_request):
    with connect(start(header_seconds=0.5)) as connection:
        connection.connect()
        if earlier_request:
            connection.request("GET", "/health")
            assert json.load(connection.getresponse())["status"] == "ok"
        connection.sock.sendall(sent)
        assert connection.sock.recv(100) == b""


def test_malformed_requests_get_json(client):
    replies = [
        client.get("/v1/nothing"),
        client.get("/v1/compare"),
        client.get("/v1/people?fmr=1e-9"),
        client.post("/v1/delete", json={"person": "ada"}),
        client.post("/v1/inspect", content=b"nonsense", headers={"Content-Type": "multipart/form-data; boundary=x"}),
    ]
    assert [reply.status_code for reply in replies] == [404, 405, 400, 400, 400]
    assert {reply.json()["reason"] for reply in replies} == {"bad_request"}


@pytest.mark.parametrize(
    ("error", "status", "logged"),
    [
        (KeyError("Lovelace"), 500, "unexpected KeyError at "),
        (DamagedError("the scans of " + repr('O\'Neil "Lovelace"')), 503, "restore the gallery"),
        (GalleryError("can't use 'Lovelace'; try again"), 503, "can't use ...; try again"),
    ],
)
def test_a_failure_shows_no_traceback_and_logs_no_name(client, gallery, caplog, error, status, logged):
    def fail(*_):
        raise error

    gallery.listing = fail
    with caplog.at_level(logging.ERROR):
        reply = client.get("/v1/people")
    assert reply.status_code == status and set(reply.json()) == {"error", "reason"}
    assert logged in caplog.text
    assert "Lovelace" not in reply.text + caplog.text and ".py" not in reply.text
