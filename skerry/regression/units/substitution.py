"""The conversion of an expression over dimensionless groups to one over the table's columns."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from skerry.regression.formula import compute_formula_size
from skerry.regression.postprocessing.expressions import (
    Call,
    CategoryConstant,
    Expression,
    Factor,
    Sum,
    Term,
    add_sums,
    make_constant,
    make_multiple,
    scale_sum,
)
from skerry.regression.postprocessing.printing import ExpressionPrinter
from skerry.regression.units.constant_units import preserves_unit
from skerry.regression.units.monomials import (
    Coordinates,
    Monomial,
    list_powers,
    merge_factors,
    raise_monomial,
)
from skerry.regression.units.table_units import TableUnits

_MAX_GREEDY_SIZE = 45
"""In a larger formula, all columns are factored out or none, which is much quicker."""
_OFFSET_DECIMALS = 10
"""Rounding to these removes the roundoff from a sum of multiples of 273.15."""


@dataclass(frozen=True)
class GroupSubstituter:
    """Rewrites `prefactor * f(groups)` in terms of the columns, in its shortest form.

    Unlike the simplifier, it never divides coefficients, so that they stay rounded.

    Attributes:
        non_negative_columns: The columns that may be moved out of a root.
    """

    coordinates: Coordinates
    non_negative_columns: Collection[int]
    units: TableUnits
    printer: ExpressionPrinter

    def substitute_groups(self, expression: Sum) -> Sum:
        """Substitute, and then factor out each column for which that shortens the text."""
        function = self._expand_groups(expression)
        forms = []
        for variant in dict.fromkeys([function, _combine_fractions(function)]):
            expanded = _multiply_terms(variant, self.coordinates.prefactor)
            columns = sorted(find_columns(expanded))
            for form in dict.fromkeys([expanded, self._factor_sum(expanded, columns)]):
                forms.append(self._factor_greedily(form, columns))
        return self._apply_offsets(_absorb_sign(min(forms, key=self._compute_size)))

    def _factor_greedily(self, expression: Sum, columns: Sequence[int]) -> Sum:
        size = self._compute_size(expression)
        for column in columns if size <= _MAX_GREEDY_SIZE else ():
            factored = self._factor_sum(expression, [column])
            if factored != expression and (new_size := self._compute_size(factored)) < size:
                expression, size = factored, new_size
        return expression

    def _compute_size(self, expression: Sum) -> int:
        final_form = self._apply_offsets(_absorb_sign(expression))
        # A printer remembers the names of category constants, so each form gets a new one.
        printer = ExpressionPrinter(self.printer.column_names, self.printer.user_function_names)
        return compute_formula_size(printer.format_sum(final_form))

    def _expand_groups(self, expression: Sum) -> Sum:
        terms = []
        for coefficient, factors in expression.terms:
            expanded = [item for factor in factors for item in self._expand_factor(factor)]
            terms.append(Term(coefficient, merge_factors(expanded)))
        return add_sums(Sum(tuple(terms)))

    def _expand_factor(self, factor: Factor) -> Monomial:
        base, exponent = factor
        if isinstance(base, CategoryConstant):
            [(column, _)] = list_powers(self.coordinates.groups[base.column])
            return (Factor(replace(base, column=column), exponent),)
        if not isinstance(base, int):
            return (Factor(_map_sums(base, self._expand_groups), exponent),)
        group = self.coordinates.groups[base]
        # A fitted exponent stays on the whole group, so that it is printed once.
        is_tied = factor.has_free_exponent and len(group) > 1
        if is_tied or not all(self._can_raise(column, exponent) for column, _ in group):
            return (Factor(Sum((Term(1.0, group),)), exponent),)
        return raise_monomial(group, exponent)

    def _can_raise(self, column: Expression, exponent: float) -> bool:
        return exponent % 1 == 0 or column in self.non_negative_columns

    def _factor_sum(self, expression: Sum, columns: Sequence[int]) -> Sum:
        """Move the lowest power of each of `columns` out of every sum, the innermost first."""
        inner = self._factor_terms(expression, columns)
        common = _find_common_powers([inner], columns)
        if not common:
            return inner
        remainder = _divide_terms(inner, common)
        magnitudes = {abs(term.coefficient) for term in remainder.terms}
        coefficient = magnitudes.pop() if len(magnitudes) == 1 else 1.0
        if all(term.coefficient < 0 for term in remainder.terms):
            coefficient = -coefficient
        terms = tuple(Term(value / coefficient, factors) for value, factors in remainder.terms)
        return Sum((Term(coefficient, (*common, Factor(Sum(terms), 1.0))),))

    def _factor_terms(self, expression: Sum, columns: Sequence[int]) -> Sum:
        terms = []
        for coefficient, factors in expression.terms:
            factored = [item for factor in factors for item in self._factor_power(factor, columns)]
            terms.append(Term(coefficient, merge_factors(factored)))
        return _flatten_terms(terms)

    def _factor_power(self, factor: Factor, columns: Sequence[int]) -> Monomial:
        base, exponent = factor
        if isinstance(base, Sum):
            movable = [column for column in columns if self._can_raise(column, exponent)]
            inner = self._factor_terms(base, columns)
            common = () if factor.has_free_exponent else _find_common_powers([inner], movable)
            base = _divide_terms(inner, common)
        elif isinstance(base, Call) and preserves_unit(base) and not factor.has_free_exponent:
            movable = [column for column in columns if column in self.non_negative_columns]
            arguments = [self._factor_terms(argument, columns) for argument in base.arguments]
            common = _find_common_powers(arguments, movable)
            base = Call(base.opcode, tuple(_divide_terms(item, common) for item in arguments))
        else:
            base, common = _map_sums(base, lambda item: self._factor_sum(item, columns)), ()
        return (*raise_monomial(common, exponent), Factor(base, exponent))

    def _apply_offsets(self, expression: Sum) -> Sum:
        """Replace each absolute temperature by its column plus that unit's offset."""
        if not any(unit.offset for unit in (*self.units.inputs, self.units.target)):
            return expression
        shifted = add_sums(
            self._shift_columns(expression), make_constant(-self.units.target.offset)
        )
        return _round_constant_term(shifted)

    def _shift_columns(self, expression: Sum) -> Sum:
        def shift_base(base: Expression) -> Expression:
            if isinstance(base, int) and (offset := self.units.inputs[base].offset):
                return add_sums(make_multiple(base), make_constant(offset))
            return _map_sums(base, self._shift_columns)

        terms = [
            Term(coefficient, tuple(Factor(shift_base(base), power) for base, power in factors))
            for coefficient, factors in expression.terms
        ]
        shifted = _flatten_terms(terms)
        is_unchanged = shifted.constant_term == expression.constant_term
        return shifted if is_unchanged else _round_constant_term(shifted)


