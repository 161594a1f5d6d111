"""Evaluations per second on one core, at populations of 1,000 and 20, against the fastest peers."""

import statistics
from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import numpy as np
import pygmo
import radiate

import skerry as sk
from benchmarks.fitness_functions import evaluate_sphere, generate_knapsack, make_knapsack_fitness
from benchmarks.peer_adapters import RunSize, run_pygmo
from benchmarks.report import Measurement, format_rates
from benchmarks.timing import measure_rates

POPULATION = 1000
GENERATIONS = 300

CROSSOVER_RATE = 0.9
MUTATION_RATE = 0.001
TOURNAMENT_SIZE = 3
BARE_BATCH_SIZE = 250

SPHERE_DIMENSION = 100
SPHERE_SPACE = sk.Reals(-5, 5, size=SPHERE_DIMENSION)

PYTHON_FUNCTION_SECONDS = 5e-6
PYTHON_FUNCTION_GENERATIONS = 100
CALIBRATION_ITERATIONS = 250

SMALL_RUN = RunSize(population=20, gene_count=10, generations=2000)


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    yield from _measure_knapsack(np.float32)
    yield from _measure_knapsack(np.float64)
    yield from _measure_differential_evolution()
    yield _measure_python_function()
    yield from _measure_small_population()


def _measure_knapsack(dtype) -> Iterator[Measurement]:
    """Compare with radiate, using the same fitness function, operators and rates."""
    items, capacity = generate_knapsack(dtype)
    item_count = len(items)
    evaluate_batch = make_knapsack_fitness(items, capacity)

    def run_skerry(fitness, **options):
        algorithm = sk.GA(
            selection=sk.Tournament(TOURNAMENT_SIZE),
            crossover=sk.TwoPoint(),
            mutation=sk.BitFlip(MUTATION_RATE),
            crossover_rate=CROSSOVER_RATE,
        )
        result = sk.maximize(
            fitness,
            sk.Bits(item_count),
            algorithm=algorithm,
            generations=GENERATIONS,
            population=POPULATION,
            workers=0,
            progress=False,
            **options,
        )
        return result.evaluations

    def run_radiate():
        batch_sizes = []

        def evaluate_and_count(genomes):
            batch_sizes.append(len(genomes))
            return evaluate_batch(genomes).tolist()

        engine = radiate.Engine.bit(item_count, use_numpy=True).size(POPULATION)
        engine = engine.fitness(radiate.fitness(evaluate_and_count, batch=True))
        engine = engine.select(
            radiate.Select.tournament(TOURNAMENT_SIZE), radiate.Select.tournament(TOURNAMENT_SIZE)
        )
        engine = engine.alter(
            radiate.Cross.multipoint(CROSSOVER_RATE, 2), radiate.Mutate.bit_flip(MUTATION_RATE)
        )
        engine.limit(radiate.Limit.generations(GENERATIONS)).run()
        return sum(batch_sizes)

    batch = np.random.default_rng(2).random((BARE_BATCH_SIZE, item_count)) < 0.5

    def run_bare_function():
        batch_count = GENERATIONS * POPULATION // BARE_BATCH_SIZE
        return sum(len(evaluate_batch(batch)) for _ in range(batch_count))

    values, weights = items.T
    vectorized_rate, built_in_rate, radiate_rate, function_rate = measure_rates(
        partial(run_skerry, evaluate_batch, vectorized=True),
        partial(run_skerry, sk.Knapsack(values, weights, capacity)),
        run_radiate,
        run_bare_function,
    )
    dtype_name = np.dtype(dtype).name
    yield Measurement(
        f"knapsack, vectorized numpy fitness in {dtype_name}",
        vectorized_rate / radiate_rate,
        unit="x radiate",
        detail=format_rates(skerry=vectorized_rate, radiate=radiate_rate, function=function_rate),
        min_target=2.5,
    )
    yield Measurement(
        f"knapsack, built-in fitness; radiate in {dtype_name}",
        built_in_rate / radiate_rate,
        unit="x radiate",
        detail=format_rates(skerry=built_in_rate, radiate=radiate_rate),
        min_target=5,
    )


class _PygmoSphere:
    """The sphere function for pygmo, whose DE has no batch interface."""

    def fitness(self, genome):
        return [genome @ genome]

    def get_bounds(self):
        return [-5] * SPHERE_DIMENSION, [5] * SPHERE_DIMENSION


