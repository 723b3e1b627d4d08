"""Cross-validated SES against a baseline, the lasso family and any other selector."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import InputError, check_number, find_name
from markersift.core.defaults import in_forced_forms
from markersift.core.model import Model
from markersift.core.study import Study
from markersift.evidence.correction import estimate
from markersift.evidence.crossvalidation import HeldOut, Selector, cross_validate
from markersift.evidence.paired import paired_permutation_test
from markersift.evidence.resampling import Fold, study_folds, unit_folds
from markersift.temporal.evaluation.bagging import bagged_model
from markersift.temporal.final_fit import fit_signature
from markersift.temporal.options import Options, open_study
from markersift.temporal.published.run import PublishedSearch, Tester
from markersift.temporal.rivals.lasso import lasso_models, rival_name
from markersift.temporal.selection import select_model

LABELS = {"ses": "SES", "published_ses": "SES as published", "bagged_ses": "bagged SES"}
METHODS = (*LABELS, "lasso")
TUNED = ("alpha", "max_k", "penalty")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How well each method predicts samples that it has not seen.

    Attributes
    ----------
    metric
        "MSPE" (mean squared prediction error), "percent correct" or "C-index".
    labels
        Each method's name for readers; the lasso's says which of the family it is.
    losses
        Corrected errors, with a column for each method: by subject, or by fold in the paper's
        protocol.
    held_out, selected
        For each fold: its samples, and for each method the features used at its best setting.
    predictions
        Each method's held-out predictions, for `markersift.evidence.scores`.
    """

    metric: str
    protocol: str
    scenario: str
    test: str
    labels: dict[str, str]
    losses: pd.DataFrame
    held_out: list[pd.Index]
    selected: dict[str, list[list[Any]]]
    predictions: dict[str, HeldOut]
    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """A row for each method.

        `estimate` is corrected for the choice of `setting`, with a 95% interval from `low` to
        `high`. `relative_error` is its error over the baseline's. `predicts` says whether the whole
        interval is better than the baseline. `features` is the mean number used in a fold,
        and `features_sd` their standard deviation.
        """
        return self._table.copy()

    def paired_tests(self) -> pd.DataFrame:
        """The paired permutation t-test on `losses` for each pair of methods.

        Folds share training rows, so these p-values are rough.
        """
        pairs = list(combinations(self.losses, 2))
        estimates = self._table["estimate"]
        rows = [
            (estimates[a] - estimates[b], paired_permutation_test(self.losses[a], self.losses[b]))
            for a, b in pairs
        ]
        index = pd.MultiIndex.from_tuples(pairs, names=["first", "second"])
        return pd.DataFrame(rows, index, ["difference", "p_value"])

    def __repr__(self) -> str:
        table = self._table[["estimate", "low", "high", "features"]].rename(self.labels)
        title = f"{self.metric}, {len(self.held_out)} folds ({self.scenario}, {self.test} test)"
        return f"{title}\n{table.rename_axis(None).to_string(float_format='{:.3g}'.format)}"


def published_models(study: Study, grid: list[Options]) -> list[Model]:
    """The published search at each setting, on one shared screen."""
    tester = Tester(study, grid[0].test)
    return [
        fit_signature(study, PublishedSearch(tester, each).terms, asdict(each)) for each in grid
    ]


def _baseline(study: Study, test: str) -> Model:
    """The forced columns get their forms, or the gain from those would be credited to features."""
    return fit_signature(in_forced_forms(study), [], {"test": test})


def find_selectors(methods: Any, grid: list[Options]) -> dict[str, Selector]:
    """The baseline and `methods`. Only the published search is tuned over the whole `grid`."""
    first = replace(grid[0], guard=True)
    known: dict[str, Selector] = {
        "baseline": partial(_baseline, test=first.test),
        "ses": partial(select_model, options=first),
        "published_ses": partial(published_models, grid=grid),
        "bagged_ses": partial(bagged_model, options=first),
        "lasso": lasso_models,
    }
    if not isinstance(methods, Mapping):
        several = methods if pd.api.types.is_list_like(methods) else [methods]
        methods = {
            getattr(m, "__name__", None) or find_name(m, known, "method"): m for m in several
        }
    chosen = {
        name: m if callable(m) else known[find_name(m, known, "method")]
        for name, m in methods.items()
    }
    return {"baseline": known["baseline"]} | chosen


def _label(method: str, study: Study) -> str:
    timed = np.ptp(study.design.times) > 0 and not study.design.by_subject
    known = ["time"] * bool(timed) + ["forced columns"] * bool(study.forced)
    nothing = " and ".join(known) + " only" if known else "no features"
    return (LABELS | {"baseline": nothing, "lasso": rival_name(study)}).get(method, method)


def _paper_folds(study: Study, count: int, seed: int) -> list[Fold]:
    """Folds of subjects in the static-longitudinal scenario, and otherwise of time points."""
    design, rng = study.design, np.random.default_rng(seed)
    if len(design.units) < 2 * count:
        count = max(count - 1, 2)
    if design.by_subject:
        return study_folds(study, count, rng)
    if np.ptp(design.times) == 0:
        raise InputError(
            "protocol='paper' holds out time points, and this study has fewer than two. "
            "Pass `time`, or use protocol='subjects'."
        )
    return unit_folds(design.times, count, rng)


