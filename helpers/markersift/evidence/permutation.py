"""Permutations that respect a study's design, and what is read off them."""

import math

import numpy as np


def permutation_p_value(observed: float, null: np.ndarray) -> float:
    """The share of arrangements, the observed one included, that score at least as high."""
    ties_count_against = null >= observed - 1e-9 * abs(observed)
    return float((1 + ties_count_against.sum()) / (1 + len(null)))


def permutation_threshold(null: np.ndarray, alpha: float) -> float:
    """The score that must be exceeded for a permutation p-value of `alpha` or less."""
    allowed = math.floor(alpha * (len(null) + 1) + 1e-9)
    return float(np.sort(null)[-allowed]) if allowed else math.inf


def shuffle_within(strata: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """count x rows: row orders that move each row only within its stratum."""
    codes = np.unique(strata, return_inverse=True)[1]
    orders = np.empty((count, len(codes)), dtype=np.intp)
    orders[:, np.argsort(codes, kind="stable")] = np.argsort(codes + rng.random(orders.shape))
    return orders
