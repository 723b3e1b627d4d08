"""A study: its features, its target, and the roles that say how its rows belong together."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from markersift.core import twins
from markersift.core.checks import (
    InputError,
    category_levels,
    finite_matrix,
    without_columns,
)
from markersift.core.design import Design, renumber
from markersift.core.forms import Forms
from markersift.core.noisy_rows import allow_for_noise, goes_with, row_noise
from markersift.core.outcomes import KINDS, Outcome
from markersift.core.recipe import Recipe, fill_gaps
from markersift.core.structure import find_design, find_kind, target_columns

ROLES = ("time", "subject", "block", "event")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study:
    """A prepared study. Every selector takes one in place of `X`, `y` and the roles.

    Attributes
    ----------
    X : DataFrame
        Samples x candidate features, and the `forced` columns.
    y, time, subject, block, event : Series or None
        Indexed like `X`. A block is a matched pair or a litter. With an event, `y` is the time of
        follow-up.
    kind, reference, time_effect, keep
        The kind of outcome; the class that effects are stated against; "auto" or "linear"; and
        the features that are candidates although they match the target perfectly.
    symbols : dict
        The gene symbol of each feature, or else its name.
    samples : DataFrame
        The sample sheet's other columns.
    recipe, missing
        How `X` was prepared, and which of its cells were filled in.
    description, preparation, paths, cautions
        What the data are; what was changed or set aside; the files that were read; and the
        losses that belong in a finding.
    """

    X: pd.DataFrame
    y: Any = None
    time: pd.Series | None = None
    subject: pd.Series | None = None
    block: pd.Series | None = None
    event: pd.Series | None = None
    forced: list[Any] = field(default_factory=list)
    kind: str = "auto"
    reference: Any = None
    time_effect: str = "auto"
    keep: list[Any] = field(default_factory=list)
    symbols: dict[str, str] = field(default_factory=dict)
    samples: pd.DataFrame | None = None
    recipe: Recipe = field(default_factory=Recipe)
    missing: pd.DataFrame | None = None
    description: str = ""
    preparation: pd.DataFrame = field(default_factory=pd.DataFrame)
    paths: tuple[Path, ...] = ()
    cautions: list[str] = field(default_factory=list)
    namesakes: tuple[Any, ...] = ()  # columns that had the name of a role, but other values
    forced_forms: Forms | None = None  # of some forced columns, each by its place in `forced`

    def __repr__(self) -> str:
        size = f"{len(self.X):,} samples x {len(self.features):,} features"
        target = "" if self.y is None else f" of {self.y.name}"
        return f"Study{target}: {size}. {self.description}"

    @cached_property
    def features(self) -> pd.Index:
        """The names of the candidates."""
        return self.X.columns.drop(self.forced) if self.forced else self.X.columns

    @cached_property
    def values(self) -> np.ndarray:
        """rows x candidates, not to be written to. Text is refused."""
        return finite_matrix(without_columns(self.X, self.forced) if self.forced else self.X)

    @cached_property
    def numbers(self) -> np.ndarray:
        """Like `values`, with a text column as the numbers of its categories."""
        try:
            return self.values
        except InputError:
            table = self.X[self.features].infer_objects()
            text = table.select_dtypes(exclude=["number", "bool"])
            table[text.columns] = text.apply(lambda cells: pd.factorize(cells, sort=True)[0])
            return finite_matrix(table)

    @cached_property
    def levels(self) -> dict[Any, list[Any]]:
        """The categories of each text column; the first is the reference."""
        if self.numbers is not vars(self).get("values"):
            return category_levels(self.X)
        return category_levels(self.X[self.forced]) if self.forced else {}

    def gaps(self, columns: Any) -> np.ndarray | None:
        """rows x `columns`: the cells that were filled in. None if the study has none."""
        return gaps_in(self.missing, columns)

    def learn_forms(self, values: np.ndarray, gaps: np.ndarray | None = None) -> Forms:
        """The forms of some rows x columns, as far as the recipe allows them."""
        learn = partial(Forms.learn, log_skewed=self.recipe.log_skewed, draw_in=self.recipe.draw_in)
        forms = learn(values, gaps)
        if not len(forms.changing) or self._row_noise is None:
            return forms
        return allow_for_noise(forms, values, gaps, self._row_noise, learn)

    @cached_property
    def _row_noise(self) -> np.ndarray | None:
        """As `row_noise`, but only for a noisy group that goes with the target."""
        noise = None if self.y is None else row_noise(self.numbers)
        is_linked = noise is not None and goes_with(noise > 1, target_columns(self))
        return noise if is_linked else None

    @cached_property
    def feature_gaps(self) -> np.ndarray | None:
        return self.gaps(self.features)

    @cached_property
    def forms(self) -> Forms:
        """How the default methods read the candidates. The published ones read `values`."""
        return self.learn_forms(self.values, self.feature_gaps)

    def first_forms(self, names: list[Any]) -> Forms:
        """How these numeric columns are read as measured, each from its place in `names`."""
        if "forms" in vars(self):  # learning them again would slow a predictor by a fifth
            places = self.features.get_indexer(pd.Index(names, tupleize_cols=False))
            if (places >= 0).all():
                return self.forms.for_terms(places)
        forms = self.learn_forms(finite_matrix(self.X[names]), self.gaps(names))
        return forms.take(slice(len(names)))

    def with_columns(self, columns: pd.DataFrame) -> "Study":
        """The study with other values in some of its columns."""
        both = pd.concat([columns, self.X.drop(columns=columns.columns)], axis=1)
        return self._derive(self.design, X=both[self.X.columns])

    def with_forced_forms(self, forms: Forms) -> "Study":
        """The study with some forced columns read in these forms."""
        return self._derive(self.design, forced_forms=forms)

    @cached_property
    def outcome(self) -> Outcome:
        kind = find_kind(self) if self.kind == "auto" else self.kind
        return KINDS[kind].learn(self.y, self.reference)

    @cached_property
    def copies(self) -> list[np.ndarray]:
        """The sets of rows that are the same sample entered more than once."""
        found = twins.copied_rows(self.numbers)
        if self.subject is None:
            return found
        return [rows for rows in found if self.subject.iloc[rows].nunique() > 1]

    @cached_property
    def design(self) -> Design:
        return find_design(self)

    @property
    def scenario(self) -> str:
        """The paper's name for this kind of study."""
        static = self.outcome.categorical or self.design.by_subject
        target = "static" if static else "temporal"
        rows = "longitudinal" if self.design.repeated else "distinct"
        return f"{target}-{rows}"

    @property
    def unit_labels(self) -> pd.Index:
        """The name of each unit: of the subjects if they are the units, and else of the rows."""
        if self.design.by_subject and self.subject is not None:
            return pd.Index(self.subject.iloc[self.design.units])
        return self.X.index

    def _derive(self, design: Design, **changes: Any) -> "Study":
        """A study that inherits this one's outcome and design, so that both are analysed alike."""
        same = {part.name: getattr(self, part.name) for part in fields(Study)}
        other = Study(**same | changes)
        vars(other).update(outcome=self.outcome, design=design, levels=self.levels)
        return other

    def take(self, rows: np.ndarray) -> "Study":
        """The study on some of its rows. Its gaps are filled again, from those rows alone."""
        return self.split(rows, rows[:0])[0] if self.missing is not None else self._rows(rows)

    def split(self, training: np.ndarray, held_out: np.ndarray) -> tuple["Study", "Study"]:
        """A fold's two parts. Gaps in both are filled from the training rows."""
        whole = self
        if self.missing is not None:
            whole = self._derive(self.design, X=fill_gaps(self.X, self.missing, training))
        return whole._rows(training), whole._rows(held_out)

    def _rows(self, rows: np.ndarray) -> "Study":
        parts = {name: getattr(self, name) for name in ("X", "y", *ROLES, "samples", "missing")}
        taken = {name: part.iloc[rows] for name, part in parts.items() if part is not None}
        return self._derive(self.design.take(rows), **taken)

    def with_features(self, features: Any) -> "Study":
        """The study with these candidates only."""
        X = self.X[[*features, *self.forced]]
        missing = None
        if self.missing is not None and len(filled := self.missing.columns.intersection(X.columns)):
            missing = self.missing[filled]
        narrower = self._derive(self.design, X=X, missing=missing)
        vars(narrower)["copies"] = self.copies  # fewer columns make no more rows copies
        return narrower

    def with_target(self, target: np.ndarray) -> "Study":
        """The study with another coded target, given for each unit."""
        design = replace(self.design, target=target[self.design.unit_of_row])
        y, event = self.outcome.decode(design.target)
        labelled = {"y": pd.Series(y, self.X.index, name=self.y.name)}
        if self.event is not None:
            labelled["event"] = pd.Series(event, self.X.index, name=self.event.name)
        return self._derive(design, **labelled)

    def without_copies(self) -> "Study":
        """The study with one row of each set of copies, which would count their evidence twice."""
        targets = renumber(self.design.target)
        later = [
            row for rows in self.copies for row in rows[1:] if targets[row] == targets[rows[0]]
        ]
        return self._rows(np.delete(np.arange(len(self.X)), later)) if later else self

    def describe_replicates(self) -> list[str]:
        """A sentence that says so, if the default methods take samples for replicates."""
        if self.design.replicates is None:
            return []
        return [
            "Samples with the same block and class seem to share their noise, as replicates do, so "
            f"the {len(self.X):,} samples count as {self.design.independent_units:,}."
        ]

    def describe_copies(self) -> list[str]:
        """A sentence that names the copied rows, if there are any."""
        if not self.copies:
            return []
        sets = [" = ".join(map(str, self.X.index[rows])) for rows in self.copies[:3]]
        more = f" and {len(self.copies) - 3:,} more sets" if len(self.copies) > 3 else ""
        named = "; ".join(sets) + more
        return [f"Some samples' features are exact copies; they stay in one fold: {named}."]


def gaps_in(missing: pd.DataFrame | None, columns: Any) -> np.ndarray | None:
    """rows x `columns`, from a study's `missing`, which lists only the columns that have gaps."""
    if missing is None:
        return None
    places = missing.columns.get_indexer(pd.Index(columns, tupleize_cols=False))
    return missing.to_numpy(dtype=bool)[:, places] & (places >= 0)
