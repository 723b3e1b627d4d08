"""The samples at a glance, performance against panel size, and the panel as a formula."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from markersift.core import wording
from markersift.core.defaults import for_scoring
from markersift.core.outcomes import Survival
from markersift.core.study import Study
from markersift.evidence import scores
from markersift.evidence.crossvalidation import HeldOut, Selector, baseline, cross_validate
from markersift.notebook.report import Report
from markersift.notebook.sections import evidence, signature
from markersift.notebook.sections import study as study_sections
from markersift.plots import prediction as plots
from markersift.plots import validation
from markersift.prediction import Panel, panel_models
from markersift.prediction.rivals import elastic_net_models
from markersift.temporal import Signature, ses
from markersift.temporal.rivals.lasso import lasso_models

SIZES = [1, 2, 3, 5, 7, 10, 15, 20, 30]
OUTLYING = 5  # robust standard deviations of the log distance from the median sample
REFERENCE = (
    "Piironen J, Paasiniemi M, Vehtari A (2020). Projective inference in high-dimensional "
    "problems: prediction and feature selection. Electronic Journal of Statistics 14:2155."
)


def samples(report: Report, study: Study) -> None:
    """Principal components by the target and by the likeliest batch, with outliers named."""
    measured, values = scale(study.values), scale(study_sections.calm_values(study))
    distances = np.log1p(np.linalg.norm(measured - np.median(measured, axis=0), axis=1))
    usual = np.median(distances) + OUTLYING * median_abs_deviation(distances, scale="normal")
    outliers = study.X.index[distances > usual]
    report.text(f"Unusual samples: {wording.listed(outliers, 10) or 'none'}.")
    if min(values.shape) < 2:
        return
    found = PCA(2, random_state=0).fit(values)
    shares = enumerate(found.explained_variance_ratio_, 1)
    names = [f"component {number} ({wording.percent(share)})" for number, share in shares]
    points = pd.DataFrame(found.transform(values), study.X.index, names)
    colours = [study.y if study.event is None else study.event]
    sheet = [
        *study.X[study.forced].items(),
        *({} if study.samples is None else study.samples).items(),
    ]
    groupings = [cells for _, cells in sheet if 1 < cells.nunique() <= min(10, len(cells) / 3)]

    def separation(cells: pd.Series) -> float:
        return points.groupby(cells).transform("mean").var().sum() / (cells.nunique() - 1)

    colours += sorted(groupings, key=separation)[-1:]
    caption = "The first two principal components of the standardised features."
    caption += " On the right is the other column that parts the samples most." * bool(groupings)
    report.figure("components", plots.components(points, colours, outliers[:10]), caption)


def performance(
    report: Report, study: Study, panel: Panel, options: dict, jobs: int
) -> dict[str, HeldOut]:
    """Cross-validate panels of each size and their rivals. The panel's choices are made afresh."""
    size, seed, threshold = (panel.model.settings[name] for name in ("size", "seed", "threshold"))
    study = for_scoring(study)
    is_survival = isinstance(study.outcome, Survival)
    selectors: dict[str, Selector] = {
        "no markers": baseline,
        "signature": partial(ses, **options),
        "panel": partial(panel_models, sizes=[size, "all", *SIZES], seed=seed, threshold=threshold),
        "lasso": partial(elastic_net_models, lasso_share=1) if is_survival else lasso_models,
        "elastic net": elastic_net_models,
    }
    repeats = 3 if study.design.groups.max() < evidence.FEW_SUBJECTS else 1
    found = cross_validate(study, selectors, repeats=repeats, seed=seed, jobs=jobs, final=True)
    used = {
        name: np.mean([[*map(len, f)] for f in h.features], axis=0) for name, h in found.items()
    }
    paths = [
        (name, used[name][setting], scores.main_score(found[name], setting))
        for name, first in {"panel": 2, "lasso": 0, "elastic net": 0}.items()
        for setting in range(first, len(used[name]))
    ]
    features = {name: used[name][h.losses.sum(axis=0).argmin()] for name, h in found.items()}
    features |= {"panel": used["panel"][0], "predictor": used["panel"][1]}
    ours = {
        name: scores.one_setting(found["panel"], i) for i, name in enumerate(["panel", "predictor"])
    }
    found |= ours
    tables = {name: scores.score_table(held_out) for name, held_out in found.items()}
    main = tables["panel"].index[0]
    chosen = pd.DataFrame({name: table.loc[main] for name, table in tables.items()}).T
    chosen = chosen.assign(features=features).rename_axis("model")

    ax = plots.against_size(
        pd.DataFrame(paths, columns=["method", "features", main]), chosen, len(panel.selected)
    )
    report.figure("size", ax, f"Held-out {main} against size. The bar is a 95% interval.")
    caption = f"Held-out {main} with 95% intervals, and the features used in a fold."
    report.table("comparison", chosen, f"{caption} The rivals' penalties are tuned on other folds.")
    both = pd.concat({name: tables[name] for name in ours}, names=["model"])
    report.table("scores", both, "Held-out scores with 95% intervals.")
    caption = f"The panel. {validation.caption(found['panel'])}"
    report.figure("performance", validation.performance(found["panel"]), caption)
    if study.forced:
        added = scores.added_value(found["panel"], found["no markers"])
        report.table("added_value", added, "What the panel adds to the forced columns.")
    return found


