"""Algebraic simplification of expressions, which uses the range of each column."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skerry.regression.functions.builtin_functions import BUILTIN_FUNCTIONS
from skerry.regression.functions.function_set import FunctionSet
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
from skerry.regression.postprocessing.extrema import rescale_extrema
from skerry.regression.postprocessing.interval_bounds import IntervalEvaluator
from skerry.regression.search import opcodes as ops
from skerry.shared.population import Array

_CONSTANT_TERM_DISCOUNT = 0.02
"""Scales the magnitude of a constant term when the leading term of a sum is selected."""
_MAX_EXTRACTED_EXPONENT = 30
"""The largest constant c for which exp(x + c) becomes exp(c) * exp(x)."""
_MAX_REDUCED_PHASE = 20


@dataclass(frozen=True)
class Simplifier:
    """Builds expressions in simplified form.

    Roots, powers and logarithms apply to the absolute value of their argument, as in the search.
    An operation with no finite result raises `ArithmeticError`.

    Attributes:
        magnitude_intervals: The bounds by which terms are compared.
        sign_intervals: The bounds by which an absolute value is proved redundant.
        function_set: It determines whether sin and cos, or min and max, may be exchanged.
    """

    magnitude_intervals: IntervalEvaluator
    sign_intervals: IntervalEvaluator
    function_set: FunctionSet

    def convert_tree(self, tree: Array, leaf_expressions: Sequence[Sum]) -> Sum:
        """Convert a tree of the search, substituting `leaf_expressions[i]` for its column i."""
        stack: list[Sum] = []
        nodes = tree[: tree[0]["length"]].tolist()
        for index, (weight, opcode, length) in reversed(list(enumerate(nodes))):
            if opcode >= ops.LEAF:
                stack.append(scale_sum(leaf_expressions[opcode - ops.LEAF], weight))
                continue
            _, _, first_argument_length = nodes[index + 1]
            arity = 1 if length == 1 + first_argument_length else 2
            arguments = [stack.pop() for _ in range(arity)]
            stack.append(self._apply_function(opcode, arguments))
        return stack.pop()

    def simplify(self, expression: Expression) -> Sum:
        """Rebuild `expression`, so that parameters that have become 0 or 1 are eliminated."""
        if isinstance(expression, Call):
            arguments = [self.simplify(argument) for argument in expression.arguments]
            return self._apply_function(expression.opcode, arguments)
        if isinstance(expression, int | CategoryConstant):
            return make_multiple(expression)
        terms = []
        for coefficient, factors in expression.terms:
            if coefficient != 0:
                powers = [
                    self._apply_power(self.simplify(base), exponent) for base, exponent in factors
                ]
                product = functools.reduce(self._multiply, powers, make_constant(coefficient))
                terms.append(Sum(tuple(map(rescale_extrema, product.terms))))
        return add_sums(*terms)

    def _apply_function(self, opcode: int, arguments: Sequence[Sum]) -> Sum:
        first, last = arguments[0], arguments[-1]
        match opcode:
            case ops.ADD:
                return add_sums(first, scale_sum(last, 1))
            case ops.SUB:
                return add_sums(first, scale_sum(last, -1))
            case ops.MUL:
                return self._multiply(first, last)
            case ops.DIV:
                return self._multiply(first, self._apply_power(last, -1))
            case ops.SQUARE:
                return self._apply_power(first, 2)
            case ops.SQRT:
                return self._apply_power(first, 0.5)
            case ops.ABS:
                return self._apply_abs(first)
            case ops.EXP:
                return self._apply_exp(first)
            case ops.LOG:
                return self._apply_log(first)
            case ops.POW:
                return self._apply_pow(self._apply_abs(first), last)
            case ops.MIN | ops.MAX:
                return self._apply_extremum(opcode, first, last)
        if opcode in BUILTIN_FUNCTIONS and len(arguments) == 1:
            return self._apply_unary_builtin(opcode, first)
        return make_multiple(Call(opcode, tuple(arguments)))

    def _apply_pow(self, base: Sum, exponent: Sum) -> Sum:
        if _is_constant(exponent):
            return self._apply_power(base, exponent.constant_term)
        if base == make_constant(1.0):
            return base
        return make_multiple(Call(ops.POW, (base, exponent)))

    def _apply_extremum(self, opcode: int, first: Sum, second: Sum) -> Sum:
        """Return a minimum or maximum, or the argument that it equals on the whole domain."""
        difference = add_sums(first, scale_sum(second, -1))
        low, high = self.magnitude_intervals.compute_bounds(difference)
        if low >= 0 or high <= 0:
            return first if (low >= 0) == (opcode == ops.MAX) else second
        arguments = (second, first) if _is_constant(first) else (first, second)
        # max(-a, -b) = -min(a, b)
        opposite = ops.MIN if opcode == ops.MAX else ops.MAX
        coefficients = [term.coefficient for term in first.terms + second.terms if term.factors]
        is_negated = all(coefficient < 0 for coefficient in coefficients)
        if is_negated and self.function_set.can_exchange(opcode, opposite):
            negated = tuple(scale_sum(argument, -1) for argument in arguments)
            return make_multiple(Call(opposite, negated), -1.0)
        return make_multiple(Call(opcode, arguments))

    def _apply_unary_builtin(self, opcode: int, argument: Sum) -> Sum:
        """Fold a constant argument, and move a leading minus sign out by the function's parity."""
        function = BUILTIN_FUNCTIONS[opcode]
        if _is_constant(argument):
            with np.errstate(invalid="raise"):
                return make_constant(float(function.numpy_function(argument.constant_term)))
        if function.parity and argument.terms and argument.terms[0].coefficient < 0:
            reflected = self._apply_unary_builtin(opcode, scale_sum(argument, -1))
            return scale_sum(reflected, 1 if function.parity == "even" else -1)
        if opcode in (ops.SIN, ops.COS):
            return self._reduce_phase(opcode, argument)
        return make_multiple(Call(opcode, (argument,)))

    def _convert_to_term(self, expression: Sum) -> Term:
        """Express a sum as one term, by factoring out the coefficient of its largest term.

        That term comes first, with coefficient 1, so a negligible term has one near zero.
        """
        terms = list(expression.terms)
        if len(terms) < 2:
            return terms[0] if terms else Term(0.0)
        magnitudes = []
        for term in terms:
            magnitude = self.magnitude_intervals.compute_max_magnitude(term)
            magnitudes.append(magnitude if term.factors else magnitude * _CONSTANT_TERM_DISCOUNT)
        leading_term = terms.pop(magnitudes.index(max(magnitudes)))
        normalized_terms = tuple(
            Term(coefficient / leading_term.coefficient, factors)
            for coefficient, factors in [leading_term, *terms]
        )
        return Term(leading_term.coefficient, (Factor(Sum(normalized_terms), 1.0),))

    def _combine_factors(self, coefficient: float, factors: Sequence[Factor]) -> Sum:
        """Return the simplified product of `coefficient` and `factors`."""
        exponents: dict[Expression, float] = {}
        for base, exponent in factors:
            exponents[base] = exponents.get(base, 0.0) + exponent
        merged = [Factor(base, exponent) for base, exponent in exponents.items() if exponent != 0]

        # exp(a)**p * exp(b)**q = exp(p*a + q*b)
        exponentials = [factor for factor in merged if _is_call(factor.base, ops.EXP)]
        if len(exponentials) > 1 or any(factor.exponent != 1 for factor in exponentials):
            argument = add_sums(
                *(scale_sum(_get_argument(base), exponent) for base, exponent in exponentials)
            )
            other_factors = [factor for factor in merged if factor not in exponentials]
            remainder = self._combine_factors(coefficient, other_factors)
            return self._multiply(remainder, self._apply_exp(argument))

        # Abs(a)**n = a**n for an even n
        for factor in merged:
            if _is_call(factor.base, ops.ABS) and factor.exponent % 2 == 0:
                other_factors = [other for other in merged if other != factor]
                remainder = self._combine_factors(coefficient, other_factors)
                power = self._apply_power(_get_argument(factor.base), factor.exponent)
                return self._multiply(remainder, power)

        if len(merged) == 1 and merged[0].exponent == 1 and isinstance(merged[0].base, Sum):
            return scale_sum(merged[0].base, coefficient)
        merged.sort(key=lambda factor: factor.base if isinstance(factor.base, int) else math.inf)
        return add_sums(Sum((Term(coefficient, tuple(merged)),)))

    def _multiply(self, left: Sum, right: Sum) -> Sum:
        left_term, right_term = self._convert_to_term(left), self._convert_to_term(right)
        return self._combine_factors(
            left_term.coefficient * right_term.coefficient, left_term.factors + right_term.factors
        )

    def _apply_power(self, argument: Sum, exponent: float) -> Sum:
        if exponent == 1:
            return argument
        coefficient, factors = self._convert_to_term(argument)
        if exponent % 1 != 0:
            coefficient = abs(coefficient)
            factors = tuple(map(self._make_non_negative, factors))
        raised_factors = [Factor(factor.base, factor.exponent * exponent) for factor in factors]
        return self._combine_factors(coefficient**exponent, raised_factors)

    def _make_non_negative(self, factor: Factor) -> Factor:
        """Return the absolute value of `factor`, without `Abs` where its sign is known."""
        base, exponent = factor
        low, high = self.sign_intervals.compute_bounds(make_multiple(base))
        is_non_negative_call = isinstance(base, Call) and base.opcode in (ops.EXP, ops.ABS, ops.POW)
        if low >= 0 or exponent % 1 != 0 or is_non_negative_call:
            return factor
        if not isinstance(base, Sum):
            return Factor(Call(ops.ABS, (make_multiple(base),)), exponent)
        if high <= 0:
            negated_terms = (Term(-coefficient, factors) for coefficient, factors in base.terms)
            return Factor(Sum(tuple(negated_terms)), exponent)
        return Factor(Call(ops.ABS, (base,)), exponent)

    def _apply_abs(self, argument: Sum) -> Sum:
        coefficient, factors = self._convert_to_term(argument)
        return self._combine_factors(abs(coefficient), list(map(self._make_non_negative, factors)))

    def _apply_exp(self, argument: Sum) -> Sum:
        """Rewrite exp(c + p*log(a) + b) as exp(c) * a**p * exp(b)."""
        # A large constant stays in the argument, where it cancels a column's offset. It must be an
        # integer, or sympy would move it out and overflow.
        constant = argument.constant_term
        retained = float(round(constant)) if abs(constant) > _MAX_EXTRACTED_EXPONENT else 0.0
        product = make_constant(math.exp(constant - retained))
        remaining_terms = []
        for term in argument.terms:
            if _is_logarithm_term(term):
                power = self._apply_power(_get_argument(term.factors[0].base), term.coefficient)
                product = self._multiply(product, power)
            elif term.factors:
                remaining_terms.append(term)
        remainder = add_sums(Sum(tuple(remaining_terms)), make_constant(retained))
        if not remainder.terms:
            return product
        return self._multiply(product, make_multiple(Call(ops.EXP, (remainder,))))

    def _apply_log(self, argument: Sum) -> Sum:
        """Rewrite log(c * exp(a) * b**p) as log(c) + a + p*log(b)."""
        coefficient, factors = self._convert_to_term(argument)
        if coefficient == 0:
            raise ZeroDivisionError("logarithm of zero")
        summands = [make_constant(math.log(abs(coefficient)))]
        remaining_factors = []
        for factor in map(self._make_non_negative, factors):
            if _is_call(factor.base, ops.EXP):
                summands.append(scale_sum(_get_argument(factor.base), factor.exponent))
            else:
                remaining_factors.append(factor)
        if remaining_factors:
            multiplier = remaining_factors[0].exponent
            remainder = self._combine_factors(
                1.0, [Factor(base, exponent / multiplier) for base, exponent in remaining_factors]
            )
            summands.append(make_multiple(Call(ops.LOG, (remainder,)), multiplier))
        return add_sums(*summands)

    def _reduce_phase(self, opcode: int, argument: Sum) -> Sum:
        """Return a sine or cosine with the smallest phase, so that k*pi/2 can be rounded to 0."""
        phase = argument.constant_term
        # A shift by an odd number of quarter periods exchanges sin and cos, so it needs both.
        step = 1 if self.function_set.can_exchange(ops.SIN, ops.COS) else 2
        quarter_count = 0
        if abs(phase) < _MAX_REDUCED_PHASE:
            quarter_count = step * round(phase / (step * math.pi / 2))
        angle = add_sums(argument, make_constant(-quarter_count * math.pi / 2))
        # sin(x + k*pi/2) is sin(x), cos(x), -sin(x) and -cos(x) for k = 0, 1, 2 and 3.
        quadrant = (quarter_count + (1 if opcode == ops.COS else 0)) % 4
        reduced_opcode = ops.SIN if quadrant % 2 == 0 else ops.COS
        return make_multiple(Call(reduced_opcode, (angle,)), 1.0 if quadrant < 2 else -1.0)


def _is_constant(expression: Sum) -> bool:
    return not any(term.factors for term in expression.terms)


def _is_call(expression: Expression, opcode: int) -> bool:
    return isinstance(expression, Call) and expression.opcode == opcode


def _is_logarithm_term(term: Term) -> bool:
    """Return whether `term` has the form c*log(a)."""
    if len(term.factors) != 1:
        return False
    base, exponent = term.factors[0]
    return exponent == 1 and _is_call(base, ops.LOG)


def _get_argument(call: Expression) -> Sum:
    assert isinstance(call, Call)
    return call.arguments[0]
