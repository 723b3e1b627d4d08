"""Scores against scikit-learn and statsmodels, and their intervals against simulation."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn import metrics

import markersift as ms
from markersift.core.model import fit_model
from markersift.core.roles import as_study
from markersift.core.terms import Terms
from markersift.evidence import scores
from markersift.evidence.crossvalidation import baseline, cross_validate
from markersift.plots import validation as plots

KINDS = ["two", "three", "numeric", "survival"]


def cohort(kind, seed, units=150, level=0.0, **roles):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(units, 3)) + rng.normal(size=(units, 1)), columns=list("abc"))
    risk = X.a - X.b / 2 + level
    if kind == "survival":
        death, end = rng.exponential(size=(2, units)) * [np.exp(-risk), np.full(units, 3)]
        return as_study(X, np.minimum(death, end), event=death < end, **roles)
    y = risk + rng.logistic(size=units)
    edges = {"two": [0.5], "three": [-1, 1]}.get(kind)
    if edges:
        y = np.array(["control", "ill", "worse"])[np.digitize(y, edges)]
    return as_study(X, y, **roles)


def everything(study):
    return fit_model(study, Terms.learn(study, study.features))


def tried(kind, **changes):
    model, new = everything(cohort(kind, 0)), cohort(kind, 1, level=0.5)
    model = replace(model, outcome=replace(model.outcome, **changes))
    return model, new, scores.score_table(scores.predictions_of(model, new))


def test_two_classes_at_the_saved_threshold():
    model, new, table = tried("two", threshold=0.3)
    ill, chance = new.y == "ill", model.predict_proba(new)["ill"]
    odds = special.logit(chance)
    offset = sm.GLM(ill, np.ones(len(ill)), sm.families.Binomial(), offset=odds).fit()
    slope = sm.Logit(ill, sm.add_constant(odds)).fit(disp=0)
    expected = [
        metrics.roc_auc_score(ill, chance),
        100 * metrics.accuracy_score(ill, chance > 0.3),
        *metrics.recall_score(ill, chance > 0.3, average=None)[::-1],
        metrics.brier_score_loss(ill, chance),
        offset.params.iloc[0],
        slope.params.iloc[1],
    ]
    np.testing.assert_allclose(table["estimate"], expected, rtol=1e-5)
    exact = stats.binomtest((chance[ill] > 0.3).sum(), ill.sum()).proportion_ci()
    np.testing.assert_allclose(table.loc["Sensitivity", ["low", "high"]], exact)
    ends = table.loc["Calibration slope", ["low", "high"]]
    np.testing.assert_allclose(ends, slope.conf_int().iloc[1], atol=0.12)


def test_three_classes():
    model, new, table = tried("three")
    auc = metrics.roc_auc_score(new.y, model.predict_proba(new), multi_class="ovr")
    recalls = metrics.recall_score(new.y, model.predict(new), average=None)
    assert table.estimate["AUC"] == pytest.approx(auc)
    np.testing.assert_allclose(table.estimate.filter(like="Sensitivity"), recalls)


def test_numbers():
    model, new, table = tried("numeric")
    y, predicted = new.y, model.predict(new)
    expected = [metrics.r2_score(y, predicted), metrics.root_mean_squared_error(y, predicted)]
    expected += [np.mean(y - predicted), np.polyfit(predicted, y, 1)[0]]
    np.testing.assert_allclose(table["estimate"], expected)


def test_survival_calibration_finds_a_cohort_at_higher_risk():
    model, new = everything(cohort("survival", 0, 2000)), cohort("survival", 1, 2000, level=0.5)
    table = scores.score_table(scores.predictions_of(model, new))
    slope = sm.PHReg(new.y, model.predict(new).to_frame(), status=new.event).fit().params[0]
    assert table.estimate["Calibration slope"] == pytest.approx(slope)
    assert table.estimate["Calibration intercept"] == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("kind", ["two", "numeric", "survival"])
def test_intervals_of_a_second_cohort_cover_and_are_not_idle(kind, monkeypatch):
    monkeypatch.setattr(scores, "JACKKNIFE_PARTS", 10)
    model = everything(cohort(kind, 0))
    truth, *tables = (
        scores.score_table(scores.predictions_of(model, cohort(kind, seed, units)))
        for seed, units in enumerate([6000] + [80] * 100, 1)
    )
    estimates, lows, highs = np.transpose(tables, (2, 0, 1))
    covered = (lows <= truth.estimate.values) & (truth.estimate.values <= highs)
    assert covered.mean(axis=0).min() >= 0.89
    assert (np.median(highs - lows, axis=0) < 1.35 * 3.92 * estimates.std(axis=0)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_copying_each_subjects_row_adds_no_certainty(kind):
    once = scores.predictions_of(everything(cohort(kind, 0)), cohort(kind, 1, 60))
    again = np.tile(np.arange(60), 3)
    parts = ("losses", "smooth_losses", "rows", "target", "groups", "folds")
    copied = replace(
        once, scores=once.scores[:, again], **{p: getattr(once, p)[again] for p in parts}
    )
    np.testing.assert_allclose(scores.score_table(copied), scores.score_table(once), rtol=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_what_markers_add_to_the_forced_columns(kind):
    selectors, gains = {"all": everything, "forced": baseline}, []
    for forced in (["c"], ["a", "b"]):  # c has no effect of its own
        found = cross_validate(
            cohort(kind, 2, 400, forced=forced), selectors, repeats=2, final=True
        )
        gains.append(scores.added_value(*found.values()).iloc[0])
    assert gains[0].low > 0 and gains[1].low < 0 and gains[1].high < 0.05
    assert gains[1]["without markers"] == scores.score_table(found["forced"]).estimate.iloc[0]
    assert plots.performance(found["all"]).has_data() and plots.caption(found["all"])
    plt.close("all")


def test_a_model_without_features_has_an_auc_of_a_half_and_no_slope():
    table = scores.score_table(cross_validate(cohort("two", 0, 23), {"": baseline})[""])
    assert table.estimate["AUC"] == 0.5 and "Calibration slope" not in table.index


def test_choosing_among_settings_gains_nothing_on_noise():
    def singles(study):
        return [fit_model(study, Terms.learn(study, [name])) for name in study.features]

    aucs = []
    for seed in range(12):
        study = as_study(np.random.default_rng(seed).normal(size=(40, 20)), np.arange(40) % 2)
        held_out = cross_validate(study, {"": singles})[""]
        best = held_out.losses.mean(axis=0).argmin()
        aucs.append([scores.score_table(held_out, s).estimate["AUC"] for s in (None, best)])
    honest, in_hindsight = np.mean(aucs, axis=0)
    assert honest < 0.58 < 0.63 < in_hindsight


def test_the_curves_are_those_of_the_scores():
    held_out = cross_validate(cohort("two", 0), {"": everything}, repeats=2)[""]
    x, y = plots.roc(held_out).lines[0].get_data()
    assert np.trapezoid(y, x) == pytest.approx(scores.main_score(held_out), abs=0.003)
    model, new = everything(cohort("survival", 0)), cohort("survival", 1, 40)
    low = model.predict(new).rank() <= 20
    peer = sm.SurvfuncRight(new.y[low], new.event[low])
    times, alive = plots.kaplan_meier(scores.predictions_of(model, new)).lines[0].get_data()
    np.testing.assert_allclose(np.interp(peer.surv_times, times, alive), peer.surv_prob)
    plt.close("all")


def test_a_cohort_of_one_class_gets_the_scores_that_exist():
    model, new, _ = tried("two")
    result = ms.validate(model, new.take(np.flatnonzero(new.y == "ill")))
    assert list(result.scores.index) == ["Percent correct", "Sensitivity", "Brier score"]


def test_five_subjects_in_the_right_order_are_no_proof():
    model, new, _ = tried("two")
    risk = model.predict_proba(new)["ill"]
    rows = [*risk[new.y == "ill"].nlargest(2).index, *risk[new.y != "ill"].nsmallest(3).index]
    auc = ms.validate(model, new.take(np.array(rows))).scores.loc["AUC"]
    assert auc.estimate == 1 and auc.low < 0.5


def test_a_weak_signal_in_a_large_study_has_an_r2_clear_of_zero():
    study = cohort("numeric", 0, 900)
    noisy = as_study(study.X, study.y + np.random.default_rng(1).normal(0, 3, 900))
    held_out = cross_validate(noisy, {"": everything}, repeats=2, final=True)[""]
    r2 = scores.score_table(held_out).loc["R²"]
    assert 0 < r2.low < r2.estimate < r2.high < 0.2


def test_sentences_round_intervals_outwards():
    rows = [[0.996, 0.876, 0.9996], [0.5, 0.29, 0.701]]
    table = pd.DataFrame(rows, ["AUC", "Sensitivity"], scores.COLUMNS)
    assert scores.describe(table, *table.index) == (
        "AUC 0.996 (95% interval 0.87 to 1.00) and sensitivity 50% (95% interval 29% to 71%)"
    )


def test_a_ranking_is_only_as_sure_as_its_three_cases_allow():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 1)), columns=["a"])
    study = as_study(X, (X.a.rank() > 97).to_numpy(), keep=["a"])
    auc = scores.score_table(scores.predictions_of(everything(study), study)).loc["AUC"]
    assert auc.estimate == 1 and auc.low < 0.8


def test_the_jackknife_in_parts_is_near_that_of_single_subjects():
    model, widths = everything(cohort("numeric", 0)), []
    for seed in range(1, 11):
        new = cohort("numeric", seed, 400)
        ends = scores.score_table(scores.predictions_of(model, new)).loc["Calibration intercept"]
        widths.append((ends.high - ends.low) / (3.93 * stats.sem(new.y - model.predict(new))))
    np.testing.assert_allclose(widths, 1, atol=0.35)
