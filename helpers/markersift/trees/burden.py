"""Pairs that co-occur or exclude each other, beyond what the samples' burden of events explains."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, rel_entr
from scipy.stats import false_discovery_control

from markersift.core.checks import InputError
from markersift.core.compiled import njit
from markersift.trees.counts import Counts, Events, check_events, event_index, most_frequent, ratio

ALPHA = 0.05  # the false discovery rate among related pairs
# The G-test is an approximation, which fails for rarer events. They could hardly reach
# significance, and testing them would only raise the other pairs' q-values.
FEWEST_CARRIERS = 5
NEAR = 0.8  # events with this correlation are near copies, as the two arms of a chromosome are
MOST_TESTED = 500  # events, which bring 124,750 pairs; this bounds time and memory
# Their mean stands for an expected count. Its error adds about 1/50 to the count's own variance.
NULL_TABLES = 50
# Swaps are tried this many times for each event present: to forget the real table, and then to
# move on from one null table to the next.
FIRST_ROUNDS, LATER_ROUNDS = 20, 3


def null_table(events: Events, rng: np.random.Generator, rounds: int = FIRST_ROUNDS) -> Events:
    """A random table with the same frequency of each event and burden of each sample."""
    lacks = np.ascontiguousarray(events.known_cells & ~events.present)
    rows, columns = np.argwhere(events.present).T.copy()
    _swap(lacks, rows, columns, rng.integers(len(rows), size=(rounds * len(rows), 2), dtype="u4"))
    return Events(events.names, events.known_cells & ~lacks, events.known)


@njit()
def _swap(lacks: np.ndarray, rows: np.ndarray, columns: np.ndarray, pairs: np.ndarray) -> None:
    """Let two samples swap an event each, if each is known to lack the other's."""
    for step in range(len(pairs)):
        a, b = pairs[step, 0], pairs[step, 1]
        r, s, i, j = rows[a], rows[b], columns[a], columns[b]
        if lacks[r, j] & lacks[s, i]:
            lacks[r, i] = lacks[s, j] = True
            lacks[r, j] = lacks[s, i] = False
            columns[a], columns[b] = j, i


def pair_tests(events: Any) -> pd.DataFrame:
    """Test each pair of events for co-occurrence and exclusivity; the smallest p-value is first.

    A row has the events `first` and `second`, the samples with `both`, the numbers expected of
    `independent` events and from `burden`, and `p_value` and `q_value`. The p-value is that of the
    test against burden, or 1 unless the pair also differs from independence in that direction.
    The q-value is its Benjamini-Hochberg adjustment. Where q is at most 0.05, `relation` is
    "goes with" or "excludes". `near_copy` marks a correlation of 0.8 or more.
    Pass the whole table: all events add to the burden.
    """
    checked = check_events(events)
    if len(checked.present) < FEWEST_CARRIERS:
        raise InputError(
            f"Relations between events need at least {FEWEST_CARRIERS} samples, and in practice "
            f"dozens. There are {len(checked.present)}."
        )
    return pairs_from_counts(checked.count())


def pairs_from_counts(counts: Counts) -> pd.DataFrame:
    tested = most_frequent(counts, counts.both.diagonal() >= FEWEST_CARRIERS, MOST_TESTED)
    i, j = tested[np.array(np.triu_indices(len(tested), 1))]
    # The gain and the loss of one locus, such as 7p+ and 7p-, exclude each other by definition.
    names = event_index(counts.names)
    locus = names.map(lambda name: str(name).rstrip("+-"))
    i, j = i[locus[i] != locus[j]], j[locus[i] != locus[j]]
    both, margins = counts.both[i, j], (counts.first[i, j], counts.first[j, i], counts.total[i, j])
    independent = ratio(margins[0] * margins[1], margins[2])
    burden = _expected_from_burden(counts.events, i, j)
    # Null tables act as if burden multiplied each event's odds. If it multiplies probabilities
    # instead, all pairs share one lift, and frequent events meet more often. Allow for either.
    lift = both.sum() / max(independent.sum(), 1e-9)
    most = np.maximum(burden, np.minimum(lift * independent, 2 * burden - independent))
    p_burden = _p_values(both, both.clip(burden, most), *margins)
    # Where a few events go together, fixed burdens make the others seem to avoid them. So the
    # counts must show the same relation against plain independence, too.
    p_plain = _p_values(both, independent, *margins)
    agrees = (both > burden) == (both > independent)
    is_dependent = agrees & (false_discovery_control(p_plain) <= ALPHA)
    p_value = np.where(is_dependent, p_burden, 1.0)
    q_value = false_discovery_control(p_value)
    relation = np.where(q_value > ALPHA, "", np.where(both > burden, "goes with", "excludes"))
    pairs = pd.DataFrame({"first": names[i], "second": names[j], "both": both.astype(int)})
    pairs = pairs.assign(independent=independent, burden=burden, p_value=p_value, q_value=q_value)
    pairs = pairs.assign(relation=relation, near_copy=counts.correlation[i, j] >= NEAR)
    # Of the many pairs whose p-value is 1, those that came nearest to passing both tests lead.
    weaker = np.where(agrees, np.maximum(p_burden, p_plain), 1.0)
    return pairs.iloc[np.lexsort((weaker, p_value))].reset_index(drop=True)


def relations(pairs: pd.DataFrame, first: Iterable[Any], second: Iterable[Any]) -> np.ndarray:
    """Look up the relation of each first event with its second, unless they are near copies."""
    pairs = pairs[(pairs.relation != "") & ~pairs.near_copy]
    found = {frozenset((pair.first, pair.second)): pair.relation for pair in pairs.itertuples()}
    return np.array([found.get(frozenset(two), "") for two in zip(first, second, strict=True)], str)


def _expected_from_burden(events: Events, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The mean number of samples with both of the events i and j, over null tables."""
    rng = np.random.default_rng(0)  # the draws only approximate a mean, so this is no parameter
    tested = np.union1d(i, j)
    table, total = null_table(events, rng), np.zeros((len(tested), len(tested)))
    for _ in range(NULL_TABLES):
        table = null_table(table, rng, rounds=LATER_ROUNDS)
        cells = table.present[:, tested].astype(np.float32)
        total += cells.T @ cells
    return total[tested.searchsorted(i), tested.searchsorted(j)] / NULL_TABLES


def _p_values(
    both: np.ndarray, expected: np.ndarray, first: np.ndarray, second: np.ndarray, total: np.ndarray
) -> np.ndarray:
    """The G-test of each 2 x 2 table against the expected one, with a continuity correction."""

    def cells(both: np.ndarray) -> np.ndarray:
        return np.array([both, first - both, second - both, total - first - second + both])

    # Counts are whole numbers, so each is moved half a case towards what is expected.
    corrected = both - (both - expected).clip(-0.5, 0.5)
    statistic = 2 * rel_entr(cells(corrected), cells(expected).clip(min=1e-9)).sum(axis=0)
    return chdtrc(1, statistic.clip(min=0))
