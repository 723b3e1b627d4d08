"""Files in the shape of instruments' and portals' exports. Their values are made up."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import markersift as ms
from markersift import InputError
from markersift.data import load_study, read_geo, read_table

EXPORTS = Path(__file__).parent / "exports"
MAXQUANT = EXPORTS / "maxquant/proteinGroups.txt"
OLINK = EXPORTS / "olink_long/npx.csv"
QIIME = EXPORTS / "qiime_table/feature-table.tsv"
SALMON = EXPORTS / "salmon_counts/salmon.merged.gene_counts.tsv"


def load(path, like_that_of=None, **options):
    sheet = (like_that_of or path).with_name("sheet.csv")
    return load_study(path, **{"samples": sheet, "target": "group"} | options)


def selected(study):
    return ms.ses(study).selected


def test_salmons_fractional_counts_are_counts(write):
    study = load(SALMON)
    assert (study.recipe.scale, study.X.shape, selected(study)) == ("counts", (16, 300), [])
    table = pd.read_csv(SALMON, sep="\t")
    table.iloc[:, 2:] += 0.125  # no whole number is left
    assert selected(load(write(table.to_csv(index=False)), SALMON)) == []


def test_maxquant():
    study = load(MAXQUANT)
    raw = pd.read_csv(MAXQUANT, sep="\t", index_col=0).filter(like="LFQ").iloc[:-2]
    often_missing = raw.index[(raw == 0).mean(axis=1) >= 0.2]
    assert study.X.columns.tolist() == [*raw.index, *(often_missing + " (detected)")]
    assert study.X.index.tolist() == [f"S{n:02}" for n in range(1, 17)]
    assert study.missing.sum(axis=None) == (raw == 0).sum(axis=None) > 0
    assert selected(study) == ["P10005"]


def test_other_spellings_of_maxquant(write):
    table = pd.read_csv(MAXQUANT, sep="\t")
    clean = load(MAXQUANT).X
    raw = (table.filter(like="LFQ") * 7).rename(columns=lambda name: "I" + name[5:])
    for other in (
        pd.concat([raw, table], axis=1).assign(Intensity=1),
        table.rename(columns=lambda name: name.replace(" ", ".")),
        table.rename(columns=lambda name: name.replace("LFQ i", "I")),
        table.rename(columns={"Reverse": "Decoy", "Potential contaminant": "Contaminant"}),
        table.drop(columns=["Reverse", "Potential contaminant"]).iloc[:, ::-1].sort_index(axis=1),
    ):
        assert load(write(other.to_csv(index=False)), MAXQUANT).X.equals(clean)
    by_gene = table.rename(columns={"Protein IDs": "Gene names"})
    assert load(write(by_gene.to_csv(index=False)), MAXQUANT).X.equals(clean)
    table["Only identified by site"] = np.where(table.index == 3, "+", "")
    table["Gene names"] = np.where(table.index == 5, "CRP;PTX1", "")
    names = load(write(table.to_csv(index=False)), MAXQUANT).X.columns
    assert names[:5].tolist() == ["P10000", "P10001", "P10002", "P10004", "CRP (P10005)"]


def test_olink(write):
    table, study = pd.read_csv(OLINK, sep=";"), load(OLINK)
    wide = table.pivot(index="SampleID", columns="Assay", values="NPX")
    np.testing.assert_array_equal(study.X, wide[study.X.columns])
    assert selected(study) == ["PROT3"]
    controls = table[table["SampleID"] == "S01"].assign(SampleID="PC", SampleType="PLATE_CONTROL")
    again = table[table["Assay"] == "PROT0"].assign(OlinkID="OID99999", Panel="Oncology")
    full = pd.concat([pd.concat([table, again]).assign(SampleType="SAMPLE"), controls, controls])
    other = load(write(full.assign(LOD=0.25).to_csv(index=False)), OLINK)
    assert other.X.shape == (20, 13)
    assert {"PROT0 (OID00000)", "PROT0 (OID99999)", "PROT1"} < set(other.X)


def test_any_long_table(write):
    study = load(OLINK)
    table = pd.read_csv(OLINK, sep=";")[["NPX", "Assay", "SampleID"]]
    table["group"] = table["SampleID"].map(study.y)

    def read(names, rows=table, **options):
        path = write(rows.set_axis(names, axis=1).to_csv(index=False))
        return load_study(path, target="group", **options).X

    assert read(["value", "gene", "sample", "group"]).equals(study.X)
    assert read(["pg_ml", "cytokine", "patient", "group"]).equals(study.X)
    odd = ["x", "what", "sample", "group"]
    with pytest.raises(InputError, match="`long`"):
        read(odd)
    assert read(odd, long=["sample", "what", "x"]).equals(study.X)
    with pytest.raises(InputError, match="'S01' has several values of 'PROT0'"):
        read(["value", "gene", "sample", "group"], pd.concat([table, table[:1]]))
    with pytest.raises(InputError, match="Which column holds the values"):
        read(["raw", "gene", "sample", "group", "scaled"], table.assign(more=table["NPX"] / 3))


def test_qiime(write):
    sheet = QIIME.with_name("metadata.tsv")
    study = load_study(QIIME, samples=sheet, target="site", time="days")
    assert (study.X.shape, sorted(set(study.y))) == ((16, 60), ["gut", "skin"])
    assert study.time.tolist() == np.repeat(range(8), 2).tolist()
    assert study.recipe.scale == "compositions"
    title, header, *rows = QIIME.read_text().splitlines()
    lines = [title, f"{header}\ttaxonomy", *(f"{row}\tk__B; g__Blautia; s__" for row in rows)]
    for id_header in ("sample-id", "#Sample ID", "#sampleid "):
        text = sheet.read_text().replace("#SampleID", id_header)
        other = load_study(write("\n".join(lines)), samples=write(text, "m.tsv"), target="site")
        assert other.X.columns.tolist() == [f"g__Blautia ({name})" for name in study.X]
    bare = "".join(line for line in sheet.read_text().splitlines(True) if "q2:" not in line)
    assert load_study(QIIME, samples=write(bare), target="site").y.equals(study.y)


@pytest.mark.parametrize("title", ["#Patient Identifier", "#Sample ID"])
def test_cbioportals_bracketed_notes_are_missing(write, title):
    folder = EXPORTS / "portal_clinical"
    text = (folder / "data_clinical_patient.txt").read_text()
    sheet = write(text.replace("#Patient Identifier", title))
    study = load_study(folder / "data_expression.txt", samples=sheet, target="ER_STATUS")
    assert study.y.value_counts().to_dict() == {"Positive": 12, "Negative": 12}
    assert study.cautions == ["6 of 30 samples were set aside: those with no ER_STATUS."]


def test_redcap(write):
    path = EXPORTS / "redcap_visits/redcap.csv"
    roles = {"target": "responder", "subject": "record_id", "time": "redcap_event_name"}
    table = pd.read_csv(path).assign(labs_complete=[2, 2, 0] * 20)
    labelled = table.replace({r"^baseline_arm_1": "Baseline (Arm 1: Drug)"}, regex=True)
    labelled = labelled.replace({r"^month_(\d)_arm_1": r"Month \1 (Arm 1: Drug)"}, regex=True)
    for study in (
        load_study(path, **roles),
        load_study(path, **roles, time_labels={"baseline_arm_1": "0 months"}),
        load_study(write(labelled.to_csv(index=False)), **roles),
    ):
        assert study.time.tolist() == [0, 3, 6] * 20
        assert study.time.name.endswith("(months)")
        assert study.y.tolist() == table["responder"].ffill().tolist()
        assert study.X.columns.tolist() == ["il6", "crp", "tnf"]
    assert len(load_study(path, **roles, where={"responder": "yes"}).X) == 30


def test_a_carriage_return_in_a_geo_cell():
    series = read_geo(EXPORTS / "geo_carriage_return/GSE1_series_matrix.txt")
    assert series.samples["tissue"].tolist() == ["tumour", "normal"] * 3


def test_a_total_gastrectomy_is_no_row_of_totals(write):
    path = EXPORTS / "row_named_total/patients.csv"
    assert len(load_study(path, target="outcome").X) == 20
    table = pd.read_csv(path)
    for kept in (table[:19], table.drop(columns="outcome"), table.iloc[:, ::-1]):
        assert len(read_table(write(kept.to_csv(index=False)))) == len(kept)
    assert len(read_table(write(path.read_text() + "Total,,90.1,99.2,95.3\n"))) == 20


def test_no_role_depends_on_a_columns_place(write):
    first = load_study(EXPORTS / "column_position/first.csv", target="group")
    assert load_study(EXPORTS / "column_position/middle.csv", target="group").X.equals(first.X)
    table = pd.read_csv(io.StringIO((EXPORTS / "column_position/first.csv").read_text()))
    table = table.assign(tube=[f"T{n}" for n in table.index], glucose=table["met3"] ** 2)
    studies = [
        load_study(
            write(table.sample(frac=1, axis=1, random_state=n).to_csv(index=False)), target="group"
        )
        for n in range(5)
    ]
    for study in studies:
        assert set(study.X) == {*first.X, "glucose"}
        assert study.X.index.tolist() == table["tube"].tolist()
