"""Galleries that release 0.1.0 wrote. The files stand for galleries in use: never make them again.

Each .surface is a further scan of its person. Each .sql.gz is pg_dump's copy of that release's export of the .db.
"""

import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from sellion import Gallery
from sellion.gallery.refusals import DamagedError, NameTakenError
from sellion.registration.surface import Surface

FILES = Path(__file__).with_name("format1")
PEOPLE, FORMAT = {"ada": 2, "Zoë": 1}, "SELECT format FROM sellion_gallery"
KILLED = """
import os, signal, sys, sqlalchemy, sellion

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.startswith(sys.argv[3]):
        os.kill(os.getpid(), signal.SIGKILL)

sellion.Gallery(sys.argv[1], key=sys.argv[2]).delete("ada")
"""


@pytest.fixture(params=["plain", "encrypted"])
def old(request, location):
    if "://" in location:
        with psycopg.connect(location) as connection:
            connection.execute(gzip.decompress((FILES / f"{request.param}.sql.gz").read_bytes()))
    else:
        shutil.copy(FILES / f"{request.param}.db", location)
    with Gallery(location, create=False, key="format one" if request.param == "encrypted" else "") as gallery:
        yield gallery


@pytest.fixture(scope="module")
def recognises(recognizer):
    probes = {file.stem: recognizer.rederive(Surface.from_bytes(file.read_bytes())) for file in FILES.glob("*.surface")}
    expected = {"ada": "ada", "zoe": "Zoë", "deleted": None}
    return lambda gallery: {name: gallery.identify(probe).person for name, probe in probes.items()} == expected


def surfaces(gallery):
    with gallery.store.transaction(any_format=True) as records:
        return [(scan.digest, scan.surface) for scan in records.scans(records.owners(records.ids))]


def test_it_is_listed_checked_and_exported_as_it_is(old, location, sql, tmp_path, recognises):
    assert (old.people(), len(old), "ada" in old, old.check(mend=False)) == (PEOPLE, 2, True, [])
    assert (old.audit(), list(old.keys), [scan.date for scan in old.scans("ada")]) == ([], [], [None, None])
    assert old.export(tmp_path / "copy.db", key="new") == 2
    assert sql(location, FORMAT) == [(1,)]
    with Gallery(tmp_path / "copy.db", key="new") as copy:
        assert recognises(copy) and surfaces(copy) == surfaces(old)


def test_it_migrates_whole_at_its_first_search(old, location, sql, recognises, shot):
    before, scans = surfaces(old), old.scans("ada")
    assert recognises(old) and sql(location, FORMAT) == [(2,)]
    assert (surfaces(old), old.scans("ada"), old.people(), old.check()) == (before, scans, PEOPLE, [])
    with pytest.raises(NameTakenError):
        old.enroll("ada ", shot(0), force=True)
    assert old.enroll("bo", shot(1), force=True) == 1 and old.delete("ada") == 2 and old.check() == []


def test_a_migration_that_is_killed_loses_nothing(old, location, sql, recognises):
    before = surfaces(old)
    for statement in ("INSERT INTO sellion_surfaces", "DROP TABLE sellion_changes_1"):
        assert subprocess.run([sys.executable, "-c", KILLED, location, old.store.key, statement]).returncode == -9
        assert (sql(location, FORMAT), surfaces(old)) == ([(1,)], before)
    assert recognises(old) and surfaces(old) == before and old.check() == []


def test_migration_blesses_no_damage(old, location, sql, tmp_path):
    [(scan, data)] = sql(location, "SELECT scan, data FROM sellion_surfaces ORDER BY scan LIMIT 1")
    sql(location, "UPDATE sellion_surfaces SET data = :data WHERE scan = :scan", data=data[:-9] + bytes(9), scan=scan)
    with pytest.raises(DamagedError, match="'ada'"):
        old.export(tmp_path / "copy.db", key="new")
    assert [(damage.person, damage.scan) for damage in old.check()] == [("ada", scan)]
    assert sql(location, "SELECT data FROM sellion_surfaces ORDER BY scan LIMIT 1") == [(data[:-9] + bytes(9),)]


def test_names_that_look_alike_or_are_invisible_stay_as_they_were(path, sql, shot):
    shutil.copy(FILES / "plain.db", path)
    with Gallery(path) as gallery:
        for old, new in (("ada", "\u3164"), ("Zoë", "\u3164 ")):
            with gallery.store.transaction(any_format=True) as records:
                values = {"id": records.find(old), "tag": records.cipher.tag(b"name", new.encode())}
            sql(
                str(path),
                "UPDATE sellion_people SET tag = :tag, name = :name WHERE id = :id",
                **values,
                name=new.encode(),
            )
        assert gallery.enroll("\u3164 ", shot(0), force=True) == 1
        assert gallery.people() == {"\u3164": 2, "\u3164 ": 2} and gallery.export(path.with_name("copy.db")) == 2


def test_migration_drops_what_postgres_had_in_its_statistics(postgres, sql):
    with psycopg.connect(postgres) as connection:
        connection.execute(gzip.decompress((FILES / "plain.sql.gz").read_bytes()) + b"; ANALYZE")
    personal = "SELECT count(*) FROM pg_stats WHERE tablename LIKE 'sellion%' AND attname IN ('name', 'data')"
    assert sql(postgres, personal) == [(3,)]
    with Gallery(postgres) as gallery:
        gallery.delete("ada")
    assert sql(postgres, personal) == [(0,)]


def test_a_scan_filed_under_the_wrong_person_goes_back_to_its_own(old, location, sql, recognises, tmp_path):
    sql(location, "UPDATE sellion_scans SET person = 3 WHERE id = 4")
    old.export(tmp_path / "copy.db", key="new")
    for gallery in (old, Gallery(tmp_path / "copy.db", key="new")):
        assert recognises(gallery) and gallery.people() == PEOPLE and gallery.check() == []
