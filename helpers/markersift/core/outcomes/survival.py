"""Time to an event, with censoring, fitted by Cox regression with Efron's rule for ties."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from markersift.core.algebra import orthonormal
from markersift.core.checks import InputError, check_number, fold_name, name_some
from markersift.core.outcomes.base import Outcome
from markersift.core.outcomes.classes import SEPARATION_PRIOR
from markersift.core.outcomes.concordance import discordance
from markersift.core.outcomes.cox import RiskSets, fit_cox
from markersift.core.tails import FEWEST_PEOPLE

HAPPENED = {"1", "1.0", "true", "yes", "event", "dead", "died", "death", "deceased"}
CENSORED = {"0", "0.0", "false", "no", "censored", "alive", "living"}
# The baseline hazard is kept at these multiples of powers of ten, which are no patient's own times.
ROUND_TIMES = (1, 1.2, 1.5, 1.8, 2, 2.4, 3, 3.6, 4, 4.8, 5, 6, 7, 8, 9)
GRID_POINTS = 3 * len(ROUND_TIMES)


def event_indicator(event: pd.Series) -> np.ndarray:
    """1 where the event happened and 0 where follow-up ended without it."""
    words = event.astype(str).map(fold_name).str.split(":").str[0]  # cBioPortal has 1:DECEASED
    if not words.isin(HAPPENED | CENSORED).all():
        raise InputError(
            f"The event {event.name!r} holds {name_some(event.unique())}. Code it as 1 where the "
            "event happened and 0 where follow-up ended without it (or yes and no, dead and alive)."
        )
    return words.isin(HAPPENED).to_numpy(dtype=float)


@dataclass(frozen=True)
class Survival(Outcome):
    """The coded target has two columns, time and event. The score is the log relative hazard.

    `hazard` is the cumulative hazard of a unit whose score is 0, at the times in `grid`.
    """

    kind = "survival"
    metric = "C-index"
    regression = "Cox"
    ratio = "hazard ratio"

    grid: list[float] = field(default_factory=list)
    hazard: list[float] = field(default_factory=list)

    def code(self, y: pd.Series, event: pd.Series | None) -> np.ndarray:
        if event is None:
            raise InputError(f"{y.name!r} is a time of follow-up. Name its `event` column too.")
        times = pd.to_numeric(y.astype(object), errors="coerce").to_numpy(dtype=float)
        if (bad := ~(times >= 0)).any():
            raise InputError(
                f"With an event, {y.name!r} is the time of follow-up and must be a number of at "
                f"least 0. It is {name_some(y[bad], 1)} for sample {name_some(y.index[bad][:1])}."
            )
        if np.isin(times, (0, 1)).all():
            raise InputError(
                f"{y.name!r} holds only 0 and 1. The target must be the time of follow-up, and "
                "`event` the column that says whether it ended in the event."
            )
        happened = event_indicator(event)
        if not happened.any():
            raise InputError(f"{event.name!r} records no event, so risks cannot be compared.")
        return np.column_stack([times, happened])

    def decode(self, target: np.ndarray) -> tuple[Any, Any]:
        return target[:, 0], target[:, 1].astype(int)

    def strata(self, target: np.ndarray) -> np.ndarray:
        return target[:, 1].astype(np.intp)

    def contrasts(self) -> list[str]:
        return ["per excess event"]

    def response(self, target: np.ndarray, adjustment: np.ndarray) -> np.ndarray:
        """Martingale residuals: each unit's event, less what the adjustment alone expects."""
        matrix = _standardised(adjustment)
        linear = matrix @ self.fit(matrix, target)[0][:, 0]
        return self.derivatives(linear, target)[0][:, None]

    def fit(self, matrix: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, bool]:
        """A Cox model has no intercept, so the first coefficient is 0."""
        risk_sets = RiskSets(target)
        fitted, finite = fit_cox(matrix[:, 1:], risk_sets, ridge=0.0)
        if not finite:
            fitted, _ = fit_cox(matrix[:, 1:], risk_sets, ridge=1 / SEPARATION_PRIOR**2)
        return np.append(0.0, fitted)[:, None], not finite

    def maximise(self, matrix: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
        columns, risk_sets = _standardised(matrix)[:, 1:], RiskSets(target)
        linear = columns @ fit_cox(columns, risk_sets, ridge=0.0)[0]
        return linear, risk_sets.deviances(linear).sum()

    def derivatives(self, linear: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The information is that of the matching Poisson model: the expected number of events."""
        expected = RiskSets(target).expected(linear)
        return target[:, 1] - expected, expected

    def calibrated(self, scores: np.ndarray, target: np.ndarray) -> Self:
        longest = target[:, 0].max()
        powers = int(np.floor(np.log10(longest))) + np.arange(-3, 2)
        times = np.array([float(f"{step}e{power}") for power in powers for step in ROUND_TIMES])
        grid = np.append(0.0, times[: np.searchsorted(times, longest) + 1][-GRID_POINTS:])
        risk_sets = RiskSets(target)
        knots = grid[_shared_steps(np.searchsorted(risk_sets.case_times, grid, "right"))]
        hazard = np.interp(grid, knots, risk_sets.baseline_hazard(scores[:, 0], knots))
        return replace(self, grid=grid.tolist(), hazard=hazard.tolist())

    def survival(self, scores: np.ndarray, at: Any) -> pd.DataFrame:
        times = list(at) if pd.api.types.is_list_like(at) else [at]
        for time in times:
            check_number(
                f"`at`, a time within the follow-up {self.name!r},", time, 0, self.grid[-1]
            )
        hazards = np.exp(scores) * np.interp(times, self.grid, self.hazard)
        return pd.DataFrame(np.exp(-hazards), columns=times)

    def losses(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        return discordance(scores[:, 0], target, np.zeros(len(target)))

    def smooth_losses(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Each unit's part in the deviance of the partial likelihood."""
        risk_sets, linear = RiskSets(target), scores[:, 0]
        return risk_sets.deviances(linear) + 2 * (risk_sets.expected(linear) - target[:, 1])

    def in_metric(self, loss: Any) -> Any:
        return 1 - loss

    def refit(self, matrix: pd.DataFrame, target: np.ndarray) -> Any:
        import statsmodels.api as sm

        times = pd.Series(target[:, 0], matrix.index, name=self.name)
        return sm.PHReg(times, matrix.iloc[:, 1:], status=target[:, 1], ties="efron").fit()

    def describe_coefficients(self) -> str:
        return (
            "Coefficients are log hazard ratios for one unit of each term: positive means an "
            "earlier event. The intercept only centres the risk score."
        )


def _shared_steps(events: np.ndarray) -> list[int]:
    """Of a grid with so many events by each time, the places between which five or more happen.

    A step of the baseline hazard that one person made would tell when that person's event was.
    """
    first = max(int(np.argmax(events > 0)) - 1, 0)
    last = int(np.argmax(events == events[-1]))
    places = [first]
    for place in range(first + 1, last):
        since, to_come = events[place] - events[places[-1]], events[-1] - events[place]
        if min(since, to_come) >= FEWEST_PEOPLE:
            places.append(place)
    return [*places, last]


def _standardised(matrix: np.ndarray) -> np.ndarray:
    """A constant, then uncorrelated columns with variance 1 that span the same models."""
    return orthonormal(np.vstack([np.ones(len(matrix)), matrix.T])).T * np.sqrt(len(matrix))
