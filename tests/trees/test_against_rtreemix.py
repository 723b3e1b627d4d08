import json

import numpy as np
import pandas as pd
import pytest

import markersift as ms
from markersift import trees

SIMULATED = ["1_clean", "2_small", "3_noise_events", "4_errors", "5_n19", "6_degenerate"]
# Rtreemix adds 1e-5 to both sides of each ratio.
SMOOTHING = 1e-4


def stored(reference, name):
    return json.loads((reference / "trees" / f"{name}.json").read_text())


def as_tree(edges):
    parent = {name: None if e["parent"] == "Root" else e["parent"] for name, e in edges.items()}
    return trees.Tree(parent, {name: edge["weight"] for name, edge in edges.items()})


def assert_same(ours, edges, tolerance=SMOOTHING):
    theirs = as_tree({name: e for name, e in edges.items() if name not in ours.never_seen})
    assert ours.parent == theirs.parent
    assert ours.probability == pytest.approx(theirs.probability, abs=tolerance)


@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_fits(reference, name):
    tree = ms.fit_tree(pd.read_csv(reference / "trees" / f"sim{name}.csv.gz"))
    assert tree.never_seen == (("E6",) if name == "6_degenerate" else ())
    assert_same(tree, stored(reference, "fits")[f"sim{name}"])


@pytest.mark.parametrize(("dataset", "key"), [("hiv_zidovudine", "hiv"), ("ovarian", "ov_cgh")])
def test_real_fits(reference, public_data, dataset, key):
    tree = ms.fit_tree(ms.load_dataset(dataset).features)
    assert not tree.never_seen
    assert_same(tree, stored(reference, "fits")[key])


def test_hiv_distribution(reference, hiv):
    theirs = stored(reference, "hiv_distribution")
    ours = ms.fit_tree(hiv[theirs["event_order"]]).distribution()
    listed = {"".join(map(str, pattern)): mass for pattern, mass in ours.items()}
    possible = {pattern: mass for pattern, mass in theirs["probability"].items() if mass}
    assert listed == pytest.approx(possible, abs=SMOOTHING)


def test_hiv_mixture_with_a_free_star(reference, hiv):
    theirs = stored(reference, "hiv_mixture")[1]
    ours = trees.fit_mixture(hiv, equal_star=False)
    assert ours.log_likelihood == pytest.approx(theirs["log_likelihood"], abs=0.01)
    assert ours.weights == pytest.approx(theirs["mixture_weights"], abs=0.002)
    assert_same(ours.components[1], theirs["tree"], 0.002)


def test_hiv_mixture_with_an_equal_star_passes_rtreemix(reference, hiv):
    """Rtreemix's star probability is not the likeliest one, so it stops short of the maximum."""
    theirs = stored(reference, "hiv_mixture")[0]
    components = as_tree(theirs["star"]), as_tree(theirs["tree"])
    rebuilt = trees.Mixture(components, tuple(theirs["mixture_weights"]), 0, 0, True)
    assert np.log(rebuilt.pattern_probability(hiv)).sum() == pytest.approx(-993.68, abs=0.005)
    ours = trees.fit_mixture(hiv)
    assert ours.log_likelihood == pytest.approx(np.log(ours.pattern_probability(hiv)).sum())
    assert ours.log_likelihood > -993.68
    assert ours.components[1].parent == components[1].parent
