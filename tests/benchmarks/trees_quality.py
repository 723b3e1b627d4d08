"""The goals of the event selectors: python tests/benchmarks/trees_quality.py [SEED] [RUNS]."""

import sys
from dataclasses import replace

import claims
import numpy as np
import pandas as pd

from markersift import trees
from markersift.trees import Setting, paper_settings, simulate_selectors

NOISE_RANGES = [(0, 0.2), (0.2, 0.4), (0, 0.5), (0.3, 0.5)]
OUTSIDE = {
    number: Setting(true_events=10, samples=200, noise_events=40, noise_range=rates)
    for number, rates in enumerate(NOISE_RANGES, start=1)
}
# Flipping the cells of an independent event only moves its rate.
ALL_FLIPPED = {
    number: replace(setting, noise_range=tuple(0.1 + 0.8 * rate for rate in setting.noise_range))
    for number, setting in paper_settings(error=0.1).items()
}
DESIGNS = {
    "The paper's eight settings": (paper_settings(), "0.32"),
    "1% measurement error": (paper_settings(error=0.01), "below the ten"),
    "10% measurement error": (paper_settings(error=0.1), "0.55"),
    "10%, in the noise events too": (ALL_FLIPPED, "0.55"),
    "10 true and 40 noise events, 200 samples": (OUTSIDE, "below the ten"),
}
# From docs/trees.md: the mean L1 distances of auto, the best of the ten and the true events; the
# share of runs in which auto keeps something without a tree; and its scores from 0.5 to 0.9.
DISTANCES = {
    "The paper's eight settings": (0.285, 0.647, 0.152),
    "10% measurement error": (0.488, 0.728, 0.288),
    "10 true and 40 noise events, 200 samples": (0.291, 0.538, 0.162),
}
ANY_KEPT, ANY_KEPT_LONG_TAILED = 0.06, 0.13
MIDDLE_SCORE, MIDDLE_TRUE = 0.73, 0.72


def told_the_noise(study):
    """The best method, and its mean L1, if it may pick a threshold for each range of noise."""
    ranges = pd.Series({label: str(s.noise_range) for label, s in study.settings.items()})
    groups = ranges.groupby(ranges).groups.values()
    means = sum(study.only(group).best_thresholds()["mean"] for group in groups) / len(groups)
    return means[list(trees.PAPER_METHODS)].agg(["idxmin", "min"])


def compare(seed, runs):
    print("| Design | auto | Best of the ten | Told the noise | True events | Goal |")
    print("|---|---|---|---|---|---|")
    for name, (settings, goal) in DESIGNS.items():
        study = simulate_selectors(settings, replicates=runs, seed=seed)
        best = study.best_thresholds()
        rival = best.loc[list(trees.PAPER_METHODS)].sort_values("mean").iloc[0]
        told, auto = told_the_noise(study), best.loc["auto"]
        print(
            f"| {name} | {auto['mean']:.3f} ({auto.standard_error:.3f}) "
            f"| {rival['mean']:.3f} ({rival.selector}) | {told['min']:.3f} ({told['idxmin']}) "
            f"| {best.loc['true events', 'mean']:.3f} | {goal} |"
        )
        rows = {"auto": auto, "best of the ten": rival, "true events": best.loc["true events"]}
        for (method, row), stated in zip(rows.items(), DISTANCES.get(name, []), strict=False):
            error = row.standard_error
            claims.close_to(f"{name}, {method}", row["mean"], stated, error=error, rounding=0.0005)


def no_tree(rng, runs):
    """How often auto finds something in events that have no tree."""

    def burdened(samples, events):
        return rng.uniform(0.02, 0.15, events) * np.where(rng.random((samples, 1)) < 0.15, 4, 0.5)

    rates = {
        "uniform to 0.2": lambda _, events: rng.uniform(0, 0.2, events),
        "uniform to 0.5": lambda _, events: rng.uniform(0, 0.5, events),
        "long-tailed": lambda _, events: rng.beta(0.7, 15, events),
        "8 times higher in 15% of samples": burdened,
    }
    print("\n| Rates of the events | Samples x events | Any kept | Mean kept |\n|---|---|---|---|")
    for name, draw in rates.items():
        for shape in [(200, 26), (500, 78)]:
            tables = (rng.random(shape) < draw(*shape) for _ in range(runs))
            kept = np.array([len(trees.select_events(table).selected) for table in tables])
            print(f"| {name} | {shape[0]} x {shape[1]} | {kept.astype(bool).mean():.1%} ", end="")
            print(f"| {kept.mean():.2f} |")
            stated = ANY_KEPT_LONG_TAILED if name == "long-tailed" else ANY_KEPT
            error = claims.share_error(stated, runs)
            claims.at_most(f"any kept, {name}, {shape}", np.mean(kept > 0), stated, error=error)


def calibration(rng, runs):
    """Are auto's scores probabilities, and do the intervals cover the true edge probabilities?"""
    scores, covered = [], []
    for setting in paper_settings().values():
        for _ in range(runs):
            events, truth = trees.simulate_events(setting, seed=rng)
            table = trees.select_events(events).table
            scores.append(table.assign(true=table.index.isin(truth.parent)))
            edges = trees.bootstrap_tree(events[list(truth.parent)], draws=1).edges
            covered += [
                edge.low <= truth.probability[edge.Index] <= edge.high
                for edge in edges.itertuples()
                if edge.parent == truth.parent[edge.Index]
            ]
    scores = pd.concat(scores, ignore_index=True)
    bins = pd.cut(scores.score, [0, 0.1, 0.5, 0.9, 1], include_lowest=True)
    print("\n| Score | Events | Mean score | Share that are true events |\n|---|---|---|---|")
    for span, rows in scores.groupby(bins):
        print(f"| {span} | {len(rows)} | {rows.score.mean():.3f} | {rows.true.mean():.3f} |")
    print(f"\n95% intervals cover {np.mean(covered):.1%} of {len(covered)} correctly found edges.")
    middle = scores[scores.score.between(0.5, 0.9, inclusive="right")]
    for column, stated in {"score": MIDDLE_SCORE, "true": MIDDLE_TRUE}.items():
        values, name = middle[column], f"mean `{column}` at scores from 0.5 to 0.9"
        claims.close_to(
            name, values.mean(), stated, error=claims.mean_error(values), rounding=0.005
        )


def main(seed=8151, runs=400):
    compare(seed, runs)
    no_tree(np.random.default_rng([seed, 1]), runs)
    calibration(np.random.default_rng([seed, 2]), runs // 2)
    claims.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
