"""Figures of the evidence for a signature."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from markersift.core import wording
from markersift.plots.style import axes

if TYPE_CHECKING:
    from markersift.temporal import Comparison, EarlyPrediction, Equivalence, Stability
    from markersift.temporal.guarded.chance import Chance

GREY = "0.55"


def _rows(ax: Axes | None, labels: list[str]) -> tuple[Axes, np.ndarray]:
    """Axes with a labelled row for each item, from the top down."""
    ax, places = axes(ax, (6.4, 1.3 + 0.26 * len(labels))), np.arange(len(labels))
    ax.set_yticks(places, labels, parse_math=False)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)
    return ax, places


def _legend_above(ax: Axes, columns: int = 2) -> None:
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.2)


def frequencies(
    found: Stability, *, top: int = 12, symbols: Any = None, ax: Axes | None = None
) -> Axes:
    """The `top` selection frequencies, and those of the picks together with their equivalents."""
    names = list(dict.fromkeys([*found.equivalents, *found.to_frame().index]))[:top]
    symbol = {} if symbols is None else symbols
    ax, places = _rows(ax, [str(symbol.get(name, name)) for name in names])
    ax.barh(places, found.frequency[names], 0.7, color="C0", label="the feature itself")
    shares = found.class_frequency.reindex(names)
    ax.plot(
        shares, places, "D", color="C1", label="a pick or any of its equivalents", clip_on=False
    )
    if found.class_chance <= 1:
        ax.axvline(found.class_chance, color="C1", ls=":", label="the best of permuted targets")
    ax.set(xlim=(0, 1.02), xlabel=f"selected in {found.settings['bags']} subsamples")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _legend_above(ax)
    return ax


def comparison(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """Each method's corrected estimate and 95% interval. The dotted line is the baseline."""
    table = result.to_frame()
    ax, places = _rows(ax, [result.labels[method] for method in table.index])
    colours = [GREY if method == "baseline" else "C0" for method in table.index]
    ax.hlines(places, table["low"], table["high"], colours)
    ax.scatter(table["estimate"], places, c=colours, zorder=3)
    ax.axvline(table.loc["baseline", "estimate"], color=GREY, ls=":")
    sizes = ax.secondary_yaxis("right")
    sizes.set_yticks(
        places, [f"{size:,.0f}" if size >= 10 else f"{size:.2g}" for size in table["features"]]
    )
    sizes.set_ylabel("features used")
    better = "lower" if result.metric == "MSPE" else "higher"
    ax.set(xlabel=f"held-out {result.metric} ({better} is better)", xlim=(0, None))
    return ax


def verdict(result: Chance, *, ax: Axes | None = None) -> Axes:
    """A permutation test: its statistic for the target, against what chance gives."""
    ax = axes(ax, (6.4, 2.4))
    edges = np.histogram_bin_edges(np.r_[result.permuted, result.observed], 60).tolist()
    by_chance = f"{len(result.permuted)} {result.arrangements}"
    ax.hist(result.permuted, edges, color=GREY, label=by_chance)
    label = f"the real target ({wording.p_value(result.p_value)})"
    ax.axvline(result.observed, color="C1", label=label)
    ax.set(xlabel=result.statistic, ylabel="count")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _legend_above(ax)
    return ax


def early(result: EarlyPrediction, *, ax: Axes | None = None) -> Axes:
    """The held-out score with the visits up to each cut-off, with its 95% interval."""
    ax, table = axes(ax, (6.4, 3.2)), result.table
    ax.fill_between(table.index, table["low"], table["high"], color="C0", alpha=0.18, lw=0)
    ax.plot(table["estimate"], "o-", color="C0", markersize=4, label=result.method, clip_on=False)
    ax.plot(table["baseline"], ":", color=GREY, label="no features")
    if result.earliest is not None:
        ax.axvline(result.earliest, color="C1", label="more than chance from here on")
    ax.set(xlabel=f"visits up to this {table.index.name}", ylabel=f"held-out {result.metric}")
    _legend_above(ax, 3)
    return ax


def _strips(groups: dict[str, pd.Series], ax: Axes | None) -> tuple[Axes, np.ndarray]:
    """A row of points for each group, spread out so that ties show."""
    ax, places = _rows(ax, list(groups))
    for place, values in zip(places, groups.values(), strict=True):
        offsets = np.linspace(-0.3, 0.3, len(values) + 2)[1:-1]
        ax.plot(values, place + offsets, "o", color="C0", ms=4, alpha=0.6)
    return ax, places


def equivalence(result: Equivalence, *, ax: Axes | None = None) -> Axes:
    """The scores of the selected signature, its equivalents, random features and the baseline."""
    scores = dict(list(result.to_frame().groupby("kind", sort=False)["score"]))
    ax = _strips(scores, ax)[0]
    ax.set_xlabel(f"{result.metric}, refitted in each fold but selected once")
    return ax


def differences(gaps: dict[str, pd.Series], label: str, *, ax: Axes | None = None) -> Axes:
    """A box of paired differences between two methods for each dataset: the paper's Figure 2d."""
    ax, places = _strips(gaps, ax)
    ax.boxplot(
        list(gaps.values()),
        orientation="horizontal",
        positions=places,
        widths=0.7,
        showfliers=False,
        manage_ticks=False,
    )
    ax.axvline(0, color=GREY, ls=":")
    ax.set_xlabel(label)
    return ax


def timings(seconds: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Time against the number of features, a line for each method: the paper's Figure 2a."""
    ax = axes(ax)
    for name, values in seconds.items():
        ax.plot(values, "o-", label=name)
    ax.set(xlabel="features", ylabel="CPU seconds", xlim=(0, None), ylim=(0, None))
    _legend_above(ax, len(seconds.columns))
    return ax
