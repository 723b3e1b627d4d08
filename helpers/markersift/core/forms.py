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
SKEWED_SHARE = 0.05  # of the variables are logs only if the table is skewed, and not by chance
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
    slip_low, slip_high
        A value beyond these is a slip. They serve only to fit, and are not saved.
    origin
        A LOG form is log2(value - origin), or -log2(origin - value) if the origin is above `high`,
        as for a saturation that trails down from 100%. NaN for the others.
    fill
        The form's mean, which a gap gets. NaN where the column's own mean serves.
    is_measure
        Whether the column holds measurements, and not codes or a rare marker.
    """

    source: np.ndarray
    kind: np.ndarray
    low: np.ndarray
    high: np.ndarray
    slip_low: np.ndarray
    slip_high: np.ndarray
    origin: np.ndarray
    fill: np.ndarray
    is_measure: np.ndarray

    @classmethod
    def within(cls, low: np.ndarray, high: np.ndarray) -> "Forms":
        """Each column as measured, within these limits."""
        count = len(low)
        return cls(
            source=np.arange(count),
            kind=np.full(count, MEASURED, dtype=object),
            low=low,
            high=high,
            slip_low=np.full(count, -np.inf),
            slip_high=np.full(count, np.inf),
            origin=np.full(count, np.nan),
            fill=np.full(count, np.nan),
            is_measure=np.ones(count, dtype=bool),
        )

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
            lower = upper.mirrored()
            first.is_measure[columns] = upper.is_measure
            if draw_in:
                _set_limits(first, second, columns, upper, lower)
            if log_skewed:
                _set_logs(second, columns, upper, lower)
            _set_fills(first, columns, ordered)
            _set_fills(second, columns, ordered)
        return first.joined(second.take(np.flatnonzero(second.kind != MEASURED)))

    def __len__(self) -> int:
        return len(self.source)

    def take(self, places: np.ndarray | slice) -> "Forms":
        """Some of the forms."""
        return Forms(*(getattr(self, part.name)[places] for part in fields(self)))

    def without(self, columns: np.ndarray) -> "Forms":
        """The forms of all other columns."""
        return self.take(np.flatnonzero(~np.isin(self.source, columns)))

    def joined(self, other: "Forms") -> "Forms":
        """The forms of both: each column's first, then the second ones."""
        names = [part.name for part in fields(self)]
        both = Forms(*(np.append(getattr(self, name), getattr(other, name)) for name in names))
        return both.take(np.lexsort((both.source, both.kind != MEASURED)))

    def for_terms(self, places: np.ndarray) -> "Forms":
        """Some of the forms, each to read a column of its own, as a model's terms do."""
        return replace(self.take(places), source=np.arange(len(places)))

    def narrowed(self, low: np.ndarray, high: np.ndarray) -> "Forms":
        """The forms within these limits as well, which are on each form's own scale."""
        is_log = ~np.isnan(self.origin)
        low, high = low.copy(), high.copy()
        side = self.side[is_log]
        for limits in (low, high):
            limits[is_log] = self.origin[is_log] + side * 2 ** (side * limits[is_log])
        return replace(self, low=np.maximum(self.low, low), high=np.minimum(self.high, high))

    @property
    def side(self) -> np.ndarray:
        """For each form, -1 if the values lie below its origin, and else 1."""
        return np.where(self.origin > self.high, -1.0, 1.0)

    def formula(self, place: int, name: str) -> str:
        """How a LOG form is worked out from its column `name`, such as log2(crp + 0.12)."""
        origin = self.origin[place]
        if self.side[place] < 0:
            return f"-log2({origin:.6g} - {name})"
        sign = "-" if origin > 0 else "+"
        return f"log2({name} {sign} {abs(origin):.6g})"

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

    def read(
        self, values: np.ndarray, gaps: np.ndarray | None = None, *, to_fit: bool = False
    ) -> np.ndarray:
        """A new rows x forms array, from rows x columns `values`. Each form is contiguous.

        In values `to_fit`, a slip is a gap. Drawn in, a control's slip would be a typical case.
        """
        formed, own = values.T[self.source], self.changing
        is_gap = False if gaps is None else gaps.T[self.source[own]]
        if to_fit:
            is_gap |= formed[own] < self.slip_low[own, None]
            is_gap |= formed[own] > self.slip_high[own, None]
        np.clip(formed, self.low[:, None], self.high[:, None], out=formed)
        logged = np.flatnonzero(~np.isnan(self.origin))
        distances = np.abs(formed[logged] - self.origin[logged, None])
        formed[logged] = self.side[logged, None] * np.log2(distances)
        if np.any(is_gap):
            formed[own] = np.where(is_gap, self.fill[own, None], formed[own])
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


def _set_limits(first: Forms, second: Forms, columns: np.ndarray, upper: Tail, lower: Tail) -> None:
    """Limit both forms at lone extreme values, and the second one at a long tail too."""
    is_measure = upper.is_measure
    sides = [(upper, first.high, second.high), (lower, first.low, second.low)]
    for tail, first_limits, second_limits in sides:
        narrower = np.where(tail.is_long, tail.expected_end, tail.limit)
        first_limits[columns[is_measure]] = tail.sign * tail.limit[is_measure]
        second_limits[columns[is_measure]] = tail.sign * narrower[is_measure]
        second.kind[columns[is_measure & tail.is_long]] = LIMITED
    for forms in (first, second):
        forms.slip_low[columns[is_measure]] = -lower.slip[is_measure]
        forms.slip_high[columns[is_measure]] = upper.slip[is_measure]


def _set_logs(second: Forms, columns: np.ndarray, upper: Tail, lower: Tail) -> None:
    """A value near the origin would have a vast logarithm, so it counts as the expected nearest."""
    for tail, other_end, near_limits in [(upper, lower, second.low), (lower, upper, second.high)]:
        is_skewed = upper.is_measure & (tail.skew > LEAST_SKEW)
        origin = np.minimum(tail.origin, -other_end.runners_up)
        nearest = (tail.middle - origin) * np.exp(tail.skew * normal_score(1, tail.count))
        skewed = columns[is_skewed]
        second.kind[skewed] = LOG
        second.origin[skewed] = tail.sign * origin[is_skewed]
        near_limits[skewed] = tail.sign * (origin + nearest)[is_skewed]


def _set_fills(forms: Forms, columns: np.ndarray, ordered: np.ndarray) -> None:
    """A gap filled with the raw mean would stand out in a form that changes the values."""
    is_limited = (ordered[:, 0] < forms.low[columns]) | (ordered[:, -1] > forms.high[columns])
    changed = np.flatnonzero(is_limited | ~np.isnan(forms.origin[columns]))
    formed = forms.for_terms(columns[changed]).read(ordered[changed].T)
    forms.fill[columns[changed]] = formed.mean(axis=0)
