"""Analysis of a function's source for the variables, attributes and items that it accesses."""

import ast
import contextlib
import dis
import functools
import linecache
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

from skerry.workers.inspection.modules import iterate_code, iterate_instructions, list_imports

ATTRIBUTE, ITEM, CALL = "attribute", "item", "call"

Step = tuple[str, Hashable]
"""An operation and its key: `(ATTRIBUTE, name)`, `(ITEM, key)` or `(CALL, None)`."""

CALL_STEP: Step = (CALL, None)

_OUTPUT_FUNCTIONS = {"print", "sleep"}
_LOGGING_METHODS = {"debug", "info", "warning", "warn", "error", "exception", "critical"}
_EXIT_FUNCTIONS = {"exit", "_exit", "abort", "kill", "raise_signal"}
_GLOBAL_OPCODES = {"LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL"}

_FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class AccessPath(NamedTuple):
    """An expression such as `config.prices["steel"]`: a variable and the steps applied to it.

    Paths are visited in the order of their `repr`, which decides the labels in stored
    fingerprints. Changing the representation of `steps` can therefore invalidate stores.
    """

    root: str
    steps: tuple[Step, ...] = ()

    def extend(self, operation: str, key: Hashable = None) -> "AccessPath":
        return AccessPath(self.root, (*self.steps, (operation, key)))


@dataclass
class References:
    """The accesses in one function. A path may start at a local variable too.

    Attributes:
        external_names: The global, built-in and closure variables that the function uses.
        has_source: False if only the bytecode could be analyzed.
        reads: Paths that can affect the return value.
        guard_reads: Paths that decide only whether the call raises, regardless of its arguments.
        writes: Paths that are assigned. A final step `(ITEM, ...)` stands for a computed index.
        names: Identifiers in the expressions of `reads` and `guard_reads`.
        strings: String constants.
        imports: Modules that the function imports.
    """

    external_names: set[str]
    has_source: bool = True
    reads: set[AccessPath] = field(default_factory=set)
    guard_reads: set[AccessPath] = field(default_factory=set)
    writes: set[AccessPath] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)


@functools.lru_cache(maxsize=1024)
def find_references(code: CodeType) -> References:
    """Analyze the source of `code`, or its bytecode if there is no matching source."""
    instructions = list(iterate_instructions(code))
    global_names = {
        instruction.argval for instruction in instructions if instruction.opname in _GLOBAL_OPCODES
    }
    references = References(
        external_names=global_names | set(code.co_freevars), imports=set(list_imports(code))
    )
    with contextlib.suppress(RecursionError):  # generated code can be nested very deeply
        if nodes := _find_function_nodes(code):
            collector = _ReferenceCollector(references, code)
            for node in nodes:
                collector.visit_body(node)
            return references
    _fill_from_bytecode(references, code, instructions)
    return references


def _fill_from_bytecode(
    references: References, code: CodeType, instructions: list[dis.Instruction]
) -> None:
    """Assume that every external variable, and a possible `self`, is read in its entirety."""
    roots = references.external_names | set(code.co_varnames[:1])
    references.has_source = False
    references.reads = set(map(AccessPath, roots))
    references.writes = {
        AccessPath(instruction.argval)
        for instruction in instructions
        if instruction.opname in ("STORE_GLOBAL", "STORE_DEREF")
    }
    references.strings = {
        instruction.argval
        for instruction in instructions
        if instruction.opname == "LOAD_CONST" and isinstance(instruction.argval, str)
    }


def _find_function_nodes(code: CodeType) -> list[_FunctionNode]:
    """Return the definitions that match `code`.

    There are several if lambdas start on the same line, and none if the file was edited after
    it was imported.
    """
    linecache.checkcache(code.co_filename)
    function_index = _index_functions("".join(linecache.getlines(code.co_filename)))
    candidates = function_index.get((code.co_name, code.co_firstlineno), [])
    loaded_names = {name for nested_code in iterate_code(code) for name in nested_code.co_names}
    required_names = loaded_names | (set(code.co_freevars) - {"__class__"})
    return [node for node in candidates if required_names <= _list_identifiers(node)]


