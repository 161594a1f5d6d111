"""The units that `skerry fit` reads from `--unit` and, with `--header-units`, from the header."""

import re
from collections.abc import Sequence
from dataclasses import replace

from skerry.regression.commands.dataset import Dataset
from skerry.regression.config import RegressionConfig
from skerry.regression.units.table_units import parse_column_unit
from skerry.shared.errors import InputError
from skerry.shared.validation import error_context
from skerry.tables.table import Table

_HEADER_UNIT = re.compile(r"\[([^\[\]]*)\]$|\s\(((?:[^()]|\([^()]*\))*)\)$")


def read_unit_flags(table: Table, assignments: Sequence[str], uses_header: bool) -> dict[str, str]:
    """Return each unit's text by column name. `assignments` has the form COLUMN=UNIT."""
    units = {}
    if uses_header:
        matches = {name: _HEADER_UNIT.search(name) for name in table.names}
        units = {name: match[1] or match[2] or "" for name, match in matches.items() if match}
        if not units:
            raise InputError(
                "header_units: expected a column name such as 'x [m]' or 'x (m)', got none"
            )
    with error_context("unit"):
        for assignment in assignments:
            column, separator, unit = assignment.rpartition("=")
            if not separator:
                raise InputError(f"expected COLUMN=UNIT, got {assignment!r}")
            units[table.find_column(column)] = unit
    return units


def add_units(config: RegressionConfig, dataset: Dataset) -> RegressionConfig:
    """Return `config` with the units of the columns that are fitted."""
    if not dataset.units:
        return config
    target_name = dataset.target_name
    units = dataset.units | ({target_name: "1"} if dataset.classes else {})
    input_units = {name: units[name] for name in dataset.input_names if name in units}
    with error_context("unit"):
        if target_name not in units:
            raise InputError(
                f"expected a unit for the target {target_name!r}, or 1 if it is dimensionless, "
                "got none"
            )
        for name in (*input_units, target_name):  # so that an error names the flag
            parse_column_unit(name, units[name])
    return replace(config, input_units=input_units, target_unit=units[target_name])
