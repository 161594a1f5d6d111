"""A small run with cached kernels imports no slow module that it does not use."""

UNUSED_MODULES = {
    "filelock",
    "numba.np.arraymath",
    "pandas",
    "ray",
    "rich",
    "scipy.linalg",
    "skerry.coordinator.algorithms.genetic",
    "skerry.coordinator.algorithms.surrogate_assisted",
}
SMALL_RUN_SCRIPT = """
import sys, numpy as np, skerry as sk
from skerry.regression.search.algorithm import _assign_fronts

sk.minimize(lambda x: x @ x, sk.Reals(-5, 5, 10), generations=5, seed=0)
sk.minimize(lambda x: x @ x, sk.Reals(-5, 5, 10), generations=1, seed=0, algorithm=sk.LSHADE())
# This kernel links a function of numba.np.arraymath.
_assign_fronts(np.zeros(1), np.ones(1, np.int32), np.empty(1, np.int64), np.empty(1, np.int64))
print(*sys.modules)
"""
REGRESSION_SCRIPT = """
import sys
import skerry.regression.commands.prediction
print(*sys.modules)
import skerry.regression.commands.fit
print(*sys.modules)
"""


def test_small_run_imports_no_unused_slow_module(run_script):
    run_script(SMALL_RUN_SCRIPT)  # fills the kernel cache
    assert UNUSED_MODULES & set(run_script(SMALL_RUN_SCRIPT).stdout.split()) == set()


def test_regression_commands_import_no_unused_slow_module(run_script):
    predict_modules, fit_modules = map(str.split, run_script(REGRESSION_SCRIPT).stdout.splitlines())
    assert "numba" not in predict_modules
    assert {"bs4", "openpyxl", "sklearn", "sympy"} & set(fit_modules) == set()
