import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import markersift as ms
from markersift.trees import Tree, random_tree

NAMES = list("abcdefg")
PATTERNS = pd.DataFrame(product((0, 1), repeat=len(NAMES)), columns=NAMES)


@st.composite
def small_trees(draw):
    names = draw(st.lists(st.sampled_from(NAMES), unique=True))
    parent = {name: draw(st.sampled_from([None, *names[:i]])) for i, name in enumerate(names)}
    chance = st.sampled_from([0.0, 1.0]) | st.floats(0.01, 0.99) | st.floats(0.3, 0.7)
    return Tree(parent, {name: draw(chance) for name in names})


def by_definition(tree):
    """The probability of each of PATTERNS, as the paper's product over edges."""
    mass = np.ones(len(PATTERNS))
    for name in NAMES:
        parent = tree.parent.get(name)
        chance = tree.probability.get(name, 0) * (1 if parent is None else PATTERNS[parent])
        mass *= np.where(PATTERNS[name], chance, 1 - chance)
    return mass


def star(size, chance):
    return Tree(dict.fromkeys(range(size)), dict.fromkeys(range(size), chance))


@settings(max_examples=200)
@given(small_trees(), small_trees())
def test_distances_equal_full_enumeration(a, b):
    p, q = by_definition(a), by_definition(b)
    cosine = 1 - p @ q / np.linalg.norm(p) / np.linalg.norm(q)
    assert ms.tree_distance(a, b) == pytest.approx(np.abs(p - q).sum(), abs=1e-12)
    assert ms.tree_distance(a, b, metric="L2") == pytest.approx(np.linalg.norm(p - q), abs=1e-7)
    assert ms.tree_distance(a, b, metric="cosine") == pytest.approx(cosine, abs=1e-12)


@given(small_trees(), st.lists(st.sampled_from([0, 1, np.nan]), min_size=7, max_size=7))
def test_pattern_probability_sums_over_unknown_cells(tree, cells):
    row = pd.Series(cells, NAMES)
    known = [name for name in tree.parent if pd.notna(row[name])]
    matching = (PATTERNS[known] == row[known]).all(axis=1)
    ours = tree.pattern_probability(row.to_frame().T).item()
    assert ours == pytest.approx(by_definition(tree)[matching].sum(), abs=1e-12)


@given(small_trees().filter(lambda tree: tree.parent))
def test_distribution_lists_exactly_the_possible_patterns(tree):
    mass = by_definition(tree)
    patterns = PATTERNS[list(tree.parent)][mass > 0].itertuples(index=False, name=None)
    expected = dict(zip(patterns, mass[mass > 0], strict=True))
    assert tree.distribution().to_dict() == pytest.approx(expected)


def test_samples_follow_the_distribution():
    tree = random_tree(5, seed=3)
    sample = tree.sample(50_000, seed=1)
    gap = sample.value_counts(normalize=True).sub(tree.distribution(), fill_value=0)
    assert gap.abs().max() < 0.007
    assert sample.mean().to_dict() == pytest.approx(tree.to_frame().overall.to_dict(), abs=0.007)
    assert tree.share_fitting(sample) == 1
    assert sample.equals(tree.sample(50_000, seed=1))


def test_a_large_tree_keeps_finite_log_likelihoods():
    tree = star(2000, 0.5)
    assert tree.log_likelihood(tree.sample(2)).tolist() == pytest.approx([-2000 * np.log(2)] * 2)
    assert tree.share_fitting(tree.sample(2)) == 1


def test_long_paths_are_compared_without_listing_all_patterns():
    parent = {i: i - 1 if i else None for i in range(1500)}
    a = Tree(parent, dict.fromkeys(parent, 0.99))
    b = Tree(parent, a.probability | {0: 0.5})
    assert ms.tree_distance(a, b) == pytest.approx(2 * 0.49)


def test_24_shared_events_are_within_the_limit():
    assert ms.tree_distance(star(24, 0.5), star(24, 0.4), metric="l2") == pytest.approx(
        np.sqrt(0.5**24 + 0.52**24 - 2 * 0.5**24)
    )


def test_explosions_stop_and_say_what_to_change():
    with pytest.raises(ms.InputError, match=r"share 60 events.*limit.*fewer events"):
        ms.tree_distance(star(60, 0.5), star(60, 0.4))
    with pytest.raises(ms.InputError, match="Fit fewer events"):
        star(60, 0.5).distribution()


def test_trees_survive_pickling():
    tree = random_tree(6)
    assert pickle.loads(pickle.dumps(tree)) == tree


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tree({"a": "b", "b": "a"}, {"a": 1, "b": 1}), "to the root"),
        (lambda: Tree({"a": "z"}, {"a": 1}), "from 'a' to the root"),
        (lambda: Tree({"a": None}, {"a": 1.2}), "'a' a probability"),
        (lambda: ms.tree_distance(star(1, 1), star(1, 1), metric="kl"), "no metric 'kl'"),
        (lambda: ms.tree_distance(star(1, 1), PATTERNS), "not a DataFrame"),
        (lambda: random_tree(2).share_fitting(PATTERNS), "no event 'E1'"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ms.InputError, match=message):
        call()
