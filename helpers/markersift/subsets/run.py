"""From checked options to a finished run: size limits, the start, the guard and the log."""

import csv
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from markersift.core.checks import InputError, find_names, name_some, spreadsheet_text
from markersift.subsets import guard
from markersift.subsets.candidates import all_variables
from markersift.subsets.criteria import describe, make_penalty
from markersift.subsets.options import DIRECTIONS, FarmsOptions
from markersift.subsets.problem import Subset, SubsetProblem
from markersift.subsets.search import CONVERGED, SubsetSearch

LOG_COLUMNS = ["iteration", "seconds", "AIC", "BIC"]


@dataclass
class SearchPath:
    """The accepted models in order, and why there were no more."""

    models: list[Subset] = field(default_factory=list)
    lines: list[tuple[int, float, float, float]] = field(default_factory=list)
    refused: list[int] = field(default_factory=list)  # terms that the guard took out
    shrunk: bool = False  # whether the guard lowered the size cap
    stopped: str = CONVERGED


def _size_limits(problem: SubsetProblem, options: FarmsOptions) -> tuple[int, int]:
    forced, n = len(problem.study.forced), problem.n
    room = min(problem.count, n - 2 - problem.forced_rank)
    asked = options.max_size if options.size is None else options.size
    if asked is None:
        seen = problem.observations
        backward = options.search == "backward"
        return 0, room if backward else min(room, max(1, int(seen / math.log(seen)) - forced))
    if asked < forced:
        raise InputError(f"A size of {asked} cannot hold the {forced} forced variables it counts.")
    least = 0 if options.size is None else asked - forced
    if least > room:
        raise InputError(f"size is {asked}, but these data allow {room + forced} at most.")
    return least, min(room, asked - forced)


def _extend(problem: SubsetProblem, model: Subset, order: np.ndarray, size: int) -> Subset:
    """Add terms in this order, passing over those that cannot enter, up to `size` terms."""
    order = order[np.argsort((problem.parents[order] >= 0).any(axis=1), kind="stable")]
    order = order[~np.isin(order, model)]
    for terms in chain([order[: size - len(model)]], order[:, None]):  # mostly, the first try fits
        if len(model) >= size:
            break
        larger = tuple(sorted({*model, *map(int, terms)}))
        fits = problem.forced_rank + problem.rank(larger) <= problem.n - 2
        if fits and problem.is_hierarchical(larger) and problem.is_full_rank(larger):
            model = larger
    return model


def _start(search: SubsetSearch, options: FarmsOptions) -> Subset:
    problem, names = search.problem, search.problem.candidates.names
    least, most = search.between.least, search.between.most
    if options.search == "backward":
        if len(problem.z) + problem.forced_rank > problem.n - 2:
            raise InputError(
                f"Backward selection starts from all {len(problem.z):,} columns, too many "
                f"for {problem.n:,} samples. Use another direction."
            )
        return _extend(problem, (), np.flatnonzero(search.usable), len(search.usable))
    model: Subset = ()
    size = 0 if options.search in DIRECTIONS else min(options.start_size, most)
    if options.start is not None:
        forced = problem.study.forced
        asked = find_names(options.start, forced + names, "starting variable")
        wanted = np.array([names.index(name) for name in asked if name not in forced], int)
        wanted = wanted[problem.width[wanted] > 0]
        model, size = _extend(problem, (), wanted, most), 0
        if left_out := problem.named(term for term in wanted if term not in model):
            raise InputError(
                f"The starting model cannot hold {name_some(left_out)}: it would pass the size "
                "cap, have dependent columns or lack a main effect. Change `start`."
            )
    order = search.rng.permutation(np.flatnonzero(search.usable))
    model = _extend(problem, model, order, max(size, least))
    if len(model) < least:
        raise InputError(f"No {options.size} of these variables are independent. Lower `size`.")
    return model


def _steps(search: SubsetSearch, options: FarmsOptions, run: SearchPath) -> Iterator[Subset]:
    """SubsetSearch; if the guard objects to the result, restrict the search and resume it."""
    problem, model = search.problem, _start(search, options)
    if not problem.count:
        yield model
        return
    if options.search in DIRECTIONS:
        yield from search.stepwise(model, *DIRECTIONS[options.search])
        return
    while True:
        yield from getattr(search, options.search)(model)
        model = run.models[-1]
        if not options.guard:
            return
        if (term := guard.surplus_term(problem, model)) is not None:
            run.shrunk = True
            search.limit_size(len(model) - 1)
        elif (term := guard.refused_term(problem, model)) is not None:
            run.refused.append(term)
            search.usable[(problem.parents == term).any(axis=1)] = search.usable[term] = False
        else:
            return
        model = tuple(other for other in model if other != term)


def run_search(
    problem: SubsetProblem, options: FarmsOptions, began: float | None = None
) -> SearchPath:
    """Carry out the search that `options` describes. `began` is when its clock started."""
    began = began or time.perf_counter()
    sizes = _size_limits(problem, options)
    penalties = {name: make_penalty(problem, name, sizes, options) for name in options.criteria}
    search = SubsetSearch(
        problem,
        within=penalties[options.group_criterion],
        between=penalties[options.criterion],
        usable=problem.usable.copy(),
        group_size=options.group_size,
        rng=np.random.default_rng(options.seed),
        deadline=None if options.time_limit is None else began + options.time_limit,
        runaway_size=math.inf if options.sets_size else sizes[1],
    )
    run, forced = SearchPath(), problem.study.forced
    with ExitStack() as files:
        log = None
        if options.log_file is not None:
            variables = all_variables(problem.study, problem.candidates.products)
            log = csv.writer(files.enter_context(_open_log(options.log_file)), delimiter="\t")
            log.writerow(LOG_COLUMNS + [spreadsheet_text(str(name)) for name in variables])
        for iteration, model in enumerate(_steps(search, options, run)):
            criteria = describe(problem, model, options.gamma)
            run.models.append(model)
            seconds = time.perf_counter() - began
            run.lines.append((iteration, seconds, criteria["aic"], criteria["bic"]))
            if log:
                members = {*forced, *problem.named(model)}
                log.writerow([*run.lines[-1], *(int(v in members) for v in variables)])
    run.stopped = search.stopped
    if run.stopped == CONVERGED and sizes[0] < len(run.models[-1]) == sizes[1] < problem.count:
        run.stopped = f"the model reached the cap of {sizes[1] + len(forced)} variables"
    return run


def _open_log(path: str | Path) -> TextIO:
    try:
        return Path(path).open("w", buffering=1, encoding="utf-8", newline="")
    except OSError as error:
        raise InputError(f"log_file {str(path)!r} cannot be written: {error.strerror}.") from None
