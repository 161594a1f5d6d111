"""Recognition of a number as a simple fraction, or a fraction of a constant such as pi."""

import math
from fractions import Fraction
from typing import NamedTuple

_IRRATIONALS = {
    "": 1.0,
    "pi": math.pi,
    "pi**2": math.pi**2,
    "sqrt(2)": math.sqrt(2),
    "sqrt(pi)": math.sqrt(math.pi),
    "sqrt(2*pi)": math.sqrt(math.tau),
}
_MAX_DENOMINATOR = 64
_IRRATIONAL_COMPLEXITY = 8
_MAX_COINCIDENCE_PROBABILITY = 5e-4


class ClosedForm(NamedTuple):
    """The number `fraction * irrational**exponent`.

    Attributes:
        fraction: The rational factor.
        irrational: The text of the irrational factor, or "" if there is none.
        exponent: 1 or -1.
    """

    fraction: Fraction
    irrational: str
    exponent: int

    @property
    def value(self) -> float:
        numerator, denominator = self.fraction.as_integer_ratio()
        return numerator * _IRRATIONALS[self.irrational] ** self.exponent / denominator


def find_closed_form(value: float, relative_tolerance: float) -> ClosedForm | None:
    """Return a closed form of `value` that is too simple to match by coincidence, if any."""
    for name, irrational in _IRRATIONALS.items():
        exponents = (1, -1) if name else (1,)
        for exponent in exponents:
            ratio = value / irrational**exponent
            if not 0.01 < abs(ratio) < 100:
                continue
            fraction = Fraction(ratio).limit_denominator(_MAX_DENOMINATOR)
            complexity = abs(fraction.numerator) * fraction.denominator
            if name:
                complexity *= _IRRATIONAL_COMPLEXITY
            is_match = abs(ratio - fraction) <= relative_tolerance * abs(ratio)
            if is_match and complexity * relative_tolerance < _MAX_COINCIDENCE_PROBABILITY:
                return ClosedForm(fraction=fraction, irrational=name, exponent=exponent)
    return None
