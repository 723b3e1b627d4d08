import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference():
    """The folder of R's stored answers."""
    return Path(__file__).parent / "reference"


@pytest.fixture(scope="session")
def public_data():
    """The folder of downloaded datasets. Tests never download, so without it they are skipped."""
    if not os.environ.get("MARKERSIFT_DATA"):
        pytest.skip("set MARKERSIFT_DATA to a folder filled by `markersift fetch all`")
    return Path(os.environ["MARKERSIFT_DATA"])
