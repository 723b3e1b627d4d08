"""Two checks of an EBIC model, for where EBIC's large-sample, normal-tail argument fails."""

import numpy as np
from scipy import special

from markersift.subsets.criteria import log_choose
from markersift.subsets.problem import Model, Problem

LEVEL = 0.05


def _log_chance(
    problem: Problem, model: Model, terms: int, columns: int, gain: float, loss: float
) -> float:
    """Log of the F test's p-value for some of the model's terms, times the ways to pick them."""
    residual_df = problem.n - problem.forced_rank - problem.rank(model)
    p_value = special.betainc(residual_df / 2, columns / 2, loss / (loss + gain))
    ways = np.subtract(*log_choose(problem.candidates, np.array([0, -terms]) + len(model)))
    return float(np.log(max(p_value, 1e-300)) + max(ways, 0))


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Blom's scores; tied values share their mean."""
    _, level, ties = np.unique(values.round(12), return_inverse=True, return_counts=True)
    scores = special.ndtri((np.arange(len(values)) + 0.625) / (len(values) + 0.25))
    return (np.add.reduceat(scores, ties.cumsum() - ties) / ties)[level]


def _may_leave(problem: Problem, model: Model) -> list[int]:
    """The terms that no product in the model needs, weakest first."""
    needed = {*problem.parents[list(model)].flat}
    return [term for term in reversed(problem.strongest_first(model)) if term not in needed]


def unsupported_term(problem: Problem, model: Model) -> int | None:
    """The term, if any, that fails when what the others leave of y is replaced by normal scores.

    A few carriers with extreme outcomes can pass EBIC, but their ranks cannot.
    """
    if problem.is_logistic or not model:
        return None
    z, owners = problem.z[problem.rows(model)], np.repeat(model, problem.width[list(model)])
    dual = np.linalg.solve(z @ z.T, z)  # each row is orthogonal to the model's other columns
    residuals = problem.response - (dual @ problem.response) @ z
    chances = {}
    for term in _may_leave(problem, model):
        own = np.linalg.qr(dual[owners == term].T)[0]
        scores = _normal_scores(residuals + own @ (problem.response @ own))
        left = scores - (dual @ scores) @ z - problem.basis @ (scores @ problem.basis)
        gain = np.sum((scores @ own) ** 2)
        chances[term] = _log_chance(problem, model, 1, own.shape[1], gain, left @ left)
    worst = max(chances, key=chances.__getitem__)
    return worst if chances[worst] > np.log(LEVEL) else None


def surplus_term(problem: Problem, model: Model) -> int | None:
    """The weakest term, if the weakest few fit no better than the best of so many sets by chance.

    EBIC's penalty does not rule that out when samples are few.
    """
    order = problem.strongest_first(model)
    basis = np.linalg.qr(problem.z[problem.rows(order)].T)[0]
    links = problem.response @ basis
    loss = np.sum((problem.response - basis @ links) ** 2)
    for count in range(1, len(model) + 1):
        columns = problem.rank(order[-count:])
        gain = np.sum(links[-columns:] ** 2)
        if _log_chance(problem, model, count, columns, gain, loss) > np.log(LEVEL):
            return _may_leave(problem, model)[0]
    return None
