"""Checks of an EBIC model, for where its argument of many, normal and equal samples fails."""

import math

import numpy as np
from scipy import special

from markersift.core.algebra import orthonormal
from markersift.core.defaults import least_p_under_skew
from markersift.core.design import renumber
from markersift.core.forms import LOG, SKEWED_SHARE
from markersift.core.moderation import estimate_effects
from markersift.core.tails import normal_score
from markersift.core.weights import FITTED_EXACTLY, MOST_JUDGED
from markersift.subsets.criteria import log_choose
from markersift.subsets.problem import Subset, SubsetProblem

LOG_LEVEL = math.log(0.05)  # the accepted chance that a check passes a useless variable
# Useless variables may pass in a set of any size. Within blocks, neither a logistic likelihood nor
# the test of ranks holds them back for classes, so a set of m gets 1 / m^SET_POWER of the level.
SET_POWER = 2


def _log_p(problem: SubsetProblem, model: Subset, columns: int, gain: float, loss: float) -> float:
    """Log p-value of the F test for some of the model's columns."""
    residual_df = max(problem.n - problem.forced_rank - problem.rank(model), 1)
    return math.log(special.betainc(residual_df / 2, columns / 2, loss / (loss + gain)) + 1e-300)


def _log_ways(problem: SubsetProblem, model: Subset, terms: int) -> float:
    """How many more models there are of this size than with `terms` fewer, as a logarithm."""
    if terms == 1:  # the weakest term is the best of all those that were left
        return math.log(problem.count - len(model) + 1)
    larger, smaller = log_choose(problem.count, np.array([len(model), len(model) - terms]))
    return max(larger - smaller, 0)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Blom's scores; tied values share their mean."""
    _, level, ties = np.unique(values.round(12), return_inverse=True, return_counts=True)
    scores = normal_score(np.arange(len(values)) + 1, len(values))
    return (np.add.reduceat(scores, ties.cumsum() - ties) / ties)[level]


def _may_leave(problem: SubsetProblem, model: Subset) -> list[int]:
    """The terms that no product in the model needs, weakest first."""
    needed = {*problem.parents[list(model)].flat}
    return [term for term in reversed(problem.strongest_first(model)) if term not in needed]


def _worst_failure(chances: dict[int, float]) -> int | None:
    """The term with the highest log p-value, if that fails the level."""
    worst = max(chances, key=lambda term: chances[term])
    return worst if chances[worst] > LOG_LEVEL else None


def refused_term(problem: SubsetProblem, model: Subset) -> int | None:
    """A term, if there is one, that rests on a few extreme outcomes or on noisy samples."""
    if not model:
        return None
    checks = [_unsupported_term, _noise_term]
    if problem.study.outcome.categorical:
        checks = [_tiny_class_term, _spread_term]
    for check in checks:
        if (term := check(problem, model)) is not None:
            return term
    return None


def _unsupported_term(problem: SubsetProblem, model: Subset) -> int | None:
    """The term, if any, that fails when what the others leave of y is replaced by normal scores.

    A few carriers with extreme outcomes can pass EBIC, but their ranks cannot.
    """
    z, owners = problem.z[problem.rows(model)], np.repeat(model, problem.width[list(model)])
    dual = np.linalg.solve(z @ z.T, z)  # each row is orthogonal to the model's other columns
    residuals = problem.response - (dual @ problem.response) @ z
    chances = {}
    for term in _may_leave(problem, model):
        own = np.linalg.qr(dual[owners == term].T)[0]
        link = problem.response @ own
        scores = _normal_scores(residuals + own @ link)
        left = problem.basis.residuals(scores) - (dual @ scores) @ z
        by_ranks = _log_p(problem, model, len(link), np.sum((scores @ own) ** 2), left @ left)
        chances[term] = by_ranks + _log_ways(problem, model, 1)
    return _worst_failure(chances)


