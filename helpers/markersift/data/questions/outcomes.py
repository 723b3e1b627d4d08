"""Candidates that tell the outcome without being markers: other endpoints, the column that the
target was made from, and the fact that a test was ordered."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import stats

from markersift.core.checks import InputError, name_some
from markersift.core.structure import MOST_NUMBERED_CLASSES
from markersift.core.study import Study
from markersift.core.wording import listed
from markersift.data.dataset import Preparation
from markersift.data.names import named_like
from markersift.data.questions.association import Target
from markersift.data.questions.origins import CHANCE, origins_of_target

# Two endpoints end together in every patient who is censored. Other columns meet the target in a
# few rows at most.
OFTEN_EQUAL = 0.1
# A relapse comes before death in all but a few miscoded rows. A baseline score is on either side.
ONE_SIDED = 0.95
# An endpoint's indicator has at most this share of the exceptions, in the rows that settle it,
# that it has in the other rows. A marker with a relative risk of 10 is unheard of.
FEW_EXCEPTIONS = 0.1
# A column that is named like an endpoint needs only this much evidence of going with the target.
NAMED_LEVEL = 0.05
# The risk of a caution where values are missing at random. All the columns with gaps share it.
GAPS_LEVEL = 0.01


def ask_about_outcomes(
    raw: Study, candidates: pd.Index, plain: pd.Index, *, ignore: list[str], keep: list[str]
) -> None:
    """Ask once about the `candidates` that are other endpoints, or the target in another form.

    `raw` holds the values as they were read. Only the `plain` candidates, which are no part of
    an assay's matrix, can be times or codes.
    """
    endpoints = _other_endpoints(raw, raw.X[plain])
    endpoints = [name for name in endpoints if name in candidates]
    origins = origins_of_target(raw, candidates.drop(endpoints), plain)
    sentences = []
    if origins:
        made = " or ".join(repr(cells.name) for cells in (raw.y, raw.event) if cells is not None)
        sentences.append(f"Was {made} made from {name_some(origins)}, or the other way round?")
    if endpoints:
        sentences.append(f"Is {name_some(endpoints)} another endpoint beside {raw.y.name!r}?")
    if found := origins + endpoints:
        raise InputError(
            f"{' '.join(sentences)} Such a column gives the outcome away, and would pass for a "
            f"marker. Leave it out with ignore={[*ignore, *found]}. If it is a real marker, known "
            f"before the outcome, set keep={[*keep, *found]}."
        )


def _other_endpoints(study: Study, table: pd.DataFrame) -> list[str]:
    found = set()
    if study.y.dtype.kind in "iuf" and study.y.nunique() > MOST_NUMBERED_CLASSES:
        for time in _other_times(study, table):
            found |= {time, *_indicators_of(table[time], study, table)}
    if named := named_like(table, "endpoint"):
        target = Target.of(study)
        # An endpoint has a time and a status. If one is asked about, so is the other.
        if found or any(target.p_of_numbers(table[name]) < NAMED_LEVEL for name in named):
            found |= set(named)
    return [name for name in table if name in found]


def _other_times(study: Study, table: pd.DataFrame) -> list[str]:
    """The columns that end with the follow-up in many rows, or never outlast it."""
    y, level = study.y, CHANCE / max(table.shape[1], 1)
    values, times = table.to_numpy(), y.to_numpy(dtype=float)[:, None]
    often_equal = np.mean((values == times) & (times > 0), axis=0) >= OFTEN_EQUAL
    found = []
    for name, cells in table.loc[:, often_equal].items():
        rows = cells.notna() & (y > 0)
        own, target = cells[rows], y[rows]
        by_chance = own.map(target.value_counts(normalize=True)).fillna(0).mean()
        p_value = stats.binom.sf((own == target).sum() - 1, len(own), by_chance)
        is_one_sided = max((own <= target).mean(), (own >= target).mean()) >= ONE_SIDED
        if p_value < level and is_one_sided:
            found.append(name)
    if study.event is None:
        return found
    never_longer = ~(values > times).any(axis=0) & (values > times.min()).any(axis=0)
    for name, cells in table.loc[:, never_longer].items():
        # Deal the values out at random, the largest first: each needs a follow-up that is as long.
        descending = np.sort(cells.dropna())[::-1]
        follow_up, dealt = np.sort(y[cells.notna()]), np.arange(len(descending))
        long_enough = len(follow_up) - np.searchsorted(follow_up, descending)
        if np.prod((long_enough - dealt) / (len(follow_up) - dealt)) < level:
            found.append(name)
    return found


def _indicators_of(time: pd.Series, study: Study, table: pd.DataFrame) -> list[str]:
    """The two-valued columns that say whether this other time ended in its event."""
    shorter = time < study.y
    if shorter.sum() >= (time > study.y).sum():
        settled = shorter  # a time that stops before the follow-up does has had its event
    elif study.event is not None:
        settled = study.event == 0  # who had no relapse or death had no death
    else:
        return []
    found = []
    for name, cells in table.loc[:, table.nunique() == 2].items():
        inside, outside = cells[settled].dropna(), cells[~settled].dropna()
        if inside.empty or outside.empty:
            continue
        usual = inside.mode()[0]
        odd_inside, odd_outside = inside != usual, outside != usual
        exceptions = odd_inside.sum() + odd_outside.sum()
        p_value = stats.hypergeom.cdf(odd_inside.sum(), cells.count(), exceptions, len(inside))
        if odd_inside.mean() <= FEW_EXCEPTIONS * odd_outside.mean() and p_value < CHANCE:
            found.append(name)
    return found


def caution_about_gaps(study: Study, clinical: Collection[str], record: Preparation) -> None:
    """In a clinical table a blank is a test that was not ordered, perhaps for a reason."""
    if study.missing is None:
        return
    gaps, target = study.missing.filter(clinical), Target.of(study)
    names = [
        name
        for name, is_missing in gaps.items()
        if target.p_of_groups(is_missing) < GAPS_LEVEL / gaps.shape[1]
    ]
    if names:
        record.cautions.append(
            f"Whether {listed(names)} was measured goes with {study.y.name}, so the subjects who "
            "have a value may not be typical."
        )
