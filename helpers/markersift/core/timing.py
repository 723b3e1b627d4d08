"""How time enters a model: as a common trend, and as summaries of each subject's course."""

from dataclasses import dataclass

import numpy as np

from markersift.core.algebra import kernel

MOST_KNOTS = 20  # more distinct times are no schedule of visits
ROWS_PER_KNOT = 5  # when times are too many, or too rarely repeated, for a knot each
BLOCK_CELLS = 65_536  # a block of this many numbers stays in the processor's cache
LEVEL = "level"
LINE = ["intercept", "slope"]  # the paper's summaries


@dataclass(frozen=True, eq=False)
class TimeTrend:
    """Piecewise linear and level beyond its outer knots, or one straight line."""

    knots: np.ndarray
    linear: bool
    scheduled: bool = True  # whether each knot is a time point of the study

    @property
    def names(self) -> list[str]:
        """The coefficients of a piecewise trend are its heights above the first knot."""
        return ["time" if self.linear else f"time={label}" for label in self._labels[1:]]

    @property
    def _labels(self) -> list[str]:
        """The knots, with enough digits to tell them apart."""
        spellings = ([f"{knot:.{digits}g}" for knot in self.knots] for digits in range(6, 18))
        return next(labels for labels in spellings if len(set(labels)) == len(labels))

    def columns(self, time: np.ndarray) -> np.ndarray:
        """rows x terms, without the intercept."""
        hats = np.eye(len(self.knots))[1:]
        terms = [time if self.linear else np.interp(time, self.knots, hat) for hat in hats]
        return np.reshape(terms, (len(hats), len(time))).T

    def shapes(self) -> dict[str, np.ndarray]:
        """The forms that a response may take, as heights at the knots, the broadest first."""
        knots, labels, hats = self.knots, self._labels, np.eye(len(self.knots))
        shapes = {"trend": (knots - knots[0]) / np.ptp(knots)} if len(knots) > 1 else {}
        if len(knots) > 3:
            shapes["rise and fall"] = 1 - np.linspace(-1, 1, len(knots)) ** 2
        if len(knots) < 3:
            return shapes
        if self.scheduled:
            peaks = {f"at {label}": hat for label, hat in zip(labels, hats, strict=True)}
        else:  # irregular visits scatter around their plan, over two knots or so
            pairs = range(len(knots) - 1)
            peaks = {f"from {labels[k]} to {labels[k + 1]}": hats[k] + hats[k + 1] for k in pairs}
        first, *later = peaks
        return (
            shapes | {"since the start": 1 - peaks[first]} | {name: peaks[name] for name in later}
        )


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

    def trend(self, time: np.ndarray) -> TimeTrend:
        times = np.unique(time)
        count = min(len(times), 2 if self.linear else self.most_knots)
        places = np.linspace(0, len(times) - 1, count).round().astype(int)
        knots = times[places]
        if not self.replicated and len(times) > count + 1:
            # A saved model holds its knots, so none may be one person's exact age.
            lower = np.minimum(places, len(times) - 2)
            knots = np.unique((times[lower] + times[lower + 1]) / 2)
        return TimeTrend(knots, self.linear, count == len(times))

    def strata(self, time: np.ndarray) -> np.ndarray:
        """Numbers the rows that may swap targets: time points, or runs of neighbouring times."""
        if self.replicated:
            return np.unique(time, return_inverse=True)[1]
        return np.searchsorted(np.sort(time), time) // ROWS_PER_KNOT


class Courses:
    """Summaries of each subject's course, as weighted sums of its rows.

    Besides the level and the paper's line there is a score for each shape: the sum, over the
    subject's visits, of the feature times the centred shape. A subject whose visits say little
    about a shape has a score near 0, and so no leverage.
    """

    def __init__(self, subjects: np.ndarray, time: np.ndarray, trend: TimeTrend) -> None:
        _, self.first, self.subjects = np.unique(subjects, return_index=True, return_inverse=True)
        self.time, self.trend = time, trend
        self.visits = np.bincount(self.subjects)

    def totals(self, columns: np.ndarray) -> np.ndarray:
        """The sum of each subject's rows."""
        totals = np.zeros((len(self.visits), *columns.shape[1:]))
        np.add.at(totals, self.subjects, columns)
        return totals

    def centre(self, columns: np.ndarray) -> np.ndarray:
        """Each column less its subject's mean; exactly 0 where it does not change."""
        changes = columns - columns[self.first][self.subjects]
        return changes - (self.totals(changes).T / self.visits).T[self.subjects]

    def scaled_shapes(self) -> dict[str, np.ndarray]:
        """The shapes that these visits can show, scaled so that a score estimates their height."""
        scaled = {}
        for name, heights in self.trend.shapes().items():
            centred = self.centre(np.interp(self.time, self.trend.knots, heights))
            if information := centred @ centred / len(self.visits):
                scaled[name] = heights / information
        return scaled

    def weights(self, summary: str, shapes: dict[str, np.ndarray]) -> np.ndarray:
        """Each row's weight in its subject's summary."""
        if summary in shapes:
            return self.centre(np.interp(self.time, self.trend.knots, shapes[summary]))
        mean = 1 / self.visits[self.subjects]
        if summary == LEVEL:
            return mean
        offsets = self.centre(self.time)
        spread = self.totals(offsets**2)
        slope = offsets / np.where(spread > 0, spread, 1)[self.subjects]
        return slope if summary == "slope" else mean - (self.time - offsets) * slope

    def common_trend(self, values: np.ndarray) -> np.ndarray:
        """trend terms x features, fitted within subjects so that missed visits do not tilt it."""
        return np.linalg.pinv(self.centre(self.trend.columns(self.time)), 1e-10) @ values

    def summarise(
        self, values: np.ndarray, common: np.ndarray, summaries: list[str], shapes: dict
    ) -> np.ndarray:
        """features x summaries x subjects, of the rows x features `values` less `common`."""
        weights = np.array([self.weights(summary, shapes) for summary in summaries])
        on_trend = self.trend.columns(self.time)
        out = np.empty((values.shape[1], len(summaries), len(self.visits)))
        step = max(BLOCK_CELLS // len(values), 16)
        for start in range(0, len(out), step):
            part = slice(start, start + step)
            sizes = np.einsum("rf,rf->f", values[:, part], values[:, part])
            left = np.subtract(values[:, part], on_trend @ common[:, part], order="C")
            _summarise(left, sizes, weights, self.subjects, out[part])
        return out


@kernel
def _summarise(
    values: np.ndarray,
    sizes: np.ndarray,
    weights: np.ndarray,
    subjects: np.ndarray,
    out: np.ndarray,
) -> None:
    """A summary that holds only rounding error is set to 0, since scaling would blow it up."""
    count = values.shape[1]
    totals, squares = np.empty((out.shape[2], count)), np.empty(count)
    for summary in range(len(weights)):
        totals.fill(0.0)
        squares.fill(0.0)
        gain = 0.0
        for row in range(len(values)):
            weight, subject = weights[summary, row], subjects[row]
            gain += weight**2
            for feature in range(count):
                totals[subject, feature] += weight * values[row, feature]
        for subject in range(len(totals)):
            for feature in range(count):
                squares[feature] += totals[subject, feature] ** 2
        for feature in range(count):
            is_real = squares[feature] > 1e-24 * gain * sizes[feature]
            for subject in range(len(totals)):
                out[feature, summary, subject] = totals[subject, feature] * is_real
