"""Cross-validation of any selector: it selects and fits afresh in each fold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from markersift.core.checks import check_number
from markersift.core.defaults import in_forced_forms
from markersift.core.model import Model, fit_model, subject_levels
from markersift.core.outcomes import Outcome
from markersift.core.study import Study
from markersift.core.terms import Rows, Terms
from markersift.evidence.parallel import map_tasks
from markersift.evidence.resampling import Fold, study_folds

# A selector returns a result or a Model; one that is tuned returns a list, one for each setting.
Selector = Callable[[Study], Any]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One selector's predictions of units that it had not seen, fold after fold.

    Attributes
    ----------
    scores : settings x units x outputs
    losses, smooth_losses : units x settings
        As the outcome defines them.
    rows, target, groups, folds
        For each unit: its row in the study, its coded target, its independent group and its fold.
        With repeats a unit occurs once in each.
    features, settings
        The features used, by fold and setting; and the settings of the first fold's models.
    training
        Each fold's models on their own training rows and, as a last fold, the final models on all
        rows. Intervals need it to allow for what the final model gains from more rows.
    """

    outcome: Outcome
    scores: np.ndarray
    losses: np.ndarray
    smooth_losses: np.ndarray
    rows: np.ndarray
    target: np.ndarray
    groups: np.ndarray
    folds: np.ndarray
    features: list[list[list[Any]]]
    settings: list[dict[str, Any]]
    converged: bool
    training: "HeldOut | None" = None

    def take(self, units: np.ndarray) -> "HeldOut":
        """The predictions of some of the units, without `training`."""
        by_unit = ("losses", "smooth_losses", "rows", "target", "groups", "folds")
        taken = {name: getattr(self, name)[units] for name in by_unit}
        return replace(self, scores=self.scores[:, units], training=None, **taken)


def baseline(study: Study) -> Model:
    """The selector that selects nothing: it knows time and the forced columns."""
    return fit_model(study, Terms.learn(in_forced_forms(study)))


def _try(models: list[Model], held_out: Study, training: Study | None = None) -> dict[str, Any]:
    """In folds of time points, as in the paper, subjects keep their levels from `training`."""
    shared = {id(model.terms): model.terms for model in models}  # a path shares its terms
    matrices = {key: terms.matrix(Rows.of(held_out)) for key, terms in shared.items()}
    target, scores = held_out.design.unit_target, []
    seen = training and np.isin(held_out.design.subjects, training.design.subjects).any()
    for model in models:
        scores.append(matrices[id(model.terms)] @ model.weights)
        if training and seen and model.correlation and model.settings.get("test") == "mixed":
            levels = subject_levels(model, training).reindex(held_out.subject, fill_value=0)
            scores[-1] += levels.to_numpy()[:, None]
    pairs = list(zip(models, scores, strict=True))
    return {
        "scores": np.array(scores),
        "losses": np.column_stack([m.outcome.losses(s, target) for m, s in pairs]),
        "smooth_losses": np.column_stack([m.outcome.smooth_losses(s, target) for m, s in pairs]),
        "features": [model.used_features for model in models],
        "settings": [model.settings for model in models],
        "converged": all(model.converged for model in models),
    }


def _try_own_rows(models: list[Model], training: Study) -> dict[str, Any]:
    """In single precision: these are most of a tall study's memory, and only their means count."""
    trial = _try(models, training)
    for name in ("scores", "losses", "smooth_losses"):
        trial[name] = trial[name].astype(np.float32)
    return trial


def _try_fold(
    study: Study, selectors: Sequence[Selector], final: bool, fold: Fold
) -> list[dict[str, Any]]:
    training, held_out = study.split(*fold) if len(fold[1]) else (study, None)
    trials = []
    for selector in selectors:
        found = selector(training)
        models = [each.model for each in (found if isinstance(found, list) else [found])]
        trial = {} if held_out is None else _try(models, held_out, training)
        trials.append(trial | {"training": _try_own_rows(models, training) if final else None})
    return trials


def _gather(study: Study, parts: list[np.ndarray], trials: Sequence[dict[str, Any]]) -> HeldOut:
    """Join the folds. Their arrays are taken out of `trials`, so that none is held twice."""
    design = study.design
    by_fold = [part[design.take(part).units] for part in parts]
    rows = np.concatenate(by_fold)
    scores = np.concatenate([trial.pop("scores") for trial in trials], axis=1)
    losses = np.vstack([trial.pop("losses") for trial in trials])
    smooth_losses = np.vstack([trial.pop("smooth_losses") for trial in trials])
    folds = np.repeat(np.arange(len(parts)), [len(part) for part in by_fold])
    return HeldOut(
        outcome=study.outcome,
        scores=scores,
        losses=losses,
        smooth_losses=smooth_losses,
        rows=rows,
        target=design.target[rows],
        groups=design.groups[rows],
        folds=folds,
        features=[trial["features"] for trial in trials],
        settings=trials[0]["settings"],
        converged=all(trial["converged"] for trial in trials),
    )


def cross_validate(
    study: Study,
    selectors: Mapping[str, Selector],
    *,
    folds: int | list[Fold] = 5,
    repeats: int = 1,
    seed: int = 0,
    jobs: int = 1,
    label: str | None = "folds",
    final: bool = False,
) -> dict[str, HeldOut]:
    """Each selector's held-out predictions, on the same folds.

    Folds keep subjects, blocks and copied rows together, and are balanced for classes and time.
    `repeats` deals them out that many times. `folds` may also list (training, held-out) rows.
    `final` also fits on all rows, for `HeldOut.training`: pass it wherever intervals are shown.
    """
    check_number("repeats", repeats, 1, whole=True)
    if not isinstance(folds, list):
        rng, count = np.random.default_rng(seed), folds
        folds = [fold for _ in range(repeats) for fold in study_folds(study, count, rng)]
    everyone = np.arange(len(study.X))
    fits = [*folds, (everyone, everyone[:0])] if final else folds
    task = partial(_try_fold, study, list(selectors.values()), final)
    results, found = map_tasks(task, fits, jobs=jobs, label=label), {}
    for name, trials in zip(selectors, zip(*results, strict=True), strict=True):
        found[name] = _gather(study, [rows for _, rows in folds], trials[: len(folds)])
        if final:
            own = _gather(study, [rows for rows, _ in fits], [each["training"] for each in trials])
            found[name] = replace(found[name], training=own)
    return found
