"""Reading of tables in different formats, encodings and layouts."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import skerry as sk
from skerry.regression.commands.dataset import Dataset
from skerry.tables.reader import read_table

EXPECTED_ROWS = [[1.5, -2000, 3], [0.25, 5, 6e-3], [7, 8.125, 9]]


def load_dataset(path, target="y"):
    return Dataset.from_table(read_table(path), target)


def get_rows(dataset):
    return np.column_stack([dataset.inputs, dataset.target]).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "a,b,y\n1.5,-2000,3\n0.25,5,6e-3\n7,8.125,9",
        '\ufeff"a";"b";"y";;\r\n1,5;-2000;3;;\r\n0,25;5;0,006;;\r\n7;8,125;9;;\r\n;;;;\r\n;;;;\r\n',
        "sep=;\na;b;y\n1.5;-2000;3\n0.25;5;6e-3\n7;8.125;9\n",
        'a,b,y\n"1,5",-2000,3\n"0,25",5,"0,006"\n7,"8,125",9\n',
        "My results,,\n\n a , b , y \n1.5, -2000, 3\n\n.25, 5, 6E-03 \n+7, 8.125, 9\n",
        "# from the lab\na\tb\tnote\ty\n1.5\t-2000\tx y\t3\n0.25\t5\t\t6e-3\n7\t8.125\tz\t9\n",
        '  a     b y note\n1.5 -2000. 3\t"x y" \n0.25 5 6e-3\t"z"\n  7 8.125 9\t"x"\n',
        "a;note;b;y\n1,5;x;\N{MINUS SIGN}2000;3,0\n0,25;x;5;0,006\n7,0;x;8,125;9,0\n",
        "# a b y\n1.5 -2.0D+03 3\n0.25 5 6e-3\n7 8.125 9\n",
        "Operator,Bob\nRate,100\n\na,b,y\n1.5,-2000,3\n0.25,5,6e-3\n7,8.125,9",
        "a|b|y\r1.5|-2000|3\r0.25|5|6e-3\r7|8.125|9\r",
        ',a,b,note,y\n0,1.5,-2000,"two\nlines",3\n1,0.25,5,"x, y",6e-3\n2,7,8.125,z,9\n',
    ],
)
def test_csv_layouts_give_the_same_rows(text, tmp_path):
    (tmp_path / "t.csv").write_text(text, newline="")
    dataset = load_dataset(tmp_path / "t.csv")
    assert (dataset.input_names, get_rows(dataset), dataset.excluded_rows.tolist()) == (
        ["a", "b"],
        EXPECTED_ROWS,
        [],
    )


LONG_NUMBERS = [
    "0.00012345678901234567",  # leading zeros must not count as significant digits
    "0.0000000000000000000123",
    "0.30000000000000004",
    "123456789.12345679",
    "9007199254740993.0000001",  # the last digit decides the rounding
    "1.7976931348623157e308",
    "-2.2250738585072014e-308",
    "4.9e-324",
]


@pytest.mark.parametrize("separator", [",", ";", " "])
@pytest.mark.parametrize("units_row", [[], [["m", "s"]]], ids=["numeric", "text"])
def test_csv_numbers_keep_every_digit(separator, units_row, write_file):
    rows = [["a", "y"], *units_row, *([number, "1.5"] for number in LONG_NUMBERS)]
    text = "\n".join(map(separator.join, rows))
    table = read_table(write_file("t.csv", text.replace(".", ",") if separator == ";" else text))
    values = table.numeric_columns["a"].values[len(units_row) :]
    assert values.tolist() == list(map(float, LONG_NUMBERS))


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_binary_formats_keep_every_digit_of_text_cells(name, tmp_path):
    frame = pd.DataFrame({"a": LONG_NUMBERS, "y": 1.5})
    (frame.to_excel if name == "t.xlsx" else frame.to_parquet)(tmp_path / name, index=False)
    values = read_table(tmp_path / name).get_numeric_column("a")
    assert values.tolist() == list(map(float, LONG_NUMBERS))


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b" "y"\n"1" 1.5 -2000 3\n"2" 0.25 5 0.006\n"4" 7 8.125 9\n',
        '"a","b","y"\n"Fiat 128",1.5,-2000,3\n"Valiant",0.25,5,0.006\n"Volvo",7,8.125,9\n',
        "a\tb\ty\ngene1\t1.5\t-2000\t3\ngene2\t0.25\t5\t0.006\ngene3\t7\t8.125\t9\n",
        "      a      b     y\n0  1.50  -2000     3\n1  0.25      5 0.006\n2  7.00  8.125     9\n",
    ],
)
def test_row_names_without_a_header_cell_are_excluded(text, write_file):
    dataset = load_dataset(write_file("table.txt", text))
    assert (dataset.input_names, get_rows(dataset)) == (["a", "b"], EXPECTED_ROWS)
    assert dataset.excluded_columns == {"column 1": "no name"}


@pytest.mark.parametrize(
    "text",
    [
        "a,b,y\nm,1/s,%\n1.5,-2000,3\n0.25,5,6e-3\n7,8.125,9\n",
        "a,b,y\n1.5,-2000,3\nSecond run,,\n0.25,5,6e-3\na,b,y\n7,8.125,9\n",
        "a,b,y\n1.5,-2000,3\n0.25,5,6e-3\n7,8.125,9\n\nSource: Ito, Sato, and others, 2020\n",
        "a b y\n1.5 -2000 3\n0.25 5 6e-3\n--- --- ---\n7 8.125 9\nMeasured in the second week\n",
    ],
)
def test_rows_of_text_are_excluded(text, write_file):
    dataset = load_dataset(write_file("table.txt", text))
    assert (dataset.input_names, get_rows(dataset)) == (["a", "b"], EXPECTED_ROWS)


@pytest.mark.parametrize(
    "top_rows", [[["Inputs", None, "Output"]], [["Operator", "Ito"], ["Rate", 100], []]]
)
def test_partly_filled_rows_above_a_sheet_header_are_skipped(top_rows, tmp_path):
    workbook = openpyxl.Workbook()
    for row in [*top_rows, ["a", "b", "y"], *EXPECTED_ROWS]:
        workbook.active.append(row)
    workbook.save(tmp_path / "table.xlsx")
    assert get_rows(load_dataset(tmp_path / "table.xlsx")) == EXPECTED_ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_csv_encodings_give_the_same_names(encoding, tmp_path):
    (tmp_path / "t.csv").write_text("°C;Größe €;Y\n1;2;3\n4;5;6\n", encoding)
    assert load_dataset(tmp_path / "t.csv").input_names == ["°C", "Größe €"]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_binary_formats_exclude_text_columns_and_incomplete_rows(name, tmp_path):
    frame = pd.DataFrame([*EXPECTED_ROWS, [1, None, 1]], columns=["a", "b", "y"])
    frame = frame.assign(day=pd.Timestamp("2020-01-01"), note="text", on=[True, False] * 2)
    if name.endswith("xlsx"):
        frame.to_excel(tmp_path / name, index=False, startrow=2, startcol=1)
    else:
        frame.to_parquet(tmp_path / name)
    dataset = load_dataset(tmp_path / name)
    assert get_rows(dataset) == np.insert(EXPECTED_ROWS, 2, [1, 0, 1], axis=1).tolist()
    assert dataset.excluded_columns == {"day": "dates or times", "note": "one category"}
    assert list(dataset.excluded_rows) == [4]


def test_xlsx_ignores_distant_cell_and_hidden_sheet(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["a", "b", "y"], *EXPECTED_ROWS]:
        workbook.active.append(row)
    workbook.active["ZZ1000000"] = "note"
    workbook.create_sheet("old", 0).sheet_state = "hidden"
    workbook.active = 1
    workbook.save(tmp_path / "t.xlsx")
    assert get_rows(load_dataset(tmp_path / "t.xlsx")) == EXPECTED_ROWS


def test_empty_row_in_single_column_is_a_missing_value(write_file, tmp_path):
    pd.DataFrame({"x": [1, None, 3]}).to_excel(tmp_path / "t.xlsx", index=False)
    for path in (write_file("t.csv", "\nx\n1\n\n3\n\n"), tmp_path / "t.xlsx"):
        assert np.array_equal(
            read_table(path).get_numeric_column("x"), [1, np.nan, 3], equal_nan=True
        )


def test_headerless_table_numbers_columns_from_one_and_retains_first_row(write_file):
    dataset = load_dataset(write_file("t.data", "1 ? 3 ford\n4 5 6 fiat\n7 8 9 audi\n"), target="1")
    assert (dataset.input_names, dataset.target.tolist()) == (["x2", "x3"], [4, 7])
    assert (dataset.excluded_rows.tolist(), dataset.excluded_columns) == (
        [1],
        {"x4": "nearly unique text"},
    )


def test_numeric_header_requires_header_flag(write_file):
    path = write_file("t.csv", "2019,2020\n" + "".join(f"{n},{n * n}\n" for n in range(9)))
    with pytest.raises(sk.InputError, match="--header"):
        read_table(path)
    assert read_table(path, has_header=True).names == ["2019", "2020"]
    assert len(read_table(path, has_header=False).frame) == 10


def test_holdout_keeps_duplicate_rows_together(write_file):
    dataset = load_dataset(
        write_file("t.csv", "a,y\n" + "".join(f"{n % 40},{n % 40}\n" for n in range(200)))
    )
    is_held_out = dataset.select_holdout_rows(0.25, seed=1)
    assert is_held_out.sum() == 50
    assert not set(dataset.target[is_held_out]) & set(dataset.target[~is_held_out])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n3,4\n", "no column 'y'; the columns are 'a', 'b'"),
        (b"a,y\n1,2\n3o,4\n5,6\n", "row 2, column 'a': expected an unformatted number, got '3o'"),
        (b"a,y\n10%,2\n30%,4\n", "expected an unformatted number, got '10%'"),
        (b'a,y\n"1,234",2\n5,4\n', "thousands or decimals"),
        (b"a;y\n1,5;2,5\n1.234;4\n2,5;1\n", "got '1.234'"),
        (b"a,y\n1,2\n3,4,5\n6,7\n", "row 2 has more fields"),
        (b"a,y\n1,2,5\n2,4,5\n3,6,5\n", "row 1 has more fields"),
        (b"a y\n1.5 2 3\n2.5 4 5\n", "row 1 has more fields"),
        (b"Pendulum data\na y\n1 2\n3 4\n", "If the first is a title, delete it"),
        (b"in,in,out\na,b,y\n1,2,3\n4,5,6\n", "named 'in'.* the header has two rows"),
        (b"a,y\n1,2\n3,4\ny,a\n6,5\n8,7\n", "row 3, column 'y': expected an unformatted number"),
        (b"y x z\n1 2 3\n  5 6\n7 8 9\n2 4 6\nsee the notes below\n", "line 3 has 2 of 3"),
        (b"x;y\n1.200;3\n2.500;4\n", "thousands or decimals"),
        (b"x\ty\n1.200\t3.5\n900\t4\n", "thousands or decimals"),
        (b"x;y\n1,200;3\n900;4\n", "thousands or decimals"),
        (b"x;y\n1.150,5;2.300,5\n1.300,5;2.600,5\n", "got '2.300,5'"),
        (b"mass kg\ty\n1 150\t3\n1 300\t6\n", "got '1 150'"),
        (b'a,y,note\n1,2,"\n3,4,z\n5,6,"\n7,8,z\n', "row 1: an unclosed quote spans"),
        (b"y x z\n1 2 3\n  5 6\n7 8 9\n", "line 3 has 2 of 3 fields"),
        (b"y\n1,5\n2,5\n3\n4,25\n", "one column with decimal commas"),
        (b"land,2019,2020\n" + b"A,1,2\nB,2,3\n" * 3, "add --header"),
        (b"a,a,y\n1,2,3\n", "two columns are named 'a'"),
        (b"a,y\n1,x\n2,z\n", "holds text"),
        (b"a,y\n", "expected rows"),
        (b"", "empty"),
        ("a,y\n1,2\n".encode("utf-16-le"), "UTF-8"),
        (b"a\x81,y\n1,2\n", "UTF-8"),
        pytest.param(b"1," * 20_000, "at most 10,000 columns", id="wide"),
        pytest.param((b"1," * 9000 + b"1\n") * 20 + b"1\n" * 10**5, "cells", id="ragged"),
    ],
)
def test_invalid_or_ambiguous_csv_raises_specific_error(content, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(sk.InputError, match=message):
        load_dataset(tmp_path / "t.csv")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_mislabeled_or_corrupt_binary_file_is_rejected(name, write_file):
    path = write_file(name, "a,y\n1,2\n")
    with pytest.raises(sk.InputError, match="cannot be read as"):
        read_table(path)
    frame = pd.DataFrame(EXPECTED_ROWS, columns=["a", "b", "y"])
    if name.endswith("xlsx"):
        frame.to_excel(path)
    else:
        frame.to_parquet(path)
    path.write_bytes(path.read_bytes().replace(b"float64", b"flout64").replace(b"\x08\0", b"c\0"))
    with pytest.raises(sk.InputError, match="cannot be read as"):
        read_table(path)
