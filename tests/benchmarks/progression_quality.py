"""False claims, power and error rates: python tests/benchmarks/progression_quality.py [RUNS]."""

import sys

import claims
import numpy as np
import pandas as pd

import markersift as ms
from markersift import trees

SHAPES = [(200, 8), (500, 25), (3000, 12)]
BURDENS = {
    "Burden multiplies probabilities (gamma)": lambda rng, m, rates: (
        rates * rng.gamma(2, 0.5, (m, 1))
    ),
    "The same, log-normal": lambda rng, m, rates: rates * rng.lognormal(-0.3, 0.8, (m, 1)),
    "Eight times the rate in 15% of samples": lambda rng, m, rates: (
        rates * np.where(rng.random((m, 1)) < 0.15, 2, 0.25)
    ),
    "Burden multiplies hazards": lambda rng, m, rates: (
        1 - np.exp(-2 * rates * rng.exponential(1, (m, 1)))
    ),
}
# From docs/trees.md: the share of runs with a false claim; the means and standard deviations of the
# estimates of two error rates; and the held-out log-likelihoods of the four models.
SHUFFLED, BURDENED = 0.045, 0.015
ERROR_RATES = {(0.05, 0.15): [(0.051, 0.003), (0.148, 0.009)]}
HELD_OUT = {
    "lung_msk": (-4.30, -4.20, -4.14, -3.93),
    "breast": (-6.06, -5.80, -5.85, -5.62),
    "colorectal": (-6.69, -5.88, -6.01, -5.68),
    "renal": (-5.79, -5.19, -5.42, -5.02),
}


def claims_anything(events):
    """An order or a link is claimed only for a related pair, so the pairs decide."""
    return (trees.pair_tests(events).relation != "").any()


def false_claims(rng, runs):
    print("| No relation | Table | Runs with any claim |\n|---|---|---|")
    for name in ["lung", "lung_tcga", "lung_msk", "hiv_zidovudine", "breast", "glioblastoma"]:
        cells = ms.load_dataset(name).features.to_numpy()
        share = np.mean([claims_anything(rng.permuted(cells, axis=0)) for _ in range(runs)])
        print(f"| Shuffled within columns | {name} | {share:.1%} |")
        error = claims.share_error(SHUFFLED, runs)
        claims.at_most(f"false claims, shuffled {name}", share, SHUFFLED, error=error)
    for name, probabilities in BURDENS.items():
        for m, n in SHAPES:
            rates = rng.uniform(0.03, 0.4, (runs, n))
            tables = (rng.random((m, n)) < probabilities(rng, m, row) for row in rates)
            share = np.mean([claims_anything(table) for table in tables])
            print(f"| {name} | {m} x {n} | {share:.1%} |")
            error = claims.share_error(BURDENED, runs)
            claims.at_most(f"false claims, {name}, {m} x {n}", share, BURDENED, error=error)


def orders(rng, runs):
    print("\n| Samples | True edges claimed | Claimed orders that are true |\n|---|---|---|")
    for samples in (200, 1000):
        edges = right = claimed = 0
        for _ in range(runs):
            setting = trees.Setting(samples=samples, noise_events=12, error=0.02)
            events, truth = trees.simulate_events(setting, seed=rng)
            selected = ms.select_events(events, method="linked").selected
            found = (
                trees.bootstrap_tree(events[selected], draws=200).orders(events).query("claimed")
            )
            edges += sum(parent is not None for parent in truth.parent.values())
            right += sum(truth.parent.get(child) == up for child, up in found.parent.items())
            claimed += len(found)
        print(f"| {samples} | {right / edges:.0%} | {right / claimed:.1%} |")


def error_rates(rng, runs):
    print("\n| Planted rates, 2,000 x 8 | Mean estimates | Standard deviations |\n|---|---|---|")
    for rates in [(0.01, 0.05), (0.05, 0.15), (0.1, 0.2)]:
        found = []
        for _ in range(runs):
            tree = trees.random_tree(8, edge_range=(0.4, 0.8), seed=rng)
            noisy = trees.TreeWithErrors(tree.parent, tree.probability, (), *rates)
            found.append(ms.fit_tree(noisy.sample(2000, seed=rng), errors="fit").error_rates)
        print(f"| {rates} | {np.mean(found, 0).round(3)} | {np.std(found, 0).round(3)} |")
        for estimates, (mean, sd) in zip(
            np.transpose(found), ERROR_RATES.get(rates, []), strict=False
        ):
            error = sd / np.sqrt(runs)  # that of a standard deviation is a little smaller
            claims.close_to("error rate", estimates.mean(), mean, error=error, rounding=0.0005)
            claims.close_to("its spread", estimates.std(), sd, error=error, rounding=0.0005)


def held_out():
    names = ["lung_msk", "breast", "colorectal", "renal", "hiv_zidovudine"]
    tables = {name: trees.compare_models(ms.load_dataset(name).features) for name in names}
    print(f"\n{pd.DataFrame({n: t.log_likelihood for n, t in tables.items()}).T.round(2)}")
    for name, documented in HELD_OUT.items():
        measured = tables[name].log_likelihood
        for model, stated in zip(measured.index, documented, strict=True):
            claims.close_to(f"held out, {name}, {model}", measured[model], stated, rounding=0.005)


def main(runs=200):
    false_claims(np.random.default_rng([5309, 1]), runs)
    orders(np.random.default_rng([5309, 2]), runs // 2)
    error_rates(np.random.default_rng([5309, 3]), runs // 4)
    held_out()
    claims.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
