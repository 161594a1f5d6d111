"""A class as the fitness function."""

import functools
import os
import threading
import time

import pytest

import skerry as sk

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


class Simulator:
    def __init__(self, log_path, setup_seconds=0):
        self.lock = threading.Lock()  # which cannot be pickled
        time.sleep(setup_seconds)
        with log_path.open("a") as file:
            print(os.getpid(), file=file)

    def __call__(self, genome, rng):
        return genome.sum() + rng.random()


@pytest.mark.parametrize(("workers", "timeout"), [(0, None), (2, None), (0, 2)])
def test_fitness_class_is_instantiated_once_per_worker_without_timeout(workers, timeout, tmp_path):
    log_path = tmp_path / "log"
    fitness = functools.partial(Simulator, log_path, timeout or 0)
    options = {"population": 24, "generations": 3, "seed": 3, "workers": workers}
    assert not sk.minimize(fitness, sk.Bits(9), evaluation_timeout=timeout, **options).failures
    constructor_pids = log_path.read_text().split()
    assert 1 <= len(constructor_pids) == len(set(constructor_pids)) <= max(workers, 1)


@pytest.mark.parametrize("timeout", [None, 5])
def test_fitness_class_constructor_error_stops_run(timeout):
    with pytest.raises(sk.FitnessError, match=r"(?s)could not be set up.*log_path.open"):
        sk.minimize(functools.partial(Simulator, None), sk.Bits(9), evaluation_timeout=timeout)
