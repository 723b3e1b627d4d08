"""Each feature on its own: effects, with variances moderated across features (Smyth 2004).

A feature's variance is its residual variance times the ratio of its sandwich variance to the plain
one. Both are moderated. Where noise is equal and rows are independent, the ratios differ by chance
alone and shrink to 1, which leaves limma's test.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, special

from markersift.core.algebra import orthonormal
from markersift.core.basis import Basis
from markersift.core.design import renumber
from markersift.core.f_tests import FTests
from markersift.core.timing import BLOCK_CELLS
from markersift.core.units import share_a_unit

FEWEST_TO_MODERATE = 10  # features; fewer give no prior worth having
MANY = 1e9  # degrees of freedom that are as good as infinite
# Variances can look alike in columns that share no unit. Unless its source says that it is one
# assay, a table borrows only if it is wider than clinical tables are; or if it is fairly wide, and
# has so few degrees of freedom that a feature's own variance says little.
WIDER_THAN_CLINICAL, FAIRLY_WIDE, FEW_DF = 200, 30, 10
QUARTILES = np.array([0.25, 0.75])
QUARTILE_EFFICIENCY = 0.37  # of a spread that is judged by them, against the standard deviation
APART_LEVEL = 0.01  # the chance of taking any feature of one assay for one in another unit
APART_SPREADS = 6  # a log variance so many robust SDs from the median takes no part in the prior


@dataclass(frozen=True, eq=False)
class Effects:
    """`effect` and `error` are features x contrasts; the rest have a value for each feature."""

    effect: np.ndarray
    error: np.ndarray
    df: np.ndarray
    p_value: np.ndarray


def _prior(variances: np.ndarray, df: np.ndarray, least_excess: float = 0) -> tuple[float, float]:
    """The variance and df of the prior, from the moments of the variances' logarithms.

    The true logarithms have a variance of at least `least_excess`.
    """
    half = df / 2
    floored = np.maximum(variances, 1e-5 * np.median(variances))
    logs = np.log(floored) - special.digamma(half) + np.log(half)
    halves, counts = np.unique(half, return_counts=True)
    excess = logs.var(ddof=1) - np.average(special.polygamma(1, halves), weights=counts)
    excess = max(excess, least_excess)
    prior_half = _prior_df(excess) / 2
    return np.exp(logs.mean() + special.digamma(prior_half) - np.log(prior_half)), 2 * prior_half


def _prior_df(excess: float) -> float:
    """The df of a chi-square whose logarithm has the variance `excess`."""
    if excess <= 2 / MANY:
        return 2 * MANY
    return 2 * optimize.brentq(lambda half: special.polygamma(1, half) - excess, 1e-4, MANY)


def moderate(
    variances: np.ndarray, df: np.ndarray, least_excess: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Variances shrunk towards a prior that is fitted to them, and their new df."""
    known = (variances > 0) & (df > 0)
    if known.sum() < FEWEST_TO_MODERATE:
        return variances, df
    prior, prior_df = _prior(variances[known], df[known], least_excess)
    total = df + prior_df
    return (df * variances + prior_df * prior) / total, np.minimum(total, df[known].sum())


def _moderate_ratios(ratios: np.ndarray, df: float) -> tuple[np.ndarray, np.ndarray]:
    """Ratios of the sandwich to the plain variance, shrunk only as far as they are alike.

    A ratio has a floor, which narrows its logarithm and so hides real differences between the
    features. Its variance is that of a chi-square with `df`, and shows them.
    """
    known = ratios[ratios > 0]
    excess = 0.0
    if len(known):
        excess = np.log(np.mean(known**2) / np.mean(known) ** 2) - np.log1p(2 / df)
    return moderate(ratios, np.full(len(ratios), df), excess)


def _most_df(squares: np.ndarray, members: np.ndarray, basis: Basis) -> float:
    """The most df that a test has, where a class has its own spread in each feature.

    `members` is units x classes, and `squares` holds each feature's squared residuals in them.
    """
    count = members.shape[1]
    if count < 2:
        return np.inf
    df, totals = (1 - basis.leverage) @ members, squares.sum(axis=1)
    # Each class's share in the noise between the classes' means, if all are equally spread.
    says = (1 - members.mean(axis=0)) / (count - 1)
    most = np.inf
    for own in range(count):
        both_squares = np.column_stack([squares[:, own], totals - squares[:, own]])
        both_df = np.array([df[own], df.sum() - df[own]])
        most = min(most, _class_df(both_squares, both_df, says[own]))
    return most


