"""Columns that are no markers, markers that are named like something else, and codes."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import markersift as ms
from markersift import InputError
from markersift.data import load_cohort, load_study

SURVIVAL = {"target": "months", "event": "died"}
both_loaders = pytest.mark.parametrize("loader", [load_study, load_cohort])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noise(rng, rows=100, width=5, **columns):
    columns = {"group": np.repeat(["case", "control"], rows // 2)} | columns
    return pd.DataFrame(rng.normal(8, 1, (rows, width))).add_prefix("G").assign(**columns)


@pytest.fixture
def followed(rng):
    """200 patients, with each one's time to relapse or to the end of follow-up."""
    death, last_seen, relapse = (rng.exponential(40, (3, 200)) + 1).round(1)
    months = np.minimum(death, last_seen)
    table = noise(rng, 200, months=months, died=(death < last_seen) * 1).drop(columns="group")
    table["er_status"] = (rng.random(200) < np.where(relapse < months, 0.3, 0.8)) * 1
    return table, np.minimum(relapse, months), (relapse < months) * 1


@both_loaders
@pytest.mark.parametrize("names", [("DFS_MONTHS", "DFS_STATUS"), ("t2", "d2")])
def test_another_endpoint_is_asked_about(load_table, answer, followed, names, loader):
    table, time, status = followed
    status[status.argmax()] = 0  # one row is miscoded
    table = table.assign(**dict(zip(names, (time, status), strict=True)))
    typed = answer("another endpoint", table, loader=loader, ignore="G0", **SURVIVAL)
    assert typed == {"ignore": ["G0", *names], "keep": list(names)}
    assert "er_status" in load_table(table, loader, ignore=typed["ignore"], **SURVIVAL).X
    assert names[0] in load_table(table, loader, keep=typed["keep"], **SURVIVAL).X


def test_endpoints_that_are_longer_or_have_gaps(answer, followed):
    table, time, status = followed
    longer = table.rename(columns={"months": "t2", "died": "d2"})
    longer = longer.assign(months=time, died=status | table["died"]).drop(columns="er_status")
    assert answer("another endpoint", longer, **SURVIVAL)["keep"] == ["t2", "d2"]
    only_relapses = table.assign(t2=np.where(status, time, np.nan))
    assert answer("another endpoint", only_relapses, **SURVIVAL)["keep"] == ["t2"]


def test_an_endpoints_name_counts_only_with_an_association(load_table, answer, followed, rng):
    table = followed[0].assign(OS_MONTHS=followed[0]["months"] * (2 - followed[0]["died"]))
    assert answer("another endpoint", table, target="died")["ignore"] == ["OS_MONTHS"]
    load_table(table.assign(OS_MONTHS=rng.permutation(table["OS_MONTHS"])), target="died")


def test_a_baseline_score_and_a_rare_marker_are_no_endpoints(load_table, answer, followed, rng):
    before = rng.integers(5, 40, 200)
    table = noise(rng, 200, group=before + rng.integers(-1, 2, 200), before=before)
    load_table(table)
    examined = rng.integers(20, 2000, 200)  # one-sided, but equal in few rows
    found = np.where(np.arange(200) < 10, examined, (examined * rng.random(200)).round())
    load_table(noise(rng, 200, group=examined, found=found))
    table, time, status = followed
    rare = np.isin(np.arange(200), np.flatnonzero(status == 0)[:3]) * 1
    assert answer("endpoint", table.assign(t2=time, rare=rare), **SURVIVAL)["keep"] == ["t2"]


