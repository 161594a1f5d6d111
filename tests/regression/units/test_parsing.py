"""The parsing of units' text."""

import pint
import pytest

from skerry.regression.units.parsing import format_unit, parse_unit
from skerry.shared.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kg*m/s**2", "kg*m/s**2"),
        ("kg m s^-2", "kg*m/s**2"),
        ("kg·m·s⁻²", "kg*m/s**2"),
        ("kg m-3", "kg/m**3"),
        ("g/cm3", "g/cm**3"),
        ("J/mol/K", "J/(mol*K)"),
        ("W/(m K)", "W/(m*K)"),
        ("V / Hz**(1/2)", "V/Hz**0.5"),
        ("1/s", "1/s"),
        ("g0", "g0"),
        ("µm", "µm"),
        ("%", "%"),
        ("°", "°"),
        ("", "1"),
        (None, "1"),
    ],
)
def test_parse_unit_reads_common_notations(text, expected):
    assert format_unit(parse_unit(text).factors) == expected


def test_parse_unit_accepts_pint_unit():
    assert parse_unit(pint.Unit("km/h")).dimension == {"[length]": 1, "[time]": -1}


@pytest.mark.parametrize(
    ("text", "offset"),
    [("°C", 273.15), ("degF", 459.67), ("delta_degC", 0), ("J/(kg*°C)", 0), ("dB", 0)],
)
def test_parse_unit_finds_offset_of_single_temperature_only(text, offset):
    assert parse_unit(text).offset == offset


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9**9**9", "such as"),
        ("m**9**9**9", "such as"),
        ("m⁹⁹⁹", "such as"),
        ("((m**99)**99)**99", "such as"),
        ("m**(1/0)", "such as"),
        ("1000*m", "such as"),
        ("(m", "such as"),
        ("m" * 101, "up to 100 characters"),
        (3, "as text"),
        ("__import__('os')", "such as"),
        ("furlongz", "that pint defines, got 'furlongz'"),
        ("nan", "that pint defines"),
        ("dBm", "linear unit"),
        ("J/mol K", "parentheses"),
    ],
)
def test_parse_unit_rejects_invalid_text(text, message):
    with pytest.raises(InputError, match=message):
        parse_unit(text)
