"""A study: its features, its target, and the roles that say how its rows belong together."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from markersift.core import twins
from markersift.core.checks import (
    InputError,
    category_levels,
    finite_matrix,
    name_some,
    without_columns,
)
from markersift.core.design import Design, renumber
from markersift.core.forms import Forms
from markersift.core.noisy_rows import allow_for_noise, goes_with, row_noise
from markersift.core.outcomes import KINDS, Outcome
from markersift.core.recipe import Recipe, fill_gaps
from markersift.core.replicates import replicate_sets, share_noise
from markersift.core.timing import TimeRule

ROLES = ("time", "subject", "block", "event")
MOST_NUMBERED_CLASSES = 10  # more whole numbers are a score or a count
SCHEDULE_LEVEL = 0.002  # the risk of taking a freely varying target for one that a schedule set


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
        is_linked = noise is not None and goes_with(noise > 1, _target_columns(self))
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
        kind = _find_kind(self) if self.kind == "auto" else self.kind
        return KINDS[kind].learn(self.y, self.reference)

    @cached_property
    def copies(self) -> list[np.ndarray]:
        """The sets of rows that are the same sample entered more than once."""
        found = twins.copied_rows(self.numbers)
        if self.subject is None:
            return found
        return [rows for rows in found if self.subject.iloc[rows].nunique() > 1]

    @cached_property
    def _fingerprints(self) -> np.ndarray:
        return twins.row_fingerprints(self.numbers)

    @cached_property
    def design(self) -> Design:
        target, prints = self.outcome.code(self.y, self.event), self._fingerprints
        times = np.zeros(len(target)) if self.time is None else as_times(self.time)
        subjects = _number_by_data(self.subject, prints)
        blocks = subjects if self.block is None else _number_by_data(self.block, prints)
        groups = _link(subjects, blocks, self.copies)
        repeated, changes = subjects.max() + 1 < len(subjects), _varies(target, subjects)
        is_time = self.time is not None and target.ndim == 1 and _is_time(self.y, times)
        if is_time:  # time is the question, so it is not adjusted for
            times = 0 * times
        # A class, or the time itself, that changes within subjects is compared within them.
        paired = changes and (
            self.outcome.categorical or is_time or _mostly_within(target, subjects, times)
        )
        if paired or _varies(blocks, subjects):
            blocks = subjects
        blocked = _varies(subjects, blocks)
        design = Design(
            target=target,
            times=times,
            subjects=subjects,
            blocks=blocks,
            groups=groups,
            replicates=None,
            ranks=np.argsort(np.lexsort((prints, times, subjects))),
            time_rule=TimeRule.choose(times, linear=self.time_effect == "linear"),
            repeated=repeated,
            by_subject=repeated and not changes,
            blocked=blocked,
            within=paired or (blocked and _varies(target, blocks)),
        )
        return _with_replicates(self, design)

    @property
    def scenario(self) -> str:
        """The paper's name for this kind of study."""
        static = self.outcome.categorical or self.design.by_subject
        rows = "longitudinal" if self.design.repeated else "distinct"
        return f"{'static' if static else 'temporal'}-{rows}"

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
            "Samples with the same block and class share their noise, as replicates do, so the "
            f"{len(self.X):,} samples count as {self.design.independent_units:,}."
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


def as_times(cells: pd.Series) -> np.ndarray:
    """Times as numbers; text is refused."""
    numbers = cells if cells.dtype.kind in "iuf" else pd.to_numeric(cells.astype(object), "coerce")
    if numbers.isna().any():
        text = name_some(cells[numbers.isna()].unique())
        raise InputError(
            f"time must be numbers in one unit; it holds {text}. "
            "markersift.data.load_study reads units and dates."
        )
    return numbers.to_numpy(dtype=float)


def _find_kind(study: Study) -> str:
    if study.event is not None:
        return "survival"
    y = study.y.infer_objects()
    distinct = y.unique()
    if y.dtype.kind not in "iuf" or len(distinct) == 2:
        return "classes"
    # The weeks of a subject's visits are no codes, unless they run like codes.
    changes = study.subject is not None and y.groupby(study.subject.to_numpy()).nunique().max() > 1
    is_time = study.time is not None and _is_time(y, as_times(study.time))
    is_schedule = is_time or (changes and np.ptp(distinct) >= len(distinct))
    if len(distinct) <= MOST_NUMBERED_CLASSES and (y % 1 == 0).all() and not is_schedule:
        raise InputError(
            f"The target {y.name!r} takes the values {name_some(np.sort(distinct), 10)}: classes "
            "or numbers? Say so with kind='classes' or kind='numeric'."
        )
    return "numeric"


