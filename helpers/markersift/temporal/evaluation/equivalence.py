"""The paper's check that equivalent signatures predict alike."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from markersift.core.checks import check_number
from markersift.core.defaults import for_scoring
from markersift.core.model import Model
from markersift.core.study import Study
from markersift.evidence.crossvalidation import cross_validate
from markersift.temporal.evaluation.comparison import at_least_the_largest_class
from markersift.temporal.final_fit import fit_signature
from markersift.temporal.options import open_study
from markersift.temporal.selection import search

RANDOM_SETS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Equivalence:
    """The cross-validated scores of equivalent signatures, beside random features and none.

    The signatures were selected on all samples, so their scores flatter them. They show whether
    the signatures agree; `compare_temporal` shows how well they predict.
    """

    metric: str
    n_signatures: int
    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """A row for each set: `kind` (baseline, selected, equivalent, random), features, score."""
        return self._table.copy()

    @property
    def sentence(self) -> str:
        """The check in plain words."""
        scores = dict(list(self._table.groupby("kind")["score"]))
        if "selected" not in scores:
            return "Nothing is selected, so there are no signatures to compare."
        if "equivalent" not in scores:
            return (
                "The signature has no equivalent features, so there is no other to compare it with."
            )
        others, total = scores["equivalent"], self.n_signatures - 1
        span = " to ".join(dict.fromkeys(f"{end:.3g}" for end in (others.min(), others.max())))
        which = f"its {total:,} equivalents score" if total > 1 else "its one equivalent scores"
        sampled = f"a sample of {len(others):,} of " if len(others) < total else ""
        return (
            f"The selected signature scores {scores['selected'].item():.3g} ({self.metric}), and "
            f"{sampled}{which} {span}. Random features score {scores['random'].median():.3g} at "
            f"the median, and the baseline {scores['baseline'].item():.3g}."
        )

    def __repr__(self) -> str:
        return self.sentence


def _draw_signatures(classes: list[list[int]], most: int, rng: np.random.Generator) -> list[tuple]:
    """The selected signature, then all the others or a uniform sample of them."""
    if math.prod(map(len, classes)) <= most:
        return list(product(*classes))
    drawn = {tuple(members[0] for members in classes): None}
    while len(drawn) < most:
        drawn[tuple(members[rng.integers(len(members))] for members in classes)] = None
    return list(drawn)


def _fit_each(study: Study, sets: list[list[tuple[int, str]]], test: str) -> list[Model]:
    return [fit_signature(study, picks, {"test": test}) for picks in sets]


def check_equivalence(
    X: Any, y: Any = None, *, most: int = 50, folds: int = 5, jobs: int = 1, **options: Any
) -> Equivalence:
    """Run `ses`, and cross-validate the model of each of its equivalent signatures.

    If there are more than `most`, a random sample of them is scored. The other arguments are
    those of `ses` and `compare_temporal`.
    """
    check_number("most", most, 2, whole=True)
    study, checked = open_study(X, y, **options)
    found, rng = search(study, checked), np.random.default_rng(checked.seed)
    classes = [list(members) for members in found.equivalents().values()]
    kinds: list[str] = ["baseline"]
    sets: list[Any] = [()]
    if classes:
        sets += _draw_signatures(classes, most, rng)
        kinds += ["selected"] + ["equivalent"] * (len(sets) - 2) + ["random"] * RANDOM_SETS
        sets += [rng.choice(len(study.features), len(classes), False) for _ in range(RANDOM_SETS)]

    # A replacement takes its pick's place in each of the model's terms.
    used = np.unique(np.concatenate(sets)).astype(np.intp)
    places = {members[0]: place for place, members in enumerate(classes)}
    terms = [
        [(int(used.searchsorted(features[places[pick]])), part) for pick, part in found.terms]
        for features in sets[1:]
    ]
    fit = partial(_fit_each, sets=[[], *terms], test=checked.test)
    small = (for_scoring(study) if checked.guard else study).with_features(study.features[used])
    held_out = cross_validate(small, {"sets": fit}, folds=folds, seed=checked.seed, jobs=jobs)[
        "sets"
    ]
    errors = held_out.losses.mean(axis=0)
    errors[0] = at_least_the_largest_class(held_out).losses[:, 0].mean()
    columns = {
        "kind": kinds,
        "features": [tuple(study.features[list(features)]) for features in sets],
        "score": study.outcome.in_metric(errors),
    }
    return Equivalence(study.outcome.metric, math.prod(map(len, classes)), pd.DataFrame(columns))
