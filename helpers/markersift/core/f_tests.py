"""What a batch of tests returns, and its p-values on the log scale."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from markersift.core.algebra import PERFECT, kernel


@dataclass(frozen=True, eq=False)
class FTests:
    """F statistics with their degrees of freedom. An infinite `df2` makes it a chi-square test.

    A feature that adds nothing has the statistic 0, and so p = 1.
    """

    statistic: np.ndarray
    df1: np.ndarray
    df2: np.ndarray
    status: np.ndarray  # FINE, SEPARATED or FAILED

    def log_p(self, tests: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Natural logs, rounded so that copies of a feature tie exactly."""
        statistic, df1, df2 = self.statistic[tests], self.df1[tests], self.df2[tests]
        tail = _log_chi2_tail if np.isinf(df2).any() else _log_f_tail
        return tail(statistic, df1, df2).round(9)

    def passing(self, alpha: float) -> np.ndarray:
        """The tests with p <= alpha. A critical value spares most of the p-values."""
        df1, df2 = ([df.min(), df.max()] for df in (self.df1, self.df2))
        critical = special.fdtri(np.c_[df1], np.minimum(df2, 1e9), 1 - max(alpha, 1e-12)).min()
        hopeful = np.flatnonzero(self.statistic >= 0.99 * critical)
        return hopeful[self.log_p(hopeful) <= np.log(max(alpha, 1e-300))]


def _log_f_tail(statistic: np.ndarray, df1: np.ndarray, df2: np.ndarray) -> np.ndarray:
    a, b, x = df2 / 2, df1 / 2, df2 / (df2 + df1 * statistic)
    p = special.betainc(a, b, x)
    log_p = np.log(np.maximum(p, 1e-300))
    if (far := p < 1e-280).any():  # the continued fraction's first term, where p underflows
        a, b, x = a[far], b[far], x[far]
        leading = a * np.log(x) + b * np.log1p(-x) - np.log(a) - special.betaln(a, b)
        log_p[far] = leading - np.log1p(-(a + b) * x / (a + 1))
    return log_p


def _log_chi2_tail(statistic: np.ndarray, df1: np.ndarray, _: np.ndarray) -> np.ndarray:
    a, x = df1 / 2, df1 * statistic / 2
    p = special.gammaincc(a, x)
    log_p = np.log(np.maximum(p, 1e-300))
    if (far := p < 1e-280).any():
        a, x = a[far], x[far]
        log_p[far] = a * np.log(x) - x - special.gammaln(a) - np.log(x + 1 - a)
    return log_p


def rao_f(wilks: np.ndarray, width: np.ndarray, targets: np.ndarray, df: np.ndarray) -> FTests:
    """Rao's F for Wilks' lambda, with `df` residual degrees of freedom in the larger model.

    It is exact here, since a feature has at most two columns, and is the partial F for one target.
    """
    statistic, df1, df2 = _rao(wilks, width, targets, df)
    return FTests(statistic, df1, df2, np.zeros(len(statistic)))


def share_tests(shares: np.ndarray, targets: int, df: int) -> FTests:
    """The tests of single columns that explain `shares` of the targets, with `df` left before."""
    ones = np.ones(len(shares))
    return rao_f(np.maximum(1 - shares, PERFECT), ones, ones * targets, ones * (df - 1))


@kernel
def _rao(wilks: np.ndarray, width: np.ndarray, targets: np.ndarray, df: np.ndarray) -> np.ndarray:
    out = np.empty((3, len(wilks)))
    for test in range(len(wilks)):
        root = min(width[test], targets[test])
        df1, df2 = width[test] * targets[test], max(root, 1) * (df[test] - targets[test] + 1)
        scaled = np.sqrt(wilks[test]) if root == 2 else wilks[test]
        out[0, test] = (1 / scaled - 1) * df2 / df1 if df1 > 0 and df2 > 0 else 0.0
        out[1, test], out[2, test] = max(df1, 1), max(df2, 1)
    return out
