"""A study made ready for searching: the loss of any subset, and Gram matrices for the kernels."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from markersift.core.algebra import orthonormal, project_out, redundant, residuals
from markersift.core.basis import Basis
from markersift.core.checks import InputError
from markersift.core.defaults import for_defaults, with_replicates_as_subjects
from markersift.core.study import Study
from markersift.core.terms import Rows, Terms
from markersift.core.weights import noise_goes_with_target, unit_precision
from markersift.subsets.candidates import Candidates, Products
from markersift.subsets.carriers import add_shared_carriers, as_words

Subset = tuple[int, ...]  # unforced terms, in ascending order

PIVOT = 1e-9  # a column is dependent if others leave less than this share of its variance
PERFECT = 1e-12  # smaller losses are rounding error, and tie
TIE = 1e-10
MOST_DENSE_COLUMNS = 1500  # beyond this, Gram matrices are made for a few terms at a time
LEAST_WEIGHT = 3e-4  # of the largest: keeps a separated sample in the quadratic approximation


class GramView(NamedTuple):
    """The Gram matrix of the outcome (row 0) and of some terms' unit-length columns."""

    gram: np.ndarray
    start: np.ndarray  # each term's first row in `gram`
    width: np.ndarray
    parents: np.ndarray


class SubsetProblem:
    """Least squares. The forced columns are projected out once, so models list only the rest.

    Losses are residual sums of squares over `scale`, that of the forced columns alone. In `study`,
    a set of replicates may be one unit. The final model is of `study_to_fit`, where it is not.
    """

    has_exact_views = True

    def __init__(self, study: Study, candidates: Candidates, study_to_fit: Study) -> None:
        self.study, self.candidates, self.study_to_fit = study, candidates, study_to_fit
        self.target, self.n = study.design.unit_target, len(study.design.units)
        adjustment = Terms.learn(study).adjustment(Rows.of(study))
        blocks = study.design.compared_blocks
        self.basis = Basis.spanning(adjustment.T, blocks)
        # The blocks' means are conditioned on. Counted as observations, they would double the
        # evidence of a study of pairs.
        self.observations = self.n if blocks is None else self.n - len(np.unique(blocks)) + 1
        self.forced_rank = self.basis.rank
        explainable = study.outcome.response(self.target, adjustment)[:, 0]
        response = self.basis.residuals(explainable)
        self.scale, self.total = float(response @ response), float(explainable.var() * self.n)
        if not self.scale > 1e-20 * self.total > 0:
            raise InputError("y is constant, or follows exactly from the forced columns.")
        self.response = response / np.sqrt(self.scale)
        self._make_unit_columns()
        self.width = np.bincount(self.owners, minlength=len(candidates.names))
        self.start = np.cumsum(self.width) - self.width
        self.parents = np.where(self.width[candidates.parents] > 0, candidates.parents, -1)
        self.count = int((self.width > 0).sum())
        self.aliases = self._aliases()
        self.usable = self.width > 0
        self.usable[[later for copies in self.aliases.values() for later in copies]] = False
        self.is_wide = len(self.z) > MOST_DENSE_COLUMNS
        self.losses: dict[Subset, float] = {}

    def _make_unit_columns(self) -> None:
        """Set `z`: a unit row for each column that adds to the forced ones, with its owner."""
        z, owners = np.array(self.candidates.matrix.T, order="C"), self.candidates.owners
        ones, self._words = z == 1, None
        are_carriers = np.count_nonzero(ones) + np.count_nonzero(z == 0) == z.size
        explained = z @ self.basis.terms.T
        lengths = self.basis.project_out(z)
        keep = lengths**2 > PIVOT * (explained[:, 1:] ** 2).sum(axis=1)
        for term in np.flatnonzero(np.bincount(owners[keep]) > 1):
            rows = np.flatnonzero(keep & (owners == term))
            keep[rows[redundant(z[rows])]] = False
        self.z, self.owners = z if keep.all() else z[keep], owners[keep]
        if are_carriers and self.basis.blocks is None:
            self._words, self._scales = as_words(ones)[:, keep], 1 / lengths[keep]
            self._explained = explained[keep] * self._scales[:, None]

    def _products(self, rows: np.ndarray, others: np.ndarray | slice) -> np.ndarray:
        """The products of some rows of `z` with others."""
        if self._words is None:
            left = self.z[rows]
            return left @ (left if others is rows else self.z[others]).T
        products = np.dot(-self._explained[rows], self._explained[others].T)
        words = (np.ascontiguousarray(self._words[:, part]) for part in (rows, others))
        add_shared_carriers(products, *words, (self._scales[rows], self._scales[others]))
        return products

    def _gram(self, rows: np.ndarray, response: np.ndarray) -> np.ndarray:
        """The products of `response`, as row and column 0, and these rows of `z`."""
        padded = np.append(rows[:1], rows)  # one row more, so that the matrix is not copied
        gram = self._products(padded, padded) if len(rows) else np.empty((1, 1))
        links = (
            (self.z @ response)[rows] if 2 * len(rows) > len(self.z) else self.z[rows] @ response
        )
        gram[0] = gram[:, 0] = np.append(response @ response, links)
        return gram

    @cached_property
    def design_effect(self) -> float:
        """How much the likeness of a subject's rows, a litter or copies inflates a chi-square."""
        design = self.study.design
        once = np.unique(design.ranks[design.units], return_index=True)[1]  # a bootstrap repeats
        sums = np.bincount(design.groups[design.units][once], self.response[once])
        return max(1.0, round(float(sums @ sums / np.sum(self.response[once] ** 2)), 9))

    @cached_property
    def measured(self) -> np.ndarray:
        """The rows of `z` that hold measurements in their forms, and not codes or carriers."""
        forms = self.candidates.forms
        if forms is None:
            return np.empty(0, dtype=int)
        return np.flatnonzero(np.isin(self.owners, self.candidates.owners[forms.is_measure]))

    @cached_property
    def precision(self) -> np.ndarray:
        """For each unit, the inverse of its noise in the measured variables. Carriers have none."""
        failed_share = self.candidates.failed_share
        if failed_share is None:
            return np.ones(self.n)
        response = self.response[None]
        return unit_precision(self.study, self.z, self.measured, self.basis, response, failed_share)

    @cached_property
    def has_uneven_noise(self) -> bool:
        """Whether some samples are noisier than others, in all variables or in a class."""
        if np.ptp(self.precision):
            return True
        response = self.response[None]
        return noise_goes_with_target(self.study, self.z, self.measured, self.basis, response)

    def _aliases(self) -> dict[int, list[int]]:
        """The later terms that are an earlier one on another scale; any model fits the same."""
        alone = (self.width == 1) & (self.parents < 0).all(axis=1)
        alone[self.parents[self.parents >= 0]] = False
        terms = np.flatnonzero(alone)
        # Copies project alike on any direction, so sorting brings them together.
        shadow = np.abs(self.z @ np.random.default_rng(0).normal(size=self.n))[self.start[terms]]
        order = np.argsort(shadow)
        runs = np.cumsum(np.diff(shadow[order], prepend=-1) > 1e-11)
        aliases = {}
        for run in np.flatnonzero(np.bincount(runs) > 1):
            first, *later = np.sort(terms[order[runs == run]]).tolist()
            agreement = np.abs(self.z[self.start[later]] @ self.z[self.start[first]])
            aliases[first] = [t for t, r in zip(later, agreement, strict=True) if r > 1 - PERFECT]
        return aliases

    def named(self, terms: Iterable[int]) -> list[Any]:
        return [self.candidates.names[term] for term in terms]

    def rows(self, terms: Subset | np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """The rows that hold these terms, in `z` or in the view that has this `start`."""
        terms = np.asarray(terms, dtype=int)
        first, width = (self.start if start is None else start)[terms], self.width[terms]
        return np.repeat(first - width.cumsum() + width, width) + np.arange(width.sum())

    def rank(self, model: Subset) -> int:
        return int(self.width[list(model)].sum())

    def is_hierarchical(self, model: Subset) -> bool:
        """Whether every product in the model has its main effects."""
        return {*self.parents[list(model)].flat} <= {-1, *model}

    def is_full_rank(self, model: Subset) -> bool:
        return SubsetProblem._fit(self, model) < np.inf

    def loss(self, model: Subset) -> float:
        """The model's loss; infinite if its columns are dependent."""
        if model not in self.losses:
            self.losses[model] = max(self._fit(model), PERFECT)
        return self.losses[model]

    def _fit(self, model: Subset) -> float:
        if not model:
            return 1.0
        gram, start, *_ = SubsetProblem.view(self, np.array(model), model)
        rows = self.rows(model, start)
        factor, failed = lapack.dpotrf(gram[rows][:, rows])
        if failed or factor.diagonal().min() ** 2 < PIVOT:
            return np.inf
        slopes = lapack.dpotrs(factor, gram[0, rows])[0]
        if (loss := 1 - float(slopes @ gram[0, rows])) > 1e-3:
            return loss
        left = self.response - slopes @ self.z[self.rows(model)]  # the difference lost digits
        return float(left @ left)

    def goodness(self, model: Subset) -> tuple[float, float, float]:
        """Minus twice the log-likelihood, the deviance, and the share explained."""
        deviance = self.loss(model) * self.scale
        misfit = self.observations * (math.log(2 * math.pi * deviance / self.observations) + 1)
        return misfit, deviance, 1 - deviance / self.total

    def _given(self, model: Subset) -> tuple[np.ndarray, ...]:
        """Each column's products with the model's, slopes on them, link to y and variance left."""
        inside = self.rows(model)
        cross = self._products(inside, slice(None)) if self.is_wide else self._whole[inside + 1, 1:]
        slopes = np.linalg.inv(cross[:, inside]) @ cross
        link = self.z @ self._residuals(model)
        return cross, slopes, link, 1 - np.einsum("ij,ij->j", cross, slopes)

    def gains(self, model: Subset) -> np.ndarray:
        """Roughly how much each term would add to the model; exact for one column, if linear."""
        *_, link, left = self._given(model)
        gain = np.divide(link**2, left, out=np.zeros(len(left)), where=left > PIVOT)
        return np.bincount(self.owners, gain, len(self.width))

    def best_pairs(self, model: Subset) -> np.ndarray:
        """Terms, each followed by the one most like it, from the pair that would add most on.

        Two close columns can be useless apart while their difference matters.
        """
        (cross, slopes, link, left), twin = self._given(model), self._twins
        shared = self._whole[np.arange(len(twin)) + 1, twin + 1]
        shared -= np.einsum("ij,ij->j", cross, slopes[:, twin])
        area = left * left[twin] - shared**2
        gain = link**2 * left[twin] + link[twin] ** 2 * left - 2 * shared * link * link[twin]
        order = np.argsort(-np.divide(gain, area, out=np.zeros(len(area)), where=area > PIVOT))
        return self.owners[np.column_stack([order, twin[order]]).ravel()]

    @cached_property
    def _twins(self) -> np.ndarray:
        likeness = np.abs(self._whole[1:, 1:])
        likeness[likeness > 1 - PIVOT] = 0
        return likeness.argmax(axis=1)

    def strongest_first(self, terms: Subset) -> Subset:
        """Order terms by their t statistics in the linear model that holds them all."""
        rows = self.rows(terms)
        z = self.z[rows]
        inverse = np.linalg.inv(z @ z.T + 1e-8 * np.eye(len(z)))  # only an order comes of it
        strength = (inverse @ (z @ self.response)) ** 2 / inverse.diagonal()
        by_term = np.bincount(self.owners[rows], strength)
        return tuple(sorted(terms, key=lambda term: -by_term[term]))

    def _residuals(self, model: Subset) -> np.ndarray:
        z = self.z[self.rows(model)]
        return self.response - np.linalg.solve(z @ z.T, z @ self.response) @ z

    def view(self, terms: np.ndarray, model: Subset) -> GramView:
        """A view that holds at least these terms, accurate near `model`."""
        if not self.is_wide:
            return GramView(self._whole, self.start + 1, self.width, self.parents)
        return self._view(terms, self._gram(self.rows(terms), self.response))

    @cached_property
    def _whole(self) -> np.ndarray:
        return self._gram(np.arange(len(self.z)), self.response)

    def _view(self, terms: np.ndarray, gram: np.ndarray) -> GramView:
        start = np.zeros_like(self.start)
        start[terms] = 1 + np.cumsum(self.width[terms]) - self.width[terms]
        return GramView(gram, start, self.width, self.parents)


class LikelihoodProblem(SubsetProblem):
    """Any outcome with a likelihood. Views hold its quadratic approximation near a model.

    Losses are deviances plus `offset`, since the kernels need them positive.
    """

    has_exact_views = False
    _latest: tuple[Any, Any] = (None, None)

    @property
    def offset(self) -> float:
        return 100.0 * self.n

    def _maximise(self, z: np.ndarray) -> tuple[np.ndarray, float]:
        matrix = np.vstack([self.basis.terms, z]).T * np.sqrt(self.n)
        return self.study.outcome.maximise(matrix, self.target)

    def _fit(self, model: Subset) -> float:
        if not self.is_full_rank(model):
            return np.inf
        return self._maximise(self.z[self.rows(model)])[1] + self.offset

    def least_loss(self, terms: Subset) -> float:
        """The loss with all these terms, dependent or not: no subset does better."""
        if (loss := self.loss(terms)) < np.inf:
            return loss
        return self._maximise(orthonormal(self.z[self.rows(terms)]))[1] + self.offset

    def goodness(self, model: Subset) -> tuple[float, float, float]:
        """The share explained is McFadden's for classes, and otherwise Cox and Snell's."""
        deviance = self.loss(model) - self.offset
        if self.study.outcome.categorical:
            return deviance, deviance, 1 - deviance / self._null_deviance
        return deviance, deviance, 1 - math.exp((deviance - self._null_deviance) / self.n)

    @cached_property
    def _null_deviance(self) -> float:
        return self.study.outcome.maximise(np.ones((self.n, 1)), self.target)[1]

    def _tangent(self, model: Subset) -> tuple[np.ndarray, ...]:
        """The model's linear predictor, and each unit's score residual and weight there."""
        if self._latest[0] != model:
            linear = self._maximise(self.z[self.rows(model)])[0]
            scores, weights = self.study.outcome.derivatives(linear, self.target)
            self._latest = (
                model,
                (linear, scores, weights.clip(LEAST_WEIGHT * weights.max() + 1e-12)),
            )
        return self._latest[1]

    def is_nearly_linear(self, model: Subset) -> bool:
        """Whether all units weigh about the same, as when few are censored."""
        weights = self._tangent(model)[2]
        return bool(weights.std() < 0.15 * weights.mean())

    def _residuals(self, model: Subset) -> np.ndarray:
        return self._tangent(model)[1]

    def view(self, terms: np.ndarray, model: Subset) -> GramView:
        linear, scores, weights = self._tangent(model)
        rows, is_even = self.rows(terms), self.is_nearly_linear(model)
        root = np.sqrt(np.full(self.n, weights.mean()) if is_even else weights)
        basis, pearson = orthonormal(self.basis.terms * root), scores / root
        response = residuals(linear * root + pearson, basis)
        if is_even:
            gram = self._gram(rows, response)
        else:
            weighted = np.vstack([response, self.z[rows] * root])
            project_out(weighted[1:], basis)
            gram = weighted @ weighted.T
        gram[0, 0] += self.loss(model) - pearson @ pearson
        return self._view(terms, gram)


def make_problem(
    study: Study, products: Products, *, guard: bool = False, by_target: bool = True
) -> SubsetProblem:
    """The problem of a study. With the `guard`, no single value or skewed scale can sway it.

    `by_target` is as in `Candidates.in_forms`.
    """
    searched = for_defaults(with_replicates_as_subjects(study)) if guard else study
    candidates = Candidates.of(searched, products)
    if guard:
        candidates = candidates.in_forms(searched, by_target=by_target)
    # A logistic or Cox coefficient for each small block would inflate all the others.
    by_least_squares = study.outcome.regression == "linear" or searched.design.within
    kind = SubsetProblem if by_least_squares else LikelihoodProblem
    is_merged = guard and study.design.replicates is not None
    return kind(searched, candidates, for_defaults(study) if is_merged else searched)
