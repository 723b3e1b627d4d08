"""The defaults on untidy studies: python tests/benchmarks/defaults_quality.py [PART...] [RUNS].

The parts are designs, risk, taxa, courses, sizes, empty and membership. `taxa` and `sizes` read
files under MARKERSIFT_DATA. The figures are those of docs/untidy-data.md and docs/prediction.md.
"""

import json
import os
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import claims
import numpy as np
import pandas as pd
import rdata
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import markersift as ms
from markersift.core.checks import InputError
from markersift.evidence.parallel import repeat

sys.path.insert(0, str(Path(__file__).parents[1] / "temporal"))
import designs as d
import untidy as u

RUNS = int(next((word for word in sys.argv if word.isdigit()), 400))
SEED = int(os.environ.get("SEED", 2027))
DATA = Path(os.environ.get("MARKERSIFT_DATA", "."))
MOST_FALSE, LEAST_FOUND, MOST_FDR, MOST_NOT_EMPTY = 0.08, 0.85, 0.10, 0.10

at_most = partial(claims.share_at_most, runs=RUNS)
at_least = partial(claims.share_at_least, runs=RUNS)

DESIGNS = {
    "A marker in another unit": u.troponin,
    "A decimal point dropped": u.dropped_point,
    "Four of them": partial(u.dropped_point, slips=4),
    "One in a study of 6 + 6": partial(u.dropped_point, size=6, shift=4),
    "One dropped in the target": u.slip_in_target,
    "A log-normal marker": u.skewed_marker,
    "The same among log-normal features": partial(u.skewed_marker, skewed=20),
    "A marker with a long lower tail": u.saturating_marker,
    "A marker that only its tail shows": u.tail_marker,
    "An extreme sample, 40 x 30": u.extreme_sample,
    "40 x 5": partial(u.extreme_sample, features=5),
    "40 x 49": partial(u.extreme_sample, features=49),
    "200 x 20": partial(u.extreme_sample, rows=200, features=20),
    "300 x 100": partial(u.extreme_sample, rows=300, features=100),
    "Two of them": partial(u.extreme_sample, samples=2),
    "Four, in 100 x 30": partial(u.extreme_sample, rows=100, samples=4),
    "Four, in 60 x 500": partial(u.extreme_sample, rows=60, features=500, samples=4),
    "One, beside a cause": partial(u.extreme_sample, cause=1),
    "A small class three times as noisy": u.noisy_class,
    "The same with three features": partial(u.noisy_class, features=3),
    "Five times, in 1,000 features": partial(d.groups, sizes=(15, 45), features=1000, ratio=5),
    "A ratio of each feature's own, 12 + 12": partial(
        d.groups, sizes=(12, 12), features=1000, own=0.6
    ),
    "The same in 3 + 12": partial(d.groups, sizes=(3, 12), features=1000, own=0.6),
    "In 5 + 40": partial(d.groups, sizes=(5, 40), features=1000, own=0.6),
    "Milder, in 2 + 12": partial(d.groups, sizes=(2, 12), features=1000, own=0.3),
    "One feature in twenty four times as spread, 3 + 12": d.some_spread_out,
    "That in 5 + 40": partial(d.some_spread_out, sizes=(5, 40)),
    "Matched sets with noisier cases": u.matched_sets,
    "Survival, a noisy site with longer follow-up": u.noisy_site,
    "The same with five features": partial(u.noisy_site, features=5),
    "Each sample with its own noise, 80 x 5": u.uneven_noise,
    "A slip in a forced confounder": partial(u.odd_confounder, fault="slip"),
    "A log-normal one": partial(u.odd_confounder, fault="skew"),
    "Replicates under `block`": u.replicates,
    "Under `forced`": partial(u.replicates, role="forced"),
    "Under `subject`": partial(u.replicates, role="subject"),
}
NOISE = {
    "30 + 30 x 200": d.groups,
    "12 + 12 x 1,000": partial(d.groups, sizes=(12, 12), features=1000),
    "100 + 100 x 10": partial(d.groups, sizes=(100, 100), features=10),
    "A number, correlated features": partial(d.causes, effect=0, features=200, modules=0.7),
    "Survival": partial(u.noisy_site, features=200),
    "Courses": partial(d.courses, features=100),
    "An extreme sample": u.extreme_sample,
    "Four of them": partial(u.extreme_sample, rows=60, features=500, samples=4),
    "A noisy small class": u.noisy_class,
    "The same in 1,000 features": partial(u.noisy_class, features=1000),
    "A ratio of each feature's own": partial(d.groups, sizes=(12, 12), features=1000, own=0.6),
    "The same in 5 + 40": partial(d.groups, sizes=(5, 40), features=1000, own=0.6),
    "Three noisy subjects of 14": u.noisy_subjects,
}


