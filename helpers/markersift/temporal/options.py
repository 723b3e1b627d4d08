"""The options of SES, checked, and the studies that it refuses."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.basis import Basis
from markersift.core.checks import InputError, check_number, find_name, name_some
from markersift.core.roles import as_study
from markersift.core.study import Study
from markersift.temporal.adjusted import adjust
from markersift.temporal.published.tests import TESTS

LEAST_OVERLAP = 0.2  # the share of the classes' variance that time must leave
# Of the default search. A lower level needs over 10,000 permutations, and the shares of the level
# that later picks get hold only up to the higher one.
LEAST_ALPHA, MOST_ALPHA = 0.001, 0.05


@dataclass(frozen=True)
class Options:
    """As in `ses`."""

    test: str = "auto"
    difference: str = "any"
    alpha: float = 0.05
    max_k: int = 3
    guard: bool = True
    seed: int = 0
    most_tests: float = 100_000_000

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, 1e-15, 0.999)
        check_number("max_k", self.max_k, 1, whole=True)
        check_number("seed", self.seed, 0, whole=True)
        check_number("most_tests", self.most_tests, 1)
        if not isinstance(self.guard, bool | np.bool_):
            raise InputError(f"guard must be True or False, not {self.guard!r}.")

    def as_used(self) -> dict[str, Any]:
        """The settings that a search with these options uses. None marks one that it does not."""
        if not self.guard:
            return asdict(self)
        return asdict(self) | {
            "alpha": min(max(self.alpha, LEAST_ALPHA), MOST_ALPHA),
            # It scores classes by least squares, and tests each pick given all the others.
            "test": "discriminant" if self.test == "logistic" else self.test,
            "max_k": None,
            "most_tests": None,
        }


def open_study(X: Any, y: Any, **given: Any) -> tuple[Study, Options]:
    """Check the arguments of `ses`, settle the test, and refuse a study that has no answer."""
    options = {part.name: given.pop(part.name, part.default) for part in fields(Options)}
    test = find_name(options["test"], ["auto", *TESTS], "test")
    difference = find_name(options["difference"], ["any", "level", "change"], "difference")
    event = X.event if isinstance(X, Study) else given.get("event")
    if test != "auto" and event is None:
        given["kind"] = "classes" if TESTS[test].for_classes else "numeric"
    study = as_study(X, y, **given)
    study.values  # noqa: B018  refuses candidates that are text
    fitting = fitting_tests(study)
    if test not in ["auto", *fitting]:
        raise InputError(
            f"test={test!r} does not fit this study, which is {study.scenario} with a target of "
            f"the kind {study.outcome.kind!r}. Use {name_some(fitting)}, or check `y`."
        )
    if difference == "change" and not has_courses(study):
        raise InputError(
            "difference='change' compares courses over time. It needs `time`, and a target that "
            "is a class or is constant within subjects."
        )
    if difference != "any" and not options["guard"] and has_courses(study):
        raise InputError("The published search has one question. Leave `difference` as 'any'.")
    settled = {"test": fitting[0] if test == "auto" else test, "difference": difference}
    checked = Options(**options | settled)
    _refuse_unanswerable(study, checked)
    return study, checked


def fitting_tests(study: Study) -> list[str]:
    """The tests that suit a study; the first is its default."""
    design, categorical = study.design, study.outcome.categorical
    needs = (categorical, design.follows_rows and not categorical)
    names = [name for name, test in TESTS.items() if (test.for_classes, test.for_repeats) == needs]
    # A logit with a term for each pair doubles the effects, and its test is far too liberal.
    return [name for name in names if not (design.within and name == "logistic")]


def has_courses(study: Study) -> bool:
    """Whether the target can differ in how the features change over time."""
    design = study.design
    is_single = not design.repeated and (design.within or not design.blocked)
    is_grouped = design.by_subject or (study.outcome.categorical and is_single)
    return is_grouped and np.ptp(design.times) > 0


def _left_by_time(study: Study) -> float:
    """The share of the target's variance among samples that were taken at about the same time."""
    design = study.design
    indicators = study.outcome.response(design.target, np.ones((len(design.target), 1)))
    if design.time_rule.replicated:
        at_time = Basis.spanning(np.empty((0, len(indicators))), design.times)
        left = (at_time.residuals(indicators.T) ** 2).sum(axis=1) / at_time.df
    else:
        order = np.lexsort((design.ranks, design.times))
        apart = np.diff(design.subjects[order]) != 0
        left = (np.diff(indicators[order], axis=0)[apart] ** 2).mean(axis=0) / 2
    return float(left.sum() / indicators.var(axis=0).sum())


def _refuse_unanswerable(study: Study, options: Options) -> None:
    design, outcome = study.design, study.outcome
    if design.follows_rows and design.subjects.max() == 0:
        raise InputError("All rows are of one subject. Check `subject`, or leave it out.")
    if outcome.categorical and np.ptp(design.times) > 0:
        # The paper's method is refused only where it has no answer at all.
        least = LEAST_OVERLAP if options.guard else 1e-12 * design.time_rule.replicated
        if _left_by_time(study) < least:
            counts = pd.crosstab(pd.Series(design.times, name="time"), study.y.to_numpy())
            raise InputError(
                f"Time determines the target {outcome.name!r}, or nearly so: the groups were "
                "sampled at different times, and any trend would pass for a difference between "
                "them. Keep the times that they share (`where`), or leave `time` out if time is "
                f"the question.\n{counts.rename_axis(columns=None).to_string(max_rows=20)}"
            )
    adjusted = adjust(study.with_features([]))
    if adjusted.df > len(adjusted.response) and not len(adjusted.targets):
        causes = ["time"] * bool(np.ptp(design.times)) + study.forced
        raise InputError(
            f"The adjustment for {name_some(causes)} determines the target {outcome.name!r}, so "
            "no feature can add to it. Choose another target, or do not adjust for that."
        )
    if not adjusted.capacity:
        raise InputError(
            f"{len(design.units)} {'subjects' if design.by_subject else 'samples'} are too few: "
            f"the adjustment takes {adjusted.basis.rank} degrees of freedom and leaves none for "
            "a test. Force fewer columns, or use time_effect='linear'."
        )
