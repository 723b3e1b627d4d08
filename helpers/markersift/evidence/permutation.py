"""Permutations that respect a study's design, and what is read off them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from markersift.core.basis import Basis
from markersift.core.study import Study
from markersift.core.terms import Rows, Terms
from markersift.evidence.parallel import map_tasks

UNITS_PER_STRATUM = 6  # are alike in their forced columns, and yet enough to rearrange


def permutation_p_value(observed: float, null: np.ndarray) -> float:
    """The share of arrangements, the observed one included, that score at least as high."""
    ties_count_against = null >= observed - 1e-9 * abs(observed)
    return float((1 + ties_count_against.sum()) / (1 + len(null)))


def permutation_threshold(null: np.ndarray, alpha: float) -> float:
    """The score that must be exceeded for a permutation p-value of `alpha` or less."""
    allowed = math.floor(alpha * (len(null) + 1) + 1e-9)
    return float(np.sort(null)[-allowed]) if allowed else math.inf


def permuted_targets(study: Study, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Coded targets, for `Study.with_target`, that keep the design and owe nothing to a feature.

    Units swap only with those whose forced columns predict a similar target.
    """
    design, outcome = study.design, study.outcome
    target, adjustment = design.unit_target, Terms.learn(study).adjustment(Rows.of(study))
    strata = None
    if study.forced:
        fitted = adjustment @ np.linalg.lstsq(adjustment, outcome.response(target, adjustment))[0]
        by_fit = np.unique(fitted[:, 0].round(9), return_inverse=True)[1]
        strata = np.searchsorted(np.sort(by_fit), by_fit) // UNITS_PER_STRATUM
    basis = Basis.spanning(adjustment.T, design.compared_blocks)
    drawn = design.rearrangements(count, rng, strata=strata, flips=not outcome.categorical)
    return [outcome.null_target(target, basis, *each) for each in zip(*drawn, strict=True)]


def _score_target(study: Study, statistic: Callable[[Study], Any], target: np.ndarray) -> Any:
    return statistic(study.with_target(target))


def permuted_statistics(
    study: Study, statistic: Callable[[Study], Any], count: int, *, seed: int = 0, jobs: int = 1
) -> list[Any]:
    """Any `statistic` of a study, for each of `count` permuted targets."""
    targets = permuted_targets(study, count, np.random.default_rng([seed, 1]))
    task = partial(_score_target, study, statistic)
    return map_tasks(task, targets, jobs=jobs, label="permutations")
