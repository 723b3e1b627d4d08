"""Tests for where a small class has a spread of its own in each feature (Behrens and Fisher).

A few values may lie close by chance, so they cannot show how widely their class is spread. The
other features show how wide it might be: they give the distribution of the *ratio* of the class's
variance to that of the other units (Laird 1978). Given a feature's ratio, its F test is exact. So
its p-value is averaged over the ratios that it may have.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from markersift.core.basis import Basis

ENOUGH_DF = 20  # with so many, a class shows its own spread, and the sandwich allows for it
FEWEST_RATIOS = 10  # features; fewer cannot show how their ratios differ
STEP = 0.25
GRID = STEP * np.arange(-40, 41)  # the log ratios that are told apart, about their median
EM_ROUNDS = 100  # enough to empty the ratios that no feature has; more would leave only spikes
SINGLE_RATIOS = np.linspace(-1, 1, 101)  # where it is sought, if all features have the same
# In log likelihood, differing ratios must beat a single one by so much, and by a little for each
# feature. That leaves out differences too small to matter, and those that the grid makes.
LEAST_GAIN, GAIN_PER_FEATURE = 1.0, 0.001
# Drawing in extreme values narrows the features in which a class is widest, so a class shows less
# of its spread than its df say. Of those beyond the first few, a share is lost, up to a limit.
KEPT_DF, LOST_SHARE, MOST_LOST_DF = 2, 0.5, 1
TINY = 1e-200  # keeps a logarithm or a quotient finite


@dataclass(frozen=True, eq=False)
class ClassRatios:
    """How the variance of one class compares with that of the other units, over the features."""

    number: int
    df: float  # of the residuals in the class
    log_ratios: np.ndarray
    prior: np.ndarray  # the share of the features that has each of them

    @property
    def trusted_df(self) -> float:
        return self.df - float(np.clip(LOST_SHARE * (self.df - KEPT_DF), 0, MOST_LOST_DF))

    @property
    def variance(self) -> float:
        """Of the log ratio."""
        return float(self.prior @ np.square(self.log_ratios - self.prior @ self.log_ratios))


@dataclass(frozen=True, eq=False)
class Spreads:
    """The `small_classes` whose ratio differs between features, for a test along `directions`."""

    small_classes: list[ClassRatios]
    classes: np.ndarray  # a number for each unit
    directions: np.ndarray  # orthonormal rows

    @classmethod
    def learn(
        cls,
        squares: np.ndarray,
        classes: np.ndarray,
        basis: Basis,
        directions: np.ndarray,
        borrowed_df: float = 0,
    ) -> Self:
        """From the `class_squares` of the residuals. The `basis` includes the `directions`.

        A further column of `squares` may hold what each feature borrows from the others, which
        is worth `borrowed_df`. It counts for the units outside each class.
        """
        class_df = np.bincount(classes, 1 - basis.leverage)
        is_small = (class_df < ENOUGH_DF) & (len(class_df) > 1)  # a lone class has no ratio
        found = []
        for number in np.flatnonzero(is_small).tolist():
            df = np.array([class_df[number], class_df.sum() - class_df[number] + borrowed_df])
            if ratios := _learn_ratios(squares, number, df):
                found.append(ratios)
        return cls(found, classes, directions)

    def p_values(self, links: np.ndarray, squares: np.ndarray, df: np.ndarray) -> np.ndarray:
        """Each feature's highest p-value over the small classes; 0 if there is none.

        `links` are its products with the directions, and `df` are those of all its `squares`.
        """
        highest, half_df = np.zeros(len(links)), df[:, None] / 2
        for each in self.small_classes:
            own, others = _own_and_others(squares, each.number).T
            # Each of these is features x ratios.
            explained = self._explained(links, each)
            left = np.outer(own, np.exp(-each.log_ratios)) + others[:, None] + TINY
            given_ratio = special.betainc(half_df, links.shape[1] / 2, left / (left + explained))
            log_likelihood = -each.trusted_df / 2 * each.log_ratios - half_df * np.log(left)
            posterior = special.softmax(np.log(each.prior + TINY) + log_likelihood, axis=1)
            highest = np.maximum(highest, np.sum(posterior * given_ratio, axis=1))
        return highest.clip(max=1)

    def _explained(self, links: np.ndarray, ratios: ClassRatios) -> np.ndarray:
        """The sum of squares that the directions explain, over its noise at each of the ratios."""
        within = self.directions[:, self.classes == ratios.number]
        # Along each axis, the class has its say in the noise, and the other units the rest.
        says, axes = np.linalg.eigh(within @ within.T)
        noise = 1 + np.outer(says, np.expm1(ratios.log_ratios))
        return np.square(links @ axes) @ (1 / noise)


def has_small_class(classes: np.ndarray, basis: Basis) -> bool:
    """Whether any class has too few residual degrees of freedom to show its own spread.

    The `basis` is without the classes, which take up to one more.
    """
    return bool(np.bincount(classes, 1 - basis.leverage).min() - 1 < ENOUGH_DF)


def class_squares(errors: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """features x classes: the sums of the squared `errors`."""
    return np.square(errors) @ np.eye(classes.max() + 1)[classes]


def _learn_ratios(squares: np.ndarray, number: int, df: np.ndarray) -> ClassRatios | None:
    """The distribution of one class's ratio, unless it is alike in all features or unknown."""
    both = _own_and_others(squares, number)
    both = both[both.min(axis=1) > 1e-12 * both.max(axis=1)]  # else one side does not vary
    if df.min() < 0.5 or len(both) < FEWEST_RATIOS:
        return None
    observed = np.log(both[:, 0] / df[0]) - np.log(both[:, 1] / df[1])
    median = np.median(observed)
    nearest = STEP * np.round((observed - median) / STEP)
    values, counts = np.unique(nearest.clip(GRID[0], GRID[-1]), return_counts=True)
    likelihoods = _likelihood(values[:, None] - GRID, df) + TINY  # observed x true ratios

    prior, shares = np.full(len(GRID), 1 / len(GRID)), counts / counts.sum()
    for _ in range(EM_ROUNDS):
        prior *= (shares / (likelihoods @ prior)) @ likelihoods
    if_differing = counts @ np.log(likelihoods @ prior)
    if_alike = np.max(counts @ np.log(_likelihood(values[:, None] - SINGLE_RATIOS, df) + TINY))
    if if_differing < if_alike + LEAST_GAIN + GAIN_PER_FEATURE * len(observed):
        return None
    return ClassRatios(number, df[0], median + GRID, prior)


def _own_and_others(squares: np.ndarray, number: int) -> np.ndarray:
    """features x 2: the squares of one class, and the sum of the others'."""
    return np.column_stack([squares[:, number], np.delete(squares, number, axis=1).sum(axis=1)])


def _likelihood(errors: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Up to a factor, the density of a log ratio's error, which is that of log F."""
    own, others = df / 2
    return np.exp(own * errors - (own + others) * np.log1p(own / others * np.exp(errors)))
