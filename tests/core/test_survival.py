"""The survival outcome against statsmodels and brute force."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import markersift as ms
from markersift.core.model import fit_model
from markersift.core.outcomes import Survival
from markersift.core.outcomes.concordance import _discordant_pairs
from markersift.core.roles import as_study
from markersift.core.terms import Terms
from markersift.evidence.crossvalidation import baseline, cross_validate

OUTCOME = Survival("months")


def cohort(seed, units=120, tied=False):
    """Correlated, skewed features; the cumulative hazard is exp(a - b / 2) x months / 20."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(units, 3)) + rng.exponential(size=(units, 1)) - 1
    X = pd.DataFrame(values, columns=list("abc"))
    death = 20 * rng.exponential(size=units) / np.exp(X.a - X.b / 2)
    end = rng.uniform(5, 70, units)
    months = np.minimum(death, end).rename("months")
    return X, np.ceil(months / 6) * 6 if tied else months, (death <= end).rename("died")


def cox(study):
    return fit_model(study, Terms.learn(study, study.features))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_fit_and_likelihood_agree_with_statsmodels(seed, tied):
    X, months, died = cohort(seed, tied=tied)
    X["c"] = 1000 + 50 * X.c
    study = as_study(X, months, event=died)
    model, target = cox(study), study.design.target
    peer = sm.PHReg(months, X, status=died, ties="efron").fit()
    assert not model.separated
    np.testing.assert_allclose(model.coefficients[list("abc")], peer.params, atol=1e-6)
    matrix = sm.add_constant(X)
    np.testing.assert_allclose(OUTCOME.refit(matrix, target).params, peer.params)
    linear, deviance = OUTCOME.maximise(matrix.to_numpy(), target)
    assert deviance == pytest.approx(-2 * peer.llf)
    assert OUTCOME.smooth_losses(linear[:, None], target).sum() == pytest.approx(deviance)
    residuals, _ = OUTCOME.derivatives(X.a.to_numpy(), target)
    np.testing.assert_allclose(residuals @ X, peer.model.score(np.array([1.0, 0, 0])), atol=1e-6)


def test_the_response_is_what_the_adjustment_leaves():
    X, months, died = cohort(0)
    target = OUTCOME.code(months, died)
    at_risk = (months.to_numpy() >= months.to_numpy()[:, None]).sum(axis=1)
    nelson_aalen = [(died / at_risk)[months <= time].sum() for time in months]
    plain = OUTCOME.response(target, np.ones((len(X), 1)))
    np.testing.assert_allclose(plain[:, 0], died - np.array(nelson_aalen), atol=1e-12)
    adjustment = np.column_stack([np.ones(len(X)), X.a, 2 * X.a])
    assert abs(X.a @ plain[:, 0]) > 20
    np.testing.assert_allclose(adjustment.T @ OUTCOME.response(target, adjustment), 0, atol=1e-6)


@pytest.mark.parametrize("marker", ["orders all events", "marks three survivors"])
def test_a_monotone_likelihood_gives_finite_coefficients(marker):
    X, months, died = cohort(1)
    survivors = X.index.isin(X.index[~died][:3])
    X["c"] = -np.log(months) if marker == "orders all events" else survivors * 1.0
    model = cox(as_study(X, months, event=died, keep=["c"]))
    assert model.separated
    assert 1 < abs(model.coefficients["c"]) < 30
    assert np.isfinite(model.predict_survival(X, at=[12])).all(axis=None)


@pytest.mark.parametrize("seed", range(5))
def test_losses_average_to_harrells_c(seed):
    X, months, died = cohort(seed, units=30, tied=True)
    risk = X.a.round()
    right = [
        (np.sign(risk[i] - risk[j]) + 1) / 2
        for i, j in permutations(X.index, 2)
        if died[i] and (months[j], not died[j]) > (months[i], False)
    ]
    losses = OUTCOME.losses(risk.to_numpy()[:, None], OUTCOME.code(months, died))
    assert OUTCOME.in_metric(losses.mean()) == pytest.approx(np.mean(right))


