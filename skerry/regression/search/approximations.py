"""Transcendental functions of float32 vectors, accurate to about 3e-7.

numba's implementations do not vectorize. These use range reduction and Taylor series. They run
only while a kernel is compiled; see `tracing.py`.
"""

import math
from typing import Any, TypeAlias

import numpy as np

_Traced: TypeAlias = Any
"""A `TracedValue`. Its module imports numba, which `skerry predict` does not need."""

# Highest degree first. For the odd functions, the series of f(x) / x in x**2.
_EXP_COEFFICIENTS = tuple(1 / math.factorial(n) for n in range(6, -1, -1))
_SIN_COEFFICIENTS = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(5, -1, -1))
_DOUBLE_ATANH_COEFFICIENTS = tuple(2 / (2 * n + 1) for n in range(4, -1, -1))
_TANH_COEFFICIENTS = (-17 / 315, 2 / 15, -1 / 3, 1.0)
_ATAN_COEFFICIENTS = tuple((-1) ** n / (2 * n + 1) for n in range(7, -1, -1))

# Cody-Waite reduction: a high part has so few bits that its small multiples are exact in float32.
_LN2_HIGH = round(math.log(2) * 512) / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_PI_HIGH = round(math.pi * 64) / 64
_PI_LOW = math.pi - _PI_HIGH

_MAX_EXP_ARGUMENT = 80.0
_MIN_EXP_ARGUMENT = -80.0
_TANH_SERIES_LIMIT = 0.2
"""Below this magnitude, the form with exp loses precision to cancellation."""


def _evaluate_polynomial(x: _Traced, coefficients: tuple[float, ...]) -> _Traced:
    result = coefficients[0]
    for coefficient in coefficients[1:]:
        result = x.fma(result, coefficient)
    return result


def exp(x: _Traced) -> _Traced:
    """Return e**x, with x clipped to [-80, 80]."""
    clipped = np.maximum(_MIN_EXP_ARGUMENT, np.minimum(_MAX_EXP_ARGUMENT, x))
    exponent = np.rint(clipped * (1 / math.log(2)))
    remainder = exponent.fma(-_LN2_LOW, exponent.fma(-_LN2_HIGH, clipped))
    return _evaluate_polynomial(remainder, _EXP_COEFFICIENTS) * exponent.compute_power_of_two()


def log(x: _Traced) -> _Traced:
    """Return log(|x|), for |x| from 1e-37 to 1e37."""
    exponent = (abs(x) * math.sqrt(2)).extract_exponent()
    mantissa = abs(x) * (-exponent).compute_power_of_two()
    ratio = (mantissa - 1) / (mantissa + 1)  # log(mantissa) = 2 * atanh(ratio)
    log_mantissa = ratio * _evaluate_polynomial(ratio * ratio, _DOUBLE_ATANH_COEFFICIENTS)
    return exponent.fma(math.log(2), log_mantissa)


def sin(x: _Traced, phase: float = 0.0) -> _Traced:
    """Return sin(x + phase * pi), for |x| up to about 1,000."""
    half_periods = np.rint(x.fma(1 / math.pi, phase))
    shift = half_periods - phase
    remainder = shift.fma(-_PI_LOW, shift.fma(-_PI_HIGH, x))
    parity = np.rint(half_periods * 0.5).fma(-2, half_periods)
    sign = (parity * parity).fma(-2, 1)
    return remainder * sign * _evaluate_polynomial(remainder * remainder, _SIN_COEFFICIENTS)


def tanh(x: _Traced) -> _Traced:
    series = x * _evaluate_polynomial(x * x, _TANH_COEFFICIENTS)
    return np.where(abs(x) < _TANH_SERIES_LIMIT, series, 1 - 2 / (exp(x + x) + 1))


def atan(x: _Traced) -> _Traced:
    """Return atan(x), by subtracting the nearest multiple of pi/4 from the angle."""
    magnitude = abs(x)
    is_small, is_large = magnitude < math.tan(math.pi / 8), magnitude > math.tan(3 * math.pi / 8)
    numerator = np.where(is_small, magnitude, np.where(is_large, -1, magnitude - 1))
    denominator = np.where(is_small, 1, np.where(is_large, magnitude, magnitude + 1))
    offset = np.where(is_small, 0, np.where(is_large, math.pi / 2, math.pi / 4))
    ratio = numerator / denominator
    angle = ratio * _evaluate_polynomial(ratio * ratio, _ATAN_COEFFICIENTS) + offset
    return np.where(x < 0, -angle, angle)
