"""The table of built-in functions. To add a function, append one entry.

The search's kernels are generated from the entries' numpy code; `search/tracing.py` lists what
that code may use. This module does not import numba, which `skerry predict` does not need.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from skerry.regression.search import approximations
from skerry.regression.search.interval_rules import (
    Interval,
    IntervalRule,
    bound_corners,
    bound_cosine,
    bound_magnitude,
    bound_power,
    bound_quotient,
    make_increasing_rule,
    make_magnitude_rule,
)
from skerry.shared.population import Array

ArrayFunction = Callable[..., Array]
"""An elementwise function of one or two arrays."""

Derivatives = Callable[..., Sequence[Array]]
"""Maps the arguments, followed by the function's value there, to the derivative by each."""

_MIN_FLOAT32_DIVISOR = 1e-30


@dataclass(frozen=True)
class BuiltinFunction:
    """The definition of one built-in function.

    The search applies `sqrt`, `log` and `pow` to the absolute value of their first argument.

    Attributes:
        name: Its name in `functions`.
        numpy_function: The implementation in float64. It determines the arity.
        interval: The bounds of its value, which prove a formula finite.
        sympy_name: Its name in sympy, and so in a formula's text. None if it prints as an operator.
        operator_symbols: The symbols that may replace its name in a parameter.
        is_default: Whether the default function set includes it.
        frequency: The relative frequency with which the search samples it.
        vector_function: The float32 SIMD form. None if tracing `numpy_function` gives that form.
        derivatives: None for the four arithmetic operators, which the interpreter fuses with the
            weights of leaves.
        vector_derivatives: The float32 SIMD form, if it differs from `derivatives`.
        parity: The symmetry with which the simplifier moves a minus sign out of the argument.
        is_periodic: Whether model selection charges it for its choice of frequency.
        degrees: The degree of homogeneity in each argument, if it has one: multiplying argument i
            by c > 0 multiplies the result by `c**degrees[i]`.
        unit_rule: "same" if the arguments and the result have one dimension, "product" if the
            result's dimension follows from `degrees`, and "dimensionless" if none may have one.
    """

    name: str
    numpy_function: np.ufunc
    _: KW_ONLY
    interval: IntervalRule
    sympy_name: str | None = None
    operator_symbols: tuple[str, ...] = ()
    is_default: bool = False
    frequency: int = 1
    vector_function: ArrayFunction | None = None
    derivatives: Derivatives | None = None
    vector_derivatives: Derivatives | None = None
    parity: Literal["even", "odd"] | None = None
    is_periodic: bool = False
    degrees: tuple[float, ...] | None = None
    unit_rule: Literal["same", "product", "dimensionless"] = "dimensionless"

    @property
    def arity(self) -> int:
        return self.numpy_function.nin


def _divide_or_zero(numerator: Array | float, divisor: Array) -> Array:
    return np.where(abs(divisor) < _MIN_FLOAT32_DIVISOR, 0, numerator / divisor)


