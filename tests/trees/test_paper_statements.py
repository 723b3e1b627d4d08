"""What Hainke et al. (2017) state in their text, on their HIV data and in their simulation."""

from itertools import product

import pytest

import markersift as ms
from markersift import trees
from markersift.trees.simulation import tree_from_pruefer

ALL = {"41L", "67N", "70R", "210W", "215FY", "219EQ"}
RARE, FREQUENT = [1, 2, 3, 4], [5, 6, 7, 8]


@pytest.fixture(scope="module")
def study():
    return trees.simulate_selectors(trees.paper_settings(), methods=trees.PAPER_METHODS, seed=7)


def test_hiv_has_two_paths_of_three(hiv):
    edges = ms.fit_tree(hiv).to_frame()
    assert edges.index.tolist() == ["70R", "219EQ", "67N", "215FY", "41L", "210W"]
    assert edges.parent.tolist() == [None, "70R", "219EQ", None, "215FY", "41L"]
    expected = [0.4231, 0.4026, 0.7101, 0.3956, 0.6389, 0.3737]
    assert edges.probability.tolist() == pytest.approx(expected, abs=5e-5)


def test_hiv_selections(hiv):
    found = trees.compare_selectors(hiv)
    dropped = {label: ALL - set(selection.selected) for label, selection in found.items()}
    keep_all = [label for label, events in dropped.items() if not events and label != "auto"]
    assert keep_all == ["cor 0.3", "fisher 0.01", "z 0.9", "weight 0.3", "OT 0.25", "single"]
    assert dropped["freq 0.2"] == {"210W", "219EQ"}
    assert dropped["lcliq 0.05"] == {"210W"}
    assert dropped["mcliq 0.05"] == {"41L", "210W"}
    assert ms.select_events(hiv, method="brod").threshold == pytest.approx(0.33, abs=0.005)
    fitting = [found[label].tree.share_fitting(hiv) for label in ("auto", "freq 0.2", "lcliq 0.05")]
    assert [round(364 * share) for share in fitting] == [316, 341, 322]


def test_a_frequent_event_alone_is_no_clique():
    events = [[1, 1]] + [[1, 0]] * 6 + [[0, 0]] * 3
    assert ms.select_events(events, method="freq").selected == [0]
    assert ms.select_events(events, method="lcliq", threshold=0.2).selected == []
    assert ms.select_events(events, method="mcliq", threshold=0.15).selected == []


def test_38_percent_of_trees_have_an_independent_event():
    every = [tree_from_pruefer(list(code), [0.5] * 5) for code in product(range(6), repeat=4)]
    assert len({tuple(tree.parent.values()) for tree in every}) == 1296
    lone = [any(not tree.children[name] for name in tree.children[None]) for tree in every]
    assert sum(lone) == 491


def test_the_eight_brodeur_thresholds():
    study = trees.simulate_selectors(trees.paper_settings(), replicates=600, methods=["brod"])
    paper = [0.38, 0.26, 0.30, 0.19, 0.46, 0.33, 0.49, 0.34]
    assert study.mean("own_threshold").loc["brod"].tolist() == pytest.approx(paper, abs=0.02)


def test_recommended_thresholds(study):
    rare, frequent = (study.only(half).best_thresholds().threshold for half in (RARE, FREQUENT))
    assert study.best_thresholds().threshold["freq"] == 0.2
    # With 12 rare noise events 0.10 does better, so over all four settings the two nearly tie.
    assert study.only([1, 2]).best_thresholds().threshold["lcliq"] == 0.05
    assert rare["lcliq"] in (0.05, 0.1)
    assert frequent["lcliq"] == 0.2
    # For mcliq under frequent noise, 0.15 and 0.20 are within sampling error of each other.
    assert frequent["mcliq"] in (0.15, 0.2)
    assert study.only([1, 2, 5, 6]).best_thresholds().threshold["weight"] == 0.3


def test_low_edge_probabilities_cost_the_cliques_their_sensitivity(study):
    settings = {number: trees.paper_settings(16)[number] for number in range(9, 17)}
    strong = trees.simulate_selectors(settings, replicates=40, methods=["lcliq", "mcliq"])
    for label in ("lcliq 0.2", "mcliq 0.15"):
        assert study.average("sensitivity")["mean"][label] < 0.55
        assert strong.average("sensitivity")["mean"][label] > 0.75


def test_the_ranking_of_the_methods(study):
    mean = study.mean().loc[study.recommended()]
    assert set(mean[RARE].mean(axis=1).nsmallest(2).index) == {"OT 0.25", "lcliq 0.05"}
    assert "fisher 0.01" in mean[FREQUENT].mean(axis=1).nsmallest(3)
    assert "z 0.9" not in mean.idxmin().tolist()
    single_thresholds = ["freq 0.2", "brod", "cor 0.3", "fisher 0.01", "z 0.9", "OT 0.25", "single"]
    assert study.average("sensitivity")["mean"][single_thresholds].idxmin() == "brod"
    assert study.standard_error().loc[mean.index].mean(axis=None) == pytest.approx(0.034, abs=0.005)


def test_the_glioblastoma_clique_has_the_three_new_events(glioblastoma):
    selection = ms.select_events(glioblastoma, method="mcliq", threshold=0.15)
    assert {"19p+", "20p+", "20q+"} <= set(selection.selected)
