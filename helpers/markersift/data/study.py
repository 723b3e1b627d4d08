"""From a dataset, a GEO record or the user's files to a Study."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from markersift.core.checks import InputError, check_number, find_name, find_names
from markersift.core.recipe import SCALES, Recipe
from markersift.core.study import Study as Study
from markersift.data import features, names, roles
from markersift.data.catalogue import DATASETS
from markersift.data.dataset import Dataset, Preparation
from markersift.data.files import PathLike
from markersift.data.missing_codes import as_codes
from markersift.data.odd_values import record_odd_values, with_switches
from markersift.data.questions import codes, groupings, loading, outcomes, subjects
from markersift.data.request import Request
from markersift.data.sources import open_study
from markersift.data.subsetting import Columns, Where, listed
from markersift.data.times import time_in_unit, unit_in_name


def load_study(
    data: PathLike,
    *,
    samples: PathLike | None = None,
    target: str | None = None,
    time: str | None = None,
    subject: str | None = None,
    block: str | None = None,
    event: str | None = None,
    forced: Columns = None,
    ignore: Columns = None,
    where: Where = None,
    columns: Columns = None,
    until: float | str | None = None,
    time_labels: Mapping[str, Any] | None = None,
    event_value: Any = None,
    missing_codes: Any = None,
    long: Columns = None,
    scale: str = "auto",
    normalise: bool | None = None,
    exact_reference: bool = False,
    log_skewed: bool | None = None,
    draw_in: bool | None = None,
    min_count: float = 10,
    min_prevalence: float | None = None,
    platform: str | None = None,
    like: Any = None,
    kind: str = "auto",
    reference: Any = None,
    keep: Columns = None,
) -> Study:
    """Read and prepare a study, recording every change in its `preparation`.

    Where a guess would change the finding, an InputError asks, and names the parameter to set.

    Parameters
    ----------
    data, samples : str or Path
        A dataset's name, a GEO accession or a file; and a sample sheet, matched by id, whose
        columns are never candidates. `platform` chooses among a GEO series' platforms.
    target, time, subject, block, event : str
        Columns; the target may also be a feature or a gene symbol. None takes the default of the
        dataset or model, and "none" says that there is none. A block is a matched pair or a
        litter. With an event, the target is the time of follow-up.
    forced, ignore : list of str
        Columns that are always in the model; and columns that are never used or asked about.
    where, columns
        The samples and features to keep; see `keep_rows` and `keep_columns`.
    until : number or str
        Use visits up to this time, in the study's unit or as in "48 h".
    time_labels, event_value, missing_codes
        Times for labels such as `baseline`; the value that means that the event happened; and
        numbers that stand for a missing value, anywhere or as in "crp=-1", or "none".
    long : list of str
        The columns of samples, features and values in a table with a row for each value.
    scale : {"auto", "counts", "compositions", "log-ratios", "intensities", "as-given"}
    normalise : bool
        Whether to remove each sample's depth or loading. By default the scale decides.
    exact_reference : bool
        Normalise counts and intensities against the exact means of all features. A saved model
        then holds those means, which can tell who took part.
    log_skewed, draw_in : bool
        Whether the default methods also read a skewed feature as its log, unless all are logged
        already; and whether they draw in lone extreme values. `X` keeps the values as they are.
    min_count, min_prevalence : float
        Keep the features that this share of samples show; for counts, with this many reads.
    like : Model, or a result that has one
        Read and prepare the file as that model's was. The target is then optional.
    keep : list of str
        Real markers that match the target perfectly, or that look like another endpoint.
    kind, reference
        As in `Study`.

    Examples
    --------
    >>> load_study("flu_challenge", target="symptoms", until="2 d").X.shape
    (116, 4147)
    """
    scale = find_name(scale, ("auto", *SCALES), "scale")
    check_number("min_count", min_count, 0)
    check_number("min_prevalence", min_prevalence or 0, 0, 1)
    if normalise not in (None, True, False):
        raise InputError(f"normalise must be True, False or None, not {normalise!r}.")
    if not isinstance(time_labels or {}, Mapping):
        raise InputError(f"time_labels must look like {{'baseline': '0 h'}}, not {time_labels!r}.")
    given = _given(target=target, time=time, subject=subject, block=block, event=event)
    reading = _given(time_labels=time_labels, event_value=event_value, long=long)
    reading |= _given(missing_codes=as_codes(missing_codes))
    request = Request(
        given, listed(forced), listed(ignore), where, columns, reading, keep=listed(keep)
    )
    request = request if like is None else request.like(like)
    record, model = Preparation(), request.model
    recipe = model.recipe if model else Recipe()

    source = request.label(open_study(data, samples, request, platform, record))
    request = roles.find_roles(source, request, record)
    candidates = roles.find_candidates(source, request, record)
    sheet = roles.choose_rows(source, request, record)
    design = roles.read_roles(sheet, source, request, record)
    unit = unit_in_name(design["time"].name) if "time" in design else None
    until = recipe.until if until is None else time_in_unit(until, unit, "until")
    rows = roles.visits_until(sheet.index, design, until, record)

    raw = features.without_patchy_samples(_part(source.features, rows), record)
    if len(raw) < 3 and not model:
        raise InputError(f"Only {len(raw)} samples are left. Check `where` and the missing values.")
    if source.name not in DATASETS and "missing_codes" not in request.reading:
        _ask_about_codes(raw, candidates, sheet.loc[raw.index], source, request)
    numbered = subjects.numbered_columns(raw, [] if source.is_matrix else candidates)
    if recipe.highest is None:
        recipe = features.learn_recipe(raw, source, scale, normalise, record, exact=exact_reference)
    else:
        features.check_same_scale(raw, recipe, scale, record)
    if not model:  # nothing is filtered out that a model might need
        rule = (min_count, min_prevalence)
        candidates = features.worth_testing(raw, candidates, recipe, *rule, record)
    if source.name not in DATASETS and "target" in design and not model:
        is_plain = not source.is_matrix and recipe.scale == "as-given"
        plain = candidates if is_plain else candidates.intersection(numbered.columns)
        _ask_about_outcomes(raw, candidates, plain, design, source, request)
    recipe = with_switches(recipe, log_skewed=log_skewed, draw_in=draw_in)
    recipe = replace(recipe, reading=request.to_remember(unit), time_unit=unit, until=until)
    source = replace(source, features=features.apply_recipe(raw, recipe, record))
    log_sizes = pd.Series(recipe.log_sizes(raw) if numbered.size else 0.0, raw.index)
    del raw  # it may be large

    study = _assemble(source, sheet, design, candidates, request, recipe, record)
    if model:
        model.require(study.X.columns)
        gaps = 0 if study.missing is None else study.missing.filter(model.features).to_numpy().sum()
        if gaps:
            record.cautions.append(f"Of the model's values, {gaps:,} were missing and filled in.")
    if source.name not in DATASETS and study.y is not None:
        study = replace(study, kind=kind)
        study = _ask_about_design(study, numbered, log_sizes, request, record)
        if normalise is None and not recipe.reference and not model:
            loading.ask_about_loading(study)
    if not model and study.y is not None:
        record_odd_values(replace(study, kind=kind), record)
    kept = find_names(request.keep, study.X.columns, "`keep` column") + study.keep
    cautions = record.all_cautions(samples=len(study.X), features=len(candidates))
    notes: dict[str, Any] = {"preparation": record.to_frame(), "cautions": cautions}
    return replace(study, kind=kind, reference=reference, keep=kept, **notes)


def _ask_about_codes(
    raw: pd.DataFrame, candidates: pd.Index, sheet: pd.DataFrame, source: Dataset, request: Request
) -> None:
    labels = request.named("time", "subject", "block")
    labels += [name for name in request.used if names.means(name, "time", "batch", "source")]
    codes.ask_about_codes(
        raw, candidates, sheet, measured=request.used, labels=labels, is_matrix=source.is_matrix
    )


def _ask_about_outcomes(
    raw: pd.DataFrame,
    candidates: pd.Index,
    plain: pd.Index,
    design: dict[str, pd.Series],
    source: Dataset,
    request: Request,
) -> None:
    """Look at the values as they were read, under the names that the study will give them."""
    parts: dict[str, Any] = {role: cells.loc[raw.index] for role, cells in design.items()}
    table = raw.rename(columns=source.labels) if source.symbols else raw
    unprepared = Study(X=table, y=parts.pop("target"), **parts)
    candidates = table.columns[raw.columns.get_indexer(candidates)]
    plain = table.columns[raw.columns.get_indexer(plain)]
    unasked = candidates.drop(request.mentioned(candidates))
    outcomes.ask_about_outcomes(
        unprepared, unasked, plain, ignore=request.ignore, keep=request.keep
    )


def _ask_about_design(
    study: Study, numbered: pd.DataFrame, sizes: pd.Series, request: Request, record: Preparation
) -> Study:
    """Look at the columns that have no role, and at the `numbered_columns`."""
    assert study.samples is not None
    columns = study.samples.join(numbered.drop(columns=study.samples, errors="ignore"))
    repeating = subjects.subject_columns(
        columns.drop(columns=request.ignore, errors="ignore"), study
    )
    if "subject" not in request.dismissed:
        subjects.ask_about_subjects(columns[repeating])
    if request.model:
        return study
    study = groupings.numbered_groups_as_labels(study, record)
    groupings.ask_about_groupings(
        study,
        study.samples,
        numbered.filter(study.features),
        named=request.mentioned(columns) + repeating,  # subject="none" has answered for those
        ignore=request.ignore,
        record=record,
    )
    unasked = numbered.columns.difference(listed(request.columns))
    loading.ask_about_clinical(study.X.filter(unasked).select_dtypes("number"), sizes)
    return study


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _part(table: pd.DataFrame, rows: pd.Index, columns: pd.Index | None = None) -> pd.DataFrame:
    """These rows and columns, which are in the table's order. A large table is rarely copied."""
    table = table if columns is None or len(columns) == table.shape[1] else table[columns]
    return table if len(rows) == len(table) else table.loc[rows]


