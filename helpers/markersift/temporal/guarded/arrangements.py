"""The arrangements of a permutation test, in batches, so that it can stop early and stay small."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from markersift.core.design import Design
from markersift.evidence.resampling import batches

Batch = tuple[np.ndarray, np.ndarray]  # as `Design.rearrangements` gives them

EARLY_ENDS = (24, 99)  # arrangements: enough to dismiss a hopeless feature, or pass a clear one
TRIAL_DRAWS = 199  # show whether a design has few arrangements
MOSTLY_DISTINCT = 0.8  # of those; fewer are distinct if there are under some 400 in all
ENUMERATING_DRAWS = 12_000  # among a few hundred arrangements, these meet every one


def arrangements(
    design: Design, values: np.ndarray, count: int, seed: int, strata: np.ndarray | None
) -> Iterator[Batch]:
    """`count` random arrangements of the units' `values`.

    If there are only a few hundred, all of them but the observed one are taken instead.
    """
    probe = np.random.default_rng([seed, 1]).normal(size=len(values))
    probe /= np.abs(values).max() or 1

    def keys(batch: Batch) -> np.ndarray:
        """A number for each arrangement, which only the same arrangement shares."""
        donors, signs = batch
        return ((values[donors] * signs) @ probe).round(9)

    distinct: set[float] = set()
    for batch in _random_batches(design, TRIAL_DRAWS, seed, strata):
        distinct.update(keys(batch).tolist())
        if len(distinct) >= MOSTLY_DISTINCT * TRIAL_DRAWS:
            yield from _random_batches(design, count, seed, strata)
            return

    seen = {float((values @ probe).round(9))}
    for donors, signs in _random_batches(design, ENUMERATING_DRAWS, seed, strata):
        found, places = np.unique(keys((donors, signs)), return_index=True)
        new = places[~np.isin(found, list(seen))]
        seen.update(found.tolist())
        if len(new):
            yield donors[new], signs[new]


def _random_batches(
    design: Design, count: int, seed: int, strata: np.ndarray | None
) -> Iterator[Batch]:
    rng = np.random.default_rng(seed)
    ends = [0, *(end for end in EARLY_ENDS if end < count), count]
    for start, stop in pairwise(ends):
        for size in batches(stop - start, len(design.units)):
            yield design.rearrangements(size, rng, strata=strata)
