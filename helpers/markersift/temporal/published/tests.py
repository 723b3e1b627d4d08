"""The six tests. Each maps a batch of feature sets, the tested feature last, to FTests.

To add one, write such a function and list it in TESTS.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from markersift.core.checks import InputError
from markersift.core.f_tests import FTests, rao_f
from markersift.temporal.adjusted import Adjusted
from markersift.temporal.published import kernels

NO_RANKS = np.empty(0, dtype=np.intp)


def _wilks(adjusted: Adjusted, sets: np.ndarray) -> np.ndarray:
    known = adjusted.products
    return kernels.wilks(
        adjusted.features,
        known.with_targets,
        known.with_itself,
        known.slots,
        known.with_picks,
        sets,
    )


def least_squares(adjusted: Adjusted, sets: np.ndarray) -> FTests:
    """The partial F test, or Wilks' lambda for the indicators of three or more classes."""
    wilks, given, width, targets = _wilks(adjusted, sets)
    return rao_f(wilks, width, targets, adjusted.df - given - width)


def _fit_reml(adjusted: Adjusted, sets: np.ndarray) -> np.ndarray:
    between, target = adjusted.subject_axes, adjusted.targets[0]
    bounds = np.flatnonzero(np.diff(between.sizes, prepend=-1, append=np.inf) > 1e-9)
    sizes, along = between.sizes[bounds[:-1]], between.target
    return kernels.reml(
        adjusted.features, between.features, target, along, sizes, bounds, adjusted.df, sets
    )


def mixed(adjusted: Adjusted, sets: np.ndarray) -> FTests:
    """A subject intercept by REML, refitted for each test; F with Satterthwaite's df."""
    statistic, df, _ = _fit_reml(adjusted, sets)
    return FTests(statistic, np.ones(len(sets)), df, np.zeros(len(sets)))


def _mixed_correlation(adjusted: Adjusted, features: np.ndarray) -> tuple[float, np.ndarray]:
    ratio = _fit_reml(adjusted, features[None])[2, 0]
    return ratio / (1 + ratio), NO_RANKS


def _time_ranks(adjusted: Adjusted) -> np.ndarray:
    design = adjusted.study.design
    ranks = np.unique(design.times, return_inverse=True)[1]
    if ((np.diff(ranks) == 0) & (np.diff(design.subjects) == 0)).any():
        raise InputError(
            "test='gee_ar1' needs `time`, with one row for each subject and time. "
            "Average the repeated rows, or use test='mixed' or 'gee'."
        )
    return ranks


def _fit_gee(adjusted: Adjusted, sets: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    basis = adjusted.basis.dense()
    return kernels.gee(adjusted.features, basis, adjusted.targets[0], adjusted.starts, ranks, sets)


def gee(adjusted: Adjusted, sets: np.ndarray, *, ar1: bool = False) -> FTests:
    """A Wald test with the one-step jackknife variance, against F(1, subjects - 1)."""
    statistic, _, status = _fit_gee(adjusted, sets, _time_ranks(adjusted) if ar1 else NO_RANKS)
    adds, ones = least_squares(adjusted, sets).statistic > 0, np.ones(len(sets))
    return FTests(statistic * adds, ones, ones * max(len(adjusted.starts) - 2, 1), status * adds)


def _gee_correlation(
    adjusted: Adjusted, features: np.ndarray, *, ar1: bool = False
) -> tuple[float, np.ndarray]:
    ranks = _time_ranks(adjusted) if ar1 else NO_RANKS
    return _fit_gee(adjusted, features[None], ranks)[1, 0], ranks


def logistic(adjusted: Adjusted, sets: np.ndarray) -> FTests:
    """The paper's likelihood-ratio test in a logit or multinomial model."""
    labels = np.unique(adjusted.study.design.unit_target, return_inverse=True)[1]
    drop, status = kernels.deviance_drops(adjusted.features, adjusted.basis.dense(), labels, sets)
    width = _wilks(adjusted, sets)[2]
    df = np.maximum(width, 1) * labels.max()
    return FTests(drop / df * (width > 0), df, np.full(len(sets), np.inf), status)


@dataclass(frozen=True)
class Test:
    """A test, and the studies that it fits."""

    run: Callable[[Adjusted, np.ndarray], FTests]
    description: str
    for_classes: bool = False
    # For repeated measures: the within-subject correlation of the model on some features, and
    # the time ranks over which it decays (none if it does not).
    correlation: Callable[[Adjusted, np.ndarray], tuple[float, np.ndarray]] | None = None

    def cost(self, adjusted: Adjusted) -> float:
        """The work of one test, as a number of least-squares tests."""
        return 1 if self.run is least_squares else 1 + adjusted.basis.units / 20

    @property
    def for_repeats(self) -> bool:
        return self.correlation is not None


# The first test that fits a study is its default.
TESTS = {
    "mixed": Test(
        mixed,
        "an F test in a random-intercept model (REML, Satterthwaite's degrees of freedom)",
        correlation=_mixed_correlation,
    ),
    "gee": Test(
        gee,
        "a Wald test in an exchangeable GEE with a jackknife variance",
        correlation=_gee_correlation,
    ),
    "gee_ar1": Test(
        partial(gee, ar1=True),
        "a Wald test in an AR(1) GEE with a jackknife variance",
        correlation=partial(_gee_correlation, ar1=True),
    ),
    "linear": Test(least_squares, "a partial F test"),
    "discriminant": Test(least_squares, "an F test of the class indicators", for_classes=True),
    "logistic": Test(logistic, "a logistic likelihood-ratio test", for_classes=True),
}
