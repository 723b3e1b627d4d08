"""A fitted model: a recipe, terms and coefficients. It holds no sample's values or ids."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.algebra import redundant
from markersift.core.blocks import matrix_to_fit
from markersift.core.checks import InputError, as_table, fold_name, name_some, per_sample
from markersift.core.outcomes import Outcome
from markersift.core.recipe import Recipe
from markersift.core.small_groups import warn_of_carriers, without_small_groups
from markersift.core.structure import as_times
from markersift.core.study import ROLES, Study
from markersift.core.terms import Rows, Terms
from markersift.core.training import training_summary

HIGHEST_LOG = 50  # logged measurements stay below this


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What is needed to predict new samples. `ms.load_model` reads one back from its file.

    Attributes
    ----------
    terms, outcome, weights
        The model's columns, the kind of target, and the terms x outputs coefficients.
    method, settings
        How it was selected.
    separated, converged
        Whether the coefficients were shrunk to stay finite, and whether the fit finished.
    correlation
        Of the residuals within subjects, where the fit allowed for one.
    recipe, roles
        How the training file was prepared, and the names of its target, time and so on.
    equivalents
        For each selected feature: itself, then those that would do as well.
    training
        The training study in summary: the number of `samples`, the `mean` and `sd` of each
        feature, and the `effect` of each feature term on its own with its standard error `se`.
        In a file, `unweighted` has the place and usual value of each column that lost its weight.
    for_file, withheld
        The model that is saved, if it must leave out what describes fewer than five people; and
        sentences that say so.
    """

    terms: Terms
    outcome: Outcome
    weights: np.ndarray
    method: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    separated: bool = False
    converged: bool = True
    correlation: float | None = None
    recipe: Recipe = field(default_factory=Recipe)
    roles: dict[str, Any] = field(default_factory=dict)
    equivalents: dict[Any, list[Any]] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    for_file: "Model | None" = None
    withheld: list[str] = field(default_factory=list)

    @property
    def model(self) -> "Model":
        """Itself, so that a model can stand wherever a result can."""
        return self

    @property
    def features(self) -> list[Any]:
        """The candidates that the model reads."""
        sources = self.terms.coding.sources(self.terms.features)
        return [name for name in sources if name not in self.forced] if self.forced else sources

    @property
    def used_features(self) -> list[Any]:
        """Those of `terms.features` with a weight other than 0."""
        terms = self.terms
        used = np.count_nonzero(self.weights[len(terms.adjustment_names) :], axis=1)
        if len(used) != len(terms.features):  # categories have several columns each
            return terms.features
        return list(dict.fromkeys(terms.features[place] for place in np.flatnonzero(used)))

    @property
    def forced(self) -> list[Any]:
        return self.terms.forced

    @property
    def coefficients(self) -> Any:
        """A coefficient for each term; for three or more classes, a column for each comparison."""
        return self.outcome.coefficient_table(self.weights, self.terms.names)

    def __repr__(self) -> str:
        features = name_some(self.features) or "no features"
        return f"A {self.outcome.regression} model of {self.outcome.name} on {features}."

    def predict(self, X: Any, time: Any = None, subject: Any = None) -> pd.Series:
        """Predict each row of a table or Study, or each subject if the model reads whole courses.

        Columns are found by name, the time and subject columns too. All subjects count as new.
        For survival it is a risk score: higher is earlier.
        """
        scores, labels = self.scores(X, time, subject)
        return pd.Series(self.outcome.predict(scores), labels, name=self.outcome.name)

    def predict_proba(self, X: Any, time: Any = None, subject: Any = None) -> pd.DataFrame:
        """Like `predict`, with a column of probabilities for each class."""
        scores, labels = self.scores(X, time, subject)
        return self.outcome.probabilities(scores).set_axis(labels)

    def predict_survival(
        self, X: Any, at: Any, time: Any = None, subject: Any = None
    ) -> pd.DataFrame:
        """Like `predict`, with the probability of no event up to each of the times `at`."""
        scores, labels = self.scores(X, time, subject)
        return self.outcome.survival(scores, at).set_axis(labels)

    def scores(self, X: Any, time: Any = None, subject: Any = None) -> tuple[np.ndarray, pd.Index]:
        """The linear scores of new samples, units x outputs, and the units' labels."""
        rows, labels = self.new_rows(X, time, subject)
        return self.terms.matrix(rows) @ self.weights, labels

    def new_rows(self, X: Any, time: Any = None, subject: Any = None) -> tuple[Rows, pd.Index]:
        """Check new samples against the model. Returns them with the labels of their units."""
        missing = None
        if isinstance(X, Study):
            time, missing = X.time if time is None else time, X.missing
            X, subject = X.X, X.subject if subject is None else subject
        table = self._table(X)
        missing = self._filled_cells(table) if missing is None else missing
        times, subjects = np.zeros(len(table)), np.arange(len(table))
        if self.terms.trend.names:
            times = as_times(self._role("time", time, table, "has a time term"))
        if not self.terms.by_subject:
            return Rows(table, times, subjects, missing=missing), table.index
        cells = self._role("subject", subject, table, "reads whole courses")
        if self.recipe.until is not None:  # later visits may already show the outcome
            early = times <= self.recipe.until
            table, times, cells = table[early], times[early], cells[early]
            missing = None if missing is None else missing[early]
        subjects, labels = pd.factorize(cells)
        return Rows(table, times, subjects, missing=missing), pd.Index(labels, name=cells.name)

    def _filled_cells(self, table: pd.DataFrame) -> pd.DataFrame | None:
        """A study's `X` on its own shows its gaps only by the values that fill them."""
        forms, fills = self.terms.forms, self.recipe.gap_values
        if forms is None:
            return None
        variables = self.terms.column_variables
        changed = dict.fromkeys(variables[place] for place in forms.changing)
        names = [name for name in changed if name in fills]
        return table[names] == [fills[name] for name in names] if names else None

    def _role(self, role: str, given: Any, table: pd.DataFrame, reason: str) -> pd.Series:
        name = self.roles.get(role)
        if given is None and (
            name not in table.columns or name in self.training.get("namesakes", ())
        ):
            raise InputError(f"The model {reason}. Pass `{role}` as well, or a whole Study.")
        return per_sample(name if given is None else given, table, role)[0]

    def _table(self, X: Any) -> pd.DataFrame:
        table, width = as_table(X), self.training.get("columns")
        if not isinstance(X, pd.DataFrame) and width not in (None, table.shape[1]):
            raise InputError(
                f"X has {table.shape[1]} columns, and the model was fitted on {width}. "
                "An array is read by position, so it needs the same columns in the same order."
            )
        self.require(table.columns)
        if "mean" in self.training:
            self._check_scale(table)
        self.recipe.check_level(table)
        warn_of_carriers(self, table)
        return table

    def require(self, columns: pd.Index) -> None:
        """Refuse columns that lack a feature of the model, and offer its equivalents."""
        absent = [name for name in [*self.features, *self.forced] if name not in columns]
        if not absent:
            return
        message = f"The new data lack the column {name_some(absent)}, which the model uses."
        if alike := [name for name in columns if fold_name(name) == fold_name(absent[0])]:
            raise InputError(f"{message} They have {name_some(alike)}; spell it as the model does.")
        for name in absent[:5]:
            if others := [other for other in self.equivalents.get(name, []) if other in columns]:
                message += f" They have {name_some(others)}, equivalent to {name!r}."
        raise InputError(
            f"{message} If preparation set it aside, load the file with like=model. Otherwise add "
            "it, or fit again on the shared features."
        )

    def _check_scale(self, table: pd.DataFrame) -> None:
        """Logged values given to a model of unlogged ones, or the reverse, predict nonsense."""
        mean, sd = np.array(self.training["mean"], float), np.array(self.training["sd"], float)
        size = np.hypot(mean, sd)
        # Yes/no columns and rare events have no scale to speak of.
        measured = np.flatnonzero((sd > 0) & (np.abs(size**2 - mean) > 1e-9))[:500]
        if not len(measured):
            return
        features = self.features
        values = self.terms.coding.encode(table, [features[place] for place in measured])
        mean, sd, size = mean[measured], sd[measured], size[measured]
        typical = np.median(values, axis=0)
        too_large = (np.abs(typical) > 3 * size) & (np.abs(typical - mean) > 8 * sd)
        too_small = (mean > 2 * HIGHEST_LOG) & (
            values.max(axis=0) < np.minimum(mean / 10, HIGHEST_LOG)
        )
        if (odd := too_large | too_small).mean() > 0.5:
            first = odd.argmax()
            raise InputError(
                f"The new values are on another scale: {features[measured[first]]!r} is about "
                f"{typical[first]:.3g}, and was about {mean[first]:.3g} in training. "
                "Is one of them logged? Prepare both alike, as load_study(..., like=model) does."
            )

    def for_study(self, study: Study, method: str, **details: Any) -> "Model":
        """The model with what it needs to leave its study: the recipe, roles and summaries."""
        named = {"target": study.y} | {role: getattr(study, role) for role in ROLES}
        model = replace(
            self,
            method=method,
            recipe=study.recipe.for_features(self.features + self.forced),
            roles={role: cells.name for role, cells in named.items() if cells is not None},
            training=training_summary(self, study),
            **details,
        )
        for_file = without_small_groups(model, study)
        if for_file is model:
            return model
        return replace(model, for_file=for_file, withheld=for_file.withheld)

    def to_json(self, *, whole: bool = False) -> str:
        """The text of the model's file, as `save` writes it."""
        from markersift.core.storage import model_to_json

        return model_to_json(self if whole else self.for_file or self)

    def save(self, path: str | Path, *, whole: bool = False) -> None:
        """Write the model as JSON, for `ms.load_model`.

        What describes fewer than five people is left out, unless the file is to be `whole`.
        """
        text = self.to_json(whole=whole)
        if self.withheld and not whole:
            warnings.warn(" ".join(self.withheld), stacklevel=2)
        try:
            Path(path).write_text(text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"{str(path)!r} cannot be written: {error.strerror}.") from None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """What a selector returns. It predicts and saves through its `model`."""

    model: Model

    @property
    def coefficients(self) -> Any:
        """As `Model.coefficients`."""
        return self.model.coefficients

    def predict(self, X: Any, time: Any = None, subject: Any = None) -> pd.Series:
        """As `Model.predict`."""
        return self.model.predict(X, time, subject)

    def predict_proba(self, X: Any, time: Any = None, subject: Any = None) -> pd.DataFrame:
        """As `Model.predict_proba`."""
        return self.model.predict_proba(X, time, subject)

    def predict_survival(
        self, X: Any, at: Any, time: Any = None, subject: Any = None
    ) -> pd.DataFrame:
        """As `Model.predict_survival`."""
        return self.model.predict_survival(X, at, time, subject)

    def save(self, path: str | Path, *, whole: bool = False) -> None:
        """As `Model.save`."""
        self.model.save(path, whole=whole)


