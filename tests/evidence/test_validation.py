"""Fit on one file, save, and predict a second file in a new process."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from typer.testing import CliRunner

import markersift as ms
from markersift.batch.cli import app
from markersift.core.model import fit_model
from markersift.core.roles import as_study
from markersift.core.terms import Terms
from markersift.evidence.validation import _is_training
from markersift.notebook.sections.validation import _checks
from markersift.subsets import simulate_cohort
from markersift.temporal import simulate

NEW_PROCESS = """
import json, sys
import markersift as ms
found = {}
for name in sys.argv[1:]:
    model = ms.load_model(f"{name}.json")
    load = ms.data.load_cohort if name == "hla" else ms.data.load_study
    scored, blind = (ms.validate(model, load(f"{name}_{file}.csv", like=model)) for file in "23")
    assert blind.scores.empty and blind.predictions.iloc[:, 0].equals(scored.predictions.iloc[:, 0])
    found[name] = [scored.scores.iloc[0, 0], scored.is_training]
print(json.dumps(found))
"""


def expression(kind):
    """A file's table, the same subjects as another laboratory would measure them, and the roles."""
    rng = np.random.default_rng(0)
    scenarios = {"courses": "static-longitudinal", "visits": "temporal-longitudinal"}
    made = simulate(scenarios.get(kind, "static-distinct"), subjects=160, features=120, effect=0.7)
    sheet, roles = pd.DataFrame({"outcome": made.y}), {"target": "outcome"}
    first = second = made.X
    if kind in scenarios:
        sheet = sheet.assign(day=made.time, patient=made.subject)
        roles |= {"time": "day", "subject": "patient"}
    elif kind == "counts":
        depths = rng.uniform(0.5, 2, (len(first), 1))
        first, second = ((2**made.X * depths * more).apply(rng.poisson) for more in (1, 3))
    elif kind == "intensities":
        first, second = (2**made.X * more * rng.uniform(0.5, 2, (160, 1)) for more in (100, 400))
    elif kind == "survival":
        death, end = rng.exponential(20, (2, 160)) * [np.exp(7 - made.X[made.causes[0]]), [3] * 160]
        sheet = sheet.assign(
            outcome=np.minimum(death, end), died=np.where(death < end, "yes", "no")
        )
        roles["event"] = "died"
    is_new = made.subject.str[7:].astype(int) % 4 > 1
    tables = [pd.concat([sheet, X], axis=1).reset_index() for X in (first, second)]
    return *tables, is_new.to_numpy(), roles


def hla():
    table = simulate_cohort(lima=0, durban=900, peptides=6, signal=2).table.iloc[:, :9]
    other = table.replace(r"^[ABC]\*", "", regex=True)
    return table, other, table.index % 2 == 1, {"target": "viral_load"}


