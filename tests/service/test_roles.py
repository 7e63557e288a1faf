"""What each role may do, the slowing of a door that keeps failing, and what is recorded and counted."""

import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sellion import Gallery
from sellion.service import access

DOOR = {"POST /v1/identify", "POST /v1/verify"}
DESK = DOOR | {f"POST /v1/{name}" for name in ("enroll", "inspect", "calibration", "people", "scans")}
ALLOWED = {"door": DOOR, "desk": DESK | {"GET /v1/people", "GET /v1/key", "GET /metrics"}, "metrics": {"GET /metrics"}}


@pytest.fixture
def door(gallery, faces):
    gallery.enroll("ada", faces[0])
    return gallery.keys.add("front", "door")


def test_each_role_reaches_its_own_routes_and_no_others(client):
    paths = client.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path] if path != "/health"}
    for role, allowed in (ALLOWED | {"admin": routes}).items():
        secret = client.post("/v1/keys/add", data={"name": role, "role": role}).json()["secret"]
        headers = {"Authorization": f"Bearer {secret}"}
        statuses = {route: client.request(*route.split(), headers=headers).status_code for route in routes}
        assert {route for route, status in statuses.items() if status != 403} == allowed
        assert client.post("/v1/keys/remove", data={"name": role}).json()["role"] == role
        assert client.get("/metrics", headers=headers).status_code == 401
    assert "secret" not in client.get("/v1/keys").text


def test_a_door_gets_only_the_decision_and_hint_at_the_default_rates_or_stricter(post, path_of, door, gallery):
    done = {"hint": "done", "sentence": "Thank you."}
    assert post("identify", key=door, scan=path_of(0, 1), fpir=1e-3).json() == {"person": "ada", **done}
    assert post("verify", key=door, person="ada", scan=path_of(0, 1), fmr=1e-5).json() == {"match": True, **done}
    for person in ("ada", "nobody of that name"):
        reply = post("verify", key=door, person=person, scan=path_of(1)).json()
        assert reply == {"match": False, "hint": "not_recognised", "sentence": "Not recognised."}
    assert post("identify", key=door, scan=path_of(0, 1), fpir=0.02).status_code == 403
    assert post("verify", key=door, person="ada", scan=path_of(0, 1), fmr=2e-4).status_code == 403
    assert post("identify", key=door, scan=path_of(0), unit="cm").json()["sentence"]
    desk = gallery.keys.add("desk", "desk")
    assert post("enroll", key=desk, person="ada", scan=path_of(1), force=True).json()["reason"] == "forbidden"
    assert post("enroll", key=desk, person="bo", scan=path_of(1)).json()["created"]
    assert (gallery.audit()[-1].key, gallery.audit()[-1].person) == ("desk", "bo")


def test_a_door_that_keeps_failing_is_slowed_on_every_server(
    start, post, path_of, door, gallery, location, monkeypatch
):
    monkeypatch.setattr(access, "FREE_FAILURES", 3)
    monkeypatch.setattr(access, "FAILURE_SECONDS", 1000)
    monkeypatch.setattr("sellion.service.runtime._RECORDING_SECONDS", 60)
    with Gallery(location) as same:
        second, back = start(gallery=same), gallery.keys.add("back", "door")
        for person in (1, 0, 2, 0, 3):
            assert post("identify", key=door, scan=path_of(person, 1)).status_code == 200
        reply = post("verify", key=door, client=second, person="ada", scan=path_of(0, 1))
        assert (reply.status_code, reply.json()["reason"]) == (429, "too_many_attempts")
        assert 800 < int(reply.headers["Retry-After"]) <= 1000
        assert post("identify", key=back, client=second, scan=path_of(0, 1)).json()["person"] == "ada"
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + int(reply.headers["Retry-After"]))
        assert [post("identify", key=door, client=second, scan=path_of(1)).status_code for _ in range(2)] == [200, 429]


def test_decisions_are_recorded_only_on_request_and_for_so_many_days(
    start, post, path_of, door, gallery, location, sql, monkeypatch
):
    def decisions():
        entries = recording.get("/v1/audit").json()["entries"]
        return [(e["key"], e["action"], e["person"], e["detail"]) for e in entries if "match" in e["detail"]]

    monkeypatch.setattr("sellion.service.runtime._RECORDING_SECONDS", 60)
    recording = start(days=2)
    post("identify", key=door, scan=path_of(0, 1))
    post("identify", key=door, client=recording, scan=path_of(0, 1))
    post("verify", key=door, client=recording, person="ada", scan=path_of(1))
    assert decisions() == [("front", "identify", "ada", "match"), ("front", "verify", "ada", "no_match")]
    gallery.delete("ada")
    assert "ada" not in recording.get("/v1/audit").text and len(decisions()) == 2
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 2 * 86_400 + 1)
    assert decisions() == []
    gallery.keys.remove("front")
    assert sql(location, "SELECT count(expires) FROM sellion_audit") == [(0,)]


def test_metrics_count_requests_and_decisions_and_hold_no_name(client, post, path_of, door):
    for person in (0, 0, 1):
        post("identify", key=door, scan=path_of(person, 1))
    client.get("/v1/ada")
    text = client.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert values["sellion_requests_total", "/v1/identify", "200"] == 3
    assert values["sellion_decisions_total", "match", "/v1/identify"] == 2
    assert (values["sellion_people",], values["sellion_gallery_up",]) == (1, 1) and "ada" not in text
