from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import markersift as ms
from markersift import trees


def reaches_root(parent):
    def depth(name, steps=0):
        return name is None or (steps <= len(parent) and depth(parent[name], steps + 1))

    return all(map(depth, parent))


@given(st.integers(0, 10_000))
def test_prim_finds_the_best_branching_under_the_papers_directed_weights(seed):
    rng = np.random.default_rng(seed)
    cells = np.vstack([rng.random((15, 4)) < rng.random(4), np.eye(4)])
    with_root = np.column_stack([cells, np.ones(len(cells))])
    joint = with_root.T @ with_root / len(cells)
    p = joint.diagonal()
    with np.errstate(divide="ignore"):
        weight = np.log(joint) - np.log(p[:, None] + p) - np.log(p)

    def score(parent):
        return sum(weight[4 if i is None else i, j] for j, i in parent.items())

    every = (dict(enumerate(choice)) for choice in product([None, 0, 1, 2, 3], repeat=4))
    best = max(map(score, filter(reaches_root, every)))
    assert score(ms.fit_tree(cells).parent) == pytest.approx(best)


def test_a_planted_tree_is_recovered():
    truth = trees.random_tree(9, edge_range=(0.5, 0.8), seed=4)
    fitted = ms.fit_tree(truth.sample(20_000))
    assert fitted.parent == truth.parent
    assert fitted.probability == pytest.approx(truth.probability, abs=0.03)


def test_constant_duplicate_and_exclusive_events():
    events = pd.DataFrame(
        {"always": 1, "never": 0, "a": [1, 1, 0, 0], "copy": [1, 1, 0, 0], "other": [0, 0, 1, 0]}
    )
    tree = ms.fit_tree(events.assign(unknown=np.nan))
    assert tree.parent == {"always": None, "a": None, "copy": "a", "other": None}
    assert tree.probability == {"always": 1, "a": 0.5, "copy": 1, "other": 0.25}
    assert tree.never_seen == ("never", "unknown")
    assert "Never seen" in repr(tree)


def test_each_pair_is_counted_where_both_are_known():
    events = pd.DataFrame({"a": [1, 1, 1, 1, 0, 0, np.nan], "b": [1, 1, 0, np.nan, 0, 0, 0]})
    tree = ms.fit_tree(events)
    assert tree.parent == {"a": None, "b": "a"}
    assert tree.probability == pytest.approx({"a": 4 / 6, "b": 2 / 3})


@pytest.mark.parametrize("dtype", [bool, float, "int8", "boolean", "Int64", object, "category"])
def test_every_coding_gives_the_same_tree(dtype):
    events = trees.random_tree(4).sample(60)
    assert ms.fit_tree(events.astype(dtype)) == ms.fit_tree(events)
    assert ms.fit_tree(events.astype({"E1": dtype})) == ms.fit_tree(events)


def test_every_kind_of_gap_is_unknown():
    expected = ms.fit_tree([[1.0], [0.0], [np.nan]])
    assert expected.probability == {0: 0.5}
    assert ms.fit_tree([[True], [False], [None]]) == expected
    assert ms.fit_tree(pd.DataFrame([True, False, pd.NA], dtype="boolean")) == expected


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (pd.DataFrame({"7p": [1, -1]}), "'7p' holds '-1'.*read_events"),
        (pd.DataFrame({"a": [1, 0], "id": ["s1", "s2"]}), "'id' holds 's1', 's2'"),
        (pd.DataFrame({"a": [np.nan, np.inf]}), "'a' holds 'inf'"),
        (pd.DataFrame([[1, 0]], columns=["a", "a"]), "repeats"),
        (np.zeros((0, 3)), "empty"),
        (np.zeros((2, 5001)), "limit is 5,000"),
    ],
)
def test_bad_tables_are_refused(events, message):
    with pytest.raises(ms.InputError, match=message):
        ms.fit_tree(events)


def test_no_event_can_be_named_like_the_root():
    events = pd.DataFrame([[1, 1], [1, 0]], columns=pd.Index(["a", None], dtype=object))
    with pytest.raises(ValueError, match="Column 2 of the events has no name"):
        ms.fit_tree(events)
    with pytest.raises(ValueError, match="None stands for the root"):
        trees.Tree({None: None, "a": None}, {None: 1, "a": 0.5})
