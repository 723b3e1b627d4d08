import numpy as np
import pytest

import markersift as ms
from markersift import trees


def test_hiv_keeps_all_six(hiv):
    assert ms.select_events(hiv).selected == list(hiv)


def test_glioblastoma_is_capped_and_says_so(glioblastoma):
    selection = ms.select_events(glioblastoma)
    assert {"7p+", "7q+", "10p-", "10q-"} <= set(selection.selected)
    assert len(selection.selected) == 15
    assert "only the 15 most frequent" in selection.note
    assert len(ms.select_events(glioblastoma, keep=25).selected) == 25


@pytest.mark.parametrize(("error", "goal"), [(0, 0.32), (0.1, 0.55)])
def test_mean_distance_in_the_papers_settings(error, goal):
    study = trees.simulate_selectors(trees.paper_settings(error=error), methods=["auto"], seed=11)
    assert study.average().loc["auto", "mean"] < goal


@pytest.mark.parametrize("unknown", [0, 0.2])
def test_rare_linked_events_are_found_among_more_frequent_noise(unknown):
    rng = np.random.default_rng(1)
    truth = trees.Tree({"a": None, "b": "a", "c": "b"}, {"a": 0.25, "b": 0.6, "c": 0.5})
    events = truth.sample(800, seed=rng).assign(
        **{f"N{i}": rng.random(800) < 0.35 for i in range(60)}
    )
    selection = ms.select_events(events.astype(float).mask(rng.random(events.shape) < unknown))
    assert selection.tree.parent == truth.parent
    assert selection.table.reason["c"].startswith("100% of samples with c have b")


def test_a_lone_event_is_kept_only_if_it_stands_out():
    rng = np.random.default_rng(0)
    cells = rng.random((500, 21))
    selection = ms.select_events(cells < [0.4, *rng.uniform(0.02, 0.1, 20)])
    assert selection.selected == [0]
    assert "stands out" in selection.table.reason[0]
    assert ms.select_events(cells < [0.4, *rng.uniform(0.3, 0.45, 20)]).selected == []


def test_exclusion_is_not_nesting():
    which = np.random.default_rng(0).integers(6, size=600)
    assert ms.select_events(which[:, None] == range(6)).selected == []


def test_burden_alone_makes_no_tree_and_hides_none():
    rng = np.random.default_rng(0)
    rates = rng.uniform(0.02, 0.15, 80) * np.where(rng.random((500, 1)) < 0.15, 4, 0.5)
    background = rng.random(rates.shape) < rates
    assert len(ms.select_events(background, method="fisher").selected) == 80
    selection = ms.select_events(background)
    assert selection.selected == []
    assert "burden" in selection.note
    path = trees.Tree({0: None, 1: 0}, {0: 0.3, 1: 0.5}).sample(500, seed=rng)
    assert ms.select_events(np.hstack([path, background])).selected == [0, 1]


def test_burden_is_seen_among_few_events():
    rng = np.random.default_rng(1)
    rates = rng.uniform(0.02, 0.15, 26) * np.where(rng.random((200, 1)) < 0.15, 4, 0.5)
    kept = [ms.select_events(rng.random(rates.shape) < rates).selected for _ in range(20)]
    assert sum(map(bool, kept)) <= 5


def test_a_parent_of_many_is_not_taken_for_burden():
    parent = {0: None} | dict.fromkeys(range(1, 30), 0)
    events = trees.Tree(parent, dict.fromkeys(parent, 0.4)).sample(500)
    assert ms.select_events(events, keep=30).tree.parent == parent


def test_order_and_empty_columns_change_nothing():
    events = trees.simulate_events(trees.Setting(samples=300, noise_events=8), seed=5)[0]
    expected = ms.select_events(events).table.score
    changed = ms.select_events(events.iloc[::-1, ::-1].assign(empty=0)).table.score
    assert changed[expected.index].tolist() == pytest.approx(expected.tolist(), abs=0.01)


@pytest.mark.parametrize("shape", [(200, 5), (60, 10), (500, 26)])
def test_frequent_independent_events_are_noise(shape):
    rng = np.random.default_rng(0)
    assert sum(bool(ms.select_events(rng.random(shape) < 0.65).selected) for _ in range(20)) <= 2


@pytest.mark.parametrize("prior", ["EDGE_SHAPE", "FREQUENT_NOISE_PRIOR"])
def test_each_prior_gives_better_trees_than_a_flat_one(prior, monkeypatch):
    def distance():
        study = trees.simulate_selectors(trees.paper_settings(error=0.1), methods=["auto"])
        return study.average().loc["auto", "mean"]

    with_prior = distance()
    monkeypatch.setattr(f"markersift.trees.selectors.auto.{prior}", 1)
    assert with_prior < distance() - 0.01


def test_the_long_tail_of_passenger_rates_is_seldom_taken_for_a_tree():
    rng = np.random.default_rng(0)
    tables = [rng.random((500, 78)) < rng.beta(0.7, 15, 78) for _ in range(30)]
    assert sum(bool(ms.select_events(table).selected) for table in tables) <= 10


@pytest.mark.filterwarnings("error")
def test_overwhelming_evidence_does_not_overflow():
    truth = trees.random_tree(6, edge_range=(0.5, 0.8), seed=1)
    assert ms.select_events(truth.sample(20_000)).tree.parent == truth.parent
