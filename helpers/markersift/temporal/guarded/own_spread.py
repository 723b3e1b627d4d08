"""What a small class's own spread could explain is taken off the scores of a first step.

Permutations give every class the same spread, and flips keep the spread that a class happens to
show. Neither covers a few values that are far out, and close together by chance.
"""

from functools import cached_property

import numpy as np
from scipy import special

from markersift.core.design import renumber
from markersift.core.spreads import Spreads, class_squares, has_small_class
from markersift.core.weights import judged_rows
from markersift.evidence.permutation import permutation_threshold
from markersift.temporal.guarded.scores import Step

JUST_ABOVE = 1 + 1e-6  # since a tie with chance would count against a feature


class SpreadTest:
    """The test of `core.spreads`, for some of a step's `columns` and one of its shapes."""

    def __init__(self, step: Step, columns: np.ndarray, shape: int) -> None:
        self.step, self.columns, self.shape = step, columns, shape
        self._classes = renumber(step.weighted.study.design.unit_target)
        self._directions = step.targets[shape][step.targets[shape].any(axis=1)]
        self._basis = step.basis.extended(self._directions)

    def _squares(self, columns: np.ndarray) -> np.ndarray:
        return class_squares(self._basis.residuals(self.step.columns[columns]), self._classes)

    @cached_property
    def _spreads(self) -> Spreads:
        squares = self._squares(self.columns)
        return Spreads.learn(squares, self._classes, self._basis, self._directions)

    @property
    def is_needed(self) -> bool:
        """Whether the ratio of a small class differs between these columns."""
        return bool(len(self._directions) and self._spreads.small_classes)

    @property
    def ratio_variance(self) -> float:
        """The variance of the log ratio between these columns, in the class where it is highest."""
        return max(each.variance for each in self._spreads.small_classes)

    def p_values(self, columns: np.ndarray) -> np.ndarray:
        links, squares = self.step.columns[columns] @ self._directions.T, self._squares(columns)
        df = np.full(len(columns), self._basis.df)
        return self._spreads.p_values(links, squares, df)

    def shares(self, p_values: np.ndarray) -> np.ndarray:
        """The shares of variance to which a plain F test gives these p-values."""
        return special.betainccinv(len(self._directions) / 2, self._basis.df / 2, p_values)


def spread_tests(step: Step) -> list[SpreadTest]:
    """The tests of a first step's measurements; none unless the target has a small class."""
    weighted, study = step.weighted, step.weighted.study
    if not study.outcome.categorical:
        return []
    if not has_small_class(renumber(study.design.unit_target), step.basis):
        return []
    width, tests = len(weighted.summaries), []
    for family in np.unique(weighted.families[weighted.forms.is_measure]):
        forms = np.flatnonzero(weighted.families == family)
        for summary, shape in np.ndindex(width, len(step.targets)):
            tests.append(SpreadTest(step, forms * width + summary, shape))
    return tests


def supported_scores(scores: np.ndarray, null: np.ndarray, tests: list[SpreadTest]) -> np.ndarray:
    """A step's `scores`, each no higher than its test supports. `null` holds the best by chance.

    The test's p-value is put on their scale in two ways, and the kinder counts. Its share of
    variance suits correlated features. Bonferroni's rule suits flips, which allow for part of the
    spread themselves.
    """
    if not len(null):
        return scores
    supported = scores.copy()
    for test in tests:
        hopeful = test.columns[scores[test.columns, test.shape] > np.median(null)]
        if not (len(hopeful) and test.is_needed):
            continue
        p_values = test.p_values(hopeful)
        adjusted = np.minimum(p_values * scores.size, 0.5)  # none falls below the null's median
        by_bonferroni = np.array([permutation_threshold(null, p) for p in adjusted])
        highest = np.maximum(test.shares(p_values), JUST_ABOVE * by_bonferroni)
        supported[hopeful, test.shape] = np.minimum(scores[hopeful, test.shape], highest)
    return supported


def unsupported_mean_share(step: Step, tests: list[SpreadTest]) -> float:
    """How much of the columns' mean share the needed `tests` do not support, in the worst shape."""
    totals = np.zeros(len(step.targets))
    for test in tests:
        judged = judged_rows(step.weighted.study.design, step.columns, test.columns)
        excess = step.shares[judged, test.shape] - test.shares(test.p_values(judged))
        totals[test.shape] += len(test.columns) * excess.mean()
    return max(totals.max() / len(step.columns), 0)
