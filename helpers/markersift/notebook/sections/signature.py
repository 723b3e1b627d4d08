"""The associated features, the signature with its equivalents, and the methods behind them."""

from typing import Any

import numpy as np
import pandas as pd

import markersift as ms
from markersift.core import wording
from markersift.core.defaults import extreme_targets
from markersift.core.forms import LOG, MEASURED
from markersift.core.model import Model
from markersift.core.study import Study
from markersift.evidence.equivalents import HOW_OFTEN_RIGHT
from markersift.notebook.report import Report
from markersift.notebook.sections.study import calm_values, features, has_time, label
from markersift.plots import associations as plots
from markersift.temporal import Signature
from markersift.temporal.options import fitting_tests
from markersift.temporal.published.search import TooManyTests
from markersift.temporal.published.tests import TESTS

FDR = 0.05
MOST_TESTS = 1_000_000  # of a published search that is only shown for comparison: about a second
MOST_IN_HEAT_MAP, MOST_SHOWN_EQUIVALENTS = 25, 8
REFERENCES = [
    "Tsagris M, Lagani V, Tsamardinos I (2018). Feature selection for high-dimensional temporal "
    "data. BMC Bioinformatics 19:17.",
    "Tsamardinos I, Greasidou E, Borboudakis G (2018). Bootstrapping the out-of-sample predictions "
    "for efficient and accurate cross-validation. Machine Learning 107:1895.",
    "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential "
    "expression in microarray experiments. Statistical Applications in Genetics and Molecular "
    "Biology 3:Article 3.",
]


def _relation(row: Any, study: Study) -> str:
    """How a feature stands to the signature."""
    if row.reason == "equivalent":
        return f"equivalent to {label(study, row.equivalent_to)}"
    given = wording.listed(label(study, name) for name in row.given)
    if row.reason == "explained by others":
        return f"accounted for by {given}"
    if given:
        return f"adds too little to {given}"
    return "selected" if row.reason == "selected" else ""


def associations(report: Report, study: Study, result: Signature, options: dict) -> pd.DataFrame:
    """Each feature on its own: the table, a volcano plot and a heat map."""
    table = ms.independence_test(study, **options).sort_values("p_value", kind="stable")
    found, contrasts = table["q_value"] <= FDR, study.outcome.contrasts()
    effect = contrasts[0] if len(contrasts) == 1 else "the largest of " + wording.listed(contrasts)
    some = wording.counted(found.sum(), "feature is", "features are")
    report.text(
        f"{some} associated with {study.outcome.name} at a false discovery rate of {FDR:.0%}. "
        f"An effect is a difference in the feature, {effect}."
    )
    shown = [c for c in ("effect", "low", "high", "difference") if c in table]
    if len(contrasts) > 1:
        shown.append("contrast")
    caption = "Each feature on its own, with its 95% interval, and how it stands to the signature."
    if (table["form"] != MEASURED).any():
        shown.append("form")
        caption += (
            " An effect in the form log is in doublings, and one that is limited leaves out a "
            "long tail."
        )
    shown += ["p_value", "q_value"]
    rows = result.to_frame().loc[table.index].itertuples()
    listed = table[shown].rename(columns={"p_value": "p", "q_value": "q"})
    listed["signature"] = [_relation(row, study) for row in rows]
    listed.index = pd.Index([label(study, name) for name in table.index], name="feature")
    report.table("associations", listed, caption, rows=10)

    named = {name: label(study, name) for name in [*result.selected, *table.index[:3]]}
    calm, effects, axis = calm_values(study), table["effect"], f"effect, {effect}"
    if not study.recipe.one_assay:
        # Each effect is set against the spread of the form that it is stated in.
        measured = calm_values(study, logs=False).std()
        spreads = calm.std().where(table["form"] != MEASURED, measured)
        effects = effects / spreads.reindex(table.index)
        axis = f"effect in standard deviations, {effect}"
    ax = plots.volcano(effects, table["p_value"], found, named=named, labels=(axis, f"q ≤ {FDR}"))
    report.figure("volcano", ax, "Each feature's effect against its p-value.")
    leading = table.head(MOST_IN_HEAT_MAP).sort_values("effect", ascending=False).index
    order = np.lexsort((study.design.times, study.y.rank()))
    values = calm[leading].iloc[order].rename(columns=lambda name: label(study, name))
    figure = plots.heat_map(values, study.y.iloc[order], by_class=study.outcome.categorical)
    then = ", then by time" if has_time(study) and study.outcome.categorical else ""
    caption = f"The {len(leading)} strongest features. Samples are ordered by the target{then}."
    if not found.any():
        caption += " Even noise shows a pattern when so chosen."
    report.figure("heat_map", figure, caption)
    return table


def with_ratios(model: Model) -> pd.DataFrame:
    """A model's coefficients, and beside a single column of them its odds or hazard ratios."""
    table = pd.DataFrame(model.coefficients)
    if model.outcome.ratio and table.shape[1] == 1:
        table[f"{model.outcome.ratio} (optimistic)"] = np.exp(table.iloc[1:, 0].clip(upper=700))
    return table


def term_formulas(model: Model) -> list[str]:
    """Each term as it is worked out, such as log2(crp + 0.12)."""
    formulas = {f"{name} ({LOG})": own for name, own in model.terms.log_formulas.items()}

    def worked_out(term: str) -> str:
        start, logged, summary = term.partition(f" ({LOG})")
        return formulas.get(start + logged, start + logged) + summary

    return [worked_out(str(term)) for term in model.terms.names]


