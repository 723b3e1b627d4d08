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

from markersift.core.algebra import COLLINEAR, PERFECT, inlined, kernel
from markersift.core.basis import Basis
from markersift.temporal.guarded.arrangements import arrangements
from markersift.temporal.guarded.questions import Question, Weighted
from markersift.temporal.published.statistics import FTests, share_tests

BLOCK = 256  # features whose products with all arrangements stay in the processor's cache
LEADING = 50  # plain scores among which the best is sought; the sandwich only lowers them
SLACK = 1e-3  # of single precision
CAUTION = 1.5  # a sandwich that exceeds the plain variance rests on few samples
CODE_CAUTION = 0.25  # a carrier's variance rises with its mean, so most of that excess is signal


class Arranged(NamedTuple):
    """Targets that chance might have given: arrangements x shapes x response columns x units.

    Columns that `Weighted.meets_flips` meet the `flipped` ones. If none or all do, both are alike.
    """

    permuted: np.ndarray
    flipped: np.ndarray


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
        arrays = (
            self.columns,
            self.weighted.handicaps[self.among],
            self._cautions,
            self.loadings,
            self.given,
            self.targets,
        )
        scores[wanted] = _score_pairs(*arrays, *self._noise, wanted)
        return scores.reshape(self.shares.shape)

    @property
    def observed(self) -> Arranged:
        """The one arrangement that the study has."""
        return Arranged(self.targets[None], self.targets[None])

    def rearranged(self, count: int, seed: int) -> Iterator[Arranged]:
        """Batches of arrangements of the residuals (Freedman and Lane).

        Flipping the signs of whole blocks keeps each unit's noise in place (Hemerik et al. 2020).
        """
        weighted, design = self.weighted, self.weighted.study.design
        left = self.left / weighted.precision
        # One number for each unit, which differs wherever the residuals do.
        values = left.sum(axis=0).T @ np.sqrt(np.arange(2, left.shape[1] + 2))
        coin, blocks = np.random.default_rng([seed, 2]), design.unit_blocks
        for donors, signs in arrangements(design, values, count, seed, weighted.strata):
            each_way = []
            if not weighted.meets_flips.all():
                each_way.append(left[:, :, donors] * (signs * weighted.precision))
            if weighted.meets_flips.any():
                flips = coin.choice([-1, 1], (len(donors), blocks.max() + 1))
                each_way.append(self.left[:, :, None] * flips[:, blocks])
            targets = [self._as_targets(moved) for moved in each_way]
            yield Arranged(permuted=targets[0], flipped=targets[-1])

    def _as_targets(self, moved: np.ndarray) -> np.ndarray:
        """Residuals, shapes x response columns x arrangements x units, as in `Arranged`."""
        flat = self.basis.residuals(moved.reshape(-1, moved.shape[3]))
        return _orthonormal(flat.reshape(moved.shape).transpose(2, 0, 1, 3))

    def mirrors(self, arranged: Arranged) -> int:
        """How many arrangements only mirror the observed one, and so tie with a perfect feature."""
        overlaps = (arranged.permuted[:, 0] @ self.targets[0].T) ** 2
        return int(np.count_nonzero(overlaps.sum(axis=(1, 2)) > self._rank - 1e-6))

    def maxima(self, arranged: Arranged) -> np.ndarray:
        """The best score of any column and shape, for each arrangement."""
        meets_flips = self.weighted.meets_flips[self.among]
        return np.maximum(
            self._maxima_of(np.flatnonzero(~meets_flips), arranged.permuted),
            self._maxima_of(np.flatnonzero(meets_flips), arranged.flipped),
        )

    def _maxima_of(self, places: np.ndarray, arranged: np.ndarray) -> np.ndarray:
        if not len(places):
            return np.zeros(len(arranged))
        targets = np.ascontiguousarray(arranged.reshape(-1, *arranged.shape[2:]))
        # Single precision finds the few contenders quickly; they are then scored exactly.
        single = targets.transpose(2, 1, 0).reshape(targets.shape[2], -1).astype(np.float32)
        largest, handicaps = np.zeros(len(targets)), self.weighted.handicaps[self.among]
        for start in range(0, len(places), BLOCK):
            part = places[start : start + BLOCK]
            columns = self.columns[part]
            products = columns.astype(np.float32) @ single
            if self.needed is not None:
                links = products.reshape(len(columns), arranged.shape[2], *arranged.shape[:2])
                links *= self._counts(links, part)
            by_column = (columns, handicaps[part], self._cautions[part], self.loadings[part])
            shared = (self.given, targets, *self._noise)
            _raise_maxima(*by_column, *shared, products, self.lengths[part], largest)
        return largest.reshape(len(arranged), -1).max(axis=1)


