import os
import uuid
from functools import cache

import pytest
from sqlalchemy import NullPool, create_engine, make_url, text

from sellion import Gallery
from sellion.gallery.enrolment import captures_of


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("SELLION_KEY", "SELLION_NEW_KEY", "SELLION_GALLERY"):
        monkeypatch.delenv(name, raising=False)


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
def shot(recognizer, scan_of):
    """A scan with the slow part of its enrolment done. Its `.template` serves as a probe."""
    return cache(lambda person, visit=0: captures_of(recognizer, scan_of(person, visit)).each[0])


@pytest.fixture(scope="session")
def fill(shot):
    def enrol_three(gallery):
        for name, person, visit in [("ada", 0, 0), ("ada", 0, 1), ("bo", 1, 0), ("cy", 2, 0)]:
            gallery.enroll(name, shot(person, visit))
        return gallery

    return enrol_three


@pytest.fixture
def gallery(location, fill):
    """ada, bo and cy, who are persons 0, 1 and 2. Only ada has two scans."""
    with Gallery(location) as opened:
        yield fill(opened)
