"""Coverage of the 95% intervals: python tests/benchmarks/intervals_quality.py [STUDIES] [PART...]

The parts are small (the default), sizes and scores. Each simulated study is cross-validated, and
the interval should hold the score of the model of the whole study on hundreds of new subjects.
"""

import sys

import claims
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import markersift as ms
from markersift.core.roles import as_study
from markersift.evidence import scores
from markersift.evidence.correction import estimate
from markersift.evidence.crossvalidation import cross_validate
from markersift.temporal.simulation import SCENARIOS, simulate

SELECTORS = {
    "SES": ms.ses,
    "SES as published": lambda study: [ms.ses(study, guard=False, alpha=a) for a in (0.05, 0.1)],
    "predictor": ms.predictor,
}
FIRST_SEED = 1000  # the seeds below this served to choose the method
# The coverage in docs/validation.md, in percent: for each of SELECTORS in small studies, the least
# with other sizes, and the least for the scores and for the calibration slope.
SMALL = {
    "temporal-longitudinal": (99, 100, 97.5),
    "temporal-distinct": (96.5, 91, 98.5),
    "static-longitudinal": (99.5, 97.5, 99.5),
    "static-distinct": (100, 98, 98),
}
OTHER_SIZES, MAIN_SCORES, SLOPE = 94, 90, 53


def two_cohorts(scenario, subjects, effect, seed):
    """A study that is balanced for classes and times, and new subjects of the same population."""
    everyone = 400 if scenario.endswith("longitudinal") else 1000
    kind = "static-distinct" if scenario == "survival" else scenario
    whole = simulate(kind, subjects=everyone, features=200, effect=effect, seed=seed)
    places = np.arange(subjects) * everyone // subjects // 2 * 2 + np.arange(subjects) % 2
    chosen = whole.subject.isin(whole.subject.unique()[places]).to_numpy()
    roles = pd.DataFrame({"y": whole.y, "time": whole.time, "subject": whole.subject})
    if scenario == "survival":
        rng = np.random.default_rng(seed)
        death, end = rng.exponential(size=(2, everyone))
        death /= np.where(whole.y == "group 2", 3, 0.7)
        roles = pd.DataFrame({"y": np.minimum(death, end), "event": death < end}, whole.X.index)
    return [as_study(whole.X[rows], **roles[rows]) for rows in (chosen, ~chosen)]


def trials(scenario, subjects, effect, studies, selectors):
    for seed in range(FIRST_SEED, FIRST_SEED + studies):
        study, new = two_cohorts(scenario, subjects, effect, seed)
        found = cross_validate(study, selectors, seed=seed, final=True, label=None)
        for name, held_out in found.items():
            fitted = selectors[name](study)
            best = fitted[estimate(held_out).best] if isinstance(fitted, list) else fitted
            yield name, held_out, scores.predictions_of(best.model, new)


def summary(rows, keys):
    table = pd.DataFrame(rows, columns=[*keys, "low", "high", "truth"]).dropna()
    table["covered"] = 100 * table.truth.between(table.low, table.high)
    table["below"], table["above"] = (
        100 * (table.truth < table.low),
        100 * (table.truth > table.high),
    )
    means = table.groupby(keys, sort=False)[["covered", "below", "above"]].mean()
    medians = table.groupby(keys, sort=False)[["low", "truth", "high"]].median()
    print(means.join(medians).to_string(float_format="{:.3g}".format), flush=True)
    return table.groupby(keys, sort=False)["covered"]


def claim_coverage(case, covered, documented):
    error = 100 * claims.share_error(documented / 100, len(covered))
    claims.at_least(f"coverage, {case}", covered.mean(), documented, error=error)


def errors(designs, studies):
    rows = []
    for design in designs:
        for name, held_out, new in trials(*design, studies, SELECTORS):
            found = estimate(held_out)
            rows.append((*design, name, found.low, found.high, new.losses.mean()))
    return summary(rows, ["scenario", "subjects", "effect", "method"])


def small(studies):
    designs = [(name, 17 if name.endswith("longitudinal") else 30, 1) for name in SCENARIOS]
    for (scenario, _, _, method), covered in errors(designs, studies):
        documented = dict(zip(SELECTORS, SMALL[scenario], strict=True))
        claim_coverage(f"{scenario}, {method}", covered, documented[method])


def sizes(studies):
    distinct = [(20, 1), (45, 1), (60, 0.5), (100, 1), (30, 0)]
    designs = [(name, *each) for name in SCENARIOS[1::2] for each in distinct]
    designs += [(name, *each) for name in SCENARIOS[::2] for each in [(10, 1), (40, 0.5)]]
    designs += [("survival", 60, 1), ("survival", 150, 1)]
    for case, covered in errors(designs, studies):
        claim_coverage(", ".join(map(str, case)), covered, OTHER_SIZES)


def all_scores(studies):
    rows, selectors = [], {name: SELECTORS[name] for name in ("SES", "predictor")}
    for design in [
        ("static-distinct", 60, 0.6),
        ("temporal-distinct", 60, 1),
        ("survival", 100, 1),
    ]:
        for name, held_out, new in trials(*design, studies, selectors):
            truth = scores.score_table(new)["estimate"]
            for score, row in scores.score_table(held_out).iterrows():
                rows.append((design[0], name, score, row.low, row.high, truth.get(score)))
    documented = dict.fromkeys(["AUC", "R²", "C-index"], MAIN_SCORES) | {"Calibration slope": SLOPE}
    for (scenario, method, score), covered in summary(rows, ["scenario", "method", "score"]):
        if score in documented:
            claim_coverage(f"{scenario}, {method}, {score}", covered, documented[score])


if __name__ == "__main__":
    count, *parts = sys.argv[1:] or ["200"]
    with threadpool_limits(1):
        for part in parts or ["small"]:
            {"small": small, "sizes": sizes, "scores": all_scores}[part](int(count))
    claims.finish()