@both_loaders
def test_the_column_that_the_target_was_made_from(load_table, answer, followed, rng, loader):
    status, nodes = rng.integers(0, 3, 100), rng.negative_binomial(0.5, 0.1, 100)
    glucose, weight = rng.lognormal(1.8, 0.3, 100), rng.uniform(50, 110, 100)
    for origin, target in [
        (status, status == 2),
        (status, status == 1),
        (nodes, nodes > 0),
        (glucose.round(1), glucose > 7),
        (weight, weight > 80),
        ((weight * 2.2046).round(), weight.round(1)),
        (weight > 80, weight),
    ]:
        table = noise(rng, x=origin * 1, group=target * 1)
        assert answer("made from 'x'", table, loader=loader) == {"ignore": ["x"], "keep": ["x"]}
    assert "x" in load_table(table, loader, keep="x").X
    table = followed[0].assign(x=np.where(followed[0]["died"], 2, rng.integers(0, 2, 200)))
    answer("'died' made from 'x'", table, loader=loader, **SURVIVAL)


def test_a_cut_is_known_by_its_normal_shape_or_by_its_crowded_border(answer, rng):
    values = norm.ppf((np.arange(24) + 0.5) / 24, 100, 10)
    answer("made from 'x'", noise(rng, 24, x=values, group=values > 100))
    values = np.linspace(50, 110, 120)
    answer("made from 'x'", noise(rng, 120, x=values, group=values > 80))


def test_real_markers_that_separate_the_classes(load_table, rng):
    separated = 0
    while separated < 12:
        marker = rng.normal(np.repeat([10, 13.5], 20))
        if marker[:20].max() < marker[20:].min():
            separated += 1
            load_table(noise(rng, 40, x=marker, rounded=(2 * marker).round()), subject="none")
    xist = np.append(rng.poisson(1, 50), rng.lognormal(6, 1.2, 50).round())
    outlying = np.append(rng.normal(0, 1, 50), rng.standard_cauchy(50).clip(-3, 300) + 12.5)
    load_table(noise(rng, xist=xist, outlying=outlying))
    skewed = np.append(-rng.lognormal(0, 1.2, 200), 1 + rng.lognormal(0, 1.2, 200))
    load_table(noise(rng, 400, x=skewed))  # no normal fits either class, but the gap is wide
    load_table(noise(rng, 8, x=[0, 0, 1, 1, 2, 2, 3, 3]))  # chance does as much


def test_one_of_many_shifted_features_may_look_like_a_cut(load_table, rng):
    table = noise(rng, 30, 300)
    table.iloc[:15, :300] += rng.choice([-1.5, 1.5], 300)
    load_table(table.assign(G0=np.sort(rng.normal(8, 1, 30))))


@both_loaders
def test_a_test_that_was_ordered_is_no_candidate(load_table, rng, loader):
    is_ordered = rng.random(100) < np.repeat([0.9, 0.3], 50)
    table = noise(rng, chol=np.where(is_ordered, rng.normal(200, 30, 100), np.nan))
    table.loc[::4, "G0"] = np.nan
    study = load_table(table, loader)
    assert not study.X.filter(like="detected").size
    assert "Whether chol was measured goes with group" in study.cautions[-1]


def test_blanks_are_undetected_only_in_one_assay(load_table, rng):
    table = noise(rng, width=60)
    table.loc[50:, "G0"] = np.nan
    result = ms.ses(load_table(table))
    assert result.selected == ["G0 (detected)"]
    assert "G0 (detected)" in load_table(table[["G0", "G1", "G2", "group"]], like=result).X
    table.iloc[:, :60] *= 10.0 ** rng.integers(-4, 1, 60)
    assert "G0 (detected)" not in load_table(table, scale="as-given").X


@both_loaders
@pytest.mark.parametrize("cells", [2, 15])
@pytest.mark.parametrize("code", [-1, -2, -7, -8, 77, 777, 998, 999.9])
def test_codes_in_a_positive_measurement(load_table, answer, rng, code, cells, loader):
    table = noise(rng, crp=rng.lognormal(1, 0.6, 100).round(1))
    table.loc[: cells - 1, "crp"] = code
    typed = answer("stand for a missing value", table, loader=loader)
    assert typed == {"missing_codes": [code]}
    assert load_table(table, loader, **typed).missing["crp"].sum() == cells


