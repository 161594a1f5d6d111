"""`skerry fit --loss log_loss`, and `skerry predict` with the model that it saves."""

import io
import json

import numpy as np
import pandas as pd
import pytest

FIT = ("fit", "t.csv", "--target", "y", "--generations", "1", "--max-size", "9", "--seed", "1")
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.uniform(1, 3, (300, 2)), columns=["a", "b"])
IS_POSITIVE = 8 * (FRAME.a - FRAME.b) + RNG.logistic(size=300) > 0


@pytest.mark.parametrize("classes", [("none", "some, or all"), (-1, 1), (False, True)])
def test_predict_gives_labels_and_probabilities(invoke_command, tmp_path, classes):
    labels = pd.Series([classes[index] for index in IS_POSITIVE], dtype=object)
    FRAME.assign(y=labels.mask(FRAME.index == 3)).to_csv(tmp_path / "t.csv", index=False)
    fit = invoke_command(*FIT, "--loss", "log_loss", "--model", "m.json", "--json")
    report = json.loads(fit.stdout)
    assert report["classes"] == list(map(str, classes))
    assert report["left_out"]["rows"] == [4]
    assert min(report["accuracy"], report["fitted_accuracy"]) > 0.8
    assert json.loads((tmp_path / "m.json").read_text())["version"] == 2

    text = invoke_command("predict", "m.json", "t.csv").stdout
    output = pd.read_csv(io.StringIO(text), dtype={"prediction": str}, keep_default_na=False)
    is_predicted = output["prediction"] == str(classes[1])
    assert (is_predicted == (output[f"probability of {classes[1]}"] > 0.5)).all()
    assert (is_predicted == IS_POSITIVE).mean() > 0.8


def test_fit_prints_accuracy_and_saves_plot(invoke_command, tmp_path):
    FRAME.assign(y=np.where(IS_POSITIVE, "$^$", "no")).to_csv(tmp_path / "t.csv", index=False)
    text = invoke_command(*FIT, "--loss", "log_loss", "--plot", "p.svg").stdout
    assert "held-out accuracy" in text
    assert "log-odds of 'no' against '$^$'" in text
    assert (tmp_path / "p.svg").stat().st_size


@pytest.mark.parametrize(
    ("flags", "message"),
    [((), "add --loss log_loss"), (("--loss", "log_loss"), "expected 2 classes, got 3 ('u', ")],
)
def test_fit_rejects_other_text_targets(invoke_command, tmp_path, flags, message):
    FRAME.assign(y=["u", "v", "w"] * 100).to_csv(tmp_path / "t.csv", index=False)
    assert message in invoke_command(*FIT, *flags).stderr
