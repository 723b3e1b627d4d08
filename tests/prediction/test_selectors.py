import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.metrics import r2_score, roc_auc_score

import markersift as ms
from markersift.core.roles import as_study
from markersift.prediction import panel_models
from markersift.prediction.blend import blend
from markersift.prediction.problem import Problem
from markersift.prediction.projection import Projection

KINDS = ["numeric", "two classes", "three classes", "survival"]


def table(rng, rows, columns):
    return pd.DataFrame(rng.normal(8, 1, (rows, columns))).add_prefix("g")


def target(kind, signal, rng):
    """The arguments that describe an outcome whose linear predictor is `signal`."""
    signal = np.asarray(signal)
    noisy = signal + rng.logistic(size=len(signal))
    if kind == "survival":
        ends, leaves = rng.exponential(10 * np.exp(-signal)), rng.exponential(30, len(signal))
        return {"y": np.minimum(ends, leaves), "event": ends < leaves}
    if kind == "three classes":
        return {"y": np.array(["a", "b", "c"])[np.digitize(noisy, [-1, 1])]}
    return {"y": noisy if kind == "numeric" else np.where(noisy > 0, "ill", "control")}


def planted(kind, rows=120, columns=200, seed=0, effect=1.5):
    rng = np.random.default_rng(seed)
    X = table(rng, rows, columns)
    return X, target(kind, effect * (X.g0 - X.g1 + X.g2 - 8), rng)


def scores(result, *new, **roles):
    return result.model.scores(*new, **roles)[0]


@pytest.mark.parametrize("kind", KINDS)
def test_the_automatic_panel_is_small_and_has_the_causes(kind):
    X, outcome = planted(kind, rows=250)
    selected = ms.panel(X, **outcome).selected
    assert set(selected[:3]) == {"g0", "g1", "g2"}
    assert len(selected) <= 8


@pytest.mark.parametrize("method", [ms.predictor, ms.panel])
@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_predicts_the_same(kind, method, tmp_path):
    X, outcome = planted(kind)
    X["site"] = np.resize(["north", "south", "east"], len(X))
    result = method(X, **outcome, forced="site")
    result.save(tmp_path / "model.json")
    loaded = ms.load_model(tmp_path / "model.json")
    assert np.allclose(scores(loaded, X[X.columns[::-1]]), scores(result, X))


@pytest.mark.parametrize("truth", ["sparse", "dense", "hidden behind a nuisance"])
def test_the_predictor_keeps_up_with_the_better_of_lasso_and_ridge(truth):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1150, 300))
    if truth == "sparse":
        signal = 3 * X[:, 0] + 0.7 * X[:, 1:5].sum(axis=1)
    elif truth == "dense":
        X += 0.7 * np.repeat(rng.normal(size=(1150, 10)), 30, axis=1)
        signal = X @ rng.normal(0, 0.1, 300)
    else:  # the second column is unrelated to the target, until the first is known
        signal, X[:, 0] = 2 * X[:, 0], X[:, 0] + X[:, 1]
    y = signal + rng.normal(size=1150)
    seen = X[:150], y[:150]
    rivals = [LassoCV(alphas=20, eps=0.02).fit(*seen), RidgeCV(np.geomspace(1, 1e4, 9)).fit(*seen)]
    ours, *theirs = (
        np.mean((model.predict(X[150:]) - y[150:]) ** 2) for model in [ms.predictor(*seen), *rivals]
    )
    assert ours < 1.05 * min(theirs)


@pytest.mark.parametrize("method", [ms.predictor, ms.panel])
def test_probabilities_are_calibrated_for_a_rare_class(method):
    log_odds, truth = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = table(rng, 1150, 100)
        y = rng.random(1150) < expit(1.2 * (X.g0 + X.g1 + X.g2 - 24) - 2)
        found = scores(method(X[:150], y[:150]), X[150:])
        log_odds.append(found[:, 1] - found[:, 0])
        truth.append(y[150:])
    log_odds, truth = np.hstack(log_odds), np.hstack(truth)
    assert expit(log_odds).mean() == pytest.approx(truth.mean(), abs=0.025)
    assert sm.Logit(truth, sm.add_constant(log_odds)).fit(disp=0).params[1] == pytest.approx(1, 0.2)


def test_survival_probabilities_follow_the_true_ones_with_a_forced_column():
    rng = np.random.default_rng(2)
    X = table(rng, 400, 100).assign(age=rng.normal(60, 10, 400))
    signal = (X.g0 - 8) + (X.age - 60) / 12
    for method in (ms.predictor, ms.panel):
        result = method(X, **target("survival", signal, rng), forced="age")
        found = result.predict_survival(X, at=[5])[5]
        assert np.abs(found - np.exp(-0.5 * np.exp(signal))).mean() < 0.06
        assert result.coefficients["age"] == pytest.approx(1 / 12, rel=0.3)


def test_noise_gives_probabilities_near_the_base_rate_and_mostly_empty_panels():
    doubt, sizes = [], []
    for seed in range(30):
        X, outcome = planted("two classes", rows=260, seed=seed, effect=0)
        y = outcome["y"][:60]
        doubt.append(ms.predictor(X[:60], y).predict_proba(X[60:])["ill"].std())
        sizes.append(len(ms.panel(X[:60], y).selected))
    assert np.median(doubt) < 0.03
    assert np.median(sizes) <= 2


def test_no_inner_fold_sees_its_held_out_targets():
    X, outcome = planted("numeric")
    problem = Problem(as_study(X, **outcome), 0)
    whole = blend(problem)
    changed = whole._replace(predicted=whole.predicted.copy())
    changed.predicted[1:] += np.random.default_rng(0).normal(size=changed.predicted[1:].shape)
    before, after = (Projection(problem, each, 5).path.predicted[5] for each in (whole, changed))
    assert np.array_equal(before[0], after[0])
    assert not np.allclose(before[-1], after[-1])


