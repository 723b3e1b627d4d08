from itertools import product

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportions_ztest

from markersift.evidence.paired import paired_permutation_test, wins_test


@pytest.mark.parametrize("seed", range(4))
def test_the_paired_test_is_the_enumeration_of_t_statistics(seed):
    first, second = np.random.default_rng(seed).normal([[0.7], [0]], size=(2, 8))
    flipped = np.array(list(product([1, -1], repeat=8))) * (first - second)
    t = np.abs(stats.ttest_1samp(flipped, 0, axis=1).statistic)
    assert paired_permutation_test(first, second) == pytest.approx(np.mean(t >= t[0] - 1e-12))


def test_many_pairs_agree_with_student():
    first, second = np.random.default_rng(0).normal([[0.2], [0]], size=(2, 80))
    expected = stats.ttest_rel(first, second).pvalue
    assert paired_permutation_test(first, second) == pytest.approx(expected, abs=0.02)


def test_equal_methods_and_a_single_pair_show_nothing():
    assert paired_permutation_test([1, 2, 3], [1, 2, 3]) == 1
    assert paired_permutation_test([1], [2]) == 1
    assert wins_test(0, 0) == 1


def test_the_z_test_on_the_papers_wins():
    expected = proportions_ztest(91, 160, 0.5, "larger", prop_var=0.5)[1]
    assert wins_test(91, 69) == pytest.approx(expected)


@pytest.mark.parametrize("pairs", [13, 14, 300])
def test_batches_give_scipys_p_value(pairs):
    differences = np.random.default_rng(pairs).normal(0.1, size=pairs).round()
    peer = stats.permutation_test([differences], np.mean, permutation_type="samples", rng=1)
    assert paired_permutation_test(differences, 0) == pytest.approx(peer.pvalue, abs=0.03)
