"""Folds, bootstrap draws and subsamples that keep a subject's rows together."""

import numpy as np

from markersift.core.checks import check_number
from markersift.core.design import renumber
from markersift.core.study import Study

Fold = tuple[np.ndarray, np.ndarray]

CELLS_AT_ONCE = 1_000_000  # of draws x units; this bounds memory, and changes no result


def _shuffled_units(
    units: np.ndarray, strata: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's unit as 0..K-1, and the units stratum by stratum, in random order within each."""
    codes = renumber(units)
    order = rng.permutation(codes.max() + 1)
    if strata is not None:
        typical = np.bincount(codes, renumber(strata)) / np.bincount(codes)
        order = order[np.argsort(typical[order], kind="stable")]
    return codes, order


def unit_folds(
    units: np.ndarray, folds: int, rng: np.random.Generator, strata: np.ndarray | None = None
) -> list[Fold]:
    """(training rows, held-out rows) for each fold; fewer folds if there are fewer units.

    `units` and `strata` have a value per row. Units are dealt out like cards, one stratum after
    another, so strata with fewer members than folds are spread too.
    """
    check_number("folds", folds, 2, whole=True)
    codes, order = _shuffled_units(units, strata, rng)
    fold_of_row = (np.argsort(order) % folds)[codes]
    return [
        (np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in range(min(folds, len(order)))
    ]


def subsample_rows(
    units: np.ndarray, share: float, rng: np.random.Generator, strata: np.ndarray | None = None
) -> np.ndarray:
    """The rows of a random `share` of the units, taken evenly from the strata."""
    codes, order = _shuffled_units(units, strata, rng)
    steps = np.floor(rng.random() + share * np.arange(len(order) + 1))
    return np.flatnonzero(np.isin(codes, order[np.diff(steps) > 0]))


def batches(draws: int, units: int) -> list[int]:
    """How many of the `draws` to make at a time, if each has a value for all `units`."""
    most = max(CELLS_AT_ONCE // units, 1)
    return [min(most, draws - done) for done in range(0, draws, most)]


def bootstrap_counts(units: int, draws: int, rng: np.random.Generator) -> np.ndarray:
    """draws x units: how often each unit occurs in each bootstrap sample."""
    picks = rng.integers(units, size=(draws, units)) + units * np.arange(draws)[:, None]
    return np.bincount(picks.ravel(), minlength=draws * units).reshape(draws, units)


def _balance(study: Study) -> np.ndarray:
    """Strata of the outcome, and within those of time."""
    design = study.design
    return renumber(np.column_stack([study.outcome.strata(design.target), design.time_strata]))


def study_folds(study: Study, folds: int, rng: np.random.Generator) -> list[Fold]:
    """Folds that never split a subject, a block or copies, balanced for classes and then time."""
    return unit_folds(study.design.groups, folds, rng, _balance(study))


def resample(study: Study, share: float | None, rng: np.random.Generator) -> np.ndarray:
    """The rows of a `share` of the independent groups; with None, of a bootstrap sample of them."""
    groups = renumber(study.design.groups)
    if share is not None:
        return subsample_rows(groups, share, rng, _balance(study))
    return np.repeat(np.arange(len(groups)), bootstrap_counts(groups.max() + 1, 1, rng)[0][groups])
