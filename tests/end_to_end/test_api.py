"""`minimize`, `maximize` and `evolve`: results, termination and argument errors."""

import json
import time

import numpy as np
import pytest

import skerry as sk

SPACE = sk.Reals(-5, 5, size=5)


def compute_sphere(genome):
    return genome @ genome


@pytest.mark.parametrize(
    ("space", "optimum", "algorithm"),
    [
        (sk.Bits(100), np.arange(100) % 3 == 0, None),
        (sk.Bits(30), np.arange(30) % 3 == 0, sk.GA(sk.Rank(), sk.TwoPoint())),
        (SPACE, [1, -2, 3, -4, 5], None),
        (SPACE, [1, -2, 3, -4, 5], sk.DE("rand", 0.5, 0.9)),
        (SPACE, [1, -2, 3, -4, 5], sk.GA(crossover=sk.Blend())),
        (sk.Integers(-1000, 1000, size=5), [0, 7, -999, 1000, 321], None),
        (sk.Integers(-1000, 1000, size=5), [0, 7, -999, 1000, 321], sk.DE()),
        (sk.Permutation(12), np.arange(12)[::-1], None),
    ],
)
def test_minimize_finds_optimum_and_reports_its_fitness(space, optimum, algorithm):
    def compute_distance(genome):
        return compute_sphere(genome - np.array(optimum, float))

    result = sk.minimize(
        compute_distance, space, algorithm=algorithm, target=1e-4, generations=999, seed=1
    )
    assert result.stopped == "target"
    assert result.best.fitness == compute_distance(result.best.genome) <= 1e-4
    assert result.best.feasible
    population = result.population
    assert population.fitness.tolist() == sorted(map(compute_distance, population.genomes))


@pytest.mark.parametrize("evaluations", [1, 2, 19, 20, 21, 777])
@pytest.mark.parametrize("islands", [1, sk.Islands(3, every=2)])
@pytest.mark.parametrize("algorithm", [sk.GA(), sk.DE()])
def test_evaluations_limit_is_met_exactly(evaluations, islands, algorithm):
    values = []
    options = {"evaluations": evaluations, "islands": islands, "algorithm": algorithm}
    result = sk.maximize(lambda x: values.append(x[0]) or x[0], SPACE, population=20, **options)
    assert len(values) == result.evaluations == result.history[-1].evaluations == evaluations
    assert (result.stopped, result.best.fitness) == ("evaluations", max(values))


@pytest.mark.parametrize("islands", [1, 3])
def test_generations_limit_excludes_initial_population(islands):
    result = sk.minimize(compute_sphere, SPACE, generations=30, population=10, islands=islands)
    assert (result.stopped, result.generations) == ("generations", 30)
    assert result.history.generation.tolist() == list(range(31))
    assert result.history.evaluations.tolist() == [10 * islands * n for n in range(1, 32)]


def test_patience_counts_generations_since_last_improvement():
    result = sk.maximize(np.sum, sk.Bits(30), patience=7, seed=1)
    assert result.stopped == "patience"
    assert result.generations == result.history.best.argmax() + 7


def test_maximize_stops_at_generation_that_reaches_target():
    result = sk.maximize(np.sum, sk.Bits(100), target=80, seed=1)
    assert result.history[-2].best < 80 <= result.best.fitness


@pytest.mark.parametrize("options", [{}, {"target": -1}])
def test_minimize_without_limit_stops_by_default_patience(options):
    assert sk.minimize(lambda x: 0, sk.Bits(30), population=4, **options).stopped == "patience"


@pytest.mark.parametrize("islands", [1, 3])
def test_seconds_limit_stops_within_generation(islands):
    values = []

    def evaluate_slowly(genome):
        time.sleep(0.01)
        values.append(genome[0])
        return genome[0]

    result = sk.minimize(
        evaluate_slowly, SPACE, seconds=0.2, population=5000, islands=islands, workers=0
    )
    assert (result.stopped, result.best.fitness) == ("seconds", min(values))
    assert len(values) == result.evaluations < 5000
    assert result.history[-1][:3] == (0, len(values), min(values))


def test_history_summarizes_fitness_of_generation():
    result = sk.maximize(np.sum, sk.Bits(50), generations=4)
    fitness = result.population.fitness
    expected = fitness.max(), fitness.mean(), np.median(fitness), fitness.min()
    assert result.history[-1][2:] == pytest.approx(expected)
    assert result.history.mean[-1] == result.history[-1].mean


@pytest.mark.parametrize(("islands", "last_generation"), [(1, 7), (sk.Islands(2, every=5), 10)])
def test_callback_receives_every_generation_and_stops_run(islands, last_generation):
    generations = []

    def callback(partial_result):
        assert (
            partial_result.best.fitness
            == compute_sphere(partial_result.best.genome)
            == partial_result.history[-1].best
        )
        generations.append(partial_result.generations)
        return partial_result.generations == 7

    result = sk.minimize(compute_sphere, SPACE, callback=callback, islands=islands)
    assert generations == list(range(8))
    assert (result.stopped, result.generations) == ("callback", last_generation)


