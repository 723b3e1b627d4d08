"""Honest estimates of a fitted model's loss on new subjects, from held-out losses."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from markersift.core.design import renumber
from markersift.core.outcomes import Numeric, Outcome
from markersift.evidence.crossvalidation import HeldOut
from markersift.evidence.resampling import batches, bootstrap_counts

TAIL = 0.025  # intervals are at 95%
DRAWS = 1000  # of the bootstrap: 25 then lie beyond each end, and the seed hardly matters
RANDOM_RANKING = 0.5  # the share of pairs that a useless risk score puts in the wrong order
# In a small study the final model may have found what its folds missed. Its loss can be lower by
# this many times (held-out loss - training loss) / sqrt(subjects). The value is from simulations.
LUCK = 3.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """The mean loss of the best setting (ties go to the first), corrected for that choice."""

    best: int
    uncorrected: float
    loss: float
    low: float
    high: float
    group_losses: np.ndarray  # corrected too, for paired tests


class TrainingLoss(NamedTuple):
    """The mean loss of models on the rows that they were fitted to."""

    final: float  # of the model of all rows
    in_folds: float  # of the folds' models


def of_final_model(training: HeldOut) -> np.ndarray:
    """Which units of a `HeldOut.training` are the final model's."""
    return training.folds == training.folds.max()


def highest_loss(outcome: Outcome) -> float:
    """A squared error has no limit. Other losses are shares, of units or of pairs."""
    return np.inf if isinstance(outcome, Numeric) else 1.0


def estimate(held_out: HeldOut, *, paper: bool = False, seed: int = 0) -> Estimate:
    """A selector's mean loss on new subjects, corrected for tuning, with a 95% interval."""
    found = _as_published(held_out) if paper else _by_bootstrap(held_out, seed)
    # Both corrections are linear in the losses, so they can overshoot what a loss can be.
    ends = [found.low, found.loss, found.high]
    low, loss, high = np.clip(ends, 0, highest_loss(held_out.outcome))
    return replace(found, loss=loss, low=low, high=high)


def _by_bootstrap(held_out: HeldOut, seed: int) -> Estimate:
    groups, means = renumber(held_out.groups), held_out.losses.mean(axis=0)
    losses, best, drawn = held_out.losses[:, 0], int(means.argmin()), np.empty(0)
    if len(means) > 1:
        losses, drawn = _bootstrap_correction(held_out.losses, groups, np.random.default_rng(seed))
    training = None
    if held_out.training:
        own, is_final = held_out.training.losses[:, best], of_final_model(held_out.training)
        training = TrainingLoss(own[is_final].mean(), own[~is_final].mean())
    ends = [*drawn, *interval(held_out, losses, training, worst=_worst_loss(held_out))]
    group_losses = np.bincount(groups, losses) / np.bincount(groups)
    return Estimate(best, means[best], losses.mean(), min(ends), max(ends), group_losses)


