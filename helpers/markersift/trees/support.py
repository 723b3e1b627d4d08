"""How far a tree and a selection can be trusted: bootstrap support and intervals."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import check_number
from markersift.evidence.correction import exact_interval
from markersift.evidence.parallel import repeat
from markersift.trees.burden import pair_tests, relations
from markersift.trees.counts import Events, check_events, event_index
from markersift.trees.fitting import ROOT, UNSEEN, best_parents, tree_from_counts
from markersift.trees.selection import Rule, find_rule
from markersift.trees.tree import Tree

CELLS_AT_ONCE = 4_000_000  # this bounds memory, and changes no result
# The bootstrap support that a claim needs. Between two equally likely parents, each gets half.
FIRM = 0.7


@dataclass(frozen=True, eq=False, repr=False)
class TreeSupport:
    """A tree with its bootstrap evidence.

    `edges` has a row per event: its parent, the edge's probability and interval (low, high), and
    its support: the share of resampled trees that give the event the same parent. `parents` has
    those shares for every parent, the root being None; resamples that lack the event add to none.
    """

    tree: Tree
    edges: pd.DataFrame
    parents: pd.DataFrame
    draws: int

    def to_frame(self) -> pd.DataFrame:
        """A copy of `edges`."""
        return self.edges.copy()

    def orders(self, events: Any) -> pd.DataFrame:
        """The edges between events, each `claimed` as an order or not, given the whole table.

        An order needs 70% support and a pair that goes together beyond burden (`pair_tests`), but
        is no near copy. The share of the child's carriers `with_parent` must be clearly over half.
        """
        counts = check_events(events).count()
        edges = self.edges.loc[self.edges.parent.notna(), ["parent", "support"]]
        child, parent = (
            event_index(counts.names).get_indexer(x) for x in (edges.index, edges.parent)
        )
        both, carriers = counts.both[child, parent], counts.first[child, parent]
        mostly = exact_interval(both, carriers - both)[0] > 0.5
        together = relations(pair_tests(events), edges.index, edges.parent) == "goes with"
        claimed = (edges.support >= FIRM) & together & mostly
        return edges.assign(with_parent=both / carriers, claimed=claimed)

    def __repr__(self) -> str:
        return f"Support in {self.draws:,} bootstrap trees\n{self.edges.round(3)}"


def bootstrap_tree(
    events: Any, *, draws: int = 1000, level: float = 0.95, seed: int = 0
) -> TreeSupport:
    """Fit a tree, and refit it to `draws` resamples of the samples.

    `level` is that of the Clopper-Pearson interval for each edge probability. It takes the edge
    as given; unlike a bootstrap interval, it does not shrink to a point at 100%.
    """
    check_number("draws", draws, 1, whole=True)
    check_number("level", level, 0, 1)
    check_number("seed", seed, 0, whole=True)
    checked = check_events(events)
    counts = checked.count()
    tree = tree_from_counts(counts)
    shares = _parent_tally(checked, draws, np.random.default_rng(seed)) / draws
    column = {None: ROOT} | {name: place for place, name in enumerate(checked.names)}
    child = np.array([column[name] for name in tree.order], dtype=int)
    parent = np.array([column[tree.parent[name]] for name in tree.order], dtype=int)
    hits = counts.both[np.where(parent == ROOT, child, parent), child]
    trials = np.where(parent == ROOT, counts.total[child, child], counts.first[parent, child])
    low, high = exact_interval(hits, trials - hits, (1 - level) / 2)
    names = pd.Index(column, dtype=object, name="parent", tupleize_cols=False)
    index = event_index(tree.order)
    values = {
        "parent": pd.Series(names[parent - ROOT], index, dtype=object),
        "probability": np.array([tree.probability[name] for name in tree.order]),
        "low": low,
        "high": high,
        "support": shares[child, parent - ROOT],
    }
    edges = pd.DataFrame(values, index)
    return TreeSupport(tree, edges, pd.DataFrame(shares[child], index, names), draws)


def _parent_tally(events: Events, draws: int, rng: np.random.Generator) -> np.ndarray:
    """events x (root, events): in how many resampled trees each is the parent."""
    patterns, which = events.patterns()
    shares, n = np.bincount(which) / len(which), len(events.names)
    batch = max(CELLS_AT_ONCE // (n * max(n, len(shares))), 1)
    tally = np.zeros((n, n - UNSEEN))
    for done in range(0, draws, batch):
        counts = patterns.count(rng.multinomial(len(which), shares, min(batch, draws - done)))
        parents, _ = best_parents(counts.both, counts.first, counts.total, np.ones(n, dtype=bool))
        cells = parents - UNSEEN + tally.shape[1] * np.arange(n)
        tally += np.bincount(cells.ravel(), minlength=tally.size).reshape(tally.shape)
    return tally[:, ROOT - UNSEEN :]


def bootstrap_selection(
    events: Any,
    *,
    method: str = "auto",
    threshold: float | None = None,
    keep: int | None = None,
    forced: Any = None,
    draws: int = 200,
    seed: int = 0,
    jobs: int = 1,
) -> pd.Series:
    """The share of `draws` resamples in which `select_events` keeps each event.

    The options are as there. A resample repeats samples, which strengthens
    chance links, so noise events get more support than they would in new data.
    """
    check_number("draws", draws, 1, whole=True)
    checked = check_events(events)
    rule = find_rule(checked.count(), method, threshold, keep, forced)
    task = partial(_select_in_resample, checked, rule)
    kept = np.concatenate(repeat(task, draws, seed=seed, jobs=jobs, label="Resampling"))
    shares = np.bincount(kept, minlength=len(checked.names)) / draws
    return pd.Series(shares, event_index(checked.names), name="support")


def _select_in_resample(events: Events, rule: Rule, rng: np.random.Generator) -> np.ndarray:
    samples = len(events.present)
    return rule.apply(events.rows(rng.integers(samples, size=samples)).count()).kept
