"""From a cohort's raw columns to a Study: an outcome, and blocks of candidates."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import (
    InputError,
    as_table,
    find_name,
    find_names,
    fold_name,
    name_some,
)
from markersift.core.model import Model
from markersift.core.recipe import Recipe
from markersift.data import names as labels
from markersift.data.catalogue import DATASETS, named_dataset
from markersift.data.cohort_study import Cohort
from markersift.data.dataset import Preparation
from markersift.data.hla import typing_columns
from markersift.data.layout import index_by_sample
from markersift.data.markers import marker_blocks, without_gaps
from markersift.data.missing_codes import as_codes, check_code_columns, without_codes
from markersift.data.odd_values import record_odd_values, with_switches
from markersift.data.questions import cohort as questions
from markersift.data.request import as_model
from markersift.data.residues import residue_columns
from markersift.data.roles import complete_rows, fill_blank_events, holds_labels, read_event
from markersift.data.subsetting import Columns, Where, keep_rows, listed, match_columns, mentioned
from markersift.data.tables import locate, read_recorded
from markersift.data.viral_load import read_viral_load

SCALES = ["auto", "viral-load", "log10", "as-given"]
LOG_LOAD = "log10 viral load"
ROLE_COLUMNS = ("target", "event", "cohort")


def _open(data: Any, record: Preparation) -> tuple[pd.DataFrame, list[str], Any, dict[str, Any]]:
    """The raw table, its outcome columns, its default target, and its description and files."""
    if isinstance(data, pd.DataFrame):
        return as_table(data).rename(columns=str), [], None, {"description": "A table in memory."}
    if known := named_dataset(data, "cohort"):
        results = known.samples.select_dtypes("number").columns.tolist()
        source = {"description": known.description, "paths": known.paths}
        return known.samples.join(known.features), results, known.target, source
    file, (table, repeated) = locate(data)[0], read_recorded(data, record)
    if twice := [name for name in repeated if not typing_columns(table[[name]])]:
        raise InputError(f"{file.name} repeats the column {name_some(twice)}. Rename all but one.")
    return table, [], None, {"description": f"Read from {file.name}.", "paths": (file,)}


def _identify(
    table: pd.DataFrame, subject: str | None, are_isolates: bool, record: Preparation
) -> tuple[pd.DataFrame, pd.Series | None]:
    """The table indexed by its ids, and each row's subject if some have several rows."""
    usual = labels.named_like(table, "subject")
    if are_isolates and not usual:
        usual = [name for name in table if name.lower() == "seqid"]
    repeated = [name for name in usual if table[name].dropna().duplicated().any()]
    if subject == "none":
        table, subject, repeated = table.drop(columns=repeated), None, []
    has_sample_ids = any(
        table[name].dropna().is_unique for name in labels.named_like(table, "sample")
    )
    if subject is None and repeated and not (are_isolates or has_sample_ids):
        hint = f" If subjects have several rows, set subject to {repeated[0]!r}."
        labels.check_unique(labels.as_ids(table[repeated[0]]), "subject", "The table", hint)
    if subject is None and not repeated:
        if table.index.name is None and table.index.dtype.kind == "i":
            no_ids = [name for name in table if not labels.is_id_name(name)]
            table = index_by_sample(table, "The table", record, ["subject"], skip=no_ids)
        labels.check_unique(table.index, "sample", "The table")
        return table, None
    name = find_name(subject or min(repeated), table.columns, "subject column")
    ids = labels.as_ids(table[name]).mask(table[name].isna(), table.index.map("row {}".format))
    rows = pd.Index(labels.number_repeats(ids.tolist()), name=name)
    table = table.drop(columns=name).set_axis(rows)
    record.name("Subjects with several rows, kept in one fold", ids[ids.duplicated()].unique())
    return table, None if ids.is_unique else ids.set_axis(table.index)


def _is_load(name: str) -> bool:
    """A change in viral load, or its date, has no detection limit and must not be logged."""
    return labels.means(name, "viral load") and not labels.means(name, "derived")


