"""Null tables, the tests of pairs, `linked`, and the orders that are claimed."""

from collections import Counter
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import markersift as ms
from markersift import trees
from markersift.trees.burden import _p_values, null_table
from markersift.trees.counts import check_events


def burdened(rng, samples=400, events=12):
    return rng.random((samples, events)) < np.outer(
        rng.gamma(2, 0.5, samples), rng.uniform(0.1, 0.4, events)
    )


def related(events):
    pairs = trees.pair_tests(events).query("relation != ''")
    return {(frozenset((p.first, p.second)), p.relation) for p in pairs.itertuples()}


@given(st.integers(0, 1000), st.sampled_from([0, 0.2]), st.floats(0, 1))
def test_null_tables_keep_frequencies_burdens_and_gaps(seed, unknown, rate):
    rng = np.random.default_rng(seed)
    cells = np.where(rng.random((20, 6)) < unknown, np.nan, rng.random((20, 6)) < rate)
    null = null_table(check_events(cells), rng).present
    for axis in (0, 1):
        assert null.sum(axis).tolist() == np.nansum(cells, axis).tolist()
    assert not null[np.isnan(cells)].any()


def test_null_tables_are_uniform_over_all_tables_with_those_sums():
    cells, rng = np.array([[1, 1, 0], [1, 0, 0], [0, 0, 1], [1, 0, 1]]), np.random.default_rng(0)
    tables = np.array(list(product((0, 1), repeat=12))).reshape(-1, 4, 3)
    same = (tables.sum(1) == cells.sum(0)).all(1) & (tables.sum(2) == cells.sum(1)).all(1)
    events = check_events(cells)
    drawn = Counter(null_table(events, rng).present.tobytes() for _ in range(3000))
    assert len(drawn) == same.sum()
    assert stats.chisquare(list(drawn.values())).pvalue > 0.01


@pytest.mark.parametrize("table", [(0, 40, 50, 200), (4, 7, 8, 172), (60, 100, 200, 500)])
def test_p_values_are_close_to_exact_tails(table):
    both, first, second, total = table
    law = stats.hypergeom(total, first, second)
    exact = 2 * min(law.cdf(both), law.sf(both - 1))
    ours = _p_values(*(np.array([x], float) for x in (both, law.mean(), first, second, total)))
    assert exact / 2 < ours.item() < 3 * exact


def test_burden_and_shuffling_relate_no_pair():
    rng = np.random.default_rng(0)
    tables = [burdened(rng, samples) for samples in [300] * 25 + [2000] * 15]
    assert len(ms.select_events(tables[-1], method="fisher").selected) == 12
    assert sum(bool(related(table)) for table in tables) <= 3
    assert sum(bool(related(rng.permuted(table, axis=0))) for table in tables) <= 3


@pytest.mark.parametrize("unknown", [0, 0.15])
def test_linked_keeps_rare_related_events_and_frequent_ones(unknown):
    rng = np.random.default_rng(1)
    events = pd.DataFrame(burdened(rng, 1200)).add_prefix("common ")
    events["rare"] = rng.random(1200) < 0.04
    events["avoids"] = ~events["common 0"] & (rng.random(1200) < 0.1)
    events["follows"] = events["common 1"] & (rng.random(1200) < 0.2)
    events = events.astype(float).mask(rng.random(events.shape) < unknown)
    assert related(events) == {
        (frozenset(("avoids", "common 0")), "excludes"),
        (frozenset(("follows", "common 1")), "goes with"),
    }
    selection = ms.select_events(events, method="linked")
    assert selection.selected == [*events.columns[events.mean() >= 0.1], "avoids", "follows"]
    assert selection.table.reason["avoids"] == "excludes common 0"
    capped = ms.select_events(events, method="linked", keep=5, forced="RARE")
    assert capped.selected == ["common 0", "common 1", "rare", "avoids", "follows"]


