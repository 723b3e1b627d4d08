"""How noisy each sample is, judged over the features.

A sample's noise is what the other samples cannot predict of it, so a group that differs in
hundreds of features is not taken for a noisy one. A few features say little of one sample, but
enough of a whole class. The target counts only for that, and never by a difference in means.
"""

import numpy as np
from scipy import special

from markersift.core.algebra import orthonormal
from markersift.core.basis import Basis
from markersift.core.design import Design, renumber
from markersift.core.study import Study

MOST_JUDGED = 500  # features; so many give a sample's noise to 3%
LEAST_PRECISION = 0.1  # even a failed sample keeps some say
FAILED_SHARE = 0.1  # of a sample's values are extreme only if it is at least three times as noisy
MOST_PRECISION = 2.0  # a quiet sample must not decide a test alone
MOST_ROUNDS = 3  # noisy samples set each feature's scale, which hides part of their noise
SETTLED = 0.08  # a round that moves the log precisions by less is the last
NOISY_LEVEL = 0.05  # the chance of weighing down any one of equally noisy samples on its own
GROUP_ERRORS = 2.5  # standard errors by which the groups' noise must differ to count
OUTER_SHARE = 1 / 3  # of the units, those furthest out in a number, are one such group
FITTED_EXACTLY = 0.99  # a unit with a higher leverage shows no noise
FEWEST_FOR_MEDIAN = 3  # features; among fewer, one marker's tail would speak for them all
UNEVEN_LEVEL = 0.1  # lenient, since taking even noise for uneven costs next to no power


def unit_precision(
    study: Study,
    columns: np.ndarray,
    among: np.ndarray,
    basis: Basis,
    response: np.ndarray,
    failed_share: np.ndarray,
) -> np.ndarray:
    """For each unit, the inverse of its noise's standard deviation; all 1 if none stands out.

    `columns` is features x units, beyond the `basis` and of length 1 or 0. Noise is judged on the
    rows `among`. `failed_share` is that of `Forms`, for each of the study's rows.
    """
    design, judged = study.design, columns[judged_rows(study.design, columns, among)]
    if study.outcome.categorical:
        groups = renumber(design.unit_target)
    else:
        distances = np.abs(basis.residuals(response[0])).round(9)
        groups = 1 * (distances > np.quantile(distances, 1 - OUTER_SHARE))

    def by_group(precision: np.ndarray) -> np.ndarray:
        weighted = basis.weighted(precision)
        whole = weighted.extended(orthonormal(weighted.residuals(response * precision)))
        return precision * _group_precision(judged * precision, whole, groups)[groups]

    # A noisy group goes first, since each of its samples alone is corrected only in part.
    precision = by_group(np.ones(basis.units))
    precision = by_group(_by_sample(precision, judged, basis))
    precision /= np.median(precision)
    # Drawing in hides most of a failed sample's noise, yet where a few of them happen to err
    # alike, their values are a tail and stay.
    precision[failed_units(design, failed_share)] = LEAST_PRECISION
    return precision.clip(LEAST_PRECISION, MOST_PRECISION).round(3)


def noise_goes_with_target(
    study: Study, columns: np.ndarray, among: np.ndarray, basis: Basis, response: np.ndarray
) -> bool:
    """Whether the typical feature is noisier, or quieter, in a class or far out in the target.

    Each feature gets Levene's test. Arguments are as in `unit_precision`.
    """
    judged = columns[judged_rows(study.design, columns, among)]
    if len(judged) < FEWEST_FOR_MEDIAN:
        return False
    targets = orthonormal(basis.residuals(response))
    whole = basis.extended(targets)
    sizes = np.abs(whole.residuals(judged)) / np.sqrt(1 - whole.leverage.clip(max=FITTED_EXACTLY))
    distances = np.linalg.norm(targets, axis=0, keepdims=True)
    trends = np.vstack([distances, targets]) if study.outcome.categorical else distances
    mean = Basis.spanning(np.ones((1, basis.units)))
    for rows in (sizes, trends):
        mean.project_out(rows)
    trends = orthonormal(trends)
    chi_squares = whole.df * np.square(sizes @ trends.T).sum(axis=1)
    # The median of independent p-values has a beta distribution.
    half = (len(judged) + 1) / 2
    p_value = special.chdtrc(max(len(trends), 1), np.median(chi_squares))
    return bool(p_value < special.betaincinv(half, half, UNEVEN_LEVEL))


