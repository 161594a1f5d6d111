"""Products of powers of columns."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from skerry.regression.postprocessing.expressions import Expression, Factor
from skerry.shared.population import Array

Monomial = tuple[Factor, ...]

_MAX_DENOMINATOR = 1000


@dataclass(frozen=True)
class Coordinates:
    """The form `target = prefactor * f(groups)` of the formulas of one search."""

    prefactor: Monomial
    groups: tuple[Monomial, ...]


def merge_factors(factors: Iterable[Factor]) -> Monomial:
    """Add the exponents of equal bases, omit those that cancel, and put the columns first."""
    exponents: dict[Expression, float] = {}
    for base, exponent in factors:
        exponents[base] = exponents.get(base, 0.0) + exponent
    merged = [Factor(base, _remove_roundoff(exponent)) for base, exponent in exponents.items()]
    merged.sort(key=lambda factor: factor.base if isinstance(factor.base, int) else np.inf)
    return tuple(factor for factor in merged if factor.exponent)


def raise_monomial(monomial: Monomial, power: float) -> Monomial:
    return merge_factors(Factor(base, exponent * power) for base, exponent in monomial)


def list_powers(monomial: Iterable[Factor]) -> list[tuple[int, float]]:
    """Return the index and exponent of each column."""
    return [(base, exponent) for base, exponent in monomial if isinstance(base, int)]


@np.errstate(all="ignore")
def evaluate_monomial(monomial: Monomial, columns: Array) -> Array:
    """Evaluate it on `columns`, (n_columns, n_rows). Return (n_rows,)."""
    values = np.ones(columns.shape[1])
    for column, exponent in list_powers(monomial):
        values *= columns[column] ** exponent
    return values


@functools.lru_cache(maxsize=4096)
def convert_to_fraction(exponent: float) -> Fraction:
    return Fraction(exponent).limit_denominator(_MAX_DENOMINATOR)


def _remove_roundoff(exponent: float) -> float:
    rounded = float(convert_to_fraction(exponent))
    return rounded if abs(rounded - exponent) < 1e-10 else exponent
