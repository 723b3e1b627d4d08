"""What a search learned of each feature, kept as arrays until someone asks for the table."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.f_tests import FTests


@dataclass(frozen=True, eq=False)
class Trace:
    """Features are given by their positions."""

    alone: FTests  # each feature's best test on its own
    tries: int  # how many tests that is the best of
    constant: np.ndarray
    candidates: np.ndarray  # those that passed on their own
    worst_log_p: np.ndarray  # of each candidate
    given: np.ndarray  # candidates x the features that account for it, padded with negatives
    waiting: np.ndarray  # the candidates for which no degrees of freedom were left

    def to_frame(
        self, names: pd.Index, equivalents: dict[Any, list[Any]], alpha: float
    ) -> pd.DataFrame:
        """As `Signature.to_frame`."""
        log_p = self.alone.log_p()
        worst = log_p.copy()
        worst[self.candidates] = self.worst_log_p
        log_p, worst = (np.minimum(each + math.log(self.tries), 0) for each in (log_p, worst))
        reason = np.full(len(names), "not associated", dtype=object)
        reason[self.candidates] = "below the threshold"
        reason[self.constant] = "constant after adjustment"
        reason[self.waiting] = "no degrees of freedom left"
        given, equivalent_to = np.empty((2, len(names)), dtype=object)
        given.fill(())
        labels = names.to_numpy(dtype=object)
        for feature, members in zip(self.candidates, self.given, strict=True):
            given[feature] = tuple(labels[members[members >= 0]])
            if given[feature] and worst[feature] > math.log(alpha):
                reason[feature] = "explained by others"
        for name, members in reversed(equivalents.items()):
            own, *others = names.get_indexer(members)
            reason[own], reason[others] = "selected", "equivalent"
            for other in others:
                equivalent_to[other] = name
        columns = {"p_value": np.exp(log_p), "worst_p_value": np.exp(worst), "worst_log_p": worst}
        table = pd.DataFrame(columns, names.rename("feature"))
        return table.assign(reason=reason, given=given, equivalent_to=equivalent_to)
