"""The forms of a feature: what is drawn in or logged, and what is left alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from markersift.core.forms import LIMITED, LOG, MEASURED, Forms


def column(values):
    values = np.asarray(values, dtype=float)[:, None]
    forms = Forms.learn(values)
    return forms, forms.read(values)


def normal(count, seed=0):
    return np.random.default_rng(seed).normal(8, 1, count)


@pytest.mark.parametrize("rows", [10, 20, 40, 400])
def test_normal_columns_are_hardly_ever_changed(rows):
    values = np.random.default_rng(rows).normal(size=(rows, 10_000))
    forms = Forms.learn(values)
    assert len(forms.changed_columns) < 30
    assert len(forms) - 10_000 < (400 if rows < 40 else 100)


@pytest.mark.parametrize("slip", [800, 0.08, 16])
@pytest.mark.parametrize("count", [1, 2])
def test_lone_values_are_drawn_in_to_the_end_of_the_rest(slip, count):
    values = normal(100)
    values[:count] = slip
    forms, formed = column(values)
    assert forms.kind.tolist() == [MEASURED]
    assert abs(formed[0, 0] - 8) == pytest.approx(2.5, abs=0.5)
    np.testing.assert_allclose(formed[count:, 0], values[count:], atol=0.6)


def test_a_value_8_sd_out_is_noticed_among_twenty_or_forty():
    for rows, share in [(20, 0.5), (40, 0.97)]:
        values = np.random.default_rng(0).normal(size=(rows, 1000))
        values[0] = 8
        assert len(Forms.learn(values).changed_columns) > 1000 * share


def test_a_tail_is_kept_whole_beside_a_limited_form():
    values = normal(200)
    values[:8] += 12
    forms, formed = column(values)
    assert forms.kind.tolist() == [MEASURED, LIMITED]
    np.testing.assert_array_equal(formed[:, 0], values)
    assert formed[:, 1].max() < 12


def test_a_slip_beyond_a_tail_is_limited_by_that_tail():
    values = normal(200)
    values[:8] += 12
    values[8] = 800
    assert column(values)[1][8, 0] == pytest.approx(32, abs=2)


@pytest.mark.parametrize("zero", [0, 100, -5])
def test_a_log_normal_column_gets_its_log_wherever_it_starts(zero):
    logs = np.random.default_rng(1).normal(0, 1.2, 2000)
    forms, formed = column(np.exp(logs) + zero)
    assert forms.kind.tolist() == [MEASURED, LOG]
    np.testing.assert_array_equal(formed[:, 0], np.exp(logs) + zero)
    assert np.corrcoef(formed[:, 1], logs)[0, 1] > 0.98


def test_a_long_lower_tail_is_read_as_the_mirror_image_of_an_upper_one():
    values = np.exp(np.random.default_rng(1).normal(0, 1.2, 200))
    values[0] = 5000
    forms, formed = column(100 - values)
    assert forms.kind.tolist() == [MEASURED, LOG]
    np.testing.assert_allclose(formed[:, 1], -column(values)[1][:, 1])
    assert np.isfinite(forms.read(np.array([[105.0]]))).all()


@pytest.mark.parametrize("side", [1, -1])
def test_a_log_has_a_formula_and_can_be_narrowed_on_its_own_scale(side):
    values = 100 + side * np.exp(np.random.default_rng(1).normal(0, 1.2, (200, 1)))
    log = Forms.learn(values).take(np.array([1]))
    typical = np.median(values, keepdims=True)
    by_formula = eval(log.formula(0, "x"), {"log2": np.log2, "x": typical})
    np.testing.assert_allclose(by_formula, log.read(typical), atol=1e-3)
    narrowed = log.narrowed(np.array([-1.0]), np.array([0.5]))
    np.testing.assert_allclose(narrowed.read(values), log.read(values).clip(-1, 0.5))


@pytest.mark.parametrize("side", [1, -1])
def test_a_gross_value_is_a_gap_to_a_fit_but_a_limit_to_a_prediction(side):
    values = side * np.column_stack([np.append(800, normal(99)), np.append(20, normal(99))])
    forms = Forms.learn(values)
    assert side * forms.read(values)[0] == pytest.approx([10.5, 10.5], abs=0.5)
    assert side * forms.read(values, to_fit=True)[0] == pytest.approx([8, 10.5], abs=0.5)


def test_a_slight_skew_is_not_worth_a_log():
    assert len(column(np.exp(np.random.default_rng(0).normal(0, 0.2, 20_000)))[0]) == 1


def test_a_column_that_is_mostly_at_its_floor_gets_a_usable_log():
    values = np.exp(np.random.default_rng(0).normal(0, 1.5, 200)) * (np.arange(200) < 70)
    forms, formed = column(values)
    assert forms.kind[1] == LOG and np.isfinite(formed).all()
    assert np.corrcoef(formed[:70, 1], np.log(values[:70]))[0, 1] > 0.9
    assert np.ptp(formed[:, 1]) < 20


@pytest.mark.parametrize("shares", [[0.85, 0.15], [0.8, 0.19, 0.01], [0.7, 0.2, 0.09, 0.01]])
def test_codes_have_one_form_and_no_limits(shares):
    forms, _ = column(np.repeat(range(len(shares)), (200 * np.array(shares)).round().astype(int)))
    assert (len(forms), forms.high[0]) == (1, np.inf)


def test_a_handful_of_values_is_left_alone():
    values = [1, 2, 3, 4, 5, 6, 7, 800]
    assert column(values)[1][:, 0].tolist() == values


def test_a_new_value_counts_in_full_unless_it_is_far_beyond_the_fence():
    forms, _ = column(normal(2000))
    near, far = forms.read(np.array([[14.0], [800.0]]))[:, 0]
    assert near == 14 and far < 18


def test_a_gap_sits_at_the_mean_of_each_form():
    values = np.exp(np.random.default_rng(0).normal(0, 1.5, (300, 1)))
    gaps = np.arange(300)[:, None] < 100
    values[gaps] = values[~gaps].mean()
    formed = Forms.learn(values, gaps).read(values, gaps)
    np.testing.assert_allclose(formed[0], formed[100:].mean(axis=0))


@given(st.integers(0, 1000), st.floats(-6, 6), st.floats(-100, 100))
def test_forms_follow_a_change_of_unit_and_zero(seed, power, zero):
    rng = np.random.default_rng(seed)
    values = np.column_stack([np.exp(rng.normal(0, 1, 60)), rng.standard_t(2, 60)])
    changed = (values + zero) * 10**power
    before, after = (Forms.learn(each).read(each) for each in (values, changed))
    standard = [(each - each.mean(axis=0)) / each.std(axis=0) for each in (before, after)]
    np.testing.assert_allclose(*standard, atol=1e-6)


def test_each_step_can_be_switched_off():
    values = np.column_stack([np.exp(2 * normal(100)), np.append(800, normal(99))])
    assert LOG not in Forms.learn(values, log_skewed=False).kind
    assert Forms.learn(values, draw_in=False).read(values)[0, 1] == 800
    neither = Forms.learn(values, log_skewed=False, draw_in=False)
    np.testing.assert_array_equal(neither.read(values), values)
