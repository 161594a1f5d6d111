"""Every built-in or user-defined algorithm meets the guarantees on islands, workers and stores."""

import inspect
import itertools
import re
import time
import zlib
from pathlib import Path

import numpy as np
import pytest

import skerry as sk
from skerry.kit import Proposal
from skerry.shared.algorithm import AlgorithmConfig

REALS = sk.Reals(-1, 2, 4)
MANY_REALS = sk.Reals(-1, 2, 100)
LAZY_REALS = sk.Reals(-1, 2, 1001)
MIXED = {"rate": sk.Real(0.01, 1, log=True), "category": sk.Choice(3, 1, 2), "mask": sk.Bits(4)}
TREES = sk.Trees([np.add, np.multiply], ["x"], constants=(-1.0, 1.0), max_size=9)
LISTS = sk.Custom(lambda rng: rng.normal(size=rng.integers(1, 5)), max_bytes=200)
WEIGHTS = np.random.default_rng(0).normal(size=100)
DISTANCES = np.abs(np.subtract.outer(WEIGHTS[:30] * 1j + WEIGHTS[30:60], WEIGHTS[:30] * 1j))


def load_documented_algorithm():
    """Return an instance of the user-defined algorithm that the manual shows."""
    page = (Path(__file__).parents[2] / "docs/custom-algorithms.md").read_text()
    namespace = {"__name__": "__main__"}
    exec(re.search(r"```python\n(.*?)\nresult =", page, re.DOTALL)[1], namespace)
    return namespace["Shrinking"]()


CASES = {
    "GA": (sk.GA(), sk.Bits(40)),
    "GA, Custom": (sk.GA(mutation=lambda genes, rng: rng.normal(genes, 0.1)), LISTS),
    "GA, tours": (sk.GA(sk.Rank(), sk.EdgeRecombination()), sk.Permutation(30)),
    "IntegerSearch": (sk.IntegerSearch(), sk.Integers([0] * 4 + [-20] * 9, [1] * 4 + [50] * 9)),
    "LinkageSearch": (sk.LinkageSearch(), sk.Bits(30)),
    "LinkageSearch, categories": (sk.LinkageSearch(), sk.Categories([0, 1, 3], 30)),
    "GP": (sk.GP(), TREES),
    "DE": (sk.DE(), REALS),
    "LSHADE": (sk.LSHADE(), MIXED),
    "CMAES, 100-D": (sk.CMAES(), MANY_REALS),
    "CMAES, diagonal": (sk.CMAES(0.1, np.zeros(100), diagonal=True), MANY_REALS),
    "CMAES, surrogate": (sk.CMAES(surrogate=True), REALS),
    "CMAES, integers": (sk.CMAES(), sk.Integers(-9, 9, 5)),
    "CMAES, lazy": (sk.CMAES(), LAZY_REALS),
    "EvolutionStrategy": (sk.EvolutionStrategy(), REALS),
    "EvolutionStrategy, lazy": (sk.EvolutionStrategy(), LAZY_REALS),
    "Surrogate": (sk.Surrogate(batch=12), MIXED),
    "Portfolio": (sk.Portfolio(), REALS),
    "SimulatedAnnealing": (sk.SimulatedAnnealing(), sk.Permutation(30)),
    "NSGA2": (sk.NSGA2(), REALS),
    "EAX": (sk.EAX(DISTANCES), sk.Permutation(30)),
    "MAPElites": (sk.MAPElites({"b": (-3, 3, 30)}), REALS),
    "MAPElites, trees": (sk.MAPElites({"b": (-3, 3, 30)}), TREES),
    "one per island": ([sk.CMAES(), sk.DE(), sk.GA(elites=2)], REALS),
    "user-defined": (load_documented_algorithm(), REALS),
}


def compute_objectives(genome):
    if isinstance(genome, dict):
        genome = np.hstack(list(genome.values()))
    genes = np.atleast_1d(genome(WEIGHTS[:3]) if callable(genome) else genome)[: len(WEIGHTS)]
    product = genes @ WEIGHTS[: len(genes)]
    return {"a": np.sin(product) + np.abs(genes - 0.3).sum(), "b": product}


def run_case(name, fitness=compute_objectives, **options):
    algorithm, space = CASES[name]
    objectives = {"a": "min", "b": "max"} if name == "NSGA2" else {"a": "min"}
    options = {"islands": sk.Islands(3, every=2), "evaluations": 401, "workers": 0} | options
    return sk.evolve(fitness, space, objectives=objectives, algorithm=algorithm, seed=3, **options)


