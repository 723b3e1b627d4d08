"""FARMS's BIC against its rivals', and what the default selects from noise and from a known truth.

    python tests/benchmarks/farms_quality.py [FIRST_SEED] [RUNS]

Needs the `benchmark` extra and `markersift fetch hiv_resistance`.
"""

import sys

import claims
import numpy as np
import pandas as pd
from farms_speed import COHORT, abess, studies

from markersift import farms
from markersift.core.roles import as_study
from markersift.data import load_cohort
from markersift.subsets import cross_validate, simulate_cohort, stepwise

# From docs/farms.md.
BETTER = {"abess": 27, "stepwise": 12, "published": 9}  # the studies in which our BIC is lower
EMPTY = {"Gaussian": 0.987, "any other": 0.97}
EMPTY_BY_OUTCOME = {
    "two classes": 0.995,
    "survival": 1.0,
    "40% censored": 1.0,
    "three rows a subject": 0.97,
}
TRUE_AND_FALSE = {"default": (5.5, 0.3), "BIC": (8.4, 5.6)}
SETS_WITH_A_CAUSE = 0.97
SECOND_COHORT = {"R2 in a second cohort": 0.14, "R2 held out in the first": 0.11}


def claim_share(name, flags, documented):
    error = claims.share_error(documented, len(flags))
    claims.at_least(name, np.mean(flags), documented, error=error)


def bic(X, y):
    """From plain least squares, so that no method grades itself."""
    matrix, n = np.column_stack([np.ones(len(y)), X]), len(y)
    slopes, _, rank, _ = np.linalg.lstsq(matrix, y)
    rss = np.sum((y - matrix @ slopes) ** 2)
    return n * np.log(2 * np.pi * rss / n) + n + (rank + 1) * np.log(n)


def against_rivals(seed):
    results = {}
    for group, X, y in studies(seed):
        chosen = {
            "ours": farms(X, y, criterion="bic").selected,
            "abess": X.columns[abess(X.to_numpy(dtype=float), y.to_numpy()).coef_ != 0],
            "stepwise": stepwise(X, y, criterion="bic").selected,
            "published": farms(X, y, criterion="bic", search="published").selected,
        }
        results.setdefault(group, []).append({name: bic(X[c], y) for name, c in chosen.items()})
    for group, rows in results.items():
        table = pd.DataFrame(rows)
        for rival in table.columns[1:]:
            gap = table[rival] - table["ours"]
            print(
                f"| BIC, {group} | {table['ours'].mean():.2f} | {rival} {table[rival].mean():.2f} "
                f"| better {(gap > 1e-6).sum()}, worse {(gap < -1e-6).sum()} | never worse |"
            )
    table = pd.DataFrame([row for rows in results.values() for row in rows])
    for rival, documented in BETTER.items():
        gap = table[rival] - table["ours"]
        claims.at_most(f"studies with a worse BIC than {rival}", (gap < -1e-6).sum(), 0)
        claim_share(f"share with a better BIC than {rival}", gap > 1e-6, documented / len(table))


def null_outcomes(y, rng):
    n = len(y)
    return {
        "Gaussian": (rng.normal(size=n), 95),
        "permuted": (rng.permutation(y), 95),
        "10% under a detection limit": (np.maximum(rng.normal(size=n), -1.28), 90),
        "30% under a detection limit": (np.maximum(rng.normal(size=n), -0.52), 90),
        "t(5)": (rng.standard_t(5, n), 90),
    }


def null_designs(seed):
    for subjects, durban in [(867, 631), (236, 0)]:
        table = pd.read_csv(COHORT.with_name(f"cohort_{subjects}.csv.gz"))
        yield f"cohort_{subjects}", table.filter(like="OLP"), table["y"]
        cohort = load_cohort(simulate_cohort(durban=durban, seed=seed).table)
        yield f"simulated {subjects}", cohort.X[cohort.blocks["peptides"]], cohort.y


def on_noise(seed, draws):
    rng = np.random.default_rng(seed)
    for name, X, y in null_designs(seed):
        X, empty = X.to_numpy(dtype=float), {}
        for _ in range(draws):
            for kind, (noise, goal) in null_outcomes(y, rng).items():
                unguarded = not farms(X, noise, guard=False).selected
                # The guard only ever looks at a model that is not empty.
                guarded = unguarded or not farms(X, noise).selected
                empty.setdefault((kind, goal), []).append([guarded, unguarded])
        for (kind, goal), flags in empty.items():
            ours, plain = 100 * np.mean(flags, axis=0)
            print(f"| empty, {name}, {kind} | {ours:.1f}% | no guard {plain:.1f}% | | {goal}% |")
            documented = EMPTY.get(kind, EMPTY["any other"])
            claim_share(f"empty, {name}, {kind}", np.array(flags)[:, 0], documented)


