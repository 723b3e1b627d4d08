"""SES and MMPC, on labelled tables."""

from typing import Any

import numpy as np

from markersift.core.defaults import without_extreme_targets
from markersift.core.extremes import describe_extremes
from markersift.core.model import Model
from markersift.core.study import Study
from markersift.temporal.final_fit import fit_signature
from markersift.temporal.guarded.search import GuardedSearch
from markersift.temporal.options import Options, has_courses, open_study
from markersift.temporal.published.run import PublishedSearch, Tester
from markersift.temporal.signature import Signature


def ses(
    X: Any,
    y: Any = None,
    *,
    time: Any = None,
    subject: Any = None,
    block: Any = None,
    event: Any = None,
    forced: Any = (),
    difference: str = "any",
    test: str = "auto",
    alpha: float = 0.05,
    max_k: int = 3,
    guard: bool = True,
    seed: int = 0,
    **more: Any,
) -> Signature:
    """Select the few features that explain `y`, with the features that would do as well.

    For SES as published (Tsagris, Lagani and Tsamardinos 2018) pass `guard=False` and
    `time_effect="linear"`, and `test="logistic"` for classes.

    Parameters
    ----------
    X : DataFrame or array of samples x features, or a Study
    y, time, subject, block, event : a value for each sample, or the name of a column of `X`
        A study is longitudinal if a subject has several rows. A block is a matched pair or a
        litter. With `event`, `y` is the time of follow-up.
    forced : column names
        Always in the model, such as batch or age. They may be categorical.
    difference : {"any", "level", "change"}
        Where groups are followed over time: how their courses are to differ.
    test : {"auto", "mixed", "gee", "gee_ar1", "linear", "discriminant", "logistic"}
    alpha : float
        The chance of a false pick, from 0.001 to 0.05. In the published search, the level of each
        test.
    max_k : int
        The most features that a test of the published search conditions on.
    guard : bool
        Keep only what beats the best feature of permuted targets. Without the guard, wide tables
        yield a signature even from pure noise.
    seed : int
        Seeds the guard's permutations.
    **more
        `time_effect`, `kind`, `reference` and `keep`, as in `markersift.core.roles.as_study`; and
        `most_tests`, past which the published search stops with an error.

    Examples
    --------
    >>> import markersift as ms
    >>> study = ms.temporal.simulate("temporal-distinct", subjects=100, features=500)
    >>> result = ms.ses(study.X, study.y, time=study.time)
    >>> set(result.selected) == set(study.causes)
    True
    """
    roles = {"time": time, "subject": subject, "block": block, "event": event, "forced": forced}
    options = {"difference": difference, "test": test, "alpha": alpha, "max_k": max_k}
    return _signature(*open_study(X, y, **roles, **options, guard=guard, seed=seed, **more))


def mmpc(X: Any, y: Any = None, **options: Any) -> Signature:
    """Select one signature. Like `ses`, but it neither retests its picks nor seeks equivalents."""
    return _signature(*open_study(X, y, **options), single=True)


def search(
    study: Study, options: Options, *, retest: bool = True
) -> GuardedSearch | PublishedSearch:
    """The search that `options` ask for, on a checked study or a part of one."""
    if options.guard:
        return GuardedSearch(study, options)
    return PublishedSearch(Tester(study, options.test), options, retest=retest)


def select_model(study: Study, options: Options) -> Model:
    """SES as a selector, for cross-validation."""
    return fit_signature(study, search(study, options).terms, options.as_used())


def select_sets(study: Study, options: Options) -> dict[Any, list[Any]]:
    """The selected features with their equivalents, for the stability of the choice."""
    return _named(study, search(study, options).equivalents())


def _named(study: Study, sets: dict[int, dict[int, float]]) -> dict[Any, list[Any]]:
    named = (study.features[list(members)].tolist() for members in sets.values())
    return {members[0]: members for members in named}


def _unused(options: Options) -> list[str]:
    """A sentence for the options that were set, and that the search had no use for."""
    used, notes = options.as_used(), []
    if used["alpha"] != options.alpha:
        notes.append(f"The default search ran at alpha={used['alpha']:g}, the nearest it allows.")
    if used["max_k"] is None and options.max_k != Options.max_k:
        notes.append(f"max_k={options.max_k} was not used; it needs guard=False.")
    if used["test"] != options.test:
        notes.append(f"test={options.test!r} was not used; it needs guard=False.")
    return notes


def _signature(study: Study, options: Options, *, single: bool = False) -> Signature:
    found, names = search(study, options, retest=not single), study.features
    sets = {pick: {pick: np.nan} for pick, _ in found.terms} if single else found.equivalents()
    equivalents, trace = _named(study, sets), found.trace()
    differences = found.differences() if has_courses(study) else {}
    settings = options.as_used() | {"time_effect": study.time_effect}
    model = fit_signature(study, found.terms, settings)
    small, notes = study.with_features(list(equivalents)), study.describe_copies()
    if options.guard:
        notes += describe_extremes(study, equivalents)
        notes += study.describe_replicates() + _unused(options)
        small = without_extreme_targets(study).with_features(list(equivalents))
    return Signature(
        model=model.for_study(study, "MMPC" if single else "SES", equivalents=equivalents),
        selected=list(equivalents),
        equivalents=equivalents,
        weights={names[pick]: list(members.values()) for pick, members in sets.items()},
        differences={names[pick]: label for pick, label in differences.items()},
        scenario=study.scenario,
        test=settings["test"],
        settings=settings,
        counts={"features": len(names), "constant": len(trace.constant)} | found.counts,
        guard=found.guard,
        notes=notes,
        _study=small,
        _names=names,
        _trace=trace,
    )
