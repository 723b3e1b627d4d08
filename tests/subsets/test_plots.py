import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from markersift import subsets
from markersift.plots import subsets as plots


@pytest.fixture
def study():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(2, size=(150, 12))).add_prefix("x")
    yield X, 2 * X["x3"] - X["x5"] + rng.normal(size=150)
    plt.close("all")


def rows(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_the_volcano_names_the_hits(study):
    ax = plots.volcano(subsets.screen(*study, fdr=0.001))
    assert {text.get_text() for text in ax.texts} == {"x3", "x5"}


def test_coefficients_are_ordered_and_keep_missed_effects(study):
    truth = pd.Series({"x3": 2, "x5": -1, "x9": 0.1})
    ax = plots.coefficients({"ours": subsets.farms(*study)}, truth=truth)
    assert rows(ax) == ["x5", "x9", "x3"]


def test_the_search_path_draws_a_cell_for_each_variable_held(study):
    fit = subsets.farms(*study, search="published", start=["x0"], group_size=1)
    top, bottom = plots.search_path(fit).axes
    assert rows(bottom) == ["x3", "x5", "x0"]
    assert len(bottom.patches) == sum(map(len, fit.path))
    assert top.lines[0].get_ydata()[-1] == fit.bic


def test_an_empty_model_can_be_drawn(study):
    fit = subsets.farms(*study, max_size=0)
    assert rows(plots.coefficients({"ours": fit})) == rows(plots.search_path(fit).axes[1]) == []
