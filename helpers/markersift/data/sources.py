"""Open whatever `data` names as features and a sample sheet."""

from dataclasses import replace

import numpy as np
import pandas as pd

from markersift.core.checks import InputError, fold_name, name_some
from markersift.data import names as labels
from markersift.data.catalogue import named_dataset
from markersift.data.dataset import Dataset, Preparation
from markersift.data.files import PathLike
from markersift.data.formats.geo import is_geo, read_geo
from markersift.data.formats.long import read_long
from markersift.data.formats.maxquant import read_maxquant
from markersift.data.formats.qiime import read_qiime
from markersift.data.layout import index_by_sample, match_sheet, turn_over
from markersift.data.missing_codes import check_code_columns, without_codes
from markersift.data.request import Request
from markersift.data.scales import OMICS_FEATURES, whole_columns
from markersift.data.subsetting import listed, match_columns
from markersift.data.tables import locate, read_recorded


def open_study(
    data: PathLike,
    samples: PathLike | None,
    request: Request,
    platform: str | None,
    record: Preparation,
) -> Dataset:
    """The study's features and sample sheet, with a row for each sample."""
    known = read_geo(data, platform=platform) if is_geo(data) else named_dataset(data, "expression")
    sheet, sheet_name = None, locate(samples)[0].name if samples else ""
    if samples:
        sheet, twice = read_recorded(samples, record, request.ids)
        _check_named_once(twice, request.columns_named, sheet_name)
    if known:
        record.extend(known.preparation)
        record.add("Samples read", len(known.features), f"{known.features.shape[1]:,} features")
        source = _with_sheet(known, sheet, sheet_name, record)
    else:
        file = locate(data)[0]
        table, repeated = read_recorded(data, record, request.ids)
        long = listed(request.reading.get("long"))
        export = read_maxquant(table, record) or read_qiime(table, record)
        if not (export := export or read_long(table, long, record)):
            source = _read_plain(table, repeated, sheet, (file.name, sheet_name), request, record)
        else:
            source = _with_sheet(replace(export, name=file.name), sheet, sheet_name, record)
        description = f"Read from {' and '.join(filter(None, [file.name, sheet_name]))}."
        source = replace(source, name=file.name, description=description, paths=(file,))
    paths = (*source.paths, *(locate(samples)[:1] if samples else ()))
    codes = request.reading.get("missing_codes", [])
    if not request.model:  # a second file need not have every column of the first
        check_code_columns(codes, source.features, source.samples)
    features, sheet = (without_codes(t, codes, record) for t in (source.features, source.samples))
    return replace(source, features=features, samples=sheet, paths=tuple(dict.fromkeys(paths)))


def _with_sheet(
    known: Dataset, sheet: pd.DataFrame | None, name: str, record: Preparation
) -> Dataset:
    """Add the user's sheet to a source's own; its columns win."""
    if sheet is None:
        return known
    # Only the rows' places are matched, so that no feature is taken for an id.
    places = pd.DataFrame({"sample": known.features.index}).assign(place=lambda t: t.index * 1.0)
    rows, sheet, _ = match_sheet(places, sheet, (known.name, name), record)
    order = rows["place"].astype(int)
    features, own = (t.iloc[order].set_axis(sheet.index) for t in (known.features, known.samples))
    own = own[[name for name in own if fold_name(name) not in map(fold_name, sheet.columns)]]
    return replace(known, features=features, samples=sheet.join(own))


def _read_plain(
    table: pd.DataFrame,
    repeated: list[str],
    sheet: pd.DataFrame | None,
    files: tuple[str, str],
    request: Request,
    record: Preparation,
) -> Dataset:
    """A table with a row for each sample, or a matrix with a column for each."""
    symbols = None
    if sheet is not None:
        table, sheet, symbols = match_sheet(table, sheet, files, record, repeated)
    elif _has_features_in_rows(table, request):
        is_sample = [c.dtype.kind in "iuf" and not labels.is_id_name(n) for n, c in table.items()]
        table, symbols = turn_over(table, np.array(is_sample), record)
        if not request.model and request.roles.get("target") != "none":
            target = request.roles.get("target")
            lacks = f"has no column {target!r}, and " if target else ""
            raise InputError(
                f"{files[0]} {lacks}seems to have its features in rows. Give its sample sheet "
                "with `samples`, or save it with a row for each sample."
            )
    else:
        table = index_by_sample(table, files[0], record, skip=request.maybe_features + request.ids)
    sheet = pd.DataFrame(index=table.index) if sheet is None else sheet
    if symbols is not None:
        return Dataset("", table, sheet, symbols=symbols)
    features, others = _split_columns(table, request, record)
    in_sheet = [name for name in repeated if name not in features]
    _check_named_once(in_sheet, request.columns_named, files[0])
    if table.index.name not in (None, *others):
        others[table.index.name] = table.index
    stems = {name: name.rpartition(" (")[0] for name in features.columns} if repeated else {}
    symbols = {name: stem for name, stem in stems.items() if stem and stem in repeated}
    sheet = sheet.join(others.drop(columns=sheet, errors="ignore"))
    return Dataset("", features, sheet, symbols=symbols, is_matrix=False)