# A function's index is its opcode, on which a seed's result depends.
_TABLE = (
    BuiltinFunction(
        "add",
        np.add,
        interval=make_increasing_rule(np.add),
        operator_symbols=("+",),
        is_default=True,
        frequency=3,
        unit_rule="same",
    ),
    BuiltinFunction(
        "sub",
        np.subtract,
        interval=lambda x, y: Interval(x.low - y.high, x.high - y.low),
        operator_symbols=("-",),
        is_default=True,
        frequency=2,
        unit_rule="same",
    ),
    BuiltinFunction(
        "mul",
        np.multiply,
        interval=lambda x, y: bound_corners(np.multiply, x, y),
        operator_symbols=("*",),
        is_default=True,
        frequency=5,
        degrees=(1, 1),
        unit_rule="product",
    ),
    BuiltinFunction(
        "div",
        np.divide,
        interval=bound_quotient,
        operator_symbols=("/",),
        is_default=True,
        frequency=4,
        degrees=(1, -1),
        unit_rule="product",
    ),
    BuiltinFunction(
        "square",
        np.square,
        interval=make_magnitude_rule(np.square),
        is_default=True,
        frequency=2,
        derivatives=lambda x, value: [x + x],
        degrees=(2,),
        unit_rule="product",
    ),
    BuiltinFunction(
        "sqrt",
        np.sqrt,
        interval=make_magnitude_rule(np.sqrt),
        sympy_name="sqrt",
        is_default=True,
        frequency=2,
        vector_function=lambda x: np.sqrt(abs(x)),
        derivatives=lambda x, value: [0.5 / value],
        vector_derivatives=lambda x, value: [_divide_or_zero(value * 0.5, x)],
        degrees=(0.5,),
        unit_rule="product",
    ),
    BuiltinFunction(
        "exp",
        np.exp,
        interval=make_increasing_rule(np.exp),
        sympy_name="exp",
        is_default=True,
        vector_function=approximations.exp,
        derivatives=lambda x, value: [value],
    ),
    BuiltinFunction(
        "log",
        np.log,
        interval=make_magnitude_rule(np.log),
        sympy_name="log",
        is_default=True,
        vector_function=approximations.log,
        derivatives=lambda x, value: [1 / x],
        vector_derivatives=lambda x, value: [_divide_or_zero(1, x)],
    ),
    BuiltinFunction(
        "sin",
        np.sin,
        interval=lambda x: bound_cosine(x, shift=math.pi / 2),
        sympy_name="sin",
        is_default=True,
        vector_function=approximations.sin,
        derivatives=lambda x, value: [np.cos(x)],
        parity="odd",
        is_periodic=True,
    ),
    BuiltinFunction(
        "cos",
        np.cos,
        interval=bound_cosine,
        sympy_name="cos",
        is_default=True,
        vector_function=lambda x: approximations.sin(x, phase=0.5),
        derivatives=lambda x, value: [-np.sin(x)],
        vector_derivatives=lambda x, value: [approximations.sin(x, phase=1)],
        parity="even",
        is_periodic=True,
    ),
    BuiltinFunction(
        "tanh",
        np.tanh,
        interval=make_increasing_rule(np.tanh),
        sympy_name="tanh",
        vector_function=approximations.tanh,
        derivatives=lambda x, value: [1 - value * value],
        parity="odd",
    ),
    BuiltinFunction(
        "abs",
        np.abs,
        interval=bound_magnitude,
        sympy_name="Abs",
        derivatives=lambda x, value: [np.where(x < 0, -1, 1)],
        degrees=(1,),
        unit_rule="same",
    ),
    BuiltinFunction(
        "asin",
        np.arcsin,
        interval=make_increasing_rule(np.arcsin),
        sympy_name="asin",
        vector_function=lambda x: 2 * np.arctan(x / (1 + np.sqrt(abs((1 - x) * (1 + x))))),
        derivatives=lambda x, value: [1 / np.sqrt((1 - x) * (1 + x))],
        parity="odd",
    ),
    BuiltinFunction(
        "acos",
        np.arccos,
        interval=lambda x: Interval(np.arccos(x.high), np.arccos(x.low)),
        sympy_name="acos",
        vector_function=lambda x: math.pi / 2 - np.arcsin(x),
        derivatives=lambda x, value: [-1 / np.sqrt((1 - x) * (1 + x))],
    ),
    BuiltinFunction(
        "atan",
        np.arctan,
        interval=make_increasing_rule(np.arctan),
        sympy_name="atan",
        vector_function=approximations.atan,
        derivatives=lambda x, value: [1 / (1 + x * x)],
        parity="odd",
    ),
    BuiltinFunction(
        "pow",
        np.power,
        interval=bound_power,
        operator_symbols=("**", "^"),
        frequency=2,
        vector_function=lambda x, y: np.where(abs(x) > 0, np.exp(y * np.log(x)), 0),
        derivatives=lambda x, y, value: [y * value / x, value * np.log(x)],
        vector_derivatives=lambda x, y, value: [_divide_or_zero(y * value, x), value * np.log(x)],
    ),
    BuiltinFunction(
        "min",
        np.minimum,
        interval=make_increasing_rule(np.minimum),
        sympy_name="Min",
        frequency=2,
        derivatives=lambda x, y, value: [np.where(x < y, 1, 0), np.where(x < y, 0, 1)],
        unit_rule="same",
    ),
    BuiltinFunction(
        "max",
        np.maximum,
        interval=make_increasing_rule(np.maximum),
        sympy_name="Max",
        frequency=2,
        derivatives=lambda x, y, value: [np.where(x > y, 1, 0), np.where(x > y, 0, 1)],
        unit_rule="same",
    ),
)

BUILTIN_FUNCTIONS = dict(enumerate(_TABLE))
"""Keyed by opcode."""
FUNCTIONS_BY_SYMPY_NAME = {
    function.sympy_name: function for function in _TABLE if function.sympy_name
}
DEFAULT_FUNCTION_NAMES = tuple(function.name for function in _TABLE if function.is_default)
