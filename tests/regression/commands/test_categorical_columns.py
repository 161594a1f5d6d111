import json

import numpy as np
import pandas as pd
import pytest

import skerry as sk
from skerry.regression.commands import fit as commands
from skerry.regression.commands.dataset import Dataset
from skerry.regression.commands.prediction import predict_table
from skerry.regression.config import RegressionConfig
from skerry.tables.reader import read_table

SLOPES = {"1": 2.0, "01": 3.5, "NA": -1.0, "": 6.0}
X = np.random.default_rng(0).uniform(1, 9, 41).round(2)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("categories")


def write_table(output_directory, *lines):
    path = output_directory / "table.csv"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture(scope="module")
def report(output_directory):
    labels = [*SLOPES] * 10 + ["rare"]
    rows = [f"{x},{label},{x * SLOPES.get(label, 9)}" for x, label in zip(X, labels, strict=True)]
    path = write_table(output_directory, "x,lot,y", *rows)
    dataset = commands.read_dataset(path, target="y", categorical=["lot"])
    report = commands.fit_dataset(dataset, RegressionConfig(), 0.5, {"seed": 1, "generations": 16})
    commands.save_outputs(report, output_directory / "model.json", None)
    return report


def test_report_shows_constants_of_verbatim_categories(report):
    output = report.to_dict()
    assert (output["formula"], output["r2"]) == ("a(lot)*x", pytest.approx(1))
    assert output["constants"] == {"lot": {"a": SLOPES | {"rare": 9}}}
    assert str(report).splitlines()[-3:] == ["NA         -1", "rare       9", "(missing)  6"]


def test_holdout_leaves_a_row_of_each_category(report):
    dataset = report.dataset
    for seed in range(10):
        is_held_out = dataset.select_holdout_rows(0.9, seed)
        assert is_held_out.any()
        assert len(np.unique(dataset.inputs[~is_held_out, 1])) == 5


@pytest.mark.usefixtures("report")
def test_predict_matches_cells_as_text(output_directory):
    path = write_table(output_directory, "lot,x", "01,2", "1.0,3", "NA,5", ",7", "n/a,1")
    assert predict_table(output_directory / "model.json", path).values.tolist() == [7, 6, -5, 42, 6]


@pytest.mark.usefixtures("report")
def test_predict_rejects_unseen_category(output_directory):
    path = write_table(output_directory, "lot,x", "1,2", "2,3")
    with pytest.raises(sk.InputError, match=r"column 'lot': .*'01', '1', .*got '2'"):
        predict_table(output_directory / "model.json", path)


@pytest.mark.usefixtures("report")
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("a(lot)*x", "a(x)*lot", "expected the argument 'lot'"),
        ('"rare",', "", "one value for each"),
    ],
)
def test_model_file_has_version_2_and_is_validated(output_directory, old, new, message):
    text = (output_directory / "model.json").read_text()
    assert json.loads(text)["version"] == 2
    (output_directory / "edited.json").write_text(text.replace(old, new))
    with pytest.raises(sk.InputError, match=message):
        predict_table(
            output_directory / "edited.json", write_table(output_directory, "lot,x", "1,2")
        )


def test_dataset_excludes_text_that_is_not_categorical(tmp_path):
    y = np.random.default_rng(0).integers(1, 999, 400)
    rows = [
        f"{'ab'[i % 2]},id{i},s{i % 150},2024-3-{1 + i % 3},{'x' * (i < 9)},{i % 3 > 0},{y[i]}"
        for i in range(400)
    ]
    path = write_table(tmp_path, "kind,id,shop,day,note,on,y", *rows, f"Total,,,,,,{y.sum()}")
    dataset = commands.read_dataset(path, target="y")
    assert dataset.categories == {0: ("a", "b"), 1: ("False", "True")}
    assert dataset.excluded_columns == {
        "id": "nearly unique text",
        "shop": "over 100 categories",
        "day": "dates or times",
        "note": "mostly missing",
    }
    assert dataset.summary_rows.tolist() == [401]


def test_holdout_leaves_a_row_of_each_class(tmp_path):
    path = tmp_path / "rare.csv"
    path.write_text("x,y\n" + "".join(f"{row},{row == 7}\n" for row in range(40)), encoding="utf-8")
    dataset = Dataset.from_table(read_table(path), "y", has_classes=True)
    assert not any(dataset.select_holdout_rows(0.25, seed)[7] for seed in range(20))


def test_intervals_with_a_missing_value_keep_their_labels():
    ages = pd.cut(pd.Series([5, 15, None] * 20), [0, 10, 20])
    x = pd.DataFrame({"t": np.linspace(1, 2, 60), "age": ages})
    y = x.t * np.tile([1, 5, 9], 20)
    model = sk.SymbolicRegressor(generations=10, random_state=0).fit(x, y)
    assert model.predict(x) == pytest.approx(y)


def test_fit_prefers_slopes_of_small_categories_to_cosine_that_matches_their_rotation(write_file):
    lines = ["length,metal,force"]
    for row in range(1, 25):
        length, (metal, slope) = 1 + row / 6, [("iron", 2), ("tin", 5), ("zinc", 9)][row % 3]
        force = slope * length * (1 + 0.01 * np.sin(row**2)) * (10 if row == 7 else 1)
        lines.append(f"{length:.3f},{metal},{force:.3f}")
    dataset = Dataset.from_table(read_table(write_file("spring.csv", "\n".join(lines))), "force")
    report = commands.fit_dataset(
        dataset, RegressionConfig(), 0.25, {"generations": 150, "seed": 0}
    )
    assert report.to_dict()["formula"] == "a(metal)*length"
