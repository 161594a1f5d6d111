"""A row is excluded as a summary only if its numbers summarize other rows."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest

import skerry as sk
from skerry.regression.commands.fit import read_dataset

ROW_COUNT = 24


@pytest.fixture
def load_dataset(tmp_path):
    def load_frame(frame, suffix=".csv", missing=None, summary_rows=None):
        path = tmp_path / f"table{suffix}"
        writers = {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
        writers[suffix](path, index=False)
        return read_dataset(path, target="y", missing=missing, summary_rows=summary_rows)

    return load_frame


def create_frame(row_count=ROW_COUNT):
    a, b = np.random.default_rng(3).uniform(2, 40, (2, row_count)).round(2)
    sites = [f"site {index}" for index in range(row_count)]
    return pd.DataFrame({"site": sites, "a": a, "b": b, "y": (a * np.sqrt(b)).round(3)})


def compute_summary(frame, statistic, label, decimals=3):
    row = frame.select_dtypes("number").agg(statistic).round(decimals)
    return pd.DataFrame([{"site": label, **row}])


def assert_rows_equal(data, frame):
    assert data.target == pytest.approx(frame.y.tolist(), rel=1e-12)


@pytest.mark.parametrize("label", ["Yhteensä", None])
@pytest.mark.parametrize("statistic", ["sum", "mean", "std", "var", "sem", "median", "min", "max"])
def test_summary_is_excluded_regardless_of_label(load_dataset, statistic, label):
    frame = create_frame()
    data = load_dataset(pd.concat([frame, compute_summary(frame, statistic, label)]))
    assert_rows_equal(data, frame)
    assert data.summary_rows.tolist() == [ROW_COUNT + 1]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_block_of_statistics_before_annotations_is_excluded(load_dataset, suffix):
    frame = create_frame()
    block = frame.describe().round(2).reset_index(names="site")
    annotations = pd.DataFrame({"site": [None, "Measured in May"]})
    assert_rows_equal(load_dataset(pd.concat([frame, block, annotations]), suffix), frame)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_labels_and_annotations_in_a_numeric_column_are_excluded(load_dataset, suffix):
    frame = create_frame().assign(site=range(ROW_COUNT))
    footer = [compute_summary(frame, "sum", None).assign(site="Razem")]
    footer.append(pd.DataFrame({"site": ["Source: survey of 2020"]}))
    data = load_dataset(pd.concat([frame, *footer]), suffix)
    assert_rows_equal(data, frame)
    assert data.inputs[:, 0].tolist() == list(range(ROW_COUNT))


@pytest.mark.parametrize("decimals", [0, -1])
def test_rounded_total_is_excluded(load_dataset, decimals):
    frame = create_frame()
    total = compute_summary(frame, "sum", "Total", decimals)
    assert_rows_equal(load_dataset(pd.concat([frame, total])), frame)


def test_total_of_unrounded_values_is_excluded(load_dataset):
    frame = create_frame()
    total = compute_summary(frame, "sum", None)
    assert_rows_equal(load_dataset(pd.concat([frame, total]).round(1)), frame.round(1))


def test_total_with_a_mean_or_a_derived_cell_is_excluded(load_dataset):
    frame = create_frame()
    total = compute_summary(frame, "sum", None)
    for row in (total.assign(b=frame.b.mean()), total.assign(y=total.a * np.sqrt(total.b))):
        assert_rows_equal(load_dataset(pd.concat([frame, row])), frame)


def test_summary_after_a_partly_empty_one_is_excluded(load_dataset):
    frame = create_frame()
    frame.loc[5, "b"] = np.nan
    footer = [compute_summary(frame, name, "x") for name in ("sum", "mean", "count")]
    footer[0]["a"] = np.nan
    assert_rows_equal(load_dataset(pd.concat([frame, *footer])), frame.dropna())


@pytest.mark.parametrize("includes_code", [False, True])
def test_total_is_excluded_with_or_without_the_missing_codes(load_dataset, includes_code):
    frame = create_frame()
    frame.loc[5, ["a", "b"]] = np.nan
    coded = frame.fillna(-999)
    total = compute_summary(coded if includes_code else frame, "sum", None)
    assert_rows_equal(load_dataset(pd.concat([coded, total]), missing="-999"), frame.dropna())


@pytest.mark.parametrize("statistics", [["sum"], ["mean"], ["mean", "std"], ["min", "max", "mean"]])
def test_summary_of_each_group_is_excluded(load_dataset, statistics):
    frame = create_frame()
    parts = []
    for group in (frame[:7], frame[7:12], frame[12:]):
        parts += [group, *(compute_summary(group, name, name) for name in statistics)]
    parts.append(compute_summary(frame, statistics[-1], "All"))
    assert_rows_equal(load_dataset(pd.concat(parts)), frame)


def test_nested_subtotals_without_labels_are_excluded(load_dataset):
    frame = create_frame()
    parts = []
    for region in (frame[:10], frame[10:]):
        for group in (region[:4], region[4:]):
            parts += [group, compute_summary(group, "sum", None)]
        parts.append(compute_summary(region, "sum", None))
    parts.append(compute_summary(frame, "sum", None))
    assert_rows_equal(load_dataset(pd.concat(parts).drop(columns="site")), frame)


def test_subtotals_of_one_row_are_excluded(load_dataset):
    frame = create_frame()
    parts = []
    for group in (frame[:1], frame[1:12], frame[12:13], frame[13:23], frame[23:]):
        parts += [group, compute_summary(group, "sum", "Subtotal")]
    parts.append(compute_summary(frame, "sum", "Total"))
    assert_rows_equal(load_dataset(pd.concat(parts)), frame)


def test_subtotals_after_one_that_continues_a_sequence_are_reported(load_dataset):
    frame = pd.DataFrame({"a": range(1, 21), "y": range(3, 63, 3)})
    groups = [frame[:2], frame[2:11], frame[11:]]
    parts = [part for group in groups for part in (group, group.agg(["sum"]))]
    with pytest.raises(sk.InputError, match="--summary-rows=3,13,23 "):
        load_dataset(pd.concat(parts))


def test_total_before_appended_rows_is_excluded(load_dataset):
    frame = create_frame(60)
    parts = [frame[:20], compute_summary(frame[:20], "sum", None), frame[20:]]
    assert_rows_equal(load_dataset(pd.concat(parts)), frame)


def test_total_of_small_integers_in_two_columns_is_excluded(load_dataset):
    frame = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (15, 2)), columns=["a", "y"])
    assert_rows_equal(load_dataset(pd.concat([frame, frame.agg(["sum"])])), frame)


def test_total_of_a_large_table_is_excluded(load_dataset):
    frame = create_frame(30_000)
    total = compute_summary(frame, "sum", None)
    assert_rows_equal(load_dataset(pd.concat([frame, total]), ".parquet"), frame)


@pytest.mark.parametrize("label", ["Total", "max", "Mean"])
@pytest.mark.parametrize("label_count", [1, 9])
def test_label_does_not_exclude_data_rows(load_dataset, label, label_count):
    frame = create_frame()
    frame["site"] = ["other"] * (ROW_COUNT - label_count) + [label] * label_count
    assert_rows_equal(load_dataset(frame), frame)


def test_total_that_does_not_add_up_is_data_with_a_warning(load_dataset, caplog):
    frame = pd.concat([create_frame(), compute_summary(create_frame(30), "sum", "Total")])
    assert_rows_equal(load_dataset(frame), frame)
    assert f"--summary-rows={ROW_COUNT + 1}" in caplog.text


FIBONACCI = [round(((1 + 5**0.5) / 2) ** n / 5**0.5) for n in range(1, 40)]
DATA_COLUMNS = {
    "three_rows": ([1, 2, 3], [9.81, 19.62, 29.43]),
    "from_zero": ([0, 1, 2, 3], [0, 9.81, 19.62, 29.43]),
    "sorted_to_round_number": (np.arange(1, 1001), np.arange(1, 1001) * 3),
    "sorted_with_replicates": (np.repeat([1.37, 2.91, 4.03], 3), np.repeat([0.11, 0.52, 0.97], 3)),
    "doubling": (2.0 ** np.arange(60), 0.37 * 2.0 ** np.arange(60)),
    "doubling_running_sum": ([1, 1, 2, 4, 8, 16, 32, 64], [7, 7, 14, 28, 56, 112, 224, 448]),
    "fibonacci": (FIBONACCI[:-1], FIBONACCI[1:]),
    "constant": ([2.718] * 12, [3.142] * 12),
    "zeros": ([0] * 12, [0] * 11 + [1]),
    "return_to_start": ([0.137, 1.52, 2.94, 4.41, 0.137], [5.113, 6.27, 7.95, 9.02, 5.113]),
    "center_point": ([10, 30, 10, 30, 10, 30, 20], [21, 61, 21, 61, 21, 61, 41]),
    "periodic": ([1.5, 7.25, 4.375] * 20, [3, 14.5, 8.75] * 20),
    "grid": tuple(zip(*itertools.product(range(1, 6), repeat=2), strict=True)),
}


@pytest.mark.parametrize("name", DATA_COLUMNS)
def test_data_that_equal_a_statistic_are_retained(load_dataset, name):
    frame = pd.DataFrame(dict(zip("ay", DATA_COLUMNS[name], strict=True)))
    assert_rows_equal(load_dataset(frame), frame)


@pytest.mark.parametrize("seed", range(10))
def test_small_integers_are_retained(load_dataset, seed):
    values = np.random.default_rng(seed).integers(1, 6, (12, 3))
    frame = pd.DataFrame(values, columns=["a", "b", "y"])
    assert_rows_equal(load_dataset(frame), frame)


def create_ambiguous_frames():
    yield pd.DataFrame({"a": [1, 2, 3, 4, 10], "y": [3, 6, 9, 12, 30]}), 5
    modes = ["low", "medium", "high", "high", "max"]
    yield pd.DataFrame({"mode": modes, "a": [1, 2, 5, 4, 5], "y": [2, 3, 8, 9, 9]}), 5
    frame = create_frame()
    yield pd.concat([compute_summary(frame, "sum", "All"), frame]), 1


@pytest.mark.parametrize(("frame", "row"), list(create_ambiguous_frames()))
def test_ambiguous_row_is_an_error_with_both_remedies(load_dataset, frame, row):
    with pytest.raises(sk.InputError, match=f"row {row} may be data") as error:
        load_dataset(frame)
    as_summary, as_data = re.findall(r"--summary-rows=(\S+)", str(error.value))
    assert load_dataset(frame, summary_rows=as_summary).excluded_rows.tolist() == [row]
    assert_rows_equal(load_dataset(frame, summary_rows=as_data), frame)


def test_unknown_statistic_after_a_summary_is_ambiguous(load_dataset):
    frame = create_frame()
    footer = [compute_summary(frame, name, name) for name in ("mean", "skew")]
    with pytest.raises(sk.InputError, match="--summary-rows=25-26 "):
        load_dataset(pd.concat([frame, *footer]))


@pytest.mark.parametrize("flag", ["0", "5-3", "last", "25", "1,,2"])
def test_invalid_summary_rows_flag_is_rejected(load_dataset, flag):
    with pytest.raises(sk.InputError, match="summary-rows: expected row"):
        load_dataset(create_frame(), summary_rows=flag)
