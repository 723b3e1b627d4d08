"""The report: shows each table and figure in the notebook, and saves them all at the end."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from html import escape
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import Image, display
from pydantic_core import to_jsonable_python

from markersift.core.checks import InputError, find_name
from markersift.notebook import tables
from markersift.notebook.folder import checksum, package_versions, publish, writable
from markersift.notebook.history import CellRun, History
from markersift.plots.style import render_figure

_SHOWN_ROWS, _SHOWN_COLUMNS = 30, 16
_SCREEN_DPI, _PRINT_DPI = 100, 200
_RESULTS = {True: "yes", False: "no", None: "not assessed"}


class Report:
    """Numbered tables and figures, the finding and the methods of one run.

    All text is plain text, never markup. Showing a name again replaces that item and keeps its
    number. `close` writes to the folder in the parameter `out`, unless that is None.
    """

    def __init__(self, notebook: str, parameters: dict, history: History | None = None) -> None:
        out = parameters.get("out")
        self._out = None if out is None else writable(Path(out)).absolute()
        self._notebook, self._history = notebook, history or History()
        self._parameters = {name: value for name, value in parameters.items() if name != "out"}
        self._started = datetime.now(UTC)
        self._items: dict[str, dict[Any, tuple[CellRun, Any]]] = defaultdict(dict)

    def source(self, loaded: Any) -> None:
        """Show what was read and how, and take checksums. Any `cautions` join the finding."""
        cautions = list(getattr(loaded, "cautions", []))
        self.text(" ".join([loaded.description, *cautions]))
        self._add("caution", dict.fromkeys(cautions))
        self._add("input", {str(Path(p).absolute()): checksum(Path(p)) for p in loaded.paths})
        names = ("preparation" + f"_{number}" * (number > 1) for number in count(1))
        name = next(name for name in names if name not in self._current("Table"))
        if len(loaded.preparation):
            self.table(name, loaded.preparation, "How the data were prepared.")

    def text(self, sentence: str) -> None:
        """Show a paragraph."""
        self._history.check()
        _show(f"<p>{escape(sentence)}</p>", sentence)

    def table(
        self, name: str, frame: pd.DataFrame | pd.Series, caption: str, *, rows: int = _SHOWN_ROWS
    ) -> None:
        """Show the first `rows` of a table, and save it as CSV and LaTeX."""
        label = self._number("Table", name, caption)
        whole = tables.flatten(frame)
        shown = whole.iloc[:rows, :_SHOWN_COLUMNS]
        if self._out:
            self._add("file", {f"tables/{name}.csv": tables.to_csv(whole)})
            self._add("file", {f"tables/{name}.tex": tables.to_latex(whole, caption)})
        for part, size, unit in zip(shown.shape, whole.shape, ["rows", "columns"], strict=True):
            if part < size:
                caption += f" The first {part} of {size:,} {unit} are shown."
        if shown.shape != whole.shape:
            caption += f" All are in tables/{name}.csv." if self._out else " Set out to save all."
        _show_table(shown, label, caption, "table")

    def figure(self, name: str, figure_or_ax: Any, caption: str) -> None:
        """Show a figure, given as itself or by its axes, and save it as PNG and PDF."""
        dpi, formats = (_PRINT_DPI, ["png", "pdf"]) if self._out else (_SCREEN_DPI, ["png"])
        images, remark = render_figure(np.ravel(figure_or_ax)[0].figure.figure, formats, dpi)
        caption += remark
        label = self._number("Figure", name, caption)
        self._add("file", {f"figures/{name}.{kind}": image for kind, image in images.items()})
        width = int.from_bytes(images["png"][16:20]) * _SCREEN_DPI // dpi  # from the PNG's header
        display(Image(images["png"], width=width, alt=caption, metadata={"figure": name}))
        markup = f'<p class="caption"><strong>{label}</strong> {escape(caption)}</p>'
        _show(markup, f"{label} {caption}", "figure")

    def file(self, name: str, text: str) -> None:
        """Save a text file, such as a graph for another program, in `exports` under `out`."""
        self._add("file", {f"exports/{_file_name(name)}": text.encode()})

    def model(self, name: str, model: Any) -> None:
        """Save a model in `exports` under `out`, and say what its file has to leave out."""
        self.file(name, model.to_json())
        if model.withheld:
            self.text(" ".join(model.withheld))

    def finding(self, sentence: str, **summary: Any) -> None:
        """Show the answer, which also opens report.html. `summary` is a row of a sweep's table."""
        self._add("finding", {tuple(summary) or sentence: sentence})
        self._add("summary", summary)
        sentence = self._with_cautions(sentence)
        _show(
            f"<p><strong>Finding.</strong> {escape(sentence)}</p>",
            f"Finding. {sentence}",
            "summary",
        )

    def at_a_glance(
        self, *, size: str, figure: str | None = None, checks: Mapping[str, tuple[bool | None, str]]
    ) -> None:
        """Show how sure the finding is, and choose what else opens report.html.

        `size` counts the samples and features, and `figure` names a figure of this report. Each
        check is passed (True), failed (False) or not assessed (None), and has a detail.
        """
        rows = [
            {"check": check, "result": _RESULTS[passed], "detail": detail}
            for check, (passed, detail) in checks.items()
        ]
        self._add("glance", {"size": size, "figure": figure, "checks": rows})
        _show_table(pd.DataFrame(rows), "How sure is it?", size, "summary")

    def methods(self, paragraph: str, references: Iterable[str] = ()) -> None:
        """Show the methods paragraph and its citations."""
        cited = list(references)
        self._history.check(unfinished=True)  # the paragraph speaks for all that was run
        self._add("methods", {paragraph: cited})
        items = "".join(f"<li>{escape(reference)}</li>" for reference in cited)
        _show(
            f"<p>{escape(paragraph)}</p><ol>{items}</ol>", "\n".join([paragraph, *cited]), "methods"
        )

    def close(self) -> None:
        """Show the package versions, and write the tables, figures and run.json under `out`."""
        self._history.check(unfinished=True, needed=True)
        glance, inputs, methods = map(self._current, ["glance", "input", "methods"])
        if glance.get("figure"):
            find_name(glance["figure"], self._current("Figure"), "figure")
        versions = package_versions()
        listed = ", ".join(f"{name} {number}" for name, number in versions.items())
        _show(f"<p><small>{escape(listed)}</small></p>", listed)
        record = {
            "notebook": self._notebook,
            "started": self._started.isoformat(timespec="seconds"),
            "seconds": round((datetime.now(UTC) - self._started).total_seconds(), 1),
            "parameters": self._parameters,
            "seed": self._parameters.get("seed"),
            "inputs": [{"path": path, "sha256": digest} for path, digest in inputs.items()],
            "versions": versions,
            "finding": self._with_cautions(" ".join(self._current("finding").values())),
            "at_a_glance": glance,
            "summary": self._current("summary"),
            "methods": " ".join(methods),
            "references": [reference for cited in methods.values() for reference in cited],
            "tables": self._current("Table"),
            "figures": self._current("Figure"),
        }
        if self._out:
            strict = to_jsonable_python(record, inf_nan_mode="null", fallback=_plain)
            publish(self._out, self._current("file"), strict, keep=inputs)

    def _with_cautions(self, finding: str) -> str:
        """The finding, and then those of the data's cautions that it does not hold already."""
        cautions = [caution for caution in self._current("caution") if caution not in finding]
        return " ".join(filter(None, [finding, *cautions]))

    def _add(self, kind: str, items: Mapping[Any, Any]) -> None:
        """Keep items with the cell that made them, so that they go when it is run again."""
        self._history.check()
        self._history.running.is_needed = True
        self._items[kind] |= {name: (self._history.running, item) for name, item in items.items()}

    def _current(self, kind: str) -> dict[Any, Any]:
        items = self._items[kind].items()
        return {name: item for name, (cell, item) in items if self._history.is_current(cell)}

    def _number(self, kind: str, name: str, caption: str) -> str:
        """The item's label, such as `Table 2.`"""
        self._add(kind, {_file_name(name): caption})
        return f"{kind} {list(self._items[kind]).index(name) + 1}."


def _file_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .+-]{0,99}", name):
        raise InputError(f"{name!r} cannot name a file. Use letters, digits, _ and -.")
    return name


def _show(markup: str, plain: str, kind: str = "text") -> None:
    # These classes stop Jupyter from reading text between dollar signs as a formula.
    block = f'<div class="{kind} tex2jax_ignore mathjax_ignore">{markup}</div>'
    display({"text/html": block, "text/plain": plain}, raw=True)


def _show_table(frame: pd.DataFrame, label: str, caption: str, kind: str) -> None:
    plain = tables.as_text(frame).to_string(index=False) if len(frame) else "None."
    markup = tables.render("table.html", frame, label=label, caption=caption)
    _show(markup, f"{label} {caption}\n{plain}", kind)


def _plain(value: Any) -> Any:
    """A NumPy or pandas value in Python's own types."""
    return value.tolist() if hasattr(value, "tolist") else None if value is pd.NA else str(value)
