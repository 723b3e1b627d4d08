import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from markersift import InputError
from markersift.data import load_study

ROLES = {"target": "group", "time": "day", "subject": "mouse"}
IDS = [f"{number:03}" for number in range(1, 13)]


@pytest.fixture
def sheet():
    design = {
        "mouse": np.repeat([11, 25, 31, 47], 3),
        "day": ["Day0", "Day4", "Day8"] * 4,
        "group": np.repeat(["sick", "well"], 6),
        "weight": np.linspace(20.1, 31.3, 12) ** 1.1,
    }
    return pd.DataFrame(design, pd.Index(IDS, name="sample"))


@pytest.fixture
def logs(sheet):
    values = np.random.default_rng(0).normal(8, 2, (12, 60)).round(4)
    return pd.DataFrame(values, sheet.index).add_prefix("G")


@pytest.fixture
def depth():
    return np.geomspace(0.25, 4, 12)


@pytest.fixture
def counts(sheet, depth):
    rng = np.random.default_rng(1)
    means = np.append(rng.lognormal(6, 1.2, 198), [0.3, 0])
    return pd.DataFrame(rng.poisson(np.outer(depth, means)), sheet.index).add_prefix("G")


@pytest.fixture
def load(write, sheet):
    """Load a matrix with the sample sheet, or, with `samples=None`, one table."""

    def loader(table, samples=sheet, **options):
        path = None if samples is None else write(samples.to_csv(), "sheet.csv")
        return load_study(write(table.to_csv()), samples=path, **(ROLES | options))

    return loader


def test_all_layouts_give_one_study(load, logs, sheet):
    shuffled = sheet.sample(frac=1, random_state=0)
    for study in (
        load(logs, shuffled),
        load(logs.T, shuffled),
        load(logs.T.set_axis([f"X{name}" for name in IDS], axis=1), shuffled),
        load(logs.add_prefix("bam/", axis=0).add_suffix(".bam", axis=0).T, shuffled),
        load(logs.assign(**{"__no_feature": logs["G0"]}).T, shuffled),
        load(logs.T.set_axis(range(1, 13), axis=1), shuffled),
        load(sheet.join(logs), None, target=" GROUP", time="Day"),
        load(logs.join(sheet), None),
    ):
        pd.testing.assert_frame_equal(study.X, logs)
        assert study.y.tolist() == sheet["group"].tolist()
        assert study.time.tolist() == [0, 4, 8] * 4
        assert study.subject.tolist() == sheet["mouse"].astype(str).tolist()
    assert pickle.loads(pickle.dumps(study)).X.equals(study.X)


def test_the_sample_column_outranks_other_numbers(load, logs, sheet):
    numbers = pd.Index(range(1, 13), name="sample")
    numbered = sheet.set_axis(numbers).assign(cage=numbers[::-1])
    assert load(logs.set_axis(numbers).T, numbered).y.tolist() == sheet["group"].tolist()
    with pytest.raises(InputError, match="more than one way"):
        load(logs.set_axis(numbers).T, numbered.rename_axis("tube"))


def test_samples_in_one_file_only_are_named(load, logs, sheet, steps):
    study = load(logs.drop("001").T, sheet.drop("012"))
    assert len(study.X) == 10
    assert "Samples only in the matrix set aside: 1: 012" in steps(study)
    assert "Samples only in the sample sheet set aside: 1: 001" in steps(study)


def test_repeated_sample_ids_are_refused(load, logs, sheet):
    twice = logs.rename({"002": "001"})
    joined = sheet.join(logs).rename({"002": "001"})
    for files in ((twice,), (twice.T,), (logs, sheet.rename({"002": "001"})), (joined, None)):
        with pytest.raises(InputError, match="repeats the sample id '001'"):
            load(*files)


def test_a_subject_column_may_be_called_id(load, logs, sheet):
    table = sheet.join(logs).rename(columns={"mouse": "ID"}).set_index("ID")
    assert load(table, None, subject="id").subject.nunique() == 4


def test_a_target_gene_never_predicts_itself(load, logs, sheet):
    logs = logs.rename(columns={"G1": "G0"})
    for study in (load(logs, target="g0"), load(logs.T, target="g0")):
        assert study.X.columns.tolist() == logs.columns[2:].tolist()
    assert "G5" not in load(logs.T, sheet.assign(g5=logs["G5"]), target="g5").X


def test_ids_and_design_columns_are_no_candidates(load, logs, sheet, steps):
    extra = sheet.assign(tube_id=np.arange(12) ** 2, age=np.arange(12) % 5, order=range(12))
    study = load(extra.join(logs), None, forced=["age", "G3"])
    assert study.X.columns.tolist() == [*logs.columns.drop("G3"), "age", "G3"]
    assert "can name them): 3: weight, tube_id and order" in steps(study)
    assert load(extra.join(logs), None, columns=["age", "G1*"]).X.shape[1] == 12


