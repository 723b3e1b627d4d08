"""Noise that goes with the target makes no finding, and hides no rare carrier."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm

import markersift as ms
from markersift.core.noisy_rows import row_noise
from markersift.core.roles import as_study
from markersift.temporal.guarded.flips import Flips
from markersift.temporal.guarded.questions import weigh
from markersift.temporal.guarded.scores import Step
from markersift.temporal.options import open_study


def studies(design, runs):
    return [design(np.random.default_rng(seed))[0] for seed in range(runs)]


def flips(study):
    return weigh(*open_study(**study)).flips


def test_signs_are_flipped_where_noise_goes_with_the_target_and_seldom_elsewhere(designs, untidy):
    assert sum(map(flips, studies(partial(untidy.noisy_site, features=5), 20))) >= 16
    assert all(map(flips, studies(partial(designs.groups, sizes=(15, 45), own=0.4), 5)))
    assert sum(map(flips, studies(partial(designs.groups, sizes=(15, 45)), 100))) <= 25


def test_few_samples_or_features_are_always_permuted(untidy):
    assert not any(map(flips, studies(partial(untidy.noisy_class, sizes=(3, 5)), 5)))
    assert not any(map(flips, studies(partial(untidy.noisy_class, features=2), 5)))


@pytest.mark.parametrize(("subjects", "expected"), [(8, False), (9, True)])
def test_nine_subjects_with_several_visits_may_be_flipped(subjects, expected):
    subject, time = np.divmod(np.arange(3 * subjects), 3)
    values = np.random.default_rng(0).normal(size=(len(time), 201))
    values[subject < 3] *= 4
    study = {"X": values[:, 1:], "y": values[:, 0], "subject": subject, "time": time}
    assert flips(study) == expected


@pytest.mark.parametrize(("blocks", "flipped_parts"), [(4, 96), (12, 12)])
def test_a_few_large_blocks_are_flipped_by_sample(designs, blocks, flipped_parts):
    study, _ = designs.groups(np.random.default_rng(0), sizes=(24, 72), ratio=3)
    weighted = weigh(*open_study(**study, block=np.arange(96) % blocks))
    assert len(set(weighted.flipped_together)) == flipped_parts


@pytest.mark.parametrize("sizes", [(15, 45), (12, 12), (5, 40)])
def test_a_noise_ratio_of_each_features_own_makes_no_signature(designs, sizes):
    design = partial(designs.groups, sizes=sizes, features=1000, own=0.6)
    assert sum(bool(ms.ses(**study).selected) for study in studies(design, 200)) <= 16


def test_a_skewed_class_of_three_meets_permutations_too():
    def design(rng):
        return {"X": np.exp(1.2 * rng.normal(size=(13, 200))), "y": np.arange(13) < 3}, set()

    assert sum(bool(ms.ses(**study).selected) for study in studies(design, 150)) <= 11


def test_flipped_correlations_are_those_of_a_new_regression(designs):
    rng = np.random.default_rng(0)
    study, _ = designs.groups(rng, sizes=(10, 20), features=12, ratio=3)
    age, signs = rng.normal(size=30), rng.choice([-1.0, 1.0], (5, 30))
    weighted = weigh(*open_study(**designs.with_forced(study, age=age)))
    step = Step(weighted, weighted.questions[0], [])
    found = Flips(weighted, step.basis, step.targets).correlations(step.columns, signs)
    for arrangement, each in enumerate(signs):
        flipped = (step.columns * each).T
        left = sm.OLS(flipped, step.basis.dense().T).fit().resid
        expected = step.targets[0, 0] @ left / np.linalg.norm(left, axis=0)
        np.testing.assert_allclose(found[:, 0, arrangement, 0], expected, atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_constant_feature_does_not_disturb_the_flips(designs):
    study, _ = designs.groups(np.random.default_rng(0), (15, 45), shifted=40, shift=2, ratio=3)
    study["X"][:, 1] = 5
    found = ms.temporal.more_than_chance(**study, permutations=99)
    assert found.arrangements == "random sign flips"
    assert np.isfinite(found.permuted).all() and found.p_value <= 0.05


def test_noisy_subjects_and_own_ratios_make_no_panel(designs, untidy):
    own_ratios = partial(designs.groups, sizes=(15, 45), features=500, own=0.6)
    for design in (untidy.noisy_subjects, own_ratios):
        assert sum(bool(ms.panel(**study).selected) for study in studies(design, 100)) <= 11


@pytest.mark.parametrize("block", [None, np.arange(48) % 2])
def test_a_noise_ratio_of_each_features_own_makes_no_subset(designs, block):
    design = partial(designs.groups, sizes=(12, 36), features=1000, own=0.6)
    assert sum(bool(ms.farms(**study, block=block).selected) for study in studies(design, 80)) <= 9


def test_quiet_subjects_make_no_signature_for_a_repeated_outcome():
    def design(rng):
        subject, time = np.divmod(np.arange(180), 3)
        values = rng.normal(size=(60, 401))[subject] + rng.normal(size=(180, 401))
        values[subject < 15] /= 3
        return {"X": values[:, 1:], "y": values[:, 0], "subject": subject, "time": time}, set()

    assert sum(bool(ms.ses(**study).selected) for study in studies(design, 60)) <= 7


def test_seven_carriers_in_a_small_class_are_found_among_uneven_measurements(designs):
    study, _ = designs.groups(np.random.default_rng(0), (25, 75), features=50, own=0.5)
    study["X"][:, 0] = np.arange(100) < 7
    assert flips(study) and ms.ses(**study).selected == [0]


def test_the_order_of_the_rows_changes_no_flip(untidy):
    study, _ = untidy.noisy_class(np.random.default_rng(0))
    order = np.random.default_rng(1).permutation(60)
    shuffled = {name: values[order] for name, values in study.items()}
    before, after = (ms.temporal.more_than_chance(**each).permuted for each in (study, shuffled))
    np.testing.assert_allclose(before, after, atol=1e-9)


@pytest.mark.parametrize("sizes", [(15, 45), (30, 30)])
def test_a_noisy_class_in_a_wide_table_is_no_more_than_chance(designs, sizes):
    design = partial(designs.groups, sizes=sizes, features=500, ratio=5)
    chances = [
        ms.temporal.more_than_chance(**each, permutations=99) for each in studies(design, 30)
    ]
    assert sum(chance.p_value <= 0.05 for chance in chances) <= 4


def test_a_noisy_groups_values_stay_while_a_slip_and_a_skew_are_still_seen(designs):
    study, _ = designs.groups(np.random.default_rng(0), sizes=(15, 45), ratio=5)
    X = study["X"]
    X[40, 0], X[:, 1] = 800, np.exp(1.5 * np.random.default_rng(1).normal(size=60))
    forms = as_study(**study).forms
    formed = forms.read(X)
    assert formed[40, 0] < 20 and forms.kind[forms.calmest[1]] == "log"
    assert (formed[:, 2:200] != X[:, 2:]).sum() <= 3


def test_failed_samples_of_both_classes_are_still_drawn_in():
    X = np.random.default_rng(0).normal(size=(60, 200))
    X[:6] *= 50
    forms = as_study(X, np.arange(60) % 2).forms
    assert np.abs(forms.take(forms.calmest).read(X)).mean() < 1.5


def test_a_class_of_three_may_be_a_noisy_group():
    X = np.random.default_rng(0).normal(size=(14, 500))
    X[:3] *= 8
    assert len(as_study(X, np.arange(14) < 3).forms.changed_columns) <= 5


@pytest.mark.parametrize(
    ("noisy", "ratio", "seen"), [(4, 8, False), (5, 8, True), (35, 3, True), (20, 1.3, False)]
)
def test_a_noisy_group_has_five_rows_or_more_that_are_clearly_noisier(noisy, ratio, seen):
    values = np.random.default_rng(0).normal(size=(60, 1000))
    values[:noisy] *= ratio
    noise = row_noise(values)
    assert (noise is not None) == seen
    if seen:
        assert noise == pytest.approx(np.where(np.arange(60) < noisy, ratio, 1), rel=0.3)


def test_patients_who_are_high_in_everything_and_chance_in_a_tall_table_are_no_noisy_group():
    rng = np.random.default_rng(0)
    assert row_noise(np.exp(rng.normal(size=(200, 1)) + 0.5 * rng.normal(size=(200, 30)))) is None
    assert row_noise(rng.normal(size=(5000, 10))) is None


def test_farms_allows_for_the_noise_that_weights_leave():
    def design(rng):
        subject, time = np.divmod(np.arange(60), 3)
        values = rng.normal(size=(20, 9))[subject] + rng.normal(size=(60, 9))
        values[subject < 5] *= 3
        return {"X": values[:, 1:], "y": values[:, 0], "subject": subject, "time": time}, set()

    assert sum(bool(ms.farms(**study).selected) for study in studies(design, 300)) <= 24
