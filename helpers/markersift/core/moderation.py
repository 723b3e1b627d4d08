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
from markersift.core.spreads import Spreads, class_squares
from markersift.core.timing import BLOCK_CELLS
from markersift.core.units import share_a_unit

FEWEST_TO_MODERATE = 10  # features; fewer give no prior worth having
MANY = 1e9  # degrees of freedom that are as good as infinite
# Variances can look alike in columns that share no unit. Unless its source says that it is one
# assay, a table borrows only if it is wider than clinical tables are; or if it is fairly wide, and
# has so few degrees of freedom that a feature's own variance says little.
WIDER_THAN_CLINICAL, FAIRLY_WIDE, FEW_DF = 200, 30, 10
APART_LEVEL = 0.01  # the chance of taking any feature of one assay for one in another unit
APART_SPREADS = 6  # a log variance so many robust SDs from the median takes no part in the prior
DOUBTED_LEVEL = 0.2  # a higher p-value makes no finding, and is spared a second, slower test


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
    prior_half = MANY
    if excess > 2 / MANY:
        prior_half = optimize.brentq(lambda x: special.polygamma(1, x) - excess, 1e-4, MANY)
    return np.exp(logs.mean() + special.digamma(prior_half) - np.log(prior_half)), 2 * prior_half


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


@dataclass(frozen=True, eq=False)
class _Fits:
    """The least-squares fit of each feature, which has a row in each array."""

    effect: np.ndarray
    unit_variances: np.ndarray  # of the effects, for noise of variance 1
    links: np.ndarray  # with the tested directions
    squares: np.ndarray  # of the residuals, in each class
    robust: np.ndarray  # the sandwich's variance of the noise
    df: np.ndarray


