"""Panels: a few columns, chosen to reproduce the predictor rather than the noisy outcome."""

import numpy as np

from markersift.prediction.paths import Fits, ForwardPath
from markersift.prediction.problem import Problem, Solution

PENALTY = 0.1  # on the column that the predictor leans on most; the others have more


class Projection:
    """The panels of each size up to `largest`, in each inner fold and on all units."""

    def __init__(self, problem: Problem, predictor: Solution, largest: int) -> None:
        self.problem, self.predictor = problem, predictor
        fits = Fits(problem.columns, problem.training, problem.basis())
        # Fitted values follow the noise, and out-of-fold values temper them. An inner fold may
        # not use those, since they have seen its held-out units.
        target = predictor.predicted.copy()
        target[-1] = (target[-1] + problem.out_of_fold(target)) / 2
        self.residuals = fits.adjust(target)
        self.baseline = target - self.residuals
        reliance = np.linalg.norm(predictor.coefficients, axis=1, keepdims=True) + 1e-12
        penalties = PENALTY * np.sqrt(reliance.max(axis=2, keepdims=True) / reliance)
        penalties[:, :, ~problem.may_keep(predictor)] = np.inf
        self.path = ForwardPath(fits, self.residuals, penalties, owners=problem.features)
        for _ in range(min(largest, len(problem.study.features))):
            self.path.advance()

    def _predicted(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """A panel's predictions, and the factor by which they undo the ridge's shrinkage."""
        shrunk = self.path.predicted[size]
        seen = shrunk * self.path.fits.training
        agreement = np.sum(seen * self.residuals, axis=(1, 2), keepdims=True)
        factor = agreement / np.sum(seen**2, axis=(1, 2), keepdims=True).clip(1e-20)
        return self.baseline + factor * shrunk, factor

    def solution(self, size: int) -> tuple[Solution, np.ndarray]:
        """The panel of one size, and its columns in the order of their entry."""
        steps = [step for step in self.path.steps[:size] if np.isfinite(step.length[-1])]
        predicted, factor = self._predicted(len(steps))
        # For calibration: the final panel is better than its folds' and worse than the predictor.
        predicted[:-1] = (predicted[:-1] + self.predictor.predicted[:-1]) / 2
        coefficients = self.path.coefficients(np.eye(len(steps) + 1)[-1])
        columns = np.array([step.column[-1] for step in steps], dtype=int)
        return Solution(factor * coefficients, predicted), columns

    def distances(self, largest: int) -> np.ndarray:
        """Each size's out-of-fold sum of squares from the predictor, from size 0.

        That distance is the panel's expected extra error, without the outcome's noise.
        """
        sizes = range(min(largest, len(self.path.steps)) + 1)
        panels = (self._predicted(size)[0] for size in sizes)
        whole = self.predictor.predicted
        return np.array([self.problem.held_out_squares(panel - whole) for panel in panels])

    def errors(self) -> np.ndarray:
        """The out-of-fold sums of squares without features, and with the predictor."""
        both = np.array([self.baseline, self.predictor.predicted])
        return self.problem.held_out_squares(self.problem.response - both)
