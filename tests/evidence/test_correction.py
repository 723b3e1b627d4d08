import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from markersift.evidence.correction import (
    as_error_rate,
    bootstrap_correction,
    tibshirani_correction,
)


def test_tibshirani_by_hand():
    # the first setting is best overall, at 3, and is beaten by 0, 0 and 3 in the three folds
    losses = np.array([[0, 4], [2, 4], [2, 5], [6, 3]], dtype=float)
    found = tibshirani_correction(losses, np.array([0, 0, 1, 2]))
    assert (found.best, found.uncorrected, found.loss) == (0, 3, 4)
    assert found.high == pytest.approx(stats.ttest_1samp([1, 2, 9], 0).confidence_interval().high)


@given(st.lists(st.integers(0, 8), min_size=2, max_size=40).filter(lambda u: len(set(u)) > 1))
def test_a_lone_setting_needs_no_correction(units):
    rng = np.random.default_rng(0)
    losses = rng.exponential(size=(len(units), 1))
    found = bootstrap_correction(losses, np.array(units), rng)
    assert found.loss == pytest.approx(losses.mean())
    assert found.low <= found.loss <= found.high


def test_the_bootstrap_matches_the_published_loop():
    rng = np.random.default_rng(1)
    losses, scores = rng.exponential(size=(40, 8)), []
    for _ in range(3000):
        drawn = rng.integers(40, size=40)
        scores.append(np.delete(losses, drawn, axis=0)[:, losses[drawn].mean(0).argmin()].mean())
    found = bootstrap_correction(losses, np.arange(40), rng)
    assert found.loss == pytest.approx(np.mean(scores), abs=0.03)
    assert [found.low, found.high] == pytest.approx(np.quantile(scores, [0.025, 0.975]), abs=0.08)
    assert found.loss > found.uncorrected + 0.1


def test_the_best_of_many_coin_tosses_is_corrected_to_chance_even_with_repeated_rows():
    rng, units = np.random.default_rng(2), np.repeat(np.arange(20), 5)
    found = [
        bootstrap_correction(rng.integers(2, size=(20, 50))[units].astype(float), units, rng)
        for _ in range(150)
    ]
    assert np.mean([each.uncorrected for each in found]) < 0.3
    assert np.mean([each.loss for each in found]) == pytest.approx(0.5, abs=0.03)
    assert np.mean([each.low <= 0.5 <= each.high for each in found]) >= 0.93


@pytest.mark.parametrize("wrong", [0, 17])
def test_a_perfect_score_keeps_an_exact_binomial_interval(wrong):
    losses = np.full((17, 3), wrong / 17)
    found = as_error_rate(bootstrap_correction(losses, np.arange(17), np.random.default_rng(0)), 17)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(wrong, 17).proportion_ci())
