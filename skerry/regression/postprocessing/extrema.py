"""Removal of the redundant coefficient around a minimum or maximum: c*max(a, b) = max(c*a, c*b)."""

import math

from skerry.regression.postprocessing.expressions import Call, Factor, Sum, Term
from skerry.regression.search import opcodes as ops

_MAX_RELATIVE_DIFFERENCE = 0.1
"""Coefficients that are farther apart are unlikely to be rounded to the same number."""


def rescale_extrema(term: Term) -> Term:
    """Move a positive factor into or out of each minimum and maximum among the term's factors.

    One coefficient becomes ±1. It is the one that brings the most others close to ±1 too.
    """
    coefficient, factors = term.coefficient, list(term.factors)
    for index, (base, exponent) in enumerate(term.factors):
        if not (isinstance(base, Call) and base.opcode in (ops.MIN, ops.MAX)):
            continue
        inner_terms = [inner for argument in base.arguments for inner in argument.terms]
        # A category constant absorbs its term's coefficient, so that one cannot become ±1.
        scales = [
            abs(inner.coefficient)
            for inner in inner_terms
            if inner.factors and not inner.category_constants
        ]
        can_absorb = exponent == 1 and not term.category_constants
        if can_absorb:
            scales.append(1 / abs(coefficient))
        scale = _select_scale(scales)
        arguments = tuple(_divide_sum(argument, scale) for argument in base.arguments)
        factors[index] = Factor(Call(base.opcode, arguments), exponent)
        is_absorbed = can_absorb and scale == scales[-1]
        coefficient = (
            math.copysign(1, coefficient) if is_absorbed else coefficient * scale**exponent
        )
    return Term(coefficient, tuple(factors))


def _divide_sum(expression: Sum, divisor: float) -> Sum:
    """Divide exactly: `scale_sum` with the reciprocal may turn `divisor` into 1 - 2**-53."""
    return Sum(tuple(Term(value / divisor, factors) for value, factors in expression.terms))


def _select_scale(scales: list[float]) -> float:
    """Return the element that has the most neighbors. Of those, prefer 1, which changes nothing."""

    def count_neighbors(scale: float) -> int:
        return sum(abs(other - scale) < _MAX_RELATIVE_DIFFERENCE * scale for other in scales)

    return max(scales, key=lambda scale: (count_neighbors(scale), scale == 1), default=1.0)
