"""The names that a formula's text must quote."""

import sympy

from skerry.regression.postprocessing.reserved_names import read_sympy_names


def test_read_sympy_names_equals_exported_names():
    assert read_sympy_names() == sympy.__all__
