"""The final model on a signature. It mirrors the test: mixed, GEE, linear or logit."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from markersift.temporal.design import Design, Rows
from markersift.temporal.independence import TESTS, Adjusted, kernels
from markersift.temporal.independence.adjusted import redundant
from markersift.temporal.terms import Terms

# Separated classes have no finite estimate. They get a normal prior with this standard deviation
# on each standardised coefficient.
SEPARATION_PRIOR = 2.5


@dataclass(frozen=True, eq=False)
class Model:
    """Coefficients on some terms. For classes there is a column of log odds for each class."""

    terms: Terms
    coefficients: np.ndarray
    subject_effects: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))
    correlation: float | None = None  # within subjects; the subjects' share in a mixed model
    separated: bool = False

    def predict(self, rows: Rows) -> np.ndarray:
        """A value for each unit, or units x class probabilities."""
        fitted = self.terms.matrix(rows) @ self.coefficients
        if fitted.ndim == 2:
            return special.softmax(fitted, axis=1)
        if len(self.subject_effects):
            fitted += self.subject_effects.reindex(rows.subject, fill_value=0).to_numpy()
        return fitted

    def reading(self, features: np.ndarray) -> "Model":
        """The same model for a table in which its features are at other positions."""
        return replace(self, terms=replace(self.terms, features=features))


def fit_model(design: Design, study: Adjusted, features: np.ndarray) -> Model:
    """Fit the target on the adjustment and `features`, which may be none."""
    terms = Terms.learn(design, features)
    matrix, y = terms.matrix(design.rows), design.unit_y
    centre, spread = matrix.mean(axis=0), matrix.std(axis=0)
    spread[spread <= 1e-12 * np.abs(centre)] = np.inf  # a constant term gets the coefficient 0
    adjusting = len(terms.adjustment_names)
    if len(study.basis) < adjusting:  # so does one that repeats earlier terms
        spread[:adjusting][redundant(matrix.T[:adjusting])] = np.inf
    centre[0], spread[0] = 0, 1
    standard = np.ascontiguousarray(((matrix - centre) / spread).T)

    def in_own_units(coefficients: np.ndarray) -> np.ndarray:
        coefficients = (coefficients.T / spread).T
        coefficients[0] -= centre @ coefficients
        return coefficients

    if design.schema.classes is not None:
        present, labels = np.unique(y, return_inverse=True)
        fitted, separated = _fit_classes(standard, labels)
        coefficients = np.zeros((len(standard), len(design.schema.classes)))
        coefficients[0] = -1e3  # a class that these rows lack is never predicted
        coefficients[:, present] = in_own_units(fitted)
        return Model(terms, coefficients, separated=separated)

    correlation, rho = TESTS[design.test].correlation, None
    columns = white = np.vstack([standard, y])
    if correlation is not None and len(study.targets):
        rho, ranks = correlation(study, features)
        white = np.empty_like(columns)
        kernels.whiten(columns, study.starts, ranks, rho, white)
    coefficients = in_own_units(np.linalg.lstsq(white[:-1].T, white[-1], rcond=1e-8)[0])
    model = Model(terms, coefficients, correlation=rho)
    if design.test != "mixed" or rho is None:
        return model
    totals = np.add.reduceat(y - matrix @ coefficients, study.starts[:-1])
    effects = rho * totals / (1 - rho + rho * np.diff(study.starts))
    return replace(model, subject_effects=pd.Series(effects, study.subject[study.starts[:-1]]))


def _fit_classes(standard: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, bool]:
    terms, others = len(standard), labels.max()
    length = np.sqrt(len(labels))  # the kernel expects columns of unit length
    for ridge in (0.0, 1 / (SEPARATION_PRIOR * length) ** 2):
        fitted, _, status = kernels.fit_logit(standard / length, terms, labels, ridge)
        if status == kernels.FINE:
            break
    return np.c_[np.zeros(terms), fitted.reshape(terms, others) / length], bool(ridge)


def statsmodels_fit(design: Design, matrix: pd.DataFrame) -> Any:
    """The same model on the terms in `matrix`, fitted by statsmodels."""
    import statsmodels.api as sm

    matrix = matrix.loc[:, ~redundant(matrix.to_numpy().T)]
    y, rows = pd.Series(design.unit_y, matrix.index, name=design.schema.target), design.rows
    if design.has_classes:
        return (sm.Logit if y.max() == 1 else sm.MNLogit)(y, matrix).fit(disp=False)
    if design.scenario != "temporal-longitudinal":
        return sm.OLS(y, matrix).fit()
    groups = np.asarray(design.schema.subjects[rows.subject])
    if design.test == "mixed":
        return sm.MixedLM(y, matrix, groups).fit()
    ar1 = design.test == "gee_ar1"
    structure = sm.cov_struct.Autoregressive(grid=False) if ar1 else sm.cov_struct.Exchangeable()
    ranks = np.unique(rows.time, return_inverse=True)[1]
    return sm.GEE(y, matrix, groups, ranks, cov_struct=structure).fit(cov_type="bias_reduced")
