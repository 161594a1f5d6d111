"""The primitives of a tree (functions, inputs and constants), read from the arguments of `Trees`.

A type is any annotation. Types are only compared for equality.
"""

import ast
import contextlib
import inspect
import keyword
import math
import reprlib
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skerry.shared.errors import InputError, OperatorError, call_operator
from skerry.shared.validation import error_context

UNTYPED: object = Any
"""The type of every primitive if no function is annotated."""

_MAX_INTEGER = 2**53
"""The largest magnitude up to which a node's float64 holds every integer."""
_MAX_RANGE_BOUND = 1e15
_MIN_RANGE_WIDTH = 1e-15
_TYPE_SAMPLE_COUNT = 32
"""The number of calls of a constants function from which its type is inferred."""


@dataclass(frozen=True)
class Function:
    """A call of a user's function. `lazy_flags` marks the arguments that it receives as thunks."""

    name: str
    return_type: object
    function: Callable[..., object]
    argument_types: tuple[object, ...]
    lazy_flags: tuple[bool, ...]


@dataclass(frozen=True)
class Input:
    """A leaf that evaluates to the program's argument at `position`."""

    name: str
    return_type: object
    position: int


@dataclass(frozen=True)
class Constant:
    """A family of constant leaves. A node's value is an integer numerator divided by `scale`.

    Attributes:
        return_type: The type of the constants.
        min_numerator: The smallest numerator.
        max_numerator: The largest numerator.
        scale: The denominator.
        choices: If not empty, a node's value is an index into these constants.
        is_integer: Whether a node's value decodes to an `int`.
        generate: If set, it draws the values (ephemeral random constants), and the numerators
            only bound them.
    """

    return_type: object
    min_numerator: float
    max_numerator: float
    scale: float = 1.0
    choices: tuple[object, ...] = ()
    is_integer: bool = True
    generate: Callable[[np.random.Generator], object] | None = None

    def draw_value(self, rng: np.random.Generator) -> float:
        """Call `generate`, and return the node's value for its result."""
        assert self.generate is not None
        constant = _call_generator(self.generate, rng)
        value = self.encode_value(constant)
        if value is None:
            numeric_type = "an int" if self.is_integer else "a finite float"
            expected = "a bool" if self.choices else numeric_type
            raise OperatorError(
                f"The constants function returned {reprlib.repr(constant)}; expected {expected}."
            )
        return value

    def decode_value(self, value: float) -> object:
        """Return the constant that a node's value represents."""
        if self.choices:
            return self.choices[int(value)]
        return int(value) if self.is_integer else value

    def encode_value(self, constant: object) -> float | None:
        """Return the node's value for `constant`, or None if it is not in this family."""
        if self.choices:
            texts = list(map(repr, self.choices))
            return texts.index(repr(constant)) if repr(constant) in texts else None
        if type(constant) is int or (type(constant) is float and not self.is_integer):
            low, high = self.min_numerator / self.scale, self.max_numerator / self.scale
            if low <= constant <= high:
                return constant + 0.0  # never -0.0
        return None


Primitive = Function | Input | Constant


def get_argument_types(primitive: Primitive) -> Sequence[object]:
    return primitive.argument_types if isinstance(primitive, Function) else ()


def format_type_name(value_type: object) -> str:
    return value_type.__name__ if isinstance(value_type, type) else str(value_type)


def describe_primitive(primitive: Primitive) -> dict[str, object]:
    """Return the JSON that stores hold for a primitive. It omits the code of a function."""
    description: dict[str, object] = {"returns": format_type_name(primitive.return_type)}
    if isinstance(primitive, Function):
        return description | {
            "function": primitive.name,
            "takes": list(map(format_type_name, primitive.argument_types)),
        }
    if isinstance(primitive, Input):
        return description | {"input": primitive.name}
    if primitive.generate is not None:
        description["generated"] = True
    return description | {
        "first": primitive.min_numerator,
        "last": primitive.max_numerator,
        "scale": primitive.scale,
        "whole": primitive.is_integer,
        "choices": list(map(repr, primitive.choices)),
    }


