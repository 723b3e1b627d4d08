"""What a model's file must leave out, since it would describe fewer than five people."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from markersift.core.checks import name_some
from markersift.core.study import Study
from markersift.core.tails import FEWEST_PEOPLE, MOST_LONE
from markersift.core.terms import Coding, Rows, Terms
from markersift.core.training import training_summary
from markersift.core.wording import listed

if TYPE_CHECKING:
    from markersift.core.model import Model

FEWEST_TO_CALL_RARE = 10  # people; among fewer, three or four may be a whole class


def without_small_groups(model: "Model", study: Study) -> "Model":
    """The model as it may be sent on. It is the same object if nothing has to go."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model has no")  # here that is intended
        if levels := _rare_levels(model.terms, study):
            model = _pool_levels(model, study, levels)
        if features := _rare_features(model.terms, study):
            model = _withhold_features(model, study, features)
    return model


def people_of(study: Study) -> np.ndarray:
    """A number for each row's person. Replicates under a forced column are one person's."""
    design = study.design
    return design.subjects if design.replicates is None else design.groups


def people_apart(
    values: np.ndarray, people: np.ndarray, gaps: np.ndarray | None = None
) -> np.ndarray:
    """For rows x columns: how many of the rows' `people` differ from the rest, up to five."""
    # Six people with six values settle it, which spares a look at most columns.
    some = np.unique(people, return_index=True)[1][: 2 * FEWEST_PEOPLE]
    seen = values[some] if gaps is None else np.where(gaps[some], np.nan, values[some])
    steps = np.count_nonzero(np.diff(np.sort(seen, axis=0), axis=0) > 0, axis=0)
    unsettled = np.flatnonzero(steps < FEWEST_PEOPLE)
    counts = np.full(values.shape[1], FEWEST_PEOPLE)
    own_gaps = None if gaps is None else gaps[:, unsettled]
    counts[unsettled] = _count_apart(values[:, unsettled], people, own_gaps)
    return counts


