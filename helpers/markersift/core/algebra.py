"""Projection and elimination, compiled. Columns of a model are the rows of these arrays.

Symmetric matrices are kept in their lower triangle, with a right-hand side as one more row.
"""

import math
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from markersift.core.compiled import njit

_OPTIONS: Any = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
kernel: Any = njit(**_OPTIONS)
inlined: Any = njit(forceinline=True, **_OPTIONS)  # a call would cost as much as these loops

COLLINEAR = 1e-10  # a unit column with less than this left of its squared length adds nothing
PERFECT = 1e-14  # floor of a residual sum of squares, so that an exact fit has a finite statistic
ROUNDING = 1e-22  # a smaller share of a sum of squares is rounding error


@kernel
def project_out(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Remove the orthonormal `basis` from each column in place; scale it to length 1, or to 0.

    Returns the lengths before the scaling.
    """
    count, units = columns.shape
    weights, lengths = np.empty(len(basis)), np.zeros(count)
    for column in range(count):
        raw = left = 0.0
        for i in range(units):
            raw += columns[column, i] ** 2
        for term in range(len(basis)):
            weight = 0.0
            for i in range(units):
                weight += columns[column, i] * basis[term, i]
            weights[term] = weight
        for term in range(len(basis)):
            weight = weights[term]
            for i in range(units):
                columns[column, i] -= weight * basis[term, i]
        for i in range(units):
            left += columns[column, i] ** 2
        scale = 0.0
        if left > ROUNDING * raw:
            lengths[column] = math.sqrt(left)
            scale = 1 / lengths[column]
        for i in range(units):
            columns[column, i] *= scale
    return lengths


def extend_basis(basis: np.ndarray, column: np.ndarray) -> np.ndarray:
    """`basis` with what is new in `column`, if anything."""
    left = np.array(column, dtype=float)[None]
    project_out(left, basis)
    project_out(left, basis)  # twice keeps a column with a large offset orthogonal
    return np.vstack([basis, left]) if left.any() else basis


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """Rows that span the given rows, in their order, without the redundant ones."""
    return reduce(extend_basis, columns, np.empty((0, columns.shape[1])))


def redundant(columns: np.ndarray) -> np.ndarray:
    """Whether each row is a combination of the rows before it."""
    bases = accumulate(columns, extend_basis, initial=np.empty((0, columns.shape[1])))
    return np.diff([len(basis) for basis in bases]) == 0


def residuals(columns: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What the orthonormal `basis` leaves of each row."""
    return columns - (columns @ basis.T) @ basis


@inlined
def eliminate(matrix: np.ndarray, start: int, stop: int, size: int, floor: float) -> int:
    """Eliminate columns start..stop and return their rank. A redundant pivot is set to 0."""
    rank = 0
    for pivot in range(start, stop):
        if matrix[pivot, pivot] <= floor:
            matrix[pivot, pivot] = 0.0
            continue
        rank += 1
        inverse = 1 / matrix[pivot, pivot]
        for row in range(pivot + 1, size):
            factor = matrix[row, pivot] * inverse
            for column in range(pivot + 1, row + 1):
                matrix[row, column] -= factor * matrix[column, pivot]
    return rank


@kernel
def solve(matrix: np.ndarray, size: int, floor: float, solution: np.ndarray) -> None:
    """Solve for the right-hand side in row `size`; redundant columns get 0."""
    eliminate(matrix, np.intp(0), size, size + 1, floor)
    for column in range(size - 1, -1, -1):
        rest = matrix[size, column]
        for later in range(column + 1, size):
            rest -= matrix[later, column] * solution[later]
        solution[column] = rest / matrix[column, column] if matrix[column, column] else 0.0
