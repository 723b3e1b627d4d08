"""Brodeur's selector: events more frequent than the most frequent of purely random ones."""

import re

import numpy as np
from scipy.special import bdtr

from markersift.core.checks import InputError, name_some
from markersift.trees.counts import Counts, ratio
from markersift.trees.selectors.registry import Verdict, selector

LEVEL = 0.95  # the paper's
# The p and q arms in megabases, from the UCSC cytoband table of the human assembly hg19.
ARM_LENGTHS = {
    "1": (125, 124), "2": (93, 150), "3": (91, 107), "4": (50, 141), "5": (48, 133),
    "6": (61, 110), "7": (60, 99), "8": (46, 101), "9": (49, 92), "10": (40, 95),
    "11": (54, 81), "12": (36, 98), "13": (18, 97), "14": (18, 90), "15": (19, 84),
    "16": (37, 54), "17": (24, 57), "18": (17, 61), "19": (26, 33), "20": (28, 36),
    "21": (13, 35), "22": (15, 37), "x": (61, 95), "y": (12, 47),
}  # fmt: skip
_CHANGE = r"(?:[-+\u2212\s_.]|gain|loss|amp|del)*"
_ARM = re.compile(rf"{_CHANGE}(?:chr)?(1\d|2[0-2]|[1-9xy])([pq]?){_CHANGE}")


@selector()
def brod(counts: Counts) -> Verdict:
    """Keep an event that reaches the 95% point of the largest frequency of random events."""
    return _against_chance(counts, np.ones(len(counts.names)), "")


@selector()
def brod_arms(counts: Counts) -> Verdict:
    """`brod` for events named like 7p+ or -10q, whose chance grows with the length of the arm."""
    matches = {name: _ARM.fullmatch(str(name).lower()) for name in counts.names}
    arms = [match.groups() for match in matches.values() if match]
    if len(arms) < len(matches):
        others = name_some(name for name, match in matches.items() if not match)
        raise InputError(
            f"The method 'brod_arms' needs events named after chromosome arms, like '7p+' or "
            f"'-10q', not {others}. Rename or remove those columns, or use 'brod'."
        )
    lengths = np.array(
        [ARM_LENGTHS[n]["pq".index(arm)] if arm else sum(ARM_LENGTHS[n]) for n, arm in arms]
    )
    return _against_chance(counts, lengths / lengths.mean(), " per arm of mean length")


def _against_chance(counts: Counts, lengths: np.ndarray, unit: str) -> Verdict:
    """Under the null, each cell is an independent draw whose rate is proportional to length.

    The largest normalised frequency then has a product of binomials as its distribution
    function, so its 95% point needs a bisection and no simulation.
    """
    carriers, samples = counts.both.diagonal(), counts.total.diagonal().astype(int)
    exposure = samples * lengths
    rates = np.minimum(lengths * carriers.sum() / max(exposure.sum(), 1e-9), 1)
    low, high = 0.0, 1 / lengths.min()
    while high - low > 0.01 / max(exposure.max(), 1) ** 2:  # finer than two frequencies differ
        middle = (low + high) / 2
        if bdtr(np.minimum(np.floor(middle * exposure), samples), samples, rates).prod() >= LEVEL:
            high = middle
        else:
            low = middle
    threshold = float(ratio(np.floor(high * exposure), exposure).max())
    share = ratio(carriers, exposure)

    def why(j: int) -> str:
        return f"in {share[j]:.1%} of samples{unit}; chance reaches {threshold:.1%}"

    return Verdict(share >= threshold, share, why, own_threshold=threshold)
