"""A saved model says nothing of a few people, and little of who took part."""

import json

import numpy as np
import pandas as pd
import pytest

import markersift as ms
from markersift.core.blur import blur

SELECTORS = {"predictor": ms.predictor, "panel": ms.panel, "ses": ms.ses, "farms": ms.farms}


@pytest.fixture
def clinic():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(80, 6))).add_prefix("g")
    X["site"] = ["Aardvark Clinic", *np.tile(["north", "south"], 40)[1:]]
    X["sole"] = np.where(np.arange(80) == 5, 37.25, 0)
    return X, X.g0 + (X.site == "south") + rng.normal(0, 0.5, 80)


def saved(result, folder):
    with pytest.warns(UserWarning, match="saved"):
        result.save(folder / "model.json")
    return (folder / "model.json").read_text(), ms.load_model(folder / "model.json")


@pytest.mark.parametrize("method", SELECTORS)
def test_a_category_of_one_person_is_not_named_and_all_others_predict_the_same(
    method, clinic, tmp_path
):
    X, y = clinic
    result = SELECTORS[method](X, y, forced=["site"])
    text, model = saved(result, tmp_path)
    assert "Aardvark" not in text and "sole" not in text
    np.testing.assert_allclose(model.predict(X)[1:], result.predict(X)[1:], atol=1e-8)
    assert model.predict(X[:1]).item() == model.predict(X[:1].assign(site="north")).item()
    with pytest.raises(ms.InputError, match="SOUTH"):
        model.predict(X.assign(site="SOUTH"))


def test_a_sole_carrier_that_the_published_method_selects_leaves_no_number(clinic, tmp_path):
    X, y = clinic[0].drop(columns="site"), clinic[1].mask(np.arange(80) == 5, 9.0)
    fit = ms.farms(X, y, criterion="bic", search="published")
    assert "sole" in fit.selected
    _, model = saved(fit, tmp_path)
    place = model.features.index("sole")
    assert model.coefficients["sole"] == 0
    assert np.isnan([model.training[name][place] for name in ("mean", "sd")]).all()
    np.testing.assert_allclose(model.predict(X.drop(5)), fit.predict(X.drop(5)))


@pytest.fixture
def four_carriers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 5))).add_prefix("g")
    X["strong"], X["idle"] = np.arange(200) < 4, np.arange(200) > 195
    return X * 1.0, 3 * X.g0 + 5 * X.strong + rng.normal(size=200)


def test_four_carriers_count_only_if_their_effect_is_plain(four_carriers):
    result = ms.predictor(*four_carriers)
    assert "idle" not in result.model.features
    assert result.coefficients["strong"] == pytest.approx(5, abs=1.5)


@pytest.mark.parametrize("method", SELECTORS)
def test_the_file_has_no_weight_of_four_carriers_and_names_new_ones(
    method, four_carriers, tmp_path
):
    X, y = four_carriers
    result = SELECTORS[method](X, y)
    _, model = saved(result, tmp_path)
    assert model.coefficients["strong"] == 0
    assert np.isnan(model.training["mean"][model.features.index("strong")])
    with pytest.warns(UserWarning, match="strong was too rare.*: '2', '3'"):
        predicted = model.predict(X[2:])
    np.testing.assert_allclose(predicted, result.predict(X[2:].assign(strong=0)))


def test_a_whole_file_predicts_everybody_as_the_result_does(four_carriers, tmp_path):
    X, y = four_carriers
    result = ms.ses(X, y)
    result.save(tmp_path / "model.json", whole=True)
    assert ms.load_model(tmp_path / "model.json").predict(X).equals(result.predict(X))


def test_a_tiny_study_keeps_a_marker_that_one_whole_class_has(tmp_path):
    X = np.random.default_rng(0).normal(size=(8, 3))
    X[:, 0] = [0, 0, 0, 0, 0, 6, 7, 8]
    panel = ms.panel(X, np.arange(8) > 4, size=1)
    panel.save(tmp_path / "model.json")
    assert panel.selected == [0]
    assert ms.load_model(tmp_path / "model.json").predict(X).equals(panel.predict(X))


def test_a_subject_with_many_visits_is_one_person():
    rng, subject = np.random.default_rng(0), np.arange(200) // 8
    X = pd.DataFrame(rng.normal(size=(200, 3))).assign(sole=3.0 * (subject == 0))
    model = ms.predictor(X, X[0] + rng.normal(size=200), subject=subject).model
    assert "sole" not in model.features


def test_the_baseline_hazard_has_no_step_for_one_event():
    months = np.append(np.linspace(1, 10, 30), [45, 100])
    X = np.random.default_rng(0).normal(size=(32, 2))
    outcome = ms.ses(X, months, event=months < 100).model.outcome
    steps = np.diff(outcome.hazard) / np.diff(outcome.grid)
    between = (np.array(outcome.grid[1:]) > 12) & (np.array(outcome.grid[1:]) <= 48)
    assert np.ptp(steps[between]) < 1e-9 < steps[between].min()


def test_a_panels_file_has_a_small_reference_and_no_exact_spread(tmp_path):
    rng = np.random.default_rng(0)
    logs = rng.normal(9, 1, (80, 1500))
    logs[:40, :20] += 1
    table = pd.DataFrame(2**logs).add_prefix("G").assign(status=np.repeat(["case", "control"], 40))
    table.to_csv(tmp_path / "study.csv", index=False)
    study = ms.data.load_study(tmp_path / "study.csv", target="status")
    panel = ms.panel(study, size=20)
    stored = json.loads(panel.model.to_json())
    assert stored["markersift_model"] == 2
    reference = pd.Series(stored["recipe"]["reference"])
    assert len(reference) == 100
    assert (reference - np.log2(table[reference.index]).mean()).std() > 0.3
    exact = study.X[panel.selected].std(ddof=0)
    assert np.log(stored["training"]["sd"] / exact).std() > 0.07
    widths = np.diff(panel.model.terms.limits, axis=0)[0]
    assert (widths / stored["training"]["sd"]).std() < 0.1  # the same blur, so none averages out
    numeric = ms.panel(study.X, study.X.sum(axis=1), size=20)
    limits, values = numeric.model.terms.limits, study.X[numeric.selected]
    assert (limits.mean(axis=0) - values.mean()).std() > 0.4


def test_the_blur_is_even_and_has_no_jumps():
    skewness = np.linspace(-1, 1, 200_001)
    draws = blur(skewness)
    assert np.histogram(draws, 10, (-0.5, 0.5))[0] == pytest.approx(20_000, rel=0.02)
    assert np.abs(np.diff(draws)).max() < 0.01
    assert abs(np.corrcoef(draws[99_000:101_000], skewness[99_000:101_000])[0, 1]) < 0.5


@pytest.mark.parametrize("method", SELECTORS)
def test_no_number_in_the_file_follows_an_extreme_value(method, tmp_path):
    rng, files = np.random.default_rng(0), []
    table = pd.DataFrame(rng.normal(8, 1, (80, 4))).add_prefix("g")
    table["y"] = table["g0"] + rng.normal(0, 0.5, 80)
    for extreme in (93.17, 71.5):
        table.loc[3, "g0"] = extreme
        table.to_csv(tmp_path / "study.csv", index=False)
        study = ms.data.load_study(tmp_path / "study.csv", target="y")
        stored = json.loads(SELECTORS[method](study).model.to_json())
        files.append([stored["training"][name] for name in ("mean", "sd")])
        files[-1].append(list(stored["recipe"]["gap_values"].values()))
    np.testing.assert_allclose(*files)
