"""Repeated measures that would be taken for independent samples, and make chance look real."""

from collections.abc import Collection

import pandas as pd
from scipy import stats

from markersift.core.checks import InputError, name_some
from markersift.core.structure import MOST_NUMBERED_CLASSES
from markersift.core.study import Study
from markersift.data.names import as_ids, has_rare_name, is_id_name, means, named_like
from markersift.data.questions.association import chance_of_tie
from markersift.data.scales import OMICS_FEATURES, whole_columns

# The risk of asking independent samples about their structure. All their columns share it.
LEVEL = 0.01
# Two or three labels are arms or sexes.
FEWEST_SUBJECTS = 4
# A stage has few labels with many rows each. Subjects have at most this many rows each, as a
# multiple of their number.
MOST_ROWS_BY_SUBJECTS = 2
# Most subjects come again, while many values of a measurement stand alone.
MOST_ALONE = 0.2
# The share of visits that may be entered twice without hiding the design.
MOST_ENTERED_TWICE = 0.1
ROWS_TO_GLANCE_AT = 50  # enough to tell fractions from whole numbers


def numbered_columns(raw: pd.DataFrame, candidates: Collection[str]) -> pd.DataFrame:
    """The candidates that could be labels: whole numbers, and not just one count among many."""
    is_whole = whole_columns(raw.to_numpy()[:ROWS_TO_GLANCE_AT])
    whole = raw.columns[is_whole & raw.columns.isin(candidates)]
    if len(whole) >= OMICS_FEATURES:
        whole = whole[has_rare_name(whole)]
    return raw[whole.drop(named_like(whole, "gene too"))].copy()


def subject_columns(columns: pd.DataFrame, study: Study) -> list[str]:
    """The columns that group the rows as subjects do, unless the study names its own."""
    if study.subject is not None or study.block is not None:
        return []
    time = study.time
    if time is None and (times := named_like(columns, "time")):  # it shows visits, named or not
        time = columns[times[0]]
    found = []
    for name, cells in columns.items():
        cells = cells.dropna()
        if cells.is_unique:
            continue
        level = LEVEL / columns.shape[1]
        if means(name, "subject", "block") or _like_subjects(cells, study.y, time, level):
            found.append(name)
    return found


def ask_about_subjects(suspects: pd.DataFrame) -> None:
    """Ask about the likeliest of the `subject_columns`, if there are any."""
    if suspects.empty:
        return
    name = max(suspects, key=lambda name: (means(name, "subject"), suspects[name].nunique()))
    ids = as_ids(suspects[name].dropna())
    raise InputError(
        f"Column {name!r} repeats {name_some(ids[ids.duplicated()].unique(), 3)}, as if "
        f"samples share subjects. Set subject to {name!r} if they do, block to {name!r} for "
        'pairs or litters, or subject to "none" if the samples are independent. If the '
        "ids start afresh in each group, make them unique first."
    )


def _like_subjects(cells: pd.Series, y: pd.Series, time: pd.Series | None, level: float) -> bool:
    """Whether the rows of one label are alike in target, or never in time, beyond chance."""
    sizes, are_numbers = cells.value_counts(), cells.dtype.kind in "iuf"
    is_measure = are_numbers and (cells % 1 != 0).any()
    is_place = means(cells.name, "source") and not is_id_name(cells.name)  # study_id may be either
    if is_measure or is_place or means(cells.name, "design", "batch"):
        return False
    if len(sizes) < FEWEST_SUBJECTS:
        return False
    if time is not None:
        afresh = cells.astype(str) + " " + y[cells.index].astype(str)  # numbered within each group
        if _once_at_each_time(cells, time, level) or _once_at_each_time(afresh, time, level):
            return True
    if sizes.mean() > MOST_ROWS_BY_SUBJECTS * len(sizes):
        return False
    if are_numbers and (sizes == 1).mean() > MOST_ALONE:
        return False
    y = y[cells.index]  # a stage that only the cases have shows nothing by holding only cases
    targets, repeats = y.groupby(cells).nunique(), len(cells) - len(sizes)
    if (targets == 1).all():
        return chance_of_tie(y) ** repeats < level
    are_pairs = targets.sum() == len(cells)  # or a crossover
    if are_pairs and (1 - chance_of_tie(y)) ** repeats < level:
        return True
    # With no time to show the visits, a numeric target does: it varies less within a subject.
    is_numeric = y.dtype.kind in "iuf" and y.nunique() > MOST_NUMBERED_CLASSES
    if time is not None or not is_numeric or cells.dtype != "str":
        return False
    return bool(stats.kruskal(*(part for _, part in y.groupby(cells))).pvalue < level)


def _once_at_each_time(ids: pd.Series, time: pd.Series, level: float) -> bool:
    """Whether two rows with one id share their time less often than chance would have it."""
    clashes = pd.DataFrame({"id": ids, "time": time[ids.index]}).duplicated().sum()
    if clashes > MOST_ENTERED_TWICE * len(ids):
        return False
    visits = ids.value_counts()
    pairs = (visits * (visits - 1) / 2).sum()
    return bool(stats.binom.cdf(clashes, pairs, chance_of_tie(time)) < level)
