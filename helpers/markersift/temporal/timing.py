"""How time enters a model: as a curve, as the paper's one slope, or as a line for each subject."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

MOST_KNOTS = 20
ROWS_PER_KNOT = 5  # when times are too many, or too rarely repeated, for a knot each


@dataclass(frozen=True)
class TimeRule:
    """A study's time term. Its folds and subsamples inherit the rule, so they fit alike."""

    linear: bool
    replicated: bool
    most_knots: int

    @classmethod
    def choose(cls, time: np.ndarray, *, linear: bool) -> "TimeRule":
        times = len(np.unique(time))
        replicated = len(time) >= 2 * times
        if replicated and times <= MOST_KNOTS:
            return cls(linear, replicated, times)
        return cls(linear, replicated, min(max(len(time) // ROWS_PER_KNOT, 2), MOST_KNOTS // 2))

    def curve(self, time: np.ndarray) -> "TimeCurve":
        times = np.unique(time)
        count = min(len(times), 2 if self.linear else self.most_knots)
        return TimeCurve(
            times[np.linspace(0, len(times) - 1, count).round().astype(int)], self.linear
        )

    def strata(self, time: np.ndarray) -> np.ndarray:
        """Groups of rows that may trade targets: time points, or runs of neighbouring times."""
        if self.replicated:
            return time
        return np.searchsorted(np.sort(time), time) // ROWS_PER_KNOT


@dataclass(frozen=True, eq=False)
class TimeCurve:
    """A piecewise-linear curve that is level beyond its outer knots, or one straight line."""

    knots: np.ndarray
    linear: bool

    @property
    def names(self) -> list[str]:
        """A curve's coefficients are its heights above the first knot."""
        return ["time" if self.linear else f"time={knot:g}" for knot in self.knots[1:]]

    def columns(self, time: np.ndarray) -> np.ndarray:
        """rows x terms, without the intercept."""
        hats = np.eye(len(self.knots))[1:]
        terms = [time if self.linear else np.interp(time, self.knots, hat) for hat in hats]
        return np.reshape(terms, (len(hats), len(time))).T


class Visits:
    """Per-subject means and least-squares slopes, as linear maps of the rows."""

    def __init__(self, subject: np.ndarray, time: np.ndarray) -> None:
        _, first, self.subject = np.unique(subject, return_index=True, return_inverse=True)
        self.mean = self._map(1 / np.bincount(self.subject)[self.subject])
        self.mean_time = self.mean @ time
        offsets = self.centre(time - time[first][self.subject])
        spread = np.bincount(self.subject, offsets**2)
        self.seen_once = spread == 0
        self.slope = self._map(offsets / np.where(self.seen_once, 1, spread)[self.subject])

    def _map(self, weights: np.ndarray) -> sparse.csc_array:
        return sparse.csc_array((weights, self.subject, np.arange(len(weights) + 1)))

    def centre(self, columns: np.ndarray) -> np.ndarray:
        return columns - (self.mean @ columns)[self.subject]
