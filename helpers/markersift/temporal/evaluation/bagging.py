"""The stability of a signature, and bagged SES: the mean of many signatures' models."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from markersift.core import wording
from markersift.core.checks import check_number
from markersift.core.model import Model, Result
from markersift.core.study import Study
from markersift.core.terms import Rows, Terms
from markersift.evidence.permutation import (
    permutation_p_value,
    permutation_threshold,
    permuted_statistics,
)
from markersift.evidence.stability import Choice, frequencies, resampled_choices, set_frequencies
from markersift.temporal.adjusted import adjust
from markersift.temporal.final_fit import fit_signature
from markersift.temporal.options import Options, open_study
from markersift.temporal.selection import select_sets

BAGS = 25  # give a frequency to within 0.1
# Larger subsamples overlap so much that the published search finds noise in nearly all of them.
# The guard rules that out, and needs the samples.
PUBLISHED_SHARE, GUARDED_SHARE = 2 / 3, 0.8
LEVEL = 0.05  # the chance that any feature is stable when nothing matters
STABLE = 0.5  # of the subsamples: a stable set is selected more often than not


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stability:
    """How often the search makes the same choice on subsamples of the subjects.

    Attributes
    ----------
    frequency
        For every feature, the share of subsamples that selected it; the highest first.
    equivalents, class_frequency
        The picks on all samples with their equivalents, and for each the share of subsamples
        that selected an equivalent feature. Equivalent features split their own votes.
    permuted
        A row for each permuted target: the highest `frequency` and `class_frequency` it reached.
    """

    frequency: pd.Series
    equivalents: Choice
    class_frequency: pd.Series
    permuted: pd.DataFrame
    settings: dict[str, Any]

    @property
    def chance(self) -> float:
        """The frequency that permuted targets exceed 5% of the time; inf if they are under 19."""
        return permutation_threshold(self.permuted["frequency"].to_numpy(), LEVEL)

    @property
    def class_chance(self) -> float:
        """The same for the frequency of a pick with its equivalents."""
        return permutation_threshold(self.permuted["class_frequency"].to_numpy(), LEVEL)

    @property
    def stable(self) -> list[Any]:
        """The picks that recur, with their equivalents, in at least half of the subsamples.

        A guarded pick has beaten chance already. Any other must also pass `class_chance`.
        """
        shares = self.class_frequency
        beyond_chance = self.settings["guard"] | (shares > self.class_chance)
        return shares.index[(shares >= STABLE) & beyond_chance].tolist()

    def to_frame(self) -> pd.DataFrame:
        """A row for each feature that was ever selected. P-values allow for all features tried."""
        sets = reversed(list(self.equivalents.items()))
        owner = {member: name for name, members in sets for member in members}
        table = self.frequency[self.frequency > 0].to_frame()
        table["class"] = pd.Series([owner.get(name) for name in table.index], table.index, object)
        table["class_frequency"] = self.class_frequency.reindex(table["class"]).to_numpy()
        for share, name in {"frequency": "p_value", "class_frequency": "class_p_value"}.items():
            p_value = partial(permutation_p_value, null=self.permuted[share].to_numpy())
            table[name] = table[share].map(p_value, na_action="ignore")
        return table

    def __repr__(self) -> str:
        if not self.equivalents:
            return "Nothing is selected, so nothing can be stable."
        shares = [f"{name} {wording.percent(s)}" for name, s in self.class_frequency.items()]
        text = f"Picks or their equivalents recur in subsamples: {wording.listed(shares)}."
        if self.class_chance <= 1 and not self.settings["guard"]:
            text += f" Permuted targets reach {wording.percent(self.class_chance)}."
        return f"{text} Stable: {wording.listed(self.stable) or 'none'}."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Bagged(Stability, Result):
    """A signature's stability, with the model that averages the subsamples' signatures."""


def _in_any_order(study: Study, options: Options) -> Choice:
    """The published search gives ties to the earlier column, which would then look stable."""
    if not options.guard:
        rng = np.random.default_rng(np.sort(study.design.ranks))
        study = study.with_features(rng.permutation(study.features.to_numpy()))
    return select_sets(study, options)


def _subsample(
    study: Study, options: Options, bags: int, share: float | None, jobs: int = 1
) -> list[Choice]:
    """Subsamples keep `share` of the residual df; a time trend may take half of the subjects'."""
    share = share or (GUARDED_SHARE if options.guard else PUBLISHED_SHARE)
    free = (
        1 if study.design.within else adjust(study.with_features([])).df / len(study.design.units)
    )
    select = partial(_in_any_order, options=options)
    return resampled_choices(
        study, select, draws=bags, share=1 - (1 - share) * free, seed=options.seed, jobs=jobs
    )