def on_planted_truth(seed):
    counts, sets, holds = {}, [], []
    for simulated in (simulate_cohort(seed=seed + i) for i in range(30)):
        cohort, truth = load_cohort(simulated.table), set(simulated.effects.index)
        for name, options in [
            ("default", {}),
            ("no guard", {"guard": False}),
            ("BIC", {"criterion": "bic"}),
        ]:
            found = set(farms(cohort.X, cohort.y, forced=cohort.forced, **options).selected)
            counts.setdefault(name, []).append([len(found & truth), len(found - truth)])
        sets += farms(cohort).equivalents.values()
        holds += [not truth.isdisjoint(members) for members in sets[len(holds) :]]
    size = np.median(list(map(len, sets)))
    print(f"| equivalent sets with a cause | {np.mean(holds):.0%}, median size {size:g} | | | |")
    claim_share("equivalent sets with a cause", holds, SETS_WITH_A_CAUSE)
    for name, pairs in counts.items():
        true, false = np.mean(pairs, axis=0)
        print(f"| joint model, 10 planted, {name} | {true:.1f} true, {false:.1f} false | | | |")
    for name, (true, false) in TRUE_AND_FALSE.items():
        trues, falses = np.transpose(counts[name])
        claims.at_least(f"true, {name}", trues.mean(), true, error=claims.mean_error(trues))
        claims.at_most(f"false, {name}", falses.mean(), false, error=claims.mean_error(falses))


def on_other_outcomes(seed, draws):
    """What is selected from noise; and the estimate of an effect of 1 with 40% under a limit."""
    rng, found = np.random.default_rng(seed), {}
    X = pd.read_csv(COHORT.with_name("cohort_236.csv.gz")).filter(like="OLP").to_numpy(dtype=float)
    n, cause = len(X), np.abs(X.mean(axis=0) - 0.2).argmin()
    visits = np.repeat(np.arange(n // 3), 3)
    for _ in range(draws):
        times, ends = rng.exponential(1, n), rng.exponential(2, n)
        loads = as_study(X, np.maximum(rng.normal(size=n), -0.25), kind="censored")
        repeated = rng.normal(size=n)[visits] + 0.5 * rng.normal(size=len(visits))
        for name, fit in {
            "two classes": farms(X, rng.random(n) < 0.3),
            "survival": farms(X, np.minimum(times, ends), event=times < ends),
            "40% censored": farms(loads),
            "three rows a subject": farms(X[visits], repeated, subject=visits),
        }.items():
            found.setdefault(f"share empty, {name}", []).append(not fit.selected)
        y = np.maximum(X[:, cause] + rng.normal(size=n), -0.07)
        for kind in ("censored", "numeric"):
            fit = farms(as_study(X[:, [cause]], y, kind=kind), size=1)
            found.setdefault(f"effect of 1, fitted as {kind}", []).append(fit.effects.iloc[0])
    for name, values in found.items():
        print(f"| {name} | {np.mean(values):.3f} | | | |")
    for name, documented in EMPTY_BY_OUTCOME.items():
        claim_share(f"empty, {name}", found[f"share empty, {name}"], documented)


def in_a_second_cohort(seed):
    """Half of a simulated cohort is fitted; the other half is read like it, as a file would be."""
    pairs = []
    for table in (simulate_cohort(lima=472, durban=1262, seed=seed + i).table for i in range(10)):
        first = load_cohort(table[::2])
        model = farms(first).model
        second = load_cohort(table[1::2], like=model)
        r2 = 1 - np.mean((model.predict(second.X) - second.y) ** 2) / second.y.var()
        pairs.append([r2, cross_validate(first).r2])
    print(
        "| R2 in a second cohort | {:.3f} | held out {:.3f} | | |".format(*np.mean(pairs, axis=0))
    )
    for (name, documented), values in zip(SECOND_COHORT.items(), np.transpose(pairs), strict=True):
        error = claims.mean_error(values)
        claims.close_to(name, values.mean(), documented, error=error, rounding=0.005)


def main(seed=1000, runs=300):
    print("| job | ours | peer | ratio | goal |\n|---|---|---|---|---|")
    against_rivals(seed)
    on_planted_truth(seed)
    on_noise(seed, runs)
    on_other_outcomes(seed, 2 * runs // 3)
    in_a_second_cohort(seed)
    claims.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