def formula(report: Report, study: Study, panel: Panel) -> None:
    """The panel, in a form that can be worked out by hand."""
    outcome, terms = panel.model.outcome, panel.model.terms
    table = signature.with_ratios(panel.model).rename(partial(study_sections.label, study))
    sides = [f"Log odds of {contrast}" for contrast in outcome.contrasts()]
    if not outcome.categorical:
        sides = ["Risk score" if isinstance(outcome, Survival) else outcome.name]
    first_feature = len(terms.adjustment_names)
    names = signature.term_formulas(panel.model)
    for side, (_, weights) in zip(sides, table.items(), strict=False):
        formula = f"{side} = {weights.iloc[0]:.5g}"
        for name, weight in zip(names[1:], weights.iloc[1:], strict=True):
            sign = "+" if weight > 0 else "-"
            formula += f" {sign} {abs(weight):.4g} \u00d7 {study_sections.label(study, name)}"
        report.text(formula)
    caption = f"The panel. {outcome.describe_coefficients()} Selection makes them optimistic."
    caption += signature.describe_logs(panel.model)
    if terms.limits is not None and np.isfinite(terms.limits).any():
        limits = pd.DataFrame(terms.limits.T, table.index[first_feature:], ["lowest", "highest"])
        table = table.join(limits.where(np.isfinite(limits)))
        caption += " A value beyond a feature's lowest or highest counts as that limit."
    if (forced := terms.forced_forms) is not None:
        for source, low, high in zip(forced.source, forced.low, forced.high, strict=True):
            caption += f" {terms.forced[source]} counts from {low:.4g} to {high:.4g}."
    report.table("panel", table, caption, rows=50)
    if outcome.categorical and len(sides) == 1:
        chance = wording.percent(panel.model.settings["threshold"])
        report.text(f"A sample is called {table.columns[0]} if its probability is above {chance}.")
    if isinstance(outcome, Survival):
        times = [time for time in outcome.grid if study.y.quantile(0.1) <= time <= study.y.max()]
        curve = outcome.survival(np.zeros((1, 1)), times).iloc[0].rename_axis(outcome.name)
        caption = "Survival at a risk score of 0. For another, raise it to the power exp(score)."
        report.table("baseline_survival", curve.rename("survival"), caption)


def conclude(
    report: Report,
    study: Study,
    result: Signature,
    associated: pd.DataFrame,
    panel: Panel,
    held_out: dict[str, HeldOut],
    checks: dict[str, evidence.Check],
) -> None:
    """The finding, the table of how sure it is, and the methods."""
    tables = {name: scores.score_table(held_out[name]) for name in ("panel", "predictor")}
    least = scores.main_score(held_out["no markers"])
    titles = {"panel": "The panel predicts", "predictor": "All features together predict"}
    against = f"against {wording.proportion(least)} without markers"
    for name, table in tables.items():
        detail = f"held-out {scores.describe(table)}, {against}"
        checks = checks | {titles[name]: (bool(table.low.iloc[0] > least), detail)}
    names, target = panel.selected, study.outcome.name
    score, low, high = tables["panel"].iloc[0]
    finding = f"No feature adds enough to the prediction of {target} to make a panel."
    if names:
        verb = "predicts" if low > least else "was not shown to improve the prediction of"
        finding = (
            f"A panel of {wording.counted(len(names), 'feature')} {verb} "
            f"{target}: held-out {scores.describe(tables['panel'])}, {against}."
        )
    count = int((associated["q_value"] <= signature.FDR).sum())
    some = wording.counted(count, "feature is", "features are") if count else "No feature is"
    finding += f" {some} associated with it at a false discovery rate of {signature.FDR:.0%}."
    finding += f" {evidence.describe_signature(study, result)}"
    summary = {"selected": names, "size": len(names), "associated": count, "score": score}
    report.finding(
        " ".join([finding, *dict.fromkeys(result.notes + panel.notes)]),
        **summary,
        low=low,
        high=high,
    )
    report.at_a_glance(size=study_sections.size(study), figure="size", checks=checks)
    report.methods(
        f"{signature.methods(study, result)} The predictor averages weighted ridge regressions and "
        "forward selection by their errors in five inner folds. The panel is a forward selection "
        "that reproduces the predictor [2]. Both, and the panel's size unless it was given, were "
        f"fitted afresh in each of {held_out['panel'].folds.max() + 1} outer folds, which held out "
        f"whole subjects and blocks. The seed was {result.settings['seed']}.",
        [signature.REFERENCES[0], REFERENCE, signature.REFERENCES[2]],
    )
