"""Skew, extreme values, units and shares, from the file to the saved model."""

import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import markersift as ms
from markersift.batch.cli import app
from markersift.data.scales import detect_scale


@pytest.fixture
def load(tmp_path):
    def load(table, **options):
        table.to_csv(tmp_path / "study.csv", index=False)
        return ms.data.load_study(tmp_path / "study.csv", target="status", **options)

    return load


def clinical(features=12, seed=0):
    rng, cases = np.random.default_rng(seed), np.arange(100) < 50
    table = pd.DataFrame(rng.normal(50, 5, (100, features))).add_prefix("lab")
    table["crp"] = np.exp(rng.normal(1.5 * cases, 1.2))
    table["sodium"] = rng.normal(140 + 4 * cases, 2)
    table.loc[70, "sodium"] *= 100
    names = [f"S{row}" for row in range(100)]
    return table.assign(sample=names, status=np.where(cases, "case", "control"))


def with_status(values, status):
    return pd.DataFrame(values).add_prefix("T").assign(status=status)


def test_the_preparation_names_skew_and_the_finding_an_extreme_value(load):
    table = clinical()
    study = load(table)
    steps = study.preparation.set_index("step")["detail"]
    assert steps["Skewed features, also read as logs"] == "crp"
    assert "sodium" in steps["Extreme values drawn in"]
    assert "sodium has the extreme value" in study.cautions[0] and "S70" in study.cautions[0]
    np.testing.assert_allclose(study.X["crp"], table["crp"])


def test_the_preparation_names_a_skewed_target_and_leaves_it_as_it_is(load_table):
    table = clinical().drop(columns="status")
    skewed, plain = load_table(table, target="crp"), load_table(table, target="lab0")
    assert "log2(crp " in skewed.preparation.set_index("step")["detail"]["Skewed target"]
    assert "Skewed target" not in plain.preparation["step"].tolist()
    np.testing.assert_allclose(skewed.y, table["crp"])


def test_among_many_extreme_values_only_gross_ones_reach_the_finding(load):
    table = clinical(features=30)
    for row in range(20):
        table.iloc[row, row] += 60
    assert [caution.split()[0] for caution in load(table).cautions] == ["sodium"]


def test_both_steps_can_be_switched_off(load):
    study = load(clinical(), log_skewed=False, draw_in=False)
    table = ms.independence_test(study)
    assert set(table["form"]) == {"as measured"} and table.loc["sodium", "q_value"] > 0.05
    assert not study.cautions
    with pytest.raises(ms.InputError, match="draw_in"):
        load(clinical(), draw_in="no")


@pytest.mark.parametrize("method", [ms.ses, ms.panel, ms.predictor, ms.farms])
def test_a_saved_model_reads_a_raw_table_and_a_second_file_alike(load, method, tmp_path):
    result = method(load(clinical()))
    result.save(tmp_path / "model.json")
    model, second = ms.load_model(tmp_path / "model.json"), clinical(seed=1)
    expected = result.predict_proba(second).to_numpy()
    np.testing.assert_allclose(model.predict_proba(load(second, like=model)), expected)
    assert np.mean(model.predict(second) == second["status"]) > 0.7


def test_whether_a_skewed_value_was_measured_is_no_marker(load):
    table = clinical()
    table["ferritin"] = np.exp(np.random.default_rng(3).normal(4, 1.5, 100))
    table.loc[:39, "ferritin"] = np.nan
    assert "ferritin" not in ms.ses(load(table.drop(columns=["crp", "sodium"]))).selected


@pytest.mark.parametrize("features", [12, 70])
@pytest.mark.parametrize("factor", [1e-3, 1e4])
def test_one_columns_unit_changes_neither_the_scale_nor_a_q_value(load, features, factor):
    table = clinical(features)
    table.iloc[:, :features] *= np.where(np.arange(features) % 2, 0.02, 0.7)
    first, second = load(table), load(table.assign(lab3=table["lab3"] * factor))
    assert first.recipe.scale == second.recipe.scale == "as-given"
    q_values = [ms.independence_test(study)["q_value"] for study in (first, second)]
    np.testing.assert_allclose(*q_values, rtol=1e-6)


def test_a_signed_column_marks_a_table_as_mixed():
    values = np.exp(np.random.default_rng(0).normal(4, 1.5, (50, 60)))
    assert detect_scale(values, is_matrix=False)[0] == "intensities"
    values[:, 0] -= 100
    assert detect_scale(values, is_matrix=False)[0] == "as-given"


@pytest.mark.parametrize("whole", [1, 100])
@pytest.mark.parametrize("least", [0.75, 0.97, 1])
@pytest.mark.parametrize("taxa", [15, 300])
def test_shares_that_sum_to_a_little_less_are_shares(untidy, whole, least, taxa):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(taxa, 0.3), 120) if taxa < 50 else untidy.gut(rng)
    shares = (whole * shares * rng.uniform(least, 1, (120, 1))).round(5)
    assert detect_scale(shares, is_matrix=False)[0] == "compositions"


