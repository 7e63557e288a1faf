import os
from functools import cache
from pathlib import Path

import pytest

from sellion import Recognizer
from sellion.simulation.cohort import Cohort


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("SELLION_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "scans").is_dir():
        pytest.skip(f"no test data at {folder}; set SELLION_TEST_DATA")
    return folder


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
