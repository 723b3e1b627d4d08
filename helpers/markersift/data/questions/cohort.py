"""The questions of any study, put to a cohort's table."""

import pandas as pd

from markersift.core.study import Study
from markersift.data.dataset import Preparation
from markersift.data.questions import codes, groupings, outcomes, subjects
from markersift.data.questions.groupings import AnyStudy
from markersift.data.subsetting import Columns, listed


def ask_about_codes(numbers: pd.DataFrame, sheet: pd.DataFrame, table: pd.DataFrame) -> None:
    """The answer must spare the real values of the whole `table`, such as the allele group 7."""
    whole = sheet.join(table.drop(columns=[*sheet, *numbers], errors="ignore"))
    codes.ask_about_codes(
        numbers, numbers.columns, whole, measured=sheet.columns, labels=[], is_matrix=False
    )


def ask_about_subjects(
    study: Study, unused: pd.DataFrame, numbers: pd.DataFrame, subject: str | None
) -> list[str]:
    """Ask, or else return the columns that the parameter `subject` has answered for."""
    columns = unused.join(subjects.numbered_columns(numbers, study.features))
    repeating = subjects.subject_columns(columns, study)
    if subject is None:
        subjects.ask_about_subjects(columns[repeating])
    return repeating


def ask_about_columns(
    study: AnyStudy,
    unused: pd.DataFrame,
    numbers: pd.DataFrame,
    named: list[str],
    ignore: Columns,
    record: Preparation,
) -> AnyStudy:
    """Ask about outcomes among the other `numbers`, and about groupings among the `unused`."""
    numbers = numbers.filter(study.features)
    unprepared = Study(X=numbers, y=study.y, event=study.event, subject=study.subject)
    unasked = numbers.columns.drop(named, errors="ignore")
    outcomes.ask_about_outcomes(
        unprepared, unasked, numbers.columns, ignore=listed(ignore), keep=study.keep
    )
    study = groupings.numbered_groups_as_labels(study, record)
    numbered = subjects.numbered_columns(numbers, study.features)
    groupings.ask_about_groupings(
        study, unused, numbered, named=named, ignore=listed(ignore), record=record
    )
    outcomes.caution_about_gaps(study, numbers.columns, record)
    return study
