import json
import subprocess

import numpy as np
import pytest

import skerry as sk
from skerry.problems.mkp.reader import MKPInstance
from skerry.problems.mkp.solver import solve_mknap


def test_mknap_command_finds_optimum_of_selected_problem(skerry_executable, write_file):
    rng = np.random.default_rng(0)
    values = rng.integers(1, 99, 14) / 2
    weights = rng.integers(0, 50, (3, 14))
    capacities = weights.sum(axis=1) // 3
    numbers = " ".join(map(str, [*values, *weights.flat, *capacities]))
    file = write_file("two.txt", f"2\n1 1 0 5 1 1\n14 3 0\n{numbers}")
    command = [skerry_executable, "solve", "mknap", file, "--json", "--generations", "20"]

    stderr = subprocess.run(command, capture_output=True).stderr
    assert b"--index: expected a problem index from 0 to 1" in stderr

    output = json.loads(subprocess.check_output([*command, "--index", "1"]))
    subsets = np.arange(2**14)[:, None] >> np.arange(14) & 1
    is_feasible = (subsets @ weights.T <= capacities).all(axis=1)
    optimum = (subsets @ values)[is_feasible].max()
    selected = np.array(output["items"]) - 1
    assert output["value"] == values[selected].sum() == optimum <= output["bound"]
    assert (weights[:, selected].sum(axis=1) <= capacities).all()


def test_solve_mknap_rejects_weights_that_overflow_int64():
    instance = MKPInstance(
        values=np.ones(2), weights=np.array([[1e-12, 1e12]]), capacities=np.ones(1)
    )
    with pytest.raises(sk.InputError, match=r"less than 2\*\*62, got 1.00e\+24"):
        solve_mknap(instance)
