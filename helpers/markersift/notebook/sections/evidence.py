"""How sure a signature is: more than chance, stable, predictive; and the finding."""

from typing import Any

import pandas as pd

import markersift as ms
from markersift.core import wording
from markersift.core.defaults import for_scoring
from markersift.core.study import Study
from markersift.evidence import scores
from markersift.notebook.report import Report
from markersift.notebook.sections import signature
from markersift.notebook.sections.study import adjustments, has_time, label, size
from markersift.plots import evidence as plots
from markersift.plots import validation
from markersift.prediction import predictor_model
from markersift.temporal import Comparison, EarlyPrediction, Signature, Stability
from markersift.temporal.guarded.chance import Chance
from markersift.temporal.published.search import TooManyTests

LEVEL = 0.05
FEW_SUBJECTS = 60  # with fewer, one split into folds is too noisy, and three are averaged
Check = tuple[bool | None, str]


def chance(report: Report, study: Study, options: dict, permutations: int) -> Chance:
    """The permutation test of whether there is anything at all."""
    found = ms.temporal.more_than_chance(study, permutations=permutations, **options)
    caption = f"All features together, tested against {found.arrangements}."
    report.figure("chance", plots.verdict(found), caption)
    return found


def chance_check(found: Chance) -> Check:
    if found.least_p_value > LEVEL:
        return (
            None,
            f"too few samples: the design cannot go below {wording.p_value(found.least_p_value)}",
        )
    return (
        found.p_value <= LEVEL,
        f"{wording.p_value(found.p_value)}, {len(found.permuted)} {found.arrangements}",
    )


def stability(
    report: Report, study: Study, result: Signature, options: dict, jobs: int
) -> Stability | None:
    """How often the same search makes the same choice on subsamples."""
    if not result.selected:
        report.text("Nothing is selected, so nothing can be stable.")
        return None
    found = ms.temporal.stability(
        study, permutations=0 if result.guard else 19, jobs=jobs, **options
    )
    names = {name: label(study, name) for name in [*found.equivalents, *found.to_frame().index]}
    caption = "How often each feature is selected in subsamples of the subjects."
    report.figure("frequencies", plots.frequencies(found, symbols=names), caption)
    table = found.to_frame()[["frequency", "class", "class_frequency"]].rename(names)
    table["class"] = table["class"].map(names)
    table.columns = ["selected", "equivalent to", "with its equivalents"]
    report.table("frequencies", table, "The same, as shares of the subsamples.", rows=5)
    return found


def stability_check(found: Stability | None, study: Study) -> Check:
    if found is None:
        return None, "nothing is selected"
    weakest = found.class_frequency.sort_values(kind="stable").head(3)
    shares = (f"{label(study, name)} {wording.percent(share)}" for name, share in weakest.items())
    detail = f"{wording.listed(shares)} of subsamples, counting equivalents"
    if len(weakest) < len(found.equivalents):
        detail += "; no other pick is rarer"
    if 0 < len(found.stable) < len(found.equivalents):
        detail = f"only {len(found.stable)} of {len(found.equivalents)} picks: {detail}"
    return len(found.stable) == len(found.equivalents), detail


def equivalence(report: Report, study: Study, result: Signature, options: dict, jobs: int) -> None:
    """Whether equivalent signatures predict alike."""
    if result.n_signatures == 1:
        report.text("There are no equivalent signatures to compare.")
        return
    found = ms.temporal.check_equivalence(study, most=20, jobs=jobs, **options)
    report.text(found.sentence)
    report.figure(
        "equivalence", plots.equivalence(found), "Equivalent signatures, beside random features."
    )


def _splits(study: Study) -> int:
    return 3 if study.design.groups.max() < FEW_SUBJECTS else 1


def prediction(report: Report, study: Study, options: dict, jobs: int) -> Comparison:
    """Cross-validation of the report's signature, the predictor and the rivals."""
    guarded = options.get("guard", True)
    if guarded:
        study = for_scoring(study)
    methods = {
        "signature": "ses" if guarded else "published_ses",
        "predictor": predictor_model,
        "lasso": "lasso",
    }
    shared: dict[str, Any] = options | {"repeats": _splits(study), "jobs": jobs}
    try:
        more = {"SES without the guard": "published_ses"} if guarded else {}
        limit: dict[str, Any] = {"most_tests": signature.MOST_TESTS} if guarded else {}
        found = ms.compare_temporal(study, methods=methods | more, **shared, **limit)
    except TooManyTests:
        report.text("The published search cannot finish in these folds, so it is left out.")
        found = ms.compare_temporal(study, methods=methods, **shared)
    table = found.to_frame().rename(found.labels)[["estimate", "low", "high", "features"]]
    caption = f"Held-out {found.metric} with 95% intervals, and the features used in a fold."
    report.figure("comparison", plots.comparison(found), caption)
    report.table("comparison", table, caption)
    both = {
        name: scores.score_table(found.predictions[name]) for name in ("signature", "predictor")
    }
    report.table("scores", pd.concat(both, names=["model"]), "Held-out scores with 95% intervals.")
    held_out = found.predictions["predictor"]
    report.figure(
        "performance",
        validation.performance(held_out),
        f"The predictor. {validation.caption(held_out)}",
    )
    if study.forced:
        added = scores.added_value(found.predictions["signature"], found.predictions["baseline"])
        report.table("added_value", added, "What the signature adds to the forced columns.")
    return found


