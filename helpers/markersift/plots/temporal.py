"""Figures of a temporal study: its design, and trajectories like the paper's Figures 1 and 2."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from markersift.plots.style import axes

MOST_PANELS = 6
MOST_NAMED_SUBJECTS = 30


def _visits(
    index: pd.Index, time: pd.Series | None, subject: pd.Series | None, groups: pd.Series | None
) -> pd.DataFrame:
    """A row for each sample, in order of time; what the study lacks is filled in."""
    columns = {
        "time": 0.0 if time is None else time.to_numpy(),
        "subject": np.arange(len(index)) if subject is None else subject.to_numpy(),
        "group": "" if groups is None else groups.astype(str).to_numpy(),
    }
    return pd.DataFrame(columns).sort_values("time", kind="stable")


def _label_time(ax: Axes, time: pd.Series | None) -> None:
    ax.set_xlabel("no time given" if time is None else str(time.name))
    if time is None or time.nunique() <= 6:
        ax.set_xticks([] if time is None else time.unique())


def _shift(visits: pd.DataFrame, number: int) -> float:
    """Sets groups side by side, so that their points do not hide each other."""
    span = np.ptp(visits.time) or 1.0
    return 0.02 * span * (number - (visits.group.nunique() - 1) / 2)


def _legend(ax: Axes, groups: pd.Series | None) -> None:
    if groups is not None:
        handles, labels = ax.get_legend_handles_labels()
        ax.figure.legend(handles, labels, title=str(groups.name), loc="outside right upper")


def sampling(
    y: pd.Series,
    time: pd.Series | None,
    subject: pd.Series | None = None,
    *,
    groups: pd.Series | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A dot for each sample: a row for each subject, or a stack for each time if all differ."""
    ax = axes(ax, (6.4, 3.2))
    visits = _visits(y.index, time, subject, groups)
    repeated = not visits.subject.is_unique
    if repeated:
        heights, names = pd.factorize(visits.sort_values(["group", "subject"]).subject)
        visits["height"] = names.get_indexer(visits.subject)
        named = len(names) <= MOST_NAMED_SUBJECTS
        ax.set_yticks(np.unique(heights) if named else [], map(str, names) if named else [])
        ax.tick_params(axis="y", labelsize=7)
        ax.invert_yaxis()
    else:
        visits["height"] = visits.groupby(["time", "group"]).cumcount() + 1
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_ylim(0, visits.height.max() + 1)
    for number, (group, rows) in enumerate(visits.groupby("group")):
        times = rows.time + (0 if repeated else _shift(visits, number))
        ax.plot(times, rows.height, "o", color=f"C{number}", markersize=4, label=group)
    ax.set_ylabel("subject" if repeated else "samples")
    _label_time(ax, time)
    _legend(ax, groups)
    return ax


def _draw_course(ax: Axes, values: pd.Series, visits: pd.DataFrame) -> None:
    visits = visits.assign(value=values.to_numpy()[visits.index])
    for number, (group, rows) in enumerate(visits.groupby("group")):
        colour = f"C{number}"
        if visits.subject.is_unique:
            times = rows.time + _shift(visits, number)
            ax.plot(times, rows.value, "o", color=colour, markersize=3.5, alpha=0.6)
        else:
            for _, course in rows.groupby("subject"):
                ax.plot(course.time, course.value, ".-", color=colour, lw=0.6, ms=2, alpha=0.45)
        mean = rows.groupby("time").value.mean()
        ax.plot(mean.index, mean, color=colour, linewidth=2, label=group)


def trajectories(
    values: pd.DataFrame | pd.Series,
    time: pd.Series | None,
    subject: pd.Series | None = None,
    *,
    groups: pd.Series | None = None,
) -> Figure:
    """A panel for each of the first six columns: each subject or sample, and each group's mean."""
    table = pd.DataFrame(values).iloc[:, :MOST_PANELS]
    across = min(table.shape[1], 3) if table.shape[1] != 4 else 2
    down = math.ceil(table.shape[1] / across)
    size = (6.4, 3.2) if table.shape[1] == 1 else (7.2, 2.5 * down)
    figure = plt.figure(figsize=size, layout="constrained")
    visits = _visits(table.index, time, subject, groups)
    for place, (name, column) in enumerate(table.items()):
        ax = figure.add_subplot(down, across, place + 1)
        _draw_course(ax, column, visits)
        ax.set_ylabel(str(name))
        _label_time(ax, time)
    _legend(ax, groups)
    return figure


def relative_change(
    y: pd.Series, features: pd.DataFrame, time: pd.Series | None, *, ax: Axes | None = None
) -> Axes:
    """The mean change since the first time: the target in bold, up to six features dashed."""
    ax = axes(ax, (6.4, 3.4))
    table = pd.concat([y, features.iloc[:, :MOST_PANELS]], axis=1)
    means = table.groupby(np.zeros(len(y)) if time is None else time.to_numpy()).mean()
    change = means - means.iloc[0]
    ax.axhline(0, color="0.85", linewidth=0.8)
    lines = ax.plot(change.iloc[:, 0], ".-", color="black", linewidth=2.5)
    lines += ax.plot(change.index, change.iloc[:, 1:], ".--", linewidth=1.2)
    ax.set_ylabel("mean change since the first time")
    _label_time(ax, time)
    ax.figure.legend(lines, map(str, table.columns), loc="outside right upper")
    return ax
