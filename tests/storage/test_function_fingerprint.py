"""Changes to a fitness function that a resume rejects, and changes that it accepts."""

import importlib
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import skerry as sk

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

SPACE = {"material": sk.Choice(["steel", "wood", "glass"]), "x": sk.Real(0, 1)}
HEADER = """
import argparse, dataclasses, functools, itertools, json, os, subprocess, sys, tempfile, time
from pathlib import Path
import numba, numpy as np, pandas as pd
import skerry as sk

def get_price(design, glass_price):
    time.sleep(0.0012)
    return {"steel": 1, "wood": 2, "glass": glass_price}[design["material"]] + design["x"]
"""

# NUMBER is 8 in the first run and 9 on resume. It affects only glass, which is never optimal.
CHANGED_PROGRAMS = {
    "literal": "fitness = lambda d: get_price(d, NUMBER)",
    "global": "PRICE = NUMBER\nfitness = lambda d: get_price(d, PRICE)",
    "closure": "fitness = (lambda price: lambda d: get_price(d, price))(NUMBER)",
    "default": "def fitness(d, price=NUMBER):\n    return get_price(d, price)",
    "partial": "fitness = functools.partial(get_price, glass_price=NUMBER)",
    "array": "A = np.full(9999, 8.0); A[-1] = NUMBER\nfitness = lambda d: get_price(d, A[-1])",
    "dataframe": "T = pd.DataFrame({'p': [NUMBER]})\nfitness = lambda d: get_price(d, T.p[0])",
    "namespace": "A = argparse.Namespace(p=NUMBER)\nfitness = lambda d: get_price(d, A.p)",
    "cached": "f = functools.cache(lambda: NUMBER)\nfitness = lambda d: get_price(d, f())",
    "library_to_user_function": (
        "f = np.abs if NUMBER == 8 else lambda price: 9\nfitness = lambda d: get_price(d, f(8))"
    ),
    "unmodified_column": """
T = pd.DataFrame({"price": [NUMBER]})
def fitness(d):
    T["total"] = T["price"] + d["x"]
    return get_price(d, T["price"][0])""",
    "unmodified_parameter": """
from sklearn.linear_model import Ridge
MODEL = Ridge(max_iter=NUMBER)
fitness = lambda d: get_price(d, MODEL.set_params(alpha=d["x"]).max_iter)""",
    "unmodified_key": """
SETTINGS = {"price": NUMBER}
def fitness(d):
    SETTINGS.update(d)
    return get_price(d, SETTINGS["price"])""",
    "compiled": "f = numba.njit(lambda: NUMBER)\nfitness = lambda d: get_price(d, f())",
    "inside_library_object": (
        "P = NUMBER\nf = np.vectorize(lambda _: P)\nfitness = lambda d: get_price(d, f(0))"
    ),
    "property": """
class Model:
    price = property(lambda self: NUMBER)
    def __call__(self, d):
        return get_price(d, self.price)
fitness = Model()""",
    "class": """
class fitness:
    def __init__(self):
        self.price = NUMBER
    def __call__(self, d):
        return get_price(d, self.price)""",
    "failure_region": """
LIMIT = NUMBER / 10
def fitness(d):
    if d["x"] > LIMIT:
        raise ValueError
    return get_price(d, 8)""",
    "environment": """
os.environ["GLASS_PRICE"] = "NUMBER"
fitness = lambda d: get_price(d, float(os.environ["GLASS_PRICE"]))""",
    "imported_in_call": """
Path("prices.py").write_text("GLASS = NUMBER")
def fitness(d):
    import prices
    return get_price(d, prices.GLASS)""",
    "computed_file_name": """
Path("glass.dat").write_text("NUMBER")
fitness = lambda d: get_price(d, np.loadtxt("ssalg"[::-1] + ".dat"))""",
    "lazily_read_file": """
Path("glass.dat").write_text("NUMBER")
PRICES = []
def fitness(d):
    if not PRICES:
        PRICES.append(np.loadtxt("ssalg"[::-1] + ".dat"))
    return get_price(d, PRICES[0])""",
    "file_of_subprocess": """
Path("glass.dat").write_text("NUMBER")
fitness = lambda d: get_price(d, int(subprocess.check_output("cat glass.dat", shell=True)))""",
    "data_of_command": """
Path("data").mkdir(exist_ok=True)
Path("data/glass").write_text("NUMBER")
Path("run.sh").write_text(f"D={os.getcwd()}/data\\n[ $1 = glass ] && cat $D/glass || echo 1")
fitness = sk.Command(["sh", "run.sh", "{{material}}"])""",
}