SELECTORS = {"counts": ms.ses, "intensities": ms.predictor, "courses": ms.ses, "visits": ms.ses}
SELECTORS |= {"survival": ms.panel, "hla": ms.farms}
LOADERS = dict.fromkeys(SELECTORS, ms.data.load_study) | {"hla": ms.data.load_cohort}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The folder, and for each kind its study and its main score on a held-out part of the file."""
    folder, fitted = tmp_path_factory.mktemp("models"), {}
    for kind, selector in SELECTORS.items():
        first, second, is_new, roles = hla() if kind == "hla" else expression(kind)
        load = LOADERS[kind]
        second = second[is_new].iloc[::-1, [0, *range(second.shape[1] - 1, 0, -1)]]
        blind = second.drop(columns=[roles["target"], "died"], errors="ignore")
        for number, table in enumerate([first, first[~is_new], second, blind]):
            table.to_csv(folder / f"{kind}_{number}.csv", index=False)
        study, whole = (load(folder / f"{kind}_{number}.csv", **roles) for number in (1, 0))
        selector(study).save(folder / f"{kind}.json")
        training, held_out = whole.split(np.flatnonzero(~is_new), np.flatnonzero(is_new))
        fitted[kind] = study, ms.validate(selector(training), held_out).scores.iloc[0, 0]
    return folder, fitted


def test_a_new_process_predicts_a_second_file_as_well_as_a_held_out_part(saved):
    folder, fitted = saved
    output = subprocess.check_output([sys.executable, "-c", NEW_PROCESS, *fitted], cwd=folder)
    for kind, (score, is_training) in json.loads(output).items():
        assert score > (0.1 if kind == "hla" else 0.7) and not is_training, kind
        assert score == pytest.approx(fitted[kind][1], abs=0.03), kind


@pytest.mark.parametrize("kind", SELECTORS)
def test_the_file_holds_no_samples_values_or_ids(saved, kind):
    text, study = (saved[0] / f"{kind}.json").read_text(), saved[1][kind][0]
    assert not re.search(r"sample\d|subject\d|S\d{4}", text)
    numbers = np.array(re.findall(r"-?\d+\.\d{6,}", text), dtype=float)
    raw = pd.read_csv(saved[0] / f"{kind}_1.csv")
    own = np.r_[study.X.to_numpy().ravel(), raw.select_dtypes(float).to_numpy().ravel()]
    assert len(numbers) and not np.isin(numbers.round(11), own.round(11)).any()


@pytest.mark.parametrize("kind", SELECTORS)
def test_the_training_file_is_not_called_a_validation(saved, kind):
    model = ms.load_model(saved[0] / f"{kind}.json")
    load = LOADERS[kind]
    result = ms.validate(model, load(saved[0] / f"{kind}_1.csv", like=model))
    assert result.is_training and "not a validation" in result.summary()
    np.testing.assert_allclose(result.effects["new effect"], result.effects["training effect"])


def test_the_notebook_predicts_and_scores_a_survival_file(saved, tmp_path):
    files = ["-p", "model", saved[0] / "survival.json", "-p", "data", saved[0] / "survival_2.csv"]
    words = ["run", "validation", *files, "-p", "at", "3,12", "--out", tmp_path / "out"]
    assert "C-index" in CliRunner().invoke(app, list(map(str, words))).output
    table = pd.read_csv(tmp_path / "out/tables/predictions.csv")
    assert len(table) == 80 and (table["survival at 3"] > table["survival at 12"]).all()


def test_shifts_and_effects_against_plain_statistics(saved):
    model = ms.load_model(saved[0] / "visits.json")
    new, name = ms.data.load_study(saved[0] / "visits_2.csv", like=model), model.features[0]
    new.X[name] += 2 * saved[1]["visits"][0].X[name].std()
    result = ms.validate(model, new)
    assert result.shift.index[0] == name
    assert result.shift["shift"].iloc[0] == pytest.approx(2, abs=0.3)
    matrix = pd.get_dummies(new.time, dtype=float).assign(y=new.y)
    by_subject = {"groups": pd.factorize(new.subject)[0]}
    peer = sm.OLS(new.X[name], matrix).fit(cov_type="cluster", cov_kwds=by_subject, use_t=True)
    found = result.effects.loc[name, ["new effect", "new low", "new high"]].astype(float)
    np.testing.assert_allclose(found, [peer.params["y"], *peer.conf_int().loc["y"]], atol=0.002)


def test_a_missing_feature_is_refused_with_its_equivalents():
    made = simulate("temporal-distinct", subjects=150, features=50, copies=True)
    result = ms.ses(made.X, made.y, time=made.time)
    name, (_, other, *_) = next(pair for pair in result.equivalents.items() if len(pair[1]) > 1)
    with pytest.raises(ms.InputError, match=f"lack the column '{name}'.*'{other}'"):
        ms.validate(result, as_study(made.X.drop(columns=name), made.y, time=made.time))


def test_golubs_second_cohort(public_data):
    model = ms.panel(ms.data.load_study("golub_train"), size=10)
    result = ms.validate(model, ms.data.load_study("golub_test", like=model))
    assert result.scores.low["AUC"] > 0.8 and not result.is_training


def test_files_of_format_1_predict_as_when_they_were_written(reference):
    for kind in ("counts", "courses", "survival", "hla"):
        path = reference / "models" / f"{kind}.json"
        model, load = ms.load_model(path), LOADERS[kind]
        found = ms.validate(model, load(path.with_suffix(".csv"), like=model)).predictions
        expected = pd.read_csv(path.with_suffix(".predictions.csv"), index_col=0)
        assert list(found) == list(expected)
        np.testing.assert_allclose(*(each.select_dtypes("number") for each in (found, expected)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a model"),
        ('{"markersift_model": 1, "outco', "damaged"),
        ("[1]", "not a model"),
        ('{"markersift_model": 3}', "Upgrade"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, text, message):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(ms.InputError, match=f"model.json.*{message}"):
        ms.load_model(tmp_path / "model.json")


def test_a_class_that_changes_within_a_subject_is_refused(saved):
    model = ms.load_model(saved[0] / "courses.json")
    new = ms.data.load_study(saved[0] / "courses_2.csv", like=model)
    with pytest.raises(ms.InputError, match="changes from visit to visit"):
        ms.validate(model, replace(new, y=new.y.where(new.time > 1, "group 1")))


def test_the_file_holds_no_subjects_own_age():
    made, rng = simulate("temporal-distinct", subjects=60, features=20), np.random.default_rng(0)
    ages = rng.uniform(20, 80, 60)
    knots = json.loads(ms.ses(made.X, made.y, time=ages).model.to_json())["terms"]["knots"]
    assert len(knots) > 2 and not np.isin(knots, ages).any()


@pytest.fixture(scope="module")
def plain():
    """A predictor of 20 features, and a second cohort from the same population."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 20))).add_prefix("f")
    study = as_study(X, X.iloc[:, :10].sum(axis=1) + rng.normal(size=400))
    first, second = study.split(np.arange(200), np.arange(200, 400))
    return fit_model(first, Terms.learn(first, first.features)).for_study(first, "all"), second