def find_columns(expression: Expression) -> set[int]:
    """Return the indices of the numeric columns in `expression`."""
    if isinstance(expression, int):
        return {expression}
    if isinstance(expression, CategoryConstant):
        return set()
    if isinstance(expression, Call):
        return set().union(*map(find_columns, expression.arguments))
    return set().union(
        *(find_columns(factor.base) for term in expression.terms for factor in term.factors)
    )


def _map_sums(base: Expression, function: Callable[[Sum], Sum]) -> Expression:
    """Apply `function` to `base` if it is a sum, or to its arguments if it is a call."""
    if isinstance(base, Call):
        return Call(base.opcode, tuple(map(function, base.arguments)))
    return function(base) if isinstance(base, Sum) else base


def _multiply_terms(expression: Sum, monomial: Monomial) -> Sum:
    return _flatten_terms(
        [Term(value, merge_factors(factors + monomial)) for value, factors in expression.terms]
    )


def _flatten_terms(terms: Sequence[Term]) -> Sum:
    """Add the terms, replacing one that is a multiple of a sum by that sum's terms."""
    summands = []
    for term in terms:
        match term.factors:
            case (Factor(Sum() as inner, 1.0),):
                summands.append(scale_sum(inner, term.coefficient))
            case _:
                summands.append(Sum((term,)))
    return add_sums(*summands)


def _combine_fractions(expression: Sum) -> Sum:
    """Rewrite `a + b/d` as `(a*d + b)/d`, if `d` is the only sum in a denominator.

    The search adds a constant term to every formula, so it finds `1/(1 - x)` as `1 + x/(1 - x)`.
    """
    reciprocals = {
        factor
        for term in expression.terms
        for factor in term.factors
        if isinstance(factor.base, Sum) and factor.exponent == -1
    }
    if len(reciprocals) != 1 or len(expression.terms) < 2:
        return expression
    [reciprocal] = reciprocals
    assert isinstance(reciprocal.base, Sum)
    summands = [
        _flatten_terms([Term(value, tuple(item for item in factors if item != reciprocal))])
        if reciprocal in factors
        else scale_sum(_multiply_terms(reciprocal.base, factors), value)
        for value, factors in expression.terms
    ]
    numerator = add_sums(*summands)
    if len(numerator.terms) > 1:
        numerator = make_multiple(numerator)
    return _multiply_terms(numerator, (reciprocal,))


def _absorb_sign(expression: Sum) -> Sum:
    """Rewrite the product `-a*(b - c)` as `a*(c - b)`."""
    if len(expression.terms) != 1 or expression.terms[0].coefficient > 0:
        return expression
    coefficient, factors = expression.terms[0]
    for index, (base, exponent) in enumerate(factors):
        is_difference = isinstance(base, Sum) and any(value < 0 for value, _ in base.terms)
        if isinstance(base, Sum) and is_difference and exponent % 2 == 1:
            negated = Factor(scale_sum(base, -1), exponent)
            return Sum((Term(-coefficient, (*factors[:index], negated, *factors[index + 1 :])),))
    return expression


def _find_common_powers(sums: Sequence[Sum], columns: Sequence[int]) -> Monomial:
    """Return the lowest power of each of `columns` among the terms, if there are several."""
    exponents_by_term = [dict(term.factors) for item in sums for term in item.terms]
    if len(exponents_by_term) < 2:
        return ()
    return merge_factors(
        Factor(column, min(exponents.get(column, 0.0) for exponents in exponents_by_term))
        for column in columns
    )


def _divide_terms(expression: Sum, monomial: Monomial) -> Sum:
    return _multiply_terms(expression, raise_monomial(monomial, -1))


def _round_constant_term(expression: Sum) -> Sum:
    variable_part = Sum(tuple(term for term in expression.terms if term.factors))
    return add_sums(variable_part, make_constant(round(expression.constant_term, _OFFSET_DECIMALS)))