def failed_units(design: Design, failed_share: np.ndarray) -> np.ndarray:
    """For each unit, whether so many of its values are extreme that its assay must have failed."""
    rows = np.bincount(design.unit_of_row)
    return np.bincount(design.unit_of_row, failed_share) / rows >= FAILED_SHARE


def _group_precision(columns: np.ndarray, basis: Basis, groups: np.ndarray) -> np.ndarray:
    """For each group, the inverse of its residual SD in the typical feature, if they differ."""
    members = groups == np.arange(groups.max() + 1)[:, None]
    df = members @ (1 - basis.leverage)
    equal = np.ones(len(members))
    if len(members) < 2 or df.min() < 1:
        return equal
    variances = basis.residuals(columns) ** 2 @ members.T / df
    variances = variances[(variances > 1e-12).all(axis=1)]
    if not len(variances):
        return equal
    logs = np.log(variances) - special.digamma(df / 2) + np.log(df / 2)
    logs -= np.average(logs, axis=1, weights=df, keepdims=True)
    # The median, since a marker may be more variable in the patients for being a marker.
    typical = np.median(logs, axis=0)
    errors = np.sqrt(np.pi / 2 * special.polygamma(1, df / 2) * (1 - df / df.sum()) / len(logs))
    return np.exp(-typical / 2) if (np.abs(typical) > GROUP_ERRORS * errors).any() else equal


def _by_sample(precision: np.ndarray, columns: np.ndarray, basis: Basis) -> np.ndarray:
    """`precision`, corrected for the noise that it leaves in each unit."""
    if len(columns) < 2:  # one feature's noise cannot be told from its signal
        return precision
    for _ in range(MOST_ROUNDS):
        weighted = basis.weighted(precision)
        scaled = np.ascontiguousarray(columns * precision)
        weighted.project_out(scaled)
        step = _precision_once(scaled, weighted)
        precision = precision * step
        if np.log(step).std() < SETTLED:
            break
    return precision


def judged_rows(design: Design, columns: np.ndarray, among: np.ndarray) -> np.ndarray:
    """At most MOST_JUDGED of the rows `among`, spread evenly over one sample's scaled values.

    Unlike a draw by position, this does not depend on the order of the columns.
    """
    first_unit = design.ranks[design.units].argmin()
    order = np.argsort(columns[among, first_unit].round(9), kind="stable")
    count = min(len(order), MOST_JUDGED)
    places = order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]
    rows = among[places]
    return rows[columns[rows].any(axis=1)]


def _precision_once(columns: np.ndarray, basis: Basis) -> np.ndarray:
    free = basis.leverage < FITTED_EXACTLY
    logs = np.zeros(basis.units)
    if free.any():
        noise = np.log(_unpredicted(columns, basis)[free].clip(1e-12)) / 2
        logs[free] = _beyond_chance(noise - np.median(noise), _chance_variance(columns))
    return np.exp(-logs).clip(LEAST_PRECISION, MOST_PRECISION)


def _unpredicted(columns: np.ndarray, basis: Basis) -> np.ndarray:
    """Each unit's variance given all other units, by a ridge regression that leaves it out."""
    count, units = columns.shape
    ridge = min(basis.df / count, 1)  # the fewer features, the more the regression would overfit
    # Both give the units' leverages in that regression; the smaller matrix is inverted.
    if count < units:
        inverse = np.linalg.inv(columns @ columns.T + ridge * np.eye(count))
        fitted = np.einsum("fu,fu->u", inverse @ columns, columns)
    else:
        fitted = 1 - ridge * np.linalg.inv(columns.T @ columns + ridge * np.eye(units)).diagonal()
    return fitted / np.maximum(1 - basis.leverage - fitted, 1e-12)


def _chance_variance(columns: np.ndarray) -> float:
    """The variance of a log standard deviation that is estimated from these features alone."""
    count, units = columns.shape
    kurtosis = units * np.square(np.square(columns)).sum() / count
    return (max(kurtosis, 3) - 1) / (4 * count)


def _beyond_chance(logs: np.ndarray, chance: float) -> np.ndarray:
    """The samples' log noise, shrunk as far as the estimates' own error explains its spread."""
    units = len(logs)
    by_chance = chance * special.chdtri(units, NOISY_LEVEL / 10) / units
    real_share = max(1 - by_chance / max(logs.var(), 1e-12), 0)
    stands_out = logs > -special.ndtri(NOISY_LEVEL / units) * np.sqrt(chance)
    return np.where(stands_out, logs, real_share * logs)
