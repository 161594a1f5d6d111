"""Fits with units. pint's arithmetic on quantities checks the printed formulas independently."""

import re

import numpy as np
import pandas as pd
import pint
import pytest
import sympy

import skerry as sk
from skerry.shared.errors import InputError

REGISTRY = pint.get_application_registry()
FUNCTIONS = {"Abs": abs, "pi": np.pi, "Quantity": REGISTRY.Quantity} | {
    name: getattr(np, name) for name in ("sqrt", "exp", "log", "sin", "cos", "asin")
}


def sample_table(row_count=100, **ranges):
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.uniform(*bounds, row_count) for name, bounds in ranges.items()})


def add_noise(target, deviation):
    return target * np.random.default_rng(1).normal(1, deviation, len(target))


def fit_with_units(table, target, input_units, target_unit, generations=20, **options):
    return sk.SymbolicRegressor(
        input_units=input_units,
        target_unit=target_unit,
        generations=generations,
        random_state=0,
        **options,
    ).fit(table, target)


def evaluate_quantities(text, table, units):
    """Evaluate a formula on the first row. pint raises if an operation is inconsistent."""
    quantities = {name: REGISTRY.Quantity(table[name][0], unit) for name, unit in units.items()}
    source = re.sub(r"([0-9.]+(?:e[+-][0-9]+)?)\[(.*?)\]", r"Quantity(\1, '\2')", text)
    with np.errstate(all="ignore"):  # pint converts mixed units, so a value can leave its domain
        return REGISTRY.Quantity(eval(source, FUNCTIONS | quantities))


def assert_front_is_consistent(model, table, has_dimensionless_constants=True):
    expected = REGISTRY.Unit(model.target_unit).dimensionality
    for entry in model.front_:
        text = model.format_with_units(entry.size)
        assert text == entry.formula or not has_dimensionless_constants
        actual = evaluate_quantities(text, table, model.input_units).dimensionality
        for base in {*actual, *expected}:
            assert text == "0" or actual[base] == pytest.approx(expected[base]), text


def test_front_on_noisy_data_is_consistent_with_dimensionless_constants():
    table = sample_table(x=(1, 5), v=(-2, 2), t=(1, 3), angle=(0, 3))
    target = add_noise(table.x * np.sin(table.angle) + table.v * table.t + 0.3, 0.05)
    units = {"x": "m", "v": "m/s", "t": "s", "angle": "rad"}
    model = fit_with_units(table, target, units, "m", generations=60)
    assert len(model.front_) > 3
    assert model.score(table, target) > 0.9
    assert_front_is_consistent(model, table)


def test_constant_column_is_used_and_column_without_group_is_not():
    table = sample_table(length=(0.2, 2), mass=(1, 5)).assign(g=9.81)
    target = add_noise(2 * np.pi * np.sqrt(table.length / table.g), 0.01)
    model = fit_with_units(table, target, {"length": "m", "mass": "kg", "g": "m/s**2"}, "s")
    assert re.fullmatch(r"6\.2\d*\*sqrt\(length\)/sqrt\(g\)", model.formula_)
    assert_front_is_consistent(model, table)


def test_coefficient_has_unit_if_inputs_cannot_form_target():
    table = sample_table(length=(0.2, 2))
    model = fit_with_units(table, 2.006 * np.sqrt(table.length), {"length": "m"}, "s")
    assert model.formula_ == "2.006*sqrt(length)"
    assert model.format_with_units() == "2.006[s/m**0.5]*sqrt(length)"
    assert_front_is_consistent(model, table, has_dimensionless_constants=False)


@pytest.mark.parametrize("target_unit", ["mmol/g", "kPa", "1"])
def test_constants_of_saturation_law_have_units(target_unit):
    table = sample_table(p=(1, 50))
    target = 3 * table.p / (table.p + 7)
    model = fit_with_units(table, target, {"p": "kPa"}, target_unit)
    np.testing.assert_allclose(model.predict(table), target)
    assert "7[kPa]" in model.format_with_units()
    assert_front_is_consistent(model, table, has_dimensionless_constants=False)


@pytest.mark.parametrize(("function", "term"), [(np.square, "t**2"), (np.positive, "t")])
def test_constant_has_unit_if_no_column_suggests_it_but_data_requires_it(function, term):
    table = sample_table(x=(1, 2), t=(1, 3), period=(1, 1.2))
    target = add_noise(7.3 * table.x * function(table.t), 0.01)
    model = fit_with_units(table, target, {"x": "m", "t": "s", "period": "s"}, "m", 70)
    assert sympy.sympify(model.formula_).as_coeff_Mul()[1] == sympy.sympify(f"x*{term}")
    assert "[1/s" in model.format_with_units()


def test_formula_holds_in_mixed_units():
    table = sample_table(start=(100, 900), speed=(10, 50), time=(10, 100))
    target = table.start / 1000 + table.speed * table.time / 3600
    model = fit_with_units(table, target, {"start": "m", "speed": "km/h", "time": "s"}, "km")
    np.testing.assert_allclose(model.predict(table), target)
    assert sympy.expand(model.sympy()).coeff("start") == pytest.approx(0.001)
    assert_front_is_consistent(model, table)