def restore_primitive(description: dict[str, Any]) -> Primitive:
    """Invert `describe_primitive`. The result can be printed, but not executed."""
    if "function" in description:
        argument_types = tuple(description["takes"])
        return Function(
            name=description["function"],
            return_type=None,
            function=NotImplementedError,
            argument_types=argument_types,
            lazy_flags=(False,) * len(argument_types),
        )
    if "input" in description:
        return Input(name=description["input"], return_type=None, position=0)
    return Constant(
        return_type=None,
        min_numerator=description["first"],
        max_numerator=description["last"],
        scale=description["scale"],
        choices=tuple(map(ast.literal_eval, description["choices"])),
        is_integer=description["whole"],
    )


def read_primitives(functions: object, inputs: object, constants: object) -> list[Primitive]:
    """Validate the arguments of `Trees`, and return the functions, inputs and constants in turn."""
    with error_context("functions"):
        function_set = [
            _read_function(name, function) for name, function in _list_named_functions(functions)
        ]
        is_typed = _check_annotations(function_set)
    with error_context("inputs"):
        input_set = _read_inputs(inputs, is_typed)
    with error_context("constants"):
        leaves: list[Input | Constant] = [*input_set, *_read_constants(constants)]
    _check_names([function.name for function in function_set] + [leaf.name for leaf in input_set])
    if not is_typed:
        leaves = [replace(leaf, return_type=UNTYPED) for leaf in leaves]
    return [*function_set, *leaves]


def _check_annotations(functions: list[Function]) -> bool:
    """Return whether the functions are annotated. Raise `InputError` if they are only partly."""
    types_by_function = [
        (function.name, {function.return_type, *function.argument_types}) for function in functions
    ]
    typed_names = [name for name, types in types_by_function if types != {UNTYPED}]
    incomplete_names = [name for name, types in types_by_function if UNTYPED in types]
    if typed_names and incomplete_names:
        raise InputError(
            f"{incomplete_names[0]}: expected a type annotation on every parameter and on the "
            f"result, because {typed_names[0]} is annotated; annotate all functions fully, or none"
        )
    return bool(typed_names)


def _check_names(names: list[str]) -> None:
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
            raise InputError(f"expected Python identifiers as names, got {name!r}")
        if names.count(name) > 1:
            raise InputError(f"expected unique names for functions and inputs, got {name!r} twice")


def _list_named_functions(functions: object) -> list[tuple[str, Callable[..., object]]]:
    if isinstance(functions, Mapping):
        pairs = list(functions.items())
    elif isinstance(functions, list | tuple):
        pairs = [(getattr(function, "__name__", "<lambda>"), function) for function in functions]
    else:
        pairs = []
    if not pairs or not all(callable(function) for _, function in pairs):
        raise InputError(f"expected a list or a dict of functions, got {reprlib.repr(functions)}")
    if any(name == "<lambda>" for name, _ in pairs):
        raise InputError('a lambda has no name; pass a dict such as {"double": lambda x: 2 * x}')
    return pairs


def _read_function(name: str, function: Callable[..., object]) -> Function:
    if isinstance(function, np.ufunc):
        return Function(
            name=name,
            return_type=UNTYPED,
            function=function,
            argument_types=(UNTYPED,) * function.nin,
            lazy_flags=(False,) * function.nin,
        )
    try:
        signature = inspect.signature(function, eval_str=True)
    except (ValueError, NameError) as error:
        raise InputError(
            f"{name}: cannot read its signature ({error}); wrap it in a Python function"
        ) from None
    required_parameters = [
        parameter
        for parameter in signature.parameters.values()
        if parameter.default is parameter.empty
    ]
    if any(parameter.kind > parameter.POSITIONAL_OR_KEYWORD for parameter in required_parameters):
        raise InputError(f"{name}: expected a fixed number of positional parameters")
    annotations = [parameter.annotation for parameter in required_parameters]
    return Function(
        name=name,
        return_type=_read_type(signature.return_annotation),
        function=function,
        argument_types=tuple(map(_read_argument_type, annotations)),
        lazy_flags=tuple(map(_is_lazy, annotations)),
    )


def _is_lazy(annotation: object) -> bool:
    return Callable in (annotation, typing.get_origin(annotation))


def _read_argument_type(annotation: object) -> object:
    """Return a parameter's type. For the lazy `Callable[[], T]`, that is T."""
    if not _is_lazy(annotation):
        return _read_type(annotation)
    type_arguments = typing.get_args(annotation)
    return _read_type(type_arguments[-1]) if type_arguments else UNTYPED


