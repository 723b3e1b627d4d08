"""Leaks by repetition: rows that are copies of each other, and columns that are the target."""

import numpy as np

from markersift.core.design import renumber

FEWEST_RANKS = 15  # with fewer distinct values, some of many columns share their ranks by chance
COPY_LEVEL = 0.01  # the risk of taking any rows that agree by chance for copies


def row_fingerprints(values: np.ndarray) -> np.ndarray:
    """Each row's sum of z-scores, which no order of rows or columns and no change of unit moves."""
    means = values.mean(axis=0)
    variances = np.einsum("rf,rf->f", values, values) / len(values) - means**2
    is_constant = variances <= 1e-12 * means**2
    weights = 1 / np.sqrt(np.where(is_constant, np.inf, variances))
    return (values @ weights - means @ weights).round(6)  # rounding error must break no tie


def copied_rows(values: np.ndarray) -> list[np.ndarray]:
    """The sets of identical rows, other than those that a few coarse columns give by chance."""
    # Only copies project alike on a random direction, so sorting brings them together.
    shadows = values @ np.random.default_rng(0).random(values.shape[1])
    order = np.argsort(shadows)
    ordered = shadows[order]
    runs = np.cumsum(np.r_[False, np.diff(ordered) > 1e-12 * np.abs(ordered[1:])])
    suspects = np.sort(order[np.bincount(runs)[runs] > 1])
    sets: dict[bytes, list[int]] = {}
    for row in suspects:
        sets.setdefault(values[row].tobytes(), []).append(row)
    repeated = [rows for rows in sets.values() if len(rows) > 1 and values[rows[0]].any()]
    if not repeated:  # rows of zeros lack every marker, which makes them no copies
        return []
    sample, copies = values[:, :: values.shape[1] // 500 + 1], []
    first = sample[repeated[0][0]]
    like_first = np.count_nonzero(sample == first, axis=0)
    for rows in repeated:  # in sparse tables, few columns need counting again
        alike, differs = like_first.copy(), sample[rows[0]] != first
        alike[differs] = np.count_nonzero(sample[:, differs] == sample[rows[0], differs], axis=0)
        log_chance = np.log((alike - len(rows) + 0.05) / max(len(values) - len(rows), 1)).sum()
        if log_chance + 2 * np.log(len(values)) < np.log(COPY_LEVEL):
            copies.append(np.array(rows))
    return copies


def copies_of_target(values: np.ndarray, target: np.ndarray, *, categorical: bool) -> np.ndarray:
    """The columns that are `target` on another scale, or under other labels if it is classes."""
    order = np.argsort(target, kind="stable")
    suspects = np.arange(values.shape[1])
    for rows in (order[:: len(order) // 8 + 1], order):  # a few rows rule out most columns
        steps = np.diff(
            values[rows][:, suspects] if len(rows) < len(order) else values[:, suspects][rows],
            axis=0,
        )
        rises = np.diff(target[rows]) > 0
        moves = np.sign(steps[rises])
        follows = moves.all(axis=0) if categorical else np.abs(moves.sum(axis=0)) == rises.sum()
        suspects = suspects[follows & ~steps[~rises].any(axis=0)]
    if len(suspects) and not categorical and renumber(target).max() + 1 < FEWEST_RANKS:
        linear = [abs(np.corrcoef(values[:, column], target)[0, 1]) for column in suspects]
        return suspects[np.array(linear) > 1 - 1e-12]
    return suspects
