"""Exporting a program as a standalone Python module, with its functions and their dependencies."""

import ast
import builtins
import contextlib
import dis
import inspect
import keyword
import math
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

from skerry.shared.errors import InputError
from skerry.shared.packages import is_user_module

_FUTURE_IMPORT = "from __future__ import annotations\n"
"""With it, the types that annotations name need no definition."""


def generate_module_source(
    name: str, inputs: Sequence[str], body: str, functions: Mapping[str, object]
) -> str:
    """Return a module that defines `functions`, and a function `name` that returns `body`."""
    builder = _ModuleBuilder()
    for function_name, function in functions.items():
        builder.define_name(function_name, function)
    if not name.isidentifier() or keyword.iskeyword(name) or name in builder.namespace:
        raise InputError(f"name: expected an unused Python identifier, got {name!r}")
    imports = "\n".join([_FUTURE_IMPORT, *sorted(builder.imports)]).strip()
    program = f"def {name}({', '.join(inputs)}):\n    return {body}"
    return "\n\n\n".join([imports, *builder.definitions, program]) + "\n"


class _ModuleBuilder:
    """Collects the import statements and definitions of a module, in dependency order."""

    def __init__(self) -> None:
        self.namespace: dict[str, object] = {}
        self.imports: list[str] = []
        self.definitions: list[str] = []

    def define_name(self, name: str, value: Any) -> None:
        """Bind `name` to `value` in the module, after defining the dependencies of `value`."""
        if name in self.namespace:
            if self.namespace[name] is not value:
                raise _make_export_error(
                    name, "refers to two objects; define them with def under different names"
                )
            return
        self.namespace[name] = value
        if statement := _format_import(name, value):
            self.imports.append(statement)
        elif inspect.isclass(value) or inspect.isfunction(inspect.unwrap(value)):
            self._copy_definition(name, value)
        elif literal := _format_literal(value):
            self.definitions.append(f"{name} = {literal}")
        else:
            raise _make_export_error(name, f"is a {type(value).__name__}, which has no source")

    def _copy_definition(self, name: str, definition: type | FunctionType) -> None:
        if definition.__name__ not in (name, "<lambda>"):  # `name` is an alias
            self.define_name(definition.__name__, definition)
            self.definitions.append(f"{name} = {definition.__name__}")
            return
        source = _read_source(name, definition)
        if isinstance(definition, type):
            scope = dict(vars(sys.modules.get(definition.__module__, builtins)))
        else:
            function = inspect.unwrap(definition)
            scope = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
            source = _bind_defaults(name, source, function, scope)
        code = compile(_FUTURE_IMPORT + source, name, "exec")
        for global_name in dict.fromkeys(_iterate_global_names(code)):
            if global_name.startswith("__"):
                continue
            if global_name in scope:
                self.define_name(global_name, scope[global_name])
            else:
                self._reserve_builtin(global_name)
        self.definitions.append(source)

    def _reserve_builtin(self, name: str) -> None:
        builtin = vars(builtins).get(name)
        if self.namespace.setdefault(name, builtin) is not builtin:
            raise _make_export_error(name, "shadows a builtin that is also used; rename it")


def _read_source(name: str, definition: type | FunctionType) -> str:
    """Return the statement that defines a class, a function or a lambda as `name`."""
    try:
        if definition.__name__ == "<lambda>":
            return f"{name} = {_find_lambda_source(definition)}"
        return textwrap.dedent(inspect.getsource(definition)).strip()
    except (OSError, TypeError, ValueError):
        raise _make_export_error(name, "has no retrievable source; define it with def") from None


def _bind_defaults(name: str, source: str, function: FunctionType, scope: dict[str, object]) -> str:
    """Replace each computed default in `source`, such as `k=k`, by the function's actual value.

    A value that is not a literal is added to `scope` under a new name.
    """
    statement: Any = ast.parse(source).body[0]
    parameters = getattr(statement, "value", statement).args  # a lambda is an assignment's value
    keyword_defaults = function.__kwdefaults__ or {}
    keyword_values = [keyword_defaults.get(parameter.arg) for parameter in parameters.kwonlyargs]
    for expressions, values in (
        (parameters.defaults, function.__defaults__ or ()),
        (parameters.kw_defaults, keyword_values),
    ):
        for index, value in enumerate(values):
            if not isinstance(expressions[index], ast.Constant | None):
                variable = f"{name}_default_{len(scope)}"
                scope[variable] = value
                expressions[index] = ast.parse(_format_literal(value) or variable, mode="eval").body
                source = ast.unparse(statement)
    return source


def _format_import(name: str, value: object) -> str | None:
    """Return the statement that imports an installed module or a member of one, or None."""
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] == "skerry" or _is_user_module(value):
            raise _make_export_error(
                name, "is not an installed library; import its members with from ... import"
            )
        return f"import {_format_alias(value.__name__, name)}"
    member_name = getattr(value, "__name__", "")
    defining_module = getattr(value, "__module__", None) or type(value).__module__
    for module_name in (defining_module.lstrip("_"), defining_module):  # operator before _operator
        module = sys.modules.get(module_name)
        if module and getattr(module, member_name, None) is value and not _is_user_module(module):
            return f"from {module_name} import {_format_alias(member_name, name)}"
    return None


def _format_alias(imported_name: str, alias: str) -> str:
    return imported_name if alias == imported_name else f"{imported_name} as {alias}"


def _is_user_module(module: ModuleType) -> bool:
    if module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return bool(file and is_user_module(module.__name__, str(file)))


def _format_literal(value: object) -> str | None:
    """Return an expression without dependencies that evaluates to `value`, or None."""
    if isinstance(value, float):
        return repr(float(value)) if math.isfinite(value) else f"float('{value}')"
    with contextlib.suppress(ValueError, SyntaxError):
        if ast.literal_eval(repr(value)) == value:
            return repr(value)
    return None


def _find_lambda_source(function: Any) -> str:
    """Return the innermost lambda on the function's line with its parameters and instructions."""
    code = function.__code__
    instruction_positions = [
        (line, column)
        for line, _, column, end_column in code.co_positions()
        if column is not None and end_column
    ]
    file_lines, _ = inspect.findsource(function)
    for node in reversed(list(ast.walk(ast.parse("".join(file_lines))))):
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            names = tuple(parameter.arg for parameter in node.args.posonlyargs + node.args.args)
            has_instructions = bool(instruction_positions) and all(
                start <= position < end for position in instruction_positions
            )
            if has_instructions and names == code.co_varnames[: code.co_argcount]:
                return ast.unparse(node)
    raise ValueError("the lambda is not in its source file")


def _iterate_global_names(code: CodeType) -> Iterator[str]:
    """Yield the global names that `code` and its nested code objects read."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _iterate_global_names(instruction.argval)


def _make_export_error(name: str, reason: str) -> InputError:
    return InputError(f"cannot export the program: {name!r} {reason}")
