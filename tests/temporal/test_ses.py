import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import markersift as ms
from markersift.temporal import simulate
from markersift.temporal.simulation import SCENARIOS


def ses(study, X=None, y=None, **options):
    X, y = study.X if X is None else X, study.y if y is None else y
    return ms.ses(X, y, **{"time": study.time, "subject": study.subject} | options)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_planted_causes_and_their_copies_are_found(scenario):
    study = simulate(scenario, subjects=300, features=200, missed=0.1, copies=True)
    result = ses(study)
    assert result.scenario == scenario
    assert set(study.causes) <= {study.copies.get(name, name) for name in result.selected}
    assert len(result.selected) <= 4
    rescaled, cause = next(iter(study.copies.items()))
    assert rescaled in result.equivalents[cause]
    signatures = list(result.signatures())
    assert signatures[0] == result.selected
    assert len(signatures) == result.n_signatures > 1


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_noise_yields_a_signature_only_without_the_guard(scenario):
    design = {"subjects": 20, "features": 300, "effect": 0, "missed": 0.1}
    studies = [simulate(scenario, seed=seed, **design) for seed in range(60)]
    assert sum(bool(ses(study).selected) for study in studies) <= 8
    assert all(ses(study, guard=False).selected for study in studies[:5])


def test_sparse_features_do_not_fool_the_guard():
    rng = np.random.default_rng(0)
    X, time = (rng.random((24, 3000)) < 0.06).astype(float), np.repeat([0, 1, 2], 8)
    targets = rng.standard_t(2, (60, 24))
    assert sum(bool(ms.ses(X, y, time=time).selected) for y in targets) <= 8
    bonferroni = [
        ms.independence_test(X, y, time=time).published_p.min() < 0.05 / 3000 for y in targets
    ]
    assert sum(bonferroni) > 20


@settings(max_examples=16)
@given(scenario=st.sampled_from(SCENARIOS), seed=st.integers(0, 10_000))
def test_order_of_rows_and_columns_and_subject_ids_do_not_matter(scenario, seed):
    study = simulate(scenario, subjects=30, features=100, missed=0.3, seed=seed)
    X = study.X.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    expected = ses(study)
    found = ses(study, X, subject=-7 * study.subject.str[7:].astype(int))
    assert found.equivalents == expected.equivalents
    assert found.guard.log_threshold == pytest.approx(expected.guard.log_threshold)


def test_every_feature_has_a_reason():
    study = simulate("temporal-distinct", subjects=100, features=300, copies=True)
    result = ses(study, study.X.assign(flat=1.0))
    table = result.to_frame()
    assert table.reason["flat"] == "constant after adjustment"
    assert result.counts["constant"] == 1
    assert set(table.index[table.reason == "selected"]) == set(result.selected)
    assert (table.p_value[table.reason == "not associated"] > 0.05).all()
    assert table.given[table.reason == "explained by others"].map(len).eq(1).all()
    table = ses(study, guard=False).to_frame()
    name, row = next(table[table.reason == "explained by others"].iterrows())
    again = ms.independence_test(study.X, study.y, time=study.time, given=row.given)
    assert again.published_p[name] == pytest.approx(row.worst_p_value)


def test_an_empty_result_explains_itself_and_predicts():
    study = simulate("temporal-distinct", effect=0, features=200)
    result = pickle.loads(pickle.dumps(ses(study)))
    assert result.selected == []
    assert f"closest was {result.closest}" in repr(result)
    means = study.y.groupby(study.time).transform("mean")
    pd.testing.assert_series_equal(result.predict(study.X, time=study.time), means)


def test_columns_by_name_and_arrays_agree():
    study = simulate("temporal-longitudinal", subjects=15, features=50)
    table = study.X.assign(Level=study.y, Day=study.time, Donor=study.subject)
    named = ms.ses(table, "level", time=" DAY", subject="donor")
    plain = ms.ses(
        study.X.to_numpy(), list(study.y), time=study.time.values, subject=study.subject.values
    )
    assert named.selected == [f"g{column}" for column in plain.selected] != []
    assert named.counts["features"] == 50
    pd.testing.assert_series_equal(
        named.predict(table), named.predict(table, table.Day, table.Donor)
    )


def test_a_target_left_in_the_table_does_not_predict_itself():
    study = simulate("temporal-distinct", features=20)
    for y in (study.X.g3, np.log(study.X.g3), -study.X.g3.astype("Float64")):
        assert ses(study, y=y).counts["features"] == 19
    follow_up = study.y.rename("g3")  # another measurement under the same name
    assert ses(study, y=follow_up).counts["features"] == 20
    with pytest.raises(ValueError, match="Column '3' of X matches the target exactly"):
        ms.ses(study.X.to_numpy(), study.X.g3.to_numpy())


