"""From rows to the columns of a model: the adjustment that every model has, then the features."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from markersift.core.checks import finite_matrix, fold_name, indicator_columns, name_some
from markersift.core.defaults import formed_values
from markersift.core.forms import LIMITED, LOG, MEASURED, Forms
from markersift.core.study import Study, gaps_in
from markersift.core.timing import LEVEL, Courses, TimeTrend

INTERCEPT = "intercept"


class Rows(NamedTuple):
    """What terms are computed from."""

    X: pd.DataFrame
    times: np.ndarray
    subjects: np.ndarray
    values: np.ndarray | None = None  # all of X, if it is at hand as checked numbers
    missing: pd.DataFrame | None = None  # the cells that were filled in
    to_fit: bool = False  # as in `Forms.read`

    @classmethod
    def of(cls, study: Study, *, to_fit: bool = False) -> "Rows":
        design, values = study.design, None if study.forced else vars(study).get("values")
        return cls(study.X, design.times, design.subjects, values, study.missing, to_fit)


@dataclass(frozen=True)
class Coding:
    """How variables become numbers: categories as indicators, and products of two variables.

    In a `pooled` variable, a category that is not among its levels counts as the first one.
    """

    levels: dict[Any, list[Any]] = field(default_factory=dict)
    products: dict[Any, tuple[Any, Any]] = field(default_factory=dict)
    pooled: list[Any] = field(default_factory=list)

    def sources(self, variables: list[Any]) -> list[Any]:
        """The table's columns that these variables are made from."""
        if self.products:
            variables = [source for v in variables for source in self.products.get(v, [v])]
        return list(dict.fromkeys(variables))

    def labels(self, variable: Any) -> list[Any]:
        """The names of a variable's columns."""
        if variable in self.products:
            lefts, rights = map(self.labels, self.products[variable])
            return [product_name(left, right) for left in lefts for right in rights]
        if variable in self.levels:
            return [f"{variable}={level}" for level in self.levels[variable][1:]]
        return [variable]

    def encode(self, X: pd.DataFrame, variables: list[Any]) -> np.ndarray:
        """rows x the columns of all `variables`, in their order."""
        coded = self.levels.keys() | self.products.keys()
        if coded.isdisjoint(variables):
            if len(variables) < 100:  # for a few, this is much quicker than pandas' own look-up
                return finite_matrix(X.take([X.columns.get_loc(v) for v in variables], axis=1))
            return finite_matrix(X if X.columns.tolist() == variables else X[variables])
        parts = []
        for is_coded, run in groupby(variables, coded.__contains__):  # plain ones go in one piece
            names = list(run)
            parts += (
                [self._encode_one(X, n) for n in names] if is_coded else [finite_matrix(X[names])]
            )
        return np.hstack(parts)

    def _encode_one(self, X: pd.DataFrame, variable: Any) -> np.ndarray:
        if variable in self.products:
            left, right = (self._encode_one(X, part) for part in self.products[variable])
            return (left[:, :, None] * right[:, None, :]).reshape(len(X), -1)
        if variable in self.levels:
            cells, levels = X[variable], self.levels[variable]
            if variable in self.pooled:
                if not levels:
                    return np.empty((len(X), 0))
                # Another spelling of a known category is still refused.
                is_known = cells.astype(object).map(fold_name).isin(map(fold_name, levels))
                is_other = ~is_known & cells.notna()
                if is_other.any():
                    others = name_some(cells[is_other].unique())
                    message = f"The model has no {variable} {others}, and counts it as {levels[0]}."
                    warnings.warn(message, stacklevel=2)
                cells = cells.astype(object).mask(is_other, levels[0])
            return indicator_columns(cells, levels).to_numpy()
        return finite_matrix(X[[variable]])


def product_name(left: Any, right: Any) -> str:
    return f"{left}^2" if left == right else f"{left} x {right}"