def _class_df(squares: np.ndarray, df: np.ndarray, say: float) -> float:
    """That bound for one class. `squares` and `df` are of the class, and of all other units.

    A few values may lie close by chance. The other features tell how wide they might have been,
    but only as far as the ratio of the two variances is alike in all features.
    """
    squares = squares[squares.min(axis=1) > 1e-12 * squares.max(axis=1)]
    if len(squares) < FEWEST_TO_MODERATE or df.min() < 0.5:
        return np.inf
    # Quartiles, since a class that lies at the floor of an assay gives some features a vast ratio.
    observed = _variance_from(np.quantile(np.log(squares[:, 0] / squares[:, 1]), QUARTILES))
    by_chance = _variance_from(np.log(special.fdtri(df[0], df[1], QUARTILES)))
    error = by_chance * np.sqrt(2 / (QUARTILE_EFFICIENCY * len(squares)))
    excess = max(observed - by_chance - error, 0)
    # Satterthwaite's rule, for a feature whose ratio is two standard deviations above the usual.
    own_part = say * np.exp(2 * np.sqrt(excess))
    share = own_part / (own_part + 1 - say)
    return float((df[0] + _prior_df(excess)) / share**2)


def _variance_from(quartiles: np.ndarray) -> float:
    """The variance of a normal distribution with these quartiles."""
    return float(np.ptp(quartiles) / np.ptp(special.ndtri(QUARTILES))) ** 2


def in_common_unit(variances: np.ndarray, df: np.ndarray, *, one_assay: bool) -> np.ndarray:
    """Which features may borrow from each other's variances. In a table of mixed units, none."""
    known = (variances > 0) & (df > 0)
    nobody = np.zeros(len(variances), dtype=bool)
    if known.sum() < FEWEST_TO_MODERATE or not share_a_unit(variances[known]):
        return nobody
    fewest = FAIRLY_WIDE if np.median(df[known]) <= FEW_DF else WIDER_THAN_CLINICAL
    if known.sum() < fewest and not one_assay:
        return nobody
    variances, df = variances[known], df[known]
    distances = np.abs(np.log(variances / np.median(variances)))
    usual = distances <= APART_SPREADS * np.median(distances) / special.ndtri(0.75)
    prior, prior_df = _prior(variances[usual], df[usual])
    below = special.fdtr(df, min(prior_df, df.sum()), variances / prior)
    shares_unit = ~nobody
    shares_unit[known] = 2 * np.minimum(below, 1 - below) > APART_LEVEL / len(variances)
    return shares_unit


def _sandwich(
    directions: np.ndarray, basis: Basis, clusters: np.ndarray
) -> tuple[list[sparse.csr_array], float]:
    """For each direction, the map from residuals to clusters' HC2 scores; and the ratio's df."""
    maps, dfs, units = [], [], np.arange(len(clusters))
    for direction in directions / np.linalg.norm(directions, axis=1, keepdims=True):
        by_cluster = sparse.csr_array((direction, (renumber(clusters), units)))
        weights = by_cluster.power(2).sum(axis=1)
        expected = np.maximum(weights - basis.explained(by_cluster), 0.01 * weights)
        corrections = np.sqrt(weights / np.where(expected > 0, expected, 1))
        maps.append(sparse.diags_array(corrections) @ by_cluster)
        spread = weights @ weights / expected.sum() - 1 / max(basis.df, 1)
        dfs.append(1 / max(spread, 1 / MANY))
    return maps, min(dfs)


