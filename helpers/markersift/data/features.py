"""Prepare the features: recognise their scale, filter, normalise, take logs and fill gaps."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from markersift.core.checks import InputError, name_some
from markersift.core.forms import extreme_cells
from markersift.core.model import HIGHEST_LOG
from markersift.core.recipe import SHARES, Recipe, highest_value
from markersift.core.units import share_a_unit
from markersift.core.wording import percent
from markersift.data.dataset import Dataset, Preparation
from markersift.data.scales import (
    GENOME_FEATURES,
    NEARLY_ALL,
    OMICS_FEATURES,
    detect_scale,
    whole_columns,
)

READINGS = {
    "counts": ("read counts", "log2 of (count + 1) per million, by median of ratios"),
    "compositions": ("sparse counts or shares", "log2 of shares, set against the taxa present"),
    "log-ratios": ("sparse counts or shares", "centred log ratios"),
    "intensities": ("unlogged intensities", "log2"),
    "as-given": ("given", "no log is taken"),
}
EXPRESSED_SHARE = 5 / 22  # about the smallest group of a study with four
PREVALENCE = 0.1  # a rarer feature cannot give a significant test in a small study
OFTEN_MISSING = 0.2  # from here on, being detected may be the marker
OFTEN_FILLED = 0.05  # of all values; more belong in the finding
NEARLY_ALWAYS, CORE = 0.9, 0.25  # genes are normalised by the quarter that is seen most often
DETECTED = " (detected)"


def learn_recipe(
    raw: pd.DataFrame,
    source: Dataset,
    scale: str,
    normalise: bool | None,
    record: Preparation,
    *,
    exact: bool,
) -> Recipe:
    """The recipe for the `raw` rows of a source. Counts are compositions if they are sparse."""
    values, reason = raw.to_numpy(), "as the parameter `scale` says"
    if np.isnan(values).all():
        raise InputError(f"The features of {source.name} have no values. Check the file.")
    if scale == "auto" and source.scale != "auto":
        scale, reason = source.scale, "as their source or format says"
    elif scale == "auto":
        scale, reason = detect_scale(values, is_matrix=source.is_matrix)
        reason += "; the parameter `scale` overrides this"
    if scale in ("counts", *SHARES) and (values < 0).any():
        negative = name_some(raw.columns[(values < 0).any(axis=0)])
        raise InputError(f"Counts cannot be negative, as in {negative}. Choose another scale.")
    if scale != "as-given" and not (values > 0).any():
        raise InputError(f"No value is above 0, so these are no {scale}. Choose another scale.")
    if scale == "counts" and _are_sparse(values):
        scale, reason = "compositions", "most counts are 0"
    # In a small panel, a rise of most features may be the finding itself.
    by_default = scale == "counts" or (scale == "intensities" and raw.shape[1] >= OMICS_FEATURES)
    record.add(f"Features taken as {READINGS[scale][0]}", raw.shape[1], reason)
    normalise = by_default if normalise is None else normalise
    recipe = Recipe.learn(raw, scale, normalise=normalise, exact=exact)
    return replace(recipe, one_assay=source.is_matrix or scale != "as-given")


def _are_sparse(counts: np.ndarray) -> bool:
    """Whether counts are like those of taxa. Many genes are 0 too, but a large core never is."""
    seen = (counts != 0).mean(axis=0)
    seen = seen[seen > 0]
    has_core = len(seen) >= GENOME_FEATURES and np.mean(seen > NEARLY_ALWAYS) >= CORE
    return bool(seen.mean() < 0.5 and not has_core)


def check_same_scale(raw: pd.DataFrame, recipe: Recipe, scale: str, record: Preparation) -> None:
    """Refuse logged values for a recipe that was learned from unlogged ones, and the reverse."""
    if scale not in ("auto", recipe.scale) and not {scale, recipe.scale} <= {"counts", *SHARES}:
        raise InputError(f"The model's features are {recipe.scale}, so scale cannot be {scale!r}.")
    values, before = raw.to_numpy(), recipe.highest or 0
    now = highest_value(values)
    if recipe.scale == "as-given":  # a narrow table's columns are checked one by one in `predict`
        is_omics = raw.shape[1] >= OMICS_FEATURES
        differs = is_omics and before <= HIGHEST_LOG and now > max(10 * before, HIGHEST_LOG)
    else:
        differs = now <= HIGHEST_LOG < before and whole_columns(values).mean() < NEARLY_ALL
        differs |= recipe.scale != "intensities" and (values < 0).any()
    if differs:
        raise InputError(
            f"The new values are on another scale: they run from {np.nanmin(values):.3g} to about "
            f"{now:,.0f}, and those of the model's file ran to about {before:,g}. Is one of them "
            "logged? Give the values as they were in that file."
        )
    record.add(f"Features taken as {READINGS[recipe.scale][0]}", raw.shape[1], "as the model's")


def apply_recipe(raw: pd.DataFrame, recipe: Recipe, record: Preparation) -> pd.DataFrame:
    """Normalise and log all features, the target and forced ones among them."""
    if recipe.reference:
        sizes = 2 ** recipe.log_sizes(raw)
        detail = f"the largest is {sizes.max() / sizes.min():.3g} times the smallest"
        record.add("Samples normalised for depth or loading", len(raw), detail)
    if recipe.scale != "as-given":
        floor = f"; values below {recipe.floor:g} raised to that" if recipe.floor else ""
        record.add("Features logged", raw.shape[1], READINGS[recipe.scale][1] + floor)
    return recipe.transform(raw)


def without_patchy_samples(raw: pd.DataFrame, record: Preparation) -> pd.DataFrame:
    """Set aside the samples that lack over half of the features that most samples have."""
    gaps = np.isnan(raw.to_numpy())
    usual = gaps.mean(axis=0) <= 0.5
    patchy = np.count_nonzero(gaps & usual, axis=1) > usual.sum() / 2
    record.set_aside("samples", "that lack most features", raw.index[patchy])
    return raw[~patchy] if patchy.any() else raw


def worth_testing(
    raw: pd.DataFrame,
    candidates: pd.Index,
    recipe: Recipe,
    min_count: float,
    min_prevalence: float | None,
    record: Preparation,
) -> pd.Index:
    """The candidates that enough samples show, and that vary. The target is not looked at."""
    values, share, is_candidate = raw.to_numpy(), PREVALENCE, raw.columns.isin(candidates)
    if recipe.scale == "counts":
        shown, share, how = values >= min_count, EXPRESSED_SHARE, f"{min_count:g} or more counts"
    elif recipe.floor:
        shown, share, how = values > recipe.floor, 0, f"a value above {recipe.floor:g}"
    elif recipe.scale in SHARES or (recipe.scale == "intensities" and not recipe.offset):
        shown, how = values > 0, "a value above 0"
    else:
        shown, how = ~np.isnan(values), "a value"
    share = share if min_prevalence is None else min_prevalence
    needed = max(math.ceil(round(share * len(raw), 9)), 2)
    rare = is_candidate & (shown.sum(axis=0) < needed)
    if recipe.scale == "counts" and min_prevalence is None:  # on in a small group, and else off
        rare &= (values >= 10 * min_count).sum(axis=0) < max(PREVALENCE * len(raw), 3)
    record.set_aside("features", f"with {how} in fewer than {needed} samples", raw.columns[rare])
    spread = np.fmax.reduce(values) - np.fmin.reduce(values)
    constant = is_candidate & ~rare & (spread == 0)
    record.set_aside("features", "that are constant", raw.columns[constant])
    if not (kept := is_candidate & ~rare & ~constant).any():
        raise InputError(
            "Every feature is constant or rare. Check `scale`, `min_count` and `min_prevalence`."
        )
    return raw.columns[kept]


def blanks_are_undetected(table: pd.DataFrame, source: Dataset, recipe: Recipe) -> bool:
    """Whether one assay measured all features. In a clinical table, a blank was never ordered."""
    if source.is_matrix or recipe.scale != "as-given":
        return True
    some = table.iloc[:, :: table.shape[1] // GENOME_FEATURES + 1]
    return table.shape[1] >= OMICS_FEATURES and share_a_unit(some.var().to_numpy())


def detection_columns(table: pd.DataFrame, wanted: list[str] | None) -> pd.DataFrame:
    """0/1 columns that say whether a feature was detected: those `wanted`, if they are known.

    A protein that one group lacks is a marker, though its filled values show no difference.
    """
    if wanted is None:
        chosen = np.isnan(table.to_numpy()).sum(axis=0) >= max(OFTEN_MISSING * len(table), 3)
    else:
        chosen = (table.columns + DETECTED).isin(wanted)
    return table.loc[:, chosen].notna().astype(float).add_suffix(DETECTED)


def fill_features(
    table: pd.DataFrame, recipe: Recipe, record: Preparation
) -> tuple[pd.DataFrame, pd.DataFrame | None, Recipe]:
    """Fill the gaps of a numeric table by the recipe's values, or else by each column's mean.

    Returns the table, which cells were filled (None if none was), and the recipe with all means.
    """
    values = table.to_numpy(dtype=float)
    gaps = np.isnan(values)
    counted = ~gaps
    if recipe.draw_in:  # one slip would move every filled value
        counted &= ~extreme_cells(values, gaps)
    means = np.sum(values, axis=0, where=counted) / np.maximum(counted.sum(axis=0), 1)
    fills = dict(zip(table.columns.tolist(), means.tolist(), strict=True))
    fills |= {name: value for name, value in recipe.gap_values.items() if name in fills}
    recipe, has_gap = replace(recipe, gap_values=fills), gaps.any(axis=0)
    if not has_gap.any():
        return table, None, recipe
    where = f"in {has_gap.sum():,} features, by each feature's mean"
    record.add("Missing values filled", gaps.sum(), where)
    if gaps.mean() >= OFTEN_FILLED:
        record.cautions.append(
            f"{percent(gaps.mean())} of values were missing, and filled {where}."
        )
    values = np.where(gaps, np.array(list(fills.values())), values)
    missing = pd.DataFrame(gaps[:, has_gap], table.index, table.columns[has_gap], copy=False)
    return pd.DataFrame(values, table.index, table.columns, copy=False), missing, recipe
