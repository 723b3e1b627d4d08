"""Chance by a wild bootstrap: each feature's residuals change sign, and are adjusted afresh.

Every unit keeps the size of its residual, so a noisy sample stays noisy, and so does a class that
is noisy in one feature alone (Wu 1986; Davidson and Flachaire 2008).
"""

import numpy as np

from markersift.core.basis import Basis
from markersift.core.defaults import has_tiny_class
from markersift.temporal.guarded.questions import Weighted

LEAST_KEPT = 1e-3  # of a flipped column's sum of squares; single precision cannot tell less


class Flips:
    """Flipped columns against `targets`, which are shapes x response columns x units.

    Attributes
    ----------
    terms : terms x units
        The directions of the basis that flips bring back. A whole block keeps its mean of 0.
    """

    def __init__(self, weighted: Weighted, basis: Basis, targets: np.ndarray) -> None:
        study, together = weighted.study, weighted.flipped_together
        assert together is not None
        keeps_blocks = np.array_equal(together, study.design.unit_blocks)
        self.terms = basis.terms if keeps_blocks else basis.dense()
        self._targets = targets
        # Three values have one sign in a quarter of all flips, so with the centre taken from the
        # others, no marker of a tiny class could pass.
        self._centre_weights = None
        if study.outcome.categorical and not has_tiny_class(study) and len(self.terms):
            distances = np.linalg.norm(targets[0], axis=0)
            usual = np.sqrt(np.mean(distances**2))
            self._centre_weights = usual / np.maximum(distances, usual) if usual else None

    def centred(self, columns: np.ndarray) -> np.ndarray:
        """Adjusted columns, with a centre that a small class has less say in.

        A noisy small class pulls the mean towards itself, which would hide part of its noise.
        """
        if self._centre_weights is None:
            return columns
        weighted_terms = self.terms * self._centre_weights
        to_slopes = np.linalg.solve(weighted_terms @ self.terms.T, weighted_terms)
        return columns - (columns @ to_slopes.T) @ self.terms

    def correlations(self, columns: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """columns x response columns x arrangements x shapes, in single precision."""
        columns, signs = columns.astype(np.float32), signs.astype(np.float32)

        def products(direction: np.ndarray) -> np.ndarray:
            return (columns * direction.astype(np.float32)) @ signs.T

        squares = np.square(columns).sum(axis=1, keepdims=True)
        fitted = np.zeros((len(columns), len(signs)), dtype=np.float32)
        for term in self.terms:
            fitted += np.square(products(term))
        lengths = np.sqrt(np.maximum(squares - fitted, LEAST_KEPT * squares))
        lengths[squares[:, 0] == 0] = np.inf  # a constant feature

        shapes, responses, _ = self._targets.shape
        found = np.empty((len(columns), responses, len(signs), shapes), dtype=np.float32)
        for shape, response in np.ndindex(shapes, responses):
            found[:, response, :, shape] = products(self._targets[shape, response]) / lengths
        return found
