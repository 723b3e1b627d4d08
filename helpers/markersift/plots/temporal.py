"""Figures of a study: its design, and its features over time or by group."""

import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from scipy import interpolate, special

from markersift.core.timing import TimeRule
from markersift.plots.style import axes, clear_keys, dots

MOST_PANELS = 6
MOST_NAMED_SUBJECTS = 30
MOST_LINES = 200  # subjects in a panel; more lines would merge into one blot
SPLINE_PIECES = 3


def _visits(
    index: pd.Index, time: pd.Series | None, subject: pd.Series | None, groups: pd.Series | None
) -> pd.DataFrame:
    """A row for each sample, in order of time; what the study lacks is filled in."""
    columns = {
        "time": 0.0 if time is None else time.to_numpy(dtype=float),
        "subject": np.arange(len(index)) if subject is None else subject.to_numpy(),
        "group": "" if groups is None else groups.astype(str).to_numpy(),
    }
    return pd.DataFrame(columns).sort_values("time", kind="stable")


def _label_time(ax: Axes, time: pd.Series) -> None:
    ax.set_xlabel(str(time.name))
    if time.nunique() <= 6:
        ax.set_xticks(time.unique())


def _shift(visits: pd.DataFrame, number: int) -> float:
    """Sets groups side by side, so that their points do not hide each other."""
    return 0.02 * np.ptp(visits.time) * (number - (visits.group.nunique() - 1) / 2)


def _legend(ax: Axes, groups: pd.Series | None) -> None:
    if groups is not None:
        handles, labels = ax.get_legend_handles_labels()
        title = str(groups.name)
        clear_keys(ax.figure.legend(handles, labels, title=title, loc="outside right upper"))


def _some_subjects(ax: Axes, visits: pd.DataFrame) -> pd.DataFrame:
    """The visits of the subjects that get a line. If they are a sample, the panel says so."""
    subjects = visits.subject.unique()
    if len(subjects) <= MOST_LINES:
        return visits
    ax.set_title(f"thin lines: {MOST_LINES} of {len(subjects):,}, at random", loc="right", size=7)
    # A rare group is drawn too: the groups take turns to give a subject.
    shuffled = visits.drop_duplicates("subject").sample(frac=1, random_state=0)
    turns = shuffled.groupby("group").cumcount()
    drawn = shuffled.subject[turns.nsmallest(MOST_LINES).index]
    return visits[visits.subject.isin(drawn)]


