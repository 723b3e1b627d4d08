"""What each statistical constant buys: python tests/benchmarks/constants_quality.py

Each design is run with a constant as it is and switched off, on the same simulated studies. The
benchmark fails unless the loss is clearly lower with it. Constants that decide a single case have
a quick test instead.
"""

import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import claims
import numpy as np
from threadpoolctl import threadpool_limits

import markersift as ms
from markersift.core.moderation import moderate

sys.path.insert(0, str(Path(__file__).parents[1] / "temporal"))
import designs as d
import untidy as u

SEED = 2027


def false_pick(design, rng):
    study, true = design(rng)
    return bool(set(ms.ses(**study).selected) - true)


def false_subset(design, rng):
    return bool(ms.farms(**design(rng)[0]).selected)


def false_list(design, rng):
    return ms.independence_test(**design(rng)[0])["q_value"].min() < 0.05


def as_chi_squares(ratios, df):
    return moderate(ratios, np.full(len(ratios), df))


def missed(design, rng):
    study, true = design(rng)
    return not true <= set(ms.ses(**study).selected)


def held_out_error(design, method, rows, rng):
    X, y = design(rng)
    predicted = np.asarray(method(X[:rows], y[:rows]).predict(X[rows:]))
    return np.mean((predicted - y[rows:]) ** 2) / y[rows:].var()


def noisy_batch(rng):
    """In one batch the target is noisier, and so are a few of the features."""
    batch = np.arange(60) < 15
    X, y = rng.normal(size=(60, 60)), rng.normal(size=60) * np.where(batch, 5, 1)
    X[batch, :5] *= 4
    return d.with_forced({"X": X, "y": y}, batch=batch), set()


def noisy_third(rng):
    """An unnamed third of the samples are noisier, in the target and in a few features."""
    X, y = rng.normal(size=(60, 5)), rng.normal(size=60)
    X[:20] *= 2
    y[:20] *= 4
    return {"X": X, "y": y}, set()


def level_in_specimens(rng):
    study, _ = d.specimens(rng)
    study["X"][:40, 0] += 1.1
    return study, {0}


def level_in_courses(rng):
    return d.courses(rng, offset=2, features=100)[0], {1}


def one_process(rng, markers=10, features=1000):
    """Some features reflect one process, which drives the outcome."""
    process, X = rng.normal(size=500), rng.normal(size=(500, features))
    X[:, :markers] += 0.7 * process[:, None]
    return X, process + rng.normal(0, 0.5, 500)


def masked_causes(rng, causes=12, features=300, masking=2):
    """Shared noise hides each cause, so that they show only together."""
    X = rng.normal(size=(500, features))
    y = X[:, :causes] @ np.resize([1, -1], causes) + rng.normal(size=500)
    return X + masking * rng.normal(size=(500, 4)) @ rng.normal(size=(4, features)), y


def false_panel(design, rng):
    return bool(ms.panel(**design(rng)[0]).selected)


def count_of_rows(projection):
    return len(projection.problem.folds)


def empty_panel_on_masked_causes(rng):
    X, y = masked_causes(rng, causes=6, features=20, masking=4)
    return not ms.panel(X[:60], y[:60]).selected


def size_for_two_causes(rng):
    study, _ = d.causes(rng, rows=40, features=100, count=2, effect=0.7)
    return len(ms.panel(**study).selected)


def range_of_sizes(rng):
    X, y = one_process(rng, markers=15, features=200)
    return np.ptp([len(ms.panel(X[:40], y[:40], seed=seed).selected) for seed in range(6)])


