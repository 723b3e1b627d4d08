"""What an analysis adjusts for, as an orthonormal basis whose cost is linear in the units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from markersift.core import algebra
from markersift.core.design import renumber
from markersift.core.timing import BLOCK_CELLS


@dataclass(frozen=True, eq=False)
class Basis:
    """Orthonormal directions over the units. Columns of a model are the rows of these arrays.

    A study of pairs has half as many blocks as units. Blocks share no unit, so their directions
    are orthogonal as they stand, and are kept in a sparse matrix.

    Attributes
    ----------
    terms : terms x units
        The directions of the intercept, time and so on, beyond those of the blocks.
    blocks : blocks x units, or None
    """

    terms: np.ndarray
    blocks: sparse.csr_array | None = None

    @classmethod
    def spanning(cls, columns: np.ndarray, blocks: np.ndarray | None = None) -> "Basis":
        """The basis of terms x units `columns` and, given each unit's block, of a mean for each."""
        units = columns.shape[1]
        indicators = None
        if blocks is not None:
            indicators = sparse.csr_array((np.ones(units), (renumber(blocks), np.arange(units))))
        return cls._orthonormal(columns, indicators)

    @classmethod
    def _orthonormal(cls, columns: np.ndarray, blocks: sparse.csr_array | None) -> "Basis":
        if blocks is None:
            return cls(algebra.orthonormal(columns))
        lengths = np.sqrt(blocks.power(2).sum(axis=1))
        blocks = sparse.diags_array(1 / lengths) @ blocks
        return cls(algebra.orthonormal(_within(columns, blocks)), blocks)

    @property
    def units(self) -> int:
        return self.terms.shape[1]

    @property
    def rank(self) -> int:
        return len(self.terms) + (0 if self.blocks is None else self.blocks.shape[0])

    @property
    def df(self) -> int:
        """The residual degrees of freedom."""
        return self.units - self.rank

    @cached_property
    def leverage(self) -> np.ndarray:
        """The share of each unit's own value that the adjustment fits."""
        leverage = (self.terms**2).sum(axis=0)
        if self.blocks is not None:
            leverage += self.blocks.power(2).sum(axis=0)
        return leverage

    def dense(self) -> np.ndarray:
        """All directions in one array, for methods that need a coefficient for each block."""
        if self.blocks is None:
            return self.terms
        return np.vstack([self.blocks.toarray(), self.terms])

    def extended(self, directions: np.ndarray) -> "Basis":
        """The basis with more `directions`, which are orthonormal and already beyond it."""
        return replace(self, terms=np.vstack([self.terms, directions]))

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Basis":
        """The basis after a linear `change` of each column that mixes no two blocks."""
        blocks = None
        if self.blocks is not None:
            heights = change(self.blocks.sum(axis=0)[None])[0]
            blocks = (self.blocks != 0) @ sparse.diags_array(heights)
        return self._orthonormal(change(self.terms), blocks)

    def weighted(self, precision: np.ndarray) -> "Basis":
        """The basis after each unit is multiplied by its `precision`."""
        return self.mapped(lambda columns: columns * precision)

    def residuals(self, columns: np.ndarray) -> np.ndarray:
        """What the adjustment leaves of each column. The last axis is the units."""
        if self.blocks is not None:
            columns = _within(columns.reshape(-1, self.units), self.blocks).reshape(columns.shape)
        return algebra.residuals(columns, self.terms)

    def project_out(self, columns: np.ndarray) -> np.ndarray:
        """Make each column its residual, of length 1 or 0, in place. Returns the lengths before."""
        if self.blocks is not None:
            for part in np.array_split(columns, columns.size // BLOCK_CELLS + 1):
                part[:] = _within(part, self.blocks)
        return algebra.project_out(columns, self.terms)

    def explained(self, columns: sparse.csr_array) -> np.ndarray:
        """The sum of squares that the adjustment explains of each sparse column."""
        squares = ((columns @ self.terms.T) ** 2).sum(axis=1)
        if self.blocks is not None:
            squares += (columns @ self.blocks.T).power(2).sum(axis=1)
        return squares


def _within(columns: np.ndarray, blocks: sparse.csr_array) -> np.ndarray:
    """Each column less its blocks' means; exactly 0 if only rounding error is left."""
    left = columns - (columns @ blocks.T) @ blocks
    is_real = (left**2).sum(axis=1) > algebra.ROUNDING * (columns**2).sum(axis=1)
    return np.ascontiguousarray(left * is_real[:, None])