def test_three_subjects_are_predicted_but_not_scored(plain):
    model, new = plain
    assert ms.validate(model, new.take(np.arange(3))).scores.empty
    assert not ms.validate(model, new.take(np.arange(4))).scores.empty


@pytest.mark.parametrize(("moved", "comparable"), [(2, True), (8, False)])
def test_features_are_comparable_unless_many_have_moved(plain, moved, comparable):
    model, new = plain
    result = ms.validate(model, replace(new, X=new.X + 1.5 * (np.arange(20) < moved)))
    assert result.describe_shift().startswith(f"{moved} of 20")
    assert _checks(result)["Features are comparable"][0] is comparable
    assert "Features are comparable" not in _checks(ms.validate(model, new.take(np.arange(5))))


@pytest.mark.parametrize(("turned", "kept"), [(1, True), (4, False)])
def test_only_the_weightiest_effects_must_keep_their_direction(plain, turned, kept):
    result = ms.validate(*plain)
    same = np.repeat([False, True, False], [turned, 10 - turned, 10])
    result = replace(result, effects=result.effects.assign(**{"same direction": same}))
    assert _checks(result)["Effects keep their direction"][0] is kept


def test_a_cohort_that_is_only_much_like_the_training_file_is_a_validation():
    def shift(standard_errors):
        sds = {"training sd": np.ones(500), "new sd": 1.0}
        return pd.DataFrame(sds | {"shift": standard_errors * np.sqrt(2 / 100)})

    assert _is_training(shift(0.05), 100, 95)
    assert not _is_training(shift(0.05), 100, 50)
    # If 500 features move as one, all may be this close by chance.
    assert not _is_training(shift(0.5), 100, 100)


def test_a_result_and_its_file_give_a_new_cohorts_slip_the_same_effect(tmp_path):
    X, y = np.random.default_rng(0).normal(8, 1, (200, 4)), np.arange(200) % 2
    X[:, 0] += 2 * y
    X[[0, 100], 0] *= 100
    result = ms.ses(X[:100], y[:100])
    result.model.save(tmp_path / "model.json")
    new, loaded = as_study(X[100:], y[100:]), ms.load_model(tmp_path / "model.json")
    effects = [ms.validate(model, new).effects["new effect"] for model in (result, loaded)]
    np.testing.assert_allclose(*effects)