def test_counts_are_filtered_normalised_and_logged(load, counts, depth, steps):
    study = load(counts.T, target="G0")
    assert study.X.columns.tolist() == counts.columns[1:198].tolist()
    assert "10 or more counts in fewer than 3 samples set aside: 2" in steps(study)
    reference = pd.Series(study.recipe.reference)
    typical = stats.gmean(counts[reference.index])
    np.testing.assert_allclose(2**reference, typical, rtol=0.3)
    factors = 2 ** (np.log2(counts[reference.index]) - reference).median(axis=1)
    np.testing.assert_allclose(factors / stats.gmean(factors), depth, rtol=0.05)
    per_million = 1e6 / stats.gmean(counts.sum(axis=1) / factors)
    np.testing.assert_allclose(2 ** study.X["G7"], (counts["G7"] / factors + 1) * per_million)
    np.testing.assert_allclose(2**study.y, (counts["G0"] / factors + 1) * per_million)
    assert load(counts.T, min_count=0).X.shape[1] == 199
    np.testing.assert_array_equal(load(counts.T, columns=["G7"]).X, study.X[["G7"]])


def test_outcomes_beside_counts_are_not_treated_as_genes(load, counts, sheet):
    table = sheet.assign(fever=np.arange(12) * 7 % 12 + 30, ill=[0, 1] * 6).join(counts)
    for target in ("weight", "fever", "ill"):
        study = load(table, None, target=target, ignore=["fever"] * (target != "fever"))
        np.testing.assert_allclose(study.y, table[target])
        assert target not in study.X
    gene = load(sheet.join(counts), None, target="G0").y
    np.testing.assert_allclose(gene, load(counts.T, target="G0").y)


def test_scales_are_told_apart(load, logs, counts, steps):
    np.testing.assert_allclose(load((2**logs).T, normalise=False).X, logs)
    assert "unlogged intensities" in steps(load(2**logs))
    clinical = (2 ** logs.iloc[:, :8]).round(2)
    np.testing.assert_array_equal(load(clinical).X, clinical)
    np.testing.assert_allclose(load(clinical, scale="intensities").X, np.log2(clinical))
    genotypes = logs.round() % 3
    np.testing.assert_array_equal(load(genotypes).X, genotypes)
    with pytest.raises(InputError, match="read counts or other measures"):
        load(counts.iloc[:, :20])
    with pytest.raises(InputError, match="negative"):
        load(logs * 10 - 60, scale="counts")


def test_the_rule_for_missing_values(load, logs, sheet, steps):
    logs.iloc[0, :40] = logs.iloc[1, 50] = logs.iloc[2, 51] = np.nan
    logs.iloc[3, 52], logs["G53"] = -np.inf, 1.0
    sheet.loc["002", "day"] = None
    study = load(logs.T)
    observed = logs.iloc[2:].drop(columns="G53").replace(-np.inf, np.nan)
    pd.testing.assert_frame_equal(study.X, observed.fillna(observed.mean()))
    assert study.missing.equals(observed[["G51", "G52"]].isna())
    assert study.cautions == [
        "2 of 12 samples were set aside: 1 with no day; 1 that lack most features."
    ]
    for line in (
        "no day set aside: 1: 002",
        "lack most features set aside: 1: 001",
        "Missing values filled: 2: in 2 features",
        "constant set aside: 1: G53",
    ):
        assert line in steps(study)


def test_row_and_column_order_do_not_matter(load, counts, sheet):
    table = sheet.join(counts)
    study = load(table, None)
    other = load(table.sample(frac=1, random_state=0).iloc[:, ::-1], None)
    pd.testing.assert_frame_equal(other.X, study.X, check_like=True)
    assert other.time.sort_index().equals(study.time)


def test_labels_are_unified_but_genotypes_are_not(load, logs, sheet):
    sheet.loc["001", "group"] = "Sick "
    assert set(load(logs).y) == {"sick", "well"}
    assert load(logs, sheet.assign(group=["AA", "Aa", "aa"] * 4)).y.nunique() == 3


def test_where_and_time_labels(load, logs, sheet):
    sheet["day"] = sheet["day"].replace("Day0", "baseline")
    study = load(logs, where={"Mouse": ["11", "47"]}, time_labels={"baseline": "-24 h"})
    assert (study.time.tolist(), study.time.name) == ([-24, 96, 192] * 2, "day (hours)")
    assert load(logs, time="none").time is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": None}, "Name the target column"),
        ({"subject": None}, "'mouse' repeats '11'"),
        ({"target": "gruop"}, "Did you mean 'group'"),
        ({"forced": ["group"]}, "named twice"),
        ({"normalise": "no"}, "True, False or None"),
        ({"time_labels": ["Day0"]}, "must look like"),
        ({"missing_codes": "many"}, "must be numbers"),
        ({"scale": "count"}, "Did you mean 'counts'"),
        ({"columns": ["weight"]}, "no numeric features"),
    ],
)
def test_wrong_parameters(load, logs, options, message):
    with pytest.raises(InputError, match=message):
        load(logs.T, **options)


