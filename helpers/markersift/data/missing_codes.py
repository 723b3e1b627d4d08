"""The parameter `missing_codes`: numbers that mean "missing" anywhere, or in one column."""

from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import InputError, find_name, fold_name
from markersift.data.dataset import Preparation
from markersift.data.subsetting import listed

Code = float | str  # a number, or text such as "crp=-1"


def as_codes(codes: Any) -> list[Code] | None:
    """The entries of `missing_codes` in one spelling, or None if it is not set."""
    if codes is None:
        return None
    entries: list[Code] = []
    for code in listed(codes):
        if fold_name(code) == "none":
            continue
        try:
            column, number = _parts(code)
        except ValueError:
            raise InputError(
                "missing_codes must be numbers, entries such as 'crp=-1', or 'none', "
                f"not {codes!r}."
            ) from None
        entries.append(f"{column}={number:.12g}" if column else number)
    return entries


def _parts(code: Code) -> tuple[str, float]:
    """The column, which is blank if the code holds everywhere, and the number."""
    column, _, number = str(code).rpartition("=")
    return column.strip(), float(number)


def check_code_columns(codes: list[Code], *tables: pd.DataFrame) -> None:
    """Refuse an entry for a column that none of the tables has."""
    for column, _ in map(_parts, codes):
        if column:
            names = dict.fromkeys(name for table in tables for name in table)
            find_name(column, names, "`missing_codes` column")


def without_codes(table: pd.DataFrame, codes: list[Code], record: Preparation) -> pd.DataFrame:
    """The table with these numbers and infinities as missing, also where they are among labels."""
    entries = [_parts(code) for code in codes]
    everywhere = [number for column, number in entries if not column]
    hits = _holds(table, [np.inf, -np.inf, *everywhere])
    for column, number in entries:
        if not column:
            continue
        is_named = table.columns == column
        if not is_named.any():
            is_named = table.columns.map(fold_name) == fold_name(column)
        hits[:, is_named] |= _holds(table.loc[:, is_named], [number])
    record.add("Codes and infinite values taken as missing", hits.sum(), str(codes or ""))
    return table.mask(hits) if hits.any() else table


def _holds(table: pd.DataFrame, numbers: list[float]) -> np.ndarray:
    if table.dtypes.eq(float).all():
        return np.isin(table.to_numpy(), numbers)
    spelt = [f"{number:.12g}" for number in numbers if np.isfinite(number)]
    return table.isin([*numbers, *spelt]).to_numpy(copy=True)
