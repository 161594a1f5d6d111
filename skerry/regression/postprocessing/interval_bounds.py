"""Interval bounds of an expression, computed by encoding it for the search's interval kernel."""

import math

import numpy as np

from skerry.regression.postprocessing.expressions import (
    Call,
    CategoryConstant,
    Expression,
    Factor,
    Sum,
    Term,
)
from skerry.regression.postprocessing.tree_encoding import Nodes, encode_call
from skerry.regression.search import opcodes as ops
from skerry.regression.search.chunks import CHUNK_ROWS
from skerry.regression.search.intervals import compute_intervals
from skerry.regression.search.simd import allocate_aligned
from skerry.shared.population import Array
from skerry.shared.trees.nodes import NODE_DTYPE

_MAX_MAGNITUDE = 1e300


class IntervalEvaluator:
    """Bounds expressions over a box of inputs.

    Args:
        domain: (n_columns, 2), the lower and upper bound of each column.
        user_function_addresses: The C addresses of the user-defined functions.
    """

    def __init__(self, domain: Array, user_function_addresses: Array) -> None:
        # Column 0 of a tree is the constant 1. Column 1 spans the values of a CategoryConstant.
        self._domain = np.vstack([[1.0, 1.0], [0.0, 1.0], domain])
        self._user_function_addresses = user_function_addresses
        self._scratch = allocate_aligned(3, CHUNK_ROWS)

    def compute_bounds(self, expression: Sum) -> tuple[float, float]:
        """Return the lower and upper bound. Both are infinite unless it is provably finite."""
        nodes = _encode_expression(expression)
        tree = np.array(nodes, NODE_DTYPE)
        intervals = np.empty((len(tree), 2))
        addresses = self._user_function_addresses
        is_bounded = compute_intervals(
            tree, self._domain, _MAX_MAGNITUDE, addresses, self._scratch, intervals
        )
        # The kernel takes the absolute value of a power's base, but the printed formula does not.
        if not is_bounded or any(
            intervals[index + 1, 0] < 0 for index, node in enumerate(nodes) if node[1] == ops.POW
        ):
            return -math.inf, math.inf
        return intervals.item(0, 0), intervals.item(0, 1)

    def compute_max_magnitude(self, term: Term) -> float:
        low, high = self.compute_bounds(Sum((term,)))
        return max(abs(low), abs(high))


def _encode_expression(expression: Expression) -> Nodes:
    if isinstance(expression, int):
        return [(1.0, ops.LEAF + 2 + expression, 1)]
    if isinstance(expression, CategoryConstant):
        low, high = min(expression.values), max(expression.values)
        return encode_call(ops.ADD, _encode_constant(low), [(high - low, ops.LEAF + 1, 1)])
    if isinstance(expression, Call):
        return encode_call(expression.opcode, *map(_encode_expression, expression.arguments))
    if not expression.terms:
        return _encode_constant(0.0)
    nodes = _encode_term(expression.terms[0])
    for term in expression.terms[1:]:
        nodes = encode_call(ops.ADD, nodes, _encode_term(term))
    return nodes


def _encode_constant(value: float) -> Nodes:
    return [(value, ops.LEAF, 1)]


def _encode_term(term: Term) -> Nodes:
    nodes = _encode_constant(term.coefficient)
    for base, exponent in term.factors:
        opcode = ops.MUL if exponent > 0 else ops.DIV
        nodes = encode_call(opcode, nodes, _encode_power(base, abs(exponent)))
    return nodes


def _encode_power(base: Expression, exponent: float) -> Nodes:
    """Encode a non-negative power by squares and roots if possible."""
    if exponent == 1:
        return _encode_expression(base)
    if exponent == 0:
        return _encode_constant(1.0)
    if Factor(base, exponent).has_free_exponent:
        return encode_call(ops.POW, _encode_expression(base), _encode_constant(exponent))
    if exponent % 1 != 0:
        return encode_call(ops.SQRT, _encode_power(base, 2 * exponent))
    if exponent % 2 != 0:
        return encode_call(ops.MUL, _encode_expression(base), _encode_power(base, exponent - 1))
    return encode_call(ops.SQUARE, _encode_power(base, exponent / 2))