def sampling(
    y: pd.Series,
    time: pd.Series,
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
        ax.plot(times, rows.height, color=f"C{number}", label=group, **dots(len(visits), 4))
    ax.set_ylabel("subject" if repeated else "samples")
    _label_time(ax, time)
    _legend(ax, groups)
    return ax


def mean_trend(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Times, the mean `value` at them, and the half-width of its 95% band over subjects.

    Scheduled visits each get their mean. Irregular ones get a smooth spline.
    """
    grid = np.unique(rows.time)
    is_scheduled = len(grid) < 4 or TimeRule.choose(
        rows.time.to_numpy(), linear=False
    ).most_knots == len(grid)
    if is_scheduled:
        basis, on_grid = 1.0 * (rows.time.to_numpy()[:, None] == grid), np.eye(len(grid))
    else:
        pieces = int(np.clip(len(rows) // 15, 1, SPLINE_PIECES))
        knots = np.pad(np.quantile(grid, np.linspace(0, 1, pieces + 1)), 2, "edge")
        grid = np.linspace(grid[0], grid[-1], 80)
        basis, on_grid = (
            interpolate.BSpline.design_matrix(times, knots, 2).toarray()
            for times in (np.array(rows.time), grid)
        )
    solver, values = np.linalg.pinv(basis), rows.value.to_numpy(dtype=float)
    leverage = np.einsum("rk,kr->r", basis, solver)
    errors = (values - basis @ (solver @ values)) / np.sqrt(np.maximum(1 - leverage, 0.01))
    df = min(rows.subject.nunique() - 1, len(rows) - basis.shape[1])
    if len(rows) < 4 * basis.shape[1]:  # too few samples at a time for a spread of their own
        errors = np.full(len(rows), np.sqrt(np.mean(errors**2)))
    by_subject = pd.DataFrame((on_grid @ solver * errors).T).groupby(rows.subject.to_numpy()).sum()
    return (
        grid,
        on_grid @ solver @ values,
        special.stdtrit(max(df, 1), 0.975) * np.sqrt((by_subject**2).sum()),
    )


def _draw_course(ax: Axes, visits: pd.DataFrame) -> None:
    is_repeated = not visits.subject.is_unique
    joined = _some_subjects(ax, visits) if is_repeated else visits
    alpha = 0.4 if len(joined) == len(visits) else 0.15
    for number, (group, rows) in enumerate(visits.groupby("group")):
        colour = f"C{number}"
        if is_repeated:
            for _, course in joined[joined.group == group].groupby("subject"):
                ax.plot(course.time, course.value, ".-", color=colour, lw=0.5, ms=2, alpha=alpha)
        else:
            times = rows.time + _shift(visits, number)
            ax.plot(times, rows.value, color=colour, **dots(len(visits), 3.5, 0.6))
        times, mean, margin = mean_trend(rows)
        ax.fill_between(times, mean - margin, mean + margin, color=colour, alpha=0.18, lw=0)
        # A white edge sets the mean off from a crowd of its own colour.
        edge = [withStroke(linewidth=3.5, foreground="white")] if len(rows) > MOST_LINES else []
        ax.plot(times, mean, color=colour, linewidth=2, label=group, path_effects=edge, zorder=3)


def _draw_groups(ax: Axes, visits: pd.DataFrame) -> None:
    """Distributions side by side; thin lines join the samples of a subject or block."""
    places, names = pd.factorize(visits.group, sort=True)
    visits = visits.assign(
        place=places + np.random.default_rng(0).uniform(-0.15, 0.15, len(places))
    )
    in_several = visits.groupby("subject").group.transform("nunique") > 1
    for _, rows in _some_subjects(ax, visits[in_several]).groupby("subject"):
        ends = rows.sort_values("place")
        ax.plot(ends.place, ends.value, color="0.8", lw=0.5)
    for number, (_, rows) in enumerate(visits.groupby("group")):
        ax.plot(rows.place, rows.value, color=f"C{number}", **dots(len(visits), 3.5, 0.6))
        lines = {"medianprops": {"color": "black"}, "showfliers": False, "showcaps": False}
        ax.boxplot(rows.value, positions=[number], widths=0.55, **lines)  # type: ignore[arg-type]
    ax.set_xticks(range(len(names)), names, rotation=30 * (sum(map(len, names)) > 28))


def _panels(values: pd.DataFrame | pd.Series) -> list[tuple[Axes, pd.Series]]:
    """Labelled axes for each of the first six columns."""
    table = pd.DataFrame(values).iloc[:, :MOST_PANELS]
    across = min(table.shape[1], 3) if table.shape[1] != 4 else 2
    down = math.ceil(table.shape[1] / across)
    size = (6.4, 3.2) if table.shape[1] == 1 else (7.2, 2.7 * down)
    figure = plt.figure(figsize=size, layout="constrained")
    return [
        (figure.add_subplot(down, across, place + 1, ylabel=str(name)), column)
        for place, (name, column) in enumerate(table.items())
    ]


def trajectories(
    values: pd.DataFrame | pd.Series,
    time: pd.Series | None,
    subject: pd.Series | None = None,
    *,
    groups: pd.Series | None = None,
) -> Figure:
    """A panel for each of the first six columns: each group's trend over its subjects or samples.

    Without time, the groups' distributions stand side by side.
    """
    visits = _visits(values.index, time, subject, groups)
    for ax, column in _panels(values):
        with_values = visits.assign(value=column.to_numpy()[visits.index])
        if time is None:
            _draw_groups(ax, with_values)
            ax.set_xlabel("" if groups is None else str(groups.name))
        else:
            _draw_course(ax, with_values)
            _label_time(ax, time)
    _legend(ax, None if time is None else groups)
    return ax.figure.figure


def against_target(
    values: pd.DataFrame, y: pd.Series, *, groups: pd.Series | None = None
) -> Figure:
    """A panel for each of the first six columns, against a numeric target."""
    visits = _visits(values.index, None, None, groups)
    for ax, column in _panels(values):
        for group, rows in visits.groupby("group"):
            style = dots(len(visits), 3.5, 0.6)
            ax.plot(y.iloc[rows.index], column.iloc[rows.index], label=group, **style)
        ax.set_xlabel(str(y.name))
    _legend(ax, groups)
    return ax.figure.figure


def relative_change(
    y: pd.Series, features: pd.DataFrame, time: pd.Series, *, ax: Axes | None = None
) -> Axes:
    """The mean change since the first time: the target in bold, up to six features dashed."""
    ax, visits = axes(ax, (6.4, 3.4)), _visits(y.index, time, None, None)
    ax.axhline(0, color="0.85", linewidth=0.8)
    lines, table = [], pd.concat([y, features.iloc[:, :MOST_PANELS]], axis=1)
    for place, (_, column) in enumerate(table.items()):
        times, mean, _ = mean_trend(visits.assign(value=column.to_numpy()[visits.index]))
        lines += ax.plot(times, mean - mean[0], "--" if place else "k-", lw=1.2 if place else 2.5)
    ax.set_ylabel("mean change since the first time")
    _label_time(ax, time)
    ax.figure.legend(lines, map(str, table.columns), loc="outside right upper")
    return ax
