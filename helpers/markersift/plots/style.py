"""The look that all figures share."""

from typing import Any

import matplotlib.pyplot as plt
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatterMathtext

# Okabe and Ito's colours, which readers with colour blindness can tell apart, then grey and wine.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
COLOURS += ["#999999", "#882255", "#F0E442"]

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "figure.figsize": (6.4, 3.8),
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # text that a journal can edit
    "text.parse_math": False,  # a feature named a_b$ is not a formula
}

_formula_label = LogFormatterMathtext.__call__


def _log_label(formatter: LogFormatterMathtext, x: float, pos: int | None = None) -> str:
    formula = _formula_label(formatter, x, pos)
    return f"{x:g}" if formula and not plt.rcParams["text.parse_math"] else formula


def use_style() -> None:
    """Give all later figures the project's style, in which every label is plain text."""
    plt.rcParams.update(_STYLE)
    # Logarithmic axes label their ticks with formulas, which would now be shown as raw TeX.
    LogFormatterMathtext.__call__ = _log_label  # type: ignore[method-assign, assignment]


def axes(ax: Axes | None = None, size: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure of `size` inches."""
    return plt.subplots(figsize=size)[1] if ax is None else ax
