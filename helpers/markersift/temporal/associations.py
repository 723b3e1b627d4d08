"""The list of associated features: each on its own, with its effect, interval and q-value."""

from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from markersift.core.checks import InputError, find_names
from markersift.core.defaults import least_p_under_skew, without_extreme_targets
from markersift.core.design import renumber
from markersift.core.extremes import describe_targets
from markersift.core.moderation import Effects, carrier_p_values, estimate_effects
from markersift.core.study import Study
from markersift.core.tails import normal_score
from markersift.core.timing import LEVEL
from markersift.temporal.guarded.questions import Weighted, weigh
from markersift.temporal.guarded.scores import Step
from markersift.temporal.options import Options, has_courses, open_study
from markersift.temporal.published.run import Tester
from markersift.temporal.published.search import each_given

NEARLY = 0.5  # of the best summary's -log p: a broader summary with this much is shown instead
LIST_LEVEL_SHARE = 0.8  # of a course's test goes to its level, so that shapes cannot drown that
CALM_SHARE = 0.6  # of a test goes to the second form, since a signal in the tail alone is rarer
# A column of the sheet explains a feature away if it takes p from below CLEAR to above LOST.
CLEAR, LOST = 0.005, 0.05
MOST_CATEGORIES = 12  # a text column with more is an id or a note
MOST_GAPS = 0.1  # a column with more would lose the evidence with the samples


def independence_test(X: Any, y: Any = None, *, given: Any = (), **options: Any) -> pd.DataFrame:
    """Test each feature against `y`, conditional on the features in `given`.

    The other arguments are those of `ses`.

    Returns
    -------
    DataFrame
        A row for each feature not in `given`. `effect` is the feature's mean difference for the
        comparison in `contrast`, or its change for one unit of a numeric target, with a 95%
        interval from `low` to `high`. `p_value` is its p-value (also called `moderated_p`), and
        `q_value` the false discovery rate at which it is found. `form` says whether the effect is
        of the feature as measured, of its log2, or within limits. Where courses are compared,
        `difference` says which summary of the course it is of.

        The paper's own test, of the values as they are, is in `published_p`, with its natural log
        `log_p`, its `statistic` (F; the drop in deviance for `logistic`), `df1`, `df2` and `status`
        (fine, separated or failed). A feature that is collinear with the others has p = 1.

        `attrs["notes"]` names any sample that was left out for an extreme target.
    """
    from scipy import stats

    study, checked = open_study(X, y, **{"guard": options.get("time_effect") != "linear"} | options)
    members = study.features.get_indexer(
        find_names(given, study.features, "feature to condition on")
    )
    tested = np.delete(np.arange(len(study.features)), members)
    published = _published_tests(study, checked.test, members, tested)
    table = moderated_tests(study, checked, members).iloc[tested]
    q_values = stats.false_discovery_control(table["p_value"])
    table = table.assign(q_value=q_values, moderated_p=table["p_value"], **published)
    table.attrs["notes"] = describe_targets(study) + study.describe_replicates()
    return table


def _published_tests(study: Study, test: str, given: np.ndarray, tested: np.ndarray) -> dict:
    tester = Tester(study, test)
    if len(given) >= tester.adjusted.capacity:
        raise InputError(
            f"Conditioning on {len(given)} features leaves no degrees of freedom for a test. "
            f"This study allows {tester.adjusted.capacity - 1} at most."
        )
    found = tester.run(each_given(given, tested))
    log_p = found.log_p()
    return {
        "statistic": found.statistic * np.where(np.isinf(found.df2), found.df1, 1),
        "published_p": np.exp(log_p),
        "log_p": log_p,
        "df1": found.df1,
        "df2": found.df2,
        "status": pd.Categorical.from_codes(
            found.status.astype(int), ["fine", "separated", "failed"]
        ),
    }


def _normal_scores(values: np.ndarray) -> np.ndarray:
    ranks = pd.DataFrame(values.round(10)).rank(axis=1).to_numpy()
    return normal_score(ranks, values.shape[1])


def _observed(weighted: Weighted) -> np.ndarray | None:
    """forms x units: the cells that were measured. Summaries of visits use filled values."""
    gaps = weighted.study.feature_gaps
    if gaps is None or weighted.mixes_rows:
        return None
    return ~gaps.T[weighted.forms.source]


def _with_carriers(effects: Effects, values: np.ndarray, directions: np.ndarray) -> Effects:
    """Give each feature with two values the better of its p-values."""
    high = values == values.max(axis=0)
    two = np.flatnonzero((high | (values == values.min(axis=0))).all(axis=0) & ~high.all(axis=0))
    two = two[np.isfinite(effects.effect[two, 0]) & (effects.p_value[two] < 1)]
    p_value = effects.p_value.copy()
    bound = carrier_p_values(high.T[two], directions[directions.any(axis=1)])
    p_value[two] = np.minimum(p_value[two], bound)
    return replace(effects, p_value=p_value)


def _estimate(weighted: Weighted, step: Step, summary: int, tested: np.ndarray) -> Effects:
    """The effects on one summary of every form. Only forms of one kind can share a variance."""
    design, forms, observed = weighted.study.design, weighted.forms, _observed(weighted)
    width, parts, places = len(weighted.summaries), [], []
    classes = renumber(design.unit_target) if weighted.study.outcome.categorical else None
    for kind in dict.fromkeys(forms.kind):
        own = np.flatnonzero(forms.kind == kind)
        # All first forms are of one kind, and a slice spares a copy of them.
        rows = own * width + summary if own[0] else slice(summary, len(own) * width, width)
        effects = estimate_effects(
            weighted.columns[rows],
            weighted.lengths[rows],
            tested,
            basis=step.basis,
            clusters=design.subjects[design.units],
            observed=None if observed is None else observed[own],
            classes=classes,
            families=weighted.families[own],
            one_assay=weighted.study.recipe.one_assay,
        )
        if not (own[0] or design.repeated or design.within or len(step.given)):
            effects = _with_carriers(effects, weighted.study.values, tested * weighted.precision)
        parts.append(effects)
        places.append(own)
    order = np.argsort(np.concatenate(places))
    joined = {}
    for field in fields(Effects):
        joined[field.name] = np.concatenate([getattr(part, field.name) for part in parts])[order]
    return Effects(**joined)


