"""Statistical figures of docs/evidence.md: python tests/benchmarks/evidence_quality.py [PART...]

The parts are noise, calibration, distinct, longitudinal and static. The last three read the public
datasets (`markersift fetch all`).
"""

import sys

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import markersift as ms
from markersift.temporal import compare_targets, permutation_verdict, simulate
from markersift.temporal.simulation import SCENARIOS

METHODS = ["ses", "published_ses", "bagged_ses", "lasso"]
TARGETS = 30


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


def noise():
    header("pure noise, 60 studies", "measure", "baseline", *METHODS, "lasso, uncorrected", "goal")
    for scenario in SCENARIOS:
        table = stacked(small_study(scenario, effect=0, seed=seed) for seed in range(1000, 1060))
        scores = table["estimate"].unstack().assign(raw=table["uncorrected"].xs("lasso", level=1))
        measure, goal = "percent correct", "45 to 55"
        if scenario.startswith("temporal"):
            scores, measure, goal = scores.div(scores["baseline"], axis=0), "relative error", ">= 1"
        digits = 3 if scenario.startswith("temporal") else 1
        cells = [scores[name].agg(["mean", "sem"]) for name in ["baseline", *METHODS, "raw"]]
        row(scenario, measure, *(f"{m:.{digits}f} ± {e:.{digits}f}" for m, e in cells), goal)


def calibration():
    places = ["better than", "inside", "worse than"]
    header("60 studies", "false verdicts", *(f"new subjects {p} the interval" for p in places))
    for scenario in SCENARIOS:
        alarms, found = [], []
        for seed in range(2000, 2060):
            study = small_study(scenario, effect=0, seed=seed)
            options = {"method": "published_ses", "permutations": 19, "folds": 3}
            alarms.append(permutation_verdict(**inputs(study), **options).predicts)
            found.append(_place(scenario, seed, study.subject.nunique()))
        row(
            scenario,
            *(f"{s:.0%}" for s in [np.mean(alarms), *np.bincount(found, minlength=3) / 60]),
        )


def _place(scenario, seed, subjects):
    """The published search's score on 20 times as many subjects: 0 better, 1 inside, 2 worse."""
    study = simulate(scenario, subjects=21 * subjects, features=200, seed=seed)
    seen = pd.Series(study.subject.factorize()[0] % 21 == 0, study.X.index)
    table = ms.compare_temporal(**inputs(study, seen), methods="published_ses").to_frame()
    found = table.loc["published_ses"]
    alpha, max_k = (float(part.split()[1]) for part in found["setting"].split(","))
    fit = ms.ses(**inputs(study, seen), guard=False, alpha=alpha, max_k=int(max_k))
    new = inputs(study, ~seen)
    truth, predicted = new.pop("y"), fit.predict(**new)
    if scenario == "static-longitudinal":
        truth = truth.groupby(new["subject"]).first()[predicted.index]
    scores = 100 * (predicted == truth) if "static" in scenario else (predicted - truth) ** 2
    place = int(scores.mean() >= found["low"]) + int(scores.mean() > found["high"])
    return 2 - place if "static" in scenario else place


def report(name, table, measure="relative_error"):
    means = table.groupby("method")[[measure, "features"]].mean()
    scores = table[measure].unstack()
    gap = scores["bagged_ses"] - scores["lasso"]
    cells = [f"{means.loc[m, measure]:.3g} ({means.loc[m, 'features']:.1f})" for m in METHODS]
    spread = f" ± {gap.sem():.3f}" if len(gap) > 1 else ""
    ratio = means.loc["published_ses", "features"] / means.loc["lasso", "features"]
    unconverged = "" if table["converged"].all() else " (not converged)"
    row(
        name + unconverged,
        means.loc["baseline", measure],
        *cells,
        f"{gap.mean():.3f}{spread}",
        ratio,
    )


def comparison_header(measure):
    header(f"{measure} (features)", "baseline", *METHODS, "bagged - lasso", "features, SES / lasso")


def random_genes(name, **options):
    study = ms.data.load_study(name)
    design = {"time": study.time, "subject": study.subject}
    return compare_targets(study.X, targets=TARGETS, **design, **options)


def distinct():
    comparison_header("relative error")
    tables = {}
    for name in ("flu_brain", "liver_toxicity"):
        tables[name] = random_genes(name, predictors=None)
        report(name, tables[name])
    report("both", pd.concat(tables.values()))
    row("goal", *[""] * 5, "both < 0; each <= 0.03", "<= 0.25")
    report("arabidopsis", random_genes("arabidopsis", predictors=None))


def longitudinal():
    comparison_header("relative error")
    for name in ("flu_challenge", "b_cells"):
        report(name, random_genes(name, predictors=2000))


def static():
    comparison_header("percent correct")
    for name, target in [("flu_challenge", "symptoms"), ("flu_brain", "sex")]:
        report(f"{name}, {target}", stacked([ms.data.load_study(name, target=target)]), "estimate")
    liver = ms.data.load_study("liver_toxicity", target="dose")
    report("liver_toxicity, 4 doses", stacked([liver], test="discriminant"), "estimate")
    for scenario, subjects in [("static-longitudinal", 25), ("static-distinct", 40)]:
        studies = (
            simulate(scenario, subjects=subjects, features=2000, effect=0.7, seed=seed)
            for seed in range(3000, 3000 + TARGETS)
        )
        report(f"simulated {scenario}", stacked(studies), "estimate")


def main(names=()):
    parts = {part.__name__: part for part in (noise, calibration, distinct, longitudinal, static)}
    with threadpool_limits(1):
        for name in names or parts:
            parts[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