UNCHANGED_PROGRAMS = {
    "layout": """
def fitness(d):
    '''Version NUMBER.'''
    # NUMBER
    priceNUMBER = get_price(d, 8)"""
    + "\n" * 3
    + "    return priceNUMBER",
    "unused_setting": """
CONFIG = {"price": 8, "evaluations": NUMBER}
fitness = lambda d: get_price(d, CONFIG["price"])""",
    "counter": """
count, calls = NUMBER, [0] * NUMBER
def fitness(d):
    global count
    count += 1
    calls.append(count)
    return get_price(d, 8)""",
    "progress_output": """
START, VERBOSE = time.time(), NUMBER > 8
def fitness(d):
    if VERBOSE:
        print(time.time() - START)
    return get_price(d, 8)""",
    "outage_flag": """
IS_DOWN = NUMBER > 99
FAILING_CALL, counter = 1000 * NUMBER, itertools.count()
def fitness(d):
    if IS_DOWN or next(counter) == FAILING_CALL:
        raise OSError
    return get_price(d, 8)""",
    "temporary_directory": """
WORK = os.path.relpath(tempfile.mkdtemp(dir="."))
def fitness(d):
    Path(WORK, "x").write_text(str(get_price(d, 8)))
    return float(Path(WORK, "x").read_text())""",
    "start_time_and_output_name": """
START, OUTPUT = time.time(), "outputNUMBER.npy"
def fitness(d):
    np.save(OUTPUT, d["x"])
    return {"fitness": get_price(d, 8), "elapsed": time.time() - START}""",
    "temporary_and_log_files": """
def fitness(d):
    subprocess.run(f"echo {get_price(d, 8)} | tee -a calls.log > out.txt", shell=True)
    return float(Path("out.txt").read_text())
Path("calls.log").touch()""",
    "training_noise": """
RNG = np.random.default_rng()
fitness = lambda d: get_price(d, 8) + RNG.normal(0, 0.05)""",
    "command_comment": """
Path("case").mkdir(exist_ok=True)
Path("case/run.sh").write_text("# version NUMBER\\necho $1\\n")
fitness = sk.Command(["sh", "run.sh", "{{x}}"], folder="case")""",
}


@pytest.fixture
def run_program(monkeypatch):
    """Return a function that imports `fitness` from a version of a program, and runs it."""
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("GLASS_PRICE", "")

    def run_version(program, number, **options):
        name = f"model_{number}"
        Path(f"{name}.py").write_text(HEADER + program.replace("NUMBER", str(number)))
        importlib.invalidate_caches()
        try:
            return run_search(importlib.import_module(name).fitness, **options)
        finally:
            del sys.modules[name]
            sys.modules.pop("prices", None)

    return run_version


def run_search(fitness, space=SPACE, **options):
    defaults = {"algorithm": sk.DE(), "evaluations": 30, "seed": 1, "workers": 0, "store": "run.db"}
    return sk.minimize(fitness, space, **defaults | options)


@pytest.mark.parametrize("name", CHANGED_PROGRAMS)
def test_resume_rejects_change_that_affects_part_of_space(run_program, name):
    run_program(CHANGED_PROGRAMS[name], 8)
    with pytest.raises(sk.InputError, match=r"has changed.*is not the same"):
        run_program(CHANGED_PROGRAMS[name], 9, evaluations=50)
    assert run_program(CHANGED_PROGRAMS[name], 8, evaluations=50).evaluations == 50


@pytest.mark.parametrize("name", UNCHANGED_PROGRAMS)
def test_resume_accepts_change_that_affects_no_fitness(run_program, name):
    run_program(UNCHANGED_PROGRAMS[name], 8)
    assert run_program(UNCHANGED_PROGRAMS[name], 9, evaluations=50).evaluations == 50


def test_fingerprint_includes_file_read_in_timeout_subprocess(run_program):
    run_program(CHANGED_PROGRAMS["computed_file_name"], 8, evaluation_timeout=60)
    with pytest.raises(sk.InputError, match=r"the file glass\.dat"):
        run_program(CHANGED_PROGRAMS["computed_file_name"], 9, evaluations=50)


def test_fingerprint_excludes_estimator_that_fitness_refits():
    from sklearn.linear_model import Ridge

    model, inputs = Ridge(), np.arange(10.0)[:, None]

    def compute_error(design):
        return 1 - model.set_params(alpha=design["x"]).fit(inputs, inputs).score(inputs, inputs)

    run_search(compute_error)
    assert run_search(compute_error, evaluations=50).evaluations == 50