@settings(max_examples=12, deadline=None, derandomize=True)
@given(kind=st.sampled_from(KINDS), seed=st.integers(0, 99), power=st.integers(-12, 12))
def test_neither_order_nor_unit_changes_a_prediction(kind, seed, power):
    X, outcome = planted(kind, rows=60, columns=40, seed=seed)
    order = np.random.default_rng(seed).permutation(60)
    other = X.iloc[order, ::-1] * 10.0**power
    shuffled = {role: values[order] for role, values in outcome.items()}
    first, second = ms.predictor(X, **outcome), ms.predictor(other, **shuffled)
    assert np.allclose(scores(first, X)[order], scores(second, other), atol=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_constant_and_repeated_columns_and_tiny_studies_are_safe(kind):
    X, outcome = planted(kind, rows=14, columns=3, seed=3)
    X = X.assign(flat=0.1, again=X.g0, once=np.eye(14)[0])
    assert np.isfinite(scores(ms.predictor(X, **outcome), X)).all()
    result = ms.panel(X, **outcome, size=10)
    assert sorted(result.selected) == ["again", "g0", "g1", "g2"]
    assert np.isfinite(scores(result, X)).all()
    assert not ms.panel(X[["flat"]], **outcome, size=1).selected


def test_a_wild_value_is_drawn_in_but_a_rare_mutation_counts_in_full():
    rng = np.random.default_rng(4)
    X = table(rng, 600, 20).assign(mutation=(rng.random(600) < 0.08) * 1)
    result = ms.panel(X, **target("two classes", X.g0 - 9 + 3 * X.mutation, rng), size=2)
    new = X[:4].assign(g0=[12, 20, 8, 8], mutation=[0, 0, 0, 1])
    log_odds = np.diff(scores(result, new))[:, 0]
    assert log_odds[0] == log_odds[1]
    assert log_odds[3] - log_odds[2] == pytest.approx(result.coefficients["mutation"])
    assert result.coefficients["mutation"] == pytest.approx(3, abs=1)


def test_the_threshold_decides_and_is_saved(tmp_path):
    X, outcome = planted("two classes")
    ms.panel(X, **outcome, threshold=0.2).save(tmp_path / "model.json")
    model = ms.load_model(tmp_path / "model.json")
    assert (model.predict(X) == "ill").equals(model.predict_proba(X)["ill"] > 0.2)


@pytest.mark.parametrize(
    "options",
    [{"size": 0}, {"size": 2.5}, {"size": "all"}, {"threshold": 0.3}, {"seed": -1}, {"size": None}],
)
def test_bad_options_are_refused(options):
    X, outcome = planted("numeric", columns=5)
    with pytest.raises(ms.InputError, match=next(iter(options))):
        ms.panel(X, **outcome, **options)


def test_a_path_of_sizes_gives_the_panels_that_single_calls_do():
    X, outcome = planted("two classes")
    small, auto, large, whole = panel_models(as_study(X, **outcome), [2, "auto", 40, "all"])
    assert small.features == large.features[:2]
    assert auto.coefficients.equals(ms.panel(X, **outcome).coefficients)
    assert whole.coefficients.equals(ms.predictor(X, **outcome).coefficients)


def test_a_time_trend_is_used_when_it_is_there():
    rng = np.random.default_rng(5)
    X, time = table(rng, 340, 100), np.resize([0, 1, 2, 4, 8], 340)
    y = 4.0 * (time == 2) + X.g0 + rng.normal(0, 0.3, 340)
    for method in (ms.predictor, ms.panel):
        result = method(X[:40], y[:40], time=time[:40])
        assert r2_score(y[40:], result.predict(X[40:], time=time[40:])) > 0.9


@pytest.mark.parametrize("method", [ms.predictor, ms.panel])
def test_a_peak_at_one_visit_tells_new_subjects_apart(method, tmp_path):
    rng = np.random.default_rng(6)
    subject, time = np.repeat(np.arange(130), 5), np.tile([0, 1, 2, 4, 8], 130)
    X, y = table(rng, 650, 400), subject % 2
    X += 2 * rng.normal(size=(130, 400))[subject]
    X["g7"] += 4 * y * (time == 2)
    old = (subject < 30) & (rng.random(650) < 0.95)
    method(X[old], y[old], time=time[old], subject=subject[old]).save(tmp_path / "model.json")
    model = ms.load_model(tmp_path / "model.json")
    found = model.predict_proba(X[150:], time=time[150:], subject=subject[150:])[1]
    assert roc_auc_score(found.index % 2, found) > 0.95


def test_pairs_reveal_a_marker_that_differences_between_pairs_hide():
    found = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        pair, y = np.repeat(np.arange(20), 2), np.resize([0, 1], 40)
        X = table(rng, 40, 500) + 3 * rng.normal(size=(20, 500))[pair]
        X["g3"] += 2.5 * y
        found += ms.panel(X, y, block=pair, size=1).selected == ["g3"]
    assert found >= 8


@pytest.mark.parametrize("shape", [(100, 5000), (3000, 400)])
def test_memory_stays_within_four_times_the_matrix(shape):
    X, outcome = planted("two classes", *shape)
    ms.predictor(X.iloc[:, :5], **outcome)  # loads the compiled code
    tracemalloc.start()
    ms.predictor(X, **outcome)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.to_numpy().nbytes


def test_a_study_of_one_block_is_still_tuned():
    X, outcome = planted("numeric", rows=60)
    assert set(ms.panel(X, **outcome, block=[1] * 60, size=3).selected) == {"g0", "g1", "g2"}
