"""How often designs that invite a false or empty finding come out right, or are asked about.

python tests/benchmarks/data_quality.py [runs [design...]]

It exits with an error if a figure in docs/your-own-data.md no longer holds.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import markersift as ms

GROUPS = ["case", "control"]


def correlated(rng, rows, width):
    """Noise in blocks of ten features that correlate 0.3."""
    shared = rng.normal(size=(rows, width // 10)).repeat(10, axis=1)
    return np.sqrt(0.3) * shared + np.sqrt(0.7) * rng.normal(size=(rows, width))


# Each design gives the values, the columns about the samples, and the true marker if any.
def repeated_animals(rng):
    values = correlated(rng, 12, 200).repeat(5, axis=0) + correlated(rng, 60, 200)
    about = {"pig": rng.permutation(12).repeat(5) + 1, "day": [0, 1, 2, 4, 8] * 12}
    return values, about, None


def confounded_batch(rng):
    batch = rng.random(40) < np.repeat([0.8, 0.2], 20)
    values = correlated(rng, 40, 200) + np.outer(batch, rng.normal(0, 2, 200))
    return values, {"plate": np.where(batch, "A", "B")}, None


def _loaded(rng):
    loading = np.repeat([np.log2(1.5), 0], 15) + rng.normal(0, 0.2, 30)
    return rng.normal(12, 2, 300) + 0.4 * correlated(rng, 30, 300) + loading[:, None]


def loading_of_intensities(rng):
    return 2 ** _loaded(rng), {}, None


def loading_of_logs(rng):
    return _loaded(rng), {}, None


def random_gaps(rng):
    values = correlated(rng, 100, 300)
    values[:50, 0] += 1.5
    return np.where(rng.random(values.shape) < 0.02, np.nan, values), {}, "G0"


def absent_from_one_group(rng):
    values = 2 ** (rng.normal(22, 2, 300) + 0.4 * correlated(rng, 24, 300))
    values[rng.random(values.shape) < 0.05] = values[12:, 0] = 0
    return values, {}, "G0 (detected)"


def _taxa(rng, depth, marker):
    present = rng.random((80, 1000)) < rng.beta(0.6, 3, 1000)
    shares = present * rng.lognormal(rng.normal(0, 1.5, 1000), 1, (80, 1000))
    if marker:
        shares[:, 0] = (rng.random(80) < np.repeat([0.7, 0.03], 40)) * rng.lognormal(0.5, 0.5, 80)
    shares /= shares.sum(axis=1, keepdims=True)
    return rng.poisson(shares * (depth * rng.lognormal(0, 0.4, 80))[:, None])


def sparse_marker(rng):
    return _taxa(rng, 5000, True), {}, "G0"


def sparse_with_threefold_depth(rng):
    return _taxa(rng, np.repeat([15_000, 5000], 40), False), {}, None


def row_coded_as_missing(rng):
    values = 8 + correlated(rng, 30, 200)
    values[rng.integers(30)] = -999
    return values, {}, None


def nothing_to_ask(rng):
    """A randomised study, in which a question is a nuisance."""
    values = 8 + correlated(rng, 40, 200)
    values[:20, 0] += 2.5
    about = {"batch": rng.permutation(40) % 4, "ward": rng.choice(list("ABCDEFGHIJ"), 40)}
    return values, about | {"day": rng.choice([0, 1, 3, 7], 40)}, "G0"


DESIGNS = [
    repeated_animals,
    confounded_batch,
    loading_of_intensities,
    loading_of_logs,
    random_gaps,
    absent_from_one_group,
    sparse_marker,
    sparse_with_threefold_depth,
    row_coded_as_missing,
    nothing_to_ask,
]


# The designs below give a whole table and its roles.
def noise(rng, rows, width):
    return pd.DataFrame(8 + correlated(rng, rows, width)).add_prefix("G")


def two_groups(rng, rows=80, width=10):
    return noise(rng, rows, width).assign(group=np.repeat(GROUPS, rows // 2))


def with_effects(rng, table, labels):
    """Shift each feature by an amount of its own in each group."""
    genes, codes = table.filter(regex=r"^G\d").columns, pd.factorize(np.asarray(labels))[0]
    table[genes] += rng.normal(0, 1, (codes.max() + 1, len(genes)))[codes]
    return table.copy()  # in one piece again


def _pooled(rng, name, labels):
    origin = np.where(rng.random(80) < np.repeat([0.75, 0.25], 40), *labels)
    return with_effects(rng, two_groups(rng, 80, 200), origin).assign(**{name: origin}), {}


def pooled_under_study(rng):
    return _pooled(rng, "study", ["A", "B"])


def pooled_under_numbered_labs(rng):
    return _pooled(rng, "lab", [1, 2])


def pooled_under_any_name(rng):
    return _pooled(rng, "wave", ["early", "late"])


def _survival(rng, rows=120, hazard=1.0):
    death, last_seen = rng.exponential(30 / hazard, rows), rng.uniform(10, 80, rows)
    months = np.minimum(death, last_seen).round(1) + 0.1
    table = noise(rng, rows, 10).assign(OS_MONTHS=months, died=(death < last_seen) * 1)
    return table, {"target": "OS_MONTHS", "event": "died"}


def pooled_survival(rng):
    country = rng.choice(["NL", "US"], 120)
    table, roles = _survival(rng, hazard=np.where(country == "NL", 1, 3))
    return with_effects(rng, table, country).assign(country=country), roles


def _visits(rng, count):
    table, roles = _survival(rng, 40)
    table = table.assign(patient=range(40)).loc[np.repeat(range(40), count(table["OS_MONTHS"]))]
    table["G0"] += table.groupby("patient").cumcount()
    return table, roles | {"subject": "patient"}


def visits_without_time(rng):
    return _visits(rng, lambda months: 1 + (months // 12).astype(int))


def _relapse(rng, time, status):
    table, roles = _survival(rng)
    relapse = rng.exponential(40, len(table)).round(1)
    table[time] = np.minimum(relapse, table["OS_MONTHS"])
    table[status] = (relapse < table["OS_MONTHS"]) * 1
    return table, roles


def another_endpoint(rng):
    return _relapse(rng, "DFS_MONTHS", "DFS_STATUS")


def another_endpoint_by_any_name(rng):
    return _relapse(rng, "t2", "d2")


def follow_up_beside_death(rng):
    return _survival(rng)[0], {"target": "died"}


def target_from_a_status(rng):
    status = rng.choice([0, 1, 2], 80, p=[0.5, 0.1, 0.4])
    return noise(rng, 80, 10).assign(status=status, group=(status == 2) * 1), {}


def target_cut_from_a_measurement(rng):
    glucose = rng.lognormal(1.8, 0.3, 80)
    return noise(rng, 80, 10).assign(glucose=glucose.round(2), group=(glucose > 7) * 1), {}


def target_in_another_unit(rng):
    days = rng.integers(30, 2000, 80)
    return noise(rng, 80, 10).assign(stay=(days / 30.44).round(), group=days), {}


def a_test_ordered_for_cases(rng):
    is_ordered = rng.random(80) < np.repeat([0.9, 0.4], 40)
    return two_groups(rng).assign(chol=np.where(is_ordered, rng.normal(200, 30, 80), np.nan)), {}


def _coded(rng, share):
    crp = rng.lognormal(1, 0.6, 80).round(1)
    code = rng.choice([-1, -2, -7, -8, 77, 777, 998, 999.9])
    crp[rng.choice(80, round(share * 80), replace=False)] = code
    return two_groups(rng).assign(crp=crp), {}


def a_code_in_15_percent(rng):
    return _coded(rng, 0.15)


def a_code_in_three_cells(rng):
    return _coded(rng, 3 / 80)


def _randomised(rng, names, *, effects):
    table = two_groups(rng, 60, 200)
    for name in names:
        table[name] = rng.choice(list("ABC"), 60)
        table = with_effects(rng, table, table[name]) if effects else table
    return table, {}


def randomised_with_a_batch_effect(rng):
    return _randomised(rng, ["batch"], effects=True)


def randomised_with_five_sources(rng):
    return _randomised(rng, ["batch", "site", "study", "country", "lab"], effects=False)


def randomised_with_five_sources_and_effects(rng):
    return _randomised(rng, ["batch", "site", "study", "country", "lab"], effects=True)


def randomised_with_a_country_effect(rng):
    return _randomised(rng, ["country"], effects=True)


def stage_and_sex_in_a_large_study(rng):
    table = two_groups(rng, 600, 50)
    is_male = rng.random(600) < np.repeat([0.7, 0.4], 300)
    stage = np.append(rng.integers(1, 5, 300), np.zeros(300, int))
    table.iloc[:, :50] += np.outer(is_male, rng.normal(0, 0.3, 50))
    table.iloc[:, :10] += np.outer(stage, rng.normal(0, 0.5, 10))
    names = np.array(["none", "I", "II", "III", "IV"])
    return table.assign(sex=np.where(is_male, "M", "F"), stage=names[stage]), {}


def equal_replicates_and_survival(rng):
    return _visits(rng, lambda months: 3)


def a_marker_shifted_by_2_to_4_sd(rng):
    table = two_groups(rng, 40)
    table.loc[:19, "G0"] += rng.uniform(2, 4)
    return table, {}


def everyday_clinical_columns(rng):
    table, roles = _survival(rng)
    rows = len(table)
    columns = {}
    columns["call"] = rng.integers(-1, 2, rows)
    columns["change"] = rng.normal(rng.uniform(0, 4), 2, rows).round()
    columns["z"] = rng.normal(rng.uniform(0, 2), 1, rows).round(1)
    columns["pulse"] = rng.normal(80, 12, rows).round()
    columns["diastolic"] = 2 * rng.normal(42, 5, rows).round()
    columns["saturation"] = np.minimum(rng.normal(97, 2, rows).round(), 100)
    columns["nodes"] = rng.negative_binomial(0.5, 0.15, rows)
    columns["ferritin"] = rng.lognormal(4, 1.2, rows).round()
    columns["er_status"] = (rng.random(rows) < 0.8 - 0.4 * table["died"]) * 1
    return table.assign(**columns), roles


# The least share of runs that the docs promise to be right or asked about.
LEAST_SOUND = 0.92
MISLEADING = [
    pooled_under_study,
    pooled_under_numbered_labs,
    pooled_under_any_name,
    pooled_survival,
    visits_without_time,
    another_endpoint,
    another_endpoint_by_any_name,
    follow_up_beside_death,
    target_from_a_status,
    target_cut_from_a_measurement,
    target_in_another_unit,
    a_test_ordered_for_cases,
]
MUST_BE_ASKED = [a_code_in_15_percent, a_code_in_three_cells]
# The most that the docs allow to be asked a needless question.
HARMLESS = {
    randomised_with_a_batch_effect: 0.08,
    randomised_with_five_sources: 0.03,
    randomised_with_five_sources_and_effects: 0.08,
    randomised_with_a_country_effect: 0.08,
    stage_and_sex_in_a_large_study: 0.03,
    equal_replicates_and_survival: 0.03,
    a_marker_shifted_by_2_to_4_sd: 0.03,
    everyday_clinical_columns: 0.03,
}


def draw(design, rng):
    """A design's table, its roles, and its true marker if it has one."""
    if design not in DESIGNS:
        return *design(rng), None
    values, about, marker = design(rng)
    table = pd.DataFrame(values).add_prefix("G")
    sheet = pd.DataFrame(about | {"group": np.repeat(GROUPS, len(table) // 2)})
    return sheet.join(table), {"time": "day" if "day" in about else None}, marker


def run(design, seed, path):
    table, roles, marker = draw(design, np.random.default_rng(seed))
    table.to_csv(path, index=False, float_format="%.6g")
    try:
        study = ms.data.load_study(path, **{"target": "group"} | roles)
    except ms.InputError:
        return "asked"
    if design in HARMLESS:
        return "right"
    if design in MUST_BE_ASKED:
        return "wrong"
    selected = ms.ses(study, seed=seed).selected
    is_right = marker in selected if marker else not selected
    return "right" if is_right else "wrong"


def main(runs=200, *names):
    designs = [*DESIGNS, *MISLEADING, *MUST_BE_ASKED, *HARMLESS]
    most_asked, failed = HARMLESS | {nothing_to_ask: 0.03}, []
    print("| design | right | asked | wrong |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for design in designs:
            if names and not design.__name__.startswith(names):
                continue
            path = Path(folder) / "study.csv"
            tally = Counter(run(design, seed, path) for seed in range(int(runs)))
            right, asked, wrong = (tally[key] / int(runs) for key in ("right", "asked", "wrong"))
            name = design.__name__.replace("_", " ")
            print(f"| {name} | {right:.1%} | {asked:.1%} | {wrong:.1%} |", flush=True)
            if right + asked < LEAST_SOUND or asked > most_asked.get(design, 1):
                failed.append(name)
    return f"The docs no longer hold for: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