def _each_summary(weighted: Weighted, given: np.ndarray) -> dict[str, Effects]:
    width = len(weighted.summaries)
    given_forms = np.flatnonzero(np.isin(weighted.forms.source, given))
    held = (given_forms[:, None] * width + np.arange(width)).ravel().tolist()
    found = {}
    for question in weighted.questions:
        step = Step(weighted, question, held)
        for shape, tested in zip(question.shapes, step.left, strict=True):
            for place, summary in enumerate(weighted.summaries if tested.any() else []):
                estimate = partial(_estimate, weighted, step, place)
                effects = estimate(tested)
                if not weighted.study.outcome.categorical:
                    # Far in its tail, the t test holds only if the feature or the target is normal.
                    scores = _normal_scores(tested / np.abs(tested).max())
                    if step.basis.residuals(scores).any():
                        by_rank = estimate(scores).p_value
                        effects = replace(effects, p_value=np.maximum(effects.p_value, by_rank))
                found[summary if shape == LEVEL else shape] = effects
    return found


def _simes(p_values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One p-value from each column of tests, whose `weights` sum to 1 (Simes' rule, weighted)."""
    order = np.argsort(p_values, axis=0)
    return (np.take_along_axis(p_values, order, axis=0) / weights[order].cumsum(axis=0)).min(axis=0)


def _summary_weights(summaries: list[str]) -> np.ndarray:
    is_level = np.array(summaries) == LEVEL
    if is_level.all() or not is_level.any():
        return np.full(len(summaries), 1 / len(summaries))
    return np.where(is_level, LIST_LEVEL_SHARE, (1 - LIST_LEVEL_SHARE) / (len(summaries) - 1))


def moderated_tests(study: Study, options: Options, given: np.ndarray) -> pd.DataFrame:
    """Each feature's strongest effect, and its p-value over all its forms and summaries."""
    weighted = weigh(study.without_copies(), options)
    by_summary = _each_summary(weighted, given)
    if not by_summary:
        raise InputError("The features in `given` determine the target, so no other can add to it.")
    each = list(by_summary.values())
    p_values = np.array([effects.p_value for effects in each])  # summaries x forms
    by_form = _simes(p_values, _summary_weights(list(by_summary)))
    features = np.arange(len(study.features))
    second_forms = slice(len(features), None)
    by_form[second_forms] = by_form[second_forms].clip(min=least_p_under_skew(weighted.study))
    both_forms = by_form[[features, weighted.forms.calmest]]
    p_value = _simes(both_forms, np.array([1 - CALM_SHARE, CALM_SHARE])).clip(max=1)

    evidence = -np.log(np.maximum(p_values, 1e-300))
    form = weighted.forms.strongest(evidence.max(axis=0))
    # Of the summaries with nearly the strongest evidence, the broadest is the easiest to read.
    best = (evidence >= NEARLY * evidence.max(axis=0)).argmax(axis=0)[form]
    effect = np.array([effects.effect for effects in each])[best, form]
    error = np.array([effects.error for effects in each])[best, form]
    df = np.array([effects.df for effects in each])[best, form]
    contrast = np.nan_to_num(np.abs(effect) / np.where(error > 0, error, np.inf)).argmax(axis=1)
    effect = effect[features, contrast]
    dfs = df.round(2)
    margin = special.stdtrit(np.unique(dfs), 0.975)[renumber(dfs)] * error[features, contrast]
    columns = {"effect": effect, "low": effect - margin, "high": effect + margin}
    columns["contrast"] = pd.Categorical.from_codes(contrast, study.outcome.contrasts())
    columns["form"] = pd.Categorical(weighted.forms.kind[form])
    if has_courses(study):
        columns["difference"] = pd.Categorical.from_codes(best, list(by_summary))
    return pd.DataFrame(columns | {"p_value": p_value}, study.features.rename("feature"))


def explained_away(study: Study, features: list[Any], **options: Any) -> pd.DataFrame:
    """The sheet's columns that, once adjusted for, take a feature from p < 0.005 to p > 0.05.

    Such a column may be a confounder, or may be another face of the target, such as its stage.
    """
    found = []
    study = without_extreme_targets(study)
    small, sheet = study.with_features(features), pd.DataFrame()
    if features and study.samples is not None:
        sheet, before = study.samples, independence_test(small, **options)["p_value"]
    for name, cells in sheet.items():
        is_usable = cells.dtype.kind in "iuf" or cells.nunique() <= MOST_CATEGORIES
        if (
            not is_usable
            or cells.nunique() < 2
            or cells.isna().mean() > MOST_GAPS
            or name in small.X
        ):
            continue
        part = small.take(np.flatnonzero(cells.notna()))
        part = replace(part, X=part.X.join(cells), forced=[*part.forced, name])
        try:
            p_values = independence_test(part, **options)["p_value"]
        except InputError:  # the column determines the target
            p_values = pd.Series(1.0, features)
        lost = p_values[(p_values > LOST) & (before < CLEAR)]
        found += [(name, feature, p) for feature, p in lost.items()]
    return pd.DataFrame(found, columns=["column", "feature", "p_value"])