def _group_totals(losses: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    totals = np.zeros((len(sizes), losses.shape[1]))
    np.add.at(totals, codes, losses)
    return totals, sizes


def tibshirani_correction(losses: np.ndarray, folds: np.ndarray) -> Estimate:
    """Add the best setting's mean regret in the folds (Tibshirani and Tibshirani 2009).

    The interval is Student's, over the folds.
    """
    totals, sizes = _group_totals(losses, folds)
    means = totals / sizes[:, None]
    best = int(means.mean(axis=0).argmin())
    corrected = 2 * means[:, best] - means.min(axis=1)
    loss, count = corrected.mean(), len(corrected)
    margin = special.stdtrit(count - 1, 1 - TAIL) * corrected.std(ddof=1) / np.sqrt(count)
    return Estimate(best, means[:, best].mean(), loss, loss - margin, loss + margin, corrected)


def _as_published(held_out: HeldOut) -> Estimate:
    """An error rate's interval is at least the exact one: perfect folds show no spread."""
    found = tibshirani_correction(held_out.losses, held_out.folds)
    if not held_out.outcome.categorical:
        return found
    rate, trials = min(found.loss, 1.0), len(held_out.losses)
    low, high = map(float, exact_interval(rate * trials, trials - rate * trials))
    return replace(found, low=min(low, found.low), high=max(high, found.high))


def _bootstrap_correction(
    losses: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's loss by BBC-CV (Tsamardinos, Greasidou and Borboudakis 2018), and its interval.

    Each draw of whole groups picks its best setting, which is scored on the groups left out.
    """
    totals, sizes = _group_totals(losses, groups)
    settings, scored = losses.shape[1], []
    wins = np.zeros((len(sizes), settings))  # in the draws that leave each group out
    for draws in batches(DRAWS, len(sizes)):
        counts = bootstrap_counts(len(sizes), draws, rng)
        counts = counts[(counts == 0).any(axis=1)]
        left_out, winners = counts == 0, (counts @ totals).argmin(axis=1)
        scored.append((totals.T[winners] * left_out).sum(axis=1) / (left_out @ sizes))
        wins += left_out.T @ np.eye(settings)[winners]
    shares = wins / wins.sum(axis=1, keepdims=True)
    ends = np.quantile(np.concatenate(scored), [TAIL, 1 - TAIL])
    return (losses * shares[groups]).sum(axis=1), ends


def exact_interval(hits: Any, misses: Any, tail: float = TAIL) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson's interval for a proportion."""
    low = np.where(hits > 0, special.betaincinv(hits, misses + 1, tail), 0.0)
    return low, np.where(misses > 0, special.betaincinv(hits + 1, misses, 1 - tail), 1.0)


def _worst_loss(held_out: HeldOut) -> float:
    """A squared error has no limit, a class can be wrong, and a risk can be ranked at random."""
    if isinstance(held_out.outcome, Numeric):
        return np.inf
    return 1.0 if held_out.outcome.categorical else RANDOM_RANKING


def mean_variance(losses: np.ndarray, groups: np.ndarray) -> float:
    """The variance of the mean loss when whole groups are resampled. Repeats add no groups."""
    deviations = np.bincount(groups, losses - losses.mean())
    return float(deviations @ deviations) / len(losses) ** 2


def fold_variance(held_out: HeldOut, losses: np.ndarray) -> float:
    """What the differences between the folds' models add to the variance of the mean loss."""
    means = pd.Series(losses).groupby(held_out.folds).mean().dropna()
    folds_in_a_split = (held_out.folds.max() + 1) * len(np.unique(held_out.rows)) / len(losses)
    return float(means.var() / folds_in_a_split) if len(means) > 1 else 0.0


def interval(
    held_out: HeldOut, losses: np.ndarray, training: TrainingLoss | None, *, worst: float
) -> tuple[float, float]:
    """The 95% interval of the final model's mean loss, given a loss for each held-out unit.

    Units whose loss is NaN do not count. `training` is the same loss for `held_out.training`.
    Each end imagines one more group, with no loss or with the `worst`, so that a perfect score
    keeps some doubt. For independent errors in one fold this is Clopper and Pearson's interval.
    """
    counts = ~np.isnan(losses)
    own, groups = losses[counts], renumber(held_out.groups[counts])
    mean, size = float(own.mean()), groups.max() + 1
    variance, between = mean_variance(own, groups), fold_variance(held_out, losses)
    lowest, highest = _final_loss(held_out, mean, training)
    if worst == np.inf:
        largest = (np.bincount(groups, own) / np.bincount(groups)).max()
        shifted, spread = _with_one_more(mean, variance, size, largest)
        if mean <= 0:
            return 0.0, 0.0
        student = special.stdtrit(size - 1, 1 - TAIL)  # on the log scale, as the losses are skewed
        low = lowest * np.exp(-student * np.sqrt(variance + between) / mean)
        high = highest * shifted / mean * np.exp(student * np.sqrt(spread + between) / shifted)
        return float(low), float(high)
    if worst < 1:  # a ranking is as sure as its rarer kind of unit allows
        size = min(size, _rarest(held_out))
        worst = min(worst + 1 / size, 1)  # a handful may be ranked perfectly by chance
    ends = []
    for centre, extra, tail in [(lowest, 0.0, TAIL), (highest, max(worst, mean), 1 - TAIL)]:
        shifted, spread = _with_one_more(mean, variance, size, extra)
        trials = max(shifted * (1 - shifted) / (spread + between + 1e-300) - 1, 1)
        centre = min((size * centre + extra) / (size + 1), 1)
        is_open = 0 < centre < 1 and spread > 0
        beta = special.betaincinv(centre * trials, (1 - centre) * trials, tail)
        ends.append(float(beta if is_open else centre))
    return min(ends[0], mean), max(ends[1], mean)


def _rarest(held_out: HeldOut) -> int:
    """The number of units in the smallest class, or with an event."""
    once = np.unique(held_out.rows, return_index=True)[1]
    sizes = np.bincount(held_out.outcome.strata(held_out.target[once]), minlength=2)
    return max(int(sizes[sizes > 0].min() if held_out.outcome.categorical else sizes[1]), 1)


def _with_one_more(mean: float, variance: float, size: int, loss: float) -> tuple[float, float]:
    """The mean of `size` groups and one more with this loss, and its variance under resampling."""
    share = 1 / (size + 1)
    scatter = (1 - share) * (size * variance + share * (loss - mean) ** 2)
    return mean + share * (loss - mean), scatter / (size + 2)


def _final_loss(
    held_out: HeldOut, mean: float, training: TrainingLoss | None
) -> tuple[float, float]:
    """The lowest and highest loss to expect of the model of all rows, which no fold has scored.

    Burman's (1989) estimate is its loss on its own rows, plus the optimism that the folds show.
    """
    if held_out.training is None or training is None:
        return mean, mean
    apparent, in_folds = float(training.final), float(training.in_folds)
    training_units = np.sum(~of_final_model(held_out.training))
    trained_on = training_units / (training_units + len(held_out.folds))
    burman = max(apparent + trained_on * (mean - in_folds), 0.0)
    lowest, luck = min(mean, burman), min(LUCK / np.sqrt(len(np.unique(held_out.groups))), 1)
    if isinstance(held_out.outcome, Numeric) and in_folds > 0:
        lowest = min(lowest, apparent * mean / in_folds)  # optimism shrinks with the squared error
    return lowest - luck * max(lowest - apparent, 0), max(mean, burman)
