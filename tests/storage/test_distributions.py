import contextlib
import json
import os
import sqlite3
import time

import numpy as np
import pytest

import skerry as sk
from skerry.storage import distributions

SPACE = sk.Reals(-1, 1, size=1001)
GENOME_BYTES = 8 * SPACE.size
OPTIONS = {"algorithm": sk.EvolutionStrategy(), "population": 9, "seed": 1, "workers": 0}


def compute_slowly(x):
    time.sleep(0.001)
    return float(x.sum())


def execute_statement(store, statement):
    with contextlib.closing(sqlite3.connect(store)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def store(tmp_path):
    return tmp_path / "run.db"


def test_export_rebuilds_genomes_that_store_omits(store):
    result = sk.minimize(compute_slowly, SPACE, generations=3, store=store, **OPTIONS)

    table = sk.export(store)

    assert execute_statement(store, "SELECT count(genome) FROM evaluations") == [(0,)]
    assert [np.sum(json.loads(text)) for text in table["genome"]] == table["fitness"].tolist()
    assert len(table) == 36
    assert json.loads(result.get_top(3)["genome"][0]) == result.best.genome.tolist()


def test_export_rebuilds_only_best_genomes_beyond_limit(store, monkeypatch):
    monkeypatch.setattr(distributions, "MAX_EXPANDED_BYTES", 5 * GENOME_BYTES)
    sk.minimize(compute_slowly, SPACE, generations=1, store=store, **OPTIONS)

    table = sk.export(store).sort_values("fitness")

    assert table["genome"].notna().tolist() == [True] * 5 + [False] * 13


def test_warm_start_skips_exported_rows_without_genome(store, monkeypatch):
    monkeypatch.setattr(distributions, "MAX_EXPANDED_BYTES", 5 * GENOME_BYTES)
    sk.minimize(compute_slowly, SPACE, generations=1, store=store, **OPTIONS)
    table = sk.export(store).sort_values("fitness")

    result = sk.minimize(np.sum, SPACE, initial=table[::-1], generations=0, **OPTIONS)

    assert (result.evaluations, result.best.fitness) == (5, table["fitness"].min())
    with pytest.raises(sk.InputError, match="got 13 whose genome the store did not retain"):
        sk.minimize(np.sum, SPACE, initial=table[5:], generations=0, **OPTIONS)
    resumed = sk.minimize(np.sum, SPACE, prior_evaluations=table, generations=0, **OPTIONS)
    assert resumed.best.fitness == table["fitness"].min()


def test_store_retains_only_recent_distributions(store, monkeypatch):
    monkeypatch.setattr(distributions, "MAX_RECENT_BYTES", 4 * GENOME_BYTES)
    monkeypatch.setattr(distributions, "BYTES_PER_SECOND", 0)
    sk.minimize(compute_slowly, SPACE, generations=5, store=store, **OPTIONS)

    table = sk.export(store)

    assert set(table.dropna(subset="genome")["generation"]) == {3, 4, 5}


def test_store_without_checkpoint_loads_and_resumes_from_its_rows(store):
    calls = []

    def count_calls(x):
        calls.append(x[0])
        return compute_slowly(x)

    expected = sk.minimize(count_calls, SPACE, generations=2, store=store, **OPTIONS)
    execute_statement(store, "DELETE FROM checkpoints")
    loaded = sk.load(store)
    calls.clear()
    resumed = sk.minimize(count_calls, SPACE, generations=2, store=store, **OPTIONS)

    assert np.array_equal(loaded.best.genome, expected.best.genome)
    assert np.array_equal(resumed.mean, expected.mean)
    assert len(calls) <= 2  # the check that the function is unchanged


def test_retry_failed_repeats_each_lazy_genome_once(store, monkeypatch):
    monkeypatch.setenv("SKERRY_TEST_FAILS", "1")

    def fail_some(x):
        value = compute_slowly(x)
        return np.nan if x[0] > 0.05 and os.environ["SKERRY_TEST_FAILS"] else value

    options = OPTIONS | {"generations": 3, "store": store}
    failure_count = sk.minimize(fail_some, SPACE, **options).failures
    monkeypatch.setenv("SKERRY_TEST_FAILS", "")
    for _ in range(2):
        result = sk.minimize(fail_some, SPACE, retry_failed=True, accept_changes=True, **options)

    assert (failure_count > 0, result.failures, result.evaluations) == (True, 0, 36)
    assert len(sk.export(store)) == 36 + failure_count
