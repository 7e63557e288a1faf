import base64
import io
import logging
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict
from itertools import islice

import numpy as np
import pytest
from PIL import Image

from sellion import Gallery, read
from sellion.scans.writing import write_depth, write_mesh


@pytest.fixture
def wall(tmp_path):
    write_depth(tmp_path / "wall.png", np.full((480, 640), 700, np.uint16))
    return tmp_path / "wall.png"


def picture_in(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,")))))


def test_a_person_is_enrolled_found_and_erased(client, post, path_of):
    assert post("enroll", person="ada", scan=path_of(0)).json() == {"person": "ada", "scans": 1, "created": True}
    assert post("enroll", person="ada", scan=path_of(0)).json()["scans"] == 0
    post("enroll", person="bo", scan=path_of(1))
    assert client.get("/v1/people").json()["people"] == [{"person": "ada", "scans": 1}, {"person": "bo", "scans": 1}]

    found = post("identify", scan=path_of(0, 1)).json()
    assert found["person"] == "ada"
    assert [candidate["person"] for candidate in found["candidates"]] == ["ada", "bo"]
    assert len(post("identify", scan=path_of(0, 1), top=1).json()["candidates"]) == 1
    assert post("identify", scan=path_of(2)).json()["person"] is None
    assert post("verify", person="ada", scan=path_of(0, 1)).json()["match"] is True
    assert post("verify", person="bo", scan=path_of(0, 1)).json()["match"] is False

    assert client.post("/v1/delete", data={"person": "ada"}).json() == {"person": "ada", "scans": 1}
    assert post("identify", scan=path_of(0, 1)).json()["person"] is None
    for reply in (post("verify", person="ada", scan=path_of(0)), post("delete", person="ada", camera=None)):
        assert (reply.status_code, reply.json()["reason"]) == (404, "unknown_person")


def test_a_conflicting_enrolment_needs_force(post, path_of, gallery):
    post("enroll", person="ada", scan=path_of(0))
    reply = post("enroll", person="eve", scan=path_of(0, 1))
    assert (reply.status_code, reply.json()["reason"]) == (409, "conflict")
    assert gallery.people() == {"ada": 1}
    assert post("enroll", person="eve", scan=path_of(0, 1), force="true").json()["scans"] == 1


def test_names_come_back_as_they_were_sent(post, path_of, gallery):
    names = ["..", "a/../b", "ada?x=1#2", "100%2F", "Zoë 李 🙂", "'; DROP TABLE people; --", '"<b>']
    for name in names:
        assert post("enroll", person=name, scan=path_of(0), force=True).json() == {
            "person": name,
            "scans": 1,
            "created": True,
        }
    for index, name in enumerate(names):
        assert set(gallery.people()) == set(names[index:])
        assert post("delete", person=name, camera=None).status_code == 200
    assert post("enroll", person="ada\n", scan=path_of(0)).json()["reason"] == "bad_name"


@pytest.mark.parametrize(("other", "match"), [(0, True), (1, False)])
def test_compare_gives_the_librarys_answer(post, path_of, recognizer, other, match):
    expected = recognizer.compare(read(path_of(0)), read(path_of(other, 1)))
    assert expected.match is match
    assert post("compare", a=path_of(0), b=path_of(other, 1)).json() == asdict(expected) | {"difference": None}


def test_the_false_match_rate_moves_the_decision(post, path_of):
    post("enroll", person="ada", scan=path_of(0))
    for route, fields in (("compare", {"a": path_of(0)}), ("verify", {"person": "ada"})):
        field = "b" if route == "compare" else "scan"
        rates = {person: post(route, **fields, **{field: path_of(person)}).json()["fmr"] for person in (1, 2, 3)}
        nearest = min(rates, key=rates.get)
        for fmr, match in ((rates[nearest] ** 0.9, True), (rates[nearest] / 2, False)):
            assert post(route, **fields, **{field: path_of(nearest)}, fmr=fmr).json()["match"] is match


def test_a_burst_is_one_decision_and_passes_over_empty_frames(post, path_of, wall, recognizer):
    frames = [path_of(0, 1), path_of(0, 2)]
    reply = post("compare", a=path_of(0), b=[wall, *frames], picture=True).json()
    assert reply["score"] == recognizer.compare(read(path_of(0)), list(map(read, frames))).score
    assert (reply.get("frames"), reply["frames_b"]) == (None, {"used": 2, "unused": {"no_face": 1}})
    for route, fields in [("enroll", {"person": "a"}), ("verify", {"person": "a"}), ("identify", {}), ("inspect", {})]:
        assert post(route, scan=[wall, *frames], **fields).json()["frames"] == reply["frames_b"]
    reply = post("identify", scan=[path_of(person) for person in range(6)])
    assert (reply.status_code, reply.json()["reason"]) == (422, "several_faces")


def test_the_map_is_coloured_only_where_faces_differ(post, path_of):
    def colour(other):
        difference = post("compare", a=path_of(0), b=path_of(other), picture=True).json()["difference"]
        assert difference["limit_mm"] == 4
        assert (difference["p95_mm"] > difference["median_mm"] > 0.5) if other else difference["p95_mm"] == 0
        return np.ptp(picture_in(difference["picture"]), axis=2).max()

    assert colour(0) < 5 and colour(1) > 30


def test_inspect_gives_the_librarys_summary(post, path_of, recognizer):
    reply = post("inspect", scan=path_of(0)).json()
    assert reply == recognizer.register(read(path_of(0))).summary() | {"problem": None, "picture": None}
    assert picture_in(post("inspect", scan=path_of(0), picture=True).json()["picture"]).shape == (400, 360, 3)


def test_each_side_of_a_comparison_has_its_own_reading(post, path_of, scan_of, tmp_path):
    points = scan_of(0, 1).points.reshape(-1, 3)
    write_mesh(tmp_path / "cloud.ply", points[np.isfinite(points).all(1)] * [-0.001, -0.001, -0.001], None)
    sides = {"a": path_of(0), "b": tmp_path / "cloud.ply", "unit": read(path_of(0)).unit, "mirrored_b": True}
    assert post("compare", **sides, unit_b="m").json()["match"] is True
    assert post("compare", **sides).json()["error"].startswith("cloud.ply: ")
    assert "calibration text" in post("compare", a=path_of(0), b=path_of(0), camera_b="1,2").json()["error"]


def test_a_scan_with_no_face_is_named(post, path_of, wall):
    for reply in (post("compare", a=path_of(0), b=wall), post("inspect", scan=wall), post("identify", scan=wall)):
        assert (reply.status_code, reply.json()["reason"]) == (422, "no_face")
        assert reply.json()["error"].startswith("wall.png: ")


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"fmr": 0}, "fmr"),
        ({"fmr": "nan"}, "fmr"),
        ({"frm": 1e-9}, "frm"),
        ({"b": None}, "b"),
        ({"fmr": [1e-9, 0.1]}, "fmr"),
        ({"b": "b.png"}, "b"),
    ],
)
def test_a_bad_field_is_refused_by_name(post, path_of, fields, named):
    reply = post("compare", **{"a": path_of(0), "b": path_of(0)} | fields)
    assert (reply.status_code, reply.json()["reason"]) == (400, "bad_request")
    assert reply.json()["error"].startswith(f'"{named}": ')


