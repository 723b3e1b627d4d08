"""Recognise what a table's values are: counts, shares, intensities, or none of these."""

import math

import numpy as np
import pandas as pd

from markersift.core.checks import InputError
from markersift.core.model import HIGHEST_LOG

# Narrower tables are taken for clinical ones, unless their layout says that they are a matrix.
OMICS_FEATURES = 50
GENOME_FEATURES = 1000  # no clinical table is so wide
LARGEST_UNITS = 0.05  # of the columns do not count for the scale, as they may be in other units
# Shares sum to a whole, but for rounding, or to less once unclassified reads are dropped.
LEAST_OF_WHOLE, MOST_OF_WHOLE = 0.7, 1.02
FEWEST_SHARES = 10  # fewer parts give no median to set a sample's shares against
LARGE_PART = 5  # percent; some taxon passes this in some sample
CLOSED = 0.25  # parts of a whole make up for each other, so their sum varies far less than they do
NEARLY_ALL, SOME = 0.9, 0.1  # shares of the columns; a stray column must not change the scale
# Whole numbers up to these are calls or genotypes, clinical scores, and percentages or ages.
HIGHEST_CALL, HIGHEST_SCORE, HIGHEST_PERCENT = 2, 10, 100
NO_FEW_READS, NO_TYPICAL_COUNT = 1000, 1e5  # some gene has fewer reads, and the typical one too
FEWEST_COUNTED = 10  # fewer columns of large whole numbers are laboratory values
COUNT_SPREAD, INTENSITY_SPREAD = 5, 3  # the highest 1% are so many times the median
ESTIMATED_WHOLE = 0.2  # of estimated counts are whole, since their reads map to one gene
BACKGROUND = 0.2  # of the highest values: what its subtraction can take an intensity below 0


def whole_columns(values: np.ndarray) -> np.ndarray:
    """Which columns could be counts."""
    return (np.isnan(values) | ((values == np.rint(values)) & (values >= 0))).all(axis=0)


def are_shares(values: np.ndarray, *, is_omics: bool) -> bool:
    """Whether each sample's values are parts of 1 or of 100, of which a little may be left out."""
    if values.shape[1] < FEWEST_SHARES and not is_omics:
        return False
    totals = np.sum(values, axis=1, where=~np.isnan(values))
    if np.nanmin(values) < 0:
        return False
    if is_omics and any(np.allclose(totals, whole, 0.01) for whole in (1, 100)):
        return True
    whole = 1 if totals.max() <= MOST_OF_WHOLE else 100
    if totals.max() > MOST_OF_WHOLE * whole or np.median(totals) < LEAST_OF_WHOLE * whole:
        return False
    # Genotypes, methylation and logged values may sum to about 100 by chance.
    is_uneven = np.nanmedian(values) < np.nanmean(values) / 2
    if not is_uneven or whole_columns(values).mean() > 0.5:
        return False
    is_closed = totals.var() < CLOSED * pd.DataFrame(values).var().sum()
    has_large_part = whole == 1 or np.nanmax(values) > LARGE_PART
    return bool(is_closed or (is_omics and has_large_part))


def _without_largest_units(values: np.ndarray) -> np.ndarray:
    sizes = np.nan_to_num(np.fmax.reduce(np.abs(values)))
    return values[:, np.argsort(sizes)[: math.ceil((1 - LARGEST_UNITS) * len(sizes))]]


def detect_scale(values: np.ndarray, *, is_matrix: bool) -> tuple[str, str]:
    """The scale of a samples x features array, and the reason for it."""
    width = values.shape[1]
    is_omics, is_wide = is_matrix or width >= OMICS_FEATURES, width >= GENOME_FEATURES
    if are_shares(values, is_omics=is_omics):
        return "compositions", "each sample's values sum to 1 or 100, or a little less"
    values = values[:, :: values.size // 500_000 + 1]
    may_be_mixed = not (is_matrix or is_wide)
    whole, signed = whole_columns(values).mean(), (values < 0).any(axis=0).mean()
    if may_be_mixed and whole <= NEARLY_ALL:
        values = _without_largest_units(values)
    lowest, low, middle, top, peak, highest = np.nanquantile(values, [0, 0.01, 0.5, 0.99, 0.999, 1])
    nonzero = values[np.abs(values) > 0]
    are_whole = whole > NEARLY_ALL
    if is_omics and len(nonzero) and nonzero.min() > NO_FEW_READS and middle > NO_TYPICAL_COUNT:
        return "intensities", "they are far too large for counts"
    are_sparse = middle == 0 and len(nonzero) > 0 and np.median(nonzero) > HIGHEST_CALL
    if is_omics and are_whole and are_sparse:
        return "counts", "they are whole numbers, most of them 0"
    if are_whole and highest > (HIGHEST_SCORE if is_wide else HIGHEST_PERCENT):
        calls = np.mean(np.fmax.reduce(values) <= HIGHEST_CALL)
        are_spread = top > COUNT_SPREAD * middle and calls < SOME
        if is_matrix or is_wide or (is_omics and are_spread):
            return "counts", "they are whole numbers"
        if is_omics or (width >= FEWEST_COUNTED and top >= NO_FEW_READS):
            raise InputError(
                f"The {width} features are whole numbers up to {highest:,.0f}: read counts or "
                "other measures? Set scale to 'counts', 'intensities' or 'as-given'."
            )
    if not is_omics:
        return "as-given", f"a table of under {OMICS_FEATURES} features is taken as clinical"
    if (peak if is_wide else top) <= HIGHEST_LOG or are_whole:
        return "as-given", f"99% are at most {top:.3g}, so they are logged already or need no log"
    if not may_be_mixed and lowest >= 0 and np.mean(nonzero % 1 == 0) > ESTIMATED_WHOLE:
        return "counts", "many are whole numbers, as estimated counts are"
    # Scores and yes or no are whole; and a subtracted background leaves negatives in many columns.
    mixed = may_be_mixed and (whole > SOME or 0 < signed < SOME)
    if mixed or top < INTENSITY_SPREAD * middle or low < -BACKGROUND * top:
        return "as-given", "they are not spread like counts or unlogged intensities"
    return "intensities", f"they are skewed, with median {middle:,.3g} and 1% above {top:,.0f}"
