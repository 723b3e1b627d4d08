"""SES and FARMS as scikit-learn selectors, and the predictor as a classifier and a regressor."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from markersift.core.checks import InputError, find_names
from markersift.core.structure import MOST_NUMBERED_CLASSES
from markersift.prediction import predictor
from markersift.subsets import farms
from markersift.temporal import ses


@dataclass(kw_only=True, eq=False, repr=False)
class _Estimator(BaseEstimator):
    """Calls a method with the same parameters, and keeps its full result in `result_`."""

    forced: Any = ()
    seed: int = 0

    def _fit(self, method: Any, X: np.ndarray, y: Any, roles: dict[str, Any]) -> Self:
        by_position = {role: np.array(cells) for role, cells in roles.items() if cells is not None}
        self.result_ = method(self._table(X), y, **by_position, **self.get_params())
        return self

    def _table(self, X: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(X, columns=getattr(self, "feature_names_in_", None), copy=False)

    def _new(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self._table(validate_data(self, X, reset=False))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class _Selector(SelectorMixin, _Estimator):
    @property
    def support_(self) -> np.ndarray:
        """Which columns are selected or forced."""
        check_is_fitted(self)
        names = pd.Index(getattr(self, "feature_names_in_", range(self.n_features_in_)))
        return names.isin([*self.result_.selected, *find_names(self.forced, names)])

    def _get_support_mask(self) -> np.ndarray:
        return self.support_


@dataclass(kw_only=True, eq=False, repr=False)
class SESSelector(_Selector):
    """`ses` as a selector of numeric columns; the parameters are the same.

    As elsewhere in scikit-learn, a target of a few whole numbers is read as classes unless
    `test` says otherwise.
    """

    test: str = "auto"
    time_effect: str = "auto"
    alpha: float = 0.05
    max_k: int = 3
    guard: bool = True

    def fit(self, X: Any, y: Any, time: Any = None, subject: Any = None) -> Self:
        """Select. `time` and `subject` have a value for each row, and match by position."""
        X, y = validate_data(self, X, y, ensure_min_samples=4)
        numbered = type_of_target(y, raise_unknown=True) == "multiclass"
        if self.test == "auto" and numbered and len(np.unique(y)) <= MOST_NUMBERED_CLASSES:
            y = pd.Categorical(y)
        return self._fit(ses, X, y, {"time": time, "subject": subject})


@dataclass(kw_only=True, eq=False, repr=False)
class FARMSSelector(_Selector):
    """`farms` as a selector of numeric columns; the parameters are the same."""

    criterion: str = "ebic"
    search: str = "fast"
    start_size: int = 10
    group_size: int = 8
    max_size: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Select."""
        X, y = validate_data(self, X, y, ensure_min_samples=4)
        return self._fit(farms, X, y, {})


class PredictorRegressor(RegressorMixin, _Estimator):
    """`predictor` for a numeric target."""

    def fit(self, X: Any, y: Any, block: Any = None) -> Self:
        """Fit. Rows of one `block`, such as a patient's, stay together in the inner folds."""
        X, y = validate_data(self, X, y, ensure_min_samples=4, y_numeric=True)
        # scikit-learn expects a regressor to accept a column that equals the target.
        method = partial(predictor, kind="numeric", keep=self._table(X).columns)
        return self._fit(method, X, y, {"block": block})

    def predict(self, X: Any) -> np.ndarray:
        table = self._new(X)
        return self.result_.predict(table).to_numpy()


class PredictorClassifier(ClassifierMixin, _Estimator):
    """`predictor` for classes."""

    def fit(self, X: Any, y: Any, block: Any = None) -> Self:
        """As `PredictorRegressor.fit`."""
        X, y = validate_data(self, X, y, ensure_min_samples=4)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError("The target has only one class.")
        return self._fit(partial(predictor, kind="classes"), X, y, {"block": block})

    def predict_proba(self, X: Any) -> np.ndarray:
        table = self._new(X)
        return self.result_.predict_proba(table).to_numpy()

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
