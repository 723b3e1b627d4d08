"""What `ses` and `mmpc` return."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd

from markersift.core import wording
from markersift.core.checks import InputError, as_table, per_sample
from markersift.core.model import Result, subject_levels
from markersift.core.study import Study
from markersift.temporal.final_fit import statsmodels_fit
from markersift.temporal.guarded.search import Guard
from markersift.temporal.trace import Trace


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Signature(Result):
    """A selected set of features, their equivalents, and the model fitted on it.

    Attributes
    ----------
    selected
        Feature names, strongest first.
    equivalents, weights
        For each selected feature: itself, then those that these data cannot tell from it. The
        guarded search ranks them, and gives each its share of the likelihood.
    differences
        Where courses are compared: whether each pick differs in "level", "change" or both.
    scenario, test, settings
        What was used. A setting that the search has no use for is None.
    counts
        Features, constant features, tests run, and tests that separated or failed.
    guard
        The first pick's threshold and permutation p-value; None with `guard=False`.
    """

    selected: list[Any]
    equivalents: dict[Any, list[Any]]
    weights: dict[Any, list[float]]
    differences: dict[Any, str]
    scenario: str
    test: str
    settings: dict[str, Any]
    counts: dict[str, int]
    guard: Guard | None
    notes: list[str]
    _study: Study  # cut down to the selected features
    _names: pd.Index
    _trace: Trace

    def predict(
        self, X: Any, time: Any = None, subject: Any = None, *, known_subjects: bool = False
    ) -> pd.Series:
        """As `Model.predict`.

        With `known_subjects`, a subject that the mixed model has seen keeps its own level. Say so
        only if the ids name the same people as in training.
        """
        predicted = self.model.predict(X, time, subject)
        if not known_subjects:
            return predicted
        if self.test != "mixed" or self.correlation is None:
            raise InputError("Only a mixed model has a level for each subject.")
        if isinstance(X, Study):
            X, subject = X.X, X.subject
        subject = self.model.roles["subject"] if subject is None else subject
        ids = per_sample(subject, as_table(X), "subject")[0]
        return predicted + subject_levels(self.model, self._study).reindex(ids, fill_value=0).array

    @property
    def n_signatures(self) -> int:
        """The number of equivalent signatures; 1, the empty one, if nothing is selected."""
        return math.prod(map(len, self.equivalents.values()))

    def signatures(self) -> Iterator[list[Any]]:
        """Each equivalent signature in turn, starting with `selected`."""
        return map(list, product(*self.equivalents.values()))

    @property
    def classes(self) -> list[Any] | None:
        """The target's classes; None if it has none."""
        return getattr(self.model.outcome, "classes", None)

    @property
    def closest(self) -> Any:
        """The feature with the strongest association of its own, selected or not."""
        strongest = self.guard.strongest if self.guard else self._trace.alone.log_p().argmin()
        return self._names[strongest]

    @property
    def correlation(self) -> float | None:
        """The residual correlation within subjects, in the temporal-longitudinal scenario.

        In a mixed model it is the subjects' share of the unexplained variance.
        """
        return self.model.correlation

    @property
    def separated(self) -> bool:
        """Whether the classes were separated, so that the coefficients had to be shrunk."""
        return self.model.separated

    def refit(self) -> Any:
        """The statsmodels result for this model.

        Its p-values and intervals ignore the selection, and are far too optimistic. Terms
        that repeat earlier ones are left out. If the classes are `separated` it has no finite
        estimate, and statsmodels warns; use `coefficients` then.
        """
        return statsmodels_fit(self._study, self.model)

    def to_frame(self) -> pd.DataFrame:
        """A row for each feature: its p-value alone, its worst p-value, and the `reason`.

        `given` is the pick that accounts for it; in the published search, the set that made it
        independent. The p-values do not allow for the number of features tried.
        """
        return self._trace.to_frame(self._names, self.equivalents, self.settings["alpha"])

    def summary(self) -> str:
        """The result in a few plain sentences."""
        counts, guard = self.counts, self.guard
        tested = wording.counted(counts["features"], "feature")
        text = f"Of {tested} tested against {self.model.outcome.name}, "
        if self.selected:
            verb = "is" if len(self.selected) == 1 else "are"
            text += f"{len(self.selected)} {verb} selected: {wording.listed(self.selected, 10)}."
        elif guard and guard.least_p_value > guard.level:
            text += (
                f"none is selected, and the design is the cause: its samples can be arranged in "
                f"only {guard.permutations + 1:,} ways, so no effect, however large, can go below "
                f"{wording.p_value(guard.least_p_value)}. The strongest is {self.closest}; see the "
                "q-values, which borrow strength across features."
            )
        elif guard:
            text += (
                f"none is selected. The closest was {self.closest}, and the best feature did as "
                f"well in {wording.percent(guard.p_value)} of {guard.arrangements}."
            )
        else:
            text += f"none is selected. The closest was {self.closest}."
        troubles = {
            "constant": ("feature", "had no variation left after adjustment"),
            "separated": ("test", "met separated classes"),
            "failed": ("fit", "failed or did not converge"),
        }
        remarks = []
        for trouble, (noun, what_happened) in troubles.items():
            if counts[trouble]:
                remarks.append(f"{wording.counted(counts[trouble], noun)} {what_happened}.")
        return " ".join([text, *remarks, *self.notes])

    def __repr__(self) -> str:
        return self.summary()