def test_relative_temperature_is_made_absolute():
    table = sample_table(n=(1, 5), t=(-20, 80), v=(1, 5)).assign(r=8.314)
    target = table.n * table.r * (table.t + 273.15) / table.v
    units = {"n": "mol", "t": "°C", "v": "m**3", "r": "J/(mol*K)"}
    assert fit_with_units(table, target, units, "Pa").formula_ == "n*(t + 273.15)*r/v"


def test_offsets_of_relative_temperatures_cancel():
    table = sample_table(a=(-20, 80), b=(0, 50))
    model = fit_with_units(table, 0.25 * table.a + 0.75 * table.b, ["°C", "°C"], "°C")
    assert model.sympy() == sympy.sympify("0.25*a + 0.75*b")


def test_signed_columns_are_never_denominators():
    table = sample_table(x=(-3, 3), y=(-3, 3))
    model = fit_with_units(table, np.hypot(table.x, table.y), {"x": "m", "y": "m"}, "m", 60)
    assert model.sympy() == sympy.sympify("sqrt(x**2 + y**2)")
    assert_front_is_consistent(model, table)


def test_fitted_exponent_stays_on_its_group():
    table = sample_table(a=(1, 5), b=(1, 5))
    target = table.a * (table.b / table.a) ** 0.37
    model = fit_with_units(table, target, {"a": "m", "b": "m"}, "m", 40)
    np.testing.assert_allclose(model.predict(table), target)
    assert_front_is_consistent(model, table)


def test_absolute_error_is_minimized_in_units_of_target():
    table = pd.DataFrame({"x": [1.0, 2, 3, 4, 100]})
    target = table.x * [2, 2, 2, 2, 3]  # the last row outweighs the others
    model = fit_with_units(table, target, ["m"], "m", 1, loss="absolute_error", max_size=3)
    assert model.predict(table)[-1] == pytest.approx(300, rel=0.05)


def test_classifier_finds_boundary_in_dimensionless_group():
    table = sample_table(speed=(1, 5), depth=(1, 5), g=(2, 10))
    labels = table.speed**2 > table.g * table.depth
    units = {"speed": "m/s", "depth": "m", "g": "m/s**2"}
    model = sk.SymbolicClassifier(input_units=units, generations=10, random_state=0)
    assert model.fit(table, labels).score(table, labels) == 1
    assert evaluate_quantities(model.formula_, table, units).dimensionless


@pytest.mark.parametrize(("target_unit", "power"), [("m/s", 1), ("kg", 0)])
def test_constant_differs_by_category(target_unit, power):
    table = sample_table(x=(1, 5), t=(1, 5)).assign(material=["iron", "lead"] * 50)
    target = table.material.map({"iron": 1.5, "lead": 4.0}) * table.x / table.t**power
    model = fit_with_units(table, target, {"x": "m", "t": "s"}, target_unit, 40)
    np.testing.assert_allclose(model.predict(table), target)
    assert model.format_with_units().count("[kg/m]") == 1 - power


def test_costs_and_nesting_limits_apply_after_substitution():
    table = sample_table(a=(1, 5), b=(1, 5))
    target = np.sqrt(table.a * table.b)
    options = {"function_costs": {"sqrt": 5}}
    model = fit_with_units(table, target, {"a": "m**2", "b": "s**2"}, "m*s", **options)
    assert (model.formula_, model.model_.size) == ("sqrt(a*b)", 8)
    options = {"nesting_limits": {"sqrt": {"mul": 0}}}
    model = fit_with_units(table, target, {"a": "m**2", "b": "s**2"}, "m*s", **options)
    assert not any("sqrt(a*b)" in entry.formula for entry in model.front_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_units": ["m", "secnod"]}, "input_units: column 't': .* got 'secnod'"),
        ({"input_units": ["m"]}, "input_units: expected a dict, or a list of length 2"),
        ({"input_units": {"z": "m"}}, "input_units: unknown column 'z'"),
        ({"target_unit": None}, "target_unit: expected a unit"),
        ({"loss": "huber", "huber_threshold": 0.1}, "loss: .* a fixed scale"),
    ],
)
def test_fit_rejects_invalid_units(options, message):
    table = sample_table(x=(1, 2), t=(1, 2))
    with pytest.raises(InputError, match=message):
        fit_with_units(table, table.x, **{"input_units": ["m", "s"], "target_unit": "m"} | options)


def test_dimensionless_target_accepts_loss_with_fixed_scale():
    x = np.random.default_rng(0).uniform(1, 3, (100, 2))
    options = {"loss": "huber", "huber_threshold": 0.1, "generations": 5, "random_state": 0}
    model = sk.SymbolicRegressor(input_units=["m", "m"], target_unit="1", **options)
    assert model.fit(x, x[:, 0] / x[:, 1]).formula_ == "x0/x1"
