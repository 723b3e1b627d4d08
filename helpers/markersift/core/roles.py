"""From a table, a target and roles, as a caller gives them, to a checked Study."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from markersift.core import twins
from markersift.core.checks import (
    InputError,
    as_table,
    find_name,
    find_names,
    name_some,
    per_sample,
    without_columns,
)
from markersift.core.outcomes import KINDS
from markersift.core.study import Study

FEWEST_BLOCKS, LARGEST_BLOCK = 6, 5  # a forced column with many matched sets is a block
MOSTLY_MATCHED = 0.8  # of such sets hold every class; some may have lost a member
LEAST_PAIRED = 1 / 3  # the share of blocks in which a class must vary, if it does in any
VISITS_LEVEL = 0.01  # the risk of refusing replicates whose number varies at random


def as_study(
    X: Any,
    y: Any = None,
    *,
    time: Any = None,
    subject: Any = None,
    block: Any = None,
    event: Any = None,
    forced: Any = (),
    kind: str = "auto",
    reference: Any = None,
    time_effect: str = "auto",
    keep: Any = (),
) -> Study:
    """Align and check the arguments that all selectors share.

    Parameters
    ----------
    X : DataFrame or array of samples x features, or a Study
        A Study brings its own target and roles.
    y, time, subject, block, event : a value for each sample, or the name of a column of `X`
        A study is longitudinal if a subject has several rows. A block is a matched pair or a
        litter. With `event`, `y` is the time of follow-up.
    forced : column names
        Always in the model, such as batch or age. They may be categorical.
    kind : {"auto", "classes", "numeric"}
        Text, Boolean, categorical and two-valued targets are classes. 3 to 10 whole numbers could
        be either, so there you must say.
    reference : a class
        Effects are stated against it. By default it is a control by its name, or the first.
    time_effect : {"auto", "linear"}
        A trend through the time points, or one slope.
    keep : column names
        Candidates that match the target perfectly, and yet are real measurements.
    """
    roles = {"y": y, "time": time, "subject": subject, "block": block, "event": event}
    given = {role: values for role, values in roles.items() if values is not None}
    study = X if isinstance(X, Study) else _from_table(as_table(X), given)
    if given and study is X:
        raise InputError(f"A Study has its own {', '.join(given)}. Pass it alone, or pass study.X.")
    if study.y is None:
        raise InputError("There is no target. Pass `y`, or give load_study a `target`.")
    settings = {
        "kind": find_name(kind, ["auto", *KINDS], "kind"),
        "time_effect": find_name(time_effect, ["auto", "linear"], "time_effect"),
        "reference": "auto" if reference is None else reference,
    }
    changes: dict[str, Any] = {
        name: value
        for name, value in settings.items()
        if value not in ("auto", getattr(study, name))
    }
    for name, wanted in {"forced": forced, "keep": keep}.items():
        if names := _new_columns(wanted, study, name, given):
            changes[name] = [*getattr(study, name), *names]
    if not changes and study is X and "design" in vars(study):
        return study  # checked already, or a fold of a study that was
    study = _forced_pairs_as_blocks(replace(study, **changes))
    _check(study)
    return study


def _from_table(X: pd.DataFrame, given: dict[str, Any]) -> Study:
    found = {role: per_sample(values, X, role) for role, values in given.items()}
    roles: dict[str, Any] = {
        role: cells if cells.name is not None else cells.rename(role)
        for role, (cells, _) in found.items()
    }
    used = list(dict.fromkeys(name for _, names in found.values() for name in names))
    namesakes = tuple(
        cells.name
        for cells in roles.values()
        if cells.name in X.columns and X[cells.name].tolist() != cells.tolist()
    )
    return Study(X=without_columns(X, used), namesakes=namesakes, **roles)


def _new_columns(wanted: Any, study: Study, option: str, given: dict[str, Any]) -> list[Any]:
    if wanted is None or (pd.api.types.is_list_like(wanted) and not len(wanted)):
        return []
    roles = [getattr(study, role).name for role in given]
    names = find_names(wanted, dict.fromkeys([*study.X.columns, *roles]), f"`{option}` column")
    if study.y.name in names and study.y.name not in study.X.columns:
        raise InputError(f"The target {study.y.name!r} cannot also be in `{option}`.")
    return [
        name for name in names if name in study.X.columns and name not in getattr(study, option)
    ]


def _forced_pairs_as_blocks(study: Study) -> Study:
    """A coefficient for each pair cannot be learned from its two rows, or used for a new pair."""
    for name in study.forced if study.block is None else ():
        cells = study.X[name]
        owners = np.arange(len(cells)) if study.subject is None else study.subject.to_numpy()
        groups = pd.DataFrame({"owner": owners, "y": study.y.to_numpy()}).groupby(cells.to_numpy())
        sizes = groups["owner"].nunique()
        if len(sizes) < FEWEST_BLOCKS or not 1 < sizes.median() <= LARGEST_BLOCK:
            continue
        # Small batches stay forced, and numbers may be ages, unless each holds matched classes.
        is_matched = (groups["y"].nunique() == study.y.nunique()).mean() > MOSTLY_MATCHED
        is_pairs = cells.dtype.kind not in "iuf" and sizes.median() == 2
        if (is_matched or is_pairs) and cells.notna().all():
            return replace(
                study,
                X=without_columns(study.X, [name]),
                block=cells,
                forced=[other for other in study.forced if other != name],
                cautions=[*study.cautions, f"The forced column {name} is taken as matched sets."],
            )
    return study


def _check_follow_up(study: Study) -> None:
    design = study.design
    if study.outcome.kind != "survival":
        raise InputError(f"With an event the target is a survival time. Drop kind={study.kind!r}.")
    if design.follows_rows:
        raise InputError("The follow-up time and the event must be the same in a subject's rows.")
    ended_early = design.target[:, 0].min() < design.times.max()
    if design.repeated and ended_early and study.recipe.until is None:
        raise InputError(
            "Subjects who live longer have more visits, which would give their outcome away. Keep "
            "the visits up to one time, and the subjects still followed then, with both times in "
            "one unit; load_study(..., until=) does that."
        )
    if design.repeated and np.ptp(design.times) == 0 and study.recipe.until is None:
        check_number_of_visits(pd.Series(design.target[:, 0]), pd.Series(design.subjects))


def check_number_of_visits(follow_up: pd.Series, subject: pd.Series) -> None:
    """Refuse rows with no time that must be visits, since their number goes with the follow-up."""
    by_subject = follow_up.groupby(subject.to_numpy())
    visits, lengths = by_subject.size().rank(), by_subject.first().rank()
    df = len(visits) - 2
    if df < 1 or visits.nunique() == 1 or lengths.nunique() == 1:
        return
    unexplained = max(1 - visits.corr(lengths) ** 2, 0)
    p_value = special.betainc(df / 2, 0.5, unexplained)  # of Spearman's correlation
    if p_value < VISITS_LEVEL:
        raise InputError(
            "The number of a subject's rows goes with the follow-up, as "
            "that of visits does, which would give the outcome away. Name the visits' column "
            "with `time`, and set `until` in load_study, the last time whose visits may be used. "
            "Or keep only each subject's first visit."
        )


def _check_pairing(study: Study) -> None:
    """Only blocks with several classes would be compared. A few such are likelier a slip."""
    role = "block" if study.design.blocked else "subject"
    varies = study.y.groupby(getattr(study, role).to_numpy()).nunique() > 1
    if varies.mean() < LEAST_PAIRED:
        raise InputError(
            f"The class {study.y.name!r} changes within {role} {name_some(varies.index[varies])}, "
            f"and in none of the other {(~varies).sum()}. Correct the labels, or keep one class "
            f"for each {role}; or keep only those with several, to compare within them."
        )


def _check(study: Study) -> None:
    if not len(study.features):
        raise InputError("X has no candidate features besides the target and the design columns.")
    if study.y.nunique() < 2:
        raise InputError(
            f"The target {study.y.name!r} is {name_some(study.y.unique())} in every sample; "
            "there is nothing to explain."
        )
    outcome, design = study.outcome, study.design
    if study.event is not None:
        _check_follow_up(study)
    for target in design.target.reshape(len(design.target), -1).T:
        if np.ptp(target) == 0:
            continue
        found = twins.copies_of_target(study.numbers, target, categorical=outcome.categorical)
        if names := [study.features[at] for at in found if study.features[at] not in study.keep]:
            raise InputError(
                f"Column {name_some(names)} of X matches the target exactly. If it is the target "
                f"itself, remove it or pass y={names[0]!r}. If it is a real, perfect marker, pass "
                f"keep={names[:5]!r}."
            )
    if outcome.categorical and design.within:
        _check_pairing(study)
    if outcome.categorical:
        members = pd.Series(design.subjects).groupby(study.y.to_numpy()).nunique()
        if len(lone := members.index[members < 2]):
            raise InputError(
                f"The target {outcome.name!r} is read as classes, and {name_some(lone)} has one "
                "subject only. Merge or remove such classes, or give the target as numbers."
            )