def export_predictor(report: Report, study: Study, **options: Any) -> None:
    """Save the predictor on all features, with a warning of what its file can tell."""
    report.model("predictor.json", ms.predictor(study, **options).model)
    report.text(
        "exports/predictor.json weighs all features. With it, someone who holds a person's profile "
        "may be able to tell whether they took part, so share it as you would share the data."
    )


def _prediction_check(found: Comparison, method: str) -> Check:
    table = found.to_frame()
    row, baseline = table.loc[method], table.loc["baseline", "estimate"]
    if not row["features"]:
        return False, "it selected nothing in any fold"
    metric = found.metric.replace("MSPE", "squared error")
    return bool(row["predicts"]), (
        f"held-out {metric} {row['estimate']:.3g} (95% interval {row['low']:.3g} to "
        f"{row['high']:.3g}), against {baseline:.3g} without features"
    )


def early(
    report: Report, study: Study, options: dict, permutations: int, jobs: int
) -> EarlyPrediction | None:
    """How early the subjects can be told apart, where that can be asked."""
    if not (study.design.by_subject and has_time(study)) or study.event is not None:
        report.text("That question does not arise in this design.")
        return None
    method = {"predictor": predictor_model}
    found = ms.temporal.early_prediction(
        study, method=method, permutations=permutations, jobs=jobs, **options
    )
    report.text(found.sentence)
    report.figure(
        "early",
        plots.early(found),
        "The predictor with the visits up to each cut-off, and its 95% interval.",
    )
    report.table(
        "early",
        found.table.drop(columns="predicts"),
        "The same, with the permutation test at each cut-off.",
    )
    return found


def describe_signature(study: Study, result: Signature) -> str:
    """The signature in one sentence, for a finding."""
    picks = wording.listed(label(study, name) for name in result.selected)
    guard = result.guard
    if not guard:
        return f"The published search, which selects even from noise, names {picks or 'nothing'}."
    if not picks and guard.least_p_value > guard.level:
        return "The design has too few samples for a permutation test, and so for a signature."
    if not picks:
        return (
            f"None is strong enough for a signature; {label(study, result.closest)} came closest."
        )
    others = {name for members in result.equivalents.values() for name in members[1:]}
    if not others:
        return f"The signature is {picks}."
    equivalents = wording.counted(len(others), "equivalent feature")
    return f"The signature is {picks}, with {equivalents}."


def conclude(
    report: Report,
    study: Study,
    result: Signature,
    associated: pd.DataFrame,
    tested: Chance,
    stable: Stability | None,
    comparison: Comparison,
    earliest: EarlyPrediction | None = None,
) -> None:
    """The finding, the table of how sure it is, and the methods."""
    count = int((associated["q_value"] <= signature.FDR).sum())
    some = "No feature is" if count == 0 else wording.counted(count, "feature is", "features are")
    adjusted = wording.listed(adjustments(study))
    allowing = f", allowing for {adjusted}" if adjusted else ""
    sentences = [
        f"{some} associated with {study.outcome.name} at a false discovery rate of "
        f"{signature.FDR:.0%}{allowing}.",
        describe_signature(study, result),
        *([earliest.sentence] if earliest and earliest.earliest is not None else []),
    ]
    checks = {
        "More than chance": chance_check(tested),
        "Stable": stability_check(stable, study),
        "The signature predicts": _prediction_check(comparison, "signature"),
        "All features together predict": _prediction_check(comparison, "predictor"),
    }
    gain = 1 - comparison.to_frame().loc["signature", "relative_error"]
    summary = {
        "selected": result.selected,
        "associated": count,
        "gain": gain,
        "p_value": tested.p_value,
    }
    report.finding(" ".join(sentences + result.notes), **summary)
    report.at_a_glance(size=size(study), figure="trajectories", checks=checks)
    splits = _splits(study)
    folds = f"{len(comparison.held_out) // splits} folds"
    if splits > 1:
        folds += f", dealt {splits} times,"
    report.methods(
        f"{signature.methods(study, result)} The test of all features together used "
        f"{len(tested.permuted)} {tested.arrangements}. Prediction was assessed in "
        f"{folds} that held out whole subjects, with selection inside "
        "each fold and a bootstrap correction for tuning [2]. "
        f"The seed was {result.settings['seed']}.",
        signature.REFERENCES,
    )
