"""The units of a table's inputs and target."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from skerry.regression.units.parsing import Unit, parse_unit
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.validation import error_context, format_value, make_unknown_name_error


@dataclass(frozen=True)
class TableUnits:
    """The unit of each input column, and of the target."""

    inputs: tuple[Unit, ...]
    target: Unit

    def build_dimension_matrix(self) -> Array:
        """Return the exponents of base dimensions: (n_columns + 1, n_bases), the target last."""
        dimensions = [unit.dimension for unit in (*self.inputs, self.target)]
        bases = sorted(set().union(*dimensions))
        return np.array([[item.get(base, 0) for base in bases] for item in dimensions], float)


def parse_table_units(
    input_units: object,
    target_unit: object,
    input_names: Sequence[str],
    categorical_columns: Collection[int],
) -> TableUnits | None:
    """Parse the estimator's parameters of these names. Return None if neither is set."""
    if input_units is None and target_unit is None:
        return None
    with error_context("input_units"):
        units_by_name = _key_by_name(input_units, input_names)
        inputs = tuple(parse_column_unit(name, units_by_name.get(name)) for name in input_names)
        for column in categorical_columns:
            if inputs[column].dimension:
                name = input_names[column]
                raise InputError(
                    f"column {name!r}: expected no unit for a categorical column, "
                    f"got {format_value(units_by_name[name])}"
                )
    with error_context("target_unit"):
        if target_unit is None:
            raise InputError("expected a unit, or '1' for a dimensionless target, got None")
        return TableUnits(inputs=inputs, target=parse_unit(target_unit))


def parse_column_unit(name: str, unit: object) -> Unit:
    with error_context(f"column {name!r}"):
        return parse_unit(unit)


def _key_by_name(input_units: object, input_names: Sequence[str]) -> Mapping[str, object]:
    if input_units is None:
        return {}
    if isinstance(input_units, Mapping):
        for name in input_units:
            if name not in input_names:
                raise make_unknown_name_error("column", name, input_names)
        return input_units
    if isinstance(input_units, list | tuple | np.ndarray) and len(input_units) == len(input_names):
        return dict(zip(input_names, input_units, strict=True))
    raise InputError(
        f"expected a dict, or a list of length {len(input_names)}, got {format_value(input_units)}"
    )