def _fit(
    columns: np.ndarray,
    lengths: np.ndarray,
    observed: np.ndarray | None,
    solver: np.ndarray,
    directions: np.ndarray,
    basis: Basis,
    maps: list[sparse.csr_array],
    classes: np.ndarray,
) -> _Fits:
    """Fit the columns, a block at a time. The `basis` includes the tested `directions`."""
    count = len(columns)
    effect, links = np.empty((count, len(solver))), np.empty((count, len(directions)))
    squares, robust = np.empty((count, classes.max() + 1)), np.empty(count)
    unit_variances = np.tile(np.square(solver).sum(axis=1), (count, 1))
    df = np.full(count, basis.df, dtype=float)
    step = max(BLOCK_CELLS // basis.units, 16)
    for start in range(0, count, step):
        part = np.arange(start, min(start + step, count))
        block = columns[part] * lengths[part, None]
        if observed is not None and (gappy := ~observed[part].all(axis=1)).any():
            rows = part[gappy]
            refit = _fit_observed(block[gappy], observed[rows], basis, solver)
            block[gappy], unit_variances[rows], df[rows] = refit
        errors = basis.residuals(block)
        effect[part] = block @ solver.T
        links[part] = block @ directions.T
        squares[part] = class_squares(errors, classes)
        by_direction = [np.square(each @ errors.T).sum(axis=0) for each in maps]
        robust[part] = np.max(by_direction, axis=0)
    return _Fits(effect, unit_variances, links, squares, robust, df)


def _borrow(
    variances: np.ndarray, df: np.ndarray, borrows: np.ndarray, by_family: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Variances and df, moderated over all that borrow, or within the family if that is higher."""
    moderated, moderated_df = variances.copy(), np.maximum(df, 1)
    moderated[borrows], moderated_df[borrows] = moderate(variances[borrows], df[borrows])
    for peers in by_family:
        sharing = peers[borrows[peers]]
        if FEWEST_TO_MODERATE <= len(sharing) < borrows.sum():
            within, within_df = moderate(variances[sharing], df[sharing])
            is_higher = within > moderated[sharing]
            moderated[sharing[is_higher]] = within[is_higher]
            moderated_df[sharing[is_higher]] = within_df[is_higher]
    return moderated, moderated_df


def _with_sandwich(
    ratio: np.ndarray, ratio_df: float, df: np.ndarray, maps: list[sparse.csr_array]
) -> tuple[np.ndarray, np.ndarray]:
    """The factor by which the sandwich's `ratio` raises each variance, and the df that are left."""
    ratio, ratio_dfs = _moderate_ratios(ratio, ratio_df)
    # A ratio above the usual one rests on fewer units: at worst, those with the most leverage.
    usual = np.maximum(ratio / (np.median(ratio) or 1), 1)
    least = min(1 / (each.power(2).sum(axis=1) ** 2).sum() for each in maps) / 2
    df = np.maximum(1 / (1 / df + usual / ratio_dfs), np.minimum(df, least))
    return np.maximum(ratio, 1), df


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
    families: np.ndarray | None = None,
) -> Effects:
    """Regress each of `columns`, scaled by `lengths`, on `tested` beside the `basis`.

    Units of one cluster may be correlated. Cells that are not `observed` are left out. Unless
    the columns `may_borrow`, each keeps its own variance, and only the ratios are moderated. The
    units' `classes`, numbered from 0, may each have their own spread. Columns with one number in
    `families` have the same kind of noise.
    """
    tested = basis.residuals(tested)
    solver, directions = np.linalg.pinv(tested.T), orthonormal(tested)
    whole, count, rank = basis.extended(directions), len(columns), len(directions)
    maps, ratio_df = _sandwich(solver[solver.any(axis=1)], whole, clusters)
    if classes is None:
        classes = np.zeros(whole.units, dtype=np.intp)
    families = np.zeros(count) if families is None else families
    by_family = [np.flatnonzero(families == family) for family in np.unique(families)]
    fits = _fit(columns, lengths, observed, solver, directions, whole, maps, classes)

    rounding = 1e-20 * lengths**2
    left = fits.squares.sum(axis=1)
    plain = left * (left > rounding) / np.maximum(fits.df, 1)
    borrows = in_common_unit(plain, fits.df, one_assay=one_assay) & may_borrow
    moderated, moderated_df = _borrow(plain, fits.df, borrows, by_family)

    ratio = np.divide(fits.robust, plain, out=np.zeros(count), where=plain > 0)
    factor, df = np.empty((2, count))
    for peers in by_family:
        factor[peers], df[peers] = _with_sandwich(ratio[peers], ratio_df, moderated_df[peers], maps)
    variance = np.maximum(moderated * factor, rounding + 1e-300)

    without_gaps = np.square(solver).sum(axis=1)
    inflation = (fits.unit_variances / np.where(without_gaps > 0, without_gaps, 1)).max(axis=1)
    links = fits.links / np.sqrt(inflation)[:, None]
    explained = np.square(links).sum(axis=1)
    statistic = explained * (explained > rounding) / variance / rank
    p_value = np.exp(FTests(statistic, np.full(count, rank), df, np.zeros(count)).log_p())

    borrowed = np.maximum(moderated * moderated_df - left, 0)
    squares = np.column_stack([fits.squares, borrowed])
    least_p = np.zeros(count)
    for peers in by_family:
        complete, doubted = peers[fits.df[peers] == whole.df], peers[p_value[peers] < DOUBTED_LEVEL]
        borrowed_df = np.median(moderated_df[peers] - fits.df[peers])
        spreads = Spreads.learn(squares[complete], classes, whole, directions, borrowed_df)
        least_p[doubted] = spreads.p_values(links[doubted], squares[doubted], moderated_df[doubted])
    # The interval widens with the p-value, so that the two agree.
    raised = least_p > p_value
    variance[raised] = _variance_for(least_p[raised], explained[raised], rank, df[raised])

    error = np.sqrt(variance[:, None] * fits.unit_variances)
    error[lengths == 0] = 0  # a constant feature
    effect = np.where(np.isinf(fits.unit_variances), np.nan, fits.effect)
    return Effects(effect, error, df, np.maximum(p_value, least_p))


def _variance_for(
    p_value: np.ndarray, explained: np.ndarray, rank: int, df: np.ndarray
) -> np.ndarray:
    """The variance at which the F test of the `explained` sum of squares has this `p_value`."""
    unexplained = special.betaincinv(df / 2, rank / 2, p_value)
    return explained / df * unexplained / (1 - unexplained + 1e-12)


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
