"""The clique selectors: events of which every two occur together often enough."""

from collections.abc import Collection

import igraph
import numpy as np

from markersift.core.checks import InputError
from markersift.trees.counts import Counts
from markersift.trees.selectors.registry import Verdict, selector

GRID = (0.05, 0.10, 0.15, 0.20)  # the paper's
MAX_CLIQUES = 100_000
MAX_EDGES = 30_000


class TooManyCliques(InputError):
    """The co-occurrence graph is past the limits of the search."""


@selector(0.05, 0.20, grid=GRID)
def lcliq(counts: Counts, threshold: float) -> Verdict:
    """Keep the events of all the largest cliques of pairs that have this joint frequency."""
    cliques = _maximal_cliques(counts, threshold)
    size = max(map(len, cliques), default=0)
    members = {event for clique in cliques if len(clique) == size for event in clique}
    return _verdict(counts, threshold, members, f"a largest clique ({size} events)")


@selector(0.05, 0.15, grid=GRID)
def mcliq(counts: Counts, threshold: float) -> Verdict:
    """Keep the maximal clique whose pairs have the largest sum of lifts, p_ij / (p_i p_j)."""
    cliques = _maximal_cliques(counts, threshold)
    sums = np.array([counts.lift[clique[:, None], clique].sum() for clique in cliques])
    tied = np.flatnonzero(sums >= sums.max(initial=0) * (1 - 1e-12))
    members: list[int] = min((cliques[i].tolist() for i in tied), default=[])
    return _verdict(counts, threshold, members, f"the heaviest clique ({len(members)} events)")


def _maximal_cliques(counts: Counts, threshold: float) -> list[np.ndarray]:
    """Every maximal clique of two events or more, as sorted columns."""
    joined = (counts.joint >= threshold) & (counts.joint > 0)
    degree = joined.sum(axis=1)
    linked = degree > 0
    # An event that is joined to all the linked ones is in every clique, and needs no search.
    in_all = linked & (degree == linked.sum() - 1)
    common, rest = in_all.nonzero()[0], (linked & ~in_all).nonzero()[0]
    if not len(rest):
        return [common] if len(common) else []
    edges = np.argwhere(np.triu(joined[rest[:, None], rest]))
    if len(edges) <= MAX_EDGES:
        graph = igraph.Graph(len(rest), edges.tolist())
        found = graph.maximal_cliques(max_results=MAX_CLIQUES + 1)
        if len(found) <= MAX_CLIQUES:
            return [np.sort(np.concatenate([common, rest[list(clique)]])) for clique in found]
    joint = np.sort(counts.joint[np.triu(joined)])
    sparse = np.floor(1000 * joint[-min(500, len(joint) // 2)] + 1) / 1000
    raise TooManyCliques(
        f"At threshold {threshold:g} the co-occurrence graph has {len(joint):,} edges among "
        f"{linked.sum():,} events, and its search passes the limit of {MAX_EDGES:,} edges or "
        f"{MAX_CLIQUES:,} cliques. Raise the threshold (try {min(sparse, 1):g}), "
        "pass `keep`, or use the method 'auto'."
    )


def _verdict(counts: Counts, threshold: float, members: Collection[int], clique: str) -> Verdict:
    kept = np.zeros(len(counts.names), dtype=bool)
    kept[list(members)] = True
    best = counts.joint.max(axis=1)

    def why(j: int) -> str:
        if not best[j]:
            return "occurs with no other event"
        partner = counts.names[counts.joint[j].argmax()]
        place = f"in {clique}" if kept[j] else f"outside {clique}"
        place = place if best[j] >= threshold else "in no clique"
        return f"{place}; most often with {partner}, in {best[j]:.1%} of samples"

    # Each step costs a whole search, so a scan of the thresholds moves by at least 0.001.
    steps = np.where(counts.joint < 0.001, counts.joint, np.floor(1000 * counts.joint) / 1000)
    return Verdict(kept, best, why, steps=steps)
