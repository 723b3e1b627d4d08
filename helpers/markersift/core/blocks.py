"""Keep the differences between blocks out of a final fit, where they could reverse a slope."""

import numpy as np
import pandas as pd

from markersift.core.basis import Basis
from markersift.core.study import Study
from markersift.core.terms import Rows, Terms


def block_means(columns: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """columns x units: each column's mean in the unit's block."""
    return pd.DataFrame(columns.T).groupby(blocks).transform("mean").to_numpy().T


def matrix_to_fit(terms: Terms, study: Study) -> np.ndarray:
    """units x `terms`, without what blocks add to the features' slopes. Each column keeps its mean.

    For a number, all differences between blocks go. For classes and survival that would inflate
    the slopes, so only those go that follow a block's share of cases (Mundlak 1978).
    """
    rows, design = Rows.of(study, to_fit=True), study.design
    matrix = terms.matrix(rows)
    if not (terms.features and design.blocked and design.within):
        return matrix
    blocks, adjustment = design.unit_blocks, terms.adjustment(rows)
    if study.outcome.kind == "numeric":
        within = Basis.spanning(np.ones((1, len(blocks))), blocks).residuals(matrix.T)
        return within.T + matrix.mean(axis=0)
    response = study.outcome.response(design.unit_target, adjustment).T
    case_mix = block_means(response, blocks) - response.mean(axis=1, keepdims=True)
    # It is 0 in matched sets, and where the blocks are forced as well.
    own_part = Basis.spanning(np.vstack([adjustment.T, response])).residuals(case_mix).round(9)
    slopes_on_mix = np.linalg.pinv(own_part.T, 1e-6) @ matrix
    return matrix - case_mix.T @ slopes_on_mix
