from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import markersift as ms
from markersift.core.moderation import moderate
from markersift.core.roles import as_study


def test_moderated_tests_agree_with_limma(reference):
    table = pd.read_csv(reference / "ses" / "limma.csv")
    found = ms.independence_test(table.filter(regex=r"^s\d").T, np.arange(10) >= 5)
    assert found["effect"].to_numpy() == pytest.approx(table["logFC"], abs=1e-6)
    assert found["low"].to_numpy() == pytest.approx(table["CI.L"], abs=0.01)
    assert np.log(found["q_value"].to_numpy()) == pytest.approx(
        np.log(table["adj.P.Val"]), abs=0.02
    )


def test_moderation_recovers_the_prior():
    rng = np.random.default_rng(0)
    variances = 6 / rng.chisquare(6, 20_000) * rng.chisquare(4, 20_000) / 4
    assert moderate(variances, np.full(20_000, 4.0))[1] == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize(
    ("labels", "options", "contrast"),
    [
        (["case", "control"], {}, "case against control"),
        (["tumour", "Normal"], {}, "tumour against Normal"),
        (["a", "b"], {"reference": "B"}, "a against b"),
        ([1, 0], {}, "1 against 0"),
    ],
)
def test_a_raised_marker_has_a_positive_sign_against_a_named_reference(
    designs, labels, options, contrast
):
    study, _ = designs.groups(np.random.default_rng(0), shifted=1)
    study["y"] = np.repeat(labels, 30)
    row = ms.independence_test(**study, **options).loc[0]
    assert row["contrast"] == contrast and row["low"] > 0
    assert row["effect"] == pytest.approx(
        study["X"][:30, 0].mean() - study["X"][30:, 0].mean(), 0.05
    )
    assert ms.ses(**study, **options).coefficients[0] > 0


def test_effects_come_from_the_observed_values():
    rng = np.random.default_rng(0)
    y, raw = np.arange(40) % 2, pd.DataFrame(rng.normal(size=(40, 4)))
    raw = raw.add(2 * y, axis=0).mask(rng.random((40, 4)) < 0.3)
    raw[3] = raw[3].mask(y == 1)
    study = replace(as_study(raw.fillna(raw.mean()), y), missing=raw.isna())
    found = ms.independence_test(study)
    for name in range(3):
        fit = sm.OLS(raw[name], sm.add_constant(y), missing="drop").fit()
        assert found.loc[name, "effect"] == pytest.approx(fit.params.iloc[1])
        assert found.loc[name, "high"] == pytest.approx(fit.conf_int().iloc[1, 1], rel=0.08)
    assert np.isnan(found.loc[3, "effect"]) and found.loc[3, "moderated_p"] == 1


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("groups", {"sizes": (15, 45), "ratio": 2}),
        ("causes", {"skewed": True, "features": 500}),
        ("courses", {"slopes": 2, "missed": 0.15}),
        ("repeated_outcome", {}),
        ("litters", {}),
        ("time_as_target", {}),
    ],
)
def test_false_discoveries_are_rare(designs, name, options):
    rates = []
    for seed in range(25):
        study, true = getattr(designs, name)(np.random.default_rng(seed), **options)
        found = set(np.flatnonzero(ms.independence_test(**study)["q_value"] < 0.05))
        rates.append(len(found - true) / max(len(found), 1))
    assert np.mean(rates) <= 0.16


def test_a_peak_is_listed_with_its_time_and_height(designs):
    study, _ = designs.courses(np.random.default_rng(0), peak=4)
    row = ms.independence_test(**study).loc[0]
    assert row["difference"] == "at 2" and row["q_value"] < 0.001 and row["low"] < 4 < row["high"]


def test_a_sheet_column_that_explains_a_marker_away_is_named():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    sheet = pd.DataFrame({"smoker": y ^ (rng.random(80) < 0.15), "height": rng.normal(size=80)})
    X = pd.DataFrame({"marker": 2 * y, "smoke": 3 * sheet["smoker"]}) + rng.normal(size=(80, 2))
    found = ms.temporal.explained_away(replace(as_study(X, y), samples=sheet), list(X))
    assert found[["column", "feature"]].to_numpy().tolist() == [["smoker", "smoke"]]


def test_a_rare_strong_yes_no_marker_is_listed_and_rare_noise_is_not():
    rng, y = np.random.default_rng(0), np.arange(100) < 15
    X = 1.0 * (rng.random((100, 2000)) < 0.05)
    X[:, 0] = np.isin(np.arange(100), [*range(10), 50])
    for target in (y, 4 * X[:, 0] + rng.normal(size=100)):
        table = ms.independence_test(X, target)
        assert table.index[table["q_value"] < 0.05].tolist() == [0]
    exact = stats.fisher_exact(pd.crosstab(X[:, 0], y)).pvalue
    assert exact < ms.independence_test(X, y)["moderated_p"][0] < 1e-6


def test_litters_of_unequal_size_count_once_each():
    litter, found = np.repeat(np.arange(12), [8] * 4 + [2] * 8), 0
    for rng in map(np.random.default_rng, range(40)):
        X = rng.normal(size=(48, 300)) + rng.normal(0, 2, (12, 300))[litter]
        found += ms.independence_test(X, litter < 4, block=litter)["q_value"].min() < 0.05
    assert found <= 5
