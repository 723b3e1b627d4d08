"""No default answer hangs on a unit, a skew, one odd value or a design's replicates."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import markersift as ms
from markersift.core.defaults import extreme_targets
from markersift.core.moderation import in_common_unit
from markersift.core.roles import as_study
from markersift.evidence.crossvalidation import baseline
from markersift.prediction.blend import blend
from markersift.prediction.problem import Problem
from markersift.prediction.projection import Projection
from markersift.prediction.rivals import elastic_net_models
from markersift.prediction.size import _unequal_noise
from markersift.temporal.guarded.questions import weigh
from markersift.temporal.options import open_study
from markersift.temporal.rivals.lasso import lasso_models


def listed(**study):
    table = ms.independence_test(**study)
    return table.index[table["q_value"] < 0.05]


METHODS = {
    "ses": lambda **study: ms.ses(**study).selected,
    "list": listed,
    "farms": lambda **study: ms.farms(**study).selected,
    "panel": lambda **study: ms.panel(**study).selected,
}


def share_of_runs(design, method, event, runs):
    made = (design(np.random.default_rng(seed)) for seed in range(runs))
    return np.mean([event(set(METHODS[method](**study)), true) for study, true in made])


def mixed_table(rng, rows, features):
    units = 10 ** rng.uniform(-2, 3, features)
    X = rng.normal(size=(rows, features))
    signal = X[:, :3].sum(axis=1) + rng.normal(size=rows)
    X[:, ::3] = np.exp(X[:, ::3])
    X[0, 1] *= 100
    return pd.DataFrame(X * units).add_prefix("x"), signal


@settings(max_examples=20)
@given(
    seed=st.integers(0, 10_000),
    shape=st.sampled_from([(40, 13), (12, 15), (90, 70)]),
    kind=st.sampled_from(["number", "classes", "survival"]),
    column=st.sampled_from(["x0", "x1", "x2", "x7"]),
    power=st.sampled_from([-6, -3, 0.26, 3]),
    zero=st.sampled_from([0, 32]),
)
def test_a_change_of_unit_changes_no_answer(seed, shape, kind, column, power, zero):
    X, signal = mixed_table(np.random.default_rng(seed), *shape)
    target = {
        "number": {"y": signal},
        "classes": {"y": signal > np.median(signal)},
        "survival": {"y": np.exp(-signal), "event": np.arange(len(X)) % 4 > 0},
    }[kind]
    other = X.assign(**{column: (X[column] + zero) * 10**power})
    before, after = (ms.independence_test(table, **target)["q_value"] for table in (X, other))
    np.testing.assert_allclose(after, before, rtol=1e-4)
    for method in (ms.ses, ms.farms, ms.predictor, ms.panel):
        first, second = method(X, **target).model, method(other, **target).model
        assert first.features == second.features
        np.testing.assert_allclose(second.scores(other)[0], first.scores(X)[0], atol=5e-3)


def test_a_marker_keeps_its_q_value_in_a_narrow_table_that_looked_like_one_unit(untidy):
    studies = (untidy.troponin(np.random.default_rng(0), unit)[0] for unit in (1, 1e-3))
    first, second = (ms.independence_test(**study) for study in studies)
    np.testing.assert_allclose(second["q_value"], first["q_value"])
    assert second.loc[0, "high"] == pytest.approx(first.loc[0, "high"] / 1000)
    assert first.loc[0, "q_value"] < 0.01


@pytest.mark.parametrize("unit", [1e-3, 0.1, 1000])
def test_among_many_features_of_one_unit_an_odd_one_keeps_its_own_variance(untidy, unit):
    study, _ = untidy.troponin(np.random.default_rng(0), unit, others=500)
    own = stats.ttest_ind(study["X"][:20, 0], study["X"][20:, 0]).pvalue
    assert np.log(ms.independence_test(**study).loc[0, "p_value"] / own) == pytest.approx(0, abs=1)


def test_who_borrows_variance():
    rng = np.random.default_rng(0)

    def borrowing(features, df, odd=0, one_assay=False):
        variances = rng.chisquare(df, features) / df
        variances[:odd] *= 1e6
        return in_common_unit(variances, np.full(features, float(df)), one_assay=one_assay).sum()

    assert (borrowing(5, 4, one_assay=True), borrowing(20, 4, one_assay=True)) == (0, 20)
    assert (borrowing(20, 4), borrowing(60, 4), borrowing(60, 38)) == (0, 60, 0)
    assert (borrowing(300, 38), borrowing(300, 38, odd=20)) == (300, 280)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "design", ["troponin", "dropped_point", "slip_in_target", "skewed_marker", "tail_marker"]
)
def test_a_marker_is_found(untidy, design, method):
    found = share_of_runs(getattr(untidy, design), method, lambda got, true: true <= got, 25)
    assert found >= 0.75


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("design", ["extreme_sample", "noisy_class", "noisy_site", "replicates"])
def test_nothing_is_found_where_there_is_nothing(untidy, design, method):
    assert share_of_runs(getattr(untidy, design), method, lambda got, _: bool(got), 50) <= 0.2


@pytest.mark.parametrize("method", METHODS)
def test_a_few_failed_samples_are_no_tail_that_carries_a_signal(untidy, method):
    design = partial(untidy.extreme_sample, rows=60, features=500, samples=4)
    assert share_of_runs(design, method, lambda got, _: bool(got), 30) <= 0.2


@pytest.mark.parametrize("method", [ms.ses, ms.farms, ms.panel, ms.predictor])
def test_failed_samples_with_extreme_targets_do_not_bend_the_fit(untidy, method):
    rng = np.random.default_rng(0)
    study, _ = untidy.extreme_sample(rng, rows=100, samples=4, cause=1)
    new = rng.normal(size=(500, 30))
    assert np.mean((method(**study).predict(new) - new[:, 0]) ** 2) < 0.15


def test_a_tail_of_the_target_stays_if_its_samples_are_sound():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 30)), rng.normal(size=100)
    X[:4, :10] += 10
    y[:4] += 10
    assert not extreme_targets(as_study(X, y)).any()


def test_a_failed_sample_has_the_least_weight_and_a_single_slip_costs_none():
    X = np.random.default_rng(0).normal(size=(60, 8))
    X[0, :3] = X[1, 7] = 50
    precision = weigh(*open_study(X, np.arange(60) % 2)).precision
    assert precision[0] == 0.1
    assert precision[1] > 0.5


def test_failed_samples_do_not_count_in_the_panels_held_out_error():
    X = np.random.default_rng(0).normal(size=(60, 20))
    X[0] *= 30
    problem = Problem(as_study(X, np.arange(60) % 2), seed=0)
    assert problem.held_out_squares(np.ones((6, 1, 60))) == 59


def test_a_noisy_small_class_makes_a_useless_term_worth_more(untidy):
    def factor(**design):
        problem = Problem(as_study(**untidy.noisy_class(np.random.default_rng(0), **design)[0]), 0)
        return _unequal_noise(Projection(problem, blend(problem), 1))

    assert factor(sizes=(30, 30)) == pytest.approx(1, abs=0.1)
    assert factor(sizes=(15, 45)) == pytest.approx(2.2, abs=0.3)


@pytest.mark.parametrize("method", ["ses", "farms"])
def test_three_features_are_enough_to_see_a_noisy_class(untidy, method):
    design = partial(untidy.noisy_class, features=3)
    assert share_of_runs(design, method, lambda got, _: bool(got), 200) <= 0.1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("patients", [4, 12])
def test_replicates_under_a_forced_patient_are_one_observation(untidy, patients, method):
    design = partial(untidy.replicates, role="forced", patients=patients, features=50)
    assert share_of_runs(design, method, lambda got, _: bool(got), 20) <= 0.25


def test_samples_are_taken_for_replicates_only_if_they_share_their_noise(untidy):
    def are_replicates(seed, **design):
        study, _ = untidy.replicates(np.random.default_rng(seed), **design)
        return as_study(**study).design.replicates is not None

    assert sum(are_replicates(seed, tissue=0) for seed in range(100)) <= 6
    assert all(are_replicates(seed, tissue=0.15) for seed in range(10))
    assert not are_replicates(0, role="forced", patients=2)


def test_large_sites_are_no_replicates_unless_there_are_many():
    def are_replicates(sites):
        rng, group = np.random.default_rng(0), np.arange(60 * sites) // 30
        X = rng.normal(size=(len(group), 20)) + rng.normal(size=(2 * sites, 20))[group]
        return as_study(X, group % 2, block=group // 2).design.replicates is not None

    assert (are_replicates(3), are_replicates(8)) == (False, True)


@pytest.mark.parametrize("method", [ms.predictor, ms.panel, ms.ses, ms.farms])
def test_a_risk_that_a_tail_shows_is_predicted(untidy, method):
    study, _ = untidy.rising_risk(np.random.default_rng(0), rows=10_000, features=5)
    is_high = untidy.risk(study["X"][:, 0]) > 0.95
    assert method(**study).predict_proba(study["X"])["case"][is_high].mean() > 0.95


def test_a_large_study_follows_a_normal_marker_beyond_two_sd():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    panel = ms.panel(X, rng.logistic(size=20_000) < 1.5 * X[:, 0] - 3, size=1)
    risk = panel.predict_proba(np.array([[3.0, 0, 0]]))[True].item()
    assert risk == pytest.approx(0.82, abs=0.05)


def test_a_log_says_so_and_the_published_method_takes_none(untidy):
    study, _ = untidy.skewed_marker(np.random.default_rng(0), size=300)
    table = ms.independence_test(**study)
    assert table.loc[0, "form"] == "log"
    assert table.loc[0, "effect"] == pytest.approx(1.5 / np.log(2), rel=0.3)
    raw = stats.ttest_ind(study["X"][:300, 0], study["X"][300:, 0])
    assert table.loc[0, "published_p"] == pytest.approx(raw.pvalue)
    for result in (ms.ses(**study), ms.farms(**study), ms.panel(**study, size=1)):
        assert result.selected == [0] and result.coefficients.index[1] == "0 (log)"
    for result in (ms.ses(**study, guard=False), ms.farms(**study, criterion="bic")):
        assert result.model.terms.forms is None


@pytest.mark.parametrize("method", METHODS)
def test_a_slip_hides_no_marker_in_a_tiny_study(untidy, method):
    design = partial(untidy.dropped_point, size=6, shift=4)
    assert share_of_runs(design, method, lambda got, true: true <= got, 40) >= 0.8


@pytest.mark.parametrize("method", [ms.ses, ms.farms, ms.panel])
def test_a_marker_with_a_long_lower_tail_is_logged_and_saved(untidy, method, tmp_path):
    study, _ = untidy.skewed_marker(np.random.default_rng(0), size=300)
    study["X"][:, 0] = 100 - study["X"][:, 0]
    result = method(**study)
    assert result.model.terms.log_formulas[0].startswith("-log2(")
    assert result.model.terms.origins[0] == pytest.approx(100, abs=0.2)
    result.save(tmp_path / "model.json")
    assert (
        ms.load_model(tmp_path / "model.json")
        .predict_proba(study["X"])
        .equals(result.predict_proba(study["X"]))
    )


def test_results_name_an_extreme_value(untidy):
    study, _ = untidy.dropped_point(np.random.default_rng(0))
    sample = study["X"][:, 0].argmax()
    for method in (ms.ses, ms.farms, ms.panel):
        assert f"in sample {sample}, where" in repr(method(**study))
    study, _ = untidy.slip_in_target(np.random.default_rng(0))
    result = ms.ses(**study)
    assert "that sample is left out" in result.summary() and result.refit().nobs == 79


def test_shapes_do_not_drown_a_difference_in_level(untidy):
    found = {"any": 0, "level": 0}
    for seed in range(8):
        study, _ = untidy.level_courses(np.random.default_rng(seed), shift=1.0)
        for difference in found:
            found[difference] += len(listed(**study, difference=difference))
    assert found["any"] >= 0.75 * found["level"] > 0


def test_the_q_value_adjusts_the_p_value(untidy):
    table = ms.independence_test(**untidy.level_courses(np.random.default_rng(0))[0])
    np.testing.assert_allclose(table["q_value"], stats.false_discovery_control(table["p_value"]))
    assert table["moderated_p"].equals(table["p_value"])
    np.testing.assert_allclose(np.log(table["published_p"]), table["log_p"])


def test_the_default_search_records_only_what_it_used(untidy):
    study, _ = untidy.troponin(np.random.default_rng(0))
    asked = {"alpha": 0.2, "max_k": 5, "test": "logistic"}
    result = ms.ses(**study, **asked)
    for settings_used in (result.settings, result.model.settings):
        assert [settings_used[name] for name in asked] == [0.05, None, "discriminant"]
    assert result.test == "discriminant" and "max_k=5 was not used" in result.summary()
    assert ms.ses(**study, **asked, guard=False).settings.items() >= asked.items()


@pytest.mark.parametrize("name", ["intercept", "Intercept"])
@pytest.mark.parametrize("method", [ms.ses, ms.farms, ms.panel, ms.predictor])
def test_a_feature_named_intercept_has_a_row_of_its_own(method, name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, 2)), columns=[name, "other"])
    coefficients = method(X, 10 + 2 * X[name] + rng.normal(0, 0.1, 100)).coefficients
    assert coefficients.index.is_unique
    assert coefficients.iloc[0] == pytest.approx(10, abs=0.1)
    assert coefficients[f"{name} (column)"] == pytest.approx(2, abs=0.1)


def test_correlated_features_make_no_replicates_of_independent_patients():
    flagged = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(72, 3)) @ rng.normal(size=(3, 300)) + rng.normal(size=(72, 300))
        study = as_study(X, np.arange(72) % 2, block=np.arange(72) // 8)
        flagged.append(study.design.replicates is not None)
    assert sum(flagged) <= 3


def test_a_forced_stage_is_no_patient():
    study = ms.data.load_study("leukaemia", forced=["stage"])
    assert study.design.replicates is None
    assert study.symbols[ms.ses(study).selected[0]] == "ABL1"


def test_replicates_of_only_some_patients_count_once_and_the_result_says_so(untidy):
    false = []
    for seed in range(20):
        study, _ = untidy.replicates(np.random.default_rng(seed))
        rows = (np.arange(72) < 30) | (np.arange(72) % 3 == 0)
        result = ms.ses(study["X"][rows], study["y"][rows], block=study["block"][rows])
        false.append(bool(result.selected))
    assert sum(false) <= 4 and "the 44 samples count as 24" in result.summary()


def test_one_feature_whose_effect_varies_by_patient_is_no_marker(untidy):
    study, _ = untidy.replicates(np.random.default_rng(0), tissue=0)
    study["X"][0] += np.random.default_rng(1).normal(0, 3, 24)[np.arange(72) // 3]
    assert as_study(**study).design.replicates is not None


@pytest.mark.parametrize("responders", [3, 4])
def test_a_few_responders_are_a_tail_and_are_kept(responders):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 20)), rng.normal(size=100)
    X[:responders, 0] += 10
    y[:responders] += 10
    result = ms.ses(X, y)
    assert result.selected == [0] and result.refit().nobs == 100


def test_a_slip_in_one_of_a_pair_does_not_hide_the_marker(designs):
    study, _ = designs.pairs(np.random.default_rng(0), shift=2.5)
    study["X"][:, 0] += 20
    study["X"][0, 0] *= 100
    assert ms.ses(**study).selected == [0]


def test_carriers_are_not_taken_for_noisy_samples():
    rng = np.random.default_rng(0)
    X = (rng.random((120, 30)) < 0.1) * 1.0
    y = rng.random(120) < 0.3 + 0.5 * X[:, 0]
    assert np.ptp(weigh(*open_study(X, y)).precision) == 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("fault", ["slip", "skew"])
def test_a_forced_confounder_is_adjusted_for_in_the_form_that_suits(untidy, fault, method):
    design = partial(untidy.odd_confounder, fault=fault)
    assert share_of_runs(design, method, lambda got, _: bool(got), 30) <= 0.2


def test_a_forced_form_is_saved_and_the_baseline_has_it_too(untidy, tmp_path):
    study, _ = untidy.odd_confounder(np.random.default_rng(0), "skew")
    result = ms.ses(**study)
    result.save(tmp_path / "model.json")
    model = ms.load_model(tmp_path / "model.json")
    assert model.coefficients.index.tolist() == ["intercept", "crp (log)"]
    np.testing.assert_allclose(model.predict(study["X"]), result.refit().fittedvalues)
    errors = ms.compare_temporal(**study, methods="ses").to_frame()["relative_error"]
    assert errors["ses"] > 0.97


def test_the_bagged_model_reads_a_skewed_feature_as_it_was_fitted():
    rng = np.random.default_rng(0)
    X = np.exp(rng.normal(size=(200, 3)))
    y = np.log(X[:, 0]) + rng.normal(0, 0.3, 200)
    bagged = ms.bagged_ses(X, y, bags=1, share=1, permutations=0)
    np.testing.assert_allclose(bagged.predict(X), ms.ses(X, y, guard=False).predict(X))


@pytest.mark.parametrize("rival", [elastic_net_models, lasso_models])
def test_a_rival_without_features_is_the_baseline_beside_a_skewed_forced_column(rival):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3))).assign(crp=np.exp(rng.normal(0, 1.5, 200)))
    study = as_study(X, rng.exponential(1 / X["crp"]), event=np.ones(200), forced=["crp"])
    ours, theirs = (model.predict(X) for model in (baseline(study), rival(study)[0]))
    assert np.corrcoef(ours, theirs)[0, 1] > 0.99


@pytest.mark.parametrize(("p_value", "is_empty"), [(0.3, False), (0.4, True)])
def test_no_gain_makes_up_for_a_test_that_chance_often_beats(monkeypatch, p_value, is_empty):
    found = SimpleNamespace(p_value=p_value, least_p_value=0.005, ratio_variance=0)
    monkeypatch.setattr("markersift.prediction.size.chance_test", lambda *_: found)
    X = np.random.default_rng(0).normal(size=(60, 5))
    assert (not ms.panel(X, X[:, 0] + 0.5 * X[::-1, 1]).selected) == is_empty


@pytest.mark.parametrize(("method", "others"), [("list", 20), ("farms", 9)])
def test_a_class_of_three_makes_no_finding_of_skewed_noise(method, others):
    def design(rng):
        X = np.exp(1.2 * rng.normal(size=(3 + others, 200)))
        return {"X": X, "y": np.arange(len(X)) < 3}, set()

    assert share_of_runs(design, method, lambda got, _: bool(got), 150) <= 0.05


@pytest.mark.parametrize("others", [7, 30])
def test_a_class_of_two_lists_nothing_of_skewed_noise(others):
    def design(rng):
        X = np.exp(0.5 * rng.normal(size=(2 + others, 500)))
        return {"X": X, "y": np.arange(len(X)) < 2}, set()

    assert share_of_runs(design, "list", lambda got, _: bool(got), 60) <= 0.05


def test_the_list_finds_the_marker_of_a_class_of_three_among_normal_features(designs):
    design = partial(designs.groups, sizes=(3, 9), shifted=1, shift=8)
    assert share_of_runs(design, "list", lambda got, true: true <= got, 20) >= 0.8


def test_farms_finds_the_marker_of_a_class_of_three_among_normal_features(designs):
    design = partial(designs.groups, sizes=(3, 9), shifted=1, shift=8)
    assert share_of_runs(design, "farms", lambda got, true: true <= got, 20) >= 0.8


def test_an_extreme_value_that_the_loader_logged_is_called_a_log_value(untidy, tmp_path):
    study, _ = untidy.dropped_point(np.random.default_rng(0), features=60, factor=5)
    table = pd.DataFrame(2 ** study["X"]).add_prefix("P").assign(status=study["y"])
    table.to_csv(tmp_path / "study.csv", index=False)
    loaded = ms.data.load_study(tmp_path / "study.csv", target="status", scale="intensities")
    assert "P0 has the extreme log value" in ms.ses(loaded).summary()
