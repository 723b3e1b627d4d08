"""Cases that one statistical constant decides. Each test fails if that constant is switched off."""

import numpy as np
import pytest
from scipy import special

import markersift as ms
from markersift.prediction.size import _first_close_size


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_classes_that_separate_in_a_small_study_give_no_certainty(rng):
    cases = np.arange(16) < 8
    X = rng.normal(size=(16, 3)) + 8 * cases[:, None]
    assert ms.predictor(X, cases).predict_proba(X).to_numpy().min() > 0.01


def test_a_large_study_shows_a_risk_that_lies_beyond_two_standard_deviations(rng):
    X = rng.normal(size=(10_000, 3))
    risk = special.expit(2 * X[:, 0] - 4)
    predicted = ms.predictor(X, rng.random(10_000) < risk).predict_proba(X)[True]
    assert predicted[risk > 0.9].mean() == pytest.approx(risk[risk > 0.9].mean(), abs=0.05)


def test_half_of_a_tiny_study_is_not_a_rare_group(rng):
    carriers = np.array([[1, 1, 1, 0, 1, 0, 0, 0], [1, 0, 1, 0, 1, 0, 1, 0]]).T
    assert 0 in ms.panel(1.0 * carriers, np.arange(8) < 4, size=1).selected


def test_a_curve_that_rises_again_still_shows_its_first_fall():
    sizes = np.arange(1, 31)
    distances = 20 + 12 / sizes + 0.4 * sizes
    assert 4 <= _first_close_size(distances, tolerance=1) <= 10


def test_a_lucky_dip_late_in_the_curve_does_not_enlarge_the_panel():
    distances = np.full(30, 100.0)
    distances[[0, 24]] = 102, 90
    assert _first_close_size(distances, tolerance=1) <= 10
