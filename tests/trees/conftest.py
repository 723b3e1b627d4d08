import pytest

import markersift as ms


@pytest.fixture(scope="session")
def hiv(public_data):
    return ms.load_dataset("hiv_zidovudine").features


@pytest.fixture(scope="session")
def glioblastoma(public_data):
    return ms.load_dataset("glioblastoma").features
