"""Figures of held-out predictions, and of a model in a second cohort."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from markersift.core.outcomes import Survival
from markersift.core.wording import counted
from markersift.evidence.correction import exact_interval
from markersift.evidence.crossvalidation import HeldOut
from markersift.evidence.scores import log_odds, one_setting
from markersift.plots.style import axes, dots

IDEAL: dict[str, Any] = {"color": "0.55", "linestyle": ":", "zorder": 0}
SQUARE: dict[str, Any] = {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02), "aspect": 1}
MOST_TICKS = 1_000  # for censored subjects; more would only thicken the curves


def _once(held_out: HeldOut) -> np.ndarray:
    """The units of the first split into folds."""
    return np.unique(held_out.rows, return_index=True)[1]


def roc(held_out: HeldOut, *, ax: Axes | None = None) -> Axes:
    """The mean of the folds' ROC curves. The dot is the threshold that was fixed in training."""
    ax, held_out, grid = axes(ax), one_setting(held_out), np.linspace(1e-9, 1, 501)
    for name, (odds, members) in log_odds(held_out).items():
        mixed = pd.Series(members).groupby(held_out.folds).nunique() == 2
        folds = [held_out.folds == fold for fold in mixed.index[mixed]] or [held_out.folds >= 0]
        curves, pairs = [], []
        for own in folds:
            ranks = np.unique(-odds[own], return_inverse=True)[1] + 1
            found, false = (np.bincount(ranks, kind[own]).cumsum() for kind in (members, ~members))
            curves.append(np.interp(grid, false / false[-1], found / found[-1]))
            pairs.append(found[-1] * false[-1])
        ax.plot([0, *grid], [0, *np.average(curves, axis=0, weights=pairs)], label=str(name))
        if held_out.scores.shape[2] == 2:
            errors = held_out.losses[:, 0]
            ax.plot(errors[~members].mean(), 1 - errors[members].mean(), "o", color="C1")
    ax.axline((0, 0), slope=1, **IDEAL)
    ax.set(xlabel="1 - specificity", ylabel="sensitivity", **SQUARE)
    ax.legend(loc="lower right")
    return ax


