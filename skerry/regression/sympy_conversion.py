"""Conversion of a formula's text to a sympy expression and to LaTeX."""

import math
import re

import sympy
from sympy.utilities.lambdify import implemented_function

from skerry.regression.formula import UserFunctions, fold_formula

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
)


def convert_to_sympy(text: str, user_functions: UserFunctions) -> sympy.Expr:
    """Convert a formula. User-defined functions keep their code, for `sympy.lambdify`."""

    def convert_number(value: float) -> sympy.Expr:
        return sympy.pi if value is math.pi else sympy.Number(repr(value))

    def convert_user_call(name: str, arguments: list[sympy.Expr]) -> sympy.Expr:
        return implemented_function(name, user_functions[name])(*arguments)

    return fold_formula(
        text,
        on_number=convert_number,
        on_column=sympy.Symbol,
        on_call=lambda name, arguments: getattr(sympy, name)(*arguments),
        on_user_call=convert_user_call,
        on_operator=lambda function, operands: function(*operands),
    )


def convert_to_latex(text: str, user_functions: UserFunctions) -> str:
    expression = convert_to_sympy(text, user_functions)
    symbol_names = {
        symbol: f"\\text{{{symbol.name.translate(_LATEX_ESCAPES)}}}"
        for symbol in expression.free_symbols
        if not _is_math_symbol(symbol.name)
    }
    return str(sympy.latex(expression, symbol_names=symbol_names))


def _is_math_symbol(name: str) -> bool:
    """Return whether sympy renders `name` correctly, as it does x1, theta and v_0."""
    if not re.fullmatch(r"[A-Za-z]+\d*(_[A-Za-z0-9]+)?", name):
        return False
    stem = name.partition("_")[0].rstrip("0123456789")
    return len(stem) == 1 or str(sympy.latex(sympy.Symbol(stem))) == f"\\{stem}"
