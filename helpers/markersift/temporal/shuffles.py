"""Rearrangements of a target that keep a study's design and break its link with the features."""

import numpy as np

from markersift.evidence.permutation import shuffle_within
from markersift.temporal.design import Design


def shuffled_units(design: Design, count: int, rng: np.random.Generator) -> np.ndarray:
    """count x units: the unit from which each unit takes its target.

    Distinct samples trade within time points. Subjects with several rows trade as wholes.
    """
    rows = design.rows
    if design.scenario.endswith("distinct"):
        return shuffle_within(design.time_rule.strata(rows.time), count, rng)
    subjects, subject = np.unique(rows.subject, return_inverse=True)
    donors = shuffle_within(np.zeros(len(subjects)), count, rng)
    return donors if design.uses_trajectories else _nearest_visits(subject, rows.time, donors)


def _nearest_visits(subject: np.ndarray, time: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """For each row, its donor's row at the same time, or at the nearest if that was missed."""
    rank = np.unique(time, return_inverse=True)[1]
    spacing = 3 * (rank.max() + 1)  # keeps other subjects' rows further off than any of the donor's
    visit = subject * spacing + rank
    replicate = np.arange(len(visit)) - np.searchsorted(visit, visit)
    within = rank + replicate / (2 * replicate.max() + 2)
    places, wanted = subject * spacing + within, donors[:, subject] * spacing + within
    return np.searchsorted((places[:-1] + places[1:]) / 2, wanted)
