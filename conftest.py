import importlib.util
import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

HAS_PUBLIC_DATA = bool(os.environ.get("MARKERSIFT_DATA"))
NEEDS_PUBLIC_DATA = "set MARKERSIFT_DATA to a folder filled by `markersift fetch all`"

# Test processes and their kernels run side by side, so each gets one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")
matplotlib.use("Agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference():
    """The folder of R's stored answers."""
    return Path(__file__).parent / "tests" / "reference"


def _simulations(name):
    path = Path(__file__).parent / "tests" / "temporal" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def designs():
    """The simulated designs that the quality benchmark uses too."""
    return _simulations("designs")


@pytest.fixture(scope="session")
def untidy():
    """The simulated untidy studies that the benchmark of the defaults uses too."""
    return _simulations("untidy")


@pytest.fixture(scope="session")
def public_data():
    """The folder of downloaded datasets. Tests never download, so without it they are skipped."""
    if not HAS_PUBLIC_DATA:
        pytest.skip(NEEDS_PUBLIC_DATA)
    return Path(os.environ["MARKERSIFT_DATA"])


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name == "tree_case_studies.ipynb" and not HAS_PUBLIC_DATA:
            item.add_marker(pytest.mark.skip(reason=NEEDS_PUBLIC_DATA))


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):  # a notebook; its plain text holds the same values
        collector.skip_compare += ("text/html",)
