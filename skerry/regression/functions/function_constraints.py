"""The costs of functions and the limits on their nesting, parsed from the parameters."""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS
from skerry.regression.search import opcodes as ops
from skerry.shared.errors import InputError
from skerry.shared.population import Array
from skerry.shared.validation import error_context, format_value, make_unknown_name_error

MAX_COST = 100
MAX_DEPTH = 100

_COVERED_OPCODES = {
    ops.ADD: [ops.ADD, ops.SUB],  # the sign of a coefficient determines which one is printed
    ops.SUB: [ops.ADD, ops.SUB],
    ops.POW: [ops.POW, ops.SQUARE],  # both are printed as **
}
"""The functions to which a name in `nesting_limits` applies, where there are several."""


class FunctionConstraints(NamedTuple):
    """Costs and nesting limits, in the form that kernels read. n is `ops.LEAF`.

    Limit i is exceeded if a path below a function of `is_outer[i]` passes through more than
    `max_depths[i]` functions of `is_inner[i]`.

    Attributes:
        extra_costs: (n,) int64, by opcode, the amount by which a function's cost exceeds 1.
        max_extra_cost: The largest of those.
        is_outer: (n_limits, n) bool.
        is_inner: (n_limits, n) bool.
        max_depths: (n_limits,) int64.
    """

    extra_costs: Array
    max_extra_cost: int
    is_outer: Array
    is_inner: Array
    max_depths: Array

    @property
    def is_active(self) -> bool:
        return bool(self.max_extra_cost or len(self.max_depths))

    def is_exchange_constrained(self, first: int, second: int) -> bool:
        """Return whether replacing one opcode with the other can change a cost or break a limit."""
        tables = np.vstack([self.extra_costs, self.is_outer, self.is_inner])
        return bool((tables[:, first] != tables[:, second]).any())


class _Limit(NamedTuple):
    outer_opcodes: Sequence[int]
    inner_opcodes: Sequence[int]
    max_depth: int


def parse_constraints(
    function_costs: object, nesting_limits: object, user_function_names: Sequence[str]
) -> FunctionConstraints:
    """Parse the two parameters. `user_function_names` is in opcode order."""
    extra_costs = np.zeros(ops.LEAF, np.int64)
    with error_context("function_costs"):
        if not isinstance(function_costs, Mapping | None):
            raise InputError(f"expected {{name: cost}}, got {format_value(function_costs)}")
        for name, cost in (function_costs or {}).items():
            opcode = _find_opcode(name, user_function_names)
            with error_context(name):
                extra_costs[opcode] = _validate_integer(cost, 1, MAX_COST) - 1
    with error_context("nesting_limits"):
        limits = list(_parse_limits(nesting_limits, user_function_names))
    is_outer, is_inner = np.zeros((2, len(limits), ops.LEAF), bool)
    for index, limit in enumerate(limits):
        is_outer[index, limit.outer_opcodes] = is_inner[index, limit.inner_opcodes] = True
    return FunctionConstraints(
        extra_costs=extra_costs,
        max_extra_cost=int(extra_costs.max()),
        is_outer=is_outer,
        is_inner=is_inner,
        max_depths=np.array([limit.max_depth for limit in limits], np.int64),
    )


def _parse_limits(nesting_limits: object, user_function_names: Sequence[str]) -> Iterator[_Limit]:
    """Parse `{outer: {inner: depth}}`. A depth in place of a mapping covers `transcendental`."""
    transcendental = [
        opcode
        for opcode, function in BUILTIN_FUNCTIONS.items()
        if function.sympy_name and function.unit_rule == "dimensionless"
    ]
    transcendental += range(ops.FIRST_USER, ops.LEAF)

    def find_opcodes(name: object) -> list[int]:
        opcode = _find_opcode(name, user_function_names)
        return _COVERED_OPCODES.get(opcode, [opcode])

    def validate_depth(depth: object, alternative: str = "") -> int:
        return _validate_integer(depth, 0, MAX_DEPTH, alternative)

    if nesting_limits is None:
        return
    if not isinstance(nesting_limits, Mapping):
        depth = validate_depth(nesting_limits, "{outer: {inner: depth}} or ")
        yield _Limit(transcendental, transcendental, depth)
        return
    for outer_name, depths in nesting_limits.items():
        outer = find_opcodes(outer_name)
        with error_context(outer_name):
            if isinstance(depths, Mapping):
                for inner_name, inner_depth in depths.items():
                    yield _Limit(outer, find_opcodes(inner_name), validate_depth(inner_depth))
            else:
                yield _Limit(outer, transcendental, validate_depth(depths, "{inner: depth} or "))


def _find_opcode(name: object, user_function_names: Sequence[str]) -> int:
    if name in user_function_names:
        return ops.FIRST_USER + user_function_names.index(name)
    for opcode, function in BUILTIN_FUNCTIONS.items():
        if name in (function.name, *function.operator_symbols):
            return opcode
    raise make_unknown_name_error("function", name, [*ops.NAMES, *user_function_names])


def _validate_integer(value: object, low: int, high: int, alternative: str = "") -> int:
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_integer or value not in range(low, high + 1):
        raise InputError(
            f"expected {alternative}an integer from {low} to {high}, got {format_value(value)}"
        )
    return int(value)  # type: ignore[call-overload,no-any-return]


NO_CONSTRAINTS = parse_constraints(None, None, ())
