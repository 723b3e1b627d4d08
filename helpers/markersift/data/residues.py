"""Residue tables, as the Stanford HIV Drug Resistance Database gives them, to mutation columns.

There is a column for each position. `-` is the consensus, several letters are a mixture, `#` is an
insertion, `~` a deletion and `*` a stop codon; `.` and `X` are unknown.
"""

import re
from typing import Any

import pandas as pd

from markersift.core.checks import InputError, name_some
from markersift.data.dataset import Preparation

POSITION = re.compile(r"(?:P|POS|POSITION|(PR|RT|IN))?[ _.]?(\d+)", re.IGNORECASE)
CELL = r"[-.]|[A-Za-z#~*]{1,6}"
UNKNOWN = [".", "X"]
# The wild type is in nearly all of a position's mixtures; the few others are of two mutations.
MOST_MIXTURES = 0.8


def residue_columns(table: pd.DataFrame) -> list[str]:
    """The columns that are named for positions, if together they hold residues."""
    names = [name for name in table if POSITION.fullmatch(name)]
    names = [n for n in names if table[n].dtype.kind not in "biuf" or table[n].isna().all()]
    cells = pd.Series(table[names].to_numpy(object).ravel()).dropna().astype("str").value_counts()
    is_residue = cells.index.str.fullmatch(CELL)
    are_answers = cells.index.str.lower().isin(["y", "n", "yes", "no", "pos", "neg"]).all()
    if len(names) < 2 or are_answers or "+" in cells or cells[is_residue].sum() < 0.9 * cells.sum():
        return []
    if len(odd := cells.index[~is_residue]):
        column = next(name for name in names if table[name].isin(odd).any())
        raise InputError(
            f"The residue table holds {name_some(odd, 3)}, first in column {column!r}. Write "
            "one-letter amino acids, - for the consensus, or . for an unknown one."
        )
    return names


def _possible_wild_types(cells: pd.Series) -> set[str]:
    """Where `-` is the consensus, its letter shows only in mixtures, as the L of LM does.

    A rare mutation may never stand alone either. Several letters are returned if it is in doubt.
    """
    cells = cells.dropna()
    mixtures = cells[cells.str.len() > 1]
    never_alone = set(filter(str.isalpha, "".join(mixtures))) - {*cells, *UNKNOWN}
    shares = {letter: mixtures.str.contains(letter).mean() for letter in never_alone}
    highest = max(shares.values(), default=0)
    if highest < MOST_MIXTURES:
        return never_alone
    return {letter for letter in never_alone if shares[letter] == highest}


def encode_residues(
    table: pd.DataFrame, mutations: Any = None, record: Preparation | None = None
) -> pd.DataFrame:
    """A 0/1 column for each position and residue, such as 10N; NaN where the residue is unknown.

    `mutations` asks for exactly those columns, if their positions are in the table.
    """
    columns, marks_consensus = {}, table.isin(["-"]).any(axis=None)
    wild_types: list[str] = []
    in_doubt: list[str] = []
    for name in table:
        found = POSITION.fullmatch(name)
        position = f"{found[1] or ''}{int(found[2])}".upper() if found else name
        cells = table[name].astype("str").mask(table[name].isin(UNKNOWN) | table[name].isna())
        cells = cells.replace({"ins": "#", "del": "~"}).str.upper()
        if mutations is not None:
            residues = {mutation[-1] for mutation in mutations if mutation[:-1] == position}
        elif marks_consensus:
            wild = _possible_wild_types(cells)
            residues = _letters(cells) - {"-", *wild}
            left_out = wild_types if len(wild) == 1 else in_doubt
            left_out += [position + letter for letter in sorted(wild)]
        else:  # a table that spells out every residue has its commonest for the consensus
            residues = _letters(cells) - set(cells.mode()[:1])
        for residue in sorted(residues):
            holds = cells.str.contains(residue, regex=False)
            columns[position + residue] = holds.astype(float).mask(cells.isna())
    if record:
        record.name("Residues seen only in mixtures, taken as the wild type", wild_types)
        record.name("Residues left out, since any of them may be the wild type", in_doubt)
    return pd.DataFrame(columns, table.index)


def _letters(cells: pd.Series) -> set[str]:
    return set("".join(cells.dropna().unique())) - set(UNKNOWN)
