"""How far a measurement's values reach, judged from those that no slip of the pen can move.

Three averages of the sorted values stand for a column: a low one, a middle one and a high one.
Each side of the column is taken to fall off like a normal or a log-normal distribution through
them. All of it follows a change of unit or of zero, as from Celsius to Fahrenheit.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from markersift.core.blur import blur

FEWEST_PEOPLE = 5  # a number that a saved model holds is an average over at least so many
FEWEST_VALUES = 10  # fewer leave no low, middle and high average to tell apart
FEWEST_AVERAGED = 3  # a limit is made from all three averages, and so from more than five people
MOST_LONE = 2  # more values than this, far out on one side, are a tail, which may be the signal
MOST_CODES = 4  # so few distinct values are a yes or no, a genotype or a grade, and none is wild
OUTER_SHARE = 0.05  # of the values at each end enter no average, so that so many may be wrong
WINDOW_SHARE = 0.15  # of the values enter each average
FENCE_LEVEL = 0.002  # the chance that a normal column has a value beyond its fences
APART = 2  # a lone value is so many times as far out as the runners-up
GROSS_EXCESS = 10  # a value so many times as far out as its limit says nothing of the true one
NEW_REACH = 1.5  # times as far out as that may a new sample be, since other patients differ
REACH_BLUR = 0.4  # keeps that limit from giving the exact spread away
SPREAD_EFFICIENCY = 0.7  # of a spread from two averages, against the standard deviation
SKEW_ERROR = 2.0  # over the root of the count: a normal column's standard error of `_asymmetry`
MOST_ASYMMETRY = 20  # a column that is mostly at its floor has no spread below the middle


@dataclass(frozen=True, eq=False)
class Tail:
    """The upper tail of each row of `ordered`, which is columns x values in ascending order.

    The lower tail is the upper one of `mirrored()`.
    """

    ordered: np.ndarray
    sign: int = 1

    def mirrored(self) -> "Tail":
        """The tail of the negated values."""
        return Tail(self.ordered[:, ::-1], -self.sign)

    @property
    def count(self) -> int:
        return self.ordered.shape[1]

    def _average(self, start: int, stop: int) -> np.ndarray:
        return self.sign * self.ordered[:, start:stop].mean(axis=1)

    @cached_property
    def _low_window(self) -> tuple[int, int]:
        lone = min(MOST_LONE, self.count // FEWEST_VALUES)
        start = max(lone, round(OUTER_SHARE * self.count))
        return start, start + max(FEWEST_AVERAGED, round(WINDOW_SHARE * self.count))

    @cached_property
    def middle(self) -> np.ndarray:
        """The typical value."""
        start, stop = self._low_window
        beside = (self.count - (stop - start)) // 2
        return self._average(beside, self.count - beside)

    @cached_property
    def _below(self) -> np.ndarray:
        return self.middle - self._average(*self._low_window)

    @cached_property
    def _above(self) -> np.ndarray:
        start, stop = self._low_window
        return self._average(self.count - stop, self.count - start) - self.middle

    @cached_property
    def _window_score(self) -> float:
        """How many standard deviations the high average is above the middle, if all is normal."""
        ranks = np.arange(*self._low_window) + 1
        return -float(normal_score(ranks, self.count).mean())

    @cached_property
    def spread(self) -> np.ndarray:
        """A robust standard deviation. It is 0 if nearly all values are the same."""
        spread = (self._below + self._above) / (2 * self._window_score)
        return np.where(spread > 1e-12 * np.abs(self.middle), spread, 0)

    @cached_property
    def _asymmetry(self) -> np.ndarray:
        """The log of how much further the high average is from the middle than the low one."""
        least = (self._below + self._above) / (1 + MOST_ASYMMETRY)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.maximum(self._above, least) / np.maximum(self._below, least)
            return np.where(self.spread > 0, np.log(ratio), 0)

    @cached_property
    def skew(self) -> np.ndarray:
        """The standard deviation of the tail's logarithm; 0 for a normal or a shorter tail.

        What chance gives within two standard errors counts for nothing.
        """
        chance = 2 * SKEW_ERROR / math.sqrt(self.count)
        asymmetry = np.maximum(self._asymmetry, chance)
        return (asymmetry - chance**2 / asymmetry).round(12) / self._window_score

    @cached_property
    def origin(self) -> np.ndarray:
        """Where a skewed column starts: its distances from here are log-normal. Else NaN."""
        growth = np.expm1(self.skew * self._window_score)
        return self.middle - self._above / np.where(growth > 0, growth, np.nan)

    def at(self, score: float | np.ndarray) -> np.ndarray:
        """The value that lies `score` standard deviations out, on the log scale if it is skewed."""
        curved = self.origin + (self.middle - self.origin) * np.exp(self.skew * score)
        return np.where(self.skew > 0, curved, self.middle + score * self.spread)

    @cached_property
    def fence(self) -> np.ndarray:
        """The value that chance hardly ever passes. Student's t allows for the spread's error."""
        df = SPREAD_EFFICIENCY * (self.count - 2 * MOST_LONE)
        return self.at(-special.stdtrit(df, FENCE_LEVEL / (2 * self.count)))

    @property
    def expected_end(self) -> np.ndarray:
        """Where the highest of so many values is expected."""
        return self.at(normal_score(self.count, self.count))

    @cached_property
    def runners_up(self) -> np.ndarray:
        """The average of the highest values but those that may stand alone."""
        stop = self.count - MOST_LONE
        return self._average(stop - FEWEST_PEOPLE, stop)

    def passed_by(self, number: int, value: np.ndarray) -> np.ndarray:
        """Whether at least `number` values are above `value`."""
        return self.sign * self.ordered[:, -number] > value

    @property
    def is_long(self) -> np.ndarray:
        """Whether too many values pass the fence to be lone ones."""
        return self.passed_by(MOST_LONE + 1, self.fence)

    @cached_property
    def extreme(self) -> np.ndarray:
        """A value is extreme above this: past the fence, and far beyond the runners-up."""
        return np.maximum(self.fence, self.middle + APART * (self.runners_up - self.middle))

    @property
    def has_lone(self) -> np.ndarray:
        """Whether one or two values are extreme, with no tail that leads to them."""
        return self.passed_by(1, self.extreme) & ~self.is_long

    @cached_property
    def limit(self) -> np.ndarray:
        """The highest value that counts as measured.

        Lone extreme values are drawn in to where the tail would end without them. In a long tail,
        only what is extreme beyond it is.
        """
        drawn_in = np.maximum(self.expected_end, self.runners_up)
        reach = NEW_REACH * (1 + REACH_BLUR * blur(self._asymmetry))
        for_new_samples = self.middle + reach * (self.extreme - self.middle)
        cases = [self.has_lone, self.passed_by(1, self.extreme)]
        return np.select(cases, [drawn_in, self.extreme], for_new_samples)

    @property
    def slip(self) -> np.ndarray:
        """A value above this is taken for a slip of the pen."""
        return self.middle + GROSS_EXCESS * (self.limit - self.middle)

    @cached_property
    def is_measure(self) -> np.ndarray:
        """Whether a column holds measurements, and not codes or nearly one value throughout."""
        distinct = 1 + np.count_nonzero(self.ordered[:, 1:] != self.ordered[:, :-1], axis=1)
        return (distinct > MOST_CODES) & (self.spread > 0)


def normal_score(rank: np.ndarray | int, count: int) -> np.ndarray:
    """The expected value of a rank, from 1, among `count` standard normal values (Blom 1958)."""
    return special.ndtri((rank - 0.375) / (count + 0.25))
