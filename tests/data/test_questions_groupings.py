"""Sources of samples, subjects, visits and loading: what is asked about, and what is not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import markersift as ms
from markersift import InputError
from markersift.data import load_cohort, load_study
from markersift.data.questions.association import Differences


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def study_table(rng, rows=80, width=60, shifted_by=(), **columns):
    """Half cases and half controls. All features differ between the groups of `shifted_by`."""
    values = rng.normal(8, 1, (rows, width))
    for name in shifted_by:
        codes = pd.factorize(np.asarray(columns[name]))[0]
        values += rng.normal(0, 1.5, (codes.max() + 1, width))[codes]
    about = pd.DataFrame({"group": np.repeat(["case", "control"], rows // 2)} | columns)
    return about.join(pd.DataFrame(values).add_prefix("G"))


def tilted(first, labels=("A", "B"), size=40):
    """Labels, the first of which goes to `first` of the cases and to as few of the controls."""
    return np.repeat([*labels, *labels], [first, size - first, size - first, first])


@pytest.mark.parametrize("loader", [load_study, load_cohort])
@pytest.mark.parametrize("labels", [("A", "B"), (1, 2)])
@pytest.mark.parametrize("name", ["study", "Data set", "country", "lab_id", "Run", "wave"])
def test_pooled_sources_are_asked_about(load_table, answer, rng, name, labels, loader):
    table = study_table(rng, shifted_by=[name], **{name: tilted(32, labels)})
    typed = answer(f"'{name}' goes with", table, loader=loader)
    assert typed == {"forced": [name], "ignore": [name]}
    assert load_table(table, loader, forced=[name]).forced == [name]
    assert "was not adjusted for" in load_table(table, loader, ignore=[name]).cautions[0]


@pytest.mark.parametrize("loader", [load_study, load_cohort])
@pytest.mark.parametrize("name", ["study", "wave"])
def test_forced_numbers_of_groups_are_labels(load_table, rng, name, loader):
    numbers = np.repeat([1, 2, 3, 1, 2, 3], [6, 28, 6, 17, 6, 17])
    table = study_table(rng, shifted_by=[name], grade=rng.integers(1, 4, 80), **{name: numbers})
    table["G0"] += 3 * (table["group"] == "case")
    study = load_table(table, loader, forced=[name, "grade"])
    assert study.X[name].tolist() == numbers.astype(str).tolist()
    assert study.X["grade"].dtype.kind in "if"
    result = ms.ses(study)
    assert "G0" in result.selected
    assert load_table(table[:3], loader, like=result).X[name].tolist() == ["1"] * 3


def test_a_model_that_took_a_study_for_a_number_goes_on_doing_so(load_table, rng):
    table = study_table(rng, width=5, study=np.arange(80) % 3)
    table["G0"] += 3 * (table["group"] == "case")
    result = ms.ses(table, "group", forced="study")
    assert load_table(table, like=result).X["study"].dtype.kind in "if"


def test_one_question_covers_all_and_keeps_what_was_set(load_table, answer, rng):
    columns = {"study": tilted(30), "lab": np.roll(tilted(32), 5), "age": rng.normal(50, 9, 80)}
    columns["country"] = np.char.add("land ", columns["study"])
    table = study_table(rng, shifted_by=["study", "lab"], **columns)
    typed = answer("'study', 'lab', 'country'", table, forced="age", ignore="G1")
    assert typed == {"forced": ["age", "study", "lab"], "ignore": ["G1", "study", "lab", "country"]}
    assert not load_table(table, forced=typed["forced"]).cautions
    assert len(load_table(table, ignore=typed["ignore"]).cautions) == 3
    named = load_table(table, where={"STUDY": ["A", "B"]}, columns=["!lab"], ignore="country")
    assert len(named.cautions) == 3


def test_a_grouping_that_another_hides_is_in_the_same_question(load_table, answer, rng):
    site, lab = rng.integers(0, 2, (2, 80))
    table = study_table(rng, shifted_by=["site", "lab"], site=site, lab=lab)
    table["group"] = 9 * site + 0.9 * lab + rng.normal(0, 0.3, 80)
    table["lab"] = np.where(np.arange(80) % 8, lab, 1 - lab)
    assert answer("'site', 'lab'", table)["forced"] == ["site", "lab"]


def test_what_cannot_be_forced_is_ignored_in_the_answer(load_table, rng):
    table = study_table(rng, shifted_by=["lab"], lab=tilted(32), study=np.repeat(["x", "y"], 40))
    with pytest.raises(InputError, match=r"no analysis.*forced=\['lab'\], ignore=\['study'\]"):
        load_table(table)
    assert load_table(table, forced="lab", ignore="study").forced == ["lab"]


def test_an_imbalance_that_chance_gives_needs_features_that_differ(load_table, answer, rng):
    slight = {"site": tilted(26)}  # p = 0.008
    assert not load_table(study_table(rng, **slight)).cautions
    answer("'site'", study_table(rng, site=tilted(30)))
    table = study_table(rng, **slight)
    table["G0"] += 2 * (table["site"] == "A")
    answer("'site'", table)
    load_table(study_table(rng, shifted_by=["site"], site=tilted(24)))  # p = 0.08


def test_several_groupings_share_the_level(load_table, answer, rng):
    table = study_table(rng, shifted_by=["site"], site=tilted(25))  # p = 0.026
    answer("'site'", table)
    load_table(table.assign(batch=np.arange(80) % 2, lab=np.arange(80) % 4))


def test_stage_sex_dose_and_a_copy_of_the_target_are_no_sources(load_table, rng):
    columns = {"sex": tilted(700, "MF", 1000), "dose": tilted(800, (0, 50), 1000)}
    columns["sex"] = rng.permuted(columns["sex"].reshape(2, -1), axis=1).ravel()
    columns["stage"] = [*rng.choice(["I", "II", "III"], 1000), *["none"] * 1000]
    columns["diagnosis"] = np.repeat(["tumour", "normal"], 1000)
    table = study_table(rng, 2000, shifted_by=["diagnosis", "dose"], **columns)
    table.iloc[:, -60:] += np.outer(table["sex"] == "M", rng.choice([-0.3, 0.3], 60))
    table.iloc[:, -15:] += np.outer(table["stage"] == "III", rng.normal(0, 3, 15))
    assert not load_table(table).cautions


def test_sex_may_move_most_of_a_few_blood_values(load_table, rng):
    load_table(study_table(rng, 400, 5, shifted_by=["sex"], sex=tilted(150, "MF", 200)))


def test_a_majority_of_features_must_be_more_than_chance_gives():
    explained = np.repeat([0.999, 0.3, 0.01], [1, 10, 9])
    assert not Differences(explained, df=1, df_left=5).in_most()
    assert Differences(explained, df=1, df_left=100).in_most()


def test_genotypes_in_linkage_and_ids_are_no_groupings(load_table, rng):
    lead = np.append(rng.binomial(2, 0.6, 100), rng.binomial(2, 0.3, 100))
    calls = np.where(rng.random((200, 20)) < 0.8, lead[:, None], rng.integers(0, 3, (200, 20)))
    table = pd.DataFrame(calls).add_prefix("rs").assign(group=np.repeat(["a", "b"], 100))
    load_table(table)
    # Each scan date but a few stands alone, and those few are on one side of the target.
    dates = [f"d{day}" for day in [*np.arange(10).repeat(2), *range(20, 80)]]
    table = study_table(rng, scan_date=dates).assign(group=np.r_[np.zeros(40), np.ones(40)])
    assert not load_table(table, forced="scan_date").cautions


def test_a_subject_counts_once(load_table, answer, rng):
    columns = {"pig": np.arange(80) // 10, "site": tilted(30)}
    table = study_table(rng, shifted_by=["site"], **columns)
    answer("'site'", table.drop(columns="pig"))
    load_table(table, subject="pig")
    paired = table.assign(pig=np.arange(80) % 40)  # most pigs' two samples are at different sites
    answer("'site'", paired, subject="pig")


def test_survival_is_judged_by_risk_and_not_by_follow_up(load_table, answer, rng):
    site, roles = np.repeat(["A", "B"], 100), {"target": "months", "event": "died"}
    table = study_table(rng, 200, shifted_by=["site"], site=site).drop(columns="group")
    death, last_seen = rng.exponential(40, 200), np.where(site == "A", 15, 60) + rng.random(200)
    load_table(table.assign(months=np.minimum(death, last_seen), died=death < last_seen), **roles)
    death[site == "A"] /= 3
    answer("'site'", table.assign(months=np.minimum(death, 50), died=death < 50), **roles)


def visits(rng, count):
    months = rng.uniform(5, 60, 30)
    table = study_table(rng, 30, 5, months=months, died=np.arange(30) % 2, patient=range(30))
    table = table.loc[np.repeat(range(30), count(months))].drop(columns="group")
    return table.reset_index(drop=True).assign(G0=lambda rows: rng.normal(size=len(rows)))


def test_visits_with_no_time_are_asked_about(load_table, rng):
    roles = {"event": "died", "subject": "patient"}
    table = visits(rng, lambda months: 1 + (months // 12).astype(int))
    with pytest.raises(InputError, match="with `time`, and set `until`"):
        load_table(table, target="months", **roles)
    with pytest.raises(InputError, match="with `time`, and set `until`"):
        ms.ses(table, "months", **roles)
    for count in (lambda months: 3, lambda months: rng.integers(2, 4, 30)):
        replicates = visits(rng, count)
        ms.ses(load_table(replicates, target="months", **roles))
        ms.ses(replicates, "months", **roles)


@pytest.mark.parametrize(
    "rescale",
    [
        lambda X: X,
        lambda X: X / X.std(),
        lambda X: X / X.max(),
        lambda X: X / X.mean(),
        lambda X: X.rank(),
    ],
)
def test_mixed_units_have_no_loading(load_table, rescale):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    assert load_table(rescale(X).assign(group=y)).X.shape == (569, 30)


def test_loading_needs_one_unit_many_features_and_evidence(load_table, answer, rng):
    def brighter(width, loading):
        table = study_table(rng, 40, width)
        table.iloc[:, 1:] += loading[:, None]
        return table

    in_cases = np.repeat([0.7, 0], 20)
    answer("normalise=True", table := brighter(40, in_cases))
    table.iloc[:, 1:] *= 10.0 ** rng.integers(-2, 2, 40)
    load_table(table)
    load_table(brighter(12, in_cases))
    load_table(brighter(40, in_cases / 2 + np.tile(np.linspace(-2, 2, 20), 2)))
    table = brighter(200, 0 * in_cases)
    table.iloc[:20, 1:101] += 0.4
    load_table(table)


def test_a_word_among_counts_is_asked_about_only_if_it_mirrors_depth(load_table, rng):
    def counts(depth, spike):
        genes = rng.poisson(depth[:, None] * rng.lognormal(5, 1.5, 200))
        table = pd.DataFrame(genes).add_prefix("G").assign(spike=spike.round())
        return table.assign(group=["a", "b"] * 20)

    depth = np.linspace(1, 4, 40)
    load_table(counts(depth, 300 * depth**0.8))
    depth = np.linspace(1, 1.05, 40)
    load_table(counts(depth, np.tile([900, 200, 100, 800], 10) / depth))


@pytest.mark.parametrize(
    "labels",
    [
        np.repeat(["I", "II", "III"], [5, 4, 9]),  # too few to be subjects
        np.repeat(["I", "II", "III", "IV"], 15),  # too large
        np.r_[np.arange(10).repeat(2), 20:30, np.arange(40, 50).repeat(2), 60:70],  # a score
        [*np.arange(10).repeat(3), *[np.nan] * 30],  # a stage that only the cases have
        np.array(list("AABBCCDD")),  # chance gives this once in thirty
    ],
)
def test_labels_within_classes_that_are_no_subjects(load_table, rng, labels):
    load_table(study_table(rng, len(labels), 5, kind=labels))


def test_visits_may_be_entered_twice_but_not_often(load_table, answer, rng):
    pigs, days = np.tile(list("ABCDEFGHIJ"), 20), np.arange(200) // 10
    table = study_table(rng, 200, 5, pig=pigs, day=np.where(days == 19, 18, days))
    answer("subject to 'pig'", table, time="day")
    load_table(table.assign(day=days // 2), time="day")  # wards, two patients a day
