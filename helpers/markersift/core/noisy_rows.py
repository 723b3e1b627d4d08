"""Values that are far out in their column, but ordinary for a sample of a noisy group.

Drawing those in would shift the group: a value stands alone most often on the side that the rest
of its group, by chance, is not on. Over many features that passes for a signal.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from markersift.core.forms import PART_CELLS, Forms

FEWEST_NOISY = 5  # rows make a noisy group; fewer are failed samples, whose values are drawn in
LEAST_NOISE = 1.5  # times the usual; a less noisy row hardly ever passes a fence
QUIET_SHARE = 1 / 3  # of the rows set the usual noise, so that the noisy may be the larger group
CHANCE_NOISE = 3  # over the root of the columns: what the log of an ordinary row's noise may reach


def row_noise(values: np.ndarray) -> np.ndarray | None:
    """For each row of rows x columns, its noise as a multiple of the usual. None without a group.

    Only deviations to both sides count, since a patient who is high in everything is not noisy.
    """
    rows, width = values.shape
    above, below = np.zeros((2, rows))
    step = max(PART_CELLS // rows, 1)
    for start in range(0, width, step):
        part = values[:, start : start + step]
        deviations = part - part.mean(axis=0)
        spreads = np.sqrt(np.einsum("rc,rc->c", deviations, deviations))
        scaling = 1 / np.where(np.ptp(part, axis=0) > 0, spreads, np.inf)
        above += deviations.clip(min=0) @ scaling
        below -= deviations.clip(max=0) @ scaling
    noise = np.minimum(above, below)
    usual = np.quantile(noise, QUIET_SHARE)
    is_noisy = noise > usual * max(LEAST_NOISE, np.exp(CHANCE_NOISE / np.sqrt(max(width, 1))))
    if not usual or is_noisy.sum() < FEWEST_NOISY:
        return None
    of_group = np.sort(noise)[-FEWEST_NOISY]
    return np.where(is_noisy, noise.clip(max=of_group) / usual, 1)


def allow_for_noise(
    forms: Forms,
    values: np.ndarray,
    gaps: np.ndarray | None,
    noise: np.ndarray,
    learn: Callable[[np.ndarray, np.ndarray | None], Forms],
) -> Forms:
    """The `forms`, with a column as measured if it would need no more were all rows as quiet.

    `learn` gave the `forms` of these `values` and `gaps`. `noise` is that of `row_noise`.
    """
    odd = np.unique(forms.source[forms.changing])
    typical = np.median(values[:, odd], axis=0)
    quiet_values = typical + (values[:, odd] - typical) / noise[:, None]
    quiet = learn(quiet_values, None if gaps is None else gaps[:, odd])
    ordinary = np.setdiff1d(np.arange(len(odd)), quiet.source[quiet.changing])
    columns, typical = odd[ordinary], typical[ordinary]

    low, high, fill = forms.low.copy(), forms.high.copy(), forms.fill.copy()
    low[columns] = typical + noise.max() * (quiet.low[ordinary] - typical)
    high[columns] = typical + noise.max() * (quiet.high[ordinary] - typical)
    fill[columns] = np.nan
    is_first = np.arange(len(forms)) < values.shape[1]
    kept = np.flatnonzero(is_first | ~np.isin(forms.source, columns))
    return replace(forms, low=low, high=high, fill=fill).take(kept)
