"""Conditional spaces and unordered choices in every algorithm, and through every interface."""

import json
import pickle
import sqlite3

import numpy as np
import pandas as pd
import pytest

import skerry as sk
from skerry.api.spec import read_spec
from skerry.shared.spaces.mixed import MixedSpace
from skerry.storage import format_v1
from skerry.storage.table_writer import write_table

SPACE = {
    "model": sk.Choice("svm", "mean", "tree"),
    "C": sk.Real(0.01, 100, log=True, active_if={"model": "svm"}),
    "kernel": sk.Choice("linear", "poly", None, active_if={"model": "svm"}),
    "degree": sk.Integer(2, 5, active_if={"kernel": "poly"}),
    "depth": sk.Ordinal(2, 4, 8, active_if={"model": "tree"}),
    "mask": sk.Bits(2, active_if={"model": "tree"}),
}
OPTIONS = {"workers": 0, "progress": False, "seed": 1}
ALGORITHMS = [sk.GA(), sk.NSGA2(), sk.DE(), sk.LSHADE(), sk.CMAES(), sk.Portfolio()]


def compute_loss(genome):
    if genome["model"] == "mean":
        assert list(genome) == ["model"]
        return 5.0
    if genome["model"] == "tree":
        assert list(genome) == ["model", "depth", "mask"]
        return 4 + genome["mask"].sum() + 1 / genome["depth"]
    assert ("degree" in genome) == (genome["kernel"] == "poly") and "depth" not in genome
    return abs(np.log10(genome["C"]) - 1) / 2 + abs(genome.get("degree", 2) - 4) / 2


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, sk.Surrogate(batch=5)], ids=type)
def test_algorithm_finds_the_best_branch(algorithm):
    budget = 50 if isinstance(algorithm, sk.Surrogate) else 800
    result = sk.minimize(compute_loss, SPACE, algorithm=algorithm, evaluations=budget, **OPTIONS)
    assert result.failures == 0 and result.best.fitness == compute_loss(result.best.genome) < 0.5
    assert (result.best.genome["kernel"], result.best.genome["degree"]) == ("poly", 4)


def compute_neighbor_share(algorithm, parameter_class):
    """Return the share of the two neighbors among the wrong values, after the best is known."""
    values = []

    def compute_mismatch(genome):
        values.append(genome["value"])
        return (genome["value"] != 10) + 0.01 * genome["x"] ** 2

    space = {"value": parameter_class(range(21)), "x": sk.Real(-1, 1)}
    for seed in range(4):
        options = OPTIONS | {"seed": seed, "initial": [{"value": 10, "x": 0.5}], "population": 12}
        sk.minimize(compute_mismatch, space, algorithm=algorithm, evaluations=150, **options)
    return (values.count(9) + values.count(11)) / (len(values) - values.count(10))


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=type)
def test_algorithm_ignores_order_of_a_choice(algorithm):
    assert compute_neighbor_share(algorithm, sk.Choice) < 0.17  # 2 of 20 values


@pytest.mark.parametrize("algorithm", [sk.GA(), sk.LSHADE(), sk.CMAES()], ids=type)
def test_algorithm_prefers_neighbors_of_an_ordinal(algorithm):
    assert compute_neighbor_share(algorithm, sk.Ordinal) > 0.17


@pytest.mark.parametrize(
    "algorithm", [sk.GA(), sk.CMAES(sigma=(0.3,) * 7, start={"model": "mean"})], ids=type
)
def test_resume_equals_uninterrupted_run(tmp_path, algorithm):
    options = OPTIONS | {"algorithm": algorithm, "population": 8, "islands": 2}
    expected = sk.minimize(compute_loss, SPACE, generations=14, **options)
    for generations in (6, 14):
        store = tmp_path / "run.db"
        result = sk.minimize(compute_loss, SPACE, generations=generations, store=store, **options)
    assert np.array_equal(result.population.fitness, expected.population.fitness)
    assert repr(sk.load(store).best.genome) == repr(expected.best.genome)


def test_resume_refuses_changed_condition(tmp_path):
    options = OPTIONS | {"store": tmp_path / "run.db", "evaluations": 5}
    sk.minimize(len, SPACE, **options)
    changed = SPACE | {"degree": sk.Integer(2, 5, active_if={"kernel": "linear"})}
    message = r"conditions: degree: kernel: values: it was \['poly'\], and is now \['linear'\]"
    with pytest.raises(sk.InputError, match=message):
        sk.minimize(len, changed, **options)


