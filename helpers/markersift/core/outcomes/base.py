"""What a kind of target must provide. It knows nothing of features or of the search."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from markersift.core.basis import Basis
from markersift.core.checks import InputError


@dataclass(frozen=True)
class Outcome(ABC):
    """One kind of target. Its fields are plain values, and are saved with a model.

    In all methods `target` is the coded target with a row for each unit, `matrix` is units x
    terms with the intercept first, and `scores` is `matrix` times the terms x outputs coefficients.
    """

    kind: ClassVar[str]
    metric: ClassVar[str]  # what `in_metric` gives
    regression: ClassVar[str]  # the name of the final fit
    ratio: ClassVar[str] = ""  # what a coefficient is the logarithm of, if anything
    categorical: ClassVar[bool] = False  # whether its values name groups

    name: str

    @classmethod
    def learn(cls, y: pd.Series, reference: Any = None) -> Self:
        """The outcome of a training study."""
        return cls("y" if y.name is None else str(y.name))

    @abstractmethod
    def code(self, y: pd.Series, event: pd.Series | None) -> np.ndarray:
        """The target as numbers."""

    @abstractmethod
    def decode(self, target: np.ndarray) -> tuple[Any, Any]:
        """The `y` and `event` that `code` would turn into `target`."""

    @abstractmethod
    def response(self, target: np.ndarray, adjustment: np.ndarray) -> np.ndarray:
        """units x columns: what least squares is to explain, beyond the `adjustment` matrix."""

    @abstractmethod
    def fit(self, matrix: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, bool]:
        """The coefficients of standardised terms, and whether they were shrunk to stay finite."""

    @abstractmethod
    def losses(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The loss of each held-out unit. `in_metric` turns their mean into the metric."""

    @abstractmethod
    def refit(self, matrix: pd.DataFrame, target: np.ndarray) -> Any:
        """The final fit by statsmodels."""

    @abstractmethod
    def describe_coefficients(self) -> str:
        """How to read the coefficients."""

    def maximise(self, matrix: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
        """The likeliest linear predictor and its deviance, for a search that compares likelihoods.

        A kind that is fitted by least squares needs neither this nor `derivatives`.
        """
        raise NotImplementedError

    def derivatives(self, linear: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's score residual and information at a linear predictor."""
        raise NotImplementedError

    def strata(self, target: np.ndarray) -> np.ndarray:
        """A whole number for each unit; folds are balanced for these."""
        return np.zeros(len(target), dtype=np.intp)

    def contrasts(self) -> list[str]:
        """What a positive effect means, for each column of `response`."""
        return [f"per unit of {self.name}"]

    def calibrated(self, scores: np.ndarray, target: np.ndarray) -> Self:
        """The outcome with whatever predictions need besides the coefficients."""
        return self

    def null_target(
        self, target: np.ndarray, adjustment: Basis, donors: np.ndarray, signs: np.ndarray
    ) -> np.ndarray:
        """A target to which no feature adds anything, from one of the design's rearrangements."""
        return target[donors]

    def predict(self, scores: np.ndarray) -> Any:
        """A prediction for each unit."""
        return scores[:, 0]

    def probabilities(self, scores: np.ndarray) -> pd.DataFrame:
        """A column of probabilities for each class."""
        raise InputError(f"The target {self.name!r} is not a class. Use predict.")

    def survival(self, scores: np.ndarray, at: Any) -> pd.DataFrame:
        """A column of survival probabilities for each of the times `at`."""
        raise InputError(f"The target {self.name!r} is not a survival time. Use predict.")

    def smooth_losses(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Like `losses`, but sensitive to small gains: for comparing and tuning models."""
        return self.losses(scores, target)

    def in_metric(self, loss: Any) -> Any:
        return loss

    def coefficient_table(self, coefficients: np.ndarray, terms: pd.Index) -> Any:
        return pd.Series(coefficients[:, 0], terms, name="coefficient")
