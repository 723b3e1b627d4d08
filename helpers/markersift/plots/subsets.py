"""Figures for FARMS: the outcome's scale, the screen, the models, and the paper's comparisons."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from markersift.plots import associations
from markersift.plots.style import MOST_VECTOR_POINTS, axes

if TYPE_CHECKING:
    from markersift.subsets import SubsetFit

GREY = "0.6"
MOST_ROWS = 40


def outcome(y: pd.Series, profile: pd.Series | None = None) -> Figure:
    """A histogram with the normal density, a Q-Q plot, and the Box-Cox profile if there is one."""
    from scipy import stats

    figure, panels = plt.subplots(1, 2 + (profile is not None), figsize=(8, 2.7))
    grid = np.linspace(y.min(), y.max(), 200)
    panels[0].hist(y, 30, density=True, color="C5")
    panels[0].plot(grid, stats.norm.pdf(grid, y.mean(), y.std()), color="k", lw=1)
    panels[0].set(xlabel=y.name, ylabel="density")
    (normal, observed), (slope, intercept, _) = stats.probplot(y)
    # The dots lie along a curve, and those of its tails matter most: none is made fainter.
    panels[1].plot(normal, observed, ".", ms=3, rasterized=len(y) > MOST_VECTOR_POINTS)
    panels[1].axline((0, intercept), slope=slope, color="k", lw=1)
    panels[1].set(xlabel="normal quantile", ylabel=y.name)
    if profile is not None:
        panels[2].plot(profile)
        panels[2].axvline(0, color=GREY, ls=":")
        panels[2].set(xlabel="Box-Cox power (0 is the logarithm)", ylabel="log-likelihood")
    return figure


def volcano(table: pd.DataFrame, *, labels: int = 8, ax: Axes | None = None) -> Axes:
    """Each column's difference against its p-value, for a table from `screen`."""
    table = table.dropna(subset="p_value").sort_values("p_value")
    hits = table["significant"]
    named = {name: str(name) for name in table.index[hits][:labels]}
    words = ("carriers less the rest", "within the false discovery rate")
    effect, p_value = table["difference"], table["p_value"]
    return associations.volcano(effect, p_value, hits, named=named, labels=words, ax=ax)


def coefficients(
    fits: Mapping[str, SubsetFit],
    *,
    truth: Any = None,
    top: int = MOST_ROWS,
    ax: Axes | None = None,
) -> Axes:
    """Each model's largest coefficients, without intervals: those would ignore the search."""
    table = pd.DataFrame({name: fit.effects for name, fit in fits.items()})
    if truth is not None:
        table = table.reindex(table.index.union(truth.index, sort=False))
    middle = table.mean(axis=1).fillna(0 if truth is None else truth)
    table = table.loc[middle[middle.abs().nlargest(top).index].sort_values().index]
    ax, places = _rows(ax, table.index)
    for number, (name, values) in enumerate(table.items()):
        shift = 0.18 * (number - (table.shape[1] - 1) / 2)
        ax.plot(values, places + shift, "osD^v"[number % 5], ms=5, label=name)
    if truth is not None:
        ax.plot(truth.reindex(table.index), places, "|", color="k", ms=13, label="planted")
    ax.axvline(0, color=GREY, ls=":")
    ax.grid(axis="y", color="0.92")
    ratio = next(iter(fits.values())).ratios.name
    ax.set_xlabel(f"log {ratio}" if ratio else "coefficient (optimistic)")
    if len(fits) > 1 or truth is not None:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0.2)
    else:
        ax.hlines(places, 0, table.iloc[:, 0])
    return ax


def _rows(ax: Axes | None, names: Any) -> tuple[Axes, np.ndarray]:
    ax, places = axes(ax, (6.4, 1.3 + 0.24 * len(names))), np.arange(len(names))
    ax.set_yticks(places, [str(name) for name in names])
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    return ax, places


def search_path(fit: SubsetFit) -> Figure:
    """The BIC at each iteration, above the variables that the model held."""
    path = fit.path
    names = list(dict.fromkeys(name for model in path for name in model))
    names = sorted(names, key=lambda name: name not in fit.selected)[:MOST_ROWS]
    heights = [1.6, 0.5 + 0.16 * len(names)]
    figure, (top, bottom) = plt.subplots(
        2, sharex=True, figsize=(6.4, sum(heights) + 0.4), height_ratios=heights
    )
    top.plot(fit.log.iloc[:, 3], "o-")
    top.set_ylabel("BIC")
    for place, name in zip(_rows(bottom, names)[1], names, strict=True):
        held = [step for step, model in enumerate(path) if name in model]
        colour = "C0" if name in fit.selected else GREY
        bottom.barh(place, 1, 0.7, np.subtract(held, 0.5), color=colour)
    bottom.set_xlabel("iteration (0 is the starting model)")
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def frequencies(
    frequency: pd.Series, selected: list[Any], *, top: int = 20, ax: Axes | None = None
) -> Axes:
    """The highest inclusion frequencies; the selected variables are coloured."""
    shown = frequency[frequency.index.isin([*frequency.index[:top], *selected])][:MOST_ROWS]
    ax, places = _rows(ax, shown.index)
    ax.barh(places, shown, 0.7, color=np.where(shown.index.isin(selected), "C0", GREY))
    ax.set(xlim=(0, 1), xlabel="share of resamples that select it")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def robustness(grids: Mapping[str, pd.DataFrame]) -> Figure:
    """For each `robustness_grid`, the runs' times and how far each ended from the best BIC."""
    figure, rows = plt.subplots(len(grids), 2, figsize=(8, 3 * len(grids)), squeeze=False)
    for panels, (name, runs) in zip(rows, grids.items(), strict=True):
        gap = (runs["bic"] - runs["bic"].min()).round(6)
        shown = {
            "milliseconds": (1e3 * runs["seconds"], {"norm": LogNorm()}),
            "BIC above the best": (gap, {"cmap": "Oranges", "vmin": 0, "vmax": max(gap.max(), 1)}),
        }
        for ax, (label, (values, style)) in zip(panels, shown.items(), strict=True):
            cells = values.groupby([runs["group_size"], runs["start_size"]]).mean().unstack()
            figure.colorbar(ax.pcolormesh(cells.columns, cells.index, cells, **style), label=label)
            ax.set(title=name, xlabel="starting size", ylabel="group size")
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_major_locator(MaxNLocator(integer=True))
    return figure


def timings(seconds: Mapping[str, pd.DataFrame]) -> Figure:
    """Each run's time, with a box for each method and a panel for each set of candidates."""
    import seaborn as sns

    figure, panels = plt.subplots(1, len(seconds), figsize=(8, 2.9), sharey=True, squeeze=False)
    for ax, (name, table) in zip(panels[0], seconds.items(), strict=True):
        sns.stripplot(1e3 * table, orient="h", color="C0", size=3, alpha=0.5, jitter=0.25, ax=ax)
        sns.boxplot(1e3 * table, orient="h", color="k", fill=False, showfliers=False, ax=ax)
        ax.set(title=name, xlabel="CPU milliseconds", ylabel="", xlim=(0, None))
    return figure