@pytest.mark.parametrize("method", ["auto", "linked", *trees.PAPER_METHODS])
def test_forced_events_are_kept_by_every_method(method):
    events = trees.random_tree(5, seed=1).sample(200).assign(once=np.arange(200) == 0)
    free = ms.select_events(events, method=method).selected
    selection = ms.select_events(events, method=method, forced=["once"])
    assert set(selection.selected) == set(selection.tree.parent) == {*free, "once"}
    assert trees.bootstrap_selection(events, method=method, forced=["once"], draws=3)["once"] == 1


def test_the_q_value_adjusts_the_p_value_beside_it():
    pairs = trees.pair_tests(ms.load_dataset("lung_tcga").features)
    np.testing.assert_allclose(pairs.q_value, stats.false_discovery_control(pairs.p_value))
    assert pairs.p_value.is_monotonic_increasing
    assert ((pairs.q_value <= 0.05) == (pairs.relation != "")).all()


def test_independent_events_do_not_seem_to_avoid_a_cluster():
    rng = np.random.default_rng(0)
    subtype = rng.random((2000, 1)) < 0.3
    cluster = rng.random((2000, 6)) < np.where(subtype, 0.8, 0.05)
    found = related(np.hstack([cluster, rng.random((2000, 3)) < 0.3]))
    assert len(found) == 15 and all(max(pair) < 6 for pair, _ in found)


def test_a_gain_and_its_loss_are_no_finding():
    calls = np.random.default_rng(0).integers(-1, 2, (500, 5))
    names = [f"{arm}p{sign}" for sign in "+-" for arm in range(5)]
    assert not related(pd.DataFrame(np.hstack([calls > 0, calls < 0]), columns=names))


def test_an_order_needs_most_carriers_and_no_near_copy():
    rng = np.random.default_rng(0)
    events = pd.DataFrame(rng.random((2000, 12)) < 0.2).add_prefix("e")
    events["nested"] = events.e0 & (rng.random(2000) < 0.5)
    events["loose"] = rng.random(2000) < np.where(events.e1, 0.25, 0.09)
    events["copy"] = events.e2 & (rng.random(2000) < 0.9)
    orders = trees.bootstrap_tree(events, draws=200).orders(events)
    assert (orders.support[["nested", "loose", "copy"]] > 0.9).all()
    assert orders.parent[orders.claimed].to_dict() == {"nested": "e0"}


def test_known_relations_in_lung_cancer(public_data):
    found = related(ms.load_dataset("lung_msk").features)
    assert (frozenset(("EGFR", "KRAS")), "excludes") in found
    assert (frozenset(("STK11", "KEAP1")), "goes with") in found
    assert related(ms.load_dataset("lung_tcga").features) == {
        (frozenset(("TP53", "KRAS")), "excludes")
    }


def test_a_handful_of_samples_is_refused():
    with pytest.raises(ms.InputError, match="at least 5 samples"):
        trees.pair_tests(np.eye(3))


def test_expected_counts_are_means_over_many_null_tables():
    # Each sample has two of five events, so every pair is expected in a tenth of them.
    pairs = np.array(list(combinations(range(5), 2)))
    events = np.eye(5)[pairs].sum(axis=1).repeat(100, axis=0)
    assert trees.pair_tests(events).burden.tolist() == pytest.approx([100] * 10, abs=3.5)


def test_only_the_most_frequent_events_with_five_carriers_are_tested():
    rng = np.random.default_rng(0)
    assert len(trees.pair_tests(rng.random((40, 520)) < 0.5)) == 500 * 499 / 2
    pairs = trees.pair_tests(np.arange(40)[:, None] < [20, 5, 4])
    assert pairs[["first", "second"]].to_numpy().tolist() == [[0, 1]]


def test_an_order_needs_a_parent_that_resamples_agree_on():
    rng = np.random.default_rng(0)
    half = pd.DataFrame(rng.random((1000, 12)) < 0.3).add_prefix("e")
    half["child"] = half.e0 & half.e1 & (rng.random(1000) < 0.8)
    events = pd.concat([half, half.rename(columns={"e0": "e1", "e1": "e0"})], ignore_index=True)
    order = trees.bootstrap_tree(events, draws=200).orders(events).loc["child"]
    assert (frozenset(("child", order.parent)), "goes with") in related(events)
    assert order.with_parent == 1 and not order.claimed
