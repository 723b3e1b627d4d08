"""The paper's univariate screen: carriers against the rest, with the false discovery rate."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from markersift.core.checks import InputError, as_table, check_number, name_some, per_sample
from markersift.core.outcomes import Classes, Numeric, Survival


def screen(
    X: Any, y: Any, *, strata: Any = None, welch: bool = False, fdr: float = 0.1
) -> pd.DataFrame:
    """Two-sided t tests of the mean of `y` in carriers (1) against the rest (0); gaps are left out.

    Parameters
    ----------
    X, y
        Samples x 0/1 columns; and a number or one of two classes per sample, or a column's name.
    strata
        A cohort per sample, or a column. Carriers are then compared within cohorts: the test of
        the column in a linear model that forces the cohort indicator.
    welch, fdr
        Do not pool the two variances (not with `strata`); the rate for `significant`.

    Returns
    -------
    DataFrame
        A row per column: carriers, difference, its 95% interval (low, high), t, df, p_value,
        q_value (Benjamini and Hochberg), significant, and for two classes Mantel and Haenszel's
        odds_ratio. A column that cannot be tested has NaN, and is not counted.
    """
    check_number("fdr", fdr, 0, 1)
    if welch and strata is not None:
        raise InputError("Welch's test has no strata. Screen each cohort apart, or pool variances.")
    X = as_table(X)
    outcome, used = per_sample(y, X, "y")
    cohort, also = per_sample(np.zeros(len(X)) if strata is None else strata, X, "strata")
    X = _observed(X.drop(columns=used + also))
    if len(other := X.columns[~_are_binary(X)]):
        raise InputError(f"Column {name_some(other)} is not 0/1. Code carriers as 1, or remove it.")
    is_class = outcome.nunique() == 2
    kind = (Classes if is_class else Numeric).learn(outcome)
    values, x = (
        kind.response(kind.code(outcome, None), np.empty(0))[:, 0],
        X.to_numpy(float, na_value=np.nan),
    )
    count, mean, squares = _sides(x, values, pd.factorize(cohort)[0])
    with np.errstate(divide="ignore", invalid="ignore"):
        difference, error, df = (_welch if welch else _student)(count, mean, squares)
        weight = _weights(count)
        odds = (weight * mean * (1 - mean[::-1])).sum(axis=1)
        odds_ratio = {"odds_ratio": odds[0] / odds[1]} if is_class else {}
        testable = np.isfinite(difference) & (error > 1e-7 * values.std()) & (df > 0)
        error, df = np.where(testable, error, np.nan), np.where(testable, df, np.nan)
    margin, t = stats.t.ppf(0.975, df) * error, difference / error
    p_value, q_value = 2 * stats.t.sf(np.abs(t), df), np.full(len(t), np.nan)
    q_value[testable] = stats.false_discovery_control(p_value[testable])
    table = {"carriers": count[0].sum(axis=0).astype(int), **odds_ratio, "difference": difference}
    table |= {"low": difference - margin, "high": difference + margin, "t": t, "df": df}
    table |= {"p_value": p_value, "q_value": q_value, "significant": q_value <= fdr}
    return pd.DataFrame(table, X.columns.rename("variable"))


def screen_cohorts(
    X: pd.DataFrame, y: pd.Series, cohort: Any, *, event: Any = None, fdr: float = 0.1
) -> pd.DataFrame:
    """`screen` the 0/1 columns in each cohort, then pooled with the cohort indicator forced.

    `cohort` is a Series like `y`, or None. Returns the tables one below another, indexed by cohort
    ("pooled" last) and variable; it is empty if no column is 0/1. With `event`, what is compared
    is each subject's event less the number expected, as in the log-rank test.
    """
    if event is not None:
        survival = Survival.learn(y)
        excess = survival.response(survival.code(y, event), np.ones((len(y), 1)))
        y = pd.Series(excess[:, 0], y.index)
    X = _observed(X)
    X = X.loc[:, _are_binary(X)]
    if X.empty:
        return pd.DataFrame()
    sites = [] if cohort is None else cohort.unique()
    tables = {site: screen(X[cohort == site], y[cohort == site], fdr=fdr) for site in sites}
    return pd.concat(tables | {"pooled": screen(X, y, strata=cohort, fdr=fdr)}, names=["cohort"])


def _observed(X: pd.DataFrame) -> pd.DataFrame:
    """The table without the gaps that `load_cohort` filled with the frequency of carriers."""
    numbers = X.select_dtypes("float")
    is_filled = ((numbers - numbers.mean()).abs() < 1e-12) & ~numbers.isin([0, 1])
    return (
        X.mask(is_filled.reindex(columns=X.columns, fill_value=False))
        if is_filled.any(axis=None)
        else X
    )


def _are_binary(X: pd.DataFrame) -> np.ndarray:
    return (X.isin([0, 1]) | X.isna()).all().to_numpy()


def _sides(x: np.ndarray, y: np.ndarray, cohorts: np.ndarray) -> np.ndarray:
    """The count, mean and sum of squares of y: each 2 (carriers, the rest) x cohorts x columns."""
    # Sparse, because matched pairs are as many cohorts as half the rows.
    members = sparse.csr_array((np.ones(len(y)), (cohorts, np.arange(len(y)))))
    levels = members @ y / np.bincount(cohorts)
    centred = (y - levels[cohorts])[:, None]
    sides = []
    for side in (x == 1, x == 0):
        count = members @ side
        mean = members @ (side * centred) / count.clip(1)
        squares = members @ (side * centred**2) - count * mean**2
        sides.append([count, mean + levels[:, None], squares])
    return np.stack(sides, axis=1)


def _weights(count: np.ndarray) -> np.ndarray:
    """cohorts x columns: how much each cohort says about each difference."""
    return count.prod(axis=0) / count.sum(axis=0).clip(1)


def _student(count: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, ...]:
    weight, gaps = _weights(count), mean[0] - mean[1]
    difference = (weight * gaps).sum(axis=0) / weight.sum(axis=0)
    left = (squares.sum(axis=0) + weight * (gaps - difference) ** 2).sum(axis=0)
    df = count.sum(axis=(0, 1)) - count.any(axis=0).sum(axis=0) - 1
    return difference, np.sqrt(left / df / weight.sum(axis=0)), df


def _welch(count: np.ndarray, mean: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, ...]:
    variance = np.where(count > 1, squares / (count - 1) / count, np.nan)
    total = variance.sum(axis=0)
    df = total**2 / (variance**2 / (count - 1)).sum(axis=0)
    return (mean[0] - mean[1])[0], np.sqrt(total[0]), df[0]
