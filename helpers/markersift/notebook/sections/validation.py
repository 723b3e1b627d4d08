"""The sections of the notebook `validation`."""

import inspect
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import InputError, name_some
from markersift.core.model import Model
from markersift.core.storage import load_model
from markersift.core.study import Study
from markersift.core.wording import counted
from markersift.data import load_cohort, load_study
from markersift.evidence.resampling import study_folds
from markersift.evidence.scores import describe
from markersift.evidence.validation import FAR_SHIFT, Validation
from markersift.notebook.report import Report
from markersift.notebook.sections.study import label
from markersift.plots import validation as plots
from markersift.prediction import panel

EXAMPLE = (
    "This is an example and no second cohort: a panel was fitted on two thirds of one study, and "
    "is applied to the other third."
)
CHANCE = {"AUC": 0.5, "C-index": 0.5, "R²": 0.0}
CALIBRATED = {"Calibration intercept": 0.0, "Calibration slope": 1.0}
# The weightiest effects are checked, and a few weak ones may turn by chance.
CHECKED_EFFECTS, LEAST_SAME_DIRECTION = 10, 0.8
MOST_MOVED = 0.2  # the share of features with a far shift; more suggests another assay
FEWEST_FOR_SHIFT = 10  # the means of fewer samples lie a whole SD off by chance


def load(report: Report, parameters: Mapping[str, Any]) -> tuple[Model, Study]:
    """The saved model, and the new file as that model reads it; or else the example."""
    known = {*inspect.signature(load_study).parameters, *inspect.signature(load_cohort).parameters}
    given = {name: parameters[name] for name in parameters["__annotations__"] if name in known}
    given = {name: value for name, value in given.items() if value not in (None, "auto")}
    if not given and not parameters["model"]:
        whole = load_study("leukaemia")
        report.source(whole)
        report.text(EXAMPLE)
        first, rest = whole.split(
            *study_folds(whole, 3, np.random.default_rng(parameters["seed"]))[0]
        )
        return panel(first, size=10, seed=parameters["seed"]).model, rest
    if not (parameters["model"] and parameters["data"]):
        raise InputError(
            "Give both `model`, such as exports/model.json of an earlier run, and `data`, the new "
            "file. With neither, and no other settings, the notebook runs its example."
        )
    model = load_model(parameters["model"])
    reader: Any = load_cohort if model.recipe.coding else load_study
    if unused := given.keys() - inspect.signature(reader).parameters.keys():
        raise InputError(
            f"{name_some(sorted(unused))} does not apply to this model's kind of file."
        )
    study = reader(**given, like=model)
    report.source(study)
    read = f"The model was read from {parameters['model']}."
    report.source(SimpleNamespace(description=read, preparation=[], paths=[parameters["model"]]))
    return model, study


def scores(report: Report, result: Validation) -> None:
    """The scores and their figure, if the file has the target."""
    if result.held_out is None:
        report.text(result.summary())
        return
    caption = (
        "Scores on the training samples." if result.is_training else "Scores in the new samples."
    )
    positive = result.model.outcome.contrasts()
    if "Sensitivity" in result.scores.index:
        caption += f" Sensitivity is for {positive[0]}, at the threshold fixed in training."
    caption += " Low and high bound the 95% interval."
    if result.scores.low.isna().any():
        caption += " They are blank where the score is too uncertain for one."
    report.table("scores", result.scores, caption)
    report.figure("performance", plots.performance(result.held_out), plots.caption(result.held_out))


def markers(report: Report, result: Validation, study: Study) -> None:
    """Each marker's effect in both cohorts, and the shift of each feature."""
    effects, shift = (
        table.rename(lambda name: label(study, name)) for table in (result.effects, result.shift)
    )
    if len(effects):
        caption = (
            "Each marker on its own in both cohorts, with 95% intervals, in order of weight in the "
            "model. Training effects are optimistic, since the markers were selected for them."
        )
        report.figure("effects", plots.effects(effects), caption)
        report.table("effects", effects, caption, rows=12)
    caption = f"The shift of the means, in training SDs: {result.describe_shift()}."
    report.table("shift", shift, caption, rows=12)


def _is_calibrated(table: pd.DataFrame) -> bool | None:
    """No if an interval misses its ideal value, and yes only if the data could have shown that."""
    ideal = pd.Series(CALIBRATED)[table.index]
    if (ideal < table.low).any() or (ideal > table.high).any():
        return False
    has_intervals = table.low.notna().all()
    has_clear_slope = table.low.get("Calibration slope", 0) > 0
    return True if has_intervals and has_clear_slope else None


def _checks(result: Validation) -> dict[str, tuple[bool | None, str]]:
    table, checks = result.scores, dict[str, tuple[bool | None, str]]()
    if result.is_training:
        return {"New samples": (False, "they match the training data")}
    if len(table) and (main := table.index[0]) in CHANCE:
        checks["Predicts"] = (bool(table.low[main] > CHANCE[main]), describe(table))
    if names := [name for name in CALIBRATED if name in table.index]:
        checks["Calibrated"] = (_is_calibrated(table.loc[names]), describe(table, *names))
    if len(same := result.effects.get("same direction", pd.Series()).head(CHECKED_EFFECTS)):
        detail = f"{same.sum()} of the {counted(len(same), 'weightiest effect')}"
        checks["Effects keep their direction"] = (bool(same.mean() >= LEAST_SAME_DIRECTION), detail)
    moved = result.shift["shift"].dropna().abs()
    if len(moved) and len(result.predictions) >= FEWEST_FOR_SHIFT:
        checks["Features are comparable"] = (
            bool((moved > FAR_SHIFT).mean() < MOST_MOVED),
            result.describe_shift(),
        )
    return {"Predicts": (None, "not scored")} | checks


def conclude(report: Report, result: Validation, *, is_example: bool) -> None:
    """The finding, the first screen and the methods."""
    model, table = result.model, result.scores
    sentences = [result.summary()]
    checks = _checks(result)
    if checks.get("Predicts", [None])[0] is False:
        sentences.append("This does not show that it predicts better than chance.")
    elif {"Sensitivity", "Specificity"} <= set(table.index) and not result.is_training:
        both = describe(table, "Sensitivity", "Specificity")
        sentences.append(f"For {model.outcome.contrasts()[0]} it has {both}.")
    summary = dict(zip(["score", "low", "high"], table.to_numpy().ravel(), strict=False))
    finding = " ".join([*sentences, EXAMPLE] if is_example else sentences)
    report.finding(finding, **summary or {"score": None})
    fitted = (
        f"{model.outcome.regression} model of {model.outcome.name} on "
        f"{counted(len(model.features), 'feature')}, fitted on "
        f"{counted(model.training.get('samples', 0), 'sample')}"
    )
    size = f"{counted(len(result.predictions), 'prediction')} by a {fitted}"
    report.at_a_glance(size=size, figure="performance" if len(table) else None, checks=checks)
    methods = (
        f"A {fitted}, was applied without refitting. The new samples were prepared by the recipe "
        "saved with it, and its coefficients and decision threshold were left as they were."
    )
    if len(table):
        methods += (
            " Intervals (95%) treat the rows of a subject or block as one; those of the "
            "calibration intercept and slope are by the jackknife."
        )
    report.methods(methods)