def test_wrong_files(load, logs, sheet):
    bounded = logs.astype({"G2": object})
    bounded.loc["004", "G2"] = "<0.5"
    for table in (bounded, bounded.T):
        with pytest.raises(InputError, match=r"'<0\.5'"):
            load(table)
    assert "G2" not in load(bounded, columns=["!G2"]).X
    with pytest.raises(InputError, match=r"'<0\.5'"):
        load(logs, sheet.assign(weight=bounded["G2"]), target="weight")
    with pytest.raises(InputError, match="have no values"):
        load(logs * np.nan)
    with pytest.raises(InputError, match="share no sample ids"):
        load(logs.T.add_prefix("s"))
    with pytest.raises(InputError, match="features in rows"):
        load(logs.T.rename_axis("gene"), None)


def test_real_counts_as_files_give_the_dataset(public_data):
    dataset = load_study("flu_brain")
    matrix, sheet = dataset.paths
    own = load_study(matrix, samples=sheet, target="sex", time="time")
    pd.testing.assert_frame_equal(own.X, dataset.X)
    assert own.time.equals(dataset.time)
    assert load_study("flu_brain", min_count=0).X.shape == (22, 41_786 - 9134)


def test_a_panel_keeps_the_features_at_its_ends(load, logs):
    cytokines = [f"{family}{n}" for family in ("IL-", "CCL", "MMP-") for n in range(19)]
    panel = logs.set_axis(["Glucose", "L-Alanine", *cytokines, "Urea"], axis=1)
    assert load(panel).X.columns.tolist() == panel.columns.tolist()
    study = load(2**panel, target="IL-3", normalise=False)
    np.testing.assert_allclose(study.y, panel["IL-3"])


def test_outcomes_named_like_genes_keep_their_values(load, logs, counts, sheet):
    for name, values in {"FEV1": np.linspace(-2, 2, 12), "CD4": np.arange(12) ** 2 + 300}.items():
        study = load(sheet.assign(**{name: values}).join(2**logs), None, target=name)
        np.testing.assert_allclose(study.y, values)
    table = sheet.assign(IL6=[np.nan, *[0, 1] * 5, 1]).join(counts)
    assert load(table, None, target="IL6").y.tolist() == [*[0, 1] * 5, 1]


def test_ids_and_measures_of_a_clinical_table(load, logs, sheet):
    ids = ["PatNr", "SEQN", "eid", "No.", "#", "HospitalNumber", "studyid", "visit_date", "DOB"]
    table = logs.iloc[:, :2].set_axis(["exhaled NO", "CD4 number"], axis=1)
    table = table.assign(**{"copy number": [1, 3] * 6, "smoker": ["Yes", "no", "no"] * 4})
    study = load(table.assign(**dict.fromkeys(ids, np.arange(12) ** 2)))
    assert study.X.columns.tolist() == table.columns.tolist()
    assert study.X["smoker"].tolist() == [1, 0, 0] * 4
    for name in ("rat", "pat_id", "record_id"):
        with pytest.raises(InputError, match="samples share subjects"):
            load(logs, sheet.rename(columns={"mouse": name}), subject=None)


def test_words_among_a_targets_numbers(load, logs, sheet):
    sheet = sheet.assign(score=["1.5", "2", "ND"] * 4)
    study = load(logs, sheet, target="score", where={"day": ["Day0", "Day4"]})
    assert study.y.tolist() == [1.5, 2] * 4
    with pytest.raises(InputError, match="'ND'"):
        load(logs, sheet, target="score")


@pytest.mark.parametrize("ending", [".bam", "_sorted.bam", ".Aligned.sortedByCoord.out.bam"])
def test_samples_named_by_their_alignment_files(load, counts, ending):
    files = counts.T.add_prefix("star/").add_suffix(ending)
    assert load(files).X.equals(load(counts.T).X)


def test_a_subject_column_may_be_named_sample(write, logs, sheet):
    table = sheet.rename(columns={"mouse": "sample"}).join(logs)
    study = load_study(write(table.to_csv(index=False)), **(ROLES | {"subject": "sample"}))
    assert study.subject.tolist() == sheet["mouse"].astype(str).tolist()


def test_marks_for_a_gap_are_no_class(load, logs, sheet):
    marked = sheet.assign(group=["sick", "well"] * 4 + ["-", "-", "?", "n.a."])
    assert load(logs, marked).y.tolist() == ["sick", "well"] * 4
    assert load(logs, sheet.assign(group=["+", "-"] * 6)).y.tolist() == ["+", "-"] * 6