@pytest.mark.parametrize("seed", range(20))
def test_each_units_pairs_are_those_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    units, levels = rng.integers(1, 70), rng.choice([1, 3, 1000], 2)
    risks, times = rng.integers(levels[:, None], size=(2, units)).astype(float)
    events = rng.random(units) < rng.choice([0.1, 0.6, 1])
    expected = np.zeros((2, units))
    for i, j in permutations(range(units), 2):
        if events[i] and (times[j], not events[j]) > (times[i], False):
            expected[0, [i, j]] += (np.sign(risks[j] - risks[i]) + 1) / 2
            expected[1, [i, j]] += 1
    np.testing.assert_array_equal(_discordant_pairs(risks, times, 1.0 * events), expected)


def test_the_spread_of_the_losses_is_the_standard_error_of_c():
    cohorts = [cohort(seed, units=80) for seed in range(200)]
    losses = np.array([OUTCOME.losses(X[["a"]].values, OUTCOME.code(*y)) for X, *y in cohorts])
    stated = losses.std(axis=1).mean() / np.sqrt(80)
    assert stated == pytest.approx(losses.mean(axis=1).std(), rel=0.15)


def test_saved_survival_curves_are_right_and_hold_no_event_times(tmp_path):
    X, months, died = cohort(2, units=3000)
    cox(as_study(X, months, event=died)).save(tmp_path / "model.json")
    model = ms.load_model(tmp_path / "model.json")
    at = [0, 2.7, 12, 33, 60]
    truth = np.exp(-np.outer(np.exp(X.a - X.b / 2), at) / 20)
    assert np.abs(model.predict_survival(X, at=at) - truth).mean().max() < 0.02
    assert not set(model.outcome.grid) & set(months)
    assert model.predict(X).corr(months) < -0.4
    with pytest.raises(ms.InputError, match="from 0 to 70"):
        model.predict_survival(X, at=365)


def test_cross_validation_balances_events_and_finds_the_signal():
    X, months, died = cohort(3)
    found = cross_validate(as_study(X, months, event=died), {"cox": cox, "none": baseline})
    assert np.ptp(np.bincount(found["cox"].folds, found["cox"].target[:, 1])) <= 1
    assert found["none"].losses.mean() == 0.5
    assert found["cox"].losses.mean() < 0.3


@pytest.mark.parametrize(
    "words", [(0, 1), (0.0, 1.0), ("No", "yes "), ("Alive", "Dead"), ("0:LIVING", "1:DECEASED")]
)
def test_events_as_registries_write_them(words):
    _, months, died = cohort(0)
    written = died.map(dict(zip((False, True), words, strict=True)))
    np.testing.assert_array_equal(OUTCOME.code(months, written)[:, 1], died)


def test_unclear_survival_data_are_refused():
    _, months, died = cohort(0)
    for y, event, message in [
        (months, died + 1, "Code it as 1 where"),
        (months, died * 0, "no event"),
        (months - 3, died, "at least 0"),
        (died * 1, months, "only 0 and 1"),
        (months, None, "`event`"),
    ]:
        with pytest.raises(ms.InputError, match=message):
            OUTCOME.code(y, event)


def test_designs_that_would_mislead_are_refused():
    X, months, died = cohort(0)
    subject, visit = np.divmod(np.arange(120), 2)
    roles = {"subject": subject, "time": 12 * visit, "event": died.to_numpy()[subject]}
    own = months.to_numpy()[subject]
    assert as_study(X, own + 12, **roles).design.by_subject
    with pytest.raises(ms.InputError, match="until"):
        as_study(X, own, **roles)
    with pytest.raises(ms.InputError, match="same in a subject's rows"):
        as_study(X, months + 12, **roles)
    with pytest.raises(ms.InputError, match="Drop kind"):
        as_study(X, months, event=died, kind="numeric")
