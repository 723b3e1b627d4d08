"""The look that all figures share, and how they are saved."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import get_font_names
from matplotlib.ticker import LogFormatterMathtext

# Okabe and Ito's colours, which readers with colour blindness can tell apart, then grey and wine.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
COLOURS += ["#999999", "#882255", "#F0E442"]

# Chinese, Japanese and Korean, in the fonts that Linux, Windows and macOS have for them.
_MORE_FONTS = ["Noto Sans CJK JP", "WenQuanYi Zen Hei", "Droid Sans Fallback", "IPAexGothic"]
_MORE_FONTS += ["Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "PingFang SC", "Arial Unicode MS"]
_NO_FONT = " Boxes stand for characters that no font at hand can draw; the tables have the names."
MOST_VECTOR_POINTS = 5_000
_CROWD = 1_000  # more dots than this hide each other in a panel
_formula_label = LogFormatterMathtext.__call__


def use_style() -> None:
    """Give all later figures the project's style, in which every label is plain text."""
    plt.style.use("markersift.plots.report")
    plt.rc("axes", prop_cycle=plt.cycler(color=COLOURS))
    plt.rc("font", family=["DejaVu Sans", *filter(get_font_names().__contains__, _MORE_FONTS)])
    warnings.filterwarnings("ignore", "Glyph")  # the figure's caption says it
    # Logarithmic axes label their ticks with formulas, which would now be shown as raw TeX.
    LogFormatterMathtext.__call__ = _log_label  # type: ignore[method-assign, assignment]


def axes(ax: Axes | None = None, size: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure of `size` inches."""
    return plt.subplots(figsize=size)[1] if ax is None else ax


def dots(count: int, size: float, alpha: float = 1.0) -> dict[str, Any]:
    """The style for `Axes.plot` of so many dots, of `size` points if they are few.

    A crowd is drawn smaller and fainter, so that its density shows, and as a picture, so that a
    PDF or SVG stays small.
    """
    style: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": size, "alpha": alpha}
    if count > _CROWD:
        shrink = (_CROWD / count) ** 0.25
        style |= {"markersize": size * shrink, "alpha": alpha * shrink, "markeredgewidth": 0}
    return style | {"rasterized": count > MOST_VECTOR_POINTS}


def clear_keys(legend: Any) -> None:
    """Draw a legend's dots at full size and strength, however faint those in the figure are."""
    for key in legend.legend_handles:
        key.set(markersize=5, alpha=1)


def render_figure(figure: Any, formats: Sequence[str], dpi: int) -> tuple[dict[str, bytes], str]:
    """Close a figure. Return its file in each format, and a remark if a font was lacking."""
    plt.close(figure)  # or Jupyter shows it a second time
    for marks in (marks for ax in figure.axes for marks in ax.collections):
        if max(len(marks.get_offsets()), np.size(marks.get_array())) > MOST_VECTOR_POINTS:
            marks.set_rasterized(True)
    files = {kind: io.BytesIO() for kind in formats}
    figure.set_dpi(dpi)
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        figure.draw_without_rendering()
    with plt.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)  # the layout is done, and is the slow part
        options = {"dpi": dpi, "bbox_inches": figure.get_tightbbox().padded(0.1)}
        for kind, file in files.items():
            figure.savefig(file, format=kind, metadata={"CreationDate": None}, **options)
    lacks_font = any("Glyph" in str(each.message) for each in caught)
    return {kind: file.getvalue() for kind, file in files.items()}, _NO_FONT if lacks_font else ""


def _log_label(formatter: LogFormatterMathtext, x: float, pos: int | None = None) -> str:
    formula = _formula_label(formatter, x, pos)
    return f"{x:g}" if formula and not plt.rcParams["text.parse_math"] else formula