def _assemble(
    source: Dataset,
    sheet: pd.DataFrame,
    design: dict[str, pd.Series],
    candidates: pd.Index,
    request: Request,
    recipe: Recipe,
    record: Preparation,
) -> Study:
    """Join the prepared features to the roles, fill their gaps, and give them their labels."""
    logs, labels = source.features, source.labels
    genes = [name for name in request.maybe_features if name not in source.samples]
    record.name("Target or forced features, prepared like the rest", genes)
    sheet = sheet.loc[logs.index]
    if genes and (recipe.reference or recipe.scale != "as-given"):
        sheet[genes] = logs[genes]
        sheet = roles.complete_rows(sheet, genes, record)
        if (target := request.roles.get("target")) in genes:
            design = design | {"target": sheet[target]}
    parts = {role: cells.loc[sheet.index] for role, cells in design.items()}
    if (y := parts.pop("target", None)) is not None:
        y = y.rename(labels.get(y.name, y.name))
    if {"subject", "time"} <= set(parts):
        again = pd.concat([parts["subject"], parts["time"]], axis=1).duplicated(keep=False)
        record.name("Samples that share their subject and time, all kept", sheet.index[again])
    table = _part(logs, sheet.index, candidates).rename(columns=labels)
    is_clinical = not features.blanks_are_undetected(table, source, recipe)
    if request.model:
        detected = features.detection_columns(table, request.needed)
    else:
        detected = features.detection_columns(table, [] if is_clinical else None)
    record.name("Candidates added for features that are often not detected", detected.columns)
    if request.model and len(table) >= 5:  # a column that is blank throughout counts as absent
        table = table.dropna(axis=1, how="all")
    table, missing, recipe = features.fill_features(table, recipe, record)
    forced = roles.read_forced(sheet[request.forced], source, request.model, record)
    forced = forced.rename(columns=labels)
    others = sheet.drop(columns=[*request.used, sheet.index.name], errors="ignore")
    record.name("Columns about the samples, not used", others.columns)
    record.add("Samples used", len(table), "" if y is None else f"the target is {y.name}")
    record.name("Candidate features", table.columns, 5)
    dismissed = dict.fromkeys(request.dismissed, "none")
    study = Study(
        X=pd.concat([table, detected, forced], axis=1),
        keep=detected.columns.tolist(),
        y=y,
        forced=forced.columns.tolist(),
        symbols={labels.get(n, n): source.symbols.get(n, n) for n in candidates.tolist()},
        samples=others,
        recipe=replace(recipe, columns=request.roles | dismissed, prepared=genes),
        missing=missing,
        description=source.description,
        paths=source.paths,
        **parts,
    )
    if is_clinical and y is not None and not request.model:
        outcomes.caution_about_gaps(study, table.columns, record)
    return study
