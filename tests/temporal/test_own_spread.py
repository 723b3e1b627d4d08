"""A small class with a spread of its own in each feature makes no finding, and hides no marker."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import markersift as ms
from markersift.core.algebra import orthonormal
from markersift.core.basis import Basis
from markersift.core.spreads import ClassRatios, Spreads, class_squares


def studies(design, runs):
    return [design(np.random.default_rng(seed))[0] for seed in range(runs)]


def fitted(X, classes):
    """The arguments of `Spreads.learn`, and those of its `p_values`."""
    mean = Basis.spanning(np.ones((1, len(classes))))
    directions = orthonormal(mean.residuals(np.eye(classes.max() + 1)[classes].T[1:]))
    basis = mean.extended(directions)
    squares = class_squares(basis.residuals(X.T), classes)
    tested = (X.T @ directions.T, squares, np.full(X.shape[1], basis.df))
    return (squares, classes, basis, directions), tested


@pytest.mark.parametrize("sizes", [(3, 9), (3, 5, 8)])
def test_with_a_known_ratio_the_p_value_is_that_of_weighted_least_squares(sizes):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(size=(len(classes), 4))
    (*_, directions), tested = fitted(X, classes)
    known = ClassRatios(0, df=2, log_ratios=np.log([9.0]), prior=np.ones(1))
    terms = sm.add_constant(np.eye(len(sizes))[classes][:, 1:])
    weights = np.where(classes == 0, 1 / 9, 1)
    expected = [sm.WLS(column, terms, weights).fit().f_pvalue for column in X.T]
    np.testing.assert_allclose(Spreads([known], classes, directions).p_values(*tested), expected)


def test_p_values_are_uniform_far_into_the_tail_where_the_plain_ones_are_not(designs):
    study, _ = designs.some_spread_out(np.random.default_rng(0), (3, 30), features=20_000)
    to_learn, tested = fitted(study["X"], 1 * (study["y"] == "control"))
    p_values = Spreads.learn(*to_learn).p_values(*tested)
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert 8 <= np.sum(p_values < 0.001) <= 32
    assert np.sum(stats.ttest_ind(study["X"][:3], study["X"][3:]).pvalue < 0.001) > 150


@pytest.mark.parametrize(
    ("sizes", "features", "own", "expected"),
    [
        ((15, 15), 10_000, 0, 0),
        ((5, 40), 1000, 0, 0),
        ((5, 40), 1000, 0.3, 1),
        ((2, 12), 1000, 0.4, 1),
        ((5, 40), 9, 2, 0),
        ((25, 40), 1000, 1, 0),
    ],
)
def test_own_spreads_are_seen_in_a_small_class_that_has_them(
    designs, sizes, features, own, expected
):
    seen = 0
    for study in studies(partial(designs.groups, sizes=sizes, features=features, own=own), 20):
        to_learn, _ = fitted(study["X"], 1 * (study["y"] == "control"))
        seen += bool(Spreads.learn(*to_learn).small_classes)
    assert seen / 20 == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(
    ("sizes", "own"), [((4, 30), 0.3), ((3, 12), 0.6), ((4, 10), 0.6), ((2, 12), 0.3)]
)
def test_they_fill_no_list(designs, sizes, own):
    design = partial(designs.groups, sizes=sizes, features=1000, own=own)
    tables = [ms.independence_test(**study) for study in studies(design, 100)]
    assert sum(table["q_value"].min() < 0.05 for table in tables) <= 9


def test_nor_do_a_few_features_that_are_far_more_spread(designs):
    tables = [ms.independence_test(**study) for study in studies(designs.some_spread_out, 100)]
    assert sum(table["q_value"].min() < 0.05 for table in tables) <= 8


def test_a_target_without_classes_has_no_ratio_to_what_its_features_borrow():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(500, 12)) * np.exp(rng.normal(size=(500, 1)))
    classes, basis = np.zeros(12, dtype=int), Basis.spanning(np.ones((1, 12)))
    squares = np.column_stack([class_squares(errors, classes), np.full(500, 4.0)])
    assert not Spreads.learn(squares, classes, basis, basis.terms, borrowed_df=4).small_classes


def test_intervals_agree_with_the_raised_p_values(designs):
    study, _ = designs.groups(np.random.default_rng(0), (2, 30), features=1000, own=0.5)
    table = ms.independence_test(**study)
    excludes_zero = table["low"] * table["high"] > 0
    assert excludes_zero.any() and excludes_zero.equals(table["p_value"] < 0.05)


def test_they_make_no_signature(designs):
    design = partial(designs.groups, sizes=(3, 12), features=1000, own=0.6)
    assert sum(bool(ms.ses(**study).selected) for study in studies(design, 200)) <= 16


@pytest.mark.parametrize(("sizes", "features"), [((4, 4), 1000), ((3, 12), 30)])
def test_they_are_no_more_than_chance(designs, sizes, features):
    design = partial(designs.groups, sizes=sizes, features=features, own=0.7)
    chances = [
        ms.temporal.more_than_chance(**each, permutations=99) for each in studies(design, 300)
    ]
    assert sum(chance.p_value <= 0.05 for chance in chances) <= 22


def test_a_marker_is_still_found_beside_them(designs):
    design = partial(designs.groups, sizes=(5, 40), features=1000, own=0.3, shifted=1, shift=4.5)
    found = studies(design, 30)
    assert sum(ms.ses(**study).selected[:1] == [0] for study in found) >= 25
    assert sum(ms.independence_test(**study)["q_value"][0] < 0.05 for study in found) >= 25


@pytest.mark.parametrize("neighbours", ["rare codes", "skewed values"])
def test_features_of_another_family_hide_no_marker(designs, neighbours):
    def design(rng):
        study, true = designs.groups(rng, (5, 40), features=100, shifted=1, shift=2.6)
        carriers = rng.random((45, 60)) < rng.uniform(0.03, 0.4, 60)
        skewed = np.exp(1.2 * study["X"][:, 40:])
        study["X"][:, 40:] = carriers if neighbours == "rare codes" else skewed
        return study, true

    tables = [ms.independence_test(**study) for study in studies(design, 40)]
    assert sum(table["q_value"][0] < 0.05 for table in tables) >= 28


def test_features_that_jump_from_a_floor_borrow_no_variance_from_quiet_ones():
    def design(rng):
        X = rng.normal(8, 0.7 * np.exp(rng.normal(0, 0.3, 2000)), (12, 2000))
        X[:, :1000] = np.log2(rng.normal(20, 100, (12, 1000)).clip(min=10))
        return {"X": X, "y": np.arange(12) < 6}, set()

    tables = [ms.independence_test(**study) for study in studies(design, 60)]
    assert sum(table["q_value"].min() < 0.05 for table in tables) <= 6


def test_a_few_features_at_a_floor_in_one_class_cost_the_others_little_power(designs):
    study, true = designs.groups(np.random.default_rng(0), (6, 20), features=1000, shifted=50)
    before = ms.independence_test(**study)["p_value"][sorted(true)]
    study["X"][:6, 1::20] *= 0.001
    after = ms.independence_test(**study)["p_value"][sorted(true)]
    assert np.median(np.log(after) / np.log(before)) > 0.8
