import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from markersift.core.outcomes import Classes, Numeric
from markersift.evidence import resampling
from markersift.evidence.correction import estimate, tibshirani_correction
from markersift.evidence.crossvalidation import HeldOut

NUMBERS, CLASSES = Numeric("y"), Classes("y", [0, 1])


def held(losses, groups=None, outcome=NUMBERS, folds=None, rows=None, training=None):
    rows = np.arange(len(losses)) if rows is None else rows
    groups, folds = rows if groups is None else groups, 0 * rows if folds is None else folds
    scores = losses.T[:, :, None]
    return HeldOut(
        outcome, scores, losses, losses, rows, rows % 2, groups, folds, [], [], True, training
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
    found = estimate(held(losses, np.array(units)))
    assert found.loss == pytest.approx(losses.mean())
    assert found.low <= found.loss <= found.high


def test_the_bootstrap_matches_the_published_loop():
    rng = np.random.default_rng(1)
    losses, scores = rng.exponential(size=(40, 8)), []
    for _ in range(3000):
        drawn = rng.integers(40, size=40)
        scores.append(np.delete(losses, drawn, axis=0)[:, losses[drawn].mean(0).argmin()].mean())
    found = estimate(held(losses))
    assert found.loss == pytest.approx(np.mean(scores), abs=0.03)
    assert found.loss > found.uncorrected + 0.1


def test_the_best_of_many_coin_tosses_is_corrected_to_chance_even_with_repeated_rows():
    rng, units = np.random.default_rng(2), np.repeat(np.arange(20), 5)
    found = [
        estimate(held(rng.integers(2, size=(20, 50))[units].astype(float), units, CLASSES))
        for _ in range(150)
    ]
    assert np.mean([each.uncorrected for each in found]) < 0.3
    assert np.mean([each.loss for each in found]) == pytest.approx(0.5, abs=0.03)
    assert np.mean([each.low <= 0.5 <= each.high for each in found]) >= 0.93


@pytest.mark.parametrize("wrong", [0, 1, 6, 17])
def test_independent_errors_of_one_model_get_the_exact_binomial_interval(wrong):
    found = estimate(held((np.arange(17) < wrong)[:, None] * 1.0, outcome=CLASSES))
    assert (found.low, found.high) == pytest.approx(stats.binomtest(wrong, 17).proportion_ci())


def test_perfect_folds_keep_the_exact_interval_in_the_papers_protocol():
    found = estimate(held(np.zeros((17, 3)), outcome=CLASSES, folds=np.arange(17) % 5), paper=True)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(0, 17).proportion_ci())


def test_neither_repeated_rows_nor_repeated_splits_narrow_the_interval():
    losses, rows = np.random.default_rng(3).chisquare(1, (30, 1)), np.arange(30)
    once, again = estimate(held(losses)), np.tile(rows, 4)
    visits = estimate(held(losses[again], groups=again))
    assert (visits.low, visits.high) == pytest.approx((once.low, once.high))
    folds = np.arange(120) % 5 + 5 * (np.arange(120) // 30)
    split = estimate(held(losses, folds=rows % 5))
    repeated = estimate(held(losses[again], folds=folds, rows=again))
    assert (repeated.low, repeated.high) == pytest.approx((split.low, split.high), rel=0.1)


def test_the_interval_reaches_a_final_model_that_found_what_its_folds_missed():
    rng, folds = np.random.default_rng(4), np.arange(40) % 5
    losses = 3 * rng.chisquare(1, (40, 1))
    own = [losses[folds != fold] for fold in range(5)] + [losses / 6]
    training = held(np.vstack(own), folds=np.repeat(np.arange(6), [len(part) for part in own]))
    blind, found = (estimate(held(losses, folds=folds, training=each)) for each in (None, training))
    assert found.low < losses.mean() / 6 < blind.low
    assert (found.loss, found.high) == (blind.loss, blind.high)


def test_the_size_of_the_batches_changes_nothing(monkeypatch):
    held_out = held(np.random.default_rng(5).exponential(size=(31, 4)))
    at_once = estimate(held_out)
    monkeypatch.setattr(resampling, "CELLS_AT_ONCE", 100)
    in_batches = estimate(held_out)
    assert (in_batches.low, in_batches.high) == (at_once.low, at_once.high)
    np.testing.assert_array_equal(in_batches.group_losses, at_once.group_losses)


def with_training(losses, in_folds, final, outcome):
    """Five folds, and their models' and the final model's constant loss on their own rows."""
    sizes = [len(losses) * 4 // 5] * 5 + [len(losses)]
    own = np.repeat([in_folds] * 5 + [final], sizes)[:, None]
    training = held(own, folds=np.repeat(np.arange(6), sizes))
    return held(losses, outcome=outcome, folds=np.arange(len(losses)) % 5, training=training)


@pytest.mark.parametrize(("subjects", "most"), [(20, 0.5), (2000, 0.97)])
def test_the_good_end_allows_for_a_lucky_final_model_the_more_the_fewer_subjects(subjects, most):
    losses = 1.0 * (np.arange(subjects) % 4 == 0)[:, None]
    # Burman's estimate is the held-out loss itself here, so only luck moves the end.
    found = estimate(with_training(losses, 0.0, 0.05, CLASSES))
    blind = estimate(held(losses, outcome=CLASSES, folds=np.arange(subjects) % 5))
    assert most - 0.3 < found.low / blind.low < most


def test_the_optimism_of_a_squared_error_shrinks_with_it():
    losses = np.random.default_rng(0).chisquare(1, (5000, 1))
    # The folds' errors double when held out, so the final model's may be as low as 0.2.
    assert estimate(with_training(losses, 0.5, 0.1, NUMBERS)).low < 0.2


def test_folds_that_differ_widen_the_interval():
    losses = 1.0 * (np.arange(100) < 20)[:, None]
    alike, unlike = (
        estimate(held(losses, outcome=CLASSES, folds=folds))
        for folds in (np.arange(100) % 5, np.arange(100) // 20)
    )
    assert unlike.high - unlike.low > 2 * (alike.high - alike.low)
