"""The forms in which the default methods read a feature. The target plays no part in them.

Every feature is read as measured, with a lone extreme value drawn in. A skewed feature is read on
a log scale too, and one with a long tail also within limits. The methods weigh both forms, since
either the bulk of the values or the tail may carry the signal.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from markersift.core.tails import FEWEST_VALUES, Tail, normal_score

MEASURED, LOG, LIMITED = "as measured", "log", "limited"
LEAST_SKEW = 0.3  # with a smaller SD of the log, values and their logs correlate above 0.97
FEWEST_FAILED = 2  # extreme values in a row; a single one is a slip, and spoils no other
PART_CELLS = 200_000  # are handled at a time, which spares a copy of a large table


@dataclass(frozen=True, eq=False)
class Forms:
    """Ways to read columns. Each array has a value for each form.

    Attributes
    ----------
    source
        The column that the form reads.
    kind
        MEASURED, LOG or LIMITED.
    low, high
        In the column's unit: a value beyond these counts as that limit. They may be infinite.
    origin
        A LOG form is log2(value - origin). NaN for the others.
    fill
        The form's mean, which a gap gets. NaN where the column's own mean serves.
    is_measure
        Whether the column holds measurements, and not codes or a rare marker.
    """

    source: np.ndarray
    kind: np.ndarray
    low: np.ndarray
    high: np.ndarray
    origin: np.ndarray
    fill: np.ndarray
    is_measure: np.ndarray

    @classmethod
    def within(cls, low: np.ndarray, high: np.ndarray) -> "Forms":
        """Each column as measured, within these limits."""
        count = len(low)
        kind = np.full(count, MEASURED, dtype=object)
        origin, fill = np.full((2, count), np.nan)
        return cls(np.arange(count), kind, low, high, origin, fill, np.ones(count, dtype=bool))

    @classmethod
    def learn(
        cls,
        values: np.ndarray,
        gaps: np.ndarray | None = None,
        *,
        log_skewed: bool = True,
        draw_in: bool = True,
    ) -> "Forms":
        """The forms of rows x columns `values`: each column's first, then the second ones.

        `gaps` marks the cells that were filled in, which tell nothing of a column's shape.
        """
        width = values.shape[1]
        first = cls.within(np.full(width, -np.inf), np.full(width, np.inf))
        second = cls.within(np.full(width, -np.inf), np.full(width, np.inf))
        for columns, ordered in _sorted_columns(values, gaps):
            upper = Tail(ordered)
            first.is_measure[columns] = upper.is_measure
            if draw_in:
                _set_limits(first, second, columns, upper)
            if log_skewed:
                _set_logs(second, columns, upper, upper.is_measure & (upper.skew > LEAST_SKEW))
            _set_fills(first, columns, ordered)
            _set_fills(second, columns, ordered)
        second = second.take(np.flatnonzero(second.kind != MEASURED))
        names = [part.name for part in fields(cls)]
        return cls(*(np.append(getattr(first, name), getattr(second, name)) for name in names))

    def __len__(self) -> int:
        return len(self.source)

    def take(self, places: np.ndarray | slice) -> "Forms":
        """Some of the forms."""
        return Forms(*(getattr(self, part.name)[places] for part in fields(self)))

    def for_terms(self, places: np.ndarray) -> "Forms":
        """Some of the forms, each to read a column of its own, as a model's terms do."""
        return replace(self.take(places), source=np.arange(len(places)))

    def narrowed(self, low: np.ndarray, high: np.ndarray) -> "Forms":
        """The forms within these limits as well, which are on each form's own scale."""
        is_log = ~np.isnan(self.origin)
        low, high = low.copy(), high.copy()
        for limits in (low, high):
            limits[is_log] = self.origin[is_log] + 2 ** limits[is_log]
        return replace(self, low=np.maximum(self.low, low), high=np.minimum(self.high, high))

    @property
    def changing(self) -> np.ndarray:
        """The forms that changed any of the values that they were learned from."""
        return np.flatnonzero(~np.isnan(self.fill))

    @property
    def changed_columns(self) -> np.ndarray:
        """The columns that had a value drawn in, even as measured."""
        changing = self.take(self.changing)
        return changing.source[changing.kind == MEASURED]

    @property
    def calmest(self) -> np.ndarray:
        """For each column, its second form if it has one, and else its first."""
        places = np.empty(self.source.max(initial=-1) + 1, dtype=np.intp)
        places[self.source] = np.arange(len(self))  # a later form overwrites an earlier one
        return places

    @property
    def logged(self) -> np.ndarray:
        """For each column, its LOG form if it has one, and else its first."""
        second = self.calmest
        return np.where(self.kind[second] == LOG, second, np.arange(len(second)))

    def strongest(self, strengths: np.ndarray) -> np.ndarray:
        """For each column, its form with the highest of `strengths`; the first in a tie."""
        second = self.calmest
        first = np.arange(len(second))
        return np.where(strengths[second] > strengths[first] * (1 + 1e-9), second, first)

    def failed_share(self, values: np.ndarray, gaps: np.ndarray | None) -> np.ndarray:
        """For each row of `values`, the share of its measurements that are lone extreme values.

        What several rows have in common is a tail, and counts against none of them.
        """
        columns = self.changed_columns
        own_gaps = None if gaps is None else gaps[:, columns]
        lone = extreme_cells(values[:, columns], own_gaps, lone=True).sum(axis=1)
        measurements = max(self.is_measure[: values.shape[1]].sum(), 1)
        return np.where(lone >= FEWEST_FAILED, lone / measurements, 0)

    def read(self, values: np.ndarray, gaps: np.ndarray | None = None) -> np.ndarray:
        """A new rows x forms array, from rows x columns `values`. Each form is contiguous."""
        formed = values.T[self.source]
        np.clip(formed, self.low[:, None], self.high[:, None], out=formed)
        logged = np.flatnonzero(~np.isnan(self.origin))
        formed[logged] = np.log2(formed[logged] - self.origin[logged, None])
        if gaps is not None:
            own = self.changing
            formed[own] = np.where(gaps.T[self.source[own]], self.fill[own, None], formed[own])
        return formed.T


