"""A study's arrays with the intercept, time, blocks and forced columns projected out, once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from markersift.core.algebra import orthonormal
from markersift.core.basis import Basis
from markersift.core.forms import Forms
from markersift.core.study import Study
from markersift.core.terms import Rows, Terms
from markersift.core.timing import LEVEL, LINE


@dataclass(frozen=True, eq=False)
class SubjectAxes:
    """Orthonormal between-subject contrasts, along which a subject intercept adds variance."""

    sizes: np.ndarray  # the variance along each is 1 + size x the subject-to-residual ratio
    target: np.ndarray  # contrasts
    features: np.ndarray  # features x 1 x contrasts


class Products:
    """Cross-products that least-squares tests share, so that a test's cost is free of the rows.

    Each test holds one feature at most that was never picked. The kernel fills `with_picks`, which
    is picks x features x summaries x summaries, as it goes.
    """

    def __init__(self, features: np.ndarray, targets: np.ndarray) -> None:
        count, width, units = features.shape
        self.with_targets = (features.reshape(-1, units) @ targets.T).reshape(count, width, -1)
        self.with_itself = np.einsum("fai,fbi->fab", features, features)
        self.slots = np.full(count, -1)
        self.with_picks = np.empty((0, count, width, width))

    def add_pick(self, feature: int) -> None:
        if self.slots[feature] < 0:
            self.slots[feature] = slot = self.slots.max() + 1
            if slot == len(self.with_picks):
                room = np.full((slot + 2, *self.with_picks.shape[1:]), np.nan)
                self.with_picks = np.concatenate([self.with_picks, room])


@dataclass(frozen=True, eq=False)
class Adjusted:
    """What every test reads."""

    study: Study  # where the units are visits, its rows are sorted by subject and then time
    summaries: list[str]
    features: np.ndarray  # features x summaries x units; each column has length 1, or 0
    lengths: np.ndarray  # features x summaries, before that scaling
    basis: Basis  # the adjustment
    response: np.ndarray  # as the outcome gives it: columns x units

    @cached_property
    def targets(self) -> np.ndarray:
        """The adjusted response, orthonormal; it has no rows if the adjustment determines it."""
        left = self.response.copy()
        self.basis.project_out(left)
        return orthonormal(left)

    @cached_property
    def products(self) -> Products:
        return Products(self.features, self.targets)

    @property
    def df(self) -> int:
        return self.basis.df

    @property
    def capacity(self) -> int:
        """The most features that a model can hold and keep a residual degree of freedom."""
        if not len(self.targets):
            return 0
        return max(self.df - len(self.targets), 0) // self.features.shape[1]

    @cached_property
    def starts(self) -> np.ndarray:
        """The first visit of each subject, and the number of visits."""
        return np.flatnonzero(np.r_[True, np.diff(self.study.design.subjects) != 0, True])

    @cached_property
    def subject_axes(self) -> SubjectAxes:
        design = self.study.design
        columns = np.vstack([self.targets[:1], self.features[:, 0]])
        if design.within and not design.blocked:  # each subject's mean is adjusted for already
            sizes, along = np.empty(0), columns[:, :0]
        else:
            firsts = self.starts[:-1]
            totals = np.add.reduceat(columns, firsts, axis=1)
            adjusted_for = np.add.reduceat(self.basis.dense(), firsts, axis=1)
            sizes, along = _between_subjects(totals, adjusted_for, np.diff(self.starts))
        along = np.ascontiguousarray(along)
        return SubjectAxes(sizes, along[0], along[1:, None])


def _between_subjects(
    totals: np.ndarray, adjusted_for: np.ndarray, visits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of diag(visits) - A'A, and the coordinates of `totals` along their axes.

    `totals` and A, which is `adjusted_for`, have a column for each subject. Subjects with equally
    many visits are rotated so that A touches only a few of their axes. The others keep the number
    of visits as their eigenvalue, and only the few need a decomposition.
    """
    terms = len(adjusted_for)
    touched, touched_sizes, coordinates, sizes = [], [], [], []
    for count in np.unique(visits):
        alike = np.vstack([adjusted_for, totals])[:, visits == count].T
        few = min(terms, len(alike))
        (reflectors, factors), _ = linalg.qr(alike[:, :terms], mode="raw")
        arguments = (reflectors[:, :few], factors, alike, alike.shape[1])
        rotated = linalg.lapack.dormqr("L", "T", *arguments)[0]
        touched.append(rotated[:few])
        touched_sizes.append(np.full(few, count))
        coordinates.append(rotated[few:, terms:])
        sizes.append(np.full(len(alike) - few, count))
    on_terms, on_totals = np.split(np.vstack(touched), [terms], axis=1)
    values, vectors = np.linalg.eigh(np.diag(np.concatenate(touched_sizes)) - on_terms @ on_terms.T)
    all_sizes = np.concatenate([values, *sizes])
    along = np.vstack([vectors.T @ on_totals, *coordinates])
    order = np.argsort(all_sizes)
    order = order[all_sizes[order] > 1e-8]
    return all_sizes[order], along[order].T / np.sqrt(all_sizes[order])


def in_visit_order(study: Study) -> Study:
    """The study with each subject's visits together and in order, if its units are visits."""
    design = study.design
    if design.follows_rows and (np.diff(design.ranks) < 0).any():
        return study.take(np.argsort(design.ranks))
    return study


def paper_summaries(terms: Terms) -> list[str]:
    """The paper reduces a subject's course to a line."""
    return LINE if terms.by_subject and terms.shapes else [LEVEL]


def adjust(
    study: Study,
    summaries: list[str] | None = None,
    extra: np.ndarray | None = None,
    forms: Forms | None = None,
) -> Adjusted:
    """Project the adjustment, and any `extra` units x terms, out of all features or their `forms`.

    A subject's course is reduced to `summaries`: by default, to the paper's line.
    """
    study = in_visit_order(study)
    terms, design = Terms.learn(study), study.design
    summaries = summaries or paper_summaries(terms)
    adjustment = terms.adjustment(Rows.of(study))
    columns = adjustment if extra is None else np.hstack([adjustment, extra])
    basis = Basis.spanning(columns.T, design.compared_blocks)
    features = terms.all_features(study, summaries, forms)
    lengths = basis.project_out(features.reshape(-1, basis.units))
    response = np.array(study.outcome.response(design.unit_target, adjustment).T, order="C")
    return Adjusted(
        study, summaries, features, lengths.reshape(features.shape[:2]), basis, response
    )
