"""Every estimate and interval is possible for its score, however awkward the study."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import markersift as ms
from markersift.core.model import fit_model
from markersift.core.roles import as_study
from markersift.core.terms import Terms
from markersift.evidence import scores
from markersift.evidence.correction import estimate
from markersift.evidence.crossvalidation import baseline, cross_validate
from markersift.notebook.sections.validation import _is_calibrated

KINDS = ["two", "three", "numeric", "survival"]
RANGES = {  # any other score is a share
    "percent correct": (0, 100),
    "r²": (-np.inf, 1),
    "mspe": (0, np.inf),
    "root mean squared error": (0, np.inf),
    "calibration intercept": (-np.inf, np.inf),
    "calibration slope": (-np.inf, np.inf),
}


def awkward(kind, seed):
    """A small study: noise or separated, often unbalanced, heavily censored or in litters."""
    rng = np.random.default_rng(seed)
    units, effect = rng.choice([8, 12, 24, 40]), rng.choice([0, 1, 30])
    X = pd.DataFrame(rng.standard_t(3, (units, 4)), columns=list("abcd"))
    risk = effect * X.a.to_numpy() + rng.normal(size=units)
    place, few = stats.rankdata(risk), 2 * np.ceil(rng.choice([0.05, 0.15]) * units)
    litters = (place - 1) // 2 if rng.random() < 0.3 else None  # littermates are alike
    roles = {"block": litters, "keep": list(X)}
    if kind == "survival":
        events = rng.permutation(units) < few
        return as_study(X, 2 + (units - place) // 2, event=events, **roles)
    if kind == "numeric":
        return as_study(X, risk**3, **roles)
    edges = [few] if kind == "two" else [few, units - few]
    return as_study(X, np.array(list("xyz"))[np.digitize(place, edges, right=True)], **roles)


def both(study):
    return fit_model(study, Terms.learn(study, ["a", "b"]))


def singles(study):
    return [fit_model(study, Terms.learn(study, [name])) for name in study.features]


def assert_possible(score, *rising):
    lowest, highest = RANGES.get(score.lower(), (0, 1))
    assert np.isfinite(rising).all(), (score, rising)
    assert (np.diff([lowest, *rising, highest]) > -1e-9).all(), (score, rising)


def assert_possible_table(table):
    for score, row in table.iterrows():
        if score.startswith("Calibration") and np.isnan([row.low, row.high]).all():
            continue
        assert_possible(score, row.low, row.estimate, row.high)
        if score == "Calibration slope":
            assert row.high - row.low < 50 * max(abs(row.estimate), 1)
    assert "nan" not in scores.describe(table, *table.index)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", KINDS)
def test_cross_validation_and_a_second_cohort(kind, seed):
    study = awkward(kind, seed)
    selectors = {"baseline": baseline, "both": both, "tuned": singles}
    found = cross_validate(study, selectors, repeats=1 + seed % 2, final=True)
    for held_out in (found["both"], found["tuned"]):
        assert_possible_table(scores.score_table(held_out))
        for score, row in scores.added_value(held_out, found["baseline"]).iterrows():
            assert_possible(score, *(row["without markers"] + row[["low", "change", "high"]]))
        for paper in (False, True):
            loss = estimate(held_out, paper=paper)
            score = "MSPE" if kind == "numeric" else "error"
            assert_possible(score, loss.low, loss.loss, loss.high)
    assert_possible_table(ms.validate(both(study), awkward(kind, 100 + seed)).scores)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", KINDS)
def test_the_methods_own_comparisons(kind, seed):
    study = awkward(kind, seed)
    comparison = ms.compare_temporal(study, methods=["ses", singles], folds=3)
    for row in comparison.to_frame().itertuples():
        assert_possible(comparison.metric, row.low, row.estimate, row.high)
    if kind != "three":
        found = ms.subsets.cross_validate(study, folds=3)
        assert_possible("R²", found.r2)
        assert_possible(study.outcome.metric, found.score)
        assert_possible_table(scores.score_table(found.held_out["FARMS"]))


def test_the_final_models_training_auc_is_its_own():
    study = awkward("two", 4)
    training = cross_validate(study, {"": both}, final=True)[""].training
    own = roc_auc_score(study.y == "y", both(study).predict_proba(study)["y"])
    assert 1 - scores._training_losses(training)["AUC"].final == pytest.approx(own)


def test_a_model_that_barely_varies_gets_no_interval_for_its_slope():
    rng = np.random.default_rng(0)
    study = as_study(pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"]), np.arange(30) % 2)
    model = both(study)
    flat = replace(model, weights=model.weights / 1000)
    table = ms.validate(flat, study.with_target(rng.permutation(study.design.target))).scores
    assert table.loc["Calibration slope", ["low", "high"]].isna().all()
    assert scores.describe(table, "Calibration slope").endswith("(too uncertain for an interval)")


def test_one_extreme_target_leaves_the_r2_an_interval_of_some_use():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"])
    study = as_study(X, np.append(rng.normal(size=19), 300))
    r2 = scores.score_table(cross_validate(study, {"": both}, final=True)[""]).loc["R²"]
    assert -200 < r2.low < r2.estimate < r2.high


@pytest.mark.parametrize(
    ("intercept", "slope", "expected"),
    [
        ((-1, 1), (0.5, 2), True),
        ((-1, 1), (0.2, 0.8), False),
        ((-1, 1), (-1, 3), None),
        ((-1, 1), (np.nan, np.nan), None),
        ((np.nan, np.nan), (0.5, 2), None),
        ((1, 2), (np.nan, np.nan), False),
    ],
)
def test_a_missing_interval_neither_passes_nor_fails_calibration(intercept, slope, expected):
    names = ["Calibration intercept", "Calibration slope"]
    assert _is_calibrated(pd.DataFrame([intercept, slope], names, ["low", "high"])) is expected
