"""The bounds of functions over intervals, from which the table of built-in functions is composed.

The rules have no branches, so that they can be compiled by tracing; see `tracing.py`. A bound that
is infinite or NaN rejects the arguments.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skerry.shared.population import Array

MAX_ANGLE = 300.0
"""With a larger argument, a sine or cosine acts as a noise source that can only overfit."""
_MIN_DIVISOR = sys.float_info.min
"""The reciprocal of a subnormal number can be infinite, and its product with zero is then NaN."""


class Interval(NamedTuple):
    """The bounds of one argument, or of the result. Both are float64 scalars."""

    low: Array
    high: Array


IntervalRule = Callable[..., Interval]
"""Maps the interval of each argument to that of the result."""


def make_increasing_rule(function: Callable[..., Array]) -> IntervalRule:
    """Return the rule of a function that does not decrease with any argument."""

    def compute_bounds(*arguments: Interval) -> Interval:
        lows, highs = zip(*arguments, strict=True)
        return Interval(function(*lows), function(*highs))

    return compute_bounds


def make_magnitude_rule(function: Callable[[Array], Array]) -> IntervalRule:
    """Return the rule of `function(abs(x))`, for an increasing function."""
    return lambda x: make_increasing_rule(function)(bound_magnitude(x))


def bound_magnitude(x: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(-x.low, x.high))


def bound_corners(function: Callable[[Array, Array], Array], x: Interval, y: Interval) -> Interval:
    """Bound a function that is monotonic in each argument while the other is fixed."""
    corners = [function(first, second) for first in x for second in y]
    return Interval(functools.reduce(np.minimum, corners), functools.reduce(np.maximum, corners))


def bound_quotient(x: Interval, y: Interval) -> Interval:
    bounds = bound_corners(np.multiply, x, Interval(1 / y.high, 1 / y.low))
    return _reject_if(bound_magnitude(y).low < _MIN_DIVISOR, bounds)


def bound_power(x: Interval, y: Interval) -> Interval:
    """Bound |x|**y. A base that can be zero requires a positive exponent."""
    base = bound_magnitude(x)
    return _reject_if((base.low <= 0) & (y.low <= 0), bound_corners(np.power, base, y))


def bound_cosine(x: Interval, shift: float = 0.0) -> Interval:
    """Bound cos(x - shift)."""
    start, end = x.low - shift, x.high - shift
    start_value, end_value = np.cos(start), np.cos(end)
    has_minimum = np.ceil(start / math.tau - 0.5) <= end / math.tau - 0.5
    has_maximum = np.ceil(start / math.tau) <= end / math.tau
    bounds = Interval(
        np.where(has_minimum, -1, np.minimum(start_value, end_value)),
        np.where(has_maximum, 1, np.maximum(start_value, end_value)),
    )
    return _reject_if(bound_magnitude(x).high > MAX_ANGLE, bounds)


def _reject_if(condition: Array, bounds: Interval) -> Interval:
    return Interval(np.where(condition, -np.inf, bounds.low), bounds.high)