def calibration(held_out: HeldOut, *, ax: Axes | None = None) -> Axes:
    """The observed share of a class against its predicted probability, in groups of units."""
    ax, once = axes(ax), _once(held_out)
    for odds, members in log_odds(one_setting(held_out)).values():
        units = pd.DataFrame({"chance": special.expit(odds[once]), "member": members[once]})
        bins = np.ceil(units.chance.rank(pct=True) * np.clip(len(units) // 20, 3, 10))
        means, sizes = units.groupby(bins).mean(), units.groupby(bins).size()
        ends = exact_interval(means.member * sizes, (1 - means.member) * sizes)
        errors = np.abs(ends - means.member.to_numpy())
        ax.errorbar(means.chance, means.member, errors, fmt="o-", ms=4, elinewidth=0.6)
    ax.axline((0, 0), slope=1, **IDEAL)
    ax.set(xlabel="predicted probability", ylabel="observed share", **SQUARE)
    return ax


def observed_against_predicted(held_out: HeldOut, *, ax: Axes | None = None) -> Axes:
    """A dot for each unit; on the dotted line the prediction is right."""
    ax, once, name = axes(ax, (5.2, 3.4)), _once(held_out), held_out.outcome.name
    predicted = one_setting(held_out).scores[0, once, 0]
    style: dict[str, Any] = dots(len(once), 3.75, 0.6) | {"markeredgewidth": 0}
    ax.plot(predicted, held_out.target[once], **style)
    ax.axline((predicted[0],) * 2, slope=1, color="0.3", linestyle=":", zorder=3)  # over the dots
    ax.set(xlabel=f"predicted {name}", ylabel=f"observed {name}")
    return ax


def _has_ticks(held_out: HeldOut) -> bool:
    censored = held_out.target[_once(held_out), 1] == 0
    return bool(censored.sum() <= MOST_TICKS)


def kaplan_meier(held_out: HeldOut, *, ax: Axes | None = None) -> Axes:
    """Survival in halves of predicted risk, or thirds from 60 events on. Ticks are censorings."""
    ax, once, outcome = axes(ax, (5.6, 3.4)), _once(held_out), held_out.outcome
    risks, target = one_setting(held_out).scores[0, once], held_out.target[once]
    names = ["low", "high"] if target[:, 1].sum() < 60 else ["low", "middle", "high"]
    by_fold = pd.Series(risks[:, 0]).groupby(held_out.folds[once])
    thirds = ((by_fold.rank() - 0.5) / by_fold.transform("size") * len(names)).astype(int)
    for group, colour in zip(
        np.unique(thirds), ["C0", "C2", "C1"][:: 4 - len(names)], strict=False
    ):
        times, events = target[thirds == group].T
        steps, step, leaving = np.unique(times, return_inverse=True, return_counts=True)
        alive = np.cumprod(1 - np.bincount(step, events) / leaving[::-1].cumsum()[::-1])
        name = f"{names[group]} risk" if thirds.nunique() > 1 else "all"
        label = f"{name}: {counted(int(events.sum()), 'event')} in {len(times):,}"
        ax.step([0, *steps], [1, *alive], where="post", color=colour, label=label)
        if _has_ticks(held_out):
            ax.plot(times[events == 0], alive[step[events == 0]], "|", color=colour, ms=4)
        if isinstance(outcome, Survival) and outcome.grid:
            at = np.linspace(0, min(steps[-1], outcome.grid[-1]), 100)
            ax.plot(at, outcome.survival(risks[thirds == group], at).mean(), ":", color=colour)
    ax.set(xlabel=outcome.name, ylabel="share without the event", xlim=(0, None), ylim=(0, 1.02))
    ax.legend()
    return ax


def performance(held_out: HeldOut) -> Axes:
    """The figure that suits the outcome; `caption` describes it."""
    if isinstance(held_out.outcome, Survival):
        return kaplan_meier(held_out)
    if not held_out.outcome.categorical:
        return observed_against_predicted(held_out)
    if np.ptp(held_out.target) == 0:
        return calibration(held_out)
    left, right = plt.subplots(1, 2, figsize=(6.4, 3.2))[1]
    calibration(held_out, ax=right)
    return roc(held_out, ax=left)


def caption(held_out: HeldOut) -> str:
    """The caption of `performance`."""
    if isinstance(held_out.outcome, Survival):
        sentences = ["Kaplan-Meier curves by predicted risk."]
        if _has_ticks(held_out):
            sentences.append("Ticks mark censored subjects.")
        if held_out.outcome.grid:
            sentences.append("Dotted curves are the model's predictions.")
        return " ".join(sentences)
    if not held_out.outcome.categorical:
        return "Observed against predicted values. On the dotted line the prediction is right."
    right = "Calibration, with 95% intervals: on the dotted line the probabilities are right."
    if np.ptp(held_out.target) == 0:
        return right
    if held_out.scores.shape[2] == 2:
        return f"The ROC curve, on the left; the dot is the threshold fixed in training. {right}"
    return f"The ROC curve, on the left. {right}"


def effects(table: pd.DataFrame, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """The first rows of `Validation.effects`: both cohorts' effects with their 95% intervals."""
    table = table.head(top)
    ax, places = axes(ax, (6.4, 1.3 + 0.32 * len(table))), np.arange(len(table))
    for cohort, offset, colour in [("training", -0.15, "0.55"), ("new", 0.15, "C0")]:
        ax.hlines(places + offset, table[f"{cohort} low"], table[f"{cohort} high"], colour)
        ax.plot(table[f"{cohort} effect"], places + offset, "o", color=colour, label=cohort)
    contrasts = table["contrast"].unique()
    labels = table.index.astype(str)
    ax.set_yticks(places, labels + ", " + table["contrast"] if len(contrasts) > 1 else labels)
    ax.axvline(0, **IDEAL)
    which = f", {contrasts[0]}" if len(contrasts) == 1 else ""
    ax.set(xlabel=f"difference in the marker{which}", ylim=(len(table) - 0.4, -0.6))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax
