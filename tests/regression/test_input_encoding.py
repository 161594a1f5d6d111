import numpy as np
import pandas as pd
import pytest

import skerry as sk
from skerry.regression.categories import encode_categories
from skerry.regression.input_encoding import find_categorical_columns

FRAME = pd.DataFrame(
    {
        "x": [1.5, 2.5, 3.5],
        "code": [1, 2, 1],
        "text": ["1", "01", None],
        "flag": [True, False, True],
        "level": pd.Categorical([3, 4, 3]),
    }
)


@pytest.mark.parametrize("declared", [["code"], [1], np.arange(5) == 1])
def test_declared_columns_add_to_those_found_by_type(declared):
    assert list(find_categorical_columns(FRAME, None)) == [2, 3, 4]
    assert list(find_categorical_columns(FRAME, declared)) == [1, 2, 3, 4]


@pytest.mark.parametrize("convert", [list, np.array, lambda rows: np.array(rows, object)])
def test_array_column_is_categorical_unless_it_holds_numbers(convert):
    assert list(find_categorical_columns(convert([[1.5, "a"], [2, "b"]]), None)) == [1]


@pytest.mark.parametrize(
    ("X", "declared", "message"),
    [
        (FRAME, ["cod"], "expected one of .* got 'cod'"),
        (FRAME, "code", "expected a list"),
        (FRAME, [5], "indices below 5"),
        (FRAME, [True], "5 booleans"),
        (FRAME.assign(x=["1.5", "2.5", "?"]), None, "'x' holds numbers as text, and also '\\?'"),
        (FRAME.assign(x=pd.Timestamp("2020-01-01")), None, "'x' holds dates"),
        (pd.DataFrame({"id": [f"n{i}" for i in range(101)]}), None, "100 categories.*'id'"),
    ],
)
def test_fit_rejects_invalid_categorical_input(X, declared, message):
    with pytest.raises(sk.InputError, match=message):
        sk.SymbolicRegressor(categorical_features=declared).fit(X, np.arange(len(X)))


def test_labels_ignore_spacing_but_not_case_or_leading_zeros():
    codes, labels = encode_categories(["b10", " b2", None, "b2 ", "B2", 1.0, "1", "01", "NA", ""])
    assert labels == ("01", "1", "B2", "b2", "b10", "NA", "")
    assert codes.tolist() == [4, 3, 6, 3, 2, 1, 1, 0, 5, 6]
