"""Control characters in a table or a model file never reach the terminal."""

import json

import pytest

import skerry as sk
from skerry.regression.commands.fit import fit_dataset, read_dataset
from skerry.regression.commands.prediction import predict_table
from skerry.regression.config import RegressionConfig

NAME = "a\x1b[2Jb"
ESCAPED_NAME = r"a\x1b[2Jb"


@pytest.fixture
def run_prediction(write_file):
    def predict_with_fields(formula_fields, **model_fields):
        front = [{"size": 1, "loss": 0, "r2": 1, "formula": "x"} | formula_fields]
        model = {"format": "skerry formulas", "version": 2, "target": "y", "missing": []}
        model |= {"size": 1, "front": front, "categories": {"x": ["u"]}} | model_fields
        model_path = write_file("model.json", json.dumps(model))
        return predict_table(model_path, write_file("table.csv", "x\n-1\n2\n"))

    return predict_with_fields


def test_predict_escapes_labels_in_csv_and_keeps_them_in_json(run_prediction):
    classes = ["with\u200cjoiner", NAME]
    predictions = run_prediction({}, classes=classes)
    header, first, second = str(predictions).splitlines()
    assert header == f"prediction,probability of '{ESCAPED_NAME}'"
    assert first.startswith(f"{classes[0]},")
    assert second.startswith(f"'{ESCAPED_NAME}',")
    assert predictions.to_dict()["predictions"] == classes


@pytest.mark.parametrize(
    "formula_fields",
    [
        {"formula": f"Function({NAME!r})(x)"},
        {"formula": f"Symbol({NAME!r})"},
        {"formula": NAME},
        {"formula": f"Function({NAME!r})(2*x)", "constants": {"x": {NAME: [1]}}},
        {"constants": {NAME: 1}},
    ],
)
def test_predict_escapes_names_in_errors(run_prediction, formula_fields):
    with pytest.raises(sk.InputError) as error:
        run_prediction(formula_fields)
    assert ESCAPED_NAME in str(error.value)
    assert str(error.value).isprintable()


def test_fit_escapes_names_and_labels(write_file):
    rows = [f"{x},{NAME}{x % 2},{NAME},{x * (2 + x % 2)}" for x in range(1, 17)]
    path = write_file("table.csv", "\n".join([",".join(NAME + end for end in "wxyz"), *rows]))
    dataset = read_dataset(path, target="4")
    text = str(fit_dataset(dataset, RegressionConfig(), 0, {"generations": 1, "seed": 0}))
    assert all(ESCAPED_NAME + end in text for end in "wxyz01")
    assert "\x1b" not in text


def test_fit_escapes_name_of_column_that_is_out_of_range(write_file):
    dataset = read_dataset(write_file("table.csv", f"{NAME},y\n1e200,1\n3e200,2\n"), target="y")
    with pytest.raises(sk.InputError, match="expected a largest magnitude") as error:
        fit_dataset(dataset, RegressionConfig(), 0, {})
    assert ESCAPED_NAME in str(error.value)
