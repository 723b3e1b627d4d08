"""Whether a column goes with the target, and whether the features differ between its groups.

These are quick linear tests that decide whether to ask. They count a subject once, and adjust for
what the analysis will adjust for.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse, stats

from markersift.core.design import renumber
from markersift.core.outcomes.cox import RiskSets
from markersift.core.structure import MOST_NUMBERED_CLASSES
from markersift.core.study import Study

# Limits on the work, not statistics: rarer groups are pooled, and further features are sampled.
MOST_GROUPS = 100
MOST_FEATURES = 1000
ROUNDING = 1e-8  # a column that has less than this left was explained in full

# A feature differs plainly if the groups explain this much more of it than chance does. That is
# half an SD between two equal groups. A stage or sex moves few features so far, in any study.
PLAIN_DIFFERENCE = 0.05
# "Most features" must be more than chance would give, which in a small study is nearly half.
MAJORITY_LEVEL = 0.01
# Sex moves three of five blood values, and is no batch.
FEWEST_FOR_MAJORITY = 10
# For the Simes test of whether the groups differ in any feature.
ANY_DIFFERENCE_LEVEL = 0.05


@dataclass(frozen=True)
class Differences:
    """The share of each feature's variance that `df` contrasts explain, with `df_left` to spare."""

    explained: np.ndarray
    df: int
    df_left: int

    @property
    def _by_chance(self) -> stats.rv_continuous:
        return stats.beta(self.df / 2, self.df_left / 2)

    def in_some(self) -> bool:
        """Whether any feature differs beyond chance."""
        if not (self.df and self.df_left and len(self.explained)):
            return False
        p_values = self._by_chance.sf(self.explained)
        return bool(stats.false_discovery_control(p_values).min() < ANY_DIFFERENCE_LEVEL)

    def in_most(self) -> bool:
        """Whether most features differ plainly."""
        features = len(self.explained)
        if features < FEWEST_FOR_MAJORITY or not self.in_some():
            return False
        plain = self._by_chance.median() + PLAIN_DIFFERENCE
        differing = np.count_nonzero(self.explained > plain)
        p_value = stats.binom.sf(differing - 1, features, self._by_chance.sf(plain))
        return bool(differing > features / 2 and p_value < MAJORITY_LEVEL)


