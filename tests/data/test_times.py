import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from markersift import InputError
from markersift.data import parse_times


def times(cells, name="time", **options):
    return parse_times(pd.Series(cells, name=name), **options).tolist()


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["0.5 d", "0 h", "0.5 h", "3 days"], [12, 0, 0.5, 72]),
        (["Day4", "day 10", "D0"], [4, 10, 0]),
        (["week 3", "2 d", "0"], [21, 2, 0]),
        (["Day-1", "Day0", "Day1"], [-1, 0, 1]),
        (["Day-1", "Day-2"], [1, 2]),
        (["-12 h", "+1,5 h"], [-12, 1.5]),
        (["T0", "T60"], [0, 60]),
        (["postnatal day 1", "postnatal day 5"], [1, 5]),
        (["young, 3 months", "aged, 17 months"], [3, 17]),
        (["Day 0 (baseline)", "24 hpi"], [0, 24]),
        (["0:30", "12:00"], [0.5, 12]),
        (["2024-02-01", "2024-01-31 12:00"], [0.5, 0]),
        (["31/01/2024", "01/02/2024"], [0, 1]),
        (["1/31/24", "2/1/24"], [0, 1]),
        (["01.02.2024", "02.02.2024"], [0, 1]),
        (["31 Jan 2024", "Feb 2, 2024"], [0, 2]),
    ],
)
def test_spellings(labels, expected):
    assert times(labels) == expected


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["baseline", "week 3"], "'baseline'.*time_labels"),
        (["20-29 years", "30 years"], "20-29 years"),
        (["1 h before", "1 h after"], "1 h before"),
        (["3", "1 h", "1 d"], "'3'"),
        (["5 m", "1 h"], "'5 m'"),
        (["visit 1", "day 7"], "visit 1"),
        (["01/02/2024", "03/02/2024"], "day or the month first"),
        (["2024-01-01", "later"], "'later' among dates"),
    ],
)
def test_nothing_is_guessed(labels, message):
    with pytest.raises(InputError, match=message):
        times(labels)


def test_labels_are_mapped():
    assert times(["Baseline", "week 3", "end"], labels={"baseline": 0, "end": "28 d"}) == [
        0,
        21,
        28,
    ]
    assert times([0, 1, 99], labels={"99": 2}) == [0, 1, 2]
    with pytest.raises(InputError, match="Did you mean 'baseline'"):
        times(["baseline", "1 h"], labels={"baselin": 0})


def test_dates_count_from_each_subjects_first():
    subject = pd.Series(["a", "a", "b", "b"])
    dates = ["2024-01-08", "2024-01-01", "2024-03-01", "2024-03-03"]
    assert times(dates, subject=subject) == [7, 0, 0, 2]
    assert times([45299, 45292, 45352, 45354], "Visit date", subject=subject) == [7, 0, 0, 2]


@given(st.lists(st.tuples(st.integers(0, 500), st.sampled_from([1, 60, 1440])), min_size=1))
def test_mixed_units_agree_with_pandas(durations):
    labels = ["0 min", *(f"{n} { {1: 'min', 60: 'hours', 1440: 'days'}[u] }" for n, u in durations)]
    assert times(labels) == (pd.to_timedelta(labels).total_seconds() / 60).tolist()


def test_real_geo_labels(public_data):
    if not (path := public_data / "subset_labels.tsv").exists():
        pytest.skip("the format samples are not in this folder")
    labels = pd.read_csv(path, sep="\t").query("subset_type == 'time' and description != 'control'")
    expected = pd.to_timedelta(labels["description"].str.replace(r" d$", " day", regex=True))
    assert times(labels["description"]) == (expected.dt.total_seconds() / 60).tolist()


def test_dates_of_the_last_century_and_of_sas():
    assert parse_times(pd.Series(["31/12/99", "14/01/00"])).tolist() == [0, 14]
    assert parse_times(pd.Series(["05JAN2020", "07FEB2020"])).tolist() == [0, 33]


def test_a_comma_that_may_part_thousands_is_refused():
    with pytest.raises(InputError, match="1,440 min"):
        parse_times(pd.Series(["720 min", "1,440 min"]))
    assert parse_times(pd.Series(["0,125 h", "1,5 h"])).tolist() == [0.125, 1.5]