def _target_columns(study: Study) -> np.ndarray:
    """columns x rows that stand for the target, even before a loader has settled its kind."""
    y = study.y.infer_objects()
    is_number = y.dtype.kind in "iuf" and y.nunique() > MOST_NUMBERED_CLASSES
    parts = [y.rank() if is_number else pd.get_dummies(y)]
    if study.event is not None:
        parts.append(pd.get_dummies(study.event))
    return np.column_stack(parts).T.astype(float)


def _with_replicates(study: Study, design: Design) -> Design:
    """The design with the replicates that its blocks, or a forced column of patients, may hold."""
    if design.by_subject or (design.repeated and np.ptp(design.times) > 0):
        return design  # a subject's visits are taken as correlated anyway
    possible = [(design.blocks, True)] if design.within else []
    if not design.repeated:
        numbered = (_number_by_data(study.X[name], study._fingerprints) for name in study.forced)
        possible += [(groups, False) for groups in numbered]
    for groups, named in possible:
        sets = replicate_sets(groups, design.target, named=named)
        if sets is None:
            continue
        response = study.outcome.response(design.target, np.ones((len(groups), 1)))
        trend = design.time_rule.trend(design.times).columns(design.times)
        if share_noise(study.numbers, groups, sets, np.hstack([response, trend]), named=named):
            return replace(design, replicates=sets, groups=_link(design.groups, groups, []))
    return design


def _number_by_data(cells: pd.Series | None, fingerprints: np.ndarray) -> np.ndarray:
    codes = np.arange(len(fingerprints)) if cells is None else _codes(cells)
    return np.argsort(np.argsort(np.bincount(codes, fingerprints), kind="stable"))[codes]


def _codes(cells: pd.Series) -> np.ndarray:
    return pd.factorize(cells.to_numpy(), use_na_sentinel=False)[0]


def _link(subjects: np.ndarray, blocks: np.ndarray, copies: list[np.ndarray]) -> np.ndarray:
    """Number the groups of subjects that share a block or a copied row."""
    if blocks is subjects and not copies:
        return subjects
    first_of_block = np.unique(blocks, return_index=True)[1][blocks]
    rows = np.concatenate([np.arange(len(blocks)), *copies])
    partners = np.concatenate([first_of_block, *(np.roll(each, 1) for each in copies)])
    count = subjects.max() + 1
    links = sparse.coo_array(
        (np.ones(len(rows)), (subjects[rows], subjects[partners])), (count,) * 2
    )
    return sparse.csgraph.connected_components(links, directed=False)[1][subjects]


def _varies(values: np.ndarray, owners: np.ndarray) -> bool:
    """Whether any owner has rows with different values."""
    first = np.unique(owners, return_index=True)[1]
    return bool((values != values[first][owners]).any())


def _is_time(y: pd.Series, times: np.ndarray) -> bool:
    """Whether the target is the time, perhaps in another unit."""
    if y.dtype.kind not in "iuf" or np.ptp(times) == 0:
        return False
    return bool(np.corrcoef(y.to_numpy(dtype=float), times)[0, 1] > 1 - 1e-12)


def _mostly_within(target: np.ndarray, subjects: np.ndarray, times: np.ndarray) -> bool:
    """Whether subjects' means differ less than chance allows: a target set by a schedule."""
    if np.ptp(times) > 0 or target.ndim > 1:
        return False
    visits = np.bincount(subjects)
    means = (np.bincount(subjects, target) / visits)[subjects]
    within = np.sum((target - means) ** 2) / (len(target) - len(visits))
    between = np.sum((means - target.mean()) ** 2) / (len(visits) - 1 or 1)
    return bool(
        special.fdtr(len(visits) - 1, len(target) - len(visits), between / within) < SCHEDULE_LEVEL
    )
