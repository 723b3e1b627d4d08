"""The selection criteria, on R's scale for people and as tables of penalties for the kernels."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from markersift.core.checks import InputError
from markersift.subsets.options import LIKELIHOOD_CRITERIA, FarmsOptions
from markersift.subsets.problem import Subset, SubsetProblem

# Besides the columns, R counts a variance; a Cox model lacks the intercept.
EXTRA_PARAMETERS = {"numeric": 1, "censored": 1, "survival": -1}


class Penalty(NamedTuple):
    """Turns a loss into a score that orders models as the criterion does; lower is better.

    n log(RSS) + penalty orders models as RSS x exp(penalty / n) does, which needs no logarithm.
    Sizes and ranks count the unforced terms and their columns.
    """

    by_size: np.ndarray
    by_rank: np.ndarray
    multiplies: bool
    least: int
    most: int


def log_choose(p: int, k: np.ndarray | int) -> np.ndarray:
    """The logarithm of the number of models with k of p variables."""
    return gammaln(p + 1) - gammaln(k + 1) - gammaln(p - k + 1)


def make_penalty(
    problem: SubsetProblem, criterion: str, sizes: tuple[int, int], options: FarmsOptions
) -> Penalty:
    """The penalties of one criterion, for models with sizes[0] to sizes[1] unforced terms."""
    n, regression = problem.observations, problem.study.outcome.regression
    if not problem.has_exact_views and criterion not in LIKELIHOOD_CRITERIA:
        raise InputError(f"A {regression} model has no {criterion!r}. Use 'ebic', 'bic' or 'aic'.")
    size = np.arange(problem.count + 1)
    rank = np.arange(len(problem.z) + 1.0)
    residual_df = problem.n - problem.forced_rank - rank
    by_size = 2 * options.gamma * log_choose(problem.count, size) * (criterion == "ebic")
    if criterion == "cp":
        by_rank = 2 * rank * (options.sigma2 or full_model_variance(problem)) / problem.scale
    elif criterion == "adj_r2":
        by_rank = -n * np.log(np.maximum(residual_df, 1) / n)
    else:
        by_rank = rank * {"aic": 2, "bic": math.log(n), "ebic": math.log(n)}.get(criterion, 0)
    if options.guard:
        by_size, by_rank = by_size * problem.design_effect, by_rank * problem.design_effect
    multiplies = problem.has_exact_views and criterion != "cp"
    if multiplies:
        by_size, by_rank = (np.exp(np.minimum(part / n, 300)) for part in (by_size, by_rank))
    by_rank[residual_df < 2] = np.inf
    return Penalty(by_size, by_rank, multiplies, *sizes)


def full_model_variance(problem: SubsetProblem) -> float:
    """The residual mean square of the model with every column, for Mallows' Cp."""
    if len(problem.z) < 2 * problem.n:
        slopes, _, rank, _ = np.linalg.lstsq(problem.z.T, problem.response, rcond=1e-7)
        residual_df = problem.n - problem.forced_rank - rank
        if residual_df >= 10:
            residuals = problem.response - slopes @ problem.z
            return problem.scale * float(residuals @ residuals) / residual_df
    raise InputError(
        "Cp needs the noise variance, and the model with every column leaves fewer than 10 "
        "degrees of freedom to estimate it. Give `sigma2`, or use another criterion."
    )


def describe(problem: SubsetProblem, model: Subset, gamma: float) -> dict[str, float]:
    """A model's criteria, on the scale of R's AIC() and BIC()."""
    misfit, deviance, r2 = problem.goodness(model)
    n, rank = problem.n, problem.forced_rank + problem.rank(model)
    kind = "numeric" if problem.has_exact_views else problem.study.outcome.kind
    block_means = n - problem.observations  # which are conditioned on
    parameters = rank - block_means + EXTRA_PARAMETERS.get(kind, 0)
    bic = misfit + parameters * math.log(problem.observations)
    ebic = bic + 2 * gamma * float(log_choose(problem.count, len(model)))
    adjusted_r2 = 1 - (1 - r2) * (n - 1) / max(n - rank, 1)
    return {
        "aic": misfit + 2 * parameters,
        "bic": bic,
        "ebic": ebic,
        "deviance": deviance,
        "r2": r2,
        "adj_r2": adjusted_r2,
    }
