"""Whole samples that are brighter or deeper than others, and columns that do not share in that."""

import numpy as np
import pandas as pd
from scipy import stats

from markersift.core.checks import InputError, name_some
from markersift.core.study import Study
from markersift.core.units import share_a_unit
from markersift.data.questions.association import Target

# In a smaller panel, a rise of most features may be the finding itself.
FEWEST_FOR_LOADING = 30
# The risk of asking a study whose loading varies at random.
LOADING_LEVEL = 0.02
# Biology moves some features up and others down. Loading moves nearly all one way.
ONE_WAY = 0.8
# Variances this close were made equal, which leaves each feature in a unit of its own.
SAME_VARIANCE = 0.01
# Once normalised, a feature has slope 0 on the samples' log depth, and a clinical number has -1.
MIRROR_SLOPE = -0.5
# Where depths hardly differ, a slope can be that steep by chance.
MIRROR_LEVEL = 0.01


def ask_about_loading(study: Study) -> None:
    """When nearly all features move one way with the target, whole samples may be brighter."""
    if len(study.features) < FEWEST_FOR_LOADING or study.y.nunique() < 2:
        return
    target = Target.of(study)
    centred = target.features - target.features.mean()
    variances = centred.var().to_numpy()
    are_standardised = np.allclose(variances, variances[:1], rtol=SAME_VARIANCE, atol=0)
    if are_standardised or not share_a_unit(variances):  # loading adds one amount to all features
        return
    level = (centred / centred.std()).median(axis=1)
    if target.p_of_numbers(level) >= LOADING_LEVEL:
        return
    columns = target.values - target.values.mean(axis=0)
    direction = columns @ np.linalg.lstsq(columns, level, rcond=None)[0]
    rising = np.mean(direction @ centred > 0)
    share = max(rising, 1 - rising)
    if share < ONE_WAY:
        return
    # Columns that were each rescaled look like one unit, but no one amount explains their moves.
    normalised = centred.sub(centred.median(axis=1), axis=0)
    if target.differences_in(normalised).in_most():
        return
    raise InputError(
        f"{share:.0%} of the features move the same way with {study.y.name!r}, as they do when "
        "more of some samples was loaded. Set normalise=True to remove each sample's overall "
        "level, or normalise=False if that level is real."
    )


def ask_about_clinical(logs: pd.DataFrame, log_sizes: pd.Series) -> None:
    """A number that never followed depth mirrors it once normalised, and may pass for a marker."""
    sizes, odd = log_sizes[logs.index], []
    if sizes.nunique() <= 2:
        return
    for name, cells in logs.filter(regex="(?!orf)[a-z]{3}").items():  # words, unlike C1orf43
        line = stats.linregress(sizes, cells)
        if line.slope < MIRROR_SLOPE and line.pvalue < MIRROR_LEVEL:
            odd.append(name)
    if odd:
        raise InputError(
            f"Is {name_some(odd)} measured like the other features? It does not rise with their "
            f"depth or loading. If it is clinical, name it in `forced`, or set ignore={odd}. "
            f"To normalise it like the rest, set columns={['*', *odd]}."
        )
