"""A saved model in a second cohort: its predictions, its scores, and how the cohorts differ."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from markersift.core.blur import spread_blur, spread_factors
from markersift.core.checks import InputError
from markersift.core.model import Model
from markersift.core.outcomes import Survival
from markersift.core.study import Study
from markersift.core.terms import Rows
from markersift.core.training import drawn_in_values, marker_effects
from markersift.core.wording import counted, decimal
from markersift.evidence.correction import TAIL
from markersift.evidence.crossvalidation import HeldOut
from markersift.evidence.scores import COLUMNS, describe, predictions_of, score_table

# For scores. The jackknife leaves one out, and a line through fewer than three fits perfectly.
FEWEST_SUBJECTS = 4
FAR_SHIFT = 1  # training SDs; the typical new sample then lies beyond five in six training samples
# A file is the training file if its means are closer than a separate cohort's come this
# often, and its size differs by at most this share, as when a few samples were dropped.
BY_COINCIDENCE, MOST_SIZE_CHANGE = 1e-4, 0.1
CENTRED = 1e-3  # in SDs: what rounding leaves of a mean that was subtracted
MOST_FREEDOM = 6  # features are correlated, so the means of many count as few


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """What `validate` found. Without a target, `scores` and `effects` are empty.

    Attributes
    ----------
    predictions, scores
        A row for each sample or subject; and a row for each score, with its 95% interval.
    effects
        How each marker on its own moves with the target in both cohorts, the weightiest first.
    shift
        Each feature's mean and SD in both cohorts, and the `shift` of the mean in training SDs.
        The training SDs are rough, since a model keeps no exact ones.
    is_training
        Whether these samples are the ones that the model was fitted on.
    """

    model: Model
    predictions: pd.DataFrame
    scores: pd.DataFrame
    effects: pd.DataFrame
    shift: pd.DataFrame
    is_training: bool
    held_out: HeldOut | None

    def to_frame(self) -> pd.DataFrame:
        """The scores, or without a target the predictions."""
        return (self.scores if len(self.scores) else self.predictions).copy()

    def summary(self) -> str:
        """The result in a sentence or two."""
        units = counted(
            len(self.predictions), "subject" if self.model.terms.by_subject else "sample"
        )
        name, scored = self.model.outcome.name, describe(self.scores)
        if self.is_training:
            flattered = f" Its {scored} on them says nothing of new subjects." if scored else ""
            return f"This is not a validation: these {units} match the training data.{flattered}"
        if scored:
            return f"Applied unchanged to {units}, the model has {scored} for {name}."
        return (
            f"The model has predicted {name} for {units}. To score it, the file needs that "
            f"target, varying over {FEWEST_SUBJECTS} or more subjects."
        )

    def describe_shift(self) -> str:
        """How far the features have moved, in a phrase."""
        sizes = self.shift["shift"].dropna().abs()
        if not len(sizes):
            return "the model has no measured features"
        moved = (sizes > FAR_SHIFT).sum()
        return (
            f"{moved:,} of {counted(len(sizes), 'feature')} moved by more than one "
            f"training SD; the median shift is {decimal(sizes.median())} SD"
        )

    def __repr__(self) -> str:
        return f"{self.summary()}\n{self.to_frame().head(12).to_string(float_format=decimal)}"


def validate(model: Any, study: Study, *, at: Any = None) -> Validation:
    """Apply a model, unchanged, to a second cohort, and score it if the cohort has the target.

    Parameters
    ----------
    model : Model, or a result that has one
    study : Study
        From `load_study` or `load_cohort` with `like=model`.
    at : list of numbers
        For survival, the times at which to predict it.

    Examples
    --------
    >>> import markersift as ms
    >>> study = ms.data.load_study("leukaemia")
    >>> first, rest = study.split(np.arange(0, 79, 2), np.arange(1, 79, 2))
    >>> bool(ms.validate(ms.panel(first, size=10), rest).scores.loc["AUC", "low"] > 0.5)
    True
    """
    model = getattr(model, "model", None)
    if not isinstance(model, Model) or not isinstance(study, Study):
        raise InputError(
            "validate takes a model and a study, as in "
            "model = ms.load_model(path); ms.validate(model, ms.data.load_study(file, like=model))."
        )
    predictions, shift = _predictions(model, study, at), _shift(model, study)
    held_out, scores, effects = None, pd.DataFrame(columns=COLUMNS), pd.DataFrame()
    if study.y is not None:
        study = replace(study, kind=model.outcome.kind, reference=None)
        found = predictions_of(model, study)
        y, event = model.outcome.decode(found.target)
        predictions = predictions.assign(observed=y, **({} if event is None else {"event": event}))
        varies = model.outcome.categorical or np.ptp(found.target) > 0
        if varies and len(np.unique(found.groups)) >= FEWEST_SUBJECTS:
            held_out, scores = found, score_table(found)
            effects = _effects(model, study) if np.ptp(found.target) > 0 else effects
    if (shift["training mean"].abs() < CENTRED * shift["training sd"]).mean() > 0.5:
        is_training = _has_training_spreads(shift.dropna(), study)
    else:
        is_training = _is_training(shift, model.training.get("samples", 1), len(study.X))
    return Validation(model, predictions, scores, effects, shift, is_training, held_out)


def _predictions(model: Model, study: Study, at: Any) -> pd.DataFrame:
    outcome, predicted = model.outcome, model.predict(study)
    if isinstance(outcome, Survival) or at is not None:
        at = getattr(outcome, "grid", [])[-2::-6][:3][::-1] if at is None else at
        chances = model.predict_survival(study, at).rename(columns="survival at {:g}".format)
        return pd.concat([predicted.rename("risk score"), chances], axis=1)
    if not outcome.categorical:
        return predicted.to_frame("predicted")
    chances = model.predict_proba(study).add_prefix("probability of ")
    return pd.concat([predicted.rename("predicted"), chances], axis=1)


def _shift(model: Model, study: Study) -> pd.DataFrame:
    """Text columns have no mean, and are left out. The largest shift comes first."""
    features = pd.Index(model.features, name="feature", tupleize_cols=False)
    known = {f"training {name}": model.training.get(name, np.nan) for name in ("mean", "sd")}
    table = pd.DataFrame(known, features).drop(list(model.terms.coding.levels), errors="ignore")
    values = drawn_in_values(study, list(table.index))
    table["new mean"], table["new sd"] = values.mean(axis=0), values.std(axis=0)
    spread = table["training sd"].where(table["training sd"] > 0)
    table["shift"] = (table["new mean"] - table["training mean"]) / spread
    return table.sort_values("shift", key=np.abs, ascending=False)


def _has_training_spreads(shift: pd.DataFrame, study: Study) -> bool:
    """Any centred cohort has the training means, but only the training file its blurred SDs."""
    ratios = shift["new sd"] / shift["training sd"]
    factors = spread_factors(drawn_in_values(study, list(shift.index)))
    # A model of format 1 has its SDs unblurred.
    return any(np.allclose(each, 1, rtol=CENTRED) for each in (ratios * factors, ratios))


def _is_training(shift: pd.DataFrame, trained_on: int, samples: int) -> bool:
    """Whether the means agree far better than those of two separate cohorts could."""
    shift = shift.dropna()
    squares = (shift["shift"] ** 2).mean() / (1 / trained_on + 1 / samples)
    freedom = min(len(shift), MOST_FREEDOM)
    is_close = squares * freedom < special.chdtri(freedom, 1 - BY_COINCIDENCE)
    # The training SDs are blurred, so they only rule out a file of quite another spread.
    widened = (shift["new sd"] / shift["training sd"] - 1).abs().median()
    is_same_size = abs(samples - trained_on) <= MOST_SIZE_CHANGE * trained_on
    return bool(is_close and is_same_size and widened < spread_blur(trained_on))


def _effects(model: Model, study: Study) -> pd.DataFrame:
    terms, contrasts = model.terms, model.outcome.contrasts()
    if not terms.features or "effect" not in model.training:
        return pd.DataFrame()
    markers = pd.Index(terms.feature_names, name="marker", tupleize_cols=False)
    table = pd.DataFrame({"contrast": contrasts * len(markers)}, markers.repeat(len(contrasts)))
    rows = Rows.of(study)
    cohorts = {
        "training": (model.training["effect"], model.training["se"], model.training["samples"]),
        "new": (*marker_effects(model, rows, study), study.design.groups.max() + 2),
    }
    for cohort, (effect, error, size) in cohorts.items():
        effect, margin = (
            np.ravel(effect),
            special.stdtrit(max(size - 2, 1), 1 - TAIL) * np.ravel(error),
        )
        table[f"{cohort} effect"] = effect
        table[f"{cohort} low"], table[f"{cohort} high"] = effect - margin, effect + margin
    table["same direction"] = table["training effect"] * table["new effect"] > 0
    weights = np.abs(model.weights[-len(markers) :]).sum(axis=1)
    influence = weights * terms.feature_columns(rows).std(axis=0)
    return table.iloc[np.argsort(-influence.repeat(len(contrasts)), kind="stable")]
