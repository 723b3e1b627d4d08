"""A cohort's raw columns as blocks of candidates: HLA alleles, peptides, mutations and others."""

import pandas as pd

from markersift.core.checks import InputError, check_number, name_some
from markersift.core.recipe import Recipe
from markersift.data import names as labels
from markersift.data.dataset import Preparation
from markersift.data.features import fill_features, without_patchy_samples
from markersift.data.hla import encode_hla, named_allele, typing_columns
from markersift.data.residues import encode_residues, residue_columns


def _looks_like_hla(typings: pd.DataFrame) -> bool:
    """Columns a, b and c of small numbers are more likely scores than allele groups."""
    largest = typings.select_dtypes("number").max()
    scores = [name for name in largest.index[largest <= 10] if "hla" not in name.lower()]
    return bool(typings.drop(columns=scores).notna().any(axis=None))


def _alleles(table: pd.DataFrame, wanted: list, coding: dict, record: Preparation) -> pd.DataFrame:
    """The carrier columns of some typings; those that a model needs, if it needs any."""
    record.name("Columns read as HLA typings", table.columns)
    alleles = [name for name in dict.fromkeys(wanted) if named_allele(name)]
    shares = coding.get("subtype_shares")
    carriers = encode_hla(table, resolution=coding["resolution"], alleles=alleles, shares=shares)
    record.steps += carriers.attrs.pop("preparation")
    counts = carriers.sum()
    of_group = counts / counts.groupby(counts.index.str.split(":").str[0]).transform("sum")
    coding.setdefault("subtype_shares", of_group.filter(like=":").dropna().round(3).to_dict())
    return carriers


def _responses(table: pd.DataFrame, threshold: float | None, record: Preparation) -> pd.DataFrame:
    for name, cells in table.select_dtypes(exclude="number").items():
        odd = cells[~cells.astype("str").str.lower().isin(labels.ANSWERS)].dropna().unique()
        raise InputError(f"Peptide {name!r} holds {name_some(odd, 3)}. Write 0, 1 or a count.")
    counts = (table.notna() & ~table.isin([0, 1])).any()
    check_number("response_threshold", threshold or 0)
    if threshold is not None and counts.any():
        record.add("Peptides coded 0/1", table.shape[1], f"a response is {threshold:g} or more")
        return (table >= threshold).astype(float).where(table.notna())
    if counts.any():
        raise InputError(
            f"Peptide {name_some(table.columns[counts], 3)} holds values other than 0 and 1. "
            "Give response_threshold, the least value that is a response."
        )
    if table.isna().any(axis=None) and not (table == 0).any(axis=None):
        raise InputError("The peptides have responses and blanks, but no 0. Write 0 for none.")
    return table


def marker_blocks(
    table: pd.DataFrame, asked: list, wanted: list, coding: dict, record: Preparation
) -> dict[str, pd.DataFrame]:
    """The blocks of candidates. The user `asked` for some raw columns; a model `wanted` some."""
    positions = residue_columns(table)
    mutations = encode_residues(table[positions], wanted or None, record)
    table = table.drop(columns=positions)
    typed = typing_columns(table)
    typed = typed if _looks_like_hla(table[typed]) else []
    carriers = _alleles(table[typed], wanted, coding, record) if typed else table[[]]
    rest = labels.answers_as_numbers(table.drop(columns=typed))
    peptides = _responses(rest[labels.named_like(rest, "peptide")], coding["threshold"], record)
    rest, others, coded = rest.drop(columns=peptides.columns), [], []
    for name, cells in rest.items():
        is_asked = name in asked or name in wanted
        is_design = labels.describes_samples(str(name), rest) or labels.means(name, "viral load")
        if named_allele(name) and cells.dropna().isin([0, 1]).all():
            coded.append(name)
        # Beside residues the other numbers are other drugs' results, and beside peptides clinical.
        elif is_asked or not (
            is_design or positions or (peptides.shape[1] and not named_allele(name))
        ):
            if cells.dtype.kind not in "biuf":
                labels.check_not_measure(cells, f", or leave it out with columns=['!{name}']")
            others += [name] if is_asked or cells.dtype.kind in "biuf" else []
    record.name("Columns set aside (`columns` can name them)", rest.columns.drop(others + coded))
    alleles = pd.concat([carriers, rest[coded]], axis=1)
    return {"HLA": alleles, "peptides": peptides, "mutations": mutations, "other": rest[others]}


def without_gaps(
    blocks: dict[str, pd.DataFrame], recipe: Recipe, record: Preparation
) -> tuple[pd.DataFrame, pd.DataFrame | None, Recipe]:
    """The blocks in one table, as `fill_features` returns it. A category's gaps stay."""
    X = pd.concat(blocks.values(), axis=1).dropna(axis=1, how="all")
    if X.empty:
        raise InputError("No column is a candidate. Name some in `columns`.")
    numbers = without_patchy_samples(X.select_dtypes(["number", "bool"]).astype(float), record)
    numbers, missing, recipe = fill_features(numbers, recipe, record)
    return numbers.join(X.drop(columns=numbers.columns)), missing, recipe