@pytest.mark.parametrize(
    ("code", "draw"),
    [
        (77, lambda rng: rng.normal(70, 12, 100).round()),
        (-1, lambda rng: rng.normal(0, 1, 100).round(3)),
        (-1, lambda rng: rng.negative_binomial(0.7, 0.1, 100)),
        (-1, lambda rng: rng.integers(1, 4, 100)),
        (-7, lambda rng: rng.integers(-1, 2, 100)),
        (9, lambda rng: rng.integers(0, 2, 100)),
    ],
)
def test_codes_among_other_kinds_of_values(answer, rng, code, draw):
    table = noise(rng, x=draw(rng))
    table.loc[::6, "x"] = code
    assert answer("as in 'x'", table) == {"missing_codes": [code]}


@both_loaders
def test_the_answer_spares_the_same_number_elsewhere(load_table, answer, rng, loader):
    table = noise(rng, crp=rng.lognormal(1, 0.6, 100), call=rng.integers(-1, 2, 100))
    table.loc[:9, "crp"], table.loc[10:12, "crp"], table.loc[20:22, "G0"] = -1, -8, 777
    table.loc[50:, "G1"] += 2
    typed = answer("Does -8 or -1 or 777 stand", table, loader=loader)
    assert typed == {"missing_codes": [-8, "crp=-1", 777]}
    study = load_table(table, loader, **typed)
    assert study.missing.sum().to_dict() == {"G0": 3, "crp": 13}
    result = ms.ses(study)
    assert load_table(table, loader, like=result).X["crp"].min() > 0
    load_table(table.drop(columns="crp"), loader, like=result)
    with pytest.raises(InputError, match="no `missing_codes` column 'cpr'"):
        load_table(table, loader, missing_codes="cpr=-1")


def test_a_rare_minus_one_is_unknown_among_answers_and_a_loss_among_calls(load_table, answer, rng):
    smoker = np.repeat([-1, 0, 1], [12, 50, 38])
    table = noise(rng, smoker=rng.permutation(smoker))
    assert answer("as in 'smoker'", table) == {"missing_codes": [-1]}
    assert answer("as in 'smoker'", table, forced="smoker") == {"missing_codes": [-1]}
    calls = {f"arm{number}": (-1) ** number * rng.permutation(smoker) for number in range(30)}
    load_table(noise(rng, **calls))
    load_table(noise(rng, change=rng.permutation(np.repeat([-1, 0, 1], [20, 55, 25]))))


def test_everyday_numbers_are_no_codes(load_table, rng):
    columns = {}
    columns["call"] = rng.choice([-1, 0, 1], 1000, p=[0.8, 0.15, 0.05])
    columns["contrast"] = rng.choice([-2, -1, 1, 2], 1000)
    columns["change"] = rng.normal(1, 2, 1000).round()
    columns["gain"] = np.r_[-1, -1, rng.integers(0, 15, 998)]
    columns["saturation"] = np.minimum(rng.normal(97.5, 1.5, 1000).round(), 100)
    columns["saturation"][:20] -= rng.integers(1, 20, 20)
    columns["diastolic"] = rng.normal(84, 9, 1000).round(1)
    columns["skewed"] = np.r_[77, rng.integers(0, 20, 999)]
    columns["long"] = np.r_[999, rng.integers(0, 500, 999)]
    columns["loss"] = np.r_[-4, -4, rng.integers(-2, 2, 998)]
    columns["day"] = rng.choice([-7, 0, 1, 2], 1000)
    columns["diastolic"][:700] = 2 * (columns["diastolic"][:700] / 2).round()  # favourite digits
    load_table(noise(rng, 1000, **columns), time="day")
    small = {"change": [-2, -2, *range(8)], "pulse": [77, 77, *range(60, 100, 5)]}
    load_table(noise(rng, 10, **small))
    load_table(noise(rng, 24, pulse=[77] * 3 + list(range(60, 102, 2))))


