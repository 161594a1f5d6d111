"""The programs and specs in examples/ run, and their results are correct."""

import itertools
import json
import runpy
import sys

import numpy as np
import pytest

import skerry as sk


def test_reference_ga_finds_optimal_knapsack(examples_directory):
    example = runpy.run_path(f"{examples_directory}/reference_ga.py")
    all_genomes = np.array(list(itertools.product([False, True], repeat=12)))
    assert example["result"].best.fitness == max(map(example["compute_fitness"], all_genomes))


def test_tour_example_is_two_opt_optimal_within_one_percent(examples_directory):
    example = runpy.run_path(f"{examples_directory}/tour.py")
    best = example["result"].best
    for start, stop in itertools.combinations(range(41), 2):
        tour = best.genome.copy()
        tour[start:stop] = tour[start:stop][::-1]
        assert example["compute_tour_length"](tour) > best.fitness * 0.99


def test_model_selection_example_finds_an_accurate_pipeline(examples_directory, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["model_selection.py", "--evaluations", "3"])
    example = runpy.run_path(f"{examples_directory}/model_selection.py")

    result = example["main"]()

    assert (result.failures, result.pruned) == (0, 8)
    *_, accuracy = example["generate_accuracies"](result.best.genome)
    assert result.best.fitness == accuracy > 0.9


def test_arm_repertoire_example_covers_the_reachable_disk(examples_directory):
    example = runpy.run_path(f"{examples_directory}/arm_repertoire.py")
    archive = example["archive"]
    assert archive.coverage > np.pi / 4
    assert np.allclose(example["evaluate_poses"](archive.genomes)["fitness"], archive.fitness)


def test_cart_pole_example_balances_held_out_episodes(examples_directory):
    assert runpy.run_path(f"{examples_directory}/cart_pole.py")["held_out_return"] > 400


def test_rastrigin_spec_reaches_target(invoke_command, examples_directory):
    spec = examples_directory / "rastrigin/spec.toml"
    invocation = invoke_command("run", spec, "--json", "--seed", "1")
    assert json.loads(invocation.stdout)["stopped"] == "target"


def test_example_files_are_all_referenced_by_tests(examples_directory):
    test_sources = "".join(
        path.read_text() for path in examples_directory.parent.glob("tests/**/*.py")
    )
    for path in [*examples_directory.rglob("*.py"), *examples_directory.rglob("*.toml")]:
        assert path.name in test_sources


@pytest.fixture
def run_example(examples_directory, monkeypatch, capsys):
    """Return a function that runs a script in this process, where the kernels are loaded.

    It returns the script's globals, the results of its `sk.minimize` calls, and its output.
    """
    results = []
    minimize = sk.minimize

    def minimize_and_record(*arguments, **options):
        results.append(minimize(*arguments, **options))
        return results[-1]

    def run_script(name):
        monkeypatch.setattr(sk, "minimize", minimize_and_record)
        monkeypatch.setattr(sys, "argv", [name])
        namespace = runpy.run_path(f"{examples_directory}/{name}", run_name="__main__")
        return namespace, results, capsys.readouterr().out.rstrip()

    return run_script


def test_sorting_example_sorts_unseen_lists(run_example):
    *_, output = run_example("trees/sorting.py")
    assert output.endswith("numbers: True")


def test_xor_example_prints_source_of_xor(run_example):
    *_, output = run_example("trees/xor.py")
    namespace = {}
    exec(output.partition("\n\n")[2], namespace)
    assert [namespace["xor"](a, b) for a in (False, True) for b in (False, True)] == [0, 1, 1, 0]


def test_xor_example_succeeds_for_every_seed(examples_directory):
    example = runpy.run_path(f"{examples_directory}/trees/xor.py")
    for seed in range(10):
        program = example["evolve_xor"](seed=seed, workers=0).best.genome
        assert [program(a, b) for a in (False, True) for b in (False, True)] == [0, 1, 1, 0]


def test_circuits_example_matches_truth_tables_row_by_row(run_example):
    _, (multiplexer, parity), output = run_example("trees/circuits.py")
    assert output.count("seed          5, with concurrency 1") == 2
    for bits in itertools.product([0, 1], repeat=11):
        address = bits[0] + 2 * bits[1] + 4 * bits[2]
        assert multiplexer.best.genome(*bits) & 1 == bits[3 + address]
    for bits in itertools.product([0, 1], repeat=5):
        assert parity.best.genome(*bits) & 1 == 1 - sum(bits) % 2


def test_fit_command_recovers_pendulum_formula(invoke_command, examples_directory):
    flags = ["--target", "period", "--json", "--seed", "1"]
    report = json.loads(invoke_command("fit", examples_directory / "pendulum.csv", *flags).stdout)
    assert "sqrt(length/gravity)" in report["formula"].replace(")/sqrt(", "/")
    assert "mass" not in report["formula"]
    assert report["r2"] > 0.9999


def test_run_command_evolves_trees_from_spec(invoke_command, write_file):
    model = """
        def add(a: int, b: int) -> int:
            return a + b

        def compute_error(program):
            return sum(abs(program(n) - (3 * n + 2)) for n in range(5))
        """
    write_file("model.py", model)
    spec = """
        objectives = { error = "min" }
        target = 0
        fitness = { function = "model.py:compute_error" }

        [space]
        type = "trees"
        functions = ["model.py:add"]
        inputs = { n = "int" }
        constants = { low = 0, high = 3 }
        """
    output = invoke_command("run", write_file("spec.toml", spec), "--json").stdout
    expression = json.loads(output)["best"]["genome"]
    assert eval(expression, {"add": int.__add__, "n": 100}) == 302


def test_jobshop_example_prints_feasible_schedule(run_example):
    example, (result,), output = run_example("jobshop.py")
    machines, durations = example["generate_instance"](job_count=8, machine_count=6, seed=1)
    best = result.best

    start_times = example["decode_schedule"](best.genome, machines, durations)
    assert output.endswith(str(start_times))
    end_times = start_times + durations
    assert end_times.max() == best.fitness
    assert (end_times[:, :-1] <= start_times[:, 1:]).all(), "operations of a job overlap"
    for machine in range(6):
        is_on_machine = machines == machine
        machine_starts = np.sort(start_times[is_on_machine])
        machine_ends = np.sort(end_times[is_on_machine])
        assert (machine_ends[:-1] <= machine_starts[1:]).all(), "operations on a machine overlap"
