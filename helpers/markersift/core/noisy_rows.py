"""Values that are far out in their column, but ordinary for a sample of a noisy group.

Drawing those in would shift the group: a value stands alone most often on the side that the rest
of its group, by chance, is not on. If the group goes with the target, that passes for a signal.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from markersift.core.algebra import orthonormal
from markersift.core.forms import LOG, PART_CELLS, Forms
from markersift.core.tails import MOST_LONE

FEWEST_NOISY = 5  # rows make a noisy group; fewer are failed samples, whose values are drawn in
NOISY_SHARE = 0.15  # of the rows do so too, as a whole class of a small study may be three
LEAST_NOISE = 1.5  # times the usual; a less noisy row hardly ever passes a fence
GOES_WITH_LEVEL = 0.1  # three noisy samples in one of two equal classes reach this
QUIET_SHARE = 1 / 3  # of the rows set the usual noise, so that the noisy may be the larger group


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
    usual = np.quantile((above + below) / 2, QUIET_SHARE)
    is_noisy = noise > LEAST_NOISE * usual
    by_chance = rows / max(width, 1)  # at most; the fewer columns, the more rows look noisy
    fewest = max(min(FEWEST_NOISY, NOISY_SHARE * rows), MOST_LONE + 1, by_chance)
    if not usual or is_noisy.sum() < fewest:
        return None
    of_group = np.median(noise[is_noisy])
    return np.where(is_noisy, noise.clip(max=of_group) / usual, 1)


def goes_with(is_noisy: np.ndarray, target: np.ndarray) -> bool:
    """Whether the noisy rows differ from the rest in `target`, which is columns x rows.

    If not, drawing their values in does no harm, and spares the methods that weigh no sample.
    """
    directions = orthonormal(target - target.mean(axis=1, keepdims=True))
    standard = (is_noisy - is_noisy.mean()) / is_noisy.std()
    chi_square = np.sum((directions @ standard) ** 2)
    return bool(special.chdtrc(max(len(directions), 1), chi_square) < GOES_WITH_LEVEL)


def allow_for_noise(
    forms: Forms,
    values: np.ndarray,
    gaps: np.ndarray | None,
    noise: np.ndarray,
    learn: Callable[[np.ndarray, np.ndarray | None], Forms],
) -> Forms:
    """The `forms` that columns would have if all rows were quiet, widened for the noisy rows.

    `learn` gave the `forms` of these `values` and `gaps`, and `noise` is that of `row_noise`.
    A column that is skewed even then keeps the forms that it has.
    """
    odd = np.unique(forms.source[forms.changing])
    typical = np.median(values[:, odd], axis=0)
    quiet_values = typical + (values[:, odd] - typical) / noise[:, None]
    quiet = learn(quiet_values, None if gaps is None else gaps[:, odd])
    quiet = quiet.without(quiet.source[quiet.kind == LOG])

    centre, limits = typical[quiet.source], ("low", "high", "slip_low", "slip_high")
    widened = {name: centre + noise.max() * (getattr(quiet, name) - centre) for name in limits}
    quiet = replace(quiet, source=odd[quiet.source], **widened)
    return forms.without(quiet.source).joined(quiet)
