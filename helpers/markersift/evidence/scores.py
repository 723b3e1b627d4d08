"""The scores that clinicians read, with 95% intervals, from held-out predictions.

Each score is the mean of a loss for each unit, so that one kind of interval serves them all.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from markersift.core.checks import InputError
from markersift.core.design import renumber
from markersift.core.model import Model
from markersift.core.outcomes import Classes, Numeric, Survival
from markersift.core.outcomes.concordance import discordance
from markersift.core.study import Study
from markersift.core.wording import decimal, listed, percent, proportion
from markersift.evidence.correction import (
    RANDOM_RANKING,
    TAIL,
    TrainingLoss,
    fold_variance,
    highest_loss,
    interval,
    mean_variance,
    of_final_model,
)
from markersift.evidence.crossvalidation import HeldOut

# The groups are left out in this many parts, and not one by one, so that a large study needs few
# fits. With 39 degrees of freedom, the interval is only 3% wider than with any number more.
JACKKNIFE_PARTS = 40
# A slope's interval is found on a scale that is nearly its logarithm. Where it would reach beyond
# this multiple of the slope, its ends come from that scale and not from the data: there is none.
WIDEST_SLOPE_FACTOR = 20
# Leaving out an extreme subject is taken to leave at least this share of the target's spread. The
# standard error of 1 - R² then stays near twice itself, the most for a ratio of two mean squares.
LEAST_SPREAD_LEFT = 1 / 3
COLUMNS = ["estimate", "low", "high"]


class Score(NamedTuple):
    """A loss for each unit (NaN if it does not count), its limit, and how its mean is shown."""

    losses: np.ndarray
    worst: float = 1.0
    shown: Callable[[Any], Any] = lambda loss: 1 - loss


def predictions_of(model: Model, study: Study) -> HeldOut:
    """A model's predictions of another study, as a single fold."""
    outcome, design = model.outcome, study.design
    scores = model.scores(study)[0]
    rows = np.arange(len(study.X))
    if model.terms.by_subject:  # predictions are in the order of the subjects' first rows
        if design.follows_rows:
            raise InputError(
                f"The model predicts one {outcome.name} for each subject, but in the new data it "
                "changes from visit to visit. Check the target and subject columns."
            )
        rows = np.sort(np.unique(design.subjects, return_index=True)[1])
    target = outcome.code(study.y, study.event)[rows]
    return HeldOut(
        outcome=outcome,
        scores=scores[None],
        losses=outcome.losses(scores, target)[:, None],
        smooth_losses=outcome.smooth_losses(scores, target)[:, None],
        rows=rows,
        target=target,
        groups=design.groups[rows],
        folds=0 * rows,
        features=[[model.used_features]],
        settings=[model.settings],
        converged=model.converged,
    )


def one_setting(held_out: HeldOut, setting: int | None = None) -> HeldOut:
    """The predictions at one setting. By default each fold gets the best for the other subjects."""
    if len(held_out.scores) == 1:
        return held_out
    choices = []
    for fold in range(held_out.folds.max() + 2):  # the last is the final model
        others = ~np.isin(held_out.groups, held_out.groups[held_out.folds == fold])
        choices.append(held_out.losses[others].sum(axis=0).argmin() if setting is None else setting)

    def chosen(part: HeldOut) -> HeldOut:
        units, own = np.arange(len(part.folds)), np.array(choices)[part.folds]
        losses, smooth = part.losses[units, own, None], part.smooth_losses[units, own, None]
        return replace(
            part, scores=part.scores[None, own, units], losses=losses, smooth_losses=smooth
        )

    return replace(chosen(held_out), training=held_out.training and chosen(held_out.training))


def log_odds(held_out: HeldOut) -> dict[Any, tuple[np.ndarray, np.ndarray]]:
    """For each class: its log odds against the rest, and its members. Of two, the positive one."""
    outcome, scores = held_out.outcome, held_out.scores[0]
    assert isinstance(outcome, Classes)
    places = outcome.others if len(outcome.classes) == 2 else np.unique(held_out.target)
    rest = {place: special.logsumexp(np.delete(scores, place, axis=1), axis=1) for place in places}
    return {outcome.classes[p]: (scores[:, p] - rest[p], held_out.target == p) for p in places}


