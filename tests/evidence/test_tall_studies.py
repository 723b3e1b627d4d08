"""Memory in a tall study: nothing may hold a value for each pair of rows, or of draws and rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import markersift as ms
from markersift.core.roles import as_study
from markersift.evidence.correction import estimate
from markersift.evidence.crossvalidation import cross_validate
from markersift.evidence.paired import paired_permutation_test
from markersift.prediction.rivals import elastic_net_models
from markersift.temporal.rivals import group_solver
from markersift.temporal.rivals.lasso import lasso_models

ROWS = 10_000
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(ROWS, 3)), columns=list("abc"))
Y = X.a.to_numpy() + RNG.normal(size=ROWS)
PAIRS = np.arange(ROWS) // 2
CALLS = {
    "tuning": lambda: estimate(cross_validate(as_study(X, Y), {"": elastic_net_models})[""]),
    "paired test": lambda: paired_permutation_test(Y, 0),
    "screen": lambda: ms.subsets.screen(1 * (X > 0), Y, strata=PAIRS),
}


@pytest.mark.parametrize("name", CALLS)
def test_memory_is_a_few_kilobytes_a_row(name):
    CALLS[name]()  # imports and compiles
    tracemalloc.start()
    try:
        CALLS[name]()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5000 * ROWS


def test_a_screen_within_pairs_is_the_regression_of_their_differences():
    carriers = 1 * (X.a > 0)
    found = ms.subsets.screen(carriers.to_frame(), Y, strata=PAIRS).iloc[0]
    x, y = np.diff(carriers)[::2], np.diff(Y)[::2]
    slope = x @ y / (x @ x)
    error = np.sqrt(np.sum((y - slope * x) ** 2) / (len(x) - 1) / (x @ x))
    assert (found.difference, found.t) == pytest.approx((slope, slope / error))
    assert found.high == pytest.approx(slope + stats.t.ppf(0.975, len(x) - 1) * error)


def test_the_lasso_asks_for_no_more_precision_than_its_loss_has(monkeypatch):
    descend, tolerances = group_solver.descend, []

    def watched(*arguments):
        tolerances.append(arguments[-2])
        return descend(*arguments)

    monkeypatch.setattr(group_solver, "descend", watched)
    assert lasso_models(as_study(X, Y > 0))[-1].converged
    assert min(tolerances) ** 2 > 1e-13 * ROWS  # the rounding that the descent allows for
