"""With NUMBA_DISABLE_JIT=1, kernels run as Python and give the results of compiled ones."""

import os

import skerry as sk

RUNS = """[
    sk.maximize(lambda x: x.sum(), sk.Bits(70), **options),
    sk.minimize(lambda x: x @ x, sk.Integers(-9, 9, 5), algorithm=sk.DE(), **options),
    sk.minimize(lambda x: x @ x, sk.Reals(-9, 9, 5), algorithm=sk.GA(), **options),
    sk.minimize(lambda x: x[0], sk.Permutation(9), algorithm=sk.GA(), **options),
    sk.maximize(lambda p: p(3), sk.Trees({"add": lambda a, b: a + b}, ["x"]), **options),
]"""
OPTIONS = {"seed": 1, "workers": 0, "evaluations": 60}


def test_disabled_jit_gives_compiled_results_and_rejects_regression(run_script):
    script = f"""
import skerry as sk

options = {OPTIONS}
print([result.population.fitness.tolist() for result in {RUNS}])
try:
    from skerry.regression.search.problem import RegressionProblem

    RegressionProblem(*[None] * 5)
except sk.SkerryError as error:
    print(error)
"""
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "error::RuntimeWarning"}
    fitness, error = run_script(script, env=environment).stdout.splitlines()
    compiled = eval(RUNS, {"sk": sk, "options": OPTIONS})
    assert fitness == str([result.population.fitness.tolist() for result in compiled])
    assert error == "Symbolic regression needs numba's compiler; unset NUMBA_DISABLE_JIT"
