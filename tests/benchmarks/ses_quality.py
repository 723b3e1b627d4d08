"""Calibration of the tests and the guard, and the power that is left.

    python tests/benchmarks/ses_quality.py [RUNS] [JOBS]

The runs on `flu_brain` and `liver_toxicity` need `markersift fetch` first.
"""

import sys
from functools import partial
from itertools import product

import claims
import numpy as np

import markersift as ms
from markersift.evidence.parallel import repeat
from markersift.temporal.simulation import SCENARIOS

REJECTED = (0.043, 0.065)  # the range of true nulls rejected at 5%, from docs/ses.md
EMPTY = 0.92  # there too, a false pick comes in at most 8% of runs
CAUSES_FOUND, FALSE_PICKS = 2.75, 0.2  # the guard's goals
REAL = {"flu_brain": {"min_count": 0}, "liver_toxicity": {}, "flu_challenge": {}}
TESTS = {
    "temporal-longitudinal": ["mixed", "gee", "gee_ar1"],
    "temporal-distinct": ["linear"],
    "static-longitudinal": ["discriminant"],
    "static-distinct": ["discriminant"],
}


def simulate(scenario, rng, **design):
    return ms.temporal.simulate(scenario, seed=rng.integers(2**32), **design)


def run_ses(study, **options):
    return ms.ses(study.X, study.y, time=study.time, subject=study.subject, **options)


def null_rejections(scenario, test, subjects, given, rng):
    """The share of true nulls rejected at 5%; NaN where no degrees of freedom remain."""
    missed = rng.choice([0, 0.15])
    design = {"subjects": subjects, "times": range(4), "features": 100, "missed": missed}
    study = simulate(scenario, rng, effect=0, **design)
    options = {"time": study.time, "subject": study.subject, "test": test}
    try:
        table = ms.independence_test(study.X, study.y, given=study.X.columns[:given], **options)
    except ms.InputError:
        return np.nan
    paper_p = table["published_p"]
    return (paper_p <= 0.05).mean()


def noise_is_empty(scenario, rng):
    subjects = 12 if scenario.endswith("longitudinal") else 30
    study = simulate(scenario, rng, effect=0, subjects=subjects, features=2000, missed=0.1)
    return not run_ses(study, seed=rng.integers(2**32)).selected


def shuffled_is_empty(study, expressed, rng):
    """A random gene's values, moved within time points or between subjects, as the target."""
    gene = study.X.iloc[:, rng.choice(expressed)]
    if study.subject is None:
        y = gene.groupby(study.time).transform(rng.permutation)
    else:
        courses = gene.groupby([study.subject, study.time]).mean().unstack()
        courses = courses.interpolate(axis=1, limit_direction="both")
        courses.index = rng.permutation(courses.index)
        y = courses.stack().loc[list(zip(study.subject, study.time, strict=True))]
    others = study.X.drop(columns=gene.name)
    options = {"time": study.time, "subject": study.subject, "seed": rng.integers(2**32)}
    return not ms.ses(others, y.to_numpy(), **options).selected


def picks(guard, rng):
    study = simulate("temporal-distinct", rng, subjects=100, features=10_000)
    selected = set(run_ses(study, guard=guard).selected)
    return len(selected & set(study.causes)), len(selected - set(study.causes))


def check_null_rejections(run, runs):
    for scenario, tests in TESTS.items():
        for test in tests:
            rates = []
            for subjects, given in product([8, 12, 25], range(4)):
                shares = run(partial(null_rejections, scenario, test, subjects, given), runs)
                rates.append(np.mean(shares))
                if np.isnan(rates[-1]):  # too few subjects for so many terms
                    continue
                name = (
                    f"true nulls rejected, {test}, {scenario}, {subjects} subjects, {given} given"
                )
                claims.at_least(name, rates[-1], REJECTED[0], error=claims.mean_error(shares))
                claims.at_most(name, rates[-1], REJECTED[1], error=claims.mean_error(shares))
            span = f"{np.nanmin(rates):.1%} to {np.nanmax(rates):.1%}"
            print(f"| True nulls rejected by `{test}`, {scenario} | {span} | 3.5% to 7.5% |")


def check_empty(name, is_empty):
    share = np.mean(is_empty)
    print(f"| {name} | {share:.1%} | {EMPTY:.0%} |")
    claims.at_least(name, share, EMPTY, error=claims.share_error(EMPTY, len(is_empty)))


def main(runs=300, jobs=2):
    run = partial(repeat, seed=2027, jobs=jobs)
    print("| Check | Measured | Goal |\n|---|---|---|")
    check_null_rejections(run, runs // 3)
    for scenario in SCENARIOS:
        is_empty = run(partial(noise_is_empty, scenario), runs)
        check_empty(f"Nothing selected on noise, {scenario}", is_empty)
    for name, options in REAL.items():
        study = ms.data.load_study(name, **options)
        expressed = np.flatnonzero(study.X.median() > study.X.min())
        is_empty = run(partial(shuffled_is_empty, study, expressed), runs)
        check_empty(f"Nothing selected on shuffled `{name}`", is_empty)
    for guard, goal in [(True, f"{CAUSES_FOUND}, {FALSE_PICKS}"), (False, "")]:
        found, false = np.transpose(run(partial(picks, guard), runs))
        measured = f"{found.mean():.2f}, {false.mean():.2f}"
        print(f"| Causes of 3 found, false picks, `{guard=}` | {measured} | {goal} |")
        if guard:
            claims.at_least("causes", found.mean(), CAUSES_FOUND, error=claims.mean_error(found))
            claims.at_most("false picks", false.mean(), FALSE_PICKS, error=claims.mean_error(false))
    claims.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
