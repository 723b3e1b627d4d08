"""Find the columns that the user names, and read them as target, time, event and so on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import InputError, find_name, fold_name, name_some
from markersift.core.model import Model
from markersift.core.outcomes.survival import CENSORED, HAPPENED
from markersift.core.roles import check_number_of_visits
from markersift.data import names as labels
from markersift.data.dataset import Dataset, Preparation
from markersift.data.request import Request
from markersift.data.subsetting import keep_rows, listed, match_columns
from markersift.data.times import in_unit, parse_times, unit_in_name

NOT_MEASURED = r"(?i)n\.?d\.?|unk|not .*"
BLANK = "blank"


def find_roles(source: Dataset, request: Request, record: Preparation) -> Request:
    """The request with the source's defaults, and each name spelt as the source has it."""
    defaults = {role: getattr(source, role) for role in ("target", "time", "subject")}
    wanted = request.roles if request.model else defaults | request.roles
    if not request.model and not wanted["target"]:
        known = [*source.samples.columns, *source.features.columns[:8]]
        raise InputError(
            f"Name the target column of {source.name} with the parameter `target`. "
            f"Its columns include {name_some(known, 20)}."
        )
    dismissed = [role for role, name in request.roles.items() if fold_name(name) in ("", "none")]
    names = {}
    for role, name in wanted.items():
        if name is None or role in dismissed:
            continue
        try:
            names[role] = _find(name, source, f"{role} column", record)
        except InputError:
            if role not in request.optional:
                raise
    if "target" in request.optional:  # new samples may have no outcome yet
        outcome = [names.get(role) for role in ("target", "event") if role in wanted]
        if None in outcome or source.samples.filter(outcome).isna().all().any():
            names = {role: name for role, name in names.items() if role not in ("target", "event")}
    forced = list(dict.fromkeys(_find(n, source, "forced column", record) for n in request.forced))
    is_time = "time" in names and names["time"] == names.get("target")  # time is the question
    used = pd.Index(
        [name for role, name in names.items() if role != "time" or not is_time] + forced
    )
    if not used.is_unique:
        raise InputError(f"{name_some(used[used.duplicated()])} is named twice. Give it one role.")
    ignore = [_find(name, source, "`ignore` column", record) for name in request.ignore]
    return replace(request, roles=names, forced=forced, ignore=ignore, dismissed=dismissed)


def _find(name: str, source: Dataset, what: str, record: Preparation) -> str:
    """A column of the sheet, a feature, or the best expressed feature of a gene."""
    sheet, features, key = source.samples.columns, source.features.columns, fold_name(name)
    if name in sheet or (name not in features and key in map(fold_name, sheet)):
        return str(find_name(name, sheet, what))
    probes = [probe for probe, symbol in source.symbols.items() if key in _genes(symbol)]
    if name in features or not probes:
        labelled = {label: probe for probe, label in source.labels.items()}
        found = find_name(name, [*sheet, *features.tolist(), *labelled], what)
        return str(labelled.get(found, found))
    best = source.features[probes].mean().fillna(-np.inf).idxmax()
    if len(probes) > 1:
        record.add(f"Features of {name}", len(probes), f"{best} has the highest mean and is used")
    return str(best)


def _genes(symbol: str) -> set[str]:
    """The genes that a probe measures. Platforms write dashes where it has none."""
    return {fold_name(gene) for gene in symbol.split("///") if not gene.strip().startswith("-")}


def find_candidates(source: Dataset, request: Request, record: Preparation) -> pd.Index:
    """The features that have no role, and do not measure the target itself."""
    names, symbols, columns = source.features.columns, source.symbols, request.columns
    used, target = request.used + request.ignore, request.roles.get("target")
    # A column that both files have would otherwise predict itself.
    shared = names.str.casefold().isin([fold_name(n) for n in used if n in source.samples])
    record.name("Features named like a column in use set aside", names[shared])
    candidates = names[~names.isin(used) & ~shared]
    if columns:
        known = [*names.tolist(), *source.samples.columns.difference(names)]
        kept = candidates[candidates.isin(match_columns(known, columns, symbols))]
        asked = ", ".join(listed(columns))
        record.add("Features left out by `columns`", len(candidates) - len(kept), asked)
        candidates = kept
    if target and target not in source.samples and symbols:
        own = _genes(symbols.get(target, target))
        twins = [name for name in candidates.tolist() if own & _genes(symbols.get(name, name))]
        record.name("Other features of the target's gene set aside", twins)
        candidates = candidates.drop(twins)
    if candidates.empty:
        raise InputError(
            f"{source.name} has no numeric features to choose from. Check `columns`; design "
            "columns such as age are features only if `columns` names them."
        )
    return candidates


