"""The default analysis on designs with a known truth: selection_quality.py [PART...] [RUNS].

The parts are power, nulls, real, sets, limma and stable. `real` reads the studies in
$MARKERSIFT_DATA/studies, `sets` needs `markersift fetch`, and `limma` needs Rscript with limma.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import claims
import numpy as np
import pandas as pd

import markersift as ms
from markersift.evidence.parallel import repeat

sys.path.insert(0, str(Path(__file__).parents[1] / "temporal"))
import designs as d

RUNS = int(next((word for word in sys.argv if word.isdigit()), 300))
SEED = int(os.environ.get("SEED", 2027))
SMALL = {"sizes": (15, 45), "features": 2000}
GAPS = {"slopes": 2, "missed": 0.15}

at_most = partial(claims.share_at_most, runs=RUNS)
at_least = partial(claims.share_at_least, runs=RUNS)

POWER = {
    "Three of 200 shifted by 1.8 SD, 30 + 30": partial(d.groups, shifted=3),
    "The same among 5,000": partial(d.groups, shifted=3, features=5000),
    "Three causes of a numeric outcome, 100 x 3,000": partial(d.causes, count=3, features=3000),
    "A 4 SD peak at one of five visits, 10 + 10": partial(d.courses, peak=4),
    "A diverging marker beside an early dropout, 20 + 20": d.one_dropout,
    'A responder beside an offset, `difference="change"`': d.responder,
    "A 4 SD peak in new specimens, 80 at five times": partial(d.specimens, peak=4),
    "A 2.5 SD shift within 20 pairs that differ by 3 SD": partial(d.pairs, shift=2.5),
    "The same, with the pair forced": partial(d.pairs, shift=2.5, role="forced"),
    "Any of 100 features that change with time": partial(d.time_as_target, changing=100),
}
# The documented share of runs in which each design of POWER is found, in its order.
DOCUMENTED_POWER = [0.90, 0.85, 0.99, 0.92, 0.98, 0.88, 0.96, 0.99, 0.99, 0.99]
MOST_FALSE_PICKS, MOST_FDR = 0.08, 0.07
NULLS = {
    "15 + 45, equal noise": partial(d.groups, **SMALL),
    "The small group 1.5 times as noisy": partial(d.groups, **SMALL, ratio=1.5),
    "Twice as noisy": partial(d.groups, **SMALL, ratio=2),
    "Twice as noisy, correlated features": partial(d.groups, **SMALL, ratio=2, modules=0.5),
    "Each feature with its own noise ratio": partial(d.groups, **SMALL, own=0.4),
    "Six noisy samples": partial(d.noisy_samples, **SMALL),
    "Log-normal features, 15 + 45": partial(d.skewed_groups, **SMALL),
    "One marker among correlated features": partial(d.groups, shifted=1, modules=0.5),
    "One marker, each feature with its own noise ratio": partial(
        d.groups, **SMALL, own=0.4, shifted=1, shift=2.5
    ),
    "One cause, log-normal features and noise": partial(d.causes, skewed=True),
    "One cause among correlated features": partial(d.causes, modules=0.5),
    "A noisier forced batch": d.noisy_batch,
    "The same, with classes": partial(d.noisy_batch, classes=True),
    "A forced age with a curved effect": d.curved_age,
    "The same age, with classes": partial(d.curved_age, classes=True),
    "Courses with random slopes and missed visits": partial(d.courses, **GAPS),
    "The same at irregular times": partial(d.courses, **GAPS, jitter=0.4),
    "Dropout in the smaller group": d.dropout_in_small_group,
    "4 + 4 subjects": partial(d.courses, sizes=(4, 4)),
    "New specimens at five times": d.specimens,
    "A repeated outcome with random slopes": d.repeated_outcome,
    "The same with one cause": partial(d.repeated_outcome, cause=1),
    "Pairs": d.pairs,
    "An unbalanced crossover": d.crossover,
    "The same in four periods, with gaps": partial(d.crossover, periods=4),
    "Treated litters": d.litters,
    "Time as the target, random slopes": d.time_as_target,
    "Survival, one cause": partial(d.survival, effect=1),
}


def mean_of(task, runs=RUNS):
    return np.nanmean(repeat(task, runs, seed=SEED), axis=0)


def print_table(header, rows):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def shares(values):
    return ["" if np.isnan(value) else f"{value:.1%}" for value in values]


def found_and_false(design, rng):
    study, true = design(rng)
    selected = set(ms.ses(**study, seed=rng.integers(2**32)).selected)
    return bool(selected & true) if len(true) > 3 else true <= selected, bool(selected - true)


def power():
    rows = []
    for (name, design), documented in zip(POWER.items(), DOCUMENTED_POWER, strict=True):
        found, false = mean_of(partial(found_and_false, design))
        at_least(name, found, documented)
        rows.append([name, *shares([found, false])])
    print_table(["Design", "Found", "A false pick"], rows)


def false_findings(design, rng):
    """A false pick; the share of false ones among q < 0.05; and the test of anything at all."""
    study, true = design(rng)
    selected = set(ms.ses(**study, seed=rng.integers(2**32)).selected)
    table = ms.independence_test(**study)
    # A feature in the block of a numeric outcome's cause is truly associated.
    linked = (
        {c // 20 * 20 + i for c in true for i in range(20)}
        if "modules" in getattr(design, "keywords", {})
        else true
    )
    listed = set(table.index[table["q_value"] < 0.05])
    passes = (
        np.nan if true else ms.temporal.more_than_chance(**study, permutations=99).p_value <= 0.05
    )
    return bool(selected - true), len(listed - linked) / max(len(listed), 1), passes


def nulls():
    header = ["Design", "A false pick", "False discovery rate", "More than chance"]
    rows = []
    for name, design in NULLS.items():
        rates = np.mean(repeat(partial(false_findings, design), RUNS, seed=SEED), axis=0)
        at_most(f"{name}, a false pick", rates[0], MOST_FALSE_PICKS)
        at_most(f"{name}, FDR", rates[1], MOST_FDR)
        rows.append([name, *shares(rates)])
    print_table(header, rows)


def real():
    def rates(path):
        arrays = dict(np.load(path))
        X, y, event = pd.DataFrame(arrays["X"], dtype=float), arrays["y"], arrays.get("event")
        kind = "classes" if event is None and len(np.unique(y)) <= 10 else "auto"

        def one(rng):
            order = rng.permutation(len(y))
            study = {
                "X": X,
                "y": y[order],
                "event": None if event is None else event[order],
                "kind": kind,
            }
            selects = bool(ms.ses(**study, seed=rng.integers(2**32)).selected)
            return selects, ms.independence_test(**study)["q_value"].min() < 0.05

        false, listed = mean_of(one)
        at_most(f"{path.stem}, a false pick", false, MOST_FALSE_PICKS)
        at_most(f"{path.stem}, any discovery", listed, MOST_FDR)
        return false, listed

    paths = sorted(Path(os.environ["MARKERSIFT_DATA"], "studies").glob("*.npz"))
    print_table(
        ["Permuted study", "A false pick", "Any q < 0.05"],
        ([p.stem, *shares(rates(p))] for p in paths),
    )


def planted(study, count, rng):
    """`count` random genes cause a numeric outcome, and explain four fifths of it."""
    true = rng.choice(study.X.columns, count, replace=False)
    signal = ((study.X[true] - study.X[true].mean()) / study.X[true].std()) @ rng.choice(
        [-1, 1], count
    )
    y = signal + rng.normal(0, signal.std() / 2, len(signal))
    return {"X": study.X, "y": y.to_numpy(), "time": study.time, "subject": study.subject}, set(
        true
    )


def set_contents(design, rng):
    study, true = design(rng)
    result = ms.ses(**study, seed=rng.integers(2**32))
    return [(not true.isdisjoint(members), len(members)) for members in result.equivalents.values()]


def sets():
    cases = {
        f"Blocks with r = {r}, 100 x 2,000": partial(d.causes, count=3, modules=r, effect=0.7)
        for r in (0.7, 0.9)
    }
    for name in ("liver_toxicity", "flu_challenge"):
        study = ms.data.load_study(name)
        cases |= {f"{k} planted in `{name}`": partial(planted, study, k) for k in (1, 3)}
    rows = []
    for name, design in cases.items():
        found = repeat(partial(set_contents, design), RUNS, seed=SEED)
        holds, sizes = np.transpose([each for run in found for each in run])
        at_least(name, holds.mean(), 0.97 if name.startswith("Blocks") else 0.7)
        rows.append(
            [name, f"{holds.mean():.1%}", f"{np.median(sizes):g}", f"{len(sizes) / RUNS:.1f}"]
        )
    print_table(["Design", "Sets that hold a cause", "Median size", "Sets a run"], rows)


LIMMA = """library(limma); for (f in commandArgs(TRUE)) {
  d <- matrix(readBin(f, "double", 1e6), ncol = 2001, byrow = TRUE)
  fit <- eBayes(lmFit(t(d[, -1]), cbind(1, d[, 1])))
  cat(sum(p.adjust(fit$p.value[, 2], "BH")[1:100] < 0.05), "") }"""


def limma():
    """Under limma's own model: 2,000 features with variances from its prior; 100 are shifted."""
    rows, rng = [], np.random.default_rng(SEED)
    for sizes, shift in [((3, 3), 4), ((5, 5), 2.5), ((15, 45), 1), ((30, 30), 0.9)]:
        first, ours, false, files = np.arange(sum(sizes)) < sizes[0], [], [], []
        with tempfile.TemporaryDirectory() as folder:
            for run in range(RUNS):
                X = rng.normal(size=(len(first), 2000))
                X[first, :100] += shift * rng.choice([-1, 1], 100)
                X = (X * np.sqrt(4 / rng.chisquare(4, 2000))).round(3)
                listed = (ms.independence_test(X, first)["q_value"] < 0.05).to_numpy()
                ours.append(listed[:100].sum())
                false.append(listed[100:].sum() / max(listed.sum(), 1))
                files.append(f"{folder}/{run}.bin")
                np.c_[first, X].tofile(files[-1])
            theirs = np.array(
                subprocess.check_output(["Rscript", "-e", LIMMA, *files]).split(), float
            )
        error = claims.mean_error(ours - theirs) / theirs.mean()
        claims.at_least(f"limma's finds, {sizes}", np.mean(ours) / theirs.mean(), 0.98, error=error)
        rows.append(
            [
                f"{sizes[0]} + {sizes[1]}",
                f"{np.mean(ours):.1f}",
                f"{theirs.mean():.1f}",
                *shares([np.mean(ours) / theirs.mean(), np.mean(false)]),
            ]
        )
    print_table(
        ["Samples", "True features found", "By limma", "Ratio", "False discovery rate"], rows
    )


def stable_causes(design, rng):
    study, true = design(rng)
    found = ms.temporal.stability(**study, permutations=0, seed=rng.integers(2**32))
    named = [set(found.equivalents[pick]) for pick in found.stable]
    held = (
        np.mean([any(cause in members for members in named) for cause in true]) if true else np.nan
    )
    return held, any(true.isdisjoint(members) for members in named)


def stable():
    cases = dict(list(POWER.items())[:3])
    cases["Three causes in blocks with r = 0.9"] = partial(d.causes, count=3, modules=0.9)
    cases["Noise"] = d.groups
    rows, runs = [], RUNS // 3
    for name, design in cases.items():
        held, false = np.mean(repeat(partial(stable_causes, design), runs, seed=SEED), axis=0)
        if name != "Noise":
            at_least(f"{name}, stable", held, 0.88, runs=runs)
        at_most(f"{name}, a false stable set", false, 0.04, runs=runs)
        rows.append([name, *shares([held, false])])
    print_table(["Design", "Causes in a stable set", "A false stable set"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (power, nulls, real, sets, limma, stable)}
    for part in [name for name in parts if name in sys.argv] or parts:
        parts[part]()
    claims.finish()
