"""Is there anything? A permutation test for a few strong features, or for many weak ones."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy import special

from markersift.core.checks import check_number
from markersift.core.defaults import has_tiny_class
from markersift.core.study import Study
from markersift.core.weights import FITTED_EXACTLY
from markersift.evidence.permutation import permutation_p_value
from markersift.temporal.guarded.own_spread import (
    spread_tests,
    supported_scores,
    unsupported_mean_share,
)
from markersift.temporal.guarded.questions import Weighted, weigh
from markersift.temporal.guarded.scores import Step
from markersift.temporal.options import Options, open_study


@dataclass(frozen=True, eq=False)
class Chance:
    """The test's p-value, and the `statistic` that spoke most, as `observed` and `permuted`.

    `least_p_value` is the smallest that the design and the number of permutations allow.
    Where noise goes with the target, the `arrangements` are sign flips. A small class may have a
    spread of its own in each feature. Then `observed` is lowered to allow for it, and
    `ratio_variance`, that of the log ratio of its variance to the others', is above 0.
    """

    p_value: float
    least_p_value: float
    statistic: str
    observed: float
    permuted: np.ndarray
    arrangements: str
    ratio_variance: float


def more_than_chance(X: Any, y: Any = None, *, permutations: int = 999, **options: Any) -> Chance:
    """Test whether any features are associated with the target. Other arguments are as in `ses`.

    It takes the better of the strongest feature's score and the mean score of all features
    (the global test of Goeman et al. 2004), and allows for that choice. No folds are drawn.
    """
    check_number("permutations", permutations, 19, whole=True)
    return chance_test(*open_study(X, y, **options), permutations)


class _MeanShare:
    """The share of a target that features explain on average, less what unequal noise gives."""

    def __init__(self, weighted: Weighted) -> None:
        columns, basis = weighted.columns, weighted.basis
        self._count = len(columns)
        # A wide table has a square factor with the same cross-products, which is quicker.
        self._factor = columns
        if len(columns) > basis.units:
            sizes, axes = np.linalg.eigh(columns.T @ columns)
            self._factor = (axes * np.sqrt(sizes.clip(0))).T
        squares = np.einsum("fu,fu->u", self._factor, self._factor) / self._count
        free = basis.leverage < FITTED_EXACTLY
        noise = squares[free] / (1 - basis.leverage[free])
        self._excess_noise = np.zeros(basis.units)
        self._excess_noise[free] = noise - noise.mean()

    def of(self, arranged: np.ndarray) -> np.ndarray:
        """For each arrangement, the share for its best shape."""
        targets = arranged.reshape(-1, arranged.shape[3])
        explained = ((targets @ self._factor.T) ** 2).sum(axis=1) / self._count
        shares = explained - targets**2 @ self._excess_noise
        return shares.reshape(arranged.shape[:3]).sum(axis=2).max(axis=1)


def chance_test(study: Study, options: Options, permutations: int) -> Chance:
    """`more_than_chance` on a checked study."""
    weighted = weigh(study.without_copies(), options)
    mean_share = None if weighted.flips else _MeanShare(weighted)
    statistics, least, ratio_variance = {}, 1.0, 0.0
    for question in weighted.questions:
        step = Step(weighted, question, [])
        maxima, means, mirrors = [], [], 0
        for batch in chain([step.observed], step.rearranged(permutations, options.seed)):
            maxima.append(step.maxima(batch))
            if batch.signs is None:
                assert batch.permuted is not None and mean_share is not None
                means.append(mean_share.of(batch.permuted))
            else:
                means.append(step.mean_shares(batch.signs))
            mirrors += step.mirrors(batch)
        best, mean = np.concatenate(maxima), np.concatenate(means)
        if tests := [test for test in spread_tests(step) if test.is_needed]:
            ratio_variance = max(ratio_variance, *(test.ratio_variance for test in tests))
            best[0] = min(best[0], supported_scores(step.scores(), best[1:], tests).max())
            # Flips allow for the mean themselves, but for a class of two or three.
            if not weighted.flips or has_tiny_class(weighted.study):
                mean[0] -= unsupported_mean_share(step, tests)
        least = min(least, mirrors / len(best))
        of = "the change in the target's effect" if len(question.given) else "the target"
        statistics[f"share of {of} that the best feature explains"] = best
        statistics[f"share of {of} that features explain on average"] = mean
    # Arrangements are ranked by their smallest p-value over the statistics, then by its z-score.
    count = min(len(values) for values in statistics.values())
    table = np.array([values[:count] for values in statistics.values()])
    spreads = table.std(axis=1, keepdims=True) + 1e-300
    scores = (table - table.mean(axis=1, keepdims=True)) / spreads
    each = special.expit(scores / 10).round(9) - np.array([_at_least(values) for values in table])
    extremity, name = each.max(axis=0), list(statistics)[each[:, 0].argmax()]
    p_value = permutation_p_value(extremity[0], extremity[1:])
    observed, by_chance = statistics[name][0], statistics[name][1:count]
    return Chance(p_value, least, name, observed, by_chance, weighted.arrangements, ratio_variance)


def _at_least(values: np.ndarray) -> np.ndarray:
    """For each value, how many are at least as high, ties included."""
    return len(values) - np.searchsorted(np.sort(values), values - 1e-9 * np.abs(values))
