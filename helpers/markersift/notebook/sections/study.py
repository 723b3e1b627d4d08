"""A report's opening: the study as the notebook's parameters describe it."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from markersift.core import wording
from markersift.core.algebra import orthonormal, residuals
from markersift.core.checks import InputError
from markersift.core.defaults import formed_values, without_extreme_targets
from markersift.core.forms import LIMITED, LOG
from markersift.core.study import Study
from markersift.core.terms import Rows, Terms
from markersift.data import load_study
from markersift.notebook.report import Report
from markersift.plots import temporal as plots
from markersift.temporal.options import has_courses, open_study

HOW_TIME_ENTERS = {  # by whether subjects are the units, and whether courses are compared
    (True, True): "Each subject's course of a feature, less the time trend that all share, is "
    "summarised by its level and by its change: a steady trend, a step, a rise and fall, or a peak "
    "at one visit. A subject with few visits counts for less.",
    (False, True): "The groups are compared at the same time. A feature may differ in its level "
    "throughout, or in its change: a difference that grows, or peaks at one time.",
    (False, False): "The common time trend is adjusted for, so a feature that only shares the "
    "target's trend does not count.",
}
SES_OPTIONS = ("test", "difference", "alpha", "max_k", "guard", "seed")


def load(report: Report, parameters: Mapping[str, Any], **instead: Any) -> Study:
    """Load the study with those `parameters` that `load_study` takes, and show its source."""
    accepted = inspect.signature(load_study).parameters
    declared = parameters.get("__annotations__", parameters)
    study = load_study(
        **{name: parameters[name] for name in accepted if name in declared} | instead
    )
    report.source(study)
    study = replace(study, time_effect=parameters.get("time_effect", "auto"))
    return open_study(study, None, **ses_options(parameters))[0]


def ses_options(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The notebook's parameters that are options of `ses`."""
    declared = parameters.get("__annotations__", parameters)
    return {name: parameters[name] for name in SES_OPTIONS if name in declared}


def require_scenario(study: Study, scenario: str) -> None:
    """Refuse a study that belongs in another notebook, and name that one."""
    if study.scenario != scenario:
        rows = "repeat" if study.design.repeated else "do not repeat"
        raise InputError(
            f"This study is {study.scenario}: its target is of the kind {study.outcome.kind!r}, "
            f"and subjects {rows}. Run the notebook {study.scenario.replace('-', '_')}, or "
            "change `target` or `subject`."
        )


def label(study: Study, name: Any) -> str:
    """A feature's name, with its gene if that is known and the name does not say it."""
    symbol = str(study.symbols.get(name, name))
    for kind in (LOG, LIMITED):  # a term in another form
        suffix = f" ({kind})"
        if str(name).endswith(suffix) and name not in study.symbols:
            return label(study, name.removesuffix(suffix)) + suffix
    return str(name) if symbol in str(name) else f"{symbol} ({name})"


def size(study: Study) -> str:
    """The numbers of samples, subjects and features, in words."""
    samples = wording.counted(len(study.X), "sample")
    if study.design.repeated:
        samples += f" from {wording.counted(study.design.subjects.max() + 1, 'subject')}"
    if study.design.blocked:
        samples += f" in {wording.counted(study.design.blocks.max() + 1, 'block')}"
    return f"{samples}; {wording.counted(len(study.features), 'feature')}"


def calm_values(study: Study, *, logs: bool = True) -> pd.DataFrame:
    """The features for a figure, which one extreme value or a long tail would flatten."""
    forms = study.forms
    places = forms.calmest if logs else np.arange(len(study.features))
    return pd.DataFrame(formed_values(study, forms.take(places)), study.X.index, study.features)


def _groups(study: Study) -> pd.Series | None:
    return study.y if study.outcome.categorical else study.event


def has_time(study: Study) -> bool:
    """Whether time is adjusted for."""
    return bool(np.ptp(study.design.times))


def adjustments(study: Study) -> list[str]:
    """What the tests of each sample adjust for."""
    forced = [str(name) for name in study.forced]
    return ["time", *forced] if has_time(study) else forced


def design(report: Report, study: Study) -> None:
    """Who was sampled when, how the target runs, and how time enters the tests."""
    if has_time(study):
        report.text(HOW_TIME_ENTERS[study.design.by_subject, has_courses(study)])
    if study.design.within:
        owner = "block" if study.design.blocked else "subject"
        report.text(
            f"The target varies within each {owner}, so the tests compare samples within those. "
            "Predictions are of single samples, which is harder."
        )
    if has_time(study) and study.time is not None:
        ax = plots.sampling(study.y, study.time, study.subject, groups=_groups(study))
        report.figure("design", ax, "The design of the study. Each dot is one sample.")
        if study.scenario.startswith("temporal") and study.event is None:
            figure = plots.trajectories(study.y, study.time, study.subject)
            report.figure("target", figure, "The target over time, and its mean with a 95% band.")
    elif study.outcome.categorical:
        report.table("groups", study.y.value_counts().rename("samples"), "The groups.")


def features(report: Report, study: Study, names: list[Any], which: str) -> None:
    """The figure `trajectories`: some features over time, by group or against the target."""
    study = without_extreme_targets(study).with_features(names)
    logged = study.forms.logged
    values = pd.DataFrame(formed_values(study, study.forms.take(logged)), study.X.index)
    values.columns = [
        f"{label(study, name)} ({LOG})" if kind == LOG else label(study, name)
        for name, kind in zip(names, study.forms.kind[logged], strict=True)
    ]
    groups, pairs = _groups(study), study.block if study.subject is None else study.subject
    if has_time(study) and (groups is not None or study.design.by_subject):
        figure = plots.trajectories(values, study.time, study.subject, groups=groups)
        marks = "Thin lines are subjects" if study.design.repeated else "Dots are samples"
        how = f"over time. {marks}; bold lines are means with 95% bands."
    elif study.outcome.categorical:
        figure = plots.trajectories(values, None, pairs, groups=groups)
        how = "by group. Dots are samples; boxes hold the middle half."
    elif study.design.within and study.design.repeated:
        figure = plots.trajectories(values, study.y, study.subject)
        how = f"against {study.y.name}. Thin lines are subjects; the bold line is their mean."
    else:
        adjusted = wording.listed(adjustments(study)) * (
            groups is None and not study.design.by_subject
        )
        shown = pd.concat([study.y, values], axis=1)
        if adjusted:
            basis = orthonormal(Terms.learn(study).adjustment(Rows.of(study)).T)
            shown = shown.mean() + pd.DataFrame(
                residuals(shown.to_numpy(float).T, basis).T, shown.index, shown.columns
            )
        figure = plots.against_target(shown.iloc[:, 1:], shown.iloc[:, 0], groups=groups)
        adjusting = f", both adjusted for {adjusted}" if adjusted else ""
        how = f"against {study.y.name}{adjusting}."
    report.figure("trajectories", figure, f"{which} {how}")
    if (
        has_time(study)
        and study.time is not None
        and groups is None
        and not study.design.by_subject
    ):
        figure = plots.trajectories(values, study.time, study.subject)
        report.figure("courses", figure, f"{which} over time, as means with 95% bands.")
        ax = plots.relative_change(study.y, values, study.time)
        report.figure("relative_change", ax, f"{which} (dashed), with the target (bold).")
