"""The default search on designs with a known truth. The quality benchmark measures more closely."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import markersift as ms
from markersift.core.recipe import Recipe
from markersift.temporal.guarded import questions, scores
from markersift.temporal.guarded.questions import weigh
from markersift.temporal.options import open_study

SMALL = {"sizes": (15, 45), "features": 500}


def runs(design, count, **options):
    for seed in range(count):
        study, true = design(np.random.default_rng(seed), **options)
        yield set(ms.ses(**study, seed=seed).selected), true


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("groups", {"shifted": 3}),
        ("courses", {"peak": 4}),
        ("one_dropout", {}),
        ("responder", {}),
        ("specimens", {"peak": 4}),
        ("pairs", {"shift": 2.5}),
        ("pairs", {"shift": 2.5, "role": "subject"}),
        ("pairs", {"shift": 2.5, "role": "forced"}),
        ("survival", {"effect": 1}),
    ],
)
def test_the_true_features_and_no_others_are_named(designs, name, options):
    assert sum(found == true for found, true in runs(getattr(designs, name), 20, **options)) >= 14


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("groups", SMALL | {"ratio": 2}),
        ("groups", {"shifted": 1, "modules": 0.5}),
        ("causes", {"skewed": True, "features": 500}),
        ("noisy_batch", {}),
        ("curved_age", {}),
        ("courses", {"slopes": 2, "missed": 0.15}),
        ("dropout_in_small_group", {}),
        ("repeated_outcome", {"cause": 1}),
        ("crossover", {"periods": 4}),
        ("litters", {}),
        ("time_as_target", {}),
    ],
)
def test_false_picks_are_rare(designs, name, options):
    assert (
        sum(bool(found - true) for found, true in runs(getattr(designs, name), 30, **options)) <= 5
    )


def test_one_cause_among_real_genes_brings_no_second_pick():
    X = ms.data.load_study("leukaemia").X.iloc[:, :3000]
    rng, extra = np.random.default_rng(0), 0
    for gene in rng.choice(X.columns, 40):
        extra += (
            len(ms.ses(X, X[gene].to_numpy() + rng.normal(0, X[gene].std() / 2, len(X))).selected)
            > 1
        )
    assert extra <= 6


def test_a_hundred_features_that_change_with_time_do_not_hide_each_other(designs):
    study, true = designs.time_as_target(np.random.default_rng(0), changing=100)
    named_twice = ms.ses(**study, time=study["y"])
    assert set(named_twice.selected) & true
    assert named_twice.selected == ms.ses(**study).selected


def test_each_marker_is_labelled_with_how_it_differs(designs):
    study, _ = designs.courses(np.random.default_rng(0), (30, 30), divergence=4, offset=3)
    labels = {q: ms.ses(**study, difference=q).differences for q in ("any", "change", "level")}
    assert labels["any"] == {0: "level and change", 1: "level"}
    assert labels["change"] == {0: "change"}
    assert set(labels["level"].values()) == {"level"}


def test_no_finding_changes_with_the_unit_of_time(designs):
    study, _ = designs.courses(np.random.default_rng(1), peak=5, missed=0.1, jitter=0.2)
    in_hours = study | {"time": 24 * study["time"] + 20_240_301}
    assert ms.ses(**study).equivalents == ms.ses(**in_hours).equivalents != {}
    days, hours = (ms.independence_test(**each)["q_value"] for each in (study, in_hours))
    assert days.to_numpy() == pytest.approx(hours.to_numpy())


def test_few_arrangements_are_enumerated_and_too_few_are_named_as_the_cause(designs):
    study, _ = designs.groups(np.random.default_rng(0), (4, 4), shifted=1, shift=50)
    results = [ms.ses(**study, seed=seed) for seed in range(5)]
    assert {(r.guard.permutations, r.guard.p_value, *r.selected) for r in results} == {
        (69, 2 / 70, 0)
    }
    study, _ = designs.groups(np.random.default_rng(0), (3, 3), shifted=1, shift=50)
    assert "the design is the cause" in ms.ses(**study).summary()
    assert ms.independence_test(**study)["q_value"][0] < 1e-4


@pytest.mark.parametrize("offset", [0.5, 10])
def test_groups_on_different_schedules_are_refused_and_overlapping_ones_are_not(designs, offset):
    study, _ = designs.courses(np.random.default_rng(0), jitter=0.1)
    with pytest.raises(ms.InputError, match="Time determines"):
        ms.ses(**study | {"time": study["time"] + offset * study["y"]})
    study, _ = designs.courses(np.random.default_rng(0), peak=6, jitter=0.3)
    assert ms.ses(**study).selected[0] == 0


@pytest.mark.parametrize("role", ["block", "subject", "forced"])
def test_pairs_are_held_out_whole(designs, role):
    def accuracy(shift):
        studies = [designs.pairs(np.random.default_rng(s), shift, role)[0] for s in range(4)]
        tables = [ms.compare_temporal(**study, methods="ses").to_frame() for study in studies]
        return np.mean([table.loc["ses", "estimate"] for table in tables])

    assert accuracy(0) == pytest.approx(50, abs=4)
    assert accuracy(12) > 90


def test_scores_are_those_of_the_plain_and_the_sandwich_t_tests(designs, monkeypatch):
    monkeypatch.setattr(questions, "unit_precision", lambda study, *_: np.ones(len(study.X)))
    study, _ = designs.groups(np.random.default_rng(0), (8, 22), features=30, own=0.6)
    checked, options = open_study(**study)
    weighted = weigh(replace(checked, recipe=Recipe(log_skewed=False, draw_in=False)), options)
    step = scores.Step(weighted, weighted.questions[0], [])
    fits = [sm.OLS(x, sm.add_constant(1.0 * (study["y"] == "case"))).fit() for x in study["X"].T]
    plain = np.array([fit.bse[1] ** 2 for fit in fits])
    robust = np.array([fit.HC2_se[1] ** 2 for fit in fits])
    variance = plain + scores.CAUTION * np.maximum(robust - plain, 0)
    expected = np.array([fit.params[1] ** 2 for fit in fits]) / variance
    assert (robust > plain).any() and (robust < plain).any()
    assert step.tests(step.scores()[:, 0]).statistic == pytest.approx(expected)
    assert step.maxima(step.observed)[0] == pytest.approx(step.scores().max())


def test_noisy_samples_are_weighed_down_and_a_group_with_many_markers_is_not(designs):
    study, _ = designs.groups(np.random.default_rng(0), features=2000, shifted=400)
    study["X"][:3] *= 3
    checked, options = open_study(**study)
    as_measured = replace(checked, recipe=Recipe(draw_in=False))
    precision = weigh(as_measured, options).precision
    assert precision[:3] == pytest.approx(1 / 3, abs=0.08)
    assert precision[3:] == pytest.approx(1, abs=0.12)


def test_the_two_probes_of_abl1_are_equivalent():
    result = ms.ses(ms.data.load_study("leukaemia"))
    assert {"1636_g_at", "39730_at"} <= set(result.equivalents[result.selected[0]])
    weights = result.weights[result.selected[0]]
    assert weights[1:] == sorted(weights[1:], reverse=True) and sum(weights) >= 0.95


def test_copied_rows_are_named_count_once_and_cannot_predict_each_other():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(30, 500))), pd.Series(rng.normal(size=30))
    twice = {"X": pd.concat([X, X], ignore_index=True), "y": pd.concat([y, y], ignore_index=True)}
    result = ms.ses(**twice)
    assert not result.selected and "exact copies" in result.summary()
    table = ms.compare_temporal(**twice, methods=["published_ses", ms.predictor]).to_frame()
    assert table["relative_error"].min() > 0.7


def test_early_prediction_finds_when_the_groups_part(designs):
    study, _ = designs.courses(np.random.default_rng(0), (15, 15), features=100)
    study["X"][:, :5] += 5 * (study["y"] & (study["time"] >= 3))[:, None]
    found = ms.temporal.early_prediction(**study, permutations=99)
    assert found.earliest == 3 and found.table["adjusted_p"].is_monotonic_decreasing
    assert found.table.loc[4, "estimate"] > 90 > found.table.loc[2, "estimate"]


def test_small_batches_stay_in_the_model():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(32, 50))).assign(batch=list("abcdefgh") * 4)
    y = 2 * X[0].to_numpy() + 10 * (np.arange(32) % 8) + rng.normal(0, 0.3, 32)
    coefficients = ms.ses(X, y, forced="batch").coefficients
    assert [coefficients[0], coefficients["batch=h"]] == pytest.approx([2, 70], abs=0.6)


def test_one_mislabelled_visit_is_named_and_does_not_make_the_study_paired(designs):
    study, _ = designs.courses(np.random.default_rng(0), offset=4, features=5)
    study["y"][3] = False
    with pytest.raises(ms.InputError, match="changes within subject '0', and in none of the other"):
        ms.ses(**study)


def test_a_slope_is_fitted_within_blocks():
    rng, block = np.random.default_rng(0), np.arange(60) // 4
    level, X = rng.normal(0, 3, 15)[block], rng.normal(size=(60, 100))
    y = X[:, 0] + rng.normal(0, 0.3, 60) - level
    X[:, 0] += level
    assert ms.ses(X, y, block=block).coefficients[0] == pytest.approx(1, abs=0.15)


def test_ties_among_features_are_not_blamed_on_the_design():
    X = 1 * (np.random.default_rng(0).random((60, 3)) < 0.1)
    assert "design" not in ms.ses(X, np.arange(60) < 30).summary()


def test_replicates_of_subjects_of_different_ages_are_adjusted_for_age():
    found = 0
    for rng in map(np.random.default_rng, range(15)):
        age = np.repeat(rng.uniform(20, 80, 40), 2)
        y = age / 10 + np.repeat(rng.normal(size=40), 2)
        X = rng.normal(size=(80, 200)) + np.outer(age / 15, rng.normal(size=200))
        found += bool(ms.ses(X, y, time=age, subject=np.arange(80) // 2).selected)
    assert found <= 3
