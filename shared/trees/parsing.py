"""Parsing the text of a program into nodes, with type checking and without executing it."""

import ast
import reprlib
from collections.abc import Sequence
from typing import NamedTuple

from skerry.shared.errors import InputError
from skerry.shared.trees.primitives import (
    UNTYPED,
    Constant,
    Function,
    Primitive,
    format_type_name,
)


class _Node(NamedTuple):
    """The fields of `NODE_DTYPE`, in its order."""

    value: float
    op: int
    length: int


class ProgramParser:
    """A recursive-descent type checker and encoder over Python's syntax tree."""

    def __init__(self, primitives: Sequence[Primitive], max_depth: int) -> None:
        self._primitives = primitives
        self._max_depth = max_depth

    def parse_text(self, text: str, root_type: object) -> list[_Node]:
        """Return the nodes of a program in prefix order, or raise `InputError`."""
        try:
            expression = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(f"expected a program, got {reprlib.repr(text)}") from None
        return self._parse_expression(expression, root_type, depth=0)

    def _parse_expression(
        self, expression: ast.expr, expected_type: object, depth: int
    ) -> list[_Node]:
        if depth > self._max_depth:
            raise InputError(f"the program's depth exceeds max_depth, which is {self._max_depth}")
        call = expression if isinstance(expression, ast.Call) and not expression.keywords else None
        name = getattr(call.func if call else expression, "id", None)
        for op, primitive in enumerate(self._primitives):
            if primitive.return_type != expected_type:
                continue
            if isinstance(primitive, Constant):
                value = primitive.encode_value(_evaluate_literal(expression))
                if value is not None:
                    return [_Node(value=value, op=op, length=1)]
            elif isinstance(primitive, Function):
                if call and primitive.name == name:
                    descendants = self._parse_arguments(call, primitive, depth + 1)
                    return [_Node(value=0, op=op, length=1 + len(descendants)), *descendants]
            elif not call and primitive.name == name:
                return [_Node(value=0, op=op, length=1)]
        raise self._make_mismatch_error(expression, name, expected_type)

    def _parse_arguments(self, call: ast.Call, function: Function, depth: int) -> list[_Node]:
        arity = len(function.argument_types)
        if len(call.args) != arity:
            raise InputError(f"{function.name} takes {arity} arguments, got {len(call.args)}")
        nodes = []
        for argument, argument_type in zip(call.args, function.argument_types, strict=True):
            nodes += self._parse_expression(argument, argument_type, depth)
        return nodes

    def _make_mismatch_error(
        self, expression: ast.expr, name: str | None, expected_type: object
    ) -> InputError:
        expected = "a function, input or constant"
        if expected_type is not UNTYPED:
            expected += f" of type {format_type_name(expected_type)}"
        token = name or getattr(expression, "value", None)
        actual = reprlib.repr(token) if isinstance(token, str | int | float) else "an expression"
        is_known_name = any(
            not isinstance(primitive, Constant) and primitive.name == name
            for primitive in self._primitives
        )
        reason = "has another type or syntax" if is_known_name else "is not in this space"
        return InputError(f"expected {expected}, got {actual}, which {reason}")


def _evaluate_literal(expression: ast.expr) -> object:
    """Return the value of a literal, or else an object that matches no constant."""
    try:
        return ast.literal_eval(expression)
    except (ValueError, TypeError, RecursionError):
        return object()