def choose_rows(source: Dataset, request: Request, record: Preparation) -> pd.DataFrame:
    """The sheet, and any features with a role, for the samples that are wanted and have those."""
    filters = [_find(name, source, "`where` column", record) for name in request.where or ()]
    genes = [name for name in dict.fromkeys(request.used + filters) if name not in source.samples]
    sheet = source.samples.apply(labels.without_gap_marks).join(source.features[genes])
    if "subject" in request.roles:
        sheet = _spread_over_visits(sheet, request.roles["subject"], record)
    sheet = keep_rows(sheet, request.where, record, request.reading.get("time_labels"))
    if (event := request.roles.get("event")) and "target" in request.roles:
        column = source.samples[event] if event in source.samples else source.features[event]
        follow_up, answer = sheet[request.roles["target"]], request.reading.get("event_value")
        sheet[event] = fill_blank_events(sheet[event], column, follow_up, answer, record)
    return complete_rows(sheet, request.used, record)


def _spread_over_visits(sheet: pd.DataFrame, subject: str, record: Preparation) -> pd.DataFrame:
    """A column in which no subject has two values describes subjects, and holds at all visits."""
    with_gaps = sheet.columns[sheet.isna().any()].drop(subject, errors="ignore")
    visits = sheet[with_gaps].groupby(sheet[subject])
    constant = with_gaps[visits.nunique().max() == 1]
    filled = sheet[constant].fillna(visits[constant].transform("first")) if len(constant) else {}
    changed = [name for name in filled if not sheet[name].equals(filled[name])]
    record.name("A subject's one value used for all its visits", changed)
    return sheet.assign(**{name: filled[name] for name in changed})


def complete_rows(sheet: pd.DataFrame, names: list[str], record: Preparation) -> pd.DataFrame:
    """Set aside the samples that lack a value in one of these columns."""
    for name in names:
        lacking = sheet[name].isna()
        if lacking.all():
            raise InputError(f"Column {name!r} has no values. Fill it in, or name another.")
        record.set_aside("samples", f"with no {name}", sheet.index[lacking])
        sheet = sheet[~lacking]
    return sheet


def read_roles(
    sheet: pd.DataFrame, source: Dataset, request: Request, record: Preparation
) -> dict[str, pd.Series]:
    """The values of each role."""
    design = {role: sheet[name] for role, name in request.roles.items()}
    for role in set(design) & {"subject", "block"}:
        design[role] = labels.as_ids(labels.unify_labels(design[role], record))
    if "event" in design:
        design["event"] = read_event(design["event"], request.reading.get("event_value"), record)
    if "time" in design:
        given = request.reading.get("time_labels")
        options = {"subject": design.get("subject"), "record": record}
        times = parse_times(design["time"], labels=given, strict=not request.model, **options)
        if source.time_unit and times.name == source.time:
            times = times.rename(f"{times.name} ({source.time_unit})")
        own, unit = unit_in_name(times.name), request.model and request.model.recipe.time_unit
        if own and unit and own != unit:
            times = in_unit(times, own, unit).rename(f"{request.roles['time']} ({unit})")
        design["time"] = times
    if "target" in design and request.roles["target"] == request.roles.get("time"):
        design["target"] = times
    elif "target" in design:
        design["target"] = _numbers_or_classes(design["target"], source, record)
    return design


def read_forced(
    table: pd.DataFrame, source: Dataset, model: Model | None, record: Preparation
) -> pd.DataFrame:
    """The forced columns, as numbers or labels."""
    read = {}
    for name, cells in table.items():
        values = _numbers_or_classes(cells, source, record)
        read[name] = labels.as_ids(values) if holds_labels(values, model) else values
    return table.assign(**read)


def holds_labels(cells: pd.Series, model: Model | None) -> bool:
    """Whether a forced column's numbers name batches or studies. A model knows its own."""
    if model is not None:
        for name in model.forced:
            if fold_name(name) == fold_name(cells.name):
                return name in model.terms.coding.levels
    return labels.is_source(cells)


