"""FARMS and its rivals: a table and an outcome in, a selected model out."""

import time
from typing import Any

from markersift.core.checks import InputError, find_name
from markersift.subsets.candidates import offered_products
from markersift.subsets.options import DIRECTIONS, prepare
from markersift.subsets.problem import make_problem
from markersift.subsets.result import SubsetFit
from markersift.subsets.run import run_search

REFERENCE = (
    "Perez-Alvarez S, Gómez G, Brander C (2015). FARMS: a new algorithm for variable selection. "
    "BioMed Research International 2015:319797. doi:10.1155/2015/319797."
)


def farms(X: Any, y: Any = None, **options: Any) -> SubsetFit:
    """Select a regression model by forward and all-subsets steps (FARMS).

    The variables outside the model are cut into groups. The best subset of the model plus each
    group is found, and the best of those replaces the model until none is better
    (Perez-Alvarez, Gomez and Brander 2015, doi:10.1155/2015/319797). The paper's method is
    ``criterion="bic", search="published"``; the defaults depart from it in both.

    Parameters
    ----------
    X, y
        A Study or Cohort alone. Or samples x variables with no gaps, where a text column enters
        or leaves as a whole; and a value per sample, or the name of a column.
    forced, event, subject, block, time, reference, keep
        As in `ses`. With `event`, `y` is the time of follow-up and the model is Cox's.
    criterion, group_criterion : default "ebic", and the same
        They compare the groups' winners, and pick the winner within a group: "ebic", "bic" or
        "aic"; for a linear model also "cp", "adj_r2", and with a size "r2" or "rss".
    search : default "fast"
        "published" is the paper's exact step. "fast" makes single changes, a tabu search, and
        that step for the weakest variables and most promising groups; it always ends promptly.
    start, start_size, group_size : default None, 10 and 8
        The starting variables, which the search may drop, or how many to draw at random; and how
        many variables are offered at a time.
    max_size, size
        At most, or exactly, this many variables, forced ones included. The default cap is
        n / log n, and no model has more than n - 3 columns.
    family : "auto", "gaussian" or "logistic"
        "auto" is logistic if `y` has two values. It fits a Cohort's bounded viral loads as
        censored; "gaussian" and the published search put a value in the place of each bound.
    squares, interactions
        Also offer squares ("a^2") and products ("a x b"), which enter only with their main
        effects: True for all columns, or a list of columns; `interactions` also takes pairs.
    guard : default True
        With "ebic" and no `size`, refuse what rests on a few extreme outcomes, on repeated
        subjects, or on a fit that chance would match in so few samples. Lone extreme values are
        drawn in, and a skewed variable enters as its log if that suits `y` better.
    gamma, sigma2 : default 1, and the variance that the model with every column leaves
        EBIC is BIC + 2 gamma log C(p, k) (Chen and Chen 2008); the noise variance for Cp.
    time_limit
        Seconds after which the best model so far is returned. Without it an exact search stops
        after a fixed quota of work, some seconds' worth; ``math.inf`` lets it run on.
    log_file
        Write the iteration log here as the run goes, separated by tabs.
    seed : default 0
        Seeds the starting model, the groups and the tabu search.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 40))
    >>> farms(X, X[:, 3] - X[:, 7] + rng.normal(size=100)).selected
    [3, 7]
    """
    began = time.perf_counter()
    study, checked = prepare(X, y, **options)
    products = offered_products(study, checked.squares, checked.interactions)
    problem = make_problem(study, products, guard=checked.guard)
    return SubsetFit(study, problem, checked, run_search(problem, checked, began))


def stepwise(X: Any, y: Any = None, *, direction: str = "both", **options: Any) -> SubsetFit:
    """Add or drop the best single variable for as long as the criterion improves, as R's `step`.

    "forward" and "both" start from the forced variables (or `start`), "backward" from all. The
    other options are those of `farms`, with no guard and no fixed `size`.
    """
    if options.get("size") is not None:
        raise InputError("Stepwise selection cannot keep to a fixed size. Use max_size.")
    return farms(X, y, search=find_name(direction, DIRECTIONS, "direction"), **options)


def all_subsets(X: Any, y: Any = None, **options: Any) -> SubsetFit:
    """The best of all subsets, by branch and bound. Takes the options of `farms`; has no guard.

    The result is the global optimum unless its `stopped` says that a limit was reached first.
    """
    return farms(X, y, search="all_subsets", **options)
