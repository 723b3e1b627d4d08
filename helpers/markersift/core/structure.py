"""From a study's columns to its kind of outcome and its design."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse, special

from markersift.core import twins
from markersift.core.checks import InputError, name_some
from markersift.core.design import Design, renumber
from markersift.core.replicates import replicate_sets, share_noise
from markersift.core.timing import TimeRule

if TYPE_CHECKING:
    from markersift.core.study import Study

MOST_NUMBERED_CLASSES = 10  # more whole numbers are a score or a count
SCHEDULE_LEVEL = 0.002  # the risk of taking a freely varying target for one that a schedule set


def as_times(cells: pd.Series) -> np.ndarray:
    """Times as numbers; text is refused."""
    numbers = cells if cells.dtype.kind in "iuf" else pd.to_numeric(cells.astype(object), "coerce")
    if numbers.isna().any():
        text = name_some(cells[numbers.isna()].unique())
        raise InputError(
            f"time must be numbers in one unit; it holds {text}. "
            "markersift.data.load_study reads units and dates."
        )
    return numbers.to_numpy(dtype=float)


def find_kind(study: "Study") -> str:
    """The kind of outcome that the target shows. Numbers that may be codes raise a question."""
    if study.event is not None:
        return "survival"
    y = study.y.infer_objects()
    distinct = y.unique()
    if y.dtype.kind not in "iuf" or len(distinct) == 2:
        return "classes"
    # The weeks of a subject's visits are no codes, unless they run like codes.
    changes = study.subject is not None and y.groupby(study.subject.to_numpy()).nunique().max() > 1
    is_time = study.time is not None and _is_time(y, as_times(study.time))
    is_schedule = is_time or (changes and np.ptp(distinct) >= len(distinct))
    if len(distinct) <= MOST_NUMBERED_CLASSES and (y % 1 == 0).all() and not is_schedule:
        raise InputError(
            f"The target {y.name!r} takes the values {name_some(np.sort(distinct), 10)}: classes "
            "or numbers? Say so with kind='classes' or kind='numeric'."
        )
    return "numeric"


def target_columns(study: "Study") -> np.ndarray:
    """columns x rows that stand for the target, even before a loader has settled its kind."""
    y = study.y.infer_objects()
    is_number = y.dtype.kind in "iuf" and y.nunique() > MOST_NUMBERED_CLASSES
    parts = [y.rank() if is_number else pd.get_dummies(y)]
    if study.event is not None:
        parts.append(pd.get_dummies(study.event))
    return np.column_stack(parts).T.astype(float)


def find_design(study: "Study") -> Design:
    """What the units are, and what they are compared within."""
    target, prints = study.outcome.code(study.y, study.event), twins.row_fingerprints(study.numbers)
    times = np.zeros(len(target)) if study.time is None else as_times(study.time)
    subjects = _number_by_data(study.subject, prints)
    blocks = subjects if study.block is None else _number_by_data(study.block, prints)
    groups = _link(subjects, blocks, study.copies)
    repeated, changes = subjects.max() + 1 < len(subjects), _varies(target, subjects)
    is_time = study.time is not None and target.ndim == 1 and _is_time(study.y, times)
    if is_time:  # time is the question, so it is not adjusted for
        times = 0 * times
    # A class, or the time itstudy, that changes within subjects is compared within them.
    paired = changes and (
        study.outcome.categorical or is_time or _mostly_within(target, subjects, times)
    )
    if paired or _varies(blocks, subjects):
        blocks = subjects
    blocked = _varies(subjects, blocks)
    design = Design(
        target=target,
        times=times,
        subjects=subjects,
        blocks=blocks,
        groups=groups,
        replicates=None,
        ranks=np.argsort(np.lexsort((prints, times, subjects))),
        time_rule=TimeRule.choose(times, linear=study.time_effect == "linear"),
        repeated=repeated,
        by_subject=repeated and not changes,
        blocked=blocked,
        within=paired or (blocked and _varies(target, blocks)),
    )
    return _with_replicates(study, design, prints)


def _with_replicates(study: "Study", design: Design, prints: np.ndarray) -> Design:
    """The design with the replicates that its blocks, or a forced column of patients, may hold."""
    if design.by_subject or (design.repeated and np.ptp(design.times) > 0):
        return design  # a subject's visits are taken as correlated anyway
    possible = [(design.blocks, True)] if design.within else []
    if not design.repeated:
        numbered = (_number_by_data(study.X[name], prints) for name in study.forced)
        possible += [(groups, False) for groups in numbered]
    for groups, named in possible:
        sets = replicate_sets(groups, design.target, named=named)
        if sets is None:
            continue
        response = study.outcome.response(design.target, np.ones((len(groups), 1)))
        trend = design.time_rule.trend(design.times).columns(design.times)
        terms = np.hstack([response, trend])
        classes = np.zeros(len(groups), dtype=np.intp)
        if study.outcome.categorical:
            classes = renumber(design.target)
        if share_noise(study.numbers, groups, sets, terms, classes, named=named):
            return replace(design, replicates=sets, groups=_link(design.groups, groups, []))
    return design


def _number_by_data(cells: pd.Series | None, fingerprints: np.ndarray) -> np.ndarray:
    codes = np.arange(len(fingerprints)) if cells is None else _codes(cells)
    return np.argsort(np.argsort(np.bincount(codes, fingerprints), kind="stable"))[codes]


def _codes(cells: pd.Series) -> np.ndarray:
    return pd.factorize(cells.to_numpy(), use_na_sentinel=False)[0]


def _link(subjects: np.ndarray, blocks: np.ndarray, copies: list[np.ndarray]) -> np.ndarray:
    """Number the groups of subjects that share a block or a copied row."""
    if blocks is subjects and not copies:
        return subjects
    first_of_block = np.unique(blocks, return_index=True)[1][blocks]
    rows = np.concatenate([np.arange(len(blocks)), *copies])
    partners = np.concatenate([first_of_block, *(np.roll(each, 1) for each in copies)])
    count = subjects.max() + 1
    links = sparse.coo_array(
        (np.ones(len(rows)), (subjects[rows], subjects[partners])), (count,) * 2
    )
    return sparse.csgraph.connected_components(links, directed=False)[1][subjects]


def _varies(values: np.ndarray, owners: np.ndarray) -> bool:
    """Whether any owner has rows with different values."""
    first = np.unique(owners, return_index=True)[1]
    return bool((values != values[first][owners]).any())


def _is_time(y: pd.Series, times: np.ndarray) -> bool:
    """Whether the target is the time, perhaps in another unit."""
    if y.dtype.kind not in "iuf" or np.ptp(times) == 0:
        return False
    return bool(np.corrcoef(y.to_numpy(dtype=float), times)[0, 1] > 1 - 1e-12)


def _mostly_within(target: np.ndarray, subjects: np.ndarray, times: np.ndarray) -> bool:
    """Whether subjects' means differ less than chance allows: a target set by a schedule."""
    if np.ptp(times) > 0 or target.ndim > 1:
        return False
    visits = np.bincount(subjects)
    means = (np.bincount(subjects, target) / visits)[subjects]
    within = np.sum((target - means) ** 2) / (len(target) - len(visits))
    between = np.sum((means - target.mean()) ** 2) / (len(visits) - 1 or 1)
    return bool(
        special.fdtr(len(visits) - 1, len(target) - len(visits), between / within) < SCHEDULE_LEVEL
    )