def _check_named_once(repeated: list[str], wanted: list[str], name: str) -> None:
    if twice := [label for label in repeated if fold_name(label) in map(fold_name, wanted)]:
        raise InputError(
            f"{name} has several columns named {name_some(twice)}. Rename all but one."
        )


def _has_features_in_rows(table: pd.DataFrame, request: Request) -> bool:
    wanted = set(map(fold_name, request.features + request.columns_named))
    if wanted & set(map(fold_name, table.columns.tolist())):
        return False
    texts = table.select_dtypes("str").items()
    has_ids = any(
        table[name].nunique() > len(table) / 2 for name in labels.named_like(table, "feature")
    )
    return has_ids or any(wanted & set(map(fold_name, cells.tolist())) for _, cells in texts)


def _split_columns(
    table: pd.DataFrame, request: Request, record: Preparation
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Part a table with a row per sample into features and the columns about the samples."""
    names = table.columns.tolist()
    keys = pd.Index([fold_name(name) for name in names])
    is_feature = keys.isin(map(fold_name, [*request.features, *listed(request.columns)]))
    is_either, is_aside = (
        keys.isin(map(fold_name, part)) for part in (request.maybe_features, request.never_features)
    )
    is_number = np.array([dtype.kind in "biuf" for dtype in table.dtypes.to_numpy()])
    is_number[~is_number] = table.loc[:, ~is_number].count() == 0  # blank throughout
    is_omics = is_number.sum() >= OMICS_FEATURES
    is_design = ~is_feature & [
        labels.describes_samples(name, table) or (is_omics and labels.means(name, "clinical"))
        for name in names
    ]
    is_text = ~is_number & ~is_design & ~is_either & ~is_aside
    # Beside omics features, a column of yes and no is about the samples.
    answers = labels.answers_as_numbers(table.loc[:, is_text & (is_feature | (not is_omics))])
    answers = answers.select_dtypes("number")
    record.name("Yes and no coded as 1 and 0", answers.columns)
    is_answer = table.columns.isin(answers.columns)
    text = table.columns[is_text & ~is_answer]
    if request.columns:
        text = text.intersection(match_columns([*names, table.index.name or ""], request.columns))
    for name in text:
        labels.check_not_measure(table[name], f", or leave the column out with columns=['!{name}']")
    possible = (is_number | is_answer) & ~is_design & ~is_aside
    values = table.assign(**answers).loc[:, possible].to_numpy(dtype=float)
    features = pd.DataFrame(values, table.index, table.columns[possible], copy=False)
    odd = _unlike_the_rest(features, is_either[possible]) & ~is_feature[possible]
    others = table[table.columns.difference(features.columns[~odd], sort=False)]
    record.name(
        "Numeric id and design columns, not candidates (`forced` or `columns` can name them)",
        table.columns[is_number & ~is_either & ~is_aside].intersection(others.columns),
    )
    return features.loc[:, ~odd] if odd.any() else features, others


def _unlike_the_rest(features: pd.DataFrame, is_named: np.ndarray) -> np.ndarray:
    """Row counters, fractions among counts, and a named outcome that is no gene among genes."""
    values, rows = features.to_numpy(), len(features)
    whole, odd = whole_columns(values[:50]), np.zeros_like(is_named)
    spread = np.fmax.reduce(values) - np.fmin.reduce(values)
    for place in np.flatnonzero(whole & (spread == rows - 1) & (rows > 5)):
        column = values[:, place]
        odd[place] = (np.diff(np.sort(column) if column.min() <= 1 else column) == 1).all()
    for place in np.flatnonzero(is_named):  # classes coded as small numbers
        odd[place] |= np.isin(np.nan_to_num(values[:, place]), range(-1, 11)).all()
    if len(odd) < OMICS_FEATURES:
        return odd
    few = min(20, len(odd) / 10)
    if (~whole).sum() <= few and (values > 100).any():
        odd |= ~whole
    if is_named.any():
        odd |= is_named & labels.has_rare_name(features.columns.tolist())
        for trait in (whole, (values < 0).any(axis=0)):  # a cell count or z-score among intensities
            odd |= is_named & trait & (trait.sum() <= few)
    return odd
