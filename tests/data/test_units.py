"""Telling one assay's features from a table of mixed units."""

import numpy as np
import pytest
from sklearn import datasets

from markersift.core.units import share_a_unit


@pytest.mark.parametrize("residual_df", [2, 4, 40])
@pytest.mark.parametrize("prior_df", [2, 4, 50])
def test_logged_omics_share_a_unit(prior_df, residual_df):
    variances = 0.05 * np.random.default_rng(0).f(residual_df, prior_df, 300)
    assert share_a_unit(variances)
    assert share_a_unit(np.append(variances, [1e30, 1e-30, 0, np.nan]))


def test_clinical_tables_do_not():
    tables = [datasets.load_breast_cancer(), datasets.load_diabetes(scaled=False)]
    for table in [*tables, datasets.load_wine()]:
        assert not share_a_unit(table.data.var(axis=0))


def test_a_fifth_of_the_columns_in_another_unit_is_a_mix():
    assert not share_a_unit(np.repeat([1.0, 1e6], [80, 20]))
