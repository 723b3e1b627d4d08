"""The selector for real tumours: events that depend on another, and frequent ones."""

import pandas as pd

from markersift.trees.burden import ALPHA, pairs_from_counts
from markersift.trees.counts import MAX_EVENTS, Counts
from markersift.trees.selectors.registry import Verdict, selector

FREQUENT = 0.10  # a driver may be linked to nothing, and passengers are seldom this frequent


@selector(strictest=0, most=MAX_EVENTS)
def linked(counts: Counts) -> Verdict:
    """Keep an event that goes with or excludes another beyond burden, or is in 10% of samples."""
    pairs = pairs_from_counts(counts)
    mirrored = pairs.rename(columns={"first": "second", "second": "first"})
    best = pd.concat([pairs, mirrored]).sort_values("q_value", kind="stable")
    best = best.drop_duplicates("first").set_index("first").reindex(counts.names)
    q_value = best.q_value.fillna(1.0).to_numpy()
    is_linked = q_value <= ALPHA

    def why(j: int) -> str:
        if is_linked[j]:
            return f"{best.relation.iloc[j]} {best.second.iloc[j]}"
        return f"in {counts.frequency[j]:.1%} of samples, and linked to no other event"

    return Verdict(is_linked | (counts.frequency >= FREQUENT), q_value, why, preferred=is_linked)