def _tiny_class_term(problem: SubsetProblem, model: Subset) -> int | None:
    """The weakest term, if among skewed variables chance alone would set a tiny class apart."""
    forms = problem.candidates.forms
    if forms is None or np.mean(forms.kind == LOG) < SKEWED_SHARE:
        return None
    by_chance = least_p_under_skew(problem.study) * problem.count
    return _may_leave(problem, model)[0] if by_chance > math.exp(LOG_LEVEL) else None


def _noise_term(problem: SubsetProblem, model: Subset) -> int | None:
    """The term, if any, that fails when noisy samples count for less.

    A noisy site, or a few wild samples, give chance fits that the likelihood takes for real.
    """
    if np.ptp(precision := problem.precision) == 0:
        return None
    basis = problem.basis.weighted(precision)
    z = basis.residuals(problem.z[problem.rows(model)] * precision)
    response = basis.residuals(problem.response * precision)
    owners = np.repeat(model, problem.width[list(model)])
    dual = np.linalg.solve(z @ z.T, z)
    errors, chances = response - (dual @ response) @ z, {}
    design, loss = problem.study.design, errors @ errors
    subjects = design.subjects[design.units]
    for term in _may_leave(problem, model):
        own = np.linalg.qr(dual[owners == term].T)[0]
        link = response @ own
        # The weights are estimates, so the sandwich allows for the unequal noise that they leave.
        # A subject with much leverage hides its own error, as in the HC3 variance.
        unfitted = 1 - np.bincount(subjects, np.square(own).mean(axis=1)).clip(max=FITTED_EXACTLY)
        pulls = [np.bincount(subjects, column * errors) / unfitted for column in own.T]
        sandwich = len(errors) * np.square(pulls).sum(axis=1).mean()
        weighted = _log_p(problem, model, len(link), link @ link, max(loss, sandwich))
        chances[term] = weighted + math.log(problem.count)
    return _worst_failure(chances)


def _spread_term(problem: SubsetProblem, model: Subset) -> int | None:
    """The measured term, if any, that fails the list's test, where classes differ in spread.

    The likelihood takes the mean of a small, noisy class for more precise than it is. A term is
    tested beside the stronger ones only, since chance fits of such a class prop each other up.
    """
    measured = problem.measured
    doubted = [term for term in _may_leave(problem, model) if problem.start[term] in measured]
    if not (doubted and problem.has_uneven_noise):
        return None
    precision = problem.precision
    basis, design = problem.basis.weighted(precision), problem.study.design
    subjects, response = design.subjects[design.units], problem.response[None] * precision
    classes = renumber(design.unit_target)
    # The other variables show how far one variable's noise may be its own.
    peers = measured[:: len(measured) // MOST_JUDGED + 1]
    in_order, chances = list(problem.strongest_first(model)), {}
    for term in doubted:
        stronger = problem.z[problem.rows(tuple(in_order[: in_order.index(term)]))]
        held = basis.extended(orthonormal(basis.residuals(stronger * precision)))
        rows = np.append(problem.start[term], peers[peers != problem.start[term]])
        columns = problem.z[rows] * precision
        lengths = held.project_out(columns)
        effects = estimate_effects(
            columns, lengths, response, held, subjects, may_borrow=False, classes=classes
        )
        chances[term] = math.log(effects.p_value[0] * problem.count + 1e-300)
    return _worst_failure(chances)


def surplus_term(problem: SubsetProblem, model: Subset) -> int | None:
    """The weakest term, if the weakest few fit no better than the best of so many sets by chance.

    EBIC's penalty does not rule that out when samples are few.
    """
    weakest = _may_leave(problem, model)
    order = (*(term for term in model if term not in weakest), *reversed(weakest))
    basis = np.linalg.qr(problem.z[problem.rows(order)].T)[0]
    links = problem.response @ basis
    loss = np.sum((problem.response - basis @ links) ** 2)
    power = SET_POWER if problem.study.design.within and problem.study.outcome.categorical else 0
    for count in range(1, len(model) + 1):
        columns = problem.rank(order[-count:])
        gain = np.sum(links[-columns:] ** 2)
        log_p = _log_p(problem, model, columns, gain, loss) + _log_ways(problem, model, count)
        if log_p > LOG_LEVEL - power * math.log(count):
            return weakest[0]
    return None
