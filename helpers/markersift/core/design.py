"""The design of a study: what its units are, and how they may be resampled and permuted."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from markersift.core.timing import TimeRule


@dataclass(frozen=True, eq=False)
class Design:
    """A study's roles as numbers, a value for each row.

    Subjects, blocks and groups are numbered by their data, so neither ids nor the order of the
    rows change a seeded result.
    """

    target: np.ndarray  # as the outcome codes it
    times: np.ndarray  # all zero in a study without time
    subjects: np.ndarray  # without repeated measures, each row is its own
    blocks: np.ndarray  # without blocks, the subjects
    groups: np.ndarray  # rows that share a fold: linked by subject, block or being copies
    replicates: np.ndarray | None  # sets of rows that share a block, a target and their noise
    ranks: np.ndarray  # orders the rows by subject, then time, then data
    time_rule: TimeRule
    repeated: bool  # whether a subject has several rows
    by_subject: bool  # whether subjects, not rows, are the units that are tested and predicted
    blocked: bool  # whether a block has several units
    within: bool  # whether the target varies within blocks, and is analysed within them

    def take(self, rows: np.ndarray) -> "Design":
        parts = ("target", "times", "subjects", "blocks", "groups", "ranks")
        taken = {part: getattr(self, part)[rows] for part in parts}
        replicates = None if self.replicates is None else self.replicates[rows]
        return replace(self, replicates=replicates, **taken)

    @cached_property
    def units(self) -> np.ndarray:
        """A row of each unit; subjects are in the order of their numbers."""
        if self.by_subject:
            return np.unique(self.subjects, return_index=True)[1]
        return np.arange(len(self.subjects))

    @property
    def unit_of_row(self) -> np.ndarray:
        return renumber(self.subjects) if self.by_subject else self.units

    @property
    def unit_target(self) -> np.ndarray:
        return self.target[self.units]

    @property
    def follows_rows(self) -> bool:
        """Whether the units are the visits of subjects, and so correlated."""
        return self.repeated and not self.by_subject

    @property
    def unit_blocks(self) -> np.ndarray:
        """Each unit's block, numbered from 0. Without blocks, that is its subject."""
        return renumber(self.blocks[self.units])

    @property
    def time_strata(self) -> np.ndarray:
        """For each row, its time point; subjects with several rows have no one time."""
        return 0 * self.subjects if self.repeated else self.time_rule.strata(self.times)

    @property
    def independent_units(self) -> int:
        """The number of units, where a set of replicates counts once."""
        return len(self.units if self.replicates is None else np.unique(self.replicates))

    @property
    def compared_blocks(self) -> np.ndarray | None:
        """Each unit's block, if the comparison is within blocks."""
        return self.blocks[self.units] if self.within else None

    def rearrangements(
        self,
        count: int,
        rng: np.random.Generator,
        *,
        strata: np.ndarray | None = None,
        flips: bool = True,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Two count x units arrays: the unit whose residual each unit takes, and its sign.

        Independent units swap within time points and `strata`, or within their blocks if the
        target varies there; otherwise blocks swap as wholes, and so do subjects whose target
        changes. Where all subjects may share one course of the target, swapping would change
        nothing, so each subject's sign is flipped instead; `flips=False` is for labels, which
        have no sign.
        """
        units = self.units
        blocks, subjects = self.unit_blocks, renumber(self.subjects[units])
        ranks = self.ranks[units]
        signs = np.ones((count, len(units)))
        within_subjects = self.within and np.array_equal(blocks, subjects)
        if self.follows_rows and flips and (within_subjects or np.ptp(self.times) == 0):
            signs = rng.choice([-1.0, 1.0], (count, subjects.max() + 1))[:, subjects]
            return np.tile(np.arange(len(units)), (count, 1)), signs
        if self.follows_rows and not within_subjects:
            homes = blocks[np.unique(subjects, return_index=True)[1]] * self.within
            swaps = shuffle_within(homes, np.arange(len(homes)), count, rng)
            return _matching_units(subjects, self.times, ranks, swaps), signs
        if self.within:
            return shuffle_within(blocks, ranks, count, rng), signs
        if self.blocked:
            everyone = np.arange(blocks.max() + 1)
            swaps = shuffle_within(0 * everyone, everyone, count, rng)
            return _matching_units(blocks, self.time_strata[units], ranks, swaps), signs
        homes = self.time_strata[units]
        if strata is not None:
            homes = homes * (strata.max() + 1) + strata
        return shuffle_within(homes, ranks, count, rng), signs


def renumber(labels: np.ndarray) -> np.ndarray:
    """The labels as 0, 1, 2 and so on, in their sorted order."""
    return np.unique(labels, return_inverse=True, axis=0 if labels.ndim > 1 else None)[1].ravel()


def shuffle_within(
    strata: np.ndarray, ranks: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """count x items: orders that move each item only within its stratum."""
    order = np.lexsort((ranks, strata))
    shuffled = np.argsort(renumber(strata)[order] + rng.random((count, len(order))))
    orders = np.empty_like(shuffled)
    orders[:, order] = order[shuffled]
    return orders


def _matching_units(
    owners: np.ndarray, times: np.ndarray, ranks: np.ndarray, swaps: np.ndarray
) -> np.ndarray:
    """For each unit, its new owner's unit at the same time, or else at the nearest."""
    order = np.lexsort((ranks, times, owners))
    owner, visit = owners[order], renumber(times)[order]
    spacing = 3 * (visit.max() + 1)  # keeps other owners' units further off than any of its own
    places = owner * spacing + visit
    replicate = np.arange(len(places)) - np.searchsorted(places, places)
    position = visit + replicate / (2 * replicate.max() + 2)
    places, wanted = owner * spacing + position, swaps[:, owner] * spacing + position
    donors = np.empty(wanted.shape, dtype=np.intp)
    donors[:, order] = order[np.searchsorted((places[:-1] + places[1:]) / 2, wanted)]
    return donors
