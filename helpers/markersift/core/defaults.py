"""A study as the default methods see it. The published methods take it as it is."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from markersift.core.basis import Basis
from markersift.core.checks import finite_matrix
from markersift.core.forms import Forms, extreme_cells
from markersift.core.structure import MOST_NUMBERED_CLASSES
from markersift.core.study import Study
from markersift.core.tails import Tail
from markersift.core.weights import failed_units

FAR_OUT = 4  # robust standard deviations; a failed sample with such a target would bend every fit
TINY_CLASS = 3  # so few skewed values are all high together more often than a t test allows


def for_defaults(study: Study) -> Study:
    """The study without its extreme targets, and with its forced columns in their forms."""
    return in_forced_forms(without_extreme_targets(study))


def for_scoring(study: Study) -> Study:
    """The study for a report's cross-validation, where one squared error could decide a score.

    With a numeric target, extreme targets are left out, and extreme values are drawn in.
    """
    if study.outcome.kind != "numeric":
        return study
    study = without_extreme_targets(study)
    names = [name for name in study.X.columns if name not in study.levels]
    forms = study.first_forms(names)
    if not len(forms.changed_columns):
        return study
    drawn_in = np.clip(finite_matrix(study.X[names]), forms.low, forms.high)
    return study.with_columns(pd.DataFrame(drawn_in, study.X.index, names))


def with_replicates_as_subjects(study: Study) -> Study:
    """The study with each set of replicates, if it has any, as one subject of its block."""
    design = study.design
    if design.replicates is None:
        return study
    replicates = pd.Series(design.replicates, study.X.index)
    blocks = pd.Series(design.blocks if design.within else design.groups, study.X.index)
    return replace(study, subject=replicates, block=blocks, kind=study.outcome.kind)


def has_measured_target(study: Study) -> bool:
    """Whether the target is a plain number with too many values to be a score or a code."""
    return study.y.nunique() > MOST_NUMBERED_CLASSES and study.outcome.kind == "numeric"


def extreme_targets(study: Study) -> np.ndarray:
    """For each row, whether its target is a plain number that is too extreme to learn from.

    That is a lone extreme value, or one that is far out in a sample whose assay has failed.
    """
    if not (study.recipe.draw_in and has_measured_target(study)):
        return np.zeros(len(study.X), dtype=bool)
    design = study.design
    target = Tail(np.sort(design.unit_target)[None])
    is_far = np.abs(design.unit_target - target.middle) > FAR_OUT * target.spread
    if not is_far.any():
        return np.zeros(len(study.X), dtype=bool)
    is_extreme = extreme_cells(design.unit_target[:, None], lone=True)[:, 0]
    if (is_far & ~is_extreme).any():
        forms = study.learn_forms(study.numbers, study.feature_gaps)
        failed_share = forms.failed_share(study.numbers, study.feature_gaps)
        is_extreme |= is_far & failed_units(design, failed_share)
    return is_extreme[design.unit_of_row]


def without_extreme_targets(study: Study) -> Study:
    """The study without those rows. One of them could make a finding alone."""
    is_extreme = extreme_targets(study)
    return study.take(np.flatnonzero(~is_extreme)) if is_extreme.any() else study


def in_forced_forms(study: Study) -> Study:
    """The study with each forced number in the form that explains more of the target.

    A slip or a skew in a confounder would leave part of its effect to pass for a marker's.
    """
    names = [name for name in study.forced if name not in study.levels]
    if not names:
        return study
    values = finite_matrix(study.X[names])
    forms, ones = study.learn_forms(values), np.ones((len(values), 1))
    columns = forms.read(values).T
    Basis.spanning(ones.T).project_out(columns)
    explained = ((columns @ study.outcome.response(study.design.target, ones)) ** 2).sum(axis=1)
    chosen = forms.take(forms.strongest(explained))
    chosen = chosen.take(chosen.changing)
    if not len(chosen):
        return study
    places = np.array([study.forced.index(names[source]) for source in chosen.source])
    return study.with_forced_forms(replace(chosen, source=places))


def class_sizes(study: Study) -> np.ndarray:
    """The number of units in each class of a categorical target."""
    _, sizes = np.unique(study.design.unit_target, return_counts=True)
    return sizes


def has_tiny_class(study: Study) -> bool:
    """Whether any class is so small that a mean of skewed values is far from normal."""
    if not study.outcome.categorical:
        return False
    return bool(class_sizes(study).min() <= TINY_CLASS)


def least_p_under_skew(study: Study) -> float:
    """The smallest p-value that a skewed feature can support.

    If one of two classes is tiny, that is its chance of holding the highest or the lowest values.
    """
    if not has_tiny_class(study):
        return 0.0
    sizes = class_sizes(study)
    return 2 / math.comb(int(sizes.sum()), int(sizes.min())) if len(sizes) == 2 else 0.0


def formed_values(study: Study, forms: Forms) -> np.ndarray:
    """A new rows x `forms` array of the candidates, to learn from.

    Within a pair or a subject, even a value that is drawn in is far from the others. So there a
    lone extreme value gets the mean of those others.
    """
    design, gaps, changing = study.design, study.feature_gaps, forms.changing
    formed = forms.read(study.values, gaps, to_fit=True)
    if (design.within or design.repeated) and study.recipe.draw_in and len(changing):
        sources = forms.source[changing]
        own_gaps = None if gaps is None else gaps[:, sources]
        is_lone = extreme_cells(study.values[:, sources], own_gaps, lone=True)
        columns = pd.DataFrame(formed[:, changing])
        owners = design.blocks if design.within else design.subjects
        others = columns.mask(is_lone).groupby(owners).transform("mean").fillna(columns)
        formed[:, changing] = columns.mask(is_lone, others)
    return formed