def _target(
    cells: pd.Series, coding: dict[str, Any], are_isolates: bool, record: Preparation
) -> tuple[pd.Series, pd.DataFrame | None]:
    """The outcome and its loads. What was decided from the data goes into `coding`."""
    if coding["scale"] == "auto" and _is_load(str(cells.name)) and cells.nunique() > 2:
        coding["scale"] = "viral-load"
    if coding["scale"] == "viral-load":
        loads = read_viral_load(cells, limit=coding["detection_limit"], record=record)
        return np.log10(loads["copies"]).rename(LOG_LOAD), loads
    if cells.dtype.kind not in "biuf":
        cells = labels.unify_labels(labels.without_gap_marks(cells), record)
        if not cells.dropna().astype("str").str.fullmatch(labels.PLAIN_NUMBER).all():
            if cells.nunique() <= 2:
                return cells, None
            odd = cells[pd.to_numeric(cells, errors="coerce").isna()].dropna().unique()
            raise InputError(
                f"The target {cells.name!r} holds {name_some(odd, 3)}. Give numbers or two "
                "classes, or set scale to 'viral-load' if it is one."
            )
    y = cells.astype(float)
    if coding["scale"] == "auto":  # a fold resistance is near 1 in susceptible isolates
        is_fold = are_isolates and 0 < y.min() <= 2 and (y % 1 > 0).any()
        coding["scale"] = "log10" if is_fold else "as-given"
    if coding["scale"] == "as-given":
        return y, None
    if (y <= 0).any():
        raise InputError(f"{y.name!r} is not always above 0, so it has no log. Change `scale`.")
    record.add("Target logged", y.count(), "log10; scale='as-given' leaves it as it is")
    return np.log10(y).rename(f"log10 {y.name}"), None


def _sheet(
    table: pd.DataFrame,
    forced: list,
    coding: dict,
    are_isolates: bool,
    model: Model | None,
    record: Preparation,
) -> tuple[pd.DataFrame, pd.Series | None, pd.DataFrame | None]:
    """The forced, target and event columns of the rows that have all; the outcome; its loads."""
    sheet, y, loads = table[[]], None, None
    for name in table.columns[table.columns.map(fold_name).isin(map(fold_name, forced))]:
        cells = table[name]
        if name == coding["cohort"] or holds_labels(cells, model):
            cells = labels.as_ids(cells)
        elif cells.dtype.kind not in "biuf":
            labels.check_not_measure(cells, "")
        sheet[name] = labels.unify_labels(labels.without_gap_marks(cells), record)
    if coding["target"]:
        y, loads = _target(table[coding["target"]], coding, are_isolates, record)
        sheet[coding["target"]] = y
    if coding["event"]:
        column = table[coding["event"]]
        cells = labels.without_gap_marks(column)
        if y is not None:
            cells = fill_blank_events(cells, column, y, coding["event_value"], record)
        sheet[coding["event"]] = cells
    return complete_rows(sheet, list(sheet), record), y, loads


