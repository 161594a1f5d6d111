"""The statistics that a summary row may hold, and their comparison with rounded values."""

from typing import NamedTuple

import numpy as np

from skerry.shared.population import Array


class Statistic(NamedTuple):
    """A statistic that a summary row may hold.

    Attributes:
        name: The name in messages.
        label_pattern: Labels that corroborate a match of the numbers.
        prior_bits: The log odds that a summary row holds this statistic, relative to the mean.
    """

    name: str
    label_pattern: str
    prior_bits: float


_PERCENTILES = (1, 2.5, 5, 10, 25, 75, 90, 95, 97.5, 99)
_STD = Statistic("standard deviation", r"sd|std|st\.? ?dev|standard deviation", -3)
_VARIANCE = Statistic("variance", r"var|variance", -5)
_COUNT = Statistic("count", r"n|count", -3)
STATISTICS = (
    Statistic("sum", r"(sub-?)?totals?|sum|summe|gesamt|somme|suma|totale", 3),
    Statistic("mean", r"mean|average|avg|mittelwert|moyenne|media|promedio", 0),
    _STD,  # of the sample
    _STD,  # of the population
    _VARIANCE,
    _VARIANCE,
    Statistic("standard error", r"se|sem|standard error", -5),
    Statistic("median", r"median|50%", -3),
    *(Statistic("percentile", r"q[13]|p\d\d?|[\d.]+%|quartile", -5) for _ in _PERCENTILES),
    Statistic("minimum", r"min|minimum", -3),
    Statistic("maximum", r"max|maximum", -3),
    Statistic("range", r"range", -5),
    _COUNT,  # of the values
    _COUNT,  # of the rows
)
SUM, MEAN, MINIMUM, MAXIMUM = 0, 1, -5, -4
"""Indices into STATISTICS."""
_EXACT_STATISTIC_COUNT = 5
"""The last STATISTICS, which rounding of the data does not displace."""
_QUANTILES = np.array([50, *_PERCENTILES]) / 100


def compute_statistics(sorted_columns: list[Array], row_count: int) -> Array:
    """Compute STATISTICS for each column.

    sorted_columns: each column's values in ascending order, without NaN
    returns:        (n_statistics, n_columns), NaN where undefined
    """
    result = np.full((len(STATISTICS), len(sorted_columns)), np.nan)
    for index, column in enumerate(sorted_columns):
        if count := len(column):
            total = column.sum()
            deviations = column - total / count
            variances = np.square(deviations).sum() / np.array([count - 1, count])
            ranks = _QUANTILES * (count - 1)
            lower, upper = column[ranks.astype(int)], column[np.ceil(ranks).astype(int)]
            result[:, index] = (
                total,
                total / count,
                *np.sqrt(variances),
                *variances,
                np.sqrt(variances[0] / count),
                *(lower + (upper - lower) * (ranks % 1)),
                column[0],
                column[-1],
                column[-1] - column[0],
                count,
                row_count,
            )
    return result


def compute_tolerances(resolutions: Array, row_count: int) -> Array:
    """Bound the error of each statistic if it was computed before the data were rounded.

    resolutions: (n_columns,)
    returns:     (n_statistics, n_columns), about three standard deviations of that error
    """
    factors = np.full(len(STATISTICS), row_count**-0.5)
    factors[SUM] = row_count**0.5
    factors[-_EXACT_STATISTIC_COUNT:] = 0
    return np.outer(factors, resolutions)


def compute_resolutions(values: Array) -> Array:
    """Return the unit of each value's last significant digit, such as 0.01 for 3.14."""
    steps = _compute_magnitudes(values)[..., None] / 10.0 ** np.arange(12)
    is_multiple = _is_multiple(values[..., None], steps)
    steps = np.where(is_multiple, steps, steps[..., -1:]).max(axis=-1)
    resolutions: Array = np.minimum(steps, _compute_max_resolutions(values))
    return resolutions


def is_rounding_of(values: Array, exact: Array, tolerance: Array | float) -> Array:
    """Return where a number within `tolerance` of `exact` rounds to `values`."""
    excess = np.abs(values - exact) - tolerance - 1e-6 * np.abs(values)  # float32's precision
    steps = 10 ** np.ceil(np.log10(2 * excess))
    is_rounded = (steps <= _compute_max_resolutions(values)) & _is_multiple(values, steps)
    matches: Array = (excess <= 0) | is_rounded
    return matches


def _compute_magnitudes(values: Array) -> Array:
    magnitudes: Array = 10 ** np.floor(np.log10(np.abs(np.where(values == 0, 1, values))))
    return magnitudes


def _compute_max_resolutions(values: Array) -> Array:
    """Return the coarsest plausible rounding: to an integer, or to two significant digits."""
    resolutions: Array = np.maximum(1, _compute_magnitudes(values) / 10)
    return resolutions


def _is_multiple(values: Array, steps: Array) -> Array:
    quotients = values / steps
    is_multiple: Array = np.abs(quotients - np.rint(quotients)) <= 1e-14 * np.abs(quotients)
    return is_multiple