@dataclass(frozen=True, eq=False)
class Target:
    """A study's target and design as numbers, with a row for each sample."""

    study: Study
    values: np.ndarray  # indicators of classes, ranks of numbers, or martingale residuals
    classes: np.ndarray  # all 0 unless the target is classes
    adjustment: np.ndarray  # the time and the forced columns
    sets: np.ndarray  # rows that are one piece of evidence: a block, a subject, or a row alone

    @classmethod
    def of(cls, study: Study) -> Self:
        y, rows = study.y, len(study.y)
        classes = np.zeros(rows, dtype=int)
        if study.event is not None and y.dtype.kind in "iuf":
            # Events less those expected give the log-rank test. Long follow-up is no outcome.
            outcome = np.column_stack([y, study.event]).astype(float)
            values = (outcome[:, 1] - RiskSets(outcome).expected(np.zeros(rows)))[:, None]
        elif y.dtype.kind not in "iuf" or y.nunique() == 2 or study.kind == "classes":
            classes, values = pd.factorize(y)[0], indicators(y)
        else:
            values = _standardised(y.rank())
        adjustment, owners = [np.empty((rows, 0))], [study.block, study.subject]
        for _, cells in study.X[study.forced].items():
            if cells.dtype.kind in "biuf":
                adjustment.append(_standardised(cells))
            elif cells.nunique() > MOST_GROUPS:  # matched sets, which need no column each
                owners.insert(0, cells)
            else:
                adjustment.append(indicators(cells))
        if study.time is not None and not study.time.equals(y):
            is_schedule = study.time.nunique() <= MOST_NUMBERED_CLASSES
            adjustment.append(indicators(study.time) if is_schedule else _standardised(study.time))
        owner = next((cells for cells in owners if cells is not None), None)
        sets = np.arange(rows) if owner is None else pd.factorize(owner)[0]
        return cls(study, values, classes, np.hstack(adjustment), sets)

    def adjusted_for(self, labels: pd.Series) -> Self:
        """The target as it would be judged if these groups were forced too."""
        return replace(self, adjustment=np.hstack([self.adjustment, indicators(labels)]))

    def is_adjusted_for(self, labels: pd.Series) -> bool:
        """Whether forcing these groups would add nothing."""
        known = labels.notna().to_numpy()
        return self._is_spanned(indicators(labels)[known], known)

    def is_explained(self) -> bool:
        """Whether the adjustment leaves nothing of the target."""
        return self._is_spanned(self.values, np.ones(len(self.values), dtype=bool))

    def _is_spanned(self, columns: np.ndarray, rows: np.ndarray) -> bool:
        left, _ = _adjust(columns, self.adjustment[rows], np.zeros(rows.sum(), dtype=int))
        return not _basis(left).size

    def p_of_groups(self, labels: pd.Series) -> float:
        """The p-value of an association between labels and the target."""
        return self._p_value(labels, indicators(labels))

    def p_of_numbers(self, cells: pd.Series) -> float:
        """The p-value of a trend between numbers and the target."""
        return self._p_value(cells, _standardised(cells.rank()))

    def _p_value(self, cells: pd.Series, columns: np.ndarray) -> float:
        if cells.nunique() < 2:
            return 1.0
        known = cells.notna().to_numpy()
        parts = (columns[known], self.values[known], self.adjustment[known])
        sets, units = renumber(self.sets[known]), self._units(cells)
        changes = _basis(_centred(self.values[known], sets)).size > 0
        p_values = []
        if changes:  # as when each patient's tumour is in one batch, and normal tissue in another
            set_of_unit = sets[np.unique(units, return_index=True)[1]]
            by_unit = [_means(part, units) for part in parts]
            p_values.append(_score_test(by_unit, set_of_unit))
        if not (changes and self.classes.any()):  # classes that change are compared within sets
            one_stratum = np.zeros(sets.max() + 1, dtype=int)
            by_set = [_means(part, sets) for part in parts]
            p_values.append(_score_test(by_set, one_stratum))
        return min(1.0, min(p_values) * len(p_values))

    def _units(self, cells: pd.Series) -> np.ndarray:
        """Number the rows that have a value, giving replicates one number."""
        keys = np.column_stack([self.sets, self.classes, pd.factorize(cells)[0]])
        return renumber(keys[cells.notna().to_numpy()])

    @cached_property
    def features(self) -> pd.DataFrame:
        """The numeric candidates that vary, or an even sample of them."""
        names = self.study.features
        table = self.study.X[names[:: len(names) // MOST_FEATURES + 1]].select_dtypes("number")
        return table.loc[:, table.max() > table.min()]

    @cached_property
    def _feature_ranks(self) -> np.ndarray:
        return self.features.rank(pct=True).to_numpy()

    def differences_between(self, labels: pd.Series) -> Differences:
        """How the features differ between groups, beyond what the target explains."""
        known, units = labels.notna().to_numpy(), self._units(labels)
        given = np.hstack([self.adjustment, self.values])
        others = self._feature_ranks[:, self.features.columns != labels.name]
        parts = (others, indicators(labels), given)
        return _differences(*(_means(part[known], units) for part in parts))

    def differences_in(self, table: pd.DataFrame) -> Differences:
        """How these columns differ with the target."""
        return _differences(table.rank(pct=True).to_numpy(), self.values, self.adjustment)


def indicators(labels: pd.Series) -> np.ndarray:
    """rows x groups of 0 and 1."""
    commonest = labels.value_counts().index[:MOST_GROUPS]
    places = commonest.get_indexer(labels)
    return (places[:, None] == np.arange(len(commonest))).astype(float)


def chance_of_tie(cells: pd.Series) -> float:
    """The chance that two rows have the same value."""
    counts = cells.value_counts()
    return float((counts * (counts - 1)).sum() / (len(cells) * (len(cells) - 1)))


def _standardised(cells: pd.Series) -> np.ndarray:
    numbers = cells.astype(float)
    return ((numbers - numbers.mean()) / (numbers.std() or 1)).to_numpy()[:, None]


def _means(columns: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A row of means for each of the groups 0, 1, 2 and so on."""
    weights = 1 / np.bincount(groups)[groups]
    return sparse.csr_array((weights, (groups, np.arange(len(groups))))) @ columns


def _centred(columns: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return columns - _means(columns, strata)[strata]


def _basis(columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns with the same span."""
    directions, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, lengths > ROUNDING]


def _adjust(columns: np.ndarray, given: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, int]:
    """The residuals of columns within strata, and their degrees of freedom."""
    basis, centred = _basis(_centred(given, strata)), _centred(columns, strata)
    df = len(columns) - (strata.max() + 1) - basis.shape[1]
    return centred - basis @ (basis.T @ centred), int(df)


def _score_test(parts: list[np.ndarray], strata: np.ndarray) -> float:
    """Unadjusted, this is the chi-squared test for classes and Kruskal-Wallis for ranks."""
    columns, target, given = parts
    columns, df = _adjust(columns, given, strata)
    target, _ = _adjust(target, given, strata)
    correlations = _basis(columns).T @ _basis(target)
    if not correlations.size:
        return 1.0
    return float(stats.chi2.sf(df * np.sum(correlations**2), correlations.size))


def _differences(features: np.ndarray, columns: np.ndarray, given: np.ndarray) -> Differences:
    one_stratum = np.zeros(len(features), dtype=int)
    features, df = _adjust(features, given, one_stratum)
    contrasts = _basis(_adjust(columns, given, one_stratum)[0])
    totals = np.sum(features**2, axis=0)
    varies = totals > ROUNDING
    explained = np.sum((contrasts.T @ features[:, varies]) ** 2, axis=0) / totals[varies]
    return Differences(explained, contrasts.shape[1], df - contrasts.shape[1])
