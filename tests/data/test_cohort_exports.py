"""Cohorts as laboratories and the Stanford HIV database export them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import markersift as ms
from markersift.data import load_cohort
from markersift.data.residues import encode_residues, residue_columns

EXPORTS = Path(__file__).parent / "exports"
RESISTANCE = EXPORTS / "hiv_resistance_table" / "phenotypes.txt"


def test_null_and_three_digit_alleles():
    encoded = ms.encode_hla(ms.read_table(EXPORTS / "hla_null_and_three_digit_alleles" / "hla.csv"))
    assert encoded.columns[encoded.iloc[0] == 1].tolist() == [
        "A*02:01",
        "DPB1*04:01",
        "DPB1*104:01",
    ]
    assert encoded["A*24:02"].tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("header", ["{}.a{}", "HLA-{}_allele{}", "{}_hap{}", "{} {}"])
def test_bare_numbers_are_alleles(header):
    table = pd.read_csv(EXPORTS / "hla_bare_numbers" / "cohort.csv")
    carriers = (table[["B.a1", "B.a2"]] == 57).any(axis=1)
    table.columns = ["response", *(header.format(locus, n) for locus in "AB" for n in (1, 2))]
    cohort = load_cohort(table, target="response")
    assert list(cohort.blocks) == ["HLA"]
    assert cohort.X["B*57"].tolist() == carriers.tolist()
    assert ms.farms(cohort).selected == ["B*57"]


def test_a_resistance_table_gives_mutations_and_no_drug():
    cohort = load_cohort(RESISTANCE, target="NFV")
    assert list(cohort.blocks) == ["mutations"]
    assert (len(cohort.y), cohort.y.name) == (200, "log10 NFV")
    assert "10N" in ms.farms(cohort).selected
    assert load_cohort(RESISTANCE, target="NFV", scale="as-given").y.iloc[1] == 22.6


@pytest.mark.parametrize("seed", range(3))
def test_no_role_depends_on_the_order_of_the_columns(seed):
    simulated = ms.subsets.simulate_cohort(lima=30, durban=30, peptides=8).table.assign(CD4=1.5)
    for table, target in [(pd.read_csv(RESISTANCE, sep="\t"), "NFV"), (simulated, None)]:
        shuffled = table.sample(frac=1, axis=1, random_state=seed)
        first, second = (load_cohort(each, target=target) for each in (table, shuffled))
        pd.testing.assert_frame_equal(first.X, second.X, check_like=True)
        assert first.forced == second.forced


def test_mixtures_insertions_and_unknown_residues():
    table = pd.DataFrame({"P7": ["V", "IV", ".", "X", "#"], "RT41": ["L", "-", "~", None, "-"]})
    encoded, nan = encode_residues(table), np.nan
    assert list(encoded) == ["7#", "7V", "RT41L", "RT41~"]
    np.testing.assert_array_equal(encoded["7V"], [1, 1, nan, nan, 0])
    np.testing.assert_array_equal(encoded["RT41L"], [1, 0, 0, nan, 0])
    assert encode_residues(table, ["7I", "7W", "9A"]).sum().to_dict() == {"7I": 1, "7W": 0}
    spelt_out = pd.DataFrame({"P1": ["L", "L", "M"], "P2": ["K", "KR", "K"]})
    assert list(encode_residues(spelt_out)) == ["1M", "2R"]


@pytest.mark.parametrize(
    ("cells", "mutations", "note"),
    [
        (["M", "LM"], ["90M"], "taken as the wild type: 1: 90L"),
        (["I", "V", "IV"], ["90I", "90V"], None),
        # V is a rare mutation that never stands alone, and one mixture is of two mutations.
        (["M", "I", "IM", "LV", *["LM"] * 8], ["90I", "90M", "90V"], "wild type: 1: 90L"),
        (["LM", "LM"], [], "may be the wild type: 2: 90L and 90M"),
        (["V", "IV", "IV", "LV"], ["90V"], "may be the wild type: 2: 90I and 90L"),
    ],
)
def test_the_wild_type_of_a_mixture_is_no_mutation(steps, cells, mutations, note):
    table = pd.DataFrame({"P90": cells + ["-"] * (20 - len(cells)), "P10": ["-", "I"] * 10})
    cohort = load_cohort(table.assign(NFV=np.linspace(1, 9, 20)), target="NFV")
    assert cohort.blocks["mutations"] == [*mutations, "10I"]
    assert note in steps(cohort) if note else "wild type" not in steps(cohort)


def test_answers_are_no_residues_and_odd_cells_are_named():
    assert not residue_columns(pd.DataFrame({"P1": ["Y", "N"], "P2": ["N", "N"]}))
    assert not residue_columns(pd.DataFrame({"P1": ["+", "-"], "P2": [0.1, 0.2]}))
    with pytest.raises(ms.InputError, match="'L10I', first in column 'P2'"):
        residue_columns(pd.DataFrame({"P1": ["-"] * 9, "P2": ["-"] * 8 + ["L10I"]}))


def test_the_isolates_of_a_patient_stay_in_one_fold():
    table = pd.read_csv(RESISTANCE, sep="\t").assign(PtID=np.arange(200) // 3)
    held_out = ms.subsets.cross_validate(load_cohort(table, target="NFV"), folds=4).held_out[
        "FARMS"
    ]
    assert pd.Series(held_out.folds).groupby(held_out.rows // 3).nunique().max() == 1


def test_a_model_of_repeated_isolates_predicts_single_ones():
    table = pd.read_csv(RESISTANCE, sep="\t").iloc[[*range(200), *range(30)]]
    table = table.reset_index(drop=True).assign(NFV=np.where(table["NFV"] > 12, "R", "S"))
    fit = ms.farms(load_cohort(table, target="NFV"))
    assert len(fit.predict(load_cohort(table[:3].drop(columns="NFV"), like=fit).X)) == 3


@pytest.fixture
def cases():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 4))).add_prefix("m")
    return table.assign(status=np.repeat([1, 2], 30))


def test_a_cohort_is_asked_about_missing_codes(cases):
    cases.loc[:2, "status"] = -9
    with pytest.raises(ms.InputError, match="Does -9 stand"):
        load_cohort(cases, target="status")
    cohort = load_cohort(cases, target="status", missing_codes=[-9])
    assert len(cohort.y) == len(load_cohort(cases, like=ms.farms(cohort)).y) == 57


def test_a_cohort_is_asked_about_batches(cases):
    cases["batch"] = np.repeat([1, 2], [35, 25])
    with pytest.raises(ms.InputError, match="'batch' goes with"):
        load_cohort(cases, target="status")
    assert load_cohort(cases, target="status", forced="batch").forced == ["batch"]
    assert "not adjusted" in load_cohort(cases, target="status", ignore="batch").cautions[0]


@pytest.mark.parametrize("name", ["pig", "patient"])
@pytest.mark.parametrize("ids", [list("ABCDEFGHIJKL"), range(101, 113)])
def test_a_cohort_is_asked_about_subjects(cases, name, ids):
    cases[name] = np.repeat(ids, 5)
    with pytest.raises(ms.InputError, match=f"subject to '{name}'"):
        load_cohort(cases, target="status")
    assert load_cohort(cases, target="status", subject=name).subject.nunique() == 12
    assert load_cohort(cases, target="status", subject="none").subject is None


def test_a_row_counter_is_no_candidate(cases):
    assert "X" not in load_cohort(cases.assign(X=range(1, 61)), target="status").X
