import bz2
import gzip
import io
import lzma

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from markersift import InputError
from markersift.data import files, read_gene_sets, read_table
from markersift.data.formats import delimited

CLEAN = "id,group,dose,level\n035,Zürich,1,-1234.5\n007,sick,20,\n120,sick,300,0.25\n"
TRUTH = pd.DataFrame(
    {
        "id": ["035", "007", "120"],
        "group": ["Zürich", "sick", "sick"],
        "dose": [1, 20, 300],
        "level": [-1234.5, np.nan, 0.25],
    }
)
SEMICOLONS = CLEAN.replace(",", ";")
HEADER, ROWS = CLEAN.split("\n", 1)
FORMS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("-1234.5", '"-1,234.5"'),
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
    "spaces as delimiter": CLEAN.replace(",\n", ",NA\n").replace(",", "  "),
    "title": "Our study, 2024\n\n" + SEMICOLONS,
    "padded title": "Our study,,,\n,,,\n" + CLEAN,
    "comments": "#a,b,c,d\n# exported\n" + CLEAN + "# the end\n",
    "group names": "Design,,Values,\n" + CLEAN,
    "units": f"{HEADER}\n,,mg,ng/ml\n{ROWS}",
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": HEADER + "\n" + ROWS.replace("\n", ",\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "stray spaces": CLEAN.replace(",", " , "),
    "totals": CLEAN + "Total,,321,-1234.25\n",
    "short row": CLEAN.replace("20,\n", "20\n"),
    **{gap: CLEAN.replace(",\n", f",{gap}\n") for gap in ("NA", "null", "#N/A", "#DIV/0!", ".")},
}


def assert_true_content(table):
    pd.testing.assert_frame_equal(table, TRUTH, check_column_type=False)


@pytest.mark.parametrize("form", FORMS)
def test_each_saved_form_gives_the_clean_table(write, form):
    assert_true_content(read_table(write(FORMS[form])))


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", ["больной", "контроль"]),
        ("cp1252", ["niño", "señora"]),
        ("cp1252", ["5 µg", "37 °C"]),
    ],
)
def test_a_windows_code_page_is_read_and_named(write, encoding, labels):
    rows = "".join(f"S{n},{labels[n % 2]},{n}.5\n" for n in range(20))
    table = read_table(write(f"id,group,x\n{rows}".encode(encoding)))
    assert table["group"].tolist() == labels * 10
    assert "if these words are garbled" in table.attrs["preparation"][0][0]


def test_typed_formats(tmp_path):
    TRUTH.set_index("id").to_parquet(tmp_path / "a.parquet")
    TRUTH.to_stata(tmp_path / "a.dta", write_index=False, version=118)
    TRUTH.to_stata(tmp_path / "old.dta", write_index=False, version=114)
    coded = TRUTH.assign(group=[1, 2, 2])
    labels = {"group": {1: "Zürich", 2: "sick"}}
    pyreadstat.write_sav(coded, tmp_path / "a.sav", variable_value_labels=labels)
    TRUTH.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    for name in ("a.parquet", "a.dta", "old.dta", "a.sav", "a.xlsx"):
        assert_true_content(read_table(tmp_path / name).astype({"dose": "int64"}))


def test_sheets_are_chosen_and_merged_cells_filled(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Read me"
    for name, value in (("First", 1), ("Second", 2)):
        sheet = book.create_sheet(name)
        for row in (["subject", "x"], ["p1", value], [None, 5]):
            sheet.append(row)
        sheet.merge_cells("A2:A3")
    book.save(path := tmp_path / "book.xlsx")
    table = read_table(path)
    assert table.to_dict("list") == {"subject": ["p1", "p1"], "x": [1, 5]}
    assert "Second" in str(table.attrs["preparation"])
    assert read_table(f"{path}#second")["x"].tolist() == [2, 5]
    with pytest.raises(InputError, match="Did you mean 'Second'"):
        read_table(f"{path}#Secnd")


@pytest.mark.parametrize(
    "text",
    [
        "s1\ts2\ng1\t1\t2\ng2\t3\t4\n",
        '"s1" "s2"\n"g1" 1 2\n"g2" 3 4\n',
        ",s1,s2\ng1,1,2\ng2,3,4\n",
        "s1,s2,\ng1,1,2\ng2,3,4\n",
    ],
)
def test_row_names_as_r_writes_them(write, text):
    expected = {"column 1": ["g1", "g2"], "s1": [1, 3], "s2": [2, 4]}
    assert read_table(write(text)).to_dict("list") == expected


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("A title\ngene,1,2\na,5,6\nb,7,8\n", ["gene", "1", "2"]),
        ("#gene,s1,s2\na,5,6\nb,7,8\n", ["#gene", "s1", "s2"]),
        ("Calls,,,,\nid,a,b,c,d\np,1,,,\nq,,1,,\nr,,,,\n", ["id", "a", "b", "c", "d"]),
        ("id,x,y,\np,1,2,redo\nq,3,4,\nr,5,6,\n", ["id", "x", "y", "column 4"]),
        ("id,A,A\np,A*01,A*02\nq,A*03,-\n", ["id", "A", "A (2)"]),
        ("viral load\n1\n2\n", ["viral load"]),
        ("HLA\nA*01 A*02\nA*01 A*03\n", ["HLA"]),
        ("id,A,\np1,A*01,A*02\np2,A*01,A*03\n", ["id", "A", "column 3"]),
        ("#Id\tAge\n#STRING\tNUMBER\n#1\t1\nID\tAGE\np1\t50\n", ["ID", "AGE"]),
        ("gene\tchr\ts1\n" + f"g\t{'chr1;' * 200}\t7\n" * 9, ["gene", "chr", "s1"]),
    ],
)
def test_the_header_is_found(write, text, names):
    assert read_table(write(text)).columns.tolist() == names


