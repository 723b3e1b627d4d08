"""From rows to model terms: the adjustment that every model has, and the features' columns."""

from dataclasses import dataclass

import numpy as np

from markersift.temporal.design import Design, Rows
from markersift.temporal.timing import TimeCurve, Visits


@dataclass(frozen=True, eq=False)
class Terms:
    """The columns of a model. What they learn comes from the training rows alone.

    In the static-longitudinal scenario the units are subjects, and a feature is the intercept and
    slope of each subject's line. The bend that all subjects share is taken out first; otherwise
    a missed visit would tilt the line. A subject seen at one time gets the common slope.
    """

    curve: TimeCurve
    by_subject: bool
    forced_names: list[str]
    forced_varies: np.ndarray
    features: np.ndarray | None = None  # None stands for all
    trend: np.ndarray | None = None  # (curve terms, time, 1) x features: the shared bend

    @classmethod
    def learn(cls, design: Design, features: np.ndarray | None = None) -> "Terms":
        rows = design.rows
        curve = design.time_rule.curve(rows.time)
        varies = np.zeros(rows.forced.shape[1], dtype=bool)
        trend = None
        if design.uses_trajectories:
            visits = rows.visits
            if not visits.seen_once.all():
                varies = np.diff(rows.forced, axis=0)[np.diff(rows.subject) == 0].any(axis=0)
                weights = _bend_map(curve, rows.time, visits)
                trend = np.hstack([weights @ block for block in rows.blocks(features)])
        return cls(curve, design.uses_trajectories, design.forced_names, varies, features, trend)

    @property
    def adjustment_names(self) -> list[str]:
        if not self.by_subject:
            return ["intercept", *self.curve.names, *self.forced_names]
        varying = np.array(self.forced_names, dtype=str)[self.forced_varies]
        return ["intercept", *self.forced_names, *(f"{name} (slope)" for name in varying)]

    def feature_names(self, names: list) -> list:
        if self.trend is None:
            return names
        return [f"{name} ({part})" for name in names for part in ("intercept", "slope")]

    def adjustment(self, rows: Rows) -> np.ndarray:
        """units x terms: the intercept, the time curve and the forced columns."""
        if self.by_subject:
            visits = rows.visits
            parts = [visits.mean @ rows.forced, visits.slope @ rows.forced[:, self.forced_varies]]
        else:
            parts = [self.curve.columns(rows.time), rows.forced]
        return np.column_stack([np.ones(len(parts[0])), *parts])

    def feature_columns(self, rows: Rows) -> np.ndarray:
        """A new features x width x units array; the width is 2 for lines and otherwise 1."""
        if not self.by_subject:
            return rows.gather(self.features)[:, None, :]
        visits = rows.visits
        if self.trend is None:
            means = [(visits.mean @ block).T for block in rows.blocks(self.features)]
            return np.ascontiguousarray(np.vstack(means)[:, None, :])
        bend = np.column_stack([self.curve.columns(rows.time), rows.time, np.ones(len(rows.time))])
        lines, start = np.empty((self.trend.shape[1], 2, len(visits.mean_time))), 0
        for block in rows.blocks(self.features):
            part = slice(start, start := start + block.shape[1])
            straight = block - bend @ self.trend[:, part]
            slope = visits.slope @ straight
            slope[visits.seen_once] = -self.trend[-2, part]
            lines[part, 0] = (visits.mean @ straight - slope * visits.mean_time[:, None]).T
            lines[part, 1] = slope.T
        return lines

    def matrix(self, rows: Rows) -> np.ndarray:
        """units x terms: the adjustment, then the features."""
        columns = self.feature_columns(rows)
        return np.hstack([self.adjustment(rows), columns.reshape(-1, columns.shape[2]).T])


def _bend_map(curve: TimeCurve, time: np.ndarray, visits: Visits) -> np.ndarray:
    """Maps a feature to its curve minus its line, both fitted within subjects, centred."""
    shape = np.column_stack([curve.columns(time), time])
    centred = visits.centre(shape)
    weights = np.vstack([np.linalg.pinv(centred[:, :-1], 1e-10), -np.linalg.pinv(centred[:, -1:])])
    return np.vstack([weights, -shape.mean(axis=0) @ weights])
