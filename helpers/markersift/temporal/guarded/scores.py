"""How well features match a target, and how well the best of them match permuted targets.

A score is the share of the target's remaining variance that a feature explains. For classes it is
lowered where the HC2 sandwich variance exceeds the plain one, as when a small group is noisier.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from markersift.core.algebra import COLLINEAR, PERFECT
from markersift.core.basis import Basis
from markersift.core.f_tests import FTests, share_tests
from markersift.temporal.guarded.arrangements import arrangements
from markersift.temporal.guarded.flips import Flips
from markersift.temporal.guarded.kernels import raise_maxima, score_each
from markersift.temporal.guarded.questions import Question, Weighted

BLOCK = 256  # features whose products with all arrangements stay in the processor's cache
LEADING = 50  # plain scores among which the best is sought; the sandwich only lowers them
CAUTION = 1.5  # a sandwich that exceeds the plain variance rests on few samples
CODE_CAUTION = 0.25  # a carrier's variance rises with its mean, so most of that excess is signal


class Arranged(NamedTuple):
    """What chance might have given. Either part is None if no column meets it.

    Attributes
    ----------
    permuted : arrangements x shapes x response columns x units
        The targets, with their residuals moved between units.
    signs : arrangements x units
        What the columns that `Weighted.meets_flips` are multiplied by.
    """

    permuted: np.ndarray | None
    signs: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Step:
    """One question, given some picks, for some columns."""

    weighted: Weighted
    question: Question
    picks: list[int]
    among: np.ndarray | slice = field(default_factory=lambda: slice(None))
    # columns x shapes, for the short list: the least link that counts, and its direction
    needed: np.ndarray | None = None
    directions: np.ndarray | None = None

    @cached_property
    def columns(self) -> np.ndarray:
        return self.weighted.columns[self.among]

    @cached_property
    def given(self) -> np.ndarray:
        """What is held fixed beyond the adjustment, orthonormal."""
        rows = np.vstack([self.weighted.columns[self.picks], self.question.given])
        vectors, sizes, _ = np.linalg.svd(self.weighted.basis.residuals(rows).T, False)
        return np.ascontiguousarray(vectors.T[sizes > 1e-7 * sizes.max(initial=0)])

    @cached_property
    def basis(self) -> Basis:
        return self.weighted.basis.extended(self.given)

    @property
    def df(self) -> int:
        return self.weighted.df - len(self.given)

    @cached_property
    def left(self) -> np.ndarray:
        """What is left of the targets: shapes x response columns x units."""
        targets = self.question.targets
        left = self.basis.residuals(targets)
        return left * ((left**2).sum(axis=2) > 1e-20 * (targets**2).sum(axis=2))[..., None]

    @cached_property
    def targets(self) -> np.ndarray:
        return _orthonormal(self.left)

    @cached_property
    def _products(self) -> np.ndarray:
        units = self.basis.units
        return self.columns @ np.vstack([self.given, self.targets.reshape(-1, units)]).T

    @cached_property
    def loadings(self) -> np.ndarray:
        return np.ascontiguousarray(self._products[:, : len(self.given)])

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each column's squared length beyond the picks; infinite if it has nothing to add."""
        lengths = 1 - np.einsum("fk,fk->f", self.loadings, self.loadings)
        return np.where(lengths > COLLINEAR, lengths, np.inf)

    @cached_property
    def shares(self) -> np.ndarray:
        """columns x shapes: the scores before any allowance for unequal noise."""
        return np.einsum("fsr,fsr->fs", self.own_links, self.own_links) / self.lengths[:, None]

    @cached_property
    def own_links(self) -> np.ndarray:
        """columns x shapes x response columns: the products with `targets`."""
        return self._products[:, len(self.given) :].reshape(
            len(self.columns), *self.targets.shape[:2]
        )

    def links(self, targets: np.ndarray) -> np.ndarray:
        """Like `own_links`, for other targets."""
        return (self.columns @ targets.reshape(-1, targets.shape[2]).T).reshape(
            self.own_links.shape
        )

    def _counts(self, links: np.ndarray, part: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Which of the links, columns x response columns x arrangements x shapes, count at all."""
        assert self.needed is not None and self.directions is not None
        sizes = links[:, 0] * self.directions[part, None]
        if links.shape[1] > 1:
            sizes = np.linalg.norm(links, axis=1)
        return (sizes > self.needed[part, None])[:, None]

    @cached_property
    def _cautions(self) -> np.ndarray:
        """For each column, how much of the sandwich's excess over the plain variance counts."""
        # The short list has passed the sandwich already.
        is_wanted = self.weighted.study.outcome.kind != "numeric" and self.needed is None
        return np.where(self.weighted.is_measure[self.among], CAUTION, CODE_CAUTION) * is_wanted

    def _beyond_picks(self, places: np.ndarray) -> np.ndarray:
        columns = self.columns[places]
        if len(self.given):
            columns -= self.loadings[places] @ self.given
        return columns

    def _allowances(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some columns' handicaps and cautions."""
        return self._handicaps[places], self._cautions[places]

    @cached_property
    def _handicaps(self) -> np.ndarray:
        return self.weighted.handicaps[self.among]

    @property
    def _noise(self) -> tuple[np.ndarray, int]:
        """The leverages and degrees of freedom for the sandwich."""
        return self.basis.leverage, self.df - self.targets.shape[1]

    def tests(self, shares: np.ndarray) -> FTests:
        """The F tests of single features that explain `shares`."""
        return share_tests(shares, self._rank, self.df)

    def share_needed(self, level: float, given: int = 0) -> float:
        """The share at which a single test passes, with `given` more features held fixed."""
        df = max(self.df - given - self._rank, 1)
        return special.betainccinv(max(self._rank, 1) / 2, df / 2, level)

    @property
    def _rank(self) -> int:
        return int(np.count_nonzero(self.targets[0].any(axis=1)))

    def scores(self, eligible: np.ndarray | bool = True, above: float = np.inf) -> np.ndarray:
        """columns x shapes: of the `eligible` ones that lead or may be `above`; 0 for the rest."""
        if self.needed is not None:
            eligible = (
                eligible & self._counts(self.own_links.transpose(0, 2, 1)[:, :, None])[:, 0, 0]
            )
        shares = (self.shares * eligible).ravel()
        leading = np.partition(shares, -LEADING)[-LEADING] if len(shares) > LEADING else 0
        wanted = np.flatnonzero(shares >= max(min(above, leading), PERFECT))
        scores = np.zeros(len(shares))
        places, shapes = np.divmod(wanted, len(self.targets))
        by_column = (self._beyond_picks(places), *self._allowances(places))
        scores[wanted] = score_each(*by_column, self.targets, shapes, *self._noise)
        return scores.reshape(self.shares.shape)

    @property
    def observed(self) -> Arranged:
        """The one arrangement that the study has."""
        signs = np.ones((1, self.basis.units)) if self.weighted.flips else None
        return Arranged(self.targets[None], signs)

    def rearranged(self, count: int, seed: int) -> Iterator[Arranged]:
        """Batches of arrangements of the residuals (Freedman and Lane).

        Flipping the signs of whole blocks keeps each unit's noise in place: a wild bootstrap.
        """
        weighted, design = self.weighted, self.weighted.study.design
        left = self.left / weighted.precision
        # One number for each unit, which differs wherever the residuals do.
        values = left.sum(axis=0).T @ np.sqrt(np.arange(2, left.shape[1] + 2))
        coin, together = np.random.default_rng([seed, 2]), weighted.flipped_together
        for donors, signs in arrangements(design, values, count, seed, weighted.strata):
            permuted = flips = None
            if weighted.meets_permutations.any():
                permuted = self._as_targets(left[:, :, donors] * (signs * weighted.precision))
            if together is not None:
                tosses = coin.choice([-1.0, 1.0], (len(donors), together.max() + 1))
                flips = tosses.take(together, axis=1)
            yield Arranged(permuted, flips)

    def _as_targets(self, moved: np.ndarray) -> np.ndarray:
        """Residuals, shapes x response columns x arrangements x units, as in `Arranged`."""
        flat = self.basis.residuals(moved.reshape(-1, moved.shape[3]))
        return _orthonormal(flat.reshape(moved.shape).transpose(2, 0, 1, 3))

    def mirrors(self, arranged: Arranged) -> int:
        """How many arrangements only mirror the observed one, and so tie with a perfect feature."""
        if arranged.permuted is not None:
            targets = arranged.permuted[:, 0]
        else:
            assert arranged.signs is not None
            targets = self.targets[0] * arranged.signs[:, None]
        overlaps = (targets @ self.targets[0].T) ** 2
        return int(np.count_nonzero(overlaps.sum(axis=(1, 2)) > self._rank - 1e-6))

    def maxima(self, arranged: Arranged) -> np.ndarray:
        """The best score of any column and shape, for each arrangement."""
        each_way = []
        if arranged.permuted is not None:
            each_way.append(self._permuted_maxima(arranged.permuted))
        if arranged.signs is not None:
            each_way.append(self._flipped_maxima(arranged.signs))
        return np.max(each_way, axis=0)

    def _parts(self, is_wanted: np.ndarray) -> list[np.ndarray]:
        """The places of the wanted columns that have something to add, a BLOCK at a time."""
        places = np.flatnonzero(is_wanted[self.among] & np.isfinite(self.lengths))
        return [places[start : start + BLOCK] for start in range(0, len(places), BLOCK)]

    def _permuted_maxima(self, permuted: np.ndarray) -> np.ndarray:
        count, shapes, responses, units = permuted.shape
        targets = np.ascontiguousarray(permuted.reshape(-1, responses, units))
        # Single precision finds the few contenders quickly; they are then scored exactly.
        single = targets.transpose(2, 1, 0).reshape(units, -1).astype(np.float32)
        no_flips = (np.ones((1, units)), np.empty((0, units)))
        largest = np.zeros(len(targets))
        for part in self._parts(self.weighted.meets_permutations):
            columns = self._beyond_picks(part)
            links = (columns.astype(np.float32) @ single).reshape(-1, responses, count, shapes)
            self._raise(largest, part, columns, links, targets, no_flips)
        return largest.reshape(count, shapes).max(axis=1)

    @cached_property
    def _flips(self) -> Flips:
        return Flips(self.weighted, self.basis, self.targets)

    def _flipped_maxima(self, signs: np.ndarray) -> np.ndarray:
        flips, targets = self._flips, np.tile(self.targets, (len(signs), 1, 1))
        largest = np.zeros(len(targets))
        for part in self._parts(self.weighted.meets_flips):
            columns = flips.centred(self._beyond_picks(part))
            links = flips.correlations(columns, signs)
            links *= np.sqrt(self.lengths[part])[:, None, None, None]
            self._raise(largest, part, columns, links, targets, (signs, flips.terms))
        return largest.reshape(len(signs), -1).max(axis=1)

    def _raise(
        self,
        largest: np.ndarray,
        part: np.ndarray,
        columns: np.ndarray,
        links: np.ndarray,
        targets: np.ndarray,
        flips: tuple[np.ndarray, np.ndarray],
    ) -> None:
        """Raise each target's `largest` score to the best of one part of the columns."""
        if self.needed is not None:
            links *= self._counts(links, part)
        products, lengths = links.reshape(len(part), -1), self.lengths[part]
        by_column = (columns, *self._allowances(part))
        raise_maxima(*by_column, *flips, targets, *self._noise, products, lengths, largest)

    def mean_shares(self, signs: np.ndarray) -> np.ndarray:
        """For each arrangement of `signs`, the mean share of all columns, for its best shape."""
        totals = np.zeros((len(signs), len(self.targets)))
        for part in self._parts(np.ones(len(self.weighted.columns), dtype=bool)):
            columns = self._flips.centred(self._beyond_picks(part))
            totals += np.square(self._flips.correlations(columns, signs)).sum(axis=(0, 1))
        return totals.max(axis=1) / len(self.columns)


def _orthonormal(targets: np.ndarray) -> np.ndarray:
    """Make the rows of each matrix in a stack orthonormal, with zeros for redundant ones."""
    sizes, vectors = np.linalg.eigh(targets @ targets.swapaxes(-1, -2))
    floor = 1e-12 * sizes.max(initial=0)
    scales = (sizes > floor) / np.sqrt(np.maximum(sizes, floor + 1e-300))
    return np.ascontiguousarray(scales[..., None] * (vectors.swapaxes(-1, -2) @ targets))