def test_a_broken_gallery_is_explained_in_the_log_alone(post, path_of, location, sql, client, caplog):
    post("enroll", person="ada", scan=path_of(0))
    assert client.get("/health").status_code == 200
    sql(location, "ALTER TABLE sellion_templates RENAME TO lost")
    assert client.get("/health").status_code == 503
    with caplog.at_level(logging.ERROR):
        reply = post("verify", person="ada", scan=path_of(0))
    assert (reply.status_code, reply.json()["reason"]) == (503, "gallery")
    name = location.rpartition("/")[2]
    assert name in caplog.text and name not in reply.text


def test_openapi_lists_every_route_with_its_token(client):
    paths = client.get("/openapi.json").json()["paths"]
    guarded = {path for path, methods in paths.items() if all("security" in method for method in methods.values())}
    assert set(paths) - guarded == {"/health"}
    assert list(paths["/v1/compare"]["post"]["requestBody"]["content"]) == ["multipart/form-data"]


def test_people_are_paged_and_searched(client, gallery, faces):
    for name in ("Zoë", "José García", "ada", "Josephine"):
        gallery.enroll(name, faces[0], force=True)

    def names(reply):
        return [each["person"] for each in reply.json()["people"]], reply.json()["total"]

    assert names(client.get("/v1/people?offset=1&limit=2")) == (["José García", "Josephine"], 4)
    assert names(client.post("/v1/people", data={"search": "JOSE", "offset": 1})) == (["Josephine"], 2)
    assert client.get("/v1/people?search=jose").status_code == 400  # URLs reach the logs of proxies


def test_scans_are_listed_and_deleted_and_people_renamed(client, gallery, faces):
    def send(route, **fields):
        return client.post(f"/v1/{route}", data=fields).json()

    for name, face in (("ada", faces[0]), ("ada", faces[1]), ("bo", faces[2])):
        gallery.enroll(name, face)
    assert send("rename", person="ada", name="Ada") == {"person": "Ada"}
    assert send("rename", person="Ada", name="bo ")["reason"] == "name_taken"
    first, second = send("scans", person="Ada")["scans"]
    assert first["date"].endswith("Z") and first["quality"] == asdict(faces[0].quality)
    assert send("delete", person="Ada", scan="")["reason"] == "bad_request"  # and not all of them
    assert send("delete", person="bo", scan=first["id"])["reason"] == "unknown_scan"
    assert send("delete", person="Ada", scan=first["id"]) == {"person": "Ada", "scans": 1}
    assert send("scans", person="Ada")["scans"] == [second]


def test_enrolments_that_wait_for_a_lock_stop_no_search(start, post, path_of, gallery, location):
    client, door = start(requests=4), gallery.keys.add("door", "door")
    post("enroll", person="ada", scan=path_of(0))
    with ThreadPoolExecutor(5) as pool:
        with Gallery(location) as other, other.store.transaction(write=True):
            waiting = [pool.submit(post, "enroll", client=client, person=n, scan=path_of(n)) for n in range(1, 6)]
            refused = [reply.result() for reply in islice(as_completed(waiting), 2)]
            assert [(reply.status_code, reply.headers["Retry-After"]) for reply in refused] == [(503, "1")] * 2
            found = [post("identify", client=client, key=door, scan=path_of(n, 1)).json()["person"] for n in (0, 1)]
            assert found == ["ada", None] and client.get("/health").status_code == 200
        assert sorted(reply.result().status_code for reply in waiting) == [200] * 3 + [503] * 2


def test_inspect_shows_the_face_of_a_burst_that_is_decided_on(post, scan_of, tmp_path):
    clouds = [tmp_path / f"{number}.ply" for number in range(5)]
    for path, (person, visit) in zip(clouds, [(1, 0), (0, 0), (0, 1), (0, 2), (0, 3)], strict=True):
        points = scan_of(person, visit).points.reshape(-1, 3)
        write_mesh(path, points[np.isfinite(points).all(1)], None)
    reply = post("inspect", scan=clouds).json()
    assert reply["frames"] == {"used": 4, "unused": {"someone_else": 1}}
    assert reply["landmarks"] == post("inspect", scan=clouds[1]).json()["landmarks"]
