import importlib
import json
import os
import sqlite3
import uuid
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import NullPool, create_engine, make_url, text
from threadpoolctl import threadpool_limits

from sellion import Recognizer
from sellion.cli.app import run
from sellion.simulation.cohort import Cohort


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("SELLION_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "scans").is_dir():
        pytest.skip(f"no test data at {folder}; set SELLION_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def exam_module(shared):
    def load(name):
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(shared / "exam")
            patch.setattr("sys.dont_write_bytecode", True)
            return importlib.import_module(name)

    return load


@pytest.fixture(scope="session")
def cohort():
    return Cohort(seed=5)


@pytest.fixture(scope="session")
def scan_of(cohort):
    """A frontal, neutral scan of a simulated person."""
    return cache(lambda person, visit=0: cohort.shot(person, visit).scan)


@pytest.fixture(scope="session")
def dataset(cohort, tmp_path_factory):
    """Six people, p0000 to p0005, with the scans of `scan_of` as 0.png to 3.png."""
    folder = tmp_path_factory.mktemp("dataset")
    cohort.write(folder, 6, 4, ("neutral",))
    return folder


@pytest.fixture(scope="session")
def recognizer():
    return Recognizer()


@pytest.fixture(scope="session")
def faces(recognizer, scan_of):
    """Two scans each of eight people."""
    return [recognizer.register(scan_of(person, visit)) for person in range(8) for visit in range(2)]


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """The test processes already fill the cores."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def sellion_command(capsys, monkeypatch):
    """Runs the command line in this process. Gives its status, its JSON lines or text, and its stderr."""

    def command(*arguments):
        monkeypatch.setattr("sys.argv", ["sellion", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            run()
        out, err = capsys.readouterr()
        return stop.value.code or 0, list(map(json.loads, out.splitlines())) if "--json" in arguments else out, err

    return command


@pytest.fixture(scope="session")
def sql():
    """Runs a statement on a gallery's database, behind its back."""

    def run(location, statement, **values):
        url = make_url(location).set(drivername="postgresql+psycopg") if "://" in location else f"sqlite:///{location}"
        with create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool).connect() as connection:
            result = connection.execute(text(statement), values)
            return result.all() if result.returns_rows else None

    return run


@pytest.fixture
def postgres(sql):
    """The URL of a fresh database."""
    if not (server := os.environ.get("SELLION_TEST_POSTGRES")):
        pytest.skip("no PostgreSQL server; set SELLION_TEST_POSTGRES to a superuser's URL")
    name = f"sellion_test_{uuid.uuid4().hex}"
    sql(server, f"CREATE DATABASE {name}")
    yield make_url(server).set(database=name).render_as_string(hide_password=False)
    sql(server, f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "people.db"


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, path):
    return str(path) if request.param == "sqlite" else request.getfixturevalue("postgres")


@pytest.fixture(scope="session")
def shut_out():
    """Holds a lock that keeps even readers out of a gallery."""

    @contextmanager
    def hold(location):
        with closing(psycopg.connect(location) if "://" in location else sqlite3.connect(location)) as connection:
            connection.execute("LOCK TABLE sellion_changes" if "://" in location else "BEGIN EXCLUSIVE")
            yield

    return hold