def at_least_the_largest_class(held_out: HeldOut) -> HeldOut:
    """Holding out samples of a balanced design makes their class the rarest in training.

    A model without features then scores far below chance, and noise would seem to beat it.
    """
    if not held_out.outcome.categorical:
        return held_out
    wrong = 1.0 * (held_out.target != np.bincount(held_out.target).argmax())[:, None]
    is_better = wrong.mean() < held_out.losses[:, 0].mean()
    return replace(held_out, losses=wrong, training=None) if is_better else held_out


def compare_temporal(
    X: Any,
    y: Any = None,
    *,
    protocol: str = "subjects",
    methods: Any = METHODS,
    alpha: Any = (0.05, 0.1),
    max_k: Any = (3, 4, 5),
    folds: int = 5,
    repeats: int = 1,
    jobs: int = 1,
    **options: Any,
) -> Comparison:
    """Cross-validate SES, bagged SES and the scenario's lasso against a model without features.

    Selection, scaling and fitting all happen inside each fold, with the same time term for all
    methods. Arguments not listed are those of `ses`.

    Parameters
    ----------
    protocol : {"subjects", "paper"}
        "subjects" holds out whole subjects, balanced for classes and time, and corrects for
        tuning by the bootstrap (BBC-CV). "paper" holds out time points (subjects in the
        static-longitudinal scenario), makes time linear, and corrects as Tibshirani and
        Tibshirani do. Its mixed models have seen the subjects that they predict.
    methods : list or mapping
        Some of "ses", "published_ses", "bagged_ses" and "lasso", or any function from a Study to
        a result, such as `ms.predictor`. "baseline" is always added.
    alpha, max_k : one value or several
        The published search is tuned over all pairs. "ses" and "bagged_ses" use the first.
    folds, repeats : int
        The number of folds, or fewer if there are too few subjects; and of splits into them.
    jobs : int
        Parallel workers. The result does not depend on them.

    Examples
    --------
    >>> import markersift as ms
    >>> study = ms.temporal.simulate("temporal-distinct", subjects=100, features=200)
    >>> table = ms.compare_temporal(study.X, study.y, time=study.time, methods="ses").to_frame()
    >>> bool(table.loc["ses", "relative_error"] < 0.5)
    True
    """
    protocol = find_name(protocol, ["subjects", "paper"], "protocol")
    check_number("folds", folds, 2, whole=True)
    check_number("repeats", repeats, 1, whole=True)
    paper = protocol == "paper"
    if paper and options.get("time_effect", "auto") == "auto":
        options["time_effect"] = "linear"
    study, checked = open_study(X, y, **{"guard": not paper} | options)
    pairs = product(np.ravel(alpha).tolist(), np.ravel(max_k).tolist())
    grid = [replace(checked, alpha=a, max_k=k, guard=False) for a, k in pairs]
    if not grid:
        raise InputError("alpha and max_k each need at least one value.")
    seed, rng = checked.seed, np.random.default_rng(checked.seed)
    splits = [fold for _ in range(repeats) for fold in study_folds(study, folds, rng)]
    splits = _paper_folds(study, folds, seed) if paper else splits
    selectors = find_selectors(methods, grid)
    predictions = cross_validate(study, selectors, folds=splits, jobs=jobs, final=not paper)
    floored = predictions | {"baseline": at_least_the_largest_class(predictions["baseline"])}
    estimates = {name: estimate(each, paper=paper, seed=seed) for name, each in floored.items()}

    rows, selected, in_metric = [], {}, study.outcome.in_metric
    for method, found in estimates.items():
        held_out, least = predictions[method], estimates["baseline"].loss
        selected[method] = [by_setting[found.best] for by_setting in held_out.features]
        sizes, setting = [len(names) for names in selected[method]], held_out.settings[found.best]
        low, high = sorted([in_metric(found.low), in_metric(found.high)])
        rows.append(
            {
                "estimate": in_metric(found.loss),
                "low": low,
                "high": high,
                "uncorrected": in_metric(found.uncorrected),
                "relative_error": found.loss / least if least else np.nan,
                "predicts": found.high < least,
                "features": np.mean(sizes),
                "features_sd": np.std(sizes, ddof=1),
                "setting": ", ".join(f"{n} {setting[n]:.3g}" for n in TUNED if setting.get(n)),
                "converged": held_out.converged,
            }
        )
    return Comparison(
        metric=study.outcome.metric,
        protocol=protocol,
        scenario=study.scenario,
        test=checked.test,
        labels={method: _label(method, study) for method in estimates},
        losses=pd.DataFrame({method: found.group_losses for method, found in estimates.items()}),
        held_out=[study.X.index[rows] for _, rows in splits],
        selected=selected,
        predictions=predictions,
        _table=pd.DataFrame(rows, pd.Index(list(estimates), name="method")),
    )
