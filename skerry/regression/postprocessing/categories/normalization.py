"""The canonical form of an expression with constants that differ by category.

In that form, no category constant is redundant: each is the coefficient of one term, and a term has
at most one for each categorical column.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS
from skerry.regression.functions.function_set import FunctionSet
from skerry.regression.postprocessing.expressions import (
    Call,
    CategoryConstant,
    Factor,
    Sum,
    Term,
    make_multiple,
)
from skerry.regression.search import opcodes as ops
from skerry.shared.population import Array

_MAX_EXTRACTED_EXPONENT = 30
"""A larger constant stays in the argument of `exp`, where it cancels a column's offset."""


def _make_constant(column: int, values: Array, has_reference: bool = False) -> CategoryConstant:
    """Raise `OverflowError` unless `values`, (n_categories,), are finite."""
    if not np.isfinite(values).all():
        raise OverflowError("a category constant is not finite")
    return CategoryConstant(column, tuple(values.tolist()), has_reference)


def get_other_factors(term: Term) -> tuple[Factor, ...]:
    """Return the factors that are not category constants."""
    return tuple(factor for factor in term.factors if not isinstance(factor.base, CategoryConstant))


@dataclass(frozen=True)
class CategoryNormalizer:
    """Rewrites expressions in canonical form. Use it with numpy's floating-point warnings off."""

    function_set: FunctionSet

    def normalize(self, expression: Sum) -> Sum:
        """Return an equivalent expression, or raise `ArithmeticError`."""
        terms_by_factors: dict[tuple[Factor, ...], list[Term]] = {}
        for term in expression.terms:
            normalized = self._normalize_term(term)
            terms_by_factors.setdefault(get_other_factors(normalized), []).append(normalized)
        groups = terms_by_factors.values()
        return Sum(tuple(term for group in groups for term in _add_like_terms(group)))

    def _normalize_term(self, term: Term) -> Term:
        outer_columns = {constant.column for constant in term.category_constants}
        factors: list[Factor] = []
        for base, exponent in term.factors:
            if isinstance(base, Sum):
                parts = _extract_common_factor(self.normalize(base), exponent, outer_columns)
            elif isinstance(base, Call):
                parts = self._normalize_call(base, outer_columns)
            else:
                parts = Term(1.0, (Factor(base, 1.0),))
            term = term._replace(coefficient=term.coefficient * parts.coefficient**exponent)
            factors += [Factor(part.base, part.exponent * exponent) for part in parts.factors]
        if any(isinstance(base, CategoryConstant) for base, _ in factors):
            factors = [part for factor in factors for part in _split_power(factor)]
        return _move_sign_inward(_multiply_constants(term.coefficient, factors))

    def _normalize_call(self, call: Call, outer_columns: set[int]) -> Term:
        arguments = tuple(map(self.normalize, call.arguments))
        if call.opcode == ops.EXP:
            return _split_exponential(arguments[0])
        terms = [term for argument in arguments for term in argument.terms]
        constants = [constant for term in terms for constant in term.category_constants]
        if len({constant.column for constant in constants}) == 1 and not any(
            map(get_other_factors, terms)
        ):
            zeros = np.zeros(len(constants[0].values))
            operands = [sum(map(_get_coefficients, operand.terms), zeros) for operand in arguments]
            values = self.function_set.get_function(call.opcode)(*operands)
            return make_multiple(_make_constant(constants[0].column, values)).terms[0]
        return _extract_signs(Call(call.opcode, arguments), outer_columns)


def _get_coefficients(term: Term) -> Array:
    """Return the coefficient for each category, of a term with at most one category constant."""
    constants = term.category_constants
    values: Array = term.coefficient * np.array(constants[0].values if constants else 1.0)
    return values


