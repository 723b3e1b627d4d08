"""The paper's experiments: many random target genes, and time against the number of features."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from time import process_time
from timeit import timeit
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import (
    InputError,
    as_table,
    check_number,
    find_names,
    finite_matrix,
    per_sample,
)
from markersift.core.structure import MOST_NUMBERED_CLASSES
from markersift.core.study import Study
from markersift.evidence.paired import paired_permutation_test, wins_test
from markersift.evidence.parallel import map_tasks
from markersift.temporal.evaluation.comparison import Comparison, compare_temporal, published_models
from markersift.temporal.options import fitting_tests, open_study
from markersift.temporal.rivals.lasso import lasso_models, rival_name


def _compare_one(X: pd.DataFrame, options: dict[str, Any], case: tuple[Any, list]) -> pd.DataFrame:
    target, columns = case
    start = process_time()
    table = compare_temporal(X[columns], X[target], **options).to_frame()
    return table.assign(seconds=process_time() - start)


def compare_targets(
    X: Any,
    *,
    time: Any = None,
    subject: Any = None,
    forced: Any = (),
    targets: int = 20,
    predictors: int | None = 2000,
    seed: int = 0,
    jobs: int = 1,
    **options: Any,
) -> pd.DataFrame:
    """Run `compare_temporal` for random target genes, each on its own random predictors.

    Parameters
    ----------
    targets : int
        How many features serve as the target in turn. Features with 10 or fewer distinct values
        never do.
    predictors : int or None
        How many of the other features each target gets; None means all.
    **options
        `protocol`, `methods`, `test` and the rest, for `compare_temporal`. The draws depend on
        `seed` alone, so calls with other options can be compared pair by pair.

    Returns
    -------
    DataFrame
        The comparisons' tables, by target and method, with each whole comparison's CPU `seconds`.
    """
    if isinstance(X, Study):
        X, time, subject, forced = X.X, X.time, X.subject, X.forced
    X = as_table(X)
    check_number("seed", seed, 0, whole=True)
    forced = find_names(forced, X.columns, "forced column")
    features = X.columns.drop(forced)
    for role, values in {"time": time, "subject": subject}.items():
        if values is not None:
            options[role], used = per_sample(values, X, role)
            features = features.drop(used, errors="ignore")
    steps = np.diff(np.sort(finite_matrix(X[features]), axis=0), axis=0)
    varied = features[np.count_nonzero(steps, axis=0) >= MOST_NUMBERED_CLASSES]
    if not len(varied):
        raise InputError("No feature has more than 10 distinct values, so none can be a target.")
    check_number("targets", targets, 1, len(varied), whole=True)
    if predictors is not None:
        check_number("predictors", predictors, 1, whole=True)
    rng, cases = np.random.default_rng(seed), {}
    for target in varied[rng.permutation(len(varied))[:targets]]:
        others = features.drop(target)
        cases[target] = [*others[np.sort(rng.permutation(len(others))[:predictors])], *forced]
    task = partial(_compare_one, X, options | {"forced": forced, "seed": seed})
    tables = map_tasks(task, list(cases.items()), jobs=jobs, label="targets")
    return pd.concat(tables, keys=list(cases), names=["target"])


def across_studies(
    compare: Callable[..., Comparison | pd.DataFrame],
    studies: Mapping[str, Mapping[str, Any]],
    **options: Any,
) -> pd.DataFrame:
    """Stack the tables of `compare_temporal` or `compare_targets` for each study's arguments."""
    tables = {}
    for name, arguments in studies.items():
        found = compare(**arguments, **options)
        if isinstance(found, Comparison):
            found = found.to_frame().assign(metric=found.metric, model=found.labels)
        tables[name] = found
    return pd.concat(tables, names=["study"])


def head_to_head(first: pd.Series, second: pd.Series) -> pd.Series:
    """Compare two methods' errors on the same cases, as in the paper's Table 3.

    `difference` is the mean of first minus second, and `p_difference` its paired permutation
    t-test. `wins` counts the cases where the first is lower; `p_wins` is the one-sided z-test.
    """
    gaps = first - second
    wins, losses = int((gaps < 0).sum()), int((gaps > 0).sum())
    summary = {
        "difference": gaps.mean(),
        "sd": gaps.std(),
        "p_difference": paired_permutation_test(gaps, 0),
        "wins": wins,
        "losses": losses,
        "p_wins": wins_test(wins, losses),
    }
    return pd.Series(summary)


def time_methods(
    X: Any,
    y: Any = None,
    *,
    tests: Any = None,
    sizes: Sequence[int] = (250, 500, 1000, 2000),
    **options: Any,
) -> pd.DataFrame:
    """CPU seconds against the number of random features, as in the paper's Figure 2a.

    There is a column for the published search over its six settings with each of `tests` (by
    default all that fit the study), and one for the lasso's whole path. Time is linear. Sizes
    beyond the table's are cut to it.
    """
    study, checked = open_study(X, y, **options | {"time_effect": "linear", "guard": False})
    tests = find_names(tests, fitting_tests(study), "fitting test") or fitting_tests(study)
    order = np.random.default_rng(checked.seed).permutation(len(study.features))
    for size in sizes:
        check_number("each size", size, 1, whole=True)
    runs: dict[str, Callable[[Study], object]] = {}
    for test in tests:
        grid = [
            replace(checked, test=test, alpha=a, max_k=k) for a in (0.05, 0.1) for k in (3, 4, 5)
        ]
        runs[f"SES, {test}"] = partial(published_models, grid=grid)
    runs[rival_name(study)], seconds = lasso_models, []
    for size in [1, *sizes]:  # the first round loads the compiled code
        part = study.with_features(study.features[np.sort(order[:size])])
        times = {
            n: timeit(partial(run, part), timer=process_time, number=1) for n, run in runs.items()
        }
        seconds.append({"features": len(part.features)} | times)
    return pd.DataFrame(seconds[1:]).drop_duplicates("features").set_index("features")
