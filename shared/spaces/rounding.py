"""Recognizing a genome whose real genes were rounded, as by an instrument or in a text file."""

from decimal import Decimal

import numpy as np

from skerry.shared.population import Array
from skerry.shared.spaces.base import Space
from skerry.shared.spaces.numeric import MIN_RANGE, Reals

MAX_ROUNDING = 0.01
"""The largest change that counts as rounding, as a fraction of the gene's range."""
_RELATIVE_TOLERANCE = 2.0**-23
"""Allows for a value that was stored as a float32, or parsed inexactly."""


def find_unrounded(space: Space, genome: Array, candidates: list[Array]) -> int | None:
    """Return the index of the nearest encoded candidate that rounds to `genome`, or None."""
    if not (candidates and isinstance(space, Reals)):
        return None
    quantized_candidates = space.quantize_genes(np.array(candidates))
    differences = np.abs(quantized_candidates - space.quantize_genes(genome[None]))
    distances = (differences / np.maximum(space.high - space.low, MIN_RANGE)).max(axis=1)
    for index in distances.argsort(kind="stable").tolist():
        if distances[index] > MAX_ROUNDING:
            break
        exact_values = _decode_as_floats(space, candidates[index])
        if all(map(_is_rounding_of, _decode_as_floats(space, genome), exact_values)):
            return int(index)
    return None


def _decode_as_floats(space: Reals, genome: Array) -> list[float]:
    # The cache key of these spaces consists of the decoded values as float64.
    values: list[float] = np.frombuffer(space.get_cache_key(genome)).tolist()
    return values


def _is_rounding_of(rounded: float, exact: float) -> bool:
    if exact.is_integer() and abs(exact) < 2**53:  # an integer, or the index of a choice
        return exact == rounded
    last_digit_unit = 10.0 ** int(Decimal(repr(rounded)).normalize().as_tuple().exponent)
    return abs(exact - rounded) <= last_digit_unit / 2 + _RELATIVE_TOLERANCE * abs(exact)
