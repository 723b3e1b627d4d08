import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from markersift import InputError
from markersift.temporal import over_representation

MEASURED = [f"g{number}" for number in range(30)]
genes = st.sampled_from(MEASURED)


@given(st.sets(genes), st.lists(st.sets(genes, min_size=2), min_size=1, max_size=6))
def test_it_is_fishers_test_with_the_fdr_over_all_sets(selected, sets):
    with_unmeasured = {str(place): [*members, "absent"] for place, members in enumerate(sets)}
    table = over_representation(selected, with_unmeasured, MEASURED)
    assert table["p_value"].is_monotonic_increasing
    counts = [
        [[len(s & selected), len(s - selected)], [len(selected - s), 30 - len(s | selected)]]
        for s in sets
    ]
    expected = [stats.fisher_exact(cells, alternative="greater").pvalue for cells in counts]
    assert list(table.sort_index()["p_value"]) == pytest.approx(expected)
    assert list(table.sort_index()["fdr"]) == pytest.approx(multipletests(expected, 1, "fdr_bh")[1])


def test_probes_of_one_gene_count_once_in_any_letter_case():
    symbols = pd.Series({"p1": "Irf7", "p2": "Irf7 /// Irf8", "p3": "Mx1", "p4": None, "p5": ""})
    sets = {"interferon": ["IRF7", "MX1", "MX1", "OAS1"], "tiny": ["MX1"]}
    table = over_representation(["p1", "p2"], sets, symbols.index, symbols=symbols)
    assert table.to_dict("index") == {
        "interferon": pytest.approx(
            {"size": 2, "overlap": 1, "expected": 0.5, "p_value": 0.5, "fdr": 0.5, "genes": "Irf7"}
        )
    }


def test_mismatched_names_are_refused():
    with pytest.raises(InputError, match=r"names like 'g0'.*same kind of identifier"):
        over_representation(["g1"], {"set": ["3665", "4599"]}, MEASURED)
    with pytest.raises(InputError, match="'h1' is selected, but not among"):
        over_representation(["h1"], {"set": MEASURED}, MEASURED)
