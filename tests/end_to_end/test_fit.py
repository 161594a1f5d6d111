"""The commands `skerry fit` and `skerry predict`."""

import json
import signal
import subprocess

import numpy as np
import pandas as pd
import pytest

MODEL_V1 = {
    "format": "skerry formulas",
    "version": 1,
    "target": "y",
    "missing": [-999],
    "size": 7,
    "front": [
        {"size": 1, "loss": 2.0, "r2": 0.0, "formula": "4"},
        {"size": 7, "loss": 0.5, "r2": 0.75, "formula": "a/pi + log(Abs(Symbol('b c')))"},
    ],
}


@pytest.fixture
def frame(tmp_path):
    """Write the table t.csv, and return its contents."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 3, (200, 2)), columns=["a", "b c"])
    frame = frame.assign(y=frame.a**2 / frame["b c"], note="text", noise=rng.normal(size=200))
    frame.loc[4, "a"] = None
    frame.to_csv(tmp_path / "t.csv", index=False)
    return frame


@pytest.fixture
def run_skerry(invoke_command, frame):
    """Run a command beside t.csv. Return its stdout, or its stderr if it is expected to fail."""

    def run_command(*arguments, status=0):
        invocation = invoke_command(*arguments)
        assert invocation.exit_code == status, invocation.stderr
        return invocation.stderr if status else invocation.stdout

    return run_command


def test_fit_prints_and_saves_model_that_predict_applies(run_skerry, frame, tmp_path):
    output = run_skerry("fit", "t.csv", "--target", "y", "--model", "m.json", "--plot", "p.png")
    for part in (
        "a**2/Symbol('b c')",
        "1.000000, on 50 of 199 rows",
        "note (one category)",
        "values: 5",
    ):
        assert part in output
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    frame[["b c", "a"]].to_parquet(tmp_path / "new.parquet")
    header, *lines = run_skerry("predict", "m.json", "new.parquet").splitlines()
    expected = frame.y.where(frame.a.notna())
    assert header == "prediction"
    assert list(map(float, lines)) == pytest.approx(list(expected), nan_ok=True)


def test_fit_applies_function_costs_and_nesting_limits(run_skerry):
    def fit_table(*flags):
        flags += ("--generations", "10", "--seed", "1", "--functions", "mul,div,square", "--json")
        return json.loads(run_skerry("fit", "t.csv", "--target", "y", "--ignore", "note", *flags))

    report = fit_table("--function-costs", "div=4")
    assert (report["formula"], report["size"]) == ("a**2/Symbol('b c')", 8)
    for row in fit_table("--nesting-limits", "div:square=0")["front"]:
        assert row["formula"] != report["formula"]


def test_fit_accepts_user_function_loss_and_weights(run_skerry, frame, write_file, tmp_path):
    write_file(
        "custom.py", "ratio = lambda a, b: a / b\ndef absolute_loss(y, p):\n    return abs(y - p)\n"
    )
    is_corrupted = frame.index % 2
    frame.assign(y=frame.y + is_corrupted, w=1 - is_corrupted).to_csv(tmp_path / "t.csv")
    flags = [
        "--functions",
        "mul,custom.py:ratio",
        "--loss",
        "custom.py:absolute_loss",
        "--weights",
        "w",
    ]
    flags += ["--generations", "5", "--ignore", "noise", "--seed", "1", "--model", "m.json"]
    report = json.loads(run_skerry("fit", "t.csv", "--target", "y", "--json", *flags))
    assert "ratio(" in report["formula"]
    assert report["rows"] == 199
    assert report["r2"] == pytest.approx(1)
    assert "--functions FILE.py:ratio" in run_skerry("predict", "m.json", "t.csv", status=2)
    output = run_skerry("predict", "m.json", "t.csv", "--functions", "custom.py:ratio", "--json")
    assert json.loads(output)["predictions"][:4] == pytest.approx(list(frame.y[:4]))


def test_predict_reads_model_file_version_1(run_skerry, write_file):
    write_file("m.json", json.dumps(MODEL_V1))
    write_file("new.csv", "a,b c\n3,-1\n-999,1\n1,0\n")
    assert run_skerry("predict", "m.json", "new.csv").split()[1:] == [repr(3 / np.pi), "NaN", "NaN"]
    assert run_skerry("predict", "m.json", "new.csv", "--size", "6").split()[1:] == ["4.0"] * 3


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("__import__('os').getcwd()", "expected a formula"),
        ("sin(a, a)", "sin"),
        ("z", "column 'z'"),
    ],
)
def test_predict_never_executes_formula_as_code(formula, message, run_skerry, write_file):
    front = [{"size": 1, "loss": 0, "r2": 0, "formula": formula}]
    write_file("m.json", json.dumps(MODEL_V1 | {"front": front}))
    assert message in run_skerry("predict", "m.json", "t.csv", status=2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "z"], "the columns are 'a', 'b c', 'y', 'note', 'noise'"),
        (["--target", "y", "--model", "t.csv"], "would overwrite the input"),
        (["--target", "y", "--plot", "nowhere/p.png"], "a file path in an existing directory"),
    ],
)
def test_fit_rejects_invalid_flags_before_search(flags, message, run_skerry):
    assert message in run_skerry("fit", "t.csv", *flags, status=2)


def test_interrupted_fit_prints_and_saves_partial_result(frame, skerry_executable, tmp_path):
    command = [
        skerry_executable,
        "fit",
        "t.csv",
        "--target",
        "noise",
        "--seconds",
        "99",
        "--model",
        "m.json",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        next(line for line in process.stderr if "generation" in line)
        process.send_signal(signal.SIGTERM)
        assert "held-out R²" in process.communicate()[0]
    assert process.returncode == 143
    predictions = subprocess.check_output([skerry_executable, "predict", "m.json", "t.csv"])
    assert len(predictions.split()) == 201


def test_fit_flags_resolve_ambiguous_values_and_model_stores_them(run_skerry, frame, tmp_path):
    frame.loc[9, "a"] = -99
    frame.assign(y=frame.a * 2).to_csv(tmp_path / "t.csv", index=False)
    flags = ["--missing", "none", "--summary-rows", "200", "--generations", "2", "--json"]
    report = json.loads(run_skerry("fit", "t.csv", "--target", "y", "--model", "m.json", *flags))
    assert (report["left_out"]["rows"], report["summary_rows"]) == ([5, 200], [200])
    lines = run_skerry("predict", "m.json", "t.csv", "--summary-rows", "200").split()
    assert (float(lines[10]), lines[200]) == (pytest.approx(-198), "NaN")
