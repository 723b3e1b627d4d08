"""Cases that one statistical constant decides. Each test fails if that constant is switched off."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import markersift as ms
from markersift.core.basis import Basis
from markersift.core.forms import Forms
from markersift.core.roles import as_study
from markersift.core.tails import Tail
from markersift.core.weights import unit_precision
from markersift.evidence.equivalents import equivalent_sets, likely_set
from markersift.evidence.permutation import permuted_targets


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def precision(values, *forced):
    """The weights of the rows of `values`, in two alternating classes."""
    rows = len(values)
    classes = np.arange(rows) % 2
    basis = Basis.spanning(np.array([np.ones(rows), *forced]))
    columns = np.ascontiguousarray(values.T)
    basis.project_out(columns)
    study = as_study(values, classes == 1)
    among, response = np.arange(len(columns)), 1.0 * classes[None]
    return unit_precision(study, columns, among, basis, response, np.zeros(rows))


def test_noisy_samples_are_weighed_by_their_true_noise(rng):
    values = rng.normal(size=(30, 500))
    values[:4] *= 6
    assert precision(values)[:4] == pytest.approx(1 / 6, rel=0.15)


def test_no_sample_is_silenced_and_none_decides_alone(rng):
    values = rng.normal(size=(30, 500))
    values[0] *= 100
    values[1] *= 0.01
    assert precision(values)[:2].tolist() == [0.1, 2]


def test_the_only_sample_of_a_site_is_not_taken_for_a_quiet_one(rng):
    weights = precision(rng.normal(size=(30, 500)), np.arange(30) == 0)
    assert weights[0] == pytest.approx(1, abs=0.05)


def test_a_pick_goes_once_the_causes_that_it_summed_are_in(rng):
    X = rng.normal(size=(300, 20))
    causes = X[:, :6].sum(axis=1)
    X[:, 6] = causes + rng.normal(0, 2.5, 300)
    assert set(ms.ses(X, causes + rng.normal(0, 0.5, 300)).selected) == set(range(6))


def test_a_feature_that_only_shares_a_markers_noise_is_no_marker(rng):
    X = rng.normal(size=(100, 20))
    y = X[:, 0] + rng.normal(0, 0.5, 100)
    X[:, 0] += 0.7 * X[:, 1]
    assert {0, 1}.intersection(ms.ses(X, y).selected) == {0}


def test_many_forced_categories_leave_enough_arrangements(rng):
    X = pd.DataFrame(rng.normal(size=(24, 20)))
    forced = {name: rng.choice(list("abc"), 24) for name in "pqrs"}
    y = 2 * X[0] + rng.normal(0, 0.5, 24)
    assert ms.ses(X.assign(**forced), y, forced=list(forced)).selected == [0]


def test_a_level_too_small_to_permute_is_raised_and_recorded(rng):
    result = ms.ses(rng.normal(size=(30, 5)), rng.normal(size=30), alpha=1e-4)
    assert result.guard.level == 0.001


def test_permuted_classes_keep_their_link_with_a_forced_age(rng):
    age = np.linspace(20, 80, 60)
    X = pd.DataFrame({"age": age, "marker": rng.normal(size=60)})
    study = as_study(X, age + rng.normal(0, 8, 60) > 50, forced=["age"])
    assert min(np.corrcoef(age, y)[0, 1] for y in permuted_targets(study, 20, rng)) > 0.6


@pytest.mark.parametrize(
    ("sets", "size", "unmatched", "is_block"),
    [(10, 3, 0, True), (10, 3, 1, True), (10, 3, 5, False), (4, 3, 0, False), (10, 8, 0, False)],
)
def test_only_many_small_matched_sets_turn_a_forced_column_into_a_block(
    rng, sets, size, unmatched, is_block
):
    number, place = np.divmod(np.arange(sets * size), size)
    X = pd.DataFrame({"set": number, "marker": rng.normal(size=len(number))})
    study = as_study(X, (place == 0) & (number >= unmatched), forced=["set"])
    assert (study.block is not None) == is_block


@pytest.mark.parametrize(("role", "groups", "spread"), [("forced", 4, 0.3), ("block", 30, 0.12)])
def test_an_effect_that_varies_a_little_between_groups_makes_no_replicates(
    rng, role, groups, spread
):
    cell = np.arange(8 * groups) // 4
    X = rng.normal(size=(len(cell), 3000)) + rng.normal(0, spread, (2 * groups, 3000))[cell]
    labels = np.array([f"group {number}" for number in cell // 2])
    roles = {"forced": ["group"]} if role == "forced" else {"block": labels}
    table = pd.DataFrame(X).assign(group=labels) if role == "forced" else X
    assert as_study(table, cell % 2 == 1, **roles).design.replicates is None


def test_the_lowest_values_of_a_skewed_feature_get_no_vast_logarithm(rng):
    values = rng.exponential(size=(200, 50)) ** 2
    forms = Forms.learn(values)
    logs = forms.take(forms.calmest).read(values)
    assert (np.median(logs, axis=0) - logs.min(axis=0)).max() < 6


def test_the_spread_of_rounded_values_does_not_snap_to_their_grid(rng):
    values = rng.normal(0.4, 1.2, (20, 1000)).round()
    spread = Tail(np.sort(values, axis=1), 1).spread
    assert np.abs(spread - values.std(axis=1)).mean() < 0.04


def test_a_feature_that_adds_nothing_is_no_equivalent():
    assert list(likely_set(np.array([0.2, 0.01, 0.02]), 0, df=20)) == [0]


def test_equivalents_are_weighed_by_a_tempered_likelihood():
    weights = likely_set(np.array([0.5, 0.48]), 0, df=100)
    assert weights[1] / weights[0] == pytest.approx((0.52 / 0.5) ** (-0.8 * 100 / 2))


def test_a_set_of_equivalents_stays_short_enough_to_read():
    assert len(likely_set(np.linspace(0.5, 0.499, 500), 0, df=50)) == 50


def test_an_unrelated_feature_that_fits_as_well_is_no_equivalent():
    columns = np.eye(30)[:2]
    columns[1, :2] = 0.28, 0.96
    target = np.array([[0.6, 0.6, np.sqrt(0.28), *np.zeros(27)]])
    assert list(equivalent_sets(columns, target, [0], df=29)[0]) == [0]


def test_only_a_clear_finding_is_explained_away_and_only_by_a_filled_column(rng):
    stage = rng.normal(size=100)
    y = stage + rng.normal(size=100)
    X = pd.DataFrame({"clear": stage + rng.normal(0, 0.5, 100), "noise": rng.normal(size=100)})
    sheet = pd.DataFrame({"stage": stage, "gappy": np.where(np.arange(100) < 50, stage, np.nan)})
    found = ms.temporal.explained_away(replace(as_study(X, y), samples=sheet), list(X))
    assert found[["column", "feature"]].to_numpy().tolist() == [["stage", "clear"]]


def test_the_list_shows_the_level_unless_a_peak_is_far_stronger(rng):
    subject, time = np.divmod(np.arange(200), 5)
    cases = subject < 20
    X = rng.normal(size=(200, 20)) + cases[:, None] * (1 + 3 * (time == 2))[:, None]
    X += rng.normal(0, 0.5, (40, 20))[subject]
    table = ms.independence_test(X, cases, time=time, subject=subject)
    assert (table["difference"] == "level").mean() >= 0.8


def test_a_set_that_few_subsamples_select_is_not_stable(rng):
    X = rng.normal(size=(60, 100))
    found = ms.temporal.stability(X, X[:, 0] + 0.68 * X[:, 1] + rng.normal(size=60), permutations=0)
    assert 0 < found.class_frequency[1] < 0.5
    assert found.stable == [0]
