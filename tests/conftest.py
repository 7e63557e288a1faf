import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("SELLION_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "scans").is_dir():
        pytest.skip(f"no test data at {folder}; set SELLION_TEST_DATA")
    return folder
