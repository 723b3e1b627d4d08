"""Batches, sites and pooled studies that go with the target, and would pass for markers.

They are never adjusted for unasked, since a disease stage can look the same in the data.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from markersift.core.checks import InputError, name_some
from markersift.core.structure import MOST_NUMBERED_CLASSES
from markersift.core.study import Study
from markersift.data.dataset import Preparation
from markersift.data.names import as_ids, is_source, means
from markersift.data.questions.association import Target

AnyStudy = TypeVar("AnyStudy", bound=Study)

# The most that a randomised study risks being asked. All its groupings share this level.
LEVEL = 0.05
# Where no feature is seen to differ, only an imbalance that chance hardly gives is worth asking.
LEVEL_WITHOUT_DIFFERENCES = 0.001
# Labels that mostly stand alone are ids, and each of them holds one value of any target.
SMALLEST_GROUP = 2
# A candidate coded 1, 2, 3 may be a grouping if it is an exception, and not one of many genotypes.
RARE_CODING = 0.1


def numbered_groups_as_labels(study: AnyStudy, record: Preparation) -> AnyStudy:
    """Read a forced column of 1, 2, 3 as labels if most features differ between its groups.

    One slope through the numbers would leave most of those differences in.
    """
    for name, cells in study.X[study.forced].select_dtypes("number").items():
        if cells.nunique() <= 2 or not _could_be_groups(cells):
            continue
        others = [other for other in study.forced if other != name]
        unadjusted = replace(study, X=study.X.drop(columns=name), forced=others)
        if Target.of(unadjusted).differences_between(cells).in_most():
            record.name("Forced numbers read as the labels of groups", [name])
            study = replace(study, X=study.X.assign(**{name: as_ids(cells)}))
    return study


def ask_about_groupings(
    study: Study,
    unused: pd.DataFrame,
    numbered: pd.DataFrame,
    *,
    named: Collection[str],
    ignore: list[str],
    record: Preparation,
) -> None:
    """Ask once about all the groupings that go with the target; caution for the `named` ones.

    `unused` are the columns with no role, and `numbered` the candidates that hold whole numbers.
    """
    target = Target.of(study)
    _refuse_forced_confounding(target, ignore)
    numbered = numbered[[name for name in numbered if name not in named and name not in unused]]
    if numbered.shape[1] <= RARE_CODING * len(study.features):
        unused = unused.join(numbered)
    groupings = unused[[name for name, cells in unused.items() if _could_be_groups(cells)]]
    found = _going_with_target(groupings, target)
    if suspects := [name for name in found if name not in named]:
        raise InputError(_question(suspects, groupings, target, named, ignore))
    for name in found:
        record.cautions.append(f"{name} goes with {study.y.name}, and was not adjusted for.")


def _could_be_groups(cells: pd.Series) -> bool:
    if means(cells.name, "intervention", "time"):  # the experiment varied these to move the target
        return False
    sizes = cells.value_counts()
    if len(sizes) < 2 or sizes.mean() < SMALLEST_GROUP:
        return False
    if cells.dtype.kind not in "iuf" or is_source(cells):
        return True
    return len(sizes) <= MOST_NUMBERED_CLASSES and bool((sizes.index % 1 == 0).all())


def _fixes_target(labels: pd.Series, target: Target) -> bool:
    """Whether each group has several subjects, and all of them have one value of the target."""
    rows = pd.DataFrame({"label": labels, "set": target.sets, "y": target.study.y}).dropna()
    groups = rows.groupby("label")
    if min(groups.ngroups, rows["y"].nunique()) < 2:
        return False
    if groups["set"].nunique().mean() < SMALLEST_GROUP:
        return False
    return bool((groups["y"].nunique() == 1).all())


def _refuse_forced_confounding(target: Target, ignore: list[str]) -> None:
    study = target.study
    for name, cells in study.X[study.forced].items():
        if is_source(cells) and name not in ignore and _fixes_target(cells, target):
            raise InputError(
                f"Each {name!r} holds only one value of {study.y.name!r}, so no analysis can tell "
                f"the two apart. Only if {name!r} is not technical, give it no other role and "
                f"go on with ignore={[*ignore, name]}."
            )


def _going_with_target(groupings: pd.DataFrame, target: Target) -> list[str]:
    """The sources of samples, and the groupings that act like one, that go with the target."""
    sources = [name for name, cells in groupings.items() if is_source(cells)]
    p_values = {name: target.p_of_groups(cells) for name, cells in groupings.items()}
    if min(p_values.values(), default=1) >= LEVEL:  # the features need no look
        return []
    differences = {name: target.differences_between(cells) for name, cells in groupings.items()}
    suspects = [name for name in groupings if name in sources or differences[name].in_most()]
    found = []
    for name in suspects:
        # Where the groups fix the target, their differences cannot be seen apart from its own.
        may_matter = differences[name].in_some() or _fixes_target(groupings[name], target)
        level = LEVEL if may_matter else LEVEL_WITHOUT_DIFFERENCES
        if p_values[name] < level / len(suspects):
            found.append(name)
    return found


def _plan(
    suspects: list[str], groupings: pd.DataFrame, target: Target, named: Collection[str]
) -> tuple[list[str], list[str], list[str]]:
    """All the columns to ask about; those of them to force; and those that cannot be forced."""
    asked: list[str] = []
    to_force, inseparable = [], []
    while suspects:
        asked += suspects
        # Forcing a column loses the samples that lack it, and a fine grouping covers a coarse one.
        suspects.sort(key=lambda name: (groupings[name].isna().sum(), -groupings[name].nunique()))
        for name in suspects:
            adjusted = target.adjusted_for(groupings[name])
            if _fixes_target(groupings[name], target) or adjusted.is_explained():
                inseparable.append(name)
            elif not target.is_adjusted_for(groupings[name]):
                to_force.append(name)
                target = adjusted
        # Adjusting for one grouping can uncover another, which would be a second question.
        found = _going_with_target(groupings.drop(columns=to_force), target)
        suspects = [name for name in found if name not in named and name not in asked]
    return asked, to_force, inseparable


def _question(
    suspects: list[str],
    groupings: pd.DataFrame,
    target: Target,
    named: Collection[str],
    ignore: list[str],
) -> str:
    """The message. Its answers repeat what the user has set, so that they work as typed."""
    asked, to_force, inseparable = _plan(suspects, groupings, target, named)
    outcome, sentences = repr(target.study.y.name), []
    if separable := [name for name in asked if name not in inseparable]:
        shown = name_some(separable, len(separable))
        if len(separable) == 1:
            sentences.append(f"Column {shown} goes with {outcome}, so its effects")
        else:
            sentences.append(f"Each of the columns {shown} goes with {outcome}, so their effects")
        sentences.append("would pass for markers.")
    if inseparable:
        shown = name_some(inseparable, len(inseparable))
        sentences.append(
            f"The groups of {shown} fix the value of {outcome}, so no analysis can tell the two "
            "apart. Go on only if those groups are not technical."
        )
    without = f"ignore={[*ignore, *asked]}"
    if not to_force:
        return " ".join([*sentences, f"To do so, set {without}."])
    adjusted = f"forced={[*target.study.forced, *to_force]}"
    if inseparable:
        adjusted += f", ignore={[*ignore, *inseparable]}"
    return " ".join([*sentences, f"Adjust with {adjusted}, or go on without: {without}."])