def test_columns_with_two_levels_of_names_are_reported_as_pairs():
    study = simulate("temporal-distinct", subjects=100, features=20)
    X = pd.concat({"rna": study.X}, axis=1)
    table = ses(study, X).to_frame()
    selected = ses(study).selected
    assert set(study.causes) <= set(selected)
    assert set(table.index[table.reason == "selected"]) == {("rna", g) for g in selected}


def test_repeated_rows_cannot_outgrow_the_degrees_of_freedom():
    rng = np.random.default_rng(0)
    X, y = np.repeat(rng.normal(size=(5, 500)), 2, axis=0), np.repeat(rng.normal(size=5), 2)
    result = ms.ses(X, y, guard=False, alpha=0.5, max_k=10)
    assert 0 < len(result.selected) <= 4
    assert np.isfinite(result.coefficients).all()


def test_a_constant_number_is_regressed_on_trajectories():
    study = simulate("static-longitudinal", features=50, effect=0)
    slopes = study.X.g7.groupby(study.subject).transform(lambda g: g.cov(study.time))
    result = ses(study, y=slopes + study.X.g7.groupby(study.subject).transform("first") / 10)
    assert (result.scenario, result.test, result.selected[0]) == (
        "static-longitudinal",
        "linear",
        "g7",
    )


def test_times_that_never_repeat_get_a_smooth_curve():
    study = simulate("temporal-distinct", subjects=80, times=np.arange(80) / 7, features=200)
    result = ses(study)
    assert set(result.selected) == set(study.causes)
    assert len(result.coefficients) == 10 + 3


STUDY = simulate("temporal-longitudinal", subjects=6, features=5)
GROUP = STUDY.subject.isin(["subject1", "subject2", "subject3"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": STUDY.X.assign(g1=STUDY.X.g1.shift())}, "missing or infinite, in column 'g1'"),
        ({"X": STUDY.X.assign(site="north")}, "'site' is not numeric: it holds 'north'"),
        ({"X": STUDY.X.rename(columns={"g1": "g0"})}, "repeats the column name 'g0'"),
        ({"y": STUDY.y.shift()}, "y is missing or infinite for sample 'sample1'"),
        ({"y": STUDY.y[1:]}, "Only one of X and y has the sample 'sample1'"),
        ({"y": [1.0, 2.0]}, "one value for each of the 30 rows"),
        ({"y": "g11"}, "Did you mean 'g1'"),
        ({"y": STUDY.y * 0}, "in every sample"),
        ({"y": np.arange(30) % 4}, "classes or numbers"),
        ({"difference": "change"}, "compares courses over time"),
        ({"y": STUDY.subject == "subject1"}, "has one subject only"),
        ({"y": STUDY.time > 0, "subject": None}, r"Time determines(.|\n)*0\.0 +6 +0"),
        ({"y": GROUP, "X": STUDY.X.assign(arm=GROUP), "forced": "arm"}, "'arm' determines"),
        ({"time": STUDY.time.astype(str) + " h"}, "time must be numbers"),
        ({"time": None, "test": "gee_ar1"}, "needs `time`"),
        ({"test": "linear"}, "does not fit this study"),
        ({"test": "mixd"}, "Did you mean 'mixed'"),
        ({"test": ["mixed"]}, "Did you mean 'mixed'"),
        ({"X": "study.csv"}, "it is a str"),
        ({"X": STUDY.X.assign(arm=STUDY.subject.shift()), "forced": "arm"}, "missing for sample"),
        ({"alpha": 5}, "alpha must be"),
        ({"max_k": 0}, "max_k must be"),
        ({"guard": "false"}, "guard must be True or False"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        ses(STUDY, **change)


def test_with_few_features_the_guard_scores_like_the_test():
    study = simulate("temporal-distinct", features=40)
    tests = ms.independence_test(study.X, study.y, time=study.time)
    result = ses(study)
    assert result.closest == tests.log_p.idxmin()
    assert result.guard.strongest_log_p == pytest.approx(tests.log_p.min())


def test_a_cause_that_the_published_search_loses_is_kept_with_its_copy():
    rng = np.random.default_rng(3)
    a, b, c, noise = np.linalg.qr(rng.normal(size=(400, 4)))[0].T
    X = pd.DataFrame({"a": a, "b": b, "masked": c - a + b, "copy": c - a + b})
    # given `b` alone, the effect of `masked` cancels against that of `a`
    y = 2 * a + 3 * b + X.masked + 0.1 * noise
    assert "masked" not in ms.ses(X, y, guard=False).selected
    assert ms.ses(X, y).equivalents == {"a": ["a"], "b": ["b"], "masked": ["masked", "copy"]}
