"""The predictor: dense and sparse linear fits, averaged by their out-of-fold errors."""

import numpy as np
from scipy import special

from markersift.core.blocks import block_means
from markersift.prediction.paths import Fits, ForwardPath, RidgePaths
from markersift.prediction.problem import Problem, Solution

# A ridge penalty is the ratio of noise to signal. The smallest all but interpolates, and the
# largest, which is so many times the units, leaves next to nothing.
LOG_LEAST_PENALTY, MOST_PENALTY, LOG_PENALTY_STEP = -1.75, 3, 0.5
# Features are weighed by the powers 1, 2, 4 and so on of their strength: from dense to sparse.
POWERS_ALONE, POWERS_IN_RIDGE = 4, 2
SPARSE_PENALTY = 0.001  # only keeps near copies from being picked twice
# Forward selection stops at these sizes, which bound its time, or once it has gone on for half as
# many steps again and five more beyond its best.
MOST_STEPS, UNITS_PER_STEP, COLUMNS_PER_STEP, LEAST_STEPS = 100, 3, 12, 10
PATIENCE, LEAST_PATIENCE = 1.5, 5
# A member's share is its error to the power of -(units x this). The likelihood would have 1/2,
# but the errors are noisy, and a flatter average predicts better.
WITHIN_FAMILY, BETWEEN_FAMILIES = 1 / 4, 1 / 8


def blend(problem: Problem) -> Solution:
    """Fit all members and mix them. A family is one path, of penalties or of sizes."""
    solutions = [_blend_beside(problem, problem.basis())]
    if problem.time_terms:  # a trend that is not there costs a small study dearly
        solutions.append(_blend_beside(problem, problem.basis(time=False)))
    errors = problem.response - np.array([each.predicted for each in solutions])
    shares = _shares(problem, errors, WITHIN_FAMILY)
    return Solution(*(np.tensordot(shares, parts, 1) for parts in zip(*solutions, strict=True)))


def _blend_beside(problem: Problem, adjustment: np.ndarray) -> Solution:
    fits = Fits(problem.columns, problem.training, adjustment)
    residuals = fits.adjust(problem.response)
    log_most = np.log10(MOST_PENALTY * len(problem.folds))
    penalties = 10 ** np.arange(LOG_LEAST_PENALTY, log_most, LOG_PENALTY_STEP, dtype=np.float32)
    plain = RidgePaths(fits, residuals, np.isfinite(fits.squares).astype(np.float32), penalties)
    pilot = plain.coefficients(_shares(problem, residuals - plain.predicted, WITHIN_FAMILY))
    weighted = RidgePaths(fits, residuals, _weightings(problem, fits, residuals, pilot), penalties)
    sparse = _sparse_path(problem, fits, residuals)

    paths = [*plain.predicted, *weighted.predicted, np.array(sparse.predicted)]
    within = [_shares(problem, residuals - path, WITHIN_FAMILY) for path in paths]
    families = np.array([np.tensordot(*pair, 1) for pair in zip(within, paths, strict=True)])
    between = _shares(problem, residuals - families, BETWEEN_FAMILIES)
    coefficients = between[0] * pilot + sparse.coefficients(between[-1] * within[-1])
    coefficients += weighted.coefficients(between[1:-1, None] * np.array(within[1:-1]))
    return Solution(coefficients, problem.response - residuals + np.tensordot(between, families, 1))


def _shares(problem: Problem, errors: np.ndarray, trust: float) -> np.ndarray:
    logs = np.log(problem.held_out_squares(errors) + 1e-12)
    return special.softmax(-trust * len(problem.folds) * logs)


def _weightings(
    problem: Problem, fits: Fits, residuals: np.ndarray, pilot: np.ndarray
) -> np.ndarray:
    """fits x weightings x columns, by each column's strength alone and in the plain ridge."""
    weights = _powers(_scores(fits, residuals), POWERS_ALONE)
    weights += _powers(np.square(pilot).sum(axis=1), POWERS_IN_RIDGE)
    design = problem.study.design
    if design.within or design.follows_rows:  # markers show more clearly within blocks
        blocks = design.blocks[design.units]
        adjustment = _centred(problem.basis().T, blocks).T
        within = Fits(_centred(fits.columns, blocks), problem.training, adjustment)
        left = within.adjust(_centred(problem.response, blocks))
        weights += _powers(_scores(within, left), POWERS_ALONE)
    return np.stack(weights, axis=1)


def _scores(fits: Fits, residuals: np.ndarray) -> np.ndarray:
    """-log(1 - R²) of each column with the response, in each fit's training units."""
    axes = np.linalg.qr((residuals * fits.training).mT).Q.mT
    explained = np.square(fits.products(axes)).sum(axis=1) / fits.squares[:, 0]
    return -np.log1p(-explained.clip(0, 1 - 1e-4))


def _powers(scores: np.ndarray, count: int) -> list[np.ndarray]:
    """The powers 1, 2, 4 and so on. The floor keeps them out of the slow subnormal numbers."""
    powers = [scores / scores.max(axis=1, keepdims=True).clip(1e-20)]
    while len(powers) < count:
        powers.append(powers[-1].clip(1e-8) ** 2)
    return powers


def _centred(rows: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Each row less its mean in each block."""
    return rows - block_means(rows, blocks)


def _sparse_path(problem: Problem, fits: Fits, residuals: np.ndarray) -> ForwardPath:
    """Forward selection, which finds what shows only beside other columns, until it overfits."""
    path, errors = ForwardPath(fits, residuals, SPARSE_PENALTY), []
    by_units = len(problem.folds) // UNITS_PER_STEP
    by_columns = len(fits.columns) // COLUMNS_PER_STEP + LEAST_STEPS
    for size in range(min(MOST_STEPS, by_units, by_columns)):
        errors.append(problem.held_out_squares(residuals - path.predicted[-1]))
        if size >= PATIENCE * np.argmin(errors) + LEAST_PATIENCE:
            break
        path.advance()
    return path
