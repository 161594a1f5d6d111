"""The values of genes on a logarithmic scale.

They are rounded to 12 significant digits, so that an encoded value decodes to itself.
"""

import math

import numpy as np

from skerry.shared.population import Array

_DIGIT_COUNT = 12
_EXACT_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])
_MAX_ROUNDING_DISTANCE = 0.49


def decode_logarithm(gene: float) -> float:
    return float(f"{math.exp(gene):.{_DIGIT_COUNT}g}")


def decode_logarithms(genes: Array) -> Array:
    """Return exactly `decode_logarithm` of each of the (n,) `genes`, and faster if n is large."""
    values = np.exp(genes)
    exponents = _DIGIT_COUNT - 1 - np.floor(np.log10(values)).astype(int)
    scales = _EXACT_POWERS_OF_TEN.take(exponents, mode="clip")
    scaled_values = values * scales
    digits = np.rint(scaled_values)
    # A quotient of two exact numbers is correctly rounded, like a number that is parsed from text.
    is_exact = (exponents >= 0) & (exponents < len(_EXACT_POWERS_OF_TEN))
    is_exact &= np.abs(scaled_values - digits) < _MAX_ROUNDING_DISTANCE
    decoded: Array = digits / scales
    decoded[~is_exact] = list(map(decode_logarithm, genes[~is_exact].tolist()))
    return decoded