@pytest.mark.parametrize("algorithm", [sk.GA(), sk.CMAES()], ids=type)
def test_released_store_keeps_searching_choices_as_ordered(tmp_path, algorithm):
    def run(parameter_class, generations, **options):
        return sk.minimize(
            lambda genome: genome["value"] % 4 + genome["x"],
            {"value": parameter_class(range(9)), "x": sk.Real(0, 1)},
            algorithm=algorithm,
            population=8,
            generations=generations,
            **OPTIONS | options,
        )

    # An `Ordinal` takes the steps that a `Choice` took in 0.1.0.
    store = tmp_path / "run.db"
    run(sk.Ordinal, 2, store=store)
    with sqlite3.connect(store) as connection:
        connection.execute("UPDATE facts SET json = replace(json, 'Ordinal', 'Choice')")
        connection.execute("DELETE FROM facts WHERE name = ?", [format_v1.ORDERED_CHOICES_KEY])
    connection.close()
    run(sk.Choice, 4, store=store)
    expected = run(sk.Ordinal, 6).population.fitness
    assert np.array_equal(run(sk.Choice, 6, store=store).population.fitness, expected)


@pytest.mark.parametrize("suffix", [None, ".csv", ".parquet"])
def test_exported_rows_serve_as_initial_and_in_tell(tmp_path, suffix):
    store = tmp_path / "run.db"
    sk.minimize(compute_loss, SPACE, population=30, generations=0, store=store, **OPTIONS)
    table = sk.export(store)
    assert list(table)[:6] == list(SPACE) and table["C"].isna().equals(table["model"] != "svm")
    if suffix:
        write_table(table, path := tmp_path / f"run{suffix}")
        table = pd.read_csv(path) if suffix == ".csv" else pd.read_parquet(path)
    options = {"initial": table, "population": len(table), "generations": 0}
    result = sk.minimize(compute_loss, SPACE, **OPTIONS | options)
    assert sorted(result.population.fitness) == pytest.approx(sorted(table["fitness"]))
    optimizer = sk.Optimizer(SPACE, seed=1)
    for _, row in table.iterrows():
        optimizer.tell(row, row["fitness"])
    assert optimizer.result.evaluations == len(table[list(SPACE)].astype(str).drop_duplicates())


def test_optimizer_matches_told_genome_despite_inactive_value():
    optimizer = sk.Optimizer(SPACE, seed=1)
    genomes = optimizer.ask(12)
    assert len(set(map(repr, genomes))) == 12
    for genome in genomes:
        optimizer.tell({"C": 1.0, "degree": None} | genome, compute_loss(genome))
    assert optimizer.pending == []


def test_spec_runs_command_with_inactive_placeholders(tmp_path):
    text = """
        objectives = { cost = "min" }
        [fitness]
        command = ["sh", "-c", "echo $(( {{depth|0}} + 1{{degree}} ))"]
        [space]
        model = { type = "choice", values = ["svm", "tree"] }
        degree = { type = "integer", low = 2, high = 3, active_if = { model = "svm" } }
        depth = { type = "ordinal", values = [4, 8], active_if = { model = ["tree"] } }
    """
    arguments = read_spec(tmp_path / "spec.toml", text)
    result = sk.minimize(arguments["fitness"], arguments["space"], **OPTIONS)
    assert sorted(result.population.fitness) == [5, 9, 12, 13]
    assert json.dumps(result.best.genome) == '{"model": "tree", "depth": 4}'


def test_space_with_lambda_in_condition_can_be_pickled():
    functions = [lambda x: x, lambda x: -x]
    space = MixedSpace(
        {"f": sk.Choice(functions), "x": sk.Real(0, 1, active_if={"f": functions[1]})}
    )
    genomes = pickle.loads(pickle.dumps(space)).decode(np.array([[0, 0.5], [1, 0.5]]))
    assert [list(genome) for genome in genomes] == [["f"], ["f", "x"]]


def test_array_with_condition_is_rejected_outside_a_dict():
    with pytest.raises(sk.InputError, match="space: expected no active_if outside a dict"):
        sk.minimize(sum, sk.Bits(3, active_if={"model": "svm"}))
