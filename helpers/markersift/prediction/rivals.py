"""The elastic net as a selector, for comparison."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import enet_path
from sklearn.preprocessing import StandardScaler

from markersift.core.defaults import in_forced_forms
from markersift.core.model import Model
from markersift.core.outcomes import Classes
from markersift.core.study import Study
from markersift.core.terms import Rows, Terms
from markersift.core.timing import LEVEL
from markersift.evidence.crossvalidation import baseline


def elastic_net_models(study: Study, lasso_share: float = 0.5) -> list[Model]:
    """A model for each of 16 penalties.

    Class indicators and martingale residuals are fitted by least squares, because scikit-learn
    has no Cox model, and its logistic regression would penalise the forced columns.
    """
    study = in_forced_forms(study)  # as the baseline reads them, whose weights are the start
    start, outcome = baseline(study), study.outcome
    adjustment = start.terms.adjustment(Rows.of(study))
    values = start.terms.all_features(study, [LEVEL])[:, 0].T
    response = outcome.response(study.design.unit_target, adjustment)
    solver = np.linalg.pinv(adjustment)
    loadings, scale = solver @ values, StandardScaler().fit(values).scale_
    columns = ((values - adjustment @ loadings) / scale).astype(np.float32, order="F")
    left = (response - adjustment @ (solver @ response)) / response.std()
    options = {"l1_ratio": lasso_share, "alphas": 16, "eps": 0.02, "tol": 1e-3}
    path = enet_path(columns, left.squeeze().astype(np.float32), **options)[1]
    slopes = path.reshape(left.shape[1], len(scale), -1).T * response.std() / scale[:, None]
    if outcome.kind != "numeric":  # one Newton step towards log odds or log hazards
        slopes /= response.var()
    if isinstance(outcome, Classes):
        slopes = np.insert(slopes, outcome.reference, -slopes.sum(axis=2), axis=2) / 2
    used = slopes.any(axis=(0, 2))
    terms = Terms.learn(study, study.features[used])
    weights = [np.vstack([start.weights - loadings @ each, each[used]]) for each in slopes]
    return [replace(start, terms=terms, weights=each) for each in weights]
