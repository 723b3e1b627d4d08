"""Blocks are absorbed, which must give what a column for each block gives."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse

import markersift as ms
from markersift.core.basis import Basis
from markersift.core.moderation import estimate_effects


@pytest.fixture
def blocked():
    rng = np.random.default_rng(0)
    blocks = rng.integers(8, size=40)
    terms = np.vstack([np.ones(40), rng.normal(size=40), blocks * 0.1])  # two add nothing
    dummies = pd.get_dummies(blocks).to_numpy(float).T
    return rng, terms, blocks, dummies


def test_an_absorbed_basis_is_the_dense_one(blocked):
    rng, terms, blocks, dummies = blocked
    weights, columns = rng.uniform(0.2, 2, 40), rng.normal(size=(3, 40))
    absorbed = Basis.spanning(terms, blocks).mapped(weights.__mul__)
    dense = Basis.spanning(np.vstack([terms, dummies]) * weights)
    assert absorbed.rank == dense.rank == 9
    np.testing.assert_allclose(absorbed.residuals(columns), dense.residuals(columns), atol=1e-12)
    np.testing.assert_allclose(absorbed.leverage, dense.leverage)
    rows = sparse.csr_array(columns)
    np.testing.assert_allclose(absorbed.explained(rows), dense.explained(rows))


def test_an_effect_within_blocks_leaves_out_gaps_as_least_squares_does(blocked):
    rng, terms, blocks, dummies = blocked
    x, tested = rng.normal(size=40), rng.normal(size=(1, 40))
    observed = (rng.random(40) < 0.8) & (blocks != 3)
    basis, column = Basis.spanning(terms, blocks), x[None].copy()
    lengths = basis.project_out(column)
    found = estimate_effects(column, lengths, tested, basis, np.arange(40), observed[None])
    matrix = np.vstack([tested, terms[1], np.delete(dummies, 3, axis=0)]).T
    expected = sm.OLS(x[observed], matrix[observed]).fit()
    assert found.effect[0, 0] == pytest.approx(expected.params[0])
    assert found.error[0, 0] >= expected.bse[0] * (1 - 1e-9)


@pytest.mark.parametrize("design", ["independent", "pairs", "visits"])
def test_a_tall_study_needs_no_matrix_of_rows_by_rows(design):
    rng, rows = np.random.default_rng(0), 12_000
    X = rng.normal(size=(rows, 5))
    roles = {
        "independent": {},
        "pairs": {"block": np.arange(rows) // 2},
        "visits": {"subject": np.arange(rows) // 3, "time": np.arange(rows) % 3},
    }[design]
    y = X[:, 0] + rng.normal(size=rows)
    tracemalloc.start()
    assert ms.ses(X, y, **roles).selected[0] == 0
    assert ms.independence_test(X, y, **roles)["q_value"][0] < 1e-10
    assert ms.temporal.more_than_chance(X, y, **roles, permutations=19).p_value == 0.05
    assert ms.farms(X, y, **roles).selected == [0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6  # rows x subjects alone would take 380 MB
