"""Cut a study out of a larger table. The user's text is compared, never evaluated."""

import operator
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import InputError, find_name, fold_name, name_some
from markersift.data.dataset import Preparation
from markersift.data.times import parse_times, time_in_unit, unit_in_name

Where = Mapping[str, Any] | None
Columns = Sequence[str] | str | None
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
RANGE = re.compile(r"(?P<sign>[<>]=?) ?(?P<bound>.+)|(?P<low>.+?) ?\.\. ?(?P<high>.+)")


def listed(items: Any) -> list[Any]:
    """None, one item or several, as a list."""
    return (
        list(items) if pd.api.types.is_list_like(items) else [] if items in (None, "") else [items]
    )


def mentioned(names: Iterable[str], *parameters: Columns) -> list[str]:
    """The `names` that one of the parameters spells out, to keep them or to leave them out."""
    entries = [fold_name(entry) for parameter in parameters for entry in listed(parameter)]
    keys = {entry.removeprefix("!").strip() for entry in entries}
    if not keys:  # the names may be very many
        return []
    return [name for name in names if fold_name(name) in keys]


def keep_rows(
    table: pd.DataFrame,
    where: Where,
    record: Preparation | None = None,
    time_labels: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Keep the rows in which every named column has one of the given values or ranges.

    Names and values match regardless of case and stray spaces, and `"4"` matches `4.0`. Ranges
    are written `"0..48"`, `"<=48"` or `">3 days"`, and `[">=18", "<65"]` is one range. A value
    that no row has is refused. `record` receives the number of rows left out.

    Examples
    --------
    >>> keep_rows(pd.DataFrame({"Sex": ["f", "m"]}), {"sex": ["F"]}).index.tolist()
    [0]
    """
    if not where:
        return table
    if not isinstance(where, Mapping):
        raise InputError(f"where must look like {{'sex': ['female']}}, not {where!r}.")
    kept = np.ones(len(table), dtype=bool)
    for column, values in where.items():
        cells = table[find_name(column, table.columns, "`where` column")]
        keys = cells.map(fold_name, na_action="ignore") if cells.dtype.kind not in "iuf" else cells
        wanted, ranges = [], []
        for value in listed(values):
            key = pd.to_numeric(fold_name(value), "coerce") if keys is cells else fold_name(value)
            if (keys == key).any():  # first as it stands: "<50" may be a label
                wanted.append(key)
            elif found := RANGE.fullmatch(fold_name(value)):
                ranges.append(found)
            else:
                raise InputError(
                    f"No row has {value!r} in column {cells.name!r}. "
                    f"Its values are {name_some(cells.dropna().unique(), 12)}."
                )
        matches = keys.isin(wanted)
        if ranges:
            matches |= _in_ranges(cells, ranges, time_labels)
        kept &= matches.to_numpy()
    if not kept.any():
        raise InputError(f"No row meets all of {dict(where)}. Loosen `where`.")
    if record:
        rules = (f"{name}: {', '.join(map(str, listed(items)))}" for name, items in where.items())
        record.add("Rows left out by `where`", (~kept).sum(), "; ".join(rules))
    return table[kept]


def _in_ranges(
    cells: pd.Series, ranges: list[re.Match[str]], time_labels: Mapping[str, Any] | None
) -> pd.Series:
    numbers = parse_times(cells.dropna(), labels=time_labels, strict=False).reindex(cells.index)
    number = partial(
        time_in_unit, unit=unit_in_name(numbers.name), what=f"A range of {cells.name!r}"
    )
    hits = [numbers.between(number(r["low"]), number(r["high"])) for r in ranges if r["low"]]
    bounds = sorted((number(r["bound"]), r["sign"]) for r in ranges if r["sign"])
    sides = [COMPARISONS[sign](numbers, bound) for bound, sign in bounds]
    if [sign[0] for _, sign in bounds] == [">", "<"]:
        sides = [sides[0] & sides[1]]
    return pd.concat(hits + sides, axis=1).any(axis=1)


def keep_columns(table: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Keep the named columns, in the table's order.

    `*` stands for any text, and a leading `!` leaves columns out. Case and stray spaces do not
    matter. A name or pattern that matches nothing is refused.

    Examples
    --------
    >>> keep_columns(pd.DataFrame(columns=["id", "IL6", "IL8"]), ["il*", "!IL8"]).columns.tolist()
    ['IL6']
    """
    return table[match_columns(table.columns.tolist(), columns)] if columns else table


def match_columns(
    names: Collection[Any], columns: Columns, symbols: Mapping[str, str] | None = None
) -> list[Any]:
    """The `names` that `columns` keeps. A feature also answers to its gene symbol."""
    known: dict[str, list[Any]] = {}
    for name in names:
        for alias in {name, (symbols or {}).get(name, name)}:
            known.setdefault(fold_name(alias), []).append(name)
    kept: set[Any] = set()
    dropped: set[Any] = set()
    for pattern in listed(columns):
        key = fold_name(pattern)
        leaves_out = key.startswith("!") and key not in known
        key = key[1:].strip() if leaves_out else key
        found = known.get(key)  # first as it stands: HLA alleles have a * in their names
        if found is None:
            found = [name for alias in known if _fits(alias, key) for name in known[alias]]
        if not found and "*" in key:
            raise InputError(f"No column matches {pattern!r}. Some are {name_some(names, 12)}.")
        (dropped if leaves_out else kept).update(found or [find_name(key, names)])
    return [name for name in names if (name in kept or not kept) and name not in dropped]


def _fits(name: str, pattern: str) -> bool:
    return fnmatchcase(name, re.sub(r"[\[?]", r"[\g<0>]", pattern))
