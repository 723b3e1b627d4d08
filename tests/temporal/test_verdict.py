import pickle

import numpy as np
import pytest

import markersift as ms
from markersift.temporal import permutation_verdict, simulate
from markersift.temporal.design import check_design
from markersift.temporal.resamples import with_permuted_targets
from markersift.temporal.selector import Selector
from markersift.temporal.simulation import SCENARIOS


def inputs(study):
    return {"X": study.X, "y": study.y, "time": study.time, "subject": study.subject}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_planted_signal_is_confirmed_with_the_comparisons_figures(scenario):
    study = simulate(scenario, subjects=60 if scenario.endswith("distinct") else 20, features=40)
    verdict = pickle.loads(pickle.dumps(permutation_verdict(**inputs(study), permutations=19)))
    assert verdict.predicts and verdict.p_value == 0.05
    assert repr(verdict).startswith("There is evidence") and "none of 19" in verdict.sentence
    table = ms.compare_temporal(**inputs(study), methods="ses").to_frame()
    assert [verdict.baseline, verdict.estimate] == pytest.approx(list(table["estimate"]))


def test_on_noise_the_p_values_are_uniform():
    verdicts = [
        permutation_verdict(
            **inputs(simulate("temporal-distinct", subjects=20, features=30, effect=0, seed=seed)),
            method="published_ses",
            folds=2,
            permutations=19,
        )
        for seed in range(30)
    ]
    assert np.mean([verdict.p_value for verdict in verdicts]) == pytest.approx(0.525, abs=0.15)
    assert sum(verdict.predicts for verdict in verdicts) <= 4
    assert max(verdicts, key=lambda v: v.p_value).sentence.startswith("There is no evidence")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_permuted_targets_keep_the_forced_columns_effect_and_lose_the_features(scenario):
    study = simulate(scenario, subjects=200, features=10)
    static, rng = scenario.startswith("static"), np.random.default_rng(0)
    site = study.y.groupby(study.subject).transform("first")
    site = site == "group 1" if static else study.subject.str[-1] < "5"
    study.X["site"] = site ^ (rng.random(200) < 0.2)[study.subject.factorize()[0]]
    options = inputs(study) | ({} if static else {"y": study.y + 4 * study.X["site"]})
    design = check_design(**options, forced="site", test="auto", time_effect="auto")
    targets = with_permuted_targets(Selector(design), 50, 0)
    assert (targets[0] == design.y).all()

    def link(column):
        return np.abs(np.corrcoef(column, targets)[0, 1:])

    site, cause = design.rows.forced[:, 0], design.rows.gather()[design.names == study.causes[0]][0]
    assert link(site)[1:].mean() == pytest.approx(link(site)[0], abs=0.05)
    adjusted = link(cause - np.polyval(np.polyfit(site, cause, 1), site))
    assert adjusted[1:].mean() < adjusted[0] / 2


def test_an_empty_selection_is_said_plainly():
    study = simulate("temporal-distinct", features=10, effect=0)
    verdict = permutation_verdict(**inputs(study), alpha=1e-9, folds=2, permutations=19)
    assert not verdict.predicts and verdict.gain == 0
    assert verdict.sentence.endswith("it selected nothing in any fold.")


def test_too_few_permutations_are_refused():
    with pytest.raises(ms.InputError, match="permutations must be a whole number of at least 19"):
        permutation_verdict(**inputs(simulate("temporal-distinct", features=10)), permutations=10)