@pytest.mark.parametrize(("features", "mean"), [(12, 7), (60, 1.4), (3, 31)])
def test_other_values_that_sum_to_nearly_100_are_not(features, mean):
    values = np.random.default_rng(0).normal(mean, mean / 10, (60, features))
    assert detect_scale(values, is_matrix=False)[0] == "as-given"


@pytest.mark.parametrize("change", ["absent", "constant", "bloom", "deeper"])
def test_unchanged_taxa_are_not_discovered(load, untidy, change):
    false = []
    for seed in range(8):
        counts, status, true = untidy.taxa(np.random.default_rng(seed), change)
        study = load(with_status(counts, status))
        assert study.recipe.scale == "compositions"
        table = ms.independence_test(study)
        listed = true[table.index[table["q_value"] < 0.05].str[1:].astype(int)]
        false.append((~listed).sum())
        assert listed.any() == true.any()
    assert np.mean(false) < 2.5


def test_a_samples_logged_shares_do_not_follow_its_depth(load, untidy):
    rng = np.random.default_rng(0)
    shares = np.tile(untidy.gut(rng, 100), (2, 1))
    counts = rng.multinomial(np.repeat([3_000, 60_000], 100), shares)
    logs = load(with_status(counts, np.tile(["a", "b"], 100))).X.to_numpy()
    differences = (logs[100:] - logs[:100]).mean(axis=0)
    assert abs(differences.mean()) < 0.045 and np.abs(differences).max() < 0.3


@pytest.mark.parametrize("name", ["taxa", "course_panel"])
def test_a_model_of_format_1_keeps_its_preparation_and_its_limits(reference, name, tmp_path):
    path = reference / "models" / f"{name}.json"
    expected = pd.read_csv(path.with_suffix(".predictions.csv"), index_col=0)
    ms.load_model(path).save(tmp_path / "again.json")
    for model in map(ms.load_model, [path, tmp_path / "again.json"]):
        second = ms.data.load_study(path.with_suffix(".csv"), like=model)
        np.testing.assert_allclose(model.predict_proba(second), expected, rtol=1e-12)
        assert model.terms.limits.shape == (2, len(model.terms.features))


def test_sparse_tables_whose_rows_sum_to_nearly_100_are_no_shares():
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, 0.13, (40, 300))
    methylation = np.where(np.arange(230) < 80, 0.9, 0.08) + rng.normal(0, 0.02, (40, 230))
    centred = rng.normal(size=(40, 12))
    for values in (genotypes, methylation.clip(0), centred - centred.mean(axis=1)[:, None] + 8):
        assert detect_scale(values * 1.0, is_matrix=False)[0] == "as-given"


def test_a_study_and_its_table_predict_alike_where_a_log_has_gaps(load):
    table = clinical()
    table.loc[::7, "crp"] = np.nan
    study = load(table)
    panel = ms.panel(study, size=2)
    assert "crp (log)" in panel.coefficients
    np.testing.assert_allclose(panel.predict_proba(study.X), panel.predict_proba(study))


def test_an_exact_reference_gives_the_median_of_ratios(load):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.uniform(50, 5000, 1200) * rng.uniform(0.5, 2, (12, 1)))
    study = load(with_status(counts, np.tile(["a", "b"], 6)), exact_reference=True)
    logs = np.log2(counts)
    sizes = 2 ** np.median(logs - logs.mean(axis=0), axis=1)
    assert np.ptp(study.X["T5"] - np.log2(counts[:, 5] / sizes + 1)) < 1e-9


def test_two_centred_cohorts_are_told_apart(load):
    first, second = (clinical(seed=seed).drop(columns=["crp", "sodium"]) for seed in (0, 1))
    for table in (first, second):
        table.iloc[:, :12] -= table.iloc[:, :12].mean()
    model = ms.panel(load(first), size=3).model
    assert ms.validate(model, load(first, like=model)).is_training
    assert not ms.validate(model, load(second, like=model)).is_training


@pytest.mark.parametrize("notebook", ["biomarker_panel", "farms_hiv"])
def test_a_slip_in_a_marker_or_the_target_does_not_decide_a_reports_scores(notebook, tmp_path):
    table = clinical().drop(columns="status")
    table["score"] = table["lab0"] + np.random.default_rng(1).normal(0, 2.5, 100)
    table.loc[3, "lab0"] *= 100
    table.loc[4, "score"] *= 100
    table.to_csv(tmp_path / "study.csv", index=False)
    words = ["run", notebook, "-p", "data", tmp_path / "study.csv", "-p", "target", "score"]
    output = CliRunner().invoke(app, list(map(str, [*words, "--out", tmp_path / "out"]))).output
    assert "sample S4" in output and "sample S3" in output
    assert float(re.search(r"R² (\S+) ", output)[1]) > 0.6