def _inherited(model: Model, given: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    """The model's coding, but for what the caller has set, and columns that the table lacks."""
    stored = given | {role: model.roles.get(role) for role in ("target", "event")}
    stored |= model.recipe.coding or {
        "scale": "viral-load" if stored["target"] == LOG_LOAD else "as-given"
    }
    present = set(map(fold_name, table.columns))
    stored |= {role: None for role in ROLE_COLUMNS if fold_name(stored[role]) not in present}
    return stored | {key: value for key, value in given.items() if value not in (None, "auto")}


def _find_columns(table: pd.DataFrame, coding: dict[str, Any], needs_target: bool) -> None:
    """Put the exact names of the target, event and cohort columns into `coding`."""
    loads = [name for name in table if _is_load(name)]
    sites = [name for name in labels.named_like(table, "cohort") if table[name].nunique() > 1]
    if needs_target and not coding["target"] and len(loads) != 1:
        raise InputError(f"Give `target`, the outcome: one of {name_some(loads or table, 12)}.")
    if not coding["cohort"] and len(sites) > 1:
        raise InputError(f"Which of {name_some(sites)} is the cohort? Set `cohort`, or to 'none'.")
    usual = {
        "target": loads if needs_target or coding["scale"] == "viral-load" else [],
        "cohort": sites,
    }
    for role in ROLE_COLUMNS:
        guesses = usual.get(role, [])
        name = coding[role] or (guesses[0] if len(guesses) == 1 else "none")
        coding[role] = None if name == "none" else find_name(name, table.columns, f"{role} column")


def _with_known_sites(X: pd.DataFrame, sites: Any, stored: dict, record: Preparation) -> Any:
    """A model has no level for a new cohort, which gets that of the largest training cohort."""
    if not (known := stored.get("sites")):
        return X
    sites = pd.Series(sites, X.index, "str").str.casefold().map({s.casefold(): s for s in known})
    record.add("Subjects of a new cohort", sites.isna().sum(), f"given the level of {known[0]}")
    return X.assign(**{stored["cohort"]: sites.fillna(known[0])})


def _block_names(coded: dict[str, pd.DataFrame], candidates: pd.Index) -> dict[str, list[str]]:
    blocks = {kind: part.columns.intersection(candidates).tolist() for kind, part in coded.items()}
    blocks = {kind: names for kind, names in blocks.items() if names}
    return blocks | {"joint": candidates.tolist()} if len(blocks) > 1 else blocks


def load_cohort(
    data: Any,
    *,
    target: str | None = None,
    event: str | None = None,
    event_value: Any = None,
    subject: str | None = None,
    cohort: str | None = None,
    forced: Any = None,
    ignore: Columns = None,
    where: Where = None,
    columns: Columns = None,
    keep: Columns = None,
    missing_codes: Any = None,
    resolution: int | str = "auto",
    scale: str = "auto",
    detection_limit: float | None = None,
    response_threshold: float | None = None,
    log_skewed: bool | None = None,
    draw_in: bool | None = None,
    like: Any = None,
) -> Cohort:
    """Load a table of an outcome with HLA typings, peptide responses or residues, as a Study.

    Gaps among the candidates are filled with their means. `preparation` names every change.

    Parameters
    ----------
    data : str, Path or DataFrame
        A dataset's name, a file, or a table.
    target, subject, cohort : str
        The outcome, id and cohort columns. By default they are found by their usual names. Name
        `subject` if some have several rows; "none" says that all rows are independent.
    event, event_value, forced, ignore, where, columns, keep, missing_codes, log_skewed, draw_in
        As in `load_study`. Beside peptides (named OLP1, pep1, peptide... or epitope...) or
        residues, other columns are candidates only if `columns` names them.
    resolution, response_threshold
        As in `encode_hla`; and for peptides given as counts, the least that is a response.
    scale : "auto", "viral-load", "log10" or "as-given"
        A viral load goes through `read_viral_load`, with `detection_limit`, and is logged.
        "auto" knows one by its name, and logs the fold resistances of a residue table.
    like : Model, or a result that has one
        Code the table as that model's was. The target is then optional.
    """
    record, model = Preparation(), None if like is None else as_model(like)
    table, results, own_target, source = _open(data, record)
    are_isolates = bool(residue_columns(table))
    counters = [name for name in table.select_dtypes("integer") if _counts_rows(table[name])]
    gap_codes = as_codes(missing_codes)
    check_code_columns(gap_codes or [], table)
    if model and gap_codes is None:
        gap_codes = model.recipe.coding.get("missing_codes")
    table = without_codes(keep_rows(table, where, record), gap_codes or [], record)
    table, owners = _identify(table, subject, are_isolates, record)
    ignored = table[find_names(listed(ignore), table.columns, "`ignore` column")]
    table = table.drop(columns=ignored)
    coding = {"target": target, "event": event, "event_value": event_value, "cohort": cohort}
    coding |= {"resolution": resolution, "scale": find_name(scale, SCALES, "scale")}
    coding |= {"detection_limit": detection_limit, "threshold": response_threshold}
    coding = _inherited(model, coding, table) if model else coding
    coding["missing_codes"] = gap_codes
    coding["target"] = coding["target"] or (None if model else own_target)
    _find_columns(table, coding, needs_target=model is None)
    target, event, site = (coding[role] for role in ROLE_COLUMNS)

    forced = [*filter(None, [site]), *listed(forced), *(model.forced if model else [])]
    sheet, y, loads = _sheet(table, forced, coding, are_isolates, model, record)
    raw = table.loc[sheet.index].drop(columns=[*results, *sheet], errors="ignore")
    chosen = match_columns(table.columns, columns) if columns else list(table)
    chosen = [name for name in chosen if model or name in listed(columns) or name not in counters]
    asked = chosen if any(not name.startswith("!") for name in listed(columns)) else []
    wanted = [*model.forced, *model.features, *chain(*model.equivalents.values())] if model else []
    coded = marker_blocks(raw.loc[:, raw.columns.isin(chosen)], asked, wanted, coding, record)
    recipe = model.recipe if model else Recipe()
    recipe = with_switches(recipe, log_skewed=log_skewed, draw_in=draw_in)
    markers, missing, recipe = without_gaps(coded, recipe, record)
    sheet = sheet.loc[markers.index]
    X = pd.concat([sheet.drop(columns=[target, event], errors="ignore"), markers], axis=1)
    labels.check_unique(X.columns, "column", "The table, with its alleles and mutations,")
    sites = sheet[site] if site and sheet[site].str.casefold().nunique() > 1 else None
    if site and sites is None:
        X, forced = X.drop(columns=site), [name for name in forced if name != site]
    if model:
        X = _with_known_sites(X, sheet.get(site), model.recipe.coding, record)
        forced = [*forced, *model.forced]
        model.require(X.columns)
    elif len(X) < 5:
        raise InputError(f"Only {len(X)} of {len(table)} subjects have an outcome and most values.")
    coding["sites"] = [] if sites is None else sites.value_counts().index.tolist()
    forced = find_names(forced, X.columns, "forced column")
    record.name("Cohort forced into every model", [] if sites is None else [site])
    blocks = _block_names(coded, X.columns.drop(forced))
    record.add("Subjects used", len(X), ", ".join(f"{k}: {len(v):,}" for k, v in blocks.items()))
    loads = None if loads is None else loads.loc[X.index]
    kept = find_names(listed(keep), X.columns, "`keep` column")
    events = read_event(sheet[event], coding["event_value"], record) if event else None
    study = Cohort(
        X=X,
        y=None if y is None else y[X.index],
        event=events,
        subject=None if owners is None else owners[X.index],
        kind=_kind(y, event, loads),
        forced=forced,
        keep=kept,
        blocks=blocks,
        cohort=sites,
        loads=loads,
        recipe=replace(recipe, coding=coding),
        missing=missing,
        **source,
    )
    if not (isinstance(data, str) and data in DATASETS):
        numbers = coded["other"].select_dtypes("number").astype(float).loc[X.index]
        used = [*typing_columns(raw), *residue_columns(raw), *markers]
        unused = raw.loc[X.index].drop(columns=used, errors="ignore")
        if gap_codes is None:
            questions.ask_about_codes(numbers, sheet, table.loc[X.index].join(ignored))
        repeating = []
        if y is not None and not are_isolates:
            repeating = questions.ask_about_subjects(study, unused, numbers, subject)
        if not model:
            named = mentioned([*table, *ignored], ignore, keep, list(where or ()), columns)
            named += labels.named_like(raw, "cohort") if cohort == "none" else []
            others = unused.join(ignored)
            study = questions.ask_about_columns(
                study, others, numbers, named + repeating, ignore, record
            )
    if not model:
        record_odd_values(study, record)
    cautions = record.all_cautions(samples=len(X))
    return replace(study, preparation=record.to_frame(), cautions=cautions)


def _counts_rows(cells: pd.Series) -> bool:
    return len(cells) > 5 and (cells.diff().iloc[1:] == 1).all()


def _kind(y: pd.Series | None, event: str | None, loads: pd.DataFrame | None) -> str:
    if loads is not None and loads[["below", "above"]].any(axis=None):
        return "censored"
    return "auto" if y is None or event or y.nunique() <= 2 else "numeric"