def _orthonormal(targets: np.ndarray) -> np.ndarray:
    """Make the rows of each matrix in a stack orthonormal, with zeros for redundant ones."""
    sizes, vectors = np.linalg.eigh(targets @ targets.swapaxes(-1, -2))
    floor = 1e-12 * sizes.max(initial=0)
    scales = (sizes > floor) / np.sqrt(np.maximum(sizes, floor + 1e-300))
    return np.ascontiguousarray(scales[..., None] * (vectors.swapaxes(-1, -2) @ targets))


@inlined
def _score(
    column: np.ndarray,
    handicap: float,
    caution: float,
    loadings: np.ndarray,
    given: np.ndarray,
    target: np.ndarray,
    leverage: np.ndarray,
    df: int,
    work: np.ndarray,
) -> float:
    units, own, fitted = len(column), work[0], work[1]
    for i in range(units):
        own[i], fitted[i] = column[i], 0.0
    for pick in range(len(given)):
        for i in range(units):
            own[i] -= loadings[pick] * given[pick, i]
    explained = 0.0
    for row in range(len(target)):
        link = 0.0
        for i in range(units):
            link += own[i] * target[row, i]
        for i in range(units):
            fitted[i] += link * target[row, i]
        explained += link**2
    if explained < PERFECT:
        return 0.0
    plain = sandwich = 0.0
    for i in range(units):
        error, pull = (own[i] - fitted[i]) ** 2, fitted[i] ** 2 / explained
        plain += error
        sandwich += pull * error / max(1 - leverage[i] - pull, 0.01)
    return explained / (explained + handicap * (plain + caution * max(df * sandwich - plain, 0)))


@kernel
def _score_pairs(
    columns: np.ndarray,
    handicaps: np.ndarray,
    cautions: np.ndarray,
    loadings: np.ndarray,
    given: np.ndarray,
    targets: np.ndarray,
    leverage: np.ndarray,
    df: int,
    pairs: np.ndarray,
) -> np.ndarray:
    scores, work = np.empty(len(pairs)), np.empty((2, len(leverage)))
    for place in range(len(pairs)):
        column, target = pairs[place] // len(targets), targets[pairs[place] % len(targets)]
        scores[place] = _score(
            columns[column],
            handicaps[column],
            cautions[column],
            loadings[column],
            given,
            target,
            leverage,
            df,
            work,
        )
    return scores


@kernel
def _raise_maxima(
    columns: np.ndarray,
    handicaps: np.ndarray,
    cautions: np.ndarray,
    loadings: np.ndarray,
    given: np.ndarray,
    targets: np.ndarray,
    leverage: np.ndarray,
    df: int,
    products: np.ndarray,
    lengths: np.ndarray,
    largest: np.ndarray,
) -> None:
    count, work = len(targets), np.empty((2, len(leverage)))
    squares, floors = np.empty(count, np.float32), np.empty(count, np.float32)
    for a in range(count):
        floors[a] = largest[a] * (1 - SLACK)
    for column in range(len(columns)):
        length, contenders = np.float32(lengths[column]), 0
        for a in range(count):
            squares[a] = products[column, a] ** 2
        for start in range(count, products.shape[1], count):
            for a in range(count):
                squares[a] += products[column, start + a] ** 2
        for a in range(count):
            contenders += squares[a] > floors[a] * length
        for a in range(count if contenders else 0):
            if squares[a] > floors[a] * length:
                score = _score(
                    columns[column],
                    handicaps[column],
                    cautions[column],
                    loadings[column],
                    given,
                    targets[a],
                    leverage,
                    df,
                    work,
                )
                largest[a] = max(largest[a], score)
                floors[a] = largest[a] * (1 - SLACK)
