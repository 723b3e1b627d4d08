"""Tell the user which features are skewed and which values are extreme, and what comes of it."""

from dataclasses import replace

from markersift.core.checks import InputError
from markersift.core.defaults import has_measured_target, without_extreme_targets
from markersift.core.extremes import describe_targets, describe_values, extreme_values
from markersift.core.forms import LIMITED, LOG, Forms
from markersift.core.recipe import Recipe
from markersift.core.study import Study
from markersift.core.tails import GROSS_EXCESS
from markersift.core.wording import significant
from markersift.data.dataset import Preparation

FEW_EXTREMES = 5  # so few may all be slips, and are named in the finding; of more, the gross


def with_switches(recipe: Recipe, *, log_skewed: bool | None, draw_in: bool | None) -> Recipe:
    """The recipe with the caller's choices. By default, values that it logs get no second log."""
    for name, value in {"log_skewed": log_skewed, "draw_in": draw_in}.items():
        if value not in (None, True, False):
            raise InputError(f"{name} must be True, False or None, not {value!r}.")
    if log_skewed is None:
        log_skewed = recipe.log_skewed and recipe.scale == "as-given"
    if draw_in is None:
        draw_in = recipe.draw_in
    return replace(recipe, log_skewed=bool(log_skewed), draw_in=bool(draw_in))


def record_odd_values(study: Study, record: Preparation) -> None:
    """Record what the default methods will do with this study's skewed and extreme values."""
    sentences, rest = describe_targets(study), without_extreme_targets(study)
    left_out = len(study.X) - len(rest.X)
    record.add("Samples left out for an extreme target", left_out, " ".join(sentences))
    record.cautions += sentences
    _record_skewed_target(rest, record)
    _record_features(rest, record)


def _record_skewed_target(study: Study, record: Preparation) -> None:
    """The target's scale is part of the question, so only the user may change it."""
    if not has_measured_target(study):
        return
    forms = Forms.learn(study.design.unit_target[:, None])
    if LOG in forms.kind:
        formula = forms.formula(forms.calmest[0], str(study.outcome.name))
        advice = f"is analysed as it is; a column such as {formula} would show more markers"
        record.add("Skewed target", 1, f"{study.outcome.name} {advice}")


def _record_features(study: Study, record: Preparation) -> None:
    names = study.features.drop(list(study.levels), errors="ignore")
    values = study.values if len(names) == len(study.features) else study.X[names].to_numpy(float)
    forms = study.learn_forms(values, study.gaps(names))
    record.name("Skewed features, also read as logs", names[forms.source[forms.kind == LOG]])
    long_tailed = names[forms.source[forms.kind == LIMITED]]
    record.name("Long-tailed features, also read within limits", long_tailed)

    extremes = extreme_values(study, [*names[forms.changed_columns], *study.forced])
    cells = zip(extremes["feature"], extremes["value"], extremes["sample"], strict=True)
    described = [f"{name} {significant(value)} in {sample}" for name, value, sample in cells]
    record.name("Extreme values drawn in", described, 6)
    if len(extremes) > FEW_EXTREMES:
        if study.recipe.one_assay:  # some of its thousands of features are always far out
            return
        extremes = extremes[extremes["excess"] > GROSS_EXCESS]
    record.cautions += describe_values(study, extremes)