def _read_type(annotation: object) -> object:
    if annotation is inspect.Parameter.empty:
        return UNTYPED
    return type(None) if annotation is None else annotation


def _read_inputs(inputs: object, is_typed: bool) -> list[Input]:
    if not isinstance(inputs, Mapping):
        if not isinstance(inputs, list | tuple) or (is_typed and inputs):
            expected = "a dict of names and their types" if is_typed else "a list of names"
            raise InputError(f"expected {expected}, got {reprlib.repr(inputs)}")
        inputs = dict.fromkeys(inputs, UNTYPED)
    return [
        Input(name=name, return_type=input_type, position=position)
        for position, (name, input_type) in enumerate(inputs.items())
    ]


def _read_constants(constants: object, declared_type: object = None) -> list[Constant]:
    if isinstance(constants, Mapping):
        return [
            replace(constant, return_type=constant_type)
            for constant_type, values in constants.items()
            for constant in _read_constants(values, constant_type)
        ]
    if callable(constants):
        return [_read_generator(constants, declared_type)]
    if isinstance(constants, tuple) and len(constants) == 2:
        low, high = constants
        return [_read_range(low, high)]
    if not isinstance(constants, list) or not all(map(_is_immutable_literal, constants)):
        raise InputError(
            "expected a range (low, high), a list of Python literals, a function of rng, or a "
            f"dict of those by type; got {reprlib.repr(constants)}"
        )
    values_by_type: dict[type, list[object]] = {}
    for value in constants:
        values_by_type.setdefault(type(value), []).append(value)
    return [
        Constant(value_type, min_numerator=0, max_numerator=len(values) - 1, choices=tuple(values))
        for value_type, values in values_by_type.items()
    ]


def _call_generator(generate: Callable[..., object], rng: np.random.Generator) -> object:
    constant = call_operator("constants", generate, rng)
    return constant.tolist() if isinstance(constant, np.generic | np.ndarray) else constant


def _read_generator(generate: Callable[..., object], declared_type: object) -> Constant:
    """Create an ephemeral random constant. Samples from a fixed seed determine its type."""
    try:
        with contextlib.suppress(ValueError):  # some built-in functions have no signature
            inspect.signature(generate).bind(None)
    except TypeError:
        raise InputError(
            "expected a function of one parameter, as in lambda rng: rng.normal()"
        ) from None
    rng = np.random.default_rng(0)
    samples = [_call_generator(generate, rng) for _ in range(_TYPE_SAMPLE_COUNT)]
    types = set(map(type, samples))
    if types == {bool}:
        return Constant(
            bool, min_numerator=0, max_numerator=1, choices=(False, True), generate=generate
        )
    if types == {int} and declared_type is not float:
        return Constant(
            int, min_numerator=-_MAX_INTEGER, max_numerator=_MAX_INTEGER, generate=generate
        )
    if types <= {int, float} and declared_type is not int:
        limit = sys.float_info.max
        return Constant(
            float, min_numerator=-limit, max_numerator=limit, is_integer=False, generate=generate
        )
    expected = "ints" if declared_type is int else "ints, floats or bools"
    raise InputError(
        f"expected a function that returns {expected}, got {reprlib.repr(samples)}; "
        "pass other constants as a list"
    )


def _read_range(low: float, high: float) -> Constant:
    is_valid = (
        all(type(bound) is int or isinstance(bound, float) for bound in (low, high))
        and low >= -_MAX_RANGE_BOUND
        and low + _MIN_RANGE_WIDTH < high <= _MAX_RANGE_BOUND
    )
    if not is_valid:
        raise InputError(f"expected a range of numbers with low < high, got ({low!r}, {high!r})")
    if type(low) is type(high) is int:
        return Constant(int, min_numerator=low, max_numerator=high)
    # A decimal grid of at least a thousand values, which print briefly and parse back exactly.
    scale = 10.0 ** max(0, 3 - math.floor(math.log10(high - low)))
    return Constant(
        float,
        min_numerator=math.ceil(low * scale),
        max_numerator=math.floor(high * scale),
        scale=scale,
        is_integer=False,
    )


def _is_immutable_literal(value: object) -> bool:
    """Return whether `value` parses back from its `repr`, and no program can modify it."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        return hash(ast.literal_eval(repr(value))) == hash(value)
    return False
