"""Text cells to typed columns, a block of columns at a time so that wide tables stay fast."""

import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from markersift.data.dataset import Preparation

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "null", "NULL", "Null"]
# Among text these can be real labels (the gene nan, the treatment None, an untyped allele).
MISSING_NUMBER = r"(?i)^(na|nan|none|missing|[-.?\x{2013}]|#(DIV/0|VALUE|NUM|REF|NULL)!|#NAME\?)$"
NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
OTHER_MARK = {".": ",", ",": "."}


def clean_text(text: str) -> str:
    """Text without stray spaces, and with each accent in one spelling."""
    return text.strip() if text.isascii() else " ".join(unicodedata.normalize("NFC", text).split())


def _grouped(marks: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+"


def _count(cells: pa.Array, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(cells, pattern), min_count=0).as_py()


def decimal_mark(sample: pa.Array, delimiter: str) -> str | None:
    """The file's decimal mark, or None if its 1,234 or 1.234 can be read in two ways."""
    sample = pc.utf8_trim_whitespace(sample)
    either = {mark: _count(sample, rf"^[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$") for mark in ".,"}
    votes = {
        mark: _count(sample, rf"^[-+]?(\d+|\d{{1,3}}([{other} ]\d{{3}})+)[{mark}]\d+([eE].\d+)?$")
        - either[mark]
        + _count(sample, rf"^\d{{1,3}}([{other}]\d{{3}}){{2,}}$")
        for mark, other in OTHER_MARK.items()
    }
    if any(votes.values()):
        return "," if votes[","] > votes["."] else "."
    if either[","]:
        return None
    # Semicolons go with decimal commas, where 1.234 beside 987 is a thousand and more.
    return None if either["."] and delimiter == ";" and _count(sample, r"^[1-9]\d\d$") else "."


def _plain_numbers(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Numbers respelt as Python reads them. Other cells may be changed, but not into numbers."""
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    if decimal is None:
        return pc.replace_substring_regex(cells, r"[.,](\d{3})$", r"?\1")
    marks = OTHER_MARK[decimal] + " '"
    grouped = pc.match_substring_regex(cells, _grouped(marks) + rf"([{decimal}]\d+)?$")
    cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{marks}]", ""), cells)
    return pc.replace_substring(cells, decimal, ".")


def _to_numbers(cells: pa.Array, decimal: str | None) -> tuple[np.ndarray, np.ndarray | None]:
    """The cells' values, and which cells hold text (None if none does)."""
    try:
        if decimal == ".":
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False), None
        if decimal == "," and not pc.any(pc.match_substring(cells, ".")).as_py():
            return _to_numbers(pc.replace_substring(cells, ",", "."), ".")
    except pa.ArrowInvalid:
        pass
    cells = pc.utf8_trim_whitespace(cells)
    plain = _plain_numbers(cells, decimal)
    is_number = pc.match_substring_regex(plain, NUMBER)
    values = pc.if_else(is_number, plain, None).cast(pa.float64())
    is_gap = pc.or_(
        pc.is_in(cells, pa.array(MISSING)), pc.match_substring_regex(cells, MISSING_NUMBER)
    )
    is_text = pc.invert(pc.or_(is_number, is_gap)).fill_null(False)
    return values.to_numpy(zero_copy_only=False), is_text.to_numpy(zero_copy_only=False)


def _to_text(cells: pa.Array) -> pd.Series:
    codes = cells.dictionary_encode()
    labels = [clean_text(label) for label in codes.dictionary.to_pylist()]
    kept = pa.array([None if label in MISSING else label for label in labels], pa.string())
    return pd.Series(kept.take(codes.indices), dtype="str")


def typed_table(
    blocks: Iterable[pa.Array],
    shape: tuple[int, int],
    decimal: str | None,
    id_columns: Collection[int],
    record: Preparation,
) -> pd.DataFrame:
    """Join blocks of whole columns, laid end to end, into a table with columns 0, 1, ...

    A column is numeric if all its cells are numbers or gaps, and none is an id such as 035.
    """
    rows, width = shape
    values = np.empty((width, rows))
    whole = np.zeros(width, dtype=bool)
    texts, start = {}, 0
    for cells in blocks:
        numbers, is_text = _to_numbers(cells, decimal)
        block = numbers.reshape(-1, rows)
        stop = start + len(block)
        values[start:stop] = block
        zero_first = pc.starts_with(cells, "0").fill_null(False).to_numpy(zero_copy_only=False)
        is_id = zero_first & (numbers >= 1)
        stays_text = (is_id if is_text is None else is_id | is_text).reshape(-1, rows).any(axis=1)
        for column in (place - start for place in id_columns if start <= place < stop):
            spellings = pc.count_distinct(cells.slice(column * rows, rows)).as_py()
            stays_text[column] |= spellings > pd.Series(block[column]).nunique()
        stays_text |= np.isnan(block).all(axis=1)
        for column in np.flatnonzero((block[:, 0] % 1 == 0) | np.isnan(block[:, 0])):
            present = block[column][~np.isnan(block[column])]
            if (present == np.rint(present)).all():
                whole[start + column] = len(present) == rows
                # Past 2^53 a float would merge neighbouring ids.
                stays_text[column] |= np.abs(present).max(initial=0) > 2**53
        for column in np.flatnonzero(stays_text):
            texts[start + column] = _to_text(cells.slice(column * rows, rows))
        start = stop
    if decimal == ",":
        record.add("Decimal commas", 1, "numbers such as 1,5 were read as 1.5")
    numeric = ~np.isin(np.arange(width), list(texts))
    parts = [pd.DataFrame(texts, index=pd.RangeIndex(rows))]
    for chosen, dtype in ((numeric & whole, np.int64), (numeric & ~whole, np.float64)):
        if len(columns := np.flatnonzero(chosen)):
            run = columns[-1] - columns[0] + 1 == len(columns)
            part = values[columns[0] : columns[-1] + 1] if run else values[columns]
            parts.append(pd.DataFrame(part.astype(dtype, copy=False).T, None, columns, copy=False))
    return pd.concat(parts, axis=1).sort_index(axis=1)
