"""The kernels' dispatch on the opcode of a built-in function, generated from its table entry.

The arguments of a node are `a` and `b`, which are equal for a unary function. The interpreter
evaluates and differentiates the four arithmetic operators itself.
"""

from collections.abc import Callable, Sequence
from functools import partial

from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS, BuiltinFunction
from skerry.regression.search import opcodes as ops
from skerry.regression.search.interval_rules import Interval
from skerry.regression.search.tracing import Cases, compile_buffer_switch, compile_scalar_switch
from skerry.shared.population import Array


def _trace_value(
    function: BuiltinFunction, a_weight: Array, b_weight: Array, a: Array, b: Array
) -> list[Array]:
    arguments = [a * a_weight, b * b_weight][: function.arity]
    return [(function.vector_function or function.numpy_function)(*arguments)]


def _trace_adjoints(
    function: BuiltinFunction,
    a_weight: Array,
    b_weight: Array,
    a: Array,
    b: Array,
    value: Array,
    adjoint: Array,
    *columns: Array,
) -> list[Array]:
    compute_derivatives = function.vector_derivatives or function.derivatives
    assert compute_derivatives, f"{function.name}: expected derivatives in its table entry"
    derivatives = compute_derivatives(*[a * a_weight, b * b_weight][: function.arity], value)
    return [adjoint * columns[index] * derivatives[index] for index in range(function.arity)]


def _trace_interval(function: BuiltinFunction, *bounds: Array) -> Interval:
    return function.interval(*[Interval(*bounds[:2]), Interval(*bounds[2:])][: function.arity])


def _build_cases(trace: Callable[..., Sequence[Array]], first_opcode: int) -> Cases:
    opcodes = range(first_opcode, ops.FIRST_USER)
    return {opcode: partial(trace, BUILTIN_FUNCTIONS[opcode]) for opcode in opcodes}


evaluate_builtin = compile_buffer_switch(_build_cases(_trace_value, ops.DIV + 1))
"""`(opcode, (a_weight, b_weight), (a, b), (out,))` writes the function's value to `out`."""

propagate_adjoint = compile_buffer_switch(_build_cases(_trace_adjoints, ops.DIV + 1))
"""`(opcode, (a_weight, b_weight), (a, b, value, adjoint, a_column, b_column), (a_out, b_out))`
writes the product of `adjoint`, an argument's column and the derivative by that argument."""

compute_builtin_interval = compile_scalar_switch(_build_cases(_trace_interval, 0))
"""`(opcode, (a_low, a_high, b_low, b_high))` returns the bounds of the function's value."""
