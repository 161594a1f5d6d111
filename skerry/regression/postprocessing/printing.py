"""Formatting of an expression as text that means the same in sympy and in Python."""

import ast
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from skerry.regression.categories import CategoryTable
from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS
from skerry.regression.postprocessing.closed_form import find_closed_form
from skerry.regression.postprocessing.expressions import (
    Call,
    CategoryConstant,
    Expression,
    Factor,
    Sum,
    Term,
    make_constant,
    make_multiple,
)
from skerry.regression.postprocessing.reserved_names import is_safe_identifier
from skerry.regression.search import opcodes as ops

_MIN_CLOSED_FORM_LENGTH = 12
"""A shorter decimal is printed as it is."""


@dataclass(frozen=True)
class ExpressionPrinter:
    """Formats expressions. `user_function_names` is in opcode order."""

    column_names: Sequence[str]
    user_function_names: Sequence[str]
    _constant_names: dict[CategoryConstant, str] = field(default_factory=dict)

    def format_formula(
        self, expression: Sum, categories: Mapping[int, tuple[str, ...]]
    ) -> tuple[str, tuple[CategoryTable, ...]]:
        """Return the text, and the values of its category constants, which it only names."""
        printer = replace(self, _constant_names={})
        text = printer.format_sum(expression)
        constants_by_column: dict[int, dict[str, tuple[float, ...]]] = {}
        for constant, name in printer._constant_names.items():
            values = tuple(value + 0.0 for value in constant.values)  # -0.0 becomes 0.0
            constants_by_column.setdefault(constant.column, {})[name] = values
        return text, tuple(
            CategoryTable(self.column_names[column], categories[column], constants)
            for column, constants in constants_by_column.items()
        )

    def format_sum(self, expression: Sum) -> str:
        terms = list(_factor_out_coefficient(expression).terms)
        if not terms:
            return "0"
        # Starting with a positive term saves a minus sign.
        first_index = next((index for index, term in enumerate(terms) if term.coefficient > 0), 0)
        first_term = terms.pop(first_index)
        parts = ["-" if first_term.coefficient < 0 else "", self._format_unsigned_term(first_term)]
        for term in terms:
            parts += [" - " if term.coefficient < 0 else " + ", self._format_unsigned_term(term)]
        return "".join(parts)

    def _format_unsigned_term(self, term: Term) -> str:
        magnitude = abs(term.coefficient)
        if not term.factors and magnitude.is_integer() and magnitude < 1e18:
            return f"{magnitude:.0f}"
        numerator, denominator = _format_coefficient(magnitude)
        numerator += self._format_factors(
            [factor for factor in term.factors if factor.exponent > 0]
        )
        denominator += self._format_factors(
            [Factor(base, -exponent) for base, exponent in term.factors if exponent < 0]
        )
        text = "*".join(numerator) or "1"
        if len(denominator) > 1:
            return f"{text}/({'*'.join(denominator)})"
        if denominator:
            return f"{text}/{denominator[0]}"
        return text

    def _format_factors(self, factors: Sequence[Factor]) -> list[str]:
        """Format factors with positive exponents, merging the square roots into one."""
        factors = sorted(factors, key=lambda factor: not isinstance(factor.base, CategoryConstant))
        texts = [self._format_power(factor) for factor in factors if factor.exponent != 0.5]
        radicands = [base for base, exponent in factors if exponent == 0.5]
        if len(radicands) == 1 and isinstance(radicands[0], Sum):
            texts.append(f"sqrt({self.format_sum(radicands[0])})")
        elif radicands:
            texts.append(f"sqrt({'*'.join(map(self._format_base, radicands))})")
        return texts

    def _format_power(self, factor: Factor) -> str:
        base = self._format_base(factor.base)
        if factor.exponent == 1:
            return base
        if isinstance(factor.base, Call) and factor.base.opcode == ops.POW:
            base = f"({base})"
        return f"{base}**{self._format_power_operand(make_constant(factor.exponent))}"

    def _format_power_operand(self, operand: Sum) -> str:
        """Format a base or an exponent, in parentheses unless it is a number, a name or a call."""
        text = self.format_sum(operand)
        has_operator = isinstance(ast.parse(text, mode="eval").body, ast.BinOp | ast.UnaryOp)
        return f"({text})" if has_operator else text

    def _format_base(self, base: Expression) -> str:
        if isinstance(base, int):
            return self._format_column_name(base)
        if isinstance(base, CategoryConstant):
            return f"{self._name_constant(base)}({self._format_column_name(base.column)})"
        if isinstance(base, Call) and base.opcode == ops.POW:
            return "**".join(map(self._format_power_operand, base.arguments))
        if isinstance(base, Call):
            arguments = ", ".join(map(self.format_sum, base.arguments))
            return f"{self._format_function_name(base.opcode)}({arguments})"
        return f"({self.format_sum(base)})"

    def _name_constant(self, constant: CategoryConstant) -> str:
        used_names = {*self.column_names, *self.user_function_names, *self._constant_names.values()}
        unused_names = (name for name in _generate_constant_names() if name not in used_names)
        return self._constant_names.setdefault(constant, next(unused_names))

    def _format_column_name(self, index: int) -> str:
        name = self.column_names[index]
        if is_safe_identifier(name) and name not in self.user_function_names:
            return name
        return f"Symbol({name!r})"

    def _format_function_name(self, opcode: int) -> str:
        if opcode in BUILTIN_FUNCTIONS:
            sympy_name = BUILTIN_FUNCTIONS[opcode].sympy_name
            assert sympy_name is not None, "the simplifier leaves no call of an operator"
            return sympy_name
        name = self.user_function_names[opcode - ops.FIRST_USER]
        return name if is_safe_identifier(name) else f"Function({name!r})"


def _generate_constant_names() -> Iterator[str]:
    yield from "abcdkmn"  # e, f and g would suggest Euler's number or a function
    yield from (f"c{number}" for number in itertools.count(1))


def _factor_out_coefficient(expression: Sum) -> Sum:
    """Rewrite c*a - c*b as c*(a - b), if all coefficients have the same magnitude."""
    magnitudes = {abs(term.coefficient) for term in expression.terms}
    if len(expression.terms) < 2 or len(magnitudes) > 1 or magnitudes == {1}:
        return expression
    magnitude = magnitudes.pop()
    terms = (Term(coefficient / magnitude, factors) for coefficient, factors in expression.terms)
    return make_multiple(Sum(tuple(terms)), magnitude)


def _format_coefficient(value: float) -> tuple[list[str], list[str]]:
    """Return the factors, other than 1, of a positive number's numerator and denominator."""
    if value == 1:
        return [], []
    decimal = repr(value).removesuffix(".0")
    closed_form = None
    if len(decimal) >= _MIN_CLOSED_FORM_LENGTH:
        closed_form = find_closed_form(value, relative_tolerance=1e-15)
    if closed_form is None:
        mantissa = f"{value:.15e}".split("e")[0].rstrip("0")
        if len(decimal) > 9 and len(mantissa) < 6:  # scientific notation avoids a run of zeros
            decimal = f"{value:.{len(mantissa) - 2}e}"
        return [decimal], []
    fraction = closed_form.fraction
    numerator = [] if fraction.numerator == 1 else [str(fraction.numerator)]
    denominator = [] if fraction.denominator == 1 else [str(fraction.denominator)]
    if closed_form.irrational:
        side = numerator if closed_form.exponent > 0 else denominator
        side.append(closed_form.irrational)
    return numerator, denominator
