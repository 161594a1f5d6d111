"""A fitted formula, and the parsing and evaluation of its text.

Predictions are computed from the text, so they cannot disagree with the printed formula.
"""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from skerry.regression.categories import CategoryTable
from skerry.regression.functions.builtin_functions import FUNCTIONS_BY_SYMPY_NAME, ArrayFunction
from skerry.shared.errors import InputError
from skerry.shared.population import Array

UserFunctions = Mapping[str, ArrayFunction]

_Value = TypeVar("_Value")
_MAX_QUOTED_LENGTH = 60
_BINARY_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


# Users' pickles contain this class's import path and field names.
@dataclass(frozen=True)
class Formula:
    """One formula of the Pareto front of size against loss.

    Attributes:
        size: The count of its numbers, names, operators and functions. `2*x + 3` has size 5.
        loss: The weighted mean loss on the training rows.
        r2: The coefficient of determination on the training rows.
        formula: Its text, which `sympy.sympify` can parse.
        category_tables: The values of the constants that differ by category, with one table for
            each categorical column. The text has them as `a(material)`, which has size 2.
        formula_with_units: The text with each constant that has a unit as `value[unit]`. None if
            no constant has one.
    """

    size: int
    loss: float
    r2: float
    formula: str
    category_tables: tuple[CategoryTable, ...] = field(
        default=(), repr=False, hash=False, kw_only=True
    )
    formula_with_units: str | None = field(default=None, repr=False, kw_only=True)


# Users' pickles contain this class's import path and field names.
@dataclass(frozen=True)
class LogOddsFormula(Formula):
    """A formula for the log-odds of the second of two classes.

    Its `loss` is the log loss, and its `r2` is that of the probabilities (the Brier skill score).

    Attributes:
        accuracy: The weighted fraction of the training rows that it classifies correctly.
    """

    accuracy: float


def compute_formula_size(text: str) -> int:
    """Count the numbers, names, operators and functions of a formula."""
    return fold_formula(
        text,
        on_number=lambda _: 1,
        on_column=lambda _: 1,
        on_call=lambda _, sizes: 1 + sum(sizes),
        on_operator=lambda _, sizes: 1 + sum(sizes),
    )


def find_formula_names(text: str) -> tuple[list[str], list[str]]:
    """Return the distinct names of the columns, and of the user-defined functions, in a formula."""
    column_names: list[str] = []
    function_names: list[str] = []
    fold_formula(
        text,
        on_number=lambda _: None,
        on_column=column_names.append,
        on_call=lambda *_: None,
        on_user_call=lambda name, _: function_names.append(name),
        on_operator=lambda *_: None,
    )
    return list(dict.fromkeys(column_names)), list(dict.fromkeys(function_names))


def evaluate_formula(
    text: str,
    columns: Mapping[str, Array],
    user_functions: UserFunctions,
    row_count: int,
    category_tables: Sequence[CategoryTable] = (),
) -> Array:
    """Evaluate a formula on `columns`, each of shape (row_count,).

    The result, of the same shape, can be NaN or infinite for inputs outside the training range.
    A categorical column holds indices into the categories of its table in `category_tables`.
    """
    constants = dict(item for table in category_tables for item in table.constants.items())

    def call_function(function: ArrayFunction, arguments: list[Array]) -> Array:
        return function(*(np.broadcast_to(argument, row_count) for argument in arguments))

    def call_user_function(name: str, arguments: list[Array]) -> Array:
        if name in constants:
            return np.take(constants[name], arguments[0].astype(int))
        return call_function(user_functions[name], arguments)

    # Numbers are numpy scalars, so that a division by zero gives infinity and does not raise.
    convert_number: ArrayFunction = np.float64  # type: ignore[assignment]
    with np.errstate(all="ignore"):
        values = fold_formula(
            text,
            on_number=convert_number,
            on_column=lambda name: np.asarray(columns[name], np.float64),
            on_call=lambda name, values: call_function(
                FUNCTIONS_BY_SYMPY_NAME[name].numpy_function, values
            ),
            on_user_call=call_user_function,
            on_operator=lambda function, operands: function(*operands),
        )
        predictions: Array = np.zeros(row_count) + values  # a constant formula gives a scalar
    return predictions


def compute_probabilities(log_odds: Array) -> Array:
    with np.errstate(over="ignore"):
        probabilities: Array = 1 / (1 + np.exp(-log_odds))
    return probabilities


def fold_formula(
    text: str,
    *,
    on_number: Callable[[float], _Value],
    on_column: Callable[[str], _Value],
    on_call: Callable[[str, list[_Value]], _Value],
    on_operator: Callable[[Callable[..., _Value], list[_Value]], _Value],
    on_user_call: Callable[[str, list[_Value]], _Value] | None = None,
) -> _Value:
    """Reduce a formula's syntax tree from the leaves up. The text is never executed as code.

    Args:
        text: The formula.
        on_number: Receives a literal, or the object `math.pi` for `pi`.
        on_column: Receives a column's name.
        on_call: Receives a function's name and the values of its arguments.
        on_operator: Receives a function of the `operator` module and the values of its operands.
        on_user_call: Replaces `on_call` for a function that is not built in. `Function('atan')` is
            such a function, although `atan` is built in.

    Raises:
        InputError: `text` is not a formula.
    """

    def visit_user_call(name: str, arguments: list[ast.expr]) -> _Value:
        return (on_user_call or on_call)(name, [visit_node(argument) for argument in arguments])

    def visit_node(node: ast.expr) -> _Value:
        match node:
            case ast.Constant(value=int() | float() as value):
                return on_number(value)
            case ast.Name(id="pi"):
                return on_number(math.pi)
            case ast.Name(id=name) | ast.Call(ast.Name(id="Symbol"), [ast.Constant(str(name))]):
                return on_column(name)
            case ast.Call(ast.Call(ast.Name(id="Function"), [ast.Constant(str(name))]), arguments):
                return visit_user_call(name, arguments)
            case ast.Call(ast.Name(id=name), arguments) if name not in FUNCTIONS_BY_SYMPY_NAME:
                return visit_user_call(name, arguments)
            case ast.Call(ast.Name(id=name), arguments) if (
                len(arguments) == FUNCTIONS_BY_SYMPY_NAME[name].arity
            ):
                return on_call(name, [visit_node(argument) for argument in arguments])
            case ast.UnaryOp(ast.USub(), operand):
                return on_operator(operator.neg, [visit_node(operand)])
            case ast.BinOp(left, operator_node, right) if type(operator_node) in _BINARY_OPERATORS:
                function = _BINARY_OPERATORS[type(operator_node)]
                return on_operator(function, [visit_node(left), visit_node(right)])
        raise InputError(f"expected a formula, got {ast.unparse(node)[:_MAX_QUOTED_LENGTH]!r}")

    try:
        return visit_node(ast.parse(text, mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):  # the last two mean too deeply nested
        raise InputError(f"expected a formula, got {text[:_MAX_QUOTED_LENGTH]!r}") from None
