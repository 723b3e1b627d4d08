import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats
from statsmodels.multivariate.manova import MANOVA

import markersift as ms
from markersift.core.f_tests import FTests
from markersift.temporal import simulate

CASES = [
    ("temporal-longitudinal", "mixed"),
    ("temporal-longitudinal", "gee"),
    ("temporal-longitudinal", "gee_ar1"),
    ("temporal-distinct", "linear"),
    ("static-longitudinal", "discriminant"),
    ("static-longitudinal", "logistic"),
    ("static-distinct", "discriminant"),
    ("static-distinct", "logistic"),
]


def run(study, X=None, y=None, **options):
    X, y = study.X if X is None else X, study.y if y is None else y
    return ms.independence_test(X, y, time=study.time, subject=study.subject, **options)


@given(seed=st.integers(0, 10_000), size=st.integers(0, 3))
def test_linear_is_the_partial_f_with_time_as_a_factor(seed, size):
    study = simulate("temporal-distinct", subjects=30, features=6, seed=seed)
    batch = pd.Series(np.resize(["a", "b", "c"], 30), study.X.index)
    given = list(study.X.columns[:size])
    found = run(study, study.X.assign(batch=batch), given=given, forced="batch")
    factors = [pd.get_dummies(study.time), pd.get_dummies(batch, drop_first=True)]
    matrix = pd.concat([*factors, study.X[[*given, "g5"]]], axis=1).astype(float)
    assert found.published_p["g5"] == pytest.approx(sm.OLS(study.y, matrix).fit().pvalues["g5"])


@pytest.mark.parametrize("classes", [3, 4])
def test_discriminant_is_wilks_on_the_subjects_lines(classes):
    study = simulate("static-longitudinal", subjects=30, features=5, classes=classes, missed=0.1)
    lines = (
        study.X[["g0", "g1"]]
        .groupby(study.subject)
        .apply(lambda rows: pd.Series(np.polyfit(study.time[rows.index], rows, 1).T.ravel()))
    )
    labels = pd.get_dummies(study.y.groupby(study.subject).first(), drop_first=True, dtype=float)
    model = MANOVA(labels.to_numpy(), np.c_[np.ones(30), lines])
    expected = model.mv_test([("g1", np.eye(5)[3:])]).results["g1"]["stat"].loc["Wilks' lambda"]
    found = run(study, given="g0", time_effect="linear").loc["g1"]
    assert [found.statistic, found.published_p] == pytest.approx(
        list(expected[["F Value", "Pr > F"]])
    )


@pytest.mark.parametrize(("scenario", "test"), CASES)
def test_redundant_columns_add_nothing(scenario, test):
    study = simulate(scenario, features=5, effect=0.3, missed=0.1)
    X = study.X.assign(
        rescaled=2 * study.X.g0 + 1, rest=1 - study.X.g0 - study.X.g1, constant=7.3, zero=0.0
    )
    found = run(study, X, given=["g0", "g1"], test=test)
    assert found.published_p[["rescaled", "rest", "constant", "zero"]].tolist() == [1, 1, 1, 1]
    padded = run(study, X, given=["g0", "rescaled", "constant", "g1"], test=test)
    assert padded.log_p["g2"] == pytest.approx(found.log_p["g2"], abs=1e-4)


@pytest.mark.parametrize(("scenario", "test"), CASES)
def test_a_forced_column_is_adjusted_for_like_a_given_one(scenario, test):
    study = simulate(scenario, features=6, effect=0.3)
    forced, conditioned = run(study, forced=["g0"], test=test), run(study, given="g0", test=test)
    assert forced.log_p.to_numpy() == pytest.approx(conditioned.log_p.to_numpy(), abs=1e-4)
    assert not np.allclose(forced.log_p, run(study, test=test).log_p[1:], atol=1e-3)


@pytest.mark.parametrize(("scenario", "test"), CASES)
def test_a_trend_that_all_subjects_share_changes_nothing(scenario, test):
    study = simulate(scenario, features=6, effect=0.3, missed=0.2)
    bent = study.X.add(5 * np.sin(study.time), axis=0)
    found, expected = run(study, bent, test=test), run(study, test=test)
    assert found.log_p.to_numpy() == pytest.approx(expected.log_p.to_numpy(), abs=1e-4)


@pytest.mark.parametrize(("scenario", "test"), [case for case in CASES if case[1] != "logistic"])
def test_true_nulls_are_rejected_at_the_stated_rate(scenario, test):
    rejected = [
        run(study, given=["g0", "g1"], test=test).published_p <= 0.05
        for seed in range(40)
        for study in [simulate(scenario, subjects=14, features=100, effect=0, seed=seed)]
    ]
    assert 0.035 <= np.mean(rejected) <= 0.075


def test_no_variance_between_subjects_gives_least_squares():
    study = simulate("temporal-longitudinal", subjects=10, features=5)
    X, y = (v - v.groupby(study.subject).transform("mean") for v in (study.X, study.y))
    plain = ms.independence_test(X, y, time=study.time)
    assert run(study, X, y).log_p.to_numpy() == pytest.approx(plain.log_p.to_numpy())
    assert ms.ses(X, y, time=study.time, subject=study.subject).correlation == 0


@pytest.mark.parametrize("test", ["mixed", "gee", "gee_ar1"])
def test_a_correlation_at_its_limit_stays_bounded(test):
    study = simulate("temporal-longitudinal", subjects=10, features=20, missed=0.3)
    y = study.y + 1e3 * study.subject.map(study.subject.value_counts()) ** 4
    assert np.isfinite(run(study, y=y, test=test).log_p).all()
    assert (
        0.9 < ms.ses(study.X, y, time=study.time, subject=study.subject, test=test).correlation < 1
    )


def test_gee_counts_a_feature_of_one_subject_as_failed():
    study = simulate("temporal-longitudinal", subjects=10, features=5)
    X = study.X.assign(lone=study.y * (study.subject == "subject1"))
    assert run(study, X, test="gee").loc["lone", ["status", "published_p"]].tolist() == [
        "failed",
        1,
    ]


def test_p_values_do_not_underflow():
    def log_p(statistic, df2):
        return FTests(*np.c_[[statistic, 1.0, df2, 0]]).log_p()[0]

    start = stats.f.logpdf(5000, 1, 2000)
    area = integrate.quad(lambda x: np.exp(stats.f.logpdf(x, 1, 2000) - start), 5000, 6000)[0]
    assert log_p(5000, 2000) == pytest.approx(start + np.log(area), abs=1e-3)
    assert log_p(4000, np.inf) == pytest.approx(
        np.log(2) + special.log_ndtr(-(4000**0.5)), abs=1e-3
    )


def test_a_test_without_degrees_of_freedom_is_refused():
    study = simulate("temporal-distinct", subjects=8, times=range(4), features=8)
    with pytest.raises(ValueError, match="no degrees of freedom"):
        run(study, given=["g0", "g1", "g2"])
