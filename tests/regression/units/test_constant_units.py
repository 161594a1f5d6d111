"""The units of an expression's constants."""

from skerry.regression.postprocessing.expressions import (
    Call,
    add_sums,
    make_constant,
    make_multiple,
)
from skerry.regression.postprocessing.printing import ExpressionPrinter
from skerry.regression.search import opcodes as ops
from skerry.regression.units.constant_units import format_with_units
from skerry.regression.units.table_units import parse_table_units

NAMES = ["constant0", "t"]


def format_expression(expression, target_unit):
    units = parse_table_units(["km", "°F"], target_unit, NAMES, ())
    return format_with_units(expression, units, ExpressionPrinter(NAMES, []))


def test_format_with_units_returns_none_for_conversion_factor():
    assert format_expression(make_multiple(0, 1000.0), "m") is None


def test_format_with_units_shows_implicit_one_and_constants_of_power():
    base = add_sums(make_multiple(1, 2.0), make_constant(3.0))
    power = make_multiple(Call(ops.POW, (base, make_multiple(0))))
    assert format_expression(power, "1") == "(2[1/°F]*t + 3)**(1[1/km]*constant0)"
