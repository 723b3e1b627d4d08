"""Tests between two methods that were scored on the same cases."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from markersift.evidence.resampling import batches

ARRANGEMENTS = 9999  # a p-value near 0.05 then has a standard error of 0.003


def paired_permutation_test(first: ArrayLike, second: ArrayLike, *, seed: int = 0) -> float:
    """The two-sided p-value of the paired permutation t-test; exact for up to 13 pairs.

    Swapping within pairs leaves the sum of squared differences alone, so the mean difference
    orders the arrangements as t does. With m pairs the p-value is at least 2 / 2^m.
    """
    differences = np.subtract(first, second, dtype=float)
    if len(differences) < 2:
        return 1.0
    # Swapping some pairs lowers the sum of the differences by twice the sum of theirs.
    swapped = _swapped_sums(differences, np.random.default_rng(seed))
    rounding = 1e-12 * np.abs(differences).sum()
    tail = min(np.mean(swapped >= -rounding), np.mean(swapped <= rounding))
    return min(2 * float(tail), 1.0)


def _swapped_sums(differences: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The sum over the swapped pairs in each arrangement, the real one included."""
    pairs = len(differences)
    if pairs <= np.log2(ARRANGEMENTS):
        return np.array(list(product([0, 1], repeat=pairs))) @ differences
    sums = [np.zeros(1)]
    for draws in batches(ARRANGEMENTS, pairs):
        is_swapped = rng.integers(2**32, size=(draws, pairs), dtype=np.uint32) % 2 == 0
        sums.append(is_swapped @ differences)
    return np.concatenate(sums)


def wins_test(wins: int, losses: int) -> float:
    """The one-sided z-test that wins are more common than losses. Ties count as neither."""
    decided = wins + losses
    return float(special.ndtr((losses - wins) / np.sqrt(decided))) if decided else 1.0