def _multiply_constants(coefficient: float, factors: Sequence[Factor]) -> Term:
    """Merge the constants of each column. The first absorbs the magnitude of `coefficient`."""
    values_by_column: dict[int, Array] = {}
    for base, exponent in factors:
        if isinstance(base, CategoryConstant):
            values = np.power(base.values, exponent)
            values_by_column[base.column] = values_by_column.get(base.column, 1.0) * values
    if not values_by_column:
        return Term(coefficient, tuple(factors))
    columns = sorted(values_by_column)
    for column in columns[1:]:  # its first category becomes the reference, with the value 1
        reference = values_by_column[column][0] or 1.0
        values_by_column[column] /= reference
        coefficient *= reference
    values = coefficient * values_by_column[columns[0]]
    sign = -1.0 if (values <= 0).all() else 1.0
    values_by_column[columns[0]] = sign * values
    constants = [
        _make_constant(column, values_by_column[column], column != columns[0]) for column in columns
    ]
    other_factors = get_other_factors(Term(1.0, tuple(factors)))
    return Term(sign, (*(Factor(constant, 1.0) for constant in constants), *other_factors))


def _add_like_terms(terms: Sequence[Term]) -> Sequence[Term]:
    """Add terms that differ only in their constants, leaving one for each categorical column."""
    if len(terms) == 1:
        return terms
    shared = sum(term.coefficient for term in terms if not term.category_constants)
    products = [term for term in terms if len(term.category_constants) > 1]
    values_by_column: dict[int, Array] = {}
    for term in terms:
        if len(constants := term.category_constants) == 1:
            previous = values_by_column.get(constants[0].column, 0.0)
            values_by_column[constants[0].column] = previous + _get_coefficients(term)
    factors = get_other_factors(terms[0])
    if not values_by_column:
        return [*products, Term(shared, factors)] if shared else products
    columns = sorted(values_by_column)
    for column in columns[1:]:  # its first category becomes the reference, with the value 0
        shared += values_by_column[column][0]
        values_by_column[column] = values_by_column[column] - values_by_column[column][0]
    values_by_column[columns[0]] = values_by_column[columns[0]] + shared
    first, *others = (
        Factor(_make_constant(column, values_by_column[column], column != columns[0]), 1.0)
        for column in columns
    )
    return [
        *products,
        _multiply_constants(1.0, [first, *factors]),
        *(Term(1.0, (constant, *factors)) for constant in others),
    ]


def _split_exponential(argument: Sum) -> Term:
    """Rewrite exp(a(c) + b(c)*log(x) + y) as exp(a)(c) * x**b(c) * exp(y)."""
    factors, remaining_terms = [], []
    for term in itertools.chain.from_iterable(map(_expand_offset, argument.terms)):
        constants = term.category_constants
        match get_other_factors(term):
            case () if len(constants) == 1 and _is_moderate(term):
                values = np.exp(_get_coefficients(term))
                factors.append(Factor(_make_constant(constants[0].column, values), 1.0))
            case (Factor(Call(ops.LOG, (base,)), 1),) if constants:
                exponent = term._replace(factors=term.factors[:-1])
                factors.append(Factor(Call(ops.POW, (base, Sum((exponent,)))), 1.0))
            case _:
                remaining_terms.append(term)
    if remaining_terms:
        factors.append(Factor(Call(ops.EXP, (Sum(tuple(remaining_terms)),)), 1.0))
    return Term(1.0, tuple(factors))


def _split_power(factor: Factor) -> Sequence[Factor]:
    """Rewrite (k*x)**a(c) as (k**a)(c) * x**a(c)."""
    match factor.base:
        case Call(ops.POW, (Sum((base,)), Sum((power,)) as exponent)) if (
            0 < base.coefficient != 1 and len(power.factors) == len(power.category_constants) == 1
        ):
            values = base.coefficient ** _get_coefficients(power)
            scale = _make_constant(power.category_constants[0].column, values)
            call = Call(ops.POW, (Sum((base._replace(coefficient=1.0),)), exponent))
            return [Factor(scale, factor.exponent), Factor(call, factor.exponent)]
    return [factor]


