"""A numeric outcome, fitted by least squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.basis import Basis
from markersift.core.checks import InputError, name_some
from markersift.core.outcomes.base import Outcome


@dataclass(frozen=True)
class Numeric(Outcome):
    kind = "numeric"
    metric = "MSPE"
    regression = "linear"

    def code(self, y: pd.Series, event: pd.Series | None) -> np.ndarray:
        if y.infer_objects().dtype.kind not in "biuf":
            raise InputError(f"{self.name!r} must be numbers; it holds {name_some(y.unique())}.")
        return y.to_numpy(dtype=float)

    def decode(self, target: np.ndarray) -> tuple[Any, Any]:
        return target, None

    def response(self, target: np.ndarray, adjustment: np.ndarray) -> np.ndarray:
        return target[:, None]

    def fit(self, matrix: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, bool]:
        return np.linalg.lstsq(matrix, target[:, None], rcond=1e-8)[0], False

    def losses(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        return (scores[:, 0] - target) ** 2

    def null_target(
        self, target: np.ndarray, adjustment: Basis, donors: np.ndarray, signs: np.ndarray
    ) -> np.ndarray:
        """Only what the adjustment leaves over is rearranged (Freedman and Lane)."""
        left = adjustment.residuals(target)
        return target - left + signs * left[donors]

    def refit(self, matrix: pd.DataFrame, target: np.ndarray) -> Any:
        import statsmodels.api as sm

        return sm.OLS(pd.Series(target, matrix.index, name=self.name), matrix).fit()

    def describe_coefficients(self) -> str:
        return f"Each coefficient is the change in {self.name} for one unit of its term."