def _count_apart(values: np.ndarray, people: np.ndarray, gaps: np.ndarray | None) -> np.ndarray:
    owners, first_rows, owner_of_row = np.unique(people, return_index=True, return_inverse=True)
    if gaps is not None:
        values = np.where(gaps, np.nan, values)
        shared = np.nanmedian(np.where(gaps.all(axis=0), 0, values), axis=0)
    else:  # a value that all but four people share is the median of any nine
        some = np.sort(values[first_rows[: 2 * FEWEST_PEOPLE - 1]], axis=0)
        shared = some[len(some) // 2]
    differs = (values < shared) | (values > shared)
    if len(owners) < len(people):
        order = np.argsort(owner_of_row, kind="stable")
        starts = np.searchsorted(owner_of_row[order], np.arange(len(owners)))
        differs = np.logical_or.reduceat(differs[order], starts, axis=0)
    return np.count_nonzero(differs, axis=0).clip(max=FEWEST_PEOPLE)


def _rare_features(terms: Terms, study: Study) -> dict[Any, int]:
    """The model's numeric columns that set under five people apart, with their number."""
    sources = terms.coding.sources(terms.forced + terms.features)
    numeric = [name for name in sources if name not in terms.coding.levels]
    values, gaps = Coding().encode(study.X, numeric), study.gaps(numeric)
    people = people_apart(values, people_of(study), gaps)
    return {numeric[place]: int(people[place]) for place in np.flatnonzero(people < FEWEST_PEOPLE)}


def _rare_levels(terms: Terms, study: Study) -> dict[Any, list[Any]]:
    """For each text column that has any, its categories of under five people."""
    found, people = {}, pd.Series(people_of(study))
    for name, levels in terms.coding.levels.items():
        counts = people.groupby(study.X[name].to_numpy(dtype=object)).nunique()
        if rare := [level for level in levels if counts.get(level, 0) < FEWEST_PEOPLE]:
            found[name] = rare
    return found


def _pool_levels(model: "Model", study: Study, rare: dict[Any, list[Any]]) -> "Model":
    """The same model for everyone else, in terms that do not name the `rare` categories."""
    terms = model.terms
    levels = dict(terms.coding.levels)
    for name, too_few in rare.items():
        levels[name] = [level for level in levels[name] if level not in too_few]
    pooled = terms.recoded(replace(terms.coding, levels=levels, pooled=list(rare)), study)

    # The reference may have gone, so the weights are found again from the scores that they give.
    rows = Rows.of(study)
    recodes_features = pooled.column_variables != terms.column_variables
    if recodes_features:
        before, after = terms.matrix(rows), pooled.matrix(rows)
    else:
        before, after = terms.adjustment(rows), pooled.adjustment(rows)
    changed, unchanged = np.split(model.weights, [before.shape[1]])
    is_rare = np.any([study.X[name].isin(own) for name, own in rare.items()], axis=0)
    others = ~is_rare[study.design.units]
    if np.linalg.matrix_rank(after[others]) < np.linalg.matrix_rank(after):
        others[:] = True  # too few are left, so each weight is an average over all
    refitted = np.linalg.lstsq(after[others], before[others] @ changed)[0]
    model = replace(model, terms=pooled, weights=np.vstack([refitted, unchanged]))
    sentence = (
        f"The saved model leaves out the categories of {listed(rare)} that have fewer than five "
        "people, and predicts those as the first category that is left."
    )
    return replace(
        model,
        recipe=model.recipe.without_sites([level for own in rare.values() for level in own]),
        training=training_summary(model, study),
        withheld=[sentence],
    )


def _withhold_features(model: "Model", study: Study, rare: dict[Any, int]) -> "Model":
    """A rare feature's mean gives its carriers' values away, and its weight their outcome."""
    terms = model.terms
    sources = [set(terms.coding.sources([variable])) for variable in terms.column_variables]
    training = {name: np.array(model.training[name]) for name in ("mean", "sd", "effect", "se")}
    is_rare = np.array([name in rare for name in model.features], dtype=bool)
    training["mean"][is_rare] = training["sd"][is_rare] = np.nan
    is_rare_term = np.array([not names.isdisjoint(rare) for names in sources], dtype=bool)
    training["effect"][is_rare_term] = training["se"][is_rare_term] = np.nan

    may_be_a_class = len(np.unique(people_of(study))) < FEWEST_TO_CALL_RARE
    lost = [name for name, people in rare.items() if people <= MOST_LONE or not may_be_a_class]
    is_lost_term = [name in lost for name in terms.adjustment_names]
    is_lost_term += [not names.isdisjoint(lost) for names in sources]
    weights = np.where(np.array(is_lost_term)[:, None], 0, model.weights)
    # Everyone else has the commonest value, whose part moves into the intercept.
    dropped = terms.matrix(Rows.of(study)) @ (model.weights - weights)
    weights[0] += np.median(dropped, axis=0)

    commonest = {name: float(study.X[name].median()) for name in rare}
    columns = enumerate(model.features + model.forced)
    unweighted = [[place, commonest[name]] for place, name in columns if name in lost]
    withheld = list(model.withheld)
    if lost:
        withheld.append(
            f"The saved model gives no weight to {listed(lost)}, which fewer than five people "
            "show. save(path, whole=True) keeps all; share that file only as you would share the "
            "data."
        )
    return replace(
        model,
        weights=weights,
        recipe=model.recipe.without_means(commonest),
        training=model.training | training | {"unweighted": unweighted},
        withheld=withheld,
    )


def warn_of_carriers(model: "Model", table: pd.DataFrame) -> None:
    """Name the new samples that show a feature whose weight the model's file left out."""
    for place, commonest in model.training.get("unweighted", []):
        name = (model.features + model.forced)[place]
        carriers = table.index[table[name] != commonest]
        if len(carriers):
            warnings.warn(
                f"{name} was too rare in training for its weight to be saved. The samples that "
                f"show it are predicted as if they did not: {name_some(carriers)}.",
                stacklevel=2,
            )
