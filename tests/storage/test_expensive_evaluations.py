"""Whether an evaluation is stored depends on its duration, not on the run's mean duration."""

import itertools
import time
import zlib

import pytest

import skerry as sk
from skerry.coordinator.engine.cache_lookup import CacheLookup

SPACE = sk.Reals(-5, 5, size=3)


def is_slow(x):
    return zlib.crc32(x.tobytes()) % 400 == 0


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 0},
        {"workers": 0, "constraints": lambda x: x[0] - 4.5},
        {"workers": 2, "islands": 2},
    ],
    ids=["inline", "constraints", "offloaded_islands"],
)
def test_store_keeps_rare_slow_evaluations_without_changing_result(options, tmp_path):
    log = tmp_path / "slow.log"

    def compute_fitness(x, delay=0.021):
        if is_slow(x) and delay:
            time.sleep(delay)
            with log.open("a") as file:
                print(float(x @ x), file=file)
        return x @ x

    options |= {"algorithm": sk.DE(), "population": 100, "evaluations": 6000, "seed": 1}
    result = sk.minimize(compute_fitness, SPACE, store=tmp_path / "run.db", **options)
    slow_values = set(map(float, log.read_text().split()))
    assert len(slow_values) > 5
    assert slow_values <= set(sk.export(tmp_path / "run.db").fitness)
    expected = sk.minimize(lambda x: x @ x, SPACE, **options | {"workers": 0})
    assert result.history == expected.history


def test_store_keeps_slow_evaluation_of_interrupted_task(tmp_path):
    calls = []

    def compute_fitness(x):
        calls.append(float(x @ x))
        if len(calls) == 520:
            raise KeyboardInterrupt
        if len(calls) == 519:
            time.sleep(0.03)
        return x @ x

    options = {"algorithm": sk.DE(), "population": 100, "workers": 0, "store": tmp_path / "run.db"}
    with pytest.raises(KeyboardInterrupt):
        sk.minimize(compute_fitness, SPACE, **options)
    assert calls[518] in set(sk.export(tmp_path / "run.db").fitness)


def test_store_keeps_lazy_genomes_of_task_that_slow_evaluation_ends(tmp_path, monkeypatch):
    # Lookups, as for an expensive fitness, although the tasks have several genomes.
    monkeypatch.setattr(CacheLookup, "is_enabled", property(lambda self: self._cache is not None))
    call_counter = itertools.count(1)

    def compute_fitness(x):
        if next(call_counter) in (50, 100):
            time.sleep(0.03)
        return x[0]

    space = sk.Reals(-1, 1, size=20_000)
    options = {"algorithm": sk.EvolutionStrategy(), "population": 61, "generations": 1}
    options |= {"seed": 1, "workers": 0}
    result = sk.minimize(compute_fitness, space, store=tmp_path / "run.db", **options)
    assert result.history == sk.minimize(lambda x: x[0], space, **options).history
