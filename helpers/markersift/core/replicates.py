"""Replicates within blocks: do the samples of one block and one class share their noise?

Three aliquots of a patient's tumour are one observation of that tumour, while three treated pups
of a litter are three. No role says which it is, but the features do: replicates that share their
noise make the difference between the classes vary from block to block.
"""

import numpy as np
from scipy import special

from markersift.core.basis import Basis
from markersift.core.design import renumber
from markersift.core.forms import Forms

MOST_REPLICATES = 10  # more samples than this in a group and class are a site's or a cohort's
FEWEST_GROUPS = 3  # a forced column with two groups is a sex or a batch, and names no patients
MANY_GROUPS = 6  # so many can be tested as wholes. Fewer leave hardly any test, so need more proof
SHARING_LEVEL = 0.01  # of the test of all features; a false alarm costs power
ONE_FEATURE_LEVEL = 0.001  # among named blocks, one feature whose effect varies may be enough
# A stage or a site may change an effect a little. Replicates raise the typical feature's F ratio
# by this much: among few groups or under `forced`, and among many named blocks.
PLAIN_RATIO, SLIGHT_RATIO = 2.0, 1.1


def replicate_sets(groups: np.ndarray, target: np.ndarray, *, named: bool) -> np.ndarray | None:
    """A number for each group and value of the target, if those could be sets of replicates.

    The groups are `named` as blocks, or else are the values of a forced column.
    """
    count = len(np.unique(groups))
    if count < (2 if named else FEWEST_GROUPS) or 2 * count >= len(groups):
        return None
    sets = renumber(np.column_stack([groups, target]))
    if sets.max() + 1 in (count, len(groups)):  # no group has two classes, or no set two rows
        return None
    are_small = np.median(np.bincount(sets)) <= MOST_REPLICATES
    return sets if are_small or (named and count >= MANY_GROUPS) else None


def share_noise(
    values: np.ndarray,
    groups: np.ndarray,
    sets: np.ndarray,
    terms: np.ndarray,
    classes: np.ndarray,
    *,
    named: bool,
) -> bool:
    """Whether the `sets` explain the features beyond their `groups` and the rows x `terms`.

    Each of the `classes`, which are numbered from 0, may have a noise of its own.
    """
    additive, saturated = Basis.spanning(terms.T, groups), Basis.spanning(terms.T, sets)
    between_df = additive.df - saturated.df
    if min(between_df, saturated.df) < 1:
        return False
    forms = Forms.learn(values)
    columns = np.ascontiguousarray(forms.take(forms.calmest).read(values).T)
    columns = columns[additive.project_out(columns) > 0]
    if not len(columns):
        return False
    independent = _independent_features(columns, additive.df)
    within_sets = saturated.project_out(columns).clip(0, 1) ** 2
    weights, within_df = _noise_weights(additive, saturated, classes)
    noise = within_sets * (columns**2 @ weights)
    ratios = (1 - within_sets) / between_df / np.maximum(noise, 1e-300)
    p_values = special.fdtrc(between_df, within_df, ratios)

    are_many_blocks = named and len(np.unique(groups)) >= MANY_GROUPS
    if are_many_blocks and p_values.min() * len(p_values) < ONE_FEATURE_LEVEL:
        return True
    together = special.ndtr((p_values.mean() - 0.5) * np.sqrt(12 * independent))
    typical, by_chance = special.fdtri(between_df, within_df, [1 - np.median(p_values), 0.5])
    least_ratio = SLIGHT_RATIO if are_many_blocks else PLAIN_RATIO
    return bool(together < SHARING_LEVEL and typical > least_ratio * by_chance)


def _noise_weights(
    additive: Basis, saturated: Basis, classes: np.ndarray
) -> tuple[np.ndarray, float]:
    """What each row's squared residual counts for in the sets' noise, and that estimate's df.

    A small class has most of the say in how the sets differ. Were it noisier, the pooled variance
    would make independent samples look like replicates.
    """
    own_df = 1 - saturated.leverage
    say = np.bincount(classes, saturated.leverage - additive.leverage)
    df = np.bincount(classes, own_df).round(9)
    # A class without replicates does not show its noise, so then all are taken to be alike.
    by_class = say / df if df.min() >= 1 else np.ones(len(df))
    weights = by_class[classes] / (by_class @ df)
    return weights, float(1 / (weights**2 @ own_df))


def _independent_features(columns: np.ndarray, df: int) -> float:
    """How many independent features these correlated ones, of length 1, are worth."""
    count = len(columns)
    products = columns @ columns.T if count < columns.shape[1] else columns.T @ columns
    squared_correlations = np.sum(products**2) - count * (count - 1) / df  # less those of chance
    return count**2 / max(squared_correlations, count)
