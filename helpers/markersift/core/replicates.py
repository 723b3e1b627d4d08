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

SHARING_LEVEL = 0.01  # of each of two tests; independent samples taken for replicates cost power
MOST_REPLICATES = 10  # more samples than this in a group and class are a site's or a cohort's
MANY_BLOCKS = 6  # so many named blocks can be tested as wholes, however large they are
FEWEST_GROUPS = 3  # a forced column with two groups is a sex or a batch, and names no patients


def replicate_sets(groups: np.ndarray, target: np.ndarray, *, named: bool) -> np.ndarray | None:
    """A number for each group and value of the target, if those could be sets of replicates.

    The groups are `named` as blocks, or else are the values of a forced column.
    """
    count = len(np.unique(groups))
    if count < (2 if named else FEWEST_GROUPS) or 2 * count > len(groups):
        return None
    sets = renumber(np.column_stack([groups, target]))
    size = np.median(np.bincount(sets))
    if size < 2 or sets.max() + 1 == count:
        return None
    return sets if size <= MOST_REPLICATES or (named and count >= MANY_BLOCKS) else None


def share_noise(
    values: np.ndarray, groups: np.ndarray, sets: np.ndarray, terms: np.ndarray
) -> bool:
    """F tests of what the `sets` explain beyond their `groups` and the rows x `terms`.

    One test is of all features together, and the other of the strongest.
    """
    additive, saturated = Basis.spanning(terms.T, groups), Basis.spanning(terms.T, sets)
    interaction_df = additive.df - saturated.df
    if min(interaction_df, saturated.df) < 1:
        return False
    forms = Forms.learn(values)
    columns = np.ascontiguousarray(forms.take(forms.calmest).read(values).T)
    varies = additive.project_out(columns) > 0
    if not varies.any():
        return False
    within_sets = saturated.project_out(columns)[varies] ** 2
    p_values = special.betainc(saturated.df / 2, interaction_df / 2, within_sets.clip(0, 1))
    together = special.ndtr((p_values.mean() - 0.5) * np.sqrt(12 * len(p_values)))
    return bool(min(together, p_values.min() * len(p_values)) < SHARING_LEVEL)