def _fit_observed(
    columns: np.ndarray, observed: np.ndarray, basis: Basis, solver: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Put each column's fit to its observed cells into its gaps, which then have no influence.

    Also returns each contrast's variance for unit noise, and the residual degrees of freedom.
    """
    blocks = sparse.csr_array((0, basis.units)) if basis.blocks is None else basis.blocks
    block_sizes = observed @ blocks.power(2).T

    def block_means(values: np.ndarray) -> np.ndarray:
        """For each column, the fit of the blocks to `values` in that column's observed cells."""
        return ((values * observed) @ blocks.T / np.maximum(block_sizes, 1e-300)) @ blocks

    # columns x terms x units
    terms = np.stack([(term - block_means(term)) * observed for term in basis.terms], axis=1)
    products = terms @ terms.mT
    inverse = np.linalg.pinv(products, 1e-9, hermitian=True)
    fitted = (inverse @ terms @ columns[..., None])[..., 0] @ basis.terms
    fitted += block_means(columns - fitted)
    used_df = np.einsum("fab,fba->f", inverse, products).round() + (block_sizes > 0).sum(axis=1)
    contrasts = solver @ basis.terms.T
    spreads = np.einsum("ra,fab,rb->fr", contrasts, inverse, contrasts)
    # A contrast cannot be estimated if, say, one group has no observed value.
    unreached = contrasts @ inverse @ products - contrasts
    lost = np.abs(unreached).max(axis=2) > 1e-6 * np.abs(contrasts).max(axis=1)
    filled = np.where(observed, columns, fitted)
    return filled, np.where(lost, np.inf, spreads), observed.sum(axis=1) - used_df


def estimate_effects(
    columns: np.ndarray,
    lengths: np.ndarray,
    tested: np.ndarray,
    basis: Basis,
    clusters: np.ndarray,
    observed: np.ndarray | None = None,
    *,
    one_assay: bool = False,
    may_borrow: bool = True,
    classes: np.ndarray | None = None,
) -> Effects:
    """Regress each of `columns`, scaled by `lengths`, on `tested` beside the `basis`.

    Units of one cluster may be correlated. Cells that are not `observed` are left out. Unless
    the columns `may_borrow`, each keeps its own variance, and only the ratios are moderated. The
    units' `classes`, numbered from 0, may each have their own spread.
    """
    tested = basis.residuals(tested)
    solver, directions = np.linalg.pinv(tested.T), orthonormal(tested)
    whole, count = basis.extended(directions), len(columns)
    maps, ratio_df = _sandwich(solver[solver.any(axis=1)], whole, clusters)
    complete = (solver**2).sum(axis=1)
    effect, spreads = np.empty((count, len(solver))), np.tile(complete, (count, 1))
    explained, robust = np.empty((2, count))
    df = np.full(count, whole.df, dtype=float)
    members = np.ones((whole.units, 1)) if classes is None else np.eye(classes.max() + 1)[classes]
    squares = np.empty((count, members.shape[1]))
    step = max(BLOCK_CELLS // whole.units, 16)
    for start in range(0, count, step):
        part = np.arange(start, min(start + step, count))
        block = columns[part] * lengths[part, None]
        if observed is not None and (gappy := ~observed[part].all(axis=1)).any():
            refit = _fit_observed(block[gappy], observed[part[gappy]], whole, solver)
            block[gappy], spreads[part[gappy]], df[part[gappy]] = refit
        errors = whole.residuals(block)
        effect[part], explained[part] = block @ solver.T, ((block @ directions.T) ** 2).sum(axis=1)
        squares[part] = errors**2 @ members
        robust[part] = np.max([((each @ errors.T) ** 2).sum(axis=0) for each in maps], axis=0)
    most_df = _most_df(squares[df == whole.df], members, whole)  # of those without gaps
    left = squares.sum(axis=1)
    left *= left > 1e-20 * lengths**2
    plain = left / np.maximum(df, 1)
    variance, borrows = plain.copy(), in_common_unit(plain, df, one_assay=one_assay) & may_borrow
    variance[borrows], df[borrows] = moderate(plain[borrows], df[borrows])
    ratio = np.divide(robust, plain, out=np.zeros(count), where=plain > 0)
    ratio, ratio_dfs = _moderate_ratios(ratio, ratio_df)
    variance = np.maximum(variance * np.maximum(ratio, 1), 1e-20 * lengths**2 + 1e-300)
    # A ratio above the usual one rests on fewer units: at worst, those with the most leverage.
    usual = np.maximum(ratio / (np.median(ratio) or 1), 1)
    least = min(1 / (each.power(2).sum(axis=1) ** 2).sum() for each in maps) / 2
    df = np.maximum(df, 1)
    df = np.maximum(1 / (1 / df + usual / ratio_dfs), np.minimum(df, least))
    df = np.minimum(df, most_df)
    inflation = (spreads / np.where(complete > 0, complete, 1)).max(axis=1)
    statistic = (
        explained * (explained > 1e-20 * lengths**2) / inflation / variance / len(directions)
    )
    log_p = FTests(statistic, np.full(count, len(directions)), df, np.zeros(count)).log_p()
    effect[np.isinf(spreads)] = np.nan
    error = np.sqrt(variance[:, None] * spreads)
    error[lengths == 0] = 0  # a constant feature
    return Effects(effect, error, df, np.exp(log_p))


def carrier_p_values(carriers: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Chernoff's bound on the p-value of each 0/1 row of `carriers`, for independent units.

    The variance of a yes/no feature rises with its mean, so the sandwich takes a rare, strong
    marker for noise. The bound is half the deviance of a logistic fit along a direction.
    """
    share = carriers.mean(axis=1, keepdims=True)
    evidence = np.zeros(len(carriers))
    for direction in directions / np.linalg.norm(directions, axis=1, keepdims=True):
        slope = np.zeros_like(share)
        for _ in range(30):  # any slope gives a valid bound, and the best the tightest
            chance = special.expit(special.logit(share) + slope * direction)
            information = (chance * (1 - chance)) @ direction**2 + 1e-12
            limit = 1 / np.abs(direction).max()
            slope[:, 0] += np.clip((carriers - chance) @ direction / information, -limit, limit)
        exponents = slope * direction
        gain = carriers * exponents - np.log1p(share * np.expm1(exponents))
        evidence = np.maximum(evidence, gain.sum(axis=1))
    return np.minimum(2 * len(directions) * np.exp(-evidence), 1)
