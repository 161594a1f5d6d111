"""The commands `run`, `resume`, `show`, `export` and `init`, and errors in specs."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import skerry as sk

SPEC = """
objectives = { ones = "max" }
generations = 3

[space]
type = "bits"
size = 12

[fitness]
function = "model.py:score"
"""


def test_run_with_spec_and_flags_matches_python_call(skerry_executable, write_file):
    model = """
    import os
    from helper import WEIGHTS
    print("imported")
    def score(genome):
        print("evaluated")
        os.write(1, b"from C")
        return genome @ WEIGHTS
    def mutate(genome, rng):
        return genome ^ (rng.random(12) < 0.1)
    """
    write_file("job/helper.py", "WEIGHTS = range(12)")
    write_file("job/model.py", model)
    keys = """
    seed = 1
    islands = { count = 5, every = 2, topology = { 0 = [1] } }
    algorithm.name = "ga"
    algorithm.selection = { name = "Tournament", size = 2 }
    algorithm.crossover = "OnePoint"
    algorithm.mutation = "model.py:mutate"
    """
    flags = ["--json", "--seed", "7", "--islands", "2", "--population", "9", "--workers", "1"]
    output = subprocess.check_output(
        [skerry_executable, "run", write_file("job/spec.toml", keys + SPEC), *flags]
    )
    expected = sk.maximize(
        lambda genome: genome @ range(12),
        sk.Bits(12),
        algorithm=sk.GA(sk.Tournament(2), sk.OnePoint(), lambda x, rng: x ^ (rng.random(12) < 0.1)),
        islands=sk.Islands(2, {0: [1]}, every=2),
        population=9,
        generations=3,
        seed=7,
    )
    timings = {"seconds": 0, "utilisation": 0, "reused": 0}
    assert json.loads(output) | timings == expected.to_dict() | timings


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("generations", "generation", "unknown key 'generation'; did you mean 'generations'?"),
        ("= 3", "= 3 4", "expected TOML: Expected newline or end of document after a statement"),
        ("= 3", '= "3"', "generations: expected an integer of at least 0, got '3'"),
        ("= 3", "= " + "[" * 5000, "a value is nested too deeply"),
        ("= 3", ".a" * 5000 + " = 3", "a key is nested too deeply"),
        ("generations = 3", "islands = 9_999_999_999", "Islands: count: expected an integer"),
        ('objectives = { ones = "max" }', "", "objectives: missing"),
        ('"max"', '"most"', 'objectives: expected from 1 to 30 names, each with "min" or "max"'),
        ('"bits"', '"bit"', "space: unknown type 'bit'; did you mean 'bits'?"),
        ('"bits"', '"reals"', "space: low: missing"),
        ("size = 12", "size = -1", "space: size: expected an integer from 1"),
        ("size = 12", "size = 12\nseed = 1", "space: unknown key 'seed'; it belongs above"),
        ("function", "funtcion", "fitness: unknown key 'funtcion'; did you mean 'function'?"),
        (
            "model.py:score",
            "model.py",
            'fitness: function: expected a reference such as "model.py:score"',
        ),
        ("model.py", "missing.py", "fitness: function: there is no file"),
        (":score", ":scores", "fitness: function: model.py: unknown function 'scores'"),
        ("generations = 3", 'algorithm = "PSO"', "algorithm: unknown name 'PSO'; expected one of"),
        ("generations = 3", "islands = { every = 2 }", "islands: count: missing"),
        (
            "generations = 3",
            'algorithm = { name = "GA", mutation = { name = "BitFlip", rate = 5 } }',
            "algorithm: mutation: rate: expected a number from 0 to 1, got 5",
        ),
    ],
)
def test_run_reports_invalid_spec_field_in_one_line(old, new, message, invoke_command, write_file):
    write_file("model.py", "score = sum")
    spec = write_file("spec.toml", SPEC.replace(old, new))
    invocation = invoke_command("run", spec)
    assert (invocation.exit_code, invocation.stdout) == (2, "")
    assert invocation.stderr.startswith(f"skerry: {spec}: {message}")
    assert invocation.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing.toml", "missing.toml: cannot be read: No such file"),
        ("solve knapsack .", ".: cannot be read: Is a directory"),
        ("solve knapsack any --workers many", 'workers: expected "auto", or an integer'),
        ("run any --seconds -1", "seconds: expected a number above 0"),
    ],
)
def test_command_names_invalid_argument(arguments, message, invoke_command):
    invocation = invoke_command(*arguments.split())
    assert invocation.exit_code == 2
    assert invocation.stderr.startswith(f"skerry: {message}")


def test_run_prints_traceback_of_failing_fitness(invoke_command, write_file):
    write_file("select.py", "def score(genome):\n    return genome.summ()")
    invocation = invoke_command(
        "run", write_file("spec.toml", SPEC.replace("model.py", "select.py"))
    )
    assert invocation.exit_code == 1
    assert 'select.py", line 2, in score' in invocation.stderr


def test_run_prints_traceback_of_failing_callback_and_partial_result(invoke_command, write_file):
    write_file("model.py", "score = sum\ndef observe(result):\n    return 1 / 0")
    invocation = invoke_command(
        "run", write_file("spec.toml", 'callback = "model.py:observe"' + SPEC)
    )
    assert invocation.exit_code == 1
    assert invocation.stderr.count('File "') == 1
    assert invocation.stdout.startswith("best ones")


@pytest.mark.parametrize(
    ("signal_number", "workers"), [(signal.SIGINT, "0"), (signal.SIGTERM, "1")]
)
def test_solve_prints_partial_result_after_signal(
    signal_number, workers, skerry_executable, examples_directory
):
    flags = ["--seconds", "200", "--workers", workers, "--json"]
    command = [skerry_executable, "solve", "knapsack", examples_directory / "knapsack.txt", *flags]
    command = ["env", "--default-signal", *command]  # a background job inherits SIGINT ignored
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if b"best" in line)
        process.send_signal(signal_number)
        result = json.loads(process.communicate()[0])
    assert process.returncode == 75
    assert result["stopped"] == "interrupted"
    assert result["value"] == result["best"]["fitness"] > 0


def test_store_is_extended_shown_and_exported(
    invoke_command, skerry_executable, write_file, tmp_path
):
    model = """
        import time
        def score(bits):
            time.sleep(0.002)
            return {"ones": bits.sum(), "=note": "@evil", "sizes": [1, 2]}
        """
    write_file("model.py", model)
    started = invoke_command(
        "run", write_file("spec.toml", SPEC), "--population", 6, "--workers", 0
    )
    (store,) = tmp_path.glob("skerry-runs/*.db")
    assert f"skerry resume skerry-runs/{store.name}" in started.stderr
    (tmp_path / "spec.toml").unlink()
    extended = json.loads(
        subprocess.check_output([skerry_executable, "resume", store, "--generations=5", "--json"])
    )
    shown = json.loads(invoke_command("show", store, "--json").stdout)
    assert extended["evaluations"] == 6 + 5 * 5 and extended["best"]["extras"]["sizes"] == [1, 2]
    assert (shown["best"], shown["history"]) == (extended["best"], extended["history"])
    header, *rows = invoke_command("export", store).stdout.splitlines()
    assert ",finished,'=note,sizes" in header and ",'@evil," in rows[0]
    assert invoke_command("export", store, "all.parquet").exit_code == 0
    assert len(pd.read_parquet("all.parquet")) == len(rows) == 31 - extended["reused"]
    assert "no such store" in invoke_command("show", "nothing.db").stderr


def test_spec_ignores_case_and_spaces_in_built_in_names(invoke_command, write_file, tmp_path):
    write_file("model.py", "score = lambda x: x['Rate']")
    canonical = """seed = 1
        objectives = { Cost = "max" }
        generations = 2
        islands = { count = 2, topology = "full" }
        algorithm = { name = "GA", mutation = { name = "Gaussian", sigma = 0.3 } }
        space = { Rate = { type = "real", low = 0, high = 1 } }
        fitness = { function = "model.py:score" }"""
    mixed_case = (
        canonical.title().replace('= "', '= " ').replace("Model.Py:Score", "model.py: score ")
    )
    (tmp_path / "mixed_case.toml").write_text(mixed_case, "utf-8-sig", newline="\r\n")
    first, second = (
        invoke_command("run", path)
        for path in (write_file("canonical.toml", canonical), "mixed_case.toml")
    )
    assert first.stdout.startswith("best Cost")
    assert second.stdout.partition("effort")[0] == first.stdout.partition("effort")[0]


def test_init_writes_runnable_spec_and_does_not_overwrite(invoke_command):
    assert invoke_command("init", "new/job").exit_code == 0
    spec = Path("new/job/spec.toml")
    assert "best cost" in invoke_command("run", spec, "--workers", 0).stdout
    uncommented = re.sub(r"(?m)^# (?=\w+ = )", "", spec.read_text())
    spec.write_text(uncommented)
    assert "best cost" in invoke_command("run", spec, "--workers", 0).stdout
    assert invoke_command("init", "new/job").exit_code == 2 and spec.read_text() == uncommented


def test_run_removes_store_after_invalid_input(invoke_command, write_file, tmp_path):
    write_file("model.py", "score = sum")
    assert invoke_command("run", write_file("spec.toml", "batch_size = 4" + SPEC)).exit_code == 2
    assert not list(tmp_path.glob("skerry-runs/*"))


@pytest.mark.usefixtures("temporary_working_directory")
def test_run_with_prior_evaluations_flag_resumes_without_their_file(invoke_command, write_file):
    write_file("model.py", "def score(genome): return genome.sum()")
    path = write_file("log.csv", f'genome,ones\n"{[1] * 12}",99\n')
    arguments = "--prior-evaluations", path.name, "--store", "run.db", "--workers", 0
    assert invoke_command("run", write_file("spec.toml", SPEC), *arguments).exit_code == 0
    path.unlink()
    assert invoke_command("resume", "run.db", "--generations", 5).exit_code == 0
    result = sk.load("run.db")
    assert (result.generations, result.best.fitness) == (5, 99)
