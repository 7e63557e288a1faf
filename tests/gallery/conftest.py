from functools import cache

import pytest

from sellion import Gallery
from sellion.gallery.enrolment import captures_of


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("SELLION_KEY", "SELLION_NEW_KEY", "SELLION_GALLERY"):
        monkeypatch.delenv(name, raising=False)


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
