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
    """The file's decimal mark, or None if no cell settles it."""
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
    if either[","] and delimiter == ";":
        return ","
    return "." if delimiter == "," and (not either[","] or _count(sample, r"^\d{3}$")) else None


def _plain_numbers(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Numbers respelt as Python reads them. Other cells may be changed, but not into numbers."""
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    marks, decimal = OTHER_MARK.get(decimal or "", "") + " '", decimal or "."
    grouped = pc.match_substring_regex(cells, _grouped(marks) + rf"([{decimal}]\d+)?$")
    cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{marks}]", ""), cells)
    return pc.replace_substring(cells, decimal, ".")


def _to_numbers(cells: pa.Array, decimal: str | None) -> tuple[np.ndarray, pa.Array | None]:
    """The cells' values, and which cells hold text (None if none does)."""
    try:
        if decimal != ",":
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False), None
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return _to_numbers(pc.replace_substring(cells, ",", "."), ".")
    except pa.ArrowInvalid:
        pass
    codes = cells.dictionary_encode()  # text repeats, so each spelling is judged once
    cells = pc.utf8_trim_whitespace(codes.dictionary)
    plain = _plain_numbers(cells, decimal)
    is_number = pc.match_substring_regex(plain, NUMBER)
    values = pc.if_else(is_number, plain, None).cast(pa.float64())
    is_gap = pc.or_(
        pc.is_in(cells, pa.array(MISSING)), pc.match_substring_regex(cells, MISSING_NUMBER)
    )
    is_text = pc.invert(pc.or_(is_number, is_gap))
    return values.take(codes.indices).to_numpy(zero_copy_only=False), is_text.take(codes.indices)


def _flags(flags: pa.Array, rows: int) -> np.ndarray:
    return flags.fill_null(False).to_numpy(zero_copy_only=False).reshape(-1, rows)


def _to_text(cells: pa.Array) -> pd.Series:
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.utf8_trim_whitespace(cells)
    else:
        cells = pa.array([cell and clean_text(cell) for cell in cells.to_pylist()], pa.string())
    return pd.Series(pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells), dtype="str")


def _read_block(
    cells: pa.Array, rows: int, decimal: str | None, id_columns: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """A block's values, a column to a row, and which of its columns must stay text."""
    numbers, is_text = _to_numbers(cells, decimal)
    block = numbers.reshape(-1, rows)
    stays_text = (_flags(pc.starts_with(cells, "0"), rows) & (block >= 1)).any(axis=1)
    if is_text is not None:
        stays_text |= _flags(is_text, rows).any(axis=1)
    stays_text |= np.isnan(block).all(axis=1)
    if decimal is None:  # 1.234 beside 987 may be a thousand and more
        point = _flags(pc.match_substring(cells, "."), rows)
        stays_text |= point.any(axis=1) & (~point & (np.abs(block) >= 10)).any(axis=1)
    # Past 2^53, or with 1.1 beside 1.10, numbers would merge different ids.
    for column in {*id_columns, *np.flatnonzero((np.abs(block) >= 2**53).any(axis=1))}:
        spellings = pc.utf8_trim_whitespace(cells.slice(column * rows, rows)).unique().drop_null()
        if column in id_columns and len(spellings) > pd.Series(block[column]).nunique():
            stays_text[column] = True
        stays_text[column] |= _count(spellings, r"^\d{16,}$") > 0
    return block, stays_text


def _whole_if_possible(values: np.ndarray) -> np.ndarray:
    if not values[0].is_integer():
        return values
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64)
    return integers if (integers == values).all() else values


def typed_table(
    blocks: Iterable[pa.Array],
    rows: int,
    decimal: str | None,
    id_columns: Collection[int],
    record: Preparation,
) -> pd.DataFrame:
    """Join blocks of whole columns, laid end to end, into a table with columns 0, 1, ...

    A column is numeric if all its cells are numbers or gaps, and none is an id such as 035.
    """
    parts, apart, start = [], {}, 0
    for cells in blocks:
        if cells.type != pa.string():  # a column that pyarrow has converted
            apart[start] = _whole_if_possible(np.require(cells.to_numpy(), requirements="W"))
            start += 1
            continue
        stop = start + len(cells) // rows
        ids = [place - start for place in id_columns if start <= place < stop]
        block, stays_text = _read_block(cells, rows, decimal, ids)
        for column in np.flatnonzero(stays_text):
            apart[start + int(column)] = _to_text(cells.slice(column * rows, rows))
        whole = ((block == np.rint(block)) & (np.abs(block) < 2**53)).all(axis=1)
        for chosen, dtype in ((whole & ~stays_text, np.int64), (~whole & ~stays_text, np.float64)):
            if chosen.any():
                places = start + np.flatnonzero(chosen)
                parts.append(pd.DataFrame(block[chosen].astype(dtype).T, None, places, copy=False))
        start = stop
    if decimal == ",":
        record.add("Decimal commas", 1, "numbers such as 1,5 were read as 1.5")
    parts.append(pd.DataFrame(apart, index=pd.RangeIndex(rows), copy=False))
    return pd.concat(parts, axis=1).sort_index(axis=1)
