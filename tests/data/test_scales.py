"""Tables that lie just on one side of a rule for recognising their scale, or for cleaning them."""

import numpy as np
import pandas as pd
import pytest

from markersift.core.checks import InputError
from markersift.data.scales import detect_scale


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def scale_of(values, *, is_matrix=False):
    return detect_scale(np.asarray(values, dtype=float), is_matrix=is_matrix)[0]


def with_group(values):
    return pd.DataFrame(values).add_prefix("f").assign(group=np.resize(["a", "b"], len(values)))


def test_a_few_parts_of_a_whole_stay_as_they_are(rng):
    assert scale_of(100 * rng.dirichlet([60, 30, 3, 2, 1], 40)) == "as-given"


def test_small_values_that_fall_far_short_of_a_whole_are_no_shares(rng):
    assert scale_of(0.3 * rng.dirichlet(np.full(60, 0.3), 40)) == "as-given"


def test_a_stray_column_does_not_hide_counts(rng):
    values = rng.negative_binomial(0.5, 0.01, (40, 100)).astype(float)
    values[:, 0] = rng.random(40)
    assert scale_of(values) == "counts"


def test_many_clinical_scores_are_no_counts(rng):
    assert scale_of(rng.integers(1, 8, (20, 1200))) == "as-given"


def test_deep_counts_without_a_small_one_are_still_counts(rng):
    assert scale_of(rng.integers(2000, 20_000, (20, 100)), is_matrix=True) == "counts"


def test_a_few_large_whole_numbers_are_laboratory_values(rng):
    assert scale_of(rng.integers(100, 9000, (40, 5))) == "as-given"


def test_whole_numbers_that_are_not_spread_like_counts_are_asked_about(rng):
    with pytest.raises(InputError, match="read counts or other measures"):
        scale_of(rng.integers(100, 200, (40, 60)))


def test_large_values_that_are_not_skewed_are_no_intensities(rng):
    assert scale_of(rng.normal(500, 50, (40, 60))) == "as-given"


def test_values_far_below_zero_are_no_intensities(rng):
    assert scale_of(rng.normal(0, 500, (40, 60))) == "as-given"


def test_a_table_with_many_scores_among_skewed_values_is_clinical(rng):
    values = np.exp(rng.normal(4, 1, (40, 60)))
    values[:, :15] = rng.integers(0, 5, (40, 15))
    assert scale_of(values) == "as-given"


def test_genes_with_a_core_are_not_taken_for_taxa_however_many_are_zero(rng, load_table):
    means = np.where(np.arange(1500) < 450, 300, 0.1)
    study = load_table(with_group(rng.poisson(means, (30, 1500))), scale="counts")
    assert study.X.shape[1] == 450


def test_many_filled_gaps_are_a_caution(rng, load_table):
    values = np.where(rng.random((60, 10)) < 0.1, np.nan, rng.normal(size=(60, 10)))
    assert "were missing, and filled" in " ".join(load_table(with_group(values)).cautions)


def test_a_lone_extreme_value_is_named_though_it_is_not_gross(rng, load_table):
    values = rng.normal(140, 2, (60, 10))
    values[7, 3] = 165
    assert "f3" in " ".join(load_table(with_group(values)).cautions)