ONE_CAUSE = partial(false_pick, partial(d.causes, rows=60, features=100))
ONE_MARKER = partial(false_pick, partial(d.groups, shifted=1, features=100))
CAUSES_IN_MODULES = partial(
    false_pick, partial(d.causes, rows=60, features=100, count=3, modules=0.5)
)
MARKER_IN_MODULE = partial(
    false_pick, partial(d.groups, shifted=1, features=100, modules=0.8, shift=3)
)
PROCESS_ERROR = partial(held_out_error, one_process, ms.predictor, 80)
MASKED_ERROR = partial(held_out_error, masked_causes, ms.predictor, 120)
PANEL_ERROR = partial(
    held_out_error, partial(one_process, markers=40), partial(ms.panel, size=15), 50
)
IN_A_CLASS_OF_FOUR = partial(false_pick, partial(d.groups, sizes=(4, 30), features=1000, own=0.6))
PANEL_ON_NOISE = partial(false_panel, partial(d.groups, features=50))
PANEL_ON_A_NOISY_CLASS = partial(false_panel, u.noisy_class)
PANEL_ON_OWN_RATIOS = partial(
    false_panel, partial(d.groups, sizes=(15, 45), features=1000, own=0.6)
)
LIST_FOR_TWO_CASES = partial(false_list, partial(d.groups, sizes=(2, 30), features=1000, own=0.3))
LIST_FOR_FIVE_CASES = partial(false_list, partial(d.some_spread_out, sizes=(5, 40)))
PANEL_ON_FOUR_CASES = partial(false_panel, partial(d.groups, sizes=(4, 30), features=1000, own=0.6))
PANEL_ON_NOISY_SUBJECTS = partial(false_panel, u.noisy_subjects)

# The constant or step, the value that switches it off, the loss, and the runs.
CONSTANTS = [
    ("temporal.guarded.search.LISTING_SHARE", 1, ONE_MARKER, 4000),
    ("temporal.guarded.search.EVERYONE_SHARE", 1, ONE_CAUSE, 1500),
    ("temporal.guarded.search.NEAR_MISS", 1e-9, CAUSES_IN_MODULES, 600),
    ("temporal.guarded.search.OWN_LEVEL_FOR_CLASSES", 0.05, MARKER_IN_MODULE, 200),
    ("temporal.guarded.questions.MOST_CATEGORIES", 0, partial(false_pick, noisy_batch), 300),
    ("temporal.guarded.questions.LEVEL_SHARE", 0.15, partial(missed, level_in_specimens), 100),
    ("temporal.guarded.questions.PEAK_HANDICAP", 1, partial(missed, level_in_courses), 500),
    ("core.weights.OUTER_SHARE", 0, partial(false_subset, noisy_third), 2000),
    ("prediction.blend.POWERS_ALONE", 1, PROCESS_ERROR, 60),
    ("prediction.blend.POWERS_IN_RIDGE", 1, MASKED_ERROR, 60),
    ("prediction.projection.PENALTY", 1e-6, PANEL_ERROR, 60),
    ("prediction.size.LEVEL_WITHOUT_GAIN", 1, PANEL_ON_NOISE, 100),
    ("prediction.size.NOISE_POWER", 1, PANEL_ON_A_NOISY_CLASS, 1000),
    ("prediction.size._ratio_of_leading", lambda *_: 1, PANEL_ON_OWN_RATIOS, 300),
    ("prediction.size._own_spread", lambda *_: 1, PANEL_ON_FOUR_CASES, 400),
    ("prediction.size.LEADING_POWER", 1, PANEL_ON_OWN_RATIOS, 1600),
    ("core.moderation._moderate_ratios", as_chi_squares, LIST_FOR_TWO_CASES, 600),
    ("core.spreads.MOST_LOST_DF", 0, LIST_FOR_FIVE_CASES, 300),
    ("prediction.size._effective_units", count_of_rows, PANEL_ON_NOISY_SUBJECTS, 1000),
    ("temporal.guarded.flips.Flips.centred", lambda _, columns: columns, IN_A_CLASS_OF_FOUR, 1200),
    ("subsets.guard.SET_POWER", 0, partial(false_subset, d.pairs), 1200),
    ("prediction.size.DOUBLING_GAIN", 1e9, empty_panel_on_masked_causes, 200),
    ("prediction.size.LEAST_TOLERANCE", 0, size_for_two_causes, 200),
    ("prediction.size.MOST_DEALS", 1, range_of_sizes, 40),
]


def losses(loss, runs):
    return np.array([loss(np.random.default_rng([SEED, run])) for run in range(runs)], dtype=float)


if __name__ == "__main__":
    print("| Constant | Loss with it | Without |")
    for name, off, loss, runs in CONSTANTS:
        with threadpool_limits(1):
            with_it = losses(loss, runs)
            with patch(f"markersift.{name}", off):
                without = losses(loss, runs)
        print(f"| {name} | {with_it.mean():.3f} | {without.mean():.3f} |", flush=True)
        gains = without - with_it
        in_errors = gains.mean() / (claims.mean_error(gains) or np.nan)
        claims.at_least(f"{name}, gain in standard errors", in_errors, claims.STANDARD_ERRORS)
    claims.finish()
