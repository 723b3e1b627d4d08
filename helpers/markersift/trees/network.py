"""The mutual hazard network of Schill et al. (2020), with its observation event."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from markersift.core.checks import check_number
from markersift.evidence.resampling import unit_folds
from markersift.trees.counts import check_events, event_index, named_events
from markersift.trees.hazards import StateSpace

# From one that suits noise to one that suits strong effects. Each is divided by the samples.
PENALTIES = (18.0, 6.0, 2.0, 1.0)
FOLDS = 5  # each fit then has most of the samples, and five fits are cheap
SMOOTHING = 0.001  # sqrt(t^2 + SMOOTHING) is an absolute value that has a gradient at 0
BASE_RATE_VARIANCE = 25.0  # a weak prior, so that an event never seen keeps a finite rate


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Events that each multiply the rates of the others, and the rate of being observed.

    `theta` is laid out as in the package `mhn`: the `effects`, with the log base rates on their
    diagonal and the `observation_effects` as a last row. `penalty` is mhn's lambda.
    """

    names: list[Any]
    theta: np.ndarray
    penalty: float

    @property
    def effects(self) -> pd.DataFrame:
        """The log hazard ratio of each row's event once the column's event is present."""
        between = self.theta[:-1] * (1 - np.eye(len(self.names)))
        return pd.DataFrame(between, event_index(self.names), event_index(self.names, "after"))

    @property
    def base_rates(self) -> pd.Series:
        """Each event's rate in a sample with no event, relative to that of being observed."""
        return pd.Series(np.exp(self.theta.diagonal()), event_index(self.names), name="base_rate")

    @property
    def observation_effects(self) -> pd.Series:
        """The log hazard ratio of being observed once each event is present."""
        return pd.Series(self.theta[-1], event_index(self.names), name="observation")

    def pattern_probability(self, events: Any) -> pd.Series:
        """The probability of each sample's pattern, summed over its unknown cells."""
        checked, samples = named_events(events, self.names)
        space = StateSpace(checked)
        log_probabilities, _ = space.solve(self.theta, space.copies)
        return pd.Series(np.exp(log_probabilities)[space.which], samples, name="probability")

    def log_likelihood(self, events: Any) -> float:
        """The sum of the samples' log probabilities."""
        return np.log(self.pattern_probability(events)).sum()

    def __repr__(self) -> str:
        return f"Mutual hazard network; log hazard ratios\n{self.effects.round(2)}"


def fit_network(events: Any, *, penalty: float | None = None, seed: int = 0) -> Network:
    """Fit a mutual hazard network to samples x events of 0, 1 or missing (unknown).

    It maximises the mean log-likelihood less `penalty` times the sum of the absolute log effects.
    By default five-fold cross-validation, with folds drawn from `seed`, chooses the penalty.

    Examples
    --------
    >>> network = fit_network([[1, 0], [0, 1], [1, 0], [0, 0]] * 25)
    >>> bool(network.effects.loc[0, 1] < 0)
    True
    """
    check_number("seed", seed, 0, whole=True)
    checked = check_events(events)
    space = StateSpace(checked)
    if penalty is None:
        penalty = cross_validated_penalty(space, np.random.default_rng(seed))
    check_number("penalty", penalty, 0)
    return Network(checked.names, fit_theta(space, space.copies, penalty), penalty)


def cross_validated_penalty(space: StateSpace, rng: np.random.Generator) -> float:
    """Lower the penalty for as long as the held-out likelihood rises."""
    samples = len(space.which)
    folds = unit_folds(np.arange(samples), FOLDS, rng) if samples > 1 else []
    training = [np.bincount(space.which[rows], minlength=len(space.copies)) for rows, _ in folds]
    thetas: list[np.ndarray | None] = [None] * len(folds)
    best, best_score = PENALTIES[0], -np.inf
    for penalty in PENALTIES:
        score = 0.0
        for fold, copies in enumerate(training):
            theta = thetas[fold] = fit_theta(space, copies, penalty / samples, thetas[fold], 1e-4)
            score += (space.copies - copies) @ space.solve(theta, space.copies)[0]
        if score <= best_score:
            break
        best, best_score = penalty, score
    return best / samples


def fit_theta(
    space: StateSpace,
    copies: np.ndarray,
    penalty: float,
    start: np.ndarray | None = None,
    tolerance: float = 1e-7,
) -> np.ndarray:
    """Fit to so many `copies` of each pattern, so that folds and resamples share the states."""
    patterns, n = space.patterns, len(space.patterns.names)
    frequency = (copies @ patterns.present + 0.5) / (copies @ patterns.known_cells + 1)
    is_base_rate, shares = np.eye(n + 1, n), copies / copies.sum()
    lasso, ridge = penalty * (1 - is_base_rate), is_base_rate / BASE_RATE_VARIANCE / copies.sum()
    if start is None:
        start = is_base_rate * np.log(frequency / (1 - frequency))
    # L-BFGS needs fewer steps if each parameter is scaled by a rough guess at its curvature.
    curvature = np.outer([*frequency, 1], frequency) / 2 + 10 * penalty
    np.fill_diagonal(curvature, frequency * (1 - frequency))
    scale = np.sqrt(curvature)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        theta = scaled.reshape(scale.shape) / scale
        log_probabilities, gradient = space.solve(theta, shares)
        size = np.sqrt(theta**2 + SMOOTHING)
        value = np.vdot(lasso, size) + np.vdot(ridge, theta**2) / 2 - shares @ log_probabilities
        return value, (((lasso / size + ridge) * theta - gradient) / scale).ravel()

    fit = minimize(loss, (start * scale).ravel(), jac=True, method="L-BFGS-B", tol=tolerance)
    return fit.x.reshape(scale.shape) / scale
