import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from markersift import InputError, farms
from markersift.core.recipe import Recipe
from markersift.core.roles import as_study
from markersift.subsets import all_subsets, run, search, stepwise


def planted(n=200, p=30, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")
    return X, (X["x0"] - X["x1"] + X["x2"] + rng.normal(size=n)).rename("y")


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("how", ["fast", "published"])
def test_a_planted_signal_is_recovered(seed, how):
    X, y = planted(200, 400, seed)
    assert farms(X, y, search=how, seed=seed).selected == ["x0", "x1", "x2"]


def test_column_order_does_not_matter_at_fit_or_predict():
    X, y = planted()
    fit, turned = farms(X, y), farms(X.iloc[:, ::-1], y)
    assert set(turned.selected) == set(fit.selected)
    np.testing.assert_allclose(turned.predict(X), fit.predict(X.iloc[:, ::-1]))


def test_predictions_and_criteria_are_those_of_statsmodels():
    X, y = planted(p=5)
    X["site"] = np.resize(["north", "south", "west"], len(X))
    X["arm"] = np.resize(["a", "a", "b", "c"], len(X))
    y += 2 * (X["arm"] == "c") + X["x0"] * X["x1"] + X["x2"] ** 2
    fit = farms(X, y, forced="site", squares=["x2", "x3"], interactions=["x0", "x1", "x4", "arm"])
    assert fit.selected == ["x0", "x1", "x2", "arm", "x2^2", "x0 x x1"]
    refit = pickle.loads(pickle.dumps(fit)).refit()
    np.testing.assert_allclose(fit.coefficients, refit.params)
    np.testing.assert_allclose(
        fit.predict(X[["arm", "site", "x2", "x1", "x0"]]), refit.fittedvalues
    )
    assert (fit.aic, fit.adj_r2) == pytest.approx((refit.aic + 2, refit.rsquared_adj))
    with pytest.raises(InputError, match="'arm' holds 'z'"):
        fit.predict(X.assign(arm="z"))


def test_a_pure_interaction_is_found_among_many():
    X, _ = planted(300, 25)
    y = X["x3"] * X["x7"] + np.random.default_rng(1).normal(size=300)
    assert farms(X, y, interactions=True).selected == ["x3", "x7", "x3 x x7"]


def test_a_pair_that_is_useless_apart_is_found_among_many():
    X, _ = planted(300, 300)
    X["x9"] = X["x200"] + 0.1 * X["x9"]
    y = 8 * (X["x9"] - X["x200"]) + np.random.default_rng(1).normal(size=300)
    assert farms(X, y).selected == ["x9", "x200"]


def test_two_classes_get_a_logistic_model():
    X, y = planted(400, 60)
    labels = y.gt(0).map({True: "ill", False: "well"})
    fit = farms(X, labels)
    assert fit.selected == ["x0", "x1", "x2"]
    np.testing.assert_allclose(fit.predict_proba(X)["well"], fit.refit().fittedvalues, atol=1e-6)
    assert (fit.predict(X) == labels).mean() > 0.8
    assert farms(X, y > 0, family="gaussian").classes is None


def test_separated_classes_are_reported():
    X, _ = planted(60, 5)
    fit = farms(X, X["x3"] > 0)
    assert fit.selected == ["x3"]
    assert "perfectly separated" in repr(fit)


def test_the_log_is_written_as_the_run_goes(tmp_path, monkeypatch):
    X, y = planted()
    X, file, seen = X.rename(columns={"x5": "=1+1"}), tmp_path / "farms.txt", []
    describe = run.describe

    def watch(*arguments):
        seen.append(len(file.read_text().splitlines()))
        return describe(*arguments)

    monkeypatch.setattr(run, "describe", watch)
    options = {"search": "published", "start": ["x9"], "group_size": 2, "forced": ["x20"]}
    fit = farms(X, y, log_file=file, **options)
    assert seen == list(range(1, len(fit.log) + 1))
    written = pd.read_csv(file, sep="\t")
    assert list(written) == [
        "iteration",
        "seconds",
        "AIC",
        "BIC",
        *X.rename(columns={"=1+1": "'=1+1"}),
    ]
    np.testing.assert_allclose(written, fit.log)
    assert list(X.columns[fit.log.iloc[0, 4:] == 1]) == ["x9", "x20"]
    assert list(X.columns[fit.log.iloc[-1, 4:] == 1]) == ["x0", "x1", "x2", "x20"]
    assert fit.log["BIC"].iloc[-1] == fit.bic


def test_every_stop_has_its_reason(monkeypatch):
    X, y = planted(60, 200)
    assert "time limit" in farms(X, y, search="published", time_limit=0).stopped
    overfitted = farms(X, y, criterion="aic")
    assert overfitted.size == int(60 / math.log(60))
    assert "cap of 14" in overfitted.stopped
    assert "more columns than rows" in repr(overfitted)
    monkeypatch.setattr(search, "EXACT_WORK", 10**6)
    assert "too large" in all_subsets(X, y, criterion="aic").stopped
    assert "only 300 columns" in all_subsets(*planted(60, 400)).stopped
    with pytest.warns(UserWarning, match="F > 1"):
        farms(*planted(), criterion="adj_r2")


@pytest.mark.parametrize("how", ["fast", "published", "all_subsets", "backward", "both"])
def test_tiny_arrays(how):
    x = np.arange(10.0)[:, None]
    fit = farms(x, 3 * x[:, 0] + 1, search=how, keep=[0])
    assert fit.selected == [0]
    np.testing.assert_allclose(fit.predict([[20.0]]), 61)
    empty = farms(np.ones((10, 1)), x[:, 0], search=how)
    assert (empty.selected, empty.set_aside) == ([], [0])
    np.testing.assert_allclose(empty.predict(x), 4.5)
    assert farms(x ** [1, 0], x[:, 0] ** 2, forced=[0], search=how).selected == []


def test_redundant_columns_add_nothing():
    X, y = planted(p=3)
    shares = np.random.default_rng(2).dirichlet([1, 1, 1], len(X))
    X[["s0", "s1", "s2"]], X["twice"] = shares, 2 * X["x0"] + 1
    fit = farms(X, y + shares @ [9, -9, 0])
    assert fit.selected[:3] == ["x0", "x1", "x2"]
    assert len({*fit.selected} & {"s0", "s1", "s2"}) == 2 == fit.size - 3
    assert fit.aliases == {"x0": ["twice"]}
    assert farms(X, y, forced=["twice"]).set_aside == ["x0"]


def test_repeated_rows_limit_the_size_by_rank():
    X, y = planted(6, 30)
    rows = np.tile(np.arange(6), 10)
    fit = farms(X.to_numpy()[rows], y.to_numpy()[rows], criterion="aic", max_size=25)
    assert fit.size <= 5
    assert np.isfinite([fit.aic, *fit.coefficients]).all()


def test_units_and_offsets_do_not_matter():
    X, y = planted()
    moved = X * np.logspace(-9, 9, 30)
    moved["x2"] = X["x2"] + 1e9
    fit, other = farms(X, y), farms(moved, 1e-6 * y + 5, forced="x2")
    assert other.selected == ["x0", "x1"]
    np.testing.assert_allclose((other.predict(moved) - 5) * 1e6, fit.predict(X), atol=1e-4)


def test_an_empty_selection_names_what_came_closest():
    X, _ = planted()
    y = np.random.default_rng(5).normal(size=len(X))
    fit = farms(X, y)
    name, change = fit.closest
    assert (fit.selected, name) == ([], X.corrwith(pd.Series(y)).abs().idxmax())
    assert change == pytest.approx(farms(X, y, size=1).ebic - fit.ebic)


def test_the_guard_refuses_a_column_that_fits_one_outlier():
    X, y = planted()
    X["rare"], y[0] = np.arange(len(X)) == 0, y[0] + 12
    assert "rare" in farms(X, y, guard=False).selected
    assert farms(X, y).selected == ["x0", "x1", "x2"]
    fit = farms(replace(as_study(X, y), recipe=Recipe(draw_in=False)))
    assert (fit.selected, fit.refused) == (["x0", "x1", "x2"], ["rare"])


def test_the_guard_keeps_noise_out_of_a_small_wide_study():
    rng = np.random.default_rng(0)
    studies = [(rng.normal(size=(20, 500)), rng.normal(size=20)) for _ in range(30)]
    assert sum(bool(farms(X, y, guard=False).selected) for X, y in studies) > 10
    assert sum(bool(farms(X, y).selected) for X, y in studies) <= 3


def test_the_default_selects_nothing_from_heavy_tailed_noise(reference):
    X = pd.read_csv(reference / "farms" / "cohort_236.csv.gz").filter(like="OLP").to_numpy()
    rng = np.random.default_rng(0)
    assert sum(bool(farms(X, rng.standard_t(5, len(X))).selected) for _ in range(60)) <= 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "bicc"}, "Did you mean 'bic'"),
        ({"search": "quick"}, "no search 'quick'"),
        ({"criterion": "r2"}, "Give max_size or size"),
        ({"group_criterion": "rss"}, "Give max_size or size"),
        ({"group_size": 0}, "group_size must be a whole number of at least 1"),
        ({"size": 2, "max_size": 3}, "not both"),
        ({"size": 31}, "allow 30 at most"),
        ({"forced": ["x1", "x2"], "max_size": 1}, "cannot hold the 2 forced"),
        ({"forced": ["x99"]}, "no `forced` column 'x99'"),
        ({"start": ["x1", "x2"], "max_size": 1}, "cannot hold 'x2'"),
        ({"family": "logistic"}, "exactly two"),
        ({"interactions": [("x1",)]}, "must name two columns"),
        ({"log_file": "no/such/folder/log.txt"}, "cannot be written"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        farms(*planted(), **options)


def test_bad_data_is_named():
    X, y = planted()
    gap = X["x4"].mask(X.index == 7)
    for table, outcome, options, message in [
        (X.assign(x4=gap), y, {}, "missing or infinite, in column 'x4'"),
        (X, gap, {}, "missing or infinite for sample '7'"),
        (X.assign(x4=["<50", *map(str, range(199))]), y, {}, "'x4' is text \\('<50'\\)"),
        (X.assign(id=[f"s{i}" for i in X.index]), y, {}, "'id' is text"),
        (X, y * 0, {}, "nothing to explain"),
        (X, np.resize(list("abc"), len(X)), {}, "exactly two classes"),
        (X.assign(x4=X["x3"] * 2), y, {"forced": ["x3", "x4"]}, "'x4' is constant or follows"),
        (X[:3], y[:3], {}, "3 samples are too few"),
        (X[:35], y[:35], {"criterion": "cp"}, "Give `sigma2`"),
        (X, y > 0, {"criterion": "cp"}, "logistic model has no 'cp'"),
        (X[:20], y[:20], {"search": "backward"}, "too many"),
        (np.zeros((200, 2000)), y, {"interactions": True}, "Name fewer columns"),
    ]:
        with pytest.raises(InputError, match=message):
            farms(table, outcome, **options)
    with pytest.raises(InputError, match="fixed size"):
        stepwise(X, y, size=3)


def test_products_with_a_category_work_where_subjects_are_the_units():
    rng, subject = np.random.default_rng(0), np.arange(240) // 4
    X = pd.DataFrame(rng.normal(size=(240, 3))).add_prefix("x")
    X["site"] = np.array(["a", "b", "c"])[subject % 3]
    y = X.x0.groupby(subject).transform("mean") + rng.normal(0, 0.1, 60)[subject]
    roles = {"subject": subject, "time": np.arange(240) % 4, "forced": ["site"]}
    assert farms(X, y, **roles, interactions=True).selected == ["x0"]