def _highest(study: Study, options: Options, bags: int, share: float | None) -> list[float]:
    whole = select_sets(study, options)
    if not whole:
        return [0.0, 0.0]
    choices = _subsample(study, options, bags, share)
    return [frequencies(choices, study.features).max(), set_frequencies(choices, whole).max()]


def stability(
    X: Any,
    y: Any = None,
    *,
    bags: int = BAGS,
    share: float | None = None,
    permutations: int = 19,
    jobs: int = 1,
    **options: Any,
) -> Stability:
    """Repeat `ses(X, y, **options)` on subsamples of the subjects, and count its choices.

    Parameters
    ----------
    bags, share : int, float
        The number of subsamples, and the share of the subjects in each: by default 0.8, and two
        thirds for the published search.
    permutations : int
        Permuted targets, for `chance`. 19 are the fewest that give a 5% level.
    jobs : int
        Parallel workers. The result does not depend on them.
    """
    check_number("bags", bags, 1, whole=True)
    check_number("share", share or 1, 0.5, 1)
    check_number("permutations", permutations, 0, whole=True)
    study, checked = open_study(X, y, **options)
    whole, choices = select_sets(study, checked), _subsample(study, checked, bags, share, jobs)
    highest = partial(_highest, options=checked, bags=bags, share=share)
    permuted = permuted_statistics(study, highest, permutations, seed=checked.seed, jobs=jobs)
    return Stability(
        frequency=frequencies(choices, study.features.rename("feature")),
        equivalents=whole,
        class_frequency=set_frequencies(choices, whole),
        permuted=pd.DataFrame(permuted, columns=["frequency", "class_frequency"], dtype=float),
        settings=asdict(checked) | {"bags": bags, "share": share},
    )


def bagged_model(
    study: Study, options: Options, bags: int = BAGS, share: float | None = None, jobs: int = 1
) -> Model:
    """The mean model of the subsamples' published signatures, each fitted on all samples."""
    summaries = adjust(study.with_features([])).summaries
    published = replace(options, guard=False)
    choices = _subsample(study, published, bags, share, jobs)
    positions = [study.features.get_indexer(list(choice)).tolist() for choice in choices]
    signatures = [[(feature, s) for feature in each for s in summaries] for each in positions]
    models = [fit_signature(study, picks, asdict(published)) for picks in signatures]
    used = sorted({pick for picks in signatures for pick in picks})
    terms = Terms.learn(study, study.features[[f for f, _ in used]], [s for _, s in used])
    adjusting = len(terms.adjustment_names)
    weights = np.zeros((adjusting + len(used), models[0].weights.shape[1]))
    for picks, model in zip(signatures, models, strict=True):
        places = [*range(adjusting), *(adjusting + used.index(pick) for pick in picks)]
        weights[places] += model.weights / bags
    correlations = [model.correlation for model in models if model.correlation is not None]
    correlation = float(np.mean(correlations)) if correlations else None
    scores = terms.matrix(Rows.of(study)) @ weights
    outcome = study.outcome.calibrated(scores, study.design.unit_target)
    return Model(terms, outcome, weights, settings=asdict(options), correlation=correlation)


def bagged_ses(
    X: Any,
    y: Any = None,
    *,
    bags: int = BAGS,
    share: float | None = None,
    permutations: int = 19,
    jobs: int = 1,
    **options: Any,
) -> Bagged:
    """The `stability` of `ses`, with a predictor: the mean of the subsamples' signatures.

    That mean is of the published search in any case, since weak features help to predict.

    Examples
    --------
    >>> import markersift as ms
    >>> study = ms.temporal.simulate("temporal-distinct", subjects=100, features=200)
    >>> bagged = ms.bagged_ses(study.X, study.y, time=study.time, permutations=0)
    >>> set(bagged.stable) == set(study.causes)
    True
    """
    study, checked = open_study(X, y, **options)
    resampling: dict[str, Any] = {"bags": bags, "share": share, "jobs": jobs}
    found = stability(study, permutations=permutations, **resampling, **asdict(checked))
    model = bagged_model(study, checked, **resampling).for_study(study, "bagged SES")
    return Bagged(model=model, **vars(found))
