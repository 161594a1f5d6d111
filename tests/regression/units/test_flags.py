"""Units in `skerry fit`."""

import numpy as np
import pytest

from skerry.regression.commands.fit import fit_dataset, read_dataset
from skerry.regression.config import RegressionConfig
from skerry.shared.errors import InputError


@pytest.fixture
def table_path(tmp_path):
    path = tmp_path / "pendulum.csv"
    rows = [f"{length},9.81,{2 * np.pi * np.sqrt(length / 9.81)}" for length in range(1, 16)]
    path.write_text("\n".join(["length [m],g (m/s^2),period", *rows]))
    return path


def fit_table(path, **flags):
    dataset = read_dataset(path, target="period", **flags)
    return fit_dataset(dataset, RegressionConfig(), 0, {"generations": 10, "seed": 0})


def test_header_units_are_read_only_with_flag(table_path):
    assert read_dataset(table_path, target="period").units == {}
    report = fit_table(table_path, header_units=True, unit=["PERIOD=s"])
    assert report.to_dict()["formula"] == (
        "2*pi*sqrt(Symbol('length [m]'))/sqrt(Symbol('g (m/s^2)'))"
    )


def test_report_has_units_of_constants(table_path):
    report = fit_table(table_path, unit=["1=m", "3=s"])
    assert "[s/m**0.5]*sqrt(" in report.to_dict()["formula_with_units"]
    assert report.to_dict()["formula_with_units"] in str(report)


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["period"], "unit: expected COLUMN=UNIT"),
        (["width=m"], "unit: there is no column 'width'"),
        (["1=m"], "unit: expected a unit for the target 'period'"),
        (["period=secnod"], "unit: column 'period': .* got 'secnod'"),
    ],
)
def test_unit_flag_rejects_invalid_assignment(table_path, assignments, message):
    with pytest.raises(InputError, match=message):
        fit_table(table_path, unit=assignments)