def fit_model(
    study: Study, terms: Terms, whiten: Callable[[np.ndarray], np.ndarray] | None = None
) -> Model:
    """Fit the outcome on `terms`. Constant terms, and repeats of earlier ones, get the weight 0.

    `whiten` takes the correlation within subjects out of columns x units.
    """
    matrix, target = matrix_to_fit(terms, study), study.design.unit_target
    centre, spread = matrix.mean(axis=0), matrix.std(axis=0)
    centre[0], spread[0] = 0, 1
    used = (spread > 1e-10 * np.abs(centre)) & ~redundant(matrix.T)
    standard, fitted_target = (matrix[:, used] - centre[used]) / spread[used], target
    if whiten:
        standard, fitted_target = whiten(standard.T).T, whiten(target[None])[0]
    fitted, separated = study.outcome.fit(standard, fitted_target)
    weights = np.zeros((len(used), fitted.shape[1]))
    weights[used] = fitted / spread[used, None]
    weights[0] -= centre @ weights
    outcome = study.outcome.calibrated(matrix @ weights, target)
    return Model(terms, outcome, weights, separated=separated)


def subject_levels(model: Model, study: Study) -> pd.Series:
    """Each training subject's own level in a mixed model, by its label."""
    assert study.subject is not None and model.correlation is not None
    fitted = model.terms.matrix(Rows.of(study)) @ model.weights
    errors = pd.Series(study.design.target - fitted[:, 0]).groupby(study.subject.to_numpy())
    share = model.correlation
    return share * errors.sum() / (1 - share + share * errors.size())