@pytest.mark.parametrize(
    "cells",
    [["<50", "1200"], ["1.1", "1.10"], ["9007199254740993", "9007199254740992"], ["None", "nan"]],
)
def test_what_numbers_would_lose_stays_text(write, cells):
    table = read_table(write("subject,x\n" + "".join(f"{cell},1.5\n" for cell in cells)))
    assert table["subject"].tolist() == cells


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_a_mark_that_could_be_either_is_not_guessed(write, cell):
    assert read_table(write(f"id\tx\na\t{cell}\nb\t987\n"))["x"].tolist() == [cell, "987"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        ("a,b,c\n1,2,3\n4,5,6,7\n8,9,10\n", "Line 3 .* 4 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "cut off"),
        ('a,b\n1,"x\n2,y\n3,z\n', "stray quote"),
        ("time,group,g1,\nr1,0,a,1.5\nr2,1,b,2.5\n", "one name short"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "incomplete"),
        (b"PK\x03\x04 and no more", "damaged"),
        (bytes(range(256)) * 4, "not text"),
    ],
)
def test_bad_files_are_refused_with_the_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write(content))


def test_wrong_paths(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is a folder"):
        read_table(tmp_path)


def test_limits(write, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="past the limit"):
        read_table(tmp_path / "far.xlsx")
    monkeypatch.setitem(files.LIMITS, "bytes", 10_000)
    monkeypatch.setitem(files.LIMITS, "cells", 11)
    files_past = [b"a\n" * 6000, gzip.compress(b"a" * 20_000), CLEAN, TRUTH.to_parquet()]
    for content, limit in zip(files_past, ["10,000 bytes"] * 2 + ["11 cells"] * 2, strict=True):
        with pytest.raises(InputError, match=f"past the limit of {limit}"):
            read_table(write(content))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    seed=st.integers(0, 1000),
    width=st.integers(1, 16),
    style=st.sampled_from([(",", "."), ("\t", "."), (";", ","), ("\t", ","), (";", ".")]),
    labels=st.lists(st.text('ab é,;"\n', min_size=1).map(lambda s: f"x{s}x"), min_size=1),
    tall=st.booleans(),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_both_splitters_read_what_pandas_wrote(
    write, monkeypatch, seed, width, style, labels, tall, ending
):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 10.0 ** rng.integers(-6, 6, width), (30, width))
    values[rng.random(values.shape) < 0.1] = np.nan
    table = pd.DataFrame(values).add_prefix("c").assign(count=rng.integers(0, 5000, 30))
    table.insert(0, "note", rng.choice([" ".join(label.split()) for label in labels], 30))
    monkeypatch.setattr(delimited, "BATCH_CELLS", 50 if tall else 10_000)
    stream = io.StringIO()
    table.to_csv(stream, index=False, sep=style[0], decimal=style[1], lineterminator=ending)
    pd.testing.assert_frame_equal(read_table(write(stream.getvalue())), table, check_exact=True)


def test_late_text_in_a_tall_matrix(write, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CELLS", 1000)
    table = pd.DataFrame(np.full((1500, 14), 1.5)).add_prefix("s").astype({"s7": object})
    table.loc[1400, "s7"] = "failed"
    read = read_table(write(table.to_csv(index=False)))
    assert read.loc[1400, "s7"] == "failed"
    assert read["s6"].sum() == 2250
    clean = read_table(write(table.iloc[:1400].to_csv(index=False)))
    clean.loc[0, "s7"] = 0  # pyarrow's own buffers are read-only
    assert clean["s7"].sum() == 1399 * 1.5


def test_gene_sets(write):
    path = write("\ufeff# sets\r\nA\tna\tTP53\tKRAS\tTP53\t\r\n\r\nB\t\tMYC,1.0 \r\n", "a.gmt")
    assert read_gene_sets(path) == {"A": ["TP53", "KRAS"], "B": ["MYC"]}
    for text, message in {"A,na,MYC": "tabs", "A\t\tB\nA\t\tC": "repeats", "": "no gene"}.items():
        with pytest.raises(InputError, match=message):
            read_gene_sets(write(text))


def test_real_hla_table(public_data):
    if not (path := public_data / "hla_rousseau.csv").exists():
        pytest.skip("the format samples are not in this folder")
    table = read_table(path)
    assert (table.shape, table["HLA"].isna().sum()) == ((658, 3), 21)


@pytest.mark.parametrize("below", ["Mean,3,4\nSD,1,1", "Median,3,4", "\n* left out later"])
def test_summaries_and_notes_below_the_table_are_no_samples(write, below):
    table = read_table(write(f"id,a,b\nP1,2,3\nMAX,4,5\n{below}\n"))
    assert table["id"].tolist() == ["P1", "MAX"]


def test_a_table_in_place_of_a_path_is_refused():
    with pytest.raises(InputError, match="not a DataFrame"):
        read_table(pd.DataFrame({"a": [1]}))
