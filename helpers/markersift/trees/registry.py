"""What a selector is: one decorated function from pair counts to a verdict on each event."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from markersift.trees.counts import Counts


@dataclass(frozen=True)
class Verdict:
    """A selector's answer, with an entry per event.

    `score` is in the units of the threshold, and `why(j)` words it for event j. If an event's
    score does not alone decide whether it passes, `steps` holds the thresholds worth trying.
    """

    kept: np.ndarray
    score: np.ndarray
    why: Callable[[int], str]
    steps: np.ndarray | None = None
    own_threshold: float | None = None


@dataclass(frozen=True)
class Selector:
    """A selector's function, and the thresholds that go with it; see `selector`."""

    judge: Callable[..., Verdict]
    recommended: tuple[float, ...]
    grid: tuple[float, ...]
    strictest: float
    most: int | None

    def apply(self, counts: Counts, threshold: float | None) -> Verdict:
        return self.judge(counts, threshold) if self.recommended else self.judge(counts)

    def choose(self, counts: Counts, verdict: Verdict, most: int | None = None) -> np.ndarray:
        """The events that passed and were ever seen, cut to the most frequent if there is a cap."""
        kept = verdict.kept & (counts.frequency > 0)
        return most_frequent(counts, kept, most or self.most) if self.most else kept


SELECTORS: dict[str, Selector] = {}
Judge = TypeVar("Judge", bound=Callable[..., Verdict])


def selector(
    *recommended: float,
    grid: tuple[float, ...] = (),
    strictest: float = 1.0,
    most: int | None = None,
) -> Callable[[Judge], Judge]:
    """Make a function `(counts[, threshold]) -> Verdict` a selection method under its own name.

    Parameters
    ----------
    *recommended : float
        The default threshold, then the one for frequent noise if it differs. With none, the
        function takes no threshold.
    grid : tuple of float
        The thresholds that the simulation compares; by default the recommended ones.
    strictest : float
        The end of the range from 0 to 1 at which the fewest events pass.
    most : int, optional
        If more events pass, only this many are kept: the most frequent.
    """

    def register(judge: Judge) -> Judge:
        entry = Selector(judge, recommended, grid or recommended, strictest, most)
        SELECTORS[judge.__name__] = entry
        return judge

    return register


def most_frequent(counts: Counts, kept: np.ndarray, most: int | None) -> np.ndarray:
    """The mask `kept`, cut to its `most` most frequent events."""
    order = np.argsort(-counts.frequency, kind="stable")
    cut = kept.copy()
    cut[order[kept[order]][most:]] = False
    return cut