def create_database_fitness():
    """Return a connection, and a fitness that reads from it, which no fingerprint covers."""
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE offsets AS SELECT 0 AS value")

    def compute_fitness(design):
        time.sleep(0.0012)
        return design["x"] + connection.execute("SELECT value FROM offsets").fetchone()[0]

    return connection, compute_fitness


def test_verification_detects_change_outside_fingerprint_and_preserves_store():
    connection, compute_fitness = create_database_fitness()
    stored = run_search(compute_fitness)
    connection.execute("UPDATE offsets SET value = 1")
    with pytest.raises(sk.InputError, match=r"scored 0\.\d+, and now scores 1\."):
        run_search(compute_fitness, evaluations=50)
    assert sk.load("run.db").history == stored.history
    connection.execute("DROP TABLE offsets")
    with pytest.raises(sk.FitnessError, match=r"(?s)now fails.*no such table"):
        run_search(compute_fitness, evaluations=50)
    assert len(sk.export("run.db")) == 30 - stored.reused


def test_resume_rejects_changed_data_of_built_in_problem():
    def solve_knapsack(last_value):
        problem = sk.Knapsack([5, 4, last_value], [1, 1, 9], 2)
        return sk.maximize(problem, problem.space, generations=2, store="run.db")

    solve_knapsack(1)
    assert solve_knapsack(1).best.fitness == 9
    with pytest.raises(sk.InputError, match="has changed"):
        solve_knapsack(2)


def test_resume_rejects_changed_constraint_or_tree_function():
    def run_with(limit, step):
        space = sk.Trees({"increment": lambda a: a + step}, ["x"])
        options = {"algorithm": sk.GP(), "constraints": lambda program: program.size - limit}
        run_search(lambda program: abs(program(0) - 4), space, **options)

    run_with(5, 1)
    for arguments, label in [((6, 1), r"constraints\[0\] > limit"), ((5, 2), "increment")]:
        with pytest.raises(sk.InputError, match=label):
            run_with(*arguments)


def test_store_without_results_accepts_any_change():
    with pytest.raises(sk.FitnessError):
        run_search(lambda x: os.undefined, constraints=lambda design: design["x"] - 0.5)
    result = run_search(sum, sk.Bits(9), algorithm=None, population=12)
    assert (result.evaluations, result.failures, sk.load("run.db").failures) == (30, 0, 0)


def test_retry_failed_removes_cache_hits_from_failure_counts():
    is_down = True

    def compute_fitness(bits):
        time.sleep(0.0012)
        if is_down:
            return np.nan if bits[0] else bits.sum()
        return bits.sum()

    options = {"space": sk.Bits(3), "algorithm": sk.GA(), "evaluations": 60}
    assert run_search(compute_fitness, **options).failures > 4
    is_down = False
    result = run_search(compute_fitness, **options, retry_failed=True, accept_changes=True)
    assert (result.failure_counts, result.failure) == ({}, None)


def test_verification_after_interrupt_uses_earlier_row():
    connection, compute_fitness = create_database_fitness()
    run_search(compute_fitness)
    connection.execute("UPDATE offsets SET value = 1")
    run_search(compute_fitness, evaluations=50, accept_changes=True)
    with sqlite3.connect("run.db") as store:  # simulate a kill during the verification
        store.execute("UPDATE facts SET name = 'verified_rows' WHERE name = 'trusted_after'")
    with pytest.raises(sk.InputError, match="and now scores"):
        run_search(compute_fitness, evaluations=70)


def test_resume_of_copied_project_reads_copied_source(skerry_executable, write_file):
    write_file("a/model.py", "def compute_fitness(x):\n    return x.sum()\n")
    spec = """
        objectives = { cost = "min" }
        space = { type = "bits", size = 30 }
        fitness = { function = "model.py:compute_fitness" }
        """
    write_file("a/spec.toml", spec)
    subprocess.run(
        [skerry_executable, "run", "spec.toml", "--generations=1", "--store=run.db"],
        cwd="a",
        check=True,
    )
    shutil.copytree("a", "b")
    write_file("b/model.py", "def compute_fitness(x):\n    return -x.sum()\n")
    process = subprocess.run(
        [skerry_executable, "resume", "b/run.db"], capture_output=True, text=True
    )
    assert "the code of `fitness` is not the same" in process.stderr
