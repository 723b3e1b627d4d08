"""Convert the embedded datasets from the R packages that publish them.

python tests/data/embed_datasets.py fluExample.RData arth800.rda tcga_lung_...txt
"""

import re
import sys
from pathlib import Path

import pandas as pd
import rdata

EMBEDDED = Path(__file__).parents[2] / "helpers/markersift/data/embedded"


def flu_challenge(path):
    content = rdata.read_rda(path)
    meta = content["flu.meta"].set_index("SampleID")
    sheet = pd.DataFrame(
        {
            "subject": meta["Subject"],
            "time": meta["Hours.Numeric"].astype(int),
            "symptoms": meta["Condition"].map({"sx": "symptomatic", "asx": "asymptomatic"}),
            "sex": meta["Gender"],
            "age": meta["Age"],
        }
    )
    sheet.rename_axis("sample").to_csv(EMBEDDED / "flu_challenge_samples.csv.xz")
    genes = content["eset.full"].to_pandas().round(2).rename_axis("gene")
    genes.to_csv(EMBEDDED / "flu_challenge.csv.xz")


def arabidopsis(path):
    content = rdata.read_rda(path)
    values = content["arth800.expr"].to_pandas().T.round(4)
    values.index = pd.Index(content["arth800.probe"], name="probe")
    # Where a description opens with the gene's name, that is its label; otherwise its locus is.
    named = re.compile(r"([A-Z][A-Z0-9]{2,})(?: \(|$)")
    labels = [
        found[1] if (found := named.match(description)) else locus[:9].upper()
        for description, locus in zip(
            content["arth800.descr"], content["arth800.symbol"], strict=True
        )
    ]
    values.insert(0, "symbol", labels)
    values.to_csv(EMBEDDED / "arabidopsis.csv.xz")


def lung(path):
    calls = pd.read_csv(path, sep="\t", index_col=0).dropna(axis=1, how="all")
    altered = calls.map(str.strip).ne("").astype(int)
    altered.rename_axis("sample").to_csv(EMBEDDED / "lung.csv.xz")


if __name__ == "__main__":
    for convert, source in zip((flu_challenge, arabidopsis, lung), sys.argv[1:], strict=True):
        convert(source)
