"""The names that cannot stand for a column or a user-defined function in a formula's text."""

import ast
import builtins
import functools
import importlib.util
import keyword


def is_safe_identifier(name: str) -> bool:
    """Return whether sympy parses `name` as a new symbol or function."""
    return name.isascii() and name.isidentifier() and name not in _get_reserved_names()


@functools.cache
def _get_reserved_names() -> set[str]:
    return {*read_sympy_names(), *vars(builtins), *keyword.kwlist}


def read_sympy_names() -> list[str]:
    """Return `sympy.__all__`. Reading it from the source takes 1% of the time of an import."""
    spec = importlib.util.find_spec("sympy")
    source = spec.loader.get_source("sympy")  # type: ignore[union-attr]
    names = []
    for statement in ast.parse(source or "").body:
        match statement:
            case ast.Assign([ast.Name("__all__")], literal) | ast.Expr(
                ast.Call(ast.Attribute(ast.Name("__all__"), "extend"), [literal])
            ) if isinstance(literal, ast.List | ast.Tuple):
                names += ast.literal_eval(literal)
    # An installation may have only bytecode.
    return names or importlib.import_module("sympy").__all__