def mean_of(task, runs=RUNS):
    return np.mean(repeat(task, runs, seed=SEED), axis=0)


def found_and_false(design, rng):
    """For SES, the list and FARMS: whether the markers are found, and what is false."""
    study, true = design(rng)
    table = ms.independence_test(**study)
    listed = set(table.index[table["q_value"] < 0.05])
    signature = set(ms.ses(**study, seed=rng.integers(2**32)).selected)
    subset = set(ms.farms(**study).selected)
    return [
        [true <= signature, bool(signature - true)],
        [true <= listed, len(listed - true) / max(len(listed), 1)],
        [true <= subset, bool(subset - true)],
    ]


def designs():
    print("| Design | SES found, false | List found, FDR | FARMS found, false |")
    for name, design in DESIGNS.items():
        has_marker, cells = bool(design(np.random.default_rng(0))[1]), []
        rates = mean_of(partial(found_and_false, design))
        for method, (found, false) in zip(["SES", "list", "FARMS"], rates, strict=True):
            at_most(f"{name}, {method}, false", false, MOST_FALSE)
            if has_marker:
                at_least(f"{name}, {method}, found", found, LEAST_FOUND)
            cells.append(f"{found:.0%}, {false:.1%}" if has_marker else f"{false:.1%}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def risk():
    """The predicted risk of those whose true risk passes 0.95, in 50,000 samples."""
    study, _ = u.rising_risk(np.random.default_rng(SEED))
    truth = u.risk(study["X"][:, 0])
    print(f"{np.sum(truth > 0.95)} samples have the risk {truth[truth > 0.95].mean():.3f}")
    for method in (ms.predictor, ms.panel, ms.ses, ms.farms):
        given = method(**study).predict_proba(study["X"])["case"][truth > 0.95].mean()
        print(f"{method.__name__} gives them {given:.3f}")
        claims.at_least(f"the risk by {method.__name__}", given, 0.95)


def load(values, target, **options):
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(values).add_prefix("T").assign(status=target)
        table.to_parquet(Path(folder, "study.parquet"))
        return ms.data.load_study(Path(folder, "study.parquet"), target="status", **options)


def colorectal():
    with warnings.catch_warnings(action="ignore"):
        shares = rdata.read_rda(DATA / "CRC_abd.RData")["CRC_abd"].to_numpy().T
        sheet = rdata.read_rda(DATA / "CRC_meta.RData")["CRC_meta"]
    return shares, sheet["study_condition"].to_numpy(str), sheet["studyID"].to_numpy(str)


def false_taxa(change, profiles, rng):
    counts, target, true = u.taxa(rng, change, profiles)
    try:
        study = load(counts, target)
    except InputError:  # a taxon that parts the classes may look like the target's origin
        return 1, 0, True  # a needless question counts as wholly wrong
    table = ms.independence_test(study)
    listed = true[table.index[table["q_value"] < 0.05].str[1:].astype(int)]
    picks = true[[int(name[1:]) for name in ms.ses(study, seed=rng.integers(2**32)).selected]]
    return (~listed).sum() / max(len(listed), 1), listed.sum(), (~picks).any()


def taxa():
    shares, condition, cohort = colorectal()
    for change in ("absent", "constant", "bloom", "deeper"):
        rate, found, false = mean_of(partial(false_taxa, change, shares))
        print(f"{change}: FDR {rate:.1%}, {found:.1f} true finds, a false pick {false:.1%}")
        at_most(f"taxa, {change}, FDR", rate, MOST_FDR)
        at_most(f"taxa, {change}, a false pick", false, MOST_FALSE)
    for method, documented in [(ms.predictor, 0.78), (ms.panel, 0.76)]:
        scores = []
        for held_out in cohort == np.unique(cohort)[:, None]:
            result = method(load(shares[~held_out], condition[~held_out]))
            second = load(shares[held_out], condition[held_out], like=result)
            scores.append(roc_auc_score(second.y == "CRC", result.predict_proba(second)["CRC"]))
        print(f"each colorectal study held out, {method.__name__}: AUC {np.mean(scores):.3f}")
        claims.at_least(f"colorectal AUC of {method.__name__}", np.mean(scores), documented)


def found_by_question(rng):
    study, true = u.level_courses(rng)
    found = []
    for difference in ("any", "level"):
        table = ms.independence_test(**study, difference=difference)
        found.append(len(true.intersection(table.index[table["q_value"] < 0.05])))
        found.append(bool(true.intersection(ms.ses(**study, difference=difference).selected)))
    return found


def courses():
    listed, picked, listed_by_level, picked_by_level = mean_of(found_by_question)
    print(f"listed {listed:.1f} against {listed_by_level:.1f} by level")
    print(f"a signature in {picked:.0%} against {picked_by_level:.0%}")
    claims.at_least("listed, as a share of level's", listed / listed_by_level, 2 / 3)
    claims.at_least("signatures, as a share of level's", picked / picked_by_level, 2 / 3)


def sizes():
    steady = []
    for path in sorted(DATA.glob("studies/*.npz")):
        data = np.load(path)
        study = {"X": data["X"], "y": data["y"], "event": data.get("event")}
        found = [len(ms.panel(**study, seed=SEED + seed).selected) for seed in range(10)]
        print(f"{path.stem}: {min(found)} to {max(found)}")
        steady.append(np.ptp(found) <= 4)
    print(f"{sum(steady)} of {len(steady)} stay within 4")
    at_least("studies whose size is steady", np.mean(steady), 0.9, runs=len(steady))


def has_members(design, rng):
    return bool(ms.panel(**design(rng)[0], seed=rng.integers(2**32)).selected)


def empty():
    for name, design in NOISE.items():
        share = mean_of(partial(has_members, design))
        print(f"{name}: {share:.1%} of panels are not empty", flush=True)
        at_most(f"{name}, panels not empty", share, MOST_NOT_EMPTY)


def attack(size, rng):
    """The AUC for membership of an attacker who knows the population's means and spreads.

    A member pulls each stored mean and spread towards their own value, and has a bolder
    prediction. The attacker weighs the clues by their noise, and by the better of two mixes.
    """
    values, target, means, sds = u.profiles_to_identify(rng)
    result = ms.panel(load(values[:80], target[:80], scale="intensities"), size=size)
    stored = json.loads(result.model.to_json())
    everyone = load(values, target, like=result).X
    mean, sd = pd.Series(means, everyone.columns), pd.Series(sds, everyone.columns)
    standard, panel = (everyone - mean) / sd, stored["terms"]["features"]
    clues = [
        (standard, ((pd.Series(stored["recipe"]["reference"]) - mean) / sd).dropna()),
        (standard, (pd.Series(stored["training"]["mean"], panel) - mean[panel]) / sd[panel]),
        ((standard**2 - 1) / 2, np.log(pd.Series(stored["training"]["sd"], panel) / sd[panel])),
    ]
    pulls = sum(own[clue.index] @ clue / (clue**2).mean() for own, clue in clues if len(clue)) / 80
    log_odds = np.abs(np.diff(result.model.scores(everyone)[0])[:, 0])
    boldness = log_odds / (log_odds.std() or 1)
    is_member = np.arange(len(everyone)) < 80
    return [roc_auc_score(is_member, pulls + weight * boldness) for weight in (0, 0.3)]


def membership():
    for size in (5, "auto", 30):
        by_mix = np.transpose(repeat(partial(attack, size), RUNS // 10, seed=SEED))
        aucs = by_mix[by_mix.mean(axis=1).argmax()]
        print(f"size {size}: membership AUC {np.mean(aucs):.3f}", flush=True)
        claims.at_most(
            f"membership, size {size}", np.mean(aucs), 0.75, error=claims.mean_error(aucs)
        )


if __name__ == "__main__":
    parts = (designs, risk, taxa, courses, sizes, empty, membership)
    with threadpool_limits(1):
        for part in [part for part in parts if part.__name__ in sys.argv] or parts:
            print(f"\n## {part.__name__}", flush=True)
            part()
    claims.finish()
