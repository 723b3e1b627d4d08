"""The model on a signature. Where the units are visits it mirrors the test: mixed or GEE."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.algebra import redundant
from markersift.core.blocks import matrix_to_fit
from markersift.core.defaults import for_defaults
from markersift.core.forms import Forms
from markersift.core.model import Model, fit_model
from markersift.core.study import Study
from markersift.core.terms import Coding, Terms
from markersift.temporal.adjusted import adjust, in_visit_order
from markersift.temporal.published import kernels
from markersift.temporal.published.tests import TESTS

Whiten = Callable[[np.ndarray], np.ndarray]


def decorrelation(study: Study, features: list[Any], test: str) -> tuple[float, Whiten] | None:
    """The correlation within subjects that `features` leave, and the map that takes it out.

    The map is for columns x visits, in visit order. None if `test` assumes no correlation.
    """
    correlation = TESTS[test].correlation
    if correlation is None:
        return None
    adjusted = adjust(study.with_features(features))
    if not len(adjusted.targets):
        return None
    rho, ranks = correlation(adjusted, np.arange(len(features)))

    def whiten(columns: np.ndarray) -> np.ndarray:
        white = np.empty(columns.shape)
        kernels.whiten(np.ascontiguousarray(columns), adjusted.starts, ranks, rho, white)
        return white

    return float(rho), whiten


def fit_signature(study: Study, picks: list[tuple[int, str]], settings: dict[str, Any]) -> Model:
    """Fit the target on the adjustment and `picks`, each a feature's position and a summary."""
    is_default = settings.get("guard", False)
    study = in_visit_order(for_defaults(study) if is_default else study)
    features = study.features[[feature for feature, _ in picks]].tolist()
    summaries = [summary for _, summary in picks]
    rho, whiten = decorrelation(study, features, settings["test"]) or (None, None)

    def fit(forms: Forms | None) -> Model:
        return fit_model(study, Terms.learn(study, features, summaries, forms=forms), whiten)

    model = _in_best_forms(study, features, fit) if is_default and picks else fit(None)
    return replace(model, settings=settings, correlation=rho)


def _in_best_forms(study: Study, features: list[Any], fit: Callable[[Forms], Model]) -> Model:
    """The fit with each feature in the form that suits the model, which is tried in turn."""
    columns = Coding().encode(study.X, features)
    forms = study.learn_forms(columns, study.gaps(features))
    places = np.arange(len(features))
    model = fit(forms.for_terms(places))
    for name in dict.fromkeys(features[source] for source in forms.source[len(features) :]):
        is_own = np.array([feature == name for feature in features])
        other_places = np.where(is_own, forms.calmest, places)
        other = fit(forms.for_terms(other_places))
        if _training_loss(other, study) < _training_loss(model, study) * (1 - 1e-9):
            model, places = other, other_places
    return model


def _training_loss(model: Model, study: Study) -> float:
    scores = matrix_to_fit(model.terms, study) @ model.weights
    return float(model.outcome.smooth_losses(scores, study.design.unit_target).sum())


def statsmodels_fit(study: Study, model: Model) -> Any:
    """The same model, fitted by statsmodels, without the terms that repeat earlier ones."""
    import statsmodels.api as sm

    study, test = in_visit_order(study), model.settings["test"]
    matrix = pd.DataFrame(matrix_to_fit(model.terms, study), study.unit_labels, model.terms.names)
    matrix = matrix.loc[:, ~redundant(matrix.to_numpy().T)]
    if model.correlation is None:
        return study.outcome.refit(matrix, study.design.unit_target)
    y, subjects = study.y.astype(float), np.asarray(study.subject)
    if test == "mixed":
        return sm.MixedLM(y, matrix, subjects).fit()
    ranks = np.unique(study.design.times, return_inverse=True)[1]
    if test == "gee":
        fit = sm.GEE(y, matrix, subjects, ranks, cov_struct=sm.cov_struct.Exchangeable()).fit
        return fit(cov_type="bias_reduced")
    # Its search for an AR(1) correlation fails where that is negative, so it is given ours.
    structure = sm.cov_struct.Autoregressive(grid=False)
    structure.dep_params = model.correlation
    structure.update = lambda params: None
    return sm.GEE(y, matrix, subjects, ranks, cov_struct=structure).fit(cov_type="bias_reduced")
