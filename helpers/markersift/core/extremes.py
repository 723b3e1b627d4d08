"""Naming the extreme values that the default methods draw in or leave out."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.defaults import extreme_targets, without_extreme_targets
from markersift.core.forms import extreme_cells
from markersift.core.study import Study
from markersift.core.terms import Coding
from markersift.core.wording import listed, significant

MOST_NAMED = 3  # in a finding; the table of the preparation has more


def extreme_values(study: Study, features: Iterable[Any]) -> pd.DataFrame:
    """A row for each extreme value of these features, the furthest out first.

    `excess` says how many times as far from the `typical` value it is as its `limit`.
    """
    names = [name for name in dict.fromkeys(features) if name not in study.levels]
    values, gaps = Coding().encode(study.X, names), study.gaps(names)
    forms = study.first_forms(names)
    is_limited = (values < forms.low) | (values > forms.high)
    rows, columns = np.nonzero(is_limited & extreme_cells(values, gaps))
    value = values[rows, columns]
    affected, place = np.unique(columns, return_inverse=True)
    typical = np.median(values[:, affected], axis=0)[place]
    limit = np.clip(value, forms.low[columns], forms.high[columns])
    excess = np.abs(value - typical) / np.maximum(np.abs(limit - typical), 1e-300)
    feature = pd.Series([names[column] for column in columns], dtype=object)
    sample = pd.Series(study.X.index[rows].tolist(), dtype=object)
    table = pd.DataFrame(
        {
            "feature": feature,
            "sample": sample,
            "value": value,
            "typical": typical,
            "limit": limit,
            "excess": excess,
        }
    )
    return table.sort_values("excess", ascending=False, ignore_index=True)


def describe_values(study: Study, extremes: pd.DataFrame) -> list[str]:
    """A sentence for each of the first rows of `extreme_values`."""
    sentences = []
    for row in extremes.head(MOST_NAMED).itertuples():
        bound = "at most" if row.value > row.limit else "at least"
        value = "extreme log value" if _is_logged(study, row.feature) else "extreme value"
        sentences.append(
            f"{row.feature} has the {value} {significant(row.value)} in sample {row.sample}, "
            f"where {significant(row.typical)} is typical; "
            f"it counts as {bound} {significant(row.limit)}."
        )
    return sentences


def _is_logged(study: Study, name: Any) -> bool:
    """Whether the loader logged this column, so that the file shows another number."""
    was_prepared = name not in study.forced or name in study.recipe.prepared
    return was_prepared and study.recipe.scale != "as-given"


def describe_targets(study: Study) -> list[str]:
    """A sentence that names the extreme values of the target, if there are any."""
    is_extreme = extreme_targets(study)
    if not is_extreme.any():
        return []
    unit, extreme = "sample", study.y[is_extreme]
    if study.design.by_subject and study.subject is not None:
        unit, extreme = "subject", extreme.groupby(study.subject[is_extreme]).first()
    cells = listed(f"{significant(value)} in {unit} {label}" for label, value in extreme.items())
    values, left_out = "value", f"that {unit} is"
    if len(extreme) > 1:
        values, left_out = "values", f"those {len(extreme)} {unit}s are"
    return [
        f"{study.outcome.name} has the extreme {values} {cells}, where "
        f"{significant(study.y.median())} is typical; {left_out} left out."
    ]


def describe_extremes(study: Study, features: Iterable[Any]) -> list[str]:
    """What a result should say of extreme values in its target, and in the features it names."""
    rest = without_extreme_targets(study)
    return describe_targets(study) + describe_values(rest, extreme_values(rest, features))
