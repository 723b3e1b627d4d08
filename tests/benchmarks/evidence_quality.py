"""Statistical figures of docs/evidence.md: python tests/benchmarks/evidence_quality.py [PART...]

The parts are noise, new_designs and classes. The last needs `markersift fetch all`.
"""

import sys
from pathlib import Path

import claims
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import markersift as ms
from markersift.temporal import simulate
from markersift.temporal.simulation import SCENARIOS

sys.path.insert(0, str(Path(__file__).parents[1] / "temporal"))
import designs

METHODS = ["ses", "published_ses", "bagged_ses", "lasso"]
STUDIES = 40  # of noise, for each design
# From docs/evidence.md. On noise, the most by which a method beats the baseline: in points, and in
# percent of its error. Then the percent correct of the baseline, METHODS and the predictor.
MOST_POINTS, MOST_PERCENT = 2, 1
CORRECT = {
    ("leukaemia", None): (53, 81, 84, 88, 89, 88),
    ("flu_challenge", "symptoms"): (53, 100, 89, 94, 95, 100),
    ("flu_brain", "sex"): (55, 100, 100, 100, 98, 100),
    ("liver_toxicity", "dose"): (25, 87, 83, 90, 86, 87),
}


def row(*cells):
    text = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(text), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def inputs(study, rows=slice(None)):
    whole = {"X": study.X, "y": study.y, "time": study.time, "subject": study.subject}
    return {name: None if values is None else values.loc[rows] for name, values in whole.items()}


def small_study(scenario, **options):
    subjects = 17 if scenario.endswith("longitudinal") else 30
    return simulate(scenario, subjects=subjects, features=200, **options)


def stacked(studies, **options):
    tables = [ms.compare_temporal(**inputs(study), **options).to_frame() for study in studies]
    return pd.concat(tables, keys=range(len(tables)), names=["target"])


def claim_no_gain(design, scores, is_error):
    """`scores` has a row for each study of noise, and a column for the baseline and each method."""
    for method in scores.columns.drop("baseline"):
        gains, documented = scores[method] - scores["baseline"], MOST_POINTS
        if is_error:
            gains, documented = -100 * gains / scores["baseline"].mean(), MOST_PERCENT
        name = f"gain on noise, {design}, {method}"
        claims.at_most(name, gains.mean(), documented, error=claims.mean_error(gains))


def noise():
    header(
        f"pure noise, {STUDIES} studies",
        "measure",
        "baseline",
        *METHODS,
        "lasso, uncorrected",
        "goal",
    )
    for scenario in SCENARIOS:
        seeds = range(1000, 1000 + STUDIES)
        table = stacked(small_study(scenario, effect=0, seed=seed) for seed in seeds)
        claim_no_gain(scenario, table["estimate"].unstack(), scenario.startswith("temporal"))
        scores = table["estimate"].unstack().assign(raw=table["uncorrected"].xs("lasso", level=1))
        measure, goal = "percent correct", "45 to 55"
        if scenario.startswith("temporal"):
            scores, measure, goal = scores.div(scores["baseline"], axis=0), "relative error", ">= 1"
        digits = 3 if scenario.startswith("temporal") else 1
        cells = [scores[name].agg(["mean", "sem"]) for name in ["baseline", *METHODS, "raw"]]
        row(scenario, measure, *(f"{m:.{digits}f} ± {e:.{digits}f}" for m, e in cells), goal)


def new_designs():
    header(f"null designs, {STUDIES} studies", "measure", "baseline", "ses", "predictor")
    for name in ("pairs", "crossover", "litters", "courses", "specimens", "time_as_target"):
        studies = [
            getattr(designs, name)(np.random.default_rng(seed))[0] for seed in range(STUDIES)
        ]
        found = [ms.compare_temporal(**each, methods=["ses", ms.predictor]) for each in studies]
        scores = pd.DataFrame([each.to_frame()["estimate"] for each in found])
        row(name, found[0].metric, *scores.mean())
        claim_no_gain(name, scores, found[0].metric == "MSPE")


def classes():
    header("percent correct (features)", "baseline", *METHODS, "predictor")
    for (name, target), documented in CORRECT.items():
        study = ms.data.load_study(name, target=target, kind="classes")
        table = ms.compare_temporal(study, methods=[*METHODS, ms.predictor], repeats=3).to_frame()
        row(
            f"{name}, {study.y.name}",
            *(f"{r.estimate:.1f} ({r.features:,.1f})" for r in table.itertuples()),
        )
        # Other folds move each of the three splits by about one subject's worth.
        error = 100 / (study.design.groups.max() + 1) / np.sqrt(3)
        for (method, correct), stated in zip(table["estimate"].items(), documented, strict=True):
            claims.close_to(
                f"percent correct, {name}, {method}", correct, stated, error=error, rounding=0.5
            )


def main(names=()):
    parts = {part.__name__: part for part in (noise, new_designs, classes)}
    with threadpool_limits(1):
        for name in names or parts:
            parts[name]()
    claims.finish()


if __name__ == "__main__":
    main(sys.argv[1:])
