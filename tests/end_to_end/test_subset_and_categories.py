"""`Subset` and `Categories` in whole runs: grids, stores, tables, priors, specs and `Optimizer`."""

import time
import zlib

import pandas as pd
import pytest

import skerry as sk
from skerry.api.spec import read_spec
from skerry.shared.json_utils import to_jsonable
from skerry.storage.table_writer import write_table

SPACES = {
    "subset": sk.Subset(7, 2),
    "strings": sk.Categories(["None", "1", "=a"], 3),
    "objects": sk.Categories([None, (1, 2), len], 3),
    "dict": {"items": sk.Subset(3, 2), "labels": sk.Categories(["a", None, 1], 2)},
}
CARDINALITIES = {"subset": 21, "strings": 27, "objects": 27, "dict": 27}


def compute_checksum(genome):
    return zlib.crc32(repr(to_jsonable(genome)).encode())


def compute_checksum_slowly(genome):
    time.sleep(0.001)  # expensive enough for each evaluation to be stored
    return compute_checksum(genome)


@pytest.mark.parametrize("name", SPACES)
def test_grid_run_survives_its_store_and_export(name, tmp_path):
    space, store, path = SPACES[name], tmp_path / "run.db", tmp_path / "run.csv"
    result = sk.minimize(compute_checksum_slowly, space, evaluations=50, workers=0, store=store)
    assert (result.stopped, result.evaluations) == ("exhausted", CARDINALITIES[name])
    loaded = sk.load(store)
    assert compute_checksum(loaded.best.genome) == result.best.fitness
    assert len(result.get_top(50)) == len(loaded.get_top(50)) == CARDINALITIES[name]
    assert len(result.get_importances()) == {"subset": 7, "dict": 5}.get(name, 3)

    write_table(sk.export(store), path)
    for table in (sk.export(store), pd.read_csv(path)):
        optimizer = sk.Optimizer(space, objectives={"fitness": "min"})
        for _, row in table.iterrows():
            optimizer.tell(row, row["fitness"])
        assert compute_checksum(optimizer.result.best.genome) == result.best.fitness
    for source in (store, path):
        reused = sk.minimize(compute_checksum, space, evaluations=1, prior_evaluations=source)
        assert reused.best.fitness == result.best.fitness


@pytest.mark.parametrize("name", SPACES)
def test_optimizer_returns_every_genome_once(name):
    optimizer = sk.Optimizer(SPACES[name], objectives={"fitness": "min"}, seed=1)
    checksums = set()
    for _ in range(CARDINALITIES[name]):
        genome = optimizer.ask()
        checksums.add(compute_checksum(genome))
        optimizer.tell(genome, compute_checksum(genome))
    assert len(checksums) == CARDINALITIES[name]


@pytest.mark.parametrize(
    ("space", "fitness", "optimum"),
    [
        (sk.Subset(40, 5), lambda genomes: genomes.sum(axis=1), 10),
        (sk.Categories("ACGT", 12), lambda genomes: (genomes != "G").sum(axis=1), 0),
    ],
)
def test_ga_reaches_the_optimum_of_a_vectorized_function(space, fitness, optimum):
    options = {"vectorized": True, "evaluations": 3000, "seed": 1, "workers": 0}
    assert sk.minimize(fitness, space, algorithm=sk.GA(), **options).best.fitness == optimum


def test_spec_builds_both_spaces_a_selection_function_and_no_crossover(tmp_path):
    (tmp_path / "model.py").write_text("def score(genome): ...\ndef select(f, count, rng): ...\n")
    text = """
        objectives = { cost = "min" }
        fitness = { function = "model.py:score" }
        algorithm = { name = "GA", selection = "model.py:select", crossover = false }
        space.items = { type = "subset", size = 5, count = 2 }
        space.labels = { type = "categories", values = ["a", "b"], size = 3 }
    """
    spec = read_spec(tmp_path / "run.toml", text)
    assert spec["space"]["items"] == sk.Subset(5, 2)
    assert spec["space"]["labels"].describe() == sk.Categories("ab", 3).describe()
    assert (spec["algorithm"].selection.__name__, spec["algorithm"].crossover) == ("select", False)
