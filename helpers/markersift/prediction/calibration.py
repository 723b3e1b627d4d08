"""From least-squares scores to log odds or log hazards, by a fit to out-of-fold scores."""

import numpy as np
from scipy import optimize, special

from markersift.core.outcomes import Outcome

LEAST_SLOPE = 0.01  # out-of-fold scores may flatten a ranking, but never reverse it
MOST_SLOPE = 30  # only bounds the search; a score of 1 then gives odds beyond any data
MISLABELLED = 0.5  # units of each class count as mislabelled, so that separation is not certainty
CHANCE_GAIN = 3.0  # in log-likelihood: scores that gain this much are as likely luck as signal


def _credence(gain: float) -> float:
    """The share of a slope that is kept. A fitted slope would make much of a lucky ranking."""
    return special.expit(gain - CHANCE_GAIN)


def softmax_calibration(scores: np.ndarray, target: np.ndarray) -> tuple[float, np.ndarray]:
    """One slope, and an intercept for each class, that turn scores into log probabilities."""
    classes = scores.shape[1]
    doubt = MISLABELLED / (np.bincount(target)[target, None] + 1)
    labels = np.where(np.eye(classes)[target], 1 - doubt, doubt / (classes - 1))

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(parameters[0] * scores + parameters[1:], axis=1)
        errors = np.exp(logs) - labels
        return -np.vdot(labels, logs), np.append(np.vdot(errors, scores), errors.sum(axis=0))

    flat = np.append(LEAST_SLOPE, np.log(labels.mean(axis=0)))
    bounds = [(LEAST_SLOPE, MOST_SLOPE), *[(None, None)] * classes]
    best = optimize.minimize(loss, flat, jac=True, bounds=bounds)
    parameters = flat + _credence(loss(flat)[0] - best.fun) * (best.x - flat)
    return parameters[0], parameters[1:]


def regression_calibration(
    outcome: Outcome, adjustment: np.ndarray, scores: np.ndarray, target: np.ndarray
) -> tuple[float, np.ndarray]:
    """The slope of the scores in the outcome's own regression, and the adjustment's centred part.

    `adjustment` is orthonormal with the constant first; `scores` is one column.
    """
    terms, spread = adjustment * np.sqrt(len(target)), scores.std() or 1.0
    both = np.hstack([terms, scores / spread])
    flat, best = np.vstack([outcome.fit(terms, target)[0], 0]), outcome.fit(both, target)[0]
    before, after = (outcome.smooth_losses(both @ each, target).sum() for each in (flat, best))
    parameters = flat + (best[-1, 0] > 0) * _credence((before - after) / 2) * (best - flat)
    return max(parameters[-1, 0] / spread, LEAST_SLOPE), terms @ parameters[:-1]
