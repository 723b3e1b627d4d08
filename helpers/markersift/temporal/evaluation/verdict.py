"""Is it more than chance, and does it predict? A permutation test with a held-out score."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from markersift.core import wording
from markersift.core.checks import check_number
from markersift.core.study import Study
from markersift.evidence.permutation import permutation_p_value, permuted_statistics
from markersift.temporal.evaluation.comparison import Comparison, compare_temporal
from markersift.temporal.guarded.chance import Chance, chance_test
from markersift.temporal.options import open_study

LEVEL = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(Chance):
    """Whether the features hold more than chance, and how well a method predicts with them.

    Attributes
    ----------
    estimate, baseline
        Cross-validated, in `metric`: of the method, and of the model without features.
    gain
        The share of the baseline's error that the method removes.
    selects, predicts
        Whether the method selected anything in any fold; and whether the test passes at 5% and
        the method's 95% interval is better than the baseline. With `refit` any gain will do, since
        the gain is what is tested.
    """

    method: str
    metric: str
    estimate: float
    baseline: float
    gain: float
    selects: bool
    predicts: bool

    @property
    def sentence(self) -> str:
        """The result in plain words."""
        opening = "There is evidence" if self.predicts else "There is no evidence"
        score = "it selected nothing in any fold"
        if self.selects:
            score = (
                f"its held-out {self.metric} is {self.estimate:.3g}, against {self.baseline:.3g}"
            )
        return (
            f"The permutation test gives {wording.p_value(self.p_value)}. {opening} that "
            f"{self.method} predicts new subjects: {score}."
        )

    def __repr__(self) -> str:
        return self.sentence


def _gain(comparison: Comparison) -> float:
    return float(np.nan_to_num(1 - comparison.to_frame()["relative_error"].iloc[-1]))


def _cross_validated_gain(study: Study, settings: dict[str, Any]) -> float:
    return _gain(compare_temporal(study, **settings))


def permutation_verdict(
    X: Any,
    y: Any = None,
    *,
    method: Any = "ses",
    folds: int = 5,
    permutations: int = 999,
    refit: bool = False,
    jobs: int = 1,
    **options: Any,
) -> PermutationTest:
    """Test whether there is anything to predict with, and cross-validate a method.

    The p-value is that of `more_than_chance`, which no split into folds can sway. The score is
    the mean over three splits. Other arguments are those of `compare_temporal`.

    Parameters
    ----------
    method : {"ses", "published_ses", "bagged_ses", "lasso"} or a selector
    permutations : int
        At least 19. The smallest possible p-value is 1 / (permutations + 1).
    refit : bool
        Test the method's held-out gain itself, by repeating one cross-validation for each
        permuted target. That is slow, and in small studies it varies much with the seed.

    Examples
    --------
    >>> import markersift as ms
    >>> study = ms.temporal.simulate("temporal-distinct", subjects=100, features=200)
    >>> ms.temporal.permutation_verdict(study.X, study.y, time=study.time, permutations=19).p_value
    0.05
    """
    check_number("permutations", permutations, 19, whole=True)
    study, checked = open_study(X, y, **options)
    settings: dict[str, Any] = asdict(checked)
    settings |= {"methods": [method], "folds": folds, "repeats": 1 if refit else 3}
    comparison = compare_temporal(study, jobs=jobs, **settings)
    gain, table = _gain(comparison), comparison.to_frame()
    if refit:
        statistic = partial(_cross_validated_gain, settings=settings)
        null = np.array(
            permuted_statistics(study, statistic, permutations, seed=checked.seed, jobs=jobs)
        )
        name = "share of the baseline's error that the method removes"
        p_value, least = permutation_p_value(gain, null), 1 / (permutations + 1)
        chance = Chance(p_value, least, name, gain, null, "permutations", ratio_variance=0)
    else:
        chance = chance_test(study, checked, permutations)
    beats_baseline = bool(gain > 0 if refit else table["predicts"].iloc[-1])
    of_baseline, of_method = table.iloc[0], table.iloc[-1]
    return PermutationTest(
        **vars(chance),
        method=comparison.labels[of_method.name],
        metric=comparison.metric,
        estimate=of_method["estimate"],
        baseline=of_baseline["estimate"],
        gain=gain,
        predicts=chance.p_value <= LEVEL and beats_baseline,
        selects=bool(of_method["features"]),
    )
