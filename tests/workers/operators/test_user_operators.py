"""A user's functions as the crossover, mutation and repair of `GA`."""

import numpy as np
import pytest

import skerry as sk


def collect_evaluated_genomes(space, algorithm, **options):
    evaluated = []

    def fitness(genome):
        evaluated.append(genome)
        return genome.sum()

    sk.maximize(fitness, space, algorithm=algorithm, seed=1, workers=0, **options)
    return np.array(evaluated)


def test_ga_creates_offspring_with_user_functions():
    algorithm = sk.GA(
        crossover=lambda a, b, rng: ([1, 1], [2, 2]),
        mutation=lambda genome, rng: genome * [10, 20],
        crossover_rate=1,
    )
    evaluated = collect_evaluated_genomes(
        sk.Integers(0, 99, size=2), algorithm, population=6, generations=1
    )
    assert evaluated[6:].tolist() == [[10, 20], [20, 40], [10, 20], [20, 40], [10, 20]]


def test_crossover_rate_is_the_fraction_of_crossed_pairs():
    algorithm = sk.GA(
        crossover=lambda a, b, rng: ([0], [0]), mutation=sk.Gaussian(0), crossover_rate=0.3
    )
    evaluated = collect_evaluated_genomes(
        sk.Reals(0, 1, size=1), algorithm, population=5000, generations=1
    )
    assert (evaluated[5000:] == 0).mean() == pytest.approx(0.3, abs=0.03)


def test_mutation_function_result_is_clipped_to_bounds():
    algorithm = sk.GA(mutation=lambda genome, rng: genome + rng.normal(0, 50, 3))
    evaluated = collect_evaluated_genomes(sk.Integers(0, 4, size=3), algorithm, generations=3)
    assert set(evaluated.flat) == {0, 1, 2, 3, 4}


def test_repair_function_precedes_every_evaluation():
    algorithm = sk.GA(repair=np.sort)
    evaluated = collect_evaluated_genomes(
        sk.Reals(0, 1, size=3), algorithm, generations=3, initial=[[1, 0, 0]]
    )
    assert (np.diff(evaluated) >= 0).all()


@pytest.mark.parametrize(
    ("operators", "message"),
    [
        ({"mutation": lambda genome, rng: None}, "mutation .* expected 4 genes, got None"),
        ({"mutation": lambda genome, rng: genome * 0}, r"expected a permutation of 0\.\.3"),
        ({"mutation": lambda genome: genome}, "(?s)mutation function raised.*positional argument"),
        ({"crossover": lambda a, b, rng: a}, "crossover .* expected a pair"),
        ({"repair": lambda genome: {}["oops"]}, "(?s)repair function raised.*KeyError: 'oops'"),
    ],
)
def test_operator_error_names_the_failing_function(operators, message):
    with pytest.raises(sk.OperatorError, match=message):
        collect_evaluated_genomes(sk.Permutation(4), sk.GA(**operators), generations=2)


def test_ga_copies_elites_without_reevaluation():
    algorithm = sk.GA(elites=3, mutation=lambda genome, rng: genome * 0)
    options = {"algorithm": algorithm, "population": 10, "seed": 1}
    start = sk.maximize(np.sum, sk.Reals(0, 1, size=2), generations=0, **options)
    end = sk.maximize(np.sum, sk.Reals(0, 1, size=2), generations=4, **options)
    assert end.population.fitness.tolist() == [*start.population.fitness[:3], *[0] * 7]
    assert end.evaluations == 10 + 4 * 7


@pytest.mark.parametrize(("optimize", "expected"), [(sk.maximize, max), (sk.minimize, min)])
def test_selection_function_receives_fitness_in_which_higher_is_better(optimize, expected):
    algorithm = sk.GA(
        selection=lambda fitness, count, rng: [fitness.argmax()] * count,
        crossover=False,
        mutation=lambda genome, rng: genome,
    )
    options = {"initial": [[3], [7], [5], [4]], "population": 4, "generations": 1, "workers": 0}
    result = optimize(sum, sk.Integers(0, 9, 1), algorithm=algorithm, **options)
    assert result.population.fitness.tolist() == [expected(3, 7)] * 4


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (lambda fitness, count, rng: [0], "expected 6 integers, got 1"),
        (lambda fitness, count, rng: fitness[:count], "expected 6 integers, got array"),
        (lambda fitness, count, rng: [-1] * count, "expected 0 to 5, got -1"),
        (lambda fitness, count, rng: 1 / 0, "(?s)selection function raised.*ZeroDivisionError"),
    ],
)
def test_selection_function_with_invalid_result_stops_the_run(selection, message):
    with pytest.raises(sk.OperatorError, match=message):
        collect_evaluated_genomes(sk.Bits(40), sk.GA(selection), population=6, generations=1)


@pytest.mark.parametrize("algorithm_type", [sk.GA, sk.NSGA2])
def test_false_disables_an_operator(algorithm_type):
    space, options = sk.Reals(0, 1, size=4), {"population": 6, "generations": 3}
    algorithm = algorithm_type(crossover=sk.Uniform(), mutation=False)
    evaluated = collect_evaluated_genomes(space, algorithm, **options)
    assert set(evaluated.flat) == set(evaluated[:6].flat)
    algorithm = algorithm_type(crossover=False, mutation=lambda genome, rng: genome[::-1])
    evaluated = np.sort(collect_evaluated_genomes(space, algorithm, **options))
    assert set(map(tuple, evaluated)) == set(map(tuple, evaluated[:6]))
    with pytest.raises(sk.InputError, match="expected crossover, mutation or repair, got none"):
        collect_evaluated_genomes(space, algorithm_type(crossover=False, mutation=False))