def _measure_differential_evolution() -> Iterator[Measurement]:
    skerry_errors, pygmo_errors = [], []

    def run_skerry():
        result = sk.minimize(
            lambda genomes: (genomes * genomes).sum(axis=1),
            SPHERE_SPACE,
            algorithm=sk.DE(),
            generations=GENERATIONS,
            vectorized=True,
            population=POPULATION,
            workers=0,
            progress=False,
        )
        skerry_errors.append(result.best.fitness)
        return result.evaluations

    def run_pygmo_sphere():
        algorithm = pygmo.algorithm(pygmo.de(gen=GENERATIONS, ftol=0, xtol=0))
        population = algorithm.evolve(pygmo.population(_PygmoSphere(), POPULATION))
        pygmo_errors.append(population.champion_f[0])
        return population.problem.get_fevals()

    rate, pygmo_rate = measure_rates(run_skerry, run_pygmo_sphere)
    label = f"DE, {SPHERE_DIMENSION}-D sphere"
    yield Measurement(
        f"{label}: throughput",
        rate / pygmo_rate,
        unit="x pygmo",
        detail=format_rates(skerry=rate, pygmo=pygmo_rate),
        min_target=10,
    )
    error, pygmo_error = statistics.median(skerry_errors), statistics.median(pygmo_errors)
    yield Measurement(
        f"{label}: final error",
        error / pygmo_error,
        unit="x pygmo",
        detail=f"skerry {error:.3g}, pygmo {pygmo_error:.3g}, at equal evaluations",
        max_target=1,
    )


def _make_padded_sphere(iteration_count: int):
    """Return a sphere function padded with a loop of `iteration_count` additions."""

    def evaluate(genome):
        total = float(genome @ genome)
        for _ in range(iteration_count):
            total += 1.0
        return total

    return evaluate


def _measure_python_function() -> Measurement:
    """Compare a run on a 5 µs Python function with a loop that only calls that function."""
    genomes = np.random.default_rng(3).uniform(-5, 5, (POPULATION, SPHERE_DIMENSION))

    def run_bare_loop(function, pass_count):
        for _ in range(pass_count):
            [function(genome) for genome in genomes]
        return pass_count * len(genomes)

    def measure_call_seconds(iteration_count):
        function = _make_padded_sphere(iteration_count)
        (call_rate,) = measure_rates(partial(run_bare_loop, function, pass_count=10))
        return 1 / call_rate

    # Interpolate the iteration count at which a call takes PYTHON_FUNCTION_SECONDS.
    base_seconds = measure_call_seconds(0)
    loop_seconds = measure_call_seconds(CALIBRATION_ITERATIONS) - base_seconds
    padding_seconds = PYTHON_FUNCTION_SECONDS - base_seconds
    function = _make_padded_sphere(round(CALIBRATION_ITERATIONS * padding_seconds / loop_seconds))

    def run_skerry():
        result = sk.minimize(
            function,
            SPHERE_SPACE,
            algorithm=sk.DE(),
            generations=PYTHON_FUNCTION_GENERATIONS,
            population=POPULATION,
            workers=0,
            progress=False,
        )
        return result.evaluations

    rate, loop_rate = measure_rates(
        run_skerry, partial(run_bare_loop, function, pass_count=PYTHON_FUNCTION_GENERATIONS)
    )
    return Measurement(
        f"5 µs Python function, {SPHERE_DIMENSION} reals",
        rate / loop_rate,
        unit="x bare loop",
        detail=format_rates(skerry=rate, loop=loop_rate),
        min_target=0.85,
    )


def _measure_small_population() -> Iterator[Measurement]:
    """Compare DE with pygmo's, and with a loop that only calls the fitness function."""
    population, gene_count, generations, _ = SMALL_RUN
    genomes = np.random.default_rng(3).uniform(-5, 5, (population, gene_count))

    def run_skerry():
        result = sk.minimize(
            evaluate_sphere,
            sk.Reals(-5, 5, size=gene_count),
            algorithm=sk.DE(),
            generations=generations,
            population=population,
            workers=0,
            progress=False,
        )
        return result.evaluations

    def run_bare_loop():
        for _ in range(generations):
            [evaluate_sphere(genome) for genome in genomes]
        return generations * population

    rate, pygmo_rate, loop_rate = measure_rates(
        run_skerry, partial(run_pygmo, SMALL_RUN, evaluate_sphere, pygmo.de), run_bare_loop
    )
    label = f"DE, population {population}, Python function"
    yield Measurement(
        label,
        rate / pygmo_rate,
        unit="x pygmo",
        detail=format_rates(skerry=rate, pygmo=pygmo_rate, loop=loop_rate),
        min_target=1,
    )
    overhead_seconds = population * (1 / rate - 1 / loop_rate)
    yield Measurement(
        f"{label}: cost of a generation", 1e6 * overhead_seconds, unit="µs", max_target=25
    )