def _extract_signs(call: Call, outer_columns: set[int]) -> Term:
    """Make a(c) positive in f(a(c)*x), if f is even, or odd and in a term with such a constant."""
    function = BUILTIN_FUNCTIONS.get(call.opcode)
    parity = function.parity if function else None
    match call.arguments:
        case [Sum([Term(_, [Factor(CategoryConstant(column, values), 1), *factors])])] if (
            parity == "even" or (parity == "odd" and column in outer_columns)
        ):
            magnitude = Factor(_make_constant(column, np.abs(values)), 1.0)
            argument = Sum((call.arguments[0].terms[0]._replace(factors=(magnitude, *factors)),))
            signs = Factor(_make_constant(column, np.copysign(1, values)), 1.0)
            factor = Factor(Call(call.opcode, (argument,)), 1.0)
            return Term(1.0, (factor,) if parity == "even" else (signs, factor))
    return make_multiple(call).terms[0]


def _move_sign_inward(term: Term) -> Term:
    """Rewrite -a(c)*(x - y) as a(c)*(y - x)."""
    if term.coefficient > 0 or not term.category_constants:
        return term
    for index, (base, exponent) in enumerate(term.factors):
        if isinstance(base, Sum) and abs(exponent) == 1 and min(c for c, _ in base.terms) < 0:
            negated = Factor(Sum(tuple(Term(-c, factors) for c, factors in base.terms)), exponent)
            factors = (*term.factors[:index], negated, *term.factors[index + 1 :])
            return Term(-term.coefficient, factors)
    return term


def _expand_offset(term: Term) -> Sequence[Term]:
    """Rewrite a(c)*(x + k) as a(c)*x + a(c)*k, if `exp` of the second term is a moderate number."""
    match term.factors:
        case Factor(CategoryConstant(), 1) as constant, Factor(Sum((first, second)), 1):
            parts = [
                _multiply_constants(term.coefficient * coefficient, [constant, *factors])
                for coefficient, factors in (first, second)
            ]
            offsets = [part for part in parts if len(part.factors) == 1]
            if offsets and all(map(_is_moderate, offsets)):
                return parts
    return [term]


def _is_moderate(term: Term) -> bool:
    return bool(np.abs(_get_coefficients(term)).max() < _MAX_EXTRACTED_EXPONENT)


def _extract_common_factor(inner: Sum, exponent: float, outer_columns: set[int]) -> Term:
    """Express the base of a power as a product, so that its first coefficient is redundant.

    `outer_columns` have a constant in the enclosing term, which absorbs a factor at no cost.
    """
    if not inner.terms:
        return Term(0.0)
    if len(inner.terms) == 1 and (
        exponent % 1 == 0 or (_get_coefficients(inner.terms[0]) > 0).all()
    ):
        return inner.terms[0]
    if not any(term.category_constants for term in inner.terms):
        return make_multiple(inner).terms[0]
    terms = sorted(inner.terms, key=lambda term: not get_other_factors(term))
    divisors = [
        constant
        for constant in terms[0].category_constants
        if min(constant.values) > 0 and _is_worth_extracting(constant, terms, outer_columns)
    ]
    inverses = [Factor(divisor, -1.0) for divisor in divisors]
    terms[0] = terms[0]._replace(
        factors=tuple(factor for factor in terms[0].factors if factor.base not in divisors)
    )
    if divisors:
        terms[1:] = [_multiply_constants(c, [*factors, *inverses]) for c, factors in terms[1:]]
    terms.sort(key=lambda term: bool(term.category_constants))
    scale = abs(terms[0].coefficient)
    if scale != 1:
        terms = [_multiply_constants(c / scale, factors) for c, factors in terms]
    base = Sum(tuple(terms))
    return Term(scale, (*(Factor(divisor, 1.0) for divisor in divisors), Factor(base, 1.0)))


def _is_worth_extracting(
    constant: CategoryConstant, terms: Sequence[Term], outer_columns: set[int]
) -> bool:
    """Return whether dividing `terms` by `constant`, of the first one, adds no constant."""
    lacking_terms = [
        term
        for term in terms
        if all(other.column != constant.column for other in term.category_constants)
    ]
    if not lacking_terms:
        return True
    # a*x/(b*x + 1) is longer than a*x/(x + b).
    return constant.column in outer_columns and [term.factors for term in lacking_terms] == [()]
