"""A study's arrays with the intercept, time and forced columns projected out, once."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate

import numpy as np

from markersift.temporal.independence import kernels


def _extend(basis: np.ndarray, column: np.ndarray) -> np.ndarray:
    left = np.array(column, dtype=float)[None, None]
    kernels.project_out(left, basis)
    kernels.project_out(left, basis)  # twice keeps a column with a large offset orthogonal
    return np.vstack([basis, left[0]]) if left.any() else basis


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """Rows that span the given rows, in their order, without the redundant ones."""
    return reduce(_extend, columns, np.empty((0, columns.shape[1])))


def redundant(columns: np.ndarray) -> np.ndarray:
    """Whether each row is a combination of the rows before it."""
    bases = accumulate(columns, _extend, initial=np.empty((0, columns.shape[1])))
    return np.diff([len(basis) for basis in bases]) == 0


@dataclass(frozen=True, eq=False)
class SubjectAxes:
    """Orthonormal between-subject contrasts, along which a subject intercept adds variance."""

    axes: np.ndarray  # units x contrasts
    sizes: np.ndarray  # the variance along each is 1 + size x the subject-to-residual ratio
    features: np.ndarray  # features x 1 x contrasts


@dataclass(frozen=True, eq=False)
class Adjusted:
    """What every test reads. Units are sorted by subject, then by time."""

    features: np.ndarray  # features x width x units; each column has length 1, or 0 if constant
    basis: np.ndarray  # the adjustment, orthonormal: terms x units
    y: np.ndarray
    has_classes: bool
    subject: np.ndarray
    time: np.ndarray

    def with_target(self, y: np.ndarray) -> "Adjusted":
        """The same study for another target; what is known of the features carries over."""
        other = replace(self, y=y)
        if "subject_axes" in vars(self):
            vars(other)["subject_axes"] = self.subject_axes
        return other

    @cached_property
    def response(self) -> np.ndarray:
        """The target as rows: itself, or an indicator for each class but the first."""
        if self.has_classes:
            return (self.y == np.unique(self.y)[1:, None]).astype(float)
        return self.y[None]

    @cached_property
    def targets(self) -> np.ndarray:
        """The adjusted response, orthonormal; it has no rows if the adjustment determines it."""
        left = self.response[:, None].copy()
        kernels.project_out(left, self.basis)
        return orthonormal(left[:, 0])

    @property
    def df(self) -> int:
        return len(self.y) - len(self.basis)

    @property
    def capacity(self) -> int:
        """The most features that a model can hold and keep a residual degree of freedom."""
        if not len(self.targets):
            return 0
        return max(self.df - len(self.targets), 0) // self.features.shape[1]

    @cached_property
    def starts(self) -> np.ndarray:
        """The first unit of each subject, and the number of units."""
        return np.flatnonzero(np.r_[True, np.diff(self.subject) != 0, True])

    @cached_property
    def subject_axes(self) -> SubjectAxes:
        visits = np.diff(self.starts)
        totals = np.add.reduceat(self.basis, self.starts[:-1], axis=1)
        sizes, vectors = np.linalg.eigh(np.diag(visits) - totals.T @ totals)
        sizes, vectors = sizes[sizes > 1e-8], vectors[:, sizes > 1e-8]
        axes = np.repeat(vectors / np.sqrt(sizes), visits, axis=0)
        axes -= self.basis.T @ (self.basis @ axes)
        return SubjectAxes(axes, sizes, (self.features[:, 0] @ axes)[:, None])
