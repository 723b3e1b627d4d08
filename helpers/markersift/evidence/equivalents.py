"""Equivalent features: those that could take a selected feature's place, ranked by likelihood."""

import numpy as np
from scipy import special

from markersift.core.algebra import COLLINEAR

COVERAGE = 0.95  # of the weight, as in a credible set
# Real features share more than a model of a few of them holds, so the plain likelihood is too
# sure of itself. It is raised to this power.
TEMPER = 0.8
LEAST_CORRELATION = 0.5  # with the pick; among thousands of unrelated features, some fit by chance
ADDS = 0.05  # an equivalent feature must itself pass this level in the pick's place
MOST_EQUIVALENTS = 50  # a longer list tells a reader nothing
# From tests/benchmarks/selection_quality.py. Reports give this, and never COVERAGE.
HOW_OFTEN_RIGHT = (
    "With causes planted in two real expression studies, 72% to 94% of such sets held a true cause."
)


class Replacements:
    """How well each of `columns` would do in place of one of `picks`, with the others held fixed.

    All three arrays have a row for each column, and are free of the adjustment. `columns` and
    `picks` have length 1 or 0.
    """

    def __init__(self, columns: np.ndarray, target: np.ndarray, picks: np.ndarray) -> None:
        basis, self._picks = np.linalg.qr(picks.T)
        self._target = target @ basis
        self._rest = target - self._target @ basis.T
        products = np.vstack([basis.T, self._rest]) @ columns.T
        self._loadings, self._links = np.split(products, [basis.shape[1]])
        self._lengths = 1 - np.einsum("kf,kf->f", self._loadings, self._loadings)
        self._correlations = self._picks.T @ self._loadings
        # Each row is the direction that one pick adds to the others.
        self._own = np.linalg.pinv(self._picks)
        self._own /= np.linalg.norm(self._own, axis=1, keepdims=True)

    def shares(self, place: int) -> np.ndarray:
        """The share of the target that each column explains in that pick's place."""
        near = np.flatnonzero(np.abs(self._correlations[place]) > LEAST_CORRELATION)
        along, freed = self._own[place] @ self._loadings[:, near], self._target @ self._own[place]
        links, lengths = (
            self._links[:, near] + np.outer(freed, along),
            self._lengths[near] + along**2,
        )
        left = self._rest @ self._rest.T + np.outer(freed, freed)
        explained = np.einsum("rf,rf->f", links, np.linalg.pinv(left, 1e-12, True) @ links)
        shares = np.zeros(len(self._lengths))
        shares[near] = explained / np.where(lengths > COLLINEAR, lengths, np.inf)
        return shares


def likely_set(shares: np.ndarray, pick: int, df: float) -> dict[int, float]:
    """`pick`, then the fewest others that hold COVERAGE of the weight, each with its weight.

    `shares` is what each feature explains in the pick's place, with `df` degrees of freedom left.
    """
    adds = shares > special.betainccinv(0.5, max(df, 1) / 2, ADDS)
    features = np.union1d(np.flatnonzero(adds | (shares >= shares[pick] * (1 - 1e-6))), [pick])
    log_weights = -TEMPER * df / 2 * np.log(np.maximum(1 - shares[features], 1e-12))
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    ranked = np.sort(weights)[::-1][:MOST_EQUIVALENTS]
    least = ranked[min(int(np.searchsorted(ranked.cumsum(), COVERAGE)), len(ranked) - 1)]
    order = np.lexsort((-weights.round(9), features != pick))
    members = order[(weights[order] >= least * (1 - 1e-6)) | (features[order] == pick)]
    return dict(zip(features[members].tolist(), weights[members].tolist(), strict=True))


def equivalent_sets(
    columns: np.ndarray, target: np.ndarray, picks: list[int], df: float
) -> list[dict[int, float]]:
    """The `likely_set` of each of the columns `picks`; `df` is what the adjustment leaves."""
    if not picks:
        return []
    found = Replacements(columns, target, columns[picks])
    return [likely_set(found.shares(j), pick, df - len(picks)) for j, pick in enumerate(picks)]
