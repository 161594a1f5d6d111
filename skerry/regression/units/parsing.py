"""The parsing of a unit's text. Only single names reach pint, whose parser evaluates arithmetic."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from skerry.shared.errors import InputError
from skerry.shared.packages import require_module
from skerry.shared.validation import format_value

MAX_UNIT_LENGTH = 100
MAX_EXPONENT = 99

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_FROM_SUPERSCRIPTS = str.maketrans(_SUPERSCRIPTS, "0123456789-")
_NUMBER = r"[+-]?[0-9]{1,2}(?:\.[0-9]{1,2})?"
_OPERAND = re.compile(r"\s*(\(|1(?![0-9])|%|(?:°|[^\W\d])\w*(?:-[0-9]+)?)")
_EXPONENT = re.compile(rf"\s*(?:\*\*|\^)\s*(?:({_NUMBER})|\(({_NUMBER}|-?[0-9]/[1-9])\))(?![0-9])")
_OPERATOR = re.compile(r"\s*[*/·⋅.]|\s+(?=[^\s)])")
_CLOSING_PARENTHESIS = re.compile(r"\s*\)")
_NAME_WITH_EXPONENT = re.compile(r"(\D+?)(-?[0-9]+)")

Exponents = Mapping[str, Fraction]
"""A product of powers of names."""


@dataclass(frozen=True)
class Unit:
    """A product of powers of named units.

    Attributes:
        factors: The exponent of each name, as the user spelled it.
        dimension: The exponent of each base dimension, such as "[length]".
        offset: What makes a value absolute when added to it: 273.15 for °C, and usually 0.
    """

    factors: Exponents
    dimension: Exponents
    offset: float


class _NamedUnit(NamedTuple):
    dimension: Exponents
    offset: float


def parse_unit(unit: object) -> Unit:
    """Parse text such as `kg*m/s**2`, or a `pint.Unit`. None, "" and "1" are dimensionless."""
    if type(unit).__module__.startswith("pint") and type(unit).__name__ == "Unit":
        unit = format(unit, "D")
    text = "" if unit is None else unit
    if not isinstance(text, str) or len(text) > MAX_UNIT_LENGTH:
        raise InputError(
            f"expected a unit as text of up to {MAX_UNIT_LENGTH} characters, "
            f"got {format_value(unit)}"
        )
    factors = {} if text.strip() in ("", "-") else _UnitParser(text).parse()
    # In a product, such as J/(kg*°C), a temperature is a difference.
    is_single_name = list(factors.values()) == [1]
    return Unit(
        factors=factors,
        dimension=compute_dimension(factors),
        offset=_look_up_name(next(iter(factors))).offset if is_single_name else 0.0,
    )


def multiply_powers(*powers: tuple[Exponents, Fraction | int]) -> Exponents:
    """Multiply each `base ** exponent`, and omit the names that cancel."""
    product: dict[str, Fraction] = defaultdict(Fraction)
    for base, exponent in powers:
        for name, inner_exponent in base.items():
            product[name] += inner_exponent * exponent
    return {name: exponent for name, exponent in product.items() if exponent}


def compute_dimension(factors: Exponents) -> Exponents:
    return multiply_powers(
        *((_look_up_name(name).dimension, exponent) for name, exponent in factors.items())
    )


def format_unit(factors: Exponents) -> str:
    """Return text such as `kg/(m*s**2)`."""
    numerator, denominator = (
        [
            name if exponent == sign else f"{name}**{float(abs(exponent)):.12g}"
            for name, exponent in factors.items()
            if exponent * sign > 0
        ]
        for sign in (1, -1)
    )
    text = "*".join(numerator) or "1"
    if len(denominator) > 1:
        return f"{text}/({'*'.join(denominator)})"
    return "/".join([text, *denominator])


class _UnitParser:
    """A recursive-descent parser of products, quotients and powers of names."""

    def __init__(self, text: str) -> None:
        self._original_text = text
        self._text = re.sub(
            f"[{_SUPERSCRIPTS}]+",
            lambda match: "^" + match[0].translate(_FROM_SUPERSCRIPTS),
            text.strip(),
        )
        self._position = 0

    def parse(self) -> Exponents:
        factors = self._parse_product()
        has_large_exponent = any(abs(exponent) > MAX_EXPONENT for exponent in factors.values())
        if self._position < len(self._text) or has_large_exponent:
            raise self._make_error()
        return factors

    def _parse_product(self) -> Exponents:
        product = self._parse_power()
        follows_division = False
        while match := self._consume(_OPERATOR):
            operator = match[0].strip()
            if follows_division and operator not in ("*", "/"):
                raise InputError(
                    "expected parentheses around a denominator of several units, "
                    f"got {self._original_text!r}"
                )
            follows_division = operator == "/"
            exponent = -1 if follows_division else 1
            product = multiply_powers((product, 1), (self._parse_power(), exponent))
        return product

    def _parse_power(self) -> Exponents:
        operand = self._consume(_OPERAND)
        if not operand:
            raise self._make_error()
        base: Exponents = {}
        if operand[1] == "(":
            base = self._parse_product()
            if not self._consume(_CLOSING_PARENTHESIS):
                raise self._make_error()
        elif operand[1] != "1":
            base = _split_exponent(operand[1])
        exponent = self._consume(_EXPONENT)
        return multiply_powers((base, Fraction(exponent[1] or exponent[2]) if exponent else 1))

    def _consume(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self._text, self._position)
        if match:
            self._position = match.end()
        return match

    def _make_error(self) -> InputError:
        return InputError(f"expected a unit such as kg*m/s**2, got {self._original_text!r}")


def _split_exponent(word: str) -> Exponents:
    """Read `m3` and `s-1` as powers, unless the word is a unit's name, as `g0` is."""
    match = _NAME_WITH_EXPONENT.fullmatch(word)
    if match and ("-" in word or not _load_registry().parse_unit_name(word)):
        return {match[1]: Fraction(match[2])}
    return {word: Fraction(1)}


@functools.cache
def _look_up_name(name: str) -> _NamedUnit:
    registry = _load_registry()
    try:
        unit = registry.parse_units(name)
        zero, one, two = (
            registry.Quantity(value, unit).to_base_units().magnitude for value in (0.0, 1.0, 2.0)
        )
    except Exception:  # pint raises several built-in types besides its own
        raise InputError(f"expected a unit that pint defines, got {name!r}") from None
    dimension = {base: Fraction(exponent) for base, exponent in unit.dimensionality.items()}
    if dimension and not math.isclose(two - one, one - zero):
        raise InputError(f"expected a linear unit, got the logarithmic unit {name!r}")
    return _NamedUnit(dimension, offset=round(zero / (one - zero), 6) if dimension else 0.0)


@functools.cache
def _load_registry() -> Any:
    require_module("pint", "tables")
    import pint  # slow to import

    return pint.UnitRegistry()