def _numbers_or_classes(cells: pd.Series, source: Dataset, record: Preparation) -> pd.Series:
    """A column's chosen rows: numbers if its words were all left out, and else classes."""
    if cells.dtype != "str":
        return cells
    original = source.samples[cells.name]
    if cells.str.fullmatch(labels.PLAIN_NUMBER).all() and original.str.contains(r"[^\d.-]").any():
        return cells.astype(float)
    tally = cells.value_counts()
    are_classes = len(tally) <= 10 and tally.min() > 1  # such as the doses 10, 50 and vehicle
    if not are_classes or cells.str.fullmatch(NOT_MEASURED).any():
        labels.check_not_measure(cells, "")
    return labels.unify_labels(cells, record)


def fill_blank_events(
    cells: pd.Series, column: pd.Series, follow_up: pd.Series, event_value: Any, record: Preparation
) -> pd.Series:
    """Give a value to the blanks of an event that marks only one outcome, as with 1 and blank.

    `cells` are the chosen rows, and `column` is the whole column as the file has it.
    """
    is_blank = cells.isna() & column[cells.index].isna() & follow_up.notna()
    marks = labels.as_ids(labels.without_gap_marks(column).dropna()).unique().tolist()
    words = set(map(fold_name, marks))
    events = HAPPENED if event_value is None else _event_words(event_value)
    marks_one_outcome = len(words) == 1 or words <= events
    if not (is_blank.any() and marks and marks_one_outcome):
        return cells
    if event_value is None:
        raise InputError(
            f"Column {cells.name!r} holds only {name_some(marks)} and blanks. If the blanks are "
            f"censored, set event_value={_as_typed(marks)}. If they had the event, set "
            f"event_value={BLANK!r}. If they are unknown, set where={ {cells.name: marks} }."
        )
    record.add(f"Blanks in {cells.name} read as the other outcome", is_blank.sum(), "`event_value`")
    # In a column of 1 and blanks, event_value=0 means the blanks too.
    filler = "0" if "0" in events and "0" not in words else BLANK
    return labels.as_ids(cells).mask(is_blank, filler)


def _as_typed(marks: list[str]) -> str:
    if len(marks) > 1:
        return repr(marks)
    return marks[0] if marks[0].isdigit() else repr(marks[0])


def _event_words(event_value: Any) -> set[str]:
    return {fold_name(value).removesuffix(".0") for value in listed(event_value)}


def read_event(cells: pd.Series, event_value: Any, record: Preparation) -> pd.Series:
    """1 where follow-up ended in the event, and 0 where it was censored."""
    words = labels.as_ids(cells).map(fold_name)
    if event_value is not None:
        happened = words.isin(_event_words(event_value))
    else:
        codes = words.str.partition(":")[0]  # cBioPortal has 1:DECEASED
        happened = codes.isin(HAPPENED)
        # Under a name such as "censored" or "alive", yes means that there was no event.
        is_reversed = labels.means(cells.name, "no event") and words.isin(labels.ANSWERS).all()
        if is_reversed or not codes.isin(HAPPENED | CENSORED).all():
            raise InputError(
                f"Column {cells.name!r} holds {name_some(cells.unique())}. Which of these means "
                "that the event happened? Say so with `event_value`."
            )
    values = " or ".join(words[happened].unique())
    record.add("Samples with the event", happened.sum(), f"{cells.name} is {values}")
    return happened.astype(int).rename(cells.name)


def visits_until(
    rows: pd.Index, roles: dict[str, pd.Series], until: float | None, record: Preparation
) -> pd.Index:
    """The samples taken up to `until`; with an event, of the subjects who were at risk then."""
    if until is None:
        if {"event", "time", "subject"} <= set(roles) and roles["subject"].duplicated().any():
            raise InputError(
                "Subjects who live longer have more visits, which would give their outcome away. "
                "Set `until`, the last time whose visits may be used to predict the event."
            )
        if {"event", "target", "subject"} <= set(roles):
            check_number_of_visits(roles["target"], roles["subject"])
        return rows
    if (time := roles.get("time")) is None:
        raise InputError("`until` needs the times of the visits. Name their column with `time`.")
    kept = time <= until
    record.add("Later samples left out by `until`", (~kept).sum(), f"after {time.name} {until:g}")
    if "event" in roles and roles["target"].dtype.kind in "iuf":
        units = unit_in_name(time.name), unit_in_name(roles["target"].name)
        at_risk = roles["target"] > in_unit(until, *units)
        record.set_aside("samples", "whose follow-up ended by `until`", rows[kept & ~at_risk])
        kept &= at_risk
    if not kept.any():
        raise InputError(f"No sample is left with until={until:g}; times start at {time.min():g}.")
    return rows[kept]