@functools.lru_cache(maxsize=32)
def _index_functions(source: str) -> dict[tuple[str, int], list[_FunctionNode]]:
    """Index the functions in `source` by the `co_name` and `co_firstlineno` of their code."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return {}
    index: dict[tuple[str, int], list[_FunctionNode]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            index.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first_line = min(part.lineno for part in (node, *node.decorator_list))
            index[node.name, first_line] = [node]
    return index


def _list_identifiers(function: ast.AST) -> set[str]:
    identifiers = {"AssertionError"}  # an `assert` statement loads this name implicitly
    for node in ast.walk(function):
        for field_name in ("id", "attr", "name", "module"):
            if isinstance(identifier := getattr(node, field_name, None), str):
                identifiers |= {identifier, *identifier.split(".")}
    return identifiers


def _parse_access_path(node: ast.expr) -> AccessPath | None:
    """Return None unless `node` is a variable followed by attributes and constant subscripts."""
    if isinstance(node, ast.Name):
        return AccessPath(node.id)
    if isinstance(node, ast.Attribute) and (parent := _parse_access_path(node.value)):
        return parent.extend(ATTRIBUTE, node.attr)
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        parent = _parse_access_path(node.value)
        return parent and parent.extend(ITEM, node.slice.value)
    return None


def _get_called_name(node: ast.AST) -> str | None:
    """Return the unqualified name of the function that `node` calls, if it is a call."""
    call = node.value if isinstance(node, ast.Expr) else node
    if not isinstance(call, ast.Call):
        return None
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


def _is_output_statement(node: ast.stmt) -> bool:
    """Return whether `node` only prints, logs, sleeps or appends to a file."""
    if isinstance(node, ast.Expr):
        is_docstring = isinstance(node.value, ast.Constant)
        return is_docstring or _get_called_name(node) in _OUTPUT_FUNCTIONS | _LOGGING_METHODS
    if isinstance(node, ast.If):
        return all(map(_is_output_statement, node.body + node.orelse))
    if isinstance(node, ast.With) and _opens_for_append(node.items[0].context_expr):
        return all(
            _is_output_statement(child) or _get_called_name(child) == "write" for child in node.body
        )
    return isinstance(node, ast.Pass)


def _opens_for_append(node: ast.expr) -> bool:
    if not isinstance(node, ast.Call) or _get_called_name(node) != "open":
        return False
    arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
    return any(
        isinstance(argument, ast.Constant) and argument.value in ("a", "ab")
        for argument in arguments
    )


def _is_exit_statement(node: ast.stmt) -> bool:
    return isinstance(node, ast.Raise) or _get_called_name(node) in _EXIT_FUNCTIONS


def _is_output_or_exit(node: ast.stmt) -> bool:
    return _is_output_statement(node) or _is_exit_statement(node)


class _ReferenceCollector(ast.NodeVisitor):
    """Adds a function's accesses to `references`, except in output and exit statements."""

    def __init__(self, references: References, code: CodeType) -> None:
        self._references = references
        self._reads = references.reads
        """The set that receives reads: `references.guard_reads` inside a guard's condition."""
        self._local_names = {
            name
            for nested_code in iterate_code(code)
            for name in (*nested_code.co_varnames, *nested_code.co_cellvars)
        } - {"self"}

    def visit_body(self, function: _FunctionNode) -> None:
        if isinstance(function, ast.Lambda):
            self.visit(function.body)
            return
        for statement in function.body:
            self.visit(statement)

    def visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.stmt) and _is_output_or_exit(node):
            return
        if _get_called_name(node) in _OUTPUT_FUNCTIONS:  # as in `time.sleep(1) or value`
            return
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and (
            path := _parse_access_path(node)
        ):
            is_read = isinstance(node.ctx, ast.Load)
            self._add_path(self._reads if is_read else self._references.writes, path)
        else:
            super().visit(node)

    def visit_If(self, node: ast.If) -> None:
        """Record the condition of a guard in `guard_reads`.

        A guard only exits or prints, and its condition uses no local variable. It models an
        outage or an interruption, so it does not affect the return value.
        """
        only_exits = all(map(_is_output_or_exit, node.body))
        tested_names = {child.id for child in ast.walk(node.test) if isinstance(child, ast.Name)}
        if not only_exits or tested_names & self._local_names:
            self.generic_visit(node)
            return
        previous_strings = set(self._references.strings)
        self._reads = self._references.guard_reads
        self.visit(node.test)
        self._reads = self._references.reads
        self._references.strings = previous_strings
        for statement in node.orelse:
            self.visit(statement)

    def visit_Call(self, node: ast.Call) -> None:
        if (path := _parse_access_path(node.func)) is None:
            self.visit(node.func)
        elif path.steps[-1:] == ((ATTRIBUTE, "get"),) and _has_constant_argument(node):
            # `mapping.get("key")` reads the same item as `mapping["key"]`.
            mapping = AccessPath(path.root, path.steps[:-1])
            self._add_path(self._reads, mapping.extend(ITEM, ast.literal_eval(node.args[0])))
        else:
            self._add_path(self._reads, path.extend(CALL))
        for argument in (*node.args, *node.keywords):
            self.visit(argument)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        container = _parse_access_path(node.value)
        if container and not isinstance(node.ctx, ast.Load):
            self._add_path(self._references.writes, container.extend(ITEM, ...))
            self.visit(node.slice)
        else:
            self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        self._references.names.add(node.attr)
        self.generic_visit(node)

    def visit_alias(self, node: ast.alias) -> None:
        self._references.names.update(node.name.split("."))

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str):
            self._references.strings.add(node.value)

    def _add_path(self, paths: set[AccessPath], path: AccessPath) -> None:
        paths.add(path)
        for operation, key in path.steps:
            if not isinstance(key, str):
                continue
            if operation == ATTRIBUTE:
                self._references.names.add(key)
            else:
                self._references.strings.add(key)


def _has_constant_argument(node: ast.Call) -> bool:
    return bool(node.args) and isinstance(node.args[0], ast.Constant)
