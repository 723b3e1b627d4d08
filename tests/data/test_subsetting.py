import pandas as pd
import pytest

from markersift import InputError
from markersift.data import keep_columns, keep_rows

TABLE = pd.DataFrame({"Sex": ["f", "M", None], "dose": [4.0, 8, 4], "B*57": 1, "B*57:03": 1})


def test_rows():
    assert keep_rows(TABLE, {" sex": ["F", "m"], "DOSE": "4"}).index.tolist() == [0]
    with pytest.raises(InputError, match=r"No row has 'dose > 3'.*'4\.0'"):
        keep_rows(TABLE, {"dose": ["dose > 3"]})
    with pytest.raises(InputError, match="No row meets all"):
        keep_rows(TABLE, {"sex": "m", "dose": 4})


def test_columns():
    assert keep_columns(TABLE, ["b*57", "sex"]).columns.tolist() == ["Sex", "B*57"]
    assert keep_columns(TABLE, ["!b*"]).columns.tolist() == ["Sex", "dose"]
    with pytest.raises(InputError, match="Did you mean 'dose'"):
        keep_columns(TABLE, ["dos"])
    with pytest.raises(InputError, match="No column matches"):
        keep_columns(TABLE, ["[a-z]*"])
