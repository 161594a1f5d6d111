"""Numbers that may be codes for a missing value."""

import numpy as np
import pandas as pd
import pytest

import skerry as sk
from skerry.regression.commands.dataset import Dataset
from skerry.tables.reader import read_table

ROW_COUNT = 40


@pytest.fixture
def load_dataset(tmp_path):
    def load_frame(frame, missing_codes=None):
        frame.to_csv(tmp_path / "table.csv", index=False)
        return Dataset.from_table(
            read_table(tmp_path / "table.csv"), "y", missing_codes=missing_codes
        )

    return load_frame


def create_frame(low=10, high=30):
    values = np.random.default_rng(1).uniform(low, high, (ROW_COUNT, 3)).round(1)
    return pd.DataFrame(values, columns=["a", "b", "y"])


@pytest.mark.parametrize("rows", [[7], [0, 7, 39]], ids=["once", "recurring"])
@pytest.mark.parametrize(
    "code", ["-99", "-999", "-9999", "9999", "999.9", "-999.25", "-32768", "1e+30", "-9999999"]
)
def test_code_is_neither_excluded_nor_fitted_without_the_flag(load_dataset, code, rows):
    frame = create_frame()
    frame.loc[rows, "b"] = float(code)
    with pytest.raises(sk.InputError) as error:
        load_dataset(frame)
    assert f"column 'b': {code} " in str(error.value)
    assert f"--missing={code} " in str(error.value)
    assert load_dataset(frame, [float(code)]).excluded_rows.tolist() == [row + 1 for row in rows]
    assert load_dataset(frame, []).inputs[:, 1].tolist() == frame.b.tolist()


def test_error_lists_every_code(load_dataset):
    frame = create_frame(0, 5000)
    frame.loc[[1, 2], "y"] = -99, -999
    frame["a"] = [0, 1] * 19 + [99, 99]
    with pytest.raises(sk.InputError, match="--missing=-999,-99,99 "):
        load_dataset(frame)


def test_instrument_code_is_suspected_if_columns_share_it(load_dataset):
    frame = create_frame()
    frame.loc[10:, "b"] = -200
    assert len(load_dataset(frame).target) == ROW_COUNT
    frame.loc[[3, 4], "y"] = -200
    with pytest.raises(sk.InputError, match="--missing=-200 "):
        load_dataset(frame)
    dataset = load_dataset(frame, [-200])
    assert dataset.excluded_rows.tolist() == [4, 5]
    assert dataset.excluded_columns == {"b": "mostly missing"}


@pytest.mark.parametrize(
    "column",
    [
        range(60, 100),
        range(-99, -59),
        [-99, -99, *range(-95, 95, 5)],
        [9999, *range(200, 8000, 200)],
        [2**exponent - 1 for exponent in range(1, 20)],
        [10.0**exponent for exponent in range(ROW_COUNT)],
    ],
)
def test_code_among_similar_values_is_data(load_dataset, column):
    dataset = load_dataset(create_frame()[: len(column)].assign(a=column))
    assert dataset.inputs[:, 0] == pytest.approx(list(column))