def test_initial_accepts_earlier_population_or_result():
    first = sk.minimize(compute_sphere, SPACE, generations=20, islands=2, population=30)
    second = sk.minimize(compute_sphere, SPACE, generations=0, islands=2, initial=first.population)
    assert set(second.population.fitness) <= set(first.population.fitness)
    smaller = sk.minimize(compute_sphere, SPACE, generations=0, population=5, initial=first)
    assert smaller.best.fitness == second.best.fitness == first.best.fitness


def test_keyboard_interrupt_carries_partial_result():
    values = []

    def evaluate_until_interrupt(genome):
        if len(values) == 500:
            raise KeyboardInterrupt
        values.append(compute_sphere(genome))
        return values[-1]

    with pytest.raises(KeyboardInterrupt) as caught:
        sk.minimize(evaluate_until_interrupt, SPACE)
    result = caught.value.result
    assert (result.stopped, result.best.fitness) == ("interrupted", min(values))


def test_result_prints_plots_and_converts():
    result = sk.evolve(
        lambda x: {"$cost_$": np.inf if x[0] > 0 else compute_sphere(x), "other": "ignored"},
        SPACE,
        objectives={"$cost_$": "min"},
        generations=9,
        population=100,
        seed=4,
    )
    assert f"best $cost_$  {result.best.fitness:.12g}\n" in str(result)
    assert "1,000 evaluations, 9 generations" in str(result)
    axes = result.plot()
    axes.figure.canvas.draw()
    assert axes.lines[0].get_ydata().tolist() == result.history.best.tolist()
    assert result.to_dataframe()["median"].tolist() == result.history.median.tolist()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["history"][0]["worst"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"generation": 5}, "unknown key 'generation'; did you mean 'generations'"),
        ({"population": 0}, "population: expected an integer of at least 1, got 0"),
        ({"population": 3}, "population: expected at least 4 for Portfolio"),
        ({"population": 10**15}, "population: .* genomes of this size need about"),
        ({"evaluations": 1.5}, "evaluations: expected an integer"),
        ({"seconds": float("nan")}, "seconds: expected a number above 0"),
        ({"seed": -1}, "seed: expected an integer of at least 0"),
        ({"workers": "all"}, 'workers: expected "auto", or an integer'),
        ({"workers": 0, "address": "localhost:1"}, "workers: 0 runs in this process"),
        ({"address": "local"}, "address: expected a Ray cluster's"),
        ({"algorithm": "GA"}, r"algorithm: expected an algorithm such as GA\(\)"),
        ({"algorithm": sk.GA}, r"algorithm: expected an algorithm such as GA\(\)"),
        ({"algorithm": sk.GA(mutation=sk.BitFlip())}, "mutation: BitFlip works on Bits, not Reals"),
        ({"algorithm": sk.GA(elites=100)}, "elites: expected fewer than the population"),
        (
            {"algorithm": sk.CMAES(), "asynchronous": True},
            "algorithm=CMAES does not support asynchronous=True",
        ),
        ({"islands": 0}, "islands: expected an integer of at least 1"),
        ({"batch_size": 8}, "batch_size: requires vectorized=True"),
        ({"initial": [[0, 0]]}, "initial: expected a list of genomes of 5 .* got genomes of 2"),
        (
            {"initial": [[0, 0, 9, 0, 0]]},
            "initial: gene 2: expected a number within the bounds, got 9",
        ),
        ({"initial": np.zeros((9, 5)), "population": 8}, "initial: expected at most 8 genomes"),
    ],
)
def test_minimize_names_invalid_keyword(options, message):
    with pytest.raises(sk.InputError, match=message):
        sk.minimize(compute_sphere, SPACE, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sk.GA(elite=2), "GA: unknown key 'elite'; did you mean 'elites'"),
        (lambda: sk.GA(crossover=sk.Uniform), "GA: crossover: expected a crossover"),
        (lambda: sk.GA(crossover=sk.BitFlip()), "GA: crossover: expected a crossover"),
        (lambda: sk.BitFlip(2), "BitFlip: rate: expected a number from 0 to 1, got 2"),
        (lambda: sk.minimize(compute_sphere, [(0, 1)]), "space: expected Bits, Reals"),
        (lambda: sk.minimize(compute_sphere, sk.Bits(3), algorithm=sk.DE()), "DE works on Reals"),
        (lambda: sk.maximize(sk.Knapsack([1], [1], 1), sk.Bits(2)), r"expected Bits\(size=1\)"),
        (lambda: sk.minimize(sk.Knapsack([1], [1], 1), sk.Bits(1)), "must be maximized"),
        (lambda: sk.GA(sk.Rank), r"got the class Rank; call it"),
        (lambda: sk.Knapsack([1, 2], [1], 1), "Knapsack: weights: expected 2"),
        (
            lambda: sk.evolve(compute_sphere, SPACE, objectives={"a": "low"}),
            "objectives: expected from",
        ),
    ],
)
def test_input_error_names_invalid_argument(call, message):
    with pytest.raises(sk.InputError, match=message):
        call()
