"""No cell of an exported CSV file starts a formula, whichever separator a spreadsheet uses."""

import csv

import pandas as pd
import pytest

from skerry.shared.cells import format_csv_cell
from skerry.storage.table_writer import write_table


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_write_table_escapes_formulas_in_cells_and_headers(tmp_path, delimiter):
    values = ["=1", "x;=1+1", "x\t+1", "x\n@A1", "x\r-1", 'x;"=1', "x; =1", "x,=1", ["a;=1"]]
    write_table(pd.DataFrame({"id": 0, "a;=b": values}), tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
    assert len(cells) > len(values)
    assert [cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))] == []


def test_format_csv_cell_escapes_only_formula_starts():
    cells = list(map(format_csv_cell, ["=a;=b", "a=b;c-d", -1, [-1, -2]]))
    assert cells == ["'=a;'=b", "a=b;c-d", "-1", "[-1, -2]"]