@dataclass(frozen=True, eq=False)
class Terms:
    """The columns of a model. What they learn comes from the training rows alone.

    Each of `features` has an entry in `summaries`, so a feature may occur more than once. If the
    units are subjects, the entry names a summary of the subject's course (see `Courses`), taken
    after the trend in `common`. If they are rows, LEVEL is the feature itself, and a shape
    multiplies it. With `forms`, each column is limited or logged before all that.
    """

    trend: TimeTrend
    by_subject: bool
    coding: Coding
    forced: list[Any]
    changing: list[int]  # the forced terms that change within subjects, and so have a slope too
    shapes: dict[str, np.ndarray]
    features: list[Any] = field(default_factory=list)
    summaries: list[str] = field(default_factory=list)
    common: np.ndarray | None = None  # trend terms x features
    forms: Forms | None = None  # one for each feature term
    forced_forms: Forms | None = None  # as in `Study`
    summary_limits: np.ndarray | None = None  # 2 x feature terms, for summaries of courses

    @classmethod
    def learn(
        cls,
        study: Study,
        features: Any = (),
        summaries: list[str] | None = None,
        products: dict[Any, tuple[Any, Any]] | None = None,
        forms: Forms | None = None,
    ) -> "Terms":
        """The study's adjustment, and `features`: by default as they are, or their levels."""
        design, features = study.design, list(features)
        trend = design.time_rule.trend(design.times)
        coding = Coding({}, {n: products[n] for n in features if n in products} if products else {})
        levels = study.levels
        wanted = (
            [name for name in coding.sources(study.forced + features) if name in levels]
            if levels
            else []
        )
        coding = replace(coding, levels={name: levels[name] for name in wanted})
        summaries = summaries or [LEVEL] * len(features)
        terms = cls(
            trend=trend,
            by_subject=design.by_subject,
            coding=coding,
            forced=study.forced,
            changing=[],
            shapes=trend.shapes(),
            features=features,
            summaries=summaries,
            forms=forms,
            forced_forms=study.forced_forms,
        )
        if not design.by_subject:
            return terms
        courses = Courses(design.subjects, design.times, trend)
        shapes = courses.scaled_shapes()
        changing = _changing(coding, study, courses) if shapes else []
        common = courses.common_trend(terms.row_values(Rows.of(study, to_fit=True)))
        return replace(terms, shapes=shapes, changing=changing, common=common)

    def recoded(self, coding: Coding, study: Study) -> "Terms":
        """The terms with fewer levels in their categories."""
        terms = replace(self, coding=coding)
        if self.changing:
            courses = Courses(study.design.subjects, study.design.times, self.trend)
            terms = replace(terms, changing=_changing(coding, study, courses))
        if self.forms is None or terms.column_variables == self.column_variables:
            return terms
        # A category's columns are all read as they are, so its first form serves for each.
        places = [self.column_variables.index(name) for name in terms.column_variables]
        return replace(terms, forms=self.forms.for_terms(np.array(places, dtype=np.intp)))

    @property
    def limits(self) -> np.ndarray | None:
        """2 x feature terms: a value beyond these counts as that limit. They may be infinite."""
        if self.summary_limits is not None or self.forms is None:
            return self.summary_limits
        return np.array([self.forms.low, self.forms.high])

    def _logs(self) -> Iterator[tuple[Any, Forms, int]]:
        """Each variable that enters as a log, with its forms and its place among them."""
        for forms, names in [(self.forced_forms, self.forced), (self.forms, self.column_variables)]:
            if forms is not None:
                for place in np.flatnonzero(forms.kind == LOG).tolist():
                    yield names[forms.source[place]], forms, place

    @property
    def origins(self) -> dict[Any, float]:
        """For each variable that enters as the log of its distance from an origin, that origin."""
        return {name: forms.origin[place] for name, forms, place in self._logs()}

    @property
    def log_formulas(self) -> dict[Any, str]:
        """For each variable that enters as a log, how that is worked out."""
        return {name: forms.formula(place, str(name)) for name, forms, place in self._logs()}

    def within(self, limits: np.ndarray) -> "Terms":
        """The terms with their columns kept within 2 x feature terms `limits` as well."""
        if self.by_subject:
            return replace(self, summary_limits=limits)
        assert self.forms is not None
        return replace(self, forms=self.forms.narrowed(*limits))

    @property
    def adjustment_names(self) -> list[Any]:
        forced = [label for name in self.forced for label in self.coding.labels(name)]
        if self.forced_forms is not None:
            logged = self.origins
            forced = [f"{name} ({LOG})" if name in logged else name for name in forced]
        if self.by_subject:
            slopes = [f"{forced[place]} (slope)" for place in self.changing]
            return [INTERCEPT, *_apart_from([INTERCEPT], forced + slopes)]
        own = [INTERCEPT, *self.trend.names]
        return [*own, *_apart_from(own, forced)]

    @property
    def column_variables(self) -> list[Any]:
        """The variable of each feature term. A category has a term for each level but one."""
        if not self.coding.levels:
            return self.features
        return [name for name in self.features for _ in self.coding.labels(name)]

    @property
    def column_summaries(self) -> list[str]:
        """The summary of each feature term."""
        if not self.coding.levels:
            return self.summaries
        pairs = zip(self.features, self.summaries, strict=True)
        return [summary for name, summary in pairs for _ in self.coding.labels(name)]

    @property
    def feature_names(self) -> list[Any]:
        names = [label for name in self.features for label in self.coding.labels(name)]
        if self.forms is not None:
            names = _with_forms(names, self.forms)
        if self.by_subject and self.shapes:
            names = [
                f"{name} ({part})" for name, part in zip(names, self.column_summaries, strict=True)
            ]
        elif set(self.summaries) - {LEVEL}:
            pairs = zip(names, self.column_summaries, strict=True)
            names = [name if part == LEVEL else f"{name} ({part})" for name, part in pairs]
        return _apart_from(self.adjustment_names, names)

    @property
    def names(self) -> pd.Index:
        names = self.adjustment_names + self.feature_names
        return pd.Index(names, name="term", tupleize_cols=False)

    def adjustment(self, rows: Rows) -> np.ndarray:
        """units x terms: the intercept, the time trend and the forced columns."""
        forced = self._forced_columns(rows.X)
        if self.by_subject:
            courses = Courses(rows.subjects, rows.times, self.trend)
            changes = courses.weights("slope", {})[:, None] * courses.centre(
                forced[:, self.changing]
            )
            parts = [courses.totals(forced) / courses.visits[:, None], courses.totals(changes)]
        else:
            parts = [self.trend.columns(rows.times), forced]
        return np.column_stack([np.ones(len(parts[0])), *parts])

    def _forced_columns(self, X: pd.DataFrame) -> np.ndarray:
        if not self.forced:
            return np.empty((len(X), 0))
        columns = self.coding.encode(X, self.forced)
        if self.forced_forms is None:
            return columns
        widths = [len(self.coding.labels(name)) for name in self.forced]
        places = (np.cumsum(widths) - 1)[self.forced_forms.source]
        columns = columns.copy()
        columns[:, places] = replace(self.forced_forms, source=places).read(columns)
        return columns

    def feature_columns(self, rows: Rows) -> np.ndarray:
        """units x terms, not to be written to."""
        columns = self._summarised(self.row_values(rows), rows)
        return columns if self.summary_limits is None else np.clip(columns, *self.summary_limits)

    def row_values(self, rows: Rows) -> np.ndarray:
        """rows x feature terms, each in its form, before any summary over visits."""
        is_plain = not (self.coding.products or self.coding.levels)
        if rows.values is not None and is_plain and len(self.features) < 100:  # spares pandas
            values = rows.values[:, [rows.X.columns.get_loc(name) for name in self.features]]
        else:
            values = self.coding.encode(rows.X, self.features)
        if self.forms is None:
            return values
        gaps = gaps_in(rows.missing, self.column_variables)
        return self.forms.read(values, gaps, to_fit=rows.to_fit)

    def _summarised(self, values: np.ndarray, rows: Rows) -> np.ndarray:
        kinds = set(self.summaries)
        if not self.by_subject and kinds <= {LEVEL}:
            return values
        courses = Courses(rows.subjects, rows.times, self.trend)
        columns = np.empty(
            (len(courses.visits) if self.by_subject else len(values), values.shape[1])
        )
        for kind in kinds:
            own = np.array(self.column_summaries) == kind
            if self.common is not None:
                summarised = courses.summarise(
                    values[:, own], self.common[:, own], [kind], self.shapes
                )
                columns[:, own] = summarised[:, 0].T
            else:
                heights = self.shapes.get(kind, np.ones(len(self.trend.knots)))
                shape = np.interp(rows.times, self.trend.knots, heights)
                columns[:, own] = values[:, own] * shape[:, None]
        return columns

    def matrix(self, rows: Rows) -> np.ndarray:
        """units x terms: the adjustment, then the features."""
        return np.hstack([self.adjustment(rows), self.feature_columns(rows)])

    def all_features(
        self, study: Study, summaries: list[str], forms: Forms | None = None
    ) -> np.ndarray:
        """A new array: candidates, or their `forms`, x summaries x units.

        Rows have the one summary LEVEL.
        """
        if forms is not None:
            return self.of_values(study, formed_values(study, forms), summaries)
        values = study.values if self.by_subject else study.values.copy(order="F")
        return self.of_values(study, values, summaries)

    def of_values(self, study: Study, values: np.ndarray, summaries: list[str]) -> np.ndarray:
        """columns x summaries x units, of the study's rows x columns `values`; perhaps a view."""
        if not self.by_subject:
            return np.ascontiguousarray(values.T)[:, None]
        courses = Courses(study.design.subjects, study.design.times, self.trend)
        return courses.summarise(values, courses.common_trend(values), summaries, self.shapes)


def _changing(coding: Coding, study: Study, courses: Courses) -> list[int]:
    """The forced terms that change within subjects."""
    changes = courses.centre(coding.encode(study.X, study.forced))
    return np.flatnonzero(changes.any(axis=0)).tolist()


def _with_forms(names: list[Any], forms: Forms) -> list[Any]:
    """A logged term says so. A limited one does only beside the same feature as measured."""
    measured = {name for name, kind in zip(names, forms.kind, strict=True) if kind == MEASURED}
    return [
        f"{name} ({kind})" if kind == LOG or (kind == LIMITED and name in measured) else name
        for name, kind in zip(names, forms.kind, strict=True)
    ]


def _apart_from(taken: list[Any], names: list[Any]) -> list[Any]:
    """The names, with a column that is called "intercept" or "time" told from the model's own."""
    reserved = {*taken, INTERCEPT.capitalize()}  # FARMS spells it as statsmodels does
    return [f"{name} (column)" if name in reserved else name for name in names]