def _class_scores(held_out: HeldOut) -> dict[str, Score]:
    odds, errors = log_odds(held_out), held_out.losses[:, 0]
    # The AUC is the C-index of members, who all have an event, against the rest, who have none.
    misranked = [
        discordance(risks, np.column_stack([0 * risks, members]), held_out.folds)
        for risks, members in odds.values()
    ]
    found = {
        "AUC": Score(np.mean(misranked, axis=0), RANDOM_RANKING),
        "Percent correct": Score(errors, shown=held_out.outcome.in_metric),
    }
    for name, (_, members) in odds.items():
        which = f" for {name}" if len(odds) > 1 else ""
        found[f"Sensitivity{which}"] = Score(np.where(members, errors, np.nan))
        if not which:
            found["Specificity"] = Score(np.where(members, np.nan, errors))
    if np.ptp(held_out.target) == 0:
        del found["AUC"]
    return found | {"Brier score": Score(held_out.smooth_losses[:, 0], shown=np.asarray)}


def _numeric_scores(held_out: HeldOut) -> dict[str, Score]:
    errors, spread = held_out.losses[:, 0], (held_out.target - held_out.target.mean()) ** 2
    # The target's spread is uncertain too, and moves with the errors: jackknife their ratio.
    _, unit, repeats = np.unique(held_out.rows, return_inverse=True, return_counts=True)
    count, total = len(repeats), spread.sum()
    others = total - spread * repeats[unit] * count / (count - 1)
    others = np.maximum(others, LEAST_SPREAD_LEFT * total)
    left_out = (errors.sum() - errors * repeats[unit]) / others
    parts = errors.sum() / total + (count - 1) * (left_out.mean() - left_out)
    return {"R²": Score(parts, np.inf), "Root mean squared error": Score(errors, np.inf, np.sqrt)}


def _scores(held_out: HeldOut) -> dict[str, Score]:
    if isinstance(held_out.outcome, Survival):
        return {"C-index": Score(held_out.losses[:, 0], RANDOM_RANKING)}
    found = (_class_scores if held_out.outcome.categorical else _numeric_scores)(held_out)
    return {name: score for name, score in found.items() if not np.isnan(score.losses).all()}


def _training_losses(training: HeldOut | None) -> dict[str, TrainingLoss]:
    """Each score's loss on training rows, for the final model and for the folds' models.

    The two are scored apart: the AUC and R² are not means over units, so their losses are right
    only for the whole set of units from which they were computed.
    """
    if training is None:
        return {}
    is_final = of_final_model(training)
    final, in_folds = _scores(training.take(is_final)), _scores(training.take(~is_final))
    return {
        name: TrainingLoss(np.nanmean(final[name].losses), np.nanmean(score.losses))
        for name, score in in_folds.items()
    }


def main_score(held_out: HeldOut, setting: int | None = None) -> float:
    """The AUC, R² or C-index alone."""
    losses, _, shown = next(iter(_scores(one_setting(held_out, setting)).values()))
    return float(shown(losses.mean()))


def score_table(held_out: HeldOut, setting: int | None = None) -> pd.DataFrame:
    """A row for each score, the main one first: its `estimate`, and a 95% interval `low` to `high`.

    Sensitivity and specificity are at the threshold that was fixed in training. With several
    classes the AUC is the mean of each against the rest. For tuned selectors see `one_setting`.
    Where the data give no interval for a calibration score, its ends are NaN.
    """
    held_out = one_setting(held_out, setting)
    training, rows = _training_losses(held_out.training), {}
    for name, (losses, worst, shown) in _scores(held_out).items():
        ends = interval(held_out, losses, training.get(name), worst=worst)
        rows[name] = [float(shown(np.nanmean(losses))), *np.sort(shown(np.array(ends)))]
    rows |= _calibration_rows(held_out)
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name="score"), COLUMNS)


def added_value(held_out: HeldOut, baseline: HeldOut, setting: int | None = None) -> pd.DataFrame:
    """Each score without and with the markers, on the same folds, with the change's interval."""
    without, rows = _scores(baseline), {}
    for name, (losses, _, shown) in _scores(one_setting(held_out, setting)).items():
        margin = _margin_of_change(held_out, losses - without[name].losses)
        reach = np.nanmean(losses) + np.array([0, -margin, margin])
        after = shown(np.clip(reach, 0, highest_loss(held_out.outcome)))
        before = float(shown(np.nanmean(without[name].losses)))
        change = after - before
        rows[name] = [before, after[0], change[0], *np.sort(change[1:])]
    columns = ["without markers", "with markers", "change", "low", "high"]
    return pd.DataFrame(rows.values(), pd.Index(list(rows), name="score"), columns)


def _margin_of_change(held_out: HeldOut, changes: np.ndarray) -> float:
    """Half the width of Student's interval for the mean change in the units' losses."""
    counts = ~np.isnan(changes)
    groups = held_out.groups[counts]
    freedom = len(np.unique(groups)) - 1
    if freedom == 0:  # such as the sensitivity for a class of one subject
        return np.inf
    variance = mean_variance(changes[counts], groups) + fold_variance(held_out, changes)
    return special.stdtrit(freedom, 1 - TAIL) * np.sqrt(variance)


