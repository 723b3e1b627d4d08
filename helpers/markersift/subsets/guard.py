"""Two checks of an EBIC model where EBIC's large-sample, normal-tail argument fails."""

import math

import numpy as np
from scipy import special

from markersift.subsets.criteria import log_choose
from markersift.subsets.problem import Model, Problem

LEVEL = 0.05


def _log_chance(problem: Problem, model: Model, rest: Model, by_ranks: bool) -> float:
    """Log of the F test's p-value for `model` against `rest`, times the ways to extend `rest`."""
    smaller = np.linalg.qr(np.hstack([problem.basis, problem.z[problem.rows(rest)].T]))[0]
    residuals = problem.response - smaller @ (problem.response @ smaller)
    if by_ranks:
        _, level, ties = np.unique(residuals.round(12), return_inverse=True, return_counts=True)
        scores = special.ndtri((np.arange(problem.n) + 0.625) / (problem.n + 0.25))
        residuals = (np.add.reduceat(scores, np.cumsum(ties) - ties) / ties)[level]
        residuals -= smaller @ (residuals @ smaller)
    extra = problem.z[problem.rows(tuple(set(model) - set(rest)))].T
    extra = np.linalg.qr(extra - smaller @ (smaller.T @ extra))[0]
    left = 1 - np.sum((residuals @ extra) ** 2) / (residuals @ residuals)
    residual_df = problem.n - problem.forced_rank - problem.rank(model)
    p_value = special.betainc(residual_df / 2, extra.shape[1] / 2, max(left, 0))
    ways = log_choose(problem.candidates, len(model)) - log_choose(problem.candidates, len(rest))
    return math.log(p_value) + max(float(ways), 0) if p_value else -math.inf


def unsupported_term(problem: Problem, model: Model) -> int | None:
    """The term, if any, that fails once residuals are replaced by their normal scores.

    A few carriers with extreme outcomes can pass EBIC; their ranks cannot.
    """
    needed = {*problem.parents[list(model)].flat}
    chances = {
        term: _log_chance(problem, model, tuple(t for t in model if t != term), by_ranks=True)
        for term in model
        if term not in needed and not problem.is_logistic
    }
    worst = max(chances, key=chances.__getitem__, default=None)
    return worst if worst is not None and chances[worst] > math.log(LEVEL) else None


def without_weakest(problem: Problem, model: Model) -> Model:
    """The model less the term whose t statistics are smallest, among those that may leave."""
    needed = {*problem.parents[list(model)].flat}
    weakest = next(t for t in reversed(problem.strongest_first(model)) if t not in needed)
    return tuple(term for term in model if term != weakest)


def is_overfitted(problem: Problem, model: Model) -> bool:
    """Whether some of the weakest terms fit no better than the best of so many sets would by chance.

    With few samples EBIC's penalty is too small for that.
    """
    rest = model
    while rest:
        rest = without_weakest(problem, rest)
        if _log_chance(problem, model, rest, by_ranks=False) > math.log(LEVEL):
            return True
    return False
