"""The functions that a formula may use, parsed from the `functions` parameter."""

import inspect
import keyword
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skerry.regression.functions.builtin_functions import (
    BUILTIN_FUNCTIONS,
    DEFAULT_FUNCTION_NAMES,
    ArrayFunction,
)
from skerry.regression.functions.function_constraints import FunctionConstraints, parse_constraints
from skerry.regression.search import opcodes as ops
from skerry.shared.errors import InputError, format_user_traceback
from skerry.shared.spaces.formulas import PerRow
from skerry.shared.validation import error_context, format_value, make_unknown_name_error


class UserFunction(NamedTuple):
    """A user-defined elementwise function of one or two arrays."""

    name: str
    function: ArrayFunction
    arity: int


@dataclass(frozen=True)
class FunctionSet:
    """The built-in and user-defined functions that a formula may use.

    Attributes:
        builtin_opcodes: In ascending order.
        user_functions: Sorted by name. The one at index i has the opcode `ops.FIRST_USER + i`.
        constraints: The functions' costs and nesting limits.
    """

    builtin_opcodes: tuple[int, ...]
    user_functions: tuple[UserFunction, ...]
    constraints: FunctionConstraints

    @classmethod
    def parse(
        cls, functions: object, function_costs: object = None, nesting_limits: object = None
    ) -> Self:
        """Parse the estimators' parameters of the same names."""
        entries = ["default"] if functions is None else functions
        if isinstance(entries, Mapping):
            entries = [entries]
        opcodes: set[int] = set()
        user_functions: dict[str, UserFunction] = {}
        with error_context("functions"):
            if not isinstance(entries, list | tuple | set | np.ndarray) or not len(entries):
                raise InputError(
                    f"expected a list of names and functions, got {format_value(functions)}"
                )
            for entry in entries:
                if builtin_opcodes := _find_builtin_opcodes(entry):
                    opcodes.update(builtin_opcodes)
                    continue
                if not isinstance(entry, Mapping):
                    entry = {getattr(entry, "__name__", ""): entry}
                for name, function in entry.items():
                    if name in user_functions:
                        raise InputError(f"two functions are named {name!r}")
                    user_functions[name] = _validate_user_function(name, function)
            _check_name_conflicts(user_functions, opcodes)
            if len(user_functions) > ops.MAX_USER_FUNCTION_COUNT:
                raise InputError(
                    f"expected at most {ops.MAX_USER_FUNCTION_COUNT} user-defined functions, "
                    f"got {len(user_functions)}"
                )
        return cls(
            builtin_opcodes=tuple(sorted(opcodes)),
            user_functions=tuple(user_functions[name] for name in sorted(user_functions)),
            constraints=parse_constraints(function_costs, nesting_limits, sorted(user_functions)),
        )

    @property
    def user_functions_by_name(self) -> dict[str, ArrayFunction]:
        """The implementations of the user-defined functions, in opcode order."""
        return {entry.name: entry.function for entry in self.user_functions}

    def can_exchange(self, first: int, second: int) -> bool:
        """Return whether the set has both built-in functions, with the same cost and limits."""
        has_both = first in self.builtin_opcodes and second in self.builtin_opcodes
        return has_both and not self.constraints.is_exchange_constrained(first, second)

    def get_function(self, opcode: int) -> ArrayFunction:
        if opcode in BUILTIN_FUNCTIONS:
            return BUILTIN_FUNCTIONS[opcode].numpy_function
        return self.user_functions[opcode - ops.FIRST_USER].function


def _find_builtin_opcodes(entry: object) -> list[int]:
    """Return the opcodes that a name, operator symbol or numpy function selects, if any."""
    builtins = BUILTIN_FUNCTIONS.items()
    if not isinstance(entry, str):
        return [opcode for opcode, builtin in builtins if entry is builtin.numpy_function]
    if entry == "default":
        return [ops.NAMES.index(name) for name in DEFAULT_FUNCTION_NAMES]
    for opcode, builtin in builtins:
        if entry in (builtin.name, *builtin.operator_symbols):
            return [opcode]
    raise make_unknown_name_error("function", entry, ops.NAMES)


def _check_name_conflicts(user_names: Collection[str], builtin_opcodes: Collection[int]) -> None:
    """Reject the name of a built-in function, unless it is optional and not in the function set."""
    for opcode, builtin in BUILTIN_FUNCTIONS.items():
        # The simplifier inserts Abs with any function set.
        if builtin.is_default or opcode in builtin_opcodes or opcode == ops.ABS:
            for name in {builtin.name, builtin.sympy_name}.intersection(user_names):
                raise InputError(
                    f"{name!r} is built in; list it as a string, or rename your function"
                )


def _validate_user_function(name: object, function: object) -> UserFunction:
    """Check the name and arity, and vectorize `function` if it accepts only scalars."""
    if not callable(function):
        raise InputError(f"expected a name or a function, got {format_value(function)}")
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise InputError(f"{format_value(function)} needs a name; pass it as {{'name': function}}")
    arity = _count_required_arguments(function)
    if arity not in (1, 2):
        raise InputError(f"{name}: expected a function of one or two numbers")
    test_arguments = [np.array([0.25, 0.5, 0.75])] * arity
    failure = "it did not return one number per row"
    candidates: list[ArrayFunction] = [function, PerRow(function)]
    for candidate in candidates:
        try:
            with np.errstate(all="ignore"):
                if np.asarray(candidate(*test_arguments), float).shape == (3,):
                    return UserFunction(name=name, function=candidate, arity=arity)
        except Exception as error:
            failure = f"it raised:\n\n{format_user_traceback(error)}"
    raise InputError(f"{name}: when called with 0.25, 0.5 and 0.75, {failure}")


def _count_required_arguments(function: ArrayFunction) -> int:
    if isinstance(function, np.ufunc):
        return function.nin
    try:
        signature = inspect.signature(getattr(function, "pyfunc", function))  # np.vectorize
    except ValueError:  # some C functions have no signature
        return 0
    return sum(parameter.default is parameter.empty for parameter in signature.parameters.values())