def _calibration(held_out: HeldOut) -> Callable[[np.ndarray], list[float]]:
    """A function from the units to use to their calibration intercept and slope."""
    outcome, linear, target = held_out.outcome, held_out.scores[0, :, 0], held_out.target
    if isinstance(outcome, Classes):
        odds, members = zip(*log_odds(held_out).values(), strict=True)
        outcome, linear, target = (
            Classes("member", [0, 1]),
            np.transpose(odds),
            1 * np.transpose(members),
        )

    def fit(units: np.ndarray) -> list[float]:
        x, y = (
            linear[units].ravel(),
            target[units].ravel() if outcome.categorical else target[units],
        )
        if x.std() == 0 or np.ptp(y) == 0:
            return [_intercept(outcome, x, y), np.nan]
        fitted, shrunk = outcome.fit(np.column_stack([x**0, (x - x.mean()) / x.std()]), y)
        is_finite = not (shrunk and units.all())
        return [_intercept(outcome, x, y), fitted[1, -1] / x.std() if is_finite else np.nan]

    return fit


def _intercept(outcome: Any, linear: np.ndarray, target: np.ndarray) -> float:
    """What must be added to all scores to predict the right mean, share or number of events."""
    if isinstance(outcome, Numeric):
        return float(np.mean(target - linear))
    if isinstance(outcome, Survival):
        if not outcome.grid:  # each fold has a baseline hazard of its own
            return np.nan
        times, events = target.T
        observed = events[times <= outcome.grid[-1]].sum()
        expected = np.exp(linear) @ np.interp(times, outcome.grid, outcome.hazard)
        return float(np.log(observed / expected)) if observed and expected else np.nan
    if np.ptp(target) == 0:
        return np.nan
    from scipy.optimize import brentq

    reach = np.abs(linear).max() + 30  # so far off, every probability is next to 0 or to 1
    return brentq(lambda shift: special.expit(linear + shift).sum() - target.sum(), -reach, reach)


def _calibration_rows(held_out: HeldOut) -> dict[str, list[float]]:
    """Those of the intercept and slope that exist, with intervals by the jackknife of groups."""
    fit, parts = _calibration(held_out), renumber(held_out.groups) % JACKKNIFE_PARTS
    intercept, slope = fit(parts >= 0)
    if pd.DataFrame(held_out.scores[0]).groupby(held_out.folds).nunique().max(axis=None) == 1:
        slope = np.nan  # no fold's model tells its units apart
    if held_out.scores.shape[2] > 2:
        intercept = np.nan  # the classes' intercepts cancel
    intercepts, slopes = np.transpose([fit(parts != part) for part in range(parts.max() + 1)])
    rows = {}
    if np.isfinite(intercept):
        margin = _jackknife_margin(intercepts)
        rows["Calibration intercept"] = [intercept, intercept - margin, intercept + margin]
    if np.isfinite(slope):
        # On the arcsinh scale, as a slope that nearly separates the classes has a long upper tail.
        centre, margin = np.arcsinh(slope), _jackknife_margin(np.arcsinh(slopes))
        if margin > np.log(WIDEST_SLOPE_FACTOR):
            margin = np.nan
        rows["Calibration slope"] = [slope, np.sinh(centre - margin), np.sinh(centre + margin)]
    return rows


def _jackknife_margin(left_out: np.ndarray) -> float:
    """Half the width of the interval; NaN if the estimate needs one of the parts to exist."""
    if not np.isfinite(left_out).all():
        return np.nan
    freedom = len(left_out) - 1
    return special.stdtrit(freedom, 1 - TAIL) * left_out.std() * np.sqrt(freedom)


def describe(table: pd.DataFrame, *scores: str) -> str:
    """Scores of a `score_table` as a sentence gives them; by default the main one."""
    phrases = []
    for name in scores or table.index[:1]:
        write: Callable[[float], str] = proportion if name in ("AUC", "R²", "C-index") else decimal
        if name.startswith(("Sensitivity", "Specificity")):
            write = percent
        value, low, high = table.loc[name, COLUMNS].round(6)
        if write is not decimal:  # rounded outwards, since an end of 0.9996 is false precision
            low, high = np.floor(round(100 * low, 4)) / 100, np.ceil(round(100 * high, 4)) / 100
        label = name if write is proportion or name == "Brier score" else name[0].lower() + name[1:]
        if np.isnan(low):
            phrases.append(f"{label} {write(value)} (too uncertain for an interval)")
        else:
            phrases.append(f"{label} {write(value)} (95% interval {write(low)} to {write(high)})")
    return listed(phrases)
