"""Figures for a panel: the samples at a glance, and performance against size."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from markersift.plots.style import axes, clear_keys, dots

ROOM_BELOW = 0.2  # of AUC, R² or C-index, under our own lowest score


def components(points: pd.DataFrame, colours: list[pd.Series], named: pd.Index) -> Figure:
    """The samples on two components, once for each way to colour them."""
    figure, panels = plt.subplots(1, len(colours), figsize=(6.8, 3.6), squeeze=False, sharey=True)
    x, y = points.columns
    style = dots(len(points), 6)
    marks = {
        "s": style["markersize"] ** 2,
        "alpha": style["alpha"],
        "rasterized": style["rasterized"],
    }
    if "markeredgewidth" in style:  # in a crowd, white edges would wipe out the other dots
        marks["linewidth"] = 0
    for ax, colour in zip(panels[0], colours, strict=True):
        hue = colour if colour.nunique() > 10 and colour.dtype.kind in "iuf" else colour.astype(str)
        palette = "viridis" if hue.dtype.kind in "iuf" else None
        sns.scatterplot(
            points, x=x, y=y, hue=hue, hue_order=np.unique(hue), palette=palette, ax=ax, **marks
        )
        sns.move_legend(
            ax, "lower center", bbox_to_anchor=(0.5, 1), ncols=5, handletextpad=0, columnspacing=0.5
        )
        clear_keys(ax.get_legend())
        for name in named:
            ax.annotate(name, tuple(points.loc[name]), (3, 3), textcoords="offset points")
    return figure


def against_size(paths: pd.DataFrame, chosen: pd.DataFrame, size: int) -> Axes:
    """Each method's held-out score along its path, and the panel of `size` with its interval.

    `paths` has a method, its features and its score in each row. `chosen` has the rows
    "panel", "predictor" and "no markers".
    """
    ax, panel = axes(size=(5.6, 3.4)), chosen.loc["panel"]
    method, features, score = paths.columns
    sns.lineplot(paths[paths[features] >= 1], x=features, y=score, hue=method, errorbar=None, ax=ax)
    for name, dashes in {"predictor": "--", "no markers": ":"}.items():
        ax.axhline(chosen.loc[name, "estimate"], color="0.3", linestyle=dashes, label=name)
    if size:
        ax.vlines(size, panel.low, panel.high, "C0")
        ax.plot(size, panel.estimate, "o", color="C0", label="this report's panel")
    # One odd value can ruin a rival's score, which must not flatten all the other lines.
    ours = [panel.low, *chosen.loc[["panel", "predictor", "no markers"], "estimate"]]
    if ax.get_ylim()[0] < (bottom := np.nanmin(ours) - ROOM_BELOW):
        ax.set_ylim(bottom, 1)
    ax.set(xscale="log", xlabel="features in the model", ylabel=f"held-out {score}")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return ax
