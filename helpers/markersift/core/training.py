"""What a model remembers of its training study, to set beside a second cohort."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from markersift.core.algebra import orthonormal
from markersift.core.basis import Basis
from markersift.core.blur import spread_factors
from markersift.core.design import renumber
from markersift.core.study import Study
from markersift.core.terms import Coding, Rows

if TYPE_CHECKING:
    from markersift.core.model import Model


def drawn_in_values(study: Study, names: list[Any]) -> np.ndarray:
    """rows x `names`. A mean that held an extreme value would give that value away."""
    values, gaps = Coding().encode(study.X, names), study.gaps(names)
    return study.first_forms(names).read(values, gaps)


def training_summary(model: "Model", study: Study) -> dict[str, Any]:
    """As `Model.training`."""
    features, levels = model.features, model.terms.coding.levels
    numeric = np.array([name not in levels for name in features], dtype=bool)
    values = drawn_in_values(study, [name for name in features if name not in levels])
    mean, sd = np.zeros((2, len(features)))
    mean[numeric] = values.mean(axis=0)
    sd[numeric] = values.std(axis=0) * spread_factors(values)
    del values
    effect, error = marker_effects(model, Rows.of(study, to_fit=True), study)
    return {
        "samples": len(study.X),
        "columns": study.X.shape[1],
        "mean": mean,
        "sd": sd,
        "effect": effect,
        "se": error,
        "namesakes": list(study.namesakes),
    }


def marker_effects(model: "Model", rows: Rows, study: Study) -> tuple[np.ndarray, np.ndarray]:
    """How each feature term on its own moves with the target, and the standard errors.

    Both are terms x the outcome's contrasts, by least squares beside the adjustment. `rows`
    are the study's, as read to fit or to predict.
    """
    terms = model.terms
    design = replace(study.design, by_subject=terms.by_subject)  # a new cohort's may differ
    adjustment = terms.adjustment(rows)
    target = model.outcome.code(study.y, study.event)[design.units]
    basis = Basis.spanning(adjustment.T, design.compared_blocks)
    response = basis.residuals(model.outcome.response(target, adjustment).T)
    columns, solver = terms.feature_columns(rows), np.linalg.pinv(response.T)
    effects = solver @ columns
    whole = basis.extended(orthonormal(response))
    errors = np.array(columns.T, order="C")
    del columns  # a predictor's are as large as the study
    lengths = whole.project_out(errors)
    if design.follows_rows and not design.within:  # a subject's visits count as one observation
        subjects = renumber(design.subjects)
        count = subjects.max() + 1
        variances = []
        for weights in solver:
            by_subject = sparse.csr_array((weights, (design.units, subjects)))
            variances.append(((errors @ by_subject) ** 2).sum(axis=1) * count / max(count - 1, 1))
        return effects.T, (lengths * np.sqrt(variances)).T
    variance = lengths**2 / max(whole.df, 1)
    return effects.T, np.sqrt(np.outer(variance, (solver**2).sum(axis=1)))
