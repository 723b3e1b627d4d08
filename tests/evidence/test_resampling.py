import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from markersift import InputError
from markersift.evidence.resampling import bootstrap_counts, subsample_rows, unit_folds

labels = st.lists(st.integers(0, 14), min_size=2, max_size=60).map(np.array)
seeds = st.integers(0, 1000)


@given(labels, st.integers(2, 7), seeds)
def test_folds_hold_out_each_row_once_and_never_split_a_unit(units, count, seed):
    folds = unit_folds(units, count, np.random.default_rng(seed))
    assert len(folds) == min(count, len(set(units)))
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(len(units)))
    for training, held in folds:
        assert len(training) + len(held) == len(units)
        assert set(units[training]).isdisjoint(units[held])


@given(labels, st.integers(2, 7), seeds)
def test_folds_spread_every_stratum_evenly(strata, count, seed):
    folds = unit_folds(np.arange(len(strata)), count, np.random.default_rng(seed), strata)
    counts = np.array([np.bincount(strata[held], minlength=15) for _, held in folds])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


def test_one_fold_is_refused():
    with pytest.raises(InputError, match="folds must be a whole number of at least 2"):
        unit_folds(np.arange(9), 1, np.random.default_rng(0))


@given(labels, st.floats(0.1, 1), seeds)
def test_a_subsample_takes_whole_units_evenly_from_the_strata(units, share, seed):
    rows = subsample_rows(units, share, np.random.default_rng(seed), units % 2)
    assert list(rows) == list(np.flatnonzero(np.isin(units, units[rows])))
    taken, available = (np.bincount(np.unique(u) % 2, minlength=2) for u in (units[rows], units))
    assert np.abs(taken - share * available).max() <= 1


def test_every_unit_is_equally_likely_to_be_subsampled():
    rng, strata = np.random.default_rng(0), np.array([0, 0, 0, 0, 1, 1, 2])
    rows = np.concatenate([subsample_rows(np.arange(7), 0.6, rng, strata) for _ in range(2000)])
    assert np.bincount(rows) / 2000 == pytest.approx(0.6, abs=0.04)


def test_bootstrap_counts_are_multinomial():
    counts = bootstrap_counts(10, 5000, np.random.default_rng(0))
    assert (counts.sum(axis=1) == 10).all()
    assert (counts == 0).mean(axis=0) == pytest.approx(0.9**10, abs=0.025)
