"""Rewrites of an expression that add, remove or merge constants that differ by category."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter

import numpy as np

from skerry.regression.postprocessing.categories.normalization import get_other_factors
from skerry.regression.postprocessing.expressions import (
    Call,
    CategoryConstant,
    Expression,
    Factor,
    Sum,
    Term,
    iterate_parameters,
    locate_category_constants,
    make_multiple,
    replace_parameters,
)
from skerry.regression.search import opcodes as ops
from skerry.shared.population import Array

_MARK = math.inf
"""Identifies a parameter in a copy of an expression, whose own parameters are finite."""
_MAX_RATIO_SPREAD = 0.2
"""Two constants are nearly proportional if half their ratios are this close to the median."""


def list_category_constants(expression: Sum) -> list[CategoryConstant]:
    parameters = list(iterate_parameters(expression))
    return [constant for _, constant in locate_category_constants(parameters)]


def replace_bases(expression: Sum, replacements: Mapping[Expression, Expression]) -> Sum:
    """Substitute columns or category constants."""
    return _map_terms(
        expression,
        lambda term: term._replace(
            factors=tuple(Factor(replacements.get(base, base), p) for base, p in term.factors)
        ),
    )


def add_constant_terms(expression: Sum) -> Sum:
    """Add a term of zero to each sum that has no shared constant term, so that it can be varied."""

    def add_term(inner: Sum) -> Sum:
        if all(term.factors for term in inner.terms):
            return Sum((*inner.terms, Term(0.0)))
        return inner

    return _map_sums(expression, add_term)


def find_variable_parameters(expression: Sum, allows_powers: bool) -> Array:
    """Return a mask of the parameters that may differ by category.

    They are the coefficients and, with `allows_powers`, the exponents that are fitted or belong to
    a column outside any parentheses. Others would mostly bend a wrong formula toward the data.
    """

    def mark_terms(inner: Sum, is_variable: Callable[[Factor], bool]) -> Sum:
        terms = []
        for term in inner.terms:
            factors = (
                factor._replace(exponent=_MARK) if allows_powers and is_variable(factor) else factor
                for factor in term.factors
            )
            terms.append(Term(_MARK, tuple(factors)))
        return Sum(tuple(terms))

    marked = _map_sums(expression, lambda inner: mark_terms(inner, attrgetter("has_free_exponent")))
    marked = mark_terms(marked, lambda factor: isinstance(factor.base, int))
    return np.array([parameter.value == _MARK for parameter in iterate_parameters(marked)], bool)


def vary_parameter(expression: Sum, index: int, column: int, category_count: int) -> Sum:
    """Make the parameter `index` a category constant of equal values. Drop the terms of zero."""
    values = [parameter.value for parameter in iterate_parameters(expression)]
    constant = CategoryConstant(column, (values[index],) * category_count)
    values[index] = _MARK

    def vary_factor(factor: Factor) -> Factor:
        if factor.exponent != _MARK:
            return factor
        base = factor.base if isinstance(factor.base, Sum) else make_multiple(factor.base)
        return Factor(Call(ops.POW, (base, make_multiple(constant))), 1.0)

    def vary_term(term: Term) -> Term:
        if term.coefficient == _MARK:
            return Term(1.0, (Factor(constant, 1.0), *term.factors))
        return term._replace(factors=tuple(map(vary_factor, term.factors)))

    return _map_terms(replace_parameters(expression, iter(values)), vary_term)


def generate_factorings(expression: Sum) -> Iterator[Sum]:
    """Yield approximations of `expression` in which one category constant serves two terms."""
    terms = [term for term in expression.terms if len(term.category_constants) == 1]
    for first, second in itertools.combinations(terms, 2):
        if first.category_constants[0].column != second.category_constants[0].column:
            continue
        other_terms = [term for term in expression.terms if term not in (first, second)]
        for merged in (
            _merge_into_fraction(first, second) or _merge_into_fraction(second, first),
            _merge_proportional_terms(first, second),
        ):
            if merged:
                yield Sum((merged, *other_terms))


def _merge_proportional_terms(first: Term, second: Term) -> Term | None:
    """Rewrite a(c)*x + b(c)*y as a(c)*(x + r*y), if b/a is nearly a constant r."""
    [constant], [other] = first.category_constants, second.category_constants
    ratios = np.divide(other.values, constant.values)
    ratio = float(np.median(ratios))
    if not np.median(np.abs(ratios / ratio - 1)) < _MAX_RATIO_SPREAD:
        return None
    inner_terms = (
        Term(first.coefficient, get_other_factors(first)),
        Term(second.coefficient * ratio, get_other_factors(second)),
    )
    return Term(1.0, (Factor(constant, 1.0), Factor(Sum(inner_terms), 1.0)))


def _merge_into_fraction(offset: Term, fraction: Term) -> Term | None:
    """Rewrite a(c) + b(c)/(x + k) as a(c)*x/(x + k), which equals it if b = -a*k."""
    match get_other_factors(offset), get_other_factors(fraction):
        case (), (Factor(Sum(terms), -1) as denominator,):
            numerator = Sum(tuple(filter(get_other_factors, terms)))
            return offset._replace(factors=(*offset.factors, Factor(numerator, 1.0), denominator))
    return None


def _map_terms(expression: Sum, rewrite: Callable[[Term], Term]) -> Sum:
    """Rewrite each term from the leaves up, and drop the terms of zero."""
    return _map_sums(
        expression,
        lambda inner: Sum(tuple(rewrite(term) for term in inner.terms if term.coefficient)),
    )


def _map_sums(expression: Sum, rewrite: Callable[[Sum], Sum]) -> Sum:
    def visit_base(base: Expression) -> Expression:
        if isinstance(base, Call):
            return Call(base.opcode, tuple(_map_sums(inner, rewrite) for inner in base.arguments))
        return _map_sums(base, rewrite) if isinstance(base, Sum) else base

    terms = (
        Term(coefficient, tuple(Factor(visit_base(base), exponent) for base, exponent in factors))
        for coefficient, factors in expression.terms
    )
    return rewrite(Sum(tuple(terms)))
