"""`predictor` and `panel`, and the same fits as bare models for cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from markersift.core.checks import InputError, check_number
from markersift.core.extremes import describe_extremes, describe_targets
from markersift.core.model import Model, Result
from markersift.core.roles import as_study
from markersift.core.study import Study
from markersift.prediction.blend import blend
from markersift.prediction.problem import Problem, Solution
from markersift.prediction.projection import Projection
from markersift.prediction.size import LARGEST, automatic_size

FEWEST_TERMS = 2000  # that a predictor of courses may keep, however few its features


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Predictor(Result):
    """A linear model on all features. It has `coefficients`, and predicts and saves."""

    notes: list[str]  # on extreme values in the target

    def __repr__(self) -> str:
        size = f"{self.model.outcome.name} from {len(self.model.features):,} features"
        return " ".join([f"A predictor of {size}.", *self.notes])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Panel(Result):
    """A linear model on the few `selected` features, which are in the order of their entry."""

    selected: list[Any]
    notes: list[str]  # on extreme values in the target and the selected features

    def __repr__(self) -> str:
        title = f"A panel for {self.model.outcome.name}:"
        return "\n".join([title, self.coefficients.to_string(), *self.notes])


def predictor(
    X: Any, y: Any = None, *, threshold: float = 0.5, seed: int = 0, **roles: Any
) -> Predictor:
    """The best prediction that all features give together. There is nothing to tune.

    Parameters
    ----------
    X, y, **roles
        A Study, or a table with its target and any of `time`, `subject`, `block`, `event`,
        `forced`, `kind`, `reference` and `keep`, as for `ms.ses`.
    threshold : float
        Of two classes, the one that is not the reference is predicted above this probability.
    seed : int
        Deals the inner folds.
    """
    study = as_study(X, y, **roles)
    model = _with_threshold(predictor_model(study, seed), threshold)
    return Predictor(model=model.for_study(study, "predictor"), notes=describe_targets(study))


def panel(
    X: Any,
    y: Any = None,
    *,
    size: int | str = "auto",
    threshold: float = 0.5,
    seed: int = 0,
    **roles: Any,
) -> Panel:
    """A few features that reproduce the predictor. The other parameters are those of `predictor`.

    `size` is their number, besides the forced columns. "auto" is the smallest, up to 30, that
    predicts about as well as the predictor; it is 0 if the features match the target no better
    than chance.
    """
    if size != "auto":
        check_number('size, unless it is "auto",', size, 1, whole=True)
    study = as_study(X, y, **roles)
    model = panel_models(study, [size], seed, threshold)[0]
    selected = model.terms.features
    notes = describe_extremes(study, selected)
    return Panel(model=model.for_study(study, "panel"), selected=selected, notes=notes)


def predictor_model(study: Study, seed: int = 0) -> Model:
    """The predictor of a checked study."""
    problem = Problem(study, seed)
    return _whole_model(problem, blend(problem))


def panel_models(
    study: Study, sizes: Sequence[int | str], seed: int = 0, threshold: float = 0.5
) -> list[Model]:
    """A panel for each size, from one fit of the predictor. The size "all" is the predictor."""
    problem = Problem(study, seed)
    whole = blend(problem)
    largest = max(LARGEST if isinstance(size, str) else size for size in sizes)
    projection, models = Projection(problem, whole, largest), []
    for size in sizes:
        if size == "all":
            model = _whole_model(problem, whole)
        else:
            count = automatic_size(projection, seed) if size == "auto" else int(size)
            model = problem.model(*projection.solution(count))
        settings = {"size": size, "seed": seed, "threshold": threshold}
        models.append(replace(_with_threshold(model, threshold), settings=settings))
    return models


def _whole_model(problem: Problem, fits: Solution) -> Model:
    # The folds' fits join the final one, which steadies it.
    solution = Solution(*(np.concatenate([part[:-1], [part.mean(axis=0)]]) for part in fits))
    most, kept = max(len(problem.forms), FEWEST_TERMS), np.flatnonzero(problem.may_keep(fits))
    if len(kept) <= most:
        return problem.model(solution, kept)
    # Each feature of a time course has many summaries. The strongest stand for all of them.
    coefficients = solution.coefficients[-1]
    strengths = np.square(coefficients[:, kept]).sum(axis=0)
    kept = np.sort(kept[np.argpartition(-strengths, most)[:most]])
    whole, part = coefficients @ problem.columns, coefficients[:, kept] @ problem.columns[kept]
    return problem.model(solution, kept, np.vdot(whole, part) / max(np.vdot(part, part), 1e-20))


def _with_threshold(model: Model, threshold: float) -> Model:
    check_number("threshold", threshold, 0, 1)
    if threshold == 0.5:
        return model
    outcome: Any = model.outcome
    if not outcome.categorical or len(outcome.classes) > 2:
        raise InputError("A threshold decides between two classes; this target has none to set.")
    return replace(model, outcome=replace(outcome, threshold=threshold))
