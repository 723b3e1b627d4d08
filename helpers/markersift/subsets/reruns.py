"""FARMS run again and again: from other starts, on resamples, and in folds."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import InputError, check_number
from markersift.core.model import Model, fit_model
from markersift.core.study import Study
from markersift.core.terms import Terms
from markersift.evidence import crossvalidation
from markersift.evidence.parallel import map_tasks
from markersift.evidence.permutation import permutation_p_value, permuted_targets
from markersift.evidence.stability import Choice, frequencies, resampled_choices, set_frequencies
from markersift.subsets.candidates import Products, offered_products
from markersift.subsets.criteria import describe
from markersift.subsets.options import FarmsOptions, prepare
from markersift.subsets.problem import SubsetProblem, make_problem
from markersift.subsets.result import fit_subset
from markersift.subsets.run import run_search


def _prepare(X: Any, y: Any, arguments: dict[str, Any]) -> tuple[Study, Products, FarmsOptions]:
    study, options = prepare(X, y, **arguments)
    if options.log_file is not None:
        raise InputError("log_file records a single run. Give it to `farms`.")
    return study, offered_products(study, options.squares, options.interactions), options


def _summary(problem: SubsetProblem, options: FarmsOptions) -> dict[str, Any]:
    problem.losses.clear()  # so that one timed run does not help the next
    began = time.perf_counter()
    run = run_search(problem, options)
    seconds, model = time.perf_counter() - began, run.models[-1]
    criteria = describe(problem, model, options.gamma)
    return {
        "selected": tuple(problem.named(model)),
        "size": len(model) + len(problem.study.forced),
        **{name: criteria[name] for name in ("ebic", "bic", "r2")},
        "iterations": len(run.models) - 1,
        "seconds": seconds,
        "stopped": run.stopped,
    }


def _runs(X: Any, y: Any, arguments: dict, changes: list[dict], jobs: int) -> pd.DataFrame:
    """A run for each change of the options, with a seed of its own."""
    study, products, options = _prepare(X, y, arguments)
    rng = np.random.default_rng(options.seed)
    problem = make_problem(study, products, guard=options.guard)
    varied = [replace(options, seed=int(rng.integers(2**32)), **change) for change in changes]
    _summary(problem, replace(options, time_limit=None, start_size=0))  # loads the kernels, untimed
    runs = map_tasks(partial(_summary, problem), varied, jobs=jobs, label="runs")
    return pd.DataFrame([change | run for change, run in zip(changes, runs, strict=True)])


def tally_models(runs: pd.DataFrame, by: str = "bic") -> pd.DataFrame:
    """The distinct final models among the rows of `robustness_grid`, the lowest `by` first."""
    counts = Counter(runs["selected"])
    models = runs.drop_duplicates("selected")[["selected", "size", "ebic", "bic", "r2"]]
    models.insert(0, "runs", [counts[selected] for selected in models["selected"]])
    models.insert(1, "share", models["runs"] / len(runs))
    return models.sort_values(by, ignore_index=True)


def restarts(
    X: Any, y: Any = None, *, count: int = 20, jobs: int = 1, **options: Any
) -> pd.DataFrame:
    """The distinct models that `farms(X, y, **options)` reaches from `count` random starts."""
    check_number("count", count, 1, whole=True)
    by_ebic = options.get("criterion", "ebic").lower() == "ebic"
    return tally_models(_runs(X, y, options, [{}] * count, jobs), "ebic" if by_ebic else "bic")


def robustness_grid(
    X: Any, y: Any = None, *, sizes: Any = range(2, 22), jobs: int = 1, **options: Any
) -> pd.DataFrame:
    """Run FARMS once for each starting size and group size in `sizes`: the paper's Figure 3.

    The published search and BIC are used unless `options` say otherwise. Returns a row per run.
    The runs share one Gram matrix, which their `seconds` leave out.
    """
    if not (cells := [{"start_size": a, "group_size": b} for a in sizes for b in sizes]):
        raise InputError("sizes is empty. Give the sizes to try, such as range(2, 22).")
    return _runs(X, y, {"search": "published", "criterion": "bic"} | options, cells, jobs)


def _choose(products: Products, options: FarmsOptions, study: Study) -> Choice:
    problem = make_problem(study, products, guard=options.guard)
    return {name: [name] for name in problem.named(run_search(problem, options).models[-1])}


def inclusion_frequencies(
    X: Any, y: Any = None, *, draws: int = 100, share: Any = None, jobs: int = 1, **options: Any
) -> pd.Series:
    """How often `farms(X, y, **options)` selects each variable in bootstrap samples, highest first.

    Repeated rows make chance patterns look real, so bootstrap models are larger than the
    original. With `share`, that share of the subjects is drawn without replacement instead. With
    `equivalents=fit.equivalents`, each variable of that fit is counted together with its own.
    """
    check_number("draws", draws, 1, whole=True)
    check_number("share", 1 if share is None else share, 0.1, 1)
    equivalents = options.pop("equivalents", {})
    study, products, checked = _prepare(X, y, options)
    select, seed = partial(_choose, products, checked), checked.seed
    choices = resampled_choices(study, select, draws=draws, share=share, seed=seed, jobs=jobs)
    found = frequencies(choices, [*study.features, *products])
    found.update(set_frequencies(choices, equivalents))
    return found.sort_values(ascending=False, kind="stable").rename_axis("variable")


def permutation_test(X: Any, y: Any = None, *, permutations: int = 199, **options: Any) -> float:
    """The p-value that any candidate explains more of `y` than the best does of a permuted `y`."""
    check_number("permutations", permutations, 19, whole=True)
    study, products, checked = _prepare(X, y, options)
    rng = np.random.default_rng(checked.seed)
    # A form that was chosen for its match with the target would beat the permuted targets.
    problem = make_problem(study, products, guard=checked.guard, by_target=False)
    study = problem.study
    adjustment = problem.basis.terms.T
    targets = [problem.target, *permuted_targets(study, permutations, rng)]
    responses = np.array([study.outcome.response(each, adjustment)[:, 0] for each in targets])
    problem.basis.project_out(responses)
    best = np.abs(problem.z @ responses.T).max(axis=0, initial=0)
    return permutation_p_value(best[0], best[1:])


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """How well the whole search predicts samples that it has not seen.

    `r2` is 1 - (held-out squared error) / (that of the training mean); for a logistic model the
    errors are those of the probabilities. `forced_r2` is the same for the forced variables alone.
    For survival they are deviances. `score` is the squared error, percent correct or C-index, and
    `held_out` has the predictions of "FARMS", "forced" and "mean".
    """

    r2: float
    forced_r2: float
    mean_size: float
    score: float
    held_out: dict[str, crossvalidation.HeldOut]


def _select(products: Products, options: FarmsOptions, study: Study) -> Model:
    problem = make_problem(study, products, guard=options.guard)
    return fit_subset(problem, run_search(problem, options).models[-1])


def _mean(study: Study) -> Model:
    return fit_model(study, replace(Terms.learn(study), forced=[], changing=[], forced_forms=None))


def cross_validate(
    X: Any, y: Any = None, *, folds: int = 10, repeats: int = 1, jobs: int = 1, **options: Any
) -> CrossValidation:
    """Cross-validate `farms(X, y, **options)`, selecting afresh in every training set."""
    study, products, checked = _prepare(X, y, options)
    select = partial(_select, products, checked)
    selectors: Any = {"FARMS": select, "forced": crossvalidation.baseline, "mean": _mean}
    held_out = crossvalidation.cross_validate(
        study, selectors, folds=folds, repeats=repeats, seed=checked.seed, jobs=jobs, final=True
    )
    selected, forced, mean = (float(each.smooth_losses.mean()) for each in held_out.values())
    size = np.mean([len(used[0]) for used in held_out["FARMS"].features]) + len(study.forced)
    score = float(study.outcome.in_metric(held_out["FARMS"].losses.mean()))
    # Folds with one event each can leave nothing to explain.
    r2, forced_r2 = (1 - error / mean if mean else 0.0 for error in (selected, forced))
    return CrossValidation(r2, forced_r2, float(size), score, held_out)
