"""The benchmarks' test of whether a formula is a known law."""

import numpy as np
import pytest
import sympy

from benchmarks.law_recovery import is_recovered

INPUTS = np.random.default_rng(0).uniform([1, 1, 3], [2, 2, 9], (100, 3))
LORENTZ = "x0/sqrt(1 - x1**2/x2**2)"


@pytest.mark.parametrize(
    ("formula", "law", "expected"),
    [
        ("0.0797*x0/x1**2", "x0/(4*pi*x1**2)", True),
        ("x0*x2/sqrt(Abs(1.01*x2**2 - x1**2))", LORENTZ, True),
        ("x0/(0.37*x0 + 0.13)", "27*x0/(10*x0 + 17/5)", True),
        ("0.5 - 0.5*cos(12.57*x0/x1)", "sin(2*pi*x0/x1)**2", True),
        ("sqrt(Abs(x0**2 - 2*x0*x1 + x1**2 + x2**2))", "sqrt((x0 - x1)**2 + x2**2)", True),
        ("0.0797*x0/x1**2 + 0.001", "x0/(4*pi*x1**2)", False),
        ("x0*x1*exp(0.01*x1)", "x0*x1", False),
        ("x0*exp(0.5*x1**2/x2**2)", LORENTZ, False),
        ("3", "x0", False),
    ],
)
def test_is_recovered_accepts_only_other_constants(formula, law, expected):
    assert is_recovered(formula, sympy.sympify(law), INPUTS) is expected
