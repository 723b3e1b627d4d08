"""Pairs, matched sets and sites: markers are compared, and their slopes fitted, within blocks."""

from functools import partial

import numpy as np
import pytest
from statsmodels.discrete.conditional_models import ConditionalLogit

import markersift as ms
from markersift.core.roles import as_study


def found_and_false(design, runs):
    results = []
    for seed in range(runs):
        study, true = design(np.random.default_rng(seed))
        selected = set(ms.farms(**study).selected)
        results.append([true <= selected, bool(selected - true)])
    return np.mean(results, axis=0)


def test_farms_finds_the_marker_of_matched_sets(untidy):
    found, false = found_and_false(untidy.matched_sets, 60)
    assert found >= 0.85 and false <= 0.1


def test_farms_finds_the_marker_of_pairs_and_adds_no_noise(designs):
    found, false = found_and_false(partial(designs.pairs, shift=3), 150)
    assert found >= 0.85 and false <= 0.09


def test_farms_counts_replicates_once_and_still_finds_their_marker(untidy):
    found, false = found_and_false(partial(untidy.replicates, shift=5), 40)
    assert found >= 0.85 and false <= 0.1


@pytest.mark.parametrize("method", [ms.ses, ms.farms])
def test_the_case_mix_of_sites_does_not_reverse_a_slope(untidy, method):
    study, _ = untidy.reversed_by_site(np.random.default_rng(0))
    study["X"] = study["X"][:, :3]
    marker, is_case = study["X"][:, :1], study["y"] == "case"
    within = ConditionalLogit(1 * is_case, marker, groups=study["block"]).fit().params[0]
    assert np.corrcoef(marker[:, 0], is_case)[0, 1] < 0 < within

    result = method(**study)
    assert result.selected == [0]
    risk = result.predict_proba(np.outer([-3, -2], np.ones(3)))["case"]
    slope = np.diff(np.log(risk / (1 - risk)))[0]
    assert 0.15 < slope / within < 1.2  # the sites' other differences can only flatten it
    assert np.ravel(result.refit().params)[-1] == pytest.approx(slope, rel=0.1)


def test_a_noisy_small_class_at_a_few_sites_is_not_taken_for_replicates(designs):
    def has_replicates(seed):
        study, _ = designs.groups(np.random.default_rng(seed), sizes=(12, 36), ratio=3)
        return as_study(**study, block=np.arange(48) % 4).design.replicates is not None

    assert sum(map(has_replicates, range(30))) <= 1


def test_what_only_tells_sites_apart_makes_no_panel(untidy):
    def has_members(seed):
        study, _ = untidy.reversed_by_site(np.random.default_rng(seed), size=20)
        study["X"][:, 0] -= 1.5 * (study["y"] == "case")
        return bool(ms.panel(**study).selected)

    assert sum(map(has_members, range(80))) <= 8
