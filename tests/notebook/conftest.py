import matplotlib
import pytest


@pytest.fixture(autouse=True)
def restore_plot_style():
    with matplotlib.rc_context():
        yield
