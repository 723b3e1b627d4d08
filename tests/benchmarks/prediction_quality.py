"""The figures of docs/prediction.md: python tests/benchmarks/prediction_quality.py [PART...]

The parts are studies, genes and noise. `studies` reads studies/*.npz under MARKERSIFT_DATA: each
has `X`, `y`, `fold`, and `event` if `y` is a time. `genes` needs `markersift fetch all`.
"""

import os
import sys
from functools import partial
from pathlib import Path

import claims
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import markersift as ms
from markersift.core.roles import as_study
from markersift.evidence.crossvalidation import baseline, cross_validate
from markersift.prediction import panel_models
from markersift.temporal.simulation import SCENARIOS

SIZES = ["all", "auto", 5, 10, 20]
# The means that docs/prediction.md gives, for each of SIZES, and how much another seed moves them.
DOCUMENTED = {
    "relative error": [0.293, 0.297, 0.334, 0.307, 0.292],
    "C-index": [0.717, 0.710, 0.695, 0.703, 0.710],
}
SEED_ERROR = 0.003
GENES_LEAD = 0.13  # the predictor's mean relative error is so much below the lasso's
MOST_ERROR_ON_NOISE = 1.05
SELECTORS = {"baseline": baseline, "ours": partial(panel_models, sizes=SIZES)}


def real_studies():
    paths = Path(os.environ.get("MARKERSIFT_DATA", ".")).glob("studies/*.npz")
    return {path.stem: dict(np.load(path)) for path in sorted(paths)}


def relative_errors(held_out):
    """Squared error or Brier score of each size, relative to that of no features."""
    errors = held_out["ours"].smooth_losses.mean(axis=0)
    return pd.Series(errors / held_out["baseline"].smooth_losses.mean(), SIZES)


def studies():
    tables = {"relative error": {}, "C-index": {}}
    for name, data in real_studies().items():
        study, fold = as_study(data["X"], data["y"], event=data.get("event")), data["fold"]
        folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]
        held_out = cross_validate(study, SELECTORS, folds=folds, label=None)
        ours = held_out["ours"]
        size = {"auto size": np.mean([len(features[1]) for features in ours.features])}
        if "event" in data:
            by_fold = pd.DataFrame(1 - ours.losses, columns=SIZES).groupby(ours.folds).mean()
            tables["C-index"][name] = {**by_fold.mean(), **size}
        else:
            tables["relative error"][name] = {**relative_errors(held_out), **size}
    for title, rows in tables.items():
        table = pd.DataFrame(rows).T
        table.loc["mean"] = table.mean()
        print(f"\n{title}\n{table.round(4)}")
        holds = claims.at_least if title == "C-index" else claims.at_most
        for size, documented in zip(SIZES, DOCUMENTED[title], strict=True):
            holds(f"{title}, size {size}", table.loc["mean", size], documented, error=SEED_ERROR)


def genes():
    """30 random genes as the target, beside the lasso of `compare_temporal` on the same folds."""
    widths = {"flu_brain": None, "liver_toxicity": None, "arabidopsis": None}
    rows = {}
    for name, width in (widths | {"flu_challenge": 2000, "b_cells": 2000}).items():
        data, rng = ms.data.load_study(name), np.random.default_rng(0)
        for gene in rng.permutation(data.X.columns[data.X.nunique() > 10])[:30]:
            others = data.X.drop(columns=gene)
            X = others.iloc[:, np.sort(rng.permutation(others.shape[1])[:width])]
            roles = {"time": data.time, "subject": data.subject}
            lasso = ms.compare_temporal(X, data.X[gene], **roles, methods="lasso").to_frame()
            held_out = cross_validate(as_study(X, data.X[gene], **roles), SELECTORS, label=None)
            ours, theirs = relative_errors(held_out)["all"], lasso.loc["lasso", "relative_error"]
            rows[name, gene] = {"predictor": ours, "lasso": theirs, "difference": ours - theirs}
    table = pd.DataFrame(rows).T
    summary = pd.concat([table, table.rename(lambda _: "all", level=0)]).groupby(level=0)
    print(f"\n{summary.mean().assign(se=summary['difference'].sem()).round(3)}")
    lead = -table["difference"]
    claims.at_least("the lead over the lasso", lead.mean(), GENES_LEAD, error=lead.sem())


def noise():
    """Nothing may beat the baseline, and it should cost little to have tried."""
    rows = {}
    for scenario in SCENARIOS:
        subjects = 17 if scenario.endswith("longitudinal") else 30
        for seed in range(60):
            data = ms.temporal.simulate(
                scenario, subjects=subjects, features=200, effect=0, seed=seed
            )
            study = as_study(data.X, data.y, time=data.time, subject=data.subject)
            rows[scenario, seed] = relative_errors(cross_validate(study, SELECTORS, label=None))
    table = pd.DataFrame(rows).T.groupby(level=0).agg(["mean", "sem"])
    print(table.round(3).to_string())
    for scenario, (mean, error) in table["all"].iterrows():
        claims.at_most(f"{scenario}, error on noise", mean, MOST_ERROR_ON_NOISE, error=error)
        claims.at_least(f"{scenario}, no gain on noise", mean, 1, error=error)


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or ["studies", "genes", "noise"]:
            {"studies": studies, "genes": genes, "noise": noise}[part]()
    claims.finish()
