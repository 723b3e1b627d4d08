"""Figures of the evidence for a signature."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from markersift.plots.style import axes

if TYPE_CHECKING:
    from markersift.temporal import Bagged, Comparison, Equivalence, Verdict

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
    bagged: Bagged, *, top: int = 12, symbols: pd.Series | None = None, ax: Axes | None = None
) -> Axes:
    """The `top` selection frequencies, with their classes', against what permuted targets reach."""
    table, symbol = bagged.to_frame().head(top), {} if symbols is None else symbols
    ax, places = _rows(ax, [str(symbol.get(name, name)) for name in table.index])
    ax.barh(places, table["frequency"], 0.7, color="C0", label="the feature")
    wider = (table["class_frequency"] > table["frequency"]).to_numpy()
    if wider.any():
        shares = table["class_frequency"][wider]
        ax.plot(shares, places[wider], "D", color="C1", label="any member of its class")
    if bagged.chance <= 1:
        ax.axvline(bagged.chance, color="C0", ls="--", label="permuted targets' best feature")
        if wider.any():
            ax.axvline(bagged.class_chance, color="C1", ls=":", label="their best class")
    ax.set(xlim=(0, 1.02), xlabel=f"selected in {bagged.settings['bags']} subsamples")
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
    sizes.set_yticks(places, [f"{size:.3g}" for size in table["features"]])
    sizes.set_ylabel("features used")
    better = "lower" if result.metric == "MSPE" else "higher"
    ax.set(xlabel=f"held-out {result.metric} ({better} is better)", xlim=(0, None))
    return ax


def verdict(result: Verdict, *, ax: Axes | None = None) -> Axes:
    """The gain over the baseline, against the gains of permuted targets."""
    ax = axes(ax, (6.4, 2.6))
    edges = np.histogram_bin_edges(np.r_[result.permuted, result.gain], 40).tolist()
    ax.hist(result.permuted, edges, color=GREY, label=f"{len(result.permuted)} permuted targets")
    ax.axvline(result.gain, color="C1", label=f"the real target (p = {result.p_value:.2g})")
    ax.set(xlabel=f"share of the baseline's error that {result.method} removes", ylabel="targets")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _legend_above(ax)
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
