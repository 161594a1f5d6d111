"""`skerry predict` on tables with summary rows and missing-value codes."""

import json

import numpy as np
import pytest

import skerry as sk
from skerry.regression.commands.prediction import predict_table

VALUES = [3.25, 8.5, 1.75, 6.125, 4.5, 7.25, 2.375]


@pytest.fixture
def predict_values(write_file):
    def run_prediction(values, model_fields, **flags):
        front = [{"size": 3, "loss": 0, "r2": 1, "formula": "2*a"}]
        model = {"format": "skerry formulas", "version": 1, "target": "y", "size": 3}
        model_file = write_file("model.json", json.dumps(model | {"front": front} | model_fields))
        table_file = write_file("table.csv", "a,b\n" + "".join(f"{a},{3 * a}\n" for a in values))
        return predict_table(model_file, table_file, **flags).values / 2

    return run_prediction


def test_total_keeps_its_line_and_has_no_prediction(predict_values, caplog):
    values = [*VALUES, sum(VALUES)]
    np.testing.assert_equal(predict_values(values, {"missing": []}), [*VALUES, np.nan])
    assert "summarize other rows: 8" in caplog.text
    np.testing.assert_equal(predict_values(values, {"missing": []}, summary_rows="none"), values)


def test_ambiguous_row_is_predicted_with_a_warning(predict_values, caplog):
    np.testing.assert_equal(predict_values([1, 2, 3, 4, 10], {"missing": []}), [1, 2, 3, 4, 10])
    assert "--summary-rows=5" in caplog.text


def test_code_that_is_new_to_the_model_is_an_error(predict_values):
    values, fields = [-99, 9999, *VALUES], {"missing": [-99], "valid_codes": []}
    with pytest.raises(sk.InputError, match=r"--missing=-99,9999 .* --missing=-99 "):
        predict_values(values, fields)
    np.testing.assert_equal(
        predict_values(values, fields, missing="-99,9999"), [np.nan, np.nan, *VALUES]
    )
    np.testing.assert_equal(predict_values(values, fields, missing="none"), values)


def test_code_that_was_fitted_as_valid_is_predicted(predict_values, caplog):
    values = [-99, *VALUES]
    np.testing.assert_equal(predict_values(values, {"missing": [], "valid_codes": [-99]}), values)
    assert not caplog.text


def test_model_without_valid_codes_masks_missing_codes_and_warns_of_others(predict_values, caplog):
    np.testing.assert_equal(
        predict_values([-99, 9999, *VALUES], {"missing": [-99]}), [np.nan, 9999, *VALUES]
    )
    assert "--missing=-99,9999" in caplog.text
