"""Figures of the features' own associations with the target."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from markersift.plots.style import axes

MOST_NAMED = 6


def volcano(
    effect: pd.Series,
    p_value: pd.Series,
    found: pd.Series,
    *,
    named: Mapping[Any, str],
    labels: tuple[str, str],
    ax: Axes | None = None,
) -> Axes:
    """Effects against p-values. `labels` say what an effect is, and what it is to be `found`."""
    ax, heights = axes(ax, (6.4, 3.6)), -np.log10(p_value.clip(lower=1e-300))
    ax.scatter(effect[~found], heights[~found], 5, color="0.7", linewidths=0)
    ax.scatter(effect[found], heights[found], 9, color="C0", linewidths=0, label=labels[1])
    # Names stand in a column at each side, a line apart, so that they never overlap.
    names = heights[list(named)[:MOST_NAMED]].sort_values(ascending=False).index
    lowest = {True: np.inf, False: np.inf}
    for name in (name for name in names if np.isfinite(effect[name])):
        right = bool(effect[name] > 0)
        lowest[right] = height = min(heights[name] / heights.max() * 0.93, lowest[right] - 0.06)
        ax.plot(effect[name], heights[name], "o", color="C1", markersize=4.5)
        ax.annotate(
            named[name],
            (effect[name], heights[name]),
            (0.995 if right else 0.01, max(height, 0.02)),
            textcoords="axes fraction",
            ha="right" if right else "left",
            size=8,
            arrowprops={"arrowstyle": "-", "color": "0.6", "linewidth": 0.5},
        )
    room = min(0.024 * max(map(len, named.values()), default=0) + 0.1, 0.6)
    reach = (np.nanmax(np.abs(effect)) or 1) / (1 - room)
    ax.set(xlabel=labels[0], ylabel="-log10 p", xlim=(-reach, reach), ylim=(0, None))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0.2)
    return ax


def heat_map(values: pd.DataFrame, y: pd.Series, *, by_class: bool) -> Figure:
    """Standardised features in rows, and samples in the order given, under their target."""
    standard = ((values - values.mean()) / values.std()).T
    height = 0.16 * len(standard)
    figure, (top, ax) = plt.subplots(
        2,
        figsize=(6.8, height + 1.1),
        height_ratios=[0.18, height],
        sharex=True,
        layout="constrained",
    )
    image = ax.imshow(
        standard, "RdBu_r", aspect="auto", vmin=-2.5, vmax=2.5, interpolation="nearest"
    )
    ax.set_yticks(range(len(standard)), map(str, standard.index), size=7)
    ax.set(xticks=[], xlabel=f"{len(values):,} samples")
    figure.colorbar(
        image, ax=ax, label="standard deviations", shrink=0.8, aspect=max(8 * height, 5)
    )
    strip = {"aspect": "auto", "extent": (-0.5, len(y) - 0.5, 0, 1)}
    if by_class:
        numbers, names = pd.factorize(y.astype(str), sort=True)
        colours = to_rgba_array([f"C{number}" for number in range(len(names))])
        top.imshow([colours[numbers]], interpolation="nearest", **strip)
        for number, name in enumerate(names):
            middle = np.flatnonzero(numbers == number).mean()
            top.text(middle, 1.2, name, ha="center", size=8, color=colours[number])
    else:
        top.imshow([y.rank()], "Greys", **strip)
        top.set_title(f"{y.name}, rising from {y.min():.3g} to {y.max():.3g}", size=8)
    top.set(ylim=(0, 1))
    top.axis("off")
    return figure