def extreme_cells(
    values: np.ndarray, gaps: np.ndarray | None = None, *, lone: bool = False
) -> np.ndarray:
    """rows x columns: which of the `values` are extreme; or only those that are `lone`."""
    is_extreme = np.zeros(values.shape, dtype=bool)
    for columns, ordered in _sorted_columns(values, gaps):
        upper, cells = Tail(ordered), values[:, columns]
        for tail in (upper, upper.mirrored()):
            counts = upper.is_measure & tail.has_lone if lone else upper.is_measure
            is_extreme[:, columns] |= (tail.sign * cells > tail.extreme) & counts
    return is_extreme if gaps is None else is_extreme & ~gaps


def _sorted_columns(
    values: np.ndarray, gaps: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Groups of columns with the same number of observed values, and those values in order."""
    rows, width = values.shape
    observed = np.full(width, rows) if gaps is None else rows - gaps.sum(axis=0)
    for count in np.unique(observed[observed >= FEWEST_VALUES]):
        alike = np.flatnonzero(observed == count)
        for columns in np.array_split(alike, min(len(alike) * rows // PART_CELLS + 1, len(alike))):
            ordered = values.T[columns]
            if count < rows:
                assert gaps is not None
                ordered[gaps.T[columns]] = np.inf  # sorts last
            ordered.sort(axis=1)
            # Averages over a few neighbours in order are faster with each rank contiguous.
            yield columns, np.asfortranarray(ordered[:, :count])


def _set_limits(first: Forms, second: Forms, columns: np.ndarray, upper: Tail) -> None:
    """Limit both forms at lone extreme values, and the second one at a long tail too."""
    is_measure = upper.is_measure
    sides = [(upper, first.high, second.high), (upper.mirrored(), first.low, second.low)]
    for tail, first_limits, second_limits in sides:
        narrower = np.where(tail.is_long, tail.expected_end, tail.limit)
        first_limits[columns[is_measure]] = tail.sign * tail.limit[is_measure]
        second_limits[columns[is_measure]] = tail.sign * narrower[is_measure]
        second.kind[columns[is_measure & tail.is_long]] = LIMITED


def _set_logs(second: Forms, columns: np.ndarray, upper: Tail, is_skewed: np.ndarray) -> None:
    """A value near the origin would have a vast logarithm, so it counts as the expected lowest."""
    lowest = -upper.mirrored().runners_up
    origin = np.minimum(upper.origin, lowest)
    expected = (upper.middle - origin) * np.exp(upper.skew * normal_score(1, upper.count))
    skewed = columns[is_skewed]
    second.kind[skewed] = LOG
    second.origin[skewed] = origin[is_skewed]
    second.low[skewed] = (origin + expected)[is_skewed]


def _set_fills(forms: Forms, columns: np.ndarray, ordered: np.ndarray) -> None:
    """A gap filled with the raw mean would stand out in a form that changes the values."""
    is_limited = (ordered[:, 0] < forms.low[columns]) | (ordered[:, -1] > forms.high[columns])
    changed = np.flatnonzero(is_limited | ~np.isnan(forms.origin[columns]))
    formed = forms.for_terms(columns[changed]).read(ordered[changed].T)
    forms.fill[columns[changed]] = formed.mean(axis=0)