def test_a_subjects_one_value_is_no_spike(load_table, rng):
    pulse = np.repeat([77, 77, *range(52, 124, 4)], 10)
    load_table(noise(rng, 200, patient=np.arange(200) // 10, pulse=pulse), subject="patient")


@pytest.mark.parametrize("width", [8, 300])
def test_the_floor_of_logged_counts_is_no_code(load_table, rng, width):
    counts = rng.poisson(rng.lognormal(1, 1.5, width) * rng.lognormal(0, 1, (60, width)))
    logs = pd.DataFrame(np.log2(counts + 0.5)).add_prefix("G").assign(group=["a", "b"] * 30)
    load_table(logs.round(2))
    if width == 300:
        logs.iloc[:, :-1] = np.log2(counts / rng.uniform(0.5, 2, (60, 1)) + 0.5)
        load_table(logs)


def test_codes_in_few_features_of_a_wide_table(answer, rng):
    table = noise(rng, 60, 300)
    table.iloc[:, :300] = rng.lognormal(0, 0.5, (60, 300))
    table.iloc[:9, :3] = -1
    assert answer("as in 'G0', 'G1', 'G2'", table) == {"missing_codes": [-1]}


def test_one_count_of_99_among_thousands_is_no_code(load_table, rng):
    counts = rng.poisson(rng.lognormal(4, 1, 300), (10, 300))
    counts[:, 0], counts[:, 1] = [99, *range(9)], [9998, *range(9)]
    load_table(pd.DataFrame(counts).add_prefix("G").assign(group=["a", "b"] * 5), scale="counts")


@both_loaders
@pytest.mark.parametrize("name", ["censor_flag", "is_alive_ind", "CNSR_1", "event_free_yn"])
def test_an_event_that_may_be_reversed(load_table, followed, name, loader):
    table = followed[0].assign(**{name: 1 - followed[0]["died"]}).drop(columns="died")
    with pytest.raises(InputError, match="`event_value`"):
        load_table(table, loader, target="months", event=name)
    study = load_table(table, loader, target="months", event=name, event_value=0)
    assert study.event.tolist() == followed[0]["died"].tolist()


@both_loaders
@pytest.mark.parametrize("mark", [1, "yes", "Dead"])
def test_an_event_of_one_mark_and_blanks(load_table, answer, followed, mark, loader):
    died = followed[0]["died"]
    table = followed[0].assign(died=died.map({1: mark}))
    typed = answer("and blanks", table, loader=loader, **SURVIVAL)
    assert typed["event_value"] == mark
    assert load_table(table, loader, event_value=mark, **SURVIVAL).event.tolist() == died.tolist()
    for blank in ("blank", 0):
        assert (
            load_table(table, loader, event_value=blank, **SURVIVAL).event.sum() == 200 - died.sum()
        )
    assert len(load_table(table, loader, where=typed["where"], **SURVIVAL).X) == died.sum()
    gaps = followed[0].assign(died=died.mask(died.index < 5))  # beside 0, a blank is unknown
    assert len(load_table(gaps, loader, event_value=1, **SURVIVAL).X) == 195


@both_loaders
def test_a_name_does_not_remove_a_measurement(load_table, rng, loader):
    measured = {
        "Protein.S": rng.normal(95, 20, 100).round(),
        "Protein S free": rng.normal(95, 20, 100),
        "exhaled_NO": rng.lognormal(3, 0.6, 100).round(),
        "growth plate": rng.normal(3, 0.4, 100).round(2),
        "lab": rng.normal(5, 1, 100),
    }
    labels = {}
    labels["record_no"] = rng.permutation(900)[:100]
    labels["plate"] = rng.permutation(np.arange(100) % 20) * 7
    labels["lane"] = rng.permutation([*range(1, 31)] * 3 + [*range(31, 41)])
    labels["batch"] = rng.choice([1.1, 1.2, 2.1], 100)
    labels["event"] = rng.integers(0, 2, 100)
    labels["zip_code"] = rng.integers(1000, 1200, 100)
    labels["scan_date"] = rng.uniform(43000, 44000, 100)
    study = load_table(noise(rng, **measured, **labels), loader, subject="none")
    assert study.features[5:].tolist() == list(measured)
