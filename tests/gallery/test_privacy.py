"""File permissions, erasure, encryption and passwords."""

import socket
import traceback
from contextlib import suppress

import numpy as np
import psycopg
import pytest
from gallery.writer import made_up
from sqlalchemy import make_url

from sellion import Gallery, GalleryError
from sellion.gallery.enrolment import add
from sellion.gallery.refusals import BusyError, DamagedError
from sellion.gallery.store import Store


@pytest.mark.parametrize("touched", [False, True])
def test_the_file_is_private(path, tmp_path, shot, touched):
    if touched:
        path.touch(0o644)
    with Gallery(path) as gallery:
        gallery.enroll("ada", shot(0))
        gallery.export(tmp_path / "copy.db")
    assert {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {
        path.name: 0o600,
        "copy.db": 0o600,
    }


def test_thousands_of_deletions_leave_no_trace(path, recognizer):
    rng, store = np.random.default_rng(0), Store(path, None)
    present, erased = {}, []
    for turn in range(4):
        with store.transaction(create=True) as records:  # one for many people, to spare the test the disk's time
            for _ in range(700):
                name = rng.bytes(int(rng.integers(8, 40))).hex()
                new = made_up(recognizer, rng, int(rng.integers(500, 6000)))
                add(records, name, [new])
                present[name] = [name.encode(), new.digest, new.template.data, new.surface]
            for name in rng.choice(list(present), 550, replace=False).tolist():
                records.erase(records.find(name))
                erased += present.pop(name)
            for name in rng.choice(list(present), 50, replace=False).tolist():
                records.rename(records.find(name), new_name := rng.bytes(40).hex())
                erased.append(name.encode())
                present[new_name] = [new_name.encode(), *present.pop(name)[1:]]
        if turn == 1:
            store.database.compact(1)
    name = next(iter(present))
    Gallery(path).delete(name)
    erased += present.pop(name)

    # Any 15 bytes in a row of a value hold one of its aligned words, wherever in the file they lie.
    def words(data, start=0):
        return np.frombuffer(data, "u8", (len(data) - start) // 8, start)

    def share_found(values):
        wanted = np.unique(np.concatenate([words(value) for value in values]))
        return np.mean(in_file[np.searchsorted(in_file, wanted).clip(max=len(in_file) - 1)] == wanted)

    assert list(path.parent.iterdir()) == [path]
    data = path.read_bytes()
    in_file = np.sort(np.concatenate([words(data, start) for start in range(8)]))
    assert share_found(erased) == 0
    assert share_found([value for values in present.values() for value in values]) > 0.99
    assert set(Gallery(path).people()) == set(present)


def test_deleting_empties_every_row(gallery, location, sql):
    for name in gallery.people():
        gallery.delete(name)
    for table in ("people", "scans", "surfaces", "templates"):
        assert {value for row in sql(location, f"SELECT * FROM sellion_{table}") for value in row[1:]} == {None}


def test_a_key_hides_everything_and_is_checked(location, shot, sql, monkeypatch):
    new = shot(0)
    with Gallery(location, key="right") as gallery:
        gallery.enroll("Ada Lovelace", new)
    tables = ("gallery", "people", "scans", "surfaces", "templates", "audit")
    cells = [cell for table in tables for row in sql(location, f"SELECT * FROM sellion_{table}") for cell in row]
    stored = b"".join(cell for cell in cells if isinstance(cell, bytes))
    assert len(stored) > len(new.surface)
    assert not any(part in stored for part in (b"Lovelace", new.digest, new.template.data[:12], new.surface[99:111]))
    for key, message in [(None, "is encrypted"), ("", "is encrypted"), ("wrong", "does not open")]:
        with pytest.raises(GalleryError, match=message):
            Gallery(location, key=key)
    monkeypatch.setenv("SELLION_KEY", "right")
    with Gallery(location) as gallery:
        assert gallery.identify(shot(0, 2).template).person == "Ada Lovelace"


def test_whoever_means_to_encrypt_never_writes_in_the_clear(path, shot):
    with pytest.raises(GalleryError, match="key is empty"):
        Gallery(path, key="").enroll("ada", shot(0))
    assert not path.exists()
    Gallery(path).create()
    with pytest.raises(GalleryError, match="not encrypted"):
        Gallery(path, key="secret")


@pytest.mark.parametrize(
    "changes",
    [
        ["UPDATE sellion_templates SET data = (SELECT data FROM sellion_templates WHERE person = 3) WHERE scan = 1"],
        ["UPDATE sellion_templates SET person = 1 WHERE person = 3"],
        ["UPDATE sellion_people SET name = (SELECT name FROM sellion_people WHERE id = 3) WHERE id = 1"],
        ["UPDATE sellion_people SET person = 4 - person WHERE id < 4"],
        [
            "UPDATE sellion_surfaces SET data = (SELECT data FROM sellion_surfaces WHERE scan = 3) WHERE scan = 1",
            "DELETE FROM sellion_templates",
        ],
    ],
)
def test_an_encrypted_record_is_bound_to_its_row(path, fill, shot, sql, changes):
    with fill(Gallery(path, key="secret")) as gallery:
        gallery.close()
        for change in changes:
            sql(str(path), change)
        assert gallery.check(mend=False)
        with suppress(DamagedError):
            assert not gallery.verify("ada", shot(1, 2).template).match
        with suppress(DamagedError):
            assert gallery.identify(shot(1, 2).template).person != "ada"


def test_postgres_keeps_no_statistics_of_personal_columns(postgres, fill, sql):
    fill(Gallery(postgres)).close()
    sql(postgres, "ANALYZE")
    analysed = {name for (name,) in sql(postgres, "SELECT attname FROM pg_stats WHERE tablename LIKE 'sellion%'")}
    assert "person" in analysed and not analysed & {"name", "tag", "look", "digest", "data"}


def test_prune_fails_while_an_older_snapshot_keeps_erased_rows(postgres, fill, sql, monkeypatch):
    def traces():
        sql(postgres, "CHECKPOINT")
        [(table,)] = sql(postgres, "SELECT pg_read_binary_file(pg_relation_filepath('sellion_people'))")
        return table.count(b"Lovelace")

    with fill(Gallery(postgres)) as gallery:
        gallery.rename("ada", "Lovelace")
        with psycopg.connect(postgres) as backup, monkeypatch.context() as patch:
            patch.setattr("sellion.gallery.postgres.VACUUM_SECONDS", 0)
            backup.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            gallery.delete("Lovelace")
            with pytest.raises(BusyError, match="older transaction"):
                gallery.prune()
            assert traces()
        gallery.prune()
        assert not traces()


def test_prune_fails_for_a_user_who_may_not_vacuum(postgres, fill, sql):
    fill(Gallery(postgres)).close()
    user = make_url(postgres).database
    sql(postgres, f"CREATE USER {user} PASSWORD 'test'; GRANT ALL ON ALL TABLES IN SCHEMA public TO {user}")
    try:
        url = make_url(postgres).set(username=user, password="test").render_as_string(hide_password=False)
        with Gallery(url) as gallery, pytest.raises(GalleryError, match="may not vacuum"):
            gallery.delete("ada")
            gallery.prune()
    finally:
        sql(postgres, f"DROP OWNED BY {user}; DROP USER {user}")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@{}/faces",
        "postgres://me@{}/faces?password=hunter2",
        "postgresql://me:a@hunter2@{}/faces",
        "postgresql://{}/faces?password=a@hunter2",
        "postgresql://me:hunter2/faces",
        "postgresql:/me:hunter2@{}/faces",
        "mysql://me:hunter2@{}/faces",
    ],
)
def test_no_error_holds_a_password(url):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(GalleryError, match="URL") as caught:
            Gallery(url.format(f"127.0.0.1:{deaf.getsockname()[1]}"))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