def describe_logs(model: Model) -> str:
    """For a caption: what the logged terms stand for, if there are any."""
    pairs = zip(model.terms.names, term_formulas(model), strict=True)
    return "".join(f" {name} is {formula}." for name, formula in pairs if str(name) != formula)


def _as_published(study: Study, options: dict) -> Signature | str:
    """The paper's method on the same study, or the reason why it has no answer."""
    test = "logistic" if "logistic" in fitting_tests(study) else options.get("test", "auto")
    paper: dict[str, Any] = {
        "guard": False,
        "difference": "any",
        "time_effect": "linear",
        "test": test,
        "most_tests": MOST_TESTS,
    }
    try:
        return ms.ses(study, **options | paper)
    except TooManyTests:
        return "The published search cannot finish on this study in seconds, so it is left out."


def signature(report: Report, study: Study, result: Signature, options: dict) -> Signature | None:
    """The signature, its equivalents and its model. Returns the published method's result."""
    report.text(result.summary())
    rows = {
        label(study, pick): {
            **({"differs in": result.differences[pick]} if result.differences else {}),
            "equivalents": len(others),
            "the likeliest of them": wording.listed(
                (label(study, o) for o in others), MOST_SHOWN_EQUIVALENTS
            ),
        }
        for pick, *others in result.equivalents.values()
    }
    if rows:
        caption = (
            "The signature. An equivalent feature is one that would do about as well in its place."
        )
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("feature")
        report.table(
            "equivalents", table, f"{caption} {HOW_OFTEN_RIGHT * bool(result.guard)}".strip()
        )
    which = "The selected features" if result.selected else "The closest feature, not selected,"
    features(report, study, result.selected or [result.closest], which)
    if len(away := ms.temporal.explained_away(study, result.selected, **options)):
        caption = (
            "Adjusting for these columns would explain a pick away. Each may be a confounder, or "
            "another face of the target."
        )
        report.table("explained_away", away, caption)

    shrunk = " The classes are separated, so they are shrunk to stay finite." * result.separated
    caption = f"The signature's model. {study.outcome.describe_coefficients()}{shrunk}"
    caption += " Selection makes them optimistic, so they have no p-values."
    report.table("coefficients", with_ratios(result.model), caption + describe_logs(result.model))
    report.model("signature.json", result.model)

    published = _as_published(study, options)
    if isinstance(published, str):
        report.text(published)
        return None
    both = {"this analysis": result, "with the paper's settings": published}
    rows = {}
    for name, each in both.items():
        count = each.n_signatures if each.selected else 0
        rows[name] = {
            "guard": each.settings["guard"],
            "selected": [label(study, pick) for pick in each.selected] or "nothing",
            "equivalent signatures": f"{count:,}",
        }
    caption = "Beside the published method, which makes no allowance for the number of features."
    report.table(
        "signatures", pd.DataFrame.from_dict(rows, orient="index").rename_axis("analysis"), caption
    )
    return published


def gene_sets(report: Report, study: Study, result: Signature, path: str | None) -> None:
    """Over-representation in the sets of a GMT file, if there is one."""
    if path:
        members = [name for group in result.equivalents.values() for name in group]
        sets = ms.data.read_gene_sets(path)
        table = ms.temporal.over_representation(
            members, sets, study.features, symbols=study.symbols
        )
        report.table("gene_sets", table, "Gene sets among the picks and their equivalents.")


def methods(study: Study, result: Signature) -> str:
    """The sentences on the tests and the search, from what was run. They cite REFERENCES."""
    settings, guard, design = result.settings, result.guard, study.design
    count = result.counts["features"]
    trend = "linear" if study.time_effect == "linear" else "piecewise-linear"
    adjusted = [f"a {trend} time trend"] if has_time(study) else []
    adjusted += map(str, study.forced)
    if design.within:
        adjusted.append("blocks" if design.blocked else "subjects")
    adjusting = f"adjusting for {wording.listed(adjusted, 20)} and " if adjusted else ""
    text = (
        f"We tested {wording.counted(count, 'feature')} one by one, {adjusting}allowing for "
        "unequal variances, and held the false discovery rate by Benjamini and Hochberg's method. "
        "Noisy samples were weighted down, and variances were moderated among any features that "
        "share a unit [3]. "
    )
    if study.recipe.draw_in:
        is_scored_so = guard is not None and study.outcome.kind == "numeric"
        early = ", also before cross-validation" if is_scored_so else ""
        text += f"Lone extreme values of a feature were drawn in{early}. "
    if extreme := extreme_targets(study).sum():
        left_out = wording.counted(extreme, "sample")
        text += f"For an extreme value of the target, we left out {left_out}. "
    if len(study.forms) > len(study.features):
        text += (
            "Skewed and long-tailed features were tested both as measured and on a log scale or "
            "within limits, with an allowance for that choice. "
        )
    if not guard:
        fits_lines = design.by_subject and has_time(study)
        lines = " on each subject's intercept and slope" if fits_lines else ""
        return text + (
            f"The signature is that of SES [1] at level {settings['alpha']:g}, conditioning on at "
            f"most {settings['max_k']} features, by {TESTS[result.test].description}{lines}."
        )
    asked = {"any": "level or change", "level": "level", "change": "change"}[settings["difference"]]
    courses = f" Courses were compared for a difference in {asked}." if result.differences else ""
    return text + (
        "The signature comes from a forward search that departs from the published SES [1]: each "
        f"pick had to beat the best feature in {guard.permutations} {guard.arrangements} of the "
        f"current residuals, at an overall level of about {guard.level:g}. Equivalent features "
        f"were ranked by their likelihood in the pick's place.{courses}"
    )