def get_result_fingerprint(result):
    population = result.population
    return list(map(str, population.genomes)), population.fitness.tobytes(), result.history


def test_cases_include_every_public_algorithm():
    public_classes = [
        getattr(sk, name) for name in sk.__all__ if inspect.isclass(getattr(sk, name))
    ]
    algorithm_classes = {cls for cls in public_classes if issubclass(cls, AlgorithmConfig)}
    missing = algorithm_classes - {type(algorithm) for algorithm, _ in CASES.values()}
    assert not missing, f"add {sorted(cls.__name__ for cls in missing)} to CASES"


@pytest.mark.parametrize("name", CASES)
def test_algorithm_uses_exact_budget_and_reports_true_fitness(name):
    evaluated = []

    def record_objectives(genome):
        evaluated.append(compute_objectives(genome))
        return compute_objectives(genome)

    result = run_case(name, record_objectives)
    assert result.evaluations == len(evaluated) + result.reused == 401
    lowest = min(objectives["a"] for objectives in evaluated)
    assert result.history.best[-1] == lowest <= result.history.best[0]
    population = result.population
    reported = population.fitness.reshape(len(population), -1)[:, 0]
    assert reported.tolist() == [compute_objectives(genome)["a"] for genome in population.genomes]
    run_case(name, initial=result, generations=1)  # raises for a genome outside the space


@pytest.mark.parametrize("name", CASES)
def test_algorithm_result_is_independent_of_workers(name):
    expected = get_result_fingerprint(run_case(name))
    assert get_result_fingerprint(run_case(name, workers=2)) == expected
    assert get_result_fingerprint(run_case(name, workers=2, leases=False)) == expected


@pytest.mark.parametrize("population", [None, 12], ids=["Surrogate", "evolution"])
def test_equality_search_result_is_independent_of_workers(population):
    def run_search(workers):
        result = sk.evolve(
            compute_objectives,
            REALS,
            objectives={"a": "min"},
            constraints={"b": {"min": 0.4999, "max": 0.5001}},
            population=population,
            islands=2,
            evaluations=480 if population else 120,
            concurrency=8,
            workers=workers,
            seed=3,
        )
        assert result.feasible
        return str(get_result_fingerprint(result))  # the history starts with NaN

    assert run_search(2) == run_search(0)


@pytest.mark.parametrize("name", CASES)
def test_algorithm_resumes_to_the_uninterrupted_result(name, tmp_path):
    call_numbers = itertools.count(1)
    store = tmp_path / "run.db"

    def interrupt_once(genome):
        time.sleep(0.001)  # expensive enough for each evaluation to be stored
        if next(call_numbers) == 90:
            raise KeyboardInterrupt
        return compute_objectives(genome)

    with pytest.raises(KeyboardInterrupt):
        run_case(name, interrupt_once, store=store)
    expected = get_result_fingerprint(run_case(name))
    assert get_result_fingerprint(run_case(name, interrupt_once, store=store)) == expected
    assert get_result_fingerprint(sk.load(store)) == expected


@pytest.mark.parametrize("name", CASES)
def test_algorithm_tolerates_failures_and_extreme_penalties(name):
    def fail_or_penalize_some(genome):
        rng = np.random.default_rng(zlib.crc32(repr(compute_objectives(genome)).encode()))
        extreme_value = rng.choice([np.nan, np.inf, 1e308, 0], p=[0.1, 0.1, 0.1, 0.7])
        if extreme_value == 0:
            return compute_objectives(genome)
        return compute_objectives(genome) | {"a": extreme_value}

    result = run_case(name, fail_or_penalize_some)
    assert result.evaluations == 401
    assert 20 < result.failures < 70
    assert result.history.best[-1] < 1e3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"propose": lambda *_: Proposal.given(np.full((9, 4), 7.0), 9)}, "outside the space"),
        ({"propose": lambda *_: Proposal.fresh(0)}, "a Proposal of 1 or more"),
        ({"accept": lambda *_: None}, "accept returned None"),
    ],
)
def test_invalid_user_algorithm_raises_operator_error(overrides, message):
    broken = type("Broken", (type(load_documented_algorithm()),), overrides)()
    with pytest.raises(sk.OperatorError, match=message):
        sk.minimize(sum, REALS, algorithm=broken)
