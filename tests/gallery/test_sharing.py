"""Several threads and processes on one gallery, and what happens when they fail."""

import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

from sellion import Gallery
from sellion.gallery.refusals import BusyError, ConflictError, MissingGalleryError


@contextmanager
def writer(location, prefix, count):
    """A process that is ready to enrol, and starts when its stdin is closed."""
    command = [sys.executable, Path(__file__).with_name("writer.py"), location, prefix, str(count)]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n", process.stderr.read()
            yield process
        finally:
            process.kill()


def whole_people(location, sql):
    """The names in a gallery, once it is clear that each has all of its rows."""
    with Gallery(location, create=False) as gallery:
        names = set(gallery.people())
        assert len(gallery) == len(names)
    for table in ("people", "scans", "surfaces", "templates", "changes"):
        assert sql(location, f"SELECT count(*) FROM sellion_{table}") == [(len(names),)]
    if "://" not in location:
        assert sql(location, "PRAGMA integrity_check") == [("ok",)]
    return names


def test_nothing_acknowledged_is_lost_to_a_kill(location, sql):
    acknowledged = set()
    for prefix, pause in zip("abc", (0.002, 0.011, 0.03), strict=True):
        with writer(location, prefix, 1000) as process:
            process.stdin.close()
            acknowledged.update(process.stdout.readline().strip() for _ in range(3))
            time.sleep(pause)
            process.kill()
            acknowledged.update(process.stdout.read().split())
            assert process.wait() == -9
        assert acknowledged <= whole_people(location, sql)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limiting another process's files needs Linux")
def test_a_full_disk_is_an_error_that_loses_nothing(path, sql, shot):
    with writer(str(path), "a", 100) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
        process.stdin.close()
        acknowledged = set(process.stdout.read().split())
        assert "the disk has room" in process.stderr.read()
    assert 0 < len(acknowledged) < 100 and whole_people(str(path), sql) == acknowledged
    assert Gallery(path).enroll("ada", shot(0), force=True) == 1


def test_processes_create_and_write_at_once(location, sql):
    with ExitStack() as stack:
        processes = [stack.enter_context(writer(location, prefix, 15)) for prefix in "abc"]
        for process in processes:
            process.stdin.close()
        assert [(process.wait(), process.stderr.read()) for process in processes] == [(0, "")] * 3
    assert whole_people(location, sql) == {f"{prefix}{number}" for prefix in "abc" for number in range(15)}


@pytest.mark.parametrize("galleries", [1, 4])
def test_a_race_to_enrol_one_face_under_four_names_has_one_winner(location, shot, galleries):
    captures = [shot(0, visit) for visit in range(4)]

    def enrol(number):
        try:
            return opened[number % galleries].enroll(f"name {number}", captures[number])
        except ConflictError:
            return 0

    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        opened = [stack.enter_context(Gallery(location)) for _ in range(galleries)]
        assert sum(pool.map(enrol, range(4))) == len(opened[0]) == 1


def test_a_search_sees_every_change_that_another_made(location, shot):
    rng, expected = np.random.default_rng(0), {}
    with Gallery(location) as first, Gallery(location) as second:
        first.create()
        for _ in range(40):
            acting, watching = (first, second) if rng.random() < 0.5 else (second, first)
            person, visit = rng.integers([4, 2]).tolist()
            if str(person) in expected and rng.random() < 0.5:
                assert acting.delete(str(person)) == len(expected.pop(str(person)))
            else:
                visits = expected.setdefault(str(person), set())
                assert acting.enroll(str(person), shot(person, visit)) == (visit not in visits)
                visits.add(visit)
            found = watching.identify(shot(person, 2).template)
            assert found.person == (str(person) if str(person) in expected else None)
            assert {candidate.person for candidate in found.candidates} == set(expected)
        assert first.people() == {name: len(visits) for name, visits in expected.items()}


def test_a_restored_backup_never_puts_a_new_name_on_an_old_face(path, tmp_path, shot):
    running = Gallery(path)
    running.enroll("ada", shot(0))
    shutil.copy(path, tmp_path / "backup.db")
    running.enroll("bo", shot(1))
    assert running.identify(shot(1, 2).template).person == "bo"
    (tmp_path / "backup.db").replace(path)
    Gallery(path).enroll("cy", shot(2))  # takes the id that bo had
    assert [running.identify(shot(person, 2).template).person for person in range(3)] == ["ada", None, "cy"]
    path.unlink()
    with pytest.raises(MissingGalleryError):
        running.identify(shot(0, 2).template)


def test_a_dropped_connection_is_made_again(postgres, fill, sql, shot):
    with fill(Gallery(postgres)) as gallery:
        ours = "datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
        assert sql(postgres, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {ours}")
        assert gallery.identify(shot(1, 2).template).person == "bo"


@pytest.mark.parametrize("holder", ["writer", "reader"])
def test_an_enrolment_that_waits_stops_no_search(gallery, location, shot, holder):
    """In SQLite a long reader, such as an export, makes writers wait too."""
    with ThreadPoolExecutor(1) as pool, Gallery(location, timeout=60) as shared:
        with Gallery(location) as other, other.store.transaction(write=holder == "writer"):
            enrolment = pool.submit(shared.enroll, "di", shot(3))
            for _ in range(10):
                time.sleep(0.03)
                assert shared.identify(shot(1, 2).template).person == "bo"
            assert not enrolment.done() or (holder == "reader" and "://" in location)
        assert enrolment.result() == 1


def test_nobody_waits_for_a_lock_without_limit(gallery, location, shot, shut_out):
    with Gallery(location, timeout=0.05) as hasty:
        with shut_out(location):
            for use in (hasty.people, lambda: hasty.identify(shot(0).template), lambda: hasty.delete("ada")):
                with pytest.raises(BusyError):
                    use()
        assert hasty.identify(shot(0, 2).template).person == "ada"


def test_templates_that_cannot_be_stored_still_serve(gallery, location, shot, sql):
    sql(location, "DELETE FROM sellion_templates WHERE person = 1")
    with gallery.store.transaction(write=True), Gallery(location) as other:
        assert other.identify(shot(0, 2).template).person == "ada"
