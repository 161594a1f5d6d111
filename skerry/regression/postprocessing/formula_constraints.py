"""Costs and nesting limits, applied to a formula's text.

Simplification rewrites a tree, so the search's checks do not carry over to its printed form.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skerry.regression.formula import compute_formula_size, fold_formula
from skerry.regression.functions.builtin_functions import FUNCTIONS_BY_SYMPY_NAME
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.tree_encoding import Nodes, encode_call
from skerry.regression.search import opcodes as ops
from skerry.regression.search.constraint_checks import measure_trees
from skerry.shared.trees.nodes import NODE_DTYPE

_UNCONSTRAINED = ops.LEAF + 1
"""The opcode of a number, a column, a leading minus sign and a category constant."""
_OPCODES_BY_OPERATOR: dict[object, int] = {
    operator.add: ops.ADD,
    operator.sub: ops.SUB,
    operator.mul: ops.MUL,
    operator.truediv: ops.DIV,
    operator.pow: ops.POW,
    operator.neg: _UNCONSTRAINED,
}


class NestingLimitError(ArithmeticError):
    """A formula breaks a nesting limit. Post-processing skips it, as it does an unbounded one."""


class FormulaMeasurement(NamedTuple):
    """A formula's size, in which a function counts as its cost, and whether it obeys the limits."""

    size: int
    is_permitted: bool


def measure_formula(text: str, function_set: FunctionSet) -> FormulaMeasurement:
    constraints = function_set.constraints
    if not constraints.is_active:
        return FormulaMeasurement(compute_formula_size(text), is_permitted=True)
    trees = np.array([_encode_formula(text, function_set)], NODE_DTYPE)
    sizes, is_permitted = measure_trees(trees, constraints)
    return FormulaMeasurement(sizes.item(), is_permitted.item())


def _encode_formula(text: str, function_set: FunctionSet) -> Nodes:
    """Return a tree with one node for each number, name, operator and function."""
    user_names = function_set.user_functions_by_name
    user_opcodes = {name: opcode for opcode, name in enumerate(user_names, start=ops.FIRST_USER)}

    def encode_operator(function: Callable[..., Nodes], operands: list[Nodes]) -> Nodes:
        is_square = function is operator.pow and operands[1] == [(2, _UNCONSTRAINED, 1)]
        return encode_call(ops.SQUARE if is_square else _OPCODES_BY_OPERATOR[function], *operands)

    return fold_formula(
        text,
        on_number=lambda value: [(value, _UNCONSTRAINED, 1)],
        on_column=lambda _: encode_call(_UNCONSTRAINED),
        on_call=lambda name, arguments: encode_call(
            ops.NAMES.index(FUNCTIONS_BY_SYMPY_NAME[name].name), *arguments
        ),
        on_user_call=lambda name, arguments: encode_call(
            user_opcodes.get(name, _UNCONSTRAINED), *arguments
        ),
        on_operator=encode_operator,
    )
