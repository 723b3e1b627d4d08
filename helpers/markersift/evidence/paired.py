"""Tests between two methods that were scored on the same cases."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


def paired_permutation_test(first: ArrayLike, second: ArrayLike, *, seed: int = 0) -> float:
    """The two-sided p-value of the paired permutation t-test; exact for up to 13 pairs.

    Swapping within pairs leaves the sum of squared differences alone, so the mean difference
    orders the arrangements as t does. With m pairs the p-value is at least 2 / 2^m.
    """
    from scipy import stats

    differences = np.subtract(first, second, dtype=float)
    if len(differences) < 2:
        return 1.0
    test = stats.permutation_test([differences], np.mean, permutation_type="samples", rng=seed)
    return float(test.pvalue)


def wins_test(wins: int, losses: int) -> float:
    """The one-sided z-test that wins are more common than losses. Ties count as neither."""
    decided = wins + losses
    return float(special.ndtr((losses - wins) / np.sqrt(decided))) if decided else 1.0
