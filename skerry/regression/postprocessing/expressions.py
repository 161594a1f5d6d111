"""A formula as a sum of weighted products, the form in which it is simplified and refitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Call:
    """A call of a function other than the arithmetic operators and powers."""

    opcode: int
    arguments: tuple["Sum", ...]


@dataclass(frozen=True, slots=True)
class CategoryConstant:
    """A constant with one value for each category.

    Attributes:
        column: The categorical column, which holds indices into `values`.
        values: The value for each category.
        has_reference: Whether the first value is fixed, which another constant makes redundant.
    """

    column: int
    values: tuple[float, ...]
    has_reference: bool = False


class Factor(NamedTuple):
    """`base ** exponent`."""

    base: "Expression"
    exponent: float

    @property
    def has_free_exponent(self) -> bool:
        """Whether the exponent is fitted. A multiple of 1/8 comes from squares and square roots."""
        return self.exponent * 8 % 1 != 0


class Term(NamedTuple):
    """The product of a coefficient and factors. With no factors, it is a constant."""

    coefficient: float
    factors: tuple[Factor, ...] = ()

    @property
    def category_constants(self) -> list[CategoryConstant]:
        return [base for base, _ in self.factors if isinstance(base, CategoryConstant)]


@dataclass(frozen=True, slots=True)
class Sum:
    """A sum of terms. With no terms, it is zero."""

    terms: tuple[Term, ...]

    @property
    def constant_term(self) -> float:
        return sum(term.coefficient for term in self.terms if not term.factors)


Expression = int | Call | Sum | CategoryConstant
"""An int is the index of a column."""


class Parameter(NamedTuple):
    """A coefficient, an exponent or one value of a `CategoryConstant`.

    Attributes:
        value: The number.
        is_free: Whether least squares may change it.
        owner: The `CategoryConstant` that it belongs to, or None if all rows share it.
    """

    value: float
    is_free: bool
    owner: CategoryConstant | None = None


def make_constant(value: float) -> Sum:
    return Sum((Term(value),) if value else ())


def make_multiple(base: Expression, coefficient: float = 1.0) -> Sum:
    """Return `coefficient * base` as a sum of one term."""
    return Sum((Term(coefficient, (Factor(base, 1.0),)),))


def add_sums(*operands: Sum) -> Sum:
    """Add the operands, collecting like terms and putting the constant term last."""
    coefficients: dict[tuple[Factor, ...], float] = {}
    for operand in operands:
        for coefficient, factors in operand.terms:
            coefficients[factors] = coefficients.get(factors, 0.0) + coefficient
    terms = [Term(value, factors) for factors, value in coefficients.items() if value]
    return Sum(tuple(sorted(terms, key=lambda term: not term.factors)))


def scale_sum(expression: Sum, multiplier: float) -> Sum:
    terms = (Term(coefficient * multiplier, factors) for coefficient, factors in expression.terms)
    return add_sums(Sum(tuple(terms)))


def substitute_columns(expression: Sum, replacements: Sequence[Sum]) -> Sum:
    """Replace column i by `replacements[i]`, without simplification."""

    def substitute_base(base: Expression) -> Expression:
        if isinstance(base, Call):
            arguments = (substitute_columns(argument, replacements) for argument in base.arguments)
            return Call(base.opcode, tuple(arguments))
        if isinstance(base, Sum):
            return substitute_columns(base, replacements)
        return replacements[base] if isinstance(base, int) else base

    terms = (
        Term(coefficient, tuple(Factor(substitute_base(base), power) for base, power in factors))
        for coefficient, factors in expression.terms
    )
    return Sum(tuple(terms))


def iterate_parameters(expression: Expression) -> Iterator[Parameter]:
    """Yield every parameter, in prefix order."""
    if isinstance(expression, CategoryConstant):
        for index, value in enumerate(expression.values):
            yield Parameter(value, index > 0 or not expression.has_reference, expression)
    elif isinstance(expression, Call):
        for argument in expression.arguments:
            yield from iterate_parameters(argument)
    elif isinstance(expression, Sum):
        for term in expression.terms:
            yield Parameter(term.coefficient, is_free=not term.category_constants)
            for factor in term.factors:
                yield Parameter(factor.exponent, is_free=factor.has_free_exponent)
                base_parameters = list(iterate_parameters(factor.base))
                if isinstance(factor.base, Sum):
                    # The outer coefficient makes one coefficient of the inner sum redundant.
                    base_parameters[0] = base_parameters[0]._replace(is_free=False)
                yield from base_parameters


def count_irregular_parameters(expression: Sum) -> int:
    """Count the parameters other than small multiples of 1/2, which laws have without a fit."""
    return sum(
        owner is not None or abs(value) > 4 or 2 * value % 1 != 0
        for value, _, owner in iterate_parameters(expression)
    )


def locate_category_constants(
    parameters: Sequence[Parameter],
) -> list[tuple[range, CategoryConstant]]:
    """Return each `CategoryConstant` of `parameters`, with the indices of its values."""
    constants = []
    stop = 0
    for index, (_, _, owner) in enumerate(parameters):
        if owner and index >= stop:
            stop = index + len(owner.values)
            constants.append((range(index, stop), owner))
    return constants


def replace_parameters(expression: Sum, values: Iterator[float]) -> Sum:
    """Return `expression` with new parameters, in the order of `iterate_parameters`."""
    terms = []
    for term in expression.terms:
        coefficient = next(values)
        factors = []
        for base, _ in term.factors:
            exponent = next(values)
            if isinstance(base, Call):
                arguments = [replace_parameters(argument, values) for argument in base.arguments]
                base = Call(base.opcode, tuple(arguments))
            elif isinstance(base, Sum):
                base = replace_parameters(base, values)
            elif isinstance(base, CategoryConstant):
                base = replace(base, values=tuple(islice(values, len(base.values))))
            factors.append(Factor(base, exponent))
        terms.append(Term(coefficient, tuple(factors)))
    return Sum(tuple(terms))
