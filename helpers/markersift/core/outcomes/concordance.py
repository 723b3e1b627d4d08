"""Harrell's C-index, and with it the AUC, as a loss for each unit. It takes n log n steps."""

import numpy as np

from markersift.core.algebra import kernel


def discordance(risks: np.ndarray, target: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each unit's part in 1 - C: their mean is that, and their spread gives its standard error.

    Only units of one fold are compared, since the scores of different models have other scales.
    The parts are a linear approximation about the mean of them all. The mean of some of them is
    no C-index, and may even be negative: to score some units, pass only those.
    """
    wrong, pairs = np.zeros((2, len(risks)))
    for fold in np.unique(folds):
        own = folds == fold
        wrong[own], pairs[own] = _discordant_pairs(risks[own], target[own, 0], target[own, 1])
    if not pairs.any():
        return discordance(risks, target, 0 * folds) if folds.any() else np.full(len(risks), 0.5)
    share = wrong.sum() / pairs.sum()
    return share + 2 * (wrong - share * pairs) / pairs.mean()  # a pair has two members


def _discordant_pairs(risks: np.ndarray, times: np.ndarray, events: np.ndarray) -> np.ndarray:
    """2 x units: how many of a unit's pairs are in the wrong order, and how many can be ordered.

    As in Harrell's C, one member must have its event while the other is still followed, and
    equal risks count as half wrong.
    """
    is_event = events > 0
    # A unit that is censored at the time of an event outlived that event.
    exits = 2 * _ranks(times) + ~is_event
    order, ranks = np.argsort(exits), _ranks(risks)
    as_survivor = _count_earlier(order, exits, ranks, is_event)
    # With time and risk both reversed, the same count finds the later units of higher risk.
    backwards, reversed_ranks = order[::-1].copy(), len(ranks) - 1 - ranks
    as_case = _count_earlier(backwards, exits, reversed_ranks, np.ones_like(is_event))
    return as_survivor + as_case * is_event


def _ranks(values: np.ndarray) -> np.ndarray:
    """0 for the lowest value, 1 for the next and so on; ties share a rank."""
    return np.unique(values, return_inverse=True)[1]


@kernel
def _count_earlier(
    order: np.ndarray, exits: np.ndarray, ranks: np.ndarray, counted: np.ndarray
) -> np.ndarray:
    """2 x units: of the `counted` units before each in `order`, those of lower rank, and all.

    Units with the same exit are not before each other, and an equal rank counts as half lower.
    """
    size = len(order)
    counts = np.zeros((2, size))
    # Fenwick's (1994) tree: node k holds the number of units in a run of ranks that ends below k.
    # The run is as long as the lowest set bit of k, which is k & -k.
    tree, at_rank = np.zeros(size + 1), np.zeros(size)
    passed = total = 0
    for unit in order:
        while exits[order[passed]] != exits[unit]:
            earlier = order[passed]
            passed += 1
            if not counted[earlier]:
                continue
            total += 1
            at_rank[ranks[earlier]] += 1
            node = ranks[earlier] + 1
            while node <= size:
                tree[node] += 1
                node += node & -node
        lower, node = at_rank[ranks[unit]] / 2, ranks[unit]
        while node > 0:
            lower += tree[node]
            node -= node & -node
        counts[0, unit], counts[1, unit] = lower, total
    return counts
