"""The tree with false positives and false negatives."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import markersift as ms
from markersift import trees


def with_errors(tree, false_positive, false_negative):
    return trees.TreeWithErrors(tree.parent, tree.probability, (), false_positive, false_negative)


@given(st.integers(0, 1000), st.floats(0.01, 0.3), st.floats(0.01, 0.3))
def test_probabilities_sum_over_the_true_patterns(seed, false_positive, false_negative):
    tree = trees.random_tree(4, seed=seed)
    recorded = np.array(
        [[1 - false_positive, false_positive], [false_negative, 1 - false_negative]]
    )
    cells = tree.sample(81).astype(float)
    cells[:] = list(product((0, 1, np.nan), repeat=4))
    expected = [
        sum(
            mass * np.prod([recorded[t, int(c)] for t, c in zip(true, row, strict=True) if c == c])
            for true, mass in tree.distribution().items()
        )
        for row in cells.to_numpy()[::7]
    ]
    noisy = with_errors(tree, false_positive, false_negative)
    assert noisy.pattern_probability(cells[::7]).tolist() == pytest.approx(expected)
    assert noisy.log_likelihood(cells[::7]) == pytest.approx(np.log(expected).sum())


@pytest.mark.parametrize("rates", [(0.02, 0.15), (0.08, 0.03), (0, 0)])
@pytest.mark.parametrize("unknown", [0, 0.2])
def test_planted_rates_are_recovered(rates, unknown):
    truth = trees.random_tree(8, edge_range=(0.5, 0.8), seed=4)
    events = with_errors(truth, *rates).sample(5000)
    events = events.mask(np.random.default_rng(1).random(events.shape) < unknown)
    fitted = ms.fit_tree(events, errors="fit")
    assert fitted.parent == truth.parent
    assert (fitted.false_positive, fitted.false_negative) == pytest.approx(rates, abs=0.02)
    assert fitted.probability == pytest.approx(truth.probability, abs=0.08)


def test_held_out_likelihood_is_finite_on_every_dataset(public_data):
    names = "lung lung_tcga lung_msk hiv_zidovudine ovarian glioblastoma breast colorectal renal"
    for name in names.split():
        events = ms.load_dataset(name).features
        assert np.isfinite(ms.fit_tree(events[::2], errors="fit").log_likelihood(events[1::2]))


def test_an_event_never_seen_is_unlikely_but_possible():
    fitted = ms.fit_tree([[1, 0], [0, 0]] * 50, errors="fit")
    assert 0.001 < fitted.pattern_probability([[1, 1]]).item() < 0.02
    with pytest.raises(ms.InputError, match="no value of errors"):
        ms.fit_tree([[1]], errors=True)


def test_small_error_rates_are_preferred_where_the_data_cannot_tell():
    tables = np.random.default_rng(0).random((10, 100, 5)) < 0.3
    rates = [ms.fit_tree(table, errors="fit").error_rates for table in tables]
    assert np.mean(rates, axis=0).max() < 0.25
